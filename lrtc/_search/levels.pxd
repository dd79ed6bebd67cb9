from libc.stdint cimport uint32_t

from lrtc._search.cuts cimport Cut
from lrtc._search.statistics cimport Statistic
from lrtc._simd.table cimport intp


cdef intp scratch_for_levels(Statistic statistic, intp n_rows, intp n_codes) noexcept nogil
cdef void cut_levels(Statistic statistic, const uint32_t* codes, intp n_rows, intp n_codes,
                     double min_leaf, double* scratch, Cut* cut) noexcept nogil
