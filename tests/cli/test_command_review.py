"""From a file to a reviewed scorecard: each step gives what the library gives."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_cases import customers, run_fixture  # noqa: F401
from pandas.testing import assert_frame_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import lrtc
from lrtc._cli.arguments import in_options
from lrtc._cli.knowledge import read_level_groups

THEN, NOW = customers(400), customers(300, seed=1)
NOW.loc[:9, "city"], NOW.loc[10:29, "city"] = None, "Oslo"  # training has neither
X, Y = THEN.drop(columns="churn"), THEN["churn"]
X_NOW, Y_NOW = NOW.drop(columns="churn"), NOW["churn"]
BINNED = lrtc.LogisticModelTree(binned=True, segments=[("age", 50)]).fit(X, Y)
SCALE = ["--bad", "no", "--pdo", "40", "--base-score", "500", "--base-odds", "10"]
CARD = lrtc.scorecard(BINNED, 40, 500, 10, "no")


@pytest.fixture(autouse=True)
def files(run):
    THEN.to_csv("then.csv", index=False)
    NOW.to_csv("now.csv", index=False)
    lrtc.save(BINNED, "model.json")


def succeeded(result):
    assert result.status == 0, result.err
    return result


def assert_holds(path, expected):
    found = pd.read_csv(path, dtype=str, keep_default_na=False)
    assert list(found.columns) == list(expected.columns)
    for name, column in expected.items():
        if column.dtype.kind in "if":
            np.testing.assert_allclose(found[name].replace("", "nan").astype(float), column)
        elif column.dtype.kind != "b":
            texts = ["" if pd.isna(cell) else str(cell) for cell in column]
            assert found[name].str.removeprefix("'").tolist() == texts


def test_knowledge_reaches_the_tree_and_its_held_out_score(run):
    options = "--falling AGE --rising income,Branch --order branch=120,007,7 --special Rate=0,1"
    segments = ["--segment", "CITY=zürich, new york", "--segment", "rate=50%,missing"]
    result = succeeded(
        run("fit", "then.csv", *options.split(), *segments, "--binned", "-o", "m.json")
    )
    ordered = X.assign(branch=pd.Categorical(X["branch"], ["120", "007", "7"], ordered=True))
    model = lrtc.LogisticModelTree(
        coef_signs={"age": -1, "income": 1, "branch": 1},
        segments=[("city", ["Zürich", "New York"]), ("rate", [0.5, np.nan])],
        special_values={"rate": [0, 1]},
        binned=True,
        random_state=0,
    )
    expected = model.fit(ordered, Y).predict_proba(X)
    np.testing.assert_allclose(lrtc.load("m.json").predict_proba(X), expected)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    held_out = cross_val_predict(model, ordered, Y, cv=folds, method="predict_proba")
    assert f"log loss {log_loss(Y, held_out):.3f}" in result.out
    assert "yes may only rise with income, branch (120 < 007 < 7)." in result.out


def test_signs_speak_of_the_class_that_is_shown(run):
    THEN.assign(old=np.where(THEN["age"] > 50, "y", "n")).to_csv("two.csv", index=False)
    options = "--target churn --odds-of no --falling age --rising old --no-score -o m.json"
    assert (
        "no may only rise with old (n < y)"
        in succeeded(run("fit", "two.csv", *options.split())).out
    )
    assert lrtc.load("m.json").coef_signs == {"age": 1, "old": -1}


def test_only_the_segments_are_made(run):
    options = "--segment city --segments-only --prune none --no-score -o m.json"
    succeeded(run("fit", "then.csv", *options.split()))
    assert lrtc.load("m.json").get_n_leaves() == 3


def test_compare_uses_the_knowledge_and_says_where_it_cannot(run):
    options = ["then.csv", "--only", "age", "--falling", "age", "--binned", "--folds", "2"]
    lines = [line.split() for line in succeeded(run("compare", *options)).out.splitlines()]
    loss = next(line[4] for line in lines if line[:3] == ["logistic", "model", "tree"])
    assert float(loss) > 0.65  # since the risk truly rises with age
    assert ["CART", "--binned,", "--rising", "or", "--falling"] in lines


@pytest.mark.parametrize(
    ("levels", "text", "groups"),
    [
        (["a", "a,b", "b", "x/y"], "A,B,a/x/y,missing", [["a,b", "a"], ["x/y", None]]),
        ([1, 200, 1200], "1,200/1200.0", [[1, 200], [1200]]),
        ([False, True], "TRUE/false", [[True], [False]]),
        (["Missing", "z"], "Missing/NA", [["Missing"], [None]]),
    ],
)
def test_levels_are_matched_as_cells_are(levels, text, groups):
    assert read_level_groups(text, pd.Series(levels, dtype="category"), (), "--segment") == groups


def test_the_card_is_printed_and_written(run):
    assert succeeded(run("scorecard", "model.json", *SCALE)).out == f"{CARD}\n"
    succeeded(run("scorecard", "model.json", *SCALE, "-o", "card.csv"))
    found = pd.read_csv("card.csv")
    assert found["points"].tolist() == CARD.table["points"].tolist()
    succeeded(run("scorecard", "model.json", *SCALE, "-o", "card.xlsx"))
    assert Path("card.xlsx").read_bytes().startswith(b"PK")


def test_a_common_class_is_not_taken_for_bad_in_silence(run):
    lrtc.save(lrtc.LogisticModelTree(binned=True).fit(X, X["age"] > 30), "m.json")
    assert "--bad" in succeeded(run("scorecard", "m.json")).err
    assert not succeeded(run("scorecard", "m.json", "--bad", "true")).err


def test_text_in_tables_stays_text(run):
    THEN.rename(columns={"age": "=age"}).to_csv("odd.csv", index=False)
    succeeded(run("fit", "odd.csv", "--binned", "--rising", "=age", "--no-score", "-o", "m.json"))
    succeeded(run("scorecard", "m.json", "-o", "card.csv"))
    succeeded(run("stability", "m.json", "odd.csv", "odd.csv", "-o", "psi.csv"))
    for path in ("card.csv", "psi.csv"):
        assert '"\'=age"' in Path(path).read_text(encoding="utf-8")


def test_predict_adds_points_and_shapley_values(run):
    options = ["--points", *SCALE, "--background", "then.csv", "--odds-of", "no"]
    found = run("predict", "model.json", "now.csv", *options).table()
    np.testing.assert_array_equal(found["points"], CARD.score(X_NOW))
    baseline, values = BINNED.contributions(X_NOW, X, target="no")
    np.testing.assert_allclose(found["baseline"], baseline)
    np.testing.assert_allclose(found[[f"contribution_{name}" for name in X]], values, atol=1e-12)


def test_shapley_values_of_many_classes(run):
    rows = X.drop(columns="city")
    model = lrtc.LogisticModelTree().fit(rows, X["city"])
    lrtc.save(model, "m.json")
    found = run("predict", "m.json", "then.csv", "--background", "now.csv").table()
    values = model.contributions(rows, X_NOW.drop(columns="city")).values
    np.testing.assert_allclose(found["contribution_Zürich_age"], values[:, 0, 2], atol=1e-12)


def test_export_writes_pmml_and_sql_with_points(run):
    succeeded(run("export", "model.json", "-o", "m.pmml"))
    assert Path("m.pmml").read_text(encoding="utf-8").strip() == lrtc.to_pmml(BINNED).strip()
    pytest.importorskip("sqlglot")
    options = ["--points", *SCALE, "--reasons-for", "yes"]
    query = succeeded(run("export", "model.json", *options)).out
    with closing(sqlite3.connect(":memory:")) as database:
        X_NOW.to_sql("data", database)
        found = pd.read_sql(query, database)
    expected = run("predict", "model.json", "now.csv", *options).table()
    assert_frame_equal(found[["points", "effect_1"]], expected[["points", "effect_1"]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--confidence 0.8", lambda: lrtc.validation_table(BINNED, X_NOW, Y_NOW, confidence=0.8)),
        (
            "--table cutoffs --cutoffs 0.2,0.5 --odds-of no",
            lambda: lrtc.validation_table(BINNED, X_NOW, Y_NOW, cutoffs=[0.2, 0.5], target="no"),
        ),
        ("--table intervals", lambda: BINNED.leaf_inference(X_NOW, Y_NOW)),
    ],
)
def test_validate_gives_the_librarys_tables(run, options, expected):
    unlabelled = NOW[:2].assign(churn="")
    pd.concat([unlabelled, NOW.assign(churn=Y_NOW.str.upper())]).to_csv("now.csv", index=False)
    result = succeeded(run("validate", "model.json", "now.csv", *options.split(), "-o", "t.csv"))
    assert_holds("t.csv", expected())
    assert "2 rows with no target" in result.err
    assert max(map(len, result.out.splitlines())) <= 100


def test_validate_knows_the_training_rows(run):
    assert "training rows" in succeeded(run("validate", "model.json", "then.csv")).err
    assert "training rows" not in succeeded(run("validate", "model.json", "now.csv")).err


def test_the_report_shows_a_second_table(run):
    succeeded(run("validate", "model.json", "now.csv", "--then", "then.csv", "--report", "r.html"))
    assert "Stability" in Path("r.html").read_text(encoding="utf-8")


def test_stability_tells_gaps_from_unseen_levels(run):
    succeeded(run("stability", "model.json", "then.csv", "now.csv", "--by-bin", "-o", "psi.csv"))
    assert_holds("psi.csv", lrtc.stability_table(BINNED, X, X_NOW, by_bin=True))


@pytest.mark.parametrize("name", ["command.json", "python.json"])
def test_a_model_of_version_1_scores_as_in_predict(run, name):
    folder = Path(__file__).parents[1] / "stored" / "spellings-1"
    scores = run("predict", folder / name, folder / "new.csv").table().iloc[:, -1]
    table = pd.read_csv(folder / "new.csv", dtype=str, keep_default_na=False)
    table.assign(y=np.arange(len(table)) % 2 == 0).to_csv("new.csv", index=False)
    succeeded(run("validate", folder / name, "new.csv", "--target", "y", "-o", "t.csv"))
    assert pd.read_csv("t.csv")["predicted"][0] == pytest.approx(scores.mean())


def test_a_quantity_is_validated_and_refitted(run):
    succeeded(run("fit", "then.csv", "--target", "age", "--no-score", "-o", "m.json"))
    assert "rmse" in succeeded(run("validate", "m.json", "now.csv")).out
    run("validate", "m.json", "now.csv", "--cutoffs", "5").assert_refused("a quantity")
    succeeded(run("refit", "m.json", "now.csv", "-o", "new.json"))
    assert lrtc.load("new.json").predict(NOW).mean() == pytest.approx(NOW["age"].mean(), rel=1e-3)


@pytest.mark.parametrize("parts", ["equations", "intercepts"])
def test_refit_keeps_the_conventions_of_the_file(run, parts):
    for name, table in (("then.csv", THEN), ("now.csv", NOW)):
        written = table.rename(columns={"age": " age "}).rename_axis("id")
        written.to_csv(name, sep=";", decimal=",", na_rep="void")
    options = "--missing void --binned --rising age --segment age=50 --no-score -o old.json"
    succeeded(run("fit", "then.csv", *options.split()))
    succeeded(run("refit", "old.json", "now.csv", "--parts", parts, "-o", "new.json"))
    old, new = lrtc.load("old.json"), lrtc.load("new.json")
    assert new.encoding_.conventions == old.encoding_.conventions
    assert new.encoding_.names == old.encoding_.names
    raw = pd.read_csv("now.csv", sep=";", dtype=str)
    expected = old.refit(raw, Y_NOW, parts=parts).predict_proba(raw)
    np.testing.assert_allclose(new.predict_proba(raw), expected)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit then.csv --rising age --falling AGE", "both --rising and --falling"),
        ("fit then.csv --rising churn", "the target"),
        ("fit then.csv --rising city", "--order"),
        ("fit then.csv --rising branch --order branch=7,120", "each level"),
        ("fit then.csv --order branch=7,120,007", "needs --rising"),
        ("fit then.csv --segment city=Oslo", "'Oslo'"),
        ("fit then.csv --segment age=old", "'old'"),
        ("fit then.csv --segment city --max-depth 1", "--max-depth 1"),
        ("fit then.csv --segment city --tree oblique", "--segment does not apply"),
        ("fit then.csv --segments-only", "needs --segment"),
        ("fit then.csv --special age", "needs values"),
        ("fit then.csv --special city=1", "levels"),
        ("fit then.csv --target city --rising age", "--rising or --falling needs two classes"),
        ("scorecard model.json --pdo 0", "--pdo must"),
        ("predict model.json now.csv --pdo 10", "needs --points"),
        ("predict model.json now.csv --background then.csv -o then.csv", "input"),
        ("export model.json --points -o m.onnx", "Only SQL and PMML"),
        ("export model.json --reasons -o m.pmml", "Only SQL"),
        ("fit then.csv --bins age=old", "'old'"),
        ("fit then.csv --bins age=30 --alpha 1", "--bins needs"),
        ("fit then.csv --changes nothing", "'nothing'"),
        ("fit then.csv --resamples 10", "needs --plot or --report"),
        ("fit then.csv --scale response --plot a.png", "needs --picture effects"),
        ("scorecard model.json --as-options -o a.csv", "takes no -o"),
        ("validate model.json then.csv --target city", "in row 2"),
        ("validate model.json then.csv --confidence 95", "--confidence must"),
        ("validate model.json then.csv --table intervals", "held out"),
        ("refit model.json now.csv -o model.json", "input"),
    ],
)
def test_mistakes_name_the_option(run, command, words):
    run(*command.split()).assert_refused(words)


def test_a_model_with_slopes_has_no_card(run):
    lrtc.save(lrtc.LogisticModelTree().fit(X, Y), "m.json")
    run("scorecard", "m.json").assert_refused("--binned")


def test_rewording_leaves_users_text_and_plain_words():
    message = "The model's alpha in max_depth.csv has 'a max_depth b' and two segments."
    assert in_options(message) == message
