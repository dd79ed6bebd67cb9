"""The command's options. This imports nothing heavy."""

from __future__ import annotations

import argparse
import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .._config import __version__
from .console import tell

_Parser = argparse.ArgumentParser
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_WORDS = {"none": None, "true": True, "false": False}


class _OneLineParser(_Parser):
    def error(self, message: str) -> NoReturn:
        tell(f"error: {message}. See '{self.prog} --help'.")
        self.exit(2)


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


def _separator(text: str) -> str:
    text = _SEPARATOR_NAMES.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise argparse.ArgumentTypeError("give one ASCII character, 'tab' or 'space'")
    return text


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
    "prune": ("X", "cv, none, or a number: higher gives a smaller tree"),
    "class_weight": ("balanced", "give rare classes the weight of common ones"),
    "n_jobs": ("N", "threads; by default, the cores that the process may use"),
}


def flag(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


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
        ("export", _export, "write a saved tree as SQL or ONNX"),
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
    group = parser.add_argument_group("parameters of the tree")
    for name, (metavar, summary) in PARAMETERS.items():
        group.add_argument(
            flag(name), type=_setting, default=argparse.SUPPRESS, metavar=metavar, help=summary
        )


def _predict(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "a .csv, .tsv or .parquet file (default: CSV on standard output)")
    parser.add_argument(
        "--reasons",
        type=_whole(1),
        nargs="?",
        const=3,
        default=0,
        metavar="N",
        help="add each row's N strongest reasons (3 if N is left out)",
    )
    parser.add_argument(
        "--reasons-for", metavar="CLASS", help="explain this class, not the predicted one"
    )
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
    _add_output(parser, "a .sql or .onnx file (default: print the SQL)")
    parser.add_argument("--format", choices=["sql", "onnx"], help="(default: by the file's name)")
    parser.add_argument("--table", default="data", help="the table to score (default: data)")
    parser.add_argument(
        "--dialect", default="sqlite", help="sqlite (the default), duckdb, postgres or spark"
    )
    parser.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="select this column too"
    )


def _compare(parser: _Parser) -> None:
    _add_training_options(parser)


def _demo(parser: _Parser) -> None:
    parser.add_argument(
        "--plot", type=Path, metavar="PATH", help="where to draw (default: lrtc-demo.png)"
    )


def _add_showing_options(parser: _Parser) -> None:
    parser.add_argument(
        "--odds-of", metavar="CLASS", help="of two classes, the one to show (default: the second)"
    )
    parser.add_argument(
        "--picture",
        choices=["tree", "effects", "importances"],
        default="tree",
        help="what to draw (default: tree)",
    )


def _add_model(parser: _Parser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="from 'lrtc fit' or lrtc.save")


def _add_output(parser: _Parser, summary: str) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help=summary)


def _add_columns(group: Any, option: str, summary: str) -> None:
    group.add_argument(option, action="append", default=[], metavar="COLUMNS", help=summary)


def _add_training_options(parser: _Parser) -> None:
    group = parser.add_argument_group("columns", "COLUMNS is a name, or names joined by commas.")
    group.add_argument("--target", metavar="COLUMN", help="what to predict (default: the last)")
    _add_columns(group, "--drop", "leave out")
    _add_columns(group, "--only", "use these and no others")
    _add_columns(group, "--keep", "use, though they look like ids")
    _add_columns(group, "--levels", "read as categories")
    _add_columns(group, "--numbers", "read as numbers")
    group.add_argument("--match-case", action="store_true", help="keep 'Yes' and 'yes' apart")
    group = parser.add_argument_group("held-out rows, for pruning and for the score")
    group.add_argument("--time", metavar="COLUMN", help="test only on later rows")
    group.add_argument("--date-format", metavar="FORMAT", help="of --time, such as %%d/%%m/%%Y")
    group.add_argument("--group", metavar="COLUMN", help="keep rows with one value together")
    group.add_argument("--folds", type=_whole(2), default=5, metavar="N", help="(default: 5)")
    group.add_argument("--seed", type=_whole(0), default=0, metavar="N", help="(default: 0)")
    _add_reading_options(parser)


def _add_reading_options(parser: _Parser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV, text, xlsx or Parquet")
    group = parser.add_argument_group("reading the file", "By default these come from the file.")
    group.add_argument("--encoding", type=_encoding, metavar="NAME", help="such as gbk or cp1252")
    group.add_argument("--separator", type=_separator, metavar="CHAR", help="or tab, or space")
    group.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark")
    group.add_argument(
        "--header-row", type=_whole(0), metavar="N", help="the row of column names; 0 if none"
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument(
        "--missing", action="append", default=[], metavar="TEXT", help="another word for missing"
    )
