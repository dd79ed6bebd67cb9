# The four losses, and their derivatives with respect to the scores, for one `Tile` of rows.
#
# Below, z is a score, p a probability, y the target and w the weight. `slope` is the gradient. Like
# `tile.fitted`, it has shape (n_outputs, n), with the stride `tile.stride`.


cdef enum:
    LARGEST_LOG = 60  # of a Tweedie mean, where the target's mean is 1; a float still holds its exp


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
        loss[0] += weight * log_lanes(x)
        return
    product[0] *= (x - 1.0) * weight + 1.0
    if takes_log:
        loss[0] += log_lanes(product[0])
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
    if tile.known:
        for i from 0 <= i < tile.n by WIDTH:
            store(tile.fitted + i, load(tile.fitted + i) + load(tile.known + i))
    for i from 0 <= i < tile.n by WIDTH:
        z = load(tile.fitted + i)
        store(slope + i, exp_lanes(at_most(z, -z)))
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
            p = exp_lanes(z)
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


cdef inline double evaluate_tweedie(const Tile* shared, double* slope) noexcept nogil:
    """Return half the deviance of the means exp(z), and write the gradient and the curvatures.

    With the power a, let E = exp((2 - a) z) and O = y exp((1 - a) z), both times the row's
    precision. The gradient is w (E - O), and the curvature is w ((2 - a) E + (a - 1) O).

    If a small rate stands in for zeros, their curvature is at least E, its expected value. Near a
    power of 2 their own is far less, and a score test would take a run of zeros for evidence.

    A row's squared Pearson residual is (E - O)^2 / E. It counts toward the scatter with the weight
    2 E / (E + mean precision), so that one event in a row that expects almost none cannot decide.
    """
    cdef Tile tile = shared[0]
    cdef double power = tile.shape.power
    cdef double[TILE_ROWS] logs
    cdef lanes z, bounded, y, expected, observed, half_deviance, curvature, precision, weight, share
    cdef lanes zero = splat(0), loss = zero, squares = zero, n_rows = zero
    cdef intp i
    for i from 0 <= i < tile.n by WIDTH:
        y = load(tile.target + i)
        store(slope + i, choose(less(zero, y), y, splat(tile.shape.zero)))
        store(logs + i, log_lanes(at_least(load(slope + i), splat(1e-300))))
    for i from 0 <= i < tile.n by WIDTH:
        z = load(tile.fitted + i)
        y = load(slope + i)
        bounded = at_most(at_least(z, splat(-LARGEST_LOG)), splat(LARGEST_LOG))
        if power == 1:
            expected, observed = exp_lanes(bounded), y
            half_deviance = y * (load(logs + i) - z) - y + expected
        elif power == 2:
            expected, observed = splat(1), y * exp_lanes(-bounded)
            half_deviance = observed - 1.0 - (load(logs + i) - bounded)
        else:
            expected = exp_lanes((2 - power) * bounded)
            observed = y * exp_lanes((1 - power) * bounded)
            half_deviance = (expected * (1 / (2 - power)) + observed * (1 / (power - 1))
                             - exp_lanes((2 - power) * load(logs + i))
                             * choose(less(zero, y), splat(1 / ((power - 1) * (2 - power))), zero))
        precision = load(tile.known + i)
        weight = load(tile.weight + i)
        expected *= precision
        observed *= precision
        loss += weight * precision * at_least(half_deviance, zero)
        store(slope + i, weight * (expected - observed))
        curvature = (2 - power) * expected + (power - 1) * observed
        if tile.shape.zero:
            curvature = choose(less(zero, load(tile.target + i)), curvature,
                               at_least(curvature, expected))
        store(tile.fitted + i, curvature)
        if tile.scatter:
            share = 2.0 * weight / (expected + tile.shape.mean_precision)
            squares += share * (expected - observed) * (expected - observed)
            n_rows += share * expected
    if tile.scatter:
        tile.scatter.squares += sum_lanes(squares)
        tile.scatter.n_rows += sum_lanes(n_rows)
    return sum_lanes(loss)


cdef double evaluate(const Tile* tile, double* slope) noexcept nogil:
    """Return the weighted loss of the scores in `tile.fitted`, and write its gradient to `slope`.

    For classes, probabilities replace the scores. For a Tweedie loss, curvatures per weight do.
    """
    if tile.loss == SQUARED:
        return evaluate_squared(tile, slope)
    if tile.loss == LOGISTIC:
        return evaluate_logistic(tile, slope)
    if tile.loss == TWEEDIE:
        return evaluate_tweedie(tile, slope)
    return evaluate_softmax(tile, slope)


cdef void curvature(const Tile* tile, double* out) noexcept nogil:
    """Write each row's second derivative in each output, which for classes is w p (1 - p)."""
    cdef lanes p, weight
    cdef intp i, k
    for k in range(tile.n_outputs):
        for i from 0 <= i < tile.n by WIDTH:
            p = load(tile.fitted + k * tile.stride + i)
            weight = load(tile.weight + i)
            if tile.loss == TWEEDIE:
                weight *= p
            elif tile.loss != SQUARED:
                weight = weight * p * (1.0 - p)
            store(out + k * tile.stride + i, weight)


cdef void apply_curvature(const Tile* tile, double* u) noexcept nogil:
    """Multiply each row's change of scores u, in place, by that row's Hessian.

    That gives w p_k (u_k - sum of p u) for classes, and otherwise u times the curvature.
    """
    cdef lanes mean
    cdef intp i, k, at
    for i from 0 <= i < tile.n by WIDTH:
        if tile.loss == SQUARED:
            store(u + i, load(u + i) * load(tile.weight + i))
            continue
        if tile.loss == TWEEDIE:
            store(u + i, load(u + i) * load(tile.weight + i) * load(tile.fitted + i))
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
        store(x + i, -log_lanes(load(x + i)))
