"""The joint model in plain NumPy, for the engine to be held to.

It shares the named constants with lrtc, and no code. There is one dense design matrix with a column
for each coefficient, every curvature and slope comes from a direct solve, and every candidate and
cut is scored from its own rows. Priors are learnt between Newton steps, so the engine's path shapes
the model. Where it is followed for that reason alone, a comment starts with "Path".

It covers the default settings on small dense tables, with count weights and a design effect. It
leaves out codes, signs, imposed segments, budgets, samples, trends, and inexact Hessians.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from lrtc._config import method, tuning

MIN_LEAF, MAX_DEPTH, MAX_STEPS = 10, 10, 100  # the estimators' defaults
ROLES = ("base", "curve", "change", "shift")
FREE_VARIANCE = 1e4  # of the base's intercepts
FINENESS = {0.1: 2, 0.25: 1, 0.375: 3, 0.5: 0, 0.625: 3, 0.75: 1, 0.9: 2}  # of a knot, by its share
MOST_BINS, RAMPS_OFFERED = 255, 4
N_PARTS = 32  # of the bins, between which short ramps run
HEAVY_SHARE = 1 / 16  # of the rows, that a heavy value has


def beats(score, best):
    """Whether a score is higher by more than rounding."""
    return score > best + 1e-10 * abs(best)


def first_best(scores, bar):
    """The place of the highest score over the bar, or None. Ties go to the first."""
    scores = np.asarray(scores, float)
    if not len(scores) or not beats(scores.max(), bar):
        return None
    return int(np.argmax(np.isclose(scores, scores.max(), rtol=1e-10, atol=0)))


def largest(scores, count, bar):
    """The places of up to ``count`` scores over the bar, highest first."""
    scores, places = np.array(scores, float), []
    while len(places) < count and (place := first_best(scores, bar)) is not None:
        places.append(place)
        scores[place] = bar
    return places


# Terms


@dataclass
class Term:
    """A ramp from ``low`` to ``high``, or an indicator of some ``values``."""

    kind: str  # intercept; line, flag, tail or bend; gap, level or point
    feature: int = -1
    low: float = 0
    high: float = 1
    fill: float = 0  # what a ramp reads for a missing number
    values: tuple = ()
    floor: float = 0
    ceiling: float = 1

    def of(self, x):
        if self.kind == "intercept":
            return np.ones(len(x))
        if self.kind == "gap":
            return np.isnan(x) * 1.0
        if self.kind in ("level", "point"):
            return np.equal.outer(x, self.values).sum(axis=1) * 1.0
        x = np.where(np.isnan(x), self.fill, x)
        return ((x - self.low) / (self.high - self.low)).clip(self.floor, self.ceiling)

    def scale(self, deviation):
        return max(deviation, method.LEAST_SCALE) if self.kind == "line" else 0.5


def distinct(x, weights):
    """The numbers of a column in ascending order, and the weight of each."""
    values, places = np.unique(x[~np.isnan(x)], return_inverse=True)
    return values, np.bincount(places, weights[~np.isnan(x)])


def quantile(values, counts, share):
    return values[np.argmax(counts.cumsum() >= share * counts.sum() * (1 - 1e-12))]


class Curve:
    """A number's line, and the ramps, steps and points that it could take, with their prices."""

    def __init__(self, feature, x, weights, fill):
        values, counts = distinct(x, weights)
        capped = np.minimum(counts, counts.sum() / 4)
        knots = {share: quantile(values, capped, share) for share in FINENESS}
        low, high, width = values[0], values[-1], knots[0.9] - knots[0.1]
        if 0 < method.LONG_TAIL * width < knots[0.1] - low:  # the line stops short of a long tail
            low = knots[0.1] - width
        if 0 < method.LONG_TAIL * width < high - knots[0.9]:
            high = knots[0.9] + width
        self.line, self.candidates, self.prices = Term("line", feature, low, high, fill), [], []

        for a, b in (values[0], low), (high, values[-1]):
            if a < b:
                self._add("tail", a, b, method.RAMP_PRICE)
        fineness = {low: 0, high: 0}
        for share, knot in knots.items():
            fineness[knot] = min(fineness.get(knot, np.inf), FINENESS[share])
        for a, b in combinations(sorted(fineness), 2):
            if (a, b) != (low, high):
                self._add("bend", a, b, method.RAMP_PRICE * (1 + fineness[a] + fineness[b]))

        bins = np.split(np.arange(len(values)), self._bin_starts(counts))
        lows, highs = values[[each[0] for each in bins]], values[[each[-1] for each in bins]]
        if len(bins) > N_PARTS:
            parts = highs[np.arange(N_PARTS + 1) * (len(bins) - 1) // N_PARTS].clip(low, high)
            for a, b in [
                *zip(parts, parts[2:], strict=False),
                *zip(parts, parts[4:], strict=False),
            ]:
                if a < b:
                    self._add("bend", a, b, method.SHORT_RAMP_PRICE)
        self._add_steps(lows, highs, np.array([counts[each].sum() for each in bins]))
        for value in lows[1:-1][(lows == highs)[1:-1]]:
            self.candidates.append(Term("point", feature, values=(value,)))
            self.prices.append(method.STEP_PRICE)

        # Path: candidates are tested as if each row lay at the mean of its bin. That is taken on a
        # scale on which the line and each tail have the same length.
        ends = np.unique([values[0], low, high, values[-1]])
        places = np.interp(values, ends, np.arange(len(ends)))
        means = [np.average(places[each], weights=counts[each]) for each in bins]
        self.means = np.interp(means, np.arange(len(ends)), ends).clip(lows, highs)
        self.has_number = ~np.isnan(x)
        self.bin_of_row = highs.searchsorted(x[self.has_number])
        self.columns = np.column_stack([term.of(self.means) for term in self.candidates])

    def _add(self, kind, low, high, price):
        self.candidates.append(replace(self.line, kind=kind, low=low, high=high))
        self.prices.append(price)

    def _add_steps(self, lows, highs, sizes):
        """A step rises between neighbouring bins, but at once and for less beside a heavy one."""
        resolution, heavy = (lows[1:] - highs[:-1]).min(), HEAVY_SHARE * sizes.sum()
        for low, high, (below, above) in zip(highs[:-1], lows[1:], pairwise(sizes), strict=True):
            follows, precedes = below > max(heavy, 4 * above), above > max(heavy, 4 * below)
            if follows and low + 2 * resolution < high:
                high = low + resolution
            elif precedes and low + 2 * resolution < high:
                low = high - resolution
            price = method.SHORT_RAMP_PRICE if follows or precedes else method.STEP_PRICE
            self._add("bend", low, high, price)

    @staticmethod
    def _bin_starts(counts):
        """Bins have about equal weight, and a value that would fill one alone gets its own."""
        counts, starts = np.minimum(counts, HEAVY_SHARE * counts.sum()), [0]
        for place in range(1, len(counts)):
            n_free = MOST_BINS - len(starts) + 1
            wanted = counts[starts[-1] :].sum() / n_free * (1 - 1e-12)
            is_full = max(counts[starts[-1] : place].sum(), counts[place]) >= wanted
            if n_free > 1 and (is_full or len(counts) - place < n_free):
                starts.append(place)
        return starts[1:]

    def scale(self, term):
        """A tail may rise as much further than the line as it is longer, up to ten times."""
        reach = (term.high - term.low) / (self.line.high - self.line.low)
        return 0.5 / np.clip(reach, 1, 10) if term.kind == "tail" else 0.5

    def tests(self, known, r, h, v, ridge):
        """Each candidate's score test beside the ``known`` terms, its sandwich factor and centre.

        ``r``, ``h`` and ``v`` are each row's residual, curvature and squared residual.
        """
        r, h, v = (np.bincount(self.bin_of_row, each[self.has_number]) for each in (r, h, v))
        known, root = np.column_stack([term.of(self.means) for term in known]), np.sqrt(h)[:, None]
        rest = self.columns - known @ np.linalg.pinv(root * known, 1e-7) @ (root * self.columns)
        curvature = h @ rest**2
        is_new = curvature > 1e-8 * (h @ self.columns**2)
        sandwich = np.maximum(v @ rest**2 / (curvature + 1e-300), 1)
        return is_new * (r @ rest) ** 2 / (curvature + ridge), sandwich, h @ self.columns / h.sum()


class Table:
    """A frame's features and plain terms. A text column has levels; a float target is regressed.

    Each row stands for ``counts`` rows, and ``copies`` of those are worth one observation.
    """

    def __init__(self, X, y, counts=None, copies=1):
        self.counts = np.ones(len(y), int) if counts is None else counts
        self.weights, self.min_leaf = self.counts / copies, MIN_LEAF / copies * (1 - 1e-12)
        self.is_regression = y.dtype.kind == "f"
        if self.is_regression:
            self.origin = np.average(y, weights=self.weights)
            self.unit = np.average((y - self.origin) ** 2, weights=self.weights) ** 0.5
            self.Y = ((y - self.origin) / self.unit)[:, None]
        else:
            self.Y = np.eye(y.max() + 1)[y][:, int(y.max() == 1) :]
        self.n_outputs = self.Y.shape[1]

        self.features, self.n_levels, self.curves, self.terms = [], [], [], [Term("intercept")]
        for feature, name in enumerate(X):
            is_number = X[name].dtype.kind == "f"
            x = X[name].to_numpy() if is_number else X[name].factorize(sort=True)[0]
            self.features.append(x * 1.0)
            self.n_levels.append(0 if is_number else x.max() + 1)
            if is_number:
                self._add_number(feature, x)
        # Path: the order of the terms is that of their selection. Pairs of levels come first.
        for feature in sorted(range(X.shape[1]), key=lambda each: self.n_levels[each] > 2):
            levels = range(int(self.n_levels[feature] == 2), self.n_levels[feature])
            self.terms += [Term("level", feature, values=(level,)) for level in levels]
        levels = [t for t in self.terms if t.kind == "level" and self.n_levels[t.feature] > 2]
        least = tuning.RARE_LEVEL * self.weights.sum() * (1 - 1e-9)
        rare = [term for term in levels if self.weights @ self.column(term) < least]
        self.listed = rare if len(rare) > tuning.FEW_INDICATORS else []

    def _add_number(self, feature, x):
        values, median = distinct(x, self.weights)[0], np.nanmedian(x.repeat(self.counts))
        if np.isnan(x).any():
            self.terms.append(Term("gap", feature))
        if len(values) > 2:
            self.curves.append(Curve(feature, x, self.weights, median))
            self.terms.append(self.curves[-1].line)
        else:
            self.terms.append(Term("flag", feature, *values, median))

    def is_one_of_many(self, term):
        return term.kind == "level" and self.n_levels[term.feature] > method.MANY_LEVELS

    def column(self, term):
        return term.of(self.features[term.feature])

    def moments(self, term, rows):
        """A term's mean and standard deviation in some rows."""
        x, weights = self.column(term)[rows], self.weights[rows]
        mean = weights @ x / weights.sum()
        return mean, np.sqrt(weights @ (x - mean) ** 2 / weights.sum())

    def supported(self, own):
        """The largest size of a coefficient.

        In a base of two classes, Laplace's rule bounds that of an indicator: n rows of one class
        give odds of n + 1 at most.
        """
        is_indicator = own.term.kind in ("flag", "gap", "level", "point")
        if (
            self.is_regression
            or self.n_outputs > 1
            or own.role not in ROLES[:2]
            or not is_indicator
        ):
            return np.inf
        n_rows = min(own.centre, 1 - own.centre) * self.weights.sum()
        log_odds = self.constant_scores()[0] * (1 if (own.slope > 0) == (own.centre < 0.5) else -1)
        return max(np.log(n_rows + 1) - log_odds, method.ALWAYS_SUPPORTED) * own.scale

    def constant_scores(self):
        means = np.average(self.Y, axis=0, weights=self.weights)
        if self.is_regression:
            return means
        logs = np.log(means)
        return logs - np.log(1 - means) if self.n_outputs == 1 else logs - logs.mean()

    def means(self, scores):
        if self.is_regression:
            return scores
        return expit(scores) if self.n_outputs == 1 else softmax(scores, axis=1)

    def losses(self, scores):
        """Each row's log loss or half squared error, times its weight."""
        if self.is_regression:
            return self.weights * (self.Y - scores)[:, 0] ** 2 / 2
        total = np.logaddexp(0, scores[:, 0]) if self.n_outputs == 1 else logsumexp(scores, axis=1)
        return self.weights * (total - (self.Y * scores).sum(axis=1))

    def residuals(self, scores):
        """By row and output: the residual, the curvature and the squared residual, all weighted."""
        means, weights = self.means(scores), self.weights[:, None]
        curvature = np.ones_like(means) if self.is_regression else means * (1 - means)
        return weights * (self.Y - means), weights * curvature, weights * (self.Y - means) ** 2

    def hessian(self, design, outputs, scores):
        """Of the loss, for coefficients that add the columns of ``design`` to these outputs."""
        weighted = self.weights[:, None] * design
        if self.is_regression:
            return weighted.T @ design
        p = self.means(scores)[:, outputs]
        within = (weighted * p).T @ design * np.equal.outer(outputs, outputs)
        return within - (weighted * p).T @ (design * p)


# Coefficients and their priors


@dataclass(eq=False)
class Coefficient:
    """It adds ``value * (term - centre) / scale`` to one output of its segment's rows."""

    term: Term
    output: int
    role: str
    centre: float = 0
    scale: float = 1
    price: float = 0
    value: float = 0
    variance: float = 0  # of its prior; 0 leaves it out
    slab: float = 0  # the variance that it would have if it were free of charge
    curvature: float = 0  # of the log-likelihood at 0, once all other coefficients have adapted
    slope: float = 0
    precision: float = 0  # of its value, if no other coefficient moves

    def squared_z(self, variance):
        return self.slope**2 / (self.curvature + 1 / variance)

    @property
    def excess(self):
        """Of T, its squared z-score under the slab, over its price."""
        return self.squared_z(self.slab) - self.price

    def shrunk_variance(self, most):
        """The variance under which it keeps 1 - price / T of its ridge estimate, up to ``most``."""
        if self.role == "fixed":
            return self.slab
        if self.excess <= 0:
            return 0
        estimate = self.slope / (self.curvature + 1 / self.slab)
        share = min(1 - self.price / self.squared_z(self.slab), most / abs(estimate))
        return share / (self.curvature * (1 - share) + 1 / self.slab)

    def evidence(self):
        """The square of its ridge estimate, and its degrees of freedom."""
        if not self.variance and self.role != "base":
            return np.zeros(2)
        posterior = 1 / (self.curvature + 1 / self.slab)
        return np.array([(self.slope * posterior) ** 2, self.curvature * posterior])


class Priors:
    """The variances by role, learnt by empirical Bayes."""

    def __init__(self, table):
        self.table, self.unit = table, method.REGRESSION_UNIT if table.is_regression else 1
        self.start = dict(zip(ROLES, self.unit * np.array(method.START_VARIANCES), strict=True))
        self.variance = dict(self.start)
        self.shared = {}  # by feature of many levels

    def scale_to_base(self):
        factor = self.variance["base"] / self.start["base"]
        for role in ROLES[1:]:
            self.start[role] = self.variance[role] = factor * self.start[role]

    def first_slab(self, role):
        return 2 * self.variance["change"] if role == "shift" else self.variance[role]

    def is_one_of_many(self, own):
        return own.role == "base" and self.table.is_one_of_many(own.term)

    def learn(self, coefficients):
        """MacKay's update. A slab is drawn toward its feature's, and that toward its role's."""

        def drawn_toward(above, pull, group):
            square, freedom = sum(own.evidence() for own in group)
            return (square + pull * above) / (freedom + pull)

        role_pull, feature_pull, term_pull = method.PULLS
        for role in ROLES:
            of_role = [c for c in coefficients if c.role == role and not self.is_one_of_many(c)]
            if any(own.evidence()[1] for own in of_role):
                self.variance[role] = drawn_toward(self.start[role], role_pull, of_role)
            for feature in {own.term.feature for own in of_role}:
                group = [own for own in of_role if own.term.feature == feature]
                above = drawn_toward(self.variance[role], feature_pull, group)
                for own in group:
                    slab = drawn_toward(above, term_pull, [own])
                    own.slab = min(slab, method.MOST_VARIANCE * self.unit)
        self.learn_of_many(coefficients)

    def learn_of_many(self, coefficients):
        """Many levels get one variance by Fisher scoring, and one that stands out gets more."""
        many, most = (
            list(filter(self.is_one_of_many, coefficients)),
            method.MOST_VARIANCE * self.unit,
        )
        for feature in {own.term.feature for own in many}:
            group = [own for own in many if own.term.feature == feature]
            curvature, slope = np.array([(own.curvature, own.slope) for own in group]).T
            # Path: it falls by a factor of 4 at most in one update.
            shared, least = self.variance["base"], max(self.shared.get(feature, 0) / 4, 1e-12)
            for n_errors in 0, 0, 0, 1:
                weights = 1 / (1 + curvature * shared) ** 2
                information = weights @ curvature**2
                shared = weights @ (slope**2 - curvature) / information
                shared = np.clip(shared - n_errors * np.sqrt(2 / information), least, most)
            self.shared[feature] = shared
            for own in group:
                own.slab = min(shared + self._excess_variance(own, shared, len(group)), most)

    def _excess_variance(self, own, shared, n_terms):
        estimate, deviance = own.slope / own.curvature, own.slope**2 / own.curvature
        chance = (2 * np.log(n_terms) + 1) * (1 + own.curvature * shared)
        if not self.table.is_regression:  # a rare level's few events are Poisson, and not normal
            effect = abs(estimate) / own.scale
            deviance *= 2 * ((1 + effect) * np.log1p(effect) - effect) / effect**2
            estimate = np.log1p(effect) * own.scale
        return estimate**2 * (1 - chance / deviance) if deviance > chance else 0


class Posterior:
    """The approximation of the log-likelihood by ``slopes @ w - w @ hessian @ w / 2``.

    Path: ``blocks`` lists the places of the coefficients that are selected together, in turn.
    """

    def __init__(self, table, coefficients, blocks, hessian, slopes):
        self.table, self.coefficients, self.blocks = table, coefficients, blocks
        self.hessian, self.slopes = hessian, slopes

    def describe(self, places):
        """Record each one's curvature and slope, with all others in the model solved for."""
        variances = np.array([own.variance for own in self.coefficients])
        candidates = [place for place in places if not variances[place]]
        for group in [candidates, *([place] for place in places if variances[place])]:
            others = np.array([j for j in variances.nonzero()[0] if j not in group], int)
            among = self.hessian[np.ix_(others, others)] + np.diag(1 / variances[others])
            between = self.hessian[others][:, group]
            for place, own_row, adapted in zip(
                group, between.T, np.linalg.solve(among, between).T, strict=True
            ):
                own = self.coefficients[place]
                own.precision = self.hessian[place, place]
                own.curvature = max(own.precision - adapted @ own_row, 0)
                own.slope = self.slopes[place] - adapted @ self.slopes[others]

    def describe_all(self):
        self.describe(range(len(self.coefficients)))

    def select(self):
        """Path: twice, reconsider those in the model, weakest first, then admit the best others."""
        for block in self.blocks:
            for _ in range(2):
                waiting = [place for place in block if not self.coefficients[place].variance]
                used = [place for place in block if place not in waiting]
                self.describe(used)
                weakness = [-self.coefficients[place].excess for place in used]
                for each in largest(weakness, len(used), -1e300):
                    self._reconsider(used[each])
                while waiting:
                    self.describe(waiting)
                    best = first_best([self.coefficients[place].excess for place in waiting], 0)
                    if best is None:
                        break
                    self._reconsider(waiting.pop(best))
            self.describe(block)

    def _reconsider(self, place):
        self.describe([place])
        own = self.coefficients[place]
        variance = own.shrunk_variance(self.table.supported(own))
        if abs(variance - own.variance) > tuning.NEGLIGIBLE_CHANGE * variance:
            own.variance = variance

    def drop(self, least):
        """Leave out the weakest coefficient while its squared z-score is under ``least``."""
        for block in self.blocks:
            while True:
                self.describe(block)
                own = [self.coefficients[place] for place in block]
                own = [each for each in own if each.variance and each.role != "fixed"]
                weakest = first_best([-each.squared_z(each.variance) for each in own], -least)
                if weakest is None:
                    break
                own[weakest].variance = 0


# The tree, and its fit


@dataclass(eq=False)
class Segment:
    rows: np.ndarray  # a mask of the table's
    parent: "Segment | None" = None
    coefficients: list = field(default_factory=list)
    children: tuple = ()
    cut: "Cut | None" = None
    unsplit: list = field(default_factory=list)  # its coefficients before it was split
    gain: float = 0
    charge: float = 0
    n_failures: int = 0  # of the last splits above it, that did not pay their charges

    @property
    def path(self):
        return [*(self.parent.path if self.parent else ()), self]

    @property
    def n_used(self):
        return sum(own.variance > 0 for own in self.coefficients)

    def walk(self):
        """This segment and all below it, breadth first."""
        found = [self]
        for segment in found:
            found += segment.children
        return found

    def blocks(self, is_top=True):
        """Path: a top is selected with its children, then each pair of siblings, depth first."""
        yield [self, *self.children] if is_top else self.children
        for child in self.children:
            yield from child.blocks(is_top=False)


class Solver:
    """Moves the coefficients of ``tops`` and all below them. All others are an offset."""

    def __init__(self, model, tops):
        self.model, self.table = model, model.table
        self.rows = np.any([top.rows for top in tops], axis=0)
        self.coefficients, self.blocks, columns = [], [], []
        for block in (each for top in tops for each in top.blocks()):
            first = len(columns)
            for segment in block:
                self.coefficients += segment.coefficients
                columns += [model.column(segment, own) for own in segment.coefficients]
            self.blocks.append(range(first, len(columns)))
        if self.table.n_outputs > 1:
            paths = [each.path[len(top.path) - 1 :] for top in tops for each in top.walk()]
            longest = max(sum(len(each.coefficients) for each in path) for path in paths)
            assert longest <= tuning.MOST_TIED, "The engine's Hessian is not exact on this table."
        self.design = np.column_stack(columns)
        self.outputs = np.array([own.output for own in self.coefficients])
        self.values = np.array([own.value for own in self.coefficients], float)
        self.offset = model.scores() - self._added_by(self.values)
        self.measure()

        new = [own for own in self.coefficients if not own.slab]
        self.has_many_new = any(map(model.priors.is_one_of_many, new))
        for own in new:
            own.slab = model.priors.first_slab(own.role)

    def _added_by(self, values):
        return (self.design * values) @ np.eye(self.table.n_outputs)[self.outputs]

    @property
    def scores(self):
        return self.offset + self._added_by(self.values)

    @property
    def gradient(self):
        residuals = self.table.residuals(self.scores)[0]
        return -(self.design * residuals[:, self.outputs]).sum(axis=0)

    @property
    def precisions(self):
        return np.array([1 / own.variance if own.variance else 0 for own in self.coefficients])

    def objective(self, values):
        loss = self.table.losses(self.offset + self._added_by(values))[self.rows].sum()
        return loss / self.model.dispersion + self.precisions @ values**2 / 2

    def measure(self):
        """Path: the Hessian is kept until a typical score has drifted."""
        self.hessian = self.table.hessian(self.design, self.outputs, self.scores)
        self.total_curvature = self.table.residuals(self.scores)[1][self.rows].sum()
        self.drift = 0

    def posterior(self):
        hessian = self.hessian / self.model.dispersion
        slopes = hessian @ self.values - self.gradient / self.model.dispersion
        return Posterior(self.table, self.coefficients, self.blocks, hessian, slopes)

    def newton_step(self):
        """The step and its decrement. Coefficients that are left out go to 0."""
        hessian, precisions = self.hessian / self.model.dispersion, self.precisions
        is_in, gradient = precisions > 0, self.gradient
        # Path: for classes, a coefficient that would move very far by itself is damped.
        damping = (np.abs(gradient) / tuning.LONGEST_STEP - np.diag(self.hessian)).clip(0)
        damped = hessian + np.diag(precisions + damping * (not self.table.is_regression))
        step = -self.values * ~is_in
        descent = -gradient / self.model.dispersion - precisions * self.values - hessian @ step
        step[is_in] = np.linalg.solve(damped[np.ix_(is_in, is_in)], descent[is_in])
        return step, step @ hessian @ step + precisions @ step**2

    def predicted_gain(self):
        """Select on the quadratic model, and return the nats that one step would gain there."""
        self.posterior().select()
        step = self.newton_step()[0]
        return -step @ (self.gradient + self.hessian @ step / 2) / self.model.dispersion

    def fit(self, n_updates, tol, selects, share=0):
        """Path: select at the first step; learn and select at ``n_updates`` near the optimum."""
        is_near, is_quadratic, decrement = False, self.table.is_regression, np.inf
        self._move_to(self.values)
        for n_steps in range(MAX_STEPS):
            if selects and not n_steps:
                self._select(self.model.priors.learn_of_many if self.has_many_new else None)
            elif n_updates and is_near:
                self._select(self.model.priors.learn)
                n_updates -= 1
            previous, (step, decrement) = decrement, self.newton_step()
            if not n_updates and previous / 2 < decrement < tuning.NEAR_DECREMENT:
                self.drift = np.inf
            start = self.objective(self.values)
            is_small = decrement < tol + share * start
            is_last = not n_updates and (is_quadratic or is_small)
            length = 1 if is_quadratic else self._step_length(step, start)
            dispersion = self.model.dispersion
            self._move_to((self.values + length * step) * (self.precisions > 0))
            self.drift += np.sqrt(abs(step @ self.hessian @ step) / self.total_curvature)
            if self.drift > tuning.HESSIAN_DRIFT or length < 1:
                self.measure()
            if self.model.dispersion < dispersion / 2:  # the priors now weigh too much
                n_updates = max(n_updates, selects)
            elif is_last and (length == 1 or is_small):
                break
            near = max(tuning.NEAR_DECREMENT, tuning.NEAR_SHARE * start)
            is_near = is_quadratic or decrement < near
        self._move_to(self.values * (self.precisions > 0))

    def _select(self, learn):
        posterior = self.posterior()
        if learn:
            posterior.describe_all()
            learn(self.coefficients)
        posterior.select()

    def _step_length(self, step, start):
        """Halve it until it does no harm. Leaving a coefficient out may cost its price."""
        leaving = [own for own in self.coefficients if own.value and not own.variance]
        allowed, length = (start + sum(max(own.price, 1) for own in leaving)) * (1 + 1e-13), 1
        while self.objective(self.values + length * step) > allowed and length >= 1e-8:
            length /= 2
        return length

    def _move_to(self, values):
        self.values = values
        for own, value in zip(self.coefficients, values, strict=True):
            own.value = value
        self.model.update_dispersion()


class Cut(NamedTuple):
    score: float
    feature: int
    left: np.ndarray  # a mask of the leaf's rows
    selection_bias: float = 0  # the nats that the best division of so many levels gains by chance
    missing_left: bool = False
    n_cuts: int = 0  # that the search tried


class CutSearch:
    """The score test of a leaf's cuts, for a new intercept on each side and perhaps new slopes."""

    def __init__(self, model, leaf, with_slopes):
        self.table, self.rows = model.table, leaf.rows
        self.weights = self.table.weights[leaf.rows]
        self.ridge = 0.5 / model.priors.variance["change"]
        noise = model.dispersion * model.noise(leaf)
        r, h, _ = (each[leaf.rows, :, None] / noise for each in model.residuals())
        # By row, output and column: the intercept, and then the terms that get a slope.
        a = self._columns(model, leaf) if with_slopes else np.ones_like(r)
        self.parts = np.stack([r * a, h * a, h * a**2], axis=1)
        self.total, self.is_scalar = self.parts.sum(axis=0), a[0].size == 1
        # Path: unless the test is one number, cuts are tried this far apart, and then refined.
        self.spacing = self.weights.sum() / (method.SEARCH_CUTS + 1) * (1 - 1e-9)
        self.spacing *= not self.is_scalar

    def _columns(self, model, leaf):
        """For each output, the plain terms with the largest effects, but no listed levels."""
        table, above = self.table, [own for each in leaf.path for own in each.coefficients]
        terms = [term for term in table.terms[1:] if term not in table.listed]
        terms = [term for term in terms if table.moments(term, leaf.rows)[1] >= 1e-6]
        by_output = []
        for output in range(table.n_outputs):
            columns, sizes = [], []
            for term in terms:
                centre, deviation = table.moments(term, leaf.rows)
                columns.append((table.column(term)[leaf.rows] - centre) / term.scale(deviation))
                of_term = [own for own in above if own.term == term and own.output == output]
                effect = sum(own.value / own.scale for own in of_term)
                sizes.append((abs(effect) + 0.05 / term.scale(deviation)) * deviation)
            chosen = largest(sizes, method.SEARCH_SLOPES // table.n_outputs // 8 * 8, 0)
            by_output.append([np.ones(leaf.rows.sum()), *(columns[each] for each in chosen)])
        return np.transpose(by_output, (2, 0, 1))

    def _tests(self, sums):
        """Of the intercept and of each slope beside it, on one side."""
        ra, ha, haa = np.moveaxis(sums, -3, 0)
        r, h = ra[..., :1], ha[..., :1] + self.ridge
        slopes = (ra - ha * r / h) ** 2 / (haa - ha**2 / h + 2 * self.ridge)
        return np.concatenate([r**2 / h, slopes[..., 1:]], axis=-1)

    def scores(self, lefts):
        """Of cuts, each a mask. A slope counts by what the cut adds to its test, less a price."""
        left, right = (np.tensordot(side * 1.0, self.parts, 1) for side in (lefts, ~lefts))
        tests = self._tests(left) + self._tests(right) - self._tests(self.total)
        intercepts, slopes = tests[..., :1], tests[..., 1:]
        return intercepts.sum(axis=(1, 2)) + (slopes - method.SEARCH_PRICE).clip(0).sum(axis=(1, 2))

    def _best_prefix(self, key, spacing=0, near=0, reach=np.inf):
        """Of the rows ordered by a key: the best cut's score and mask, and how many were tried."""
        bounds = np.unique(key)[:-1]
        lefts = key <= bounds[bounds > -np.inf, None]
        least = max(self.table.min_leaf, near - reach)
        most, tried = min(self.weights.sum() - self.table.min_leaf, near + reach), []
        for place, weight in enumerate(lefts @ self.weights):
            if least <= weight <= most:
                tried.append(place)
                least = weight + spacing
        scores = self.scores(lefts[tried])
        best, n_tried = first_best(scores, 0), len(lefts if self.is_scalar else tried)
        return (0, None, n_tried) if best is None else (scores[best], lefts[tried[best]], n_tried)

    def _cut_numbers(self, feature, missing_left, *where):
        x = self.table.features[feature][self.rows]
        key = np.where(np.isnan(x), -np.inf if missing_left else np.inf, x)
        score, left, n_tried = self._best_prefix(key, *where)
        return Cut(score, feature, left, 0, missing_left, n_tried)

    def _cut_levels(self, feature):
        """Levels are ordered by their mean residual, along its first principal direction."""
        codes = np.unique(self.table.features[feature][self.rows], return_inverse=True)[1]
        n_levels = codes.max() + 1
        by_level = [self.parts[codes == code].sum(axis=0) for code in range(n_levels)]
        sums = np.array([*by_level, self.total])
        sizes = sums[:, 1, :, 0].sum(axis=1) + self.ridge
        means = sums[:, 0].reshape(len(sums), -1) / sizes[:, None]
        means, sizes = means[:-1] - means[-1], sizes[:-1]
        # Path: a few power iterations, from the level that stands out most.
        scatter = (means.T * sizes) @ means
        direction = means[np.argmax(sizes * (means**2).sum(axis=1))]
        direction = np.linalg.matrix_power(scatter, tuning.POWER_ITERATIONS) @ direction
        score, left, _ = self._best_prefix((means @ direction)[codes])
        if left is not None and 2 * self.weights @ left < self.weights.sum():
            left = ~left  # the heavier side comes first
        selection_bias = max(n_levels - 2, 0)
        return Cut(score - selection_bias, feature, left, selection_bias / 2, False, n_levels - 1)

    def _refined(self, cut):
        reach = self.spacing
        while reach and not self.table.n_levels[cut.feature]:
            spacing = reach / method.FINER_CUTS if reach > 4 * method.FINER_CUTS else 0
            near = self.weights @ cut.left
            closer = self._cut_numbers(cut.feature, cut.missing_left, spacing, near, reach)
            cut, reach = closer if beats(closer.score, cut.score) else cut, spacing
        return cut

    def best(self, n_best):
        """The best cut of each of the best features."""
        cuts, n_cuts = [], 0
        for feature, x in enumerate(self.table.features):
            if self.table.n_levels[feature]:
                cut = self._cut_levels(feature)
            else:
                cut = self._cut_numbers(feature, False, self.spacing)
            n_cuts += min(cut.n_cuts, method.MAX_COUNTED_CUTS)
            if np.isnan(x[self.rows]).any():
                other = self._cut_numbers(feature, True, self.spacing)
                cut = other if beats(other.score, cut.score) else cut
            cuts.append(cut)
        best = largest([cut.score for cut in cuts], n_best, 0)
        return [self._refined(cuts[each])._replace(n_cuts=n_cuts) for each in best]


class Trial(NamedTuple):
    net_gain: float
    cut: Cut
    children: tuple


def departure(ramps, lines, reach):
    """The mean squared z-score of a tail's effect, less that of its line over ``reach`` widths."""
    squares = []
    for ramp, line in zip(ramps, lines, strict=True):
        factor = reach * ramp.scale / line.scale
        excess = ramp.slope / ramp.curvature - factor * line.value
        error = ramp.curvature**-0.5 + factor * (line.curvature + 1 / line.slab) ** -0.5
        squares.append((excess / error) ** 2)
    return np.mean(squares)


def extend_line(lines, ramps, reach):
    """Let a line go on along a tail. Path: the ramp gives that up, so that no score changes."""
    is_upper = ramps[0].term.low == lines[0].term.high
    if is_upper:
        lines[0].term.ceiling += reach
    else:
        lines[0].term.floor -= reach
    for line, ramp in zip(lines, ramps, strict=True):
        line.centre += reach * (ramp.centre if is_upper else ramp.centre - 1)
        ramp.value -= reach * line.value * ramp.scale / line.scale


class Model:
    """A tree of segments under ``root``. ``fit`` has the method from top to bottom."""

    def __init__(self, table, design_effect=1):
        self.table = table
        self.price_factor = design_effect  # on the prices of curves, changes and splits
        self.priors, self.dispersion = Priors(table), 1
        self.n_fitted = 0  # coefficients, in the last fit
        self.root = Segment(np.ones(len(table.Y), bool))
        self.ramps = []  # and points, in the order in which they were first offered
        self.discount = 1  # that the price factor is still to get
        self.keeps_plain_terms = True  # as the base's candidates, where it has left them out
        self.n_choices = 0  # of plain coefficients that a child could take

    def fit(self):
        self.fit_without_selection()
        self.fit_base()
        multiplier = self.grow()
        self.prune(self.root, multiplier)
        self.finish()
        return self

    def column(self, segment, own):
        return segment.rows * (self.table.column(own.term) - own.centre) / own.scale

    def scores(self):
        scores = np.zeros(self.table.Y.shape)
        for segment in self.root.walk():
            for own in segment.coefficients:
                if own.value:
                    scores[:, own.output] += own.value * self.column(segment, own)
        return scores

    def predictions(self):
        """Of the training rows: the target's mean, or each output's probability."""
        table, means = self.table, self.table.means(self.scores())
        return table.origin + table.unit * means if table.is_regression else means

    def residuals(self):
        return self.table.residuals(self.scores())

    def loss(self, segment):
        return self.table.losses(self.scores())[segment.rows].sum()

    def weight(self, segment):
        return self.table.weights[segment.rows].sum()

    def update_dispersion(self):
        self.n_fitted = sum(each.n_used for each in self.root.walk())
        if self.table.is_regression:
            freedom = self.weight(self.root) - self.n_fitted
            # Each coefficient beyond one for two rows hides as much as a row of the target varies.
            excess = max(self.weight(self.root) / 2 - freedom, 0)
            squares = 2 * self.loss(self.root) + excess
            self.dispersion = max(squares / (freedom + 2 * excess), 1e-8)

    def noise(self, segment):
        """A segment's residual variance over that of all rows."""
        if not self.table.is_regression:
            return 1
        squares = 2 * self.loss(segment) / self.dispersion
        return (squares + method.NOISE_ROWS) / (self.weight(segment) + method.NOISE_ROWS)

    @property
    def growth_tol(self):
        return method.GROWTH_TOL + method.GROWTH_TOL_EACH * self.n_fitted

    def solve(self, n_updates, tops=(), selects=True, tol=None, share=0):
        """Fit and select, and forget the candidates that are left out."""
        Solver(self, tops or [self.root]).fit(n_updates, tol or self.growth_tol, selects, share)
        for top in tops or [self.root]:
            self.forget_unused(top)

    def forget_unused(self, top):
        for segment in top.walk():
            keeps = self.keeps_plain_terms and segment is self.root
            segment.coefficients = [
                own
                for own in segment.coefficients
                if own.variance or (keeps and own.role == "base")
            ]

    # The base

    def fit_without_selection(self):
        """A regression on all plain terms, which shows how large effects are."""
        table, own = self.table, self.root.coefficients
        for output, value in enumerate(table.constant_scores()):
            own.append(Coefficient(table.terms[0], output, "fixed", value=value))
            own[-1].variance = own[-1].slab = FREE_VARIANCE
        for term in table.terms[1:]:
            centre, deviation = table.moments(term, self.root.rows)
            for output in range(table.n_outputs):
                own.append(Coefficient(term, output, "base", centre, term.scale(deviation)))
                own[-1].variance = 0 if table.is_one_of_many(term) else self.priors.start["base"]
        null_loss = self.loss(self.root)
        Solver(self, [self.root]).fit(2, self.growth_tol, True, tuning.STARTING_SHARE)
        if not table.is_regression:  # score tests understate the evidence of separable classes
            self.discount = min(self.loss(self.root) / null_loss, 1) ** 0.5

    def fit_base(self):
        self.priors.scale_to_base()
        for own in self.root.coefficients:
            own.price = method.BASE_PRICE * self.discount * (own.role == "base")
        if self.offer_curves(np.inf):  # tails come first, or bends would make up for them
            for own in self.root.coefficients:
                if own.role == "curve":
                    own.variance = self.priors.variance["curve"]
            solver = Solver(self, [self.root])
            solver.fit(0, self.growth_tol, False, tuning.STARTING_SHARE)
            solver.posterior().describe_all()
            self.straighten_tails()
            self.solve(n_updates=0, share=tuning.STARTING_SHARE)
        for round_number in range(2):
            if self.offer_curves(self.first_bend_price) or not round_number:
                self.solve(n_updates=1)
            if self.curved_features([self.root]):
                self.grant_discount()

    def grant_discount(self):
        """The table has proved not to be linear."""
        self.price_factor, self.discount = self.price_factor * self.discount, 1

    def curved_features(self, segments):
        terms = [own.term for each in segments for own in each.coefficients if own.variance]
        return {term.feature for term in terms if term.kind in ("bend", "point")}

    @property
    def first_bend_price(self):
        """It allows for how many curves chance could give, and falls as some prove real."""
        by_chance = 2 * np.log(max(len(self.table.curves), 1) * self.table.n_outputs)
        return (method.FIRST_BEND_PRICE + by_chance) / (1 + len(self.curved_features([self.root])))

    def offer_curves(self, first_bend_price):
        """Offer each curve a few candidates, by forward selection. Return whether any was."""
        curved, n_before = self.curved_features(self.root.walk()), len(self.root.coefficients)
        residuals, ridge = self.residuals(), 0.25 / self.priors.variance["curve"]
        for curve in self.table.curves:
            first_price = 0 if curve.line.feature in curved else first_bend_price
            outputs = range(self.table.n_outputs)
            offers = [self.offers(curve, k, residuals, ridge, first_price) for k in outputs]
            # A first bend in any output frees them all.
            if len(outputs) > 1 and any(c.term.kind != "tail" for each in offers for c in each):
                offers = [self.offers(curve, k, residuals, ridge, 0) for k in outputs]
            for offer in (offer for each in offers for offer in each):
                self.root.coefficients.append(offer)
                self.ramps += [offer.term] * (offer.term not in self.ramps)
        return len(self.root.coefficients) > n_before

    def offers(self, curve, output, residuals, ridge, first_price):
        """One curve's candidates for one output. At an infinite first price, all of its tails."""
        r, h, v = (each[:, output] / self.dispersion for each in residuals)
        is_bend = np.array([term.kind != "tail" for term in curve.candidates])
        offers = []
        for _ in range(RAMPS_OFFERED):
            known = [own.term for own in self.root.coefficients + offers if own.output == output]
            known = [t for t in known if t.feature in (-1, curve.line.feature) and t.kind != "gap"]
            tests, sandwich, centres = curve.tests(known, r, h, v / self.dispersion, ridge)
            factors = sandwich * self.price_factor
            prices = np.asarray(curve.prices)
            prices = np.where(is_bend, prices + first_price, prices * (first_price < np.inf))
            best = first_best(tests / factors - prices, 0)
            if best is None:
                break
            term, price = curve.candidates[best], curve.prices[best] * factors[best]
            centre = centres[best]
            if term.kind == "point":  # its share of the rows bounds its effect
                centre = self.table.moments(term, self.root.rows)[0]
            offers.append(Coefficient(term, output, "curve", centre, curve.scale(term), price))
            first_price = 0 if is_bend[best] else first_price
        return offers

    # Changes and splits

    def changeable_terms(self):
        """The plain terms and the ramps in use."""
        own = [each for segment in self.root.walk() for each in segment.coefficients]
        used = [each.term for each in own if each.variance or each.role != "base"]
        ramps = [term for term in self.ramps if term in used and term.kind != "point"]
        return self.table.terms[1:] + ramps

    def offer_changes(self, segment, terms, count, noise):
        """Give a segment, as candidates, the changes with the highest robust score tests."""
        table, offers, tests = self.table, [], []
        r, h, v = (each[segment.rows] / self.dispersion for each in self.residuals())
        ridge = 1 / self.priors.variance["change"]
        by_chance = 2 * np.log(sum(map(table.is_one_of_many, terms)) + 1)
        for term in terms:
            centre, deviation = table.moments(term, segment.rows)
            if deviation < 1e-6:
                continue
            scale = term.scale(deviation)
            a = (table.column(term)[segment.rows] - centre) / scale
            adapted = a @ h / (h.sum(axis=0) + ridge)  # how far a new intercept makes up for it
            slopes, curvatures = a @ r - adapted * r.sum(axis=0), a**2 @ h - adapted * (a @ h)
            sandwich = np.maximum(a**2 @ v / self.dispersion / (a**2 @ h), noise)
            if table.is_one_of_many(term):  # it must beat the best of them by chance
                sandwich *= max(by_chance / method.CHANGE_PRICE, 1)
            tests += list(slopes**2 / (curvatures + ridge) * noise / sandwich)
            for output, price in enumerate(method.CHANGE_PRICE * sandwich * self.price_factor):
                offers.append(Coefficient(term, output, "change", centre, scale, price))
        present = [(own.term, own.output) for own in segment.coefficients]
        best = [offers[each] for each in largest(tests, count, method.LEAST_SCORE)]
        segment.coefficients += [own for own in best if (own.term, own.output) not in present]

    def intercepts(self, price):
        outputs = range(self.table.n_outputs)
        return [Coefficient(self.table.terms[0], k, "shift", price=price) for k in outputs]

    def coefficient_charge(self, children):
        """A price for each coefficient, and a share of the log of the ways to choose them."""
        count = sum(child.n_used for child in children)
        choices = 2 * max(self.n_choices, count)
        ways = math.log(math.comb(int(choices), int(count)))
        return method.COEFFICIENT_CHARGE * count + method.CHOICE_CHARGE * ways

    def try_cut(self, leaf, cut, terms):
        """Offer both sides their best changes, and the lighter one an intercept, and select."""
        noise, n_outputs = self.noise(leaf), self.table.n_outputs
        left = leaf.rows.copy()
        left[leaf.rows] = cut.left
        children = Segment(left, leaf), Segment(leaf.rows & ~left, leaf)
        for child in children:
            self.offer_changes(child, terms, method.N_OFFERED * min(n_outputs, 2), noise)
        lighter = min(children, key=self.weight)
        lighter.coefficients += self.intercepts(method.BASE_PRICE * (n_outputs > 1))
        top = Segment(leaf.rows, leaf, self.intercepts(price=0), children)
        gain = Solver(self, [top]).predicted_gain() / noise / self.price_factor
        net_gain = gain - cut.selection_bias - self.coefficient_charge(children) / 2
        for own in children[0].coefficients + children[1].coefficients:
            own.variance = own.slab = 0
        return Trial(net_gain, cut, children)

    def best_trial(self, leaf, terms):
        """Of the two best cuts by intercepts and slopes, and the best by intercepts alone."""
        cuts = CutSearch(self, leaf, True).best(2)
        if cuts and cuts[0].score < np.log(cuts[0].n_cuts) * self.price_factor:
            return None
        for plain in CutSearch(self, leaf, False).best(1):
            if not any(c.feature == plain.feature and (c.left == plain.left).all() for c in cuts):
                cuts.append(plain)
        trials = [self.try_cut(leaf, cut, terms) for cut in cuts]
        if not trials:
            return None
        best = trials[first_best([trial.net_gain for trial in trials], -1e300)]
        return best if best.net_gain > method.GROWTH_SHARE * np.log(best.cut.n_cuts) else None

    def can_split(self, leaf):
        return (
            len(leaf.path) <= MAX_DEPTH
            and leaf.n_failures < method.PATIENCE
            and self.weight(leaf) >= 2 * self.table.min_leaf
            and self.loss(leaf) > method.LEAST_LOSS * self.dispersion
        )

    def split_level(self, leaves, is_joint):
        """Split those that are worth it, and fit them. Return the segments that were split."""
        terms, before = self.changeable_terms(), self.scores()
        trials = {leaf: self.best_trial(leaf, terms) for leaf in leaves}
        parents = [leaf for leaf in leaves if trials[leaf]]
        for parent in parents:
            _, parent.cut, parent.children = trials[parent]
            parent.unsplit = [replace(own) for own in parent.coefficients]
            if parent is not self.root:
                self.offer_changes(parent, terms, method.N_OFFERED // 2, self.noise(parent))
        if parents:
            self.solve(n_updates=1, tops=() if is_joint else parents)
        for parent in parents:
            noise = self.dispersion * self.noise(parent)
            if self.table.is_regression:  # the sandwich variance of the move
                squares = (self.scores() - before)[:, 0] ** 2 * parent.rows
                _, h, v = self.residuals()
                noise = max(noise, squares @ v[:, 0] / (squares @ h[:, 0] + 1e-300))
            drop = self.table.losses(before)[parent.rows].sum() - self.loss(parent)
            parent.gain = drop / noise / self.price_factor - parent.cut.selection_bias
            parent.charge = np.log(parent.cut.n_cuts) + self.coefficient_charge(parent.children)
        return parents

    def move_threshold(self, parent):
        """Hand the rows nearest a cut to the other child, if its equation fits them much better."""
        feature = parent.cut.feature
        if self.table.n_levels[feature]:
            return False
        x, (left, right) = self.table.features[feature], parent.children
        least = np.log(parent.cut.n_cuts) * self.dispersion * self.noise(parent) * self.price_factor
        count = max(parent.rows.sum() // method.SEARCH_CUTS, method.FEWEST_NEARBY)
        was_left, best = left.rows, (self.loss(parent) - least, None)
        for child, distance in (left, -x), (right, x):
            own = was_left if child is left else parent.rows & ~was_left
            near = np.sort(distance[own])[:count]
            for bound in np.unique(near[~np.isnan(near)])[:-1]:
                left.rows = was_left ^ (own & (distance <= bound))
                right.rows = parent.rows & ~left.rows
                if self.weight(child) >= self.table.min_leaf and self.loss(parent) < best[0]:
                    best = self.loss(parent), left.rows
        left.rows = was_left if best[1] is None else best[1]
        right.rows = parent.rows & ~left.rows
        return best[1] is not None

    def grow(self):
        """Split a level at a time. Return the share of its charge that a split must pay."""
        self.keeps_plain_terms = self.table.n_outputs == 1
        n_plain = 1 + sum(not self.table.is_one_of_many(term) for term in self.table.terms[1:])
        self.n_choices = n_plain * self.table.n_outputs
        first, lowest = method.FIRST_MULTIPLIER, method.LOWEST_MULTIPLIER
        leaves, n_levels, n_sure, multiplier = [self.root], 0, 0, first
        while leaves := list(filter(self.can_split, leaves)):
            parents = self.split_level(leaves, is_joint=n_levels < method.JOINT_LEVELS)
            paying = [p for p in parents if p.gain > p.charge and n_levels < method.JOINT_LEVELS]
            if sum(map(self.move_threshold, paying)):
                self.solve(n_updates=0)
            n_sure += sum(parent.gain > first * parent.charge for parent in parents)
            if n_sure:
                self.grant_discount()
            multiplier = lowest + (first - lowest) / (1 + max(n_sure - 1, 0) / method.SURE_SPLITS)
            leaves, n_levels = [child for each in parents for child in each.children], n_levels + 1
            for leaf in leaves:
                pays = leaf.parent.gain > multiplier * leaf.parent.charge
                leaf.n_failures = 0 if pays else leaf.parent.n_failures + 1
            if n_levels < method.JOINT_LEVELS and any(not leaf.n_failures for leaf in leaves):
                self.offer_curves(self.first_bend_price)
        return multiplier

    def prune(self, segment, multiplier):
        """Undo the subtrees that do not pay. Return what the rest gains beyond its charges."""
        if not segment.children:
            return 0
        below = sum(self.prune(child, multiplier) for child in segment.children)
        worth = segment.gain - multiplier * segment.charge + below
        if worth <= 0:
            segment.children, segment.coefficients = (), segment.unsplit
        return max(worth, 0)

    # The last steps

    def finish(self):
        if self.root.children:
            self.root.coefficients = [own for own in self.root.coefficients if own.variance]
            self.solve(n_updates=0)
        self.update_dispersion()
        self.offer_curves(self.first_bend_price)
        terms = self.changeable_terms()
        for segment in self.root.walk()[1:]:
            self.offer_changes(segment, terms, method.N_OFFERED // 2, self.noise(segment))
        self.keeps_plain_terms = False
        self.solve(n_updates=2)
        Solver(self, [self.root]).posterior().drop(self.least_worth_reading())
        self.forget_unused(self.root)
        if self.straighten_tails():
            self.solve(n_updates=0, selects=False)
        for segment in self.root.walk():
            self.merge_levels(segment)
        self.solve(n_updates=0, selects=False, tol=method.ROUGH_TOL)

    def straighten_tails(self):
        """On an otherwise straight feature, a line that stops or goes on may replace a tail."""
        base, n_before = self.root.coefficients, self.root.n_used
        curved = self.curved_features([self.root])
        changed = {own.term.feature for each in self.root.walk()[1:] for own in each.coefficients}
        for tail in self.ramps:
            if tail.kind != "tail" or tail.feature in curved | changed:
                continue
            in_order = sorted(base, key=lambda own: own.output)
            ramps = [own for own in in_order if own.term == tail]
            lines = [c for c in in_order if (c.term.kind, c.term.feature) == ("line", tail.feature)]
            if not ramps or (lines and [c.output for c in lines] != [c.output for c in ramps]):
                continue
            stops, goes_on = departure(ramps, ramps, 0), np.inf
            if lines:
                line = lines[0].term
                reach = (tail.high - tail.low) / (line.high - line.low)
                is_short = line.ceiling == 1 if tail.low == line.high else line.floor == 0
                if is_short and reach < method.FARTHEST_QUANTITY:
                    goes_on = departure(ramps, lines, reach)
            sandwich = max(np.mean([own.price for own in ramps]) / method.RAMP_PRICE, 1)
            if min(stops, goes_on) <= self.first_bend_price * sandwich:
                for own in ramps:  # it stays a candidate, at that price
                    own.variance, own.price = 0, self.first_bend_price * sandwich
                if goes_on < stops:
                    extend_line(lines, ramps, reach)
        return self.root.n_used < n_before

    def least_worth_reading(self):
        """The squared z-score under which a coefficient is dropped, by its share of the model."""
        count = self.root.n_used
        for segment in self.root.walk():
            # A split has an intercept for each output that changes below it.
            count += len({own.output for each in segment.walk()[1:] for own in each.coefficients})
            if segment.parent:
                count += sum(own.term.kind != "intercept" for own in segment.coefficients)
        # A point is stored apart from its feature's slopes, so it follows each of their changes.
        base = [own.term for own in self.root.coefficients]
        pointed = [term.feature for term in self.ramps if term.kind == "point" and term in base]
        for segment in self.root.walk()[self.table.n_outputs == 1 :]:
            count += sum(pointed.count(own.term.feature) for own in segment.coefficients)
        nats = self.weight(self.root) if self.table.is_regression else self.loss(self.root)
        worth = 2 * method.LOSS_PER_SIZE * nats / self.price_factor / count
        return min(method.DROP_PRICE + worth, method.SIGNIFICANT)

    def merge_levels(self, segment):
        """Ward's rule: the closest levels share a coefficient, while they differ by little."""

        def precision(group):
            return sum(own.precision + 1 / own.variance for own in group)

        def value(group):
            return sum(precision([own]) * own.value for own in group) / precision(group)

        def cost(first, second):
            variance = 1 / precision(first) + 1 / precision(second)
            return (value(first) - value(second)) ** 2 / variance

        alike = {}
        for own in sorted(segment.coefficients, key=lambda own: own.value):
            if own.term.kind == "level" and own.variance:
                alike.setdefault((own.term.feature, own.output), []).append([own])
        for groups in alike.values():
            while costs := [cost(*pair) for pair in pairwise(groups)]:
                if min(costs) >= method.MERGE_PRICE:
                    break
                place = np.argmin(costs)
                groups[place] += groups.pop(place + 1)
            for group in groups:
                shared = replace(
                    group[0],
                    term=replace(group[0].term, values=tuple(c.term.values[0] for c in group)),
                    centre=sum(own.centre for own in group),
                    value=value(group),
                    variance=np.mean([own.variance for own in group]),
                )
                segment.coefficients = [c for c in segment.coefficients if c not in group] + [
                    shared
                ]
