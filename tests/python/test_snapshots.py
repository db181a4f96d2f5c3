"""A model owns all that it has, and saving, loading and pickling lose none of it."""

import gc
import os
import pickle
import shutil
import weakref
from pathlib import Path

import anndata
import dnmf
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

FORMATS = ["npy", "csv", "h5"]
ODD = ["-log p", "size ", " a", "=1+1", "", "#x", "NA", 'a "b", c', "two\nlines", "Total", "1.50"]
ODDER = ["'=x", "caf\udce9", "zero\0byte", "back\\slash\r"]


@pytest.fixture
def frame(a):
    return pd.DataFrame(a).add_prefix("c").add_prefix("r", axis=0)


def files_in_use(folder):
    held = [os.path.realpath(each) for each in Path("/proc/self/fd").iterdir()]
    lines = held + Path("/proc/self/maps").read_text().splitlines()
    return [line for line in lines if str(folder) in line]


def contents(folder):
    files = (path for path in folder.rglob("*.*") if path.name != "run.json")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("suffix", ["csv", "h5ad"])
def test_a_model_needs_nothing_of_its_input(frame, tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"

    def write(x):
        x.to_csv(path) if suffix == "csv" else anndata.AnnData(x).write_h5ad(path)

    write(frame)
    model = dnmf.fit(path, 3, prepare="variable=12")
    assert not files_in_use(tmp_path)
    write(frame[:20].add_prefix("new ").add_prefix("new ", axis=0))
    assert len(dnmf.fit(path, 3).w) == 20
    assert list(model.w.index) == list(frame.index) and set(model.h) < set(frame)
    assert_allclose(model.transform(frame.iloc[:, ::-1]), model.w, atol=0.02)


@pytest.mark.parametrize("format", FORMATS)
def test_a_loaded_model_needs_nothing_of_its_folder(frame, tmp_path, format):
    model = dnmf.consensus(frame, 3, runs=4, prepare="variable=12")
    model.save(tmp_path / "m", format=format)
    loaded = dnmf.load(tmp_path / "m")
    assert not files_in_use(tmp_path)
    shutil.rmtree(tmp_path / "m")
    for name in ("w", "h", "w_spread", "h_spread"):
        assert_frame_equal(getattr(loaded, name), getattr(model, name), check_exact=True)
    assert_frame_equal(loaded.transform(frame), model.transform(frame))


def test_a_model_needs_nothing_of_its_frame(a):
    values = a.copy()
    names = pd.Index([f"c{n}" for n in range(24)], dtype=object)
    frame = pd.DataFrame(values, columns=names, copy=False)
    model, alive = dnmf.fit(frame, 3), weakref.ref(values)
    np.asarray(frame.columns.array)[0] = "changed"
    frame.columns.name = "changed"
    del frame, values
    gc.collect()
    assert alive() is None and model.h.columns[0] == "c0" and model.h.columns.name is None


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("labels", [ODD, ODD + ODDER])
def test_labels_come_back_as_they_were(a, tmp_path, format, labels):
    index = pd.Index(labels, dtype=object)
    x = pd.DataFrame(a[: len(labels), : len(labels)], index, index)
    dnmf.fit(x, 2).save(tmp_path, format=format)
    for model in (dnmf.load(tmp_path), pickle.loads(pickle.dumps(dnmf.load(tmp_path)))):
        assert list(model.w.index) == list(model.h.columns) == labels


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "make",
    [
        lambda x: dnmf.fit(
            x, 3, prepare="variable=12,scale", report=True, image_shape=(6, 10), top=2
        ),
        lambda x: dnmf.consensus(x, 3, runs=4, top=3),
        lambda x: dnmf.select(x, range(2, 5), keep_ranks=True, top=2),
    ],
    ids=["fit", "consensus", "select"],
)
def test_loading_pickling_and_saving_give_the_same_files(frame, tmp_path, format, make):
    first, second = tmp_path / "first", tmp_path / "second"
    make(frame).save(first, format=format)
    before = contents(first)
    dnmf.load(first).save(first)
    pickle.loads(pickle.dumps(dnmf.load(first))).save(second, format=format)
    for folder in (first, second):
        assert contents(folder).keys() == before.keys()
        for name, content in contents(folder).items():
            assert name.suffix in (".html", ".h5") or content == before[name], name


def test_the_result_of_a_transform_can_be_loaded_and_pickled(frame, tmp_path):
    w = dnmf.fit(frame, 3).transform(frame, output=tmp_path)
    assert_frame_equal(pickle.loads(pickle.dumps(dnmf.load(tmp_path))).w, w)


def test_top_features_stay_those_of_a_files_own_features(command, tmp_path):
    (tmp_path / "tenx").mkdir()
    matrix = "%%MatrixMarket matrix coordinate integer general\n3 2 3\n1 1 5\n2 2 3\n3 1 9\n"
    (tmp_path / "tenx" / "matrix.mtx").write_text(matrix)
    (tmp_path / "tenx" / "features.tsv").write_text("e1\tA\ne2\tB\ne3\tC\n")
    (tmp_path / "tenx" / "barcodes.tsv").write_text("AAAC-1\nAAAG-1\n")
    command("fit tenx -k 2 -o model")
    dnmf.load(tmp_path / "model").save(tmp_path / "again", top=1)
    assert set(pd.read_csv(tmp_path / "again" / "top.csv")["label"]) == {"B", "C"}


def test_a_damaged_table_is_refused_with_its_place(frame, tmp_path):
    dnmf.fit(frame, 3).save(tmp_path, format="csv")
    lines = (tmp_path / "W.csv").read_text().splitlines()
    for line, place in [("r1,1,2", "row 2"), ("r1,1,x,3", "row 2, column 2")]:
        (tmp_path / "W.csv").write_text("\r\n".join([*lines[:2], line, *lines[3:]]))
        with pytest.raises(ValueError, match=place):
            dnmf.load(tmp_path)
