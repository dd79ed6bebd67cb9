# The evidence for the effects of a feature with many levels, each of which is mostly noise.
# `square` is a coefficient's, over the dispersion, and `gamma` its share of a degree of freedom.

from libc.math cimport log, sqrt

from lrtc._simd.table cimport intp


cdef struct Excess:
    double variance, precision


cdef inline void add_level(Excess* excess, double gamma, double ridge,
                           double square) noexcept nogil:
    cdef double precision = gamma * ridge
    excess.variance += ridge * ridge * square - precision * (1 - gamma)
    excess.precision += precision * precision


cdef inline double shared_variance(const Excess* excess, double guess) noexcept nogil:
    """What the effects vary beyond their noise, by one step of Fisher scoring.

    MacKay's update would need dozens of steps to switch off a column of noise.
    """
    cdef double total = excess.precision + 1e-300, error = sqrt(2 / total)
    # One standard error is taken off; the floor is one from which the next step can rise.
    return max(excess.variance / total - error, min(guess, 0.03 * error))


cdef inline double chance_deviance(intp n_levels) noexcept nogil:
    return 2 * log(n_levels) + 4


cdef inline double level_variance(double gamma, double ridge, double square, double shared,
                                  double chance, double logits) noexcept nogil:
    """The shared variance, unless this level stands out more than any would by `chance`.

    `logits` is what a coefficient of 1 adds to the log-odds; 0 in regression.
    """
    gamma = min(gamma, 1 - 1e-9)
    if gamma < 1e-9:
        return shared
    cdef double information = ridge * gamma / (1 - gamma), effect
    square /= gamma * gamma
    cdef double deviance = information * square
    chance *= 1 + information * shared
    if deviance > chance and logits:  # a few events are not normal
        effect = sqrt(square) * logits
        deviance *= 2 * ((1 + effect) * log(1 + effect) - effect) / (effect * effect)
    return shared + square * (1 - chance / deviance) if deviance > chance else shared
