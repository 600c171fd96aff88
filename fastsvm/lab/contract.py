"""Check that a solver keeps the contract, on every kind of block that its traits say it takes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from fastsvm.decomposition import solve
from fastsvm.kernels import KernelMatrix
from fastsvm.lab.replay import Case, Replay, Replays, replay_subproblems
from fastsvm.qp import Problem, Solver, SolverError, SolverTraits, Subproblem, get_solver, solver_name, traits_of
from fastsvm.qp.arrays import Matrix, Vector

_SIZE, _TOL = 24, 1e-3
_ROUNDING = 1e-6  # a rise in the objective that is put down to the solver's own tolerance
_MOST_STEPS = 5000


def check_solver(solver: str | Solver) -> Replays:
    """Raise a `SolverError` that lists each way in which `solver` breaks the contract; otherwise return its record.

    The solver gets small blocks of the kinds that real fits produce: singular, with infinite or equal bounds, already
    optimal and so on, as far as its `traits` allow. Each answer must be feasible and must lower the objective unless
    the block was solved to begin with. Then a small fit must converge. Reaching `tol` on a block is not required.
    """
    name, found = solver_name(solver), get_solver(solver)
    traits = traits_of(found)
    if not isinstance(traits, SolverTraits):
        raise SolverError(f"the traits of solver {name!r} must be a SolverTraits, not {traits!r}")
    cases = list(_cases(traits))
    replays = replay_subproblems(cases, solver)
    verdicts = ((case.name, _fault(case, replay)) for case, replay in zip(cases, replays, strict=True))
    faults = [f"{case}: {fault}" for case, fault in verdicts if fault]
    if not faults and (fault := _whole_fit(solver, traits)):
        faults.append(f"a whole fit: {fault}")
    if faults:
        raise SolverError("\n- ".join([f"solver {name!r} breaks the contract:", *faults]))
    return replays


def _fault(case: Case, replay: Replay) -> str:
    if replay.message:
        return replay.message
    if replay.objective > _ROUNDING:
        return f"it raised the objective by {replay.objective:.3g}"
    if replay.objective >= 0 and replay.start_gap > case.tol and not case.sub.stop():
        return f"it made no progress from a gap of {replay.start_gap:.3g}"
    return ""


def _sample(size: int) -> tuple[Matrix, Vector]:
    y = np.resize([1.0, -1.0], size)
    return np.random.default_rng(0).normal(size=(size, 3)) + y[:, None] / 2, y


def _cases(traits: SolverTraits) -> Iterator[Case]:
    X, y = _sample(_SIZE)
    gaussian, ridge = np.exp(-cdist(X, X, "sqeuclidean") / 3), np.eye(_SIZE) / 2
    inside = y * np.random.default_rng(1).uniform(0.1, 0.9, _SIZE)
    twins = np.arange(_SIZE) // 2

    def block(matrix: Matrix, beta: Vector | float = 0.0, cap: Vector | float = 1.0, boxed: bool = True) -> Subproblem:
        """A classifier's block with 0 ≤ α ≤ cap, or else with the squared hinge's ridge and no cap."""
        size = len(matrix)
        beta, signs = np.full(size, beta), y[:size]
        if not (boxed and traits.boxes):
            matrix, cap = matrix + ridge[:size, :size], np.where(np.equal(cap, 0), 0.0, np.inf)
        low, high = np.where(signs > 0, 0.0, -cap), np.where(signs > 0, cap, 0.0)
        return Subproblem(matrix, signs - matrix @ beta, beta, low, high)

    blocks = {
        "a cold start": block(gaussian),
        "a start inside the bounds, with a sum other than 0": block(gaussian, inside),
        "a start on the bounds": block(gaussian, y),
        "two variables": block(gaussian[:2, :2]),
        "repeated rows": block(gaussian[np.ix_(twins, twins)]),
        "a matrix of low rank": block(X @ X.T),
        "a matrix of zeros": block(0 * gaussian),
        "infinite bounds": block(gaussian, boxed=False),
        "variables fixed by equal bounds": block(gaussian, cap=np.resize([1.0, 1.0, 0.0], _SIZE)),
        "wide bounds": block(gaussian, cap=1e4),
        "narrow bounds": block(gaussian, cap=1e-3),
        "a block that is already solved": replace(block(gaussian, inside), f=np.ones(_SIZE)),
        "a block of a hard fit": replace(block(gaussian), hard=True),
        "a fit that is told to stop": replace(block(gaussian), stop=lambda: True),
    }
    if traits.precision is np.float32:
        blocks["float32 (traits.precision)"] = replace(sub := block(gaussian), matrix=sub.matrix.astype(np.float32))
    if traits.two_groups:
        blocks["two groups (traits.two_groups)"] = replace(block(gaussian, inside), split=_SIZE // 3)
    if traits.indefinite and traits.boxes:
        blocks["an indefinite matrix (traits.indefinite)"] = block(np.tanh(X @ X.T - 1))
    return (Case(name, sub, _TOL) for name, sub in blocks.items())


def _whole_fit(solver: str | Solver, traits: SolverTraits) -> str:
    """Blocks come ever nearer the optimum in a fit, which shows whether the solver is accurate enough."""
    X, y = _sample(4 * _SIZE)
    cap, diagonal = (1.0, None) if traits.boxes else (np.inf, 0.5)
    problem = Problem(KernelMatrix(X), y, np.minimum(0, cap * y), np.maximum(0, cap * y), diagonal=diagonal)
    try:
        return solve(
            problem, solver, tol=_TOL, working_set_size=_SIZE, max_steps=_MOST_STEPS, warn=False
        ).report.message
    except Exception as error:  # a plugin may raise anything, and that is its result
        return f"{type(error).__name__}: {error}"
