"""MiniBatchNMF: rows that arrive in pieces."""

import pickle

import dnmf
import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition


def rows_of_four_kinds(count=2000):
    """The last kind appears only halfway."""
    rng = np.random.default_rng(0)
    w = rng.gamma(0.5, 1, (count, 4))
    w[: count // 2, 3] = 0
    return w @ rng.gamma(0.5, 1, (4, 30)) * rng.uniform(0.8, 1.2, (count, 30))


def error(model, x):
    return np.linalg.norm(model.transform(x) @ model.components_ - x)


def test_it_has_the_parameters_of_scikit_learns():
    assert (
        dnmf.MiniBatchNMF().get_params() == decomposition.MiniBatchNMF(forget_factor=1).get_params()
    )


@pytest.mark.parametrize(
    ("loss", "form"),
    [("frobenius", np.float32), ("kullback-leibler", sparse.csr_array), (0.5, np.array)],
)
def test_one_pass_comes_near_a_fit_of_all(loss, form):
    x, online = rows_of_four_kinds(), dnmf.MiniBatchNMF(4, beta_loss=loss)
    for rows in np.array_split(x, 20):
        online.partial_fit(form(rows))
    assert online.n_steps_ == 20
    assert error(online, x) < 1.05 * error(dnmf.NMF(4, beta_loss=loss, max_iter=999).fit(x), x)


def test_a_pickle_goes_on_as_the_original_does_after_a_refused_piece():
    first, second = np.array_split(rows_of_four_kinds(200), 2)
    model = dnmf.MiniBatchNMF(4, alpha_W=0.001, forget_factor=0.7).partial_fit(first)
    copy = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="Negative values"):
        model.partial_fit(-second)
    assert np.array_equal(
        copy.partial_fit(second).components_, model.partial_fit(second).components_
    )


def test_it_goes_on_from_a_fit_or_a_given_start():
    x = rows_of_four_kinds(400)
    fitted = dnmf.MiniBatchNMF(4, max_iter=999).fit(x)
    before, start = error(fitted, x), fitted.components_
    given = dnmf.MiniBatchNMF(init="custom").partial_fit(x[-1:], H=start)
    assert np.allclose(given.components_, start)
    assert error(fitted.partial_fit(x[-1:]).partial_fit(x[200:]), x) < 1.1 * before


@pytest.mark.parametrize("loss", ["frobenius", "kullback-leibler"])
def test_a_small_piece_after_a_fit_keeps_the_components_that_it_lacks(loss):
    rng, h = np.random.default_rng(0), np.kron(np.eye(4), np.ones(10))
    x, piece = (rng.poisson(20 * rng.random((n, k)) @ h[:k]) for n, k in ((2000, 4), (20, 2)))
    model = dnmf.MiniBatchNMF(4, beta_loss=loss).fit(x)
    before = error(model, x)
    assert error(model.partial_fit(sparse.csr_array(piece)), x) < 1.02 * before


def test_between_pieces_new_components_count_and_a_new_loss_is_refused():
    x = rows_of_four_kinds(400)
    model = dnmf.MiniBatchNMF(4).partial_fit(x)
    model.components_ = start = model.components_[::-1].copy()
    assert np.allclose(model.partial_fit(x[:1]).components_, start)
    with pytest.raises(ValueError, match="can't change between"):
        model.set_params(beta_loss="kullback-leibler").partial_fit(x)
