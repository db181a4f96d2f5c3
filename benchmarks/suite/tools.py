"""Other NMF tools behind one interface: with their defaults, and with the settings worth trying."""

import contextlib
import io
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.decomposition import NMF, MiniBatchNMF

Fit = tuple[float, Any, Any]  # seconds, W and H
Settings = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Problem:
    a: Any
    rank: int
    loss: str  # "frobenius" or "kl"

    @property
    def beta(self) -> int:
        return 1 if self.loss == "kl" else 2


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in Python code that runs for longer."""

    def expire(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def timed_fit(work: Callable[[], Any], limit: float) -> Fit:
    with time_limit(limit), contextlib.redirect_stdout(io.StringIO()):
        began = time.perf_counter()
        w, h = work()[:2]
        return time.perf_counter() - began, w, h


class Tool:
    name: str

    def is_installed(self) -> bool:
        return True

    def takes(self, problem: Problem) -> bool:
        return True

    def candidates(self, problem: Problem) -> list[Settings]:
        """The settings among which its best are sought."""
        raise NotImplementedError

    def for_iterations(self, count: int) -> Settings:
        """The settings that make it run for so long, whatever its own rule for stopping says."""
        raise NotImplementedError

    def fit(self, problem: Problem, settings: Settings, limit: float) -> Fit:
        """With no settings, it keeps every default that suits the loss. Raises TimeoutError."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends any process that it has started."""


class ScikitLearn(Tool):
    name = "scikit-learn"

    def candidates(self, problem: Problem) -> list[Settings]:
        return [{"init": "nndsvda"}, {"init": "random"}]

    def for_iterations(self, count: int) -> Settings:
        return {"max_iter": count, "tol": 0}

    def model(self, problem: Problem, settings: Settings) -> Any:
        return NMF(solver="mu" if problem.loss == "kl" else "cd", **settings)

    def fit(self, problem: Problem, settings: Settings, limit: float) -> Fit:
        common = {"n_components": problem.rank, "beta_loss": problem.beta, "random_state": 1}
        model = self.model(problem, common | settings)
        return timed_fit(lambda: (model.fit_transform(problem.a), model.components_), limit)


class MiniBatch(ScikitLearn):
    name = "MiniBatchNMF"

    def candidates(self, problem: Problem) -> list[Settings]:
        return [{"batch_size": 1024}, {"batch_size": 256, "init": "random"}]

    def for_iterations(self, count: int) -> Settings:
        # Its last step finds W from scratch, and a few passes over the batches would starve that.
        last_step = {"transform_max_iter": min(max(count, 50), 200)}
        return {"max_iter": count, "tol": 0, "max_no_improvement": None} | last_step

    def model(self, problem: Problem, settings: Settings) -> Any:
        return MiniBatchNMF(**settings)


class NmfTorch(Tool):
    name = "nmf-torch"

    def is_installed(self) -> bool:
        return all(find_spec(module) for module in ("nmf", "torch"))

    def takes(self, problem: Problem) -> bool:
        return not scipy.sparse.issparse(problem.a)

    def candidates(self, problem: Problem) -> list[Settings]:
        algorithm = "mu" if problem.loss == "kl" else "hals"
        return [{"algo": algorithm, "init": start} for start in ("random", "nndsvdar")]

    def for_iterations(self, count: int) -> Settings:
        # It fails unless it has measured its loss, which it does every ten iterations.
        return {"batch_max_iter": max(count, 10), "tol": 0}

    def fit(self, problem: Problem, settings: Settings, limit: float) -> Fit:
        from nmf import run_nmf

        flags = ({"beta_loss": 1, "algo": "mu"} if problem.loss == "kl" else {}) | settings
        return timed_fit(lambda: run_nmf(problem.a, problem.rank, **flags), limit)


# It evaluates each line that it reads, and then answers with an empty one.
R_SESSION = """
library(Matrix)
invisible(loadNamespace("RcppML"))
load_matrix <- function(path, rows, cols, entries) {
  numbers <- readBin(path, "double", file.size(path) / 8)
  if (is.na(entries)) return(matrix(numbers, rows))
  parts <- matrix(numbers, entries)
  sparseMatrix(parts[, 1], parts[, 2], x = parts[, 3], dims = c(rows, cols), index1 = FALSE)
}
solve_into <- function(path, ...) {
  began <- Sys.time()
  fit <- RcppML::nmf(a, verbose = FALSE, ...)
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  writeBin(c(seconds, t(fit$w) * fit$d, t(fit$h)), path)
}
input <- file("stdin", "r")
while (length(line <- readLines(input, 1)) > 0) {
  eval(parse(text = line))
  cat("\\n")
  flush(stdout())
}
"""


class RcppML(Tool):
    """One R process serves many fits, since it takes longer to start than they take to run."""

    name = "RcppML"

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.session: Any = None
        self.loaded: Problem | None = None

    def is_installed(self) -> bool:
        words = ["Rscript", "-e", "library(RcppML)"]
        return bool(shutil.which("Rscript")) and (
            subprocess.run(words, capture_output=True).returncode == 0
        )

    def takes(self, problem: Problem) -> bool:
        return problem.loss == "frobenius"

    def candidates(self, problem: Problem) -> list[Settings]:
        """It has one algorithm and one kind of start, so it gets two starts as the others do."""
        return [{"seed": 1}, {"seed": 2}]

    def for_iterations(self, count: int) -> Settings:
        return {"maxit": count, "tol": 0}

    def fit(self, problem: Problem, settings: Settings, limit: float) -> Fit:
        if self.loaded is not problem:
            self.load(problem)
        flags = {"k": problem.rank, "seed": 1} | settings
        self.evaluate(
            f"solve_into('fit', {', '.join(f'{k}={v}' for k, v in flags.items())})", limit
        )
        ends = [1, 1 + problem.a.shape[0] * problem.rank]
        seconds, w, h = np.split(np.fromfile(self.scratch / "fit"), ends)
        return float(seconds[0]), w.reshape(-1, problem.rank), h.reshape(problem.rank, -1)

    def close(self) -> None:
        if self.session:
            self.session.kill()
            self.session.communicate()
        self.session = self.loaded = None

    def load(self, problem: Problem) -> None:
        if not self.session:
            (self.scratch / "session.R").write_text(R_SESSION)
            self.session = subprocess.Popen(
                ["Rscript", "session.R"],
                cwd=self.scratch,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
            )
        numbers, entries = problem.a.T, "NA"
        if scipy.sparse.issparse(problem.a):
            numbers, entries = np.stack(scipy.sparse.find(problem.a)), problem.a.count_nonzero()
        numbers.astype(float).tofile(self.scratch / "a")
        rows, cols = problem.a.shape
        self.evaluate(f"a <- load_matrix('a', {rows}, {cols}, {entries})", None)
        self.evaluate("solve_into('fit', k = 2, maxit = 1)", None)  # R compiles it on first use.
        self.loaded = problem

    def evaluate(self, line: str, limit: float | None) -> None:
        self.session.stdin.write(f"{line}\n".encode())
        if not select.select([self.session.stdout], [], [], limit)[0]:
            self.close()
            raise TimeoutError
        if self.session.stdout.readline() != b"\n":
            raise RuntimeError(f"R failed at {line}")


def all_tools(scratch: Path) -> list[Tool]:
    return [ScikitLearn(), MiniBatch(), NmfTorch(), RcppML(scratch)]
