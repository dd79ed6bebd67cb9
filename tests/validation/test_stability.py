"""``stability_table`` against the PSI of bins that pandas counts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import mixed_data
from reading_cases import awkward_rows, fitted
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import lrtc
from lrtc import LinearModelTree, LogisticModelTree, load, stability_table
from lrtc._validation import histograms


def psi(then, now):
    shares = [pd.Series(each).value_counts(normalize=True) for each in (then, now)]
    return ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum(skipna=False)


def decile_psi(then, now):
    edges = np.nanquantile(then, np.arange(1, 10) / 10, method="inverted_cdf")
    return psi(*(np.where(np.isnan(x), -1, np.searchsorted(edges, x)) for x in (then, now)))


def counts(table, name):
    lines = table[table["name"] == name]
    return {line.bin: (line.rows_then, line.rows_now) for line in lines.itertuples()}


def compared(then, now, **options):
    """The table of one numeric column, without the lines of the score and the leaves."""
    model = LinearModelTree(max_depth=0, n_hinges=0).fit([[0.0], [np.nan], [1.0]], [0, 1, 2])
    table = stability_table(model, np.c_[then], np.c_[now], **options)
    return table[table["kind"] == "feature"]


def test_every_estimator_agrees_with_plain_counts(estimator):
    X, y = mixed_data(estimator)
    with pytest.raises(NotFittedError):
        stability_table(estimator, X, X)
    model = estimator.set_params(max_depth=1, prune=None).fit(X, y)
    now = mixed_data(model, 900, seed=1)[0].query("age > -1.5 and (owner == 'yes' or income < 1.5)")
    table = stability_table(model, X, now)
    assert table["kind"].tolist() == ["score", "leaves"] + ["feature"] * 5
    scores = [
        model.predict_proba(x)[:, 1] if is_classifier(model) else model.predict(x) for x in (X, now)
    ]
    expected = [(decile_psi if len(set(scores[0])) > 10 else psi)(*scores)]
    expected += [psi(model.apply(X), model.apply(now))]
    expected += [decile_psi(X[name], now[name]) for name in ("age", "income", "debt")]
    expected += [psi(X[name].fillna("?"), now[name].fillna("?")) for name in ("region", "owner")]
    assert table["psi"].tolist() == pytest.approx(expected)
    parts = stability_table(model, X, now, by_bin=True).groupby("name", sort=False)
    assert parts["psi"].sum().tolist() == pytest.approx(expected)
    assert parts.size().tolist() == table["bins"].tolist()
    assert not stability_table(model, X, X[::-1])["psi"].any()


def test_missing_special_and_unseen_values_are_bins_of_their_own():
    model, X, _ = fitted("codes")
    now = awkward_rows(X, 200)
    table = stability_table(model, X, now, by_bin=True)
    assert counts(table, "owner")["(missing)"] == (0, now["owner"].isna().sum())
    assert counts(table, "owner")["(unseen)"] == (0, (now["owner"] == "new").sum())
    assert counts(table, "age")["(missing)"] == (0, now["age"].isna().sum())
    assert counts(table, "income")["-999"] == tuple((x["income"] == -999).sum() for x in (X, now))
    ordinary = np.array(list(counts(table, "income").values()))[:10, 0]
    assert np.ptp(ordinary) <= 1
    leaves = {int(leaf): n for leaf, (_, n) in counts(table, "leaf").items() if n}
    assert leaves == pd.Series(model.apply(now)).value_counts().to_dict()
    assert (table.groupby("name")["rows_now"].sum() == 200).all()


def test_a_binned_model_is_compared_in_its_own_bins():
    _, X, y = fitted("curves in one leaf")
    model, now = LogisticModelTree(max_depth=0, binned=True).fit(X, y), awkward_rows(X, 300)
    table = stability_table(model, X, now, by_bin=True)
    bins = model.encoding_.bins[X.columns.get_loc("hours")]
    cut = [pd.cut(x["hours"], [-np.inf, *bins.edges, np.inf]) for x in (X, now)]
    expected = zip(*(each.value_counts(sort=False) for each in cut), strict=True)
    gaps = {"(missing)": (0, now["hours"].isna().sum())}
    assert counts(table, "hours") == dict(zip(bins.labels, expected, strict=True)) | gaps
    median = np.quantile(model.predict_proba(X)[:, 1], 0.5, method="inverted_cdf")
    halves = stability_table(model, X, now, by_bin=True, n_bins=2)
    assert halves["rows_now"][0] == (model.predict_proba(now)[:, 1] <= median).sum()


def test_an_empty_bin_counts_as_half_a_row_but_never_as_more_than_the_other_share():
    lines = compared([1.0] * 100, [1.0] * 80 + [np.nan] * 20, by_bin=True)
    assert lines["psi"].tolist() == pytest.approx([0.2 * np.log(1.25), 0.195 * np.log(0.2 / 0.005)])
    assert compared([1.0] * 10, [1.0] * 9999 + [np.nan])["psi"].item() < 1e-6


def test_a_heavy_value_hides_no_shift():
    flag = compared(np.arange(100) >= 5, np.arange(100) >= 50).iloc[0]
    assert flag["psi"] == pytest.approx(psi(np.arange(100) >= 5, np.arange(100) >= 50))
    assert (flag["shift"], flag["main_bin"]) == ("large", "0")
    then = np.r_[-2:0, np.zeros(14), 1:5]
    lines = compared(then, [-0.5, 0, 0.5, 9], by_bin=True, n_bins=5)
    assert counts(lines, "x0") == {"< 0": (2, 1), "0": (14, 1), "> 0": (4, 2)}


@pytest.mark.parametrize(("factor", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_change_nothing_and_bins_keep_distinct_names(factor, shift):
    then, now = np.random.default_rng(0).normal([[0], [0.3]], size=(2, 500))
    lines = compared(then * factor + shift, now * factor + shift, by_bin=True)
    assert lines["psi"].sum() == pytest.approx(decile_psi(then, now))
    assert lines["bin"].nunique() == 10


def test_neighbouring_doubles_are_two_bins_with_their_own_names():
    x = [1, 1, np.nextafter(1, 2)]
    assert counts(compared(x, x, by_bin=True), "x0") == {"1": (2, 2), "1.0000000000000002": (1, 1)}


def test_psi_by_chance_is_the_mean_psi_of_one_population():
    rng, options = np.random.default_rng(0), {"max_depth": 0, "n_hinges": 0}
    then, now = rng.normal(size=(1000, 150)), rng.normal(size=(600, 150))
    model = LinearModelTree(**options).fit(then, then[:, 0])
    table = stability_table(model, then, now, sample_weight_now=rng.exponential(900, 600))[2:]
    assert table["psi"].mean() == pytest.approx(table["psi_by_chance"].mean(), rel=0.12)


def test_count_weights_are_repeated_rows():
    model, X, _ = fitted("codes")
    now, a, b = awkward_rows(X), np.arange(len(X)) % 4, np.arange(60) % 3
    pd.testing.assert_frame_equal(
        stability_table(model, X, now, by_bin=True, sample_weight_then=a, sample_weight_now=b),
        stability_table(model, X.loc[X.index.repeat(a)], now.loc[now.index.repeat(b)], by_bin=True),
    )


def test_a_long_table_is_cut_by_a_sample_and_counted_whole(monkeypatch):
    monkeypatch.setattr(histograms, "_SAMPLE_ROWS", 1000)
    monkeypatch.setattr(histograms, "_BLOCK_CELLS", 700)
    x = np.arange(20_000.0)
    lines = compared(x, x, by_bin=True, sample_weight_then=x / 7)
    assert lines["share_then"].tolist() == pytest.approx([0.1] * 10, abs=0.002)
    assert lines[["rows_then", "rows_now"]].sum().tolist() == pytest.approx([x.sum() / 7, len(x)])


def test_sparse_rows_give_the_table_of_dense_ones():
    then, now = (sparse.random(90, 300, d, format="csr", random_state=0) for d in (0.05, 0.2))
    model = LogisticModelTree(max_depth=0).fit(then, np.arange(90) % 2)
    options = {"by_bin": True, "sample_weight_now": np.arange(90) % 3}
    pd.testing.assert_frame_equal(
        stability_table(model, then, now, **options)[10:],
        stability_table(model, then.toarray(), now.toarray(), **options)[10:],
    )


def test_each_of_many_classes_has_a_score_and_identifiers_have_no_line():
    X, y = mixed_data(LogisticModelTree(), n_classes=3)
    X = X.assign(customer=[f"c{i}" for i in range(len(X))], blank=np.nan)
    model = LogisticModelTree(max_depth=0).fit(X, y)
    table = stability_table(model, X, X[:1]).set_index("name")
    assert table.index[:3].tolist() == [f"probability of class {k}" for k in range(3)]
    assert "customer" not in table.index
    assert table.loc[["income", "blank"], "used"].tolist() == [True, False]
    assert np.isfinite(table["psi"]).all()
    assert stability_table(model, X, X, target=1)["name"][:2].tolist() == [table.index[1], "leaf"]


@pytest.mark.filterwarnings("ignore:.*(blank|no level)")
def test_a_model_of_format_version_1():
    model = load(Path(__file__).parents[1] / "stored" / "version-1" / "LogisticModelTree.json")
    X = pd.DataFrame(np.nan, range(4), model.feature_names_in_)
    assert set(stability_table(model, X, X, by_bin=True)["bin"][2:]) == {"(missing)"}


def test_bad_arguments():
    model, X, _ = fitted("pooled")
    with pytest.raises(ValueError, match="n_bins"):
        stability_table(model, X, X, n_bins=1)
    with pytest.raises(ValueError, match="'age' contains infinity"):
        stability_table(model, X, X.assign(age=np.inf))
    with pytest.raises(ValueError, match="year"):
        stability_table(model, X, X.drop(columns="year"))
    with pytest.raises(TypeError, match="takes an lrtc estimator"):
        stability_table(LogisticRegression(), X, X)


def test_a_random_split_of_a_small_table_shows_no_shift_but_a_real_one_does():
    X, y = lrtc.datasets.make_loans(260)
    model, rng = lrtc.LogisticModelTree().fit(X, y), np.random.default_rng(0)
    halves = (np.split(rng.permutation(260), [180]) for _ in range(20))
    lines = pd.concat([stability_table(model, X.iloc[a], X.iloc[b]) for a, b in halves])
    assert (lines["psi"] > 0.1).mean() > 0.2
    assert (lines["shift"] != "small").mean() < 0.04
    moved = stability_table(model, X[:180], X[180:].assign(age=lambda x: x["age"] + 12))
    assert moved.set_index("name")["shift"]["age"] == "large"
