"""scikit-learn's own checks of an estimator and tests of NMF, with ours in the place of theirs."""

import importlib
from unittest import mock

import dnmf
import numpy as np
import pytest
from sklearn import decomposition
from sklearn.utils.estimator_checks import parametrize_with_checks

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@parametrize_with_checks(
    [dnmf.NMF(max_iter=500), dnmf.NMF(solver="cd", max_iter=500), dnmf.MiniBatchNMF(max_iter=500)]
)
def test_is_an_estimator(estimator, check):
    check(estimator)


with mock.patch.multiple(
    decomposition, NMF=dnmf.NMF, non_negative_factorization=dnmf.non_negative_factorization
):
    theirs = importlib.import_module("sklearn.decomposition.tests.test_nmf")
globals().update({name: test for name, test in vars(theirs).items() if name.startswith("test_")})


def test_nmf_n_components_auto():
    """In place of their test of this name, which reads a private attribute."""
    x, w, h = np.ones((6, 5)), np.ones((6, 2)), np.ones((2, 5))
    assert dnmf.NMF("auto", init="custom").fit(x, W=w, H=h).n_components_ == 2


def test_those_tests_are_of_our_estimator():
    assert theirs.NMF is dnmf.NMF
    assert theirs.non_negative_factorization is dnmf.non_negative_factorization
