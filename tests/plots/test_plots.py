"""The pictures, checked by what is drawn and where."""

import itertools
import re
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from conftest import numeric_data, target_for
from matplotlib.patches import FancyBboxPatch
from reading_cases import GROWN, HOSTILE, fitted, hostile_data
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine, make_moons
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from lrtc import (
    LinearModelTree,
    LogisticModelTree,
    MultiwayLogisticTree,
    calibration_table,
    plot_calibration,
    plot_coefficients,
    plot_decision_surface,
    plot_tree,
)
from lrtc._plots import fonts
from lrtc._plots.tree import Slot, arrange
from lrtc.datasets import load_watermelon

pytestmark = pytest.mark.usefixtures("off_screen")


def boxes_of(ax):
    return [each.get_window_extent() for each in ax.patches if isinstance(each, FancyBboxPatch)]


def words_of(ax):
    return [text.get_text() for text in ax.texts]


def draw_all(model, X, y):
    axes = plt.subplots(2, 2, dpi=30)[1].ravel()
    drawn = [
        plot_tree(model, ax=axes[0]),
        plot_coefficients(model, ax=axes[1]),
        plot_calibration(model, X, y, ax=axes[2]),
        plot_decision_surface(model, X, y, ax=axes[3], resolution=20),
    ]
    axes[0].figure.draw_without_rendering()
    assert drawn == list(axes)
    assert all(ax.has_data() for ax in axes)
    return axes


def tree_with(n_leaves):
    X, y = fitted("pooled")[1:]
    model = LogisticModelTree(
        criterion="gini", prune=None, max_leaf_nodes=n_leaves, min_samples_leaf=2, max_depth=None
    )
    assert model.fit(X, y).get_n_leaves() == n_leaves
    return model


@pytest.mark.parametrize(("orientation", "size"), [("auto", None), ("down", (40, 12))])
def test_nothing_overlaps_at_thirty_leaves(orientation, size):
    ax = size and plt.subplots(figsize=size)[1]
    ax = plot_tree(tree_with(30), ax, orientation=orientation)
    ax.figure.draw_without_rendering()
    boxes = boxes_of(ax)
    assert len(boxes) == 59
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    corners = np.array([box.extents for box in boxes])
    for text in ax.texts:
        x0, y0, x1, y1 = text.get_window_extent().extents
        touched = corners[(corners[:, :2] < [x1, y1]).all(1) & (corners[:, 2:] > [x0, y0]).all(1)]
        assert all((box[:2] <= [x0, y0]).all() and (box[2:] >= [x1, y1]).all() for box in touched)


@pytest.mark.parametrize("seed", range(20))
def test_the_layout_keeps_each_level_in_order_and_apart(seed):
    rng = np.random.default_rng(seed)

    def grow(depth):
        n_children = rng.choice([0, 2, 2, 4]) if depth < 5 else 0
        return Slot(rng.uniform(1, 50), [grow(depth + 1) for _ in range(n_children)])

    level = [Slot(1, [grow(1), grow(1)])]
    arrange(level[0], gap=2)
    while level := [child for slot in level for child in slot.children]:
        for left, right in itertools.pairwise(level):
            assert right.position - left.position >= (left.breadth + right.breadth) / 2 + 2 - 1e-9


def test_a_large_tree_is_cut_at_a_depth():
    model = tree_with(60)
    ax = plot_tree(model, max_terms=0)
    assert 16 < len(boxes_of(ax)) < 64
    assert "splits further" in words_of(ax)
    assert len(boxes_of(plot_tree(model, max_depth=1))) == 3


def test_a_leaf_shows_its_strongest_coefficient():
    model = LogisticModelTree(max_depth=0, n_hinges=0).fit(*fitted("one leaf")[1:])
    table = model.leaf_table()
    strongest = table.loc[table["standardised"].abs().idxmax()]
    words = words_of(plot_tree(model, max_terms=1))
    figure = words[words.index(f"per {strongest['term']}") - 1].replace("−", "-")
    assert float(figure) == pytest.approx(strongest["coefficient"], rel=0.01)


def test_a_multiway_node_has_a_box_per_level_up_to_a_limit():
    X, y = load_watermelon("en")
    words = words_of(plot_tree(MultiwayLogisticTree().fit(X.iloc[:, :6], y)))
    assert {"clear", "blurry", "slightly blurry", "light", "no rows"} <= set(words)
    X = pd.DataFrame({"code": (np.arange(1000) // 10).astype(str)})
    model = MultiwayLogisticTree().fit(X, np.arange(1000) // 10 % 2)
    assert "70 smaller branches" in words_of(plot_tree(model))


def mean_slopes(model, label):
    """Each leaf's, from the pieces of the curve that a column's label names."""
    feature, ends = label.split(", mean over ")
    pieces = model.leaf_table().dropna(subset="low")
    pieces = pieces[pieces["feature"] == feature]
    first, last = map(float, ends.split(" to "))
    covered = pieces["high"].clip(first, last) - pieces["low"].clip(first, last)
    return (pieces["coefficient"] * covered).groupby(pieces["leaf"]).sum() / (last - first)


@pytest.mark.parametrize("name", ["pooled", "split on levels", "regression"])
def test_the_grid_holds_the_coefficients_of_the_leaf_table(name):
    model = fitted(name)[0]
    ax = plot_coefficients(model, max_terms=5)
    leaves = [int(label.get_text().split()[1][:-1]) for label in ax.get_yticklabels()]
    terms = [label.get_text() for label in ax.get_xticklabels()]
    table = model.leaf_table().pivot(index="leaf", columns="term", values="coefficient").fillna(0)
    for term in (term for term in terms if ", mean over " in term):
        table[term] = mean_slopes(model, term)
    for term in terms:
        if joined := re.fullmatch(r"(\w+) in \{(.+)\}", term):
            levels = table[[f"{joined[1]} = {level}" for level in joined[2].split(", ")]]
            table[term] = levels.T.apply(lambda own: own[own.abs().idxmax()])  # 0 if out of reach
    shown = [float(word.replace("−", "-").replace("·", "0")) for word in words_of(ax)]
    np.testing.assert_allclose(shown, table.loc[leaves, terms].to_numpy().ravel(), rtol=0.01)


def test_a_cells_colour_is_its_effect_among_the_leafs_own_rows():
    model, X, y = fitted("split on levels")
    model = clone(model).set_params(n_hinges=0, select_terms=False).fit(X, y)
    ax = plot_coefficients(model, max_terms=99)
    terms = [label.get_text() for label in ax.get_xticklabels()]
    table = model.leaf_table().set_index(["leaf", "term"])["coefficient"]
    for label, shades in zip(ax.get_yticklabels(), ax.images[0].get_array(), strict=True):
        leaf = int(label.get_text().split()[1][:-1])
        rows = X[model.apply(X) == leaf]
        for term, values in [("year", rows["year"]), ("region = north", rows["region"] == "north")]:
            expected = table.get((leaf, term), 0) * values.std(ddof=0)
            assert shades[terms.index(term)] == pytest.approx(expected, abs=1e-9)


def test_a_small_leaf_does_not_set_the_colour_scale():
    x = np.random.default_rng(0).normal(size=2000)
    is_rare = np.arange(2000) < 60
    model = LinearModelTree(max_depth=1, prune=None, split_features=[0])
    model.fit(np.column_stack([is_rare, x]), np.where(is_rare, 50 * x + 100, x))
    assert plot_coefficients(model).images[0].get_clim() == pytest.approx((-1, 1), abs=0.1)


@pytest.mark.parametrize(
    ("labels", "name", "shown"),
    [
        (["0", "1"], "default", "default = 1"),
        ([0, 1], "default", "default = 1"),
        ([False, True], "default", "default = True"),
        (["0", "1"], None, "class 1"),
        (["paid", "late"], "default", "paid"),
    ],
)
def test_a_label_that_is_a_figure_comes_with_the_targets_name(labels, name, shown):
    model = LogisticModelTree(max_depth=0)
    X, y = numeric_data(model)
    y = pd.Series(np.take(labels, y), name=name)
    tree, grid, calibration, surface = draw_all(model.fit(X, y), X, y)
    assert any(f"{shown}: " in words for words in words_of(tree))
    assert grid.get_title().startswith(f"Log-odds of {shown}:")
    for ax in (calibration, surface):
        assert shown in [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_surface_is_the_prediction_on_the_chosen_features():
    model = LinearModelTree(**GROWN)
    X, y = numeric_data(model, n_rows=301)
    [image] = plot_decision_surface(model.fit(X, y), X, features=[1, 0], resolution=5).images
    left, right, bottom, top = image.get_extent()
    across, up = np.meshgrid(np.linspace(left, right, 11)[1::2], np.linspace(bottom, top, 11)[1::2])
    rows = np.tile(np.median(X, axis=0), (25, 1))
    rows[:, 1], rows[:, 0] = across.ravel(), up.ravel()
    np.testing.assert_allclose(image.get_array().ravel(), model.predict(rows))


def test_special_values_do_not_stretch_an_axis():
    model, X, y = fitted("codes")
    draw_all(model, X, y)
    ax = plot_decision_surface(model, X, y, features=["income", "debt"], resolution=5)
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 5


def test_wide_data_is_drawn_on_its_principal_components():
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = LinearModelTree(max_depth=0, clip=False, n_hinges=0).fit(X, y)
    ax = plot_decision_surface(model, X, y, resolution=2)
    pca = make_pipeline(StandardScaler(), PCA(2)).fit(X)
    points = np.abs(ax.collections[-1].get_offsets())
    np.testing.assert_allclose(np.sort(points, 0), np.sort(np.abs(pca.transform(X)), 0), atol=1e-4)
    assert "36.2% of variance" in ax.get_xlabel()
    corners = pca.inverse_transform([[1, 0], [0, 0]])
    slope = np.diff(model.predict(pd.DataFrame(corners, columns=X.columns)))[0]
    drawn = np.diff(ax.images[0].get_array()[0])[0] / (np.ptp(ax.get_xlim()) / 2)
    assert abs(drawn) == pytest.approx(abs(slope), rel=1e-3)


def test_other_classifiers_are_drawn_beside_ours():
    X, y = make_moons(200, noise=0.2, random_state=0)
    model, svm = LogisticModelTree().fit(X, y), LinearSVC().fit(X, y)
    ours, theirs = plot_decision_surface(model, X, y, others={"SVM": svm}, resolution=20)
    assert (theirs.get_title(), theirs.get_xlim()) == ("SVM", ours.get_xlim())
    assert len(np.unique(theirs.images[0].get_array().reshape(-1, 3), axis=0)) == 2
    with pytest.raises(ValueError, match="ax must hold 2 Axes"):
        plot_decision_surface(model, X, others=[svm], ax=ours, resolution=2)
    with pytest.raises(ValueError, match="fitted to the same target"):
        plot_decision_surface(model, X, others=[LinearSVC().fit(X, y + 1)], resolution=2)
    with pytest.raises(ValueError, match="two different ones"):
        plot_decision_surface(model, X, features=[0, 0])


def test_the_calibration_curve_is_the_table():
    model, X, y = fitted("pooled")
    curve = plot_calibration(model, X, y).lines[0].get_xydata()
    np.testing.assert_allclose(curve, calibration_table(model, X, y)[["predicted", "observed"]])


@pytest.mark.parametrize("columns", [["age"], ["region", "owner"]], ids=["one column", "levels"])
def test_every_estimator_is_drawn_on_narrow_data(estimator, columns):
    X = fitted("pooled")[1][:150]
    y = target_for(estimator, 2 * X["age"] + 3 * (X["owner"] == "yes"))
    axes = draw_all(estimator.set_params(max_depth=1).fit(X[columns], y), X[columns], y)
    assert axes[3].get_xlabel() == columns[0]


def test_a_wide_sparse_model_of_many_classes_is_drawn_in_brief():
    X = sparse.random(400, 2000, density=0.01, format="csr", random_state=0)
    y = np.arange(400) % 40
    axes = draw_all(LogisticModelTree(max_depth=0).fit(X, y), X, y)
    assert len(axes[1].texts) <= 100
    assert len(axes[2].lines) == 11


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text():
    X, y = hostile_data()
    axes = draw_all(LogisticModelTree(**GROWN | {"max_depth": 1, "n_hinges": 0}).fit(X, y), X, y)
    assert HOSTILE[1] in [label.get_text() for label in axes[1].get_xticklabels()]
    legend = [text.get_text() for text in axes[2].get_legend().get_texts()]
    assert {HOSTILE[1], '_"quoted"\\nline'} <= set(legend)


def test_chinese_needs_no_set_up():
    if not any(fonts._cjk_families()):
        pytest.skip("no CJK font is installed")
    X, y = load_watermelon()
    X = X[["纹理", "密度"]]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # matplotlib warns of each glyph that it lacks
        axes = draw_all(LogisticModelTree(prune=None, min_samples_leaf=3).fit(X, y), X, y)
    assert axes[3].get_xlabel() == "纹理"


def test_without_a_cjk_font_one_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr(fonts, "_CJK_FAMILIES", ())
    model = MultiwayLogisticTree().fit(*load_watermelon())
    with pytest.warns(UserWarning, match="fonts-noto-cjk") as caught:
        plot_tree(model).figure.draw_without_rendering()
    assert sum(each.category is UserWarning for each in caught) == 1
