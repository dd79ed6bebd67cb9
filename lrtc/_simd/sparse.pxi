# Products with the sparse columns of a tile. Their coefficients are laid out by column, with
# several outputs padded to whole lanes. Short rows are run together in one flat loop, since the
# end of a loop per row could not be predicted; a long row keeps its sums in registers.

cdef enum:
    LONG_ROW = 12


cdef inline void one_output_by_row(double* out, const double* coef,
                                   const Entries* entries) noexcept nogil:
    cdef const int32_t* slot = entries.slot
    cdef const double* value = entries.value
    cdef double even, odd
    cdef int64_t e, end
    cdef intp i
    for i in range(entries.n_rows):
        e, end, even, odd = entries.start[i], entries.start[i + 1], 0, 0
        while e + 1 < end:
            even += value[e] * coef[slot[e]]
            odd += value[e + 1] * coef[slot[e + 1]]
            e += 2
        out[i] += even + odd + (value[e] * coef[slot[e]] if e < end else 0)


cdef inline void lanes_by_row(lanes* out, const double* coef, intp padded,
                              const Entries* entries) noexcept nogil:
    cdef int64_t e
    cdef lanes total
    cdef intp i
    for i in range(entries.n_rows):
        total = splat(0)
        for e in range(entries.start[i], entries.start[i + 1]):
            total += load(coef + entries.slot[e] * padded) * entries.value[e]
        out[i] = total


cdef void add_sparse_scores(double* out, intp stride, intp n_out, const double* coef,
                            const Entries* entries) noexcept nogil:
    """out[k, row] += value * coef[slot, k]."""
    cdef const int32_t* row = entries.row
    cdef const int32_t* slot = entries.slot
    cdef const double* value = entries.value
    cdef int64_t e, first = entries.start[0], last = entries.start[entries.n_rows]
    cdef intp padded = round_up(n_out, WIDTH), n = entries.n_rows, i, k, b
    cdef lanes by_row[TILE_ROWS]
    cdef bint long_rows = last - first > LONG_ROW * n
    if n_out == 1 and long_rows:
        one_output_by_row(out, coef, entries)
        return
    if n_out == 1:
        for e in range(first, last):
            out[row[e]] += value[e] * coef[slot[e]]
        return
    for k from 0 <= k < n_out by WIDTH:
        if long_rows:
            lanes_by_row(by_row, coef + k, padded, entries)
        else:
            for i in range(n):
                by_row[i] = splat(0)
            for e in range(first, last):
                by_row[row[e]] += load(coef + slot[e] * padded + k) * value[e]
        for b in range(min(<intp>WIDTH, n_out - k)):
            for i in range(n):
                out[(k + b) * stride + i] += (<double*>by_row)[i * WIDTH + b]


cdef void add_sparse_sums(double* out, const double* factor, intp stride, intp n_out,
                          const Entries* entries) noexcept nogil:
    """out[slot, k] += value * factor[k, row]: the transpose of add_sparse_scores."""
    cdef const int32_t* row = entries.row
    cdef const int32_t* slot = entries.slot
    cdef const double* value = entries.value
    cdef int64_t e, first = entries.start[0], last = entries.start[entries.n_rows]
    cdef intp padded = round_up(n_out, WIDTH), n = entries.n_rows, i, k, b
    cdef lanes by_row[TILE_ROWS]
    cdef double* target
    if n_out == 1:
        for e in range(first, last):
            out[slot[e]] += value[e] * factor[row[e]]
        return
    for i in range(n):
        by_row[i] = splat(0)
    for k from 0 <= k < n_out by WIDTH:
        for b in range(min(<intp>WIDTH, n_out - k)):
            for i in range(n):
                (<double*>by_row)[i * WIDTH + b] = factor[(k + b) * stride + i]
        for e in range(first, last):
            target = out + slot[e] * padded + k
            store(target, load(target) + by_row[row[e]] * value[e])
