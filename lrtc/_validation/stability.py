"""Measure how far the rows have moved between two tables, by the population stability index.

``stability_table`` is public. The report calls ``StabilityTables``.
``populations`` counts the rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, rel_entr

from .._explain.reader import Reader
from .._explain.wording import check_count
from .._model.fitted import FittedModel, check_estimator_type
from .._model.pipelines import takes_pipelines
from .._typing import Floats, Table
from .outcomes import shown_classes
from .populations import (
    Comparison,
    compare_features,
    compare_leaves,
    compare_scores,
    read_population,
)

# The customary bounds of a moderate and of a large shift.
MODERATE, LARGE = 0.1, 0.25
N_BINS = 10
_BY_CHANCE = 0.01  # how often two samples of one population may be called a shift
_ROWS_IN_EMPTY_BIN = 0.5


@takes_pipelines
def stability_table(
    model: FittedModel,
    X_then: Table,
    X_now: Table,
    *,
    n_bins: int = N_BINS,
    by_bin: bool = False,
    sample_weight_then: Any = None,
    sample_weight_now: Any = None,
    target: Any = None,
) -> pd.DataFrame:
    """Measure the population stability index (PSI) of the score, the leaves and each feature.

    It is the sum over bins of ``(now - then) * log(now / then)``, in shares of the rows. A bin
    that is empty in one table counts there as half a row, but as no more than its other share.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    X_then : array-like, DataFrame or sparse matrix of shape (n_then, n_features)
        The earlier rows, such as those of training.
    X_now : array-like, DataFrame or sparse matrix of shape (n_now, n_features)
        The later rows.
    n_bins : int, default=10
        Numbers are cut at this many quantiles of ``X_then``; a binned model's features keep its
        bins. Levels, special values, missing and unseen values are bins of their own.
    by_bin : bool, default=False
        Give a line for each bin that has rows.
    sample_weight_then : array-like of shape (n_then,), default=None
        How much each earlier row counts.
    sample_weight_now : array-like of shape (n_now,), default=None
        How much each later row counts.
    target : class label, default=None
        The class whose probability is the score. None means the second of two, or each of more.

    Returns
    -------
    DataFrame of shape (n_lines, 8)
        The columns are ``kind`` ("score", "leaves" or "feature"), ``name``, ``psi``, the
        ``psi_by_chance`` that two samples of one population would give on average, the ``shift``,
        the number of ``bins``, the ``main_bin``, which adds the most, and whether the feature is
        ``used`` by the model. A shift is "moderate" if the PSI is 0.1 above that by chance, and
        "large" if it is 0.25 above. It is "small" if less, or if chance could explain it.

        With ``by_bin``: ``kind``, ``name``, ``bin``, ``rows_then``, ``rows_now``, ``share_then``,
        ``share_now`` and the bin's part of the ``psi``.

    See Also
    --------
    validation_table : Measures the model on labelled rows.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(4000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> table = lrtc.stability_table(model, X, X.assign(age=X["age"] + 15))
    >>> table.query("kind == 'feature' and shift != 'small'")["name"].tolist()
    ['age']
    """
    check_estimator_type(model, "stability_table")
    check_count(n_bins, "n_bins", 2)
    weights = sample_weight_then, sample_weight_now
    tables = StabilityTables.of(Reader(model), (X_then, X_now), weights, n_bins, target)
    return tables.by_bin() if by_bin else tables.summary()


class StabilityTables:
    """The PSI of everything that is compared, as a summary and by bin.

    ``sizes`` holds the effective number of rows of the two tables, and ``units`` the factors that
    convert their counts to the user's weights. Both have shape (2, 1).
    """

    def __init__(self, comparisons: list[Comparison], sizes: Floats, units: Floats) -> None:
        self._comparisons, self._sizes, self._units = comparisons, sizes, units

    @classmethod
    def of(
        cls,
        reader: Reader,
        tables: tuple[Table, Table],
        weights: tuple[Any, Any],
        n_bins: int,
        target: Any,
    ) -> StabilityTables:
        """Compare two tables. In ``tables`` and in ``weights``, the earlier one comes first."""
        shown = shown_classes(reader.classes, target)
        pair = [read_population(reader, *each, shown) for each in zip(tables, weights, strict=True)]
        comparisons = [
            *compare_scores(reader, pair, shown, n_bins),
            compare_leaves(reader, pair),
            *compare_features(reader, pair, n_bins),
        ]
        sizes = np.array([[each.size] for each in pair], dtype=np.float64)
        return cls(comparisons, sizes, np.array([[each.weights.unit] for each in pair]))

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame(map(self._summary_line, self._comparisons))

    def by_bin(self) -> pd.DataFrame:
        parts = list(map(self._bin_columns, self._comparisons))
        return pd.DataFrame({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})

    def _summary_line(self, comparison: Comparison) -> dict[str, Any]:
        bins = self._bin_columns(comparison)
        psi, n_bins = bins["psi"].sum(), len(bins["psi"])
        unit = (1 / self._sizes).sum()
        # Between two samples of one population, the PSI is ``unit`` times a chi-square.
        is_chance = psi <= unit * chdtri(max(n_bins - 1, 1), _BY_CHANCE)
        excess = 0 if is_chance else psi - (n_bins - 1) * unit
        return {
            "kind": comparison.kind,
            "name": comparison.name,
            "psi": psi,
            "psi_by_chance": (n_bins - 1) * unit,
            "shift": "small" if excess < MODERATE else "moderate" if excess < LARGE else "large",
            "bins": n_bins,
            "main_bin": bins["bin"][bins["psi"].argmax()] if psi else "",
            "used": comparison.is_used,
        }

    def _bin_columns(self, comparison: Comparison) -> dict[str, np.ndarray]:
        """Return the columns of ``by_bin``, for those bins of one comparison that have rows."""
        has_rows = comparison.counts.any(axis=0)
        counts = comparison.counts[:, has_rows]
        rows, shares = counts * self._units, counts / counts.sum(axis=1, keepdims=True)
        # An empty bin counts as half a row, but as no more than its share of the other table.
        # Without that cap, a small table would seem to have more of a rare bin than a large one.
        if_empty = np.minimum(_ROWS_IN_EMPTY_BIN / self._sizes, shares[::-1])
        then, now = np.where(shares > 0, shares, if_empty)
        return {
            "kind": np.full(len(then), comparison.kind, dtype=object),
            "name": np.full(len(then), comparison.name, dtype=object),
            "bin": np.array(comparison.bin_names, dtype=object)[has_rows],
            "rows_then": rows[0],
            "rows_now": rows[1],
            "share_then": shares[0],
            "share_now": shares[1],
            "psi": (rel_entr(now, then) + rel_entr(then, now)).clip(0),
        }
