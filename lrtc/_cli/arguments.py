"""The command's options. This imports nothing heavy."""

from __future__ import annotations

import argparse
import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .._config import __version__
from .console import tell
from .files.paths import Several

_Parser = argparse.ArgumentParser
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_QUOTES = {"double": '"', '"': '"', "single": "'", "'": "'", "none": ""}
_WORDS = {"none": None, "true": True, "false": False}


class _OneLineParser(_Parser):
    def error(self, message: str) -> NoReturn:
        tell(f"error: {message}. See '{self.prog} --help'.")
        self.exit(2)


class _OneOrSeveral(argparse.Action):
    def __call__(self, _: Any, options: Any, paths: Any, option: str | None = None) -> None:
        options.file = paths[0] if len(paths) == 1 else Several(paths)


def _bytes(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt])(i?)b?", text.lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 8GB")
    return float(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2]))


def _whole(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return read


def _setting(text: str) -> Any:
    """A parameter's value, which the estimator checks."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)


def _cutoffs(text: str) -> int | list[float]:
    if text.isdecimal():
        return _whole(1)(text)
    with suppress(ValueError):
        cutoffs = [float(each) for each in text.split(",")]
        if all(0 <= each <= 1 for each in cutoffs):
            return cutoffs
    raise argparse.ArgumentTypeError(f"{text!r} is neither a count nor probabilities like 0.1,0.25")


def _separator(text: str) -> str:
    text = _SEPARATOR_NAMES.get(text, text)
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError("give one character, 'tab' or 'space'")
    return text


def _quote(text: str) -> str:
    if text not in _QUOTES:
        raise argparse.ArgumentTypeError("give double, single or none")
    return _QUOTES[text]


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None
    return codecs.lookup(text).name


# The estimators' parameters that are options, each with its placeholder and help.
PARAMETERS = {
    "max_depth": ("N", "the most splits on the way to a leaf; 0 gives one leaf"),
    "max_leaf_nodes": ("N", "the most leaves"),
    "min_samples_leaf": ("N", "the fewest rows in a leaf: a count or a fraction"),
    "criterion": ("NAME", "how splits are chosen, such as gini or information_gain"),
    "leaf_model": ("NAME", "pooled, independent or constant"),
    "alpha": ("X", "the strength of the leaves' penalty, or auto"),
    "l1_ratio": ("X", "the lasso's share of the penalty, from 0 to 1"),
    "n_hinges": ("N", "let each slope change at this many quantiles, or auto for curves"),
    "select_terms": ("X", "drop terms and changes without evidence: true, false or auto"),
    "max_coefficients": ("N", "the most coefficients in the whole model"),
    "max_features": ("N", "the most columns in one split of an oblique tree"),
    "prune": ("X", "auto, cv, none, or a number: higher gives a smaller tree"),
    "class_weight": ("balanced", "give rare classes the weight of common ones"),
    "weight_kind": ("NAME", "what --weight holds: count, relative or auto"),
    "n_jobs": ("N", "threads; by default, the cores that the process may use"),
}


# The parameters of a scorecard, each with its help.
SCALE = {
    "pdo": "the points that double the odds (default: 20)",
    "base_score": "the score at the base odds (default: 600)",
    "base_odds": "good to bad (default: 50)",
}
FORMATS = ["sql", "onnx", "pmml"]
N_REASONS = 3

_RENAMED = {
    "coef_signs": "--rising or --falling",
    "sample_weight": "--weight",
    "segments": "--segment",
    "special_values": "--special",
    "split_features": "--segments-only",
}


def flag(parameter: str) -> str:
    return _RENAMED.get(parameter, "--" + parameter.replace("_", "-"))


def build_parser() -> _Parser:
    parser = _OneLineParser(
        prog="lrtc",
        description="Logistic model trees: from a spreadsheet to a tree, a picture and "
        "predictions. To see one now, run 'lrtc demo'.",
    )
    parser.add_argument("--version", action="version", version=f"lrtc {__version__}")
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add_options, summary in [
        ("fit", _fit, "fit a tree to a file, print it and score it"),
        ("predict", _predict, "write a label and probabilities for each row of a file"),
        ("show", _show, "print or draw a saved tree"),
        ("export", _export, "write a saved tree as SQL, ONNX or PMML"),
        ("scorecard", _scorecard, "print or write a saved tree as whole points"),
        ("validate", _validate, "measure a saved tree on a file with known outcomes"),
        ("stability", _stability, "measure how far the rows have moved between two files"),
        ("refit", _refit, "re-estimate a saved tree on new rows, with the same splits"),
        ("compare", _compare, "cross-validate several kinds of model on a file"),
        ("demo", _demo, "fit and draw an example"),
    ]:
        description = f"{summary[0].upper()}{summary[1:]}."
        add_options(commands.add_parser(name, help=summary, description=description))
    return parser


def _fit(parser: _Parser) -> None:
    parser.add_argument(
        "--tree",
        choices=["logistic", "oblique", "multiway", "linear"],
        help="the kind of tree (default: logistic for classes, linear for a quantity)",
    )
    _add_output(parser, "save the model, as JSON")
    parser.add_argument("--plot", type=Path, metavar="PATH", help="draw it: .png, .svg or .pdf")
    parser.add_argument("--report", type=Path, metavar="PATH", help="write an HTML report")
    _add_showing_options(parser)
    parser.add_argument("--no-score", action="store_true", help="skip the held-out score")
    _add_training_options(parser)
    _add_partition_options(parser)
    group = parser.add_argument_group("parameters of the tree")
    for name, (metavar, summary) in PARAMETERS.items():
        group.add_argument(
            flag(name), type=_setting, default=argparse.SUPPRESS, metavar=metavar, help=summary
        )


def _predict(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "a .csv, .tsv or .parquet file (default: CSV on standard output)")
    _add_reasons_and_points(parser)
    parser.add_argument(
        "--background", type=Path, metavar="FILE", help="add Shapley values against these rows"
    )
    _add_odds_of(parser, "the class of the Shapley values (default: the second, or each of more)")
    _add_columns(parser, "--keep", "copy a column, such as an id, to the output")
    _add_reading_options(parser)


def _show(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "a .png, .svg, .pdf or .txt file (default: print the text)")
    parser.add_argument("--max-depth", type=_whole(0), metavar="N", help="show only the top levels")
    parser.add_argument(
        "--form",
        choices=["changes", "full"],
        help="a base and each node's changes, or an equation per leaf (default: by the model)",
    )
    _add_showing_options(parser)


def _export(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "a .sql, .onnx or .pmml file (default: print the SQL)")
    parser.add_argument("--format", choices=FORMATS, help="(default: by the file's name)")
    parser.add_argument("--table", default="data", help="the table to score (default: data)")
    parser.add_argument(
        "--dialect", default="sqlite", help="sqlite (the default), duckdb, postgres or spark"
    )
    parser.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="select this column too"
    )
    _add_reasons_and_points(parser)


def _scorecard(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "an .xlsx, .csv, .tsv or .parquet file (default: print the card)")
    _add_scale(parser)


def _validate(parser: _Parser) -> None:
    _add_model(parser)
    _add_target(parser)
    _add_weight(parser)
    _add_odds_of(parser, "the class that is the event (default: the second, or each of more)")
    parser.add_argument(
        "--table",
        choices=["measures", "cutoffs", "intervals"],
        help="print this table whole (default: the chief columns of the first two)",
    )
    _add_output(parser, "write the table, by default the measures: .csv, .tsv or .parquet")
    parser.add_argument(
        "--cutoffs", type=_cutoffs, metavar="N", help="how many (default: 10), or such as 0.1,0.25"
    )
    parser.add_argument(
        "--confidence", type=float, default=0.95, metavar="X", help="of intervals (default: 0.95)"
    )
    parser.add_argument("--true-risk", action="store_true", help="undo --class-weight's shift")
    parser.add_argument(
        "--then", type=Path, metavar="FILE", help="add the stability since these earlier rows"
    )
    parser.add_argument("--report", type=Path, metavar="PATH", help="write an HTML report")
    _add_reading_options(parser)
    _add_partition_options(parser)


def _stability(parser: _Parser) -> None:
    _add_model(parser)
    parser.add_argument("then", type=Path, metavar="THEN", help="the rows from before FILE's")
    _add_output(parser, "a .csv, .tsv or .parquet file (default: print the table)")
    _add_odds_of(parser, "the class of the score (default: the second, or each of more)")
    parser.add_argument(
        "--n-bins", type=_whole(2), default=10, metavar="N", help="of numbers (default: 10)"
    )
    _add_weight(parser)
    parser.add_argument("--by-bin", action="store_true", help="give a line for each bin")
    _add_reading_options(parser, takes_several=False)  # THEN's files could not be told from them


def _refit(parser: _Parser) -> None:
    _add_model(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="PATH", help="the new model, as JSON"
    )
    parser.add_argument(
        "--parts",
        choices=["equations", "intercepts"],
        default="equations",
        help="what to re-estimate; intercepts only recalibrates (default: equations)",
    )
    _add_target(parser)
    _add_weight(parser)
    _add_odds_of(parser)
    _add_reading_options(parser)
    _add_partition_options(parser)


def _compare(parser: _Parser) -> None:
    _add_odds_of(parser, "the class that --rising and --falling speak of (default: the second)")
    metavar, summary = PARAMETERS["weight_kind"]
    parser.add_argument("--weight-kind", default="auto", metavar=metavar, help=summary)
    _add_training_options(parser)


def _demo(parser: _Parser) -> None:
    parser.add_argument(
        "--plot", type=Path, metavar="PATH", help="where to draw (default: lrtc-demo.png)"
    )


def _add_showing_options(parser: _Parser) -> None:
    _add_odds_of(parser)
    parser.add_argument(
        "--picture",
        choices=["tree", "effects", "importances"],
        default="tree",
        help="what to draw (default: tree)",
    )


def _add_odds_of(
    parser: _Parser, summary: str = "of two classes, the one to show (default: the second)"
) -> None:
    parser.add_argument("--odds-of", metavar="CLASS", help=summary)


def _add_target(parser: _Parser) -> None:
    parser.add_argument("--target", metavar="COLUMN", help="the outcome (default: as in training)")


def _add_weight(group: Any) -> None:
    group.add_argument("--weight", metavar="COLUMN", help="each row's count or survey weight")


def _add_reasons_and_points(parser: _Parser) -> None:
    parser.add_argument(
        "--reasons",
        type=_whole(1),
        nargs="?",
        const=N_REASONS,
        default=0,
        metavar="N",
        help=f"add each row's N strongest reasons ({N_REASONS} if N is left out)",
    )
    parser.add_argument(
        "--reasons-for", metavar="CLASS", help="explain this class, not the predicted one"
    )
    group = parser.add_argument_group("points")
    group.add_argument("--points", action="store_true", help="add the points of 'lrtc scorecard'")
    _add_scale(group)


def _add_scale(group: Any) -> None:
    group.add_argument("--bad", metavar="CLASS", help="the bad class (default: the second)")
    for name, summary in SCALE.items():
        group.add_argument(flag(name), type=float, metavar="X", help=summary)


def _add_knowledge_options(parser: _Parser) -> None:
    group = parser.add_argument_group("what you know", "Signs speak of the class of --odds-of.")
    _add_columns(group, "--rising", "the odds, or the quantity, may only rise with these")
    _add_columns(group, "--falling", "they may only fall with these")
    for option, metavar, summary in [
        ("--order", "COLUMNS=LEVELS", "for a sign, from the lowest up: grade=low,middle,high"),
        ("--special", "COLUMNS=CODES", "numbers that are no quantities: months=-1,999"),
        ("--segment", "COLUMN[=VALUES]", "split here first: region, age=30,60 or city=a,b/c"),
    ]:
        group.add_argument(option, action="append", default=[], metavar=metavar, help=summary)
    group.add_argument("--segments-only", action="store_true", help="make no other splits")
    group.add_argument("--binned", action="store_true", help="fit steps, as a scorecard needs")


def _add_model(parser: _Parser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="from 'lrtc fit' or lrtc.save")


def _add_output(parser: _Parser, summary: str) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help=summary)


def _add_columns(group: Any, option: str, summary: str) -> None:
    group.add_argument(option, action="append", default=[], metavar="COLUMNS", help=summary)


def _add_training_options(parser: _Parser) -> None:
    group = parser.add_argument_group("columns", "COLUMNS is a name, or names joined by commas.")
    group.add_argument("--target", metavar="COLUMN", help="what to predict (default: the last)")
    _add_weight(group)
    _add_columns(group, "--drop", "leave out")
    _add_columns(group, "--only", "use these and no others")
    _add_columns(group, "--keep", "use, though they look like ids")
    _add_columns(group, "--levels", "read as categories")
    _add_columns(group, "--numbers", "read as numbers")
    group.add_argument(
        "--keep-class", action="append", default=[], metavar="TEXT", help="a class named like NA"
    )
    group.add_argument("--match-case", action="store_true", help="keep 'Yes' and 'yes' apart")
    _add_knowledge_options(parser)
    group = parser.add_argument_group("time, groups and held-out rows")
    group.add_argument("--time", metavar="COLUMN", help="test only on later rows")
    group.add_argument("--date-format", metavar="FORMAT", help="of --time, such as %%d/%%m/%%Y")
    group.add_argument("--group", metavar="COLUMN", help="keep rows with one value together")
    group.add_argument("--folds", type=_whole(2), default=5, metavar="N", help="(default: 5)")
    group.add_argument("--seed", type=_whole(0), default=0, metavar="N", help="(default: 0)")
    _add_reading_options(parser)


def _add_partition_options(parser: _Parser) -> None:
    group = parser.add_argument_group("large tables", "Partitions need lrtc[dask].")
    group.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster")
    group.add_argument(
        "--memory",
        type=_bytes,
        metavar="SIZE",
        help="use partitions past this, such as 8GB (default: the machine's or container's)",
    )


def _add_reading_options(parser: _Parser, takes_several: bool = True) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": _OneOrSeveral} if takes_several else {}
    summary = "CSV, text, xlsx, Parquet, JSON, ARFF, libsvm, Stata or SAS; or a folder or pattern"
    parser.add_argument("file", type=Path, metavar="FILE", help=summary, **several)
    group = parser.add_argument_group("reading the file", "By default these come from the file.")
    group.add_argument("--encoding", type=_encoding, metavar="NAME", help="such as gbk or cp1252")
    group.add_argument("--separator", type=_separator, metavar="CHAR", help="or tab, or space")
    group.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark")
    group.add_argument(
        "--header-row", type=_whole(0), metavar="N", help="the row of column names; 0 if none"
    )
    group.add_argument(
        "--skip-rows", type=_whole(0), default=0, metavar="N", help="no data in the first N rows"
    )
    group.add_argument(
        "--skip-footer", type=_whole(0), metavar="N", help="no data in the last N that are filled"
    )
    group.add_argument("--quote", type=_quote, metavar="MARK", help="double, single or none")
    group.add_argument(
        "--unit", action="append", default=[], metavar="TEXT", help="beside numbers, such as kg"
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument(
        "--missing", action="append", default=[], metavar="TEXT", help="another word for missing"
    )
