"""Times `dnmf consensus` beside cNMF, each from a file of raw counts to its programmes.

    pip install cnmf==1.7.1
    python benchmarks/rank_consensus.py build/bin/dnmf pbmc_facs.h5ad [--peer-runs 10]

Both keep 2000 variable genes, scale them, and take the consensus of 100 runs at k = 7 on every
core. cNMF's runs are shared among one process for each core, with its default settings and no
plot. With --peer-runs it does fewer runs, and only their time is scaled up; the output says so.
Its imports are not counted, nor is the copy with distinct gene names that it needs. cNMF runs
again with another seed, to show how far its own programmes move.
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from cnmf import cNMF
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits

Matrix = NDArray[np.float64]
GENES = 2000


def seconds(work: Callable[[], object]) -> float:
    begun = time.perf_counter()
    work()
    return time.perf_counter() - begun


def ours(command: Path, counts: Path, rank: int, runs: int, folder: Path) -> tuple[float, Matrix]:
    words = [command, "consensus", counts, "-k", rank, "--runs", runs, "-o", folder, "--quiet"]
    words += ["--prepare", f"variable={GENES},scale", "--device", "cpu"]
    taken = seconds(lambda: subprocess.run([str(word) for word in words], check=True))
    return taken, np.load(folder / "H.npy").astype(float)


def theirs(
    counts: Path, rank: int, runs: int, folder: Path, seed: int
) -> tuple[float, float, Matrix]:
    """The seconds of the runs, those of everything else, and the programmes."""
    cells = anndata.read_h5ad(counts)
    cells.var_names_make_unique()
    counts = folder.with_suffix(".h5ad")
    cells.write_h5ad(counts)
    peer = cNMF(output_dir=str(folder), name="peer")
    cores = len(os.sched_getaffinity(0))
    with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(nowhere):
        rest = seconds(lambda: peer.prepare(str(counts), [rank], runs, seed=seed))
        with threadpool_limits(1):
            fitting = seconds(lambda: peer.factorize_multi_process(cores))
        rest += seconds(peer.combine)
        rest += seconds(lambda: peer.consensus(rank, show_clustering=False))
    path = peer.paths["consensus_spectra__txt"] % (rank, "0_5")
    return fitting, rest, pd.read_csv(path, sep="\t", index_col=0).to_numpy()


def degrees_between(one: Matrix, other: Matrix) -> Matrix:
    """For the rows as they match best, from the least angle up."""
    lengths = np.outer(np.linalg.norm(one, axis=1), np.linalg.norm(other, axis=1))
    angles = np.degrees(np.arccos(np.minimum(one @ other.T / lengths, 1)))
    return np.asarray(np.sort(angles[linear_sum_assignment(angles)]), float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", type=Path)
    parser.add_argument("counts", type=Path, help="an .h5ad file of cells by genes")
    parser.add_argument("--rank", type=int, default=7)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--peer-runs", type=int, help="4 or more; by default, all")
    given = parser.parse_args()

    timed = given.peer_runs or given.runs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        our_seconds, found = ours(given.command, given.counts, given.rank, given.runs, folder / "a")
        fitting, rest, expected = theirs(given.counts, given.rank, timed, folder / "b", 1)
        again = theirs(given.counts, given.rank, timed, folder / "c", 2)[2]
    their_seconds = rest + fitting * given.runs / timed
    print(f"dnmf, {given.runs} runs: {our_seconds:.2f} s")
    print(f"cNMF {version('cnmf')}, {timed} runs: {fitting:.1f} s, and {rest:.1f} s for the rest")
    if timed != given.runs:
        print(f"cNMF, {given.runs} runs: {their_seconds:.1f} s, estimated from those {timed}")
    print(f"ratio: {their_seconds / our_seconds:.1f}x")
    for name, other in (("dnmf", found), ("cNMF with another seed", again)):
        degrees = degrees_between(other, expected)
        apart = np.count_nonzero(np.cos(np.radians(degrees)) < 0.9)
        print(f"{name} beside cNMF: {apart} under a cosine of 0.9; degrees", degrees.round(1))


if __name__ == "__main__":
    main()
