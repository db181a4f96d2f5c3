import html
import inspect
import json
import pickle
from pathlib import Path

import anndata
import dnmf
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal


@pytest.fixture
def frame(counts):
    days = pd.date_range("2020-01-01", periods=200, name="day")
    return pd.DataFrame(counts, days, [f"gène {n}" for n in range(80)])


@pytest.fixture
def cells(counts):
    return anndata.AnnData(
        sp.csr_matrix(counts), var=pd.DataFrame(index=[f"g{n}" for n in range(80)])
    )


@pytest.mark.parametrize("format", ["npy", "csv", "h5"])
def test_models_pass_to_and_from_the_command(frame, command, tmp_path, format):
    frame.to_csv(tmp_path / "a.csv")
    command(f"fit a.csv -k 3 --loss kl --prepare variable=40,tfidf --format {format} -o theirs")
    ours = dnmf.fit(frame, 3, loss="kl", prepare=["variable=40", "tfidf"])
    theirs = dnmf.load(tmp_path / "theirs")
    assert_frame_equal(theirs.h, ours.h, atol=1e-3)
    ours.save(tmp_path / "ours", format=format)
    command("transform a.csv --model ours -o applied")
    assert_allclose(dnmf.load(tmp_path / "applied").w, theirs.transform(frame), atol=1e-3)


def test_a_frame_keeps_its_own_indices_and_is_matched_by_them(frame):
    model = dnmf.fit(frame, 3, prepare="variable=30")
    assert_index_equal(model.w.index, frame.index)
    assert_index_equal(model.h.columns, frame.columns[model.kept_columns])
    assert model.h.shape == (3, 30) and list(model.w.columns) == list(model.h.index)
    assert_frame_equal(model.transform(frame.iloc[:, ::-1]), model.transform(frame), atol=1e-4)
    assert set(model.top(2)["label"]) <= set(model.h.columns) and len(model.top(2)) == 6


def test_a_catalogue_names_components_and_picks_lines(frame):
    known = dnmf.fit(frame, 3).w.set_axis(["x", "y", "z"], axis=1).iloc[:49:-1]
    with pytest.warns(dnmf.ResultWarning, match="150") as caught:
        model = dnmf.fit(frame, fixed_w=known)
    assert caught[0].filename == __file__
    assert_frame_equal(model.w, known.sort_index(), check_freq=False)


def test_an_array_gives_arrays_even_where_columns_are_dropped(counts):
    model = dnmf.fit(counts, 3, prepare="variable=30")
    assert type(model.h) is type(model.transform(counts)) is np.ndarray
    assert_allclose(dnmf.fit(counts[:, model.kept_columns], 3).h, model.h, atol=1e-2)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_pickled_model_is_whole(frame, labelled):
    x = frame if labelled else frame.to_numpy()
    model = dnmf.consensus(x, 3, runs=4, loss="kl", prepare="variable=40,scale")
    again = pickle.loads(pickle.dumps(model))
    for name in ("w", "h", "w_spread", "h_spread", "kept_columns"):
        assert pd.DataFrame(getattr(again, name)).equals(pd.DataFrame(getattr(model, name)))
    assert again.run["stability"] == model.run["stability"] and "<svg" in again.report()
    assert np.array_equal(again.transform(x), model.transform(x))


def test_a_search_keeps_its_ranks(counts):
    model = dnmf.select(counts, range(2, 6), loss="kl", keep_ranks=True)
    assert model.rank == model.run["rank"] == 3
    kept = pickle.loads(pickle.dumps(model)).kept_ranks
    assert [each.h.shape for each in kept.values()] == [(k, 80) for k in range(2, 6)]


def test_a_search_of_noise_warns_and_has_no_factors(rng):
    with pytest.warns(dnmf.ResultWarning, match="rank"):
        model = dnmf.select(rng.random((100, 60)), range(3, 6))
    assert pickle.loads(pickle.dumps(model)).run["reasons"] == model.run["reasons"]
    with pytest.raises(ValueError, match="rank"):
        _ = model.w


def test_a_notebook_shows_the_report_and_labels_stay_text(a):
    model = dnmf.fit(pd.DataFrame(a).add_prefix('"><script>'), 2)
    shown = model._repr_html_()
    assert shown.count("<") == 2 and html.escape(model.report()) in shown
    assert '"><script>' not in model.report()


@pytest.mark.parametrize("how", [{"k": 3}, {"k": 3, "runs": 4}, {"k": range(2, 5), "loss": "kl"}])
def test_annotations_can_be_saved(cells, tmp_path, how):
    model = dnmf.annotate(cells, prepare="variable=50", **how)
    cells.write_h5ad(tmp_path / "a.h5ad")
    again = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert np.array_equal(again.obsm["X_nmf"], model.w)
    loadings = pd.DataFrame(again.varm["nmf"], again.var_names)
    assert np.array_equal(loadings.loc[model.h.columns], model.h.T)
    assert not loadings.drop(model.h.columns).to_numpy().any()
    assert again.uns["nmf"]["rank"] == json.loads(again.uns["nmf"]["run"])["rank"] == 3


def test_a_layer_is_named_as_in_a_file(cells, counts):
    cells.layers["twice"] = 2 * counts
    model = dnmf.annotate(cells, 3, variable="layers/twice", key="doubled")
    assert_allclose(cells.obsm["X_doubled"], dnmf.fit(2 * counts, 3).w, atol=1e-3)
    assert model.transform(cells, variable="layers/twice").shape == (200, 3)
    with pytest.raises(ValueError, match="layers/twice"):
        dnmf.annotate(cells, 3, variable="thrice")


def test_files_are_made_described_and_converted(tmp_path):
    dnmf.generate(tmp_path / "a.npy", 2, shape=(30, 10))
    a = np.load(tmp_path / "a.npy")
    assert dnmf.info(a)["sum"] == pytest.approx(a.sum())
    dnmf.convert(pd.DataFrame(a).add_prefix("a,"), tmp_path / "a.csv", prepare="log1p")
    assert_allclose(pd.read_csv(tmp_path / "a.csv").iloc[:, -10:], np.log1p(a), rtol=1e-5)
    model = dnmf.fit(tmp_path / "a.csv", 2, drop_columns=["a,0", "a,9"])
    assert list(model.h) == [f"a,{n}" for n in range(1, 9)]
    assert dnmf.plan(a, 2)["plan"]["grid"] == [1, 1]


@pytest.mark.parametrize(
    "call,error,message",
    [
        (lambda a: dnmf.fit(a), ValueError, "`k`"),
        (lambda a: dnmf.fit(a, 2.5), ValueError, "`k`.*2.5"),
        (lambda a: dnmf.fit(a, range(4)), ValueError, "`k`.*range"),
        (lambda a: dnmf.fit(a, 2, iteration=3), TypeError, "'iterations'"),
        (lambda a: dnmf.fit(a, 2, solver="hals", loss="kl"), ValueError, 'solver="hals"'),
        (lambda a: dnmf.fit(a, 2, comm="world"), ValueError, "mpi4py"),
        (lambda a: dnmf.select(a, range(2, 9, 2)), ValueError, "`k`"),
        (lambda a: dnmf.fit("absent.npy", 2), FileNotFoundError, "absent.npy"),
        (lambda a: dnmf.load("absent"), FileNotFoundError, "run.json"),
        (lambda a: dnmf.fit(a, 2).save(Path(__file__) / "x"), OSError, "test_models.py"),
        (lambda a: dnmf.fit(a, 2).transform(a[:, 1:]), ValueError, "23"),
        (lambda a: dnmf.annotate(a, 2), ValueError, "AnnData"),
    ],
)
def test_errors_are_pythons(a, call, error, message):
    with pytest.raises(error, match=message) as caught:
        call(a)
    assert "--" not in str(caught.value)


def test_keywords_docs_and_stubs_come_from_the_table():
    stub = (Path(dnmf.__file__).parent / "_verbs.pyi").read_text()
    assert "start: Literal['random', " in stub and "**settings" not in stub
    assert "restarts" in inspect.signature(dnmf.fit).parameters
    assert "restarts" not in inspect.signature(dnmf.select).parameters
    assert "restarts : int, default 1\n    Keep the best" in dnmf.fit.__doc__
