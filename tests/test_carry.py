"""K·β handed from one fit to the next: it saves kernel values, and the promise about tol still holds."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from fastsvm import KernelMatrix, solve
from fastsvm.estimators.formulations import EpsilonTube, Hinge, NuHinge, NuTube, SquaredHinge

random = np.random.default_rng(0)
X = random.normal(size=(700, 5))
y = np.where(X[:, 0] + random.normal(size=700) > 0, 1.0, -1.0)
KERNEL, K, ONES = KernelMatrix(X, gamma=0.2), rbf_kernel(X, gamma=0.2), np.ones(700)


def true_gap(problem, beta):
    rows = np.arange(700) if problem.rows is None else problem.rows
    f = problem.p - K[np.ix_(rows, rows)] @ beta - (0 if problem.diagonal is None else problem.diagonal * beta)
    rises, falls = np.where(beta < problem.high, f, -np.inf), np.where(beta > problem.low, f, np.inf)
    return max(0, *(rises[group].max() - falls[group].min() for group in problem.members()))


@pytest.mark.parametrize("tol", [1e-3, 1e-7])
@pytest.mark.parametrize(
    "at", [Hinge, SquaredHinge, lambda C: EpsilonTube(C, 0.1), lambda C: NuTube(C, 0.5), lambda C: NuHinge(0.5)]
)
def test_the_gap_is_true_along_a_path(at, tol):
    last, last_C, carried = None, 1.0, 0
    for C in (1.0, 3.0, 3.0, 30.0, 0.1, 1e-3, 1.0):
        problem = at(C).problem(KERNEL, y, ONES)
        warm = {} if last is None else {"start": last.beta * (C / last_C), "carry": last.carry}
        last, last_C = solve(problem, tol=tol, working_set_size=64, **warm), C
        carried += warm.get("carry") is not None
        assert last.report.converged
        assert true_gap(problem, last.beta) == pytest.approx(last.report.gap, abs=1e-9)
    assert carried


def test_a_solved_problem_takes_few_kernel_values():
    problem = Hinge(1.0).problem(KERNEL, y, ONES)
    first = solve(problem, working_set_size=64)
    afresh, carried = (solve(problem, start=first.beta, carry=carry).report for carry in (None, first.carry))
    assert carried.steps == 0
    assert carried.kernel_evaluations < afresh.kernel_evaluations / 4


def test_the_certificate_knows_the_carried_error():
    problem = Hinge(1.0).problem(KERNEL, y, ONES)
    first = solve(problem, working_set_size=64)
    off = np.random.default_rng(1).uniform(-0.02, 0.02, 700)
    carry = replace(first.carry, product=first.carry.product + off, error=first.carry.error + 0.05)
    assert true_gap(problem, solve(problem, start=first.beta, carry=carry).beta) <= 1e-3
