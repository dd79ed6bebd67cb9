"""A card's points against the model, a reader who knows only the docs, and plain counting."""

import copy
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scorecard_cases import LEVELS, MODELS, applicants, corner_rows, fitted
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import lrtc

TESTS = Path(__file__).parents[1]


def documented_reader():
    page = (TESTS.parent / "docs" / "scorecard.md").read_text(encoding="utf-8")
    namespace = {"pd": pd}
    exec(re.search(r"^def fits.*?(?=^\w+ = )", page, re.DOTALL | re.MULTILINE)[0], namespace)
    return namespace["rows_for"]


rows_for = documented_reader()


def exact_score(model, X, pdo=20, base_score=600, base_odds=50, bad=1):
    shares = model.predict_proba(X)
    return base_score + pdo * np.log2(shares[:, 1 - bad] / shares[:, bad] / base_odds)


def assert_adds_up(model, card, rows):
    scores = card.score(rows)
    added = [sum(row.points for row in rows_for(card, each)) for each in rows.to_dict("records")]
    assert scores.dtype == np.int64
    assert scores.tolist() == added
    assert np.abs(scores - exact_score(model, rows)).max() <= card.max_error + 1e-9
    assert card.max_error <= (rows.shape[1] + 1) / 2


@pytest.mark.parametrize("name", MODELS)
def test_the_rows_add_up_to_the_score_which_is_the_models_but_for_rounding(name):
    model, X, _ = fitted(name)
    card = lrtc.scorecard(model)
    assert_adds_up(model, card, corner_rows(card, X, 40))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("target", "bad"), [("fine", 0), ("late", 1)])
def test_a_fine_scale_gives_the_models_odds_for_either_class(name, target, bad):
    model, X, _ = fitted(name)
    card = lrtc.scorecard(model, pdo=1e6, base_score=-5, base_odds=0.2, target=target)
    rows = corner_rows(lrtc.scorecard(model), X, 200)
    assert card.score(rows) == pytest.approx(exact_score(model, rows, 1e6, -5, 0.2, bad), abs=3.5)


def test_rounding_errors_cancel_on_average():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["no", "yes"], (2000, 40), p=[0.9, 0.1]))
    y = (X == "yes").sum(axis=1) + rng.logistic(size=2000) > 4
    model = lrtc.LogisticModelTree(max_depth=0).fit(X, y)
    for pdo in range(15, 25):
        errors = lrtc.scorecard(model, pdo).score(X[:500]) - exact_score(model, X[:500], pdo)
        assert abs(errors.mean()) < 0.6


def test_the_textbook_scale():
    """Odds of 50, 100 and 25 to 1."""
    X = np.repeat([[0], [1], [2]], [510, 1010, 260], axis=0)
    y = np.concatenate([np.arange(n) < 10 for n in (510, 1010, 260)])
    model = lrtc.LogisticModelTree(max_depth=0, alpha=1e-6, categorical_features=[0]).fit(X, y)
    assert lrtc.scorecard(model).score([[0], [1], [2]]).tolist() == [600, 620, 580]


@pytest.mark.parametrize("name", ["binned", "independent", "constant", "multiway"])
def test_rows_and_event_rates_are_those_of_training_by_weight_and_are_stored(name, tmp_path):
    model, X, y = fitted(name)
    X, y, weights = X[:200], y[:200], np.arange(200) % 4 * 20
    model = clone(model).set_params(weight_kind="count").fit(X, y, weights)
    lrtc.save(model, tmp_path / "model.json")
    card = lrtc.scorecard(lrtc.load(tmp_path / "model.json"), target="fine")
    counts = np.zeros((len(card.table), 2))
    for applicant, label, weight in zip(X.to_dict("records"), y, weights, strict=True):
        counts[[row.Index for row in rows_for(card, applicant)]] += (
            weight,
            weight * (label == "fine"),
        )
    assert len(counts) > 4
    assert card.table["rows"].to_numpy() == pytest.approx(counts[:, 0])
    events = (card.table["rows"] * card.table["event_rate"]).fillna(0)
    assert events.to_numpy() == pytest.approx(counts[:, 1])
    assert card.is_of(model)
    assert not card.is_of(fitted(name)[0])


def test_only_a_model_with_bins_of_points_keeps_counts():
    X, y = applicants(500)
    for model, table, target in [
        (lrtc.LogisticModelTree(max_depth=0), X, y),
        (lrtc.LogisticModelTree(max_depth=0), X[LEVELS], X["grade"].cat.codes),
        (lrtc.LogisticModelTree(leaf_model="constant"), X, y),
    ]:
        assert model.fit(table, target).summary_.record.counts is None


def test_a_base_is_listed_once_and_equal_points_share_a_row():
    table = lrtc.scorecard(fitted("binned")[0], pdo=3).table.dropna(subset="feature")
    assert table["segment"].nunique() > 2
    assert (table["points"][table["segment"] > 0] != 0).all()
    for _, rows in table.groupby(["segment", "feature"]):
        spans, others = rows.dropna(subset="low"), rows[rows["low"].isna()]
        are_neighbours = spans["low"] == spans["high"].shift()
        assert not (are_neighbours & (spans["points"].diff() == 0)).any()
        assert others["points"].is_unique


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_number_of_which_only_gaps_and_codes_matter(container):
    x = np.tile([1.0, 2.0, np.nan, -999, 3.0], 200)
    y = np.where(np.isnan(x), np.arange(1000) % 4 > 0, (x > 0) & (np.arange(1000) // 5 % 4 == 0))
    X = np.column_stack([x, np.zeros((1000, 300))])
    model = lrtc.LogisticModelTree(max_depth=0, special_values={0: [-999]}).fit(container(X), y)
    card = lrtc.scorecard(model)
    assert dict(zip(card.table["bin"], card.table["rows"], strict=True)) == {
        "everyone": 1000,
        "any number except -999": 600,
        "-999": 200,
        "(missing)": 200,
    }
    assert card.score(container(X)) == pytest.approx(exact_score(model, X), abs=1)


def test_a_model_of_format_version_1_has_points_but_no_counts_of_bins():
    model, X, _ = fitted("independent")
    old = copy.copy(model)
    old.summary_ = lrtc.load(TESTS / "stored" / "version-1" / "LogisticModelTree.json").summary_
    card = lrtc.scorecard(old)
    assert (card.score(X) == lrtc.scorecard(model).score(X)).all()
    assert (card.table["rows"] > 0).equals(card.table["feature"].isna())
    assert "nan" not in repr(card)


def test_a_card_outlives_a_new_fit_of_its_model_and_a_pickle():
    model, X, y = fitted("levels")
    card = lrtc.scorecard(model := copy.copy(model))
    scores = card.score(X)
    model.fit(X[:50], y[:50])
    card = pickle.loads(pickle.dumps(card))
    assert (card.score(X) == scores).all()
    assert card.table["rows"][0] == len(X)


def test_a_pickled_card_names_nothing_private():
    card = lrtc.scorecard(fitted("levels")[0], pdo=35, base_score=500, base_odds=20)
    content = pickle.dumps(card)
    assert b"lrtc._" not in content
    assert repr(pickle.loads(content)) == repr(card)


def test_the_text_shows_every_row():
    card = lrtc.scorecard(fitted("class weights")[0])
    text = " ".join(repr(card).split())
    assert "Bad: late. 600 points mean odds of 50 good to 1 bad, and 20 more double" in text
    assert "class weights" in text
    for row in card.table.dropna(subset=["feature", "event_rate"]).itertuples():
        assert f"Segment {row.segment}: {row.rule}" in text
        assert re.search(
            rf"{row.points} {row.rows:,} \S+% (?:[-+]\S+ )?{row.feature} {re.escape(row.bin)}", text
        )


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (lrtc.LogisticModelTree(max_depth=0), None, "slopes on 'age'.*binned=True"),
        (lrtc.ObliqueLogisticTree(prune=None, max_depth=1), None, "weighted sum.*binned=True"),
        (lrtc.LinearModelTree(max_depth=0), np.arange(500.0), "two classes.*regressor"),
        (lrtc.LogisticModelTree(max_depth=0), np.arange(500) % 3, "two classes.*has 3"),
        (lrtc.LogisticModelTree(), np.zeros(500), "two classes.*has 1"),
    ],
)
def test_what_points_cannot_express_is_refused(model, target, message):
    X, y = applicants(500)
    with pytest.raises(ValueError, match=message):
        lrtc.scorecard(model.fit(X, y if target is None else target))


@pytest.mark.parametrize(
    "given",
    [
        *({"pdo": value} for value in (0, -20, np.nan, 1e300, "20", True)),
        *({"base_odds": value} for value in (0, np.inf, None)),
        {"base_score": np.nan},
        {"target": "bad"},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(given):
    with pytest.raises((ValueError, TypeError), match=next(iter(given))):
        lrtc.scorecard(fitted("levels")[0], **given)


def test_only_a_fitted_tree_is_taken():
    with pytest.raises(NotFittedError):
        lrtc.scorecard(lrtc.LogisticModelTree())
    with pytest.raises(TypeError, match="scorecard takes an lrtc estimator"):
        lrtc.scorecard("model.json")
