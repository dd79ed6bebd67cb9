"""Explains the prediction for one row, for an estimator's ``explain``.

It joins the row's path through the tree with its reasons from ``reasons.py``, and puts both into
words.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.encoding import UNSEEN, Encoding
from .._data.tables import are_records
from .._model.fitted import FittedModel
from .._typing import Floats, Ints, Table
from .phrases import Phrases
from .reader import Reader
from .reasons import Reasons, top_reasons
from .wording import columns, factor, level_text, number, percent, signed

_LEVELS = 10


class Reason(NamedTuple):
    """What one feature does to one row's score.

    An :class:`Explanation` lists these named tuples.

    Attributes
    ----------
    feature : str
        The feature's name.
    value : object
        The row's value of it.
    effect : float
        How far that puts the score above its mean over the values that the feature had in training.
        With a log link, ``exp(effect)`` multiplies the rate.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> applicant = {**X.iloc[0], "housing": "rent", "late payments": 4}
    >>> feature, value, effect = model.explain(applicant, target="default").reasons_for[0]
    >>> feature, value, effect > 0
    ('late payments', 4, True)
    """

    feature: str
    value: Any
    effect: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """One row's path and reasons.

    An estimator's ``explain`` makes it. Print it, or read its fields.

    Attributes
    ----------
    leaf : int
        The node at which the row ends, as ``apply`` gives it.
    path : list of str
        The tests that the row passed, from the root down.
    prediction : class label or float
        As ``predict`` gives it.
    target : class label or None
        The class that is explained. None for a regressor.
    rival : class label or None
        The most probable other class. None for a regressor.
    probability : float or None
        That of the target. None for a regressor.
    baseline : float
        The mean of ``score`` over the training rows, without any exposure or offset.
    score : float
        The log-odds of the target against the rival, or a regressor's prediction. With a log link,
        it is the logarithm of the prediction.
    reasons_for : list of Reason
        What raises the score, strongest first. An effect is the score less its mean, were that
        feature alone drawn from its training distribution.
    reasons_against : list of Reason
        What lowers the score, strongest first.
    text : str
        All of this in words, as it prints.

    Examples
    --------
    >>> import lrtc
    >>> X, y = lrtc.datasets.load_watermelon("en")
    >>> model = lrtc.MultiwayLogisticTree().fit(X, y)
    >>> why = model.explain(X.iloc[0])
    >>> why.target, why.rival, why.score > why.baseline
    ('yes', 'no', True)
    >>> print(why)
    Prediction: yes (probability of yes: 88.9%)
    Path to leaf 5 (7 rows in training):
      texture = clear
      density > 0.3815  (density = 0.697)
    Log-odds of yes against no: +2.08 (training mean: -0.105)
    Each effect compares this row's value with that feature's values in training.
    For yes:
        +1.7  texture = clear
      +0.748  density = 0.697
    Against yes:
      nothing
    """

    leaf: int
    path: list[str]
    prediction: Any
    target: Any
    rival: Any
    probability: float | None
    baseline: float
    score: float
    reasons_for: list[Reason]
    reasons_against: list[Reason]
    text: str

    def __repr__(self) -> str:
        return self.text


def explain(model: FittedModel, row: Any, n_reasons: int = 4, target: Any = None) -> Explanation:
    """Explain one row. The estimators' method ``explain`` describes the arguments."""
    reader = Reader(model)
    table = _as_table(row, reader.encoding)
    reasons = top_reasons(model, table, n_reasons, target)
    case = _ExplainedRow(reader, table, reasons)
    classes = reader.classes
    return Explanation(
        leaf=case.leaf,
        path=list(case.path()),
        prediction=case.prediction,
        target=classes[reasons.target[0]] if classes else None,
        rival=classes[reasons.rival[0]] if classes else None,
        probability=case.probability,
        baseline=float(reasons.baseline[0]),
        score=float(reasons.score[0]),
        reasons_for=case.listed(reasons.features_for[0], reasons.effects_for[0]),
        reasons_against=case.listed(reasons.features_against[0], reasons.effects_against[0]),
        text="\n".join(case.lines()),
    )


def _as_table(row: Any, encoding: Encoding) -> Table:
    """Turn a mapping, a Series, a sequence or a table of one row into a dense table of one row."""
    import pandas as pd

    names = encoding.names
    if isinstance(row, Mapping):
        row = [row] if names or set(encoding.columns) <= set(row) else list(row.values())
    if isinstance(row, pd.Series):
        is_shuffled = names and row.index.is_unique and set(row.index) == set(names)
        row = (row[list(names or ())] if is_shuffled else row).to_frame().T
    elif sparse.issparse(row):
        row = row.reshape(1, -1) if row.ndim == 1 else row
    elif not hasattr(row, "columns") and not are_records(row) and np.ndim(row) == 1:
        row = [list(row)]
    source = encoding.source_of(row)
    if source.shape[0] != 1:
        raise ValueError(
            f"explain takes one row, not {source.shape[0]:,}. For many, use contributions."
        )
    if are_records(row):
        return row
    return source.data.toarray() if sparse.issparse(source.data) else source.data


def effect_text(reader: Reader, effect: float) -> str:
    """Write a reason's effect, as a multiplier if the model has a log link."""
    return f"x {factor(effect, 3)}" if reader.multiplies else signed(effect, 3)


class _ExplainedRow:
    """Holds one row with its prediction and reasons, and writes them as text."""

    def __init__(self, reader: Reader, table: Table, reasons: Reasons) -> None:
        model = reader.model
        self.reader = reader
        self.reasons = reasons
        self.cells = (reader.encoding.source_of(table).few_rows() or table.tolist())[0]
        self.encoded = reader.encoding.read(table)[0]
        self.leaf = int(model.apply(table)[0])
        self.prediction = model.predict(table).tolist()[0]
        self.probability = None
        if reader.classes:
            self.probability = float(model.predict_proba(table)[0, reasons.target[0]])

    def listed(self, features: Ints, effects: Floats) -> list[Reason]:
        """Pair each feature with the row's value and its effect, and drop the unused places."""
        labels = self.reader.encoding.labels
        pairs = zip(features.tolist(), effects.tolist(), strict=True)
        return [Reason(labels[j], self.cells[j], effect) for j, effect in pairs if j >= 0]

    def path(self) -> Iterator[str]:
        """Yield each test that the row passed, with the row's value where that says more."""
        phrases = Phrases(self.reader)
        tree = self.reader.tree
        for node, branch in self.reader.regions.steps(self.leaf):
            feature = tree.feature[node]
            is_new = feature >= 0 and self._is_unknown(feature)
            test = phrases.branch(node, branch, complete=is_new, most=_LEVELS)
            fact = self._value_text(feature) if feature >= 0 else test
            yield test if fact == test else f"{test}  ({fact})"
        if tree.n_children[self.leaf]:
            yield f"no branch for {self._value_text(tree.feature[self.leaf])}"

    def lines(self) -> Iterator[str]:
        """Yield the lines of the printed explanation."""
        reader = self.reader
        reasons = self.reasons
        kind = "node" if reader.tree.n_children[self.leaf] else "leaf"
        yield self._prediction_text()
        yield f"Path to {kind} {self.leaf} ({reader.size(self.leaf)} in training):"
        yield from (f"  {test}" for test in list(self.path()) or ["the tree has no splits"])
        if len(reader.classes) == 1:
            return
        headings = "Raising it", "Lowering it"
        if reader.classes:
            target, rival = reader.label(reasons.target[0]), reader.label(reasons.rival[0])
            headings = f"For {target}", f"Against {target}"
            score = signed(reasons.score[0], 3)
            baseline = signed(reasons.baseline[0], 3)
            yield f"Log-odds of {target} against {rival}: {score} (training mean: {baseline})"
        elif reader.multiplies:
            typical = reader.target_value(reader.family.mean(reasons.baseline)[0])
            yield f"Typical {reader.rate_name} in training: {typical}"
        else:
            yield f"Training mean: {reader.score_value(reasons.baseline[0])}"
        for column, role in reader.encoding.offsets.roles.items():
            yield f"The row's {role}: {self._value_text(column)}"
        yield "Each effect compares this row's value with that feature's values in training."
        yield from self._side(headings[0], reasons.features_for[0], reasons.effects_for[0])
        yield from self._side(headings[1], reasons.features_against[0], reasons.effects_against[0])

    def _prediction_text(self) -> str:
        if self.probability is None:
            return f"Prediction: {self.reader.target_value(self.prediction)}"
        target = self.reader.label(self.reasons.target[0])
        chance = f"probability of {target}: {percent(self.probability)}"
        return f"Prediction: {self.reader.text_of(self.prediction)} ({chance})"

    def _side(self, heading: str, features: Ints, effects: Floats) -> list[str]:
        """Write the reasons for, or the reasons against, under a heading."""
        pairs = zip(features, effects, strict=True)
        rows = [[effect_text(self.reader, x), self._value_text(j)] for j, x in pairs if j >= 0]
        return [f"{heading}:", *(f"  {line}" for line in columns(rows, 1) or ["nothing"])]

    def _is_unknown(self, feature: int) -> bool:
        """Tell whether the row's value is a missing number or an unseen level."""
        code = self.encoded[feature]
        is_numeric = self.reader.is_number(feature)
        return bool(np.isnan(code) if is_numeric else code == UNSEEN)

    def _value_text(self, feature: int) -> str:
        """Write the row's value of a feature, such as ``age = 30``."""
        import pandas as pd

        reader = self.reader
        code = self.encoded[feature]
        name = reader.name(feature)
        if pd.isna(self.cells[feature]) or np.isnan(code):
            return f"{name} is missing"
        if reader.is_number(feature):
            if code in reader.special.get(feature, ()):
                return f"{name} = {number(code, None)}, a special value"
            return f"{name} = {reader.value(feature, code)}"
        if code == UNSEEN:
            return f"{name} = {level_text(self.cells[feature])}, unseen in training"
        return f"{name} = {reader.level(feature, int(code))}"
