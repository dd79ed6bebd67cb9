"""Ratios between two models, and Markdown tables."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .protocol import geometric_mean, log_loss_ratio


class Target(NamedTuple):
    measure: str
    result: float
    target: str
    met: bool


def figures(rows: pd.DataFrame, model: str, column: str) -> pd.Series:
    """One figure by set; NaN where it was not measured."""
    return rows[rows["model"] == model].set_index("set").reindex(columns=[column])[column]


class Pair:
    """Two models on the sets that both finished. A figure of no sets is NaN."""

    def __init__(self, rows: pd.DataFrame, model: str, peer: str, size: str = "all") -> None:
        self.model, self.peer, self.size = model, peer, size
        rows = rows if size == "all" else rows[rows["size"] == size]
        finished = [figures(rows, name, "fit_s").dropna().index for name in (model, peer)]
        self.sets = finished[0].intersection(finished[1])
        self._rows = rows[rows["set"].isin(self.sets)]

    def ours(self, column: str) -> pd.Series:
        return figures(self._rows, self.model, column)

    def theirs(self, column: str) -> pd.Series:
        return figures(self._rows, self.peer, column)

    def ratios(self, column: str) -> pd.Series:
        return self.ours(column) / self.theirs(column)

    def ratio(self, column: str) -> float:
        return geometric_mean(self.ratios(column))

    def speedups(self, column: str = "fit_s") -> pd.Series:
        return 1 / self.ratios(column)

    def speedup(self, column: str = "fit_s") -> float:
        return 1 / self.ratio(column)

    def accuracy_gains(self) -> pd.Series:
        return self.ours("accuracy") - self.theirs("accuracy")

    def log_loss_ratio(self) -> float:
        return log_loss_ratio(self.ours("log_loss"), self.theirs("log_loss"))

    def row(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "peer": self.peer,
            "sets": f"{len(self.sets)} {self.size}".removesuffix(" all"),
            "accuracy": self.ours("accuracy").mean(),
            "peer's accuracy": self.theirs("accuracy").mean(),
            "log-loss ratio": self.log_loss_ratio(),
            "RMSE ratio": self.ratio("rmse"),
            "leaves": geometric_mean(self.ours("leaves")),
            "peer's leaves": geometric_mean(self.theirs("leaves")),
            "coefficients": geometric_mean(self.ours("coefficients")),
            "fit speed-up": self.speedup(),
            "least speed-up": f"{number(self.speedups().min())} ({self.speedups().idxmin()})",
        }


def versus(
    rows: pd.DataFrame, models: list[str], peers: list[str], sizes: tuple[str, ...] = ("all",)
) -> pd.DataFrame:
    pairs = [Pair(rows, model, peer, size) for model in models for peer in peers for size in sizes]
    return pd.DataFrame([pair.row() for pair in pairs if len(pair.sets)])


def by_set(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns=["size", "failure"], errors="ignore")


def number(value: float) -> str:
    """Four significant digits, and no exponent for a large value."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "**no**"
    if isinstance(value, str):
        return value.replace("|", r"\|")
    return "" if pd.isna(value) else number(value)


def markdown(table: pd.DataFrame) -> str:
    table = table.dropna(axis="columns", how="all")
    lines = [table.columns, ["---"] * table.shape[1], *table.map(_cell).to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
