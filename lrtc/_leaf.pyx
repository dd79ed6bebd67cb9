"""The node solver: fits one node's linear model. `docs/method.md` has the equations."""

cimport cython
from libc.math cimport INFINITY, log

from lrtc._native.cells cimport doubles_of, ints_of, new_doubles, optional_doubles
from lrtc._native.workspace cimport fill
from lrtc._simd.table cimport LOGISTIC, SQUARED
from lrtc._solver.by_output cimport ByOutput
from lrtc._solver.curvature cimport Curvature
from lrtc._solver.joint cimport Joint
from lrtc._solver.node_model cimport add_to, copy_of, equation_of

from lrtc._config import method


cdef double LEAST_SHARE = 1e-15
cdef intp N_UPDATES = method.N_UPDATES
cdef double TOLERABLE_NATS = method.TOLERABLE_NATS, TOLERABLE_SHARE = method.TOLERABLE_SHARE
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
    whose squared z-score is under it is held at its prior. A root that starts from such a model
    takes over its ridges, and makes only the last `n_warm` updates.

    With `fewest_admitted`, a solver `is_narrow`: it takes its design's offsets for the parent's
    scores, changes only the coefficients that it admits, and leaves its own scores in their place.
    A slope that is admitted on evidence brings in any that `partners` names for it.
    """

    def __init__(self, *, constant=False, pooled=False, adaptive=False, ridge=1.0,
                 intercept_ridge=0.0, lasso=0.0, signs=None, smoothing=1.0, tol=1e-10,
                 max_iter=100, least_scores=None, n_warm=0, fewest_admitted=0, partners=None,
                 is_single=False):
        self.constant, self.pooled, self.adaptive = constant, pooled, adaptive
        self.ridge, self.intercept_ridge = max(ridge, 1e-10), max(intercept_ridge, 1e-10)
        self.lasso, self.smoothing, self.tol, self.max_iter = lasso, smoothing, tol, max_iter
        self.arrays = signs, least_scores, partners
        if partners is not None:
            self.partners = ints_of(partners)
        self.signs, self.least_scores = optional_doubles(signs), optional_doubles(least_scores)
        self.n_updates = len(least_scores) if least_scores is not None else N_UPDATES * adaptive
        self.n_warm = n_warm
        self.fewest_admitted, self.is_narrow = fewest_admitted, fewest_admitted > 0
        self.is_tight, self.is_single = tol < 1e-4, is_single


@cython.final
cdef class Solver(Workspace):
    """Starts from `start`, or else the parent's model, toward which a pooled model is shrunk.

    This only makes its parts. The work is done without the GIL, when it is first needed.
    """

    def __init__(self, Design design, Settings settings, NodeModel parent=None,
                 NodeModel start=None):
        cdef Curvature curvature
        self.design, self.settings, self.parent = design, settings, parent
        self.above = equation_of(parent)
        self.start = self.above if start is None else equation_of(start)
        self.keep(start)
        self.objective = Objective.__new__(Objective)
        self.objective.design = design
        if settings.is_narrow:
            self.admission = Admission.__new__(Admission)
            self.admission.measures, self.admission.host = design, <void*>self
            self.admission.partners = settings.partners
            self.admission.fewest = settings.fewest_admitted
        if settings.is_narrow and design.targets.n_outputs > 1:
            curvature = Joint.__new__(Joint)
            (<Joint>curvature).admission = self.admission
        else:
            curvature = ByOutput.__new__(ByOutput)
        curvature.objective, curvature.design = self.objective, design
        self.newton, self.evidence = Newton.__new__(Newton), Evidence.__new__(Evidence)
        self.newton.objective, self.newton.curvature = self.objective, curvature
        self.evidence.newton, self.evidence.objective = self.newton, self.objective
        self.evidence.design, self.evidence.admission = design, self.admission
        self.objective.host = curvature.host = self.newton.host = self.evidence.host = <void*>self
        if settings.least_scores:
            self.selection = Selection.__new__(Selection)
            self.selection.host = <void*>self
            self.selection.newton, self.selection.curvature = self.newton, curvature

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
        self.objective.origin = self.newton.prior if self.settings.is_narrow else NULL
        self.evidence.prepare(self.start.dispersion)
        if self.settings.least_scores:
            self.selection.prepare(self.settings.least_scores[self.settings.n_updates - 1])
        self._set_penalty()
        if self.start.ridge and not self.above.coef:
            self._resume()
        if self.is_constant:
            self.newton.loss = self.objective.evaluate(self.newton.coef, self.newton.gradient)
            self.evidence.dof, self.converged = max(self.design.n_present - 1, 1), True
            return 0
        self.newton.begin(starts_flat)
        self.start_loss = self.newton.loss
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
        if self.settings.constant:
            self.design.measure(False)
            return self.design.hold(NULL, 0, False)
        if not self.settings.is_narrow:
            return self.design.hold_all(self.settings.is_single)
        self.admission.decide(self.settings.ridge, self.above.dispersion)
        return self.design.hold(self.admission.terms, self.admission.n_terms,
                                self.settings.is_single)

    cdef void _resume(self) noexcept nogil:
        """Take over the ridges of an earlier selection, so that only its last updates are left."""
        cdef intp j, k, p = self.design.n_columns
        cdef double own
        for k in range(self.objective.n_outputs):
            for j in range(1, p):
                own = self.start.ridge[self.design.output(k) * self.start.n_terms
                                       + self.design.term[j]]
                self.newton.ridge[k * p + j] = own or self.newton.ridge[k * p + j]
        self.n_skipped = max(self.settings.n_updates - self.settings.n_warm, 0)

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
        if not (self._may_glide() and self.newton.glide(decrement)):
            self.newton.take_step(decrement)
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
                if self.settings.least_scores:
                    self.selection.settle()
                if self.settings.is_narrow:
                    self.objective.move_offsets(self.newton.coef)
            self.evidence.update_dispersion()
        return self._export()

    @property
    def has_refused(self):
        """Whether some coefficient was not admitted."""
        return self.admission is not None and self.admission.has_refused

    cdef bint _may_glide(self) noexcept nogil:
        """A selection only needs its steps roughly, until the last."""
        if self.objective.loss == SQUARED:
            return not self.settings.is_tight
        return self.settings.least_scores != NULL

    cdef void _record(self, double gradient_norm) noexcept nogil:
        cdef double* entry = self.history + 2 * min(self.n_history, MAX_RECORDED)
        entry[0], entry[1] = self.newton.loss + self.newton.penalty(self.newton.coef), gradient_norm
        self.n_history += 1

    cdef int _iterate(self) except -1 nogil:
        cdef double estimate, decrement, previous = INFINITY, tolerable = -INFINITY
        cdef bint is_near, may_glide = self._may_glide()
        cdef intp n_updates = self.n_skipped, most_updates = self.settings.n_updates
        cdef intp least_updates = min(most_updates, 1) if self.selection is None else most_updates
        while True:
            estimate = self._survey()
            self.converged = estimate < self._tol() and n_updates >= least_updates
            if self.converged or self.n_history > self.settings.max_iter:
                if not self._land():
                    return 0
                may_glide, previous = False, INFINITY
                continue
            if (self.newton.drift > 0 and estimate > SLOW_PROGRESS * previous
                    and not self.newton.is_gliding):
                self.newton.remeasure()
                estimate = self.newton.estimate_decrement()
            decrement, previous = self._aim(estimate), estimate
            if not (may_glide and self.newton.glide(decrement)):
                if self._land():
                    previous = INFINITY
                    continue
                if not self.newton.take_step(decrement):  # which may be down to rounding
                    self.converged = estimate < self._tol() + self.newton.loss * (
                        1e-5 if self.settings.is_single else 1e-9
                    )
                    return 0
            # Holding a term can throw nearly separable rows far off, until the others make up.
            is_near = self.newton.loss < tolerable or self._is_near(decrement)
            if n_updates < most_updates and is_near:
                self._weigh_evidence(n_updates)
                n_updates, previous, tolerable = n_updates + 1, INFINITY, INFINITY
                if self.settings.least_scores:
                    tolerable = self.newton.loss + max(TOLERABLE_NATS * self.evidence.dispersion,
                                                       TOLERABLE_SHARE * self.newton.loss)

    cdef bint _land(self) except -1 nogil:
        """The survey that follows takes the place of the last one."""
        cdef bint has_landed = self.newton.land()
        self.n_history -= has_landed
        return has_landed

    cdef double _survey(self) except? -1 nogil:
        """Estimate the Newton decrement. The Hessian is kept until the logits have moved."""
        self._record(self.newton.find_descent())
        if self.newton.drift > (TIGHT_DRIFT if self.settings.is_tight else ROUGH_DRIFT):
            self.newton.remeasure()
        return self.newton.estimate_decrement()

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

    cdef int _weigh_evidence(self, intp n_before) except -1 nogil:
        self.evidence.count_freedom()
        self.evidence.update_dispersion()
        cdef const char* is_weak = NULL
        cdef double least = 0 if self.selection is None else self.settings.least_scores[n_before]
        if least:
            self.selection.find_weak(self.evidence.gamma, least * self.evidence.dispersion)
            is_weak = self.selection.is_weak
        self.evidence.update_ridge(self.settings.ridge,
                                   self.settings.pooled and self.objective.loss == LOGISTIC,
                                   is_weak)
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
        if self.selection is not None and self.parent is None:
            model.ridge = self._ridges()
        model.present = copy_of(self.design.present, max(self.design.targets.n_classes, 2))
        model.converged = self.converged
        model.loss, model.dof = self.newton.loss, self.evidence.dof
        model.dispersion, model.start_loss = self.evidence.dispersion, self.start_loss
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
                ridge[self.design.output(k) * n_terms + self.design.term[j]] = (
                    self.newton.ridge[k * p + j]
                )
        return result
