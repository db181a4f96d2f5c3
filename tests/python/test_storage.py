"""Narrow integers that stay narrow, and Zarr stores by their paths."""

import collections

import anndata
import dnmf
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from scipy import sparse

STEPS = {"k": 3, "iterations": 4, "tolerance": 0, "solver": "mu", "precision": "float64"}


@pytest.fixture
def counts():
    rng = np.random.default_rng(3)
    return (rng.integers(1, 120, (130, 70)) * (rng.random((130, 70)) < 0.4)).astype(np.uint8)


def assert_same_fit(x, expected, **settings):
    found, wide = (dnmf.fit(each, **STEPS | settings) for each in (x, expected))
    np.testing.assert_allclose(np.asarray(found.h), wide.h, rtol=1e-9, atol=1e-12)
    return found


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", ">u2", "?"])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array])
def test_narrow_integers_give_the_fit_of_their_values(counts, dtype, form):
    native = np.dtype(dtype).newbyteorder("=")
    x = form(counts.astype(dtype if form in (np.array, np.asfortranarray) else native))
    for settings in ({}, {"transpose": True, "loss": "kl"}, {"batching": "tiled", "batches": 2}):
        assert_same_fit(x, x.astype(np.float64), **settings)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_narrow_integers_can_be_prepared_and_can_be_weights(counts, form):
    x, wide = form(counts), form(counts.astype(np.float64))
    assert_same_fit(x, wide, prepare="log1p,scale")
    found, expected = (dnmf.fit(wide, weights=each, **STEPS) for each in (x, wide))
    np.testing.assert_allclose(found.h, expected.h, rtol=1e-9)


def test_a_negative_integer_is_refused(counts):
    x = counts.astype(np.int16)
    x[4, 5] = -2
    with pytest.raises(ValueError, match=r"row 5, column 6.*negative \(-2\)"):
        dnmf.fit(x, k=2)


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_a_narrow_file_takes_and_reads_its_own_bytes(tmp_path, name):
    x = np.random.default_rng(0).integers(0, 256, (4000, 500), np.uint8)
    np.save(tmp_path / "a.npy", x)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(100, 100))
    held = assert_same_fit(tmp_path / name, x, memory="4M", threads=1).run
    assert not held["plan"]["streamed"]
    few, more = (
        dnmf.fit(tmp_path / name, **STEPS | {"iterations": count}, memory="1500K", threads=1).run
        for count in (2, 4)
    )
    assert 0 < more["bytes_read"] - few["bytes_read"] <= 2 * x.nbytes


def test_repeated_entries_may_add_up_to_more_than_their_type_holds(tmp_path):
    x = sparse.coo_array((np.uint8([200, 200, 3, 4]), ([0, 0, 1, 2], [1, 1, 0, 2])))
    sparse.save_npz(tmp_path / "a.npz", x)
    for given in (tmp_path / "a.npz", x):
        assert_same_fit(given, np.float64([[0, 400, 0], [3, 0, 0], [0, 0, 4]]), k=2)


@pytest.mark.parametrize(
    "settings", [{}, {"memory": "300K"}, {"memory": "300K", "batching": "tiled", "batches": 3}]
)
@pytest.mark.parametrize("chunks", [(50, 300), (600, 20)])
def test_each_chunk_of_a_zarr_store_is_read_once_a_pass(tmp_path, monkeypatch, chunks, settings):
    x = np.random.default_rng(0).random((600, 300), np.float32) + 1
    zarr.create_array(tmp_path / "a.zarr", data=x, chunks=chunks)
    reads = collections.Counter()
    get = zarr.storage.LocalStore.get

    def counted(self, key, *args, **keywords):
        reads[key] += key.startswith("c/")
        return get(self, key, *args, **keywords)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", counted)
    run = assert_same_fit(tmp_path / "a.zarr", x, threads=1, **settings).run
    assert run["plan"]["streamed"] == bool(settings)
    # One pass checks the entries, and another measures the loss.
    assert 1 <= max(reads.values()) <= (STEPS["iterations"] + 2 if settings else 1)


def test_a_zarr_group_gives_the_matrix_that_is_named(tmp_path, counts):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("raw/counts", data=counts)
    assert_same_fit(str(tmp_path / "a.zarr"), counts)
    group.create_array("halved", data=counts / 2)
    with pytest.raises(ValueError, match="halved.*raw/counts"):
        dnmf.fit(tmp_path / "a.zarr", k=2)
    found = dnmf.fit(tmp_path / "a.zarr", variable="halved", **STEPS)
    np.testing.assert_allclose(found.h, dnmf.fit(counts / 2, **STEPS).h)


@pytest.mark.filterwarnings("ignore")
def test_a_store_of_anndata_or_xarray_keeps_its_labels(tmp_path, counts):
    names = [f"g{j}" for j in range(counts.shape[1])]
    data = anndata.AnnData(sparse.csr_matrix(counts), var=pd.DataFrame(index=names))
    data.write_zarr(tmp_path / "cells.zarr")
    field = xarray.DataArray(counts / 4, {"gene": names}, ("cell", "gene"), "packed")
    packing = {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -1}
    field.to_dataset().to_zarr(tmp_path / "field.zarr", encoding={"packed": packing})
    stores = {"cells.zarr": counts, "field.zarr": counts / 4, "field.zarr/packed": counts / 4}
    for store, values in stores.items():
        assert list(assert_same_fit(tmp_path / store, values).h.columns) == names
