# Dense linear algebra for the thin matrices of a node, where a BLAS call costs more than the work.
#
# A matrix is a set of vectors of length `n`, which lie `stride` numbers apart. Here they are called
# rows, though each usually holds one term's values for a block of the table's rows. Loops work on
# several registers at once. A block that would run past an edge repeats the last row or register.


cdef double dot(const double* a, const double* b, intp n) noexcept nogil:
    """Return the inner product of a and b, for any n."""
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


cdef double add_up(const double* x, intp n) noexcept nogil:
    """Return the sum of x. n must be a multiple of twice the width."""
    cdef lanes even = splat(0), odd = splat(0)
    cdef intp i
    for i from 0 <= i < n by 2 * WIDTH:
        even += load(x + i)
        odd += load(x + i + WIDTH)
    return sum_lanes(even + odd)


cdef inline void combine_one(double* out, pack* coef, intp coef_step, pack* rows, intp stride,
                             intp n_rows, intp n) noexcept nogil:
    """Set out to the sum over j of coef[j * coef_step] * rows[j]."""
    cdef pack total[4]
    cdef intp place[4]
    cdef intp i, j, b, width = n_packed(rows)
    for i from 0 <= i < n by 4 * width:
        for b in range(4):
            total[b] = zero_of(rows)
            place[b] = min(i + b * width, n - width)
        for j in range(n_rows):
            for b in range(4):
                total[b] += times(at(rows, j * stride + place[b])[0], coef, j * coef_step)
        for b in range(4):
            store_widened(out + place[b], total[b])


cdef inline void combine_several(const int height, double* out, pack* coef, pack* rows,
                                 intp stride, intp n_rows, intp n) noexcept nogil:
    """Do `combine` for `height` outputs, from 2 to 4, with one reading of the rows."""
    cdef pack total[4][3]
    cdef pack value[3]
    cdef intp place[3]
    cdef intp i, j, k, b, width = n_packed(rows)
    for i from 0 <= i < n by 3 * width:
        for b in range(3):
            place[b] = min(i + b * width, n - width)
            for k in range(height):
                total[k][b] = zero_of(rows)
        for j in range(n_rows):
            for b in range(3):
                value[b] = at(rows, j * stride + place[b])[0]
            for k in range(height):
                for b in range(3):
                    total[k][b] += times(value[b], coef, k * n_rows + j)
        for k in range(height):
            for b in range(3):
                store_widened(out + k * stride + place[b], total[k][b])


cdef void combine(double* out, intp n_out, pack* coef, pack* rows, intp stride, intp n_rows,
                  intp n) noexcept nogil:
    """Set out[k] to the sum over j of coef[k, j] * rows[j].

    `coef` has shape (n_out, n_rows). Both `out` and `rows` have the given stride.
    """
    cdef pack* own
    cdef intp k
    for k in range(0, n_out, 4):
        own = at(coef, k * n_rows)
        if n_out - k == 1:
            combine_one(out + k * stride, own, 1, rows, stride, n_rows, n)
        elif n_out - k == 2:
            combine_several(2, out + k * stride, own, rows, stride, n_rows, n)
        elif n_out - k == 3:
            combine_several(3, out + k * stride, own, rows, stride, n_rows, n)
        else:
            combine_several(4, out + k * stride, own, rows, stride, n_rows, n)


cdef inline void add_inner_block(const int height, double* out, intp out_stride, pack* u, pack* v,
                                 intp n_v, intp stride, intp n) noexcept nogil:
    """Do `add_inner` for `height` rows of u, at most 3, and up to 4 rows of v."""
    cdef pack total[3][4]
    cdef pack left[3]
    cdef pack right
    cdef pack* vs[4]
    cdef double sums[4]
    cdef intp i, a, b, width = n_packed(u)
    for b in range(4):
        vs[b] = at(v, min(b, n_v - 1) * stride)
        for a in range(height):
            total[a][b] = zero_of(u)
    for i from 0 <= i < n by width:
        for a in range(height):
            left[a] = at(u, a * stride + i)[0]
        for b in range(4):
            right = at(vs[b], i)[0]
            for a in range(height):
                total[a][b] += left[a] * right
    for a in range(height):
        sum_packs(sums, total[a][0], total[a][1], total[a][2], total[a][3])
        if n_v >= 4:
            for b in range(4):
                out[a * out_stride + b] += sums[b]
        else:
            for b in range(n_v):
                out[a * out_stride + b] += sums[b]


cdef void add_inner(double* out, intp out_stride, pack* u, intp n_u, pack* v, intp n_v,
                    intp stride, intp n, bint upper) noexcept nogil:
    """Add the inner product of u[a] and v[b] to out[a, b], for all a < n_u and b < n_v.

    With `upper`, only the entries with b >= a are complete.
    """
    cdef intp a, b
    cdef double* own
    cdef pack* left
    cdef pack* right
    for a in range(0, n_u, 3):
        for b in range(a if upper else 0, n_v, 4):
            own = out + a * out_stride + b
            left = at(u, a * stride)
            right = at(v, b * stride)
            if n_u - a == 1:
                add_inner_block(1, own, out_stride, left, right, n_v - b, stride, n)
            elif n_u - a == 2:
                add_inner_block(2, own, out_stride, left, right, n_v - b, stride, n)
            else:
                add_inner_block(3, own, out_stride, left, right, n_v - b, stride, n)


cdef void combine_some(double* out, pack* coef, pack* rows, intp stride, const int32_t* which,
                       intp n_rows, intp n) noexcept nogil:
    """Set out to the sum of coef[j] * rows[j], over the `n_rows` values of j in `which`."""
    cdef pack total[4]
    cdef intp place[4]
    cdef intp i, j, b, width = n_packed(rows)
    for i from 0 <= i < n by 4 * width:
        for b in range(4):
            total[b] = zero_of(rows)
            place[b] = min(i + b * width, n - width)
        for j in range(n_rows):
            for b in range(4):
                total[b] += times(at(rows, which[j] * stride + place[b])[0], coef, which[j])
        for b in range(4):
            store_widened(out + place[b], total[b])


cdef void add_inner_some(double* out, pack* u, pack* rows, intp stride, const int32_t* which,
                         intp n_rows, intp n) noexcept nogil:
    """Add the inner product of u and rows[j] to out[j], for the `n_rows` values of j in `which`."""
    cdef pack total[4]
    cdef pack* own[4]
    cdef double sums[4]
    cdef intp i, j, b, width = n_packed(rows)
    for j in range(0, n_rows, 4):
        for b in range(4):
            total[b] = zero_of(rows)
            own[b] = at(rows, which[min(j + b, n_rows - 1)] * stride)
        for i from 0 <= i < n by width:
            for b in range(4):
                total[b] += at(u, i)[0] * at(own[b], i)[0]
        sum_packs(sums, total[0], total[1], total[2], total[3])
        for b in range(min(4, n_rows - j)):
            out[which[j + b]] += sums[b]


cdef void multiply_rows(pack* out, pack* rows, pack* factor, intp n_rows, intp stride,
                        intp n) noexcept nogil:
    """Set out[j, i] to rows[j, i] * factor[i]."""
    cdef intp i, j, width = n_packed(out)
    for j in range(n_rows):
        for i from 0 <= i < n by width:
            at(out, j * stride + i)[0] = at(rows, j * stride + i)[0] * at(factor, i)[0]


cdef void convert(pack* out, const double* x, intp n) noexcept nogil:
    """Copy x to the precision of `out`.

    A float of at most 1e-15 in size becomes zero, since its products could be subnormal and slow.
    """
    cdef intp i
    cdef lanes value
    for i from 0 <= i < n by WIDTH:
        value = load(x + i)
        if pack is singles:
            value = choose(less(splat(1e-30), value * value), value, splat(0))
        store_narrowed(out, i, value)


cdef intp keep_large(double* x, const double* weight, double least, intp n,
                     int32_t* kept) noexcept nogil:
    """Set x[i] to 0 unless it is over least * weight[i].

    Lists the indices of the positive values that remain in `kept`, and returns their number.
    """
    cdef intp i, n_kept = 0
    for i from 0 <= i < n by WIDTH:
        store(x + i, choose(less(load(weight + i) * least, load(x + i)), load(x + i), splat(0)))
    for i in range(n):
        kept[n_kept] = i
        n_kept += x[i] > 0
    return n_kept


cdef void gather_rows(pack* out, intp out_stride, pack* rows, intp n_rows, intp stride,
                      const int32_t* kept, intp n_kept) noexcept nogil:
    """Set out[j, i] to rows[j, kept[i]]. Up to three entries past `n_kept` are overwritten."""
    cdef intp place[4]
    cdef intp i, j, b
    for i in range(0, n_kept, 4):
        for b in range(4):
            place[b] = kept[min(i + b, n_kept - 1)]
        for j in range(n_rows):
            for b in range(4):
                memcpy(at(out, j * out_stride + i + b), at(rows, j * stride + place[b]),
                       item_size(out))


cdef void square_root(double* x, intp n) noexcept nogil:
    cdef intp i
    for i in range(n):
        x[i] = sqrt(x[i])


cdef inline void subtract_several(const int count, double** rows, intp n, const double* vectors,
                                  intp stride, const double* factors) noexcept nogil:
    """Do `subtract_outer` for up to four vectors, in one pass over the triangle."""
    cdef intp i, j, b
    cdef double own[4]
    cdef double* row
    cdef lanes value
    for i in range(n):
        row = rows[i]
        for b in range(count):
            own[b] = factors[b] * vectors[b * stride + i]
        for j from 0 <= j <= i by WIDTH:
            value = load(row + j)
            for b in range(count):
                value -= load(vectors + b * stride + j) * own[b]
            store(row + j, value)


cdef void subtract_outer(double** rows, intp n, const double* vectors, intp stride,
                         const double* factors, intp count) noexcept nogil:
    """Subtract factor * v v' from a lower triangle, for each of `count` vectors v.

    Rows and vectors are padded to whole registers.
    """
    cdef intp b
    for b in range(0, count - 3, 4):
        subtract_several(4, rows, n, vectors + b * stride, stride, factors + b)
    for b in range(count - count % 4, count):
        subtract_several(1, rows, n, vectors + b * stride, stride, factors + b)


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
        combine_one(earlier, <lanes*>(matrix + j), stride, <lanes*>(matrix + j), stride, j, n)
        # Rounding can wipe out the pivot of a column that repeats another.
        pivot = 1 / sqrt(max(row[0] - earlier[0], 1e-13 * abs(row[0]), 1e-100))
        for i from 0 <= i < n by WIDTH:
            store(row + i, (load(row + i) - load(earlier + i)) * pivot)
