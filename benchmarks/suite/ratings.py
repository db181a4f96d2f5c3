"""The time to a recommender's own error on held-out ratings."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from suite import matrices, peers
from suite.bench import Bench
from suite.tools import Fit


def implicit_als(known: Any, rank: int) -> Fit:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors=rank, random_state=1)
        stored = scipy.sparse.csr_matrix(known)
        seconds = peers.timed(lambda: model.fit(stored, show_progress=False))
    return seconds, model.user_factors, model.item_factors.T


def surprise_nmf(known: Any, rank: int) -> Fit:
    from surprise import NMF, Dataset, Reader

    entries = known.tocoo()
    table = pd.DataFrame({"user": entries.row, "item": entries.col, "rating": entries.data})
    ratings = Dataset.load_from_df(table, Reader(rating_scale=(1, 5))).build_full_trainset()
    model = NMF(n_factors=rank, random_state=1)
    seconds = peers.timed(lambda: model.fit(ratings))
    w, h = (np.zeros((size, rank)) for size in known.shape)
    w[[ratings.to_raw_uid(user) for user in ratings.all_users()]] = model.pu
    h[[ratings.to_raw_iid(item) for item in ratings.all_items()]] = model.qi
    return seconds, w, h.T


def rating_rows(bench: Bench, rank: int = 8) -> Iterator[Any]:
    every = matrices.load(bench.matrix("ratings")).tocoo()
    is_hidden = np.random.default_rng(0).random(every.nnz) < 0.1
    known, hidden = (
        scipy.sparse.coo_array((every.data[kept], (every.row[kept], every.col[kept])), every.shape)
        for kept in (~is_hidden, is_hidden)
    )
    path = bench.scratch / "known.npz"
    scipy.sparse.save_npz(path, known.tocsr(), compressed=False)

    def error(w: Any, h: Any) -> float:
        predicted = (w[hidden.row] * h.T[hidden.col]).sum(1)
        return float(np.sqrt(np.mean((predicted - hidden.data) ** 2)))

    def our_error() -> float:
        return error(*(np.load(bench.result / name) for name in ("W.npy", "H.npy")))

    flags: dict[str, Any] = {"rank": rank, "observed_only": True, "l2_w": 2, "l2_h": 2}
    tries: list[dict[str, Any]] = [
        flags | {"iterations": count} for count in (1, 2, 3, 5, 10, 20, 50, 1000)
    ]

    def row_of(peer: Callable[[Any, int], Fit]) -> Any:
        theirs, w, h = peer(known, rank)
        wanted = error(w, h)
        runs = (bench.fit(path, **each) for each in tries)
        ours = next((run["seconds"]["solve"] for run in runs if our_error() <= wanted), np.nan)
        return peer.__name__, wanted, theirs, ours, theirs / ours

    for module, peer in (("implicit", implicit_als), ("surprise", surprise_nmf)):
        if find_spec(module):
            yield row_of(peer)
    seconds = bench.fit(path, **flags)["seconds"]["solve"]
    yield "dnmf, converged", our_error(), "", seconds, ""


def held_out(bench: Bench) -> None:
    header = "tool|its held-out RMSE|its seconds|dnmf's, to that RMSE|ratio"
    bench.table("ratings", header, rating_rows(bench))
