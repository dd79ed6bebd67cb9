# Products with the sparse columns of a block of rows, and sums of rows by term or by bin.
#
# Coefficients have shape (n_columns, padded), where `padded` is 1 for one output, and else the
# number of outputs rounded up to whole registers. Short rows share one flat loop, since the
# processor could not predict the end of a loop for each row. A long row keeps its sums in
# registers.

cdef enum:
    LONG_ROW = 12


cdef inline double number(pack* x, intp i) noexcept nogil:
    return (<double*>x)[i] if pack is lanes else (<float*>x)[i]


cdef inline double value_of(pack* value, intp e) noexcept nogil:
    return number(value, e) if value else 1


cdef inline void one_output_scores(double* out, const double* coef, const Entries* entries,
                                   pack* value) noexcept nogil:
    """Add value * coef[slot] to out[row], for every entry."""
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
    """Set out[row] to the sum of value * coef[slot] over its entries, for WIDTH outputs."""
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
    """Add value * coef[slot, k] to out[k, row], for every entry and output k.

    `values` are those of the entries, or NULL if all are 1.
    """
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
    """Do `add_sparse_sums`. It is inlined twice, so that the test for NULL values is free."""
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
    """Add value * factor[k, row] to out[slot, k]. This is the transpose of `add_sparse_scores`."""
    if entries.value:
        sparse_sums(out, factor, stride, n_out, entries, <pack*>entries.value)
    else:
        sparse_sums(out, factor, stride, n_out, entries, <pack*>NULL)


cdef void add_by_term(double* out, const double* vectors, intp padded, const int32_t* rows, intp n,
                      const int64_t* start, const int32_t* term) noexcept nogil:
    """Add vectors[i] to out[t], for each term t of the row `rows[i]`. Both are `padded` wide.

    `start` and `term` list the terms of every row of the whole table, as in a CSR matrix.
    """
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
