"""Weka's LMT and M5P at their defaults, run through JPype."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .measuring import Model
from .models import leaves
from .protocol import DataSet, Fold

_WARM_UP_SECONDS = 5.0


def weka(options: Namespace) -> list[Model]:
    """The contender, if ``--weka`` was given."""
    if not options.weka:
        return []
    model = Model(
        "weka",
        partial(_Tree, options.weka),
        encode=partial(_to_instances, options.weka),
        facts=(leaves,),
        takes=partial(_is_not_in, options.weka_skip),
        warm_up_seconds=_WARM_UP_SECONDS,
    )
    return [model]


def _is_not_in(names: list[str], data: DataSet) -> bool:
    return data.name not in names


def _java(jars: Path, class_name: str) -> Any:
    import jpype

    if not jpype.isJVMStarted():
        # The other collectors work on several threads.
        jpype.startJVM("-XX:+UseSerialGC", classpath=[str(jars / "*")], interrupt=False)
    return jpype.JClass(class_name)


def arff(X: pd.DataFrame, y: np.ndarray, n_classes: int) -> str:
    """Names and levels become numbers, so nothing needs quoting. The target comes last."""
    target = pd.Categorical(y, categories=range(n_classes)) if n_classes else y
    table = X.assign(target=target)
    header = ["@relation data"]
    for index, (name, column) in enumerate(table.items()):
        kind = "numeric"
        if column.dtype == "category":
            kind = "{" + ",".join(map(str, range(len(column.cat.categories)))) + "}"
            table[name] = column.cat.codes.astype("Int64").mask(column.isna())
        header.append(f"@attribute a{index} {kind}")
    return "\n".join([*header, "@data", table.to_csv(header=False, index=False, na_rep="?")])


def _to_instances(jars: Path, fold: Fold) -> Fold:
    def instances(X: pd.DataFrame, y: np.ndarray) -> Any:
        text = _java(jars, "java.io.StringReader")(arff(X, y, fold.n_classes))
        data = _java(jars, "weka.core.Instances")(text)
        data.setClassIndex(X.shape[1])
        return data

    hidden = np.zeros_like(fold.y_test)
    return replace(fold, X=instances(fold.X, fold.y), X_test=instances(fold.X_test, hidden))


class _Tree:
    """The part of scikit-learn's interface that the protocol uses."""

    def __init__(self, jars: Path, fold: Fold) -> None:
        self.classes_ = np.arange(fold.n_classes)
        self._classifies = fold.n_classes > 0
        self._tree = _java(jars, f"weka.classifiers.trees.{'LMT' if self._classifies else 'M5P'}")()

    def fit(self, X: Any, y: np.ndarray) -> None:
        self._tree.buildClassifier(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.array(self._tree.distributionsForInstances(X))

    def predict(self, X: Any) -> np.ndarray:
        output = self.predict_proba(X)
        return output.argmax(axis=1) if self._classifies else output[:, 0]

    def get_n_leaves(self) -> float:
        measure = "measureNumLeaves" if self._classifies else "measureNumRules"
        return float(self._tree.getMeasure(measure))
