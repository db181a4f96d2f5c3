"""Results and pickles of every earlier format version still open, whole.

Releases wrote the fixtures, most from fixtures/results/table.csv, and they never change.
"""

import pickle
import shutil
from pathlib import Path

import dnmf
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

FIXTURES = Path(__file__).parent / "fixtures"
RESULTS = FIXTURES / "results"
TABLE = pd.read_csv(RESULTS / "table.csv", index_col=0)


def assert_is_of_the_table(model):
    assert list(model.w.index) == list(TABLE.index)
    assert list(model.h.columns) == list(TABLE.columns[model.kept_columns])
    assert_allclose(model.transform(TABLE.iloc[:, ::-1]), model.w, atol=0.02 * model.w.max().max())


@pytest.mark.parametrize("name", ["version_1_scaled", "version_2_consensus", "version_2_search"])
def test_a_result_opens_and_is_saved_again_with_all_its_files(name, tmp_path):
    folder = shutil.copytree(RESULTS / name, tmp_path / name)
    before = set(folder.rglob("*"))
    model = dnmf.load(folder)
    assert_is_of_the_table(model)
    model.save(folder)
    assert set(folder.rglob("*")) >= before
    assert dnmf.load(folder).h.equals(model.h)


def test_column_scales_become_a_preparation():
    (step,) = dnmf.load(RESULTS / "version_1_scaled").run["preparation"]["steps"]
    assert_allclose(step["divisors"], TABLE.std(ddof=0), rtol=1e-6)


def test_a_spread_and_kept_ranks_are_read():
    folder = RESULTS / "version_2_consensus"
    spread = pd.read_csv(folder / "W_spread.csv", index_col=0)
    assert_allclose(dnmf.load(folder).w_spread, spread, rtol=1e-6)
    assert_is_of_the_table(dnmf.load(RESULTS / "version_2_search").kept_ranks[2])


@pytest.mark.parametrize("format", ["npy", "csv", "h5"])
def test_a_result_that_says_nothing_of_labels_opens(format):
    model = dnmf.load(FIXTURES.parents[1] / "io" / "fixtures" / "version_1" / format)
    assert_allclose(model.transform([[2.0, 0, 4]]), [[2, 0]], atol=1e-3)


def test_a_later_version_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 1000}')
    with pytest.raises(ValueError, match="newer"):
        dnmf.load(tmp_path)


def test_a_pickle_of_version_1_opens():
    """It is of dnmf.fit([[1.0, 2], [2, 4], [3, 6]], 1, normalize_sum="h")."""
    model = pickle.loads((FIXTURES / "model-1.pickle").read_bytes())
    assert np.allclose(model.w, [[3], [6], [9]]) and np.allclose(model.h, [[1 / 3, 2 / 3]])
    assert np.allclose(model.transform([[4.0, 8]]), 12)


def test_a_pickled_consensus_of_version_1_has_its_spread(tmp_path):
    model = pickle.loads((FIXTURES / "consensus-1.pickle").read_bytes())
    assert_is_of_the_table(model)
    model.save(tmp_path)
    assert model.h_spread.to_numpy().any() and dnmf.load(tmp_path).h_spread.equals(model.h_spread)
