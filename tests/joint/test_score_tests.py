"""The candidates that score tests find: changes, cuts and curves, against brute force."""

import numpy as np
import pytest
import reference_joint as reference
from twin_models import KINDS, Twin, random_model, random_table

from lrtc._joint.score_tests import Curves, CutTest, TermSums, knots_of, noise_of
from lrtc._joint.solver import TermKind
from lrtc._splitter import SortedColumns, best_splits
from lrtc._training.quantiles import sort_rows


def every_term(twin):
    return np.arange(len(twin.terms), dtype=np.int32)


def a_leaf(twin):
    return max((s for s in twin.model.root.walk() if not s.children), key=twin.model.weight)


@pytest.mark.parametrize("listed", [(), ("town",), ("zeros", "town")], ids=str)
def test_moments_of_a_segment_and_of_its_sides_by_subtraction(listed):
    rng = np.random.default_rng(0)
    twin = Twin(random_model(random_table("numbers", rng), rng, depth=1), listed)
    table, leaf = twin.model.table, a_leaf(twin)
    goes_right = table.features[2] > 2
    sums = TermSums(twin.matrix, twin.of[leaf], every_term(twin))
    found = sums, *sums.parted(*twin.sides(leaf, goes_right))
    for own, rows in zip(found, (True, ~goes_right, goes_right), strict=True):
        expected = [table.moments(term, leaf.rows & rows) for term in twin.terms]
        np.testing.assert_allclose(own.moments().T, expected, atol=1e-7)


@pytest.mark.parametrize("is_single", [False, True], ids=["double", "single"])
@pytest.mark.parametrize("kind", KINDS)
def test_both_sides_are_offered_their_best_changes(kind, is_single):
    rng = np.random.default_rng(1)
    model = random_model(random_table(kind, rng), rng, depth=1)
    model.price_factor = 1.7
    twin = Twin(model, ("zeros", "town"), is_single)
    leaf, goes_right = a_leaf(twin), model.table.features[4] > 1  # so some terms are constant
    noise = noise_of(twin.of[leaf], twin.matrix, twin.priors)
    assert noise == pytest.approx(model.noise(leaf))

    sides = twin.sides(leaf, goes_right)
    sums = TermSums(twin.matrix, twin.of[leaf], every_term(twin), with_residuals=True)
    for side, own, rows in zip(sides, sums.parted(*sides), (~goes_right, goes_right), strict=True):
        own.offer_changes(side, twin.priors, 8, noise)
        child = reference.Segment(leaf.rows & rows, leaf)
        model.offer_changes(child, twin.terms[1:], 8, noise)
        offers = side.coefficients
        assert len(offers) > 3
        if is_single:  # the only two levels of a side tie exactly, and rounding then orders them
            offers = offers[np.lexsort((offers["output"], offers["term"]))]
            child.coefficients.sort(key=lambda own: (twin.terms.index(own.term), own.output))
        assert [(twin.terms[each["term"]], each["output"]) for each in offers] == [
            (each.term, each.output) for each in child.coefficients
        ]
        for name in "centre", "scale", "price":
            expected = [getattr(each, name) for each in child.coefficients]
            np.testing.assert_allclose(offers[name], expected, rtol=1e-4 if is_single else 1e-9)


@pytest.mark.parametrize("n_more", [0, 45], ids=["all slopes", "the largest slopes"])
@pytest.mark.parametrize("with_slopes", [False, True], ids=["intercepts", "slopes"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_features_best_cut_and_its_score(kind, with_slopes, n_more):
    rng = np.random.default_rng(2)
    table = random_table(kind, rng, n_rows=500 if n_more else 1300, n_more=n_more)
    twin = Twin(random_model(table, rng, depth=1))
    leaf = a_leaf(twin)
    own, rows, matrix = twin.of[leaf], twin.rows(leaf), twin.matrix
    sums = TermSums(matrix, own, every_term(twin), with_residuals=True)
    test = CutTest(matrix, own, own, sums, twin.priors, noise_of(own, matrix, twin.priors))
    n_levels = np.array([count or -1 for count in table.n_levels], np.int32)
    columns = SortedColumns(twin.cells, rows, np.arange(len(n_levels), dtype=np.int32), n_levels)
    test = test if with_slopes else test.without_slopes()
    splits = best_splits(columns, test, reference.MIN_LEAF, n_best=6)

    cuts = reference.CutSearch(twin.model, leaf, with_slopes).best(6)
    assert len(cuts) > 3
    assert [split.feature for split in splits] == [cut.feature for cut in cuts]
    for split, cut in zip(splits, cuts, strict=True):
        np.testing.assert_array_equal(split.route(twin.cells, rows) == 0, cut.left)
        assert (split.gain, split.selection_bias, split.n_cuts) == pytest.approx(
            (cut.score, cut.selection_bias, cut.n_cuts)
        )


@pytest.mark.parametrize("is_weighted", [False, True], ids=["rows", "counts"])
@pytest.mark.parametrize("kind", KINDS)
def test_curves_are_offered_their_best_ramps_steps_and_points(kind, is_weighted):
    rng = np.random.default_rng(3)
    table = random_table(kind, rng, n_rows=1500, is_weighted=is_weighted)
    model = random_model(table, rng, depth=0)
    model.price_factor = 1.3
    twin, lines = Twin(model), [curve.line for curve in table.curves]
    numbers = np.array([table.features[line.feature] for line in lines])
    ordered, weights = sort_rows(numbers, table.weights if is_weighted else None)
    places = np.array([twin.terms.index(line) for line in lines], np.int32)
    knots = knots_of(ordered, weights)[1]
    curves = Curves(twin.matrix, places, ordered, weights, knots, TermKind.POINT)

    for first_bend_price in np.inf, 6, 2:  # later offers are judged beside earlier ones
        curves.offer(twin.root, twin.priors, first_bend_price)
        model.offer_curves(first_bend_price)
        twin.assert_same(["output", "centre", "scale", "price"])
    records = twin.matrix.terms[twin.root.coefficients["term"]]
    for record, own in zip(records, model.root.coefficients, strict=True):
        term = own.term
        if own.role == "curve":
            ends = term.values * 2 or (term.low, term.high)
            assert (record["feature"], record["low"], record["high"]) == (term.feature, *ends)
            assert record["kind"] == TermKind[term.kind.upper()]
    assert {term.kind for term in model.ramps} == {"tail", "bend", "point"}
