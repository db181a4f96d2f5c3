"""Measures this machine, runs dnmf and its peers on it, and writes tables and plots.

    pip install -r benchmarks/requirements.txt
    python benchmarks/run.py                      every section, into build/benchmarks
    python benchmarks/run.py peers --only sparse  one section, and only the rows with that word
    python benchmarks/run.py rivals               the typical ratio to other tools, in five minutes
    python benchmarks/run.py scaling --processes 256 --scale 64 --launcher 'srun -n {}'
    python benchmarks/run.py figure7 --processes 64 --device cuda --launcher 'srun -n {}'

The figures are those of Boureima et al. (2023), at its sizes, and are made only when named.

Run nothing else meanwhile. The GPU's experiments are in tests/gpu.sh.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from suite import answers, figures, iterations, out_of_memory, ratings, rivals, scaling
from suite.bench import Bench

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "peers": iterations.standard,
    "shapes": iterations.other_shapes,
    "processes": scaling.processes_against_threads,
    "solvers": answers.solvers,
    "rivals": rivals.to_equal_loss,
    "ratings": ratings.held_out,
    "transform": answers.transform,
    "streaming": out_of_memory.streaming,
    "growth": out_of_memory.growth,
    "plan": out_of_memory.predictions,
    "scaling": scaling.strong_and_weak,
    "traffic": scaling.traffic,
}
EVERYTHING = SECTIONS | figures.FIGURES


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=", ".join(EVERYTHING))
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="dnmf's programs")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--data", type=Path, help="keeps the matrices here, for the next run")
    parser.add_argument("--only", default="", help="just the rows whose name holds this")
    parser.add_argument(
        "--scale", type=float, default=1, help="of the rows in `scaling` and figures"
    )
    parser.add_argument(
        "--ranks",
        type=lambda text: [int(each) for each in text.split(",")],
        default="8,16,32,64,128,256",
        help="that those sweep",
    )
    parser.add_argument("--seconds", type=float, default=240, help="that `rivals` shares out")
    parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--launcher", default="mpirun --oversubscribe --bind-to none -np {}")
    parser.add_argument("--device", default="cpu", help="for `scaling` and the figures")
    options = parser.parse_args()
    for name in set(options.sections) - set(EVERYTHING):
        parser.error(f"there is no section {name}")

    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.output) as scratch:
        bench = Bench(options, Path(scratch))
        for name in options.sections or SECTIONS:
            EVERYTHING[name](bench)
    print(f"The tables and plots are in {options.output}")


if __name__ == "__main__":
    main()
