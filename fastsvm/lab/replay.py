"""Capture the subproblems of a real fit, and put them to one solver alone, without the loop around it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import nan
from numbers import Integral
from threading import Lock
from time import perf_counter
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastsvm.lab.comparing import plain_copy
from fastsvm.lab.table import Table
from fastsvm.qp import Solver, Subproblem, get_solver, run_solver, solver_name, traits_of
from fastsvm.runtime import claim_threads


@dataclass(frozen=True, slots=True)
class Case:
    """A subproblem and the gap that was asked for. It can be pickled, and solved by `solver(case.sub, case.tol)`."""

    name: str
    sub: Subproblem
    tol: float


@dataclass(frozen=True)
class Replay:
    """One solver's work on one case, judged in float64 after the loop's chores.

    Attributes
    ----------
    case, size, tol
        The case's name, its number of variables and the gap asked for.
    start_gap, gap
        The block's gap before and after.
    objective
        The change in the objective; progress is negative.
    seconds, iterations
        The solver's time, and its own count.
    message
        The error, if the solver raised one or its answer was infeasible. The last four figures are then missing.
    """

    case: str
    size: int
    tol: float
    start_gap: float
    gap: float = nan
    objective: float = nan
    seconds: float = nan
    iterations: int | None = None
    message: str = ""


class Replays(Table[Replay]):
    """A sequence of `Replay` records that prints as a table."""

    _formats: ClassVar[dict[str, str]] = {
        "case": "",
        "size": "d",
        **dict.fromkeys(["tol", "start_gap", "gap"], ".1e"),
        "objective": ".6g",
        "seconds": ".5f",
        "iterations": ",d",
    }

    def _row(self, record: Replay) -> dict[str, Any]:
        return vars(record)


class _Recorder:
    """Stands in for a solver and keeps every `stride`-th subproblem, doubling the stride whenever it has too many."""

    def __init__(self, solver: str | Solver, limit: int) -> None:
        self.name, self.solver, self.limit = solver_name(solver), get_solver(solver), limit
        self.traits = traits_of(self.solver)
        self.cases: list[Case] = []
        self._calls, self._stride, self._lock = 0, 1, Lock()

    def __call__(self, sub: Subproblem, tol: float) -> Any:
        with self._lock:
            if self._calls % self._stride == 0:
                self.cases.append(Case(f"step {self._calls + 1}", _copy(sub, sub.matrix.dtype), tol))
                if len(self.cases) > self.limit:
                    self.cases, self._stride = self.cases[::2], 2 * self._stride
            self._calls += 1
        return self.solver(sub, tol)


def capture_subproblems(
    model: Any, X: Any, y: ArrayLike | None = None, *, limit: int = 32, sample_weight: ArrayLike | None = None
) -> list[Case]:
    """Fit a copy of `model`, and return at most `limit` of the subproblems that its solver met, evenly spread.

    The model's `solver` and `working_set_size` decide which these are. Each takes the memory of its block.
    """
    if not isinstance(limit, Integral) or limit < 1:
        raise ValueError(f"limit must be a positive integer, not {limit!r}")
    copy = plain_copy(model)
    recorder = _Recorder(copy.solver, limit)
    copy.set_params(solver=recorder).fit(X, y, sample_weight)
    return recorder.cases


def replay_subproblems(cases: Iterable[Case], solver: str | Solver, *, n_jobs: int | None = None) -> Replays:
    """Time `solver` on each case and judge its answers.

    Each case is put as the loop would put it: in float64 unless the solver prefers float32, and as two cases if it
    has two groups and the solver takes one.
    """
    name, solver = solver_name(solver), get_solver(solver)
    with claim_threads(n_jobs) as threads:
        return Replays(_replay(posed, solver, name) for case in cases for posed in _posed(case, solver, threads))


def _copy(sub: Subproblem, dtype: Any, part: slice | None = None) -> Subproblem:
    """A read-only copy of `sub` or of one of its groups, with no tie to the fit that it came from."""
    g = part or slice(None)
    arrays = [sub.matrix[g, g].astype(dtype, order="C"), *(v[g].copy() for v in (sub.f, sub.beta, sub.low, sub.high))]
    for array in arrays:
        array.setflags(write=False)
    matrix, f, beta, low, high = arrays
    diagonal = None if sub.diagonal is None else sub.diagonal[part or slice(None)].copy()
    return Subproblem(matrix, f, beta, low, high, 0 if part else sub.split, sub.hard, sub.threads, diagonal=diagonal)


def _posed(case: Case, solver: Solver, threads: int) -> Iterator[Case]:
    traits, sub = traits_of(solver), case.sub
    parts: dict[str, slice | None] = {case.name: None}
    if sub.split and not traits.two_groups:
        parts = {f"{case.name}, group {number}": group for number, group in enumerate(sub.groups)}
    for name, part in parts.items():
        copy = _copy(sub, np.promote_types(sub.matrix.dtype, traits.precision), part)
        yield Case(name, replace(copy, threads=threads, stop=sub.stop), case.tol)


def _replay(case: Case, solver: Solver, name: str) -> Replay:
    sub, seconds = case.sub, nan
    before = Replay(case.name, len(sub.beta), case.tol, sub.gap())

    def timed(sub: Subproblem, tol: float) -> Any:
        nonlocal seconds
        started = perf_counter()
        answer = solver(sub, tol)
        seconds = perf_counter() - started
        return answer

    try:
        result = run_solver(timed, name, sub, case.tol)
    except Exception as error:  # a plugin may raise anything, and that is its result
        return replace(before, message=f"{type(error).__name__}: {error}")
    gap, objective = sub.gap(result.beta), sub.objective(result.beta)
    return replace(before, gap=gap, objective=objective, seconds=seconds, iterations=result.iterations)
