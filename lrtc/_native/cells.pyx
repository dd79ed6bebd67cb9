"""How compiled code reads NumPy arrays and encoded tables."""

cimport cython
cimport numpy as cnp

from lrtc._simd.table cimport best_kernels

cnp.import_array()


cdef const void* data_of(object array, int dtype) except NULL:
    """A memoryview would do, but taking one costs as much as a small node's arithmetic."""
    if not (
        cnp.PyArray_Check(array)
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
        and cnp.PyArray_ISCARRAY_RO(array)
    ):
        raise TypeError(f"Expected a C-ordered {cnp.PyArray_DescrFromType(dtype)} array.")
    return cnp.PyArray_DATA(array)


cdef const double* doubles_of(object array) except NULL:
    return <const double*>data_of(array, cnp.NPY_FLOAT64)


cdef const int32_t* ints_of(object array) except NULL:
    return <const int32_t*>data_of(array, cnp.NPY_INT32)


cdef object new_doubles(intp n):
    return cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&n, cnp.NPY_FLOAT64, 0)


cdef object new_ints(intp n):
    return cnp.PyArray_EMPTY(1, <cnp.npy_intp*>&n, cnp.NPY_INT32, 0)


@cython.final
cdef class Cells:
    """An encoded table: a C-ordered array, or a CSR matrix with sorted int32 indices."""

    def __init__(self, matrix):
        self.matrix, self.listings = matrix, {}
        self.n_rows, self.n_columns = matrix.shape
        self.is_sparse = not cnp.PyArray_Check(matrix)
        self.data = doubles_of(matrix.data if self.is_sparse else matrix)
        if self.is_sparse:
            self.indices, self.indptr = ints_of(matrix.indices), ints_of(matrix.indptr)

    def all_finite(self):
        cdef intp n = self.indptr[self.n_rows] if self.is_sparse else self.n_rows * self.n_columns
        cdef bint finite
        with nogil:
            finite = best_kernels().all_finite(self.data, n)
        return finite
