"""Each subcommand gives what the library gives, and fails in one line."""

import csv
import gc
import io
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_cases import customers, read, run_fixture  # noqa: F401
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict

import lrtc
from lrtc._cli.columns.column import FileColumn
from lrtc._cli.folds import FoldPlan
from lrtc._explain import top_reasons

TABLE = customers(150)
X, Y = TABLE.drop(columns="churn"), TABLE["churn"]


@pytest.fixture
def model(run):
    """A model saved from Python as model.json, beside its table in data.csv."""
    TABLE.to_csv("data.csv", index=False)
    model = lrtc.LogisticModelTree().fit(X, Y)
    lrtc.save(model, "model.json")
    return model


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("lrtc._cli.files.text_files._BLOCK_CHARACTERS", (5_000, 5_000))


def printed(result, name):
    return float(re.search(rf"Held out.*{name} ([\d.]+)", result.out)[1])


def test_fit_gives_the_librarys_tree_and_score(run, model):
    result = run("fit", "data.csv", "-o", "new.json")
    assert (result.status, result.err) == (0, "")
    assert lrtc.export_text(model).strip() in result.out
    np.testing.assert_array_equal(lrtc.load("new.json").predict_proba(X), model.predict_proba(X))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    held = cross_val_predict(model, X, Y, cv=folds, method="predict_proba")
    assert printed(result, "log loss") == pytest.approx(log_loss(Y, held), abs=6e-4)
    accuracy = accuracy_score(Y, model.classes_[held.argmax(axis=1)])
    assert printed(result, "accuracy") == pytest.approx(accuracy, abs=6e-4)


def test_a_quantity_gets_a_regression_tree(run, model):
    result = run("fit", "data.csv", "--target", "income", "-o", "new.json")
    features, income = TABLE.drop(columns="income"), TABLE["income"]
    folds = KFold(5, shuffle=True, random_state=0)
    held = cross_val_predict(lrtc.LinearModelTree(), features, income, cv=folds)
    assert printed(result, "RMSE") == pytest.approx(np.mean((held - income) ** 2) ** 0.5, rel=1e-4)
    table = run("predict", "new.json", "data.csv", "--reasons", "2").table()
    np.testing.assert_array_equal(table["prediction"], lrtc.load("new.json").predict(features))
    reasons = top_reasons(lrtc.load("new.json"), features, 1, None)
    largest = np.fmax(np.abs(reasons.effects_for), np.abs(reasons.effects_against))[:, 0]
    np.testing.assert_allclose(table["effect_1"].abs().fillna(0), largest)


def test_watermelon_gives_the_textbook_tree(run):
    table = pd.concat(lrtc.datasets.load_watermelon(), axis=1).set_axis(range(1, 18))
    table.to_csv("melons.csv", index_label="编号", encoding="gbk")
    result = run("fit", "melons.csv", "--tree", "multiway", "-o", "melons.json")
    assert re.search("编号 +left out", result.out)
    assert "密度 <= 0.3815" in result.out
    assert lrtc.load("melons.json").get_n_leaves() == 5
    run("predict", "melons.json", "melons.csv", "-o", "out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == table["好瓜"].tolist()


def test_a_class_that_some_folds_lack(run):
    TABLE.assign(churn=["maybe", *Y[1:]]).to_csv("data.csv", index=False)
    result = run("fit", "data.csv", "--max-depth", "0")
    assert "3 classes" in result.out
    assert printed(result, "log loss") > -np.log(1e-6) / 150
    assert printed(result, "accuracy") > 0.65


def test_parameters_reach_the_tree(run, model):
    options = ["--max-depth", "2", "--prune", "none", "--alpha", "0.5", "--no-score"]
    result = run("fit", "data.csv", "--tree", "oblique", "-o", "new.json", *options)
    saved = lrtc.load("new.json")
    assert isinstance(saved, lrtc.ObliqueLogisticTree)
    assert (saved.get_depth(), saved.prune, saved.alpha) == (2, None, 0.5)
    assert "Held out" not in result.out


@pytest.mark.parametrize(
    ("options", "prune", "uses_folds"),
    [
        ("", "auto", False),
        ("--prune auto", "auto", False),
        ("--prune auto --group who", "auto", False),
        ("--prune auto --time day", "auto", True),
        ("--prune cv", "cv", True),
    ],
)
def test_folds_choose_the_size_only_if_asked_or_by_time(run, options, prune, uses_folds):
    TABLE.assign(day=np.arange(150) % 30, who=np.arange(150) % 25).to_csv("data.csv", index=False)
    run("fit", "data.csv", "--target=churn", "--no-score", "-o", "model.json", *options.split())
    saved = lrtc.load("model.json")
    assert (saved.prune, saved.cv, not saved.cv_results_.empty) == (prune, 5, uses_folds)


@pytest.mark.parametrize("options", ["--time=day", "--group=who", "--time=day --group=who"])
def test_pruning_and_score_respect_time_and_groups(run, monkeypatch, options):
    rng = np.random.default_rng(0)
    table = TABLE.assign(day=rng.integers(30, size=150), who=rng.integers(25, size=150))
    table.to_csv("data.csv", index=False)
    fits, fit = [], lrtc.LogisticModelTree.fit

    def spy(self, X, y, sample_weight, groups):
        fits.append((table.loc[X.index], self.cv, groups))
        return fit(self, X, y, groups=groups)

    def assert_respected(rows, splits):
        assert len(splits) > 1
        for train, test in splits:
            train, test = rows.iloc[train], rows.iloc[test]
            assert "time" not in options or train["day"].max() < test["day"].min()
            assert "group" not in options or not set(train["who"]) & set(test["who"])

    monkeypatch.setattr(lrtc.LogisticModelTree, "fit", spy)
    arguments = ["--target=churn", *options.split()]
    assert run("fit", "data.csv", "-o", "new.json", *arguments).status == 0
    splits = FoldPlan(read("data.csv", *arguments)).splits()
    assert_respected(table, splits)
    assert [rows.index.tolist() for rows, *_ in fits[1:]] == [list(each) for each, _ in splits]
    for rows, cv, groups in fits:
        if "time" in options:
            assert_respected(rows, cv)
        else:
            np.testing.assert_array_equal(pd.factorize(groups)[0], pd.factorize(rows["who"])[0])


def test_predict_matches_columns_by_name_and_keeps_their_kinds(run, model):
    rows = X[X["branch"] != "120"]  # alone, 7 and 007 could pass for one number
    other = rows.assign(extra="x", city=rows["city"].str.upper()).rename(columns=str.title)
    other.iloc[:, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    result = run("predict", "model.json", "new.csv", "--keep", "branch")
    table = result.table()
    assert list(table) == ["Branch", "prediction", "probability_no", "probability_yes"]
    assert table["prediction"].tolist() == model.predict(rows).tolist()
    np.testing.assert_array_equal(table.iloc[:, 2:], model.predict_proba(rows))
    assert [row[0] for row in csv.reader(io.StringIO(result.out))][1:] == rows["branch"].tolist()


def test_predict_reads_what_python_can_train_on(run):
    frame = X.assign(
        owner=X["age"] > 40,
        grade=pd.Categorical(np.arange(150) % 3),
        flag=pd.Categorical(X["rate"] > 0.5),
        region=np.where(X["age"] > 60, "NA", "EU"),
        name=[f"n{i}" for i in range(150)],
    )
    model = lrtc.LogisticModelTree().fit(frame, Y == "yes")
    lrtc.save(model, "model.json")
    frame.drop(columns="name").astype({"grade": float}).to_csv("new.csv", index=False)
    frame.to_parquet("new.parquet")
    for name in ("new.csv", "new.parquet"):
        result = run("predict", "model.json", name)
        np.testing.assert_array_equal(result.table().iloc[:, 1:], model.predict_proba(frame))
        assert not result.err


def test_predict_with_a_model_that_has_no_names(run):
    numbers = X[["age", "income"]]
    model = lrtc.LogisticModelTree().fit(numbers.to_numpy(), Y)
    lrtc.save(model, "model.json")
    numbers.to_csv("new.csv", index=False)
    table = run("predict", "model.json", "new.csv").table()
    np.testing.assert_array_equal(table.iloc[:, 1:], model.predict_proba(numbers.to_numpy()))
    X.to_csv("new.csv", index=False)
    run("predict", "model.json", "new.csv").assert_refused("without column names")


def test_predict_reads_full_width_cells_and_scores_no_units(run, model):
    rows = X[:20].assign(city=X["city"].str.replace("N", "Ｎ"), age=X["age"].map("{} y".format))
    rows.to_csv("new.csv", index=False)
    header, body = Path("new.csv").read_text("utf-8").split("\n", 1)
    Path("new.csv").write_text(f"{header}\nyears,EUR,,,\n{body}", "utf-8")
    run("predict", "model.json", "new.csv").assert_refused("--header-row 1 --skip-rows 2")
    result = run("predict", "model.json", "new.csv", "--header-row=1", "--skip-rows=2", "--unit=y")
    np.testing.assert_array_equal(result.table().iloc[:, 1:], model.predict_proba(X[:20]))


def test_an_unseen_level_is_scored_and_named(run, model):
    rows = X[:1].assign(city="Oslo")
    rows.to_csv("new.csv", index=False)
    result = run("predict", "model.json", "new.csv")
    np.testing.assert_array_equal(result.table().iloc[:, 1:], model.predict_proba(rows))
    assert "'Oslo' in row 2" in result.err


def test_reasons_are_the_largest_contributions(run, model):
    table = run("predict", "model.json", "data.csv", "--reasons-for", "yes").table()
    values = model.contributions(X).values
    some = values.max(axis=1) > 0
    assert table["reason_1"][some].tolist() == X.columns[values.argmax(axis=1)][some].tolist()
    np.testing.assert_allclose(table["effect_1"][some], values.max(axis=1)[some])
    assert table["reason_1"][~some].isna().all()


@pytest.mark.parametrize("name", ["out.tsv", "out.parquet"])
def test_a_file_of_many_batches_stays_in_order(run, model, small_blocks, name):
    rows = customers(1_000, seed=1).drop(columns="churn")
    rows.to_csv("new.csv", index=False)
    assert run("predict", "model.json", "new.csv", "-o", name).status == 0
    table = pd.read_csv(name, sep="\t") if name == "out.tsv" else pd.read_parquet(name)
    np.testing.assert_allclose(table.iloc[:, 1:], model.predict_proba(rows), atol=1e-14)


def test_a_late_mistake_leaves_no_half_output(run, model, small_blocks):
    body = "age,income,rate,branch,city\n" + "40,30000.5,0.5,007,New York\n" * 1_000
    Path("new.csv").write_text(body + "forty,1.5,0.5,7,New York\n")
    Path("out.csv").write_text("old")
    before = set(Path().iterdir())
    result = run("predict", "model.json", "new.csv", "-o", "out.csv")
    result.assert_refused("'age'", "'forty' in row 1002")
    assert Path("out.csv").read_text() == "old"
    assert set(Path().iterdir()) == before
    assert run("predict", "model.json", "new.csv").out == ""


def test_output_text_cannot_become_a_formula(run):
    table = pd.DataFrame({"=x": np.arange(40) / 7, "@note": [" =1+1", "-2.5"] * 20})
    table.assign(y=["+cmd|x"] * 20 + ["-1+2"] * 20).to_csv("data.csv", index=False)
    run("fit", "data.csv", "-o", "model.json")
    out = run("predict", "model.json", "data.csv", "--reasons=1", "--keep=@note").out
    header, first, second, *_, last = csv.reader(io.StringIO(out))
    assert (header[0], first[0], second[0]) == ("'@note", "' =1+1", "-2.5")
    assert (first[1], last[1], first[4]) == ("'+cmd|x", "'-1+2", "'=x")


def test_fit_writes_a_picture_and_a_report(run, model):
    result = run("fit", "data.csv", "--plot", "tree.png", "--report", "report.html")
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")
    page = Path("report.html").read_text(encoding="utf-8")
    reported = float(re.search(r"(?is)log loss.*?>([\d.]+)<", page)[1])
    assert reported == pytest.approx(printed(result, "log loss"), abs=1e-3)


def test_a_failed_report_leaves_no_model(run, model, monkeypatch):
    def fail(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(lrtc, "report", fail)
    run("fit", "data.csv", "-o", "new.json", "--report", "r.html").assert_refused("No space")
    assert {path.name for path in Path().iterdir()} == {"data.csv", "model.json"}


def test_show(run, model):
    assert run("show", "model.json").out.strip() == lrtc.export_text(model).strip()
    run("show", "model.json", "-o", "tree.svg")
    assert "<svg" in Path("tree.svg").read_text(encoding="utf-8")


def test_show_takes_a_form_and_a_class(run, model):
    shown = run("show", "model.json", "--form", "full", "--odds-of", "no").out
    assert shown.strip() == lrtc.export_text(model, form="full", target="no").strip()
    assert "log-odds of no" in shown
    run("show", "model.json", "--odds-of", "maybe").assert_refused("--odds-of", "'no'")


@pytest.mark.parametrize("picture", ["effects", "importances"])
def test_show_and_fit_draw_other_pictures(run, model, picture, monkeypatch):
    real, targets = getattr(lrtc, f"plot_{picture}"), []

    def plot(model, target, **options):
        targets.append(target)
        return real(model, target=target, **options)

    monkeypatch.setattr(lrtc, f"plot_{picture}", plot)
    options = "--picture", picture, "--odds-of", "no"
    run("show", "model.json", "-o", "shown.svg", *options)
    run(
        "fit",
        "data.csv",
        "--no-score",
        "--plot",
        "fitted.svg",
        "--report",
        "r.html",
        "--resamples",
        4,
        *options,
    )
    assert targets == ["no", "no"]
    assert all("<svg" in Path(name).read_text("utf-8") for name in ("shown.svg", "fitted.svg"))
    assert "log-odds of no" in Path("r.html").read_text("utf-8")
    run("show", "model.json", *options).assert_refused("--picture needs -o")
    run("fit", "data.csv", *options).assert_refused("--picture needs --plot")


def test_fit_takes_the_class_and_the_options_for_terms(run, model):
    options = "--n-hinges", "auto", "--select-terms", "true", "--max-coefficients", "50"
    result = run("fit", "data.csv", "--no-score", "--odds-of", "no", "-o", "new.json", *options)
    assert "log-odds of no" in result.out
    new = lrtc.load("new.json")
    assert (new.n_hinges, new.select_terms, new.max_coefficients) == ("auto", True, 50)
    run("fit", "data.csv", "--target", "city", "--odds-of", "no").assert_refused("the classes are")
    run("fit", "data.csv", "--target", "income", "--odds-of", "no").assert_refused("a quantity")


def test_exported_sql_runs(run, model):
    pytest.importorskip("sqlglot")
    query = run("export", "model.json", "--table", "people", "--dialect", "sqlite").out
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("people", database)
        scored = pd.read_sql(query, database)
    assert model.predict(X).tolist() in [column.tolist() for _, column in scored.items()]


def test_exported_onnx_is_the_librarys(run, model):
    onnx = pytest.importorskip("onnx")
    assert run("export", "model.json", "-o", "model.onnx").status == 0
    assert onnx.load("model.onnx") == lrtc.to_onnx(model)


def test_compare_agrees_with_fit(run, model):
    out = run("compare", "data.csv").out
    rows = {name: rest for name, *rest in (re.split("  +", x.strip()) for x in out.splitlines())}
    for name in ["oblique tree", "information-gain tree", "logistic regression", "CART"]:
        assert 0.55 < float(rows[name][0]) <= 1
    assert float(rows["logistic model tree"][1]) == printed(run("fit", "data.csv"), "log loss")
    assert "ridge regression" in run("compare", "data.csv", "--target", "income").out


def test_demo_needs_no_file(run):
    assert printed(run("demo"), "accuracy") > 0.75
    assert Path("lrtc-demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "COMMAND"),
        ("fit absent.csv", "absent.csv"),
        ("fit *.parquet", "no CSV or Parquet files"),
        ("fit data.csv --tree oak", "oak"),
        ("fit data.csv --target nope", "'nope'"),
        ("fit data.csv --max-depth deep", "'deep'"),
        ("fit data.csv --tree multiway --alpha 1", "--alpha"),
        ("fit data.csv --tree linear", "'churn'"),
        ("fit data.csv --tree logistic --target income", "--tree linear"),
        ("fit data.csv --target churn --drop churn", "'churn'"),
        ("fit data.csv --time city", "as a date"),
        ("fit data.csv --group rate", "row 6"),
        ("fit data.csv --encoding klingon", "klingon"),
        ("fit data.csv -o nowhere/model.json", "folder"),
        ("fit data.csv -o data.csv", "input"),
        ("fit data.csv -o other.csv", ".json"),
        ("fit data.csv --plot data.csv", "input"),
        ("predict model.json data.csv -o ./data.csv", "input"),
        ("predict model.json data.csv -o model.json", "input"),
        ("predict model.json data.csv --header-row 0", "lacks 'age'"),
        ("predict model.json data.csv --reasons-for maybe", "'maybe'"),
        ("predict data.csv model.json", "Cannot load data.csv"),
        ("show absent.json", "absent.json"),
        ("show model.json -o model.json", "input"),
        ("export model.json --format onnx", "-o"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, model, command, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run(*command.split()).assert_refused(words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_link_to_an_input_is_an_input(run, model):
    Path("link.csv").hardlink_to("data.csv")
    run("predict", "model.json", "data.csv", "-o", "link.csv").assert_refused("input")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "lrtc", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert not re.search("numpy|pandas|sklearn|pyarrow", result.stderr)


@pytest.mark.parametrize(
    ("order", "said"),
    [("copies", "no copy"), ("shuffled", "other units"), ("", "runs")],
)
def test_the_held_out_score_is_not_flattered_by_rows_of_the_same_people(run, order, said):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    table = people.assign(y=rng.choice(["no", "yes"], 300)).loc[np.arange(1500) // 5]
    if order != "copies":
        table.insert(0, "month", np.arange(1500) % 5)
    (table.sample(frac=1, random_state=0) if order else table).to_csv("panel.csv", index=False)
    result = run("fit", "panel.csv", "--tree", "multiway")
    assert said in result.out
    assert printed(result, "accuracy") < 0.6


def test_predict_frees_each_batch_without_the_cycle_collector(run):
    customers(73).to_csv("data.csv", index=False)
    run("fit", "data.csv", "--no-score", "-o", "m.json")
    gc.collect()
    gc.disable()
    try:
        assert len(run("predict", "m.json", "data.csv", "--reasons").table()) == 73
        held = [
            each.name
            for each in gc.get_objects()
            if type(each) is FileColumn and len(each.rows) == 73
        ]
    finally:
        gc.enable()
    assert not held
