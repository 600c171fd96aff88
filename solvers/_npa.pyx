"""The iterations of the nearest point algorithm, which npa.py describes.

A class's variables are origin + sign·mass·weights, with convex weights. Its point u = Σ weights·xᵢ is known only
through `image` = matrix·weights, the products of u with every xᵢ. An iteration is then a few scalar formulas and one
vectorised pass over the block, in the block's own precision.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, isfinite
from libc.stdint cimport INT32_MAX, INT64_MAX

import numpy as np

include "solvers/_keys.pxi"
include "solvers/_product.pxi"

cdef enum:
    IDLE = 1  # a variable's role is its class's sign times IDLE or USED, or 0 if it is fixed
    USED = 2
    REFRESH = 32  # iterations after which the scalars are recomputed, before their updates drift

cdef struct Hull:
    int sign
    double *weights
    double mass, first_mass
    double mean  # weights·f
    double norm  # u·u
    Py_ssize_t best, worst  # the most extreme point, and the least extreme one in use; -1 in a class without variables

# The weights change by toward·(e_best − weights) + transfer·(e_best − e_worst).
cdef struct Move:
    double toward, transfer

# The objective of a move (a, r), per unit of mass, is ½(aa·a² + 2ar·a·r + rr·r²) − slope_a·a − slope_r·r.
cdef struct Quadratic:
    double aa, ar, rr, slope_a, slope_r


cdef inline double clipped_ratio(double slope, double curvature, double most) noexcept nogil:
    return min(slope / curvature, most) if slope > 0 and curvature > 0 else most if slope > 0 else 0


cdef inline Move best_in_triangle(Quadratic q, double weight) noexcept nogil:
    """Minimise over a ≥ 0 and 0 ≤ r ≤ (1 − a)·weight, where `weight` is the worst point's.

    At the minimum r is free, 0 or at its limit, and each case gives one candidate for a. Choosing r last, and not by
    comparing values, removes a point even if its weight is too small to show in the objective.
    """
    cdef double coupling = q.ar / q.rr, least = INFINITY, a, r, value
    cdef double[3] candidates = [
        clipped_ratio(q.slope_a - coupling * q.slope_r, q.aa - coupling * q.ar, 1),
        clipped_ratio(q.slope_a, q.aa, 1),
        clipped_ratio(
            q.slope_a - weight * (q.slope_r + q.ar - weight * q.rr), q.aa - weight * (2 * q.ar - weight * q.rr), 1
        ),
    ]
    cdef Move best = Move(0, 0)
    for a in candidates:
        r = clipped_ratio(q.slope_r - a * q.ar, q.rr, (1 - a) * weight)
        value = a * (0.5 * q.aa * a + q.ar * r - q.slope_a) + r * (0.5 * q.rr * r - q.slope_r)
        if value < least:
            least, best = value, Move(a, r)
    return best


cdef inline key unless(key rank, bint excluded, key lowest) noexcept nogil:
    """`lowest if excluded else rank`, in the form that GCC vectorises inside a maximum."""
    return (rank & (<key>excluded - 1)) | (lowest & -<key>excluded)


cdef inline void find_extremes(const real *f, const key *role, key size, key mask, Hull *hulls) noexcept nogil:
    """Set each hull's `best` and `worst`. Minima are maxima of ~rank."""
    cdef key highest = INT32_MAX if key is int32_t else INT64_MAX, lowest = ~highest, k, rank
    cdef key top = lowest, bottom = lowest, used_top = lowest, used_bottom = lowest
    for k in range(size):
        rank = keyed(f[k], k, mask)
        rank ^= highest & ~mask & -<key>(rank < 0)  # so that negative values are in order too
        top = max(top, unless(rank, role[k] < IDLE, lowest))
        used_bottom = max(used_bottom, unless(~rank, role[k] < USED, lowest))
        bottom = max(bottom, unless(~rank, role[k] > -IDLE, lowest))
        used_top = max(used_top, unless(rank, role[k] > -USED, lowest))
    if hulls[0].best >= 0:
        hulls[0].best, hulls[0].worst = top & mask, ~used_bottom & mask
    if hulls[1].best >= 0:
        hulls[1].best, hulls[1].worst = ~bottom & mask, used_top & mask


cdef inline void move_weights(Hull *hull, Move move, key *role, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t k
    cdef double keep = 1 - move.toward, left = keep * hull.weights[hull.worst]
    if move.toward > 0:
        for k in range(size):
            hull.weights[k] *= keep
    if keep == 0:
        for k in range(size):
            role[k] = hull.sign * IDLE if role[k] == hull.sign * USED else role[k]
    hull.weights[hull.worst] = left - move.transfer if left > move.transfer else 0
    hull.weights[hull.best] += move.toward + move.transfer
    role[hull.worst] = hull.sign * (USED if hull.weights[hull.worst] > 0 else IDLE)
    role[hull.best] = hull.sign * (USED if hull.weights[hull.best] > 0 else IDLE)


cdef class Hulls:
    """One run of the method on one subproblem. `gap` and `iterations` say where it stands."""

    cdef readonly double gap
    cdef readonly Py_ssize_t iterations
    cdef object sub, weights, vectors, roles
    cdef Hull hulls[2]  # the positive class, then the negative
    cdef double cross  # u·v
    cdef double growth  # of both masses, since the start

    def __init__(self, sub):
        size, single = len(sub.beta), sub.matrix.dtype == np.float32
        self.sub, self.weights = sub, np.zeros((2, size))
        self.vectors = np.empty((4, size), sub.matrix.dtype)  # the two images, f, and scratch
        self.roles = np.zeros(size, np.int32 if single else np.int64)
        if single:
            prepare[float, int32_t](self, sub.matrix, self.vectors, self.roles)
        else:
            prepare[double, int64_t](self, sub.matrix, self.vectors, self.roles)

    def advance(self, double tol, Py_ssize_t limit):
        """Iterate until the gap is within `tol`, or `iterations` reaches `limit`."""
        if self.vectors.dtype == np.float32:
            iterate[float, int32_t](self, self.sub.matrix, self.vectors, self.roles, tol, limit)
        else:
            iterate[double, int64_t](self, self.sub.matrix, self.vectors, self.roles, tol, limit)

    def beta(self):
        """The variables now. A point without weight is exactly on its bound."""
        beta = self.sub.beta.copy()
        cdef double[::1] values = beta
        cdef const double[::1] origin
        cdef Py_ssize_t c, k
        cdef double scale
        for c in range(2):
            if self.iterations and self.hulls[c].best >= 0:
                origin = self.sub.high if c else self.sub.low
                scale = self.hulls[c].sign * self.hulls[c].mass / self.weights[c].sum()
                for k in range(values.shape[0]):
                    if isfinite(origin[k]):
                        values[k] = origin[k] + scale * self.hulls[c].weights[k]
        return beta


def is_uphill(const real[:, ::1] matrix, const double[::1] f, const double[::1] start, const double[::1] end):
    """Whether the objective is higher at `end` than at `start`, by more than their rounding explains."""
    cdef Py_ssize_t size = f.shape[0], i, k, longest = 0
    cdef double[::1] change = np.empty(size), product = np.zeros(size)
    cdef double rise = 0, slope
    with nogil:
        for k in range(size):
            change[k] = end[k] - start[k]
            longest = k if fabs(change[k]) > fabs(change[longest]) else longest
        for i in range(size):  # in float64, since the block's own precision is what is in doubt
            if change[i] != 0:
                for k in range(size):
                    product[k] += change[i] * matrix[i, k]
        for k in range(size):
            slope = f[k] - f[longest]  # a common offset would only magnify the rounding of the sum
            rise += change[k] * (0.5 * product[k] - slope) - 64 * DBL_EPSILON * fabs(slope * start[k])
    return not -INFINITY < rise <= 0


cdef int prepare(Hulls state, const real[:, ::1] matrix, real[:, ::1] vectors, key[::1] role) except -1:
    """Sort the variables into classes, and write each class as a mass times convex weights."""
    cdef const double[::1] f = state.sub.f, beta = state.sub.beta, low = state.sub.low, high = state.sub.high
    cdef double[:, ::1] weights = state.weights
    cdef Py_ssize_t size = beta.shape[0], c, k
    cdef double offset = 0, heaviest = -1
    cdef Hull *hull
    for c in range(2):
        state.hulls[c] = Hull(1 - 2 * c, &weights[c, 0], 0, 0, 0, 0, -1, -1)
    for k in range(size):
        if low[k] == high[k]:
            continue
        if isfinite(low[k]) == isfinite(high[k]):
            raise ValueError(
                "solver 'npa' needs exactly one finite bound on each variable, as loss='squared_hinge' gives, "
                f"but one has the bounds [{low[k]:g}, {high[k]:g}]"
            )
        hull = &state.hulls[isfinite(high[k]) != 0]
        hull.weights[k] = beta[k] - low[k] if hull.sign > 0 else high[k] - beta[k]
        hull.mass += hull.weights[k]
        role[k] = hull.sign * (USED if hull.weights[k] > 0 else IDLE)
        if hull.best < 0 or hull.sign * (f[k] - f[hull.best]) > 0:
            hull.best = k
        if hull.weights[k] > heaviest:
            heaviest, offset = hull.weights[k], f[k]  # a common offset in f would only cost precision
    with nogil:
        for k in range(size):
            vectors[2, k] = <real>(f[k] - offset) if role[k] else 0
        for c in range(2):
            hull = &state.hulls[c]
            hull.first_mass = hull.mass
            if hull.mass > 0:
                for k in range(size):
                    hull.weights[k] /= hull.mass
            elif hull.best >= 0:
                hull.weights[hull.best], role[hull.best] = 1, hull.sign * USED
            multiply(matrix, hull.weights, &vectors[c, 0], &vectors[3, 0])
    return 0


cdef void iterate(Hulls state, const real[:, ::1] matrix, real[:, ::1] vectors, key[::1] role, double tol,
                  Py_ssize_t limit) noexcept:
    cdef Py_ssize_t size = role.shape[0], mask = index_mask(size), c
    cdef real *f = &vectors[2, 0]
    cdef double[2] violation
    cdef double[2] edge  # the largest f that can rise, and the smallest that can fall, negated
    cdef Hull *hull
    with nogil:
        while True:
            find_extremes(f, &role[0], <key>size, <key>mask, state.hulls)
            edge[0] = edge[1] = violation[0] = violation[1] = -INFINITY
            for c in range(2):
                hull = &state.hulls[c]
                if hull.best >= 0:
                    violation[c] = hull.sign * (<double>f[hull.best] - f[hull.worst])
                    edge[c] = max(edge[c], hull.sign * f[hull.best])
                    if hull.mass > 0:
                        edge[1 - c] = max(edge[1 - c], -hull.sign * f[hull.worst])
            state.gap = max(0.0, edge[0] + edge[1])
            if not state.gap > tol or state.iterations >= limit:
                break
            if state.iterations % REFRESH == 0:
                refresh(state, &vectors[0, 0], &vectors[1, 0], f, size)
            c = violation[1] > violation[0]
            step(state, c, &matrix[0, 0], &vectors[c, 0], &vectors[1 - c, 0], f, &role[0], size,
                 0.5 * (edge[0] - edge[1]))
            state.iterations += 1


cdef inline void refresh(Hulls state, const real *u_image, const real *v_image, const real *f,
                         Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t k
    cdef const double *u = state.hulls[0].weights
    cdef const double *v = state.hulls[1].weights
    cdef double uf = 0, vf = 0, uu = 0, vv = 0, uv = 0
    for k in range(size):
        uf += u[k] * f[k]
        vf += v[k] * f[k]
        uu += u[k] * u_image[k]
        vv += v[k] * v_image[k]
        uv += u[k] * v_image[k]
    state.hulls[0].mean, state.hulls[0].norm, state.hulls[1].mean, state.hulls[1].norm = uf, uu, vf, vv
    state.cross = uv


cdef inline void step(Hulls state, Py_ssize_t c, const real *matrix, real *image, const real *other_image, real *f,
                      key *role, Py_ssize_t size, double centre) noexcept nogil:
    """Move class `c` to the best point of its triangle, rescale both classes, and take `centre` out of f."""
    cdef Hull *own = &state.hulls[c]
    cdef Hull *other = &state.hulls[1 - c]
    cdef Py_ssize_t i = own.best, j = own.worst, k
    cdef const real *best = matrix + i * size
    cdef const real *worst = matrix + j * size
    cdef double epsilon = FLT_EPSILON if real is float else DBL_EPSILON, mass = own.mass, sign = own.sign

    # Products of the triangle's sides x_best − u and x_best − x_worst. Their rounding error is added to the
    # curvatures, since a long step on a curvature that is only noise might go uphill.
    cdef double aa = best[i] - 2.0 * image[i] + own.norm, rr = best[i] - 2.0 * best[j] + worst[j]
    cdef double ar = <double>best[i] - best[j] - image[i] + image[j]
    cdef double noise = epsilon * best[i] + 1e-100
    cdef Move move = Move(1, 0)  # without mass, a class is free to use its most extreme point
    if mass > 0:
        move = best_in_triangle(
            Quadratic(max(aa, 0) + noise, ar, max(rr, 0) + noise, sign * (f[i] - own.mean) / mass,
                      sign * (<double>f[i] - f[j]) / mass),
            own.weights[j] if i != j else 0,
        )
    move_weights(own, move, role, size)

    # With Δ the move of u, the scalars follow from Δ·u, Δ·v and Δ·Δ.
    cdef double a = move.toward, r = move.transfer
    cdef double along_own = a * (image[i] - own.norm) + r * (<double>image[i] - image[j])
    cdef double along_other = a * (other_image[i] - state.cross) + r * (<double>other_image[i] - other_image[j])
    cdef double squared = a * (a * aa + 2 * r * ar) + r * r * rr
    own.mean += a * (f[i] - own.mean) + r * (<double>f[i] - f[j]) - sign * mass * (along_own + squared) - centre
    other.mean -= sign * mass * along_other + centre
    own.norm += 2 * along_own + squared
    state.cross += along_other

    # The exact line search along u − v, which ends where either mass reaches 0.
    cdef double distance, grown = 0, growth
    if other.best >= 0:
        distance = max(own.norm - 2 * state.cross + other.norm, 0) + epsilon * (own.norm + other.norm) + 1e-100
        growth = max(state.growth + sign * (own.mean - other.mean) / distance, -own.first_mass, -other.first_mass)
        grown, state.growth = sign * (growth - state.growth), growth
        own.mass, other.mass = own.first_mass + growth, other.first_mass + growth
        own.mean -= grown * (own.norm - state.cross)
        other.mean -= grown * (state.cross - other.norm)

    cdef real toward = <real>a, transfer = <real>r, pull = <real>(sign * mass), stretch = <real>grown
    cdef real shift = <real>centre, change, moved
    for k in range(size):
        change = toward * (best[k] - image[k]) + transfer * (best[k] - worst[k])
        moved = image[k] + change
        f[k] -= shift + pull * change + stretch * (moved - other_image[k])
        image[k] = moved
