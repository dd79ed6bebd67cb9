"""The folds on which a tree's size is chosen."""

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

_MOST_ROWS_SHUFFLED = 100_000  # all together, which only one thread can do


class Fold(NamedTuple):
    train: Ints
    test: Ints


class Folds(NamedTuple):
    folds: list[Fold]
    keeps_tree: bool  # one fold was enough, so its tree is refitted and not grown again
    caution: tuple[float, float]  # standard errors between folds: for one leaf, and for more
    most_multiplier: float = np.inf  # of a split's charge, that so few rows can ask


def own_folds(data: TrainingSet, fold_of_row: Ints, are_periods: bool) -> Folds:
    """As many of the folds as it takes to hold out enough evidence; all, if they are periods."""
    is_minority, weights = data.is_minority, data.targets.weights
    fold_of_row = fold_of_row.astype(np.int32, copy=False)
    sizes = [int(size) for size in totals_by_code(fold_of_row, None).tolist()]
    # A fold that holds a dominant group would leave too little to train on.
    most_rows = max(len(fold_of_row) // 2, min(filter(None, sizes)))
    folds: list[Fold] = []
    held = minority = 0.0
    for index in (index for index, size in enumerate(sizes) if 0 < size <= most_rows):
        train, test = part_rows(fold_of_row, index, sizes[index])
        folds.append(Fold(train, _thin(data, test, is_minority)))
        rare = is_minority.take(test)
        held += len(test) if weights is None else weights[test].sum()
        minority += np.count_nonzero(rare) if weights is None else float(weights[test] @ rare)
        if (
            min(held / method.ENOUGH_ROWS, minority / method.ENOUGH_MINORITY_ROWS) > 1 - 1e-9
            and not are_periods
        ):
            break
    keeps_tree = len(folds) == 1 and len(folds[0].train) >= 0.7 * len(fold_of_row)
    most = max(data.total_weight * data.overlap / method.ROWS_PER_MULTIPLE, 1)
    return Folds(folds, keeps_tree, method.PERIOD_ERRORS if are_periods else (0.0, 0.0), most)


def given_folds(data: TrainingSet, splits: Any, kept: Bools, copy_of_row: Ints | None) -> Folds:
    """The user's splits, whose indices count the rows of weight zero that ``kept`` leaves out.

    A copy goes to the side of its first row, since it would test nothing on the other.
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
            folds.append(Fold(train, _thin(data, test, is_minority)))
    if not folds:
        raise ValueError("cv gave no split with rows on both sides. Was it a used-up iterator?")
    return Folds(folds, keeps_tree=False, caution=method.GIVEN_FOLD_ERRORS)


def _with_copies_together(train: Ints, test: Ints, copy_of_row: Ints) -> tuple[Ints, Ints]:
    rows = np.union1d(train, test)
    copy = copy_of_row[rows]
    is_tested = np.isin(rows, test)[first_rows(copy)[copy]]
    if is_tested.all() or not is_tested.any():
        return train, test
    return rows[~is_tested], rows[is_tested]


def _thin(data: TrainingSet, test: Ints, is_minority: np.ndarray) -> Ints:
    """Fewer rows of a huge fold, unless its minority is too scarce to spare any."""
    rate = tuning.MOST_SCORED_ROWS / len(test)
    if rate < 1:
        rate = max(
            rate, 50 * method.ENOUGH_MINORITY_ROWS / (np.count_nonzero(is_minority[test]) + 1)
        )
    return test[~data.draw(test, 1 - rate)] if rate < 1 else test


def deal(data: TrainingSet, dependence: Dependence, n_folds: int) -> Ints:
    """Each row's fold. Units stay whole, and each class is shared out evenly."""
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


def share_out(data: TrainingSet, pieces: Ints, n_folds: int) -> tuple[TrainingSet, Ints]:
    """Deal each row's weight to the folds in that many pieces, as its repeats would be dealt.

    Returns a row for each fold that got some, and their folds.
    """
    n_folds = min(n_folds, tuning.MOST_FOLDS_OF_COUNTS)
    dealt = np.random.default_rng(data.seed).multinomial(pieces, np.full(n_folds, 1 / n_folds))
    rows, fold = dealt.nonzero()
    return data.parts_of(rows, dealt[rows, fold] / pieces[rows]), fold
