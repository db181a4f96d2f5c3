import pickle
import re
import warnings
from pathlib import Path

import dnmf
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import config_context, decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SOLVERS = [("cd", 2), ("mu", 2), ("mu", 1), ("mu", 0), ("mu", 1.5)]


@pytest.mark.parametrize("solver,beta", SOLVERS)
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize(
    "init,alpha", [(None, 0), ("nndsvdar", 0), ("random", 0), ("random", 0.002)]
)
@pytest.mark.parametrize("is_wide", [False, True])
def test_starts_steps_and_stops_as_scikit_learn_does(a, solver, beta, form, init, alpha, is_wide):
    dense = a.T if is_wide else a
    x = form(dense)
    options = {"solver": solver, "beta_loss": beta, "init": init, "alpha_W": alpha, "l1_ratio": 0.3}
    ours, theirs = (
        module.NMF(3, tol=1e-3, random_state=1, **options) for module in (dnmf, decomposition)
    )
    # scikit-learn 1.9 pairs the wrong entries of a CSC matrix, unless the loss is Frobenius.
    assert_allclose(
        ours.fit_transform(x), theirs.fit_transform(x if beta == 2 else dense), atol=1e-7
    )
    assert_allclose(ours.components_, theirs.components_, atol=1e-7)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_)
    if beta != 1 or alpha == 0:  # There its L1 penalty grows with each iteration.
        assert_allclose(ours.transform(x[:9]), theirs.transform(dense[:9]), atol=1e-7)


def test_shuffled_descent_is_scikit_learns(a):
    ours, theirs = (
        module.NMF(3, solver="cd", shuffle=True, random_state=0).fit(a)
        for module in (dnmf, decomposition)
    )
    assert_allclose(ours.components_, theirs.components_)
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_)


@pytest.mark.parametrize("beta,solver", [(2, "cd"), (1, "mu"), (0.5, "mu")])
@pytest.mark.parametrize("init", [None, "random", "nndsvda", "nndsvdar"])
def test_auto_fits_as_well(a, beta, solver, init):
    options = {"beta_loss": beta, "init": init, "random_state": 0}
    ours = dnmf.NMF(3, **options).fit(a)
    theirs = decomposition.NMF(3, solver=solver, **options).fit(a)
    assert ours.reconstruction_err_ < 1.01 * theirs.reconstruction_err_


@pytest.mark.parametrize("solver", ["auto", "cd", "mu"])
@pytest.mark.parametrize(
    "value,message", [(np.nan, "contains NaN"), (np.inf, "infinity"), (-1, "Negative values in")]
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_bad_entry_gets_scikit_learns_message(a, solver, value, message, form):
    fitted = dnmf.NMF(2, solver=solver).fit(a)
    a[5, 7] = value
    for call in (fitted.transform, dnmf.NMF(2, solver=solver).fit):
        with pytest.raises(ValueError, match=message):
            call(form(a))


@pytest.mark.parametrize("solver,beta", [("auto", 2), ("auto", 1), ("cd", 2), ("mu", 1)])
def test_an_empty_document_has_no_topics(a, solver, beta):
    fitted = dnmf.NMF(2, solver=solver, beta_loss=beta).fit(a)
    for empty in (np.zeros((1, 24)), sp.csr_array((1, 24))):
        assert fitted.transform(empty).tolist() == [[0, 0]]


@pytest.mark.parametrize("options", [{}, {"solver": "mu"}, {"solver": "cd", "shuffle": True}])
def test_a_nan_is_refused_even_where_entries_are_assumed_finite(a, options):
    fitted = dnmf.NMF(2, **options).fit(a)
    a[5, 7] = np.nan
    for call in (fitted.transform, dnmf.NMF(2, **options).fit):
        with config_context(assume_finite=True), pytest.raises(ValueError, match="NaN"):
            call(a)


@pytest.mark.parametrize("solver", ["auto", "cd", "mu"])
@pytest.mark.parametrize("fitted_as", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_transform_takes_any_type_of_number(counts, solver, fitted_as, form):
    fitted = dnmf.NMF(3, solver=solver).fit(counts.astype(fitted_as))
    expected = fitted.transform(counts.astype(fitted_as))
    for given, result in [("f4", "f4"), ("f8", "f8"), ("i8", fitted_as), ("u2", fitted_as)]:
        w = fitted.transform(form(counts.astype(given)))
        assert w.dtype == result
        assert_allclose(w, expected, atol=0.02)


@pytest.mark.parametrize("rank,init", [(24, "nndsvda"), (25, "random")])
def test_the_default_start_is_the_one_that_scikit_learn_chooses(a, rank, init):
    default, named = (dnmf.NMF(rank, init=x, random_state=3, max_iter=5) for x in (None, init))
    assert np.array_equal(default.fit(a).components_, named.fit(a).components_)


@pytest.mark.filterwarnings("ignore:The multiplicative update")
@pytest.mark.parametrize("beta", [1, 0.5])
def test_an_infinite_loss_is_reported_as_scikit_learn_does(a, rng, beta):
    w, h = rng.random((60, 2)), rng.random((2, 24))
    h[:, 3] = 0
    options = {"solver": "mu", "beta_loss": beta, "init": "custom", "max_iter": 5, "tol": 0}
    ours, theirs = (
        module.NMF(2, **options).fit(a, W=w.copy(), H=h.copy()) for module in (dnmf, decomposition)
    )
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_, rel=1e-4)


@pytest.mark.parametrize(
    "name,value",
    [
        ("n_components", 0),
        ("init", "x"),
        ("solver", "x"),
        ("tol", -1),
        ("max_iter", 2.5),
        ("beta_loss", "x"),
        ("random_state", "x"),
        ("alpha_W", np.nan),
        ("alpha_H", "x"),
        ("l1_ratio", 2),
        ("shuffle", "no"),
    ],
)
def test_a_bad_parameter_is_named(a, name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter"):
        dnmf.NMF(**{name: value}).fit(a)


def test_nothing_private_is_imported_from_scikit_learn():
    for path in Path(dnmf.__file__).parent.glob("*.py"):
        assert not re.search(r"^(from|import) sklearn.*[. ]_", path.read_text(), re.M), path


def test_warns_only_if_it_did_not_converge(a):
    with pytest.warns(ConvergenceWarning, match="Maximum number of iterations 2 reached"):
        dnmf.NMF(3, max_iter=2).fit(a)
    with warnings.catch_warnings(action="error"):
        dnmf.NMF(3).fit(a)
        dnmf.NMF(3, max_iter=2, tol=0).fit(a)


def test_the_seed_decides_the_result(a):
    def h(**options):
        return dnmf.NMF(3, **options).fit(a).components_.tobytes()

    assert h() == h() and h(random_state=1) == h(random_state=1) != h(random_state=2)
    assert h(init="random") != h(init="random")


def test_is_tuned_in_a_pipeline_and_pickled(a):
    frame, y = pd.DataFrame(a).add_prefix("x"), a[:, 0] - a[:, 1] + a[:, 2]
    pipeline = make_pipeline(dnmf.NMF().set_output(transform="pandas"), Ridge(1e-6))
    search = GridSearchCV(pipeline, {"nmf__n_components": [1, 3]}, cv=3, n_jobs=2).fit(frame, y)
    assert search.best_params_ == {"nmf__n_components": 3} and search.best_score_ > 0.95
    again = pickle.loads(pickle.dumps(search.best_estimator_))
    assert np.array_equal(again.predict(frame), search.predict(frame))
    assert list(again[0].transform(frame)) == ["nmf0", "nmf1", "nmf2"]
