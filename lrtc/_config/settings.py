"""Turns an estimator's parameters into the frozen settings that the engine reads.

``fit`` calls ``resolve`` once. So the engine never sees an estimator, and the meaning of "auto" is
decided in one place.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import method
from .limits import MAX_DEPTH
from .params import is_whole

# The value that stands in for each parameter that an estimator lacks.
_ABSENT = {
    "leaf_model": "constant", "alpha": "auto", "l1_ratio": 0.0, "n_hinges": 0, "clip": False,
    "smoothing": 0.0, "leaf_features": None, "coef_signs": None, "max_iter": 100, "tol": "auto",
    "class_weight": None, "node_classes": "best", "cut": "search", "max_features": None,
    "select_terms": False, "max_coefficients": None, "binned": False, "segments": None,
    "special_values": None, "loss": "squared_error", "power": 1.5, "exposure": None, "offset": None,
    "change_features": None, "bins": None,
}  # fmt: skip


@dataclass(frozen=True)
class LeafSettings:
    """Which terms the leaves' equations may have, and how they are fitted."""

    alpha: float | None  # None for "auto": the ridges are learnt from the rows
    is_constant: bool = False  # leaf_model="constant"
    is_pooled: bool = True  # leaf_model="pooled"
    l1_ratio: float = 0.0
    n_hinges: int | None = 0  # None gives each feature the curve that the evidence supports
    selects: bool = False  # select_terms
    drop_factor: float = 1.0  # on the threshold under which weak coefficients are dropped
    max_coefficients: int | None = None
    binned: bool = False
    clip: bool = True
    smoothing: float = 1.0
    features: Any = None  # leaf_features
    change_features: Any = None
    signs: Any = None  # coef_signs; ``fit_table`` replaces it by what ``read_signs`` returns
    special_values: Any = None
    bins: Any = None  # ``read_table`` replaces it by a ``GivenBins``
    max_iter: int = 100
    tol: float = method.ROUGH_TOL
    has_joint_model: bool = False  # whether the estimator is one of the two model trees

    @property
    def is_joint(self) -> bool:
        """Whether all nodes are fitted together, as one sparse model."""
        return self.has_joint_model and self.is_pooled and self.alpha is None

    @property
    def is_adaptive(self) -> bool:
        """Whether the ridges are learnt from the rows, as with ``alpha="auto"``."""
        return self.alpha is None


@dataclass(frozen=True)
class GrowthSettings:
    """Which splits are allowed, and how they are compared."""

    criterion: str
    features: Any  # split_features
    max_depth: int
    max_leaves: int | None
    min_split: float  # a count if an integer, and else a fraction
    min_leaf: float  # likewise
    min_gain: float  # min_impurity_decrease
    node_classes: str
    searches_cut: bool  # cut="search"
    max_features: Any
    segments: Any = None


@dataclass(frozen=True)
class SizeSettings:
    """How the grown tree is pruned. At most one field is set; with none, it is not pruned."""

    multiplier: float | None = None  # a numeric ``prune``
    n_folds: int | None = None  # the number of folds that the fit makes itself
    splits: Any = None  # the user's own splitter, or list of splits
    by_evidence: bool = False  # the joint model chooses its own multiplier

    @property
    def validates(self) -> bool:
        """Whether held-out rows choose the size."""
        return self.n_folds is not None or self.splits is not None

    @property
    def prunes(self) -> bool:
        return self.validates or self.by_evidence or self.multiplier is not None


@dataclass(frozen=True)
class TargetSettings:
    """The loss of a numeric target, and the columns of X that are added to the score."""

    power: float | None = None  # of a Tweedie loss with a log link; None for any other loss
    exposure: Any = None
    offset: Any = None


@dataclass(frozen=True)
class FitSettings:
    """All that one call of ``fit`` needs to know of the estimator."""

    leaves: LeafSettings
    growth: GrowthSettings
    size: SizeSettings
    target: TargetSettings
    categorical_features: Any
    class_weight: Any
    weight_kind: str
    n_jobs: int | None
    random_state: Any
    verbose: int
    price_factor: float = 1.0  # on the joint model's prices of curves, changes and splits

    @property
    def keyed_features(self) -> dict[str, list[Any]]:
        """The names and indices that each parameter gives a sign, codes, bins or segments."""
        leaves, segments = self.leaves, () if self.growth.segments is None else self.growth.segments
        return {
            "coef_signs": list(leaves.signs.keys()) if hasattr(leaves.signs, "keys") else [],
            "special_values": list(leaves.special_values or ()),
            "bins": list(leaves.bins or ()),
            "segments": [x[0] if isinstance(x, tuple | list) and x else x for x in segments],
        }


def resolve(parameters: Mapping[str, Any]) -> FitSettings:
    """Return the settings for an estimator's parameters, which ``check_params`` has accepted.

    Raises a ``ValueError`` for parameters that contradict each other.
    """
    given = {**_ABSENT, **parameters}
    leaves = _leaf_settings(given, has_joint_model="select_terms" in parameters)
    return FitSettings(
        leaves=leaves,
        growth=_growth_settings(given),
        size=_size_settings(given["prune"], given["cv"], leaves.is_joint),
        target=_target_settings(given),
        categorical_features=given["categorical_features"],
        class_weight=given["class_weight"],
        weight_kind=given["weight_kind"],
        n_jobs=given["n_jobs"],
        random_state=given["random_state"],
        verbose=given["verbose"],
    )


def _leaf_settings(given: Mapping[str, Any], has_joint_model: bool) -> LeafSettings:
    alpha = None if given["alpha"] == "auto" else given["alpha"]
    auto_tol = method.ROUGH_TOL if alpha is None else method.TIGHT_TOL
    is_constant = given["leaf_model"] == "constant"
    by_evidence = alpha is None and given["leaf_model"] == "pooled"
    has_budget = given["max_coefficients"] is not None
    must_select = has_budget or given["select_terms"] not in ("auto", False)
    if must_select and not (by_evidence and given["select_terms"]):
        raise ValueError(
            "max_coefficients needs select_terms, alpha='auto' and leaf_model='pooled'."
            if has_budget
            else "select_terms=True needs alpha='auto' and leaf_model='pooled'."
        )
    for name in ("change_features", "bins"):
        if given[name] is not None and not by_evidence:
            raise ValueError(f"{name} needs alpha='auto' and leaf_model='pooled'.")
    for name in ("l1_ratio", "n_hinges") if is_constant else ():
        if given[name] not in (0, "auto"):
            raise ValueError(
                f"{name} shapes the leaves' slopes, but leaf_model='constant' has none."
            )
    if is_constant and given["special_values"]:
        raise ValueError("special_values gives codes terms, but leaf_model='constant' has none.")
    return LeafSettings(
        is_constant=is_constant,
        is_pooled=given["leaf_model"] == "pooled",
        alpha=alpha,
        n_hinges=(None if by_evidence else 0) if given["n_hinges"] == "auto" else given["n_hinges"],
        selects=by_evidence and bool(given["select_terms"]),
        has_joint_model=has_joint_model,
        binned=bool(given["binned"]),
        clip=bool(given["clip"]),
        features=given["leaf_features"],
        change_features=given["change_features"],
        bins=given["bins"] or None,
        signs=given["coef_signs"],
        special_values=given["special_values"],
        tol=auto_tol if given["tol"] == "auto" else given["tol"],
        l1_ratio=given["l1_ratio"],
        smoothing=given["smoothing"],
        max_iter=given["max_iter"],
        max_coefficients=given["max_coefficients"],
    )


def _target_settings(given: Mapping[str, Any]) -> TargetSettings:
    power = {"poisson": 1.0, "gamma": 2.0, "tweedie": float(given["power"])}.get(given["loss"])
    if power is None and given["exposure"] is not None:
        raise ValueError(
            "exposure multiplies the prediction, so it needs loss='poisson', 'gamma' or 'tweedie'."
        )
    return TargetSettings(power, given["exposure"], given["offset"])


def _growth_settings(given: Mapping[str, Any]) -> GrowthSettings:
    return GrowthSettings(
        features=given["split_features"],
        max_depth=MAX_DEPTH if given["max_depth"] is None else given["max_depth"],
        max_leaves=given["max_leaf_nodes"],
        min_split=given["min_samples_split"],
        min_leaf=given["min_samples_leaf"],
        min_gain=given["min_impurity_decrease"],
        searches_cut=given["cut"] == "search",
        criterion=given["criterion"],
        node_classes=given["node_classes"],
        max_features=given["max_features"],
        segments=given["segments"],
    )


def _size_settings(prune: Any, cv: Any, is_joint: bool) -> SizeSettings:
    if not isinstance(prune, str):
        return SizeSettings(multiplier=prune)
    if cv is not None and not is_whole(cv):
        return SizeSettings(splits=cv)
    if prune == "auto" and is_joint:
        return SizeSettings(by_evidence=True)
    return SizeSettings(n_folds=cv or 5)
