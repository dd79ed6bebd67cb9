"""The review page and the notebook display."""

import base64
import copy
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from reading_cases import GROWN, HOSTILE, fitted, hostile_data
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from lrtc import LogisticModelTree, export_text, report, stability_table, validation_table
from lrtc._model.records import FoldRecord
from lrtc._plots.discrimination import DiscriminationCurves
from lrtc._plots.style import new_figure
from lrtc._validation.outcomes import score_rows
from lrtc._validation.tables import ClassTables
from lrtc.datasets import make_loans


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.rows, self.text = [], [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self.text += data
        if self.tags and self.tags[-1] in ("td", "th") and data.strip():
            self.rows[-1].append(data)

    def figures(self, name):
        return [float(cell) for cell in next(row for row in self.rows if row[0] == name)[1:]]


def page_of(folder, *arguments, **options):
    return Page(report(*arguments, folder / "page.html", **options).read_text(encoding="utf-8"))


def test_the_page_is_whole_in_itself_and_its_metrics_are_scikit_learns(tmp_path):
    model, X, y = fitted("default")
    weights, figures = np.arange(len(y)) % 4, plt.get_fignums()
    page = page_of(tmp_path, model, X, y, sample_weight=weights)
    assert all(link.startswith(("#", "data:image/svg+xml")) for link in page.links)
    assert page.tags.count("img") == 5
    assert all(rule in page.text for rule in model.leaf_table()["rule"])
    assert "Every leaf converged" in page.text
    assert plt.get_fignums() == figures
    labels, p = model.predict(X), model.predict_proba(X)[:, 1]
    for name, metric, answers in [
        ("accuracy", metrics.accuracy_score, labels),
        ("balanced accuracy", metrics.balanced_accuracy_score, labels),
        ("ROC AUC", metrics.roc_auc_score, p),
        ("log loss", metrics.log_loss, p),
        ("Brier score", metrics.brier_score_loss, p),
    ]:
        expected = metric(y, answers, sample_weight=weights)
        assert page.figures(name)[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.usefixtures("empty_pictures")
def test_class_weights_are_shown_beside_the_true_risk(tmp_path):
    model, X, y = fitted("class weights")
    plain = clone(model).set_params(class_weight=None).fit(X, y)
    answers = [model.predict_proba(X), plain.predict_proba(X), [np.bincount(y) / len(y)] * len(y)]
    expected = [metrics.log_loss(y, each) for each in answers]
    assert page_of(tmp_path, model, X, y).figures("log loss") == pytest.approx(expected, rel=1e-3)


@pytest.mark.usefixtures("empty_pictures")
def test_out_of_fold_predictions_are_scored_in_place_of_the_models(tmp_path):
    model, X, y = fitted("oblique regression")
    page = page_of(tmp_path, model, X, y, predictions=y + 2)
    assert page.figures("root mean squared error") == pytest.approx([2, y.std()], rel=1e-3)
    assert page.figures("all")[:3] == pytest.approx([len(y), 2, 2])
    assert "Cross-validated" in page.text
    with pytest.raises(ValueError, match="must have the shape"):
        page_of(tmp_path, model, X, y, predictions=y[1:])


@pytest.mark.usefixtures("empty_pictures")
def test_the_page_holds_the_tables_of_validation_and_stability(tmp_path):
    model, X, y = fitted("curves and weights")
    X_then, options = X.assign(hours=X["hours"] + 8), {"target": 0, "true_risk": True}
    page = page_of(tmp_path, model, X[:900], y[:900], X_then=X_then, target=0)
    line = validation_table(model, X[:900], y[:900], **options).iloc[0]
    names = ["rows", "events", "auc", "auc_lower", "auc_upper", "gini", "ks", "ks_cutoff", "brier"]
    assert page.figures("all") == pytest.approx(line[names].tolist(), abs=1e-3)
    first = [row[0] for row in page.rows].index("cut-off") + 1
    shown = np.array([row[:4] for row in page.rows[first : first + 10]], dtype=float)
    cutoffs = validation_table(model, X[:900], y[:900], cutoffs=10, **options)
    np.testing.assert_allclose(shown, cutoffs.iloc[:10, 2:6], atol=1e-3)
    psi = stability_table(model, X_then, X[:900], target=0).set_index("name")["psi"]
    shown = {
        row[1]: float(row[2]) for row in page.rows if row[-1] in ("yes", "no") and row[1] in psi
    }
    assert shown == pytest.approx(psi.to_dict(), abs=1e-3)
    assert re.search("Large shifts: .*hours", page.text)
    with pytest.raises(ValueError, match="X_then"):
        page_of(tmp_path, model, X, y, sample_weight_then=y)


def test_the_curves_are_those_of_the_rows():
    model, X, y = fitted("default")
    figure, p = new_figure((9, 3), on_screen=False), model.predict_proba(X)[:, 1]
    DiscriminationCurves({"1": ClassTables.of(score_rows(model, X, y, None), 1)}).fill(figure)
    roc, gains, decision = (ax.lines[0].get_xydata().T for ax in figure.axes)
    false, true, _ = metrics.roc_curve(y, p, drop_intermediate=False)
    np.testing.assert_allclose(roc, [false, true], atol=1e-12)
    np.testing.assert_allclose(gains, [np.average([false, true], 0, np.bincount(y)), true])
    for line, risk in zip(figure.axes[2].lines, (p, np.ones(len(y))), strict=False):
        expected = [np.mean((risk >= t) * np.where(y, 1, -t / (1 - t))) for t in decision[0]]
        np.testing.assert_allclose(line.get_ydata(), expected, atol=1e-12)


def test_one_held_out_row_is_enough(tmp_path):
    model, X, y = fitted("multiway")
    page = page_of(tmp_path, model, X[:1], y[:1])
    assert page.figures("accuracy")[0] == (model.predict(X[:1])[0] == y[0])


@pytest.mark.parametrize("name", ["default", "one leaf", "multiway", "regression"])
@pytest.mark.usefixtures("empty_pictures")
def test_training_rows_are_not_called_held_out(name, tmp_path):
    model, X, y = fitted(name)
    text = page_of(tmp_path, model, X[::-1], y[::-1]).text
    assert "Metrics on the training rows" in text
    assert "held-out" not in text.lower()
    assert "Held-out metrics" in page_of(tmp_path, model, X, y[::-1]).text


@pytest.mark.usefixtures("empty_pictures")
def test_an_odds_ratio_is_for_a_round_step(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "amount": rng.uniform(0, 100_000, 2000),
            "rate": rng.uniform(0, 0.01, 2000),
            "flag": rng.random(2000) < 0.05,
        }
    ).astype(float)
    y = X @ [3e-5, 200, 2] - 2.5 + rng.logistic(size=2000) > 0
    model = LogisticModelTree(max_depth=0, n_hinges=0).fit(X, y)
    rows = {row[0]: row for row in page_of(tmp_path, model, X, y).rows}
    steps = {"amount": (10_000, "10,000"), "rate": (0.001, "0.001"), "flag": (1, "one unit")}
    for name, (step, words) in steps.items():
        pair = pd.DataFrame({"amount": 5e4, "rate": 0.005, "flag": [0.0, 0.0]})
        pair.loc[1, name] += step
        expected = np.exp(np.diff(model.decision_function(pair)))[0]
        assert float(rows[name][3]) == pytest.approx(expected, rel=1e-3)
        assert rows[name][4] == f"{words} less"


@pytest.fixture(scope="module")
def plain_page(tmp_path_factory):
    return report(*fitted("default"), tmp_path_factory.mktemp("plain") / "plain.html").read_bytes()


@pytest.mark.parametrize(
    "style",
    ["dark_background", "ggplot", {"text.usetex": True, "svg.fonttype": "none", "font.size": 30}],
    ids=str,
)
def test_the_page_is_the_same_under_any_style_and_in_threads(style, plain_page, tmp_path):
    def written(name):
        return report(*fitted("default"), tmp_path / f"{name}.html").read_bytes()

    with plt.style.context(style), ThreadPoolExecutor(2) as pool:
        settings = dict(dict.items(plt.rcParams))
        assert [page == plain_page for page in pool.map(written, "ab")] == [True, True]
        assert dict(dict.items(plt.rcParams)) == settings


@pytest.mark.usefixtures("empty_pictures")
def test_unconverged_leaves_are_named(tmp_path):
    _, X, y = fitted("pooled")
    with pytest.warns(ConvergenceWarning):
        model = LogisticModelTree(max_depth=0, max_iter=1, alpha=1.0).fit(X, y)
    assert "These leaves did not converge: 0." in page_of(tmp_path, model, X, y).text


@pytest.mark.usefixtures("empty_pictures")
def test_cross_validation_is_named_only_if_it_chose_the_size(tmp_path):
    model, X, y = fitted("default")
    text = page_of(tmp_path, model, X[:300], y[:300]).text + export_text(model)
    assert not re.search(r"(?i)\bfolds?\b|cross-valid", text)
    model = clone(model).set_params(prune="cv").fit(X, y)
    sentence = r"Cross-validation chose a pruning multiplier of ([\d.]*\d)\.(?!\d)"
    chosen = re.search(sentence, page_of(tmp_path, model, X, y).text)
    assert float(chosen[1]) == model.prune_multiplier_


@pytest.mark.parametrize(("name", "is_joint"), [("pooled", True), ("independent", False)])
@pytest.mark.usefixtures("empty_pictures")
def test_leaves_that_were_fitted_together_have_one_line_of_convergence(name, is_joint, tmp_path):
    model, X, y = fitted(name)
    rows = page_of(tmp_path, model, X, y).rows
    leaves = [row[0] for row in rows if len(row) == 6 and row[-1] == "yes"]
    assert model.get_n_leaves() > 1
    assert leaves == (["all"] if is_joint else [str(leaf) for leaf in model.tree_.leaf_nodes])


def test_a_failure_leaves_the_old_page_whole(tmp_path):
    model, X, y = fitted("pooled")
    (tmp_path / "page.html").write_text("old")
    with pytest.raises(ValueError, match="y holds"):
        page_of(tmp_path, model, X, y + 5)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.fixture(scope="module")
def hostile_page(tmp_path_factory):
    X, y = hostile_data()
    model = LogisticModelTree(**GROWN | {"max_depth": 1}).fit(X, y)
    path = tmp_path_factory.mktemp("page") / "page.html"
    return report(model, X, y, path, title=HOSTILE[0], X_then=X[X[HOSTILE[0]] == HOSTILE[0]])


def test_names_stay_text(hostile_page):
    page = Page(hostile_page.read_text(encoding="utf-8"))
    assert "script" not in page.tags
    assert HOSTILE[0] in page.text
    for link in (link for link in page.links if link.startswith("data:")):
        picture = ElementTree.fromstring(base64.b64decode(link.split(",")[1]))
        assert not any(each.tag.endswith("script") for each in picture.iter())


def test_a_browser_shows_the_pictures_and_names(hostile_page, tmp_path):
    browser = shutil.which("chromium")
    if browser is None:
        pytest.skip("chromium is not installed")
    # The page allows no script, so another one frames it and looks inside.
    probe = hostile_page.with_name("probe.html")
    probe.write_text("""<iframe src="page.html" width="1000" onload="
        const page = this.contentDocument, shown = [...page.images].filter(i => i.naturalWidth);
        const fits = page.documentElement.scrollWidth <= 1000;
        document.title = [shown.length, fits, page.querySelector('h1').innerText].join(' ');
    "></iframe>""")
    options = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [browser, *options, *offline, f"--user-data-dir={tmp_path}", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert Page(dom).text.startswith(f"5 true {HOSTILE[0]}")


def test_a_notebook_shows_the_tree_of_a_fitted_model():
    model = fitted("multiway")[0]
    picture = re.compile('<img alt="MultiwayLogisticTree: .* src="data:image/svg')
    assert picture.search(model._repr_mimebundle_()["text/html"])
    assert picture.search(model._repr_html_())
    assert not picture.search(clone(model)._repr_mimebundle_()["text/html"])
    with config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]
        assert not hasattr(model, "_repr_html_")


@pytest.mark.usefixtures("empty_pictures")
def test_readers_say_how_the_training_rows_depend_on_each_other(tmp_path):
    model, X, y = fitted("one leaf")
    model = copy.deepcopy(model)
    model.folds_ = FoldRecord("key", ("<b>id",), redundancy=4.0)
    said = model.folds_.describe()
    assert export_text(model).splitlines()[1] == said
    assert page_of(tmp_path, model, X, y).text.count(said) == 2  # in the text and the settings
    with pytest.warns(UserWarning, match="intervals are too narrow"):
        model.leaf_inference(X, y)


@pytest.mark.parametrize("target", ["default", "current"])
@pytest.mark.usefixtures("empty_pictures")
def test_the_page_opens_with_true_sentences_on_what_matters(target, tmp_path):
    X, y = make_loans(4000)
    model = LogisticModelTree(max_depth=0).fit(X, y)
    page = page_of(tmp_path, model, X, y, target=target)
    importances = model.feature_importances_
    ranked = X.columns[np.argsort(-importances)[: np.count_nonzero(importances)]]
    lines = page.rows[1 : len(ranked) + 1]
    assert len(ranked) >= 5
    assert [row[0] for row in page.rows[: len(ranked) + 2]] == ["feature", *ranked, "metric"]
    value = "(?:at |for “)(.+?)”?"
    sentence = rf"The odds of {target} are (\S+) times as high {value} as {value}\.$"
    for name, _, action in lines:
        ratio, *values = re.search(sentence, action).groups()
        pair = X.iloc[[0, 0]].assign(**{name: pd.array(values).astype(X[name].dtype)})
        p = model.predict_proba(pair)[:, list(model.classes_).index(target)]
        assert float(ratio) == pytest.approx(p[0] / (1 - p[0]) * (1 - p[1]) / p[1], rel=0.05)
    trends = {name: action.split(".")[0] for name, _, action in lines}
    assert trends["age"] == "Rises and falls"
    assert trends["income (k)"] == ("Falls" if target == "default" else "Rises")
    other = "current" if target == "default" else "default"
    assert f"odds of {other}" not in page.text
    assert f"Odds are against {other}" in page.text
    assert f"observed share of {target}" in page.text


@pytest.mark.usefixtures("empty_pictures")
def test_the_odds_ratio_of_a_step_is_for_its_own_width(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": 100.0 * rng.integers(0, 1000, 3000)})
    y = 4 * (X["amount"] > 33_300) - 2 + rng.logistic(size=3000) > 0
    model = LogisticModelTree(max_depth=0).fit(X, y)
    steps = [row for row in page_of(tmp_path, model, X, y).rows if "low, when at high" in row]
    assert steps
    for *_, ratio, _, low, high, _ in steps:
        ends = pd.DataFrame({"amount": [float(low), float(high)]})
        expected = np.exp(np.diff(model.decision_function(ends)))[0]
        assert float(ratio) == pytest.approx(expected, rel=1e-3)
