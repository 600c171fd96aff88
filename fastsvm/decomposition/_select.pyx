"""The KKT selector's passes over f. A variable's `state` has bit 1 set if it can rise and bit 2 if it can fall."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

import numpy as np

cdef enum:
    RISES = 1
    FALLS = 2
    FREE = 3
    TAKEN = 4  # set only while a working set is being chosen
    PER_THREAD = 8192  # fewer variables than this are not worth a thread
    MOST_THREADS = 64

# Adding these hides a variable without a branch, which would be mispredicted half of the time.
cdef double[8] UNLESS_RISES = [-INFINITY, 0, -INFINITY, 0, -INFINITY, -INFINITY, -INFINITY, -INFINITY]
cdef double[8] UNLESS_FALLS = [-INFINITY, -INFINITY, 0, 0, -INFINITY, -INFINITY, -INFINITY, -INFINITY]
cdef double[4] SLACK_SIGN = [0, -1, 1, 0]
cdef double[4] SLACK_SHIFT = [INFINITY, 0, 0, -INFINITY]


cdef inline int team(Py_ssize_t size, int threads) noexcept nogil:
    return <int>max(1, min(threads, size // PER_THREAD, <Py_ssize_t>MOST_THREADS))


def states(const double[::1] beta, const double[::1] low, const double[::1] high):
    cdef uint8_t[::1] state = np.empty(beta.shape[0], np.uint8)
    cdef Py_ssize_t i
    for i in range(beta.shape[0]):
        state[i] = RISES * (beta[i] < high[i]) + FALLS * (beta[i] > low[i])
    return state.base


cdef (double, double) ends_of(const double* f, const uint8_t* state, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
    cdef double top = -INFINITY, depth = -INFINITY
    cdef Py_ssize_t i
    for i in range(begin, end):
        top = max(top, UNLESS_RISES[state[i]] + f[i])
        depth = max(depth, UNLESS_FALLS[state[i]] - f[i])
    return top, -depth


def extremes(const double[::1] f, const uint8_t[::1] state, int threads):
    """The largest f among variables that can rise, and the smallest among those that can fall."""
    cdef Py_ssize_t size = f.shape[0], parts = team(size, threads), part
    cdef (double, double)[MOST_THREADS] found
    cdef double top = -INFINITY, bottom = INFINITY
    if size and parts == 1:  # too brief to be worth handing over the GIL
        top, bottom = ends_of(&f[0], &state[0], 0, size)
    elif size:
        for part in prange(parts, nogil=True, num_threads=parts):
            found[part] = ends_of(&f[0], &state[0], size * part // parts, size * (part + 1) // parts)
        for part in range(parts):
            top, bottom = max(top, found[part][0]), min(bottom, found[part][1])
    return top, bottom


def mark_active(const double[::1] f, const uint8_t[::1] state, double middle, double near, double far,
                uint8_t[::1] marks, int threads):
    """Mark each variable 2 if it is free or violates, 1 if it nearly does, and else 0. Count those above 0 and 1.

    A variable on a bound violates if its f is less than `near` from `middle` on its proper side, or beyond it.
    It nearly does within `far`.
    """
    cdef Py_ssize_t i, wide = 0, narrow = 0
    cdef double slack
    for i in prange(f.shape[0], nogil=True, num_threads=team(f.shape[0], threads)):
        slack = SLACK_SIGN[state[i]] * (f[i] - middle) + SLACK_SHIFT[state[i]]
        marks[i] = (slack < near) + (slack < far)
        wide += slack < far
        narrow += slack < near
    return wide, narrow


cdef double kth_largest(const double* scores, Py_ssize_t count, Py_ssize_t k, double* above,
                        double* below) noexcept nogil:
    """Quickselect without branches on the data. `above` and `below` are scratch space; k counts from 1."""
    cdef Py_ssize_t i, higher, lower
    cdef double pivot, a, b, value
    while True:
        a, b = scores[count // 4], scores[count // 2]
        pivot = max(min(a, b), min(max(a, b), scores[3 * count // 4]))
        higher = lower = 0
        for i in range(count):
            value = scores[i]
            above[higher] = value
            below[lower] = value
            higher += value > pivot
            lower += value < pivot
        if k <= higher:
            scores, count = above, higher
        elif k <= count - lower:
            return pivot
        else:
            scores, k, count = below, k - (count - lower), lower


cdef double trim(double* scores, Py_ssize_t* indices, Py_ssize_t count, Py_ssize_t k, double* scratch) noexcept nogil:
    """Keep the k best in their order, and return the worst of them. Among equals the earlier ones stay."""
    cdef double least = kth_largest(scores, count, k, scratch, scratch + count), value
    cdef Py_ssize_t i, kept = 0, ties = k
    cdef bint tie
    for i in range(count):
        ties -= scores[i] > least
    for i in range(count):
        value = scores[i]
        tie = (value == least) & (ties > 0)
        scores[kept], indices[kept] = value, indices[i]
        kept += (value > least) | tie
        ties -= tie
    return least


cdef Py_ssize_t scan(const double* f, const uint8_t* state, const double* hide, double sign, Py_ssize_t begin,
                     Py_ssize_t end, Py_ssize_t stride, Py_ssize_t k, Py_ssize_t room, double* scores,
                     Py_ssize_t* indices, double* scratch) noexcept nogil:
    """Collect the k best of a range. The buffer is trimmed whenever it fills, which raises the bar for entry."""
    cdef double bar = -INFINITY, score
    cdef Py_ssize_t i, count = 0
    for i in range(begin, end):
        score = hide[state[i * stride]] + sign * f[i * stride]
        scores[count], indices[count] = score, i * stride
        count += score > bar
        if count == room:
            bar, count = trim(scores, indices, count, k, scratch), k
    if count > k:
        trim(scores, indices, count, k, scratch)
    return min(count, k)


cdef Py_ssize_t take_best(const double[::1] f, uint8_t[::1] state, bint rising, Py_ssize_t k, Py_ssize_t stride,
                          int threads) except -1:
    """Mark as taken the k variables at one end of f, or as many as there are. The threads do not affect which."""
    cdef Py_ssize_t size = (f.shape[0] + stride - 1) // stride, parts = team(size, threads), part, i, count = 0
    cdef Py_ssize_t room = 2 * k + 256
    if k <= 0 or size == 0:
        return 0
    cdef double[::1] scores = np.empty(3 * parts * room)
    cdef Py_ssize_t[::1] indices = np.empty(parts * room, np.intp)
    cdef double* scratch = &scores[parts * room]
    cdef const double* hide = &UNLESS_RISES[0] if rising else &UNLESS_FALLS[0]
    cdef Py_ssize_t[MOST_THREADS] found
    for part in prange(parts, nogil=True, num_threads=parts):
        found[part] = scan(&f[0], &state[0], hide, 1.0 if rising else -1.0, size * part // parts,
                           size * (part + 1) // parts, stride, k, room, &scores[part * room],
                           &indices[part * room], scratch + 2 * part * room)
    for part in range(parts):
        for i in range(part * room, part * room + found[part]):
            scores[count], indices[count] = scores[i], indices[i]
            count += 1
    if count > k:
        trim(&scores[0], &indices[0], count, k, scratch)
    for i in range(min(count, k)):
        state[indices[i]] |= TAKEN
    return min(count, k)


def select(const double[::1] f, uint8_t[::1] state, Py_ssize_t size, const Py_ssize_t[::1] keep, int threads,
           Py_ssize_t first=0, Py_ssize_t stride=1):
    """The sorted indices of `keep` and of the worst violators from both ends of f, `size` in all if so many can move.

    Violators are sought among every `stride`-th variable from `first` on. `keep` has no repeats.
    `state` is used as scratch space and restored.
    """
    cdef Py_ssize_t[::1] chosen = np.empty(size + 1, np.intp)
    cdef Py_ssize_t i, count = keep.shape[0]
    for i in range(count):
        state[keep[i]] |= TAKEN
    count += take_best(f[first:], state[first:], True, (size - count + 1) // 2, stride, threads)
    count += take_best(f[first:], state[first:], False, size - count, stride, threads)
    count += take_best(f[first:], state[first:], True, size - count, stride, threads)
    count = 0
    for i in range(f.shape[0]):
        chosen[count] = i
        count += state[i] >= TAKEN
    for i in range(count):
        state[chosen[i]] &= FREE
    return chosen.base[:count]


def review(const Py_ssize_t[::1] members, const double[::1] old_beta, const double[::1] old_f, Py_ssize_t split,
           const double[::1] beta, const double[::1] f, const uint8_t[::1] state):
    """After a step on `members`: by how much the objective fell, and how far each moved (-1 if it is not free)."""
    cdef double[::1] distance = np.empty(members.shape[0])
    cdef double gain = 0, level = 0, step
    cdef Py_ssize_t k, i
    cdef bint found = False
    for k in range(members.shape[0]):
        i, step = members[k], beta[members[k]] - old_beta[k]
        distance[k] = abs(step) if state[i] == FREE else -1
        found &= k != split
        if step != 0 and not found:  # a group's steps sum to 0, so its f can be measured from any level
            level, found = f[i], True
        gain += step * ((old_f[k] - level) + (f[i] - level)) / 2
    return gain, distance.base
