"""Writes the report's first screen, for a reader who knows no log-odds.

Every figure is a plain share or mean of the scored rows that its words name, so anyone can check it
with a filter. The model only chooses which features and groups of rows are worth naming.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.bins import Bins
from .._explain.phrases import Phrases, bins_text
from .._explain.reader import Reader
from .._explain.wording import count, largest, listing, number, percent, printable
from .._plots.importances import NO_FEATURE, ranked_features
from .._typing import Bools, Floats, Ints, Matrix
from .._validation.histograms import quantile_edges
from .._validation.metrics import accuracy, group_means
from .._validation.outcomes import Outcomes
from .markup import element, table

_MOST_FEATURES = 5
_MOST_SEGMENTS = 6
_MOST_DIFFERENCES = 3
_N_BANDS = 10
# A smaller group is no fair example.
_LEAST_SHARE, _FEWEST_ROWS = 0.01, 30


class RowGroups(NamedTuple):
    """A division of the rows. ``names`` has the words for each code, and "" for no group."""

    codes: Ints
    names: list[str]


class PlainSummary:
    """Describes a model by what happened in some rows.

    ``matrix`` holds those rows, encoded but not binned, and ``ends`` their leaves.
    """

    def __init__(self, reader: Reader, outcomes: Outcomes, matrix: Matrix, ends: Ints) -> None:
        self._reader, self._outcomes, self._matrix, self._ends = reader, outcomes, matrix, ends
        self._rows = outcomes.weights
        self._weights = self._rows * outcomes.rated.exposure if outcomes.rated else self._rows
        self._classes = [max(reader.positive, 0)]
        if reader.shows_all_classes:
            self._classes = list(range(reader.n_outputs))

    def quality(self) -> str:
        """Say what is predicted, and how well."""
        reader, outcomes, k = self._reader, self._outcomes, self._classes[0]
        target = printable(reader.summary.target or "the target")
        if len(self._classes) > 1:
            commonest = np.bincount(outcomes.observed, self._rows).max() / self._rows.sum()
            return (
                f"The model predicts {target}, which has {len(reader.classes):,} classes. It names "
                f"the right one for {percent(accuracy(outcomes))} of the rows. Always naming the "
                f"commonest would be right for {percent(commonest)}."
            )
        predicted, observed = outcomes.pair(k)
        what = f"the chance of “{reader.label(k)}”" if reader.classes else self._measure(k)
        overall = self._figure(np.average(observed, weights=self._weights))
        text = f"The model predicts {what}. Over all rows, {self._measure(k)} is {overall}."
        bands = quantile_edges(predicted, self._weights, np.empty(0), _N_BANDS).searchsorted(
            predicted
        )
        sizes, means = group_means(bands, self._weights, observed)
        if len(present := np.flatnonzero(sizes)) < 2:
            return f"{text} The model gives every row the same prediction."
        low, high = (
            f"{self._figure(means[band])} in the {percent(sizes[band] / sizes.sum())}"
            for band in present[[0, -1]]
        )
        whole = "of the exposure" if reader.encoding.offsets.exposure is not None else "of rows"
        lowest = f"{low} {whole} that the model rates lowest"
        return f"{text} It is {lowest}, and {high} that it rates highest."

    def features(self) -> Iterator[str]:
        """Yield the strongest features, each with its groups of lowest and highest prediction."""
        ranked = ranked_features(self._reader)[:_MOST_FEATURES].tolist()
        if not (lines := [line for feature in ranked if (line := self._feature_line(feature))]):
            if not ranked:
                yield element("p", NO_FEATURE)
            return
        yield element("h3", "What matters most")
        measure = (
            self._measure(self._classes[0]) if len(self._classes) == 1 else "the share of a class"
        )
        yield element(
            "p",
            f"Each line gives {measure} in two groups of rows. The groups differ in other ways too,"
            " so these are not causes.",
        )
        yield table(pd.DataFrame(lines))

    def _feature_line(self, feature: int) -> dict[str, str] | None:
        codes, names = self._groups(feature)
        rows = np.bincount(codes, self._rows, len(names))
        least = max(_LEAST_SHARE * rows.sum(), min(_FEWEST_ROWS, rows.sum() / 10))
        if len(fair := np.flatnonzero((rows >= least) & (np.array(names) != ""))) < 2:
            return None
        by_class = [
            group_means(codes, self._weights, *self._outcomes.pair(k)) for k in self._classes
        ]
        place = int(np.argmax([np.ptp(predicted[fair]) for _, predicted, _ in by_class]))
        _, predicted, observed = by_class[place]
        line = {"feature": self._reader.name(feature)}
        if len(self._classes) > 1:
            line["class"] = self._reader.label(self._classes[place])
        ends = fair[predicted[fair].argsort(kind="stable")[[0, -1]]]
        for heading, code in zip(("from", "to"), ends, strict=True):
            size = count(round(rows[code]), "row")
            line[heading] = f"{self._figure(observed[code])} where {names[code]} ({size})"
        return line

    def _groups(self, feature: int) -> RowGroups:
        """Divide the rows by a feature's levels, or by bands of its numbers with round ends."""
        reader, name = self._reader, self._reader.name(feature)
        column = self._matrix[:, [feature]]
        column = (column.toarray() if sparse.issparse(column) else column)[:, 0]
        if not reader.is_number(feature):
            levels = range(len(reader.levels(feature)))
            names = [f"{name} = {reader.level(feature, code)}" for code in levels]
            return RowGroups(np.where(column < 0, len(names), column).astype(int), [*names, ""])
        is_ordinary = ~np.isnan(column) & (self._rows > 0)
        bins = Bins(_round_edges(column[is_ordinary], self._rows[is_ordinary]), np.empty(0), True)
        codes = bins.cut(column).astype(int)
        names = [bins_text(name, bins, np.array([code])) for code in range(bins.missing + 1)]
        for code in np.unique(codes[is_ordinary]):
            if not np.ptp(values := column[is_ordinary & (codes == code)]):
                names[code] = f"{name} = {number(values[0], None)}"
        return RowGroups(codes, names)

    def segments(self) -> Iterator[str]:
        """Yield the largest leaves, with their rules in words."""
        reader, tree = self._reader, self._reader.tree
        rows = np.bincount(self._ends, self._rows, tree.n_nodes)
        leaves = tree.leaf_nodes[largest(rows[tree.leaf_nodes], _MOST_SEGMENTS)]
        if tree.n_nodes == 1 or not len(leaves := leaves[rows[leaves] > 0]):
            return
        text = f"The model treats {count(len(tree.leaf_nodes), 'segment')} differently."
        if len(leaves) < len(tree.leaf_nodes):
            text += (
                f" These {len(leaves)} hold {percent(rows[leaves].sum() / rows.sum())} of the rows."
            )
        yield element("h3", "Segments")
        yield element("p", text)
        phrases = Phrases(reader)
        lines = [
            {
                "leaf": str(leaf),
                "the rows where": phrases.rule(leaf, most=10),
                "rows": f"{rows[leaf]:,.0f}",
                **self._outcome_of(self._ends == leaf),
                "what acts differently here": self._differences(leaf),
            }
            for leaf in sorted(leaves.tolist(), key=tree.path)
        ]
        yield table(pd.DataFrame(lines))

    def _outcome_of(self, rows: Bools) -> dict[str, str]:
        """Return the observed figure of some rows, by its heading."""
        weights = self._weights[rows]
        means = [
            np.average(self._outcomes.pair(k)[1][rows], weights=weights) for k in self._classes
        ]
        if len(self._classes) == 1:
            return {self._measure(self._classes[0]).removeprefix("the "): self._figure(means[0])}
        k = int(np.argmax(means))
        return {"commonest class": f"{self._reader.label(k)}: {self._figure(means[k])}"}

    def _differences(self, leaf: int) -> str:
        """Name the features that the nodes above a leaf change most."""
        reader, tree = self._reader, self._reader.tree
        if not tree.has_base:
            return ""
        changes = np.abs(tree.changes.table[tree.path(leaf)[1:]].sum(axis=0)).max(axis=0)
        sizes = np.bincount(tree.terms.feature, changes * tree.leaves.scale[tree.equation[leaf]])
        features = largest(sizes, int(np.count_nonzero(sizes)))
        return listing(map(reader.name, features[:_MOST_DIFFERENCES]), len(features))

    def _measure(self, k: int) -> str:
        """Name the figure that the page gives for a group of rows."""
        reader = self._reader
        if reader.classes:
            return f"the share of “{reader.label(k)}”"
        if reader.multiplies:
            return f"the {reader.rate_name}"
        return f"the mean {printable(reader.summary.target or 'target')}"

    def _figure(self, value: float) -> str:
        if self._reader.classes:
            return percent(round(value, 2) if 0.1 <= value <= 0.9 else value)
        return number(value, 3, self._reader.target_spread)


def _round_edges(values: Floats, weights: Floats) -> Floats:
    """Return the deciles of some numbers, each rounded as far as its neighbours allow."""
    if not len(values):
        return values
    shares = np.arange(1, _N_BANDS) / _N_BANDS
    order = values.argsort()
    reached = weights[order].cumsum()
    edges = np.unique(values[order[reached.searchsorted(shares * reached[-1])]])
    if edges[-1] == values[order[-1]] and (below := values[values < edges[-1]]).size:
        edges = np.union1d(edges[:-1], below.max())
    gaps = np.diff(edges, prepend=-np.inf, append=np.inf)
    rooms = np.minimum(np.minimum(gaps[1:], gaps[:-1]), np.ptp(values) or 1)
    digits = [-math.floor(math.log10(room / 2)) for room in rooms]
    return np.unique([round(*pair) for pair in zip(edges.tolist(), digits, strict=True)])
