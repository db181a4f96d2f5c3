"""What every section needs: the command, the matrices, the roofline, and somewhere to write."""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from suite import matrices

Record = dict[str, Any]

# A child's peak starts from its parent's size, so a small parent stands between.
WITH_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(1024 * usage.ru_maxrss)
sys.exit(status != 0)
"""


def seconds_an_iteration(run: Record) -> float:
    return float(run["history"][-1]["seconds"] / run["iterations"])


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.result = scratch / "result"
        self.data: Path = options.data or scratch

    def wants(self, name: str) -> bool:
        return self.options.only in name and ("fashion" not in name or matrices.FASHION.exists())

    def matrix(self, name: str) -> Path:
        return matrices.saved(self.data, name)

    def words(self, *first: object, processes: int = 0, **flags: object) -> list[str]:
        """A command line; with processes, under the launcher."""
        launcher = shlex.split(self.options.launcher.format(processes)) if processes else []
        words = [*launcher, self.options.bin / "dnmf", *first, "--quiet"]
        for name, value in flags.items():
            words += ["--" + name.replace("_", "-"), *([] if value is True else [value])]
        return [str(word) for word in words]

    def generate(
        self, rows: int, cols: int, density: float = 1, processes: int = 0, **flags: object
    ) -> Path:
        """A planted matrix, which lasts until the next one."""
        path = self.scratch / ("planted.npy" if density == 1 else "planted.npz")
        sparse = () if density == 1 else ("--density", density)
        first = "generate", "-k", 8, "--shape", f"{rows}x{cols}", "-o", path, *sparse
        subprocess.run(self.words(*first, processes=processes, **flags), check=True)
        return path

    def fit(self, path: Path, verb: str = "fit", **flags: Any) -> Record:
        """Its run.json, with the largest resident size of a process as `peak_bytes`."""
        words = self.words(verb, path, output=self.result, **{"device": "cpu", **flags})
        peak = subprocess.check_output([sys.executable, "-S", "-c", WITH_PEAK, *words])
        run: Record = json.loads((self.result / "run.json").read_text())
        return run | {"peak_bytes": int(peak.split()[-1])}

    def iterate(self, path: Path, seconds: float = 1, **flags: Any) -> Record:
        """The better of two runs of about that long, checks of the loss included."""
        flags = {"solver": "mu", "tolerance": 0, **flags}
        trial = self.fit(path, iterations=3, **flags)
        count = max(5, round(seconds / seconds_an_iteration(trial)))
        runs = [self.fit(path, iterations=count, **flags) for _ in range(2)]
        return min(runs, key=seconds_an_iteration)

    def plan(self, *first: object, **flags: Any) -> Record:
        words = self.words("plan", *first, "--json", device="cpu", **flags)
        plan: Record = json.loads(subprocess.check_output(words))
        return plan

    @cached_property
    def idle_bytes(self) -> int:
        tiny = self.scratch / "tiny.csv"
        tiny.write_text("1,2\n3,4\n")
        return int(self.fit(tiny, rank=1)["peak_bytes"])

    @cached_property
    def roofline(self) -> tuple[float, float]:
        """Bytes a second, and float32 operations a second."""
        bandwidth, peak = subprocess.check_output(self.options.bin / "benchmark_machine").split()
        self.table("machine", "GB/s|GFLOP/s", [(float(bandwidth) / 1e9, float(peak) / 1e9)])
        return float(bandwidth), float(peak)

    def table(self, name: str, header: str, rows: Iterable[Sequence[object]]) -> list[Any]:
        """Prints each row as it comes, writes NAME.md, and returns the rows."""
        kept = []
        with (self.options.output / f"{name}.md").open("w") as file:

            def write(cells: Sequence[object]) -> None:
                texts = [f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else c for c in cells]
                for stream in (file, sys.stdout):
                    print("|", " | ".join(map(str, texts)), "|", file=stream, flush=True)

            print(f"\n{name}")
            write(header.split("|"))
            write(["---"] * len(header.split("|")))
            for row in rows:
                write(row)
                kept.append(row)
        return kept

    @contextmanager
    def plot(self, name: str, panels: int, height: float = 3.5) -> Iterator[Any]:
        figure = Figure(figsize=(4.5 * panels, height), layout="constrained")
        yield figure.subplots(1, panels, squeeze=False)[0]
        figure.savefig(self.options.output / f"{name}.png", dpi=110)
