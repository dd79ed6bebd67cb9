# Learns the prior variances of the coefficients and the residual variance, by empirical Bayes.
#
# A coefficient's slab is the prior variance that it would have at a price of 0. The selection in
# `posterior.pxi` then gives it that variance, a smaller one, or 0. See "Learning the variances" in
# docs/method.md.


cdef double[FIXED] START_VARIANCES = method.START_VARIANCES
cdef double MOST_VARIANCE = method.MOST_VARIANCE
cdef double ROLE_PULL, FEATURE_PULL, TERM_PULL
ROLE_PULL, FEATURE_PULL, TERM_PULL = method.PULLS
cdef double LEAST_DISPERSION = 1e-8  # of a target of variance 1
cdef double NO_VARIANCE = 1e-12


cdef enum:
    SCORING_STEPS = 4
    # The most that one update may divide a shared variance by. Correlated terms hide each other.
    LARGEST_FALL = 4


@cython.final
cdef class Priors(Workspace):
    """Holds the prior variances and the dispersion, which all solvers of one fit share.

    `unit` multiplies the starting variances, `total_weight` is the weight of all rows, and
    `n_groups` is the number of groups of terms. Selection raises every price to at least
    `least_price`. `price_factor` multiplies the prices of curves, changes and splits.
    """

    def __init__(self, double unit, double total_weight, intp n_groups, double price_factor=1):
        cdef intp role
        self.unit = unit
        self.total_weight = total_weight
        self.n_groups = n_groups
        self.dispersion = 1
        self.price_factor = price_factor
        for role in range(FIXED):
            self.start[role] = self.variance[role] = START_VARIANCES[role] * unit
        self.shared = self.zeros(n_groups)
        self.sums = self.doubles(2 * FIXED * (n_groups + 1))

    def scale_to_base(self):
        """Scale the other roles' variances by the base's learnt variance over its starting one."""
        cdef double factor = self.variance[<intp>BASE] / self.start[<intp>BASE]
        cdef intp role
        for role in range(BASE + 1, FIXED):
            self.start[role] = self.variance[role] = factor * self.start[role]

    @property
    def variances(self):
        """The learnt variance of each `Role` except FIXED, as a list."""
        return self.variance

    @variances.setter
    def variances(self, values):
        self.variance = values

    cdef void update_dispersion(self) noexcept nogil:
        """Estimate the dispersion from the scatter, as squares / (n_rows - n_used).

        With very many coefficients, that formula breaks down, because they can fit any target. So
        each coefficient beyond half the rows adds a constant model's dispersion, 1, to the
        numerator. It also raises the denominator by 1 instead of lowering it.
        """
        cdef double excess = max(self.n_used - self.scatter.n_rows / 2, 0)
        cdef double freedom = self.scatter.n_rows - self.n_used + 2 * excess
        self.dispersion = max((self.scatter.squares + excess) / freedom, LEAST_DISPERSION)

    cdef bint give_slabs(self, Unknowns unknowns) noexcept nogil:
        """Give each coefficient without a slab the variance of its role.

        A child's intercept gets twice the variance of a change. Returns whether any of these
        coefficients is pooled, which means that it shares one variance with a large group.
        """
        cdef intp j
        cdef bint has_many = False
        cdef Coefficient* coef
        for j in range(unknowns.n):
            coef = unknowns.coefficient[j]
            if not coef.slab:
                if coef.role == SHIFT:
                    coef.slab = 2 * self.variance[<intp>CHANGE]
                else:
                    coef.slab = self.variance[coef.role]
                has_many |= is_pooled(coef, unknowns.term + coef.term)
        return has_many

    cdef void learn(self, Unknowns unknowns) noexcept nogil:
        """Update the variance of each role and the slab of each coefficient, by MacKay's rule.

        The coefficients' curvatures and slopes must be current. Each slab is shrunk toward the
        variance of its group, that toward the variance of its role, and that toward its start.
        """
        cdef intp j, role
        cdef Coefficient* coef
        cdef double* of_role = self.sums + 2 * FIXED * self.n_groups
        cdef double* of_group
        cdef const Term* term
        cdef double square, freedom, target
        # `sums` has a square and a freedom for each group and role, and then for each role.
        fill(self.sums, 2 * FIXED * (self.n_groups + 1), 0)
        for j in range(unknowns.n):
            coef = unknowns.coefficient[j]
            term = unknowns.term + coef.term
            if coef.role != FIXED and not is_pooled(coef, term):
                square, freedom = mackay_sums(coef)
                of_group = self.sums + 2 * (FIXED * term.group + coef.role)
                of_group[0] += square
                of_group[1] += freedom
                of_role[2 * coef.role] += square
                of_role[2 * coef.role + 1] += freedom
        for role in range(FIXED):
            if of_role[2 * role + 1]:
                self.variance[role] = shrunk_toward(self.start[role], ROLE_PULL, of_role[2 * role],
                                                    of_role[2 * role + 1])
        for j in range(unknowns.n):
            coef = unknowns.coefficient[j]
            term = unknowns.term + coef.term
            if coef.role != FIXED and not is_pooled(coef, term):
                of_group = self.sums + 2 * (FIXED * term.group + coef.role)
                target = shrunk_toward(self.variance[coef.role], FEATURE_PULL, of_group[0],
                                       of_group[1])
                square, freedom = mackay_sums(coef)
                coef.slab = min(shrunk_toward(target, TERM_PULL, square, freedom),
                                MOST_VARIANCE * self.unit)
        self.learn_of_many(unknowns)

    cdef void learn_of_many(self, Unknowns unknowns) noexcept nogil:
        """Estimate one variance v for each pooled group of base terms, and set their slabs.

        With slopes q, curvatures s and u = 1 / (1 + s v), a step of Fisher scoring is

            v = sum(u^2 (q^2 - s)) / sum(u^2 s^2).

        The last step subtracts one standard error. MacKay's update would take dozens of steps to
        switch off a column of noise. A term that stands out beyond chance gets a larger slab.
        """
        cdef intp j, step, group, n_pooled = 0
        cdef Coefficient* coef
        cdef const Term* term
        cdef double* sums
        cdef double shrink
        cdef bint counts_events
        # `sums` has four numbers per group: v, its numerator, its denominator, and the term count.
        for group in range(self.n_groups):
            self.sums[4 * group], self.sums[4 * group + 3] = self.variance[<intp>BASE], 0
        for step in range(SCORING_STEPS):
            for group in range(self.n_groups):
                fill(self.sums + 4 * group + 1, 3, 0)
            for j in range(unknowns.n):
                coef = unknowns.coefficient[j]
                term = unknowns.term + coef.term
                if is_pooled(coef, term):
                    sums = self.sums + 4 * term.group
                    shrink = 1 / (1 + coef.curvature * sums[0])
                    sums[1] += shrink * shrink * (coef.slope ** 2 - coef.curvature)
                    sums[2] += (shrink * coef.curvature) ** 2
                    sums[3] += 1
                    n_pooled += 1
            if not n_pooled:
                return
            for group in range(self.n_groups):
                sums = self.sums + 4 * group
                sums[0] = sums[1] / (sums[2] + 1e-300)
                if step == SCORING_STEPS - 1:
                    sums[0] -= sqrt(2 / (sums[2] + 1e-300))  # a standard error
                sums[0] = min(max(sums[0], NO_VARIANCE, self.shared[group] / LARGEST_FALL),
                              MOST_VARIANCE * self.unit)
        for group in range(self.n_groups):
            self.shared[group] = self.sums[4 * group]
        for j in range(unknowns.n):
            coef = unknowns.coefficient[j]
            term = unknowns.term + coef.term
            if is_pooled(coef, term):
                sums = self.sums + 4 * term.group
                counts_events = term.column < 0 or is_indicator(term)
                counts_events &= not unknowns.is_gaussian
                coef.slab = sums[0] + excess_variance(coef, sums[0], sums[3], counts_events)
                coef.slab = min(coef.slab, MOST_VARIANCE * self.unit)


cdef inline bint is_pooled(const Coefficient* coef, const Term* term) noexcept nogil:
    return coef.role == BASE and term.is_one_of_many


cdef inline (double, double) mackay_sums(const Coefficient* coef) noexcept nogil:
    """Return the square of a coefficient's ridge estimate, and its degrees of freedom.

    With slope q, curvature s and slab v, these are (q v / (1 + s v))^2 and s v / (1 + s v). Both
    are 0 for a candidate, unless it is a plain term of the base.
    """
    cdef double shrunk = coef.slab / (1 + coef.curvature * coef.slab)
    if not coef.variance and coef.role != BASE:
        return 0, 0
    return (coef.slope * shrunk) ** 2, coef.curvature * shrunk


cdef inline double shrunk_toward(double target, double pull, double square,
                                 double freedom) noexcept nogil:
    """Return the variance square / freedom, shrunk toward `target` with the weight `pull`."""
    return (square + pull * target) / (freedom + pull)


cdef inline double excess_variance(const Coefficient* coef, double shared, double n_terms,
                                   bint counts_events) noexcept nogil:
    """Return the variance that one of `n_terms` pooled terms gets on top of the `shared` one.

    It is estimate^2 (1 - chance / deviance), or 0 if that is negative. Here `chance` is about the
    largest deviance that so many terms would reach under the shared variance alone.
    """
    if coef.curvature < 1e-9:
        return 0
    cdef double estimate = coef.slope / coef.curvature
    cdef double deviance = estimate * coef.slope
    cdef double chance = (2 * log(n_terms) + 1) * (1 + coef.curvature * shared), effect
    if deviance > chance and counts_events:  # a few events are not normal, but Poisson
        effect = fabs(estimate) / coef.scale
        deviance *= 2 * ((1 + effect) * log(1 + effect) - effect) / (effect * effect)
        estimate = log(1 + effect) * coef.scale
    return estimate * estimate * (1 - chance / deviance) if deviance > chance else 0
