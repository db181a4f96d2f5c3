"""A scratch copy of a chunked array, so that each chunk is fetched and unpacked only once."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Span = tuple[int, int]

#: Small chunks are fetched together up to this size, which hides the cost of each request.
_TILE_BYTES = 1 << 20


def _overlaps(wanted: Span, side: int, size: int) -> Iterator[tuple[int, Span, Span]]:
    """Along one axis: the number of each tile that is wanted, its span, and the wanted part."""
    for number in range(wanted[0] // side, math.ceil(wanted[1] / side)):
        begin, end = number * side, min((number + 1) * side, size)
        yield number, (begin, end), (max(begin, wanted[0]), min(end, wanted[1]))


class ChunkCopy:
    """Each tile of whole chunks is copied when it is first wanted, to one stretch of the file."""

    def __init__(
        self, shape: tuple[int, int], chunk: tuple[int, ...], dtype: np.dtype[Any], folder: bytes
    ) -> None:
        self._shape, self._dtype = shape, dtype
        height, width = min(chunk[0], shape[0]), min(chunk[1], shape[1])
        together = max(1, _TILE_BYTES // (height * width * dtype.itemsize))
        self._tile = (height, min(together * width, shape[1]))
        self._places: dict[tuple[int, int], int] = {}
        self._end = 0
        self._file = tempfile.TemporaryFile(dir=folder or None)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def fill(
        self, rows: Span, cols: Span, out: NDArray[Any], fetch: Callable[[Span, Span], NDArray[Any]]
    ) -> None:
        """Writes a block to `out`. `fetch` gives the array's own blocks."""
        for i, down, some_rows in _overlaps(rows, self._tile[0], self._shape[0]):
            for j, across, some_cols in _overlaps(cols, self._tile[1], self._shape[1]):
                if (i, j) not in self._places:
                    self._places[i, j] = self._append(fetch(down, across))
                lines = np.empty((some_rows[1] - some_rows[0], across[1] - across[0]), self._dtype)
                self._file.seek(self._places[i, j] + (some_rows[0] - down[0]) * lines[0].nbytes)
                self._file.readinto(lines.view(np.uint8).data)
                out[
                    some_rows[0] - rows[0] : some_rows[1] - rows[0],
                    some_cols[0] - cols[0] : some_cols[1] - cols[0],
                ] = lines[:, some_cols[0] - across[0] : some_cols[1] - across[0]]

    def _append(self, tile: NDArray[Any]) -> int:
        """Returns where the tile begins in the file."""
        place = self._file.seek(self._end)
        self._end += self._file.write(np.ascontiguousarray(tile, self._dtype).view(np.uint8).data)
        return place
