"""Defines the command's options and their help.

It also rewords the library's messages so that they name these options. It imports no numeric
library, so that ``--help`` is quick.
"""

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
from .files.paths import SeveralPaths

_Parser = argparse.ArgumentParser
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_QUOTES = {"double": '"', '"': '"', "single": "'", "'": "'", "none": ""}
_TREES = ["logistic", "oblique", "multiway", "linear"]
_SHOWN_CLASS = "the class that is shown (default: the second of two, or every class)"
_SECOND_OR_ALL = "(default: the second of two classes, or every class if there are more)"
_WORDS = {"none": None, "true": True, "false": False}


# The estimators' parameters that are options, each with its placeholder and help.
PARAMETERS = {
    "loss": ("NAME", "for counts or amounts: poisson, gamma or tweedie"),
    "power": ("X", "the power of --loss tweedie, from 1 to 2 (default: 1.5)"),
    "max_depth": ("N", "the maximum depth; 0 gives one leaf"),
    "max_leaf_nodes": ("N", "the maximum number of leaves"),
    "min_samples_leaf": ("N", "the minimum size of a leaf, as a count or a fraction of the rows"),
    "criterion": ("NAME", "how splits are chosen, such as gini or information_gain"),
    "leaf_model": ("NAME", "how the leaves are fitted: pooled, independent or constant"),
    "alpha": ("X", "the strength of the leaves' penalty, or auto"),
    "l1_ratio": ("X", "the lasso's share of the penalty, from 0 to 1"),
    "n_hinges": ("N", "let each slope change at this many quantiles, or auto for curves"),
    "select_terms": ("X", "drop terms and changes without evidence: true, false or auto"),
    "max_coefficients": ("N", "the maximum number of coefficients in the whole model"),
    "max_features": ("N", "the maximum number of columns in a split of an oblique tree"),
    "prune": ("X", "how to prune: auto, cv, none, or a number (higher gives a smaller tree)"),
    "class_weight": ("balanced", "give every class the same total weight"),
    "weight_kind": ("NAME", "what --weight holds: count, relative or auto"),
    "n_jobs": ("N", "the number of threads (default: all available cores)"),
}


# The parameters of a scorecard, each with its help.
SCALE = {
    "pdo": "the points that double the odds (default: 20)",
    "base_score": "the score at the base odds (default: 600)",
    "base_odds": "the odds of good to bad at the base score (default: 50)",
}
FORMATS = ["sql", "onnx", "pmml"]
N_REASONS = 3
MOST_RESAMPLED_ROWS = 50_000  # by default

_RENAMED = {
    "change_features": "--changes",
    "coef_signs": "--rising or --falling",
    "sample_weight": "--weight",
    "segments": "--segment",
    "special_values": "--special",
    "split_features": "--segments-only",
}

_LIBRARY_NAMES = [*PARAMETERS, *SCALE, "segments", "binned", "cutoffs", "confidence", "background"]
_LIBRARY_NAMES += [
    "coef_signs",
    "special_values",
    "n_bins",
    "true_risk",
    "reasons",
    "sample_weight",
    "exposure",
    "offset",
    "change_features",
    "bins",
]
_PHRASES = {
    "Fit LogisticModelTree(binned=True)": "Run lrtc fit with --binned",
    "Fit LinearModelTree with loss=": "Run lrtc fit with --loss ",
    "set split_features=[]": "pass --segments-only",
}
# Users' text is in quotes, and is passed over.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_PARAMETER = rf"(?<![^\s(])({'|'.join(_LIBRARY_NAMES)})(=|(?=[.,:;)]?(?:\s|$)))"
_TO_REWORD = re.compile("|".join([_QUOTED, _PARAMETER, *map(re.escape, _PHRASES)]))


class _OneLineParser(_Parser):
    """A parser that reports a mistake in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        tell(f"error: {message}. See '{self.prog} --help'.")
        self.exit(2)


class _OneOrSeveral(argparse.Action):
    """Stores FILE as one path, or as ``SeveralPaths`` if a shell expanded a pattern."""

    def __call__(self, _: Any, options: Any, paths: Any, option: str | None = None) -> None:
        options.file = paths[0] if len(paths) == 1 else SeveralPaths(paths)


def _bytes(text: str) -> float:
    """Convert a size such as "8GB" or "512MiB" to bytes."""
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt])(i?)b?", text.lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 8GB")
    return float(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2]))


def _whole(least: int) -> Callable[[str], int]:
    """Return a converter that accepts whole numbers of ``least`` or more."""

    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return read


def _setting(text: str) -> Any:
    """Convert text to a number, None or a boolean if it is one. The estimator checks it later."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)


def _cutoffs(text: str) -> int | list[float]:
    """Convert text to a count of cut-offs, or to a list of probabilities or rates."""
    if text.isdecimal():
        return _whole(1)(text)
    with suppress(ValueError):
        cutoffs = [float(each) for each in text.split(",")]
        if all(each >= 0 for each in cutoffs):
            return cutoffs
    raise argparse.ArgumentTypeError(f"{text!r} is not a count or probabilities like 0.1,0.25")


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


def flag(parameter: str) -> str:
    """Return the option that sets a parameter of the library."""
    return _RENAMED.get(parameter, "--" + parameter.replace("_", "-"))


def build_parser() -> _Parser:
    """Return the parser of all subcommands. It sets ``command``, and the ``module`` that has it."""
    parser = _OneLineParser(
        prog="lrtc",
        description="Fit a logistic model tree to a table, then draw it, check it and predict "
        "with it. For an example, run 'lrtc demo'.",
    )
    parser.add_argument("--version", action="version", version=f"lrtc {__version__}")
    _add_switch(parser, "--traceback", "show where in the code an error arose")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module, add_options, summary in [
        ("fit", "fit", _fit, "fit a tree to a file, print it and score it"),
        ("predict", "predict", _predict, "write a label and probabilities for each row of a file"),
        ("show", "show", _show, "print or draw a saved tree"),
        ("export", "show", _export, "write a saved tree as SQL, ONNX or PMML"),
        ("scorecard", "show", _scorecard, "print or write a saved tree as whole points"),
        ("rating", "show", _rating, "print or write a saved tree of rates as its multipliers"),
        ("validate", "validate", _validate, "measure a saved tree on a file with known outcomes"),
        ("stability", "validate", _stability, "measure how the data changed between two files"),
        ("refit", "validate", _refit, "re-estimate a saved tree on new rows, with the same splits"),
        ("compare", "compare", _compare, "cross-validate several kinds of model on a file"),
        ("demo", "fit", _demo, "fit and draw an example"),
    ]:
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        command.set_defaults(module=module)
        add_options(command)
    return parser


def _fit(parser: _Parser) -> None:
    summary = "the kind of tree (default: logistic for classes, linear for a quantity)"
    parser.add_argument("--tree", choices=_TREES, help=summary)
    _add_output(parser, "save the model as a .json file")
    _add_path(parser, "--plot", "draw the tree in a .png, .svg or .pdf file")
    _add_path(parser, "--report", "write an HTML report")
    _add_showing_options(parser)
    summary = "refit on N half-samples, for the bands of --plot and --report (default: 100, but 0 "
    _add_count(parser, "--resamples", 0, f"{summary}above {MOST_RESAMPLED_ROWS:,} rows)")
    _add_switch(parser, "--no-score", "do not compute the score on held-out rows")
    _add_training_options(parser)
    _add_partition_options(parser)
    group = parser.add_argument_group("parameters of the tree")
    summary = "what each row's count or amount was observed over, such as years; it needs --loss"
    group.add_argument("--exposure", metavar="COLUMN", help=summary)
    group.add_argument("--offset", metavar="COLUMN", help="add this column to the score as it is")
    for name, (metavar, summary) in PARAMETERS.items():
        group.add_argument(
            flag(name), type=_setting, default=argparse.SUPPRESS, metavar=metavar, help=summary
        )


def _predict(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "write a .csv, .tsv or .parquet file (default: print CSV)")
    _add_reasons_and_points(parser)
    _add_path(parser, "--background", "add Shapley values, relative to this file's rows", "FILE")
    _add_odds_of(parser, f"the class that the Shapley values explain {_SECOND_OR_ALL}")
    _add_list(parser, "--keep", "copy these columns, such as an id, to the output")
    _add_reading_options(parser)


def _show(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "write a .png, .svg, .pdf or .txt file (default: print the text)")
    _add_count(parser, "--max-depth", 0, "show only the top N levels of the tree")
    summary = "print a base equation and each node's changes, or each leaf's full equation"
    parser.add_argument("--form", choices=["changes", "full"], help=summary)
    _add_showing_options(parser)


def _export(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "write a .sql, .onnx or .pmml file (default: print the SQL)")
    parser.add_argument("--format", choices=FORMATS, help="the format (default: from -o, or SQL)")
    parser.add_argument("--table", default="data", help="the SQL table to score (default: data)")
    summary = "the kind of SQL: sqlite (the default), duckdb, postgres or spark"
    parser.add_argument("--dialect", default="sqlite", help=summary)
    _add_list(parser, "--keep", "also select this column in the SQL", "COLUMN")
    _add_reasons_and_points(parser)


def _scorecard(parser: _Parser) -> None:
    _add_model(parser)
    _add_switch(parser, "--as-options", "print the card's bins as options for 'lrtc fit'")
    _add_output(parser, "write an .xlsx, .csv, .tsv or .parquet file (default: print the card)")
    _add_scale(parser)


def _rating(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "write a .csv, .tsv or .parquet file (default: print the table)")


def _validate(parser: _Parser) -> None:
    _add_model(parser)
    _add_target(parser)
    _add_weight(parser)
    _add_odds_of(parser, f"the class that counts as the event {_SECOND_OR_ALL}")
    summary = "print all of this table (default: the main columns of measures and cutoffs)"
    parser.add_argument("--table", choices=["measures", "cutoffs", "intervals"], help=summary)
    _add_output(parser, "write that table, or else the measures, as .csv, .tsv or .parquet")
    summary = "the number of cut-offs (default: 10), or a list of them such as 0.1,0.25"
    parser.add_argument("--cutoffs", type=_cutoffs, metavar="N", help=summary)
    summary = "the confidence level of the intervals (default: 0.95)"
    parser.add_argument("--confidence", type=float, default=0.95, metavar="X", help=summary)
    _add_switch(parser, "--true-risk", "correct the probabilities for --class-weight")
    _add_path(parser, "--then", "also measure how the data changed since this earlier file", "FILE")
    _add_path(parser, "--report", "write an HTML report")
    _add_reading_options(parser)
    _add_partition_options(parser)


def _stability(parser: _Parser) -> None:
    _add_model(parser)
    _add_path(parser, "then", "the earlier file, with which FILE is compared", "THEN")
    _add_output(parser, "write a .csv, .tsv or .parquet file (default: print the table)")
    _add_odds_of(parser, f"the class whose score is compared {_SECOND_OR_ALL}")
    _add_count(parser, "--n-bins", 2, "cut each numeric column into N bins (default: 10)", 10)
    _add_weight(parser)
    _add_switch(parser, "--by-bin", "give a line for each bin")
    _add_reading_options(parser, takes_several=False)  # THEN's files could not be told from them


def _refit(parser: _Parser) -> None:
    _add_model(parser)
    _add_output(parser, "save the new model as a .json file", required=True)
    parts = ["equations", "intercepts"]
    summary = "re-estimate the whole equations (the default), or only their intercepts"
    parser.add_argument("--parts", choices=parts, default="equations", help=summary)
    _add_target(parser)
    _add_weight(parser)
    _add_odds_of(parser)
    _add_reading_options(parser)
    _add_partition_options(parser)


def _compare(parser: _Parser) -> None:
    _add_odds_of(parser, "the class that --rising and --falling refer to (default: the second)")
    metavar, summary = PARAMETERS["weight_kind"]
    parser.add_argument("--weight-kind", default="auto", metavar=metavar, help=summary)
    _add_training_options(parser)


def _demo(parser: _Parser) -> None:
    _add_path(parser, "--plot", "draw the tree in this file (default: lrtc-demo.png)")


def _add_showing_options(parser: _Parser) -> None:
    _add_odds_of(parser)
    pictures = ["tree", "effects", "importances"]
    summary = "what to draw (default: tree)"
    parser.add_argument("--picture", choices=pictures, default="tree", help=summary)
    summary = "draw --picture effects as scores, or as probabilities or rates (default: link)"
    parser.add_argument("--scale", choices=["link", "response"], default="link", help=summary)


def _add_reasons_and_points(parser: _Parser) -> None:
    summary = f"add each row's N strongest reasons ({N_REASONS} if N is left out)"
    parser.add_argument(
        "--reasons",
        type=_whole(1),
        nargs="?",
        const=N_REASONS,
        default=0,
        metavar="N",
        help=summary,
    )
    summary = "give reasons for this class (default: the predicted class)"
    parser.add_argument("--reasons-for", metavar="CLASS", help=summary)
    group = parser.add_argument_group("points")
    _add_switch(group, "--points", "add the points of 'lrtc scorecard'")
    _add_scale(group)


def _add_scale(group: Any) -> None:
    group.add_argument("--bad", metavar="CLASS", help="the bad class (default: the second)")
    for name, summary in SCALE.items():
        group.add_argument(flag(name), type=float, metavar="X", help=summary)


def _add_training_options(parser: _Parser) -> None:
    group = parser.add_argument_group("columns", "COLUMNS is a name, or names joined by commas.")
    _add_target(group, "the last column")
    _add_weight(group)
    _add_list(group, "--drop", "leave out these columns")
    _add_list(group, "--only", "use only these columns as features")
    _add_list(group, "--keep", "use these columns even if they look like ids")
    _add_list(group, "--levels", "read these columns as categories")
    _add_list(group, "--numbers", "read these columns as numbers")
    _add_list(group, "--keep-class", "read a label such as NA as a class, not as missing", "TEXT")
    _add_switch(group, "--match-case", "treat 'Yes' and 'yes' as different levels")

    group = parser.add_argument_group("what you know", "The odds are those of --odds-of.")
    _add_list(group, "--rising", "the odds or the quantity may only rise as these columns rise")
    _add_list(group, "--falling", "the odds or the quantity may only fall as these columns rise")
    summary = "order the levels for --rising or --falling, as in grade=low,middle,high"
    _add_list(group, "--order", summary, "COLUMNS=LEVELS")
    summary = "treat these numbers as codes and not as amounts, as in months=-1,999"
    _add_list(group, "--special", summary, "COLUMNS=CODES")
    summary = "split on this column first, as in region, age=30,60 or city=a,b/c"
    _add_list(group, "--segment", summary, "COLUMN[=VALUES]")
    _add_switch(group, "--segments-only", "make only the splits of --segment")
    _add_list(group, "--changes", "let segments change only these columns, such as a treatment")
    summary = "set a column's knots, edges or groups, as in age=25,40 or purpose=car,home/other"
    _add_list(group, "--bins", summary, "COLUMN=VALUES")
    _add_switch(group, "--binned", "cut numeric columns into bins, as a scorecard needs")

    group = parser.add_argument_group("time, groups and held-out rows")
    group.add_argument("--time", metavar="COLUMN", help="train on earlier rows, test on later ones")
    summary = "how the dates of --time are written, such as %%d/%%m/%%Y"
    group.add_argument("--date-format", metavar="FORMAT", help=summary)
    group.add_argument("--group", metavar="COLUMN", help="keep rows with equal values in one fold")
    _add_count(group, "--folds", 2, "the number of cross-validation folds (default: 5)", 5)
    _add_count(group, "--seed", 0, "the random seed (default: 0)", 0)
    _add_reading_options(parser)


def _add_partition_options(parser: _Parser) -> None:
    group = parser.add_argument_group("large tables", "Reading in partitions needs lrtc[dask].")
    group.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster")
    summary = "use partitions if the table needs more than this, such as 8GB (default: all memory)"
    group.add_argument("--memory", type=_bytes, metavar="SIZE", help=summary)


def _add_reading_options(parser: _Parser, takes_several: bool = True) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": _OneOrSeveral} if takes_several else {}
    summary = "a CSV, Excel, Parquet, JSON, ARFF, libsvm, Stata or SAS file, a folder or a pattern"
    parser.add_argument("file", type=Path, metavar="FILE", help=summary, **several)
    group = parser.add_argument_group("reading the file", "Most of these are found from the file.")
    summary = "the text encoding, such as gbk or cp1252"
    group.add_argument("--encoding", type=_encoding, metavar="NAME", help=summary)
    summary = "the character between cells, or 'tab' or 'space'"
    group.add_argument("--separator", type=_separator, metavar="CHAR", help=summary)
    summary = "the quotes around cells: double, single or none"
    group.add_argument("--quote", type=_quote, metavar="MARK", help=summary)
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark")
    _add_count(group, "--header-row", 0, "the row that has the column names, or 0 if none has")
    _add_count(group, "--skip-rows", 0, "the first N rows hold no data", 0)
    _add_count(group, "--skip-footer", 0, "the last N rows hold no data; empty rows do not count")
    _add_list(group, "--unit", "remove this unit from numbers, such as kg", "TEXT")
    _add_list(group, "--missing", "also read this text as a missing value", "TEXT")


def _add_model(parser: _Parser) -> None:
    _add_path(parser, "model", "a model that 'lrtc fit -o' or lrtc.save wrote", "MODEL")


def _add_output(parser: _Parser, summary: str, required: bool = False) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=required, metavar="PATH", help=summary
    )


def _add_odds_of(parser: _Parser, summary: str = _SHOWN_CLASS) -> None:
    parser.add_argument("--odds-of", metavar="CLASS", help=summary)


def _add_target(group: Any, default: str = "the same as in training") -> None:
    group.add_argument("--target", metavar="COLUMN", help=f"what to predict (default: {default})")


def _add_weight(group: Any) -> None:
    group.add_argument("--weight", metavar="COLUMN", help="each row's count or survey weight")


def _add_path(group: Any, option: str, summary: str, metavar: str = "PATH") -> None:
    group.add_argument(option, type=Path, metavar=metavar, help=summary)


def _add_switch(group: Any, option: str, summary: str) -> None:
    group.add_argument(option, action="store_true", help=summary)


def _add_count(group: Any, option: str, least: int, summary: str, default: Any = None) -> None:
    group.add_argument(option, type=_whole(least), default=default, metavar="N", help=summary)


def _add_list(group: Any, option: str, summary: str, metavar: str = "COLUMNS") -> None:
    """Add an option that may be repeated, and whose values are collected in a list."""
    group.add_argument(option, action="append", default=[], metavar=metavar, help=summary)


def in_options(message: str) -> str:
    """Return a message of the library with each parameter replaced by its option."""
    return _TO_REWORD.sub(_reworded, message)


def _reworded(match: re.Match[str]) -> str:
    """Return the replacement for one match. A plain word such as "segments" stays in a sentence."""
    name, equals = match.groups()
    if name is None:
        return _PHRASES.get(match[0], match[0])
    is_plain_word = "_" not in name and not equals and match.start() > 0
    return match[0] if is_plain_word else flag(name) + " " * bool(equals)
