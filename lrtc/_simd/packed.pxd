# The layout in which the kernels of scoring.pxi read linear equations. `Scorer` in
# _model/scorer.pyx packs a fitted model into it.

from libc.stdint cimport int32_t


# An equation starts with these rows, each `n_inputs` long. An input is a slope, or the indicator of
# a missing or special value. Its value is `clip(x, low, high) - centre`, except that IF_MISSING
# gives it for a NaN, and IF_CODE for a special value.
cdef enum:
    LOWS
    HIGHS
    CENTRES
    IF_MISSING
    IF_CODE
    COEFS  # from here on, vectors over the outputs: one per input, the intercept, one per level


cdef struct Packed:
    Py_ssize_t n_outputs
    Py_ssize_t stride  # the doubles in one vector over the outputs
    Py_ssize_t n_inputs  # padded to whole registers
    Py_ssize_t n_in_place  # this many leading inputs read the column of the same index
    Py_ssize_t n_code_rows
    Py_ssize_t n_categorical
    Py_ssize_t size  # the doubles in one equation
    int32_t* feature  # the feature that each input reads
    int32_t* first_input  # each feature's first input, and then the number of inputs
    int32_t* categorical  # the categorical features that are used
    int32_t* first_level  # the vector of their level 0; the one before is for unseen levels
    double* codes  # rows of the special values of each input, padded with NaN
    double* equations


# The `n` rows listed in `index`, of a C-ordered table with `width` columns.
cdef struct ListedRows:
    const double* table
    Py_ssize_t width
    const int32_t* index
    Py_ssize_t n
    bint were_found_finite  # the rows were just checked, so they are also in the cache
