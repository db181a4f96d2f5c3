"""Frames, AnnData and xarray: what holds a matrix together with its labels."""

import dataclasses
from typing import Any, Literal

import numpy as np

from ._sources import is_instance

#: How to take the entries that a sparse frame doesn't store, where pandas shows them as NaN. They
#: may be zeros, absent as from a sparse matrix, or NaN indeed; or the caller has yet to say which.
Unstored = Literal["zero", "absent", "NaN", "in doubt"]


@dataclasses.dataclass
class Labelled:
    """Some kind of matrix, and a pandas index or None for each of its axes."""

    entries: Any
    rows: Any = None
    columns: Any = None


def has_variables(x: Any) -> bool:
    """Whether it holds several matrices, among which `variable` chooses."""
    kinds = (("anndata", "AnnData"), ("mudata", "MuData"), ("xarray", "Dataset"))
    return any(is_instance(x, *kind) for kind in kinds)


def chosen_variable(x: Any, variable: str | None) -> Any:
    """The matrix of that name, as it would be named in the file that holds `x`.

    With no name, it is the X of an AnnData, or else the only matrix that there is.
    """
    if is_instance(x, "xarray", "Dataset"):
        arrays = {str(key): array for key, array in x.data_vars.items() if array.ndim > 1}
        return arrays[_choice("Dataset", list(arrays), list(arrays), variable)]
    is_single = is_instance(x, "anndata", "AnnData")
    owners = {"": x} if is_single else {f"mod/{key}/": each for key, each in x.mod.items()}
    parts = {
        place + part: (each, part) for place, each in owners.items() for part in _parts_of(each)
    }
    usual = [name for name, (_, part) in parts.items() if part == "X"]
    usual = usual or [name for name, (_, part) in parts.items() if part.startswith("layers/")]
    data, part = parts[_choice(type(x).__name__, list(parts), usual, variable)]
    group, _, key = part.partition("/")
    if group == "obsm":
        return Labelled(data.obsm[key], data.obs_names)
    owner = data.raw if group == "raw" else data
    entries = data.layers[key] if group == "layers" else owner.X
    return Labelled(entries, data.obs_names, owner.var_names)


def _choice(kind: str, names: list[str], usual: list[str], variable: str | None) -> str:
    if variable is None and len(usual) == 1:
        return usual[0]
    if variable is not None and variable in names:
        return variable
    if not names:
        raise ValueError(f"the {kind} holds no matrix")
    trouble = "no one matrix to take" if variable is None else f"no {variable!r}"
    raise ValueError(f"the {kind} has {trouble}: give `variable` one of {names}")


def _parts_of(data: Any) -> list[str]:
    try:
        has_x = data.X is not None
    except KeyError:  # A backed AnnData looks for it in the file.
        has_x = False
    parts = ["X"] * has_x + ["raw/X"] * (data.raw is not None)
    parts += [f"layers/{key}" for key in data.layers if key is not None]
    return parts + [f"obsm/{key}" for key in data.obsm]


def in_order_of(x: Any, other: Any) -> Any:
    """xarray pairs dimensions by name, so `x` gets the order of `other`'s."""
    are_named = is_instance(x, "xarray", "DataArray") and is_instance(other, "xarray", "DataArray")
    return x.transpose(*other.dims) if are_named and set(x.dims) == set(other.dims) else x


def unfolded(cube: Any, axis: int, name: str) -> Any:
    """That axis gives the columns, and the others, in C order, the rows."""
    if not is_instance(cube, "xarray", "DataArray") and not isinstance(cube, np.ndarray):
        raise ValueError(f"`feature_axis` needs {name} to be a NumPy array, a DataArray or a file")
    if not 0 <= axis < cube.ndim:
        raise ValueError(f"`feature_axis` must be from 0 to {cube.ndim - 1} for {name}, not {axis}")
    if isinstance(cube, np.ndarray):
        last = np.moveaxis(cube, axis, -1)
        return last.reshape(-1, last.shape[-1])
    feature = cube.dims[axis]
    others = [each for each in cube.dims if each != feature]
    flat = cube.stack({"_row": others}) if len(others) > 1 else cube
    return flat.transpose(..., feature)


def unwrapped(x: Any, name: str, unstored: Unstored) -> Labelled | None:
    """The matrix within a container, or None if `x` is not one."""
    if isinstance(x, Labelled):
        return x
    if is_instance(x, "pandas", "DataFrame"):
        return Labelled(_entries_of_pandas(x, name, unstored), x.index, x.columns)
    if is_instance(x, "xarray", "DataArray"):
        indices = [x.indexes.get(each) for each in x.dims] if x.ndim == 2 else []
        return Labelled(x.variable, *indices)
    if has_variables(x):
        return Labelled(chosen_variable(x, None))
    if is_instance(x, "pyarrow", "Table") and x.schema.pandas_metadata:
        return Labelled(x.to_pandas())  # Some of its columns may be the index.
    return _other_frame(x, name)


def _other_frame(x: Any, name: str) -> Labelled | None:
    """Any frame that narwhals knows, such as those of polars, Arrow, Dask and DuckDB."""
    import narwhals.stable.v2 as nw

    frame: Any = nw.from_native(x, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return Labelled(frame.collect().to_native())
    if not isinstance(frame, nw.DataFrame):
        return None
    import pandas as pd

    casts = {}
    for column, dtype in frame.schema.items():
        if not dtype.is_numeric() and dtype != nw.Boolean:
            raise _not_numbers(column, name, dtype, "give it as `row_labels` as well")
        if dtype in (nw.Boolean, nw.Decimal, nw.Int128, nw.UInt128):  # NumPy would get objects.
            casts[column] = nw.Float32 if dtype == nw.Boolean else nw.Float64
    if casts:
        frame = frame.with_columns(frame[column].cast(to) for column, to in casts.items())
    entries = frame.to_numpy() if frame.columns else np.empty((0, 0))
    return Labelled(entries, nw.maybe_get_index(frame), pd.Index(frame.columns))


def _not_numbers(column: Any, name: str, dtype: Any, as_labels: str) -> ValueError:
    return ValueError(
        f"column {column!r} of {name} holds {dtype}, not numbers: convert it, or drop it and, if it"
        f" names the rows, {as_labels}"
    )


def _entries_of_pandas(frame: Any, name: str, unstored: Unstored) -> Any:
    """narwhals has no sparse columns and no repeated names, and is slow on a wide frame."""
    import pandas as pd

    types = set(frame.dtypes)
    for dtype in types:
        if dtype.kind not in "biuf":
            column = next(label for label, each in frame.dtypes.items() if each == dtype)
            raise _not_numbers(column, name, dtype, "make it the index")
    if all(isinstance(each, np.dtype) for each in types):
        return frame.to_numpy(np.result_type(*types) if types else None)

    sparse = [each for each in types if isinstance(each, pd.SparseDtype)]
    shown_as_nan = [each for each in sparse if pd.isna(each.fill_value)]
    absent = [each for each in sparse if each not in shown_as_nan and each.fill_value == 0]
    if unstored in ("zero", "absent"):
        absent += shown_as_nan
    elif unstored == "in doubt" and shown_as_nan:
        _check_fill(frame, shown_as_nan, name)
    if len(absent) == len(types):
        return _stored_entries(frame)
    if unstored == "zero" and shown_as_nan:
        frame = frame.fillna(0)
    return frame.to_numpy(np.float64, na_value=np.nan)


def _stored_entries(frame: Any) -> Any:
    """pandas 2's own `to_coo` refuses any fill value but 0."""
    from scipy import sparse

    columns = [column.array for _, column in frame.items()]
    values = np.concatenate([each.sp_values for each in columns])
    rows = np.concatenate([each.sp_index.to_int_index().indices for each in columns])
    offsets = np.cumsum([0, *(each.npoints for each in columns)])
    return sparse.csc_array((values, rows, offsets), frame.shape).tocsr()


def _check_fill(frame: Any, shown_as_nan: list[Any], name: str) -> None:
    """pandas 3 gives the zeros of a SciPy matrix the fill value NaN, so that says nothing."""
    for label, column in frame.items():
        if column.dtype in shown_as_nan and column.sparse.density < 1:
            raise ValueError(
                f"column {label!r} of {name} is sparse with the fill value NaN, which pandas also"
                " gives to the zeros of a SciPy matrix: if the entries that it doesn't store are"
                " zeros, call fillna(0) on the frame, and if they are unknown, give"
                " observed_only=True"
            )
