"""The code in the README and the manual runs, their links lead somewhere, and their facts hold."""

import io
import math
import re
import shlex
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from command_cases import run_fixture  # noqa: F401
from export_engines import skip_without_java

import lrtc
from lrtc._config import method, tuning

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LINKING_PAGES = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples" / "README.md"]
CHINESE = ROOT / "docs" / "zh.md"
FENCE = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
DECIMAL = re.compile(r"(-?\d+\.\d+)")


class Example(NamedTuple):
    """A block of code, and the output that the page shows directly below it, if any."""

    code: str
    output: str | None


def examples(page, language):
    """A page's code, each block padded so that tracebacks give the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    found = []
    for fence in FENCE.finditer(text):
        if fence[1] == language:
            below = FENCE.match(text, fence.end() + len("\n\n"))
            padding = "\n" * text.count("\n", 0, fence.start(2))
            output = below[2] if below and below[1] == "text" else None
            found.append(Example(padding + fence[2], output))
    return found


def lines_agree(shown, printed):
    """Compare two lines, apart from spaces and the last digits of decimals.

    Processors round differently, and large tables are solved in single precision. So a decimal may
    differ by two units of the last digit that is shown, or by one part in a thousand.
    """
    shown, printed = (DECIMAL.split(" ".join(line.split())) for line in (shown, printed))
    return shown[::2] == printed[::2] and all(
        math.isclose(float(a), float(b), rel_tol=1e-3, abs_tol=2.01 / 10 ** len(a.split(".")[1]))
        for a, b in zip(shown[1::2], printed[1::2], strict=True)
    )


def outputs_agree(shown, printed):
    """Compare two lists of lines. A shown line of ``...`` stands for any number of lines."""
    if not shown:
        return not printed
    if shown[0].strip() == "...":
        return any(outputs_agree(shown[1:], printed[start:]) for start in range(len(printed) + 1))
    if not printed or not lines_agree(shown[0], printed[0]):
        return False
    return outputs_agree(shown[1:], printed[1:])


def assert_shown(output, printed):
    agree = outputs_agree(output.strip().splitlines(), printed.strip().splitlines())
    assert agree, f"The page shows:\n{output}\nThe code prints:\n{printed}"


@pytest.mark.parametrize(
    ("shown", "agrees"),
    [
        ("auc  0.785\n2 leaves\nend", True),
        ("auc 0.786\n...", True),
        ("...\nend", True),
        ("auc 0.795\n...", False),
        ("auc -0.785\n...", False),
        ("...\n3 leaves\n...", False),
        ("auc 0.785\nend", False),
        ("auc 0.785\n2 leaves", False),
    ],
)
def test_outputs_may_differ_only_by_rounding_and_marked_omissions(shown, agrees):
    assert outputs_agree(shown.splitlines(), ["auc 0.785", "2 leaves", "end"]) == agrees


def run_python(page, blocks, shows_all_output=True):
    """Run the blocks in one namespace, and compare what each prints with what the page shows."""
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    try:
        for code, output in blocks:
            if "onnxruntime" in code and not find_spec("onnxruntime"):
                continue  # the newest Python has no wheel of it; the later blocks still run
            if "pypmml" in code:
                skip_without_java()
            # pandas would otherwise leave out columns to suit the width of the terminal.
            wide = pd.option_context("display.width", 120, "display.max_columns", 20)
            with wide, redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, page, "exec"), namespace)
            if output or shows_all_output:
                assert_shown(output or "", printed.getvalue())
    finally:
        plt.close("all")
    return namespace


def commands(code):
    lines = code.splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("lrtc ")]


def run_commands(run, lines):
    """Run each list of arguments, and return all that they print."""
    printed = ""
    for arguments in lines:
        result = run(*arguments)
        assert result.status == 0, f"{arguments}\n{result.err}"
        printed += result.out
    return printed


def run_shell(run, page):
    """Run a page's ``lrtc`` commands, and compare what they print wherever the page shows it."""
    blocks = [block for block in examples(page, "sh") if commands(block.code)]
    assert blocks
    for code, output in blocks:
        printed = run_commands(run, commands(code))
        if output:
            assert_shown(output, printed)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page, "python") and page != CHINESE],
    ids=lambda page: page.name,
)
def test_the_python_blocks_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python(page, examples(page, "python"))


def test_the_commands_print_what_the_page_shows(run):
    page = ROOT / "docs" / "command.md"
    run_python(page, examples(page, "python"))  # writes the files
    run_shell(run, page)
    assert len(pd.read_csv("points.csv")["points"]) == 3
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")


def test_the_commands_of_the_readme_run(run):
    X, y = lrtc.datasets.make_loans(200)
    X.assign(default=y).to_csv("loans.csv", index=False)
    X.head(5).to_csv("applicants.csv", index=False)
    run_shell(run, ROOT / "README.md")
    assert len(pd.read_csv("scores.csv")) == 5


def test_the_command_for_weka_users_runs(run):
    header = "@relation loans\n@attribute debt numeric\n@attribute status {good,bad}\n@data\n"
    rows = "".join(f"{i / 7},{'bad' if i > 25 else 'good'}\n" for i in range(60))
    Path("loans.arff").write_text(header + rows, encoding="utf-8")
    run_shell(run, ROOT / "docs" / "migrating.md")
    assert lrtc.load("model.json").feature_names_in_.tolist() == ["debt"]


without_a_chinese_font = pytest.mark.filterwarnings("ignore:No installed font")


@without_a_chinese_font
def test_the_chinese_guide_prints_what_it_shows(run):
    blocks = examples(CHINESE, "python")
    assert any(block.output for block in blocks)
    names = run_python(CHINESE, blocks, shows_all_output=False)
    assert lrtc.LogisticModelTree().fit(names["X"], names["y"]).get_n_leaves() == 1  # as it says
    run_shell(run, CHINESE)
    assert all(Path(name).stat().st_size for name in ["西瓜树.png", "分类边界.png"])


def test_the_options_that_the_chinese_guide_advises_work(run):
    pd.concat(lrtc.datasets.load_watermelon(), axis=1).to_csv("瓜.csv", index=False, encoding="gbk")
    advised = re.findall(r"加上 `(--.+?)`", CHINESE.read_text(encoding="utf-8"))
    assert advised
    run_commands(run, [["fit", "瓜.csv", "--tree", "multiway", *" ".join(advised).split()]])


@without_a_chinese_font
@pytest.mark.parametrize(
    ("encoding", "line_end", "id_name", "labels"),
    [
        ("utf-8", "\n", "编号", "否是"),
        ("utf-8-sig", "\r\n", None, (0, 1)),
        ("gbk", "\r\n", None, "否是"),
        ("gbk", "\n", "?编号", "否是"),  # what conversion makes of a byte-order mark
    ],
)
def test_the_chinese_guide_reads_a_students_file(run, encoding, line_end, id_name, labels):
    X, y = lrtc.datasets.load_watermelon()
    table = X.join(y.map(dict(zip("否是", labels, strict=True))))
    if id_name:
        table.insert(0, id_name, range(1, 18))
    table.to_csv("西瓜.csv", index=False, encoding=encoding, lineterminator=line_end)
    written = Path("西瓜.csv").read_bytes()

    # The labels may differ from those on the page, so the output is not compared.
    blocks = [Example(code, None) for code, _ in examples(CHINESE, "python")[:2]]
    tree = lrtc.export_dict(run_python(CHINESE, blocks, shows_all_output=False)["tree"])
    assert tree["纹理"]["清晰"] == {"密度": {"<= 0.3815": labels[0], "> 0.3815": labels[1]}}
    lines = commands("".join(block.code for block in examples(CHINESE, "sh")))
    assert "密度 <= 0.3815" in run_commands(run, lines[:1])
    assert Path("西瓜.csv").read_bytes() == written


def test_the_table_of_constants_is_the_code():
    page = (ROOT / "docs" / "method.md").read_text(encoding="utf-8")
    listed = []
    for names, values in re.findall(r"^\| (`[A-Z_`, ]+`) \| `(.+?)` \|", page, re.MULTILINE):
        numbers = eval(f"[{values}]", {"inf": math.inf})
        listed += zip(re.findall(r"\w+", names), numbers, strict=True)
    in_code = [
        pair for part in (method, tuning) for pair in vars(part).items() if pair[0].isupper()
    ]
    assert dict(listed) == dict(in_code)
    assert len(listed) == len(in_code)


def prose(page):
    """A page without its fenced code."""
    return re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """Those that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", LINKING_PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"(`+).*?\1", "", prose(page), flags=re.DOTALL)
    broken = []
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
