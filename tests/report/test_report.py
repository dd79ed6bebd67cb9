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
    assert page.tags.count("img") == 4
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
    assert "fitted without it" in page.text
    with pytest.raises(ValueError, match="must have the shape"):
        page_of(tmp_path, model, X, y, predictions=y[1:])


@pytest.mark.usefixtures("empty_pictures")
def test_the_page_holds_the_tables_of_validation_and_stability(tmp_path):
    model, X, y = fitted("curves and weights")
    X_then, options = X.assign(hours=X["hours"] + 8), {"target": 0, "true_risk": True}
    page = page_of(tmp_path, model, X[:900], y[:900], X_then=X_then, target=0)
    line = validation_table(model, X[:900], y[:900], **options).iloc[0]
    names = [
        "rows",
        "predicted",
        "observed",
        "auc",
        "auc_lower",
        "auc_upper",
        "gini",
        "ks",
        "ks_cutoff",
    ]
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
    assert Page(dom).text.startswith(f"3 true {HOSTILE[0]}")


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
    assert page_of(tmp_path, model, X, y).text.count(said) == 1
    with pytest.warns(UserWarning, match="intervals are too narrow"):
        model.leaf_inference(X, y)


def rows_where(X, rule):
    """Apply a rule of the summary to a table, as a reader with a filter would."""
    chosen = np.ones(len(X), dtype=bool)
    for test in rule.split(" and "):
        [name] = [name for name in X if re.search(rf"(^| ){re.escape(name)} ", test)]
        x, (before, _, after) = X[name], test.partition(name + " ")
        after, or_missing = after.removesuffix(" or missing"), after.endswith("missing")
        if after == "is missing":
            holds = False
        elif x.dtype.kind not in "fi":
            levels = after.split(" ", 1)[1].strip("{}").split(", ")
            holds = x.isin(levels)
        else:
            holds = eval(f"x {after.replace('= ', '== ', after[0] == '=')}", {"x": x})
            holds &= x > float(before.split()[0]) if before else True
        chosen &= np.asarray(holds | x.isna() & or_missing)
    return chosen


def loans_for(kind):
    X, y = make_loans(5000)
    if kind == "three classes":
        y = y.where(X["age"] + 20 * X["late payments"] < 70, "closed")
    return X, y


@pytest.mark.parametrize(
    ("kind", "target"), [("two", "default"), ("two", "current"), ("three classes", None)]
)
@pytest.mark.usefixtures("empty_pictures")
def test_each_statement_of_the_summary_is_true_of_the_rows_that_it_names(kind, target, tmp_path):
    X, y = loans_for(kind)
    model = LogisticModelTree().fit(X[:3500], y[:3500])
    X, y, weights = X[3500:], y[3500:], 1 + np.arange(1500) % 2
    path = report(model, X, y, tmp_path / "page.html", sample_weight=weights, target=target)
    first = Page(path.read_text("utf-8").split('id="effects"')[0])
    assert not re.search("odds|logit|coefficients? of", first.text)

    def assert_true(share, rule, size, label):
        rows = rows_where(X, rule)
        assert weights[rows].sum() == int(size.replace(",", ""))
        observed = np.average(y[rows] == label, weights=weights[rows])
        assert float(share.strip("%<>")) == pytest.approx(100 * observed, abs=0.5)

    features = [row for row in first.rows if row[0] in X]
    assert [row[0] for row in features] == list(
        X.columns[np.argsort(-model.feature_importances_)[:5]]
    )
    for row in features:
        for cell in row[-2:]:
            assert_true(
                *re.fullmatch(r"(\S+) where (.+) \((\S+) rows\)", cell).groups(), target or row[1]
            )
    segments = [row for row in first.rows if row[0].isdigit()]
    assert len(segments) == min(model.get_n_leaves(), 6) > 1
    for _, rule, size, share, *_ in segments:
        label, _, share = share.rpartition(": ")
        assert_true(share, rule, size, target or label)
    if target:
        risk = model.predict_proba(X)[:, list(model.classes_).index(target)]
        top = risk > np.quantile(risk.repeat(weights), 0.9)
        shown = re.search(r"and (\S+)% in the \S+ that it rates highest", first.text)[1]
        assert float(shown) == pytest.approx(
            100 * np.average(y[top] == target, weights=weights[top]), abs=1
        )
