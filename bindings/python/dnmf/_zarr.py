"""A Zarr store by its path. The engine reads no Zarr, so the package opens it, and reads lazily."""

import os
from pathlib import Path
from typing import Any

from ._containers import chosen_variable
from ._keywords import is_path

_MARKS = ("zarr.json", ".zarray", ".zgroup")


def is_zarr_store(x: Any) -> bool:
    return is_path(x) and any(os.path.isfile(Path(os.fsdecode(x), mark)) for mark in _MARKS)


def opened_store(x: Any, variable: bytes | None = None) -> Any:
    """The store's matrix, with its labels if AnnData or xarray wrote it. No entry is read."""
    path, name = os.fsdecode(x), variable.decode() if variable else None
    try:
        return _matrix_in(path, name)
    except ImportError as error:
        raise ValueError(
            f"{path} is a Zarr store, and reading it needs a package: {error}"
        ) from error


def _matrix_in(path: str, name: str | None) -> Any:
    import zarr

    store = zarr.open(Path(path), mode="r")
    if isinstance(store, zarr.Array):
        if name is not None:
            raise ValueError(f"{path} is a single array, so it has no {name!r}")
        if not _is_xarrays(store):
            return store
        own = Path(path).resolve()
        if is_zarr_store(own.parent):
            return _matrix_in(str(own.parent), own.name)
        if packing := sorted({"scale_factor", "add_offset", "_FillValue"} & set(store.attrs)):
            raise ValueError(f"{path} has a {packing[0]}, so it must be read in its xarray store")
        return store
    if store.attrs.get("encoding-type") == "anndata":
        from anndata.experimental import read_lazy

        data = read_lazy(store)
        return data if name is None else chosen_variable(data, name)
    array = _chosen_array(store, path, name)
    if not _is_xarrays(array):
        return array
    import xarray  # It knows the coordinates, and how the values were packed.

    group, _, key = array.path.rpartition("/")
    return xarray.open_zarr(Path(path), group=group or None, chunks=None, consolidated=False)[key]


def _is_xarrays(array: Any) -> bool:
    names = getattr(array.metadata, "dimension_names", None)
    return "_ARRAY_DIMENSIONS" in array.attrs or bool(names)


def _chosen_array(group: Any, path: str, name: str | None) -> Any:
    arrays = {
        key: node for key, node in group.members(max_depth=None) if getattr(node, "ndim", 0) > 1
    }
    if name is None and len(arrays) == 1:
        return next(iter(arrays.values()))
    if name is not None and name.strip("/") in arrays:
        return arrays[name.strip("/")]
    if not arrays:
        raise ValueError(f"{path} holds no matrix")
    trouble = "no one matrix to take" if name is None else f"no {name!r}"
    raise ValueError(f"{path} has {trouble}: give `variable` one of {sorted(arrays)}")
