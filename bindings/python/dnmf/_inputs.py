"""Python's many kinds of matrix, sorted into those that the engine reads."""

import dataclasses
import os
from typing import Any, Literal, TypeAlias

import numpy as np

from ._containers import Unstored, unwrapped
from ._sources import Source, check_type, is_sparse, mapping_under, plain_array, summed_rows

Path: TypeAlias = str | os.PathLike[str]
#: An array, a sparse matrix, a frame, an AnnData, a path, or anything with a shape and row slices.
Matrix: TypeAlias = Any

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_DLPACK_CUDA = 2


@dataclasses.dataclass
class Input:
    """A matrix with its labels, which are pandas indices or None."""

    kind: Literal["dense", "sparse", "streamed", "GPU"]
    entries: Any
    rows: Any = None
    columns: Any = None

    @property
    def type(self) -> str:
        return str(self.entries.dtype).removeprefix("torch.")

    def transposed(self) -> "Input":
        return Input(self.kind, self.entries.T, self.columns, self.rows)

    def with_labels(self, rows: Any, columns: Any) -> "Input":
        """Each is a list of labels, or None to keep what there is."""
        import pandas as pd

        indices = []
        for labels, own, count, name in zip(
            (rows, columns),
            (self.rows, self.columns),
            self.entries.shape,
            ("row", "column"),
            strict=True,
        ):
            index = own if labels is None else pd.Index(labels).copy(deep=True)
            if index is not None and len(index) != count:
                raise ValueError(f"`{name}_labels` has {len(index)} labels for {count} {name}s")
            indices.append(index)
        return Input(self.kind, self.entries, *indices)


def input_of(x: Matrix, name: str, memory: int = 0, unstored: Unstored = "in doubt") -> Input:
    """Entries are copied only where a frame or a sparse format gives no other way.

    Labels are always copied, since a model keeps them and an index can be changed in place.
    """
    is_plain = isinstance(x, np.ndarray | list | tuple) or is_sparse(x)
    if not is_plain and (inner := unwrapped(x, name, unstored)):
        given = input_of(inner.entries, name, memory, unstored)
        if inner.rows is not None:
            given.rows = inner.rows.copy(deep=True)
        if inner.columns is not None:
            given.columns = inner.columns.copy(deep=True)
        return given
    if not hasattr(x, "shape"):
        if not isinstance(x, list | tuple) and not hasattr(x, "__array__"):
            raise ValueError(f"{name} must be an array or the like, not {type(x).__name__}")
        x = np.asarray(x)
    if len(x.shape) != 2:
        raise ValueError(f"{name} must have two dimensions, but its shape is {tuple(x.shape)}")
    if is_sparse(x):
        return Input("sparse", _compressed(x, name))
    _refuse_foreign_sparse(x, name)
    if hasattr(x, "__dlpack_device__") and not isinstance(x, np.ndarray):
        x = x.detach() if hasattr(x, "detach") else x  # PyTorch shares nothing that has a gradient
        if x.__dlpack_device__()[0] == _DLPACK_CUDA:
            given = Input("GPU", x)
            if given.type not in ("float32", "float64"):
                raise ValueError(f"{name} must be float32 or float64 on a GPU, not {given.type}")
            return given
        x = np.from_dlpack(x)
    if isinstance(x, np.ndarray) and not (memory and mapping_under(x) is not None):
        x = plain_array(x.astype(np.float64) if x.dtype == object else x)
        if _is_usable_in_place(x):
            return Input("dense", x)
    return Input("streamed", Source(x, name, memory))


def _refuse_foreign_sparse(x: Any, name: str) -> None:
    """DLPack has no sparse arrays, so those of CuPy and PyTorch can't be shared."""
    if any(kind.__module__.startswith("cupyx.scipy.sparse") for kind in type(x).__mro__):
        library, remedy = "CuPy", f"{name}.get()"
    elif str(getattr(x, "layout", "")).startswith("torch.sparse"):
        library, remedy = "PyTorch", "a scipy.sparse.csr_array of its indices and values"
    else:
        return
    raise ValueError(
        f"{name} is a sparse {library} array, which dnmf can't use in place: give {remedy}, and"
        ' `device="cuda"` uploads it once'
    )


def _is_usable_in_place(x: Any) -> bool:
    if x.dtype not in _FLOATS or not x.flags.aligned:
        return False
    if x.flags.c_contiguous or x.flags.f_contiguous:
        return True
    lines = x if x.strides[1] == x.itemsize else x.T
    return bool(lines.strides[1] == x.itemsize and lines.strides[0] >= lines.shape[1] * x.itemsize)


def _compressed(x: Any, name: str) -> Any:
    check_type(x.dtype, name)
    x = x if x.format in ("csr", "csc") else summed_rows(x)
    lines = x.shape[0 if x.format == "csr" else 1]
    if len(x.indptr) != lines + 1 or x.indptr[-1] > min(len(x.indices), len(x.data)):
        raise ValueError(f"the indptr of {name} doesn't suit its shape, its indices or its data")
    return x
