"""What a fit or a search gives."""

import functools
import html
import json
import os
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._groups import inheriting_groups
from ._inputs import Matrix, Path
from ._job import Job, label_source, spelt_labels
from ._keywords import Keywords, is_path
from ._library import decode, engine
from ._predictions import Lines, excluded_columns, is_single
from ._processes import Group, group_of, together

_TRANSFORM = Keywords("transform")
_BOOTSTRAP = Keywords("bootstrap")
_SAVE = Keywords(
    "fit", only=lambda row: row.name in ("format", "report", "top", "image_shape", "image_order")
)
_REPORT = Keywords("fit", only=lambda row: row.name.startswith("image_"))
_LOAD = Keywords("fit", only=lambda row: row.name in ("memory", "scratch"))

_ROWS, _COLUMNS = 0, 1
_PICKLE_VERSION = 2


class Model:
    """The factors of A ≈ W H, with their labels and the record of the run.

    `fit`, `select`, `consensus` and `load` make one. It owns all that it has, and needs nothing of
    its matrix or of any file. With a communicator, its methods are collective.
    """

    __module__ = "dnmf"

    def __init__(
        self,
        _handle: Any,
        _group: Group | None,
        _indices: tuple[Any, Any] | None,
        _row_keys: Any = None,
    ) -> None:
        self._handle = _handle
        self._group = _group
        self._indices = _indices  # of the whole input, if that was in memory
        self._row_keys = _row_keys  # what the engine knows that input's rows by
        self._parts: dict[tuple[int, bool], tuple[int, NDArray[Any]]] = {}
        self._extras: dict[str, tuple[int, NDArray[Any]]] = {}
        if _group and self.rank > 0:
            # These need every process, and a user may well ask for them on just one.
            for spread in {False, _handle.has_spread()}:
                self._part(_COLUMNS, spread)
            for name in _handle.extra_names():
                self._extra(name)

    @property
    def rank(self) -> int:
        """The number of components. It is 0 if a search found none, and there are no factors."""
        return int(self._handle.rank())

    @functools.cached_property
    def w(self) -> Any:
        """A copy of W, or of this process's rows of it. It is a frame if the matrix had labels."""
        return self._factor(_ROWS, spread=False)

    @functools.cached_property
    def h(self) -> Any:
        """A copy of H, with the columns that preparation kept. It is a frame if W is."""
        return self._factor(_COLUMNS, spread=False)

    @functools.cached_property
    def w_spread(self) -> Any:
        """The interquartile range of each entry of W over the runs of `consensus`."""
        return self._factor(_ROWS, spread=True)

    @functools.cached_property
    def h_spread(self) -> Any:
        """The interquartile range of each entry of H over the runs of `consensus`."""
        return self._factor(_COLUMNS, spread=True)

    @functools.cached_property
    def w_low(self) -> Any:
        """The lower end of each entry's 95% interval in W, from `bootstrap`."""
        return self._framed(_ROWS, *self._extra("W_low"))

    @functools.cached_property
    def w_high(self) -> Any:
        """The upper end of each entry's 95% interval in W, from `bootstrap`."""
        return self._framed(_ROWS, *self._extra("W_high"))

    @functools.cached_property
    def h_low(self) -> Any:
        """The lower end of each entry's 95% interval in H, from `bootstrap`."""
        return self._framed(_COLUMNS, *self._extra("H_low"))

    @functools.cached_property
    def h_high(self) -> Any:
        """The upper end of each entry's 95% interval in H, from `bootstrap`."""
        return self._framed(_COLUMNS, *self._extra("H_high"))

    @functools.cached_property
    def row_errors(self) -> Any:
        """A frame of each row's `relative_error`, `cosine` and `loss`, from `errors=True`."""
        return self._errors(_ROWS, "row_errors")

    @functools.cached_property
    def column_errors(self) -> Any:
        """The same for each column."""
        return self._errors(_COLUMNS, "column_errors")

    @functools.cached_property
    def run(self) -> dict[str, Any]:
        """The record of the run, as in run.json."""
        return dict(json.loads(self._handle.record()))

    @functools.cached_property
    def kept_ranks(self) -> dict[int, "Model"]:
        """The model of each rank that `select` tried, if it had `keep_ranks=True`."""
        common = self._group, self._indices, self._row_keys
        models = [Model(each, *common) for each in self._handle.kept_ranks()]
        return {model.rank: model for model in models}

    @property
    def kept_columns(self) -> NDArray[np.int64]:
        """The position in the input of each column of H."""
        return np.array(self._handle.kept_columns(), np.int64)

    @property
    def rows(self) -> range:
        """Which rows of the whole W this process has."""
        first, part = self._part(_ROWS, spread=False)
        return range(first, first + len(part))

    @_TRANSFORM
    def transform(self, x: Matrix, *, verbose: bool = False, **settings: Any) -> Any:
        """Finds W for new rows, with H held fixed and the model's preparation replayed.

        Columns are matched by name where both sides have labels. The loss and the penalties on W
        are the model's unless they are given. The result is a frame if `x` has labels.

        With `new="columns"`, it finds H for new columns instead. With `errors=True`, it gives a
        Model of the new lines, which has their `row_errors` and `column_errors` beside the factor.
        """
        given = inheriting_groups(_TRANSFORM.given("transform", settings), self.run)
        with Job(given, self._group, verbose) as job:
            observed_only = self._handle.setting("observed_only") == "yes"
            precision = self._handle.setting("precision")
            # The dataset gets no name, so that no traceback keeps its file open.
            found = self._handle.transform(
                job.dataset(x, precision, observed_only=observed_only), job.settings()
            )
            model = Model(found, self._group, job.indices, job.row_keys)
            if job.settings().flag("errors"):
                return model
            return model.h if str(settings.get("new")).lower() == "columns" else model.w

    @_BOOTSTRAP
    def bootstrap(self, x: Matrix, *, verbose: bool = False, **settings: Any) -> "Model":
        """Gives this model with 95% intervals: `w_low`, `w_high`, `h_low` and `h_high`.

        `x` is the matrix that it was fitted to, with the same input options, such as a mask.
        `run["mapped"]` has the share of the draws in which each component came back.
        """
        given = inheriting_groups(_BOOTSTRAP.given("bootstrap", settings), self.run)
        with Job(self._as_read(x) | given, self._group, verbose) as job:
            observed_only = self._handle.setting("observed_only") == "yes"
            precision = self._handle.setting("precision")
            found = self._handle.bootstrap(
                job.dataset(x, precision, observed_only=observed_only), job.settings()
            )
            return Model(found, self._group, self._indices, self._row_keys)

    def predict(self, rows: Any, columns: Any) -> Any:
        """W H at some pairs of a row and a column, as an array; or one number, for one pair.

        They are labels, or positions where whole numbers can't be labels. One row or column goes
        with each of the others. For a label that the model lacks, this warns and takes the mean row
        of W or column of H; it is a KeyError if the model has none of them.
        """
        i, j = (lines.find(keys) for lines, keys in zip(self._lines, (rows, columns), strict=True))
        if len(i) != len(j) and not (is_single(rows) or is_single(columns)):
            raise ValueError(f"there are {len(i)} rows for {len(j)} columns")
        i, j = map(np.array, np.broadcast_arrays(i, j))
        estimates = np.empty(len(i))
        self._handle.predict(i, j, estimates)
        return float(estimates[0]) if is_single(rows) and is_single(columns) else estimates

    def recommend(self, row: Any, count: int = 10, *, exclude: Any = None) -> Any:
        """A Series of the `count` largest estimates in a row, by their columns' labels.

        `exclude` is a list of columns, or a matrix or frame of triplets whose entries in that row
        are known already.
        """
        import pandas as pd

        if not is_single(row):
            raise ValueError("recommend takes one row")
        place = int(self._lines[_ROWS].find(row)[0])
        zeros = "yes" in map(self._handle.setting, ("observed_only", "missing"))
        with together(self._group):
            known = [] if exclude is None else excluded_columns(exclude, place, *self._lines, zeros)
        if self._group:  # Only one process may have that row.
            known = np.concatenate(self._group.everyones(known))
        best = self._handle.recommend(place, count, np.array(known, np.int64))
        labels = self._column_index[[column for column, _ in best]]
        return pd.Series([score for _, score in best], labels, float, "score")

    @_SAVE
    def save(self, folder: Path, **settings: Any) -> None:
        """Writes the folder that `load` and the dnmf command read, whole or not at all."""
        job = Job(_SAVE.given("save", settings), self._group)
        self._handle.save(os.fsencode(folder), job.settings())

    @_REPORT
    def report(self, **settings: Any) -> str:
        """A page of HTML that needs no other file. A notebook shows it as the model's value."""
        job = Job(_REPORT.given("report", settings), self._group)
        return str(self._handle.report(job.settings()).decode("utf-8", "replace"))

    def top(self, count: int = 10, of: Literal["columns", "rows"] = "columns") -> Any:
        """A frame of the columns or rows that set each component apart most, as in top.csv."""
        import pandas as pd

        if count < 1 or of not in ("columns", "rows"):
            raise ValueError('top takes a count of 1 or more, and "columns" or "rows"')
        lists = self._handle.top(_ROWS if of == "rows" else _COLUMNS, count)
        names = [name for name, best in zip(self._components(), lists, strict=False) for _ in best]
        labels = _text_index([decode(label) for best in lists for label, _ in best])
        scores = [score for best in lists for _, score in best]
        return pd.DataFrame({"component": names, "label": pd.Series(labels), "score": scores})

    def __repr__(self) -> str:
        rows, columns = self._handle.shape()
        found = f"of rank {self.rank}" if self.rank > 0 else "with no rank"
        return f"<dnmf.Model {found}, for {rows} x {columns}>"

    def _repr_html_(self) -> str | None:
        if self._group:
            return None  # The report needs every process.
        style = "width: 100%; height: 40em; border: 0; background: white"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.report())}"></iframe>'

    def __getstate__(self) -> dict[str, Any]:
        if self._group:
            raise ValueError("a model that several processes share can't be pickled: save it")
        axes = (_ROWS, _COLUMNS)
        needs_input_labels = self._whole_index(_COLUMNS, self._handle.input_columns()) is None
        has_dropped = self._handle.input_columns() != self._handle.shape()[_COLUMNS]
        inputs = self._handle.input_labels() if has_dropped and needs_input_labels else None
        return {
            "version": _PICKLE_VERSION,
            "record": self._handle.record(),
            "factors": [self._fetch(axis, False)[1] for axis in axes if self.rank > 0],
            "spreads": [self._fetch(axis, True)[1] for axis in axes if self._handle.has_spread()],
            "indices": self._indices,
            # Labels are stored only where the indices don't tell them.
            "labels": [
                self._labels(axis) if self._whole_index(axis, size) is None else None
                for axis, size in enumerate(self._handle.shape())
            ],
            "input_labels": inputs and [decode(label) for label in inputs],
            "kept_ranks": self.kept_ranks,
            "extras": {name: self._fetch_extra(name)[1] for name in self._handle.extra_names()},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _upgraded(state)
        self._group, self._parts, self._extras, self._indices = None, {}, {}, state["indices"]
        self._row_keys = self._indices and self._indices[_ROWS]
        job = Job({})
        matrices: list[Any] = [None] * 4
        for axis, factor in enumerate(state["factors"]):
            if factor.size > 0:
                own = state["labels"][axis] or self._whole_index(axis, factor.shape[axis])
                matrices[axis] = job.whole(factor, *((own, None) if axis == _ROWS else (None, own)))
        for axis, spread in enumerate(state["spreads"]):
            matrices[2 + axis] = job.whole(spread) if spread.size > 0 else None
        inputs = state["input_labels"] or (self._indices and self._indices[_COLUMNS])
        kept = [each._handle for each in state["kept_ranks"].values()]
        extras = {name: job.whole(each) for name, each in state.get("extras", {}).items()}
        self._handle = engine.Model.from_parts(
            job.context, matrices, label_source(inputs), kept, state["record"], extras
        )

    def _as_read(self, x: Matrix) -> dict[str, Any]:
        """The settings that the fit read its matrix with, if `x` is a file of the same name."""
        read = self.run.get("input", {})
        name = os.path.basename(read.get("path", ""))
        if not is_path(x) or os.path.basename(os.fsdecode(x)) != name:
            return {}
        read = read | {"missing": self._handle.setting("missing") == "yes"}
        names = (read.keys() & _BOOTSTRAP.rows.keys()) - {"format"}
        return {name: read[name] for name in names if read[name] != "(in memory)"}

    @functools.cached_property
    def _lines(self) -> tuple[Lines, Lines]:
        return Lines(self._handle, _ROWS), Lines(self._handle, _COLUMNS)

    @functools.cached_property
    def _column_index(self) -> Any:
        import pandas as pd

        return pd.Index(self._index(_COLUMNS, range(self._handle.shape()[_COLUMNS])))

    def _whole_index(self, axis: int, size: int) -> Any:
        """The caller's own labels, if there are any and they are so many."""
        given = self._indices[axis] if self._indices else None
        return given if given is not None and len(given) == size else None

    def _components(self) -> list[str]:
        return [decode(name) for name in self._handle.components()]

    def _labels(self, axis: int, lines: range | None = None) -> list[str] | None:
        if not self._handle.has_labels(axis):
            return None
        lines = range(self._handle.shape()[axis]) if lines is None else lines
        return [decode(label) for label in self._handle.labels(axis, lines.start, lines.stop)]

    def _fetch(self, axis: int, spread: bool) -> tuple[int, NDArray[Any]]:
        """Where this process's part of a factor begins, and a copy of that part."""
        if spread and not self._handle.has_spread():
            raise ValueError("only a model that comes from `consensus` has a spread")
        first, part = self._handle.factor(axis, spread)
        return (first, part) if axis == _ROWS else self._all_columns(first, part)

    def _fetch_extra(self, name: str) -> tuple[int, NDArray[Any]]:
        first, part = self._handle.extra(name, _COLUMNS if name.startswith("H") else _ROWS)
        if name == "column_errors":
            return 0, self._all_columns(first, part.T)[1].T
        return self._all_columns(first, part) if name.startswith("H") else (first, part)

    def _all_columns(self, first: int, part: NDArray[Any]) -> tuple[int, NDArray[Any]]:
        if not self._group:
            return first, part
        if not any(self._group.everyones(part.shape[1] < self._handle.shape()[_COLUMNS])):
            return first, part
        pieces = {at: each for at, each in self._group.everyones((first, part)) if each.size > 0}
        return 0, np.hstack([pieces[at] for at in sorted(pieces)]) if pieces else part

    def _part(self, axis: int, spread: bool) -> tuple[int, NDArray[Any]]:
        if (axis, spread) not in self._parts:
            self._parts[axis, spread] = self._fetch(axis, spread)
        return self._parts[axis, spread]

    def _extra(self, name: str) -> tuple[int, NDArray[Any]]:
        if name not in self._extras:
            self._extras[name] = self._fetch_extra(name)
        return self._extras[name]

    def _errors(self, axis: int, name: str) -> Any:
        import pandas as pd

        first, part = self._extra(name)
        index = self._index(axis, range(first, first + len(part)))
        return pd.DataFrame(part, index, ["relative_error", "cosine", "loss"])

    def _factor(self, axis: int, spread: bool) -> Any:
        return self._framed(axis, *self._part(axis, spread))

    def _framed(self, axis: int, first: int, part: NDArray[Any]) -> Any:
        if self._indices is None:
            is_labelled = self._handle.has_labels(_ROWS) or self._handle.has_labels(_COLUMNS)
        else:
            is_labelled = any(each is not None for each in self._indices)
        if not is_labelled:
            return part
        import pandas as pd

        index = self._index(axis, range(first, first + part.shape[axis]))
        axes = (index, self._components()) if axis == _ROWS else (self._components(), index)
        return pd.DataFrame(part, *axes, copy=False)

    def _index(self, axis: int, lines: range) -> Any:
        """The caller's own labels where there are any, since those need not be strings."""
        given = self._indices[axis] if self._indices else None
        if given is None:
            labels = self._labels(axis, lines)
            if labels and self._indices:  # Lines with no labels were dropped: these are positions.
                return [int(label) for label in labels]
            return _text_index(labels) if labels else lines
        if len(given) == self._handle.shape()[axis]:
            return given[lines.start : lines.stop].copy(deep=True)
        if axis == _COLUMNS:
            return given[self.kept_columns]
        places = {label: place for place, label in enumerate(spelt_labels(self._row_keys))}
        return given[
            [places[label] for label in self._handle.labels(axis, lines.start, lines.stop)]
        ]


def _text_index(labels: list[str]) -> Any:
    import pandas as pd

    try:
        return pd.Index(labels)
    except UnicodeEncodeError:  # pandas' own type for text holds only UTF-8.
        return pd.Index(labels, dtype=object)


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a pickle of any earlier version, as the present one would be."""
    if state["version"] > _PICKLE_VERSION:
        raise ValueError("this model was pickled by a newer dnmf")
    if state["version"] == 1:
        spreads = [part for _, (_, part) in sorted(state["parts"].items())]
        return state | {"spreads": spreads, "input_labels": None}
    return state


@_LOAD
def load(folder: Path, *, comm: Any = None, **settings: Any) -> Model:
    """Reads the folder that `Model.save` or the dnmf command wrote, and then needs it no more.

    With `comm`, an mpi4py communicator, each process gets a share of W's rows.
    """
    job = Job(_LOAD.given("load", settings), group_of(comm))
    handle = engine.Model.load(job.context, os.fsencode(folder), job.settings())
    return Model(handle, job.group, None)
