"""scikit-learn's NMF, on the engine."""

import math
import numbers
from typing import Any

import numpy as np
from sklearn import config_context, decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from ._job import Job
from ._library import engine
from ._messages import warn
from ._sklearn import BETAS, Array, check_parameters, checked_factor, floored_error, start_of

# The engine checks every entry in its first pass, so that is not done twice.
ACCEPTED: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}
# These stay as they are, and any other type becomes the first.
FLOATS = [np.float64, np.float32]


class NMF(decomposition.NMF):  # type: ignore[misc]
    """Non-negative matrix factorisation, X ≈ W H, in place of `sklearn.decomposition.NMF`.

    It has the same parameters, attributes and methods, with one more solver.

    Parameters
    ----------
    solver : {"auto", "cd", "mu"}, default="auto"
        "auto" is the quickest to a good fit, for any `beta_loss`. It takes the same kind of start
        as scikit-learn, and stops when ten iterations lower the loss by less than the share `tol`.
        "cd" and "mu" start, step and stop as scikit-learn's do.

    See Also
    --------
    dnmf.fit : for missing values, weights, matrices on disk, clusters and GPUs.
    """

    __module__ = "dnmf"

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "auto",
        beta_loss: float | str = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
    ) -> None:
        super().__init__(
            n_components,
            init=init,
            solver=solver,
            beta_loss=beta_loss,
            tol=tol,
            max_iter=max_iter,
            random_state=random_state,
            alpha_W=alpha_W,
            alpha_H=alpha_H,
            l1_ratio=l1_ratio,
            verbose=verbose,
            shuffle=shuffle,
        )

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Any:
        """Learns a model of X, and returns W. With `init="custom"`, W and H are the start."""
        check_parameters(vars(self))
        X = validate_data(self, X, dtype=FLOATS, **ACCEPTED)
        W, H, self.n_iter_, error = self._solve(X, W, H, update_H=True)
        if not math.isfinite(error):
            error = floored_error(X, W, H, self._beta())
        self.reconstruction_err_ = error
        self.n_components_, self.components_ = len(H), H
        return W

    def transform(self, X: Any) -> Any:
        """Finds W for the rows of X, with `components_` held fixed.

        W has the type of X if that is float32 or float64, and otherwise that of `components_`.
        """
        check_is_fitted(self)
        H = np.asarray(self.components_)
        types = FLOATS[::-1] if H.dtype == np.float32 else FLOATS
        X = validate_data(self, X, reset=False, dtype=types, **ACCEPTED)
        return self._solve(X, None, H.astype(X.dtype, copy=False), update_H=False)[0]

    def _beta(self) -> float:
        return BETAS[self.beta_loss] if isinstance(self.beta_loss, str) else self.beta_loss

    def _check_solver(self) -> None:
        if self.solver == "cd" and self._beta() != 2:
            raise ValueError(
                "Invalid beta_loss parameter: solver 'cd' does not handle beta_loss ="
                f" {self.beta_loss!r}"
            )
        if self.solver == "mu" and self.init == "nndsvd":
            warn(
                "The multiplicative update ('mu') solver cannot update zeros present in the"
                " initialization, so init='nndsvd' leads to poorer results than 'nndsvda' or"
                " 'nndsvdar'.",
                UserWarning,
            )

    def _check_entries(self, X: Any) -> None:
        with config_context(assume_finite=False):  # No fit of a NaN would mean anything.
            assert_all_finite(X, estimator_name="NMF", input_name="X")
        check_non_negative(X, "NMF (input X)")
        if self._beta() <= 0 and X.min() == 0:
            raise ValueError(
                "When beta_loss <= 0 and X contains zeros, the solver may diverge. Please add small"
                " values to X, or use a positive beta_loss."
            )

    def _solve(self, X: Any, W: Any, H: Any, update_H: bool) -> tuple[Array, Array, int, float]:
        """Gives W, H, the number of iterations and the error, which is NaN if it is not known."""
        self._check_solver()
        if self.solver != "auto":
            self._check_entries(X)
        if self.solver == "cd" and self.shuffle:
            return self._solve_shuffled(X, W, H, update_H)
        settings = self._start(X, W, H) if update_H else self._start_with_fixed_h(X, W, H)
        settings.update(self._penalties(X.shape), loss=self._beta(), iterations=self.max_iter)
        try:
            with Job(settings | self._method(), verbose=bool(self.verbose), warns=False) as job:
                model = engine.fit(job.dataset(X), job.settings())
        except ValueError as error:
            refusal = error
        else:
            iterations = int(model.number("iterations"))
            if iterations == self.max_iter and self.tol > 0 and not model.number("converged"):
                warn(
                    f"Maximum number of iterations {self.max_iter} reached. Increase it to improve"
                    " convergence.",
                    ConvergenceWarning,
                )
            W, new_H = (model.factor(axis, False)[1] for axis in (0, 1))
            error_of_fit = math.sqrt(2 * max(model.number("loss"), 0))
            return W, new_H if update_H else H, iterations, error_of_fit
        self._check_entries(X)
        if X.max() > 0:
            raise refusal
        # The engine refuses a matrix of zeros, such as one empty document.
        W = np.zeros((X.shape[0], settings["rank"]), X.dtype)
        return W, np.zeros((settings["rank"], X.shape[1]), X.dtype) if update_H else H, 1, 0.0

    def _solve_shuffled(
        self, X: Any, W: Any, H: Any, update_H: bool
    ) -> tuple[Array, Array, int, float]:
        """The engine sweeps in one order only, so this is left to scikit-learn."""
        parameters = {name: getattr(self, name) for name in decomposition.NMF().get_params()}
        if not update_H:
            W, H, iterations = decomposition.non_negative_factorization(
                X, W, H, update_H=False, **parameters
            )
            return W, H, iterations, math.nan
        theirs = decomposition.NMF(**parameters).set_output(transform="default")
        W = theirs.fit_transform(X, W=W, H=H)
        return W, theirs.components_, theirs.n_iter_, theirs.reconstruction_err_

    def _method(self) -> dict[str, Any]:
        if self.solver != "auto":
            solver = "hals" if self.solver == "cd" else "mu"
            return {"solver": solver, "tolerance": self.tol, "stop": "scikit-learn"}
        return {"tolerance": self.tol / 10}

    def _penalties(self, shape: tuple[int, int]) -> dict[str, float]:
        """scikit-learn scales each factor's by the size of the other."""
        on_w = shape[1] * self.alpha_W
        on_h = shape[0] * (self.alpha_W if self.alpha_H == "same" else self.alpha_H)
        l1, l2 = self.l1_ratio, 1 - self.l1_ratio
        return {"l1_w": on_w * l1, "l1_h": on_h * l1, "l2_w": on_w * l2, "l2_h": on_h * l2}

    def _rank(self, X: Any) -> int | None:
        """None if a given H is to set it."""
        if self.n_components is None:
            return int(X.shape[1])
        return None if self.n_components == "auto" else int(self.n_components)

    def _start(self, X: Any, W: Any, H: Any) -> dict[str, Any]:
        """The settings that give the rank, and say where the factors begin."""
        if self.init == "custom":
            H = checked_factor(H, (self._rank(X), X.shape[1]), "H")
            W = checked_factor(W, (X.shape[0], len(H)), "W")
            if H.dtype != X.dtype or W.dtype != X.dtype:
                raise TypeError(
                    f"H and W should have the same dtype as X. Got H.dtype = {H.dtype} and"
                    f" W.dtype = {W.dtype}."
                )
            return {"rank": len(H), "start_w": W, "start_h": H}
        if W is not None or H is not None:
            warn(
                "When init!='custom', provided W or H are ignored. Set  init='custom' to use"
                " them as initialization.",
                RuntimeWarning,
            )
        rank = self._rank(X) or X.shape[1]
        has_svd = rank <= min(X.shape)
        init = self.init or ("nndsvda" if has_svd else "random")
        if init != "random" and not has_svd:
            raise ValueError(
                f"init = '{init}' can only be used when n_components <= min(n_samples, n_features)"
            )
        if self.solver == "auto":
            if init != "nndsvdar":
                return {"rank": rank, "start": init, "seed": self._seed()}
            self._check_entries(X)
        W, H = start_of(X, rank, init, self.random_state)
        return {"rank": rank, "start_w": W, "start_h": H}

    def _start_with_fixed_h(self, X: Any, W: Any, H: Any) -> dict[str, Any]:
        if W is not None:
            warn("When update_H=False, the provided initial W is not used.", RuntimeWarning)
        H = checked_factor(H, (self._rank(X), X.shape[1]), "H")
        if H.dtype != X.dtype:
            raise TypeError(f"H should have the same dtype as X. Got H.dtype = {H.dtype}.")
        settings = {"rank": len(H), "fixed_h": H}
        if self.solver != "auto":
            level = np.sqrt(X.mean() / len(H)) if self.solver == "mu" else 0
            settings["start_w"] = np.full((X.shape[0], len(H)), level, X.dtype)
        return settings

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return int(self.random_state)
        if self.random_state is None and self.init is None:
            return 0  # scikit-learn's default start is all but repeatable, so this one is too.
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def non_negative_factorization(
    X: Any,
    W: Any = None,
    H: Any = None,
    n_components: int | str | None = "auto",
    *,
    init: str | None = None,
    update_H: bool = True,
    solver: str = "auto",
    beta_loss: float | str = "frobenius",
    tol: float = 1e-4,
    max_iter: int = 200,
    alpha_W: float = 0.0,
    alpha_H: float | str = "same",
    l1_ratio: float = 0.0,
    random_state: Any = None,
    verbose: int = 0,
    shuffle: bool = False,
) -> tuple[Array, Array, int]:
    """Gives W, H and the number of iterations, in place of scikit-learn's function of this name.

    The parameters are those of `NMF`. With `update_H=False`, H is held fixed and only W is found.
    """
    estimator = NMF(
        n_components,
        init=init,
        solver=solver,
        beta_loss=beta_loss,
        tol=tol,
        max_iter=max_iter,
        random_state=random_state,
        alpha_W=alpha_W,
        alpha_H=alpha_H,
        l1_ratio=l1_ratio,
        verbose=verbose,
        shuffle=shuffle,
    )
    check_parameters(vars(estimator))
    return estimator._solve(check_array(X, dtype=FLOATS, **ACCEPTED), W, H, update_H)[:3]
