"""The iterations of the generalised variable projection method, which gvpm.py describes."""

import numpy as np

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY
from scipy.linalg.cython_blas cimport ddot

include "solvers/_product.pxi"
include "solvers/_projection.pxi"

# Steplengths stay within this factor of 1 / (the largest diagonal entry), which is 1 for the Gaussian kernel.
cdef double STEPLENGTH_RANGE = 1e10
# A rule is left early if the best multiple of its direction lay below SHORT (rule 1) or above LONG (rule 2).
cdef double SHORT = 0.1, LONG = 5
# Matrix entries read per slice: some tens of milliseconds. The rest of an iteration counts as this many columns.
cdef double SLICE = 5e7, OVERHEAD = 50


cdef double dot(const double[::1] a, const double[::1] b) noexcept nogil:
    cdef int size = a.shape[0], one = 1
    return ddot(&size, <double *> &a[0], &one, <double *> &b[0], &one)


cdef double largest(const double *values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, k, whole = size // LANES
    cdef double lanes[LANES]
    cdef double result = -INFINITY
    for k in range(LANES):
        lanes[k] = -INFINITY
    for i in range(whole):
        for k in range(LANES):
            lanes[k] = max(lanes[k], values[i * LANES + k])
    for i in range(whole * LANES, size):
        result = max(result, values[i])
    for k in range(LANES):
        result = max(result, lanes[k])
    return result


cdef class Descent:
    """One run of the method on one subproblem. `beta`, `gap` and `iterations` say where it stands."""

    cdef readonly object beta
    cdef readonly double gap
    cdef readonly Py_ssize_t iterations
    cdef const double[::1] low, high
    cdef double[::1] x, f, target, down, up, d, product, rounding
    cdef Py_ssize_t edges[3]
    cdef bint violated[2]
    cdef int groups, rule, on_rule, min_on_rule, max_on_rule
    cdef double steplength, unit

    def __init__(self, sub, int min_on_rule, int max_on_rule):
        size = len(sub.beta)
        self.x = self.beta = sub.beta.copy()
        self.f, self.low, self.high = sub.f.copy(), sub.low, sub.high
        self.target, self.down, self.up, self.d, self.product = np.zeros((5, size))
        self.groups, self.edges = len(sub.groups), [0, sub.split or size, size]
        diagonal = np.abs(sub.matrix.diagonal(), dtype=np.float64)
        self.rounding = diagonal * (FLT_EPSILON if sub.matrix.dtype == np.float32 else DBL_EPSILON)
        self.unit = 1 / (diagonal.max() or 1)
        self.rule, self.min_on_rule, self.max_on_rule = 2, min_on_rule, max_on_rule

        self.measure_gap()
        self.steplength = self.unit
        self.find_direction()
        self.set_steplength(self.unit / max(np.abs(self.d).max(), 1 / STEPLENGTH_RANGE))

    def advance(self, const floating[:, ::1] matrix, double tol, Py_ssize_t limit):
        """Iterate for one slice of time. Return False once the gap is within `tol`, or `limit` or rounding ends it."""
        cdef floating[:, ::1] scratch = np.empty((2, matrix.shape[0]), np.float32 if floating is float else np.float64)
        cdef Py_ssize_t i
        cdef double work = 0
        cdef bint going = self.gap > tol and self.iterations < limit
        with nogil:
            while going and work < SLICE:
                self.find_direction()
                work += (multiply(matrix, &self.d[0], &scratch[0, 0], &scratch[1, 0]) + OVERHEAD) * matrix.shape[0]
                for i in range(matrix.shape[0]):
                    self.product[i] = scratch[0, i]
                going = self.step() and self.gap > tol and self.iterations < limit
        return going

    cdef void measure_gap(self) noexcept nogil:
        """Set `gap`. Also shift each group's f, which changes no step, if 0 is outside the range of its multiplier."""
        cdef Py_ssize_t g, i, first, last
        cdef double top, bottom, offset, value
        for i in range(self.x.shape[0]):
            value = self.f[i]
            self.up[i] = value if self.x[i] < self.high[i] else -INFINITY
            self.down[i] = -value if self.x[i] > self.low[i] else -INFINITY
        self.gap = 0
        for g in range(self.groups):
            first, last = self.edges[g], self.edges[g + 1]
            top, bottom = largest(&self.up[first], last - first), -largest(&self.down[first], last - first)
            self.violated[g] = top > bottom
            self.gap = max(self.gap, top - bottom)
            if top > bottom and not bottom <= 0 <= top:
                offset = 0.5 * (top + bottom)
                for i in range(first, last):
                    self.f[i] -= offset

    cdef void find_direction(self) noexcept nogil:
        """d = P(x + a·f) − x, projected as a step, so that Σd = 0 holds to d's own rounding and not to x's.

        The root is then taken out of f, so the next search starts from it and f keeps its digits.
        """
        cdef Py_ssize_t g, i, first, last
        cdef double shift, steplength = self.steplength
        cdef Projection group
        for i in range(self.x.shape[0]):
            self.target[i] = steplength * self.f[i]
        for i in range(self.x.shape[0]):
            self.down[i] = self.low[i] - self.x[i]
            self.up[i] = self.high[i] - self.x[i]
        for g in range(self.groups):
            first, last = self.edges[g], self.edges[g + 1]
            if self.violated[g]:
                group = Projection(
                    &self.target[first], &self.down[first], &self.up[first], &self.d[first], last - first, 0
                )
                shift = project_into(&group) / steplength
                for i in range(first, last):
                    self.f[i] += shift
            else:
                self.d[first:last] = 0

    cdef bint step(self) noexcept nogil:
        """Move along d, given `product` = A·d. Return False if rounding or overflow forbids it."""
        cdef Py_ssize_t i
        cdef double slope = dot(self.f, self.d), curvature = dot(self.d, self.product), best, length
        cdef double x, low, high, moved
        if not (slope > 0 and isfinite(slope + curvature)):
            return False
        # Curvature within the product's rounding error cannot be trusted: a long step on it might go uphill.
        for i in range(self.x.shape[0]):
            self.target[i] = self.rounding[i] * self.d[i]
        curvature += dot(self.target, self.d)
        best = slope / curvature if curvature > 0 else INFINITY
        length = min(1.0, best)
        for i in range(self.x.shape[0]):
            x, low, high, moved = self.x[i], self.low[i], self.high[i], length * self.d[i]
            self.x[i] = low if moved <= low - x else high if moved >= high - x else min(max(x + moved, low), high)
        for i in range(self.x.shape[0]):
            self.f[i] -= length * self.product[i]
        self.iterations += 1
        self.on_rule += 1
        if curvature > 0:
            self.choose_steplength(dot(self.d, self.d) / curvature, curvature / dot(self.product, self.product), best)
        else:
            self.set_steplength(INFINITY)
        self.measure_gap()
        return True

    cdef void choose_steplength(self, double first, double second, double best) noexcept nogil:
        """Take the active rule's Barzilai-Borwein candidate, after a switch of rule if one is due."""
        cdef bint separating = second < self.steplength < first
        cdef bint poor = best < SHORT if self.rule == 1 else best > LONG
        if self.on_rule >= self.max_on_rule or (self.on_rule >= self.min_on_rule and (separating or poor)):
            self.rule, self.on_rule = 3 - self.rule, 0
        self.set_steplength(first if self.rule == 1 else second)

    cdef void set_steplength(self, double wanted) noexcept nogil:
        self.steplength = min(max(wanted, self.unit / STEPLENGTH_RANGE), self.unit * STEPLENGTH_RANGE)
