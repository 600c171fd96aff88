"""Operations on groups of variables. A group is a box, cut by one equality."""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isfinite, sqrt

import numpy as np

# An answer may miss a bound or the sum by this share of its scale, as interior-point and ADMM solvers do.
cdef double FORGIVEN = 1e-4, FLOOR = 1e-9
# A value this near a bound, as a share of the scale, may be meant to lie on it.
cdef double NEAR = 1e-4


def survey(const double[::1] f, const double[::1] beta, const double[::1] low, const double[::1] high,
           const Py_ssize_t[::1] edges):
    """Each group's gap, and its offset: the mean f of its free variables or, with none, the middle of what is allowed.

    Group g is the variables from edges[g] to edges[g + 1].
    """
    cdef double[:, ::1] found = np.empty((2, edges.shape[0] - 1))
    cdef Py_ssize_t g, i, free
    cdef double top, bottom, total
    for g in range(edges.shape[0] - 1):
        top, bottom, total, free = -INFINITY, INFINITY, 0, 0
        for i in range(edges[g], edges[g + 1]):
            top = max(top, f[i] if beta[i] < high[i] else -INFINITY)
            bottom = min(bottom, f[i] if beta[i] > low[i] else INFINITY)
            if low[i] < beta[i] < high[i]:
                total, free = total + f[i], free + 1
        if not free:
            total = (top if isfinite(top) else 0) + (bottom if isfinite(bottom) else 0)
            free = max(1, (isfinite(top) != 0) + (isfinite(bottom) != 0))
        found[0, g], found[1, g] = max(0.0, top - bottom), total / free
    return found.base


cdef double absorb(double[::1] beta, const double[::1] low, const double[::1] high, double missing) noexcept nogil:
    """Spread `missing` over the free variables in proportion to their room, and return what did not fit."""
    cdef Py_ssize_t i
    cdef double room = 0, share, own
    for i in range(beta.shape[0]):
        room += min(high[i] - beta[i], beta[i] - low[i], fabs(beta[i]) + fabs(missing))
    if room == 0:
        return missing
    share = max(-1.0, min(1.0, missing / room))
    for i in range(beta.shape[0]):
        own = min(high[i] - beta[i], beta[i] - low[i], fabs(beta[i]) + fabs(missing))
        beta[i] = max(low[i], min(high[i], beta[i] + share * own))
    return 0 if fabs(missing) <= room else missing - share * room


cpdef void restore_sum(double[::1] beta, const double[::1] low, const double[::1] high, double missing) noexcept:
    """Add `missing` to the sum of `beta`, in place. Variables leave a bound only if the free ones lack room."""
    cdef Py_ssize_t i
    cdef double moved, rounding = 1e-13 * fabs(missing)
    missing = absorb(beta, low, high, missing)
    for i in range(beta.shape[0]):
        if fabs(missing) <= rounding:
            break
        moved = beta[i] + missing
        moved = low[i] if moved <= low[i] + rounding else high[i] if moved >= high[i] - rounding else moved
        missing = 0 if low[i] < moved < high[i] else missing - (moved - beta[i])
        beta[i] = moved


def restore_sums(double[::1] beta, const double[::1] low, const double[::1] high, const double[::1] totals,
                 const Py_ssize_t[::1] edges):
    """Give each group its total, in place, unless only rounding is missing."""
    cdef Py_ssize_t g, i, begin, end
    cdef double missing, size
    for g in range(totals.shape[0]):
        begin, end, missing, size = edges[g], edges[g + 1], totals[g], 0
        for i in range(begin, end):
            missing, size = missing - beta[i], size + fabs(beta[i])
        if fabs(missing) > 1e-14 * size:
            restore_sum(beta[begin:end], low[begin:end], high[begin:end], missing)


def fault(const double[::1] beta, const double[::1] start, const double[::1] low, const double[::1] high):
    """What is wrong with a solver's answer, if it is beyond repair."""
    cdef Py_ssize_t i
    cdef double scale = 0, size = 0, drift = 0
    for i in range(beta.shape[0]):
        if not isfinite(beta[i]):
            return f"a non-finite value ({beta[i]})"
        scale = max(scale, fabs(beta[i]), fabs(start[i]))
        size += max(fabs(beta[i]), fabs(start[i]))
        drift += beta[i] - start[i]
    if fabs(drift) > FORGIVEN * size + FLOOR:
        return f"an infeasible answer: the sum of beta changed by {drift:.3g}"
    for i in range(beta.shape[0]):
        if max(low[i] - beta[i], beta[i] - high[i]) > FORGIVEN * scale + FLOOR:
            return f"an infeasible answer: {beta[i]:.6g} lies outside its bounds [{low[i]:.6g}, {high[i]:.6g}]"


def snap(double[::1] beta, const double[::1] start, const double[::1] low, const double[::1] high,
         const double[::1] diagonal, double allowed, const Py_ssize_t[::1] edges):
    """Put values near a bound on it, unless that could move a gradient by more than `allowed`; restore the sums.

    Return how many values were put on a bound from farther than rounding explains, and how many were left near one.
    """
    cdef Py_ssize_t g, i, begin, end, snapped = 0, left = 0
    cdef double scale, size, largest, missing, distance, own
    cdef bint rounding
    for g in range(edges.shape[0] - 1):
        begin, end, scale, size, largest, missing = edges[g], edges[g + 1], 0, 0, 0, 0
        for i in range(begin, end):
            own = max(fabs(beta[i]), fabs(start[i]))
            scale, size, largest = max(scale, own), size + own, max(largest, fabs(diagonal[i]))
        for i in range(begin, end):
            distance = min(beta[i] - low[i], high[i] - beta[i])
            if beta[i] != start[i] and distance != 0 and distance <= NEAR * min(high[i] - low[i], scale):
                rounding = distance <= 4 * DBL_EPSILON * max(fabs(beta[i]), fabs(start[i]))
                if rounding or distance * sqrt(fabs(diagonal[i]) * largest) < allowed:  # |K_ij| <= sqrt(K_ii K_jj)
                    snapped += not rounding
                    beta[i] = low[i] if beta[i] - low[i] <= high[i] - beta[i] else high[i]
                else:
                    left += 1
            missing += start[i] - beta[i]
        if fabs(missing) > 16 * DBL_EPSILON * size:  # less is rounding, not worth moving a variable for
            restore_sum(beta[begin:end], low[begin:end], high[begin:end], missing)
    return snapped, left
