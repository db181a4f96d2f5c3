"""scikit-learn's MiniBatchNMF, on the engine's online fit."""

import numbers
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn import decomposition
from sklearn.utils.validation import check_is_fitted, validate_data

from ._estimator import ACCEPTED, FLOATS, NMF
from ._job import Job
from ._library import encode, engine
from ._sklearn import check_parameters, checked_factor

_CHECKPOINT = "online.dnmf"
# So many rows of a `fit`, or entries if those are fewer, stand for it in a later `partial_fit`.
_PAST_ROWS = 8192
_PAST_ENTRIES = 1 << 24


class _Stream:
    """An online fit that can be pickled and copied, by way of its checkpoint."""

    def __init__(self, columns: int, settings: dict[str, Any], start: Any = None) -> None:
        self._arguments = (columns, settings, start)
        self._job = Job(settings | {"new": "rows", "penalty_per_line": True}, warns=False)
        modes = {} if start is None else {"start_modes": self._job.whole(start)}
        self._fit = engine.Online(self._job.context, columns, self._job.settings(**modes))

    def add(self, rows: Any) -> Any:
        """Returns the components."""
        columns, settings, _ = self._arguments
        self._fit.add(self._job.piece(rows))
        components = np.empty((settings["rank"], columns), settings["precision"])
        self._fit.copy_modes(components)
        return components

    def __getstate__(self) -> tuple[Any, bytes]:
        with tempfile.TemporaryDirectory() as folder:
            self._fit.checkpoint(encode(folder))
            return self._arguments, Path(folder, _CHECKPOINT).read_bytes()

    def __setstate__(self, state: tuple[Any, bytes]) -> None:
        _Stream.__init__(self, *state[0])
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _CHECKPOINT).write_bytes(state[1])
            self._fit.resume(encode(folder))


class MiniBatchNMF(decomposition.MiniBatchNMF):  # type: ignore[misc]
    """NMF of rows that arrive in pieces, in place of `sklearn.decomposition.MiniBatchNMF`.

    It has the same parameters, attributes and methods. `partial_fit` learns from each piece once,
    in memory that doesn't grow. `fit` has all of the rows at hand, so it is that of `dnmf.NMF`.
    Each piece is solved in full, so `max_no_improvement`, `fresh_restarts` and
    `fresh_restarts_max_iter` have nothing to tune.

    Parameters
    ----------
    forget_factor : float, default=1.0
        What `partial_fit` leaves of the past's weight after each `batch_size` rows, or after as
        many as the first piece had if those are fewer. scikit-learn needs a default of 0.7 to
        converge. Here a value below 1 is only for data that drifts.
    init : str, default=None
        `partial_fit` begins with the H that is given if this is "custom", and otherwise with a
        whole fit of the first rows.
    """

    __module__ = "dnmf"

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        batch_size: int = 1024,
        beta_loss: float | str = "frobenius",
        tol: float = 1e-4,
        max_no_improvement: int | None = 10,
        max_iter: int = 200,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        forget_factor: float = 1.0,
        fresh_restarts: bool = False,
        fresh_restarts_max_iter: int = 30,
        transform_max_iter: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_components,
            init=init,
            batch_size=batch_size,
            beta_loss=beta_loss,
            tol=tol,
            max_no_improvement=max_no_improvement,
            max_iter=max_iter,
            alpha_W=alpha_W,
            alpha_H=alpha_H,
            l1_ratio=l1_ratio,
            forget_factor=forget_factor,
            fresh_restarts=fresh_restarts,
            fresh_restarts_max_iter=fresh_restarts_max_iter,
            transform_max_iter=transform_max_iter,
            random_state=random_state,
            verbose=verbose,
        )

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Any:
        """Learns X afresh, and returns W. With `init="custom"`, W and H are the start."""
        whole = self._whole()
        W = whole.fit_transform(validate_data(self, X, dtype=FLOATS, **ACCEPTED), W=W, H=H)
        self.components_: Any = whole.components_
        for name in ("n_components_", "n_iter_", "reconstruction_err_"):
            setattr(self, name, getattr(whole, name))
        self.n_steps_ = self.n_iter_
        self._stream: _Stream | None = None
        most = max(min(_PAST_ROWS, _PAST_ENTRIES // self.n_features_in_), 16 * W.shape[1])
        self._past = W[np.random.default_rng(0).permutation(len(W))[:most]]
        self._learnt = self.components_.copy()
        return W

    def partial_fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learns from some more rows. After `fit`, that model's estimates stand for its rows.

        Components that were assigned since the last call are a new start, with no past.
        """
        whole, is_fitted = self._whole(), hasattr(self, "components_")
        X = validate_data(self, X, reset=not is_fitted, dtype=FLOATS, **ACCEPTED)
        if is_fitted and not np.array_equal(self.components_, getattr(self, "_learnt", ())):
            self._stream = self._past = None
        stream = getattr(self, "_stream", None) or self._opened(whole, X, H)
        if self._shaping(whole, X) != getattr(self, "_shaped_by", None):
            raise ValueError(
                "the rank, the loss, the penalties and forget_factor can't change between calls of"
                " partial_fit: begin again with a clone"
            )
        try:
            self.components_ = stream.add(X)
        except ValueError:
            whole._check_entries(X)
            raise
        self._stream, self._past, self._learnt = stream, None, self.components_.copy()
        self.n_components_ = len(self.components_)
        self.n_steps_ = getattr(self, "n_steps_", 0) + 1
        return self

    def transform(self, X: Any) -> Any:
        """Finds W for the rows of X, with `components_` held fixed."""
        check_is_fitted(self)
        H = np.asarray(self.components_)
        types = FLOATS[::-1] if H.dtype == np.float32 else FLOATS
        X = validate_data(self, X, reset=False, dtype=types, **ACCEPTED)
        if not H.any():
            return np.zeros((X.shape[0], len(H)), X.dtype)
        whole = self._whole()
        whole.n_components, whole.max_iter = len(H), self.transform_max_iter or self.max_iter
        whole.components_ = H
        return whole.transform(X)

    def _whole(self) -> NMF:
        """The estimator for rows that are all at hand. Making it checks the parameters."""
        own = vars(self)
        whole: NMF = NMF().set_output(transform="default")
        for name in own.keys() & vars(whole).keys():
            if not name.startswith("_"):
                setattr(whole, name, own[name])
        check_parameters(vars(whole))
        if not (isinstance(self.batch_size, numbers.Integral) and int(self.batch_size) >= 1):
            raise ValueError(f"batch_size must be an int of 1 or more, not {self.batch_size!r}")
        if not (
            isinstance(self.forget_factor, numbers.Real) and 0 <= float(self.forget_factor) <= 1
        ):
            raise ValueError(f"forget_factor must be from 0 to 1, not {self.forget_factor!r}")
        return whole

    def _shaping(self, whole: NMF, X: Any) -> tuple[Any, ...]:
        penalties = whole._penalties((1, X.shape[1]))
        return self.n_components, whole._beta(), penalties, self.forget_factor

    def _opened(self, whole: NMF, X: Any, H: Any) -> _Stream:
        start = getattr(self, "components_", None)
        if start is None and self.init == "custom":
            start = checked_factor(H, (whole._rank(X), X.shape[1]), "H")
        rows = min(self.batch_size, X.shape[0])
        settings = whole._penalties((1, X.shape[1])) | {
            "rank": (whole._rank(X) or X.shape[1]) if start is None else len(start),
            "loss": whole._beta(),
            "precision": X.dtype.name,
            "seed": whole._seed(),
            "forget": max(self.forget_factor, 1e-9) ** (1 / rows),
        }
        stream = _Stream(X.shape[1], settings, None if start is None else np.array(start, float))
        if (past := getattr(self, "_past", None)) is not None:
            estimates = past @ start
            stream.add(np.maximum(estimates, 1e-9 * estimates.mean()).astype(X.dtype))
        self._shaped_by = self._shaping(whole, X)
        return stream
