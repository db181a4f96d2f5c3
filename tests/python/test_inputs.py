"""Every kind of matrix gives the fit of the plain array, or a message that names the cause."""

import anndata
import dnmf
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from numpy.testing import assert_allclose

STEPS = {"k": 3, "solver": "hals", "iterations": 10, "tolerance": 0}


class Slices:
    def __init__(self, x):
        self.shape, self.x = x.shape, x

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return self.x[rows]


class Capsule:
    def __init__(self, x):
        self.shape, self.__dlpack__, self.__dlpack_device__ = (
            x.shape,
            x.__dlpack__,
            x.__dlpack_device__,
        )


def unsorted(x, _):
    """Each entry is stored as two halves, and the columns fall."""
    twice = sp.csr_array(np.hstack([x, x])[:, ::-1] / 2)
    return sp.csr_array((twice.data, (-1 - twice.indices) % x.shape[1], twice.indptr), x.shape)


def long_indices(x, _):
    x = sp.csr_array(x)
    x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    return x


def mapped(x, folder):
    np.save(folder / "a.npy", x)
    return np.load(folder / "a.npy", mmap_mode="r")


def backed(x, folder):
    anndata.AnnData(x).write_h5ad(folder / "a.h5ad")
    return anndata.read_h5ad(folder / "a.h5ad", backed="r")


FORMS = {
    "Fortran": lambda x, _: np.asfortranarray(x),
    "padded": lambda x, _: np.hstack([x, x + 1])[:, : x.shape[1]],
    "strided": lambda x, _: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x, _: x[::-1].copy()[::-1],
    "uint16": lambda x, _: x.astype(np.uint16),
    "integers by columns": lambda x, _: np.asfortranarray(x, np.int64),
    "float16": lambda x, _: x.astype(np.float16),
    "big-endian": lambda x, _: x.astype(">f8"),
    "objects": lambda x, _: x.astype(object),
    "lists": lambda x, _: x.tolist(),
    "DLPack": lambda x, _: Capsule(x),
    "CSR": lambda x, _: sp.csr_matrix(x),
    "CSC of integers": lambda x, _: sp.csc_array(x.astype(int)),
    "COO": lambda x, _: sp.coo_array(x),
    "unsorted CSR": unsorted,
    "64-bit CSR": long_indices,
    "frame": lambda x, _: pd.DataFrame(x),
    "mixed frame": lambda x, _: pd.DataFrame(x).astype({0: int, 1: np.uint8}),
    "nullable frame": lambda x, _: pd.DataFrame(x).astype("Int32"),
    "sparse frame": lambda x, _: pd.DataFrame(x).astype(pd.SparseDtype(float, 0)),
    "slices": lambda x, _: Slices(x),
    "sparse slices": lambda x, _: Slices(sp.csr_array(x)),
    "memory map": mapped,
    "memory map by columns": lambda x, folder: mapped(np.asfortranarray(x), folder),
    "h5py": lambda x, folder: h5py.File(folder / "a.h5", "w").create_dataset(
        "a", data=x, chunks=(7, 9), compression="gzip"
    ),
    "Zarr": lambda x, folder: zarr.create_array(folder / "a.zarr", data=x, chunks=(64, 64)),
    "AnnData": lambda x, _: anndata.AnnData(sp.csr_matrix(x)),
    "AnnData view": lambda x, _: anndata.AnnData(np.vstack([x, x + 1]))[: len(x)],
    "backed AnnData": backed,
    "backed CSR": lambda x, folder: backed(sp.csr_matrix(x), folder),
    "backed CSC": lambda x, folder: backed(sp.csc_matrix(x), folder),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("placement", [{}, {"memory": "100K", "threads": 1}])
def test_gives_the_fit_of_the_array(counts, tmp_path, form, placement):
    model = dnmf.fit(FORMS[form](counts, tmp_path), **STEPS, **placement)
    plain = dnmf.fit(counts, **STEPS)
    assert_allclose(model.w, plain.w, atol=2e-3)
    assert_allclose(model.h, plain.h, atol=2e-3)


@pytest.mark.parametrize("form", ["slices", "sparse slices", "backed CSC"])
@pytest.mark.parametrize("batching", ["colinear", "orthogonal", "tiled"])
def test_a_source_is_streamed_in_any_batches(counts, tmp_path, form, batching):
    x, steps = np.tile(counts, (4, 3)), STEPS | {"iterations": 2}
    model = dnmf.fit(FORMS[form](x, tmp_path), **steps, memory="700K", batching=batching, threads=1)
    assert model.run["plan"]["streamed"]
    assert_allclose(model.w, dnmf.fit(x, **steps).w, atol=2e-3)


@pytest.mark.parametrize("form", ["Fortran", "CSR", "frame", "h5py", "backed CSR"])
def test_a_matrix_is_transposed_with_its_weights_and_labels(counts, tmp_path, form):
    steps, weights, names = (
        STEPS | {"solver": "mu"},
        1 + counts[::-1],
        [f"r{n}" for n in range(200)],
    )
    x = FORMS[form](counts, tmp_path)
    model = dnmf.fit(x, transpose=True, weights=weights, row_labels=names, **steps)
    assert_allclose(model.h, dnmf.fit(counts.T, weights=weights.T, **steps).h, atol=2e-3)
    assert list(model.h.columns) == names
    with pytest.raises(ValueError, match="`column_labels`.*200"):
        dnmf.fit(x, 3, column_labels=names)


def test_the_precision_is_float32_unless_the_matrix_or_the_caller_says_float64(a):
    whole = (100 * a).astype(int)
    assert dnmf.fit(a, 2).w.dtype == dnmf.fit(Slices(a), 2).w.dtype == np.float64
    assert dnmf.fit(whole, 2).w.dtype == dnmf.fit(a, 2, precision=np.float32).w.dtype == np.float32
    large = whole + 2**30
    exact = dnmf.fit(large, 2, precision="float64")
    assert np.array_equal(exact.w, dnmf.fit(large.astype(float), 2).w)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame, Slices])
@pytest.mark.parametrize("keyword", ["mask", "weights"])
def test_hidden_entries_have_no_say(a, rng, form, keyword):
    known = rng.random(a.shape) > 0.1
    model = dnmf.fit(np.where(known, a, 50), 3, **{keyword: form(known)})
    assert np.abs(model.w @ model.h - a).max() < 0.1


def test_a_masked_entry_is_unknown(a, rng):
    hidden = rng.random(a.shape) < 0.1
    x = np.ma.masked_array(np.where(hidden, 50, a), hidden)
    for form in (x, Slices(x)):
        with pytest.raises(ValueError, match="missing=True"):
            dnmf.fit(form, 3)
        model = dnmf.fit(form, 3, missing=True)
        assert np.abs(model.w @ model.h - a).max() < 0.1


def test_a_list_of_paths_is_one_matrix_in_its_own_order(a, tmp_path):
    paths = [tmp_path / "part_2.npy", tmp_path / "part_1.npy"]
    for path, part in zip(paths, np.array_split(a, 2, axis=1), strict=True):
        np.save(path, part)
    model = dnmf.fit(paths, stack=(1, 2), precision="float64", **STEPS)
    assert_allclose(model.h, dnmf.fit(a, precision="float64", **STEPS).h, atol=1e-5)


def test_a_stored_zero_is_known(a):
    rows, columns = np.nonzero(np.arange(a.size).reshape(a.shape) % 7)
    a[0] = 0
    x = sp.coo_array((a[rows, columns], (rows, columns)), a.shape)
    model = dnmf.fit(x, 3, observed_only=True)
    assert np.abs(model.w @ model.h - a).max() < 0.1


@pytest.mark.parametrize(
    "x,message",
    [
        (np.ones(4), r"\(4,\)"),
        (None, "NoneType"),
        (np.ones((0, 4)), "empty"),
        (np.ones((2, 2), complex), "complex128"),
        (sp.eye_array(2, dtype=complex), "complex128"),
        ([["a", "b"]], "U1"),
        (pd.DataFrame({"n": [1, 2], "name": ["a", "b"]}), "'name'"),
        (np.array([[1, 2], [-3, 4]]), "row 2, column 1 .* negative"),
        (sp.csr_array(([1.0], [5], [0, 1]), (1, 2)), "index 5"),
    ],
)
def test_what_is_no_matrix_is_refused(x, message):
    with pytest.raises(ValueError, match=message):
        dnmf.fit(x, 1)


def test_a_sources_own_exception_reaches_the_caller(a):
    class Breaks(Slices):
        def __getitem__(self, rows):
            if rows.stop > 1:
                raise ConnectionError("the store has gone")
            return self.x[rows]

    with pytest.raises(ConnectionError, match="the store has gone"):
        dnmf.fit(Breaks(a), 2)


def test_a_source_of_the_wrong_shape_is_refused(a):
    short = Slices(a)
    short.shape = (70, 24)
    with pytest.raises(ValueError, match=r"0:70.*\(60, 24\)"):
        dnmf.fit(short, 2)


@pytest.mark.parametrize(
    "make,call",
    [
        ("x = np.ones((12_000, 2000), 'f4')", "dnmf.fit(x, 2, **STEPS)"),
        ("x = np.ones((2000, 12_000), 'f4').T", "dnmf.NMF(2, solver='cd', max_iter=2).fit(x)"),
        ("x = pd.DataFrame(np.ones((6000, 2000)), copy=False)", "dnmf.fit(x, 2, **STEPS)"),
        (
            "x = sp.csc_array((np.ones(12_000_000), np.tile(np.arange(2000, dtype='i4'), 6000),"
            " np.arange(6001, dtype='i4') * 2000))",
            "dnmf.fit(x, 2, **STEPS)",
        ),
        (
            "with open('a', 'wb') as f: f.writelines([np.ones(2000, 'f4')] * 12_000)\n"
            "x = np.memmap('a', 'f4', 'r', shape=(12_000, 2000))",
            "dnmf.fit(x, 2, iterations=2, memory='16M')",
        ),
    ],
)
def test_96_megabytes_are_not_copied(script, make, call):
    grown = script(f"""
import dnmf, numpy as np, pandas as pd, scipy.sparse as sp
peak = lambda: next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
dnmf.NMF(2).fit(np.ones((4, 4)))
STEPS = dict(solver="hals", iterations=2)  # auto would copy a sample
{make}
before = peak()
{call}
print(peak() - before)""")
    assert int(grown) < 40_000
