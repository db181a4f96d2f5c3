"""Whatever holds a matrix, its labels and its gaps reach the fit."""

import pickle

import anndata
import dask.array as da
import dnmf
import mudata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import xarray as xr
from numpy.testing import assert_allclose

STEPS = {"k": 3, "iterations": 10, "tolerance": 0}
NAMES = [f"c{n}" for n in range(24)]

FRAMES = {
    "polars": lambda x: pl.from_pandas(x),
    "lazy polars": lambda x: pl.from_pandas(x).lazy(),
    "Arrow": lambda x: pa.table({name: x[name].to_numpy() for name in x}),
    "Arrow with an index": lambda x: pa.Table.from_pandas(x.set_axis(list(7 * x.index))),
    "xarray": lambda x: xr.DataArray(x, dims=("sample", "feature")),
    "chunked xarray": lambda x: xr.DataArray(x, dims=("sample", "feature")).chunk(sample=16),
    "Dataset": lambda x: xr.Dataset({"a": xr.DataArray(x, dims=("sample", "feature"))}),
}


@pytest.fixture
def known(a, rng):
    return rng.random(a.shape) > 0.1


def assert_fills_the_gaps(model, a):
    assert np.abs(np.asarray(model.w) @ np.asarray(model.h) - a).max() < 0.1


@pytest.mark.parametrize("kind", FRAMES)
def test_columns_keep_their_names_and_are_matched_by_them(a, kind):
    frame = pd.DataFrame(a, columns=NAMES)
    model = dnmf.fit(FRAMES[kind](frame), **STEPS)
    assert list(model.h.columns) == NAMES
    assert_allclose(model.h, dnmf.fit(a, **STEPS).h)
    assert_allclose(
        model.transform(FRAMES[kind](frame[NAMES[::-1]])), model.transform(a), atol=1e-6
    )


def test_any_column_of_numbers_is_taken_and_a_null_is_unknown():
    columns = {"a": [1, None, 3], "b": [True, None, False], "c": [0.5, 1.5, 2.5]}
    frame = pl.DataFrame(columns).with_columns(d=pl.col("c").cast(pl.Decimal(5, 2)))
    for x in (frame, frame.to_arrow()):
        assert dnmf.info(x)["sum"] == 14
    with pytest.raises(ValueError, match="'name'"):
        dnmf.fit(frame.with_columns(name=pl.lit("x")), 1)


def test_a_frames_default_index_is_its_labels(a, known, tmp_path):
    x = pd.DataFrame(np.where(known, a, 50)).sort_values(0).iloc[:, ::-1]
    model = dnmf.fit(x, 3, mask=pd.DataFrame(known))
    assert model.w.index.equals(x.index)
    assert_fills_the_gaps(model, a[x.index][:, ::-1])

    frame = pd.DataFrame(a)
    model = dnmf.fit(frame, 3)
    model.save(tmp_path)
    for each in (model, dnmf.load(tmp_path)):
        assert_allclose(each.transform(frame.iloc[:, ::-1]), model.w, atol=0.01)
    assert_allclose(model.transform(frame.add_prefix("c")), model.w, atol=0.01)


def test_a_mask_of_some_rows_goes_with_weights_of_all(a, known):
    x = pd.DataFrame(np.where(known, a, 50))
    with pytest.warns(dnmf.ResultWarning, match="50"):
        model = dnmf.fit(x, 3, mask=pd.DataFrame(known)[10:], weights=0 * x + 1)
    assert list(model.w.index) == list(range(10, 60))
    assert_fills_the_gaps(model, a[10:])


def test_xarray_pairs_a_mask_by_its_dimensions_and_coordinates(a, known):
    days = pd.date_range("2020-01-01", periods=60)
    x = xr.DataArray(np.where(known, a, 50), {"time": days}, ("time", "band"))
    model = dnmf.fit(x[10:], 3, mask=x.copy(data=known)[::-1].T)
    assert model.w.index.equals(days[10:])
    assert_fills_the_gaps(model, a[10:])


@pytest.mark.filterwarnings("error::dnmf.ResultWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_as_labels_match_however_a_file_spells_them(a, tmp_path, dtype):
    bands = np.r_[np.linspace(400, 500, 22), 510, 512.5].astype(dtype)
    x = xr.DataArray(a, {"band": bands}, ("time", "band"), name="a")
    x.to_netcdf(tmp_path / "a.nc", engine="scipy")
    model = dnmf.fit(tmp_path / "a.nc", 3)
    for new in (x[:, ::-1], x[:, ::-1].to_pandas()):
        assert_allclose(model.transform(new), model.transform(a), atol=1e-4)


def test_a_cube_takes_a_mask_of_its_own_shape(a, known):
    def cube(x):
        return np.moveaxis(x.reshape(6, 10, 24), 2, 0)

    x, mask = cube(np.where(known, a, 50)), cube(known)
    named = xr.DataArray(x, {"band": NAMES}, ("band", "y", "x"))
    for given, hider in [(x, mask), (x, known), (named, named.copy(data=mask).T)]:
        assert_fills_the_gaps(dnmf.fit(given, 3, feature_axis=0, mask=hider), a)
    with pytest.raises(ValueError, match=r"\(24, 10, 6\)"):
        dnmf.fit(x, 3, feature_axis=0, mask=mask.swapaxes(1, 2))


@pytest.mark.parametrize("chunks", [(16, 24), (60, 5), (25, 10)])
def test_a_dask_array_keeps_its_mask(a, known, chunks):
    x = da.ma.masked_array(da.from_array(np.where(known, a, 50), chunks), ~known)
    with pytest.raises(ValueError, match="missing=True"):
        dnmf.fit(x, 3)
    assert_fills_the_gaps(dnmf.fit(x, 3, missing=True), a)


def test_a_sparse_frame_whose_fill_is_nan_must_say_what_that_means(a, known):
    x = pd.DataFrame(np.where(known, a, np.nan)).astype(pd.SparseDtype(float, np.nan))
    for options in ({}, {"weights": np.ones(a.shape)}):
        with pytest.raises(ValueError, match=r"fillna\(0\).*observed_only=True"):
            dnmf.fit(x, 3, **options)
    assert_allclose(dnmf.fit(x.fillna(0), **STEPS).h, dnmf.fit(a * known, **STEPS).h, atol=1e-6)
    assert_fills_the_gaps(dnmf.fit(x, 3, observed_only=True), a)
    assert_fills_the_gaps(dnmf.fit(x, 3, missing=True), a)
    assert_fills_the_gaps(dnmf.fit(np.where(known, a, 50), 3, mask=x), a)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_an_anndata_on_disk_may_be_lazy_or_have_only_layers(a, tmp_path, form):
    expected = dnmf.fit(a, **STEPS).h
    anndata.AnnData(form(a)).write_h5ad(tmp_path / "x.h5ad")
    anndata.AnnData(shape=a.shape, layers={"counts": form(a)}).write_h5ad(tmp_path / "layers.h5ad")
    for path in (tmp_path / "x.h5ad", tmp_path / "layers.h5ad"):
        for x in (anndata.experimental.read_lazy(path), anndata.read_h5ad(path, backed="r")):
            assert_allclose(dnmf.fit(x, **STEPS).h, expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_mudata_gives_the_modality_that_is_named(a):
    frame = pd.DataFrame(a, columns=NAMES).rename(index=str)
    rna, protein = anndata.AnnData(frame), anndata.AnnData(frame.iloc[:, :5].add_prefix("p"))
    both = mudata.MuData({"rna": rna, "protein": protein})
    with pytest.raises(ValueError, match="mod/protein/X"):
        dnmf.fit(both, 3)
    assert list(dnmf.fit(both, 3, variable="mod/rna/X").h) == NAMES
    assert list(dnmf.fit(mudata.MuData({"rna": rna}), 3).h) == NAMES


def test_what_gives_slices_of_itself_is_refused():
    class Endless:
        shape = (5, 5)

        def __getitem__(self, _):
            return self

        def __len__(self):
            return 5

    with pytest.raises(ValueError, match="Endless"):
        dnmf.fit(Endless(), 1)


def test_groups_come_from_a_column_or_a_list(counts, tmp_path):
    lots = np.array(["u", "v", "w", "v"] * 50)
    expected = counts / pd.DataFrame(counts).groupby(lots).transform("std", ddof=0).replace(0, 1)
    frame = pd.DataFrame(counts, [f"c{i}" for i in range(200)], [f"g{j}" for j in range(80)])
    cells = anndata.AnnData(frame)
    cells.obs["lot"] = pd.Categorical(lots)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    for x, groups in [
        (counts, lots),
        (frame, cells.obs["lot"][::-1]),
        (frame.assign(lot=lots), "lot"),
        (cells, "lot"),
        (tmp_path / "cells.h5ad", "lot"),
        (tmp_path / "cells.h5ad", list(lots)),
    ]:
        dnmf.convert(x, tmp_path / "scaled.npy", prepare="scale", groups=groups)
        assert np.allclose(np.load(tmp_path / "scaled.npy"), expected, rtol=1e-4)

    model = pickle.loads(pickle.dumps(dnmf.fit(cells, 3, prepare="scale", groups="lot")))
    assert model.run["groups"]["rows"] == [50, 100, 50]
    parts = model.w * model.h.sum(axis=1)
    usage = parts.div(parts.sum(axis=1), axis=0).groupby(lots).mean().T
    assert np.allclose(model.run["groups"]["usage"], usage, atol=1e-5)
    assert np.allclose(model.transform(cells[:7]), model.w[:7], atol=0.02 * model.w.max().max())
    with pytest.raises(ValueError, match=r"row 2 .* no group"):
        dnmf.fit(counts, 3, groups=[1, None, *[2] * 198])


def test_a_frame_of_triplets_is_a_matrix_with_its_ids_as_labels():
    frame = pd.DataFrame({"user": [196, 22, 196, 7], "item": ["tea", "jam", "jam", "oat"]})
    rated = frame.assign(rating=[3, 1, 5, 0], when="today")
    model = dnmf.fit(rated, 3, triplets=True)
    assert (list(model.w.index), list(model.h.columns)) == ([7, 22, 196], ["jam", "oat", "tea"])
    assert np.allclose(model.w @ model.h, [[0, 0, 0], [1, 0, 0], [5, 0, 3]], atol=0.05)
    assert dnmf.info(frame, triplets=True)["sum"] == 4
    twice = pd.concat([rated, rated[1:2]])
    with pytest.warns(UserWarning, match="'22' and 'jam'"):
        assert dnmf.info(twice, triplets=True)["sum"] == 10
    with pytest.raises(ValueError, match="more than once"):
        dnmf.fit(twice, 1, triplets=True, observed_only=True)
