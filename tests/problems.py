"""Small instances of the general problem, and a float64 judge of their solutions."""

import numpy as np

from fastsvm import KernelMatrix, Problem


def noisy(rows=400, features=5, seed=0):
    """Rows, and labels ±1 that overlap."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    return X, np.where(X[:, 0] + np.sin(2 * X[:, -1]) + 0.5 * random.normal(size=rows) > 0, 1.0, -1.0)


def hinge(X, y, C=1.0, **kernel):
    return Problem(KernelMatrix(X, **kernel), y, np.minimum(0, C * y), np.maximum(0, C * y))


def squared_hinge(X, y, C=1.0, **kernel):
    low, high = np.where(y > 0, 0, -np.inf), np.where(y > 0, np.inf, 0)
    return Problem(KernelMatrix(X, **kernel), y, low, high, diagonal=0.5 / C)


def two_groups(X, y, nu=0.3, **kernel):
    half = nu * len(y) / 2
    return Problem(KernelMatrix(X, **kernel), 0, np.minimum(0, y), np.maximum(0, y), (half, -half), groups=y < 0)


def tube(X, y, C=1.0, **kernel):
    zeros, rows = np.zeros(len(y)), np.tile(np.arange(len(y)), 2)
    p = np.r_[y - 0.1, y + 0.1]
    return Problem(KernelMatrix(X, **kernel), p, np.r_[zeros, zeros - C], np.r_[zeros + C, zeros], rows=rows)


def judge(problem, K, beta):
    """The gap and the objective of `beta`, which must be feasible, given the dense kernel matrix of the rows."""
    product = (K if problem.rows is None else K[np.ix_(problem.rows, problem.rows)]) @ beta
    product += 0 if problem.diagonal is None else problem.diagonal * beta
    f, gap = problem.p - product, 0.0
    assert ((problem.low <= beta) & (beta <= problem.high)).all()
    for group, total in enumerate(problem.totals):
        member = np.full(len(beta), True) if problem.groups is None else problem.groups == group
        assert abs(beta[member].sum() - total) <= 1e-10 * np.abs(beta).sum()
        top = f[member & (beta < problem.high)].max(initial=-np.inf)
        gap = max(gap, top - f[member & (beta > problem.low)].min(initial=np.inf))
    return gap, beta @ (product / 2 - problem.p)
