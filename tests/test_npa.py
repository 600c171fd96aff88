"""What is particular to the nearest point algorithm: its geometry, empty classes, and the blocks that it declines."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel

from fastsvm.qp import Subproblem
from fastsvm.solvers.gvpm import GVPM
from fastsvm.solvers.npa import NPA


def block(size, cost=1.0, dtype=np.float64, seed=0, positive=0.5, used=0.0):
    """A squared-hinge block in which the share `used` of the variables start off their bound."""
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(size) < positive, 1.0, -1.0)
    matrix = rbf_kernel(rng.normal(size=(size, 3)) + 0.5 * y[:, None], gamma=0.5) + np.eye(size) / (2 * cost)
    beta = y * rng.random(size) * (rng.random(size) < used)
    low, high = np.where(y > 0, 0, -np.inf), np.where(y > 0, np.inf, 0)
    return Subproblem(matrix.astype(dtype), y - matrix @ beta, beta, low, high)


def assert_solved(sub, beta, tol):
    assert ((sub.low <= beta) & (beta <= sub.high)).all()
    assert beta.sum() == pytest.approx(sub.beta.sum(), abs=1e-11)
    assert sub.gap(beta) <= tol


def slow_iteration(sub):
    """A general optimiser's best point of the worse class's triangle, then the line search along u - v."""
    beta, f, signs = sub.beta, sub.f, np.where(np.isfinite(sub.low), 1, -1)
    choices = []
    for sign in (1, -1):
        best = np.where(signs == sign, sign * f, -np.inf).argmax()
        worst = np.where(sign * beta > 0, sign * f, np.inf).argmin()
        choices.append((sign * (f[best] - f[worst]), sign, best, worst))
    _, sign, best, worst = max(choices)
    own, unit = beta * (signs == sign), np.eye(len(beta))
    sides = np.array([own.sum() * unit[best] - own, beta[worst] * (unit[best] - unit[worst])])
    shares = minimize(
        lambda shares: sub.objective(beta + shares @ sides),
        [0, 0],
        jac=lambda shares: sides @ (sub.matrix @ (shares @ sides) - f),
        method="SLSQP",
        bounds=[(0, 1)] * 2,
        constraints={"type": "ineq", "fun": lambda shares: 1 - shares.sum()},
        tol=1e-14,
    ).x
    moved = beta + shares @ sides
    masses = np.where(signs > 0, moved[signs > 0].sum(), -moved[signs < 0].sum())
    ray = moved / masses
    growth = (f - sub.matrix @ (moved - beta)) @ ray / (ray @ sub.matrix @ ray)
    return moved + max(growth, -masses.min()) * ray


@pytest.mark.parametrize("seed", range(20))
def test_one_iteration_is_the_exact_minimum_over_the_triangle_and_then_the_ray(seed):
    sub = block(24, seed=seed, used=0.7)
    sub = replace(sub, f=np.random.default_rng(seed).normal(size=24) * 10.0 ** (seed % 4 - 2))
    result = NPA(sweeps=1e-9)(sub, 0)
    assert result.iterations == 1
    np.testing.assert_allclose(result.beta, slow_iteration(sub), atol=1e-5)


def test_the_answer_is_the_rescaled_pair_of_nearest_points():
    sub = block(60)
    alpha = NPA()(sub, 1e-10).beta
    weights = alpha / alpha[alpha > 0].sum()
    np.testing.assert_allclose(alpha, 2 * weights / (weights @ sub.matrix @ weights), atol=1e-8)
    np.testing.assert_allclose(alpha, GVPM()(sub, 1e-10).beta, atol=1e-8)


@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 1e-4), (np.float64, 1e-9)])
@pytest.mark.parametrize("positive", [0, 0.1, 0.5, 1])
@pytest.mark.parametrize("used", [0, 0.2, 1])
def test_blocks_with_any_mix_of_classes_and_masses(dtype, tol, positive, used):
    for size in (1, 2, 3, 10, 70):
        for seed in range(5):
            sub = block(size, dtype=dtype, seed=seed, positive=positive, used=used)
            sub = replace(sub, f=sub.f + np.random.default_rng(seed).normal(1e3, 2, size))  # from outside the block
            assert_solved(sub, NPA()(sub, tol).beta, 2 * tol)


def test_a_class_can_lose_all_its_mass_exactly():
    sub = block(30, used=1)
    negative = sub.beta < 0
    beta = np.where(negative, 0.1, 1) * sub.beta
    answer = NPA()(replace(sub, beta=beta, f=100.0 * negative), 1e-9).beta
    assert not answer[negative].any()
    assert answer.sum() == pytest.approx(beta.sum())


def test_bounds_may_be_anywhere_and_fixed_variables_stay():
    sub = block(50, used=0.5)
    origin, fixed = np.random.default_rng(1).normal(size=50), np.arange(50) % 5 == 0
    beta = sub.beta + origin
    low, high = np.where(fixed, beta, sub.low + origin), np.where(fixed, beta, sub.high + origin)
    sub = replace(sub, beta=beta, low=low, high=high)
    assert_solved(sub, NPA()(sub, 1e-9).beta, 2e-9)


def test_a_vanishing_weight_is_removed():
    sub = block(40)
    solved = NPA()(sub, 1e-12).beta
    idle = solved == 0
    sub = replace(sub, beta=solved + 1e-200 * sub.f * idle, f=sub.f - sub.matrix @ solved)
    assert idle.any()
    assert not NPA()(sub, 1e-9).beta[idle].any()


@pytest.mark.parametrize(("low", "high"), [(-np.inf, np.inf), (0, 1)])
def test_a_variable_needs_exactly_one_finite_bound(low, high):
    sub = block(5)
    sub.low[2], sub.high[2] = low, high
    with pytest.raises(ValueError, match="exactly one finite bound"):
        NPA()(sub, 1e-3)


def test_running_out_of_iterations_is_hard():
    sub = block(100, 1e4)
    result = NPA(sweeps=0.5)(sub, 1e-6)
    assert (result.iterations, result.hard) == (50, True)
    assert sub.objective(result.beta) < 0


@pytest.mark.parametrize("seed", range(20))
def test_a_block_beyond_float32_is_never_left_worse(seed):
    sub = block(17, seed=seed)
    x = np.random.default_rng(seed + 100).normal(size=17)
    sub = replace(sub, matrix=((100 * np.outer(x, x) + 1) ** 3 + 1e-4 * np.eye(17)).astype(np.float32))
    assert sub.objective(NPA(sweeps=1000)(sub, 1e-3).beta) <= 0


def test_stop_ends_a_long_solve_without_calling_it_hard():
    result = NPA(sweeps=1e4)(replace(block(600, 1e6), stop=lambda: True), 1e-9)
    assert 0 < result.iterations < 10**5
    assert not result.hard


@pytest.mark.parametrize("sweeps", [0, -1, np.nan, np.inf])
def test_bad_options_are_named(sweeps):
    with pytest.raises(ValueError, match="sweeps"):
        NPA(sweeps)
