"""The general problem, and the options of `solve`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import kernel_values
from problems import hinge, judge, noisy, squared_hinge, tube, two_groups

from fastsvm import KernelMatrix, Problem, Subproblem, solve
from fastsvm.decomposition import ConvergenceWarning

X, y = noisy(700)
K = kernel_values(X, X, gamma=0.2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"p": [1, 2]}, "p has shape"),
        ({"p": np.nan}, "p contains NaN"),
        ({"low": 2}, "low <= high"),
        ({"high": np.nan}, "low <= high"),
        ({"low": np.inf, "high": np.inf}, "finite value"),
        ({"total": 3.1}, "infeasible.*0 to 3"),
        ({"total": [1, 1]}, "total"),
        ({"total": np.inf}, "total"),
        ({"groups": [0, 1, 2]}, "groups"),
        ({"groups": [1, 1, 1]}, "groups"),
        ({"groups": [0, 1, 1], "total": [2, 1]}, "infeasible"),
        ({"rows": [0, 3]}, "rows"),
        ({"rows": []}, "no variables"),
        ({"diagonal": -1}, "diagonal"),
    ],
)
def test_a_bad_problem(change, cause):
    with pytest.raises(ValueError, match=cause):
        Problem(KernelMatrix(np.eye(3)), **{"p": 0, "low": 0, "high": 1} | change)


def test_a_plain_matrix_is_told_how_to_become_a_kernel():
    with pytest.raises(TypeError, match="precomputed"):
        Problem(K, 0, 0, 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("tol", [0, -1, np.nan, np.inf, "1"]),
        ("working_set_size", [1, 2.5, "all", None]),
        ("cache_size", [-1, "big"]),
        ("max_steps", [-1, 1.5]),
        ("max_time", [-1, np.nan]),
        ("n_jobs", [0, 1.5]),
        ("callback", [3]),
        ("stop", [True]),
        ("start", [[1, 2], np.nan]),
    ],
)
def test_a_bad_option_is_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            solve(hinge(X, y), **{name: value})


@pytest.mark.parametrize("build", [hinge, squared_hinge, two_groups, tube])
def test_the_solution_describes_itself_and_is_a_perfect_start(build):
    problem = build(X, y, gamma=0.2)
    solution = solve(problem, start=np.random.default_rng(0).normal(0, 5, problem.size))
    gap, objective = judge(problem, K, solution.beta)
    assert solution.report.gap == pytest.approx(gap, abs=1e-9)
    assert solution.report.objective == pytest.approx(objective, rel=1e-5)
    free = (problem.low < solution.beta) & (solution.beta < problem.high)
    groups = np.zeros(problem.size, int) if problem.groups is None else problem.groups
    assert_allclose(solution.f[free], solution.offsets[groups[free]], atol=1e-3)
    assert solve(problem, start=solution.beta, tol=2e-3).report.steps == 0


def test_no_bounds_is_a_linear_system():
    solution = solve(Problem(KernelMatrix(X, gamma=0.2), y, -np.inf, np.inf, 3, diagonal=0.1), tol=1e-9)
    ones = np.ones((len(y), 1))
    expected = np.linalg.solve(np.block([[K + 0.1 * np.eye(len(y)), ones], [ones.T, 0]]), np.r_[y, 3])
    assert_allclose(np.r_[solution.beta, solution.offsets], expected, atol=1e-7)


@pytest.mark.parametrize(("low", "high", "total"), [(0, 0, 0), (0, 0.1, 70), (0.1, np.inf, 70)])
def test_a_single_feasible_point(low, high, total):
    solution = solve(Problem(KernelMatrix(X), y, low, high, total))
    assert solution.report.converged
    assert_allclose(solution.beta, total / 700)
    assert np.isfinite(solution.offsets).all()


def test_the_callers_arrays_are_copied_and_the_problem_can_be_solved_again():
    p, rows, start = y.copy(), np.arange(700), np.full(700, 9.0)
    problem = Problem(KernelMatrix(X), p, -1, 1, rows=rows)
    first = solve(problem, start=start).beta
    p[:], rows[:] = 0, 0
    assert_array_equal(solve(problem, start=start).beta, first)
    assert_array_equal(start, 9)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ({"max_steps": 2}, "limit of 2 steps"),
        ({"max_time": 0}, "max_time"),
        ({"callback": lambda progress: progress.steps == 3}, "callback"),
        ({"stop": lambda: True}, "told to stop"),
    ],
)
def test_a_fit_cut_short_is_feasible_and_states_its_true_gap(limit, cause):
    problem = two_groups(X, y, gamma=0.2)
    with pytest.warns(ConvergenceWarning, match=cause):
        solution = solve(problem, working_set_size=20, **limit)
    assert not solution.report.converged
    assert solution.report.gap == pytest.approx(judge(problem, K, solution.beta)[0], abs=1e-9)


def test_an_indefinite_kernel_without_bounds_has_no_minimum():
    with pytest.raises(ValueError, match="no minimum"):
        solve(squared_hinge(X, y, C=100, kernel="sigmoid", gamma=1))


@pytest.mark.parametrize(
    "change", [{"f": np.zeros(3)}, {"low": np.zeros(2, int)}, {"high": [1.0, 1.0]}, {"matrix": np.eye(1)}, {"split": 2}]
)
def test_a_subproblem_refuses_what_a_compiled_solver_would_misread(change):
    good = {"matrix": np.eye(2), "f": np.ones(2), "beta": np.zeros(2), "low": -np.ones(2), "high": np.ones(2)}
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be"):
        Subproblem(**good | change)
