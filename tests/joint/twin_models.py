"""One random tree with random coefficients, both in the reference and in the engine's own types."""

import numpy as np
import pandas as pd
import reference_joint as reference
from scipy import sparse
from scipy.special import softmax

from lrtc._joint.solver import (
    COEFFICIENT,
    TERM,
    Likelihood,
    Priors,
    Role,
    Segment,
    TermKind,
    TermMatrix,
    sums_at,
)
from lrtc._native.runtime import Cells
from lrtc._training.dataset import Targets

N_CLASSES = {"numbers": 0, "two classes": 2, "three classes": 3, "seven classes": 7}
KINDS = ["numbers", "two classes", "three classes"]
TERM_KINDS = {"gap": TermKind.INDICATOR, "level": TermKind.INDICATOR}


def random_table(kind, rng, n_rows=600, n_towns=10, n_more=0, is_weighted=True):
    """Numbers with tails, gaps, ties and many zeros, and two features with levels."""
    a, b, c = rng.standard_t(3, (3, n_rows))
    X = pd.DataFrame(
        {
            "tails": a,
            "gaps": np.where(rng.random(n_rows) < 0.15, np.nan, b),
            "ties": rng.integers(9, size=n_rows) * 1.0,
            "zeros": np.where(rng.random(n_rows) < 0.7, 0, rng.uniform(0.5, 2, n_rows)),
            "region": rng.choice(list("nsew"), n_rows),
            "town": [f"town {each:03}" for each in rng.permutation(n_rows) % n_towns],
            **{f"more {each}": c + rng.normal(size=n_rows) for each in range(n_more)},
        }
    )
    signal = (
        np.abs(a).clip(0, 8) / 2 + np.sign(a) * np.tanh(b) - 3 * (X.ties == 3) + 2 * (X.zeros > 0)
    )
    signal = (signal + X.region.isin(["n", "e"]) * np.tanh(a) - 1).to_numpy()
    if kind == "numbers":
        y = signal + rng.standard_t(4, n_rows) * (0.3 + (a > 0))
    else:
        chances = softmax(np.outer(signal, np.linspace(-1, 1, N_CLASSES[kind])), axis=1)
        y = (rng.random((n_rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    return reference.Table(X, y, rng.integers(1, 4, n_rows) if is_weighted else None)


def random_model(table, rng, depth, n_changes=4, share_used=1.0, base=None):
    """The base has the terms ``base``, or all plain ones. Any segment may change any of them."""
    model, terms = reference.Model(table), base or table.terms

    def coefficient(segment, term, output, role):
        centre, deviation = table.moments(term, segment.rows)
        own = reference.Coefficient(term, output, role, centre, term.scale(deviation))
        if term.kind == "intercept":
            own.centre, own.scale, own.role = 0, 1, "shift" if segment.parent else "fixed"
        own.slab, own.price = rng.uniform(0.1, 2), rng.uniform(0, 3)
        if own.role == "fixed" or rng.random() < share_used:
            own.variance, own.value = own.slab * rng.uniform(0.2, 1), rng.normal() / 10
        own.slab = own.variance if own.role == "fixed" else own.slab
        return own

    pairs = [(term, output) for term in terms for output in range(table.n_outputs)]
    model.root.coefficients = [coefficient(model.root, *pair, "base") for pair in pairs]
    for segment in (segments := [model.root]):
        if len(segment.path) > depth or segment.rows.sum() < 30:
            continue
        is_left = rng.random(len(segment.rows)) < rng.uniform(0.25, 0.75)
        sides = segment.rows & is_left, segment.rows & ~is_left
        segment.children = tuple(reference.Segment(rows, segment) for rows in sides)
        for child in segment.children:
            chosen = rng.choice(len(pairs), rng.integers(n_changes + 1), replace=False)
            child.coefficients = [coefficient(child, *pairs[each], "change") for each in chosen]
        segments += segment.children
    return model


def depth_first(segment):
    return [segment, *(each for child in segment.children for each in depth_first(child))]


class Twin:
    """The engine's ``matrix``, ``root`` and ``priors`` for a reference ``model``.

    ``of`` maps the model's segments to the engine's, and ``terms`` lists the model's terms by the
    engine's numbers. The terms of the features ``listed`` are held as entries, and not as columns.
    """

    def __init__(self, model, listed=("town",), is_single=False, is_sparse=False, offset=None):
        self.model, table = model, model.table
        listed = [["tails", "gaps", "ties", "zeros", "region", "town"].index(n) for n in listed]
        self.terms = table.terms + model.ramps
        table.listed = [term for term in table.terms if term.feature in listed]
        records = np.array([self._record(term, listed) for term in self.terms], TERM)

        values = np.column_stack([table.column(term) for term in self.terms])
        values = sparse.csr_array(values * (records["column"] < 0))
        entry_values = None if (values.data == 1).all() else values.data
        entries = values.indptr.astype(np.int64), values.indices.astype(np.int32), entry_values
        cells = np.column_stack(table.features)
        self.cells = Cells(sparse.csr_array(cells) if is_sparse else cells)
        self.matrix = TermMatrix(
            self.cells,
            self._target(offset),
            table.is_regression,
            records,
            np.arange(len(table.features), dtype=np.int32),
            {},
            entries if listed else None,
            is_single,
        )
        self.root = Segment(0, len(cells))
        self.root.weight, self.of = table.weights.sum(), {}
        self._copy(model.root, self.root)
        self.priors = Priors(
            model.priors.unit, self.root.weight, len(table.features) + 1, model.price_factor
        )
        model.update_dispersion()
        self.priors.dispersion = model.dispersion
        values = np.array([own.value for own in self.unknowns()], float)
        sums_at(Likelihood(self.matrix, [self.root], unscored=True), values, False)

    def _record(self, term, listed):
        kind = TERM_KINDS.get(term.kind) or TermKind[term.kind.upper()]
        low = np.nan if term.kind == "gap" else term.values[0] if term.values else term.low
        column = -1 if term.feature in listed else max(term.feature, 0)
        ramp = low, term.high, term.floor, term.ceiling, term.fill
        is_one_of_many = self.model.table.is_one_of_many(term)
        return *ramp, term.feature, kind, column, term.feature + 1, is_one_of_many, 0

    def _target(self, offset):
        table = self.model.table
        weights = table.weights if (table.weights != 1).any() else None
        if table.is_regression:
            return Targets(table.Y[:, 0].copy(), 0, weights)
        labels = table.Y[:, 0].copy() if table.n_outputs == 1 else table.Y.argmax(axis=1) * 1.0
        return Targets(labels, max(table.n_outputs, 2), weights, offset=offset)

    def _copy(self, segment, twin):
        self.of[segment], records = twin, np.zeros(len(segment.coefficients), COEFFICIENT)
        for name in "value", "centre", "scale", "variance", "slab", "price", "output":
            records[name] = [getattr(own, name) for own in segment.coefficients]
        records["term"] = [self.terms.index(own.term) for own in segment.coefficients]
        records["role"] = [Role[own.role.upper()] for own in segment.coefficients]
        records["leader"] = -1
        twin.coefficients = records
        if segment.children:
            twin.children = self.sides(segment, segment.children[1].rows)
            self.matrix.partition(twin)
            for pair in zip(segment.children, twin.children, strict=True):
                self._copy(*pair)

    def rows(self, segment):
        """A reference segment's rows, in the engine's order."""
        return self.matrix.order[self.of[segment].rows].copy()

    def sides(self, segment, goes_right):
        return self.matrix.sides(self.of[segment], goes_right[self.rows(segment)].astype(np.int32))

    def segments(self, tops=None):
        return [each for top in tops or [self.model.root] for each in depth_first(top)]

    def unknowns(self, tops=None):
        """The reference's coefficients, in the engine's order."""
        return [own for segment in self.segments(tops) for own in segment.coefficients]

    def assert_same(self, names, tops=None):
        """Both have the same values in these fields of their coefficients."""
        records = np.concatenate([self.of[each].coefficients for each in self.segments(tops)])
        for name in names:
            expected = [getattr(own, name) for own in self.unknowns(tops)]
            np.testing.assert_allclose(records[name], expected, rtol=1e-6, atol=1e-7, err_msg=name)
