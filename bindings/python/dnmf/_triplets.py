"""A frame of row ID, column ID and value, as a sparse matrix whose labels are the IDs."""

from typing import Any

import numpy as np

from ._containers import Labelled
from ._messages import warn
from ._sources import is_instance


def from_triplets(x: Any, observed_only: bool, is_shared: bool) -> Labelled:
    """The first three columns count. With only two, it is a list of edges, each of value 1."""
    import pandas as pd
    from scipy import sparse

    if is_shared:
        raise ValueError(
            "with `comm`, triplets=True takes a path, since any process may have any ID"
        )
    columns = _first_columns(x)
    if len(columns) < 2 or len(columns[0]) == 0:
        raise ValueError("triplets=True needs rows of a row ID, a column ID and perhaps a value")
    (i, rows), (j, cols) = (_places(ids, n) for n, ids in enumerate(columns[:2]))
    values = _values(pd.Series(columns[2])) if len(columns) > 2 else np.ones(len(i), np.float32)
    matrix = sparse.csr_array((values, (i, j)), (len(rows), len(cols)))
    if matrix.nnz < len(values):
        at = np.argmax(pd.Index(i * len(cols) + j).duplicated())
        pair = f"the pair '{rows[i[at]]}' and '{cols[j[at]]}' comes more than once"
        if observed_only:
            raise ValueError(
                f"{pair}, and with observed_only=True each is one known value: keep one row for"
                " each pair"
            )
        warn(f"{pair}, and its values are summed")
    return Labelled(matrix, rows, cols)


def _first_columns(x: Any) -> list[Any]:
    if is_instance(x, "pandas", "DataFrame"):
        return [x.iloc[:, n] for n in range(min(x.shape[1], 3))]
    if isinstance(x, list | tuple):
        import pandas as pd

        return _first_columns(pd.DataFrame(list(x)))
    if isinstance(x, np.ndarray) and x.ndim == 2:
        return list(x.T[:3])
    import narwhals.stable.v2 as nw

    frame: Any = nw.from_native(x, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(f"triplets=True takes a frame, an array or a path, not {type(x).__name__}")
    return [frame[name].to_numpy() for name in frame.columns[:3]]


def _places(ids: Any, column: int) -> tuple[Any, Any]:
    """Each ID's position, and the IDs in order, so that the order of the rows doesn't matter."""
    import pandas as pd

    places, distinct = pd.factorize(np.asarray(ids), sort=True)
    if places.min() < 0:
        raise ValueError(
            f"row {places.argmin() + 1} of the triplets (counting from 1) has no ID in column"
            f" {column + 1}"
        )
    # An array holds whole IDs as floats if its values are.
    if distinct.dtype.kind == "f" and (distinct % 1 == 0).all() and abs(distinct).max() < 2**53:
        distinct = distinct.astype(np.int64)
    return places.astype(np.int64), pd.Index(distinct, name=getattr(ids, "name", None))


def _values(column: Any) -> Any:
    """Whole numbers become floats, so that a sum of them can't wrap around."""
    column = column.infer_objects()
    if column.dtype.kind not in "biuf":
        raise ValueError(f"the third column of the triplets holds {column.dtype}, not numbers")
    is_double = column.dtype.itemsize == 8 and (column.dtype.kind == "f" or column.max() > 2**24)
    return column.to_numpy(np.float64 if is_double else np.float32, na_value=np.nan)
