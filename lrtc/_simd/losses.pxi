# The three losses, and their derivatives with respect to the scores, for one `Tile` of rows.
#
# Below, z is a score, p a probability, y the target and w the weight. `slope` is the gradient. Like
# `tile.fitted`, it has shape (n_outputs, n), with the stride `tile.stride`.


cdef inline bits is_class(lanes target, double label) noexcept nogil:
    return less((target - label) * (target - label), splat(0.25))


cdef inline double evaluate_squared(const Tile* tile, double* slope) noexcept nogil:
    """Return the sum of w (z - y)^2 / 2, and write the gradient w (z - y)."""
    cdef lanes error, loss = splat(0)
    cdef intp i
    for i from 0 <= i < tile.n by WIDTH:
        error = load(tile.fitted + i) - load(tile.target + i)
        store(slope + i, error * load(tile.weight + i))
        loss += error * load(slope + i)
    return sum_lanes(loss) / 2


cdef inline void add_log(lanes* loss, lanes* product, lanes x, lanes weight, bint is_unweighted,
                         bint takes_log) noexcept nogil:
    """Add weight * log(x) to `loss`, for x from 1 to 1,000.

    If all weights are 0 or 1, x is multiplied into `product` instead, whose logarithm is added only
    when `takes_log` is set. So one logarithm serves many rows.
    """
    if not is_unweighted:
        loss[0] += weight * log_positive(x)
        return
    product[0] *= (x - 1.0) * weight + 1.0
    if takes_log:
        loss[0] += log_positive(product[0])
        product[0] = splat(1)


cdef inline bint is_log_due(intp i, intp n) noexcept nogil:
    """Return whether this is the last register or a 32nd one, so that no product overflows."""
    return i + WIDTH == n or i % (32 * WIDTH) == 31 * WIDTH


cdef inline double evaluate_logistic(const Tile* shared, double* slope) noexcept nogil:
    """Return the sum of w (log(1 + exp(z)) - y z), and write p and the gradient w (p - y).

    It uses two short loops, since one long chain of operations would leave the processor waiting.
    """
    cdef Tile tile = shared[0]
    cdef lanes z, y, e, p, weight, zero = splat(0), one = splat(1), loss = zero, product = one
    cdef double label = tile.classes[0]
    cdef intp i
    for i from 0 <= i < tile.n by WIDTH:
        z = load(tile.fitted + i)
        store(slope + i, exp_negative(at_most(z, -z)))
    for i from 0 <= i < tile.n by WIDTH:
        z = load(tile.fitted + i)
        e = load(slope + i)
        weight = load(tile.weight + i)
        y = choose(is_class(load(tile.target + i), label), one, zero)
        p = choose(less(z, zero), e, one) / (one + e)
        loss += weight * (at_least(z, zero) - y * z)
        add_log(&loss, &product, one + e, weight, tile.is_unweighted, is_log_due(i, tile.n))
        store(tile.fitted + i, p)
        store(slope + i, weight * (p - y))
    return sum_lanes(loss)


cdef inline double evaluate_softmax(const Tile* shared, double* slope) noexcept nogil:
    """Return the sum of -w log(p of the row's class), and write p and the gradient w (p - y).

    It takes a class at a time, so that each loop is short and reads memory in order.
    """
    cdef Tile tile = shared[0]
    cdef lanes z, p, loss = splat(0), product = splat(1)
    cdef double top[TILE_ROWS]
    cdef double total[TILE_ROWS]
    cdef double* fitted
    cdef double label
    cdef intp i, k
    for i from 0 <= i < tile.n by WIDTH:
        z = load(tile.fitted + i)
        for k in range(1, tile.n_outputs):
            z = at_least(z, load(tile.fitted + k * tile.stride + i))
        store(top + i, z)
        store(total + i, splat(0))
    for k in range(tile.n_outputs):
        fitted = tile.fitted + k * tile.stride
        label = tile.classes[k]
        for i from 0 <= i < tile.n by WIDTH:
            z = load(fitted + i) - load(top + i)
            loss -= choose(is_class(load(tile.target + i), label), z * load(tile.weight + i),
                           splat(0))
            p = exp_negative(z)
            store(fitted + i, p)
            store(total + i, load(total + i) + p)
    for i from 0 <= i < tile.n by WIDTH:
        add_log(&loss, &product, load(total + i), load(tile.weight + i), tile.is_unweighted,
                is_log_due(i, tile.n))
        store(total + i, splat(1) / load(total + i))
    for k in range(tile.n_outputs):
        fitted = tile.fitted + k * tile.stride
        label = tile.classes[k]
        for i from 0 <= i < tile.n by WIDTH:
            p = load(fitted + i) * load(total + i)
            store(fitted + i, p)
            p = choose(is_class(load(tile.target + i), label), p - 1.0, p)
            store(slope + k * tile.stride + i, load(tile.weight + i) * p)
    return sum_lanes(loss)


cdef double evaluate(const Tile* tile, double* slope) noexcept nogil:
    """Return the weighted loss of the scores in `tile.fitted`, and write its gradient to `slope`.

    For classes, probabilities replace the scores.
    """
    if tile.loss == SQUARED:
        return evaluate_squared(tile, slope)
    if tile.loss == LOGISTIC:
        return evaluate_logistic(tile, slope)
    return evaluate_softmax(tile, slope)


cdef void curvature(const Tile* tile, double* out) noexcept nogil:
    """Write each row's second derivative in each output: w p (1 - p), or w for squared error."""
    cdef lanes p, weight
    cdef intp i, k
    for k in range(tile.n_outputs):
        for i from 0 <= i < tile.n by WIDTH:
            p = load(tile.fitted + k * tile.stride + i)
            weight = load(tile.weight + i)
            store(out + k * tile.stride + i,
                  weight if tile.loss == SQUARED else weight * p * (1.0 - p))


cdef void apply_curvature(const Tile* tile, double* u) noexcept nogil:
    """Multiply each row's change of scores u, in place, by that row's Hessian.

    That gives w p_k (u_k - sum of p u) for classes, and w u for squared error.
    """
    cdef lanes mean
    cdef intp i, k, at
    for i from 0 <= i < tile.n by WIDTH:
        if tile.loss == SQUARED:
            store(u + i, load(u + i) * load(tile.weight + i))
            continue
        mean = splat(0)
        for k in range(tile.n_outputs):
            at = k * tile.stride + i
            mean += load(tile.fitted + at) * load(u + at)
        for k in range(tile.n_outputs):
            at = k * tile.stride + i
            store(u + at, load(tile.weight + i) * load(tile.fitted + at) * (load(u + at) - mean))


cdef void minus_log(double* x, intp n) noexcept nogil:
    """Replace x by -log(x), for x > 0 that is not subnormal."""
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        store(x + i, -log_positive(load(x + i)))
