# The inner loops of prediction.


cdef bint all_finite(const double* x, intp n) noexcept nogil:
    """For any n. The exponent of NaN and of infinity carries into the sign bit."""
    cdef const unsigned long long* words = <const unsigned long long*>x
    cdef unsigned long long carried = 0
    cdef intp i
    for i in range(n):
        carried |= (words[i] & 0x7ff0000000000000ULL) + 0x0010000000000000ULL
    return carried >> 63 == 0


cdef inline lanes deviation(const double* x, const double* packed, intp n) noexcept nogil:
    cdef lanes held = at_most(at_least(load(x), load(packed + LOWS * n)), load(packed + HIGHS * n))
    return held - load(packed + CENTRES * n)


cdef void score_slopes(double* out, const double* values, intp stride, const double* packed,
                       intp n, const int32_t* equation, intp n_rows, intp n_out) noexcept nogil:
    """out[row, k] += coef[k] . (clip(values[row], low, high) - centre), by the row's equation.

    Each row of a packed equation is n long.
    """
    cdef const double* own
    cdef const double* x
    cdef lanes value
    cdef lanes total[4]
    cdef double sums[4]
    cdef intp row, i, k, b
    for row in range(n_rows):
        own, x = packed + equation[row] * (COEFS + n_out) * n, values + row * stride
        if n_out == 1:
            value = splat(0)
            for i from 0 <= i < n by WIDTH:
                value += deviation(x + i, own + i, n) * load(own + COEFS * n + i)
            out[row] += sum_lanes(value)
            continue
        for k in range(0, n_out, 4):
            for b in range(4):
                total[b] = splat(0)
            for i from 0 <= i < n by WIDTH:
                value = deviation(x + i, own + i, n)
                for b in range(4):
                    total[b] += value * load(own + (COEFS + min(k + b, n_out - 1)) * n + i)
            sum_four(sums, total)
            for b in range(4):
                if k + b < n_out:
                    out[row * n_out + k + b] += sums[b]


cdef void exponentiate(double* x, intp n) noexcept nogil:
    """exp(x) in place, for x <= 0."""
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        store(x + i, exp_negative(load(x + i)))
