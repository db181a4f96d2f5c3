"""Each row's group, from a column of an AnnData or a frame, or from a list of labels."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._containers import Labelled
from ._sources import is_instance


@dataclasses.dataclass
class GroupColumn:
    """Groups that came out of the input itself, where new rows will have theirs too."""

    name: str
    labels: Any


def take_groups(x: Any, name: str, transposes: bool) -> tuple[Any, GroupColumn | None]:
    """The input without the column of that name, and the column; or None if it has none."""
    if is_instance(x, "anndata", "AnnData"):
        frame = x.var if transposes else x.obs
        return x, GroupColumn(name, frame[name].to_numpy()) if name in frame else None
    if is_instance(x, "xarray", "DataArray") and x.ndim == 2:
        suits = name in x.coords and x.coords[name].dims == (x.dims[int(transposes)],)
        return x, GroupColumn(name, x.coords[name].to_numpy()) if suits else None
    if transposes or isinstance(x, np.ndarray):
        return x, None
    if is_instance(x, "pandas", "DataFrame"):
        if name in x.columns:
            return x.drop(columns=name), GroupColumn(name, x[name].to_numpy())
        is_level = name in x.index.names
        return x, GroupColumn(name, x.index.get_level_values(name)) if is_level else None
    import narwhals.stable.v2 as nw

    other: Any = nw.from_native(x, pass_through=True)
    other = other.collect() if isinstance(other, nw.LazyFrame) else other
    if not isinstance(other, nw.DataFrame) or name not in other.columns:
        return x, None
    return other.drop(name).to_native(), GroupColumn(name, other[name].to_list())


def groups_of(given: Any, rows: Any) -> Labelled:
    """The groups as the engine takes them, which is as the row labels of one column.

    A Series with labels of its own is matched with `rows`, the input's index, if there is one.
    """
    import pandas as pd

    labels = given.labels if isinstance(given, GroupColumn) else given
    is_list = isinstance(labels, Iterable) and not isinstance(labels, Mapping | set)
    if not is_list or getattr(labels, "ndim", 1) != 1:
        raise ValueError("`groups` takes the name of a column, a path, or a label for each row")
    if isinstance(labels, pd.Series) and rows is not None and not labels.index.equals(rows):
        if labels.index.is_unique and rows.isin(labels.index).all():
            labels = labels.reindex(rows)
        elif not isinstance(labels.index, pd.RangeIndex):
            raise ValueError("the index of `groups` must have each of the matrix's rows once")
    codes, names = pd.factorize(pd.Series(list(labels), dtype=object))
    spelt = np.array([*map(_spelt, names), ""], dtype=object)  # An unknown one has the code -1.
    column = pd.Index([given.name]) if isinstance(given, GroupColumn) else None
    return Labelled(np.zeros((len(codes), 1), np.float32), pd.Index(spelt[codes], object), column)


def _spelt(name: Any) -> str:
    """A group is the same whether its number is held as an integer or not."""
    is_whole = isinstance(name, float | np.floating) and float(name).is_integer()
    return str(int(name) if is_whole else name)


def inheriting_groups(settings: dict[str, Any], run: dict[str, Any]) -> dict[str, Any]:
    """The settings for new rows, which by default have their groups where the model's rows had."""
    needs = any("group_divisors" in step for step in run.get("preparation", {}).get("steps", []))
    column = run.get("groups", {}).get("taken_from")
    return {"groups": column} | settings if needs and column else settings
