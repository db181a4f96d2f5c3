"""Anything with a shape and row slices, read a piece at a time."""

import copy
import mmap
import numbers
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._chunks import ChunkCopy

Span = tuple[int, int]

_PIECE_BYTES = 2 << 20
_ROOM_WITHOUT_CAP = 256 << 20
_ARRAYS = (list, tuple, memoryview)
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__")


def is_instance(x: Any, package: str, name: str) -> bool:
    """Asks without importing the package."""
    return package in sys.modules and isinstance(x, getattr(sys.modules[package], name, ()))


def is_sparse(x: Any) -> bool:
    """Nothing can be one of SciPy's matrices until that has been imported."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def summed_rows(x: Any) -> Any:
    """A sorted CSR matrix with no repeats. SciPy would add those up in a narrow type, and wrap."""
    rows = x.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    if rows.nnz == x.nnz or x.dtype.itemsize > 2 or x.format not in ("coo", "csr", "csc"):
        return rows
    wide = x.tocoo(copy=True)
    wide.data = wide.data.astype(np.float32)
    return wide.tocsr()


def check_type(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {dtype}")


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Whether the engine can keep values of this type as they are, in 8 or 16 bits."""
    return dtype.kind in "biu" and dtype.itemsize <= 2


def has_contiguous_lines(x: NDArray[Any]) -> bool:
    """Whether an array is row-major or column-major, perhaps with gaps between its lines."""
    if x.flags.c_contiguous or x.flags.f_contiguous:
        return True
    lines = x if x.strides[1] == x.itemsize else x.T
    return bool(lines.strides[1] == x.itemsize and lines.strides[0] >= lines.shape[1] * x.itemsize)


def _keeps_its_type(x: Any) -> bool:
    """A slice of anything else may turn out to be masked, and so to hold NaN."""
    is_stored = is_instance(x, "zarr", "Array") or is_instance(x, "h5py", "Dataset")
    return is_stored or (isinstance(x, np.ndarray) and not isinstance(x, np.ma.MaskedArray))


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
    if chunks is None and is_instance(x, "xarray", "Variable"):  # It is read from a file lazily.
        preferred = x.encoding.get("preferred_chunks", {})
        chunks = tuple(preferred[each] for each in x.dims if each in preferred)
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

        # To read even one line of a chunked array would unpack a whole band of its chunks.
        first = x if _keeps_its_type(x) else self._slice(0, min(1, self._lines))
        self.dtype: np.dtype[Any] = first.dtype
        check_type(self.dtype, name)
        #: Where each line's entries begin, if it is sparse.
        self.offsets = self._count_entries() if is_sparse(first) else np.empty(0, np.int64)
        #: The folder for a copy of chunks that are too large to keep; the default one if empty.
        self.scratch = b""
        self._room = memory // 4 if memory else _ROOM_WITHOUT_CAP
        self._step = self._lines_a_piece()
        self._copy: ChunkCopy | None = None
        self._is_mapped_under_cap = bool(memory) and self._mapping is not None

    @property
    def narrow_code(self) -> int:
        """The bytes of narrow integers that stay so, negated if they are signed; or else 0."""
        if not (is_narrow(self.dtype) and _keeps_its_type(self._x)):
            return 0
        return -self.dtype.itemsize if self.dtype.kind == "i" else self.dtype.itemsize

    @property
    def narrow_array(self) -> NDArray[Any] | None:
        """Those integers, if the engine can use them where they lie and need not ask for pieces."""
        x = self._x
        if not (self.narrow_code and isinstance(x, np.ndarray)) or self._is_mapped_under_cap:
            return None
        if not (x.dtype.isnative and x.flags.aligned and has_contiguous_lines(x)):
            return None
        x = np.asarray(x).view(np.uint8) if x.dtype == bool else np.asarray(x)
        return x if self.by_columns == self._slices_columns else x.T

    @property
    def T(self) -> "Source":
        flipped = copy.copy(self)
        flipped.shape, flipped.by_columns = self.shape[::-1], not self.by_columns
        return flipped

    def fill_dense(self, lines: Span, across: Span, out: NDArray[Any]) -> None:
        rows = out.reshape(lines[1] - lines[0], across[1] - across[0])
        if chunks := self._copy_for(across):
            chunks.fill(lines, across, rows, self._block)
            return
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

    def _copy_for(self, across: Span) -> ChunkCopy | None:
        """Chunks go through a copy where pieces of whole lines would unpack them again and again:
        if a band of them is too large to keep, or if only parts of lines are wanted."""
        if self._copy is None and self._chunk is not None:
            chunk = self._chunk[::-1] if self._slices_columns else self._chunk
            if self._step < min(chunk[0], self._lines) or across != (0, self._width):
                is_sure = _keeps_its_type(self._x)
                dtype = self.dtype if is_sure else np.promote_types(self.dtype, np.float32)
                shape = (self._lines, self._width)
                self._copy = ChunkCopy(shape, chunk, dtype, self.scratch)
                self._kept = ((0, 0), None)
        return self._copy

    def _block(self, lines: Span, across: Span) -> NDArray[Any]:
        """Parts of some lines of a dense array, as rows."""
        if self._slices_columns:
            return plain_array(_computed(self._x[slice(*across), slice(*lines)])).T
        return plain_array(_computed(self._x[slice(*lines), slice(*across)]))

    def _slice(self, begin: int, end: int) -> Any:
        """Some lines, as the rows of an array or of a sorted CSR matrix."""
        columns = self._slices_columns
        piece = _computed(self._x[:, begin:end]).T if columns else _computed(self._x[begin:end])
        if is_sparse(piece):
            piece = summed_rows(piece)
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

    def _lines_a_piece(self) -> int:
        """Whole chunks of a chunked array where they fit, since each is unpacked as a whole."""
        room = self._room
        if len(self.offsets) > 0:
            line_bytes = 12 * int(self.offsets[-1]) // max(self._lines, 1) + 8
        else:
            line_bytes = max(self._width * self.dtype.itemsize, 1)
        lines = max(1, min(_PIECE_BYTES, room) // line_bytes)
        if self._chunk is None:
            return lines
        chunk = self._chunk[1 if self._slices_columns else 0]
        if min(chunk, self._lines) * line_bytes > room:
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
