"""What scikit-learn's NMF checks, starts from and reports, on its public interface alone."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import decomposition
from sklearn.utils import check_array, check_random_state, gen_batches
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_non_negative

Array = NDArray[Any]

BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}
_SOLVERS = ("auto", "cd", "mu")
_LEAST_START = 1e-6  # An entry of an SVD's start that is below this counts as zero.
_LEAST_PRODUCT = float(np.finfo(np.float32).eps)  # The error takes W H to be at least this.


def _is_among(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= least


def _is_size(value: Any) -> bool:
    return isinstance(value, numbers.Real) and 0 <= float(value) < math.inf


_IS_USUAL: dict[str, Callable[[Any], bool]] = {
    "n_components": lambda x: x is None or _is_among(x, "auto") or _is_count(x, 1),
    "init": lambda x: (
        x is None or _is_among(x, "random", "nndsvd", "nndsvda", "nndsvdar", "custom")
    ),
    "beta_loss": lambda x: _is_among(x, *BETAS) or isinstance(x, numbers.Real),
    "tol": _is_size,
    "max_iter": lambda x: _is_count(x, 1),
    "random_state": lambda x: (
        x is None or isinstance(x, np.random.RandomState) or (_is_count(x, 0) and x < 2**32)
    ),
    "alpha_W": _is_size,
    "alpha_H": lambda x: _is_among(x, "same") or _is_size(x),
    "l1_ratio": lambda x: _is_size(x) and x <= 1,
    "verbose": lambda x: _is_count(x, 0),
    "shuffle": lambda x: isinstance(x, bool),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """A value that is not plainly right is put to scikit-learn, which raises its own error."""
    if not _is_among(solver := parameters["solver"], *_SOLVERS):
        raise ValueError(
            f"The 'solver' parameter of NMF must be a str among {set(_SOLVERS)}. Got {solver!r}"
            " instead."
        )
    for name, is_usual in _IS_USUAL.items():
        if not is_usual(parameters[name]):
            decomposition.NMF(**{"tol": 0, "max_iter": 1, name: parameters[name]}).fit([[1.0]])


def checked_factor(factor: Any, shape: tuple[int | None, int | None], name: str) -> Array:
    """A given W or H. A side of `shape` is None where any size will do."""
    whom = f"NMF (input {name})"
    checked: Array = check_array(factor)
    for place, wanted, size in zip(("first", "second"), shape, checked.shape, strict=True):
        if wanted not in (None, size):
            raise ValueError(
                f"Array with wrong {place} dimension passed to {whom}. Expected {wanted}, but got"
                f" {size}."
            )
    check_non_negative(checked, whom)
    if not checked.any():
        raise ValueError(f"Array passed to {whom} is full of zeros.")
    return checked


def start_of(x: Any, rank: int, init: str, random_state: Any) -> tuple[Array, Array]:
    """The W and H that scikit-learn starts from, with the same random numbers."""
    if init == "random":
        random = check_random_state(random_state)
        size = np.sqrt(x.mean() / rank)
        h = size * np.abs(random.standard_normal((rank, x.shape[1])).astype(x.dtype))
        return size * np.abs(random.standard_normal((x.shape[0], rank)).astype(x.dtype)), h
    w, h = _nndsvd(x, rank, random_state)
    random, mean = check_random_state(random_state), x.mean()
    for factor in (w, h):
        is_zero = factor < _LEAST_START
        if init == "nndsvdar":
            factor[is_zero] = np.abs(mean * random.standard_normal(np.count_nonzero(is_zero)) / 100)
        else:
            factor[is_zero] = mean if init == "nndsvda" else 0
    return w, h


def _nndsvd(x: Any, rank: int, random_state: Any) -> tuple[Array, Array]:
    """Boutsidis and Gallopoulos (2008): of each singular pair, the sign whose part is larger."""
    u, values, vt = randomized_svd(x, rank, random_state=random_state)
    pair = (u, vt.T)
    above, below = (
        math.prod(np.linalg.norm(np.maximum(sign * each, 0), axis=0) for each in pair)
        for sign in (1, -1)
    )
    signs = np.where(above > below, 1, -1).astype(u.dtype)
    parts = [np.maximum(signs * each, 0) for each in pair]
    for part, each in zip(parts, pair, strict=True):
        part[:, 0] = np.abs(each[:, 0])
    lengths = [np.linalg.norm(part, axis=0) for part in parts]
    size = np.sqrt(values * lengths[0] * lengths[1])
    for part, length in zip(parts, lengths, strict=True):
        part *= size / np.where(length > 0, length, 1)
    return parts[0], parts[1].T


def floored_error(x: Any, w: Array, h: Array, beta: float) -> float:
    """The error of a fit whose loss is infinite, since W H is 0 somewhere that X is not."""
    loss = 0.0
    for rows in gen_batches(len(w), (1 << 20) // max(h.shape[1], len(h)) + 1):
        stored = sparse.coo_array(x[rows])
        counts = stored.data > _LEAST_PRODUCT
        a, at = stored.data[counts].astype(float), (stored.row[counts], stored.col[counts])
        product = (w[rows] @ h).astype(float)
        e = np.maximum(product[at], _LEAST_PRODUCT)
        if beta == 0:
            loss += np.sum(a / e - np.log(a / e)) - product.size
        elif beta == 1:
            loss += np.sum(a * np.log(a / e) - a) + product.sum()
        else:
            stored_part = np.sum(a**beta - beta * a * e ** (beta - 1))
            loss += (stored_part + (beta - 1) * np.sum(product**beta)) / (beta * (beta - 1))
    return math.sqrt(2 * max(loss, 0))
