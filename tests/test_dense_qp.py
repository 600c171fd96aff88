"""What is particular to the interior-point solver: ill-conditioned blocks, its linear algebra, and stopping."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer

from fastsvm.qp import Subproblem, run_solver
from fastsvm.solvers._newton import Newton
from fastsvm.solvers.dense_qp import DenseQP

TOL = 5e-4


def data(rows=400, features=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    return X, np.where(X[:, 0] + rng.normal(size=rows) > 0, 1.0, -1.0)


def gaussian(X, gamma):
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def hinge(matrix, y, C):
    return Subproblem(matrix, y, np.zeros(len(y)), np.minimum(0, C * y), np.maximum(0, C * y))


def blocks():
    X, y = data()
    cancer, label = load_breast_cancer(return_X_y=True)
    yield "unscaled", hinge(cancer @ cancer.T, 2.0 * label - 1, 1e3)
    yield "wide Gaussian", hinge(gaussian(X, 1e-3), y, 1e7)
    yield "full rank", hinge(gaussian(X, 1), y, 1e4)
    yield "float32", hinge(gaussian(X, 1).astype(np.float32), y, 10)
    yield "tiny C", hinge(gaussian(X, 0.1), y, 1e-6)
    yield "huge kernel", hinge(1e12 * gaussian(X, 2), y, 1e8)
    yield "all on a bound", hinge(gaussian(X, 1e3), y, 2e-3)
    yield "zero kernel", hinge(np.zeros((400, 400)), y, 1)
    yield "uneven costs", hinge(X @ X.T, y, np.where(y > 0, 1e8, 1))
    yield "some without room", hinge(gaussian(X, 1), y, 5.0 * (np.arange(400) % 3 > 0))
    yield "opposed twins", hinge(gaussian(np.r_[X, X[:150]], 1), np.r_[y, -y[:150]], 50)
    yield "squared hinge", hinge(X @ X.T + 1e-5 * np.eye(400), y, np.inf)
    yield "no bounds", replace(hinge(gaussian(X, 5), y, 1), low=np.full(400, -np.inf), high=np.full(400, np.inf))
    yield "two groups", replace(hinge(gaussian(X, 0.5), y, 100), split=150)
    yield "a group that cannot move", replace(hinge(gaussian(X, 0.5), np.r_[np.ones(50), y[50:]], 10), split=50)
    sides, targets = np.repeat([1.0, -1.0], 400), np.tile(1e3 * np.sin(X[:, 0]) + y, 2)
    yield "regression", replace(hinge(np.tile(gaussian(X, 0.5), (2, 2)), sides, 1e4), f=targets - 0.1 * sides)


BLOCKS = dict(blocks())


def checked_gap(sub, beta):
    """The gap by plain NumPy, once the point is seen to be feasible and no worse than the start."""
    assert np.all((sub.low <= beta) & (beta <= sub.high))
    assert sub.objective(beta) <= 0
    f, gaps = sub.f - sub.matrix @ (beta - sub.beta), []
    for g in sub.groups:
        assert abs((beta - sub.beta)[g].sum()) <= 1e-13 * np.abs(beta).sum()
        gaps.append(f[g][(beta < sub.high)[g]].max(initial=-np.inf) - f[g][(beta > sub.low)[g]].min(initial=np.inf))
    return max(gaps)


@pytest.mark.parametrize("name", BLOCKS)
def test_one_call_solves_an_ill_conditioned_block(name):
    result = DenseQP()(BLOCKS[name], TOL)
    assert checked_gap(BLOCKS[name], result.beta) <= TOL
    assert result.iterations <= 40
    assert not result.hard


def test_a_wild_row_does_not_hide_the_others():
    X, y = data()
    X[0] *= 1e5
    sub = hinge(X @ X.T, y, 10)
    assert checked_gap(sub, DenseQP()(sub, TOL).beta) <= TOL


def test_a_linear_kernel_leaves_one_more_free_variable_than_features():
    X, y = data()
    beta = DenseQP()(hinge(X @ X.T, y, 100), 1e-7).beta
    assert np.count_nonzero((beta != 0) & (np.abs(beta) != 100)) == X.shape[1] + 1


def test_a_loose_tol_takes_fewer_iterations_and_a_warm_start_finishes():
    sub = BLOCKS["full rank"]
    loose = run_solver(DenseQP(), "dense_qp", sub, 0.5)
    assert loose.iterations < DenseQP()(sub, 1e-7).iterations
    warm = replace(sub, beta=loose.beta, f=sub.f - sub.matrix @ loose.beta)
    assert checked_gap(warm, DenseQP()(warm, 1e-6).beta) <= 1e-6


def test_an_unreachable_tol_ends_soon_at_the_level_of_rounding():
    sub = BLOCKS["wide Gaussian"]
    result = DenseQP()(sub, 1e-15)
    assert result.hard
    assert result.iterations < 50
    assert checked_gap(sub, result.beta) < 1e-4


@pytest.mark.parametrize("name", ["wide Gaussian", "full rank", "squared hinge"])
@pytest.mark.parametrize("polls", [0, 1, 3, 7])
def test_stop_gives_a_feasible_point_at_once(name, polls):
    count = itertools.count()
    sub = replace(BLOCKS[name], stop=lambda: next(count) >= polls)
    result = DenseQP()(sub, 1e-9)
    checked_gap(sub, result.beta)
    assert result.iterations <= polls
    assert not result.hard


def test_max_iter():
    result = DenseQP(max_iter=2)(BLOCKS["wide Gaussian"], TOL)
    assert (result.iterations, result.hard) == (2, True)
    with pytest.raises(ValueError, match="max_iter"):
        DenseQP(max_iter=0)


@pytest.mark.parametrize("name", ["float32", "wide Gaussian"])
def test_memory_stays_within_the_declared_copies(name):
    tracemalloc.start()
    try:
        DenseQP()(BLOCKS[name], TOL)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= DenseQP.traits.copies * 8 * BLOCKS[name].matrix.size


@pytest.mark.parametrize("rank", [5, 400])
@pytest.mark.parametrize("repeats", [1, 2])
def test_newton_finds_the_structure_and_solves_its_system(rank, repeats):
    rng = np.random.default_rng(1)
    root = rng.normal(size=(400, rank))
    matrix, size = np.tile(root @ root.T / rank, (repeats, repeats)), 400 * repeats
    members = np.array([np.arange(size) < 100, np.arange(size) >= 100], dtype=float)
    newton = Newton(matrix, members, np.zeros(size), lambda: False)
    assert len(newton.rows) == 400
    assert newton.factor is None if rank == 400 else len(newton.factor) == rank

    weight, right = 10 ** rng.uniform(-8, 2, size), rng.normal(size=size)
    weight[:4], weight[-20:] = 1e12, 0  # free variables late in the iteration, and some held still
    step, level = newton.factorise(weight)(right, np.array([1.0, -2.0]))
    residual = (matrix @ step + level @ members - right)[:-20] + step[:-20] / weight[:-20]
    assert np.abs(residual).max() < 1e-7
    assert not step[-20:].any()
    np.testing.assert_allclose(members @ step, [1, -2], atol=1e-9)
