# Projection onto a box cut by one equality (Dai and Fletcher, Mathematical Programming 106, 2006).
#
# The nearest point to z is x(t) = clip(z + t, low, high) at the root t of the excess Σx(t) − total, which is
# piecewise linear and non-decreasing. The root is bracketed from a guess, then found by safeguarded secant steps.

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, isfinite

cdef enum:
    LANES = 16  # independent partial results let the compiler vectorise a reduction without reordering it
    MOST_TRIALS = 200  # per phase; far more than a search needs, unless its input is not finite
    MOST_ROUNDS = 8


cdef struct Projection:
    double *z
    const double *low
    const double *high
    double *x
    Py_ssize_t size
    double total


cdef double excess_at(const Projection *p, double t) noexcept nogil:
    """Store x(t) and return its excess, or exactly 0 if that is only rounding."""
    cdef Py_ssize_t i, k
    cdef double sums[LANES]
    cdef double sizes[LANES]
    cdef double excess = -p.total, size = 0
    cdef Py_ssize_t whole = p.size // LANES
    for i in range(p.size):
        p.x[i] = min(max(p.z[i] + t, p.low[i]), p.high[i])
    for k in range(LANES):
        sums[k] = sizes[k] = 0
    for i in range(whole):
        for k in range(LANES):
            sums[k] += p.x[i * LANES + k]
            sizes[k] += fabs(p.x[i * LANES + k])
    for i in range(whole * LANES, p.size):
        excess += p.x[i]
        size += fabs(p.x[i])
    for k in range(LANES):
        excess += sums[k]
        size += sizes[k]
    return 0 if fabs(excess) <= 8 * DBL_EPSILON * size and isfinite(size) else excess


cdef double seek_root(const Projection *p, double *excess) noexcept nogil:
    """Search from t = 0, where `excess` is not 0. Return the last t tried, and leave its excess in `excess`."""
    cdef Py_ssize_t i, free = 0
    cdef double near = 0, near_excess = excess[0], far = 0, far_excess = excess[0], stride, t, ahead
    for i in range(p.size):
        free += (p.low[i] < p.x[i]) & (p.x[i] < p.high[i])

    stride = -near_excess / max(free, 1)  # lands on the root unless a variable meets or leaves a bound
    for _ in range(MOST_TRIALS):
        far = near + stride
        far_excess = excess_at(p, far)
        if far_excess == 0 or (far_excess > 0) != (near_excess > 0):
            break
        stride += stride / max(near_excess / far_excess - 1, 0.1)
        near, near_excess = far, far_excess

    t, excess[0], ahead = far, far_excess, 0
    for _ in range(MOST_TRIALS):
        if excess[0] == 0:
            break
        ahead = near + (far - near) * (ahead if ahead else near_excess / (near_excess - far_excess))
        if not min(near, far) < ahead < max(near, far):
            break
        t = ahead
        excess[0] = excess_at(p, t)
        if (excess[0] > 0) != (near_excess > 0):  # `near` names the end that t replaces
            near, near_excess, far, far_excess = far, far_excess, near, near_excess
        ahead = 0
        if fabs(t - near) < fabs(far - t):
            # The bracket did not halve: follow the secant through this side's last two points, within 3/4 of it.
            ahead = 0.75
            if fabs(excess[0]) < fabs(near_excess):
                ahead = min(ahead, (t - near) / (far - t) * excess[0] / (near_excess - excess[0]))
        near, near_excess = t, excess[0]
    return t


cdef double project_into(const Projection *p) noexcept nogil:
    """Store the projection in x and return its t, sought from 0. The total must be feasible; z is overwritten."""
    cdef Py_ssize_t i
    cdef double root = 0, t, excess = excess_at(p, 0)
    for _ in range(MOST_ROUNDS):
        if excess == 0:
            break
        t = seek_root(p, &excess)
        root += t
        if excess != 0:  # a large t has too few digits left, so move the origin there and search on
            for i in range(p.size):
                p.z[i] += t
    return root


def project(const double[::1] z, const double[::1] low, const double[::1] high, double total):
    """The point nearest to `z` with low ≤ x ≤ high and Σx = total."""
    if not 0 < z.shape[0] == low.shape[0] == high.shape[0]:
        raise ValueError("z, low and high must have the same length, and not be empty")
    least, most = np.sum(low), np.sum(high)
    if not least <= total <= most:
        raise ValueError(f"infeasible: the bounds allow sums from {least:g} to {most:g}, not {total:g}")
    cdef double[::1] shifted = np.array(z), x = np.empty(z.shape[0])
    cdef Projection p = Projection(&shifted[0], &low[0], &high[0], &x[0], z.shape[0], total)
    project_into(&p)
    return np.asarray(x)
