"""Files that declare their types, and names that libraries stumble over."""

import bz2
import gzip
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_cases import assert_reads_as, customers, read, run_fixture  # noqa: F401
from sklearn.datasets import dump_svmlight_file

import lrtc

TABLE = customers()
pytestmark = pytest.mark.usefixtures("run")  # for its empty folder


def test_arff_as_weka_writes_it():
    head = "% a note\n" * 150 + (
        "@RELATION\t'my data'\n\n@ATTRIBUTE\tage\tINTEGER [18,80]\n"
        "@attribute 'income' real % a year\n"
        "@attribute rate NUMERIC\n@attribute branch{007, 7, 120}\n@attribute city string\n"
        '@attribute day date "yyyy-MM-dd"\n@attribute churn { yes, no }\n@DATA\n% rows\n'
    )
    table = TABLE.assign(age=TABLE["age"] + 0.5)
    rows = table.assign(city="'" + table["city"] + "'")
    rows.insert(5, "day", "2024-01-31")
    text = head + rows.to_csv(index=False, header=False, na_rep="?")
    Path("data.arff").write_text(text, "utf-8-sig")
    assert_reads_as("data.arff", table)


@pytest.mark.parametrize(
    ("levels", "row"),
    [
        ("u 'v w'", "{} {}"),
        ("u,\n  'v w'\n", "{}\t{}"),
        ("u, 'v w'", "{},{},"),
        ("u, 'v w', a@b", "{},{}"),
        ("u, 'v w'", "{},{} % it's 5%, or so"),
    ],
)
def test_arff_with_other_gaps_between_values(levels, row):
    rows = [row.format(*each) for each in [(1.5, "u"), (2, "'v w'")] * 2]
    head = f"@relation r\n@attribute a real\n@attribute y {{{levels}}}\n@data\n"
    Path("data.arff").write_text(head + "\n".join(rows))
    assert_reads_as("data.arff", pd.DataFrame({"a": [1.5, 2] * 2, "y": ["u", "v w"] * 2}))


def test_sparse_arff_and_a_damaged_one():
    head = "@relation r\n@attribute a real\n@attribute b {-1,1}\n@attribute y {u,v}\n@data\n"
    Path("data.arff").write_text(head + "{0 1.5, 2 v}\n{1 1}\n" * 2)
    expected = pd.DataFrame({"a": [1.5, 0] * 2, "b": ["-1", "1"] * 2, "y": ["v", "u"] * 2})
    assert_reads_as("data.arff", expected)
    Path("data.arff").write_text(head + "1,1,u\n2,1,w\n")
    with pytest.raises(ValueError, match=r"data\.arff as ARFF.*line 7"):
        read("data.arff")


def test_libsvm_under_any_name_and_without_its_last_column(run):
    X = np.random.default_rng(0).normal(size=(80, 3)).round(3).clip(0)
    y = np.where(X[:, 0] + X[:, 2] > 0.5, 1, -1)
    dump_svmlight_file(X, y, "train", zero_based=False)
    Path("train.bz2").write_bytes(bz2.compress(Path("train").read_bytes()))
    table = pd.DataFrame(X, columns=["feature_1", "feature_2", "feature_3"])
    assert_reads_as("train.bz2", table.assign(label=y))
    run("fit", "train", "--no-score", "-o", "m.json")
    dump_svmlight_file(X * [1, 1, 0], y, "train.t", zero_based=False)
    expected = lrtc.load("m.json").predict_proba(table.assign(feature_3=0.0))
    np.testing.assert_allclose(run("predict", "m.json", "train.t").table().iloc[:, 1:], expected)


@pytest.mark.parametrize("start", ["\n", " ", "\ufeff", "# a note\n\n"])
def test_libsvm_after_anything_blank(start):
    Path("train").write_text(start + "-1 1:0.5\n+1 2:3\n" * 2, "utf-8")
    expected = {"feature_1": [0.5, 0] * 2, "feature_2": [0, 3] * 2, "label": [-1, 1] * 2}
    assert_reads_as("train", pd.DataFrame(expected))


def test_a_stata_quantity_with_a_labelled_code_stays_numbers(run):
    table = TABLE[["age", "churn"]].assign(age=np.append([-9] * 5, TABLE["age"][5:]))
    coded = table.assign(churn=np.where(table["churn"] == "yes", np.arange(60) % 2 + 1, 0))
    labels = {"age": {-9: "Refused"}, "churn": {0: "no", 1: "yes", 2: "yes"}}
    coded.to_stata("data.dta", write_index=False, value_labels=labels)
    with pytest.warns(UserWarning, match="-9: Refused"):
        assert_reads_as("data.dta", table)
    assert run("fit", "data.dta", "--no-score").err.count("Refused") == 1
    with pytest.warns(UserWarning, match="--missing"):
        assert read("data.dta", "--missing=-9").X["age"].isna().sum() == 5


def test_a_model_chooses_between_the_codes_and_labels_of_stata(run):
    table = TABLE[["churn"]].assign(kids=np.arange(60) % 6, area=np.arange(60) % 5)
    table["churn"] = np.where(table["kids"] + 3 * (table["area"] == 4) > 3, "yes", "no")
    labels = {"kids": {0: "none"}, "area": dict(enumerate("NESW"))}
    table.to_stata("all.dta", write_index=False, value_labels=labels)
    run("fit", "all.dta", "--target", "churn", "--no-score", "-o", "m.json")
    table[24:25].to_stata("one.dta", write_index=False, value_labels=labels)
    scores = [run("predict", "m.json", name).table() for name in ("all.dta", "one.dta")]
    assert scores[0].iloc[24].tolist() == scores[1].iloc[0].tolist()


def test_stata_with_labelled_values():
    coded = TABLE.assign(churn=(TABLE["churn"] == "yes").astype("int8"))
    labels = {"churn": {0: "no", 1: "yes"}}
    coded.to_stata("data.dta", write_index=False, version=118, value_labels=labels)
    assert_reads_as("data.dta", TABLE)


def xport(x, words):
    """Version 5 of the transport format, as SAS's paper TS-140 lays it out."""

    def mark(name, digits="0" * 30):
        return f"HEADER RECORD*******{name:8}HEADER RECORD!!!!!!!{digits}  ".encode()

    def padded(content):
        return content + b" " * (-len(content) % 80)

    def column(kind, i, name):
        fields = struct.pack(">4h8s48s", kind, 0, 8, i + 1, name.ljust(8), b" " * 48)
        return (fields + bytes(8) + b" " * 8 + struct.pack(">2hl", 0, 0, 8 * i)).ljust(140, b"\0")

    def number(value):  # IBM's form, for 0 up to 16
        return b"\x41" + int(value * 2**52).to_bytes(7, "big") if value else bytes(8)

    day = "01JAN24:00:00:00"
    first, second = f"{'9.4':8}{'Linux':32}{day}".encode(), f"{day:80}".encode()
    return b"".join(
        [
            *[mark("LIBRARY"), b"SAS     SAS     SASLIB  " + first, second],
            *[mark("MEMBER", "0" * 17 + "16" + "0" * 8 + "140"), mark("DSCRPTR")],
            *[b"SAS     DATA    SASDATA " + first, second, mark("NAMESTR", f"{2:010}" + "0" * 20)],
            *[padded(column(1, 0, b"x") + column(2, 1, b"y")), mark("OBS")],
            padded(
                b"".join(number(a) + b.encode().ljust(8) for a, b in zip(x, words, strict=True))
            ),
        ]
    )


def test_sas_transport_keeps_its_zeros():
    table = pd.DataFrame({"x": [0, 1.5, 2.25, 15, 3] * 4, "y": ["malignus", "benignus"] * 10})
    Path("data.xpt").write_bytes(xport(table["x"], table["y"]))
    assert_reads_as("data.xpt", table)


@pytest.mark.parametrize("n_rows", range(6, 12))
def test_sas_transport_keeps_rows_with_blank_text(run, n_rows):
    words = [*np.resize(["u", "v"], n_rows - 3), "", "", ""]
    Path("data.xpt").write_bytes(xport(np.arange(n_rows) % 2, words))
    assert f"Read {n_rows} rows" in run("fit", "data.xpt", "--target", "x", "--no-score").out


@pytest.mark.parametrize("name", ["data.dta", "data.sas7bdat", "data.xpt", "data.csv.gz"])
def test_a_damaged_file_gets_one_line(run, name):
    TABLE.to_csv(name, compression=None)
    run("fit", name).assert_refused(f"Cannot read {name}")


def test_names_with_capitals_and_colons(run):
    Path("DATA.CSV.GZ").write_bytes(gzip.compress(TABLE.to_csv(index=False).encode()))
    assert_reads_as("DATA.CSV.GZ", TABLE)
    Path("run-10:30.parquet").write_bytes(TABLE.to_parquet())
    assert "Read 60 rows" in run("fit", "run-10:30.parquet", "--no-score").out


def test_hidden_sheets_and_far_formats_are_passed_over():
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter("data.xlsx", engine="openpyxl") as book:
        TABLE[:30].to_excel(book, sheet_name="Lists", index=False)
        TABLE.to_excel(book, sheet_name="Data", index=False)
        book.book.active, book.sheets["Lists"].sheet_state = 1, "hidden"
        book.sheets["Data"]["A64"] = "Source: the annual survey"
        book.sheets["Data"]["XFD1048576"].number_format = "0.00"
    assert_reads_as("data.xlsx", TABLE)
    assert_reads_as("data.xlsx", TABLE[:30], "--sheet", "lists")


def test_a_short_first_sheet_beside_a_long_one_is_not_guessed(run):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter("data.xlsx", engine="openpyxl") as book:
        TABLE.dtypes.astype(str).to_excel(book, sheet_name="Read me")
        TABLE.to_excel(book, sheet_name="Data", index=False)
    run("fit", "data.xlsx").assert_refused("--sheet Data", "--sheet 'Read me'")
    assert_reads_as("data.xlsx", TABLE, "--sheet", "Data")


def test_a_model_finds_the_sheet_that_has_its_columns(run):
    with pd.ExcelWriter("data.xlsx") as book:
        TABLE.dtypes.astype(str).to_excel(book, sheet_name="Read me")
        TABLE.to_excel(book, sheet_name="Data", index=False, startrow=2)
    run("fit", "data.xlsx", "--sheet", "Data", "--no-score", "-o", "m.json")
    result = run("predict", "m.json", "data.xlsx")
    np.testing.assert_allclose(result.table().iloc[:, 1:], lrtc.load("m.json").predict_proba(TABLE))
    assert "sheet 'Data'" in result.err


def test_predict_names_an_encoding_that_it_guessed(run):
    TABLE.to_csv("data.csv", index=False, encoding="cp1252")
    run("fit", "data.csv", "--no-score", "-o", "m.json")
    assert "cp1252" in run("predict", "m.json", "data.csv").err
    assert not run("predict", "m.json", "data.csv", "--encoding", "cp1252").err


WRITERS = {
    "data.json": lambda name: TABLE.to_json(name, orient="records", indent=1),
    "data.jsonl": lambda name: TABLE.to_json(name, orient="records", lines=True),
    "data.ndjson.gz": lambda name: TABLE.to_json(name, orient="records", lines=True),
    "columns.json": TABLE.to_json,
    "data.csv.zip": lambda name: TABLE.to_csv(name, index=False),
    "data.feather": TABLE.to_feather,
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats_that_pandas_writes(run, name):
    WRITERS[name](name)
    assert_reads_as(name, TABLE)
    assert "Read 60 rows" in run("fit", name, "--no-score").out


def test_json_that_is_no_plain_table_is_refused(run):
    TABLE.to_json("data.json", orient="split")
    run("fit", "data.json").assert_refused("JSON", "orient='records'")


@pytest.mark.parametrize(
    ("name", "words"), [("a.sav", "SPSS"), ("a.RDS", "write.csv"), ("a.tar.gz", "Unpack")]
)
def test_a_format_that_is_not_read_is_named(run, name, words):
    Path(name).write_bytes(gzip.compress(bytes(range(256))))
    run("fit", name).assert_refused(words)


def test_an_archive_of_two_files_is_not_guessed(run):
    with zipfile.ZipFile("data.zip", "w") as archive:
        for name in ("train.csv", "test.csv"):
            archive.writestr(name, TABLE.to_csv())
    run("fit", "data.zip").assert_refused("2 files")


def test_digits_stored_as_text_are_levels_beside_a_word():
    table = TABLE.assign(branch=[*["1", "7", "20"] * 19, "1", "7", "x"])
    table.to_stata("data.dta", write_index=False, version=118)
    assert_reads_as("data.dta", table)


def test_a_column_that_is_written_twice_is_kept_once(run):
    twice = TABLE[["age", *TABLE, "churn"]]
    twice.to_csv("data.csv", index=False)
    assert_reads_as("data.csv", TABLE)
    assert "repeats an earlier" in run("fit", "data.csv", "--no-score", "-o", "m.json").out
    expected = lrtc.load("m.json").predict_proba(pd.read_csv("data.csv", dtype=str))
    np.testing.assert_allclose(run("predict", "m.json", "data.csv").table().iloc[:, 1:], expected)
    twice.iloc[59, 1] = 1
    twice.to_csv("data.csv", index=False)
    run("predict", "m.json", "data.csv").assert_refused("'age'", "differ")
    assert_reads_as("data.csv", TABLE.drop(columns="age"), "--drop", "age")


@pytest.mark.parametrize(("codes", "levels"), [([4.0, 12.0], (4, 12)), ([4.0, 4.5], ("4", "4.5"))])
def test_codes_with_decimal_commas_are_those_with_points(run, codes, levels):
    table = TABLE[["age", "churn"]].assign(StoreID=np.where(TABLE["churn"] == "yes", *codes))
    table.to_csv("data.csv", index=False, sep=";", decimal=",")
    run("fit", "data.csv", "--target", "churn", "--no-score", "-o", "m.json")
    model = lrtc.load("m.json")
    assert model.encoding_.levels[1] == levels
    for rows in (table, pd.read_csv("data.csv", sep=";")):
        assert model.predict(rows).tolist() == TABLE["churn"].tolist()
    assert run("predict", "m.json", "data.csv").table()["prediction"].equals(TABLE["churn"])


def test_a_folder_whose_separators_differ(run):
    Path("parts").mkdir()
    TABLE.to_csv("parts/a.csv", index=False)
    TABLE.to_csv("parts/b.csv", index=False, sep=";")
    run("fit", "parts").assert_refused("separators differ", "commas", "semicolons")
