# The passes that standardise a column.


cdef void clip_column(double* x, intp n, double fill, double start, double stop, double* low,
                      double* high) noexcept nogil:
    """Fill in NaN, clip to [start, stop], and widen [low, high] to hold the result."""
    cdef lanes value, least = splat(low[0]), most = splat(high[0])
    cdef double infinity = 1e308 * 10
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        value = choose(less(load(x + i), splat(infinity)), load(x + i), splat(fill))
        value = at_most(at_least(value, splat(start)), splat(stop))
        least, most = at_most(least, value), at_least(most, value)
        store(x + i, value)
    for i in range(WIDTH):
        low[0] = min(low[0], (<double*>&least)[i])
        high[0] = max(high[0], (<double*>&most)[i])


cdef void add_moments(double* moments, const double* x, const double* weight, intp n,
                      double origin, double factor) noexcept nogil:
    """Add the weighted sum and sum of squares of (x - origin) * factor."""
    cdef lanes u, first = splat(0), second = splat(0)
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        u = (load(x + i) - origin) * factor
        first += u * load(weight + i)
        second += u * load(weight + i) * u
    moments[0] += sum_lanes(first)
    moments[1] += sum_lanes(second)


cdef void rescale(double* out, const double* x, intp n, double origin,
                  double factor) noexcept nogil:
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        store(out + i, (load(x + i) - origin) * factor)
