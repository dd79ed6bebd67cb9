"""The node solver: fits one node's linear model. `docs/method.md` has the equations."""

cimport cython
from libc.math cimport INFINITY, log
from libc.string cimport memmove

from lrtc._native.cells cimport doubles_of, new_doubles, optional_doubles
from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport LOGISTIC, SOFTMAX, SQUARED, Loss
from lrtc._solver.residuals cimport Residuals

from lrtc._config import method


cdef double LEAST_SHARE = 1e-15
cdef intp N_UPDATES = method.N_UPDATES
cdef double TOLERABLE_NATS = method.TOLERABLE_NATS, TOLERABLE_SHARE = method.TOLERABLE_SHARE
cdef intp WARM_UPDATES = method.WARM_UPDATES
cdef intp ROUGH_STEPS = method.ROUGH_STEPS, TIGHT_STEPS = method.TIGHT_STEPS
cdef double ROUGH_FORCING = method.ROUGH_FORCING, SLOW_PROGRESS = method.SLOW_PROGRESS
cdef double ROUGH_DRIFT = method.ROUGH_DRIFT, TIGHT_DRIFT = method.TIGHT_DRIFT

cdef enum:
    MAX_RECORDED = 1000


@cython.final
cdef class Settings:
    """`adaptive` lets the evidence move the ridge, and puts `lasso` in standard errors.

    `signs` has -1, 1, 0 (free) or NaN (held at zero) per term. The solver stops at a Newton
    decrement under `tol`. With `least_scores`, each update of the ridges has one: a coefficient
    whose squared z-score is under it is held at its prior.
    """

    def __init__(self, *, constant=False, pooled=False, adaptive=False, ridge=1.0,
                 intercept_ridge=0.0, lasso=0.0, signs=None, smoothing=1.0, tol=1e-10,
                 max_iter=100, least_scores=None):
        self.constant, self.pooled, self.adaptive = constant, pooled, adaptive
        self.ridge, self.intercept_ridge = max(ridge, 1e-10), max(intercept_ridge, 1e-10)
        self.lasso, self.signs, self.smoothing = lasso, signs, smoothing
        self.tol, self.max_iter, self.least_scores = tol, max_iter, least_scores
        self.n_updates = len(least_scores) if least_scores is not None else N_UPDATES * adaptive
        self.is_tight = tol < 1e-4


@cython.final
cdef class Solver(Workspace):
    """Starts from `start`, or else the parent's model, toward which a pooled model is shrunk."""

    def __init__(self, Design design, Settings settings, NodeModel parent=None,
                 NodeModel start=None):
        self.design, self.settings, self.parent = design, settings, parent
        self._count_classes()
        self._choose_outputs()
        self.newton = Newton.__new__(Newton)
        self.newton.prepare(self.objective, settings.lasso > 0 or settings.signs is not None,
                            settings.is_tight)
        self.history = self.doubles(2 * (min(settings.max_iter, MAX_RECORDED) + 2))
        start = parent if start is None else start
        self.starts_flat = start is None or self.is_constant
        if self.starts_flat:
            self._load_constant(self.newton.coef)
        else:
            self._load(start, self.newton.coef)
        if parent is not None and settings.pooled:
            self._load(parent, self.newton.prior)
        else:
            self._load_constant(self.newton.prior)
        self.evidence = Evidence.__new__(Evidence)
        self.evidence.prepare(self.newton, 1 if start is None else start.dispersion)
        self.least_scores = optional_doubles(settings.least_scores)
        if self.least_scores:
            self.selection = Selection.__new__(Selection)
            self.selection.prepare(self.newton, design, settings.least_scores[-1])
        self._set_penalty()
        if parent is None and start is not None and start.ridge is not None:
            self._resume(start)

    cdef int _resume(self, NodeModel start) except -1:
        """Take over the ridges of an earlier selection, so that only its last updates are left."""
        cdef const double* ridge = doubles_of(start.ridge)
        cdef intp j, k, p = self.design.n_columns
        cdef double own
        for k in range(self.objective.n_outputs):
            for j in range(1, p):
                own = ridge[self.objective.output(k) * self.design.table.n_terms
                            + self.design.term[j]]
                self.newton.ridge[k * p + j] = own or self.newton.ridge[k * p + j]
        self.n_skipped = max(self.settings.n_updates - WARM_UPDATES, 0)
        return 0

    cdef int _count_classes(self) except -1:
        """For regression, `present` is the weight and the weighted sum."""
        cdef intp i, n_classes = self.design.targets.n_classes
        cdef intp n = self.design.n_rows
        cdef const double* target = self.design.target
        cdef const double* weight = self.design.weight
        cdef double first = 0, second = 0
        self.present = new_doubles(max(n_classes, 2))
        cdef double* present = <double*>doubles_of(self.present)
        with nogil:
            if n_classes > 2:
                for i in range(n):
                    present[<intp>target[i]] += weight[i]
            else:  # in registers, as rows of one class would wait on each other's additions
                for i in range(n):
                    first += weight[i] * (1 - target[i] if n_classes else 1)
                    second += weight[i] * target[i]
                present[0], present[1] = first, second
            for i in range(n_classes):
                self.n_present += present[i] > 0
        self.is_constant = self.settings.constant or n_classes == 1 or (
            n_classes > 0 and self.n_present < 2 and not self.settings.pooled
        )
        return 0

    cdef int _choose_outputs(self) except -1:
        """Absent classes get no output, except that a pooled node turns down its parent's."""
        cdef intp k, n = 0, n_classes = self.design.targets.n_classes
        cdef const double* present = doubles_of(self.present)
        cdef const double* inherited = present
        self.objective = Objective.__new__(Objective)
        cdef double* classes = self.objective.doubles(n_classes + 1)
        cdef Loss loss = SOFTMAX if n_classes > 2 else LOGISTIC if n_classes else SQUARED
        cdef bint keep_all = self.is_constant or self.settings.pooled and self.parent is None
        if self.settings.pooled and self.parent is not None:
            inherited = doubles_of(self.parent.present)
        for k in range(n_classes):
            classes[n] = k
            n += keep_all or present[k] > 0 or inherited[k] > 0
        if loss == SOFTMAX and n == 1:
            classes[1], n = (classes[0] + 1) % n_classes, 2
        self.reference = -1
        if loss != SOFTMAX:
            classes[0], n = 1, 1
        elif n == 2 and not self.settings.pooled:
            loss, self.reference, classes[0], n = LOGISTIC, <intp>classes[0], classes[1], 1
        self.objective.prepare(self.design, loss, classes, n)
        return 0

    cdef int _load(self, NodeModel model, double* coef) except -1:
        cdef intp k
        for k in range(self.objective.n_outputs):
            model.add_to(self.design, self.objective.output(k), 1, coef + k * self.design.n_columns)
        if self.reference >= 0:
            model.add_to(self.design, self.reference, -1, coef)
        return 0

    cdef int _load_constant(self, double* coef) except -1:
        """The mean, or the logits of the smoothed class shares, summing to zero."""
        cdef const double* present = doubles_of(self.present)
        cdef intp k, n = self.objective.n_outputs, p = self.design.n_columns
        cdef double base = 0
        if self.objective.loss == SQUARED:
            coef[0] = present[1] / present[0]
        elif self.design.targets.n_classes > 1:
            for k in range(n):
                coef[k * p] = log(self._smoothed(<intp>self.objective.classes[k]))
                base += coef[k * p] / n
            if n == 1:
                base = log(self._smoothed(max(self.reference, 0)))
            for k in range(n):
                coef[k * p] -= base
        return 0

    cdef double _smoothed(self, intp label) except -1:
        """A class's weight plus its Laplace count, which a class weight under 1 lowers too."""
        cdef const double* cost = self.design.targets.class_weight
        cdef double extra = self.settings.smoothing * (min(cost[label], 1) if cost else 1)
        return doubles_of(self.present)[label] + max(extra, LEAST_SHARE * self.design.total_count)

    cdef int _set_penalty(self) except -1:
        cdef const double* signs = optional_doubles(self.settings.signs)
        cdef double lasso = self.settings.lasso, sign
        cdef intp j, k, p = self.design.n_columns
        fill(self.newton.ridge, p, self.settings.ridge)
        if self.settings.adaptive:
            self.evidence.tighten_start()
        for k from 0 <= k < self.objective.size by p:
            memmove(self.newton.ridge + k, self.newton.ridge, p * sizeof(double))
            self.newton.ridge[k] = self.settings.intercept_ridge
            if self.newton.held:
                for j in range(1, p):
                    sign = signs[self.design.term[j]] if signs else 0
                    self.newton.cost_up[k + j] = lasso if sign >= 0 else INFINITY
                    self.newton.cost_down[k + j] = lasso if sign <= 0 else INFINITY
        return 0

    cdef int _begin(self) except -1 nogil:
        if self.has_begun:
            return 0
        self.has_begun = True
        if self.is_constant:
            self.newton.loss = self.objective.evaluate(self.newton.coef, NULL)
            self.evidence.dof, self.converged = max(self.n_present - 1, 1), True
            return 0
        self.newton.begin(self.starts_flat)
        if self.settings.adaptive:
            self.evidence.scale_lasso(self.settings.lasso)
        return 0

    def residuals(self):
        """Those of the model as it is, which before any step is the starting one."""
        if not self.has_begun:
            with nogil:
                self.objective.evaluate(self.newton.coef, NULL)
        return Residuals.of(self, self.objective, self.newton.coef, self.evidence.dispersion)

    def try_step(self):
        """Take one Newton step. Returns loss + penalty + dof / 2, in nats."""
        cdef double value
        with nogil:
            self._begin()
            value = self.newton.loss
            if not self.is_constant:
                self._record(self.newton.find_descent())
                self.newton.estimate_decrement()
                self.newton.take_step(self.newton.find_direction(ROUGH_FORCING, ROUGH_STEPS))
                self.evidence.count_freedom()
                value = self.newton.loss + self.newton.penalty(self.newton.coef)
        return value / self.evidence.dispersion + self.evidence.dof / 2

    def solve(self):
        """Fit to the tolerance."""
        with nogil:
            self._begin()
            if not self.is_constant:
                self._iterate()
                self.evidence.count_freedom()
                if self.least_scores:
                    self.selection.settle()
            self.evidence.update_dispersion()
        return self._export()

    cdef void _record(self, double gradient_norm) noexcept nogil:
        cdef double* entry = self.history + 2 * min(self.n_history, MAX_RECORDED)
        entry[0], entry[1] = self.newton.loss + self.newton.penalty(self.newton.coef), gradient_norm
        self.n_history += 1

    cdef int _iterate(self) except -1 nogil:
        cdef double estimate, decrement, previous = INFINITY, tolerable = -INFINITY
        cdef bint is_near
        cdef intp n_updates = self.n_skipped, most_updates = self.settings.n_updates
        cdef intp least_updates = most_updates if self.least_scores else min(most_updates, 1)
        while True:
            estimate = self._survey()
            self.converged = estimate < self._tol() and n_updates >= least_updates
            if self.converged or self.n_history > self.settings.max_iter:
                return 0
            if self.newton.drift > 0 and estimate > SLOW_PROGRESS * previous:
                self.newton.remeasure()
                estimate = self.newton.estimate_decrement()
            decrement, previous = self._aim(estimate), estimate
            if not self.newton.take_step(decrement):
                self.converged = estimate < 1e-9 * self.newton.loss + self._tol()  # just rounding
                return 0
            # Holding a term can throw nearly separable rows far off, until the others make up.
            is_near = self.newton.loss < tolerable or self._is_near(decrement)
            if n_updates < most_updates and is_near:
                self._weigh_evidence(n_updates)
                n_updates, previous, tolerable = n_updates + 1, INFINITY, INFINITY
                if self.least_scores:
                    tolerable = self.newton.loss + max(TOLERABLE_NATS * self.evidence.dispersion,
                                                       TOLERABLE_SHARE * self.newton.loss)

    cdef double _survey(self) except? -1 nogil:
        """Estimate the Newton decrement. The Hessian is kept until the logits have moved."""
        self._record(self.newton.find_descent())
        if self.newton.drift > (TIGHT_DRIFT if self.settings.is_tight else ROUGH_DRIFT):
            self.newton.remeasure()
        return self.newton.estimate_decrement()

    cdef double _tol(self) noexcept nogil:
        return self.settings.tol * self.evidence.dispersion

    cdef double _aim(self, double estimate) except? -1 nogil:
        """Find the direction of a step, no more exactly than is needed. Returns its decrement."""
        if not self.settings.is_tight:
            return self.newton.find_direction(ROUGH_FORCING, ROUGH_STEPS)
        return self.newton.find_direction(max(min(0.04, estimate), 0.3 * self._tol() / estimate),
                                          TIGHT_STEPS)

    cdef bint _is_near(self, double decrement) noexcept nogil:
        """Whether the coefficients are close enough to their optimum to show their evidence."""
        return self.objective.loss == SQUARED or decrement < max(2, 0.05 * self.newton.loss)

    cdef void _weigh_evidence(self, intp n_before) noexcept nogil:
        self.evidence.count_freedom()
        self.evidence.update_dispersion()
        cdef const char* is_weak = NULL
        if self.least_scores and self.least_scores[n_before]:
            self.selection.find_weak(self.evidence.gamma,
                                     self.least_scores[n_before] * self.evidence.dispersion)
            is_weak = self.selection.is_weak
        self.evidence.update_ridge(self.settings.ridge,
                                   self.settings.pooled and self.objective.loss == LOGISTIC,
                                   is_weak)
        self.evidence.scale_lasso(self.settings.lasso)

    cdef NodeModel _export(self):
        cdef NodeModel model = NodeModel()
        cdef intp i, k, n_outputs = self.design.targets.n_outputs
        cdef const double* coef = self.newton.coef
        cdef double absent = max(self.settings.smoothing / self.design.total_count, LEAST_SHARE)
        model.start_from(self.design, self.parent if self.settings.pooled else None)
        if n_outputs > 1 and not self.settings.pooled:
            # The other logits sum to zero, so this keeps an absent class under its Laplace share.
            fill(<double*>doubles_of(model.intercept), n_outputs, log(min(absent, 1)))
        for k in range(self.objective.n_outputs):
            model.set_from(self.design, self.objective.output(k),
                           1 if self.reference < 0 else 0.5, coef + k * self.design.n_columns)
        if self.reference >= 0:
            model.set_from(self.design, self.reference, -0.5, coef)
        if self.least_scores:
            model.ridge = self._ridges()
        model.present, model.converged = self.present, self.converged
        model.loss, model.dof = self.newton.loss, self.evidence.dof
        model.dispersion = self.evidence.dispersion
        model.history = [
            (self.history[2 * i], self.history[2 * i + 1])
            for i in range(min(self.n_history, MAX_RECORDED + 1))
        ] or [(model.loss, 0.0)]
        return model

    cdef object _ridges(self):
        """By output and term; 0 for one that was not fitted."""
        cdef intp j, k, p = self.design.n_columns, n_terms = self.design.table.n_terms
        result = new_doubles(self.design.targets.n_outputs * n_terms)
        cdef double* ridge = <double*>doubles_of(result)
        for k in range(self.objective.n_outputs):
            for j in range(1, p):
                ridge[self.objective.output(k) * n_terms + self.design.term[j]] = (
                    self.newton.ridge[k * p + j]
                )
        return result
