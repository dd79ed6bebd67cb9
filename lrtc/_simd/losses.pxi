# The three losses and their derivatives with respect to the scores.


cdef inline bits is_class(lanes target, double label) noexcept nogil:
    return less((target - label) * (target - label), splat(0.25))


cdef inline double evaluate_squared(const Tile* tile, double* slope) noexcept nogil:
    cdef lanes error, loss = splat(0)
    cdef intp i
    for i from 0 <= i < tile.n by WIDTH:
        error = load(tile.fitted + i) - load(tile.target + i)
        store(slope + i, error * load(tile.weight + i))
        loss += error * load(slope + i)
    return sum_lanes(loss) / 2


cdef inline double evaluate_logistic(const Tile* tile, double* slope) noexcept nogil:
    cdef lanes z, y, size, e, p, weight, zero = splat(0), one = splat(1), loss = splat(0)
    cdef intp i
    for i from 0 <= i < tile.n by WIDTH:
        z, weight = load(tile.fitted + i), load(tile.weight + i)
        y = choose(is_class(load(tile.target + i), tile.classes[0]), one, zero)
        size = choose(less(z, zero), -z, z)
        e = exp_negative(-size)
        p = choose(less(z, zero), e, one) / (one + e)
        loss += weight * (log_positive(one + e) + ((z + size) * 0.5 - y * z))
        store(tile.fitted + i, p)
        store(slope + i, weight * (p - y))
    return sum_lanes(loss)


cdef inline double evaluate_softmax(const Tile* tile, double* slope) noexcept nogil:
    cdef lanes z, top, own, total, target, weight, p, loss = splat(0)
    cdef intp i, k, stride = tile.stride
    cdef double* fitted
    for i from 0 <= i < tile.n by WIDTH:
        fitted, target, weight = tile.fitted + i, load(tile.target + i), load(tile.weight + i)
        top, own, total = load(fitted), splat(0), splat(0)
        for k in range(1, tile.n_outputs):
            top = at_least(top, load(fitted + k * stride))
        for k in range(tile.n_outputs):
            z = load(fitted + k * stride) - top
            own = choose(is_class(target, tile.classes[k]), z, own)
            p = exp_negative(z)
            store(fitted + k * stride, p)
            total += p
        loss += weight * (log_positive(total) - own)
        total = splat(1) / total
        for k in range(tile.n_outputs):
            p = load(fitted + k * stride) * total
            store(fitted + k * stride, p)
            p = choose(is_class(target, tile.classes[k]), p - 1.0, p)
            store(slope + k * stride + i, weight * p)
    return sum_lanes(loss)


cdef double evaluate(const Tile* tile, double* slope) noexcept nogil:
    """The weighted loss of the scores in `tile.fitted`; its gradient goes to `slope`."""
    if tile.loss == SQUARED:
        return evaluate_squared(tile, slope)
    if tile.loss == LOGISTIC:
        return evaluate_logistic(tile, slope)
    return evaluate_softmax(tile, slope)


cdef void curvature(const Tile* tile, double* out) noexcept nogil:
    """Each row's second derivative in each output: w p (1 - p), or w for the squared loss."""
    cdef lanes p, weight
    cdef intp i, k
    for k in range(tile.n_outputs):
        for i from 0 <= i < tile.n by WIDTH:
            p, weight = load(tile.fitted + k * tile.stride + i), load(tile.weight + i)
            store(out + k * tile.stride + i,
                  weight if tile.loss == SQUARED else weight * p * (1.0 - p))


cdef void apply_curvature(const Tile* tile, double* u) noexcept nogil:
    """Multiply each row's change of scores, in place, by that row's Hessian."""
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
