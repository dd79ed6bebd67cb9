"""An estimator's parameters, resolved once into what the engine reads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import method
from .limits import MAX_DEPTH
from .params import is_whole

# What an estimator that lacks a parameter does.
_ABSENT = {
    "leaf_model": "constant", "alpha": "auto", "l1_ratio": 0.0, "n_hinges": 0, "clip": False,
    "smoothing": 0.0, "leaf_features": None, "coef_signs": None, "max_iter": 100, "tol": "auto",
    "class_weight": None, "node_classes": "best", "cut": "search", "max_features": None,
    "select_terms": False, "max_coefficients": None, "binned": False, "segments": None,
    "special_values": None,
}  # fmt: skip


@dataclass(frozen=True)
class LeafSettings:
    alpha: float | None  # None lets the evidence set the ridges
    is_constant: bool = False
    is_pooled: bool = True
    l1_ratio: float = 0.0
    n_hinges: int | None = 0  # None gives each feature the curve that the evidence supports
    selects: bool = False
    max_coefficients: int | None = None
    binned: bool = False
    clip: bool = True
    smoothing: float = 1.0
    features: Any = None
    signs: Any = None
    special_values: Any = None
    max_iter: int = 100
    tol: float = method.ROUGH_TOL
    has_joint_model: bool = False  # as the model trees do

    @property
    def is_joint(self) -> bool:
        """Whether all nodes are fitted together, as one sparse model."""
        return self.has_joint_model and self.is_pooled and self.alpha is None

    @property
    def is_adaptive(self) -> bool:
        return self.alpha is None


@dataclass(frozen=True)
class GrowthSettings:
    criterion: str
    features: Any
    max_depth: int
    max_leaves: int | None
    min_split: float  # a count if an integer, and else a fraction
    min_leaf: float
    min_gain: float
    node_classes: str
    searches_cut: bool
    max_features: Any
    segments: Any = None


@dataclass(frozen=True)
class SizeSettings:
    """At most one is set. With none, the tree stays as it was grown."""

    multiplier: float | None = None
    n_folds: int | None = None  # that the fit cuts
    splits: Any = None  # the user's own
    by_evidence: bool = False  # the joint model chooses its own multiplier

    @property
    def validates(self) -> bool:
        return self.n_folds is not None or self.splits is not None

    @property
    def prunes(self) -> bool:
        return self.validates or self.by_evidence or self.multiplier is not None


@dataclass(frozen=True)
class FitSettings:
    leaves: LeafSettings
    growth: GrowthSettings
    size: SizeSettings
    categorical_features: Any
    class_weight: Any
    weight_kind: str
    n_jobs: int | None
    random_state: Any
    verbose: int


def resolve(parameters: Mapping[str, Any]) -> FitSettings:
    """``parameters`` have been checked one by one."""
    given = {**_ABSENT, **parameters, "has_joint_model": "select_terms" in parameters}
    same = [
        "categorical_features",
        "class_weight",
        "weight_kind",
        "n_jobs",
        "random_state",
        "verbose",
    ]
    leaves = _leaves(given)
    size = _size(given["prune"], given["cv"], leaves.is_joint)
    return FitSettings(leaves, _growth(given), size, *(given[name] for name in same))


def _leaves(given: Mapping[str, Any]) -> LeafSettings:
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
        has_joint_model=given["has_joint_model"],
        binned=bool(given["binned"]),
        clip=bool(given["clip"]),
        features=given["leaf_features"],
        signs=given["coef_signs"],
        special_values=given["special_values"],
        tol=auto_tol if given["tol"] == "auto" else given["tol"],
        **{name: given[name] for name in ("l1_ratio", "smoothing", "max_iter", "max_coefficients")},
    )


def _growth(given: Mapping[str, Any]) -> GrowthSettings:
    return GrowthSettings(
        features=given["split_features"],
        max_depth=MAX_DEPTH if given["max_depth"] is None else given["max_depth"],
        max_leaves=given["max_leaf_nodes"],
        min_split=given["min_samples_split"],
        min_leaf=given["min_samples_leaf"],
        min_gain=given["min_impurity_decrease"],
        searches_cut=given["cut"] == "search",
        **{name: given[name] for name in ("criterion", "node_classes", "max_features", "segments")},
    )


def _size(prune: Any, cv: Any, is_joint: bool) -> SizeSettings:
    if not isinstance(prune, str):
        return SizeSettings(multiplier=prune)
    if cv is not None and not is_whole(cv):
        return SizeSettings(splits=cv)
    if prune == "auto" and is_joint:
        return SizeSettings(by_evidence=True)
    return SizeSettings(n_folds=cv or 5)
