# Declares the table of vector kernels, and the structs that they read. Other modules get the table
# from `best_kernels()`. Each kernel is described at its definition, in a .pxi file of this folder.
#
# `width` is the number of doubles in a register. Unless a kernel says otherwise, a length `n` must
# be a multiple of it. A `stride` is the distance between two rows of an array, in numbers.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from lrtc._simd.packed cimport Packed, ListedRows


ctypedef Py_ssize_t intp


cdef enum:
    TILE_ROWS = 368  # a multiple of 16 but not of 32, so that columns spread over cache sets


cdef enum Loss:
    SQUARED
    LOGISTIC
    SOFTMAX
    TWEEDIE  # with a log link; Poisson and gamma are its powers 1 and 2


# The sums from which a Tweedie loss's dispersion is estimated, as squares / n_rows.
cdef struct Scatter:
    double squares, n_rows


# The shape of a Tweedie loss. A row's variance is dispersion * mean^power / precision.
cdef struct TweedieShape:
    double power, mean_precision
    double zero  # the rate that stands in for a target of 0


# A block of rows. Arrays with a row per output have the row stride `stride`.
cdef struct Tile:
    Loss loss
    intp n
    intp stride
    intp n_outputs
    const double* classes  # the class that each output stands for
    const double* target
    const double* weight
    bint is_unweighted  # all weights are 1, except for 0 in the padding
    double* fitted  # scores going into `evaluate`; what `curvature` needs after it
    # A further number of each row, or NULL: its offset in a logistic loss, or its precision in a
    # Tweedie loss.
    const double* known
    TweedieShape shape
    Scatter* scatter  # if not NULL, `evaluate` adds a Tweedie loss's sums to it


# The non-zero entries of the sparse terms in a block of rows, ordered by row.
cdef struct Entries:
    intp n_rows
    const int32_t* start  # each row's first entry, and then the number of entries
    const int32_t* row  # each entry's row within the block
    const int32_t* slot  # each entry's column
    const void* value  # in the design's precision; NULL if all are 1


# A column is (clip(x, start, stop) - origin) * factor, with `fill` for NaN.
cdef struct Scaling:
    double fill, start, stop, origin, factor


# A column is `clip((x - low) / width, floor, ceiling) - shift`. If x is NaN, `fill` replaces the
# ratio. Half of `low` and of `width` are used, since the difference of two doubles may overflow.
cdef struct Ramp:
    double half_low, over_half_width, floor, ceiling, fill, shift


# The criterion of a split search. For one row, r is the residual, h the curvature, and a the value
# of a term. R and S are the sums of r and h.
cdef enum Kind:
    ONE_OUTPUT  # sums are (R, S)
    GINI  # sums are class weights
    ENTROPY
    SCORE_TEST  # sums are R and S per output, then r a, h a and h a^2 per output and term


# What a split search adds up over rows. A sum has `width` values and then the row count.
cdef struct Tally:
    Kind kind
    intp width
    const double* values  # R per row; a one-hot row per class; or per row r, h, and a by output
    const double* weight  # S per row, or the row's weight; NULL if all are 1
    const double* count  # what the row counts for leaf minimums; NULL if all are 1
    const int32_t* label
    intp n_outputs
    intp n_terms
    double ridge
    double slope_ridge
    double slope_price  # a slope adds to a cut's score only what it gains beyond this
    const double* uncut  # by output and term: the slope's statistic without a cut


# The inputs and results of one search for the best cut along a sorted column.
cdef struct Scan:
    const uint32_t* order  # position * 2, plus 1 where the value differs from the one before
    intp first  # the entries before it are in `left` already
    intp n
    intp n_all  # with any missing values that stay on the right
    double* left  # the sum of the rows that start on the left; overwritten
    const double* total
    double least  # bounds on the count to the left of a cut
    double most
    double spacing  # the least count between two cuts that are tried
    double score  # in: the score to beat; out: the best
    intp index  # out: the first entry on the right of the best cut; -1 if none won
    double count  # out: the count to its left
    intp n_cuts  # out: how many cuts were tried


# The kernels for columns of one precision. `void` stands for double or float. Their lengths must be
# multiples of twice the `width`, since a register holds twice as many floats.
cdef struct Precision:
    intp item_size
    void (*combine)(double*, intp, const void*, const void*, intp, intp, intp) noexcept nogil
    void (*add_inner)(double*, intp, const void*, intp, const void*, intp, intp, intp,
                      bint) noexcept nogil
    void (*combine_some)(double*, const void*, const void*, intp, const int32_t*, intp,
                         intp) noexcept nogil
    void (*add_inner_some)(double*, const void*, const void*, intp, const int32_t*, intp,
                           intp) noexcept nogil
    void (*multiply_rows)(void*, const void*, const void*, intp, intp, intp) noexcept nogil
    void (*convert)(void*, const double*, intp) noexcept nogil
    void (*gather_rows)(void*, intp, const void*, intp, intp, const int32_t*, intp) noexcept nogil
    void (*standardise)(void*, const double*, intp, const Scaling*) noexcept nogil
    void (*ramp)(void*, const double*, intp, const Ramp*) noexcept nogil
    void (*indicate)(void*, const double*, intp, double, double) noexcept nogil
    void (*add_sparse_scores)(double*, intp, intp, const double*, const Entries*,
                              const void*) noexcept nogil
    void (*add_sparse_sums)(double*, const void*, intp, intp, const Entries*) noexcept nogil


cdef struct Kernels:
    intp width
    Precision doubles, floats
    double (*dot)(const double*, const double*, intp) noexcept nogil
    double (*total)(const double*, intp) noexcept nogil
    intp (*keep_large)(double*, const double*, double, intp, int32_t*) noexcept nogil
    void (*invert_cholesky)(double*, intp, intp) noexcept nogil
    void (*subtract_outer)(double**, intp, const double*, intp, const double*, intp) noexcept nogil
    void (*add_by_bin)(double*, const double*, intp, const uint8_t*, intp) noexcept nogil
    void (*square_root)(double*, intp) noexcept nogil
    void (*add_by_term)(double*, const double*, intp, const int32_t*, intp, const int64_t*,
                        const int32_t*) noexcept nogil
    void (*measure_column)(const double*, const double*, intp, const Scaling*, double*,
                           double*) noexcept nogil
    double (*evaluate)(const Tile*, double*) noexcept nogil
    void (*curvature)(const Tile*, double*) noexcept nogil
    void (*apply_curvature)(const Tile*, double*) noexcept nogil
    void (*minus_log)(double*, intp) noexcept nogil
    void (*add_rows)(const Tally*, double*, const uint32_t*, intp) noexcept nogil
    void (*add_by_code)(const Tally*, double*, intp, const uint32_t*, intp,
                        uint32_t) noexcept nogil
    double (*score_cut)(const Tally*, const double*, const double*) noexcept nogil
    void (*scan)(const Tally*, Scan*) noexcept nogil
    bint (*all_finite)(const double*, intp) noexcept nogil
    void (*score_rows)(double*, const Packed*, const ListedRows*, const int32_t*,
                       double*) noexcept nogil
    void (*score_ramps)(double*, const Packed*, const ListedRows*) noexcept nogil
    void (*score_by_feature)(double*, const Packed*, const double*, intp, intp,
                             double*) noexcept nogil
    void (*exponentiate)(double*, intp) noexcept nogil


cdef const Kernels* best_kernels() noexcept nogil


cdef inline intp round_up(intp n, intp step) noexcept nogil:
    return (n + step - 1) // step * step


# Where the sums of h, r a, h a and h a^2 start in a score test's sums. Those of r start at 0.
cdef struct Offsets:
    intp h, ra, ha, haa, end


cdef inline Offsets offsets_of(const Tally* tally, intp width) noexcept nogil:
    cdef intp head = round_up(tally.n_outputs, width), block = tally.n_outputs * tally.n_terms
    return Offsets(head, 2 * head, 2 * head + block, 2 * head + 2 * block, 2 * head + 3 * block)


cdef inline bint beats(double score, double best) noexcept nogil:
    """Return whether a score is higher by more than rounding, so that ties go to the first."""
    return score > best + 1e-10 * (best if best > 0 else -best)


cdef extern from *:
    """
    #if defined(__GNUC__)
      #define lrtc_prefetch(address) __builtin_prefetch(address)
    #else
      #define lrtc_prefetch(address)
    #endif
    """
    void prefetch "lrtc_prefetch"(const void* address) noexcept nogil
