"""The trees that fit each node by itself, in plain NumPy, for the engine to be held to.

It covers pooled leaves with a numeric alpha, and independent leaves with alpha="auto". It shares no
code and no constant with lrtc. Ridges are learnt between Newton steps, so the path of those steps
shapes the model, and is followed here too.

It leaves out what small, tame tables never reach: weights, dependent rows, codes, long tails,
trends, wide tables, samples, blocks of the Hessian that are cut short, the cap on the slopes in the
split statistic, and a class absent from an independent node or from a pooled node's parent.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

MULTIPLIERS = (np.inf, 3, 2, 1.5, 1, 0.75, 0.5, 0.35, 0.25, 0.15)
SHARES = (0.5, 0.25, 0)
MIN_LEAF = 10


class Table:
    """A frame's features and terms. A text column has levels, and a float target is regressed.

    A numeric ``alpha`` stands for pooled leaves, and None for independent ones that learn ridges.
    """

    def __init__(self, X, y, alpha=None, tol=0.02):
        self.alpha, self.is_pooled = alpha, alpha is not None
        self.is_regression, self.tol = y.dtype.kind == "f", tol
        self.is_number = [X[name].dtype.kind == "f" for name in X]
        self.features, blocks = [], [np.ones((len(y), 1))]
        for name, is_number in zip(X, self.is_number, strict=True):
            x = X[name].to_numpy() if is_number else X[name].factorize(use_na_sentinel=False)[0]
            self.features.append(x)
            if is_number:
                blocks += [np.where(np.isnan(x), np.nanmedian(x), x)[:, None], np.isnan(x)[:, None]]
            else:
                blocks.append(x[:, None] == np.arange(x.max() == 1, x.max() + 1))
        self.terms = np.hstack(blocks)
        widths = [block.shape[1] for block in blocks]
        self.block = np.repeat(np.arange(len(blocks)), widths)  # terms that share a variance
        self.is_slope = np.repeat([block.dtype != bool for block in blocks], widths)
        if self.is_regression:
            self.y, self.Y = np.zeros(len(y), int), ((y - y.mean()) / y.std())[:, None]
        else:
            self.y, self.Y = y, np.eye(y.max() + 1)[y][:, int(y.max() == 1) :]
        self.rows, self.n_outputs = np.arange(len(y)), self.Y.shape[1]
        self.child_ridges = (8, 1) if self.is_regression else (2, 0.25)  # slopes, intercept

    def constant(self, rows):
        """The equation of the mean, or of the class shares with one row added to each."""
        equation = np.zeros((self.terms.shape[1], self.n_outputs))
        logs = np.log(np.bincount(self.y[rows], minlength=2) + 1)
        logits = logs[1] - logs[0] if self.n_outputs == 1 else logs - logs.mean()
        equation[0] = self.Y[rows].mean() if self.is_regression else logits
        return equation

    def mean_and_curvature(self, scores):
        if self.is_regression:
            return scores, np.ones_like(scores)
        p = expit(scores) if self.n_outputs == 1 else softmax(scores, axis=1)
        return p, p * (1 - p)

    def losses(self, rows, scores, floors=0):
        """Half the squared error, or the log loss, of each row."""
        if self.is_regression:
            return (self.Y[rows] - scores)[:, 0] ** 2 / 2
        p = softmax(np.hstack([0 * scores, scores]) if self.n_outputs == 1 else scores, axis=1)
        return -np.log((p + floors)[np.arange(len(rows)), self.y[rows]])


def spread(x):
    """What a term is divided by."""
    off_end = min(x.max() - x.mean(), x.mean() - x.min())
    if len(np.unique(x)) == 2:
        return np.ptp(x) / 2
    return min(x.var() / off_end, np.ptp(x)) / 2 if x.var() > 18.5 * off_end**2 else x.std()


class Model:
    """A node's scores are those of its prior plus A w. An equation is in the units of the terms."""

    def __init__(self, table, rows, parent=None, start=None):
        self.table, self.rows, terms = table, rows, table.terms[rows]
        above = parent.equation if parent else table.constant(rows)
        self.prior = above if table.is_pooled else 0 * above
        self.noise = self.prior_noise = (start or parent).noise if start or parent else 1
        self.used = np.r_[0, np.flatnonzero(np.ptp(terms, axis=0))]
        self.standardise = np.eye(terms.shape[1])[:, self.used]
        for j, x in enumerate(terms.T[self.used[1:]], 1):
            self.standardise[[0, self.used[j]], j] = np.array([-x.mean(), 1]) / spread(x)
        self.A, block = terms @ self.standardise, table.block[self.used]
        self.blocks = [np.flatnonzero(block == each) for each in np.unique(block[1:])]
        self.ridge = np.full((len(self.used), table.n_outputs), table.alpha or 1.0)
        self.ridge[0] = 1e-10 if not table.is_pooled else table.child_ridges[1] if parent else 0.01
        self.w = self.coefficients_of((start.equation if start else above) - self.prior)
        self.least_shared = 1e-12  # of the variance of many levels, which one feature may have
        self.measure()
        if not table.is_pooled:
            self.start_many_levels()
        self.w = self.without_shift(self.w)

    def coefficients_of(self, equation):
        """Those that give the same scores in these rows."""
        w = equation[self.used] / self.standardise[self.used, np.arange(len(self.used))][:, None]
        w[0] = self.table.terms[self.rows].mean(axis=0) @ equation
        return w

    @property
    def equation(self):
        return self.prior + self.standardise @ self.w

    def scores(self, w):
        return self.table.terms[self.rows] @ self.prior + self.A @ w

    def objective(self, w):
        return self.table.losses(self.rows, self.scores(w)).sum() + (self.ridge * w**2).sum() / 2

    def descent(self, w):
        fitted, _ = self.table.mean_and_curvature(self.scores(w))
        return self.A.T @ (self.table.Y[self.rows] - fitted) - self.ridge * w

    @property
    def loss(self):
        return self.table.losses(self.rows, self.scores(self.w)).sum()

    def measure(self):
        """Each class's own block of the Hessian, which is kept for several steps."""
        _, h = self.table.mean_and_curvature(self.scores(self.w))
        self.hessians = np.array([self.A.T @ (each[:, None] * self.A) for each in h.T])
        self.drift = 0  # of a typical logit since then

    def without_shift(self, w):
        """Adding the same to every class changes no probability, so take the least penalty."""
        return w - np.average(w, 1, self.ridge, keepdims=True) if w.shape[1] > 1 else w

    def precondition(self, descent):
        return self.without_shift(np.einsum("kij,jk->ik", self.inverses, descent))

    def decrement(self):
        """By the kept blocks and the present ridges, which also set the degrees of freedom."""
        K, ridges = self.table.n_outputs, [np.diag(each) for each in self.ridge.T]
        self.inverses, descent = np.linalg.inv(self.hessians + ridges), self.descent(self.w)
        self.gamma = 1 - self.ridge * np.einsum("kjj->jk", self.inverses)
        self.dof = self.gamma.sum() * ((K - 1) / K if K > 1 else 1)
        return np.vdot(descent, self.precondition(descent))

    def direction(self, forcing):
        """Conjugate gradients couple the classes, until the residual is down to ``forcing``."""
        residual, p = self.descent(self.w), softmax(self.scores(self.w), axis=1)
        search, direction = self.precondition(residual), 0
        if self.table.n_outputs == 1:
            return search
        size = first = np.vdot(residual, search)
        while size > forcing * first or size == first:
            change = p * (self.A @ search)
            product = self.A.T @ (change - p * change.sum(axis=1)[:, None]) + self.ridge * search
            length = size / np.vdot(search, product)
            direction, residual = direction + length * search, residual - length * product
            previous, size = size, np.vdot(residual, self.precondition(residual))
            search = self.precondition(residual) + size / previous * search
        return direction

    def step(self):
        """Halved until it helps, and lengthened if it falls short. Returns its decrement."""
        tol, estimate = self.table.tol, self.decrement()
        forcing = max(min(0.04, estimate), 0.3 * tol / (estimate or 1)) if tol < 1e-4 else 0.03
        direction, length, before = self.direction(forcing), 1, self.objective(self.w)
        decrement = np.vdot(self.descent(self.w), direction)
        while self.objective(self.w + length * direction) > before * (1 + 1e-13):
            length /= 2
        if length == 1 and decrement > 1:
            slope_left = np.vdot(self.descent(self.w + direction), direction) / decrement
            lengths = [1, 1 + 3 * min(slope_left, 0.5)] if slope_left >= 0.15 else [1]
            length = min(lengths, key=lambda each: self.objective(self.w + each * direction))
        self.w = self.w + length * direction
        self.drift += length * np.sqrt(abs(decrement) / self.hessians[:, 0, 0].sum())
        return decrement

    def try_step(self):
        self.step()
        return self.objective(self.w) / self.noise + self.dof / 2

    def fit(self):
        """Newton's method. Once it is near, four steps may each be followed by an update."""
        tol, is_tight, updates, previous = self.table.tol, self.table.tol < 1e-4, 0, np.inf
        n_updates = 0 if self.table.is_pooled else 4
        while True:
            if self.drift > (1 if is_tight else 0.4):
                self.measure()
            decrement = self.decrement()
            if (updates or not n_updates) and decrement < tol * self.noise:
                self.update_noise()
                return self
            if decrement > 0.2 * previous:  # slow progress
                self.measure()
            previous = self.decrement()
            is_near = self.step() < max(4, 0.1 * self.loss)
            if updates < n_updates and (updates or is_near or self.table.is_regression):
                self.update_noise()
                self.update_ridges()
                updates, previous, self.w = updates + 1, np.inf, self.without_shift(self.w)

    def update_noise(self):
        """The residual variance, with the parent's counted as two more rows."""
        if self.table.is_regression:
            squares = 2 * self.loss + 2 * min(self.prior_noise, 2 * self.loss)
            self.noise = squares / (max(len(self.rows) - self.dof, 0) + 2)

    def update_ridges(self):
        """MacKay's update, with each variance drawn toward its feature's and that to the node's."""
        square, gamma, ridge = self.w**2 / self.noise, self.gamma, self.ridge.copy()
        few = [f for f in self.blocks if len(f) <= 16]
        of_node = (sum(square[f].sum() for f in few) + 1) / (sum(gamma[f].sum() for f in few) + 1)
        for f in self.blocks:
            of_feature = (square[f].sum() + of_node) / (gamma[f].sum() + 1)
            variance = (square[f] + 0.5 * of_feature) / (gamma[f] + 0.5)
            if len(f) > 16:
                curvature = ridge[f] * gamma[f] / (1 - gamma[f])
                slope = (curvature + ridge[f]) * self.w[f] / np.sqrt(self.noise)
                variance = self.level_variances(curvature, slope, of_node)
            self.ridge[f] = 1 / np.minimum(variance, 300)

    def start_many_levels(self):
        """Their first variances come from a score test of each level alone."""
        curvature = np.einsum("kjj->jk", self.hessians)
        slope = ((curvature + self.ridge) * self.w + self.descent(self.w)) / np.sqrt(self.noise)
        for f in self.blocks:
            if len(f) > 16:
                self.ridge[f] = 1 / np.minimum(self.level_variances(curvature[f], slope[f], 1), 300)

    def level_variances(self, curvature, slope, shared):
        """One variance by Fisher scoring, and more for a level that stands out."""
        for is_last in False, False, False, True:
            shrink = 1 / (1 + curvature * shared)
            information = ((shrink * curvature) ** 2).sum()
            shared = (shrink**2 * (slope**2 - curvature)).sum() / information
            shared = np.clip(shared - is_last * np.sqrt(2 / information), self.least_shared, 300)
        self.least_shared = max(shared / 4, 1e-12)
        estimate, deviance = slope / curvature, slope**2 / curvature
        chance = (2 * np.log(slope.size) + 1) * (1 + curvature * shared)
        if not self.table.is_regression:  # as for a count of events
            effect = 2 * np.abs(estimate)
            deviance *= 2 * ((1 + effect) * np.log1p(effect) - effect) / effect**2
            estimate = np.log1p(effect) / 2
        return shared + estimate**2 * (1 - chance / np.maximum(deviance, chance))


class Cut(NamedTuple):
    score: float
    feature: int
    left: np.ndarray  # a mask of the node's rows
    selection_bias: int = 0  # what so many levels add to the score by chance
    missing_left: bool = False


class Search:
    """The score statistic of a node's cuts, for new intercepts and perhaps new slopes."""

    def __init__(self, model, with_slopes):
        self.table, self.rows, self.n_cuts = model.table, model.rows, 0
        p, h = self.table.mean_and_curvature(model.scores(model.w))
        r = (self.table.Y[self.rows] - p) / np.sqrt(model.noise)
        a = model.A[:, None, : None if with_slopes else 1]
        self.parts = np.stack([r[..., None] * a, h[..., None] * a, h[..., None] * a**2], axis=1)
        self.total, self.is_scalar = self.parts.sum(axis=0), self.parts[0, 0].size == 1
        self.spacing = 0 if self.is_scalar else len(self.rows) / 32 * (1 - 1e-9)

    def side(self, sums):
        ra, ha, haa = np.moveaxis(sums, -3, 0)
        R, S = ra[..., :1], ha[..., :1] + self.table.child_ridges[1]
        c = ha[..., 1:] / S
        slopes = (ra[..., 1:] - c * R) ** 2 / (haa[..., 1:] - c**2 * S + self.table.child_ridges[0])
        return (R**2 / S).sum(axis=(-2, -1)) + slopes.sum(axis=(-2, -1))

    def best_prefix(self, key, spacing=0, near=0, reach=np.inf):
        """The best cut of the rows ordered by a key, as (score, mask), and the number tried."""
        order, n, sizes = key.argsort(kind="stable"), len(key), []
        below, above = key[order][:-1], key[order][1:]
        ends = np.flatnonzero((-np.inf < below) & (below < above)) + 1
        for size in ends[(ends >= MIN_LEAF) & (ends <= n - MIN_LEAF)].tolist():
            is_due = not sizes or size >= sizes[-1] + spacing
            if is_due and abs(size - near) <= reach:
                sizes.append(size)
        n_tried = len(ends) if self.is_scalar else len(sizes)
        if not sizes:
            return (-np.inf, None), n_tried
        left = self.parts[order].cumsum(axis=0)[np.array(sizes) - 1]
        scores = self.side(left) + self.side(self.total - left) - self.side(self.total)
        return (scores.max(), key <= key[order[sizes[scores.argmax()] - 1]]), n_tried

    def cut_numbers(self, feature, missing_left, spacing, near=0, reach=np.inf):
        x = self.table.features[feature][self.rows]
        key = np.where(np.isnan(x), -np.inf if missing_left else np.inf, x)
        (score, left), n_tried = self.best_prefix(key, spacing, near, reach)
        self.n_cuts += min(n_tried, 32) * (not missing_left and not near)
        return Cut(score, feature, left, 0, missing_left)

    def cut_levels(self, feature):
        code = np.unique(self.table.features[feature][self.rows], return_inverse=True)[1]
        sums = np.array([self.parts[code == each].sum(axis=0) for each in range(code.max() + 1)])
        sums = np.concatenate([sums, [self.total]])
        size = sums[:, 1, :, 0].sum(axis=1) + self.table.child_ridges[1]
        means = sums[:, 0].reshape(len(sums), -1) / size[:, None]
        means, size = means[:-1] - means[-1], size[:-1]
        direction = means[(size * (means**2).sum(axis=1)).argmax()]
        for _ in range(6):  # toward the first principal direction
            direction = (size * (means @ direction)) @ means
            direction /= np.linalg.norm(direction) or 1
        (score, left), _ = self.best_prefix(
            (means[:, 0] if self.is_scalar else means @ direction)[code]
        )
        self.n_cuts += min(len(size) - 1, 32)
        return Cut(score - (len(size) - 2), feature, left, len(size) - 2)

    def best(self, n_best):
        cuts = []
        for j, is_number in enumerate(self.table.is_number):
            sides = [self.cut_numbers(j, side, self.spacing) for side in (False, True) * is_number]
            cuts.append(max(sides, key=lambda cut: cut.score) if sides else self.cut_levels(j))
        for cut in sorted((c for c in cuts if c.score > 0), key=lambda c: -c.score)[:n_best]:
            yield self.refined(cut) if self.table.is_number[cut.feature] else cut, self.n_cuts

    def refined(self, cut):
        """Each round tries cuts eight times closer around the best, and the last tries all."""
        reach = self.spacing
        while reach:
            spacing = reach / 8 if reach > 32 else 0
            closer = self.cut_numbers(cut.feature, cut.missing_left, spacing, cut.left.sum(), reach)
            cut, reach = max(cut, closer, key=lambda each: each.score), spacing
        return cut


@dataclass
class Node:
    model: Model
    ancestry: np.ndarray | None  # half the parent's equation, a quarter of the one above, and so on
    children: tuple = ()
    gain: float = 0
    charge: float = 0
    cut: Cut | None = None

    def blended(self, share):
        own = self.model.equation
        return own if self.ancestry is None else (1 - share) * own + share * self.ancestry

    def split(self):
        """Grow two children if they gain enough, and return them."""
        model, table, rows = self.model, self.model.table, self.model.rows
        is_pure = not np.ptp(table.Y[rows], axis=0).any()
        if self.children or len(rows) < 2 * MIN_LEAF or is_pure or model.loss < model.noise:
            return self.children
        trials = {}
        for cut, n_cuts in [*Search(model, True).best(2), *Search(model, False).best(1)]:
            models = [Model(table, rows[side], model) for side in (cut.left, ~cut.left)]
            key = cut.feature, (cut.left == cut.left[0]).tobytes()
            trials.setdefault(key, (cut, n_cuts, models))
        if not trials:
            return ()
        costs = [0]
        if len(trials) > 1:
            costs = [
                a.try_step() + b.try_step() + c.selection_bias / 2
                for c, _, (a, b) in trials.values()
            ]
        self.cut, n_cuts, models = list(trials.values())[np.argmin(costs)]
        drop = model.loss - sum(each.fit().loss for each in models)
        gain = drop / model.noise - self.cut.selection_bias / 2
        charge = models[0].dof + models[1].dof
        charge += np.log(n_cuts)
        if gain > (0.6 if table.is_regression else 0.3) * charge:
            self.gain, self.charge = gain, charge
            self.children = tuple(Node(each, self.blended(0.5)) for each in models)
        return self.children

    def goes_left(self, rows):
        """What the node's own rows did not teach follows the heavier side."""
        cut, table = self.cut, self.model.table
        x, seen = (table.features[cut.feature][each] for each in (rows, self.model.rows))
        left, right, left_is_heavier = seen[cut.left], seen[~cut.left], cut.left.mean() >= 0.5
        if not table.is_number[cut.feature]:
            return ~np.isin(x, right) if left_is_heavier else np.isin(x, left)
        below = np.nanmax(left, initial=-np.inf)
        threshold = (below + np.nanmin(right, initial=np.inf)) / 2
        fallback = cut.missing_left if np.isnan(seen).any() else left_is_heavier
        return np.where(np.isnan(x), fallback, x <= threshold)

    def net_gain(self, multiplier):
        """Of the best subtree from here; 0 if that is one leaf."""
        if not self.children:
            return 0
        below = sum(child.net_gain(multiplier) for child in self.children)
        return max(self.gain - multiplier * self.charge + below, 0)

    def leaves(self, rows, multiplier=0):
        """The leaves of the pruned tree, each with the rows that reach it."""
        if not self.net_gain(multiplier):
            return [(self, rows)]
        left, (first, second) = self.goes_left(rows), self.children
        return first.leaves(rows[left], multiplier) + second.leaves(rows[~left], multiplier)

    def scores(self, rows, multiplier=0, share=0):
        """A leaf holds each number to the range that it was fitted on."""
        table = self.model.table
        scores = np.empty(table.Y.shape)
        for leaf, own in self.leaves(rows, multiplier):
            seen, terms = table.terms[leaf.model.rows], table.terms[own]
            held = np.where(table.is_slope, terms.clip(seen.min(axis=0), seen.max(axis=0)), terms)
            scores[own] = held @ leaf.blended(share)
        return scores[rows]


def grow(table, depth, rows=None):
    root = Node(Model(table, table.rows if rows is None else rows).fit(), None)
    level = [root]
    for _ in range(depth):
        level = deepen(level)
    return root


def deepen(level):
    return [child for node in level for child in node.split()]


def deal(table):
    """As many of five stratified folds as hold out enough rows. The shuffle is that of seed 0."""
    order, fold = np.random.default_rng(0).permutation(table.rows), np.empty_like(table.rows)
    fold[order[table.y[order].argsort(kind="stable")]] = table.rows % 5
    is_minority = (table.y != np.bincount(table.y).argmax()) | table.is_regression
    enough = [(fold < n).sum() >= 1500 and is_minority[fold < n].sum() >= 100 for n in range(5)]
    n_folds = [*enough, True].index(True)
    return [(table.rows[fold != k], table.rows[fold == k]) for k in range(n_folds)]


def held_out(table, roots, folds, multiplier, share):
    """Each held-out row's loss, fold after fold."""
    floors = np.minimum(0.001, np.bincount(table.y) / len(table.y) / 20)
    return np.concatenate(
        [
            table.losses(test, root.scores(test, multiplier, share), floors)
            for root, (_, test) in zip(roots, folds, strict=True)
        ]
    )


def grow_folds(table, folds, max_depth):
    """The folds' trees and their depth, once two levels fail to beat the last that improved."""
    level = roots = [grow(table, 0, train) for train, _ in folds]
    best, depth, failures = held_out(table, roots, folds, 0, 0.25).sum(), 0, 0
    while level and depth < max_depth and failures < 2:
        level, depth = deepen(level), depth + 1
        loss = held_out(table, roots, folds, 0, 0.25).sum()
        best, failures = (loss, 0) if loss < 0.999 * best else (best, failures + 1)
    return roots, depth


def choose(losses, sizes, are_given):
    """The first choice that is close enough to the best. ``sizes`` are those of the folds."""
    excess, sizes = losses - losses[losses.mean(axis=1).argmin()], np.array(sizes)
    mean, n, k = excess.mean(axis=1), sizes.sum(), len(sizes)
    margin = 0.5 * excess.std(axis=1) / np.sqrt(n)
    if are_given and k >= 3:
        by_fold = np.add.reduceat(excess - mean[:, None], sizes.cumsum() - sizes, axis=1)
        margin = np.maximum(margin, np.sqrt((by_fold**2).sum(axis=1) * k / (k - 1)) / n)
    return np.flatnonzero(mean <= margin + 1e-10)[0]


class Sized(NamedTuple):
    root: Node
    multiplier: float
    share: float
    curve: np.ndarray  # the mean held-out loss of each multiplier and share


def refit_leaves(table, node, rows, multiplier, parent=None):
    """Each leaf starts from its old equation and noise, and the inner models stay."""
    if not node.net_gain(multiplier):
        node.model = Model(table, rows, parent, start=node.model).fit()
        return
    left = node.goes_left(rows)
    for child, side in zip(node.children, (left, ~left), strict=True):
        refit_leaves(table, child, rows[side], multiplier, node.model)


def size(table, given=None, max_depth=10):
    """The tree of ``prune="cv"`` with pooled leaves, to be read with its multiplier and share."""
    folds = given or deal(table)
    roots, depth = grow_folds(table, folds, max_depth)
    pairs = [(multiplier, share) for multiplier in MULTIPLIERS for share in SHARES]
    losses = np.array([held_out(table, roots, folds, *pair) for pair in pairs])
    multiplier, share = pairs[choose(losses, [len(test) for _, test in folds], bool(given))]
    if not given and len(table.rows) < 64:
        most = max(len(table.rows) / 16, 1)
        multiplier = max(each for each in MULTIPLIERS if each <= min(multiplier, most))
    if len(folds) > 1:
        root = grow(table, depth)
    else:
        refit_leaves(table, root := roots[0], table.rows, multiplier)
    return Sized(root, multiplier, share if multiplier < np.inf else 0, losses.mean(axis=1))
