"""Times the Python package beside scikit-learn, in one process.

    python benchmarks/python_package.py [import] [small] [online] [fashion] [cells] [cnmf]
        [--counts FILE]

`fashion` needs Debian's dataset-fashion-mnist. `cells` and `cnmf` need an .h5ad file of counts, and
`cnmf` needs that package. Both sides have their default settings, unless a row says otherwise.
scikit-learn's long fits are timed once, and all else gives the least of several times.
"""

import argparse
import contextlib
import importlib
import io
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import dnmf
import numpy as np
import pandas as pd
from sklearn import decomposition
from suite.matrices import fashion


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        begun = time.perf_counter()
        work()
        times.append(time.perf_counter() - begun)
    return min(times)


def compare(
    name: str,
    x: Any,
    k: int,
    loss: str,
    repeats: int = 1,
    solver: str = "auto",
    init: str | None = None,
) -> None:
    """Where the default stops short of scikit-learn's loss, tighter tolerances are timed too."""
    options: dict[str, Any] = {"beta_loss": loss, "random_state": 0, "init": init}
    theirs = decomposition.NMF(k, solver="cd" if loss == "frobenius" else "mu", **options)
    their_seconds = seconds(partial(theirs.fit, x), repeats)
    for tol in (1e-4, 1e-5, 1e-6):
        ours = dnmf.NMF(k, solver=solver, tol=tol, **options)
        our_seconds = seconds(partial(ours.fit, x), max(repeats, 3))
        ratio = (ours.reconstruction_err_ / theirs.reconstruction_err_) ** 2
        print(
            f"{name}, {solver}, tol {tol:g}: {our_seconds:.4g} s against {their_seconds:.4g} s,"
            f" {their_seconds / our_seconds:.1f}x, to {ratio:.5f} of its loss",
            flush=True,
        )
        if ratio <= 1 + 1e-9:
            return


def time_online(loss: str, rows: int, columns: int, k: int, most_passes: int = 30) -> None:
    """One pass of ours, beside as many as scikit-learn needs to come within 1% of its error."""
    rng = np.random.default_rng(0)
    clean = rng.gamma(0.5, 1, (rows, k)) @ rng.gamma(0.5, 1, (k, columns))
    x = (clean * rng.uniform(0.8, 1.2, clean.shape)).astype(np.float32)

    def one_pass(model: Any) -> tuple[float, float]:
        taken = seconds(lambda: [model.partial_fit(piece) for piece in np.array_split(x, 80)])
        h = model.components_
        w = dnmf.non_negative_factorization(x, H=h, update_H=False, beta_loss=loss)[0]
        return taken, float(np.linalg.norm(w @ h - x))

    our_seconds, goal = min(one_pass(dnmf.MiniBatchNMF(k, beta_loss=loss)) for _ in range(2))
    theirs = decomposition.MiniBatchNMF(k, beta_loss=loss, random_state=0)
    passes: list[tuple[float, float]] = []
    while len(passes) < most_passes and (not passes or passes[-1][1] > 1.01 * goal):
        passes.append(one_pass(theirs))
    their_seconds = sum(taken for taken, _ in passes)
    print(
        f"80 pieces of {rows} x {columns}, {loss}: {our_seconds:.3g} s against"
        f" {their_seconds:.3g} s for {len(passes)} passes, {their_seconds / our_seconds:.1f}x;"
        f" its error is {passes[0][1] / goal:.3f} times ours after one, and"
        f" {passes[-1][1] / goal:.3f} at the end",
        flush=True,
    )


def time_import() -> None:
    code = "import time; t = time.perf_counter(); import dnmf; print(time.perf_counter() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
    print(f"import dnmf: {min(times):.3f} s")


def time_cnmf(counts: Path, rank: int = 7, runs: int = 10) -> None:
    """cNMF asks for `cd`. The last row gives it `auto` instead."""
    module: Any = importlib.import_module("cnmf.cnmf")
    functions = {
        "scikit-learn": decomposition.non_negative_factorization,
        "dnmf": dnmf.non_negative_factorization,
        "dnmf, auto": lambda x, **all: dnmf.non_negative_factorization(
            x, **all | {"solver": "auto"}
        ),
    }
    found = []
    with tempfile.TemporaryDirectory() as folder:
        peer = module.cNMF(output_dir=folder, name="peer")
        cells = anndata.read_h5ad(counts)
        cells.var_names_make_unique()
        cells.write_h5ad(f"{folder}/counts.h5ad")
        peer.prepare(f"{folder}/counts.h5ad", [rank], runs, seed=1)
        for name, module.non_negative_factorization in functions.items():
            with contextlib.redirect_stdout(io.StringIO()):
                taken = seconds(peer.factorize)
                peer.combine()
                Path(peer.paths["local_density_cache"] % rank).unlink(missing_ok=True)
                peer.consensus(rank, show_clustering=False)
            path = peer.paths["consensus_spectra__txt"] % (rank, "0_5")
            h = pd.read_csv(path, sep="\t", index_col=0).to_numpy()
            found.append(h / np.linalg.norm(h, axis=1, keepdims=True))
            angle = np.degrees(np.arccos(min((found[0] @ found[-1].T).max(1).min(), 1)))
            print(f"cNMF on {name}: {runs} runs in {taken:.2f} s, within {angle:.3f} degrees")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", default=["import", "small", "fashion"])
    parser.add_argument("--counts", type=Path, help="an .h5ad file of cells by genes")
    given = parser.parse_args()
    if {"cells", "cnmf"} & set(given.rows) and not given.counts:
        parser.error("cells and cnmf need --counts")
    warnings.simplefilter("ignore")
    if "import" in given.rows:
        time_import()
    if "small" in given.rows:
        for solver in ("auto", "cd"):
            compare(
                "100 x 50", np.random.default_rng(0).random((100, 50)), 5, "frobenius", 20, solver
            )
    if "online" in given.rows:
        for loss in ("frobenius", "kullback-leibler"):
            time_online(loss, 40_000, 80, 6)
            time_online(loss, 16_000, 1000, 16, most_passes=5)
    if "fashion" in given.rows:
        # From its default start, scikit-learn stops long before it has converged.
        compare("Fashion-MNIST, from a random start", fashion(), 32, "frobenius", init="random")
    if "cells" in given.rows:
        counts: Any = anndata.read_h5ad(given.counts).X
        compare("cells", counts.astype(np.float32), 6, "kullback-leibler")
    if "cnmf" in given.rows:
        time_cnmf(given.counts)


if __name__ == "__main__":
    main()
