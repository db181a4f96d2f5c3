"""One function for each thing that the dnmf command does."""

import json
from collections.abc import Iterable
from typing import Any

from ._anndata import check_annotable, write_results
from ._inputs import Matrix, Path
from ._job import Job
from ._keywords import Keywords
from ._library import engine
from ._messages import warn
from ._model import Model
from ._processes import group_of

_FIT = Keywords("fit")
_SELECT = Keywords("select")
_CONSENSUS = Keywords("consensus")
_ATTRIBUTE = Keywords("attribute")
_ANNOTATE = Keywords(
    "fit", "consensus", "select", only=lambda row: row.name not in ("rank", "ranks")
)
_PLAN = Keywords("plan")
_INFO = Keywords("info")
_CONVERT = Keywords("convert", only=lambda row: row.name != "output")
_GENERATE = Keywords("generate", only=lambda row: row.name != "output")


def _with_k(settings: dict[str, Any], name: str, k: object) -> dict[str, Any]:
    if k is not None and name in settings:
        raise TypeError(f"give k or {name}, which are the same, but not both")
    return settings if k is None else settings | {name: k}


def _learn(verb: Any, x: Matrix, settings: dict[str, Any], comm: Any, verbose: bool) -> Model:
    with Job(settings, group_of(comm), verbose) as job:
        return Model(verb(job.dataset(x), job.settings()), job.group, job.indices, job.row_keys)


@_FIT
def fit(
    x: Matrix, k: int | None = None, *, comm: Any = None, verbose: bool = False, **settings: Any
) -> Model:
    """Factorises a matrix as W H, with `k` components.

    Parameters
    ----------
    x : array, sparse matrix, frame, AnnData, path, or anything with a shape and row slices
        Rows are samples. Unless `precision` is given, float64 in memory stays float64.
    k : int
        The rank. A catalogue or a start may set it instead.
    comm : mpi4py communicator
        Each process brings its own rows, or all name the same path.
    verbose : bool
        Show notes and a progress bar.
    """
    return _learn(engine.fit, x, _with_k(_FIT.given("fit", settings), "rank", k), comm, verbose)


@_SELECT
def select(
    x: Matrix,
    k: Iterable[int] | str | None = None,
    *,
    comm: Any = None,
    verbose: bool = False,
    **settings: Any,
) -> Model:
    """Finds the rank among `k`, such as range(2, 13), and factorises at it.

    `x`, `comm` and `verbose` are as for `fit`. If no rank is found, this warns, and the model's
    `rank` is 0. Its report and `run["reasons"]` say why.
    """
    given = _with_k(_SELECT.given("select", settings), "ranks", k)
    model = _learn(engine.select, x, given, comm, verbose)
    if model.rank == 0:
        warn(f"No rank was found. {model.run['reasons']}")
    return model


@_CONSENSUS
def consensus(
    x: Matrix, k: int | None = None, *, comm: Any = None, verbose: bool = False, **settings: Any
) -> Model:
    """Factorises `runs` times at the rank `k`, and gives the median of each component.

    `x`, `comm` and `verbose` are as for `fit`. `run["stability"]` says how well the runs agree.
    """
    given = _with_k(_CONSENSUS.given("consensus", settings), "rank", k)
    return _learn(engine.consensus, x, given, comm, verbose)


@_ATTRIBUTE
def attribute(x: Matrix, *, comm: Any = None, verbose: bool = False, **settings: Any) -> Model:
    """Finds which few components of a catalogue each sample has, and how much of each.

    Give `fixed_w` if the samples are columns, and the answer is then `h`; or `fixed_h` if they are
    rows, and it is `w`. A component that a sample gives no evidence for is exactly zero. `x`,
    `comm` and `verbose` are as for `fit`.
    """
    with Job(_ATTRIBUTE.given("attribute", settings), group_of(comm), verbose) as job:
        found = engine.attribute(job.dataset(x, computes=False), job.settings())
        return Model(found, job.group, job.indices, job.row_keys)


@_ANNOTATE
def annotate(
    adata: Any,
    k: int | Iterable[int] | None = None,
    *,
    key: str = "nmf",
    verbose: bool = False,
    **settings: Any,
) -> Model:
    """Factorises an AnnData, and puts the results in it.

    W goes to `obsm["X_nmf"]`, and the run to `uns["nmf"]`. The transpose of H goes to
    `varm["nmf"]`, with zeros for the variables that were dropped. `key` replaces "nmf".

    This calls `select` if `k` is a range, `consensus` if `runs` is given, and otherwise `fit`.
    `variable="layers/counts"` takes a layer in place of X.
    """
    given = _ANNOTATE.given("annotate", settings)
    check_annotable(adata, given)
    if isinstance(k, Iterable):
        model = select(adata, k, verbose=verbose, **given)
    else:
        model = (consensus if "runs" in given else fit)(adata, k, verbose=verbose, **given)
    write_results(adata, model, key)
    return model


@_PLAN
def plan(
    x: Matrix = None,
    k: int | Iterable[int] | str | None = None,
    *,
    comm: Any = None,
    **settings: Any,
) -> dict[str, Any]:
    """Predicts the layout, memory and time of a fit of `x`, or of a matrix of `shape`.

    With a range for `k`, as `select` takes it, this is the cost of that search.
    """
    is_range = ":" in k if isinstance(k, str) else isinstance(k, Iterable)
    given = _with_k(_PLAN.given("plan", settings), "ranks" if is_range else "rank", k)
    job = Job(given, group_of(comm))
    answer = engine.plan(job.context if x is None else job.dataset(x), job.settings())
    return dict(json.loads(answer))


@_INFO
def info(x: Matrix, *, comm: Any = None, **settings: Any) -> dict[str, Any]:
    """Counts and sums the entries of a matrix, in bounded memory."""
    job = Job(_INFO.given("info", settings), group_of(comm))
    return dict(json.loads(engine.info(job.dataset(x, computes=False))))


@_CONVERT
def convert(
    x: Matrix, output: Path, *, comm: Any = None, verbose: bool = False, **settings: Any
) -> None:
    """Writes a matrix, prepared if that is asked for, in the format that its new name ends with."""
    given = _CONVERT.given("convert", settings) | {"output": output}
    with Job(given, group_of(comm), verbose) as job:
        engine.convert(job.dataset(x, "float64", computes=False), job.settings())


@_GENERATE
def generate(output: Path, k: int | None = None, *, comm: Any = None, **settings: Any) -> None:
    """Writes a matrix of `shape` that is made from `k` planted components and noise."""
    given = _with_k(_GENERATE.given("generate", settings), "rank", k) | {"output": output}
    job = Job(given, group_of(comm))
    engine.generate(job.context, job.settings())
