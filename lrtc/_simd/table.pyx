"""Picks the widest build of the vector kernels that this processor runs.

The choice is made once, at import. The environment variable `LRTC_SIMD` can name another build.
"""

import importlib
import os

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
      #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      #define HAS_AVX512 (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
    #else
      #define HAS_AVX2 0
      #define HAS_AVX512 0
    #endif
    """
    bint HAS_AVX2
    bint HAS_AVX512


AVAILABLE = ("baseline",) + ("avx2",) * HAS_AVX2 + ("avx512",) * (HAS_AVX2 and HAS_AVX512)
CHOSEN = os.environ.get("LRTC_SIMD") or AVAILABLE[len(AVAILABLE) - 1]
if CHOSEN not in AVAILABLE:
    raise ImportError(f"LRTC_SIMD is {CHOSEN!r}, but this processor runs only {AVAILABLE}.")

cdef const Kernels* chosen = <const Kernels*>PyCapsule_GetPointer(
    importlib.import_module(f"lrtc._simd.{CHOSEN}").KERNELS, NULL
)


cdef const Kernels* best_kernels() noexcept nogil:
    return chosen
