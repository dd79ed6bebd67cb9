# The inner loops of prediction for dense rows, which _model/scorer.pyx calls. packed.pxd describes
# the layout of the equations. `own` points to the start of one equation.

from lrtc._simd.packed cimport CENTRES, COEFS, HIGHS, IF_CODE, IF_MISSING, LOWS, Packed, ListedRows


cdef extern from *:
    """
    #if WIDTH == 1
      #define gather(x, i) ((x)[*(i)])
    #else
      #define GATHER_2(x, i) (x)[(i)[0]], (x)[(i)[1]]
      #define GATHER_4(x, i) GATHER_2(x, i), GATHER_2(x, (i) + 2)
      #if WIDTH == 2
        #define gather(x, i) ((lanes){GATHER_2(x, i)})
      #elif WIDTH == 4
        #define gather(x, i) ((lanes){GATHER_4(x, i)})
      #else
        #define gather(x, i) ((lanes){GATHER_4(x, i), GATHER_4(x, (i) + 4)})
      #endif
    #endif
    """
    lanes gather(const double* x, const int32_t* index) noexcept nogil
    lanes gather_intp "gather"(const double* x, const intp* index) noexcept nogil


cdef bint all_finite(const double* x, intp n) noexcept nogil:
    """Return whether no value is NaN or infinite, for any n.

    Their exponent has all bits set, so adding 1 to it carries into the sign bit.
    """
    cdef const unsigned long long* words = <const unsigned long long*>x
    cdef unsigned long long carried = 0
    cdef intp i
    for i in range(n):
        carried |= (words[i] & 0x7ff0000000000000ULL) + 0x0010000000000000ULL
    return carried >> 63 == 0


cdef inline lanes read_inputs(const Packed* packed, const double* own, const double* row,
                              intp i, bint is_finite) noexcept nogil:
    """Return a row's values of WIDTH inputs from the i-th on, minus their centres."""
    cdef intp c, n = packed.n_inputs
    cdef lanes x = load(row + i) if i < packed.n_in_place else gather(row, packed.feature + i)
    cdef lanes low = load(own + LOWS * n + i), high = load(own + HIGHS * n + i)
    cdef lanes value = at_least(x, low)
    value = at_most(value, high) - load(own + CENTRES * n + i)
    if not is_finite:
        value = choose(same(x, x), value, load(own + IF_MISSING * n + i))
    for c in range(packed.n_code_rows):
        value = choose(same(x, load(packed.codes + c * n + i)), load(own + IF_CODE * n + i), value)
    return value


cdef inline intp level_in(const Packed* packed, const double* row, intp c) noexcept nogil:
    """Return the index of the vector that a row's level of the c-th categorical feature adds."""
    cdef double code = row[packed.categorical[c]]
    return packed.first_level[c] + <intp>(code if code > -1 else -1)


cdef inline double sum_levels(const Packed* packed, const double* coef,
                              const double* row) noexcept nogil:
    """Return the intercept plus the effects of a row's levels, for a model with one output."""
    cdef double total = coef[packed.n_inputs]
    cdef intp c
    for c in range(packed.n_categorical):
        total += coef[level_in(packed, row, c)]
    return total


cdef inline double score_one_output(const Packed* packed, const double* own, const double* row,
                                    bint is_finite) noexcept nogil:
    cdef const double* coef = own + COEFS * packed.n_inputs
    cdef lanes total = splat(0)
    cdef intp i
    for i from 0 <= i < packed.n_inputs by WIDTH:
        total += read_inputs(packed, own, row, i, is_finite) * load(coef + i)
    return sum_levels(packed, coef, row) + sum_lanes(total)


# What is added up for some outputs of one row: a range of inputs, and one of categorical features.
cdef struct Addends:
    const double* row
    const double* inputs
    const double* vectors
    intp start  # the vector that the sum starts from, or -1
    intp first_input, end_input, first_categorical, end_categorical


cdef inline void add_registers(double* out, const Packed* packed, const Addends* parts, intp k,
                               intp n) noexcept nogil:
    """Write the sums for n registers of outputs, from output k on.

    Each register has two partial sums, so that an addition need not wait for the last one.
    """
    cdef const double* vectors = parts.vectors + k
    cdef lanes even[4]
    cdef lanes odd[4]
    cdef intp b, j, i = parts.first_input, stride = packed.stride
    for b in range(n):
        odd[b] = splat(0)
        even[b] = load(vectors + parts.start * stride + b * WIDTH) if parts.start >= 0 else odd[b]
    while i + 1 < parts.end_input:
        for b in range(n):
            even[b] += load(vectors + i * stride + b * WIDTH) * parts.inputs[i]
            odd[b] += load(vectors + (i + 1) * stride + b * WIDTH) * parts.inputs[i + 1]
        i += 2
    if i < parts.end_input:
        for b in range(n):
            even[b] += load(vectors + i * stride + b * WIDTH) * parts.inputs[i]
    for i in range(parts.first_categorical, parts.end_categorical):
        j = level_in(packed, parts.row, i)
        for b in range(n):
            odd[b] += load(vectors + j * stride + b * WIDTH)
    for b in range(n - 1):
        store(out + k + b * WIDTH, even[b] + odd[b])
    store_first(out + k + (n - 1) * WIDTH, even[n - 1] + odd[n - 1],
                packed.n_outputs - k - (n - 1) * WIDTH)


cdef inline void store_first(double* out, lanes x, intp n) noexcept nogil:
    """Store only the first n lanes of x, or all if n is at least WIDTH."""
    cdef intp i
    if n >= WIDTH:
        store(out, x)
        return
    for i in range(WIDTH - 1):
        if i < n:
            out[i] = (<double*>&x)[i]


cdef inline void add_addends(double* out, const Packed* packed,
                             const Addends* parts) noexcept nogil:
    """Write the sum of `parts` for every output.

    Each call has a constant number of registers, so that the compiler keeps the sums in them.
    """
    cdef intp k = 0
    while packed.stride - k >= 4 * WIDTH:
        add_registers(out, packed, parts, k, 4)
        k += 4 * WIDTH
    if packed.stride - k == 3 * WIDTH:
        add_registers(out, packed, parts, k, 3)
    elif packed.stride - k == 2 * WIDTH:
        add_registers(out, packed, parts, k, 2)
    elif packed.stride > k:
        add_registers(out, packed, parts, k, 1)


cdef inline Addends read_row(const Packed* packed, intp equation, const double* row,
                             bint is_finite, double* inputs) noexcept nogil:
    """Write a row's inputs to `inputs`, and return the addends of its whole score."""
    cdef const double* own = packed.equations + equation * packed.size
    cdef intp i, n = packed.n_inputs
    for i from 0 <= i < n by WIDTH:
        store(inputs + i, read_inputs(packed, own, row, i, is_finite))
    return Addends(row, inputs, own + COEFS * n, n, 0, n, 0, packed.n_categorical)


cdef inline void fetch_row(const double* row, intp width) noexcept nogil:
    cdef intp j
    for j from 0 <= j < min(width, 64) by 8:
        prefetch(row + j)


cdef void score_rows(double* out, const Packed* equations, const ListedRows* given,
                     const int32_t* equation, double* inputs) noexcept nogil:
    """Write out[i, output], the score of the i-th given row by the equation `equation[i]`.

    `inputs` is scratch memory for `n_inputs` doubles.
    """
    cdef Packed packed = equations[0]  # copies, which no store can be taken to change
    cdef ListedRows rows = given[0]
    cdef const double* row
    cdef const double* own
    cdef Addends parts
    cdef intp i
    if packed.n_outputs == 1 and rows.were_found_finite:
        for i in range(rows.n):
            own = packed.equations + equation[i] * packed.size
            out[i] = score_one_output(&packed, own, rows.table + rows.index[i] * rows.width, True)
        return
    for i in range(rows.n):
        fetch_row(rows.table + rows.index[min(i + 8, rows.n - 1)] * rows.width, rows.width)
        row = rows.table + rows.index[i] * rows.width
        if packed.n_outputs == 1:
            own = packed.equations + equation[i] * packed.size
            out[i] = score_one_output(&packed, own, row, False)
        else:
            parts = read_row(&packed, equation[i], row, rows.were_found_finite, inputs)
            add_addends(out + i * packed.n_outputs, &packed, &parts)


cdef void score_ramps(double* out, const Packed* equations, const ListedRows* rows) noexcept nogil:
    """Write each row's score by the first equation, which must have one output.

    Each lane holds a different row, so that all the ramps of a feature share one reading of it.
    """
    cdef Packed packed = equations[0]
    cdef const double* coef = packed.equations + COEFS * packed.n_inputs
    cdef intp starts[4 * WIDTH]
    cdef lanes total[4]
    cdef intp first, i, last = rows.n - 1
    for first from 0 <= first < rows.n by 4 * WIDTH:
        for i in range(4 * WIDTH):
            starts[i] = rows.index[min(first + i, last)] * rows.width
            fetch_row(rows.table + rows.index[min(first + 4 * WIDTH + i, last)] * rows.width,
                      rows.width)
        sum_ramps(total, &packed, rows.table, starts, packed.first_input[rows.width])
        for i in range(min(4 * WIDTH, rows.n - first)):
            out[first + i] = (<double*>total)[i] + sum_levels(&packed, coef, rows.table + starts[i])


cdef inline void sum_ramps(lanes* out, const Packed* packed, const double* table,
                           const intp* starts, intp n_inputs) noexcept nogil:
    """Write the sum of coefficient times input, for the 4 * WIDTH rows at `table + starts[i]`."""
    cdef lanes x[4]
    cdef lanes value[4]
    cdef lanes total[4]
    cdef const double* own
    cdef double code, probe = 0
    cdef intp b, c, i, n = packed.n_inputs
    for b in range(4):
        total[b] = x[b] = splat(0)
    for i in range(n_inputs):
        own = packed.equations + i
        if i == 0 or packed.feature[i] != packed.feature[i - 1]:
            for b in range(4):
                x[b] = gather_intp(table + packed.feature[i], starts + b * WIDTH)
            probe = sum_lanes((x[0] + x[1]) + (x[2] + x[3]))
        for b in range(4):
            value[b] = at_least(x[b], splat(own[LOWS * n]))
            value[b] = at_most(value[b], splat(own[HIGHS * n])) - own[CENTRES * n]
        if probe != probe:
            for b in range(4):
                value[b] = choose(same(x[b], x[b]), value[b], splat(own[IF_MISSING * n]))
        for c in range(packed.n_code_rows):
            code = packed.codes[c * n + i]
            if code != code:
                break
            for b in range(4):
                value[b] = choose(same(x[b], splat(code)), splat(own[IF_CODE * n]), value[b])
        for b in range(4):
            total[b] += value[b] * own[COEFS * n]
    for b in range(4):
        out[b] = total[b]


cdef void score_by_feature(double* out, const Packed* equations, const double* row, intp width,
                           intp equation, double* inputs) noexcept nogil:
    """Write out[feature, output], which is what the feature's terms add to a row's score."""
    cdef Packed packed = equations[0]
    cdef Addends parts = read_row(&packed, equation, row, False, inputs)
    cdef intp i, j, c = 0
    cdef double total
    if packed.n_outputs == 1:
        for j in range(width):
            total = 0
            for i in range(packed.first_input[j], packed.first_input[j + 1]):
                total += inputs[i] * parts.vectors[i]
            out[j] = total
        for c in range(packed.n_categorical):
            out[packed.categorical[c]] = parts.vectors[level_in(&packed, row, c)]
        return
    parts.start = -1
    for j in range(width):
        parts.first_input = packed.first_input[j]
        parts.end_input = packed.first_input[j + 1]
        parts.first_categorical = c
        c += c < packed.n_categorical and packed.categorical[c] == j
        parts.end_categorical = c
        add_addends(out + j * packed.n_outputs, &packed, &parts)


cdef void exponentiate(double* x, intp n) noexcept nogil:
    """Replace x by exp(x), for x <= 0."""
    cdef intp i
    for i from 0 <= i < n by WIDTH:
        store(x + i, exp_lanes(load(x + i)))
