"""Exports that score rows where Python does not run: SQL, ONNX and PMML.

Each export has the same three parts. Its ``_inputs`` module reads raw columns as the model's
encoding does. Its ``_scoring`` module routes the rows, writes the ``EffectTable`` and applies the
inverse link. ``sql_query``, ``onnx_model`` and ``pmml`` put the two together. The other modules
hold each format's syntax.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .._model.fitted import FittedModel
from .._model.view import View

if TYPE_CHECKING:
    import onnx

    from .._scorecard import Scorecard

__all__ = ["to_onnx", "to_sql"]


def to_sql(
    model: FittedModel,
    table: str,
    dialect: str = "sqlite",
    *,
    keep: Iterable[str] = (),
    points: bool | Scorecard = False,
    reasons: int = 0,
    target: Any = None,
) -> str:
    """Write one SELECT statement that scores every row of a table.

    It needs the ``sql`` extra. See :doc:`/deployment`.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator.
    table : str
        A table or view: ``loans``, ``risk.loans``, ``risk."New loans"`` or ``New loans``.
        Its columns have the features' names, or x0, x1, ... if they had none.
    dialect : {"sqlite", "duckdb", "postgres", "spark"}, default="sqlite"
        The database that will run the statement.
    keep : list of str, default=()
        Columns to copy into the result, such as a key.
    points : bool or Scorecard, default=False
        Adds the ``score`` of a card of this model. True means ``scorecard(model, target=target)``.
    reasons : int, default=0
        Adds the names and effects of this many of each row's strongest reasons, as ``explain``
        ranks them: those for a classifier's class, or a regressor's largest of either sign.
        They are NULL where a row has no more.
    target : class label, default=None
        The class that the reasons are for, in place of each row's prediction, and the bad class
        of ``points=True``.

    Returns
    -------
    str
        The statement. Its columns are those in ``keep``, then ``prediction``, a
        ``probability_<class>`` for each class, ``leaf``, and if asked ``points``, ``reason_1``,
        ``effect_1``, and so on. With a log link, ``multiplier_1`` replaces ``effect_1``.

    See Also
    --------
    to_onnx : Scores in an ONNX runtime.
    to_pmml : Scores in a PMML engine.

    Examples
    --------
    >>> import lrtc, sqlite3
    >>> model = lrtc.LinearModelTree().fit([[x, x % 2] for x in range(50)], range(50))
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE new AS SELECT 40 AS x0, 1 AS x1")
    >>> *_, reason, effect = database.execute(lrtc.to_sql(model, "new", reasons=1)).fetchone()
    >>> reason, round(effect, 1)
    ('x0', 15.5)
    >>> database.close()
    """
    view = _ready(model, "to_sql", library="sqlglot")
    if not isinstance(table, str):
        raise TypeError(f"table must be the name of a table, not a {type(table).__name__}.")
    from .shared import chosen_points
    from .sql_dialects import SqlDialect
    from .sql_query import SqlQuery, chosen_reasons

    spelling, kept = SqlDialect(dialect), [keep] if isinstance(keep, str) else list(keep)
    why = chosen_reasons(view, spelling, reasons, target)
    if target is not None and why is None and points is not True:
        raise ValueError("target has no use here: pass reasons, or points=True.")
    return SqlQuery(view, spelling, kept, chosen_points(view, points, target), why).on(table)


def to_onnx(model: FittedModel, *, missing: str = "") -> onnx.ModelProto:
    """Build an ONNX model that scores the raw columns.

    It needs the ``onnx`` extra. See :doc:`/deployment`.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator.
    missing : str, default=""
        The text that stands for a missing value, since ONNX strings have no null.

    Returns
    -------
    onnx.ModelProto
        It has an input of shape (n_rows,) for each column: strings for what was text in training,
        such as ``13%``, and else doubles, with NaN for missing. A model fitted on an array of
        numbers has one input, ``X``, of shape (n_rows, n_features). The outputs are ``prediction``,
        a classifier's ``probabilities``, and ``leaf``.

    See Also
    --------
    to_sql : Scores in a database.
    to_pmml : Scores in a PMML engine.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> graph = lrtc.to_onnx(model).graph
    >>> len(graph.input), [output.name for output in graph.output]
    (6, ['prediction', 'probabilities', 'leaf'])
    """
    view = _ready(model, "to_onnx", library="onnx")
    from .onnx_model import build_model

    return build_model(view, missing)


def _ready(model: FittedModel, function: str, library: str) -> View:
    """Return a view of the model, after checking that the ``library`` which the export needs is
    installed.
    """
    view = View(model, function)
    try:
        importlib.import_module(library)
    except ModuleNotFoundError as error:
        message = f"{function} needs {library}. Install it with: pip install {library}"
        raise ModuleNotFoundError(message, name=library) from error
    return view
