"""Finds the rows and columns that `predict` and `recommend` are asked about."""

import functools
import os
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._job import spelt_labels
from ._keywords import is_path
from ._library import decode
from ._messages import warn
from ._sources import is_instance

UNKNOWN = -1


class Lines:
    """The rows (axis 0) or the columns of a model."""

    def __init__(self, handle: Any, axis: int) -> None:
        self._handle, self._axis = handle, axis
        self.size = int(handle.shape()[axis])
        self._name = "column" if axis else "row"

    def find(self, keys: Any, tells: bool = True) -> NDArray[np.int64]:
        """The positions of labels. Whole numbers are positions where they can't be labels.

        A label that the model lacks is UNKNOWN. With `tells`, that is a warning, or an error if the
        model has none of them.
        """
        keys = _listed(keys)
        are_whole = keys.dtype.kind in "iu"
        if len(keys) == 0:
            return np.empty(0, np.int64)
        if are_whole and not self._has_numbers:
            if keys.min() < -self.size or keys.max() >= self.size:
                wrong = keys.max() if keys.max() >= self.size else keys.min()
                raise IndexError(f"the model has {self.size} {self._name}s, so none is at {wrong}")
            return np.asarray(keys.astype(np.int64) % self.size)
        if not self._handle.has_labels(self._axis):
            raise KeyError(f"the model's {self._name}s have no labels, so give their positions")
        distinct, places = (
            np.unique(keys, return_inverse=True) if are_whole else (keys, slice(None))
        )
        spelt = spelt_labels(distinct)
        found = np.array([self._places.get(label, UNKNOWN) for label in spelt], np.int64)
        if len(lacking := np.flatnonzero(found == UNKNOWN)) > 0:
            # The engine knows the other spellings of a number or a date.
            found[lacking] = self._handle.positions(self._axis, [spelt[n] for n in lacking])
        if tells:
            self._tell_of([decode(spelt[n]) for n in np.flatnonzero(found == UNKNOWN)], len(found))
        return np.asarray(found[places])

    def has_any(self, keys: Any) -> bool:
        try:
            return bool((self.find(keys, tells=False) != UNKNOWN).any())
        except LookupError:
            return False

    def are_all_among(self, keys: Any) -> bool:
        try:
            found: Any = self.find(keys, tells=False) if len(keys) >= self.size else []
        except LookupError:
            return False
        return len(set(found) - {UNKNOWN}) == self.size

    def in_input(self) -> tuple[int, Any]:
        """How many columns the model's input had, and which of them are the model's."""
        return self._handle.input_columns(), self._handle.kept_columns()

    def _tell_of(self, unknown: list[str], count: int) -> None:
        if not unknown:
            return
        if len(unknown) == count:
            others = ", nor any other that was asked for" * (len(set(unknown)) > 1)
            raise KeyError(f"the model has no {self._name} {unknown[0]!r}{others}")
        warn(
            f"the model lacks {len(set(unknown))} of these {self._name}s, such as {unknown[0]!r},"
            f" and takes its mean {self._name} for them"
        )

    @functools.cached_property
    def _places(self) -> dict[bytes, int]:
        """Of each label that only one line has."""
        labels = self._handle.labels(self._axis, 0, self.size) or []
        counts = Counter(labels)
        return {label: place for place, label in enumerate(labels) if counts[label] == 1}

    @functools.cached_property
    def _has_numbers(self) -> bool:
        labels = self._handle.labels(self._axis, 0, self.size) or []
        return any(label.removesuffix(b".0").lstrip(b"-").isdigit() for label in labels)


def _listed(keys: Any) -> NDArray[Any]:
    if is_single(keys):
        keys = [keys]
    if hasattr(keys, "dtype") and getattr(keys.dtype, "kind", "O") in "iuf":
        return np.ravel(keys)
    items = list(keys)
    are_whole = all(isinstance(key, int | np.integer) for key in items)
    return np.array(items, np.int64) if are_whole else np.fromiter(items, object, len(items))


def is_single(key: Any) -> bool:
    return isinstance(key, str | bytes | tuple) or not hasattr(key, "__len__")


def excluded_columns(exclude: Any, row: int, rows: Lines, columns: Lines, zeros: bool) -> Any:
    """The positions of the columns that `exclude` lists, or that it has entries for in a row.

    With `zeros`, a zero that it stores is an entry too.
    """

    def has_entry(values: Any) -> Any:
        values = np.asarray(values, float)
        return values >= 0 if zeros else values > 0

    if is_path(exclude) and os.path.isfile(exclude) and not columns.has_any(os.fsdecode(exclude)):
        raise ValueError("`exclude` takes columns, a matrix or a frame, and not a file: read it")
    if is_instance(exclude, "pandas", "Series") and columns.are_all_among(exclude.index):
        return columns.find(exclude.index[has_entry(exclude)], tells=False)
    if is_instance(exclude, "anndata", "AnnData"):
        exclude = exclude[rows.find(exclude.obs_names, tells=False) == row].to_df()
    if is_instance(exclude, "pandas", "DataFrame"):
        width = exclude.shape[1]
        has_no_header = list(exclude.columns) == list(range(width)) and width < min(5, columns.size)
        if columns.has_any(exclude.columns) and not has_no_header:
            own = exclude[rows.find(exclude.index, tells=False) == row]
            values = own.to_numpy(float, na_value=np.nan)
            return columns.find(own.columns[has_entry(values).any(0)], tells=False)
        if exclude.shape[1] < 2 or not columns.has_any(exclude.iloc[:, 1]):
            raise ValueError("`exclude` has neither the model's columns, nor triplets with them")
        own = exclude[rows.find(exclude.iloc[:, 0], tells=False) == row]
        return columns.find(own.iloc[:, 1], tells=False)
    if len(getattr(exclude, "shape", ())) < 2:
        return columns.find(exclude, tells=False)
    input_width, kept = columns.in_input()
    if exclude.shape == (rows.size, input_width):
        exclude = exclude.tocsr() if hasattr(exclude, "tocsr") else exclude
        exclude, row = exclude[[row]][:, kept], 0
    elif exclude.shape != (rows.size, columns.size):
        raise ValueError(
            f"`exclude` has the shape {exclude.shape}, and the model is for"
            f" {(rows.size, columns.size)}: give a frame, or a list of columns"
        )
    if hasattr(exclude, "tocsr"):
        line = exclude.tocsr()[[row]]
        return line.indices[has_entry(line.data)]
    return np.flatnonzero(has_entry(exclude[row]))
