"""Makes the folds on which the size of a tree is chosen.

``assign_folds`` gives each row a fold, in a way that respects the rows' ``Dependence``, and
``folds_from_assignment`` takes as many of these folds as are needed. ``given_folds`` reads the
user's own ``cv`` instead. ``_growth.fitting`` calls them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._config import method, tuning
from .._typing import Bools, Ints
from .dataset import (
    deal_in_chunks,
    deal_in_order,
    deal_in_runs,
    first_rows,
    part_rows,
    totals_by_code,
)
from .dependence import Dependence
from .training_set import TrainingSet

_MOST_ROWS_SHUFFLED = 100_000  # more are shuffled in chunks, which threads can share


class Fold(NamedTuple):
    """The indices of the rows to train on, and of those to score."""

    train: Ints
    test: Ints


class SizingFolds(NamedTuple):
    """The folds that choose a tree's size, and how their verdict is to be read."""

    folds: list[Fold]
    keeps_tree: bool  # one fold was enough, so its tree is refitted and not grown again
    fold_errors: tuple[float, float]  # standard errors between folds: for one leaf, and for more
    most_multiplier: float = np.inf  # a cap on the pruning multiplier, for a tiny table


def folds_from_assignment(data: TrainingSet, fold_of_row: Ints, are_periods: bool) -> SizingFolds:
    """Return as many folds as it takes to hold out enough rows.

    ``fold_of_row`` has shape (n_rows,). If the folds ``are_periods``, all are used, since periods
    may disagree.
    """
    is_minority, weights = data.is_minority, data.targets.weights
    fold_of_row = fold_of_row.astype(np.int32, copy=False)
    sizes = [int(size) for size in totals_by_code(fold_of_row, None).tolist()]
    # A fold that holds a dominant group would leave too little to train on.
    most_rows = max(len(fold_of_row) // 2, min(filter(None, sizes)))
    folds: list[Fold] = []
    held = minority = 0.0
    for index in (index for index, size in enumerate(sizes) if 0 < size <= most_rows):
        train, test = part_rows(fold_of_row, index, sizes[index])
        folds.append(Fold(train, _rows_to_score(data, test, is_minority)))
        rare = is_minority.take(test)
        held += len(test) if weights is None else weights[test].sum()
        minority += np.count_nonzero(rare) if weights is None else float(weights[test] @ rare)
        share_of_enough = min(held / method.ENOUGH_ROWS, minority / method.ENOUGH_MINORITY_ROWS)
        if share_of_enough > 1 - 1e-9 and not are_periods:
            break
    keeps_tree = len(folds) == 1 and len(folds[0].train) >= 0.7 * len(fold_of_row)
    most = max(data.total_weight * data.overlap / method.ROWS_PER_MULTIPLE, 1)
    return SizingFolds(folds, keeps_tree, method.PERIOD_ERRORS if are_periods else (0.0, 0.0), most)


def given_folds(
    data: TrainingSet, splits: Any, kept: Bools, copy_of_row: Ints | None
) -> SizingFolds:
    """Return the user's (train, test) ``splits`` as folds of the training set.

    Their indices still count the rows of weight zero, which the mask ``kept`` leaves out.
    ``copy_of_row`` numbers the sets of copies, if there are any.
    """
    new_index = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)
    is_minority = data.is_minority
    folds = []
    for split in splits:
        try:
            train, test = (np.unique(new_index[np.asarray(part)]) for part in split)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"cv must give (train, test) pairs of row indices: {error}") from None
        train, test = train[train >= 0], test[test >= 0]
        if copy_of_row is not None:
            train, test = _with_copies_together(train, test, copy_of_row)
        if len(train) and len(test):
            folds.append(Fold(train, _rows_to_score(data, test, is_minority)))
    if not folds:
        raise ValueError("cv gave no split with rows on both sides. Was it a used-up iterator?")
    return SizingFolds(folds, keeps_tree=False, fold_errors=method.GIVEN_FOLD_ERRORS)


def _with_copies_together(train: Ints, test: Ints, copy_of_row: Ints) -> tuple[Ints, Ints]:
    """Move every copy to the side of its first row, since it would test nothing on the other."""
    rows = np.union1d(train, test)
    copy = copy_of_row[rows]
    is_tested = np.isin(rows, test)[first_rows(copy)[copy]]
    if is_tested.all() or not is_tested.any():
        return train, test
    return rows[~is_tested], rows[is_tested]


def _rows_to_score(data: TrainingSet, test: Ints, is_minority: np.ndarray) -> Ints:
    """Return a sample of a huge fold, unless its rare classes cannot spare any rows."""
    rate = tuning.MOST_SCORED_ROWS / len(test)
    if rate < 1:
        n_minority = np.count_nonzero(is_minority[test])
        rate = max(rate, 50 * method.ENOUGH_MINORITY_ROWS / (n_minority + 1))
    return test[~data.draw(test, 1 - rate)] if rate < 1 else test


def assign_folds(data: TrainingSet, dependence: Dependence, n_folds: int) -> Ints:
    """Return each row's fold. Units stay whole, and each class is spread evenly."""
    y, units = data.targets.values, dependence.units
    strata = data.family.strata(y)
    if units is not None:
        strata = strata[first_rows(units.of_row)]
    n_folds = min(n_folds, len(strata))
    if dependence.order:
        fold = deal_in_runs(strata, n_folds)
    elif len(strata) > _MOST_ROWS_SHUFFLED:
        fold = deal_in_chunks(strata, data.seed, n_folds)
    else:
        order = np.random.default_rng(data.seed).permutation(len(strata))
        fold = deal_in_order(strata, order.astype(np.int32), n_folds)
    return fold if units is None else fold[units.of_row]


def split_counts_between_folds(
    data: TrainingSet, pieces: Ints, n_folds: int
) -> tuple[TrainingSet, Ints]:
    """Divide each row of a frequency table between the folds, as its repeats would be divided.

    ``pieces`` says into how many pieces each row's weight may be cut. Returns a set with one row
    for each pair of a row and a fold that got some weight, and the fold of each.
    """
    n_folds = min(n_folds, tuning.MOST_FOLDS_OF_COUNTS)
    dealt = np.random.default_rng(data.seed).multinomial(pieces, np.full(n_folds, 1 / n_folds))
    rows, fold = dealt.nonzero()
    return data.subset(rows, dealt[rows, fold] / pieces[rows]), fold
