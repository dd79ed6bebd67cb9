# Products with the sparse columns of a tile. Their coefficients are laid out by column, with
# several outputs padded to whole lanes. Short rows are run together in one flat loop, since the
# end of a loop per row could not be predicted; a long row keeps its sums in registers.

cdef enum:
    LONG_ROW = 12


cdef inline double number(pack* x, intp i) noexcept nogil:
    return (<double*>x)[i] if pack is lanes else (<float*>x)[i]


cdef inline double value_of(pack* value, intp e) noexcept nogil:
    return number(value, e) if value else 1


cdef inline void one_output_scores(double* out, const double* coef, const Entries* entries,
                                   pack* value) noexcept nogil:
    cdef const int32_t* slot = entries.slot
    cdef const int32_t* row = entries.row
    cdef double even, odd
    cdef int64_t e, end
    cdef intp i
    if entries.start[entries.n_rows] <= LONG_ROW * entries.n_rows:
        for e in range(entries.start[entries.n_rows]):
            out[row[e]] += value_of(value, e) * coef[slot[e]]
        return
    for i in range(entries.n_rows):
        e = entries.start[i]
        end = entries.start[i + 1]
        even = 0
        odd = 0
        while e + 1 < end:
            even += value_of(value, e) * coef[slot[e]]
            odd += value_of(value, e + 1) * coef[slot[e + 1]]
            e += 2
        out[i] += even + odd + (value_of(value, e) * coef[slot[e]] if e < end else 0)


cdef inline void lane_scores(lanes* out, const double* coef, intp padded, const Entries* entries,
                             pack* value) noexcept nogil:
    cdef const int32_t* slot = entries.slot
    cdef const int32_t* row = entries.row
    cdef int64_t e, end
    cdef lanes even, odd
    cdef intp i
    if entries.start[entries.n_rows] <= LONG_ROW * entries.n_rows:
        for i in range(entries.n_rows):
            out[i] = splat(0)
        for e in range(entries.start[entries.n_rows]):
            out[row[e]] += load(coef + slot[e] * padded) * value_of(value, e)
        return
    for i in range(entries.n_rows):
        e = entries.start[i]
        end = entries.start[i + 1]
        even = splat(0)
        odd = splat(0)
        while e + 1 < end:
            even += load(coef + slot[e] * padded) * value_of(value, e)
            odd += load(coef + slot[e + 1] * padded) * value_of(value, e + 1)
            e += 2
        if e < end:
            even += load(coef + slot[e] * padded) * value_of(value, e)
        out[i] = even + odd


cdef void add_sparse_scores(double* out, intp stride, intp n_out, const double* coef,
                            const Entries* entries, pack* values) noexcept nogil:
    """out[k, row] += value * coef[slot, k]. `values` are those of the entries."""
    cdef intp padded = round_up(n_out, WIDTH), n = entries.n_rows, i, k, b
    cdef lanes by_row[TILE_ROWS]
    cdef lanes square[WIDTH]
    cdef double* target
    if n_out == 1:
        if values:
            one_output_scores(out, coef, entries, values)
        else:
            one_output_scores(out, coef, entries, <pack*>NULL)
        return
    for k from 0 <= k < n_out by WIDTH:
        if values:
            lane_scores(by_row, coef + k, padded, entries, values)
        else:
            lane_scores(by_row, coef + k, padded, entries, <pack*>NULL)
        for i in range(n, round_up(n, WIDTH)):
            by_row[i] = splat(0)
        for i from 0 <= i < n by WIDTH:
            for b in range(WIDTH):
                square[b] = by_row[i + b]
            transpose(square)
            for b in range(WIDTH):
                if k + b < n_out:
                    target = out + (k + b) * stride + i
                    store(target, load(target) + square[b])


cdef inline void sparse_sums(double* out, pack* factor, intp stride, intp n_out,
                             const Entries* entries, pack* value) noexcept nogil:
    cdef const int32_t* row = entries.row
    cdef const int32_t* slot = entries.slot
    cdef int64_t e, n_entries = entries.start[entries.n_rows]
    cdef intp padded = round_up(n_out, WIDTH), n = entries.n_rows, i, k, b
    cdef lanes by_row[TILE_ROWS]
    cdef lanes square[WIDTH]
    cdef pack* source[WIDTH]
    cdef double own
    cdef double* target
    if n_out == 1 and n_entries > LONG_ROW * n:
        for i in range(n):
            own = number(factor, i)
            for e in range(entries.start[i], entries.start[i + 1]):
                out[slot[e]] += value_of(value, e) * own
        return
    if n_out == 1:
        for e in range(n_entries):
            out[slot[e]] += value_of(value, e) * number(factor, row[e])
        return
    for k from 0 <= k < n_out by WIDTH:
        for b in range(WIDTH):
            source[b] = at(factor, min(k + b, n_out - 1) * stride)
        for i from 0 <= i < n by WIDTH:
            for b in range(WIDTH):
                square[b] = load_widened(source[b], i)
            transpose(square)
            for b in range(WIDTH):
                by_row[i + b] = square[b]
        for e in range(n_entries):
            target = out + slot[e] * padded + k
            store(target, load(target) + by_row[row[e]] * value_of(value, e))


cdef void add_sparse_sums(double* out, pack* factor, intp stride, intp n_out,
                          const Entries* entries) noexcept nogil:
    """out[slot, k] += value * factor[k, row]: the transpose of add_sparse_scores."""
    if entries.value:
        sparse_sums(out, factor, stride, n_out, entries, <pack*>entries.value)
    else:
        sparse_sums(out, factor, stride, n_out, entries, <pack*>NULL)


cdef void add_by_term(double* out, const double* vectors, intp padded, const int32_t* rows, intp n,
                      const int64_t* start, const int32_t* term) noexcept nogil:
    """Add each row's vector to the sums of the terms that the whole table lists for it."""
    cdef int64_t e
    cdef intp i, k
    cdef lanes own
    cdef double* target
    for i in range(n):
        prefetch(start + rows[min(i + 16, n - 1)])
        prefetch(term + start[rows[min(i + 8, n - 1)]])
        for k from 0 <= k < padded by WIDTH:
            own = load(vectors + i * padded + k)
            for e in range(start[rows[i]], start[rows[i] + 1]):
                target = out + term[e] * padded + k
                store(target, load(target) + own)


cdef void add_by_bin(double* sums, const double* vectors, intp size, const uint8_t* bins,
                     intp n) noexcept nogil:
    """Add each row's vector, whose size is a multiple of 4, to the sums of its bin."""
    cdef double[4] total
    cdef intp i, j, b
    cdef double* target
    for i in range(n):
        target = sums + bins[i] * size
        for j from 0 <= j < size by 4:
            for b in range(4):
                total[b] = target[j + b] + vectors[i * size + j + b]
            for b in range(4):
                target[j + b] = total[b]
