"""What is particular to GVPM: its projection and its iterates against slow twins, and its limits."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from fastsvm.qp import Subproblem
from fastsvm.runtime import claim_threads, load_variant
from fastsvm.solvers.gvpm import GVPM

project = load_variant("fastsvm.solvers._gvpm").project


def slow_project(z, low, high, total):
    below, above = -1e6, 1e6
    for _ in range(100):
        t = (below + above) / 2
        below, above = (t, above) if np.clip(z + t, low, high).sum() < total else (below, t)
    return np.clip(z + t, low, high)


def slow_gvpm(sub, iterations):
    """The method as published, with a dense product and bisection."""

    def direction(steplength):
        z = x + steplength * f
        parts = [slow_project(z[g], sub.low[g], sub.high[g], sub.beta[g].sum()) for g in sub.groups]
        return np.concatenate(parts) - x

    x, f, rule, on_rule = sub.beta, sub.f, 2, 0
    steplength = 1 / np.abs(direction(1)).max()
    for _ in range(iterations):
        d = direction(steplength)
        product = sub.matrix @ d
        best = f @ d / (d @ product)
        first, second = d @ d / (d @ product), d @ product / (product @ product)
        on_rule += 1
        poor = best < 0.1 if rule == 1 else best > 5
        if on_rule >= 10 or (on_rule >= 3 and (second < steplength < first or poor)):
            rule, on_rule = 3 - rule, 0
        steplength = first if rule == 1 else second
        x, f = x + min(1, best) * d, f - min(1, best) * product
    return x


def block(size, cost=10.0, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 4))
    y = np.where(X[:, 0] + rng.normal(size=size) > 0, 1.0, -1.0)
    matrix = rbf_kernel(X, gamma=0.5).astype(dtype)
    return Subproblem(matrix, y, np.zeros(size), np.minimum(0, cost * y), np.maximum(0, cost * y))


@pytest.mark.parametrize("size", [1, 2, 15, 16, 17, 300])
def test_projection_matches_bisection(size):
    rng = np.random.default_rng(size)
    for _ in range(30):
        inside = rng.normal(size=size)
        low, high = inside + [[-1], [1]] * rng.choice([0, 0.01, 1, np.inf], (2, size), p=[0.4, 0.2, 0.35, 0.05])
        z = rng.normal(size=size) * 10 ** rng.uniform(-2, 3)
        x = project(z, low, high, inside.sum())
        np.testing.assert_allclose(x, slow_project(z, low, high, inside.sum()), atol=1e-9)
        assert ((low <= x) & (x <= high)).all()


@pytest.mark.parametrize("width", [1e-12, 1e-6, 1.0])
def test_projection_keeps_the_sum_when_the_point_is_far_from_a_narrow_box(width):
    z = 1e10 * np.random.default_rng(0).normal(1, 1, 101)
    x = project(z, np.zeros(101), np.full(101, width), 40.3 * width)
    np.testing.assert_allclose(x[np.argsort(-z)] / width, np.r_[np.ones(40), 0.3, np.zeros(60)], atol=1e-12)


def test_projection_refuses_an_infeasible_total():
    with pytest.raises(ValueError, match="sums from 0 to 3, not 4"):
        project(np.zeros(3), np.zeros(3), np.ones(3), 4)


@pytest.mark.parametrize("split", [0, 25])
@pytest.mark.parametrize("cost", [0.5, 10])
def test_iterates_match_the_published_method(split, cost):
    sub = replace(block(70, cost), split=split)
    result = GVPM(max_iterations=25)(sub, 0)
    assert result.iterations == 25
    np.testing.assert_allclose(result.beta, slow_gvpm(sub, 25), atol=1e-6)


def test_negative_curvature_leads_to_the_far_corner():
    sub = Subproblem(-np.eye(2), np.array([1e-3, 0]), np.zeros(2), np.full(2, -5.0), np.full(2, 5.0))
    assert GVPM()(sub, 1e-6).beta.tolist() == [5, -5]


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_steplength_limits_follow_the_scale_of_the_matrix(scale):
    sub = block(60, 1 / scale)
    sub = replace(sub, matrix=scale * sub.matrix)
    assert sub.gap(GVPM()(sub, 1e-6).beta) < 2e-6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tiny_gap_under_a_large_offset_is_closed(dtype):
    sub = block(80, 1.0)
    beta = GVPM()(sub, 1e-8).beta
    sub = replace(sub, matrix=sub.matrix.astype(dtype), beta=beta, f=sub.f - sub.matrix @ beta + 1e3)
    assert sub.gap(GVPM()(sub, 1e-10).beta) < 2e-10 < sub.gap() / 10


def test_running_out_of_iterations_is_hard():
    sub = block(100, 1e4)
    result = GVPM(max_iterations=5)(sub, 1e-6)
    assert (result.iterations, result.hard) == (5, True)
    assert sub.objective(result.beta) < 0


def test_stop_ends_a_long_solve_without_calling_it_hard():
    result = GVPM(max_iterations=10**6)(replace(block(600, 1e6), stop=lambda: True), 1e-9)
    assert 0 < result.iterations < 2000
    assert not result.hard


def test_a_large_block_is_solved_on_threads_without_a_copy(monkeypatch):
    monkeypatch.setattr("fastsvm.solvers.gvpm._THREADED_FROM", 1000)
    with claim_threads(None) as threads:
        sub = replace(block(1500, 0.1, np.float32), threads=threads)
        tracemalloc.start()
        try:
            beta = GVPM()(sub, 1e-2).beta
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < sub.matrix.nbytes / 20
    assert sub.gap(beta) < 1.1e-2


@pytest.mark.parametrize("options", [{"max_iterations": 0}, {"max_iterations": 2.5}, {"min_on_rule": 11}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        GVPM(**options)
