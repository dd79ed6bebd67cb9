# Products with the sparse columns of a tile. Their coefficients are laid out by column, with
# several outputs padded to whole lanes. Each pass runs down the entries in one flat loop, since
# the end of a loop per row could not be predicted.


cdef void add_sparse_scores(double* out, intp stride, intp n_out, const double* coef,
                            const Entries* entries) noexcept nogil:
    """out[k, row] += value * coef[slot, k]."""
    cdef const int32_t* row = entries.row
    cdef const int32_t* slot = entries.slot
    cdef const double* value = entries.value
    cdef int64_t e, first = entries.start[0], last = entries.start[entries.n_rows]
    cdef intp padded = round_up(n_out, WIDTH), n = entries.n_rows, i, k, b
    cdef lanes by_row[TILE_ROWS]
    cdef int64_t half = (last - first) // 2
    if n_out == 1:
        # Two distant entries at a time, so that one row's additions overlap with another's.
        for e in range(first, first + half):
            out[row[e]] += value[e] * coef[slot[e]]
            out[row[e + half]] += value[e + half] * coef[slot[e + half]]
        for e in range(first + 2 * half, last):
            out[row[e]] += value[e] * coef[slot[e]]
        return
    for k from 0 <= k < n_out by WIDTH:
        for i in range(n):
            by_row[i] = splat(0)
        for e in range(first, first + half):
            by_row[row[e]] += load(coef + slot[e] * padded + k) * value[e]
            by_row[row[e + half]] += load(coef + slot[e + half] * padded + k) * value[e + half]
        for e in range(first + 2 * half, last):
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
