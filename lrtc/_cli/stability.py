"""``lrtc stability``."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import pandas as pd

import lrtc

from .._model.view import labels_of
from .frames import print_frame, write_frame
from .labels import find_class
from .outputs import check_output
from .rows import read_rows, taking_rows
from .writing import TABLES


def run(options: Namespace) -> None:
    paths = options.then, options.file
    check_output(options.output, TABLES, [options.model, *paths])
    model = lrtc.load(options.model)
    target = find_class(labels_of(model), options.odds_of, "--odds-of")
    then, now = (read_rows(model, path, options) for path in paths)
    table = lrtc.stability_table(
        taking_rows(model),
        then.X,
        now.X,
        sample_weight_then=then.weights,
        sample_weight_now=now.weights,
        n_bins=options.n_bins,
        by_bin=options.by_bin,
        target=target,
    )
    if options.output:
        write_frame(table, options.output)
    else:
        print(f"Read {len(then.X):,} rows from {paths[0]} and {len(now.X):,} from {paths[1]}.")
        print_stability(table, *paths)


def print_stability(table: pd.DataFrame, then: Path, now: Path) -> None:
    print_frame(f"Stability from {then} to {now}:", table, ["kind", "name", "bin"])
