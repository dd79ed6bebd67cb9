# Kernels that turn a feature's values into a column of a design matrix: a standardised line, a ramp
# or an indicator. `Scaling` and `Ramp` in table.pxd give the formulas.


cdef inline lanes standardised(lanes x, const Scaling* scaling, lanes* held) noexcept nogil:
    """Return the standardised x, and write the filled and clipped x to `held`."""
    x = choose(less(x, splat(1e308 * 10)), x, splat(scaling.fill))
    held[0] = at_most(at_least(x, splat(scaling.start)), splat(scaling.stop))
    return (held[0] - scaling.origin) * scaling.factor


cdef void measure_column(const double* x, const double* weight, intp n, const Scaling* shared,
                         double* ends, double* moments) noexcept nogil:
    """Add the sums of weight * u and weight * u^2 to `moments`, where u is the standardised x.

    Also updates `ends` with the least filled and clipped x, and minus the greatest. The sign lets a
    sweep combine both as minimums.
    """
    cdef Scaling scaling = shared[0]
    cdef lanes u, held, least = splat(ends[0]), most = splat(-ends[1])
    cdef lanes first = splat(0), second = splat(0)
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        u = standardised(load(x + i), &scaling, &held)
        least = at_most(least, held)
        most = at_least(most, held)
        first += u * load(weight + i)
        second += u * load(weight + i) * u
    for i in range(WIDTH):
        ends[0] = min(ends[0], (<double*>&least)[i])
        ends[1] = min(ends[1], -(<double*>&most)[i])
    moments[0] += sum_lanes(first)
    moments[1] += sum_lanes(second)


cdef void standardise(pack* out, const double* x, intp n, const Scaling* shared) noexcept nogil:
    cdef Scaling scaling = shared[0]
    cdef lanes held
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        store_narrowed(out, i, standardised(load(x + i), &scaling, &held))


cdef void ramp(pack* out, const double* x, intp n, const Ramp* shared) noexcept nogil:
    cdef Ramp own = shared[0]
    cdef lanes value
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        value = (load(x + i) * 0.5 - own.half_low) * own.over_half_width
        value = choose(same(value, value), value, splat(own.fill))
        value = at_most(at_least(value, splat(own.floor)), splat(own.ceiling))
        store_narrowed(out, i, value - own.shift)


cdef void indicate(pack* out, const double* x, intp n, double wanted, double shift) noexcept nogil:
    """Write 1 - shift where x is `wanted`, which may be NaN, and -shift elsewhere."""
    cdef lanes value, yes = splat(1 - shift), no = splat(-shift)
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        value = load(x + i)
        if wanted == wanted:
            store_narrowed(out, i, choose(same(value, splat(wanted)), yes, no))
        else:
            store_narrowed(out, i, choose(same(value, value), no, yes))
