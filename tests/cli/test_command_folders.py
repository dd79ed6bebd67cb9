"""A folder gives what its rows give in one file: in memory, on partitions and on a cluster."""

import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_cases import run_fixture  # noqa: F401
from pandas.testing import assert_frame_equal

import lrtc
from lrtc._cli.files import text_files
from lrtc._cli.large import engine, excerpt, pieces
from lrtc._config import tuning

SMALL = ["--memory", "1kB"]
N_FILES, N_ROWS = 11, 3_300


def _loans():
    rng = np.random.default_rng(0)
    late = np.arange(N_ROWS) >= N_ROWS - N_ROWS // N_FILES
    x, grade = rng.normal(size=N_ROWS), rng.choice(["low", "mid", "high"], N_ROWS)
    frame = pd.DataFrame(
        {
            "x": x.round(5),
            "whole": np.where(late, rng.random(N_ROWS).round(2), rng.integers(0, 9, N_ROWS)),
            "empty": np.where(late, rng.choice(["a", "b"], N_ROWS), None),
            "code": np.where(np.arange(N_ROWS) < 300, "7", rng.choice(["7", "k", "m"], N_ROWS)),
            "grade": grade,
            "shop": rng.integers(0, 40, N_ROWS),
            "bad": np.where(rng.logistic(size=N_ROWS) < 2 * x + (grade == "high"), "yes", "no"),
        }
    )
    frame.loc[N_ROWS - 1, "code"] = "last"
    frame.loc[5, "bad"] = None
    return frame


LOANS = _loans()


def write(frame=LOANS, suffix=".csv"):
    """As a folder, and as the file whose name is returned."""
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    Path("parts/.part-0.crc").write_bytes(b"\0\1")
    rows = np.array_split(np.arange(len(frame)), N_FILES)
    files = {f"parts/part-{i}{suffix}": frame.iloc[each] for i, each in enumerate(rows)}
    for name, part in (files | {f"all{suffix}": frame}).items():
        if suffix == ".parquet":
            part.convert_dtypes().to_parquet(name, index=False, row_group_size=500)
        else:
            part.to_csv(name, index=False, float_format="%.10g")
    return f"all{suffix}"


@pytest.fixture
def ok(run):
    def succeed(*arguments):
        result = run(*arguments)
        assert result.status == 0, result.err
        return result

    return succeed


@pytest.fixture
def fitted(ok):
    def fit(*arguments):
        ok("fit", *arguments, "--no-score", "-o", "model.json")
        return lrtc.load("model.json")

    return fit


@pytest.fixture
def small_excerpt(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(excerpt, "MOST_ROWS", 400)


def assert_same(model, expected, frame=LOANS, atol=1e-9):
    assert model.encoding_.levels == expected.encoding_.levels
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    np.testing.assert_allclose(*(getattr(m, method)(frame) for m in (model, expected)), atol=atol)


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet"])
def test_a_folder_or_pattern_is_the_concatenated_file(ok, fitted, suffix):
    whole = write(suffix=suffix)
    expected = fitted(whole)
    scores = ok("predict", "model.json", whole, "--keep", "x").out
    for source in (["parts"], ["parts/*"], sorted(map(str, Path("parts").glob("part*")))):
        assert ok("predict", "model.json", *source, "--keep", "x").out == scores
    assert_same(fitted("parts"), expected)


def test_folders_give_columns_but_not_the_target(fitted):
    frame = LOANS.assign(grade=LOANS["grade"].replace("mid", "a/b"))
    frame.to_parquet("hive", partition_cols=["grade"])
    model = fitted("hive")
    assert model.summary_.target == "bad"
    assert model.encoding_.levels[-1] == ("a/b", "high", "low")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    "options",
    [
        "--target whole",
        "--rising x,grade --order grade=low,mid,high --binned",
        "--segment x=0 --class-weight balanced",
    ],
)
def test_partitions_are_read_as_the_whole_is(fitted, small_excerpt, suffix, options):
    expected = fitted(write(suffix=suffix), *options.split())
    assert_same(fitted("parts", *SMALL, *options.split()), expected)


def test_one_large_file_is_cut_and_keeps_its_last_class(fitted, small_excerpt, monkeypatch):
    frame = LOANS.assign(bad=[*LOANS["bad"][:-1], "fraud"], many=np.arange(N_ROWS) % 60)
    expected = fitted(whole := write(frame), "--levels", "many")
    monkeypatch.setattr(pieces, "PIECE_CELLS", 5_000)
    monkeypatch.setattr(excerpt, "_MOST_EXAMPLES", 10)
    monkeypatch.setattr(text_files, "_BLOCK_CHARACTERS", (9_000, 9_000))
    assert_same(fitted(whole, *SMALL, "--levels", "many"), expected, frame)


def test_partitions_keep_a_class_named_na_and_group_by_an_id(ok, small_excerpt):
    ids = np.where(np.arange(N_ROWS) % 50, np.arange(N_ROWS) // 4, np.nan)
    write(LOANS.assign(bad=LOANS["bad"].replace("no", "NA"), client_id=ids))
    options = "--target", "bad", "--keep-class", "NA", "--no-score", "-o", "m.json"
    result = ok("fit", "parts", *SMALL, *options)
    assert "an id" in result.out
    assert lrtc.load("m.json").classes_.tolist() == ["NA", "yes"]


def test_a_sampled_fit_says_how_it_went(ok, small_excerpt, monkeypatch):
    write()
    monkeypatch.setattr(tuning, "MOST_SAMPLED", 1_500)
    result = ok("fit", "parts", *SMALL, "--group", "shop", "--report", "report.html")
    assert "local scheduler" in result.err
    for words in ("Read 3,299 rows", "1 row with no target", "within a sample", "other groups"):
        assert words in result.out


def test_refit_and_validate_on_partitions(ok, fitted, small_excerpt):
    fitted(whole := write())
    tables = []
    for name, source in {"a": [whole], "b": ["parts", *SMALL]}.items():
        tables.append(
            ok("refit", "model.json", *source, "-o", f"{name}.json").out.split("\n\n")[-2]
        )
        ok("validate", "model.json", *source, "-o", f"{name}.csv")
    assert_same(lrtc.load("b.json"), lrtc.load("a.json"), atol=1e-3)
    assert_frame_equal(pd.read_csv("b.csv"), pd.read_csv("a.csv"))
    assert tables[0] == tables[1]


def test_a_cluster_gives_the_same_model(ok, fitted):
    distributed = pytest.importorskip("distributed")
    expected = fitted(write())
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **settings) as cluster:
        address = cluster.scheduler_address
        assert_same(fitted("parts", "--scheduler", address), expected)
        result = ok("validate", "model.json", "parts", "--scheduler", address)
    assert result.out == ok("validate", "model.json", "parts").out
    assert "2 workers" in result.err


def test_an_unreachable_scheduler(run, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(engine, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run("fit", write(), "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert "Cannot reach a Dask scheduler" in result.err


def test_refusals_give_the_reason(run, monkeypatch):
    write()
    Path("none").mkdir()
    monkeypatch.setattr(engine, "find_spec", lambda _: None)
    for arguments, words in [
        (["none"], "no CSV or Parquet files"),
        (["parts/*.tsv"], "no CSV or Parquet files"),
        (["parts", *SMALL], "lrtc[dask]"),
        (["parts", *SMALL, "--tree", "oblique"], "needs all rows"),
        (["parts", *SMALL, "--time", "shop"], "--time needs"),
    ]:
        assert words in run("fit", *arguments).err
    LOANS.rename(columns={"x": "z"}).to_csv("parts/part-99.csv", index=False)
    assert "lacks 'x' and adds 'z'" in run("fit", "parts").err


@pytest.mark.parametrize("options", [[], SMALL])
def test_a_stray_cell_is_placed_in_its_file(run, small_excerpt, options):
    write(LOANS.assign(x=[*LOANS["x"][:-1], "oops"]))
    assert f"'oops' in row 301 of {Path('parts/part-10.csv')}" in run("fit", "parts", *options).err


@pytest.mark.parametrize(
    ("line", "file"), [("0::/a/b", "a/memory.max"), ("4:memory:/a", "memory/memory.limit_in_bytes")]
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, line, file):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("12345\n")
    (tmp_path / "own").write_text(line)
    monkeypatch.setattr(engine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(engine, "_ALL_GROUPS", tmp_path)
    assert engine.memory_limit() == 12345
