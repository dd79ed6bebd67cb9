"""The folds on which a tree's size is chosen."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ._params import is_whole
from ._repeats import one_per_unit
from ._training import TrainingSet
from ._typing import Ints

# Folds are used until they hold out this many rows, and this many outside the largest class.
ENOUGH_ROWS = 1_500
ENOUGH_MINORITY_ROWS = 100
MOST_SCORED_ROWS = 200_000  # per fold


class Fold(NamedTuple):
    train: Ints
    test: Ints


class Folds(NamedTuple):
    folds: list[Fold]
    keeps_tree: bool  # one fold was enough, so its tree is refitted and not grown again
    are_given: bool = False  # by the user


def has_own_splits(cv: Any) -> bool:
    return not (cv is None or is_whole(cv))


def shuffled_folds(data: TrainingSet, n_folds: int, unit_of_row: Ints | None) -> Folds:
    """Stratified folds that keep the rows of each unit together."""
    fold_of_row = _deal(data, unit_of_row, n_folds)
    is_minority = _minority_rows(data)
    folds: list[Fold] = []
    n_held = n_minority = 0
    sizes = np.bincount(fold_of_row)
    # A fold that holds a dominant group would leave too little to train on.
    for index in np.flatnonzero(sizes <= max(len(fold_of_row) // 2, int(sizes.min()))):
        held = fold_of_row == index
        folds.append(Fold(data.rows[~held], _thin(data, data.rows[held], is_minority)))
        n_held += int(sizes[index])
        n_minority += int(np.count_nonzero(held & is_minority))
        if min(n_held / ENOUGH_ROWS, n_minority / ENOUGH_MINORITY_ROWS) >= data.redundancy:
            break
    return Folds(folds, len(folds) == 1 and len(folds[0].train) >= 0.7 * len(fold_of_row))


def given_folds(data: TrainingSet, splits: Any, kept: np.ndarray) -> Folds:
    """The user's splits, whose indices count the rows of weight zero that ``kept`` leaves out."""
    new_index = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)
    is_minority = _minority_rows(data)
    folds = []
    for split in splits:
        try:
            train, test = (np.unique(new_index[np.asarray(part)]) for part in split)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"cv must give (train, test) pairs of row indices: {error}") from None
        train, test = train[train >= 0], test[test >= 0]
        if len(train) and len(test):
            folds.append(Fold(train, _thin(data, test, is_minority)))
    if not folds:
        raise ValueError("cv gave no split with rows on both sides. Was it a used-up iterator?")
    return Folds(folds, keeps_tree=False, are_given=True)


def _minority_rows(data: TrainingSet) -> np.ndarray:
    if not data.targets.n_classes:
        return np.ones(data.cells.n_rows, dtype=bool)
    return data.targets.values != data.class_totals.argmax()


def _thin(data: TrainingSet, test: Ints, is_minority: np.ndarray) -> Ints:
    """Fewer rows of a huge fold, unless its minority is too scarce to spare any."""
    rate = MOST_SCORED_ROWS / len(test)
    if rate < 1:
        rate = max(rate, 50 * ENOUGH_MINORITY_ROWS / (np.count_nonzero(is_minority[test]) + 1))
    return test[~data.draw(test, 1 - rate)] if rate < 1 else test


def _deal(data: TrainingSet, unit_of_row: Ints | None, n_folds: int) -> Ints:
    """Shuffle the units, sort them by class, and deal them to the folds in turn."""
    y = data.targets.values
    strata = y.astype(np.int16) if data.targets.n_classes else np.zeros(len(y), np.int16)
    if unit_of_row is not None:
        strata = one_per_unit(strata, unit_of_row)
    order = np.random.default_rng(data.seed).permutation(len(strata))
    fold = np.empty(len(strata), dtype=np.int32)
    fold[order[strata[order].argsort(kind="stable")]] = data.rows[: len(strata)] % min(
        n_folds, len(strata)
    )
    return fold if unit_of_row is None else fold[unit_of_row]
