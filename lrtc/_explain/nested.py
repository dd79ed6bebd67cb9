"""Writes the tree as a nested dict, for ``export_dict``.

This is the form in which textbooks give a decision tree. It is shorter than the text, and leaves
out the rules for missing values and ranges.
"""

from __future__ import annotations

from typing import Any

from .._model.fitted import FittedModel
from .._model.pipelines import takes_pipelines
from .._model.tree import STOP
from .phrases import Phrases, formula
from .reader import Reader

_TERMS = 200
_CLASSES = 10


@takes_pipelines
def export_dict(model: FittedModel, *, target: Any = None) -> Any:
    """Give the tree as a nested dict, ``{feature: {value: subtree, ...}}``.

    A multiway split has a key for every level; one that had no rows at the node gets the node's
    majority class. Other keys are tests, such as ``"<= 0.3815"``.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator, or a Pipeline or search that ends in one.
    target : class label, default=None
        The one of two classes whose log-odds the equations give. None means the second.

    Returns
    -------
    dict, or a leaf
        A constant leaf is its class or number, and a leaf with a model is its equation, as text.
        A tree of one leaf is that leaf.

    See Also
    --------
    export_text : All that it takes to work out a prediction.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.load_watermelon("en")
    >>> model = lrtc.MultiwayLogisticTree().fit(X, y)
    >>> lrtc.export_dict(model)["texture"]["clear"]
    {'density': {'<= 0.3815': 'no', '> 0.3815': 'yes'}}
    """
    return _subtree(Phrases(Reader(model, target=target)), 0)


def _subtree(phrases: Phrases, node: int) -> Any:
    """Return the dict of a node, or the value of a leaf."""
    reader = phrases.reader
    tree = phrases.reader.tree
    if not tree.n_children[node]:
        return _leaf(reader, node)
    feature = tree.feature[node]
    subject = reader.encoding.labels[feature] if feature >= 0 else phrases.subject(node)
    children = [_subtree(phrases, child) for child in tree.children(node)]
    if tree.level_start[node] < 0 or tree.fallback[node] != STOP:
        tests = (phrases.branch(node, branch, "", most=None) for branch in range(len(children)))
        return {subject: dict(zip(tests, children, strict=True))}
    by_branch = {STOP: _leaf(reader, node), **dict(enumerate(children))}
    levels = zip(reader.levels(feature), reader.regions.level_branches(node), strict=True)
    return {subject: {level: by_branch[branch] for level, branch in levels}}


def _leaf(reader: Reader, node: int) -> Any:
    """Return a node's constant prediction, or its equation as text."""
    equation = reader.equation(node)
    if not equation.coef.any():
        return reader.constant_prediction(node)
    intercept = equation.intercept(equation.origin) + reader.offset
    shown = list(map(reader.score_value, intercept))
    parts = [
        f"{reader.score_name(k)} = {shown[k]} {formula(reader, equation, k, _TERMS)}"
        for k in reader.main_outputs(node, _CLASSES)
    ]
    return "; ".join(parts + ["..."] * (reader.n_outputs > len(parts)))
