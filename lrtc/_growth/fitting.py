"""The steps of ``fit`` for a table in memory, from its arguments to a ``Tree``.

Every estimator calls ``fit_table``, which reads from top to bottom. A Dask collection is sampled
first, by ``_distributed``, and its sample comes here too. ``docs/method.md`` explains the method.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._config.limits import OverBudgetError
from .._config.settings import FitSettings, SizeSettings
from .._config.warning import warn_caller
from .._data.encoding import Encoding
from .._model.records import FoldRecord, Order, Pruning
from .._model.tree import Tree
from .._native.runtime import Cells
from .._native.team import team_size
from .._refit.balance import balanced, rate_sums
from .._training.arguments import FitInput, read_arguments
from .._training.dependence import Dependence, RowOrder, find_dependence, read_groups
from .._training.folds import (
    SizingFolds,
    assign_folds,
    folds_from_assignment,
    given_folds,
    split_counts_between_folds,
)
from .._training.signs import (
    read_signs,
    signs_after_binning,
    warn_of_found_codes,
    with_caps_as_amounts,
)
from .._training.training_set import TrainingSet
from .._typing import Floats, Ints
from .assembly import assemble
from .binning import bin_model, refuse_sparse
from .given_bins import NO_BINS, GivenBins
from .grower import Grower
from .joint.base import with_confirmed_codes
from .joint.fitting import JointFit
from .leaf_models import LeafModels, root_residuals
from .monotone import MonotoneGrowth
from .segments import imposed_bands, lay_out_segments
from .sizing import grow_and_prune
from .split_rule import SplitRule

_USUAL_DEPTH = 20  # the levels that a progress bar expects

RuleOf = Callable[[Encoding], type[SplitRule]]


class Fitted(NamedTuple):
    """The result of a fit, from which an estimator sets its attributes."""

    tree: Tree
    pruning: Pruning | None  # the held-out losses, if they chose the size
    data: TrainingSet  # in the model's encoding
    y: Any  # as it was passed
    folds: FoldRecord
    signs: tuple[Order, ...]
    counts: Floats | None = None  # of the bins in all rows, if ``data`` is a sample


def fit_table(settings: FitSettings, classify: bool, rule_of: RuleOf, *table: Any) -> Fitted:
    """Fit a tree to rows in memory.

    ``table`` is X, y, the weights and the groups, as the user passed them. ``rule_of`` returns the
    estimator's split rule for the encoded features; the joint model does not use it.
    """
    given, dependence, settings = read_table(settings, classify, *table)
    fit = fit_rows(settings, given, dependence, rule_of)
    limit = f"max_iter={settings.leaves.max_iter}"
    warn_of_unconverged_leaves(fit.tree, limit, "Raise max_iter or alpha; ")
    return fit._replace(y=table[1])


def read_table(
    settings: FitSettings, classify: bool, *table: Any
) -> tuple[FitInput, Dependence, FitSettings]:
    """Return the encoded rows, how they depend on each other, and the completed settings."""
    # 1. Check and encode the arguments.
    given = read_arguments(settings, classify, *table)
    if settings.leaves.binned:
        refuse_sparse(given.data, "binned=True")
    leaves, segments, bins = settings.leaves, settings.growth.segments, NO_BINS
    if leaves.bins:
        refuse_sparse(given.data, "bins")
        bins = GivenBins.read(leaves.bins, given.data.encoding, leaves.binned, segments)
    if segments is not None or bins.edges:
        given = given._replace(data=_read_at_given_cuts(given.data, segments, bins))
    signs = read_signs(leaves.signs, given.data, given.X)
    settings = replace(settings, leaves=replace(leaves, signs=signs, bins=leaves.bins and bins))
    return given, measure_dependence(settings, given), settings


def fit_rows(
    settings: FitSettings, given: FitInput, dependence: Dependence, rule_of: RuleOf
) -> Fitted:
    """Fit a tree to the results of ``read_table``, or to a part of their rows."""
    # 2. Let rows that depend on each other count for less.
    data, signs = _discounted(settings, given.data, dependence), settings.leaves.signs
    bins = settings.leaves.bins or NO_BINS
    data = bins.merged(data)
    leaves = replace(settings.leaves, signs=bins.signs_of_groups(signs, data.encoding))
    settings = replace(settings, leaves=leaves)

    # 3. Grow the tree, prune it, and make it monotone in any signed features.
    builder = _TreeBuilder(settings, given, data, dependence, rule_of(data.encoding))
    tree, pruning = builder.build(settings)
    warn_of_found_codes(tree, data, signs)

    # 4. Turn its curves into steps, if the user asked for that.
    if settings.leaves.binned:
        tree, data, pruning = _binned(tree, data, pruning, settings, builder)
        signs = signs_after_binning(signs, data.encoding)
    tree, data = bins.ungrouped(tree, data, given.data)

    # 5. Make the predictions of counts or amounts add up to the observed total.
    if data.targets.exposures:
        tree = balanced(tree, rate_sums(tree, data), data, settings.leaves)
    return Fitted(tree, pruning, data, given.y, _fold_record(settings, given, dependence), signs)


def _read_at_given_cuts(data: TrainingSet, segments: Any, bins: GivenBins) -> TrainingSet:
    """Return the rows as ``predict`` will read them: a float32 0.1 is not above a cut at 0.1."""
    cuts = {feature: edges.tolist() for feature, edges in bins.edges.items()}
    for bands in imposed_bands(segments, data.encoding):
        cuts.setdefault(bands.feature, []).extend(bands.cuts)
    encoding = data.encoding.with_twins(cuts, {})
    if not encoding.twins:
        return data
    return replace(data, encoding=encoding, cells=Cells(encoding.without_twins(data.cells.matrix)))


def measure_dependence(settings: FitSettings, given: FitInput) -> Dependence:
    """Return how the rows depend on each other, as far as these settings need to know.

    A numeric ``alpha`` takes the rows' weights as they are, and needs this only for its folds.
    """
    data, size = given.data, settings.size
    is_adaptive = settings.leaves.is_adaptive
    if not is_adaptive and not size.validates:
        return Dependence()
    searches = _sizes_itself(size)
    groups = None if given.groups is None else read_groups(given.groups[given.kept], searches)
    counts = data.targets.weights if given.weighing and given.weighing.belief else None
    is_series = size.splits is not None and _is_time_series_split(size.splits)
    residuals = partial(root_residuals, data)
    found = find_dependence(data, counts, groups, residuals, searches, is_series)
    return found if is_adaptive else found._replace(copies=1.0, redundancy=1.0)


def _sizes_itself(size: SizeSettings) -> bool:
    """Return whether the user has chosen neither the folds nor the size."""
    return bool(size.n_folds or size.by_evidence)


def _is_time_series_split(splits: object) -> bool:
    from sklearn.model_selection import TimeSeriesSplit  # slow to import, and seldom needed

    return isinstance(splits, TimeSeriesSplit)


def _is_joint(settings: FitSettings, data: TrainingSet) -> bool:
    """Return whether the joint model is used. A target with one class gives it nothing to fit."""
    return settings.leaves.is_joint and data.targets.n_classes != 1


def _discounted(settings: FitSettings, data: TrainingSet, dependence: Dependence) -> TrainingSet:
    """Return the rows with their weights divided by the design effect.

    The joint model only counts copies once. For all other dependence it raises its prices.
    """
    discount = dependence.copies if _is_joint(settings, data) else dependence.redundancy
    if discount <= 1:
        return data
    # Only units and order may raise a leaf minimum; copies may not, however uneven.
    of_copies = min(dependence.copies * dependence.unevenness, discount)
    row_weight = (1 if settings.weight_kind == "count" else dependence.copies) / of_copies
    return data.discounted(discount, discount / of_copies, row_weight)


class _TreeBuilder:
    """Builds trees on the rows of one fit.

    Most fits build one. ``coef_signs`` and a budget for a binned model may build several, under
    other limits. These share what is prepared here: the codes, the terms and the folds.
    """

    def __init__(
        self,
        settings: FitSettings,
        given: FitInput,
        data: TrainingSet,
        dependence: Dependence,
        rule_class: type[SplitRule],
    ) -> None:
        self._size, self._given = settings.size, given
        self._dependence, self._rule_class = dependence, rule_class
        self._folds: SizingFolds | None = None
        self._fold_of_row: Ints | None = None
        self._leaf_models: LeafModels | None = None  # stays None for a joint model

        data = with_caps_as_amounts(data, settings.leaves.signs)
        pieces = given.weighing.pieces if given.weighing and self._size.n_folds else None
        if self._size.n_folds and pieces is not None and dependence.units is None:
            data, self._fold_of_row = split_counts_between_folds(data, pieces, self._size.n_folds)
        self._data = self._data_for_folds = data
        if not _is_joint(settings, data):
            if settings.leaves.is_adaptive and not settings.leaves.is_constant:
                self._data = with_confirmed_codes(data, settings.leaves)
            self._leaf_models = LeafModels(self._data, settings.leaves)

    def build(self, settings: FitSettings) -> tuple[Tree, Pruning | None]:
        """Return a finished tree, and the held-out losses if they chose its size."""
        if settings.leaves.signs:
            return MonotoneGrowth(self._grow, self._data, settings.leaves.signs).best(settings)
        return self._grow(settings)

    def _grow(self, settings: FitSettings) -> tuple[Tree, Pruning | None]:
        """Grow and prune one tree: as a joint model, or node by node."""
        if self._leaf_models is None:
            design_effect = settings.price_factor * self._dependence.redundancy
            design_effect /= self._dependence.copies
            if self._given.weighing:
                design_effect *= self._given.weighing.design_effect
            with _progress(settings) as on_level:
                return JointFit(self._data, design_effect, self._get_folds, on_level).run(settings)

        rule = self._rule_class(self._leaf_models, settings)
        with _progress(settings) as on_level:
            if tree := rule.whole_tree(settings, on_level):
                return tree, None
            if team_size() > 1:
                _ = self._data.seed  # drawn once, before threads can race for it
            segments = lay_out_segments(self._data, settings.growth, rule.best_cut)
            grower = Grower(rule, settings, on_level, segments)
            root, pruning = grow_and_prune(grower, settings.size, self._get_folds)
        return assemble(root, rule, pruning.share if pruning else 0.0), pruning

    def _get_folds(self) -> SizingFolds:
        """Return the folds, which are made only once, since ``cv`` may be an iterator."""
        if self._folds is None:
            n_folds = self._size.n_folds
            self._folds = self._own_folds(n_folds) if n_folds else self._users_folds()
        return self._folds

    def _own_folds(self, n_folds: int) -> SizingFolds:
        data, fold_of_row = self._data_for_folds, self._fold_of_row
        if fold_of_row is None:
            fold_of_row = assign_folds(data, self._dependence, n_folds)
        return folds_from_assignment(data, fold_of_row, self._dependence.order == RowOrder.PERIODS)

    def _users_folds(self) -> SizingFolds:
        data, given, splits = self._data_for_folds, self._given, self._size.splits
        kept = np.zeros(len(given.y), dtype=bool)
        kept[given.kept] = True
        if hasattr(splits, "split"):
            labels = given.y
            if data.family.classes is not None:
                labels = np.zeros(len(kept), dtype=np.intp)
                labels[kept] = data.targets.values
            splits = splits.split(given.X, labels, given.groups)
        units = self._dependence.units
        copy_of_row = units.of_row if units and given.groups is None else None
        return given_folds(data, splits, kept, copy_of_row)


def _binned(
    tree: Tree,
    data: TrainingSet,
    pruning: Pruning | None,
    settings: FitSettings,
    builder: _TreeBuilder,
) -> tuple[Tree, TrainingSet, Pruning | None]:
    """Return the binned tree, the rows in its encoding, and its pruning.

    If even the fewest bins are over ``max_coefficients``, a smaller tree is built and binned.
    """
    leaves, bins = settings.leaves, settings.leaves.bins or NO_BINS
    given = {j: (edges, bins.stand_ins(j, data)) for j, edges in bins.edges.items()}
    while True:
        try:
            binned = bin_model(tree, data, settings.growth.segments, leaves.max_coefficients, given)
            return *binned, pruning
        except OverBudgetError as refusal:
            smaller = replace(leaves, max_coefficients=tree.n_coefficients - 1)
            try:
                tree, pruning = builder.build(replace(settings, leaves=smaller))
            except OverBudgetError:
                raise refusal from None  # which names the user's own budget


def _fold_record(settings: FitSettings, given: FitInput, dependence: Dependence) -> FoldRecord:
    """Return what ``folds_`` tells the user about the dependence that was found."""
    key = tuple(given.data.encoding.labels[j] for j in dependence.key)
    if not _sizes_itself(settings.size):
        kind = "given" if settings.size.validates else "none"
    elif given.groups is not None:
        kind = "groups"
    elif dependence.order:
        kind = "adjacent"
    else:
        kind = "key" if key else "shuffled"
    return FoldRecord(kind, key, float(dependence.copies), float(dependence.redundancy))


@contextmanager
def _progress(settings: FitSettings) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each level, which moves a progress bar if ``verbose``.

    The number of levels is a guess, so the bar may jump to its end.
    """
    if not settings.verbose:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    levels = settings.growth.max_leaves or min(settings.growth.max_depth, _USUAL_DEPTH) or 1
    total = levels * (2 if settings.size.validates else 1)
    with tqdm(desc="Growing", unit="level", total=total) as bar:
        yield lambda: bar.update(int(bar.n < total - 1))
        bar.update(total - bar.n)


def warn_of_unconverged_leaves(tree: Tree, limit: str, advice: str = "") -> None:
    """Warn if the solver stopped at its ``limit`` in any leaf, and name those leaves."""
    leaves = (~tree.converged).nonzero()[0].tolist()
    if leaves:
        names = ", ".join(f"leaf {leaf}" for leaf in leaves)
        warn_caller(
            f"The model did not converge within {limit} in {names}. "
            f"{advice}convergence_ has each iteration.",
            ConvergenceWarning,
        )
