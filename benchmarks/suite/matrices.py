"""The benchmarks' matrices, seeded and float32."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer

# From Debian's dataset-fashion-mnist (Xiao, Rasul and Vollgraf, 2017).
FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


def planted(rows: int, cols: int) -> Any:
    """Of rank 32, with noise."""
    random = np.random.default_rng(1)
    w, h = (random.random(shape, np.float32) ** 3 for shape in ((rows, 32), (32, cols)))
    return w @ h + np.float32(0.2) * random.random((rows, cols), np.float32)


def documents(rows: int, words: int, mean_length: float, spread: float) -> Any:
    """Counts of words. Each document mixes a few of 16 topics, whose words follow Zipf's law."""
    random = np.random.default_rng(2)
    lengths = random.poisson(mean_length * random.lognormal(-(spread**2) / 2, spread, rows))
    row = np.repeat(np.arange(rows), lengths)
    topic = (random.integers(16, size=rows)[row] + random.geometric(0.6, row.size)) % 16
    place = (5 * (words / 5 + 1) ** random.random(row.size) - 5).astype(int)
    column = random.permuted(np.tile(np.arange(words), (16, 1)), axis=1)[topic, place]
    indices = (row.astype(np.int32), column.astype(np.int32))
    return scipy.sparse.csr_array((np.ones(row.size, np.float32), indices), (rows, words))


def mutations() -> Any:
    """96 kinds of mutation counted in 2000 tumours."""
    return np.random.default_rng(3).poisson(15 * planted(96, 2000)).astype(np.float32)


def ratings(users: int = 70_000, items: int = 10_000, draws: int = 3_000_000) -> Any:
    """Stars from 1 to 5, from eight tastes with noise. Some users and items have many more."""
    random = np.random.default_rng(4)
    chances = [random.lognormal(0, 1, size) for size in (users, items)]
    row, col = (random.choice(p.size, draws, p=p / p.sum()) for p in chances)
    row, col = np.divmod(np.unique(row * items + col), items)
    w, h = random.dirichlet(np.full(8, 0.3), users), random.uniform(1, 5, (items, 8))
    stars = np.rint((w[row] * h[col]).sum(1) + random.normal(0, 0.5, row.size)).clip(1, 5)
    indices = (row.astype(np.int32), col.astype(np.int32))
    return scipy.sparse.csr_array((stars.astype(np.float32), indices), (users, items))


def fashion() -> Any:
    with gzip.open(FASHION) as file:
        return np.frombuffer(file.read()[16:], np.uint8).reshape(60_000, 784).astype(np.float32)


def photograph() -> Any:
    """The grey levels of a picture that comes with scikit-learn."""
    return datasets.load_sample_image("china.jpg").mean(axis=2, dtype=np.float32)


def spectra(pixels: int = 4000, bands: int = 300) -> Any:
    """Mixtures of six materials, whose broad peaks overlap on a common background."""
    random = np.random.default_rng(5)
    centres, widths = random.random((6, 5, 1)), random.uniform(0.02, 0.15, (6, 5, 1))
    materials = 0.3 + np.exp(-(((np.linspace(0, 1, bands) - centres) / widths) ** 2)).sum(axis=1)
    clean = random.dirichlet(np.full(6, 0.5), pixels) @ materials
    return random.normal(clean, 0.02).clip(0).astype(np.float32)


def uneven_scales(rows: int = 3000, cols: int = 400) -> Any:
    """Its rows and its columns differ in size by factors of hundreds."""
    random = np.random.default_rng(6)
    sizes = np.outer(random.lognormal(0, 1, rows), random.lognormal(0, 1, cols))
    return (planted(rows, cols) * sizes).astype(np.float32)


def classes(rows: int, cols: int, count: int, mean_total: float) -> Any:
    """Counts, whose rows each belong to a class. The rarest is 1/100 as common as the commonest."""
    random = np.random.default_rng(7)
    shares = np.geomspace(1, 0.01, count)
    profiles = random.lognormal(0, 1, cols) * random.gamma(0.5, size=(count, cols))
    profiles /= profiles.sum(axis=1, keepdims=True)
    means = profiles[random.choice(count, rows, p=shares / shares.sum())]
    return random.poisson(mean_total * random.lognormal(0, 0.4, (rows, 1)) * means).astype("f4")


def network(nodes: int = 8000, links: int = 150_000, groups: int = 10) -> Any:
    """Who is linked to whom. Most links stay within a group, and a few nodes have many."""
    random = np.random.default_rng(8)
    chances = random.lognormal(0, 0.8, nodes)
    one, other = random.choice(nodes, (2, links), p=chances / chances.sum()).astype(np.int32)
    other = np.where(random.random(links) < 0.7, other - other % groups + one % groups, other)
    a = scipy.sparse.csr_array((np.ones(links, np.float32), (one, other)), (nodes, nodes))
    return (a + a.T).sign()


def tfidf(counts: Any) -> Any:
    return scipy.sparse.csr_array(TfidfTransformer().fit_transform(counts), dtype=np.float32)


MAKERS: dict[str, Callable[[], Any]] = {
    "dense": lambda: planted(32768, 4096),
    "sparse": lambda: documents(200_000, 30_000, 60, 0.7),
    "signatures": mutations,
    "fashion": fashion,
    "ratings": ratings,
    "odd": lambda: planted(12_007, 3001),
    "odd-float64": lambda: planted(12_007, 3001).astype(np.float64),
    "wide": lambda: planted(2048, 32768),
    "column-major": lambda: planted(2048, 32768).T,
    "thin": lambda: planted(1_000_000, 30),
    "million-columns": lambda: planted(64, 1_000_000),
    "short-rows": lambda: documents(2_000_000, 20_000, 3, 0.3),
    "uneven-rows": lambda: documents(200_000, 100_000, 40, 2.5),
    "sparse-million-columns": lambda: documents(100_000, 1_000_000, 60, 0.7),
    "breast-cancer": lambda: datasets.load_breast_cancer().data.astype(np.float32),
    "digits": lambda: datasets.load_digits().data.astype(np.float32),
    "photograph": photograph,
    "spectra": spectra,
    "uneven-scales": uneven_scales,
    "rare-classes": lambda: classes(3000, 200, 10, 500),
    "cells": lambda: scipy.sparse.csr_array(classes(3000, 1500, 12, 120)),
    "short-texts": lambda: documents(4000, 3000, 30, 0.7),
    "network": network,
    "tfidf": lambda: tfidf(documents(30_000, 10_000, 60, 0.7)),
    "fashion-10000": lambda: fashion()[:10_000],
}


def saved(folder: Path, name: str) -> Path:
    """The file of that matrix, which is made if the folder lacks it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.glob(f"{name}.np?")):
        a = MAKERS[name]()
        if scipy.sparse.issparse(a):
            scipy.sparse.save_npz(folder / name, a, compressed=False)
        else:
            np.save(folder / name, a)
    return next(folder.glob(f"{name}.np?"))


def load(path: Path) -> Any:
    return np.load(path) if path.suffix == ".npy" else scipy.sparse.load_npz(path)
