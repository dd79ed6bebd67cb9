"""Splits the rows for the held-out score, with respect for time, groups and dependent rows.

``training`` fits a model on each split.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import lrtc

from .._config.settings import resolve
from .._growth.fitting import measure_dependence
from .._training.arguments import read_arguments
from .._training.folds import assign_folds
from .._typing import Ints
from .columns.dataset import Dataset

Split = tuple[Ints, Ints]


@dataclass(frozen=True)
class FoldPlan:
    """A data set with the number of folds and the seed by which it is split."""

    data: Dataset
    n_folds: int = 5
    seed: int = 0

    def within(self, rows: Ints) -> FoldPlan:
        """Return the same plan for the rows at these positions."""
        parts = {
            name: part.take(rows)
            for name in ("X", "y", "times", "groups", "weights")
            if (part := getattr(self.data, name)) is not None
        }
        return replace(self, data=replace(self.data, **parts))

    def splits(self) -> list[Split]:
        """Return (train, test) positions for each fold; none if there is one time or one group."""
        if self.data.times is not None:
            return self._by_time(self.data.times)
        if self.data.groups is not None:
            return self._by_group(self.data.groups)
        if self._dependence is not None:
            fold = self._dependence[1]  # the latest run is the first
            each = np.unique(fold)[::-1]
            return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in each]
        y = self.data.y
        codes = pd.factorize(y)[0] if self.data.has_classes else np.zeros(len(y), int)
        largest = np.bincount(codes).max()
        splitter: Any = StratifiedKFold if self.data.has_classes and largest > 1 else KFold
        n_folds = min(self.n_folds, max(largest, 2))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a rare class is absent from some folds
            return list(splitter(n_folds, shuffle=True, random_state=self.seed).split(codes, codes))

    @cached_property
    def _dependence(self) -> tuple[str, Ints] | None:
        """Look for rows that depend on each other, as the library's fit does.

        Return None if there are none. Otherwise return words for what is held out, and each row's
        fold, of shape (n_rows,).
        """
        data = self.data
        make = lrtc.LogisticModelTree if data.has_classes else lrtc.LinearModelTree
        settings = resolve(vars(make(random_state=self.seed)))
        given = read_arguments(settings, data.has_classes, data.X, data.y, None, None)
        found = measure_dependence(settings, given)
        if not found.order and found.units is None:
            return None
        what = "rows in runs" if found.order else "rows of other units"
        what = what if found.order or found.key else "rows with no copy in training"
        return what, assign_folds(given.data, found, self.n_folds)

    def describe(self) -> str:
        """Return words for the held-out rows, such as "later rows"."""
        if self.data.times is None and self.data.groups is None and self._dependence is not None:
            return self._dependence[0]
        rows = "rows" if self.data.times is None else "later rows"
        return rows if self.data.groups is None else f"{rows} of other groups"

    def _by_group(self, groups: Ints) -> list[Split]:
        n_folds = min(self.n_folds, len(pd.unique(groups)))
        if n_folds < 2:
            return []
        splitter = GroupKFold(n_folds, shuffle=True, random_state=self.seed)
        return list(splitter.split(groups, groups=groups))

    def _by_time(self, times: Ints) -> list[Split]:
        """Test each period on a model of all earlier ones. Equal times share a period."""
        ordered = np.sort(times)
        cuts = ordered[np.arange(1, self.n_folds + 1) * len(times) // (self.n_folds + 1)]
        starts = np.unique(np.maximum(cuts, ordered[0] + 1))
        period = starts.searchsorted(times, side="right")
        splits = [
            self._apart(np.flatnonzero(period < index), np.flatnonzero(period == index))
            for index in range(1, len(starts) + 1)
        ]
        return [(train, test) for train, test in splits if len(train) and len(test)]

    def _apart(self, train: Ints, test: Ints) -> Split:
        """Keep each group that has rows on both sides on one side only, mostly in training."""
        groups = self.data.groups
        if groups is None:
            return train, test
        shared = np.intersect1d(groups[train], groups[test])
        shared = np.random.default_rng([self.seed, len(train)]).permutation(shared)
        tested, trained = np.split(shared, [-(-len(shared) // self.n_folds)])
        return train[~np.isin(groups[train], tested)], test[~np.isin(groups[test], trained)]
