"""Assembles the PMML document that ``to_pmml`` returns.

The document is a chain of models, which compute the planes, route a row, score it and apply the
inverse link.
"""

from __future__ import annotations

from collections.abc import Mapping
from xml.etree.ElementTree import Element

import numpy as np

from .._config import __version__
from .._config.limits import check_limit
from .._model.effect_table import EffectTable
from .._model.fitted import FittedModel
from .._model.tree import Tree
from .._model.view import View
from .._scorecard import Scorecard
from .pmml_elements import (
    Names,
    Transformations,
    document,
    element,
    inputs_of,
    schema,
    segmentation,
    with_result,
    xml_text,
)
from .pmml_inputs import PmmlInput
from .pmml_scoring import PmmlResults, PmmlRoutes, PmmlScores, Regressions
from .shared import chosen_points, input_name, may_be_boolean

MAX_PMML_COEFFICIENTS = 200_000


def to_pmml(model: FittedModel, *, points: bool | Scorecard = False) -> str:
    """Write a PMML 4.4 document that scores the raw columns.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator.
    points : bool or Scorecard, default=False
        Adds the ``score`` of a card of this model. True means ``scorecard(model)``.

    Returns
    -------
    str
        The XML, in ASCII. It has an input for each column that the model uses, named as the
        feature is, or x0, x1, ... if they had no names. An input is a string if it held text or
        might hold booleans, and else a double. The outputs are ``prediction``, a
        ``probability_<class>`` for each class, ``leaf``, and if asked ``points``. A name that a
        column has taken gains an underscore.

    Raises
    ------
    ValueError
        If PMML cannot hold a column's name or levels, or a label. The message names it.

    See Also
    --------
    to_sql : Scores in a database.
    to_onnx : Scores in an ONNX runtime.

    Examples
    --------
    >>> from lrtc import LogisticModelTree, to_pmml
    >>> model = LogisticModelTree().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> 'name="probability_yes"' in to_pmml(model)
    True
    """
    view = View(model, "to_pmml")
    card = chosen_points(view, points)
    count = view.tree.n_written_coefficients
    check_limit(count, MAX_PMML_COEFFICIENTS, "coefficients for PMML")
    features = view.needed_columns or [0]  # the schema wants an input even of a constant model
    columns = [xml_text(input_name(view.encoding, j), "column") for j in features]
    names = Names(view.encoding.columns)
    results, fields = PmmlResults(view, names, card is not None), Transformations(names)
    flags = may_be_boolean(view).tolist()
    inputs = {j: PmmlInput(view.encoding, j, flags[j], fields) for j in features}
    read = {j: inputs[j].read() for j in view.used_features}
    addends = [inputs[j].addend() for j in view.encoding.offsets.roles]
    steps = _steps(view, read, addends, fields, results, card)
    chain = element(
        "MiningModel",
        schema(columns, results.target),
        *fields.elements(),
        segmentation("modelChain", ((element("True"), step) for step in steps)),
        algorithmName=type(model).__name__,
        functionName=results.function,
    )
    return _assemble(
        [*(each.declaration() for each in inputs.values()), results.declaration()], chain
    )


def _steps(
    view: View,
    inputs: Mapping[int, str],
    addends: list[str],
    fields: Transformations,
    results: PmmlResults,
    card: Tree | None,
) -> list[Element]:
    """Return the models of the chain, in order.

    ``inputs`` gives the field of each used feature, and ``addends`` the fields that any exposure
    and offset add to the score. ``card`` is the tree of a scorecard's points, if any.
    """
    names, tree = fields.names, view.tree
    planes = {node: names.new(f"plane {node}") for node in np.flatnonzero(tree.plane >= 0).tolist()}
    regressions, steps = (
        Regressions(view, EffectTable.of_equations(tree.planes), inputs, fields),
        [],
    )
    for node, name in planes.items():
        row = int(tree.plane[node])
        steps.append(with_result(regressions.of(name, row, 0, row), name, "double"))
    leaf = names.new("node")
    steps.append(with_result(PmmlRoutes(view, inputs, planes).model(), leaf, "integer"))
    sums = PmmlScores(view, tree, inputs, leaf, fields)
    titles = [f"score({label})" for label in view.classes[-view.n_outputs :]] or ["score"]
    scores = list(map(names.new, titles))
    steps += [with_result(sums.of(name, k), name, "double") for k, name in enumerate(scores)]
    points = None if card is None else names.new("sum of points")
    if card is not None and points is not None:
        total = PmmlScores(view, card, inputs, leaf, fields).of(points, 0)
        steps.append(with_result(total, points, "double"))
    for step in steps:
        if not inputs_of(step):  # the schema wants an input even of a tree with no split
            step[0] = schema([view.encoding.columns[min(view.needed_columns, default=0)]])
    return [*steps, results.model(scores, addends, leaf, points)]


def _assemble(declarations: list[Element], model: Element) -> str:
    """Write the document, from the declarations of its fields and its model."""
    header = element("Header", element("Application", name="lrtc", version=__version__))
    dictionary = element("DataDictionary", *declarations, numberOfFields=len(declarations))
    namespace = "http://www.dmg.org/PMML-4_4"
    return document(element("PMML", header, dictionary, model, xmlns=namespace, version="4.4"))
