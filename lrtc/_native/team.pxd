# What compiled modules use to share a loop among threads. team.pyx describes the functions.

from lrtc._simd.table cimport intp


# `seat` is the running thread's place in its team, by which a task finds its scratch memory.
ctypedef void (*Task)(void* context, intp index, intp seat) noexcept nogil


cdef intp n_seats(double work) noexcept nogil
cdef int share(Task task, void* context, intp n_tasks, double work) except -1 nogil
cdef int note_work(double work) except -1 nogil


cdef enum:
    BLOCK_WORK = 100_000  # the least that is worth a task of its own
