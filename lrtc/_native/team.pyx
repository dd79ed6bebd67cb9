"""Threads that share compiled loops and Python calls, and the checks for Ctrl-C.

A job is a number of tasks. The thread that opens a loop takes its tasks from the front, and idle
threads take them from the back, so that a block of rows tends to meet the same cache in every pass.
A thread that waits for others helps with any loop that they have opened meanwhile.

A thread's *seat* is its index in the team, and the caller has seat 0. *Work* is a rough count of
multiplications.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pythread cimport (
    NOWAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock, PyThread_type_lock,
)

import threading
from concurrent.futures import CancelledError


cdef extern from "pythread.h":
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int) nogil
    unsigned long PyThread_get_thread_ident()

cdef extern from *:
    """
    #if defined(_MSC_VER)
      static __declspec(thread) struct { void* team; Py_ssize_t seat; double work; } own;
    #else
      static __thread struct { void* team; Py_ssize_t seat; double work; } own;
    #endif
    #if defined(_WIN32)
      __declspec(dllimport) int __stdcall SwitchToThread(void);
      #define yield_core() SwitchToThread()
    #else
      #include <sched.h>
      #define yield_core() sched_yield()
    #endif
    #if defined(__GNUC__) && defined(__x86_64__)
      #define relax() __builtin_ia32_pause()
    #else
      #define relax()
    #endif
    /* Relaxed order is enough: a thread takes the lock before it reads what a flag announces. */
    typedef struct { unsigned int value; } Atomic;
    #if defined(_MSC_VER)
      #include <intrin.h>
      #define load_relaxed(p) ((unsigned int)__iso_volatile_load32((int*)&(p)->value))
      #define store_relaxed(p, x) __iso_volatile_store32((int*)&(p)->value, (int)(x))
    #else
      #define load_relaxed(p) __atomic_load_n(&(p)->value, __ATOMIC_RELAXED)
      #define store_relaxed(p, x) __atomic_store_n(&(p)->value, x, __ATOMIC_RELAXED)
    #endif
    """
    ctypedef struct Atomic:
        pass
    unsigned int load_relaxed(Atomic* flag) noexcept nogil
    void store_relaxed(Atomic* flag, unsigned int value) noexcept nogil
    void* own_team "own.team"
    intp own_seat "own.seat"
    double unchecked_work "own.work"
    void relax() noexcept nogil
    void yield_core() noexcept nogil

cdef enum:
    SPINS = 30_000  # under a millisecond; waking a thread takes as long as a small job
    SPINS_PER_YIELD = 32  # on a busy machine, the thread that has work may be waiting for this core
    SLEEP_MICROSECONDS = 50_000

# Amounts of work: about a twentieth of a second between checks for Ctrl-C, the least that is worth
# sharing, and the least that is worth starting the threads.
cdef double WORK_BETWEEN_CHECKS = 1e8, WORK_TO_SHARE = 2 * BLOCK_WORK, WORK_TO_START = 4e6
cdef double WORK_OF_A_CALL = 1e6  # threads that share smaller ones mostly wait for the GIL


# The tasks from `front` up to `back` have not started. Open jobs form a list, the newest first.
cdef struct Job:
    Task task
    void* context
    intp front, back, n_running
    double work_per_task
    bint is_loop  # and not a Python call, which a waiting thread could not put down again
    Job* older


# A sleeping thread waits to acquire `wakeup`, which another thread releases to wake it.
cdef struct Seat:
    PyThread_type_lock wakeup
    bint is_asleep  # read and written only under the lock


@cython.final
cdef class Team:
    """A pool of threads, which the calling thread's compiled loops use inside a ``with`` block.

    It lives for one call, so that nothing is left to hang after a fork. It starts its threads only
    once there is enough work.

    Where gevent or eventlet has replaced threads with greenlets, a team is the caller alone.
    Greenlets cannot run side by side, and one that waits for another in compiled code never wakes.
    """

    cdef readonly intp size
    cdef Seat* seats
    cdef PyThread_type_lock guard
    cdef Job* newest
    cdef Atomic n_events  # changes whenever an idle thread should look again
    cdef Atomic is_closed
    cdef bint has_started, is_mapping, has_exited
    cdef double work_so_far
    cdef list threads
    cdef Team outer_team
    cdef intp outer_seat

    def __cinit__(self, intp size):
        if size > 1 and threading.get_ident() != PyThread_get_thread_ident():
            size = 1  # the first is a greenlet's number
        self.size, self.threads = size, []
        self.seats = <Seat*>PyMem_Calloc(size, sizeof(Seat))
        self.guard = PyThread_allocate_lock()
        if not (self.seats and self.guard):
            raise MemoryError
        for i in range(size):
            self.seats[i].wakeup = PyThread_allocate_lock()
            if not self.seats[i].wakeup:
                raise MemoryError
            PyThread_acquire_lock(self.seats[i].wakeup, NOWAIT_LOCK)

    def __dealloc__(self):
        for i in range(self.size if self.seats else 0):
            if self.seats[i].wakeup:
                PyThread_free_lock(self.seats[i].wakeup)
        if self.guard:
            PyThread_free_lock(self.guard)
        PyMem_Free(self.seats)

    def __enter__(self):
        global own_team, own_seat
        if own_team:
            self.outer_team = <Team>own_team
            self.outer_seat = own_seat
        own_team, own_seat = <void*>self, 0
        return self

    def __exit__(self, *error):
        global own_team, own_seat
        cdef Team team
        self.has_exited = True
        # Greenlets share a thread, and may leave their teams in any order.
        while own_team and (<Team>own_team).has_exited:
            team = <Team>own_team
            own_team = NULL if team.outer_team is None else <void*>team.outer_team
            own_seat = team.outer_seat
        self._close()
        for thread in self.threads:
            thread.join()
        self.threads.clear()

    cdef list _map(self, function, items, list sizes):
        """Run the calls of `map_calls` as one job. Return their results, or raise the first error.
        """
        cdef Calls calls = Calls(self, function, items, sizes)
        cdef Job job = Job(make_calls, <void*>calls, 0, len(calls.tasks), 0, 0, False, NULL)
        self._start()
        self.is_mapping = True
        try:
            with nogil:
                self._run(&job)
        except CancelledError:
            if calls.error is None:
                raise
        finally:
            self.is_mapping = False
        if calls.error is not None:
            raise calls.error
        return calls.results

    cdef bint _is_ready(self, double work) except -1 nogil:
        """Start the threads once the work so far is worth it, and return whether they have started.
        """
        if not self.has_started:
            self.work_so_far += work
            if self.work_so_far > WORK_TO_START:
                self._start()
        return self.has_started

    cdef int _start(self) except -1 with gil:
        if self.has_started:
            return 0
        self.has_started = True
        for seat in range(1, self.size):
            thread = threading.Thread(target=self._serve, args=(seat,), name=f"lrtc_{seat}")
            try:
                thread.start()
            except RuntimeError:
                break  # the system allows no more, and those that run take all the tasks
            self.threads.append(thread)
        return 0

    def _serve(self, intp seat):
        """Run tasks until the team closes. This is the main loop of each started thread."""
        global own_team, own_seat
        own_team, own_seat = <void*>self, seat
        with nogil:
            while not load_relaxed(&self.is_closed):
                self._lock()
                self._work_or_wait(NULL)
        own_team = NULL

    cdef void _close(self) noexcept nogil:
        self._lock()
        store_relaxed(&self.is_closed, True)
        self._notify_all()
        self._unlock()

    cdef int _run(self, Job* job) except -1 nogil:
        """Open a job, and work until it is done.

        The job's memory is the caller's, so even an error waits for the tasks that are running.
        """
        self._lock()
        job.older, self.newest = self.newest, job
        self._notify_all()
        self._unlock()
        try:
            while self._work_unless_done(job):
                pass
        finally:
            self._retire(job)
        return 0

    cdef bint _work_unless_done(self, Job* job) except -1 nogil:
        """Return False if the job is done. Otherwise do one task or wait, and return True.

        `note_work` may take the GIL, so it must be called after the lock is released.
        """
        self._lock()
        if job.front == job.back and not job.n_running:
            self._unlock()
            return False
        note_work(self._work_or_wait(job))
        return True

    cdef void _retire(self, Job* job) noexcept nogil:
        """Remove a job from the list. If it is unfinished, first close the team and wait for its
        running tasks.
        """
        cdef Job** link = &self.newest
        self._lock()
        if job.front < job.back or job.n_running:
            job.back = job.front
            store_relaxed(&self.is_closed, True)
        while job.n_running:
            self._wait()
            self._lock()
        while link[0] != job:
            link = &link[0].older
        link[0] = job.older
        self._unlock()

    cdef double _work_or_wait(self, Job* own) noexcept nogil:
        """Do one task, from the job `own` if it has any left, or wait if there is none.

        Call this with the lock, which it releases. Returns the work that the time spent stands for.
        """
        cdef Job* job = own if own and own.front < own.back else self._open_job(own != NULL)
        cdef intp index
        cdef double work
        if not job:
            return self._wait()
        if job == own or not job.is_loop:
            index = job.front
            job.front += 1
        else:
            index = job.back = job.back - 1
        job.n_running += 1
        work = job.work_per_task
        self._unlock()
        job.task(job.context, index, own_seat)
        self._lock()
        job.n_running -= 1
        if not job.n_running and job.front == job.back:
            self._notify_all()
        self._unlock()
        return work

    cdef Job* _open_job(self, bint only_loops) noexcept nogil:
        """Return the oldest job that has a task left, or NULL.

        The oldest is best, since whole calls are shared with less waiting than the loops within
        them.
        """
        cdef Job* found = NULL
        cdef Job* job = self.newest
        while job:
            if job.front < job.back and (job.is_loop or not only_loops):
                found = job
            job = job.older
        return found

    cdef double _wait(self) noexcept nogil:
        """Spin and then sleep, until `_notify_all` is called or a short time has passed.

        Call this with the lock, which it releases. Returns the work that the time spent stands for.
        """
        cdef Seat* seat = self.seats + own_seat
        cdef unsigned int seen = load_relaxed(&self.n_events)
        cdef intp spin
        cdef bint is_unchanged
        self._unlock()
        for spin in range(1, SPINS):
            if load_relaxed(&self.n_events) != seen:
                return 0
            relax()
            if spin % SPINS_PER_YIELD == 0:
                yield_core()
        self._lock()
        is_unchanged = load_relaxed(&self.n_events) == seen
        seat.is_asleep = is_unchanged
        self._unlock()
        if is_unchanged:
            PyThread_acquire_lock_timed(seat.wakeup, SLEEP_MICROSECONDS, 0)
        return WORK_BETWEEN_CHECKS

    cdef void _notify_all(self) noexcept nogil:
        """Make every waiting thread look for work again. Call this with the lock."""
        cdef intp i
        # This needs no atomic addition, since only the lock's holder writes.
        store_relaxed(&self.n_events, load_relaxed(&self.n_events) + 1)
        for i in range(self.size):
            if self.seats[i].is_asleep:
                self.seats[i].is_asleep = False
                PyThread_acquire_lock(self.seats[i].wakeup, NOWAIT_LOCK)  # clear a late release
                PyThread_release_lock(self.seats[i].wakeup)

    cdef void _lock(self) noexcept nogil:
        cdef intp _
        for _ in range(200):
            if PyThread_acquire_lock(self.guard, NOWAIT_LOCK):
                return
            relax()
        PyThread_acquire_lock(self.guard, 1)

    cdef inline void _unlock(self) noexcept nogil:
        PyThread_release_lock(self.guard)


@cython.final
cdef class Calls:
    """The calls of one `map_calls`, as tasks with the largest first.

    The small calls together make one task. The first error closes the team.
    """

    cdef Team team
    cdef object function, items, error
    cdef list tasks, results

    def __init__(self, team, function, items, sizes):
        self.team = team
        self.function = function
        self.items = items
        small = [i for i, size in enumerate(sizes) if size < WORK_OF_A_CALL]
        tasks = [(-size, [i]) for i, size in enumerate(sizes) if size >= WORK_OF_A_CALL]
        tasks.append((-sum([sizes[i] for i in small]), small))
        self.tasks = [task for _, task in sorted(tasks)]
        self.results = [None] * len(items)


cdef void make_calls(void* context, intp task, intp seat) noexcept with gil:
    cdef Calls calls = <Calls>context
    try:
        for index in calls.tasks[task]:
            if calls.error is None:
                calls.results[index] = calls.function(calls.items[index])
    except BaseException as error:
        calls.error = error if calls.error is None else calls.error
        calls.team._close()


def map_calls(function, items, work):
    """Return `[function(item) for item in items]`, using the team if there is enough work.

    `work(item)` estimates a call's multiplications. A nested `map_calls` stays in its own thread.
    """
    if len(items) > 1 and team_size() > 1 and not (<Team>own_team).is_mapping:
        sizes = [work(item) for item in items]
        if sum(sizes) >= WORK_TO_START and max(sizes) >= WORK_OF_A_CALL:
            return (<Team>own_team)._map(function, items, sizes)
    return [function(item) for item in items]


def team_size():
    """Return the size of the calling thread's team, or 1 if it has none."""
    return n_seats(WORK_TO_SHARE)


cdef intp n_seats(double work) noexcept nogil:
    """Return how many threads may take part in a loop of that much work."""
    return (<Team>own_team).size if own_team and work >= WORK_TO_SHARE else 1


cdef int share(Task task, void* context, intp n_tasks, double work) except -1 nogil:
    """Call `task(context, index, seat)` for each index, with the team's help if that is worth it.

    `work` is that of all the tasks together. A task may not call `share` itself.
    """
    cdef Job job = Job(task, context, 0, n_tasks, 0, work / max(n_tasks, 1), True, NULL)
    cdef intp i
    if n_tasks > 1 and n_seats(work) > 1 and (<Team>own_team)._is_ready(work):
        return (<Team>own_team)._run(&job)
    for i in range(n_tasks):
        task(context, i, 0)
        note_work(job.work_per_task)
    return 0


cdef int note_work(double work) except -1 nogil:
    """Count work that this thread has done, and now and then check for Ctrl-C.

    The signal reaches only the main thread. That closes the team, so the others raise
    `CancelledError`.
    """
    global unchecked_work
    unchecked_work += work
    if unchecked_work >= WORK_BETWEEN_CHECKS:
        unchecked_work = 0
        check_for_interruption()
    return 0


cdef int check_for_interruption() except -1 with gil:
    PyErr_CheckSignals()
    if own_team and load_relaxed(&(<Team>own_team).is_closed):
        raise CancelledError
    return 0
