"""Times whole default jobs on a GPU, through the Python package, the most valuable first.

    PYTHONPATH=build/python python benchmarks/gpu_jobs.py

A short job is repeated, and its first time, which may include CUDA's start, is given apart. The
busy share is the driver's own figure: the part of the time in which some kernel was running. The
targets are for an H100. A job that fails or hangs is named, doesn't stop the others, and makes the
exit status 1.
"""

import argparse
import contextlib
import ctypes
import functools
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from gpu import row

#: The driver averages over as much as a second, so a short job is repeated for this long.
LEAST_SECONDS = 3.0
#: PyTorch gets this many times dnmf's time to reach its loss, which is twice the target.
PEER_PATIENCE = 20


@dataclass(frozen=True)
class Planted:
    rows: int
    cols: int
    rank: int
    density: float = 1.0

    def __str__(self) -> str:
        sparse = f", {self.density:.0%} stored" if self.density < 1 else ""
        return f"{self.rows} x {self.cols}{sparse}"


@dataclass(frozen=True)
class Job:
    verb: str
    matrix: Planted
    source: str  # "tensor" or "host"
    settings: dict[str, Any] = field(default_factory=dict)
    target: str = ""

    def __str__(self) -> str:
        return " ".join([self.verb, *(f"{name}={value}" for name, value in self.settings.items())])


WIDE = Planted(65536, 32768, 32)
CELLS = Planted(339000, 2000, 20)
FEWER_CELLS = Planted(100000, 2000, 10)
COUNTS = Planted(100000, 20000, 10, 0.02)
JOBS = [
    Job("fit", WIDE, "tensor", target="10x PyTorch"),
    Job("consensus", CELLS, "host", {"runs": 150}, "30 s, 70% busy"),
    Job("select", FEWER_CELLS, "host"),
    Job("fit", COUNTS, "host", {"loss": "kl"}),
    Job("consensus", COUNTS, "host", target="70% busy"),
    Job("fit", WIDE, "host"),
    Job("fit", FEWER_CELLS, "tensor", {"loss": "kl"}),
    Job("consensus", FEWER_CELLS, "tensor", target="70% busy"),
    Job("select", FEWER_CELLS, "tensor"),
    Job("fit", COUNTS, "host"),
    Job("select", COUNTS, "host"),
]


@functools.lru_cache(maxsize=1)
def made(matrix: Planted, source: str, device: str) -> Any:
    """Skewed factors, with a twentieth of noise on a dense matrix and Poisson counts if sparse."""
    torch = import_module("torch")
    torch.manual_seed(0)
    w = torch.rand(matrix.rows, matrix.rank, device=device) ** 3
    h = torch.rand(matrix.rank, matrix.cols, device=device) ** 3
    a = w @ h
    scale = matrix.density / float(a.mean())
    for part in a.split(4096):
        if matrix.density < 1:
            part.copy_(torch.poisson(part * scale))
        else:
            part *= 0.95 + 0.1 * torch.rand_like(part)
    if matrix.density == 1:
        return a if source == "tensor" else a.cpu().numpy()
    sparse = import_module("scipy.sparse")
    return sparse.vstack([compressed(part) for part in a.split(4096)], format="csr")


def compressed(part: Any) -> Any:
    rows, cols = part.nonzero(as_tuple=True)
    values, rows, cols = (each.cpu().numpy() for each in (part[rows, cols], rows, cols))
    return import_module("scipy.sparse").csr_array((values, (rows, cols)), tuple(part.shape))


@contextlib.contextmanager
def sampling_use(device: str) -> Iterator[list[int]]:
    """Gives a list that ends up with the driver's figures for that time, in percent."""
    samples: list[int] = []
    if device != "cuda":
        yield samples
        return
    card = f"GPU-{import_module('torch').cuda.get_device_properties(0).uuid}"
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "-lms", "50"]
    with subprocess.Popen(["nvidia-smi", "-i", card, *query], stdout=subprocess.PIPE) as sampler:
        try:
            yield samples
        finally:
            sampler.send_signal(signal.SIGINT)
        samples += [int(word) for word in sampler.communicate()[0].split() if word.isdigit()]


def beside_pytorch(a: Any, rank: int, error: float, seconds: float) -> str:
    """How long multiplicative updates take to an error. Measuring it is left out of their time."""
    torch = import_module("torch")
    size = 2 * (float(a.mean()) / rank) ** 0.5
    w = size * torch.rand(a.shape[0], rank, device=a.device)
    h = size * torch.rand(rank, a.shape[1], device=a.device)
    squares = sum(float(part.square().sum()) for part in a.split(4096))
    spent = 0.0
    while spent < PEER_PATIENCE * seconds:
        began = time.perf_counter()
        for _ in range(20):
            w *= (a @ h.T) / (w @ (h @ h.T)).clamp_min(1e-30)
            h *= (w.T @ a) / (w.T @ w @ h).clamp_min(1e-30)
        float(h[0, 0])  # This waits for the device.
        spent += time.perf_counter() - began
        parts = zip(a.split(4096), w.split(4096), strict=True)
        if sum(float((part - x @ h).square().sum()) for part, x in parts) <= error**2 * squares:
            return f"{spent / seconds:.3g}x PyTorch"
    return f"over {PEER_PATIENCE}x PyTorch"


def time_job(job: Job, device: str) -> list[object]:
    """The cells of a job's row, from its first time on."""
    warnings.simplefilter("ignore")
    torch, dnmf = import_module("torch"), import_module("dnmf")
    if "DNMF_CUDA_MODULE" in os.environ:  # The command's module looks among the global symbols.
        ctypes.CDLL(sys.modules["dnmf._engine"].__file__, ctypes.RTLD_GLOBAL)
    a, rank = made(job.matrix, job.source, device), job.matrix.rank
    torch.cuda.empty_cache()  # dnmf plans by the memory that is free.
    k = range(2, 2 * rank + 1) if job.verb == "select" else rank
    times: list[float] = []
    with sampling_use(device) as samples:
        while sum(times) < LEAST_SECONDS:
            began = time.perf_counter()
            model = getattr(dnmf, job.verb)(a, k, device="cuda", **job.settings)
            times.append(time.perf_counter() - began)
    seconds = statistics.median(times[1:] or times)
    error = model.run.get("relative_error")
    found = f"k = {model.rank}" + (f", error {error:.4g}" if error else "")
    if job.verb == "fit" and job.source == "tensor" and not job.settings:
        found += ", " + beside_pytorch(a, rank, error, seconds)
    return [times[0], seconds, f"{statistics.mean(samples):.0f}%" if samples else "", found]


class Worker:
    """A process that does the jobs, and is replaced when one fails."""

    def __init__(self) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.process = self.pool.submit(os.getpid).result()

    def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.process, signal.SIGKILL)
        self.pool.shutdown()


def shrunk(job: Job, by: int) -> Job:
    if by == 1:
        return job
    rows, cols = max(job.matrix.rows // by, 40), max(job.matrix.cols // by, 20)
    matrix = Planted(rows, cols, 2, min(10 * job.matrix.density, 1))
    settings = job.settings | ({} if job.verb == "fit" else {"runs": 5})
    return replace(job, matrix=matrix, settings=settings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=60, help="seconds for each job")
    parser.add_argument("--shrink", type=int, default=1, help="divides both sides of each matrix")
    parser.add_argument("--peer", choices=["cuda", "cpu"], default="cuda", help="PyTorch's device")
    options = parser.parse_args()
    columns = ["job", "matrix", "from", "first, s", "s", "GPU busy", "found", "target"]
    row(*columns)
    row(*["---"] * len(columns))
    worker, status = Worker(), 0
    for job in (shrunk(each, options.shrink) for each in JOBS):
        try:
            cells = worker.pool.submit(time_job, job, options.peer).result(options.limit)
        except Exception as error:
            why = f"HUNG, or took {options.limit:g} s" if isinstance(error, TimeoutError) else ""
            cells, status = ["", "", "", why or f"FAILED: {error!r}"], 1
            worker.end()
            worker = Worker()
        row(job, job.matrix, job.source, *cells, job.target)
    worker.end()
    return status


if __name__ == "__main__":
    sys.exit(main())
