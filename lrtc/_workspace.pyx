"""The base of the compiled classes: scratch memory that NumPy owns, and a way to be stopped."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport abort
from libc.string cimport memset

from lrtc._threads import raise_if_cancelled

cnp.import_array()

cdef extern from *:
    """
    #ifndef LRTC_CHECKED
      #define LRTC_CHECKED 0
    #endif
    """
    bint LRTC_CHECKED

cdef enum:
    ALIGNMENT = 64
    GUARD_BYTE = 0xFF  # eight of them make a NaN, and four a negative index

# Roughly the arithmetic of a twentieth of a second.
cdef double WORK_BETWEEN_CHECKS = 1e8

CHECKED = LRTC_CHECKED


cdef inline unsigned char* usable_start(cnp.ndarray buffer) noexcept:
    cdef unsigned char* start = <unsigned char*>cnp.PyArray_DATA(buffer)
    return start + ALIGNMENT - <size_t>start % ALIGNMENT


cdef bint guards_are_intact(cnp.ndarray buffer) noexcept:
    cdef unsigned char* start = <unsigned char*>cnp.PyArray_DATA(buffer)
    cdef intp i, size = cnp.PyArray_DIM(buffer, 0), first = usable_start(buffer) - start
    for i in range(2 * ALIGNMENT):
        if start[i if i < first else size - 2 * ALIGNMENT + i] != GUARD_BYTE:
            return False
    return True


@cython.no_gc
cdef class Workspace:
    """Bounds checks do not see raw pointers, so a checked build guards each buffer's ends."""

    def __cinit__(self):
        self.buffers = []

    def __dealloc__(self):
        if LRTC_CHECKED and self.buffers is not None:
            for buffer in self.buffers:
                if not guards_are_intact(buffer):
                    abort()

    cdef void* take(self, intp n_bytes) except NULL:
        cdef cnp.npy_intp size = n_bytes + 2 * ALIGNMENT
        cdef cnp.ndarray buffer = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        if LRTC_CHECKED:
            memset(cnp.PyArray_DATA(buffer), GUARD_BYTE, size)
        self.buffers.append(buffer)
        return usable_start(buffer)

    cdef double* doubles(self, intp n) except NULL:
        return <double*>self.take(n * sizeof(double))

    cdef double* zeros(self, intp n) except NULL:
        return <double*>memset(self.doubles(n), 0, n * sizeof(double))

    cdef int32_t* ints(self, intp n) except NULL:
        return <int32_t*>self.take(n * sizeof(int32_t))

    cdef int tick(self, double work) except -1 nogil:
        """Note work done, and now and then let Ctrl-C through."""
        self.work += work
        if self.work > WORK_BETWEEN_CHECKS:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
                raise_if_cancelled()
        return 0
