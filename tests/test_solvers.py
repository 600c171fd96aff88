"""One suite over every registered solver and two plugins."""

from functools import cache

import numpy as np
import pytest
from oracle import kernel_values
from problems import hinge, judge, noisy, squared_hinge, tube, two_groups
from scipy.optimize import minimize
from sklearn import datasets, svm
from threadpoolctl import threadpool_limits

from fastsvm import Subproblem, available_solvers, get_solver, register_solver, solve
from fastsvm.qp import run_solver, traits_of

# SciPy 1.12's SLSQP warns when its own rounding takes it past a bound.
pytestmark = pytest.mark.filterwarnings("ignore:Values in x were outside bounds")


def worst_pair(sub, tol):
    beta, f = sub.beta.copy(), sub.f.copy()
    for _ in range(10 * len(beta)):
        i = np.where(beta < sub.high, f, -np.inf).argmax()
        j = np.where(beta > sub.low, f, np.inf).argmin()
        if f[i] - f[j] <= tol:
            break
        column = sub.matrix[i] - sub.matrix[j]
        step = min((f[i] - f[j]) / max(column[i] - column[j], 1e-12), sub.high[i] - beta[i], beta[j] - sub.low[j])
        beta[i], beta[j], f = beta[i] + step, beta[j] - step, f - step * column
    return beta


def slsqp(sub, tol):
    result = minimize(
        lambda s: (s @ (sub.matrix @ s / 2 - sub.f), sub.matrix @ s - sub.f),
        np.zeros(len(sub.f)),
        jac=True,
        method="SLSQP",
        bounds=np.c_[sub.low - sub.beta, sub.high - sub.beta],
        constraints={"type": "eq", "fun": np.sum, "jac": np.ones_like},
        options={"ftol": 1e-3 * tol**2, "maxiter": 300},
    )
    return sub.beta + result.x


@pytest.fixture(params=[*available_solvers(), "worst_pair", "slsqp"])
def name(request, private_registry):
    register_solver("worst_pair", worst_pair)
    register_solver("slsqp", slsqp)
    return request.param


def takes_boxes(name):
    return traits_of(get_solver(name)).boxes


@cache
def libsvms_answer(data, boxes):
    """A problem on real data, its kernel matrix, and the objective that LIBSVM reaches on it."""
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    X, y = (X / 16, np.where(y < 5, 1.0, -1.0)) if data == "digits" else ((X - X.mean(0)) / X.std(0), 2.0 * y - 1)
    K = kernel_values(X, X, gamma=0.1)
    matrix = K if boxes else K + np.eye(len(y)) / 4  # the squared hinge is a hard margin on this
    with threadpool_limits(1, "openmp"):
        model = svm.SVC(kernel="precomputed", C=2 if boxes else 1e9, tol=1e-6).fit(matrix, y)
    beta, support = model.dual_coef_[0], model.support_
    objective = beta @ matrix[np.ix_(support, support)] @ beta / 2 - np.abs(beta).sum()
    return (hinge if boxes else squared_hinge)(X, y, C=2, gamma=0.1), K, objective


@pytest.mark.parametrize(("data", "size"), [("digits", 50), ("digits", 1000), ("breast_cancer", 50)])
def test_libsvms_objective_and_an_independent_gap_on_real_data(name, data, size):
    if name == "slsqp" and size > 50:
        pytest.skip("SLSQP is for small blocks")
    problem, K, expected = libsvms_answer(data, takes_boxes(name))
    solution = solve(problem, name, working_set_size=size)
    gap, objective = judge(problem, K, solution.beta)
    assert solution.report.converged
    assert gap <= 1e-3
    assert objective == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", ["plain", "singular", "repeated", "zero", "pair", "two groups", "solved"])
def test_the_contract_on_a_block(name, kind):
    solver, size = get_solver(name), 2 if kind == "pair" else 30
    traits, y = traits_of(solver), np.resize([1.0, -1.0], size)
    X = noisy(size, 2)[0][np.arange(size) // (3 if kind == "repeated" else 1)]
    matrix = kernel_values(X, X, "linear" if kind == "singular" else "rbf") * (kind != "zero")
    cost, split = 2.0 if traits.boxes else np.inf, 10 * (kind == "two groups" and traits.two_groups)
    matrix += 0 if traits.boxes else np.eye(size) / 4
    f = 0 * y if kind == "solved" else y - matrix @ y
    for dtype in {traits.precision, np.float64}:
        arrays = matrix.astype(dtype), f, y, np.where(y > 0, 0, -cost), np.where(y > 0, cost, 0)
        for array in arrays:
            array.flags.writeable = False
        sub = Subproblem(*arrays, split)
        beta = run_solver(solver, name, sub, 1e-2).beta
        assert ((sub.low <= beta) & (beta <= sub.high)).all()
        assert all(abs(beta[g].sum() - y[g].sum()) < 1e-12 for g in sub.groups)
        assert sub.gap(beta) <= 1.1e-2
        assert sub.objective(beta) < 0 or kind == "solved"


@pytest.mark.parametrize("size", [2, 3, 17, 40, 1000])
def test_any_working_set_size_is_honoured(name, size):
    X, y = noisy(40)
    problem, solver, sizes = (hinge if takes_boxes(name) else squared_hinge)(X, y, gamma=0.2), get_solver(name), []

    def spy(sub, tol):
        sizes.append(len(sub.beta))
        return solver(sub, tol)

    spy.traits = traits_of(solver)
    solution = solve(problem, spy, working_set_size=size, shrinking=False)
    assert set(sizes) == {min(size, 40)}
    assert solution.report.steps == len(sizes)
    assert judge(problem, kernel_values(X, X, gamma=0.2), solution.beta)[0] <= 1e-3


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("build", [hinge, squared_hinge, two_groups, tube])
def test_every_form_of_the_problem(name, build, shrinking):
    X, y = noisy(150)
    problem, K, active = build(X, y, gamma=0.2), kernel_values(X, X, gamma=0.2), []
    if build is not squared_hinge and not takes_boxes(name):
        with pytest.raises(ValueError, match=f"{name}.*two finite bounds"):
            solve(problem, name)
        return
    solution = solve(
        problem, name, working_set_size=24, shrinking=shrinking, callback=lambda p: active.append(p.active)
    )
    assert solution.report.converged
    assert judge(problem, K, solution.beta)[0] <= 1e-3
    assert shrinking or set(active) == {problem.size}
    assert not shrinking or build is not hinge or min(active) < problem.size


def test_an_indefinite_kernel_is_solved_or_declined(name):
    X, y = noisy(100)
    problem, traits = hinge(X, y, kernel="sigmoid", gamma=0.5), traits_of(get_solver(name))
    if traits.indefinite:
        beta = solve(problem, name, working_set_size=24).beta
        assert judge(problem, kernel_values(X, X, "sigmoid", 0.5), beta)[0] <= 1e-3
    else:
        with pytest.raises(ValueError, match=f"{name}.*positive semi-definite"):
            solve(problem, name)
