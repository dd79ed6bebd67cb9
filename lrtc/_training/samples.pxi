# Draws samples of rows.
#
# This file is part of `dataset.pyx`. Each row has a 32-bit hash that depends only on its index and
# the seed. It is drawn if that hash is at most its rate times 2^32 - 1. So a sample does not depend
# on the number of threads.


cdef enum:
    MOST_CHUNKS = 64
    ROW_WORK = 4


cdef struct Draw:
    const int32_t* row
    intp n_rows, n_chunks
    uint32_t shift, most  # the highest row_hash that any stratum draws
    const double* rate
    const double* stratum  # NULL where all have one rate
    int32_t* found  # each chunk's, from the place of its first row on
    intp n_found[MOST_CHUNKS]


cdef inline uint32_t shift_of(uint64_t seed) noexcept nogil:
    return <uint32_t>(seed * 0x85EBCA6BU)


cdef inline uint32_t row_hash(int32_t row, uint32_t shift) noexcept nogil:
    """Return a row's hash. Steps of the golden ratio spread evenly, even over periodic rows."""
    return <uint32_t>row * 0x9E3779B9U + shift


cdef inline uint32_t hash_limit(double rate) noexcept nogil:
    return <uint32_t>(min(rate, 1.0) * 4294967295.0)


def are_drawn(rows, rates, uint64_t seed):
    """Return a mask of the `rows` in the sample. `rates` has one rate, or one for each row."""
    cdef const int32_t* row = ints_of(rows)
    cdef const double* rate = doubles_of(rates)
    cdef intp i, n = len(rows)
    cdef uint32_t shift = shift_of(seed), most
    result = np.empty(n, bool)
    cdef uint8_t* is_drawn = <uint8_t*>cnp.PyArray_DATA(result)
    if len(rates) == 1:
        most = hash_limit(rate[0])
        for i in range(n):
            is_drawn[i] = row_hash(row[i], shift) <= most
    else:
        for i in range(n):
            is_drawn[i] = row_hash(row[i], shift) <= hash_limit(rate[i])
    return result


cdef void draw_chunk(void* context, intp chunk, intp seat) noexcept nogil:
    """Draw from one chunk of rows: first at the highest rate, then at each stratum's own."""
    cdef Draw* draw = <Draw*>context
    cdef intp i, n = 0, n_kept = 0, first = draw.n_rows * chunk // draw.n_chunks
    cdef int32_t* found = draw.found + first
    cdef uint32_t shift = draw.shift
    cdef uint32_t most = draw.most
    cdef int32_t row
    for i in range(first, draw.n_rows * (chunk + 1) // draw.n_chunks):
        found[n] = row = draw.row[i]
        n += row_hash(row, shift) <= most
    for i in range(n if draw.stratum else 0):
        found[n_kept] = row = found[i]
        n_kept += row_hash(row, shift) <= hash_limit(draw.rate[<intp>draw.stratum[row]])
    draw.n_found[chunk] = n_kept if draw.stratum else n


def drawn_rows(rows, rates, strata, uint64_t seed):
    """Return those of `rows` that are in the sample, in their order.

    `rates` has one rate, or one for each stratum. `strata` has the stratum of every row of the
    table, as float64, and is read only if there are several rates.
    """
    cdef Workspace space = Workspace()
    cdef Draw draw
    cdef intp i, n = 0
    draw.row = ints_of(rows)
    draw.n_rows = len(rows)
    draw.found = space.ints(len(rows))
    draw.n_chunks = min(1 + ROW_WORK * draw.n_rows // BLOCK_WORK, <intp>MOST_CHUNKS)
    draw.rate = doubles_of(rates)
    draw.stratum = doubles_of(strata) if len(rates) > 1 else NULL
    draw.shift = shift_of(seed)
    draw.most = 0
    for i in range(len(rates)):
        draw.most = max(draw.most, hash_limit(draw.rate[i]))
    with nogil:
        share(draw_chunk, &draw, draw.n_chunks, <double>ROW_WORK * draw.n_rows)
    for i in range(draw.n_chunks):
        n += draw.n_found[i]
    result = new_ints(n)
    cdef int32_t* out = <int32_t*>ints_of(result)
    for i in range(draw.n_chunks):
        n = draw.n_found[i]
        memcpy(out, draw.found + draw.n_rows * i // draw.n_chunks, n * sizeof(int32_t))
        out += n
    return result
