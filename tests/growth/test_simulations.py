"""A quick part of the grid of made-up tables that ``python -m benchmarks simulations`` runs."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2]))
from benchmarks.simulations import Cell, cells, measure

RARE = [Cell(30_000, 0.001, "discrete", rows) for rows in ("independent", "frequency table")]
LARGE = [cell for cell in cells((30_000,)) if cell.has_known_slopes]


@pytest.mark.parametrize("cell", [*cells((3_000,)), *RARE], ids=lambda cell: str(tuple(cell)))
def test_the_default_is_within_3_percent_of_the_better_peer(cell):
    assert measure(cell, n_seeds=4)["loss_ratio"] < 1.03


@pytest.mark.parametrize("cell", LARGE, ids=lambda cell: str(tuple(cell)))
def test_a_large_sample_gives_the_true_slopes(cell):
    assert measure(cell, n_seeds=2)["slope_error"] < 0.07
