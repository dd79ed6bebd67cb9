"""Finds one of our trees at the end of a Pipeline or inside a search, for the readers.

A reader that is wrapped in ``takes_pipelines`` gets the tree itself, under the feature names that
the earlier steps give, and tables that have passed through those steps.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.tables import NamedTable
from .._typing import Table
from .fitted import FittedModel, shallow_copy

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TABLES = ("X", "X_then", "X_now")


class Unwrapped(NamedTuple):
    """A model's last estimator, and the fitted Pipelines of the steps before it, in order."""

    model: Any
    steps: tuple[Any, ...] = ()
    names: tuple[str, ...] | None = None  # of the features, if only the steps know them

    def transform(self, X: Table) -> Table:
        """Return a table as ``model`` reads it."""
        for step in self.steps:
            X = step.transform(X)
        if self.names is None:
            return X
        return NamedTable(X, self.names)


def unwrap(model: Any) -> Unwrapped:
    """Look through fitted searches and Pipelines. A model without a tree of ours stays whole."""
    inner, steps = model, []
    while not isinstance(inner, FittedModel):
        if hasattr(inner, "best_estimator_"):
            inner = inner.best_estimator_
        elif hasattr(inner, "steps"):
            steps += [inner[:-1]] * (len(inner.steps) > 1)
            inner = inner[-1]
        else:
            if isinstance(getattr(inner, "estimator", None), FittedModel) and hasattr(inner, "cv"):
                check_is_fitted(inner)
            return Unwrapped(model)
    if not steps or not hasattr(inner, "encoding_") or inner.encoding_.names:
        return Unwrapped(inner, tuple(steps))
    if (names := _names_after(steps)) is None or len(set(names)) != inner.encoding_.n_features:
        return Unwrapped(inner, tuple(steps))
    named = shallow_copy(inner)
    named.encoding_ = replace(inner.encoding_, names=names)
    return Unwrapped(named, tuple(steps), names)


def _names_after(steps: list[Any]) -> tuple[str, ...] | None:
    """Return the names of the columns that the steps give, or None if one of them cannot say."""
    names = None
    try:
        for step in steps:
            names = step.get_feature_names_out(names)
    except AttributeError:
        return None
    return tuple(map(str, np.ravel(np.asarray(names))))


def takes_pipelines(reader: _Function) -> _Function:
    """Let a function whose first parameter is ``model`` take a Pipeline or a search as well."""
    signature = inspect.signature(reader)

    @wraps(reader)
    def either(model: Any, *arguments: Any, **options: Any) -> Any:
        found = unwrap(model)
        if not found.steps:
            return reader(found.model, *arguments, **options)
        check_is_fitted(found.model)
        call = signature.bind(found.model, *arguments, **options)
        for name in _TABLES:
            if call.arguments.get(name) is not None:
                call.arguments[name] = found.transform(call.arguments[name])
        return reader(*call.args, **call.kwargs)

    return either  # type: ignore[return-value]
