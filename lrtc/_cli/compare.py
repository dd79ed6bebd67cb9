"""``lrtc compare``: cross-validate the trees and two scikit-learn models on the same folds."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .._model.fitted import FittedModel
from .arguments import flag, in_options
from .columns.dataset import read_dataset
from .columns.table import FileTable
from .console import print_table, tell
from .folds import FoldPlan
from .knowledge import apply_knowledge
from .large.engine import refuse_if_too_large
from .options import find_class
from .training import (
    HeldOutScore,
    classes_of,
    cross_validate,
    fit_tree,
    format_measure,
    held_out_heading,
    held_out_splits,
    make_tree,
    warn_of_leaks,
)

_CART_LEAF_ROWS = 10
_MOST_INDICATORS = 100  # per column; rarer levels share one


def compare(options: Namespace) -> None:
    """Run ``lrtc compare``."""
    table = FileTable(options)
    refuse_if_too_large(table)
    data = read_dataset(options, table=table)
    warn_of_leaks(data)
    shown = find_class(classes_of(data), options.odds_of, "--odds-of")
    data, knowledge = apply_knowledge(data, table, options, shown)
    folds = FoldPlan(data, options.folds, options.seed)
    splits = held_out_splits(folds)
    scores: dict[str, HeldOutScore] = {}
    lacking: dict[str, list[str]] = {}
    for name, model in _models(folds, options.weight_kind).items():
        fit, lacking[name] = _with_knowledge(model, knowledge)
        try:
            scores[name] = cross_validate(fit, folds, splits, name)
        except ValueError as error:
            if not scores:
                raise
            tell(f"warning: left out {name}: {in_options(str(error))}")
    first = next(iter(scores.values()))
    print(f"\n{held_out_heading(first, folds, splits)}\n")
    header = ["model", *first.measures, "leaves", "seconds per fit"]
    print_table([header, *([name, *_cells(score)] for name, score in scores.items())])
    if rows := [[name, ", ".join(map(flag, lacking[name]))] for name in scores if lacking[name]]:
        print("\nThese models were fitted without the options that they do not take:\n")
        print_table(rows)


def _with_knowledge(
    model: BaseEstimator, knowledge: dict[str, Any]
) -> tuple[Callable[[FoldPlan], Any], list[str]]:
    """Return a function that fits the model, and the parameters that the model cannot take."""
    if not isinstance(model, FittedModel):
        return partial(_fit_peer, model), list(knowledge)
    takes = set(model.get_params())
    if "segments" not in takes:  # or --segments-only would leave it no split at all
        takes -= {"split_features"}
    model.set_params(**{name: value for name, value in knowledge.items() if name in takes})
    return partial(fit_tree, model), [name for name in knowledge if name not in takes]


def _cells(score: HeldOutScore) -> list[str]:
    measures = [format_measure(name, value) for name, value in score.measures.items()]
    return [*measures, f"{score.leaves:.1f}", f"{score.seconds:.3f}"]


def _models(folds: FoldPlan, weight_kind: str) -> dict[str, BaseEstimator]:
    """Return the unfitted models that suit the target, by name."""
    ours = partial(make_tree, folds=folds, weight_kind=weight_kind)

    # Ten rows to a leaf would leave a textbook's table with no split at all.
    leaf_rows = max(1, min(_CART_LEAF_ROWS, len(folds.data.y) // 20))
    cart = {"min_samples_leaf": leaf_rows, "random_state": folds.seed}
    if not folds.data.has_classes:
        return {
            "linear model tree": ours("linear"),
            "oblique tree": ours("oblique"),
            "ridge regression": Ridge(),
            "CART": DecisionTreeRegressor(**cart),
        }
    return {
        "logistic model tree": ours("logistic"),
        "oblique tree": ours("oblique"),
        "multiway tree": ours("multiway"),
        "information-gain tree": ours("multiway", criterion="information_gain"),
        "logistic regression": LogisticRegression(max_iter=500),
        "CART": DecisionTreeClassifier(**cart),
    }


def _fit_peer(model: BaseEstimator, folds: FoldPlan) -> Any:
    """Fit a scikit-learn model on scaled and imputed numbers and one-hot encoded levels."""
    X = folds.data.X
    has_levels = [isinstance(dtype, pd.CategoricalDtype) for dtype in X.dtypes]
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_INDICATORS)
    prepare = make_column_transformer(
        (encoder, has_levels), remainder=make_pipeline(imputer, StandardScaler())
    )
    pipeline = Pipeline([("prepare", prepare), ("model", model)])
    return pipeline.fit(X, folds.data.y, model__sample_weight=folds.data.weights)
