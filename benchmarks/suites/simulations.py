"""The default on made-up tables with known risks, against logistic regression and class shares."""

from __future__ import annotations

import pandas as pd

from ..bench import Bench
from ..simulations import SIZES, cells, measure

_ROWS_PER_CELL = 300_000  # over all its seeds
_FEWEST_SEEDS, _MOST_SEEDS = 3, 30


def run(bench: Bench) -> None:
    rows = []
    for cell in cells(tuple(sorted(set(map(bench.scaled, SIZES))))):
        if bench.wants(cell.rows):
            n_seeds = min(max(_ROWS_PER_CELL // cell.size, _FEWEST_SEEDS), _MOST_SEEDS)
            rows.append(cell._asdict() | measure(cell, n_seeds))
            bench.record(rows[-1])
    if not rows:
        return
    table = pd.DataFrame(rows)
    summary = table.groupby("rows", sort=False).agg(
        cells=("size", "count"),
        mean_loss_ratio=("loss_ratio", "mean"),
        worst_loss_ratio=("loss_ratio", "max"),
        worst_slope_error=("slope_error", "max"),
    )
    bench.table("By kind of rows", summary.reset_index())
    bench.at_most("loss over the better peer's, worst cell", table["loss_ratio"].max(), 1.03)
    bench.at_most("error of a slope in a large sample", table["slope_error"].max(), 0.05)
