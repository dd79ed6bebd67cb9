"""The node solver: fits one node's linear model. `docs/method.md` has the equations."""

cimport cython
from libc.math cimport INFINITY, log

from lrtc._native.cells cimport doubles_of, optional_doubles
from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport LOGISTIC, SQUARED
from lrtc._solver.by_output cimport ByOutput
from lrtc._solver.curvature cimport Curvature
from lrtc._solver.node_model cimport add_to, copy_of, equation_of

from lrtc._config import method


cdef double LEAST_SHARE = 1e-15
cdef intp N_UPDATES = method.N_UPDATES
cdef intp ROUGH_STEPS = method.ROUGH_STEPS, TIGHT_STEPS = method.TIGHT_STEPS
cdef double ROUGH_FORCING = method.ROUGH_FORCING, SLOW_PROGRESS = method.SLOW_PROGRESS
cdef double ROUGH_DRIFT = method.ROUGH_DRIFT, TIGHT_DRIFT = method.TIGHT_DRIFT

cdef enum:
    MAX_RECORDED = 1000


@cython.final
cdef class Settings:
    """`adaptive` lets the evidence move the ridge, and puts `lasso` in standard errors.

    `signs` has -1, 1, 0 (free) or NaN (held at zero) per term. The solver stops at a Newton
    decrement under `tol`.
    """

    def __init__(self, *, constant=False, pooled=False, adaptive=False, ridge=1.0,
                 intercept_ridge=0.0, lasso=0.0, signs=None, smoothing=1.0, tol=1e-10,
                 max_iter=100, is_single=False):
        self.constant, self.pooled, self.adaptive = constant, pooled, adaptive
        self.ridge, self.intercept_ridge = max(ridge, 1e-10), max(intercept_ridge, 1e-10)
        self.lasso, self.smoothing, self.tol, self.max_iter = lasso, smoothing, tol, max_iter
        self.sign_array, self.signs = signs, optional_doubles(signs)
        self.n_updates = N_UPDATES * adaptive
        self.is_tight, self.is_single = tol < 1e-4, is_single


@cython.final
cdef class Solver(Workspace):
    """Starts from `start`, or else the parent's model, toward which a pooled model is shrunk.

    This only makes its parts. The work is done without the GIL, when it is first needed.
    """

    def __init__(self, Design design, Settings settings, NodeModel parent=None,
                 NodeModel start=None):
        cdef Curvature curvature = ByOutput.__new__(ByOutput)
        self.design, self.settings, self.parent = design, settings, parent
        self.above = equation_of(parent)
        self.start = self.above if start is None else equation_of(start)
        self.keep(start)
        self.objective = Objective.__new__(Objective)
        self.objective.design = design
        curvature.objective, curvature.design = self.objective, design
        self.newton, self.evidence = Newton.__new__(Newton), Evidence.__new__(Evidence)
        self.newton.objective, self.newton.curvature = self.objective, curvature
        self.evidence.newton, self.evidence.objective = self.newton, self.objective
        self.evidence.design = design
        self.objective.host = curvature.host = self.newton.host = self.evidence.host = <void*>self

    cdef int _begin(self) except -1 nogil:
        if self.has_begun:
            return 0
        self.has_begun = True
        self._hold_columns()
        self.objective.prepare()
        self.newton.prepare(self.settings.lasso > 0 or self.settings.signs != NULL,
                            self.settings.is_tight)
        self.history = self.doubles(2 * (min(self.settings.max_iter, MAX_RECORDED) + 2))
        cdef bint starts_flat = self.is_constant or not self.start.coef
        self._load(NULL if starts_flat else &self.start, self.newton.coef)
        self._load(&self.above if self.above.coef and self.settings.pooled else NULL,
                   self.newton.prior)
        self.evidence.prepare(self.start.dispersion)
        self._set_penalty()
        if self.is_constant:
            self.newton.loss = self.objective.evaluate(self.newton.coef, self.newton.gradient)
            self.evidence.dof, self.converged = max(self.design.n_present - 1, 1), True
            return 0
        self.newton.begin(starts_flat)
        if self.settings.adaptive:
            self.evidence.scale_lasso(self.settings.lasso)
        return 0

    cdef int _hold_columns(self) except -1 nogil:
        """Absent classes get no output, except that a pooled node turns down its parent's."""
        cdef intp n_classes = self.design.targets.n_classes
        cdef bint pooled = self.settings.pooled
        self.design.read()
        self.is_constant = self.settings.constant or n_classes == 1 or (
            n_classes > 0 and self.design.n_present < 2 and not pooled
        )
        self.design.choose_outputs(self.is_constant or pooled and not self.above.coef,
                                   self.above.present if pooled else NULL, not pooled)
        return self.design.hold_all(self.settings.is_single)

    cdef void _load(self, const Equation* equation, double* coef) noexcept nogil:
        cdef intp k
        if not equation:
            self._load_constant(coef)
            return
        for k in range(self.objective.n_outputs):
            add_to(equation, self.design, self.design.output(k), 1,
                   coef + k * self.design.n_columns)
        if self.design.reference >= 0:
            add_to(equation, self.design, self.design.reference, -1, coef)

    cdef void _load_constant(self, double* coef) noexcept nogil:
        """The mean, or the logits of the smoothed class shares, summing to zero."""
        cdef intp k, n = self.objective.n_outputs, p = self.design.n_columns
        cdef double base = 0
        if self.objective.loss == SQUARED:
            coef[0] = self.design.present[1] / self.design.present[0]
        elif self.design.targets.n_classes > 1:
            for k in range(n):
                coef[k * p] = log(self._smoothed(<intp>self.design.classes[k]))
                base += coef[k * p] / n
            if n == 1:
                base = log(self._smoothed(max(self.design.reference, 0)))
            for k in range(n):
                coef[k * p] -= base

    cdef double _smoothed(self, intp label) noexcept nogil:
        """A class's weight plus its Laplace count, which a class weight under 1 lowers too."""
        cdef const double* cost = self.design.targets.class_weight
        cdef double extra = self.settings.smoothing * (min(cost[label], 1) if cost else 1)
        return self.design.present[label] + max(extra, LEAST_SHARE * self.design.total_count)

    cdef void _set_penalty(self) noexcept nogil:
        cdef const double* signs = self.settings.signs
        cdef double lasso = self.settings.lasso, sign
        cdef intp j, k, p = self.design.n_columns
        fill(self.newton.ridge, self.objective.size, self.settings.ridge)
        if self.settings.adaptive:
            self.evidence.tighten_start()
        for k from 0 <= k < self.objective.size by p:
            self.newton.ridge[k] = self.settings.intercept_ridge
            if self.newton.held:
                for j in range(1, p):
                    sign = signs[self.design.term[j]] if signs else 0
                    self.newton.cost_up[k + j] = lasso if sign >= 0 else INFINITY
                    self.newton.cost_down[k + j] = lasso if sign <= 0 else INFINITY

    cdef double try_step(self) except? -1 nogil:
        """Take one Newton step. Returns loss + penalty + dof / 2, in nats."""
        cdef double decrement
        self._begin()
        if self.is_constant:
            return self.newton.loss / self.evidence.dispersion + self.evidence.dof / 2
        self._record(self.newton.find_descent())
        self.newton.estimate_decrement()
        decrement = self.newton.find_direction(ROUGH_FORCING, ROUGH_STEPS)
        self._step(decrement)
        self.evidence.count_freedom()
        return ((self.newton.loss + self.newton.penalty(self.newton.coef))
                / self.evidence.dispersion + self.evidence.dof / 2)

    def solve(self):
        """Fit to the tolerance."""
        with nogil:
            self._begin()
            if not self.is_constant:
                self._iterate()
                self.evidence.count_freedom()
            self.evidence.update_dispersion()
        return self._export()

    cdef bint _step(self, double decrement) except -1 nogil:
        """Move along the Newton direction. False if no step lowers the objective."""
        if not self.settings.is_tight and self.newton.step_without_rows():
            return True
        return self.newton.take_step(decrement)

    cdef void _record(self, double gradient_norm) noexcept nogil:
        cdef double* entry = self.history + 2 * min(self.n_history, MAX_RECORDED)
        entry[0], entry[1] = self.newton.loss + self.newton.penalty(self.newton.coef), gradient_norm
        self.n_history += 1

    cdef int _iterate(self) except -1 nogil:
        """Take steps until the decrement is small. The first near ones update the ridges."""
        cdef double estimate, decrement, previous = INFINITY
        cdef intp n_updates = 0, most_updates = self.settings.n_updates
        while True:
            self._record(self.newton.find_descent())
            if self.newton.drift > (TIGHT_DRIFT if self.settings.is_tight else ROUGH_DRIFT):
                self.newton.remeasure()
            estimate = self.newton.estimate_decrement()
            self.converged = estimate < self._tol() and n_updates >= min(most_updates, 1)
            if self.converged or self.n_history > self.settings.max_iter:
                return 0
            if self.newton.drift > 0 and estimate > SLOW_PROGRESS * previous:
                self.newton.remeasure()
                estimate = self.newton.estimate_decrement()
            decrement, previous = self._aim(estimate), estimate
            if not self._step(decrement):  # which may be down to rounding
                self.converged = estimate < self._tol() + self.newton.loss * (
                    1e-5 if self.settings.is_single else 1e-9
                )
                return 0
            if n_updates < most_updates and (n_updates or self._is_near(decrement)):
                self._weigh_evidence()
                n_updates, previous = n_updates + 1, INFINITY

    cdef double _tol(self) noexcept nogil:
        cdef double rounding = 1e-12 * self.design.total_count * self.settings.is_single
        return self.settings.tol * self.evidence.dispersion + rounding

    cdef double _aim(self, double estimate) except? -1 nogil:
        """Find the direction of a step, no more exactly than is needed. Returns its decrement."""
        if not self.settings.is_tight:
            return self.newton.find_direction(ROUGH_FORCING, ROUGH_STEPS)
        return self.newton.find_direction(max(min(0.04, estimate), 0.3 * self._tol() / estimate),
                                          TIGHT_STEPS)

    cdef bint _is_near(self, double decrement) noexcept nogil:
        """Whether the coefficients are close enough to their optimum to show their evidence."""
        return self.objective.loss == SQUARED or decrement < max(2, 0.05 * self.newton.loss)

    cdef int _weigh_evidence(self) except -1 nogil:
        self.evidence.count_freedom()
        self.evidence.update_dispersion()
        self.evidence.update_ridge(self.settings.ridge,
                                   self.settings.pooled and self.objective.loss == LOGISTIC)
        self.evidence.scale_lasso(self.settings.lasso)
        return 0

    cdef NodeModel _export(self):
        cdef NodeModel model = NodeModel()
        cdef intp i, k, n_outputs = self.design.targets.n_outputs
        cdef const double* coef = self.newton.coef
        cdef double share = 1 if self.design.reference < 0 else 0.5
        cdef double absent = max(self.settings.smoothing / self.design.total_count, LEAST_SHARE)
        model.start_from(self.design, self.parent if self.settings.pooled else None)
        if n_outputs > 1 and not self.settings.pooled:
            # The other logits sum to zero, so this keeps an absent class under its Laplace share.
            fill(<double*>doubles_of(model.intercept), n_outputs, log(min(absent, 1)))
        for k in range(self.objective.n_outputs):
            model.set_from(self.design, self.design.output(k), share,
                           coef + k * self.design.n_columns)
        if self.design.reference >= 0:
            model.set_from(self.design, self.design.reference, -0.5, coef)
        model.present = copy_of(self.design.present, max(self.design.targets.n_classes, 2))
        model.converged = self.converged
        model.loss, model.dof = self.newton.loss, self.evidence.dof
        model.dispersion = self.evidence.dispersion
        model.history = [
            (self.history[2 * i], self.history[2 * i + 1])
            for i in range(min(self.n_history, MAX_RECORDED + 1))
        ] or [(model.loss, 0.0)]
        return model
