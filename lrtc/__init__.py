"""Logistic model trees for scikit-learn.

Start with ``LogisticModelTree`` for classes, or ``LinearModelTree`` for a numeric target. Every
public name is in this namespace, and the modules whose names start with ``_`` are private.
"""

from __future__ import annotations

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from ._config import __version__ as __version__

if TYPE_CHECKING:
    from . import datasets as datasets
    from ._estimators.model_trees import LinearModelTree as LinearModelTree
    from ._estimators.model_trees import LogisticModelTree as LogisticModelTree
    from ._estimators.multiway_tree import MultiwayLogisticTree as MultiwayLogisticTree
    from ._estimators.oblique_trees import ObliqueLinearTree as ObliqueLinearTree
    from ._estimators.oblique_trees import ObliqueLogisticTree as ObliqueLogisticTree
    from ._estimators.resampling import resample as resample
    from ._explain import export_dict as export_dict
    from ._explain import export_text as export_text
    from ._explain import rating_table as rating_table
    from ._exports import to_onnx as to_onnx
    from ._exports import to_sql as to_sql
    from ._exports.pmml import to_pmml as to_pmml
    from ._plots import plot_calibration as plot_calibration
    from ._plots import plot_coefficients as plot_coefficients
    from ._plots import plot_decision_surface as plot_decision_surface
    from ._plots import plot_effects as plot_effects
    from ._plots import plot_importances as plot_importances
    from ._plots import plot_tree as plot_tree
    from ._report import report as report
    from ._scorecard import scorecard as scorecard
    from ._storage import load as load
    from ._storage import save as save
    from ._validation import calibration_table as calibration_table
    from ._validation import stability_table as stability_table
    from ._validation import validation_table as validation_table

if importlib.util.find_spec("lrtc._leaf") is None:
    raise ImportError(
        f"lrtc was imported from {__path__[0]}, where its extensions are not built. To work there, "
        'run `python -m pip install -e ".[test]"`; otherwise leave that folder.'
    )

# Register the threads with threadpoolctl now, so that a limit holds even if it is set before the
# first estimator is imported.
importlib.import_module("lrtc._native.threads")

# The module of each public name. A name is imported on first use, so that `lrtc --help` does not
# wait for scikit-learn. Type checkers read the imports above instead, so add a name to both.
_HOMES = {
    "LinearModelTree": "_estimators.model_trees",
    "LogisticModelTree": "_estimators.model_trees",
    "MultiwayLogisticTree": "_estimators.multiway_tree",
    "ObliqueLinearTree": "_estimators.oblique_trees",
    "ObliqueLogisticTree": "_estimators.oblique_trees",
    "datasets": "datasets",
    "resample": "_estimators.resampling",
    "calibration_table": "_validation",
    "export_dict": "_explain",
    "export_text": "_explain",
    "rating_table": "_explain",
    "to_onnx": "_exports",
    "to_pmml": "_exports.pmml",
    "to_sql": "_exports",
    "plot_calibration": "_plots",
    "plot_coefficients": "_plots",
    "plot_decision_surface": "_plots",
    "plot_effects": "_plots",
    "plot_importances": "_plots",
    "plot_tree": "_plots",
    "report": "_report",
    "scorecard": "_scorecard",
    "stability_table": "_validation",
    "validation_table": "_validation",
    "load": "_storage",
    "save": "_storage",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lrtc' has no attribute {name!r}")
    module = importlib.import_module(f".{_HOMES[name]}", __name__)
    value = globals()[name] = module if name == _HOMES[name] else getattr(module, name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
