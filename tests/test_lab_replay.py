"""Capturing and replaying subproblems, and the contract checker."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from oracle import sample

from fastsvm import (
    SVC,
    NuSVC,
    SolverError,
    SolverTraits,
    capture_subproblems,
    check_solver,
    get_solver,
    replay_subproblems,
)

X, y = sample(SVC, rows=300)
smo = get_solver("smo")


def test_captured_cases_are_the_fits_own_and_evenly_spread():
    seen = []

    def spy(sub, tol):
        seen.append((sub.f.copy(), tol))
        return smo(sub, tol)

    cases = capture_subproblems(SVC(solver=spy, working_set_size=10), X, y, limit=8)
    steps = [int(case.name.split()[1]) - 1 for case in cases]
    assert 4 <= len(cases) <= 8 < len(seen)
    assert steps == list(range(0, len(seen), steps[1]))
    for step, case in zip(steps, pickle.loads(pickle.dumps(cases)), strict=True):
        np.testing.assert_array_equal(case.sub.f, seen[step][0])
        assert case.tol == seen[step][1]


@pytest.mark.parametrize("solver", ["smo", "gvpm", "dense_qp"])
def test_replay_judges_each_case(solver):
    cases = capture_subproblems(SVC(working_set_size=40), X, y, limit=6)
    replays = replay_subproblems(cases, solver)
    assert len(str(replays).splitlines()) == 1 + len(cases)
    for case, replay in zip(cases, replays, strict=True):
        assert replay.gap <= 1.01 * case.tol < replay.start_gap
        assert replay.objective < 0 < replay.seconds
        assert replay.iterations > 0


def test_a_plain_function_gets_one_read_only_group_in_float64():
    def plain(sub, tol):
        assert (sub.split, sub.matrix.dtype, sub.beta.flags.writeable) == (0, np.float64, False)
        return smo(sub, tol)

    (case,) = capture_subproblems(NuSVC(working_set_size=40), X, y, limit=1)
    assert case.sub.split
    assert [(replay.case, replay.message) for replay in replay_subproblems([case], plain)] == [
        (f"step 1, group {number}", "") for number in (0, 1)
    ]


def test_replay_reports_an_error():
    replays = replay_subproblems(capture_subproblems(SVC(), X, y, limit=1), lambda sub, tol: None)
    assert "returned None" in str(replays)


def one_step(sub, tol):
    """A single pair update: slow, but within the contract."""
    i, j = np.where(sub.beta < sub.high, sub.f, -np.inf).argmax(), np.where(sub.beta > sub.low, sub.f, np.inf).argmin()
    curvature, beta = sub.matrix[i, i] + sub.matrix[j, j] - 2 * sub.matrix[i, j], sub.beta.copy()
    step = min(max(0, sub.f[i] - sub.f[j]) / max(curvature, 1e-12), sub.high[i] - beta[i], beta[j] - sub.low[j])
    beta[i] += step
    beta[j] -= step
    return beta


@pytest.mark.parametrize("solver", ["auto", "smo", "gvpm", "dense_qp", "npa", one_step])
def test_good_solvers_keep_the_contract(solver):
    assert len(check_solver(solver)) >= 14


def writes(sub, tol):
    sub.beta[:] = smo(sub, tol).beta
    return sub.beta


def needs_cholesky(sub, tol):
    np.linalg.cholesky(sub.matrix)
    return smo(sub, tol)


def one_group_only(sub, tol):
    return smo(replace(sub, split=0), tol)


one_group_only.traits = SolverTraits(two_groups=True)


@pytest.mark.parametrize(
    ("solver", "complaint"),
    [
        (writes, "read-only"),
        (needs_cholesky, "repeated rows: LinAlgError"),
        (one_group_only, "two groups.*sum of beta"),
        (lambda sub, tol: sub.beta, "no progress"),
        (lambda sub, tol: sub.beta * np.nan, "non-finite"),
        (lambda sub, tol: smo(sub, tol).beta - sub.beta, "sum other than 0.*infeasible"),
        (lambda sub, tol: smo(replace(sub, f=-sub.f), tol), "raised the objective"),
        (lambda sub, tol: smo(sub, 0.1), "a whole fit.*stalled"),
    ],
)
def test_each_kind_of_breach_is_named(solver, complaint):
    with pytest.raises(SolverError, match=complaint):
        check_solver(solver)
