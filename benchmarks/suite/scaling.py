"""The scaling experiments of Boureima et al. (2023), and the bytes that processes send."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from suite.bench import Bench, seconds_an_iteration

Rows = Iterator[tuple[object, ...]]

PHASES = {"update_w": "W update", "update_h": "H update", "communicate": "allreduce"}


@dataclass(frozen=True)
class Experiment:
    """A matrix that is cut by rows. If the scaling is weak, each process has so many of them."""

    name: str
    rows: int
    cols: int
    density: float = 1
    is_weak: bool = False


@dataclass(frozen=True)
class Point:
    """One iteration of an experiment, at one rank and on one number of processes."""

    experiment: Experiment
    rank: int
    processes: int
    ms: float
    phases: dict[str, float]  #: in ms. Both products count toward W, since they share a read of A.
    gflops: float
    efficiency: float  #: against one process


def processes_against_threads(bench: Bench) -> None:
    count = bench.options.processes

    def rows() -> Rows:
        for name, rank in (("dense", 8), ("dense", 32), ("wide", 8), ("sparse", 16)):
            if bench.wants(name):
                path = bench.matrix(name)
                threads = seconds_an_iteration(bench.iterate(path, rank=rank, threads=count))
                apart = seconds_an_iteration(
                    bench.iterate(path, rank=rank, threads=1, processes=count)
                )
                yield f"{name}, k={rank}", 1e3 * threads, 1e3 * apart, apart / threads

    header = f"workload|{count} threads, ms|{count} processes, ms|processes over threads"
    bench.table("processes", header, rows())


def points_of(bench: Bench, experiment: Experiment, device: str) -> Iterator[Point]:
    """Every rank of `--ranks`, on 1, 2, 4, ... processes."""
    most = bench.options.processes
    counts = sorted({2**n for n in range(most.bit_length())} | {most})
    rows = max(1, int(experiment.rows * bench.options.scale))
    alone: dict[int, float] = {}
    for count in counts if bench.wants(experiment.name) else ():
        if experiment.is_weak or count == 1:
            path = bench.generate(rows * count, experiment.cols, experiment.density, count)
        for rank in bench.options.ranks:
            flags = {"threads": 1, "processes": count, "partition": "row", "device": device}
            run = bench.iterate(path, rank=rank, **flags)
            ms = 1e3 * seconds_an_iteration(run)
            phases = {p: 1e3 * run["phase_seconds"][p] / run["iterations"] for p in PHASES}
            ideal = alone.setdefault(rank, ms) / (1 if experiment.is_weak else count)
            yield Point(experiment, rank, count, ms, phases, run["gflops"], ideal / ms)


def sweep(bench: Bench, name: str, experiments: Sequence[Experiment], device: str) -> list[Point]:
    """Measures the points, and writes them as the table of that name."""
    points: list[Point] = []

    def rows() -> Rows:
        for experiment in experiments:
            for point in points_of(bench, experiment, device):
                points.append(point)
                where = experiment.name, point.rank, point.processes
                yield *where, point.ms, *point.phases.values(), point.gflops, point.efficiency

    header = ["experiment", "k", "processes", "ms", *PHASES.values(), "GFLOP/s", "efficiency"]
    bench.table(name, "|".join(header), rows())
    return points


def draw(panel: Any, title: str, unit: str, lines: dict[str, list[tuple[int, float]]]) -> None:
    """Each line has a value for each number of processes."""
    for label, line in lines.items():
        panel.plot(*zip(*line, strict=True), "o-", label=label)
    panel.set(title=title, xlabel="processes", ylabel=unit)
    panel.set_xscale("log", base=2)
    if unit != "efficiency":
        panel.set_yscale("symlog", linthresh=0.1)
    if lines:
        panel.legend()


def by_rank(points: Sequence[Point], field: str) -> dict[str, list[tuple[int, float]]]:
    return {
        f"k = {rank}": [(p.processes, getattr(p, field)) for p in points if p.rank == rank]
        for rank in sorted({p.rank for p in points})
    }


def draw_phases(panel: Any, experiment: Experiment, points: Sequence[Point], rank: int) -> None:
    mine = [p for p in points if p.experiment == experiment and p.rank == rank]
    lines = {"iteration": [(p.processes, p.ms) for p in mine]}
    lines |= {name: [(p.processes, p.phases[key]) for p in mine] for key, name in PHASES.items()}
    draw(panel, f"{experiment.name}, k = {rank}", "ms", lines if mine else {})


def times_and_phases(bench: Bench, name: str, experiments: Sequence[Experiment]) -> None:
    """Each experiment's time for every rank, and then its phases at the highest one."""
    points = sweep(bench, name, experiments, bench.options.device)
    with bench.plot(name, 2 * len(experiments)) as panels:
        for n, experiment in enumerate(experiments):
            mine = [point for point in points if point.experiment == experiment]
            draw(panels[n], experiment.name, "ms", by_rank(mine, "ms"))
            draw_phases(panels[len(experiments) + n], experiment, mine, max(bench.options.ranks))


def strong_and_weak(bench: Bench) -> None:
    """At sizes for a workstation. `figures` has those of the paper."""
    experiments = [
        Experiment("dense, strong", 16384, 4096),
        Experiment("dense, weak", 8192, 4096, is_weak=True),
        Experiment("sparse at 1e-5, strong", 1_000_000, 262_144, 1e-5),
        Experiment("sparse at 1e-5, weak", 500_000, 262_144, 1e-5, is_weak=True),
    ]
    times_and_phases(bench, "scaling", experiments)


def bytes_on_the_wire(bench: Bench, processes: int, **flags: Any) -> float:
    """The mean over the processes, as Open MPI's own monitoring counts them."""
    prefix = bench.scratch / "sent"
    settings = {"enable": "1", "enable_output": "3", "filename": str(prefix)}
    with patch.dict(os.environ, {f"OMPI_MCA_pml_monitoring_{k}": v for k, v in settings.items()}):
        bench.fit(
            bench.scratch / "planted.npy", processes=processes, threads=1, tolerance=0, **flags
        )
    logs = [prefix.with_suffix(f".{rank}.prof").read_text() for rank in range(processes)]
    lines = [line.split() for log in logs for line in log.splitlines()]
    return sum(int(line[3]) for line in lines if line[:1] == ["E"]) / processes


def traffic(bench: Bench) -> None:
    path = bench.generate(4096, 2048)
    machine = bench.scratch / "machine.json"
    machine.write_text("{}")

    def rows() -> Rows:
        for count, partition in ((2, "row"), (4, "column"), (8, "row"), (16, "row"), (16, "4x4")):
            flags: dict[str, Any] = {"rank": 32, "solver": "mu", "partition": partition}
            model = bench.plan(path, "--processes", count, machine=machine, **flags)["bytes_sent"]
            few, more = (bytes_on_the_wire(bench, count, iterations=n, **flags) for n in (10, 20))
            yield count, partition, (more - few) / 10 / 1024, model / 1024

    bench.table("traffic", "processes|partition|KiB sent an iteration|the model's", rows())
