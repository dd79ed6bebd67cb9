# Products of the thin matrices that a node has, for which a BLAS call costs more than the work.
# A block that would run past an edge repeats the last row instead.


cdef double dot(const double* a, const double* b, intp n) noexcept nogil:
    """The inner product, for any n."""
    cdef lanes even = splat(0), odd = splat(0)
    cdef double rest = 0
    cdef intp i = 0
    while i + 2 * WIDTH <= n:
        even += load(a + i) * load(b + i)
        odd += load(a + i + WIDTH) * load(b + i + WIDTH)
        i += 2 * WIDTH
    while i < n:
        rest += a[i] * b[i]
        i += 1
    return sum_lanes(even + odd) + rest


cdef inline void combine_one(double* out, const double* coef, intp coef_step, const double* rows,
                             intp stride, intp n_rows, intp n) noexcept nogil:
    cdef lanes total[4]
    cdef intp at[4]
    cdef intp i, j, b
    for i from 0 <= i < n by 4 * WIDTH:
        for b in range(4):
            total[b] = splat(0)
            at[b] = min(i + b * WIDTH, n - WIDTH)
        for j in range(n_rows):
            for b in range(4):
                total[b] += load(rows + j * stride + at[b]) * coef[j * coef_step]
        for b in range(4):
            store(out + at[b], total[b])


cdef inline void combine_four(double** out, const double** coef, intp coef_step,
                              const double* rows, intp stride, intp n_rows, intp n) noexcept nogil:
    cdef lanes first[4]
    cdef lanes second[4]
    cdef intp i, j, k, after
    for i from 0 <= i < n by 2 * WIDTH:
        after = min(i + WIDTH, n - WIDTH)
        for k in range(4):
            first[k] = second[k] = splat(0)
        for j in range(n_rows):
            for k in range(4):
                first[k] += load(rows + j * stride + i) * coef[k][j * coef_step]
                second[k] += load(rows + j * stride + after) * coef[k][j * coef_step]
        for k in range(4):
            store(out[k] + i, first[k])
            store(out[k] + after, second[k])


cdef void combine(double* out, intp out_stride, intp n_out, const double* coef, intp coef_stride,
                  intp coef_step, const double* rows, intp stride, intp n_rows,
                  intp n) noexcept nogil:
    """out[k] = sum over j of coef[k * coef_stride + j * coef_step] * rows[j]."""
    cdef double* outs[4]
    cdef const double* coefs[4]
    cdef intp k, b
    for k in range(0, n_out, 4):
        for b in range(4):
            outs[b] = out + min(k + b, n_out - 1) * out_stride
            coefs[b] = coef + min(k + b, n_out - 1) * coef_stride
        if k == n_out - 1:
            combine_one(outs[0], coefs[0], coef_step, rows, stride, n_rows, n)
        else:
            combine_four(outs, coefs, coef_step, rows, stride, n_rows, n)


cdef inline void add_inner_block(const int height, double* out, intp out_stride, const double* u,
                                 intp n_u, const double* v, intp n_v, intp stride,
                                 intp n) noexcept nogil:
    cdef lanes total[3][4]
    cdef double sums[4]
    cdef const double* us[3]
    cdef const double* vs[4]
    cdef intp i, a, b
    for a in range(height):
        us[a] = u + min(a, n_u - 1) * stride
        for b in range(4):
            total[a][b] = splat(0)
    for b in range(4):
        vs[b] = v + min(b, n_v - 1) * stride
    for i from 0 <= i < n by WIDTH:
        for a in range(height):
            for b in range(4):
                total[a][b] += load(us[a] + i) * load(vs[b] + i)
    for a in range(height):
        sum_four(sums, total[a])
        if a < n_u and n_v >= 4:
            for b in range(4):
                out[a * out_stride + b] += sums[b]
        elif a < n_u:
            for b in range(n_v):
                out[a * out_stride + b] += sums[b]


cdef void add_inner(double* out, intp out_stride, const double* u, intp n_u, const double* v,
                    intp n_v, intp stride, intp n, bint upper) noexcept nogil:
    """out[a, b] += u[a] . v[b]. With `upper`, only the entries with b >= a are complete."""
    cdef intp a, b
    for a in range(0, n_u, 3):
        for b in range(a if upper else 0, n_v, 4):
            if a == n_u - 1:
                add_inner_block(1, out + a * out_stride + b, out_stride, u + a * stride, 1,
                                v + b * stride, n_v - b, stride, n)
            else:
                add_inner_block(3, out + a * out_stride + b, out_stride, u + a * stride, n_u - a,
                                v + b * stride, n_v - b, stride, n)


cdef void multiply_rows(double* out, const double* rows, const double* factor, intp n_rows,
                        intp stride, intp n) noexcept nogil:
    cdef intp i, j
    for j in range(n_rows):
        for i from 0 <= i < n by WIDTH:
            store(out + j * stride + i, load(rows + j * stride + i) * load(factor + i))


cdef intp keep_large(double* x, const double* weight, double least, intp n,
                     int32_t* kept) noexcept nogil:
    """Zero each x that is at most `least` per unit of weight, and list the others."""
    cdef intp i, n_kept = 0
    for i from 0 <= i < n by WIDTH:
        store(x + i, choose(less(load(weight + i) * least, load(x + i)), load(x + i), splat(0)))
    for i in range(n):
        kept[n_kept] = i
        n_kept += x[i] > 0
    return n_kept


cdef void gather_rows(double* scaled, double* plain, const double* rows, const double* factor,
                      const int32_t* kept, intp n_kept, intp n_rows, intp stride) noexcept nogil:
    """Copy the kept entries of each row, with and without their factors, padded with zeros."""
    cdef double scale[WIDTH]
    cdef double value[WIDTH]
    cdef intp at[WIDTH]
    cdef intp i, j, b
    for i from 0 <= i < n_kept by WIDTH:
        for b in range(WIDTH):
            at[b] = kept[min(i + b, n_kept - 1)]
            scale[b] = factor[at[b]] if i + b < n_kept else 0
        for j in range(n_rows):
            for b in range(WIDTH):
                value[b] = rows[j * stride + at[b]]
            store(plain + j * stride + i, load(value))
            store(scaled + j * stride + i, load(value) * load(scale))


cdef void invert_cholesky(double* matrix, intp stride, intp p) noexcept nogil:
    """Turn [H | I] into [U | V] by row operations, where H = U'U and so inverse(H) = V'V.

    Reads the upper triangle of H. Needs stride >= 2p + WIDTH and one spare row after the last.
    """
    cdef double* earlier = matrix + p * stride
    cdef double* row
    cdef double pivot
    cdef intp i, j, n = round_up(p + 1, WIDTH)
    for j in range(p):
        row = matrix + j * stride + j
        combine_one(earlier, matrix + j, stride, matrix + j, stride, j, n)
        # Rounding can wipe out the pivot of a column that repeats another.
        pivot = 1 / sqrt(max(row[0] - earlier[0], 1e-13 * abs(row[0]), 1e-100))
        for i from 0 <= i < n by WIDTH:
            store(row + i, (load(row + i) - load(earlier + i)) * pivot)
