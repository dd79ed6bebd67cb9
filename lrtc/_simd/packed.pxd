# Linear equations as the scoring kernels read them.

from libc.stdint cimport int32_t


# An equation starts with these rows, each `n_inputs` long. An input is a slope or an indicator of
# a gap or special value, and is worth clip(x, low, high) - centre unless x is missing or a code.
cdef enum:
    LOWS
    HIGHS
    CENTRES
    IF_MISSING
    IF_CODE
    COEFS  # from here on, vectors over the outputs: one per input, the intercept, one per level


cdef struct Packed:
    Py_ssize_t n_outputs
    Py_ssize_t stride  # of the vectors
    Py_ssize_t n_inputs  # padded to whole registers
    Py_ssize_t n_in_place  # the first inputs, if they are the table's first columns
    Py_ssize_t n_code_rows
    Py_ssize_t n_categorical
    Py_ssize_t size  # of an equation
    int32_t* feature  # of each input
    int32_t* first_input  # by feature, and one more
    int32_t* categorical  # the features
    int32_t* first_level  # of each of them, among the vectors; the one before is for unseen levels
    double* codes  # rows of the special values of each input, padded with NaN
    double* equations


cdef struct Rows:
    const double* table
    Py_ssize_t width
    const int32_t* index
    Py_ssize_t n
    bint were_found_finite  # and so are in the cache
