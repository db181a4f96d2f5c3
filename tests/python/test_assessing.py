"""Attribution, intervals, errors and predictions, with pandas' labels."""

import pickle

import dnmf
import numpy as np
import pandas as pd
import pytest
from scipy import sparse


@pytest.fixture
def tumours():
    rng = np.random.default_rng(0)
    kinds = [f"kind {n}" for n in range(40)]
    catalogue = pd.DataFrame(rng.dirichlet(np.full(40, 0.2), 5).T, kinds, list("ABCDE"))
    amounts = pd.DataFrame(2000 * np.eye(5, 3) + 900 * np.eye(5, 3, -2), list("ABCDE"), list("xyz"))
    return (catalogue @ amounts).round(), catalogue, amounts


@pytest.fixture
def ratings():
    values = np.outer([1.0, 2, 3], [1, 2, 4, 3])
    return pd.DataFrame(values, [30, 10, 20], list("wxyz"))


def test_a_catalogue_and_what_is_allowed_are_matched_by_name(tumours):
    counts, catalogue, amounts = tumours
    found = dnmf.attribute(counts, fixed_w=catalogue[::-1], least_gain=50).h
    pd.testing.assert_frame_equal(found, amounts, rtol=0.02, atol=0)
    allowed = amounts != 900
    found = dnmf.attribute(counts, fixed_w=catalogue, allowed=allowed.iloc[::-1, ::-1]).h
    assert not found.to_numpy()[~allowed].any()
    with pytest.raises(ValueError, match="no column for 'y'"):
        dnmf.attribute(counts, fixed_w=catalogue, allowed=allowed[["x", "z"]])


@pytest.mark.parametrize("form", ["npy", "csv", "pickle"])
def test_intervals_and_errors_are_stored_with_the_model(tumours, tmp_path, form):
    counts, catalogue, _ = tumours
    model = dnmf.attribute(counts, fixed_w=catalogue, errors=True).bootstrap(counts, runs=20)
    if form == "pickle":
        again = pickle.loads(pickle.dumps(model))
    else:
        model.save(tmp_path, format=form)
        again = dnmf.load(tmp_path)
    for name in ("h_low", "h_high", "w_low", "row_errors", "column_errors"):
        pd.testing.assert_frame_equal(getattr(again, name), getattr(model, name))
    assert list(again.column_errors.index) == list("xyz")
    dnmf.fit(counts, 2).save(tmp_path)
    assert not list(tmp_path.glob("*_low.*")) + list(tmp_path.glob("*_errors.csv"))


def test_a_transform_gives_errors_or_new_columns(ratings):
    model = dnmf.fit(ratings, 1)
    new = pd.DataFrame([[1.0, 2, 4, 3], [9, 0, 0, 0]], ["usual", "odd"], list("wxyz"))
    errors = model.transform(new, errors=True).row_errors["relative_error"]
    assert errors["usual"] < 1e-6
    assert errors["odd"] > 0.9
    found = model.transform(ratings.iloc[::-1, :2], new="columns")
    pd.testing.assert_frame_equal(found, model.h.iloc[:, :2])
    with pytest.raises(ValueError, match="errors"):
        _ = model.row_errors


def test_predictions_take_labels_or_positions(ratings):
    model = dnmf.fit(ratings, 1)
    assert model.predict(10, "y") == pytest.approx(8)
    assert model.predict([20, 30], ["w", "z"]) == pytest.approx([3, 3])
    assert model.predict(20, [0, -1]) == pytest.approx([3, 9])
    with pytest.warns(dnmf.ResultWarning, match="'99'"):
        assert model.predict([10, 99], "y") == pytest.approx([8, 8])
    with pytest.raises(KeyError, match="no row '0'"):
        model.predict(0, "y")
    with pytest.raises(IndexError, match="none is at 3"):
        dnmf.fit(ratings.to_numpy(), 1).predict(3, 0)
    with pytest.raises(ValueError, match="2 rows for 3 columns"):
        model.predict([10, 20], list("xyz"))


def test_recommendations_leave_out_what_is_known(ratings):
    model = dnmf.fit(ratings, 1)
    assert model.recommend(10, 2).to_dict() == pytest.approx({"y": 8, "z": 6})
    known = ratings * (ratings == 8)
    triplets = pd.DataFrame({"user": [10, 20], "item": ["y", "z"], "rating": 1})
    for exclude in (
        ["y"],
        known.iloc[::-1, ::-1],
        known.to_numpy(),
        sparse.coo_array(known),
        triplets,
        triplets.set_axis(range(3), axis=1),
        known.loc[10],
    ):
        assert list(model.recommend(10, exclude=exclude).index) == list("zxw")
    with pytest.raises(ValueError, match="not a file"):
        model.recommend(10, exclude=__file__)
    x = np.insert(ratings.to_numpy(), 0, 0, axis=1)
    fewer = dnmf.fit(x, 1, prepare="min-rows=1")
    assert len(fewer.recommend(1, exclude=x * (x == 8))) == 3


def test_groups_are_matched_with_the_rows_of_a_file(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((30, 4)), [f"s{n}" for n in range(30)], list("wxyz"))
    frame.to_csv(tmp_path / "a.csv")
    groups = pd.Series(["a"] * 15 + ["b"] * 15, frame.index)
    found, expected = (
        dnmf.fit(tmp_path / "a.csv", 2, prepare="scale", groups=each).w
        for each in (groups.sample(frac=1, random_state=0), list(groups))
    )
    assert np.allclose(found, expected)


def test_the_command_in_a_report_leaves_to_a_transform_what_it_inherits(ratings):
    model = dnmf.fit(ratings, 1, l1_w=0.1, start="random", normalize=True)
    assert "--l1-w 0.1" in model.report() and "--start random" in model.report()
    assert "--l1-w" not in model.transform(ratings, errors=True).report()


def test_a_batch_is_pointed_to_groups(ratings):
    with pytest.raises(TypeError, match="groups"):
        dnmf.fit(ratings, 1, batch_key="donor")
    with pytest.raises(ValueError, match="groups"):
        dnmf.fit(ratings, 1, batches="donor")
