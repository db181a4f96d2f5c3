"""Anything with a shape and row slices, read a piece at a time."""

import copy
import mmap
import numbers
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Span = tuple[int, int]

_PIECE_BYTES = 2 << 20
_ARRAYS = (list, tuple, memoryview)
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__")


def is_instance(x: Any, package: str, name: str) -> bool:
    """Asks without importing the package."""
    return package in sys.modules and isinstance(x, getattr(sys.modules[package], name, ()))


def is_sparse(x: Any) -> bool:
    """Nothing can be one of SciPy's matrices until that has been imported."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def check_type(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {dtype}")


def plain_array(x: Any) -> NDArray[Any]:
    """An entry that a masked array hides is unknown, and so becomes NaN."""
    if type(x) is not np.ndarray and np.ma.is_masked(x):
        return np.asarray(x.astype(np.promote_types(x.dtype, np.float32)).filled(np.nan))
    return np.asarray(x)


def mapping_under(x: Any) -> mmap.mmap | None:
    """The mapped file that an array is a view of, unless the array has private changes to it."""
    if not isinstance(x, np.memmap) or x.mode == "c":
        return None
    owner: Any = x
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, mmap.mmap) else None


def _computed(piece: Any) -> Any:
    """NumPy's own conversion of a lazy array would drop its mask, and fail on sparse chunks."""
    if is_instance(piece, "xarray", "Variable"):
        piece = piece.data
    return piece.compute() if is_instance(piece, "dask.array", "Array") else piece


def _chunk_shape(x: Any) -> tuple[int, ...] | None:
    """h5py and Zarr give one size for each axis, and Dask and xarray that of every chunk."""
    chunks = getattr(x, "chunks", None)
    if not isinstance(chunks, tuple) or len(chunks) != 2:
        return None
    return tuple(max(1, *each) if isinstance(each, tuple) else each for each in chunks)


class Source:
    """Fills the engine's batches. Its lines are rows, or columns where `by_columns` is true."""

    def __init__(self, x: Any, name: str, memory: int) -> None:
        if not all(isinstance(side, numbers.Integral) for side in x.shape):
            raise ValueError(
                f"{name} has the shape {x.shape}: for a Dask array, call compute_chunk_sizes()"
            )
        self.shape = (int(x.shape[0]), int(x.shape[1]))
        self._chunk = _chunk_shape(x)
        if isinstance(x, np.ndarray):
            self.by_columns = abs(x.strides[0]) < abs(x.strides[1])
        elif is_instance(x, "dask.array", "Array"):
            self.by_columns = x.numblocks[0] == 1 and x.numblocks[1] > 1
        else:
            self.by_columns = getattr(x, "format", None) == "csc"
        self._slices_columns = self.by_columns
        self._x, self._name, self._mapping = x, name, mapping_under(x)
        self._lines, self._width = self.shape[::-1] if self.by_columns else self.shape
        self._kept: tuple[Span, Any] = ((0, 0), None)

        first = self._slice(0, min(1, self._lines))
        self.dtype: np.dtype[Any] = first.dtype
        check_type(self.dtype, name)
        #: Where each line's entries begin, if it is sparse.
        self.offsets = self._count_entries() if is_sparse(first) else np.empty(0, np.int64)
        self._step = self._lines_a_piece(memory)

    @property
    def T(self) -> "Source":
        flipped = copy.copy(self)
        flipped.shape, flipped.by_columns = self.shape[::-1], not self.by_columns
        return flipped

    def fill_dense(self, lines: Span, across: Span, out: NDArray[Any]) -> None:
        rows = out.reshape(lines[1] - lines[0], across[1] - across[0])
        for at, piece in self._pieces(lines):
            rows[at : at + len(piece)] = piece[:, across[0] : across[1]]

    def fill_sparse(
        self,
        lines: Span,
        across: Span,
        offsets: NDArray[Any],
        indices: NDArray[Any],
        values: NDArray[Any],
    ) -> None:
        offsets[0] = 0
        for at, whole in self._pieces(lines):
            piece = whole if across == (0, self._width) else whole[:, across[0] : across[1]]
            first, last = offsets[at], offsets[at] + piece.nnz
            if last > len(values):
                raise ValueError(f"{self._name} has changed while it was being read")
            offsets[at : at + len(piece.indptr)] = first + piece.indptr
            indices[first:last] = piece.indices[: piece.nnz]
            values[first:last] = piece.data[: piece.nnz]

    def _slice(self, begin: int, end: int) -> Any:
        """Some lines, as the rows of an array or of a sorted CSR matrix."""
        columns = self._slices_columns
        piece = _computed(self._x[:, begin:end]).T if columns else _computed(self._x[begin:end])
        if is_sparse(piece):
            piece = piece.tocsr()
            if not piece.has_canonical_format:
                piece = piece.copy()
                piece.sum_duplicates()
        elif isinstance(piece, _ARRAYS) or any(hasattr(piece, each) for each in _ARRAY_PROTOCOLS):
            piece = plain_array(piece)
        else:  # NumPy would take it for a sequence, and might go on slicing it for ever.
            raise ValueError(
                f"the slices of {self._name} must be arrays, not {type(piece).__name__}"
            )
        if piece.shape != (end - begin, self._width):
            raise ValueError(
                f"{self._name} has the shape {self.shape}, but its slice {begin}:{end} has"
                f" the shape {piece.shape}"
            )
        return piece

    def _count_entries(self) -> NDArray[np.int64]:
        offsets = np.zeros(self._lines + 1, np.int64)
        begin, step = 0, 1
        while begin < self._lines:
            end = min(begin + step, self._lines)
            piece = self._slice(begin, end)
            offsets[begin : end + 1] = offsets[begin] + piece.indptr
            suits = (end - begin) * _PIECE_BYTES // (12 * piece.nnz + 1)
            begin, step = end, max(1, min(4 * step, suits))
        return offsets

    def _lines_a_piece(self, memory: int) -> int:
        """Whole chunks of a chunked array where they fit, since each is unpacked as a whole."""
        room = memory // 4 if memory else 256 << 20
        if len(self.offsets) > 0:
            line_bytes = 12 * int(self.offsets[-1]) // max(self._lines, 1) + 8
        else:
            line_bytes = max(self._width * self.dtype.itemsize, 1)
        lines = max(1, min(_PIECE_BYTES, room) // line_bytes)
        if self._chunk is None:
            return lines
        chunk = self._chunk[1 if self._slices_columns else 0]
        if chunk * line_bytes > room:
            return max(1, room // line_bytes)
        return max(1, lines // chunk) * chunk

    def _pieces(self, lines: Span) -> Iterator[tuple[int, Any]]:
        """Those lines in pieces, each with its place among them. The last one read is kept."""
        at = lines[0]
        while at < lines[1]:
            begin = at - at % self._step
            end = min(begin + self._step, self._lines)
            if self._kept[0] != (begin, end):
                self._kept = ((0, 0), None)
                self._kept = ((begin, end), self._slice(begin, end))
            stop = min(end, lines[1])
            is_whole = (at, stop) == (begin, end)
            yield (
                at - lines[0],
                self._kept[1] if is_whole else self._kept[1][at - begin : stop - begin],
            )
            at = stop
            if self._mapping is not None:  # The pages stay in the system's cache.
                self._mapping.madvise(mmap.MADV_DONTNEED)
