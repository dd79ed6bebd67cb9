"""Fits the linear model of one node by itself: a leaf, or the plane of an oblique split.

The steps are those of `Newton`, and `Priors` learns the ridges, as in the joint model. The loss is
summed over a `NodeDesign`, which keeps the node's standardised terms between passes.
"""

cimport cython
from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memset

from lrtc._joint.solver cimport BASE, FIXED, Coefficient, Newton, Priors, Term, Unknowns
from lrtc._native.runtime cimport doubles_of, fill, optional_doubles
from lrtc._nodes.linear_model cimport (
    BlockHessian, NodeDesign, ModelArrays, NodeLoss, NodeModel, Rows, add_to, copy_of, equation_of,
)
from lrtc._simd.table cimport SOFTMAX, SQUARED, TWEEDIE, Kernels, Scatter, best_kernels, intp
from lrtc._splitter cimport Split

from lrtc._config import method, tuning
from lrtc._native.team import map_calls
from lrtc._splitter import split_rows

cdef const Kernels* simd = best_kernels()


cdef intp N_UPDATES = method.N_UPDATES
cdef intp MANY_LEVELS = method.MANY_LEVELS
cdef intp MANY_TERMS = method.MANY_TERMS
cdef double FORCING = tuning.FORCING, ROUGH_DRIFT, TIGHT_DRIFT
ROUGH_DRIFT, TIGHT_DRIFT = tuning.NODE_DRIFTS
# If a step leaves more than this share of the decrement, the Hessian is summed again.
cdef double SLOW_PROGRESS = 0.2
cdef intp MOST_PRODUCTS = tuning.MOST_PRODUCTS
cdef double NEAR_DECREMENT = tuning.NEAR_DECREMENT
cdef double NEAR_SHARE = tuning.NEAR_SHARE
cdef double LEAST_SHARE = 1e-15  # a class's least share, so that its logit is finite
cdef double LEAST_NOISE = 1e-12  # the least noise variance, for a target with variance 1
# A tight fit solves for each step more exactly as it nears the optimum, and so converges fast.
cdef double MOST_TIGHT_FORCING = 0.04
cdef intp MOST_TIGHT_PRODUCTS = 200


cdef inline intp n_many_slopes(NodeDesign design) noexcept nogil:
    """Return the number of slopes if they are so many that they share one ridge, or else 0."""
    return design.table.n_slopes if design.table.n_slopes > MANY_TERMS else 0


@cython.final
cdef class NodeSettings:
    """Says how a node is penalised, and when its fit stops.

    A `constant` node has only an intercept, from class weights plus the Laplace count `smoothing`.
    A `pooled` node is shrunk toward its parent's model, or toward the constant if it is the root.
    `adaptive` learns the ridges from the rows, starting at `ridge`, and puts `lasso` in standard
    errors. `signs` has -1, 1, 0 (free) or NaN (held at zero) for each term.

    The fit stops at a Newton decrement under `tol`, or after `max_iter` steps. `is_single` holds
    the design in single precision.
    """

    cdef bint constant, pooled, adaptive, is_tight, is_single
    cdef double ridge, intercept_ridge, lasso, smoothing, tol
    cdef intp max_iter
    cdef object sign_array
    cdef const double* signs

    def __init__(self, *, constant=False, pooled=False, adaptive=False, ridge=1.0,
                 intercept_ridge=0.0, lasso=0.0, signs=None, smoothing=1.0, tol=1e-10,
                 max_iter=100, is_single=False):
        self.constant = constant
        self.pooled = pooled
        self.adaptive = adaptive
        self.ridge, self.intercept_ridge = max(ridge, 1e-10), max(intercept_ridge, 1e-10)
        self.lasso = lasso
        self.smoothing = smoothing
        self.tol = tol
        self.max_iter = max_iter
        self.sign_array = signs
        self.signs = optional_doubles(signs)
        self.is_tight = tol < 1e-4
        self.is_single = is_single


@cython.final
cdef class NodeSolver(Newton):
    """Fits the rows of `design`, starting from `start` or else from the `parent`'s model.

    It minimises loss + sum(precision (w - mean)^2) / 2, plus any lasso. Coefficients are laid out
    by output, then by column of the design. The ridges weigh against the plain loss, so a
    regression's `noise` variance is kept apart, and `dispersion` stays 1. No rows are read until
    `fit` or `try_step`, which work without the GIL.
    """

    cdef NodeDesign design
    cdef NodeSettings settings
    cdef NodeModel parent
    cdef NodeLoss likelihood
    cdef BlockHessian hessian
    cdef Priors priors
    cdef Unknowns unknowns
    cdef ModelArrays above, start
    cdef bint is_constant, has_begun, needs_factor
    cdef double noise, dof, drift
    cdef double* factored  # each coefficient's precision plus its damping
    cdef double* freedom  # each coefficient's share of a degree of freedom
    # Each coefficient's weight in `_remove_shift`; NULL unless the loss is a softmax without a
    # lasso or signs.
    cdef double* shares

    def __init__(self, NodeDesign design, NodeSettings settings, NodeModel parent=None,
                 NodeModel start=None):
        self.design = design
        self.settings = settings
        self.parent = parent
        self.above = equation_of(parent)
        self.start = self.above if start is None else equation_of(start)
        self.keep(start)
        self.noise = self.start.dispersion
        self.likelihood = NodeLoss.__new__(NodeLoss)
        self.hessian = BlockHessian.__new__(BlockHessian)
        self.likelihood.design = self.hessian.design = design
        self.hessian.likelihood = self.likelihood
        self.likelihood.host = self.hessian.host = <void*>self
        if settings.adaptive:
            most_groups = 1 + design.table.n_terms - n_many_slopes(design)
            self.priors = Priors(1 / settings.ridge, 0, most_groups)

    def fit(self):
        """Fit to the tolerance, and return the `NodeModel`."""
        with nogil:
            self._begin()
            if not self.is_constant:
                self._iterate()
                self._count_freedom()
            self._update_noise()
        return self._export()

    cdef double try_step(self) except? -1 nogil:
        """Take one step, to judge a split. Return loss + penalty + dof / 2, in nats."""
        self._begin()
        if self.is_constant:
            return self.loss / self.noise + self.dof / 2
        self.record()
        self.estimate_decrement()
        self._step()
        self._count_freedom()
        return self.objective(self.values) / self.noise + self.dof / 2

    cdef int _begin(self) except -1 nogil:
        """Read the rows, set the penalty and the start, and make the first pass. Runs only once.

        A class without rows gets no output. The exception is a pooled node whose parent has the
        class, since the node must lower the logit that it inherits.
        """
        cdef intp n_classes = self.design.targets.n_classes
        cdef bint pooled = self.settings.pooled
        if self.has_begun:
            return 0
        self.has_begun = True
        self.design.read()
        self.is_constant = self.settings.constant or n_classes == 1 or (
            n_classes > 0 and self.design.n_present < 2 and not pooled
        )
        if self.design.targets.loss == TWEEDIE and not (pooled and self.above.coef):
            self.is_constant |= self.design.present[1] == 0  # no finite equation fits only zeros
        self.design.choose_outputs(self.is_constant or pooled and not self.above.coef,
                                   self.above.present if pooled else NULL, not pooled)
        self.design.build(self.settings.is_single)
        self.likelihood.prepare()
        self.allocate(self.likelihood.size, self.settings.lasso > 0 or self.settings.signs != NULL)
        cdef bint starts_flat = self.is_constant or not self.start.coef
        self._load(NULL if starts_flat else &self.start, self.values)
        if self.is_constant:
            self.dof = max(self.design.n_present - 1, 1)
            self.converged = True
            return self.evaluate(self.values, False)

        self.hessian.prepare(self.settings.is_tight)
        self.is_quadratic = self.design.loss == SQUARED
        self.is_exact = self.hessian.is_exact
        self.rounding = 1e-6 if self.settings.is_single else 1e-13
        self.factored, self.freedom = self.doubles(self.n), self.doubles(self.n)
        if self.design.loss == SOFTMAX and not self.cost_up:
            self.shares = self.doubles(self.n + self.design.n_columns)
        self._load(&self.above if self.above.coef and pooled else NULL, self.mean)
        self._set_penalty()
        self.evaluate(self.values, False)
        self._measure_hessian(starts_flat)
        if self.settings.adaptive:
            self._list_unknowns()
            self._learn_ridges(True)
        self._note_new_ridges()
        return 0

    cdef void _load(self, const ModelArrays* equation, double* coef) noexcept nogil:
        """Write an equation, or else the best constant, as coefficients of the design."""
        cdef intp k
        if not equation:
            self._load_constant(coef)
            return
        for k in range(self.design.n_outputs):
            add_to(equation, self.design, self.design.output(k), 1,
                   coef + k * self.design.n_columns)
        if self.design.reference >= 0:
            add_to(equation, self.design, self.design.reference, -1, coef)

    cdef void _load_constant(self, double* coef) noexcept nogil:
        """Write the best constant: the mean, its logarithm, or the logits of the class shares.

        The shares are smoothed, and with several outputs their logits sum to zero. Rates that are
        all 0 get half an event's worth of rows at the table's mean rate, which is 1.
        """
        cdef intp n = self.design.n_outputs
        cdef intp p = self.design.n_columns
        cdef intp k
        cdef double base = 0
        if self.design.loss == SQUARED:
            coef[0] = self.design.present[1] / self.design.present[0]
        elif self.design.loss == TWEEDIE:
            base = 0 if self.design.present[1] else 0.5
            coef[0] = log((self.design.present[1] + base) / (self.design.present[0] + base))
        elif self.design.targets.n_classes > 1:
            for k in range(n):
                coef[k * p] = log(self._smoothed(<intp>self.design.classes[k]))
                base += coef[k * p] / n
            if n == 1:
                base = log(self._smoothed(max(self.design.reference, 0)))
            for k in range(n):
                coef[k * p] -= base

    cdef double _smoothed(self, intp label) noexcept nogil:
        """Return a class's weight plus its Laplace count. A class weight under 1 lowers both."""
        cdef const double* cost = self.design.targets.class_weight
        cdef double extra = self.settings.smoothing * (min(cost[label], 1) if cost else 1)
        return self.design.present[label] + max(extra, LEAST_SHARE * self.design.total_count)

    cdef void _set_penalty(self) noexcept nogil:
        """Set each coefficient's ridge, and its lasso cost for moving up and for moving down.

        A direction that the term's sign forbids has an infinite cost.
        """
        cdef const double* signs = self.settings.signs
        cdef double lasso = self.settings.lasso, sign
        cdef intp j, k, p = self.design.n_columns
        fill(self.precision, self.n, self.settings.ridge)
        for k from 0 <= k < self.n by p:
            self.precision[k] = self.settings.intercept_ridge
            for j in range(1, p if self.cost_up else 0):
                sign = signs[self.design.term[j]] if signs else 0
                self.cost_up[k + j] = lasso if sign >= 0 else INFINITY
                self.cost_down[k + j] = lasso if sign <= 0 else INFINITY

    cdef void _note_new_ridges(self) noexcept nogil:
        """Mark the factor as stale, and shift a softmax's coefficients to the least penalty.

        Adding the same amount to all classes' logits changes no probability, so only the ridges
        decide that amount.
        """
        cdef intp j, k, p = self.design.n_columns
        cdef double* total = self.scratch
        cdef double* values = self.values
        self.needs_factor = True
        if not self.shares:
            return
        fill(total, p, 0)
        for k from 0 <= k < self.n by p:
            for j in range(p):
                total[j] += self.precision[k + j]
        for k from 0 <= k < self.n by p:
            for j in range(p):
                self.shares[k + j] = self.precision[k + j] / total[j]
                values[k + j] -= self.mean[k + j]
        self._remove_shift(values)
        for j in range(self.n):
            values[j] += self.mean[j]

    cdef void _remove_shift(self, double* change) noexcept nogil:
        """Take from each column's coefficients their mean over classes, weighted by the ridges."""
        cdef intp j, k, p = self.design.n_columns
        cdef double* shift = self.shares + self.n
        fill(shift, p, 0)
        for k in range(self.design.n_outputs):
            for j in range(p):
                shift[j] += self.shares[k * p + j] * change[k * p + j]
        for k in range(self.design.n_outputs):
            for j in range(p):
                change[k * p + j] -= shift[j]

    cdef int sum_rows(self, const double* values, bint with_hessian) except -1 nogil:
        """Compute the loss and the gradient at `values`. `_measure_hessian` sums the Hessian."""
        self.loss = self.likelihood.evaluate(values, self.gradient)
        return 0

    cdef int multiply(self, const double* direction, double* product) except -1 nogil:
        """Write the loss's Hessian times `direction`, from the rows unless it is stored exactly."""
        if not self.is_exact:
            return self.likelihood.multiply(direction, product)
        self.hessian.multiply(direction, product)
        return 0

    cdef int factorise(self) except -1 nogil:
        """Factor the Hessian plus the ridges, unless the last factor is still valid."""
        cdef intp j
        cdef double least = 0
        if not (self.needs_factor or self.cost_up):
            return 0
        if self.cost_up:
            # A pure lasso has flat directions; damping that fades with the gradient bounds steps.
            least = min(1e-9 + 0.1 * self.find_descent() / sqrt(self.n), 1.0)
        for j in range(self.n):
            self.factored[j] = max(self.precision[j], least)
            self.damping[j] = self.factored[j] - self.precision[j]
        self.needs_factor = False
        return self.hessian.factorise(self.factored, self.is_held if self.cost_up else NULL)

    cdef void solve(self, const double* right, double* out) noexcept nogil:
        """Apply the inverse of the factored Hessian to `right`, and write the result to `out`."""
        self.hessian.solve(right, out)
        if self.shares:
            self._remove_shift(out)

    cdef int _iterate(self) except -1 nogil:
        """Take Newton steps until the decrement is small.

        If the fit is adaptive, up to `N_UPDATES` steps near the optimum also update the ridges.
        """
        cdef double decrement, previous = INFINITY
        cdef intp n_updates = 0, most_updates = N_UPDATES * self.settings.adaptive
        while True:
            self.record()
            if self.drift > (TIGHT_DRIFT if self.settings.is_tight else ROUGH_DRIFT):
                self._measure_hessian(False)
            self.estimate_decrement()
            self.converged = self.estimate < self._tol() and n_updates >= min(most_updates, 1)
            if self.converged or self.n_records > self.settings.max_iter:
                return 0
            if self.drift and self.estimate > SLOW_PROGRESS * previous:
                self._measure_hessian(False)
                self.estimate_decrement()
            previous = self.estimate
            decrement = self._step()
            if n_updates < most_updates and (
                n_updates or self.is_quadratic
                or decrement < max(NEAR_DECREMENT, NEAR_SHARE * self.loss)
            ):
                self._count_freedom()
                self._update_noise()
                self._learn_ridges(False)
                self._note_new_ridges()
                n_updates = n_updates + 1
                previous = INFINITY

    cdef int _measure_hessian(self, bint is_flat) except -1 nogil:
        """Sum the Hessian at the last point evaluated. It is reused until the scores drift."""
        self.total_curvature = self.hessian.measure(is_flat)
        self.drift = 0
        self.needs_factor = True
        return 0

    cdef double _tol(self) noexcept nogil:
        """Return the decrement at which the fit stops, in the units of the plain loss."""
        cdef double rounding = 1e-12 * self.design.total_count * self.settings.is_single
        return self.settings.tol * self.noise + rounding

    cdef double _step(self) except? -1 nogil:
        """Find a step, no more exactly than the tolerance needs, and take it.

        Returns its decrement.
        """
        cdef double decrement, forcing, length
        if self.settings.is_tight:
            forcing = max(min(MOST_TIGHT_FORCING, self.estimate), 0.3 * self._tol() / self.estimate)
            self.find_step(forcing, MOST_TIGHT_PRODUCTS)
        else:
            self.find_step(FORCING, MOST_PRODUCTS)
        decrement = simd.dot(self.descent, self.step, self.n)
        if not self.settings.is_tight and self.step_without_rows():
            return decrement
        length = self.search_line(self.objective(self.values), False)
        if length == 1:
            length = self.extend_step(decrement)
        self.drift += length * self.typical_move(decrement)
        return decrement

    cdef void _count_freedom(self) noexcept nogil:
        """Compute each coefficient's share of a degree of freedom, and their total `dof`."""
        cdef intp j, n_outputs = self.design.n_outputs
        self.hessian.freedom(self.factored, self.freedom)
        self.dof = 0
        for j in range(self.n):
            self.dof += self.freedom[j]
        if n_outputs > 1:  # each class's block overlooks that only differences matter
            self.dof *= (n_outputs - 1.0) / n_outputs

    cdef void _update_noise(self) noexcept nogil:
        """Estimate a regression's dispersion, as (squares + 2 v) / (n - dof + 2).

        v is the dispersion of the starting model, at most `squares`, and counts as two more rows.
        """
        cdef Scatter own = self.likelihood.scatter
        if self.design.loss == SQUARED:
            own = Scatter(2 * self.loss, self.design.total_count)
        cdef double squares = own.squares + 2 * min(self.start.dispersion, own.squares)
        if not self.design.targets.n_classes:
            self.noise = max(squares / (max(own.n_rows - self.dof, 0) + 2), LEAST_NOISE)

    cdef int _list_unknowns(self) except -1 nogil:
        """Describe the coefficients to the priors.

        A feature's slopes are a group, and so are its indicators. Very many slopes are one group.
        """
        cdef intp j, k, end, first = 1, n_groups = 1, p = self.design.n_columns
        cdef Term* terms = <Term*>memset(self.take(p * sizeof(Term)), 0, p * sizeof(Term))
        cdef Coefficient* own = <Coefficient*>self.zeros(self.n * sizeof(Coefficient) // 8)
        while first < p:
            end = self.design.end_of_feature(first)
            for j in range(first, end):
                terms[j].column = j if self.design.term[j] < self.design.table.n_dense else -1
                if self.design.term[first] < n_many_slopes(self.design):
                    terms[j].is_one_of_many = True
                else:
                    terms[j].group = n_groups
                    terms[j].is_one_of_many = end - first > MANY_LEVELS
            n_groups += terms[first].group > 0
            first = end
        self.unknowns = Unknowns(self.n, <Coefficient**>self.doubles(self.n), terms,
                                 self.is_quadratic)
        for k from 0 <= k < self.n by p:
            for j in range(p):
                own[k + j].term = j
                own[k + j].role = BASE if j else FIXED
                own[k + j].scale = 0.5
                own[k + j].slab = 1 / self.precision[k + j]
                self.unknowns.coefficient[k + j] = own + k + j
        return 0

    cdef void _learn_ridges(self, bint is_start) noexcept nogil:
        """Let the priors set each ridge, from the coefficient's curvature and slope.

        At the start, only many terms get theirs, by a score test of each one alone: under the
        usual ridge they would fit anything. All is in units of the noise.
        """
        cdef intp j, k, p = self.design.n_columns
        cdef double change, freedom, cost, over_deviation = 1 / sqrt(self.noise)
        cdef Coefficient* own
        if is_start:
            self.hessian.read_diagonal(self.freedom)
        for j in range(self.n):
            own = self.unknowns.coefficient[j]
            change = self.values[j] - self.mean[j]
            if is_start:
                own.curvature = self.freedom[j]
                own.slope = (own.curvature * change - self.gradient[j]) * over_deviation
            else:
                freedom = min(self.freedom[j], 1 - 1e-12)
                own.curvature = self.precision[j] * freedom / (1 - freedom)
                own.slope = (own.curvature + self.precision[j]) * change * over_deviation
        if is_start:
            self.priors.learn_of_many(self.unknowns)
        else:
            self.priors.learn(self.unknowns)
        for j in range(self.n):
            self.precision[j] = 1 / self.unknowns.coefficient[j].slab

        # The lasso is in units of a noise term's gradient, which shrinks as the fit improves.
        for k in range(self.design.n_outputs if self.settings.lasso else 0):
            cost = self.settings.lasso * sqrt(self.hessian.total[k] * self.noise)
            for j in range(k * p + 1, (k + 1) * p):
                self.cost_up[j] = cost if self.cost_up[j] < INFINITY else INFINITY
                self.cost_down[j] = cost if self.cost_down[j] < INFINITY else INFINITY

    cdef NodeModel _export(self):
        """Return the fit as a `NodeModel`, in the units of the terms and for all classes."""
        cdef NodeModel model = NodeModel()
        cdef intp k, n_outputs = self.design.targets.n_outputs
        cdef const double* coef = self.values
        cdef double share = 1 if self.design.reference < 0 else 0.5
        cdef double absent = max(self.settings.smoothing / self.design.total_count, LEAST_SHARE)
        model.start_from(self.design, self.parent if self.settings.pooled else None)
        if n_outputs > 1 and not self.settings.pooled:
            # The other logits sum to zero, so this keeps an absent class under its Laplace share.
            fill(<double*>doubles_of(model.intercept), n_outputs, log(min(absent, 1)))
        for k in range(self.design.n_outputs):
            model.set_from(self.design, self.design.output(k), share,
                           coef + k * self.design.n_columns)
        if self.design.reference >= 0:
            model.set_from(self.design, self.design.reference, -0.5, coef)
        model.present = copy_of(self.design.present, max(self.design.targets.n_classes, 2))
        model.converged = self.converged
        model.loss, model.dof = self.loss, self.dof
        model.dispersion = self.noise
        model.history = self.history or [(model.loss, 0.0)]
        return model


# Compares candidate splits by one Newton step in each one's children.


@cython.final
cdef class Trial:
    """Holds a candidate `split`, with each row's `branch` and each child's rows and solver."""

    cdef readonly Split split
    cdef readonly object branch, parts, solvers
    cdef double cost, work

    def run(self):
        """Take one step in each child, and set `cost`: their total plus the selection bias."""
        cdef NodeSolver left = self.solvers[0], right = self.solvers[1]
        with nogil:
            self.cost = left.try_step() + right.try_step()
        self.cost += self.split.selection_bias


def best_trial(list splits, Rows sample, parent, make_solver):
    """Take one Newton step in the children of each of `splits`, and return the best `Trial`.

    `sample` has the rows to try them on, and `make_solver(rows, parent, boost)` makes a child's
    `NodeSolver`. The lowest cost wins, and ties within rounding go to the first.
    """
    cdef Trial trial, best
    trials = []
    for split in splits:
        trial = Trial.__new__(Trial)
        trial.split = split
        trial.branch = split.route(sample.table.cells, sample.rows)
        trial.parts = split_rows(sample.rows, trial.branch, 2)
        trial.solvers = [make_solver(part, parent, sample.boost) for part in trial.parts]
        trial.work = sample.n_rows * 32.0 * (4 + sample.table.cells.n_columns + sample.n_outputs)
        trials.append(trial)
    map_calls(Trial.run, trials, work_of)
    best = trials[0]
    for trial in trials:
        if trial.cost < best.cost - 1e-9 * trial.cost:
            best = trial
    return best


def work_of(Trial trial):
    return trial.work
