"""Operations on one group of variables: a box, cut by one equality."""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isfinite

# An answer may miss a bound or the sum by this share of its scale, as interior-point and ADMM solvers do.
cdef double FORGIVEN = 1e-4
# A value inside the box is put on a bound if it is this near, as a share of the scale, ...
cdef double NEAR = 1e-6
# ... and if that moves its own gradient by less than this share of the tolerance.
cdef double HARMLESS = 1e-2


def extremes(const double[::1] f, const double[::1] beta, const double[::1] low, const double[::1] high):
    """The largest f among variables that can rise, and the smallest among those that can fall."""
    cdef Py_ssize_t i
    cdef double top = -INFINITY, bottom = INFINITY
    for i in range(f.shape[0]):
        top = max(top, f[i] if beta[i] < high[i] else -INFINITY)
        bottom = min(bottom, f[i] if beta[i] > low[i] else INFINITY)
    return top, bottom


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


def restore_sum(double[::1] beta, const double[::1] low, const double[::1] high, double missing):
    """Add `missing` to the sum of `beta`, in place. Variables leave a bound only if the free ones lack room."""
    cdef Py_ssize_t i
    cdef double moved
    missing = absorb(beta, low, high, missing)
    for i in range(beta.shape[0]):
        if missing == 0:
            break
        moved = max(low[i], min(high[i], beta[i] + missing))
        missing = 0 if low[i] < moved < high[i] else missing - (moved - beta[i])
        beta[i] = moved


def tidy(double[::1] beta, const double[::1] start, const double[::1] low, const double[::1] high,
         const double[::1] curvature, double tol):
    """Make a solver's answer exactly feasible, in place. Return what is wrong with it if it is beyond repair."""
    cdef Py_ssize_t i
    cdef double scale = 0, size = 0, drift = 0, missing = 0, width, near, value
    for i in range(beta.shape[0]):
        if not isfinite(beta[i]):
            return f"a non-finite value ({beta[i]})"
        scale = max(scale, fabs(beta[i]), fabs(start[i]))
        size += max(fabs(beta[i]), fabs(start[i]))
        drift += beta[i] - start[i]
    if fabs(drift) > FORGIVEN * size + 1e-12:
        return f"an infeasible answer: the sum of beta changed by {drift:.3g}"

    for i in range(beta.shape[0]):
        value = beta[i]
        if value == start[i]:
            continue
        if max(low[i] - value, value - high[i]) > FORGIVEN * scale + 1e-12:
            return f"an infeasible answer: {value:.6g} lies outside its bounds [{low[i]:.6g}, {high[i]:.6g}]"
        width = min(high[i] - low[i], scale)
        near = min(NEAR * width, HARMLESS * tol / max(fabs(curvature[i]), 1e-300)) + 4 * DBL_EPSILON * width
        beta[i] = low[i] if value - low[i] <= near else high[i] if high[i] - value <= near else value
        missing += start[i] - beta[i]
    if fabs(missing) > 16 * DBL_EPSILON * size:  # less is rounding, not worth moving a variable for
        restore_sum(beta, low, high, missing)
