"""Chooses the terms of a node that is fitted by itself: slopes, hinges and indicators.

``LeafModels`` and the oblique rule call ``build_terms``. The joint model chooses its own terms, in
``_growth.joint.terms``, and shares only the limits.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._config import method, tuning
from .._config.limits import MAX_COEFFICIENTS, MAX_DENSIFIED_CELLS, MAX_TERMS, check_limit
from .._model.tree import MISSING, SLOPE, SPECIAL, Terms
from .._native.runtime import Cells
from .._typing import Bools, Floats, Ints
from .dataset import TermTable
from .training_set import TrainingSet

_NO_INTS, _NO_FLOATS = np.empty(0, np.int32), np.empty(0)
NO_TERMS = Terms(_NO_INTS, _NO_INTS, _NO_FLOATS, _NO_FLOATS, _NO_FLOATS, _NO_FLOATS)
_OUTER_DECILES = np.array([0.1, 0.9 + 1e-11])


def check_term_limits(
    data: TrainingSet, used: Bools, codes: dict[int, Floats], n_hinges: int
) -> None:
    """Refuse a table whose ``used`` features would have too many terms."""
    n_levels = data.encoding.n_levels
    is_number = used & (n_levels < 0)
    n_terms = np.count_nonzero(is_number) * (1 + n_hinges) + n_levels[used & (n_levels > 1)].sum()
    n_terms += np.count_nonzero(is_number & data.has_gaps) + sum(map(len, codes.values()))
    check_limit(int(n_terms), MAX_TERMS, "terms (features, hinges and levels)")
    check_limit(int(n_terms) * data.targets.n_outputs, MAX_COEFFICIENTS, "terms times classes")


def build_terms(data: TrainingSet, used: Bools, finds_codes: bool, n_hinges: int = 0) -> TermTable:
    """Return the terms of the features in the mask ``used``.

    They come in this order: slopes, indicators of gaps, indicators of codes, and levels. With
    ``finds_codes``, far values count as codes besides those that the user named.
    """
    n_levels = data.encoding.n_levels
    numeric = (used & (n_levels < 0)).nonzero()[0]
    gaps = numeric[data.has_gaps[numeric]]
    special = {j: each for j, each in data.codes(finds_codes).items() if used[j]}
    coded = [j for j, each in special.items() for _ in each]
    counts = n_levels * (used & (n_levels > 1))
    check_term_limits(data, used, special, n_hinges)

    # The median stands in for a gap or a code. A column that has only gaps gets no terms.
    fill = np.full(len(used), np.nan)
    if len(gaps) or coded:
        filled = np.array(sorted({*gaps.tolist(), *coded})) if coded else gaps
        fill[filled] = data.medians(filled, special)
        fill[coded] = np.nan_to_num(fill[coded])  # a column may hold nothing but codes
        numeric = numeric[~(data.has_gaps & np.isnan(fill))[numeric]]
        gaps = gaps[~np.isnan(fill[gaps])]

    sloped, start, stop, least_spread = _slopes(data, numeric, n_hinges, special)
    levelled = np.arange(len(used)).repeat(counts)
    codes = np.arange(len(levelled)) - (counts.cumsum() - counts)[levelled]
    kinds = np.array([SLOPE, MISSING, SPECIAL]).repeat([len(sloped), len(gaps), len(coded)])
    terms = Terms(
        np.concatenate([sloped, gaps, np.array(coded, np.int32), levelled], dtype=np.int32),
        np.concatenate([kinds, codes], dtype=np.int32),
        start,
        stop,
        fill[sloped],
        np.concatenate([_NO_FLOATS, *special.values()]),
    )
    entries = _sparse_entries(data.cells, terms) if data.cells.is_sparse else None
    return TermTable(data.cells, terms, entries, least_spread)


def without_long_tails(data: TrainingSet, table: TermTable) -> TermTable:
    """Return the same terms, with each slope stopped one decile range past its outer deciles.

    A few rows in a long tail could otherwise set the slope of all.
    """
    terms = table.terms
    if not terms.n_slopes or data.cells.is_sparse:
        return table
    features = terms.feature[: terms.n_slopes]
    low, high = data.sampled_quantiles(features, _OUTER_DECILES, terms.special_values)
    with np.errstate(over="ignore", invalid="ignore"):
        width = np.where(high > low, high - low, np.inf)
        start, stop = np.fmax(low - width, terms.start), np.fmin(high + width, terms.stop)
    return table.with_bounds(replace(terms, start=start, stop=stop))


def _slopes(
    data: TrainingSet, numeric: Ints, n_hinges: int, special: dict[int, Floats]
) -> tuple[Ints, Floats, Floats, Floats | None]:
    """Return each slope's feature, start and stop, and the least spread that it is scaled by.

    A split may leave a sliver of an interval in a node, which must not get a huge slope.
    """
    if not n_hinges or not len(numeric):
        endless = np.full(len(numeric), np.inf)
        return numeric, -endless, endless, None
    if data.cells.is_sparse:
        raise ValueError("n_hinges must be 0 for a wide sparse matrix.")
    shares = np.linspace(0, 1, n_hinges + 2)
    feature, start, stop, spread = [], [], [], []
    quantiles = data.quantiles(numeric, shares, special, tuning.ROWS_FOR_KNOTS)
    for j, values in zip(numeric, quantiles.T.tolist(), strict=True):
        knots = sorted({knot for knot in values if values[0] < knot < values[-1]})
        feature += [j] * (len(knots) + 1)
        start += [-np.inf, *knots]
        stop += [*knots, np.inf]
        narrowest = min(b / 2 - a / 2 for a, b in pairwise([values[0], *knots, values[-1]]))
        spread += [method.SLIVER * narrowest if knots else 0.0] * (len(knots) + 1)
    return np.array(feature), np.array(start), np.array(stop), np.array(spread)


def _sparse_entries(cells: Cells, terms: Terms) -> tuple[np.ndarray, ...]:
    """Return the terms of a sparse table in the form that ``TermTable`` takes.

    That is the three arrays of a CSR matrix, and then the unit and the shift of each term.
    """
    sloped = terms.feature[: terms.n_slopes]
    table = cells.matrix if len(sloped) == cells.n_columns else cells.matrix[:, sloped]
    if len(terms.special) or not cells.all_finite():
        table = _filled_and_flagged(cells.matrix, terms)
    term = table.indices.astype(np.int32, copy=False)
    values, shift = table.data, np.zeros(len(terms))
    is_full = np.bincount(term, minlength=len(terms)) == cells.n_rows
    if is_full.any():  # such a column may lie far from zero, where its variance would cancel
        shift[is_full] = np.inf
        np.minimum.at(shift, term, np.where(is_full[term], values, 0))
        values = values - shift[term]
    unit = np.full(len(terms), np.finfo(np.float64).tiny)
    np.maximum.at(unit, term, np.abs(values))
    return table.indptr.astype(np.int64), term, values / unit[term], unit, shift


def _filled_and_flagged(matrix: sparse.csr_array, terms: Terms) -> sparse.csr_array:
    """Return a sparse column for each term, with the fill in place of each gap or code."""
    n_slopes, special = terms.n_slopes, terms.special_values
    table = _with_stored_zeros(matrix, [j for j, codes in special.items() if 0 in codes])
    table = table[:, terms.feature].tocsc()
    for slope in np.isin(terms.feature[:n_slopes], list(special)).nonzero()[0].tolist():
        own = table.data[table.indptr[slope] : table.indptr[slope + 1]]
        own[np.isin(own, special[terms.feature[slope]])] = np.nan
    term = np.arange(len(terms)).repeat(np.diff(table.indptr))
    is_slope, is_gap = term < n_slopes, np.isnan(table.data)
    flags = np.where(terms.level[term] == MISSING, is_gap, table.data == terms.code[term])
    table.data[is_slope & is_gap] = terms.fill[term[is_slope & is_gap]]
    table.data[~is_slope] = flags[~is_slope]
    table.eliminate_zeros()
    return table.tocsr()


def _with_stored_zeros(matrix: sparse.csr_array, features: list[int]) -> sparse.csr_array:
    """Return the same matrix, with a stored entry for every row of these columns."""
    if not features:
        return matrix
    n_rows, old = matrix.shape[0], matrix.tocoo()
    check_limit(n_rows * len(features), MAX_DENSIFIED_CELLS, "cells in columns whose code is 0")
    rows, columns = np.tile(np.arange(n_rows), len(features)), np.repeat(features, n_rows)
    places = np.concatenate([old.row, rows]), np.concatenate([old.col, columns])
    return sparse.csr_array((np.concatenate([old.data, np.zeros(len(rows))]), places), old.shape)
