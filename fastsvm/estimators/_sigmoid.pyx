"""Platt's sigmoid for many runs of values, each by Newton's method with step halving."""

from libc.math cimport exp, fabs, log, log1p

import numpy as np

cdef struct Run:
    const double* values
    const double* targets
    const double* weights
    Py_ssize_t size
    double scale, total  # the largest value and the sum of the weights, by which both are divided

# The mean loss at a point, its gradient and its Hessian.
cdef struct Expansion:
    double loss, a, b, aa, ab, bb


cdef Expansion expand(const Run* run, double A, double B) noexcept nogil:
    cdef Expansion at = Expansion(0, 0, 0, 1e-14, 0, 1e-14)
    cdef Py_ssize_t i
    cdef double x, z, share, small, slope, bend
    for i in range(run.size):
        x, share = run.values[i] / run.scale, run.weights[i] / run.total
        z = A * x + B
        small = exp(-fabs(z))
        slope = share * (run.targets[i] - (small if z > 0 else 1) / (1 + small))
        bend = share * small / ((1 + small) * (1 + small))
        at.loss += share * (max(z, 0) + log1p(small) - (1 - run.targets[i]) * z)
        at.a, at.b = at.a + slope * x, at.b + slope
        at.aa, at.ab, at.bb = at.aa + bend * x * x, at.ab + bend * x, at.bb + bend
    return at


cdef (double, double) fit(Run run) noexcept nogil:
    cdef Py_ssize_t i, _
    cdef double A = 0, B, step_a, step_b, determinant, wins = 0, losses = 0
    cdef Expansion at, reached
    for i in range(run.size):
        run.scale, run.total = max(run.scale, fabs(run.values[i])), run.total + run.weights[i]
        wins, losses = wins + run.weights[i] * run.targets[i], losses + run.weights[i] * (1 - run.targets[i])
    run.scale, B = run.scale if run.scale else 1, log(losses / wins)
    at = expand(&run, A, B)
    for _ in range(100):
        determinant = at.aa * at.bb - at.ab * at.ab
        step_a, step_b = (at.ab * at.b - at.bb * at.a) / determinant, (at.ab * at.a - at.aa * at.b) / determinant
        if not 1e-14 <= -(at.a * step_a + at.b * step_b) < 1e300:
            break
        reached = expand(&run, A + step_a, B + step_b)
        while reached.loss > at.loss:
            step_a, step_b = step_a / 2, step_b / 2
            reached = expand(&run, A + step_a, B + step_b)
        A, B, at = A + step_a, B + step_b, reached
    return A / run.scale, B


def fit_each(const double[::1] values, const double[::1] targets, const double[::1] weights,
             const Py_ssize_t[::1] edges):
    """For each run between two edges, the A and B for which 1 / (1 + exp(A * value + B)) best predicts the targets."""
    cdef double[:, ::1] found = np.empty((edges.shape[0] - 1, 2))
    cdef Py_ssize_t k, i
    with nogil:
        for k in range(found.shape[0]):
            i = edges[k]
            found[k, 0], found[k, 1] = fit(Run(&values[i], &targets[i], &weights[i], edges[k + 1] - i, 0, 0))
    return found.base
