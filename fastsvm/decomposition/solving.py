"""`solve`: from a problem and options to a certified solution."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsvm.decomposition.carry import Carry
from fastsvm.decomposition.certificate import Certificate
from fastsvm.decomposition.descent import Descent
from fastsvm.decomposition.level import Level
from fastsvm.decomposition.meter import Meter
from fastsvm.decomposition.pace import Pace
from fastsvm.decomposition.products import Products
from fastsvm.decomposition.report import ConvergenceWarning, Progress, Report, Solution
from fastsvm.kernels import with_column_cache
from fastsvm.qp import Problem, Solver, _box, get_solver, require_support, solver_name, traits_of
from fastsvm.qp.arrays import Indices, Vector, group_edges
from fastsvm.runtime import claim_threads

AIM = 0.9  # of tol, so that small rounding errors do not force a second round
_FAINT = 1e-6  # float32 would round away a smaller D, which may be all that keeps β finite


def solve(
    problem: Problem,
    solver: str | Solver = "auto",
    *,
    tol: float = 1e-3,
    working_set_size: int | str = "auto",
    start: ArrayLike | None = None,
    carry: Carry | None = None,
    shrinking: bool = True,
    cache_size: float | str = "auto",
    max_steps: int | None = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    callback: Callable[[Progress], object] | None = None,
    stop: Callable[[], bool] | None = None,
    warn: bool = True,
) -> Solution:
    """Solve a `Problem` by decomposition.

    Parameters
    ----------
    solver
        The inner solver: a name from `available_solvers()`, or a callable `(subproblem, tol)`.
    tol
        A solution that reports convergence has a KKT gap of at most `tol` on the whole problem, in float64.
    working_set_size
        How many variables the solver gets at a time, from 2 up. "auto" follows the solver's traits and progress.
    start
        A guess at β. It is clipped to the bounds, and its sums are repaired.
    carry
        That of an earlier `Solution` with the same kernel matrix, `rows` and `groups`. Kernel values are then computed
        only for the variables in which `start` differs from a multiple of that solution.
    shrinking
        Whether to set aside, for a while, the variables that rest on a bound.
    cache_size
        The most megabytes for cached columns. Only costly kernels use the cache.
    max_steps, max_time
        Limits in working sets and in seconds. The solution is then feasible, and its gap is still computed.
    n_jobs
        Threads. None is every core that the process may use.
    callback
        Called with a `Progress` after each step. Returning True ends the fit.
    stop
        Polled between steps and inside the built-in solvers. Returning True ends the fit.
    warn
        Whether to raise a `ConvergenceWarning` if the gap stays above `tol`.
    """
    _check_options(tol, working_set_size, cache_size, max_steps, max_time, callback=callback, stop=stop)
    name, solver = solver_name(solver), get_solver(solver)
    traits = traits_of(solver)
    boxes = not traits.boxes and bool((np.isfinite(problem.high - problem.low) & (problem.low < problem.high)).any())
    require_support(solver, name, indefinite=not problem.engine.definite, boxes=boxes)
    meter = Meter(max_steps, max_time, callback, stop)

    with claim_threads(n_jobs) as threads:
        engine = with_column_cache(problem.engine, None if isinstance(cache_size, str) else cache_size)
        products = Products(engine, threads, meter)
        if problem.diagonal is not None and 0 < problem.diagonal.max() < _FAINT * products.worst_roundoff:
            products.precision = np.float64
        level, order = _first_level(problem, start)
        pace = Pace(traits, None if isinstance(working_set_size, str) else working_set_size, level, products, tol)
        p = level.f.copy()
        if carry := carry and carry.scaled_for(level.beta):
            level.f -= carry.product_at(level, products.apply)
        elif level.beta.any():
            level.f -= level.product(np.arange(level.size), products.apply)
        meter.lap("update")
        certificate = Certificate(level, p, products, tol, carry)
        while True:
            # What shrinking sets aside may be just what a fruitless round lacked.
            Descent(level, solver, name, pace, shrinking and not pace.fruitless).run(level, AIM * tol)
            meter.lap("select")
            gap = certificate.gap()
            meter.lap("check")
            if gap <= tol or meter.must_halt() or not pace.another_round(gap):
                break
            if products.precision is np.float64:
                certificate.correct_all()
        objective = certificate.objective()

    message = ""
    if gap > tol:
        cause = meter.halted or _diagnosis(name, pace.only_noise_left(level))
        message = f"The fit stopped at a gap of {gap:.3g}, above tol={tol:g}, because {cause}."
    counts = meter.steps, meter.inner_iterations, meter.kernel_evaluations
    report = Report(gap <= tol, gap, objective, *counts, meter.seconds, name, message)
    if warn and message:
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    back = order if isinstance(order, slice) else order.argsort()
    carry = None if certificate.error is None else Carry.of(level, p, certificate.error)
    return Solution(level.beta[back], level.f[back], level.offsets(), report, carry)


def _diagnosis(name: str, only_noise_left: bool) -> str:
    if only_noise_left:
        return "float64 cannot resolve less on this problem. Raise tol, lower C or scale the features"
    other = "" if name == "auto" else "use solver='auto', "
    return f"solver {name!r} stalled. The problem may be ill-conditioned: {other}scale the features or lower C"


def _first_level(problem: Problem, start: ArrayLike | None) -> tuple[Level, Indices | slice]:
    """All variables at a feasible point, with f = p for now. With two groups they are sorted by group."""
    beta: Vector = problem.vector(0.0 if start is None else start, "start")
    if start is not None and not np.isfinite(beta).all():
        raise ValueError("start contains NaN or infinity")
    order: Indices | slice = slice(None)
    split = 0
    if problem.groups is not None:
        order, split = problem.groups.argsort(kind="stable"), problem.size - int(problem.groups.sum())
    rows = np.arange(problem.size) if problem.rows is None else problem.rows
    low, high = problem.low[order], problem.high[order]
    beta = np.minimum(np.maximum(beta[order], low), high)
    _box.restore_sums(beta, low, high, problem.totals, group_edges(split, problem.size))
    diagonal = None if problem.diagonal is None else problem.diagonal[order]
    level = Level(rows[order], problem.rows is not None, split, problem.p[order].copy(), beta, low, high, diagonal)
    return level, order


def _check_options(tol: Any, size: Any, cache_size: Any, max_steps: Any, max_time: Any, **functions: Any) -> None:
    def at_least(value: Any, least: int, kind: Any = Real) -> bool:
        return isinstance(value, kind) and value >= least

    if not (at_least(tol, 0) and 0 < tol < np.inf):
        raise ValueError(f"tol must be a positive number, not {tol!r}")
    if not (size == "auto" or at_least(size, 2, Integral)):
        raise ValueError(f"working_set_size must be 'auto' or an integer of at least 2, not {size!r}")
    if not (cache_size == "auto" or at_least(cache_size, 0)):
        raise ValueError(f"cache_size must be 'auto' or a number of megabytes, not {cache_size!r}")
    if not (max_steps is None or at_least(max_steps, 0, Integral)):
        raise ValueError(f"max_steps must be None or a non-negative integer, not {max_steps!r}")
    if not (max_time is None or at_least(max_time, 0)):
        raise ValueError(f"max_time must be None or a non-negative number of seconds, not {max_time!r}")
    for name, function in functions.items():
        if not (function is None or callable(function)):
            raise ValueError(f"{name} must be None or a callable, not {function!r}")
