"""The pictures of effects, importances and changes, checked against predictions and the data."""

from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from reading_cases import GROWN, HOSTILE, MODELS, fitted, hostile_data, scores

import lrtc
from lrtc import LinearModelTree, LogisticModelTree, plot_effects, plot_importances
from lrtc.datasets import make_loans

pytestmark = pytest.mark.usefixtures("off_screen")


@cache
def loans(**options):
    X, y = make_loans(6000)
    return LogisticModelTree(**options).fit(X, y), X, y


def by_housing(**options):
    return loans(max_depth=1, split_features=("housing",), **options)


def lines_of(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def labels_of(ticks):
    return [tick.get_text() for tick in ticks]


def key_of(ax):
    return labels_of(ax.figure.legends[0].get_texts())


def varied(row, name, values):
    return pd.concat([row] * len(values), ignore_index=True).assign(**{name: values})


@pytest.mark.parametrize("name", ["age", "income (k)"])
@pytest.mark.parametrize(("target", "sign"), [(None, 1), ("current", -1)])
def test_a_curve_is_the_score_less_its_mean(name, target, sign):
    model, X, _ = loans(max_depth=0)
    [ax] = plot_effects(model, features=name, target=target)
    x, drawn = lines_of(ax)["base"].get_data()
    grid = np.linspace(x[0], x[-1], 500)
    mean = scores(model, varied(X[:1], name, X[name])).mean()
    expected = sign * (scores(model, varied(X[:1], name, [*grid, np.nan])) - mean)
    np.testing.assert_allclose(np.interp(grid, x, drawn), expected[:-1], atol=1e-8)
    assert ax.get_ylabel() == f"effect on log-odds of {target or 'default'}"
    if name != "age":
        assert labels_of(ax.get_xticklabels())[-1] == "missing"
        assert ax.collections[0].get_offsets()[0, 1] == pytest.approx(expected[-1])


def test_a_level_is_its_score_less_the_mean_beside_its_share():
    model, X, _ = loans(max_depth=0)
    [ax] = plot_effects(model, features="purpose")
    levels = labels_of(ax.get_yticklabels())
    mean = scores(model, varied(X[:1], "purpose", X["purpose"])).mean()
    expected = scores(model, varied(X[:1], "purpose", levels)) - mean
    assert levels[0] == "business"
    np.testing.assert_allclose(lines_of(ax)["base"].get_xdata(), expected, atol=1e-8)
    shares = [float(text.get_text()[:-1]) / 100 for text in ax.texts[:4]]
    assert shares == pytest.approx(X["purpose"].value_counts(normalize=True)[levels], abs=0.02)


@pytest.mark.parametrize(
    "options",
    [{"n_hinges": 0, "select_terms": False}, {"alpha": 1.0}],
    ids=["changes", "equations"],
)
def test_a_segment_has_the_line_of_its_own_rows_and_is_named_by_its_rule(options):
    model, X, _ = by_housing(**options)
    [ax] = plot_effects(model, features="debt (%)")
    for housing, rule in [("own", "housing = own"), ("rent", "housing in {rent, with family}")]:
        row = X[X["housing"] == housing][:1]
        leaf = model.apply(row)[0]
        line = lines_of(ax)[f"node {leaf}"]
        gaps = scores(model, varied(row, "debt (%)", line.get_xdata())) - line.get_ydata()
        assert np.ptp(gaps) < 1e-8
        [place] = [i for i, label in enumerate(key_of(ax)) if label.endswith(rule)]
        assert ax.figure.legends[0].legend_handles[place].get_color() == line.get_color()


@pytest.mark.parametrize("leaf_model", ["pooled", "constant"])
def test_splits_on_the_feature_itself_are_drawn_with_their_jumps(leaf_model):
    x = np.random.default_rng(0).uniform(0, 10, (600, 1))
    y = np.sin(x[:, 0]) + 3 * (x[:, 0] > 4)
    model = LinearModelTree(leaf_model=leaf_model, n_hinges=0, **GROWN).fit(x, y)
    lines = lines_of(plot_effects(model)[0])
    points = np.concatenate([line.get_xydata() for name, line in lines.items() if name != "base"])
    points = points[~np.isnan(points[:, 1])]
    assert len(np.unique(model.apply(points[:, :1]))) == model.get_n_leaves() > 2
    assert np.ptp(model.predict(points[:, :1]) - points[:, 1]) < 1e-8


def test_each_class_has_its_probability_for_a_typical_row_unless_one_is_chosen():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "kind": rng.choice(list("ppq"), 1500)})
    y = pd.cut(X["x"] + (X["kind"] == "q") + rng.normal(size=1500), 3, labels=list("abc"))
    model = LogisticModelTree(max_depth=0).fit(X, y)
    [ax] = plot_effects(model, features="x")
    x = lines_of(ax)["class 0"].get_xdata()
    drawn = np.column_stack([line.get_ydata() for line in lines_of(ax).values()])
    np.testing.assert_allclose(drawn, model.predict_proba(pd.DataFrame({"x": x, "kind": "p"})))
    assert key_of(ax)[:3] == list("abc")
    [line] = lines_of(plot_effects(model, features="x", target="c")[0]).values()
    np.testing.assert_allclose(line.get_ydata(), drawn[:, 2])


def test_the_response_scale_gives_each_segment_the_risk_of_its_own_typical_row():
    model, X, _ = by_housing()
    [ax] = plot_effects(model, features="debt (%)", scale="response")
    assert len(lines_of(ax)) == 2
    for line in lines_of(ax).values():
        typical = varied(X[:1], "debt (%)", line.get_xdata()).assign(purpose="car")
        typical = typical.assign(**X.drop(columns="debt (%)").median(numeric_only=True))
        risks = [model.predict_proba(typical.assign(housing=h))[:, 1] for h in ("own", "rent")]
        assert min(np.abs(each - line.get_ydata()).max() for each in risks) < 0.03
    with pytest.raises(ValueError, match="scale must be"):
        plot_effects(model, scale="log")


@pytest.mark.parametrize("shape", ["normal", "whole numbers", "far from zero"])
def test_the_density_is_a_histogram_of_the_training_rows(shape):
    z = np.random.default_rng(0).normal(size=3000)
    x = {"whole numbers": (9 * z).round(), "far from zero": z + 1e9}.get(shape, z)
    [ax] = plot_effects(LinearModelTree(max_depth=0).fit(x[:, None], z))
    bars = ax.containers[0][1:-1]
    starts, ends = np.transpose([(b.get_x(), b.get_x() + b.get_width()) for b in bars]) + 1e-6
    counts = np.array([((x > a) & (x <= b)).sum() for a, b in zip(starts, ends, strict=True)])
    heights = np.array([bar.get_height() for bar in bars])
    assert len(bars) > 8
    np.testing.assert_allclose(heights / heights.sum(), counts / counts.sum(), atol=0.003)


def test_amounts_get_a_logarithmic_axis_that_hides_no_move_of_the_curve():
    rng = np.random.default_rng(0)
    x = np.exp(1.5 * rng.normal(size=6000) + 7)
    y = np.log(x) + 3 * (x > np.quantile(x, 0.99)) + rng.logistic(size=6000) > 8
    model = LogisticModelTree(max_depth=0).fit(x[:, None], y)
    [ax] = plot_effects(model)
    left, right = ax.transLimits.transform(
        ax.transScale.transform(np.c_[np.quantile(x, [0.1, 0.9]), [0, 0]])
    )[:, 0]
    assert right - left > 0.25
    assert "logarithmic" in ax.get_xlabel()
    assert np.ptp(lines_of(ax)["base"].get_ydata()) == pytest.approx(
        np.ptp(scores(model, x[:, None]))
    )


def test_a_count_has_whole_numbers_on_its_axis():
    x = np.random.default_rng(0).integers(0, 4, (500, 1))
    [ax] = plot_effects(LinearModelTree().fit(x, x[:, 0] * 2.0))
    assert labels_of(ax.get_xticklabels()) == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("levels", "is_declared"),
    [
        (["Jan", "Feb", "Apr", "Sept", "Dec"], False),
        (["<5", "5-9", "10-19", "20+"], False),
        (["low", "middle", "high", "extreme"], True),
    ],
)
def test_levels_that_have_an_order_are_drawn_in_it(levels, is_declared, tmp_path):
    codes = np.arange(600) % len(levels)
    X = pd.DataFrame({"x": pd.Categorical.from_codes(codes, levels, ordered=is_declared)})
    lrtc.save(LinearModelTree(max_depth=0).fit(X, np.sin(3.0 * codes)), tmp_path / "model.json")
    [ax] = plot_effects(lrtc.load(tmp_path / "model.json"))
    assert labels_of(ax.get_yticklabels()) == levels


def test_the_dots_of_segments_lie_apart():
    model = by_housing(select_terms=False)[0]
    rows = [
        line.get_ydata() for line in lines_of(plot_effects(model, features="purpose")[0]).values()
    ]
    assert len(rows) > 1
    assert len(np.unique(rows)) == np.size(rows)


def test_text_tree_table_and_picture_give_a_level_the_same_number():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "sex": rng.choice(["f", "m", "m"], 3000)})
    X["job"] = np.where(X["x"] > 0, rng.choice(list("aabc"), 3000), rng.choice(list("abcc"), 3000))
    y = 2.0 * (X["sex"] == "m") * (X["x"] > 0) + (X["job"] == "b") + rng.normal(size=3000) / 5
    model = LinearModelTree(segments=[("x", 0)], split_features=[]).fit(X, y)
    text, table = (
        lrtc.export_text(model, precision=3),
        model.leaf_table().set_index(["leaf", "term"]),
    )
    words = labels_of(lrtc.plot_tree(model).texts)
    assert f"{words[words.index('if sex = m') - 1]}  * [sex = m]" in text
    sex, job = plot_effects(model, features=["sex", "job"])
    drawn = dict(
        zip(labels_of(sex.get_yticklabels()), lines_of(sex)["node 2"].get_xdata(), strict=True)
    )
    assert drawn == pytest.approx({"f": 0, "m": table["coefficient"][2, "sex = m"]})
    effect = lines_of(job)["base"].get_xdata()[0]
    assert table["coefficient"][:, "job = b"].tolist() == pytest.approx([effect] * 2)
    assert f"{effect:+.3g}  * [job = b]" in text


def test_special_values_stand_beside_the_curve():
    X, y = make_loans(3000)
    X.loc[np.flatnonzero(y == "default")[::4], "age"] = -999
    model = LogisticModelTree(max_depth=0).fit(X, y)
    [ax] = plot_effects(model, features="age")
    x, drawn = lines_of(ax)["base"].get_xydata()[0]
    expected = drawn + np.diff(scores(model, varied(X[:1], "age", [x, -999])))[0]
    assert ax.get_xlim()[0] > 0
    assert labels_of(ax.get_xticklabels())[-1] == "-999"
    assert ax.collections[0].get_offsets()[0, 1] == pytest.approx(expected)


def test_many_levels_and_many_leaves_are_drawn_in_brief():
    rng = np.random.default_rng(0)
    code, x = rng.integers(0, 60, 4000), rng.normal(size=4000)
    X, y = pd.DataFrame({"shop": code.astype(str), "x": x}), np.sin(code) * (1 + x)
    model = LinearModelTree(prune=None, max_leaf_nodes=120, alpha=1.0)
    shop, curve = plot_effects(model.fit(X, y), features=["shop", "x"])
    assert model.get_n_leaves() > 40
    assert len(shop.get_yticklabels()) == 15
    assert "45 levels not shown" in shop.get_xlabel()
    assert len(lines_of(curve)) == 31
    assert f"30 of {model.get_n_leaves()} segments" in curve.texts[-1].get_text()
    assert len(key_of(shop)) == 11
    assert not curve.patches  # the summary is too coarse for a histogram


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_has_its_features_strongest_first(name):
    model, X, _ = fitted(name)
    shares = pd.Series(model.feature_importances_, X.columns).sort_values(ascending=False)
    shares = shares[shares > 0]
    axes = plot_effects(model, max_features=4)
    assert [ax.get_title() for ax in axes] == list(shares.index[:4])
    ax = plot_importances(model)
    assert labels_of(ax.get_yticklabels()) == list(shares.index)
    assert [bar.get_width() for bar in ax.patches] == list(shares)


def test_the_weaker_features_share_one_bar():
    model = fitted("pooled")[0]
    ax = plot_importances(model, max_features=2)
    n_others = np.count_nonzero(model.feature_importances_) - 2
    assert labels_of(ax.get_yticklabels())[-1] == f"{n_others} other features"
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(1)


def test_a_model_without_features_says_so():
    model = LogisticModelTree().fit(np.ones((20, 2)), np.arange(20) % 2)
    said = "The model uses no feature."
    assert labels_of(plot_effects(model)[0].texts) == [said]
    assert plot_importances(model).get_title("left") == said
    assert not lines_of(plot_effects(model, features=0)[0])["base"].get_ydata().any()


def test_a_file_without_a_summary_is_drawn_without_density(estimator):
    folder = Path(__file__).parents[1] / "stored" / "version-1"
    axes = plot_effects(lrtc.load(folder / f"{type(estimator).__name__}.json"))
    assert all(lines_of(ax) for ax in axes)
    assert "share of training rows" not in key_of(axes[0])


def test_given_axes_get_a_panel_and_a_key_each():
    model = by_housing()[0]
    axes = plt.subplots(1, 2)[1]
    assert list(plot_effects(model, axes, features=["debt (%)", "age"])) == list(axes)
    assert any(
        "housing = own" in " ".join(text.split()) for text in labels_of(axes[0].get_legend().texts)
    )
    with pytest.raises(ValueError, match="ax must hold 2 Axes"):
        plot_effects(model, axes[0], features=["debt (%)", "age"])
    with pytest.raises(ValueError, match="not a column of X"):
        plot_effects(model, features="height")
    with pytest.raises(ValueError, match="target is 'late'"):
        plot_effects(model, target="late")


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text():
    X, y = hostile_data()
    model = LogisticModelTree(**GROWN | {"max_depth": 1}).fit(X, y)
    axes = plot_effects(model, features=HOSTILE, target=HOSTILE[1])
    ranking = plot_importances(model)
    for ax in (axes[0], ranking):
        ax.figure.draw_without_rendering()
        assert HOSTILE[1] in labels_of(ax.get_yticklabels())
    assert [ax.get_title() for ax in axes] == [*HOSTILE[:2], '_"quoted"\\nline']


@pytest.mark.parametrize(("target", "sign"), [(None, 1), ("current", -1)])
def test_the_boxes_of_the_tree_show_how_the_segments_differ(target, sign):
    model, X, _ = by_housing(n_hinges=0, select_terms=True)
    words = labels_of(lrtc.plot_tree(model, max_terms=9, target=target).texts)
    shown = [
        float(words[i - 1].replace("−", "-")) for i, w in enumerate(words) if w == "per 10 debt (%)"
    ]
    rows = X.groupby(model.apply(X)).head(1)
    slopes = [
        np.diff(scores(model, varied(rows[i : i + 1], "debt (%)", [20, 30])))[0] for i in (0, 1)
    ]
    assert len(shown) == 1  # debt matters for owners alone, and that is said once
    assert shown[0] == pytest.approx(sign * np.ptp(slopes), rel=0.01)
    assert f"adds to the log-odds of {target or 'default'}:" in words


def test_a_curve_is_one_column_of_coefficients_and_one_line_of_a_leaf():
    model, X, _ = loans(max_depth=0)
    ax = lrtc.plot_coefficients(model, max_terms=99)
    labels = labels_of(ax.get_xticklabels())
    [place] = [i for i, label in enumerate(labels) if label.startswith("age")]
    ends = [float(end) for end in labels[place].removeprefix("age, mean over ").split(" to ")]
    slope = np.diff(scores(model, varied(X[:1], "age", ends)))[0] / np.ptp(ends)
    spread = scores(model, varied(X[:1], "age", X["age"])).std()
    assert ends == pytest.approx(X["age"].quantile([0.02, 0.98]), abs=2)
    assert float(ax.texts[place].get_text().replace("−", "-")) == pytest.approx(slope, rel=0.01)
    assert abs(ax.images[0].get_array()[0, place]) == pytest.approx(spread, rel=0.05)
    words = labels_of(lrtc.plot_tree(model, max_terms=99).texts)
    assert [words[i - 1] for i, word in enumerate(words) if word == "in age"] == ["curve"]


def test_calibration_and_the_surface_show_the_target():
    model, X, y = loans(max_depth=0)
    usual, other = (
        lrtc.plot_calibration(model, X, y, target=target).lines[0].get_xydata()
        for target in (None, "current")
    )
    np.testing.assert_allclose(other, 1 - usual[::-1], atol=0.005)
    model = LogisticModelTree().fit(X[["age", "debt (%)"]], y)
    ax = lrtc.plot_decision_surface(model, X[["age", "debt (%)"]], resolution=3, target="current")
    middle = pd.DataFrame({"age": [np.mean(ax.get_xlim())], "debt (%)": np.mean(ax.get_ylim())})
    assert ax.images[0].get_array()[1, 1] == pytest.approx(model.predict_proba(middle)[0, 0])


def test_a_binned_number_is_a_step_curve_on_its_own_axis():
    model, X, _ = loans(binned=True, max_depth=0)
    [ax] = plot_effects(model, features=["age"])
    x, y = lines_of(ax)["base"].get_data()
    edges = model.encoding_.bins[X.columns.get_loc("age")].edges
    np.testing.assert_array_equal(x[1:-1], edges.repeat(2))
    middles = x.reshape(-1, 2).mean(axis=1)
    expected = scores(model, varied(X[:1], "age", middles))
    np.testing.assert_allclose(y - y[0], (expected - expected[0]).repeat(2), atol=1e-9)
    heights = np.array([bar.get_height() for bar in ax.patches])
    shares = np.bincount(edges.searchsorted(X["age"]))
    shares = shares.clip(max=3 * np.sort(shares)[-2])  # a towering bar is cut short
    np.testing.assert_allclose(heights / heights.max(), shares / shares.max(), atol=0.05)


def test_the_surface_of_a_binned_model_has_numeric_axes():
    model, X, _ = loans(binned=True, max_depth=0)
    ax = lrtc.plot_decision_surface(model, X, features=["age"], resolution=50)
    ages, chances = ax.lines[1].get_data()
    assert ages[0] < X["age"].min() < X["age"].max() < ages[-1]
    assert len(set(chances)) == len(model.encoding_.levels[X.columns.get_loc("age")])
