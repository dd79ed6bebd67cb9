"""Every option that a message advises is taken from the message and run."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_cases import assert_reads_as, customers, read, run_fixture  # noqa: F401

import lrtc._cli

TABLE = customers()[["age", "income", "city", "churn"]]
HEADER, BODY = TABLE.to_csv(index=False, lineterminator="\n").split("\n", 1)
CLEAN = f"{HEADER}\n{BODY}"
UNNAMED = TABLE.set_axis(["x0", "x1", "x2", "x3"], axis=1)
REGIONS = TABLE.assign(churn=["EU", "NA", "AS"] * 20)
INCHES = TABLE.assign(city=['"5 wide', *["flat", "round"] * 29, "flat"])
ASK = TABLE.assign(income=["on request", *TABLE["income"][1:]])
LATE = pd.DataFrame({"kind": ["a" * 999, "b"] * 201 + ["café"], "y": ["u", "v"] * 201 + ["u"]})
OPTION = r"--[a-z-]+"
_WITH_VALUE = rf"{OPTION}[ =](?:'[^']*'|[^\s,]*[^\s,.])"


def text(table):
    return table.to_csv(index=False, lineterminator="\n")


# A file, and the table that the first advice must give.
FILES = {
    "no names": ("|a note\n" + BODY, UNNAMED),
    "two headers": (f"X1,X2,X3,Y\n{CLEAN}", TABLE),
    "units row": (f"{HEADER}\nyears,EUR,,\n{BODY}", TABLE),
    "three header rows": (f"{HEADER}\nc,c,d,d\n,,,class\n{BODY}", TABLE),
    "words above words": ("Q1,Q2\n" + text(TABLE[["city", "churn"]]), TABLE[["city", "churn"]]),
    "notes as wide as the table": (f"# by us, you, him, her\n# in May\n\n{CLEAN}", TABLE),
    "unit with points": (text(TABLE.assign(age=TABLE["age"].map("{}% p.a.".format))), TABLE),
    "thousands of dollars": (text(TABLE.assign(age=TABLE["age"].map("${}K".format))), TABLE),
    "wide title": (f"Made,by,us,in,May,for,you\n{CLEAN}", TABLE),
    "odd footer": (f"{CLEAN}\n60,rows\nEND\n", TABLE),
    "bare quote": (text(INCHES).replace('"""5 wide"', '"5 wide'), INCHES),
    "class named NA": (text(REGIONS), REGIONS),
    "kilograms": (text(TABLE.assign(age=TABLE["age"].map("{} kg".format))), TABLE),
    "digit in a unit": (text(TABLE.assign(age=TABLE["age"].map("{} kg/m2".format))), TABLE),
    "late accent": (text(LATE).encode("cp1252"), LATE),
    "rupees": (text(TABLE.assign(age=TABLE["age"].map("₹{}".format))), TABLE),
    "stray": (text(ASK.iloc[::-1]), TABLE.assign(income=[np.nan, *TABLE["income"][1:]]).iloc[::-1]),
    "thousands": ("a;y\n1,107;u\n2,114;v\n", pd.DataFrame({"a": [1107, 2114], "y": ["u", "v"]})),
}


def advised(message):
    """The alternatives, each a list of arguments."""
    return [shlex.split(x) for x in re.findall(rf"{_WITH_VALUE}(?: {_WITH_VALUE})*", message)]


@pytest.mark.parametrize("name", FILES)
def test_each_advice_on_a_file_works(run, name):
    content, expected = FILES[name]
    Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    refusal = run("fit", "data.csv")
    refusal.assert_refused("--")
    first, *others = advised(refusal.err)
    assert_reads_as("data.csv", expected, *first)
    for arguments in others:
        assert len(read("data.csv", *arguments).y)


DAYS = ["02/01/2024", "01/02/2024", "04/03/2024"] * 20
# A command that is refused or remarked on, and the arguments that follow its advice.
COMMANDS = [
    ("fit a.csv --target income --tree logistic", "--tree linear"),
    ("fit a.csv --target income --tree multiway", "--target churn"),
    ("fit a.csv --target churn --tree linear", "--target income"),
    ("fit a.csv --target day", "--target churn"),
    ("fit a.csv --time day", "--date-format %d/%m/%Y"),
    ("fit a.csv", "--time day --date-format %d/%m/%Y"),
    ("fit a.csv", "--levels day"),
    ("fit a.csv", "--keep id"),
    ("fit pairs.csv", "--group who"),
    ("fit nested.parquet", "--drop tags"),
    ("fit hashes.csv", "--separator #"),
    ("fit a.csv --picture effects", "--plot effects.svg"),
    ("fit a.csv --segments-only", "--segment city"),
    ("fit a.csv --rising city", "--order 'city=Zürich,São Paulo,New York'"),
    ("fit a.csv --order 'city=Zürich,São Paulo,New York'", "--rising city"),
    ("fit a.csv --order 'city=Zürich,São Paulo,New York'", "--falling city"),
    ("predict m.json a.csv --pdo 10", "--points"),
    ("predict m.json a.csv --odds-of no", "--background a.csv"),
    ("predict m.json a.csv --bad no", "--points"),
    ("validate m.json a.csv --cutoffs 5 -o t.csv", "--table cutoffs"),
    ("validate m.json renamed.csv", "--target left"),
]


@pytest.mark.parametrize(("command", "advice"), COMMANDS)
def test_advice_that_needs_a_choice_works(run, command, advice):
    TABLE.assign(id=range(60), day=DAYS)[["id", "day", *TABLE]].to_csv("a.csv", index=False)
    TABLE.assign(tags=[[1]] * 60)[["tags", *TABLE]].to_parquet("nested.parquet")
    TABLE.assign(city="x", income=TABLE["age"] % 3)[["income", "churn"]].to_csv(
        "hashes.csv", sep="#", index=False
    )
    TABLE.assign(city=[f"p{i // 2}" for i in range(60)]).rename(columns={"city": "who"}).to_csv(
        "pairs.csv", index=False
    )
    TABLE.rename(columns={"churn": "left"}).to_csv("renamed.csv", index=False)
    command, advice = shlex.split(command), shlex.split(advice)
    if command[0] == "fit":
        command += ["--no-score", "--max-depth", "2"]
    else:
        run("fit", "a.csv", "--binned", "--no-score", "-o", "m.json")
    before = run(*command)
    assert advice[0] in before.out + before.err
    after = run(*command, *advice)
    assert after.status == 0, after.err


def test_no_message_advises_an_option_that_no_test_runs():
    def options_in(paths):
        nodes = (n for path in paths for n in ast.walk(ast.parse(path.read_text("utf-8"))))
        texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
        return {option for each in texts for option in re.findall(rf"{OPTION}[a-z]", each)}

    sources = set(Path(lrtc._cli.__file__).parent.rglob("*.py"))
    named = options_in(path for path in sources if path.name != "arguments.py")
    named -= {"--true-risk", "--exposure", "--offset"}  # which are only ever refused
    from_messages = {"--skip-rows", "--skip-footer", "--quote", "--keep-class", "--unit"}
    assert named - options_in(Path(__file__).parent.glob("test_*.py")) - from_messages == set()
