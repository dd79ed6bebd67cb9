# Gives Python a likelihood's gradient and Hessian as arrays.
#
# `_refit` uses them to add up sums over several tables, and to amend the solver's steps.


def sums_at(Likelihood likelihood, values, bint with_hessians):
    """Pass over the rows at `values`, and return (loss, gradient, hessians).

    `values` and the gradient have shape (n_unknowns,). `hessians` is one flat array with the
    Hessians of all leaves, or None if it was not asked for. The matrix's scores move to `values`.
    """
    gradient = np.empty(likelihood.n_unknowns)
    cdef const double* given = doubles_of(values)
    cdef double* out = <double*>doubles_of(gradient)
    with nogil:
        likelihood.evaluate(given, out, with_hessians)
    if not with_hessians:
        return likelihood.loss, gradient, None
    hessians = np.empty(copy_hessians(likelihood, NULL, NULL))
    copy_hessians(likelihood, NULL, <double*>doubles_of(hessians))
    return likelihood.loss, gradient, hessians


def replace_hessians(Posterior posterior, hessians):
    """Overwrite the leaves' Hessians with a result of `sums_at`, or with a sum of such results.

    They may come from other rows, but must be of the same segments and terms.
    """
    if len(hessians) != copy_hessians(posterior.likelihood, NULL, NULL):
        raise ValueError("These Hessians are of other segments.")
    copy_hessians(posterior.likelihood, doubles_of(hessians), NULL)
    posterior.likelihood._measure_diagonal()
    posterior.likelihood.n_hessians += 1


cdef intp copy_hessians(Likelihood likelihood, const double* source, double* out) noexcept:
    """Copy the leaves' Hessians from `source` or to `out`, if given. Return their total size."""
    cdef intp j, size, total = 0
    cdef const Leaf* leaf
    cdef double* own
    for j in range(likelihood.n_leaves):
        leaf = likelihood.leaves + j
        own = <double*>likelihood.sums_of(leaf) + leaf.places.own
        size = leaf.places.end - leaf.places.own
        if source:
            memcpy(own, source + total, size * sizeof(double))
        if out:
            memcpy(out + total, own, size * sizeof(double))
        total += size
    return total


def log_evidence(Posterior posterior, double dispersion, gradient):
    """Return twice the log marginal likelihood of the prior variances, up to a constant.

    It uses the quadratic approximation of the loss at values of 0, where the loss has this
    `gradient`. Let g and H be the gradient and Hessian over the dispersion, and V the diagonal
    matrix of prior variances, which must be positive. The result is

        g' (H + V^-1)^-1 g - log det(H + V^-1) - log det V.
    """
    cdef Likelihood likelihood = posterior.likelihood
    cdef intp j
    cdef double variance, log_det
    slopes = gradient / dispersion
    solved = np.empty(likelihood.n_unknowns)
    cdef const double* right = doubles_of(slopes)
    cdef double* out = <double*>doubles_of(solved)
    with nogil:
        posterior.factorise(dispersion, NULL, NULL)
        posterior.solve(right, out)
        log_det = posterior.log_determinant
        for j in range(likelihood.n_unknowns):
            variance = likelihood.coefficient[j].variance
            log_det += log(variance)
            if likelihood.is_diagonal[j]:
                log_det += log(likelihood.diagonal[j] / dispersion + 1 / variance)
    return float(slopes @ solved) - log_det


def step_matrix(Posterior posterior):
    """Return the matrix of the last Newton step, as a sparse (n_unknowns, n_unknowns) array.

    It is the Hessian over the dispersion, plus the prior precisions and the damping on the
    diagonal. Every variance must be positive, and a step must have been found.
    """
    cdef Likelihood likelihood = posterior.likelihood
    cdef intp i, j, b, place, size = likelihood.n_unknowns
    cdef const HessianBlock* block
    cdef double over_dispersion = posterior.over_dispersion
    for j in range(likelihood.n_unknowns):
        size += 2 * max(posterior.place[j] - 1, 0)
    rows = np.empty(size, np.int32)
    columns = np.empty(size, np.int32)
    values = np.empty(size)
    cdef int32_t* row = <int32_t*>ints_of(rows)
    cdef int32_t* column = <int32_t*>ints_of(columns)
    cdef double* value = <double*>doubles_of(values)

    for j in range(likelihood.n_unknowns):
        row[j] = column[j] = j
        value[j] = 1 / likelihood.coefficient[j].variance + posterior.damping[j]
        # The likelihood's diagonal leaves out the products between levels that share an unknown.
        if posterior.place[j]:
            value[j] += posterior.row_of[j][posterior.place[j]] * over_dispersion
        else:
            value[j] += likelihood.diagonal[j] * over_dispersion
    size = likelihood.n_unknowns
    for b in range(posterior.n_blocks):
        block = posterior.blocks + b
        if block.n:
            posterior._set_path(block)
        for i in range(block.offset, block.offset + block.n):
            for place in range(1, i):
                row[size] = column[size + 1] = posterior.path_unknowns[i]
                column[size] = row[size + 1] = posterior.path_unknowns[place]
                value[size] = posterior.row_of[row[size]][place] * over_dispersion
                value[size + 1] = value[size]
                size += 2
    matrix = sparse.csc_array((values, (rows, columns)), (likelihood.n_unknowns,) * 2)
    matrix.eliminate_zeros()
    return matrix
