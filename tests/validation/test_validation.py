"""``validation_table`` against scikit-learn, SciPy and a comparison of every pair of rows."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data, numeric_data
from reading_cases import awkward_rows, fitted
from scipy import sparse, stats
from scipy.special import expit
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from lrtc import LinearModelTree, LogisticModelTree, MultiwayLogisticTree, load, validation_table
from lrtc._validation.tallies import ErrorTally, ScoreTally


class FirstColumn(ClassifierMixin, BaseEstimator):
    """Takes its probability from the table."""

    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


@cache
def held_out(name):
    model, X, y = fitted(name)
    return model, pd.concat([X, awkward_rows(X)]), np.r_[y, y[:60]]


def rows_of(model, X, leaf):
    return np.full(len(X), True) if leaf == "all" else model.apply(X) == leaf


def delong(p, event):
    wins = (np.sign(p[event, None] - p[~event]) + 1) / 2
    return np.sqrt(sum(wins.mean(axis=k).var(ddof=1) / wins.shape[1 - k] for k in (0, 1)))


def satterthwaite(p, event):
    wins = (np.sign(p[event, None] - p[~event]) + 1) / 2
    squares = [(wins.mean(axis=k) - wins.mean()) ** 2 for k in (0, 1)]
    doubt = sum(each.var() / len(each) ** 3 for each in squares)
    return max(2 * delong(p, event) ** 4 / max(doubt, 1e-32), 1)


@pytest.mark.parametrize("name", ["pooled", "one leaf", "class weights", "oblique", "multiway"])
def test_each_line_agrees_with_independent_answers(name):
    model, X, y = held_out(name)
    table, probabilities = validation_table(model, X, y, confidence=0.9), model.predict_proba(X)
    assert set(table["leaf"]) == {"all", *model.tree_.leaf_nodes, *model.apply(X)}
    assert set(table["class"]) == ({1} if len(model.classes_) == 2 else {0, 1, 2})
    for _, line in table.iterrows():
        rows = rows_of(model, X, line["leaf"])
        p, event = probabilities[rows, line["class"]], y[rows] == line["class"]
        expected = [len(p), event.sum(), p.mean(), event.mean(), np.mean((p - event) ** 2)]
        found = line[["rows", "events", "predicted", "observed", "brier"]]
        assert found.tolist() == pytest.approx(expected)
        if (fewest := min(event.sum(), (~event).sum())) < 2:
            assert np.isnan(line["auc_lower"])
            continue
        auc, error = metrics.roc_auc_score(event, p), delong(p, event)
        quantiles = stats.t.ppf([0.05, 0.95], satterthwaite(p, event))
        on_logits = quantiles * error / max(auc * (1 - auc), 1e-16)
        interval = stats.logistic.cdf(stats.logistic.ppf(auc) + on_logits)
        ks = stats.ks_2samp(p[event], p[~event], method="asymp").statistic
        found = line[["auc", "auc_standard_error", "auc_lower", "auc_upper", "gini", "ks"]]
        assert found.tolist() == pytest.approx([auc, error, *interval, 2 * auc - 1, ks])
        flagged = p >= line["ks_cutoff"]
        assert abs(flagged[event].mean() - flagged[~event].mean()) == pytest.approx(ks)
        assert line["note"] == ("few rows of a class" if fewest < 20 else "")


@pytest.mark.parametrize("seed", range(10))
def test_tied_scores_and_relative_weights(seed):
    rng = np.random.default_rng(seed)
    p, weights = rng.integers(0, 7, 80) / 6, rng.exponential(10.0 ** rng.integers(-200, 200), 80)
    y = rng.random(80) < 0.2 + p / 2
    plain = validation_table(FirstColumn(), p[:, None], y).iloc[0]
    assert plain["auc_standard_error"] == pytest.approx(delong(p, y))
    line = validation_table(FirstColumn(), p[:, None], y, sample_weight=weights).iloc[0]
    false, true, _ = metrics.roc_curve(y, p, sample_weight=weights)
    assert line["rows"] / weights.sum() == pytest.approx(1)
    assert line["ks"] == pytest.approx(np.abs(true - false).max())
    assert line["auc"] == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=weights))
    assert line["brier"] == pytest.approx(metrics.brier_score_loss(y, p, sample_weight=weights))


def test_the_interval_covers_the_truth_under_survey_weights():
    rng, covered = np.random.default_rng(0), []
    for _ in range(120):
        y = rng.random(600) < 0.4
        p, weights = expit(rng.normal(y))[:, None], rng.exponential(1000, 600)
        line = validation_table(FirstColumn(), p, y, sample_weight=weights).iloc[0]
        covered.append(line["auc_lower"] < stats.norm.cdf(0.5**0.5) < line["auc_upper"])
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize("one_in", [2, 5, 20])
def test_weights_that_undo_a_sample_of_the_goods_leave_the_interval(one_in):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.4
    p, measures = expit(rng.normal(y))[:, None], ["auc", "auc_standard_error"]
    weighted = validation_table(FirstColumn(), p, y, sample_weight=np.where(y, 1, one_in))
    plain = validation_table(FirstColumn(), p, y)
    np.testing.assert_allclose(weighted[measures], plain[measures])


@pytest.mark.parametrize(
    ("name", "cutoffs"), [("pooled", None), ("pooled", 7), ("regression", None)]
)
def test_count_weights_are_repeated_rows(name, cutoffs):
    model, X, y = held_out(name)
    counts = np.arange(len(y)) % 4
    copies = np.arange(len(y)).repeat(counts)
    pd.testing.assert_frame_equal(
        validation_table(model, X, y, sample_weight=counts, cutoffs=cutoffs),
        validation_table(model, X.iloc[copies], y[copies], cutoffs=cutoffs),
    )


@pytest.mark.parametrize("cutoffs", [5, [0.5, 0, 0.2, 1], 0.3])
@pytest.mark.parametrize("name", ["pooled", "multiway"])
def test_cutoffs_agree_with_a_count_of_the_flagged_rows(name, cutoffs):
    model, X, y = held_out(name)
    table, p = (
        validation_table(model, X, y, cutoffs=cutoffs, target=0),
        model.predict_proba(X)[:, 0],
    )
    for leaf, lines in table.groupby("leaf", sort=False):
        rows = rows_of(model, X, leaf)
        for line in lines.itertuples():
            event, flagged = pd.Series(y[rows] == 0), pd.Series(p[rows] >= line.cutoff)
            counts = np.bincount(2 * event + flagged, minlength=4).tolist()
            assert counts[:2] == [line.true_negatives, line.false_positives]
            assert counts[2:] == [line.false_negatives, line.true_positives]
            rates = [flagged.mean(), flagged[event].mean(), (~flagged)[~event].mean()]
            rates += [event[flagged].mean(), event[~flagged].mean()]
            found = [line.flagged, line.sensitivity, line.specificity, line.precision]
            assert [*found, line.rate_below] == pytest.approx(rates, nan_ok=True)
            if event.any() and line.cutoff < 1:
                assert line.lift == pytest.approx(rates[3] / event.mean(), nan_ok=True)
                benefit = counts[3] - counts[1] * line.cutoff / (1 - line.cutoff)
                assert line.net_benefit == pytest.approx(benefit / rows.sum())


def test_a_number_of_cutoffs_flags_even_steps_of_the_rows():
    p, y = np.linspace(0, 1, 30)[:, None], np.arange(30) % 2
    table = validation_table(FirstColumn(), p, y, cutoffs=10)
    assert table["flagged"].tolist() == pytest.approx(np.arange(1, 11) / 10)
    assert len(validation_table(FirstColumn(), p, y, cutoffs=10**12)) == 30
    assert validation_table(FirstColumn(), p.round(), y, cutoffs=10)["cutoff"].tolist() == [1, 0]


def test_leaves_without_rows_or_with_one_class_say_so():
    model, X, y = held_out("pooled")
    table = validation_table(model, X[:1], y[:1]).set_index("leaf")
    reached = table.index.isin(["all", model.apply(X[:1])[0]])
    assert table["note"].tolist() == np.where(reached, "one class", "no rows").tolist()
    assert table["rows"].tolist() == reached.tolist()
    assert table["brier"].notna().tolist() == reached.tolist()
    assert table[["auc", "gini", "ks", "ks_cutoff"]].isna().all(axis=None)
    assert validation_table(model, X[:1], y[:1], cutoffs=3)["flagged"].count() == 2
    lone = LogisticModelTree().fit(X, ["a"] * len(y))
    assert validation_table(lone, X, ["a"] * len(y))["brier"].tolist() == [0, 0]


def test_rows_that_stop_at_an_inner_node_have_a_line():
    X = pd.DataFrame({"colour": ["red", "blue"] * 20})
    model = MultiwayLogisticTree().fit(X, X["colour"] == "red")
    table = validation_table(model, pd.DataFrame({"colour": ["red", "green"]}), [True, False])
    assert dict(zip(table["leaf"], table["rows"], strict=True)) == {"all": 2, 0: 1, 1: 0, 2: 1}


def test_target_and_true_risk():
    model, X, y = held_out("class weights")
    each, one = validation_table(model, X, y), validation_table(model, X, y, target=2)
    pd.testing.assert_frame_equal(one, each[each["class"] == 2].reset_index(drop=True))
    plain = clone(model).set_params(class_weight=None).fit(*fitted("class weights")[1:])
    risk = validation_table(model, X, y, true_risk=True)["brier"]
    np.testing.assert_allclose(risk, validation_table(plain, X, y)["brier"], rtol=1e-6)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_a_regressor_gets_measures_of_error(shift):
    model = LinearModelTree(max_depth=1, prune=None)
    X, y = numeric_data(model)
    y, weights = y + shift, np.linspace(0, 3, len(y))
    table = validation_table(model.fit(X, y), X, y, sample_weight=weights)
    measures = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    for line in table.itertuples():
        rows = rows_of(model, X, line.leaf)
        pair, w = (y[rows], model.predict(X[rows])), weights[rows]
        expected = [measure(*pair, sample_weight=w) for measure in measures]
        assert [line.rmse, line.mae, line.r2] == pytest.approx(expected)
        means = [np.average(each - shift, weights=w) for each in pair]
        assert [line.observed - shift, line.predicted - shift] == pytest.approx(means, abs=1e-6)
    assert set(validation_table(model, X, np.full(len(y), 0.1))["note"]) == {"one value"}
    with pytest.raises(ValueError, match="regressor"):
        validation_table(model, X, y, cutoffs=10)


@pytest.mark.parametrize("seed", range(5))
def test_the_tallies_of_parts_add_up_to_that_of_the_whole(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 300, 900), rng.integers(0, 4, 900) / 4, rng.integers(0, 2, 900)
    rows += (rng.random(900) * (np.arange(900) > 50),)
    for tally in (lambda *rows: ScoreTally.of_rows(*rows, bool(seed % 2)), ErrorTally.of_rows):
        ends = [(0, 0), (0, 20), (20, 400), (400, 900)]  # no rows, and none with any weight
        first, *rest = (tally(*(each[a:b] for each in rows)) for a, b in ends)
        for name, expected in vars(tally(*rows)).items():
            np.testing.assert_allclose(getattr(sum(rest, first), name), expected, atol=1e-12)


def test_every_estimator_puts_each_row_in_one_leaf(estimator):
    X, y = mixed_data(estimator, 200)
    with pytest.raises(NotFittedError):
        validation_table(estimator, X, y)
    assert validation_table(estimator.fit(X, y), X, y)["rows"].sum() == 400


def test_sparse_rows_and_other_models():
    X, y = sparse.random(200, 400, 0.05, format="csr", random_state=0), np.arange(200) % 2
    for model, leaves in [(LogisticModelTree(max_depth=0), [0]), (LogisticRegression(), [])]:
        table = validation_table(model.fit(X, y), X, y, sample_weight=np.full(200, 500.5))
        assert table["leaf"].tolist() == ["all", *leaves]
        assert table["rows"][0] == 200 * 500.5
        auc = metrics.roc_auc_score(y, model.predict_proba(X)[:, 1])
        assert table["auc"][0] == pytest.approx(auc)


def test_a_model_of_format_version_1():
    model = load(Path(__file__).parents[1] / "stored" / "version-1" / "LogisticModelTree.json")
    X = pd.DataFrame(np.nan, range(4), model.feature_names_in_)
    with pytest.warns(UserWarning, match="blank|no level"):
        table = validation_table(model, X, model.classes_[[0, 1, 0, 1]], sample_weight=[1, 2, 3, 4])
    assert table.loc[0, ["rows", "auc"]].tolist() == [10, 0.5]


@pytest.mark.parametrize(
    "options",
    [{"cutoffs": bad} for bad in (0, True, "ten", [], [1.5], [np.nan], [[0.5]], 10.0)]
    + [{"confidence": 95}, {"target": 7}, {"sample_weight": [1, 2]}],
    ids=str,
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        validation_table(*held_out("pooled"), **options)


def test_the_interval_of_a_high_auc_with_few_events_covers_the_truth():
    rng, y = np.random.default_rng(0), np.arange(260) < 26
    model = LogisticModelTree(max_depth=0, alpha=1.0, clip=False).fit(
        y[:, None] + rng.normal(size=(260, 1)), y
    )
    shift = np.sqrt(2) * stats.norm.ppf(0.93)
    draws = (shift * y[:, None] + rng.normal(size=(260, 1)) for _ in range(1500))
    lines = pd.concat([validation_table(model, X, y)[:1] for X in draws])
    assert ((lines["auc_lower"] < 0.93) & (lines["auc_upper"] > 0.93)).mean() > 0.93
