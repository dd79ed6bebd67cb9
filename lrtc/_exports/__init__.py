"""Exports that score rows where Python does not run."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._model.fitted import FittedModel
from .._model.view import View

if TYPE_CHECKING:
    import onnx

__all__ = ["to_onnx", "to_sql"]


def to_sql(
    model: FittedModel, table: str, dialect: str = "sqlite", *, keep: Iterable[str] = ()
) -> str:
    """One SELECT statement that scores every row of a table.

    Its columns are those in ``keep``, then ``prediction``, a ``probability_<class>`` for each
    class, and ``leaf``. Needs sqlglot.

    Parameters
    ----------
    model : fitted estimator
    table : str
        A table or view: ``loans``, ``risk.loans``, ``risk."New loans"`` or ``New loans``.
        Its columns have the features' names, or x0, x1, ... if they had none.
    dialect : {"sqlite", "duckdb", "postgres", "spark"}, default="sqlite"
    keep : list of str, default=()
        Columns to copy into the result, such as a key.
    """
    view = _ready(model, "to_sql", library="sqlglot")
    if not isinstance(table, str):
        raise TypeError(f"table must be the name of a table, not a {type(table).__name__}.")
    from .sql_dialects import Dialect
    from .sql_query import Query

    return Query(view, Dialect(dialect), [keep] if isinstance(keep, str) else list(keep)).on(table)


def to_onnx(model: FittedModel, *, missing: str = "") -> onnx.ModelProto:
    """An ONNX model that scores the raw columns. Needs onnx.

    It has an input of shape (n_rows,) for each column: strings for what was text in training,
    such as ``13%``, and else doubles, with NaN for missing. A model fitted on an array of numbers
    has one input, ``X``, of shape (n_rows, n_features). The outputs are ``prediction``, a
    classifier's ``probabilities``, and ``leaf``.

    Parameters
    ----------
    model : fitted estimator
    missing : str, default=""
        The text that stands for a missing value, since ONNX strings have no null.
    """
    view = _ready(model, "to_onnx", library="onnx")
    from .onnx_model import build_model

    return build_model(view, missing)


def _ready(model: FittedModel, function: str, library: str) -> View:
    view = View(model, function)
    try:
        importlib.import_module(library)
    except ModuleNotFoundError as error:
        message = f"{function} needs {library}. Install it with: pip install {library}"
        raise ModuleNotFoundError(message, name=library) from error
    return view
