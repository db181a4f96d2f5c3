"""The time to an equal loss beside other NMF tools, on a dozen varied matrices.

With `defaults`, a tool runs until it stops by itself. dnmf's time is that of its whole default fit,
or of one with a tighter tolerance if that is needed to end within 0.1% of the tool's loss.

With `best`, the goal is 0.5% above the loss of dnmf's default fit, and each side is told when to
stop. A tool gets the quickest of its candidate settings at about the fewest iterations that reach
the goal, and dnmf gets the loosest tolerance that does.

No time includes reading the matrix, and NumPy measures every loss from the factors.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from enum import Enum
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from suite import matrices
from suite.answers import half_square_error
from suite.bench import Bench
from suite.tools import Problem, Settings, Tool, all_tools

# The quick ones come first, so that the time that they leave goes to the others.
CASES = [
    ("breast-cancer", 5, "frobenius"),
    ("digits", 16, "frobenius"),
    ("photograph", 20, "frobenius"),
    ("signatures", 12, "kl"),
    ("rare-classes", 10, "kl"),
    ("spectra", 6, "frobenius"),
    ("uneven-scales", 12, "frobenius"),
    ("short-texts", 16, "kl"),
    ("network", 10, "frobenius"),
    ("cells", 12, "kl"),
    ("tfidf", 16, "frobenius"),
    ("fashion-10000", 20, "frobenius"),
]
EQUAL, NEAR = 1.001, 1.005  # the margins on the loss, for `defaults` and for `best`
LOOSER, DEFAULT, TIGHTER = (1e-2, 1e-3, 1e-4), 1e-5, (1e-6, 1e-7)  # dnmf's tolerances


class End(Enum):
    reached = "reached"
    out_of_time = "out of time"
    stalled = "it never reaches the loss"
    unmatched = "dnmf never reaches its loss"


SHORTFALLS = (End.out_of_time, End.stalled, End.unmatched)


class Run(NamedTuple):
    seconds: float
    loss: float  # NaN if it is not known
    end: End = End.reached


def loss_of(problem: Problem, w: Any, h: Any) -> float:
    if problem.loss == "frobenius":
        return half_square_error(problem.a, w, h)
    a, w, h = scipy.sparse.coo_array(problem.a), w.astype(float), h.astype(float)
    # The floor forgives a tool that has rounded an estimate to zero.
    estimates = np.maximum(np.einsum("ec,ec->e", w[a.row], h.T[a.col]), np.finfo(np.float32).eps)
    return float(a.data @ (np.log(a.data / estimates) - 1) + w.sum(axis=0) @ h.sum(axis=1))


class Case:
    """A problem, and dnmf's fits of it."""

    def __init__(self, bench: Bench, name: str, rank: int, loss: str) -> None:
        self.bench, self.path = bench, bench.matrix(name)
        self.title = f"{name}, k={rank}, {loss}"
        self.problem = Problem(matrices.load(self.path), rank, loss)
        self.runs: dict[float, Run] = {}

    def ours(self, tolerance: float = DEFAULT) -> Run:
        if tolerance not in self.runs:
            flags: Settings = {"rank": self.problem.rank, "loss": self.problem.loss}
            if tolerance != DEFAULT:
                flags["tolerance"] = tolerance
            seconds = self.bench.fit(self.path, **flags)["seconds"]["solve"]
            w, h = (np.load(self.bench.result / name) for name in ("W.npy", "H.npy"))
            self.runs[tolerance] = Run(seconds, loss_of(self.problem, w, h))
        return self.runs[tolerance]

    def ours_to(self, goal: float, tolerances: Sequence[float]) -> Run | None:
        return next((run for run in map(self.ours, tolerances) if run.loss <= goal), None)

    def theirs(self, tool: Tool, settings: Settings, limit: float) -> Run:
        try:
            seconds, w, h = tool.fit(self.problem, settings, limit)
        except TimeoutError:
            return Run(limit, math.nan, End.out_of_time)
        return Run(seconds, loss_of(self.problem, w, h))


@dataclass
class Result:
    case: Case
    tool: str
    kind: str
    theirs: Run
    ours: Run

    @property
    def has_ratio(self) -> bool:
        return self.theirs.end in (End.reached, End.out_of_time)

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    def row(self) -> tuple[object, ...]:
        ratio = ratio_text(self.ratio, [self]) if self.has_ratio else self.theirs.end.value
        excess = self.theirs.loss / self.case.ours().loss - 1
        above = "unknown" if math.isnan(excess) else f"{excess:+.2%}"
        times = (self.theirs.seconds, self.ours.seconds)
        return self.case.title, self.tool, self.kind, *times, ratio, above


def ratio_text(ratio: float, sources: Sequence[Result]) -> str:
    is_bound = any(result.theirs.end is End.out_of_time for result in sources)
    return f"{'at least ' if is_bound else ''}{float(f'{ratio:.2g}'):g}x"


def with_defaults(case: Case, tool: Tool, seconds: float) -> Result:
    theirs, ours = case.theirs(tool, {}, seconds), None
    if theirs.end is End.reached:
        ours = case.ours_to(EQUAL * theirs.loss, (DEFAULT, *TIGHTER))
        if ours is None:
            theirs = theirs._replace(end=End.stalled if math.isnan(theirs.loss) else End.unmatched)
    return Result(case, tool.name, "defaults", theirs, ours or case.ours())


def search_iterations(case: Case, tool: Tool, settings: Settings, seconds: float) -> Run:
    """The shortest run that reaches the goal, or else the longest that was seen not to."""
    goal, deadline = NEAR * case.ours().loss, time.perf_counter() + seconds

    def run_for(count: int) -> Run:
        return case.theirs(tool, settings | tool.for_iterations(count), seconds)

    too_few, count, last = 0, 1, Run(seconds, math.nan)
    while not (run := run_for(count)).loss <= goal:
        if run.end is End.out_of_time:
            return last._replace(end=End.out_of_time)
        # It has stalled if three times as many iterations closed under a twentieth of the gap.
        if count >= max(3 * too_few, 200) and not last.loss - run.loss > (run.loss - goal) / 20:
            return run._replace(end=End.stalled)
        growth = min(10 if count == 1 else 3, (deadline - time.perf_counter()) / run.seconds)
        if growth < 1.2:
            return run._replace(end=End.out_of_time)
        too_few, count, last = count, math.ceil(growth * count), run
    # Three halvings leave the count within 15% of the least, or within an iteration.
    for _ in range(3):
        middle = round(math.sqrt(max(too_few, 1) * count))
        if (shorter := run_for(middle)).loss <= goal:
            count, run = middle, min(run, shorter)
        else:
            too_few = middle
    return run


def with_best_settings(case: Case, tool: Tool, seconds: float) -> Result:
    candidates = tool.candidates(case.problem)
    deadline, runs = time.perf_counter() + seconds, []
    for done, settings in enumerate(candidates):
        share = max(deadline - time.perf_counter(), seconds / 4) / (len(candidates) - done)
        runs.append(search_iterations(case, tool, settings, share))
    reached = [run for run in runs if run.end is End.reached]
    unfinished = [run for run in runs if run.end is End.out_of_time]
    theirs = min(reached or unfinished or [min(runs, key=lambda run: run.loss)])
    ours = case.ours_to(NEAR * case.ours().loss, (*LOOSER, DEFAULT))
    return Result(case, tool.name, "best", theirs, min(ours or case.ours(), case.ours()))


def results(bench: Bench, tools: Sequence[Tool], deadline: float) -> Iterator[Result]:
    """Each pair of a matrix and a tool gets an even share of the time that is left."""
    cases = [Case(bench, *case) for case in CASES if bench.wants(case[0])]
    pairs = [(case, tool) for case in cases for tool in tools if tool.takes(case.problem)]
    for done, (case, tool) in enumerate(pairs):
        case.ours()
        share = max((deadline - time.perf_counter()) / (len(pairs) - done), 1)
        began = time.perf_counter()
        yield with_defaults(case, tool, 0.4 * share)
        yield with_best_settings(case, tool, max(share - (time.perf_counter() - began), share / 2))


def summary(group: Sequence[Result]) -> tuple[object, ...]:
    """A matrix on which either side never reaches the loss has no ratio, and is only counted."""
    timed = sorted((result for result in group if result.has_ratio), key=lambda one: one.ratio)
    typical = spread = "none"
    if timed:
        typical = ratio_text(geometric_mean(result.ratio for result in timed), timed)
        spread = " to ".join(ratio_text(end.ratio, [end]) for end in (timed[0], timed[-1]))
    counts = (sum(result.theirs.end is end for result in group) for end in SHORTFALLS)
    return group[0].tool, group[0].kind, len(group), typical, spread, *counts


def installed_tools(bench: Bench, stack: ExitStack) -> Iterator[Tool]:
    """Each has made a small fit, so that no later one pays for loading it."""
    small = matrices.planted(200, 50)
    for tool in all_tools(bench.scratch):
        if not tool.is_installed():
            print(f"{tool.name} is not installed, and is skipped")
            continue
        stack.enter_context(closing(tool))
        for problem in (Problem(small, 4, "frobenius"), Problem(small, 4, "kl")):
            if tool.takes(problem):
                tool.fit(problem, tool.for_iterations(10), 60)
        yield tool


def to_equal_loss(bench: Bench) -> None:
    """nmf-torch takes no sparse matrix, and RcppML has only the Frobenius loss."""
    deadline = time.perf_counter() + bench.options.seconds
    groups: dict[tuple[str, str], list[Result]] = {}
    if not matrices.FASHION.exists():
        print("Debian's dataset-fashion-mnist is not installed, and its matrix is skipped")

    def noted(result: Result) -> tuple[object, ...]:
        groups.setdefault((result.tool, result.kind), []).append(result)
        return result.row()

    with ExitStack() as stack:
        tools = list(installed_tools(bench, stack))
        header = "matrix|tool|settings|its seconds|dnmf's|ratio|its loss over dnmf's default"
        bench.table("rivals", header, map(noted, results(bench, tools, deadline)))
    header = "tool|settings|matrices|typical ratio|range|"
    header += "|".join(end.value for end in SHORTFALLS)
    bench.table("headline", header, map(summary, groups.values()))
