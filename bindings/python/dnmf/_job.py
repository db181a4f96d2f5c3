"""One call's processes, hooks, settings and matrices, as the engine takes them."""

import itertools
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from ._containers import Unstored, chosen_variable, has_variables, in_order_of, unfolded
from ._groups import groups_of, take_groups
from ._inputs import Input, Matrix, input_of
from ._keywords import LABELS, as_one_path, is_matrix, is_path, spell
from ._library import CUDA_MODULE, encode, engine, has_lost_threads
from ._messages import Reporter
from ._processes import Group, together
from ._sources import is_instance, is_narrow
from ._triplets import from_triplets
from ._zarr import is_zarr_store, opened_store

_BESIDE = ("mask", "weights", "uncertainties")  # These have the shape of the input.
_OWN_TO_A_PROCESS = {"scratch", "threads"}


class Job:
    """It keeps the caller's matrices alive, so it must outlive whatever reads them.

    With a group, every member is collective.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        group: Group | None = None,
        verbose: bool = False,
        warns: bool = True,
    ) -> None:
        self.group = group
        self.reporter = Reporter(verbose and (group is None or group.rank == 0))
        self.context = engine.context(
            group,
            self.reporter.message if warns else None,
            self.reporter.progress if self.reporter.verbose else None,
            threading.current_thread() is threading.main_thread(),
            CUDA_MODULE,
        )
        #: The labels of the whole input, if it is in memory: a pandas index or None for each axis.
        self.indices: tuple[Any, Any] | None = None
        #: What the engine knows the rows by. These differ where each process numbers its own.
        self.row_keys: Any = None
        self._values: dict[str, Any] = {}
        self._matrices: dict[str, Matrix] = {}
        self._labels: dict[str, Any] = {}
        with together(group):
            for name, value in settings.items():
                if name in _BESIDE and is_zarr_store(value):
                    self._matrices[name] = opened_store(value)
                elif name in _BESIDE and is_path(as_one_path(value)):
                    self._values[name] = spell(name, as_one_path(value))
                elif is_matrix(name, value):
                    self._matrices[name] = value
                elif name in LABELS and not is_path(value):
                    self._labels[name] = value
                else:
                    self._values[name] = spell(name, value)
            if has_lost_threads():
                self._values.pop("threads", None)
            self._memory: int = self.settings().bytes("memory")
        if group:
            mine = {name: self._values.get(name, "in memory") for name in settings}
            theirs = group.everyones(mine)
            for name in sorted({name for each in theirs for name in each} - _OWN_TO_A_PROCESS):
                _check_same(f"values of `{name}`", [each.get(name) for each in theirs])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reporter.end_bar()

    def settings(self, **matrices: Any) -> Any:
        return engine.Settings(self._values | matrices)

    def dataset(
        self,
        x: Matrix,
        whole_numbers_as: str = "float32",
        computes: bool = True,
        observed_only: bool = False,
    ) -> Any:
        """Opens the input and the matrices among the settings.

        Processes bring their own rows of each, unless the input is a path. H is always whole.
        A verb that `computes` does so on the GPU by default, if the input is there.
        `observed_only` is the default of that setting.
        """
        x = as_one_path(x)
        self._agree("kinds of input", "a path" if is_path(x) else "a matrix")
        shares_rows = self.group is not None and not is_path(x)
        with together(self.group):
            if is_store := is_zarr_store(x):
                x = opened_store(x, self._values.pop("variable", None))
        self._agree("kinds of path", "a Zarr store" if is_store else "a file")
        precision = self._values.get("precision", encode(whole_numbers_as))
        self._is_double = precision.lower() == b"float64"
        asked = self.settings()
        transposes = asked.flag("transpose")
        axis = asked.integer("feature_axis") if "feature_axis" in self._values else None
        own_rows = None
        if is_path(x):
            self._values |= {name: spell(name, value) for name, value in self._labels.items()}
            matrix = spell("input", x)
            own_rows = self._rows_for_groups(matrix)
        else:
            if "observed_only" in self._values:
                observed_only = asked.flag("observed_only")
            unstored: Unstored = (
                "absent" if observed_only else "NaN" if asked.flag("missing") else "in doubt"
            )
            with together(self.group):
                if asked.flag("triplets"):
                    x = from_triplets(x, observed_only, is_shared=shares_rows)
                self._values.pop("triplets", None)
                if "groups" in self._values:
                    x, groups = take_groups(x, os.fsdecode(self._values["groups"]), transposes)
                    if groups is not None:
                        del self._values["groups"]
                        self._matrices["groups"] = groups
                if has_variables(x):
                    variable = self._values.pop("variable", None)
                    x = chosen_variable(x, variable.decode() if variable else None)
                given = self._input_in_memory(x, axis, transposes, unstored)
            matrix, self.indices, self.row_keys = self._open(given, "the matrix", shares_rows)
            own_rows = given.rows
            self._is_double = self._is_double or given.type == "float64"
            if self._is_double and given.kind == "sparse" and is_narrow(given.entries.dtype):
                self._values.setdefault("precision", b"float64")
            if given.kind == "GPU" and computes:
                self._values.setdefault("device", b"cuda")
        for name, value in sorted(self._matrices.items()):
            with together(self.group):
                value = _like(x, value, axis, f"`{name}`") if name in _BESIDE else value
                value = groups_of(value, own_rows) if name == "groups" else value
                given = input_of(value, f"`{name}`", self._memory, "zero")
            if transposes and name in _BESIDE:
                given = given.transposed()
            is_like_h = name.endswith("_h") or (name == "allowed" and self._has("fixed_w"))
            is_shared = shares_rows and not is_like_h
            # The mask is matched first, and may leave the input fewer lines for the weights.
            is_first = name == "mask" or (name in _BESIDE and "mask" not in self._values)
            self._values[name] = self._open(given, f"`{name}`", is_shared, is_first)[0]
        return engine.Dataset(self.context, matrix, self.settings())

    def whole(self, entries: Any, rows: Any = None, columns: Any = None) -> Any:
        """A dense matrix that every process has all of."""
        matrix = engine.dense(self.context, False, entries)
        return matrix.labelled(label_source(rows), label_source(columns))

    def piece(self, x: Matrix) -> Any:
        """An array or a sparse matrix of this process's own, with no labels."""
        self._is_double = False
        return self._wrap(input_of(x, "the matrix", self._memory, "zero"), False)

    def _rows_for_groups(self, path: Any) -> Any:
        """The file's row labels, if the groups have labels too. Those become text, to match."""
        groups: Any = self._matrices.get("groups")
        if not is_instance(groups, "pandas", "Series"):
            return None
        import pandas as pd

        if isinstance(groups.index, pd.RangeIndex):
            return None
        labels = engine.Dataset(self.context, path, self.settings()).row_labels()
        if labels is None:
            return None
        self._matrices["groups"] = pd.Series(groups).set_axis(spelt_labels(pd.Series(groups).index))
        return pd.Index(labels)

    def _has(self, name: str) -> bool:
        return name in self._values or name in self._matrices

    def _input_in_memory(
        self, x: Matrix, axis: int | None, transposes: bool, unstored: Unstored
    ) -> Input:
        """Applies the settings that the engine takes only for a file, and keeps them from it."""
        if transposes and (self.group or any(name in self._values for name in _BESIDE)):
            raise ValueError(
                "transpose=True can't go with a matrix in memory that is shared out, or whose mask"
                " or weights are in a file"
            )
        self._values.pop("transpose", None)
        if axis is not None:
            del self._values["feature_axis"]
            x = unfolded(x, axis, "the matrix")
        given = input_of(x, "the matrix", self._memory, unstored)
        if self._labels:
            given = given.with_labels(*map(self._labels.get, LABELS))
        return given.transposed() if transposes else given

    def _open(
        self, given: Input, name: str, is_shared: bool, may_be_alike: bool = False
    ) -> tuple[Any, tuple[Any, Any], Any]:
        """The engine's matrix, the indices of the whole of it, and the keys of its rows."""
        rows, columns, keys = given.rows, given.columns, given.rows
        if self.group:
            all_rows, all_columns = zip(*self.group.everyones((rows, columns)), strict=True)
            for lines in (all_rows, all_columns):
                _check_same(f"forms of {name}", [f"{'no ' * (x is None)}labels" for x in lines])
            for rank, other in enumerate(all_columns):
                if other is not None and not other.equals(all_columns[0]):
                    raise ValueError(f"the columns of {name} differ on processes 0 and {rank}")
            if is_shared and rows is not None:
                rows = keys = all_rows[0].append(list(all_rows[1:]))
                if all(map(_are_positions, all_rows)):
                    starts = itertools.accumulate(map(len, all_rows[:-1]), initial=0)
                    first, *rest = (each + at for each, at in zip(all_rows, starts, strict=True))
                    keys = first.append(rest)
        form = getattr(given.entries, "format", given.kind)
        self._agree(f"forms of {name}", f"{form} {given.type}")
        # Lines that are labelled just as the input's need no matching, which takes time.
        inputs = (self.row_keys, self.indices[1]) if self.indices and may_be_alike else (None, None)
        labels = [
            None if mine is None or (theirs is not None and mine.equals(theirs)) else mine
            for mine, theirs in zip((keys, columns), inputs, strict=True)
        ]
        matrix = self._wrap(given, is_shared).labelled(*map(label_source, labels))
        return matrix, (rows, columns), keys

    def _wrap(self, given: Input, is_shared: bool) -> Any:
        x = given.entries
        is_float = given.type in ("float32", "float64", ">f4", ">f8")
        is_double = x.dtype.itemsize == 8 if is_float and given.kind != "GPU" else self._is_double
        if given.kind == "streamed":
            x.scratch = self._values.get("scratch", b"")
            mine = x.narrow_array is not None
            in_place = all(self.group.everyones(mine)) if self.group else mine
            return engine.streamed(self.context, is_shared, x, is_double, in_place)
        if given.kind != "sparse":
            return engine.dense(self.context, is_shared, x)
        offsets = np.ascontiguousarray(x.indptr, np.int64)
        indices = np.ascontiguousarray(x.indices, np.int32 if x.indices.itemsize <= 4 else np.int64)
        scalar = np.float64 if is_double else np.float32
        stored = x.dtype.newbyteorder("=") if is_narrow(x.dtype) else scalar
        values = np.ascontiguousarray(x.data, stored)
        by_columns = x.format == "csc"
        return engine.sparse(self.context, is_shared, x.shape, by_columns, offsets, indices, values)

    def _agree(self, what: str, mine: str) -> None:
        if self.group:
            _check_same(what, self.group.everyones(mine))


def _check_same(what: str, everyones: list[Any]) -> None:
    """Processes that took different paths through the engine would wait for ever."""
    shown = [os.fsdecode(each) if isinstance(each, bytes) else each for each in everyones]
    for rank, other in enumerate(shown):
        if other != shown[0]:
            raise ValueError(
                f"processes 0 and {rank} were given different {what}: {shown[0]} and {other}"
            )


def _like(x: Matrix, beside: Matrix, axis: int | None, name: str) -> Matrix:
    """A mask or weights of the input's own shape, with the axes that the input is fitted with."""
    beside = in_order_of(beside, x)
    shape = tuple(getattr(beside, "shape", ()))
    if axis is None or (len(shape) <= 2 and (is_path(x) or x.ndim > 2)):
        return beside
    if not is_path(x) and shape != x.shape:
        raise ValueError(f"{name} has the shape {shape}, and the matrix has {x.shape}")
    return unfolded(beside, axis, name)


def _are_positions(index: Any) -> bool:
    """Whether the labels are the numbers from 0, as a frame has by default, in any order."""
    if len(index) == 0 or index.dtype.kind not in "iu":
        return len(index) == 0 and index.dtype.kind in "iu"
    return bool(index.min() == 0 and index.max() == len(index) - 1 and index.is_unique)


def label_source(labels: Any) -> range | Callable[[int, int], list[bytes]] | None:
    """A list or an index, which nothing else may change, as the engine takes it."""
    if labels is None:
        return None
    if is_instance(labels, "pandas", "RangeIndex"):
        return range(labels.start, labels.stop, labels.step)
    return lambda begin, end: spelt_labels(labels[begin:end])


def spelt_labels(labels: Any) -> list[bytes]:
    if getattr(labels, "dtype", None) == np.float32:  # Python would add the digits of a float64.
        return [b"%.7g" % label for label in labels]
    return [encode(str(label)) for label in labels]
