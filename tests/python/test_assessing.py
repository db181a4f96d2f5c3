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
    ):
        assert list(model.recommend(10, exclude=exclude).index) == list("zxw")


def test_a_batch_is_pointed_to_groups(ratings):
    with pytest.raises(TypeError, match="groups"):
        dnmf.fit(ratings, 1, batch_key="donor")
    with pytest.raises(ValueError, match="groups"):
        dnmf.fit(ratings, 1, batches="donor")
