"""Generated matrices against their true factors."""

import dnmf
import numpy as np
import pytest
from scipy import sparse


def factors_in(folder):
    return np.load(folder / "W.npy"), np.load(folder / "H.npy")


@pytest.mark.parametrize("features", ["random", "gaussian"])
def test_a_dense_matrix_without_noise_is_the_product_of_its_true_factors(tmp_path, features):
    settings = {"shape": (400, 300), "noise": 0, "features": features}
    dnmf.generate(tmp_path / "a.npy", 4, factors=tmp_path / "truth", **settings)
    w, h = factors_in(tmp_path / "truth")
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), w @ h, rtol=1e-5)
    if features == "gaussian":
        bells = np.exp(-(((np.arange(400)[:, None] + 0.5 - [50, 150, 250, 350]) / 50) ** 2))
        np.testing.assert_allclose(w, bells, rtol=1e-6)


def test_a_sparse_matrix_has_the_product_of_its_true_factors_as_its_expectation(tmp_path):
    dnmf.generate(tmp_path / "a.npz", 3, shape=(20_000, 900), density=0.01, factors=tmp_path)
    a, (w, h) = sparse.load_npz(tmp_path / "a.npz"), factors_in(tmp_path)
    found, expected = np.ravel(a.sum(axis=0)), w.sum(axis=0) @ h
    assert found.sum() == pytest.approx(expected.sum(), rel=0.01)
    assert np.corrcoef(found, expected)[0, 1] > 0.95
    assert np.corrcoef(np.ravel(a[:, :300].sum(axis=1)), w[:, 0])[0, 1] > 0.9
