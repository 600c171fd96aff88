"""SMO's steps: two vectorised passes over the block each, in the block's own precision."""

from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs

import numpy as np

include "solvers/_keys.pxi"

cdef enum:
    LINE = 64  # bytes; vector loads are fastest from the start of a cache line

cdef int64_t WIDE_MASK = 0xFFFFFFFF  # in float64 20 bits are compared, so rounding seldom decides

cdef struct Pair:
    Py_ssize_t rising, falling
    double gap, gain


cdef inline Py_ssize_t steepest(real* f, const real* no_rise, const real* first, const real* second, real step,
                                real reference, key begin, key end, key mask) noexcept nogil:
    """Update f for a step along a pair, and return the variable with the largest f that can rise, or -1."""
    cdef key k, best = -1
    cdef real value
    for k in range(begin, end):
        value = f[k] - step * (first[k] - second[k])
        f[k] = value
        best = max(best, keyed(value - reference + no_rise[k], k, mask))
    return best & mask if best >= 0 else -1


cdef inline Pair partner(const real* f, const real* no_fall, const real* diagonal, const real* row, Py_ssize_t i,
                         real floor, key begin, key end, key mask) noexcept nogil:
    """The variable whose exact line search against `i` gains most: (f_i - f_k)^2 / curvature."""
    cdef key k, best = -1, widest = 0
    cdef real top = f[i], own = diagonal[i], slope, curvature, gap = 0
    for k in range(begin, end):
        slope = top - f[k] + no_fall[k]
        curvature = max(own + diagonal[k] - (row[k] + row[k]), floor)
        best = max(best, keyed(slope * max(slope, -slope) / curvature, k, mask))
        widest = max(widest, keyed(slope, <key>0, <key>0))
    memcpy(&gap, &widest, min(sizeof(key), sizeof(real)))
    return Pair(i, best & mask, gap if best >= 0 else 0, <double>best)  # scores that overflowed name no partner


cdef Py_ssize_t iterate(const real* matrix, double* gradient, double* beta, const double* low, const double* high,
                        Py_ssize_t size, Py_ssize_t split, double tol, Py_ssize_t limit, real* scratch,
                        Py_ssize_t stride, key mask, double* final_gap) noexcept nogil:
    cdef real* f = scratch
    cdef real* diagonal = scratch + stride
    cdef real* no_rise = scratch + 2 * stride  # 0 where a variable can move that way, and -inf where it cannot
    cdef real* no_fall = scratch + 3 * stride
    cdef Py_ssize_t groups = 2 if split else 1, done = 0, g, i, j, k
    cdef Py_ssize_t[3] edge = [0, split if split else size, size]
    cdef Py_ssize_t[2] rising
    cdef double[2] offset
    cdef double epsilon = FLT_EPSILON if real is float else DBL_EPSILON, step, curvature
    cdef real floor, reference
    cdef Pair pair, best
    cdef const real* first
    cdef const real* second

    for g in range(groups):
        rising[g] = -1
        for k in range(edge[g], edge[g + 1]):
            if beta[k] < high[k] and (rising[g] < 0 or gradient[k] > gradient[rising[g]]):
                rising[g] = k
        offset[g] = gradient[rising[g]] if rising[g] >= 0 else 0  # a common offset would only cost precision
        for k in range(edge[g], edge[g + 1]):
            f[k] = <real>(gradient[k] - offset[g])
            diagonal[k] = matrix[k * size + k]
            no_rise[k] = 0 if beta[k] < high[k] else -INFINITY
            no_fall[k] = 0 if beta[k] > low[k] else -INFINITY

    while True:
        best, final_gap[0] = Pair(-1, -1, 0, -INFINITY), 0
        for g in range(groups):
            i = rising[g]
            if i >= 0:
                floor = <real>(epsilon * fabs(diagonal[i]) + 1e-30)
                pair = partner(f, no_fall, diagonal, matrix + i * size, i, floor, <key>edge[g], <key>edge[g + 1], mask)
                final_gap[0] = max(final_gap[0], pair.gap)
                if pair.gap > tol and pair.gain > best.gain:
                    best = pair
        if best.rising < 0 or done == limit:
            break

        i, j = best.rising, best.falling
        first, second = matrix + i * size, matrix + j * size
        curvature = max(<double>diagonal[i] + diagonal[j] - 2.0 * first[j], epsilon * fabs(diagonal[i]) + 1e-30)
        step = min((<double>f[i] - f[j]) / curvature, high[i] - beta[i], beta[j] - low[j])
        if not 0 < step < INFINITY:
            break
        beta[i] = high[i] if step == high[i] - beta[i] else min(beta[i] + step, high[i])
        beta[j] = low[j] if step == beta[j] - low[j] else max(beta[j] - step, low[j])
        no_rise[i], no_fall[i] = 0 if beta[i] < high[i] else -INFINITY, 0
        no_rise[j], no_fall[j] = 0, 0 if beta[j] > low[j] else -INFINITY
        done += 1

        for g in range(groups):
            # The reference is the new f of a variable that can rise, so that the winning score is not negative.
            k = j if edge[g] <= j < edge[g + 1] else max(rising[g], edge[g])
            reference = f[k] - <real>step * (first[k] - second[k])
            # An odd share of the gap below it, scores that differ only by rounding tie, and the index decides.
            reference -= <real>(4 * epsilon * (fabs(reference) + fabs(f[k])) + 0.0371 * best.gap)
            rising[g] = steepest(f, no_rise, first, second, <real>step, reference, <key>edge[g], <key>edge[g + 1], mask)

    for g in range(groups):
        for k in range(edge[g], edge[g + 1]):
            gradient[k] = f[k] + offset[g]
    return done


def run(const real[:, ::1] matrix, double[::1] f, double[::1] beta, const double[::1] low, const double[::1] high,
        Py_ssize_t split, double tol, Py_ssize_t limit):
    """Take up to `limit` steps, updating `f` and `beta` in place. Return the steps taken and the gap."""
    cdef Py_ssize_t size = beta.shape[0], stride = (size // LINE + 1) * LINE, done
    cdef unsigned char[::1] memory = np.empty(4 * stride * sizeof(real) + LINE, np.uint8)
    cdef real* scratch = <real*>&memory[(LINE - <size_t>&memory[0] % LINE) % LINE]
    cdef double gap = 0
    with nogil:
        if real is float:
            done = iterate(&matrix[0, 0], &f[0], &beta[0], &low[0], &high[0], size, split, tol, limit, scratch,
                           stride, <int32_t>index_mask(size), &gap)
        else:
            done = iterate(&matrix[0, 0], &f[0], &beta[0], &low[0], &high[0], size, split, tol, limit, scratch,
                           stride, WIDE_MASK, &gap)
    return done, gap


def run_batch(const double[:, ::1] matrix, batch, double[::1] f, double[::1] beta, const double[::1] tol,
              double sweeps, int threads):
    """`run` on each problem of a `Batch`, for up to `sweeps` steps per variable. Return the steps that each took."""
    cdef const double[::1] low = batch.low, high = batch.high, diagonal = batch.diagonal
    cdef const Py_ssize_t[::1] rows = batch.rows, ends = batch.ends, splits = batch.splits
    cdef Py_ssize_t count = tol.shape[0], largest = 0, entries = 0, t, a, b, first, size
    for t in range(count):
        size = ends[t + 1] - ends[t]
        largest, entries = max(largest, size), entries + size * size
    threads = threads if entries > 100_000 else 1
    cdef Py_ssize_t stride = (largest // LINE + 1) * LINE
    cdef double[:, ::1] memory = np.empty((threads, 4 * stride + largest * largest + LINE))
    cdef Py_ssize_t[::1] steps = np.empty(count, np.intp)
    cdef double* scratch
    cdef double* block
    cdef const double* line
    for t in prange(count, nogil=True, schedule="guided", num_threads=threads):
        first, size = ends[t], ends[t + 1] - ends[t]
        scratch = &memory[threadid(), 1]  # the first entry takes the gap
        scratch = scratch + (LINE - <size_t>scratch % LINE) % LINE // sizeof(double)
        block = scratch + 4 * stride
        for a in range(size):
            line = &matrix[rows[first + a], 0]
            for b in range(size):
                block[a * size + b] = line[rows[first + b]]
            block[a * size + a] += diagonal[first + a]
        steps[t] = iterate(block, &f[first], &beta[first], &low[first], &high[first], size, splits[t], tol[t],
                           <Py_ssize_t>(sweeps * size), scratch, stride, WIDE_MASK, &memory[threadid(), 0])
    return steps.base
