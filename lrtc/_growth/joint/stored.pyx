"""Turns the terms and coefficients of a finished joint model into those of a stored `Tree`.

The matrix's ramps run from 0 to 1, and the stored slopes are in the user's units. Values are halved
before they are subtracted, so that no difference can overflow.
"""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, fmax, fmin, sqrt
from libc.stdint cimport int32_t

from lrtc._joint.solver cimport (
    BEND, LINE, TAIL, Coefficient, Segment, Term, TermMatrix, is_indicator,
)
from lrtc._native.runtime cimport Workspace, doubles_of, fill, ints_of
from lrtc._simd.table cimport intp

import numpy as np

from lrtc._config import method
from lrtc._growth.trends import trend_widths
from lrtc._joint.score_tests import TermSums
from lrtc._model.tree import MISSING, SLOPE, SPECIAL, Terms
from lrtc._native.team import map_calls


cdef inline double clip(double x, double low, double high) noexcept:
    return min(max(x, low), high)


cdef inline (double, double) halves_of(const Term* term) noexcept:
    """Return half the stored value at which a matrix term is 0, and half its rise from 0 to 1."""
    if is_indicator(term):
        return 0, 0.5
    return term.low / 2, term.high / 2 - term.low / 2


@cython.final
cdef class StoredTerms(Workspace):
    """Builds the `terms` of the stored tree, and converts the model's coefficients to them.

    The terms are those of `plain`, plus the ramps and points that `segments` use. `segments` are in
    breadth-first order. `low` and `high` give each slope's range in the training rows. A slope that
    reaches an end of its feature's range has an infinite `start` or `stop` there.
    """

    cdef readonly object terms, low, high
    cdef object plain
    cdef list segments
    cdef list points  # the stored term, feature and value of each special value that is no code
    cdef TermMatrix matrix
    cdef intp n_features, n_terms
    cdef int32_t* place  # by term of the matrix: its index among the stored terms, or -1
    cdef int32_t* first_slope  # by feature, and then the number of slopes
    cdef const int32_t* n_levels
    cdef const double* least  # by feature
    cdef const double* greatest
    cdef double* lows  # by slope
    cdef double* highs

    def __init__(self, plain, list segments):
        cdef Segment segment
        cdef intp i
        self.plain = plain
        self.matrix = plain.matrix
        self.segments = segments
        self.least, self.greatest = doubles_of(plain.least), doubles_of(plain.greatest)
        self.n_features = len(plain.least)
        self.n_levels = ints_of(plain.data.encoding.n_levels)
        self.place = self.ints(self.matrix.n_terms)
        for i in range(self.matrix.n_terms):
            self.place[i] = 0 if i < self.matrix.n_plain else -1
        for segment in segments:
            for i in range(segment.n_coefficients):
                self.place[segment.coefficient[i].term] = 0
        self.place[0] = -1

        features = []
        levels = []
        start, stop = self._add_slopes(features, levels)
        special = self._add_gaps_and_values(features, levels)
        self._add_levels(features, levels)
        self.n_terms = len(features)
        features = np.array(features, np.int32)
        fills = self._fills().take(features[: len(start)])
        self.terms = Terms(features, np.array(levels, np.int32), start, stop, fills, special)
        self._set_ranges(doubles_of(fills))

    cdef tuple _add_slopes(self, list features, list levels):
        """Add a slope for each distinct interval of a ramp. Return their starts and stops."""
        cdef list starts = []
        cdef list stops = []
        cdef dict ramps = {}
        cdef const Term* term
        cdef intp j, feature
        for j in range(self.matrix.n_terms):
            term = self.matrix.term + j
            if self.place[j] >= 0 and not is_indicator(term):
                opens_down = term.floor < 0 or term.low <= self.least[term.feature]
                opens_up = term.ceiling > 1 or term.high >= self.greatest[term.feature]
                ramps.setdefault(term.feature, []).append(
                    (-INFINITY if opens_down else term.low, INFINITY if opens_up else term.high, j)
                )
        codes = self.plain.codes
        self.first_slope = self.ints(self.n_features + 1)
        for feature in range(self.n_features):
            self.first_slope[feature] = len(features)
            previous = None
            if feature not in ramps and (self.least[feature] < INFINITY or feature in codes):
                ramps[feature] = [(-INFINITY, INFINITY, 0)]  # a constant has a slope too, of 0
            for start, stop, j in sorted(ramps.get(feature, ())):
                if (start, stop) != previous:
                    previous = start, stop
                    features.append(feature)
                    levels.append(SLOPE)
                    starts.append(start)
                    stops.append(stop)
                if j:
                    self.place[j] = len(features) - 1
        self.first_slope[self.n_features] = len(features)
        return np.array(starts, np.float64), np.array(stops, np.float64)

    cdef object _add_gaps_and_values(self, list features, list levels):
        """Add the indicators of missing numbers, then of special values. Return those values."""
        cdef list gaps = []
        cdef list values = []
        cdef const Term* term
        cdef intp j
        for j in range(self.matrix.n_terms):
            term = self.matrix.term + j
            if self.place[j] >= 0 and is_indicator(term) and self.n_levels[term.feature] < 0:
                (values if term.low == term.low else gaps).append((term.feature, term.low, j))
        gaps.sort()
        values.sort()
        self.points = []
        for feature, value, j in gaps + values:
            self.place[j] = len(features)
            features.append(feature)
            levels.append(SPECIAL if value == value else MISSING)
            if value == value and value not in self.plain.codes.get(feature, ()):
                self.points.append((self.place[j], feature, value))
        return np.array([value for _, value, _ in values], np.float64)

    cdef int _add_levels(self, list features, list levels) except -1:
        """Add an indicator for every level, even for the first of two, which the matrix lacks."""
        cdef int32_t* first = self.ints(self.n_features)
        cdef const Term* term
        cdef intp j
        for j, is_used in enumerate(self.plain.used.tolist()):
            first[j] = len(features)
            if is_used and self.n_levels[j] > 1:
                features += [j] * self.n_levels[j]
                levels += range(self.n_levels[j])
        for j in range(1, self.matrix.n_plain):
            term = self.matrix.term + j
            if self.n_levels[term.feature] > 0:
                self.place[j] = first[term.feature] + <intp>term.low
        return 0

    cdef object _fills(self):
        """Return, by feature, the number that the slopes read at a missing or special value.

        A point is stored as a special value. So its feature needs a fill too, and gets its median.
        """
        fills = self.plain.fill.copy()
        cdef const double* known = doubles_of(fills)
        cdef list lacking = []
        cdef intp feature
        for _, feature, _ in self.points:
            if known[feature] != known[feature] and feature not in lacking:
                lacking.append(feature)
        if lacking:
            fills[lacking] = self.plain.data.medians(np.array(lacking), self.plain.codes)
        return fills

    cdef int _set_ranges(self, const double* fills) except -1:
        """Set `low` and `high` to each slope's interval, limited to the training range."""
        cdef intp j, feature
        cdef bint is_known
        self.low, self.high = self.terms.start.copy(), self.terms.stop.copy()
        self.lows, self.highs = <double*>doubles_of(self.low), <double*>doubles_of(self.high)
        for feature in range(self.n_features):
            is_known = self.least[feature] == self.least[feature]
            for j in range(self.first_slope[feature], self.first_slope[feature + 1]):
                self.lows[j] = max(self.lows[j], self.least[feature] if is_known else fills[j])
                self.highs[j] = min(self.highs[j], self.greatest[feature] if is_known else fills[j])
        return 0

    def moments(self, list leaves):
        """Return each term's mean and standard deviation in each leaf, as (n_leaves, n_terms)."""
        cdef intp i, j, m
        cdef double mean, deviation, half_low, half_width
        matrix = self.matrix
        numbers = np.array([j for j in range(matrix.n_terms) if not j or self.place[j] >= 0], "i4")
        found = map_calls(
            lambda leaf: TermSums(matrix, leaf, numbers).moments(),
            leaves,
            lambda leaf: 8 * leaf.n_rows * len(numbers),
        )
        cdef const int32_t* number = ints_of(numbers)
        cdef intp n = len(numbers)
        centres = np.zeros((len(leaves), self.n_terms))
        scales = np.zeros((len(leaves), self.n_terms))
        cdef const double* own
        cdef const Term* term
        cdef double* centre
        cdef double* scale
        for m in range(len(leaves)):
            own = doubles_of(found[m])
            centre = <double*>doubles_of(centres) + m * self.n_terms
            scale = <double*>doubles_of(scales) + m * self.n_terms
            for i in range(1, n):
                term = self.matrix.term + number[i]
                j = self.place[number[i]]
                mean = own[i]
                deviation = own[n + i]
                if term.column < 0 and deviation < 1e-6 * fabs(mean):
                    deviation = 0  # mere rounding
                half_low, half_width = halves_of(term)
                centre[j] = 2 * (half_low + half_width * mean)
                scale[j] = 2 * (half_width * deviation)
                if self.n_levels[term.feature] == 2:
                    centre[j - 1] = 1 - centre[j]
            for j in range(self.first_slope[self.n_features]):
                centre[j] = clip(centre[j], self.lows[j], self.highs[j])
            self._move_points_to_fill(centre, scale)
        return centres, scales

    cdef int _move_points_to_fill(self, double* centre, double* scale) except -1:
        """Correct one leaf's means and standard deviations for the rows at points.

        The matrix's ramps read such a row's own value, but the stored slopes read their fill.
        """
        cdef const double* fills = doubles_of(self.terms.fill)
        cdef intp j, point, feature
        cdef double value, unit, before, after, shift, square
        for point, feature, value in self.points:
            for j in range(self.first_slope[feature], self.first_slope[feature + 1]):
                unit = max(self.highs[j] / 2 - self.lows[j] / 2, 1e-300)
                before = (clip(value, self.lows[j], self.highs[j]) / 2 - centre[j] / 2) / unit
                after = (clip(fills[j], self.lows[j], self.highs[j]) / 2 - centre[j] / 2) / unit
                shift = centre[point] * (after - before)
                square = (scale[j] / 2 / unit) ** 2 + centre[point] * (after ** 2 - before ** 2)
                centre[j] = 2 * (centre[j] / 2 + shift * unit)
                scale[j] = 2 * (sqrt(max(square - shift ** 2, 0)) * unit)
        return 0

    def changes(self, centres):
        """Return (intercepts, coefficients), the equation that each segment adds to the scores.

        An equation is intercept + coefficients @ (terms - centres). The shapes are (n_segments,
        n_outputs) and (n_segments, n_outputs, n_terms), and `centres` has shape (n_terms,).
        """
        cdef intp i, j, row, node, n_outputs = self.matrix.n_outputs
        cdef double size, half_low, half_width
        cdef Segment segment
        cdef const Coefficient* record
        intercepts = np.zeros((len(self.segments), n_outputs))
        coefficients = np.zeros((len(self.segments), n_outputs, self.n_terms))
        cdef const double* centre = doubles_of(centres)
        cdef double* intercept = <double*>doubles_of(intercepts)
        cdef double* coef = <double*>doubles_of(coefficients)
        for node, segment in enumerate(self.segments):
            for i in range(segment.n_coefficients):
                record = segment.coefficient + i
                row = node * n_outputs + record.output
                j = self.place[record.term]
                if not record.term:
                    intercept[row] += record.value
                    continue
                half_low, half_width = halves_of(self.matrix.term + record.term)
                size = record.value / record.scale
                coef[row * self.n_terms + j] += size / 2 / half_width
                intercept[row] += size * ((centre[j] / 2 - half_low) / half_width - record.centre)
        for row in range(len(self.segments) * n_outputs):
            self._make_up_for_points(centre, intercept + row, coef + row * self.n_terms)
        return intercepts, coefficients

    cdef int _make_up_for_points(self, const double* centre, double* intercept,
                                 double* coef) except -1:
        """Correct one equation, so that the rows at points keep their scores.

        At a point, the stored slopes read their fill and not the point's value. The difference that
        this makes is added to the point's coefficient.
        """
        cdef const double* fills = doubles_of(self.terms.fill)
        cdef intp j, point, feature
        cdef double value, rest
        for point, feature, value in self.points:
            rest = 0
            for j in range(self.first_slope[feature], self.first_slope[feature + 1]):
                rest += coef[j] * (clip(value, self.lows[j], self.highs[j])
                                   - clip(fills[j], self.lows[j], self.highs[j]))
            coef[point] += rest
            intercept[0] += rest * centre[point]
        return 0

    def with_trends(self, coefficients, shares):
        """Return `low` and `high`, widened where a regressor's slopes can be trusted to go on.

        `coefficients` are (n_leaves, n_terms), in the units of the fitted target, and `shares` are
        the leaves' shares of the rows.
        """
        cdef const double* coef = doubles_of(coefficients)
        cdef intp j, m, feature, side, n_leaves = len(shares)
        cdef double reach, last, curve_reach = method.CURVE_REACH
        # A feature with two values has no trend, and the exports know a flag by its range.
        cdef const Term* term = self.matrix.term
        features = {term[j].feature for j in range(self.matrix.n_plain) if term[j].kind == LINE}
        widths = trend_widths(self._doubts(features, coef, doubles_of(shares), n_leaves))
        ranges = np.array([self.low, self.high])
        cdef const double* n_widths = doubles_of(widths)
        cdef double* end
        for feature in features:
            for side in range(2):
                last = self.greatest[feature] - self.least[feature]
                reach = n_widths[2 * feature + side] * last
                # A curve goes on for a part of its last piece's length, which is little for a step.
                for j in self._outer_slopes(feature, side):
                    for m in range(n_leaves):
                        if coef[m * self.n_terms + j]:
                            last = min(last, self.highs[j] - self.lows[j])
                reach = fmax(reach, curve_reach * last)
                for j in self._outer_slopes(feature, side):
                    end = <double*>doubles_of(ranges) + side * len(self.low) + j
                    end[0] = clip(end[0] + (reach if side else -reach), -DBL_MAX, DBL_MAX)
        return ranges

    cdef list _outer_slopes(self, intp feature, intp side):
        """List a feature's slopes that are open downwards, if `side` is 0, or else upwards."""
        cdef const double* end = doubles_of(self.terms.stop if side else self.terms.start)
        cdef intp j
        cdef intp first = self.first_slope[feature]
        cdef intp stop = self.first_slope[feature + 1]
        return [j for j in range(first, stop) if fabs(end[j]) == INFINITY]

    cdef object _doubts(self, set features, const double* coef, const double* share, intp n_leaves):
        """Return the uncertainty of each outer slope as a share of it, with shape (n_features, 2).

        It is the sum of half the slope's standard error, twice its difference from the curve's mean
        slope, and its spread over the leaves. It is larger if the tree splits on the feature.
        Slopes are measured as rises over the feature's whole range. See "Trends" in docs/method.md.
        """
        doubts = np.zeros((self.n_features, 2))
        cdef double* out = <double*>doubles_of(doubts)
        cdef const double* error = self._errors()
        cdef double* outer = self.doubles(n_leaves)
        cdef double width, mean, typical, doubt, of_splits = 1
        cdef intp j, m, feature, side
        # Splits on the feature make each leaf a piece of a curve.
        split_on = {each.split.feature for each in self.segments if each.children}
        for m in range(n_leaves):
            of_splits -= share[m] ** 2
        of_splits *= method.MOST_DOUBT
        for feature in features:
            width = self.greatest[feature] - self.least[feature]
            for side in range(2):
                fill(outer, n_leaves, 0)
                typical = 0
                doubt = error[feature] * width / 2
                for j in self._outer_slopes(feature, side):
                    for m in range(n_leaves):
                        outer[m] += coef[m * self.n_terms + j] * width
                for m in range(n_leaves):
                    typical += share[m] * outer[m]
                for m in range(n_leaves):
                    mean = 0
                    for j in range(self.first_slope[feature], self.first_slope[feature + 1]):
                        mean += coef[m * self.n_terms + j] * (self.highs[j] - self.lows[j])
                    doubt += share[m] * (2 * fabs(outer[m] - mean) + fabs(outer[m] - typical))
                out[2 * feature + side] = doubt / fabs(typical) + of_splits * (feature in split_on)
        return doubts

    cdef const double* _errors(self) except NULL:
        """Return, by feature, the least standard error among its slopes in the base."""
        cdef double* error = self.doubles(self.n_features)
        cdef Segment root = self.segments[0]
        cdef const Coefficient* record
        cdef const Term* term
        cdef double of_rise
        cdef intp i
        fill(error, self.n_features, INFINITY)
        for i in range(root.n_coefficients):
            record = root.coefficient + i
            term = self.matrix.term + record.term
            if term.kind in (LINE, TAIL, BEND):
                of_rise = 1 / record.scale / sqrt(record.curvature + 1 / record.slab)
                error[term.feature] = fmin(error[term.feature], of_rise / (term.high - term.low))
        return error
