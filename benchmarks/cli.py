"""The command line: ``python -m benchmarks SUITE [FOLDER]``."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Sequence
from pathlib import Path

from .bench import Bench

# Each suite's default time limit, in seconds per model and set.
SUITES = {
    "recipe": 0,
    "default": 300,
    "speed": 0,
    "field": 300,
    "regression": 300,
    "oblique": 15,
    "multiway": 0,
    "options": 0,
    "scale": 0,
    "shapes": 60,
    "interfaces": 0,
    "simulations": 0,
    "published": 0,
    "rates": 0,
    "intervals": 0,
    "monotone": 0,
    "scorecard": 0,
    "shapley": 0,
    "review": 0,
    "partitions": 0,
}
_WITHOUT_FOLDER = ("scale", "shapes", "interfaces", "simulations", "rates", "intervals", "review")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time lrtc and its peers.")
    add = parser.add_argument
    add("suite", choices=SUITES)
    add("folder", nargs="?", type=Path, help="Parquet sets; for published, a CSV listing")
    add("--sets", nargs="+", metavar="SET", help="only these sets, real or made up")
    add("--without", nargs="+", default=[], metavar="MODEL", help="leave these models out")
    add("--scale", type=float, default=1.0, help="multiplies the size of made-up data")
    add("--limit", type=float, metavar="SECONDS", help="per model and set; 0 for no limit")
    add("--out", type=Path, metavar="DIR", help="write SUITE.csv and SUITE.md here")
    add("--weka", type=Path, metavar="DIR", help="the folder of weka.jar and its sibling jars")
    add("--weka-skip", nargs="+", default=[], metavar="SET", help="sets that Weka does not get")
    add("--time-ordered", nargs="+", default=[], metavar="SET", help="add a forward holdout")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.suite == "published":
        if not (options.folder and options.folder.is_file()):
            parser.error("the published suite needs the path of a CSV file that lists its tables")
    elif options.suite not in _WITHOUT_FOLDER and not (
        options.folder and any(options.folder.glob("*.parquet"))
    ):
        parser.error(f"the {options.suite} suite needs a folder that holds Parquet files")
    if options.suite not in _WITHOUT_FOLDER:
        for name in [*options.time_ordered, *options.weka_skip]:
            if not (options.folder / f"{name}.parquet").is_file():
                parser.error(f"there is no {name}.parquet in {options.folder}")
    if options.weka and not (options.weka / "weka.jar").is_file():
        parser.error(f"there is no weka.jar in {options.weka}")
    if options.limit is None:
        options.limit = SUITES[options.suite]
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    with Bench(options) as bench:
        importlib.import_module(f".suites.{options.suite}", __package__).run(bench)
        bench.finish()
