"""The figures of Boureima et al. (2023), at its sizes. Figure 10 is in benchmarks/gpu.py."""

from collections.abc import Callable

import numpy as np

from suite.bench import Bench
from suite.scaling import Experiment, by_rank, draw, draw_phases, sweep, times_and_phases

STRONG = [
    Experiment("dense, strong", 4 * 65536, 32768),
    Experiment("sparse, strong", 4 * 2097152, 65536, 1e-5),
]
WEAK = [
    Experiment("dense, weak", 65536, 32768, is_weak=True),
    Experiment("sparse, weak", 2097152, 65536, 1e-5, is_weak=True),
]
#: On 24576 processes, these are its matrices of 340 TB and of 11 EB.
LARGEST = [
    Experiment("dense, weak", 2618523648 // 24576, 32768, is_weak=True),
    Experiment("sparse, weak", 2_890_000_000_000 // 24576, 1_050_000, 1e-6, is_weak=True),
]


def speedup(bench: Bench) -> None:
    """`--device` against as many cores, in an iteration and in its communication."""
    device = bench.options.device
    ours = sweep(bench, "figure5", WEAK[:1], device)
    cores = sweep(bench, "figure5-cores", WEAK[:1], "cpu")
    iteration: dict[str, list[tuple[int, float]]] = {}
    allreduce: dict[str, list[tuple[int, float]]] = {}
    for new, old in zip(ours, cores, strict=True):
        label = f"k = {new.rank}"
        iteration.setdefault(label, []).append((new.processes, old.ms / new.ms))
        if new.phases["communicate"] > 0:
            ratio = old.phases["communicate"] / new.phases["communicate"]
            allreduce.setdefault(label, []).append((new.processes, ratio))
    with bench.plot("figure5", 2) as panels:
        draw(panels[0], f"an iteration on {device}", "speedup", iteration)
        draw(panels[1], "its allreduce", "speedup", allreduce)


def rate_and_efficiency(bench: Bench) -> None:
    points = sweep(bench, "figure8", WEAK[:1], bench.options.device)
    with bench.plot("figure8", 2) as panels:
        draw(panels[0], WEAK[0].name, "GFLOP/s", by_rank(points, "gflops"))
        draw(panels[1], WEAK[0].name, "efficiency", by_rank(points, "efficiency"))


def largest(bench: Bench) -> None:
    points = sweep(bench, "figure9", LARGEST, bench.options.device)
    with bench.plot("figure9", len(LARGEST)) as panels:
        for experiment, panel in zip(LARGEST, panels, strict=True):
            draw_phases(panel, experiment, points, min(bench.options.ranks))


def hidden_features(bench: Bench) -> None:
    """A search for the rank of 8 Gaussian features, and how well it finds them."""
    options, truth = bench.options, bench.scratch / "truth"
    rows = max(64, int(8388608 * options.scale))
    path = bench.generate(rows, 32768, 1, options.processes, features="gaussian", factors=truth)
    run = bench.fit(
        path, "select", ranks="2:10", processes=options.processes, device=options.device
    )
    scores = [(each["rank"], each["stability"], each["relative_error"]) for each in run["scores"]]
    bench.table("figure11", "k|least silhouette|relative error", scores)
    true, found = (np.load(folder / "W.npy") for folder in (truth, bench.result))
    pearson = np.corrcoef(true.T, found.T)[: true.shape[1], true.shape[1] :]
    pearson = pearson[:, np.argsort(pearson.argmax(axis=0), kind="stable")]
    with bench.plot("figure11", 2) as panels:
        ranks, silhouettes, errors = zip(*sorted(scores), strict=True)
        panels[0].plot(ranks, silhouettes, "o-", label="least silhouette")
        panels[0].plot(ranks, errors, "o-", label="relative error")
        panels[0].set(title=f"the search chose k = {run['rank']}", xlabel="k")
        panels[0].legend()
        panels[1].figure.colorbar(panels[1].imshow(pearson, vmin=-1, vmax=1, cmap="RdBu_r"))
        panels[1].set(title="Pearson correlation", xlabel="found feature", ylabel="true feature")


FIGURES: dict[str, Callable[[Bench], None]] = {
    "figure5": speedup,
    "figure6": lambda bench: times_and_phases(bench, "figure6", STRONG),
    "figure7": lambda bench: times_and_phases(bench, "figure7", WEAK),
    "figure8": rate_and_efficiency,
    "figure9": largest,
    "figure11": hidden_features,
}
