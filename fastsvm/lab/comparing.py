"""Fit one model with several solvers, working-set sizes and thread counts."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from numbers import Integral, Real
from pickle import PicklingError
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastsvm.decomposition import Progress
from fastsvm.estimators import SVC
from fastsvm.lab.certificate import certify
from fastsvm.lab.results import Comparison, Run
from fastsvm.lab.worker import Worker
from fastsvm.qp import Solver, available_solvers, get_solver, solver_name
from fastsvm.qp.arrays import on_host
from fastsvm.runtime import thread_count

Data = tuple[Any, Any, Any]  # X, y and sample_weight
_GRACE = 2.0  # seconds, beyond twice max_time, for the data's journey and the fit's final check
_ROUNDING = 1e-6  # the share of tol by which two float64 sums of the same gap may differ


def compare_solvers(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    solvers: str | Solver | Iterable[str | Solver] | Mapping[str, str | Solver] | None = None,
    working_set_sizes: int | str | Iterable[int | str] | None = None,
    n_jobs: int | Iterable[int | None] | None = None,
    max_time: float | None = 60.0,
    repeats: int = 1,
    sample_weight: ArrayLike | None = None,
) -> Comparison:
    """Fit a copy of `model` for each combination of solver, working-set size and thread count, and certify each.

    Bad data or parameters raise an error. A solver that fails, or runs out of time, gets a row that says so.

    Parameters
    ----------
    model
        One of fastsvm's estimators. It is left as it is, and its copies run without `probability`.
    solvers
        Names or solvers, or a dict of them by label. Default: all of `available_solvers()`.
    working_set_sizes, n_jobs
        One value or several. Default: the model's own.
    max_time
        Seconds for each fit. The fits run in a second process, so that a solver that crashes or never returns is
        stopped too, after twice this time. None runs them in this process, as a debugger or a profiler needs.
    repeats
        How often to time each fit that converges. The fastest counts.

    Examples
    --------
    >>> result = compare_solvers(SVC(C=10), X, y, solvers=["smo", "gvpm"], working_set_sizes=[128, 1024])
    >>> print(result)
    >>> result.plot().savefig("solvers.png")
    """
    if not (max_time is None or (isinstance(max_time, Real) and 0 < float(max_time) < np.inf)):
        raise ValueError(f"max_time must be None or a positive number of seconds, not {max_time!r}")
    if not isinstance(repeats, Integral) or repeats < 1:
        raise ValueError(f"repeats must be a positive integer, not {repeats!r}")
    base, data = plain_copy(model), (on_host(X), on_host(y), on_host(sample_weight))
    labelled = _labelled(available_solvers() if solvers is None else solvers)
    sizes = _several(base.working_set_size if working_set_sizes is None else working_set_sizes, "working_set_sizes")
    counts = dict.fromkeys(thread_count(n) for n in _several(base.n_jobs if n_jobs is None else n_jobs, "n_jobs"))
    if bad := [size for size in sizes if not (size == "auto" or (isinstance(size, Integral) and int(size) >= 2))]:
        raise ValueError(f"working_set_sizes must hold 'auto' or integers of at least 2, not {bad[0]!r}")
    # This raises what no solver is to blame for.
    _set_up(clone(base).set_params(solver="auto", working_set_size="auto"), data)
    if max_time is not None:
        base.set_params(max_time=max_time)

    runs = []
    with Worker(_warm_up) as worker:
        for (label, solver), size, threads in product(labelled.items(), sizes, counts):
            entrant = clone(base).set_params(solver=solver, working_set_size=size, n_jobs=threads)
            blank = Run(label, size if size == "auto" else int(size), threads, "failed")
            tries = [_attempt(worker, max_time, blank, entrant, data)]
            while len(tries) < repeats and tries[-1].converged:
                tries.append(_attempt(worker, max_time, blank, entrant, data))
            run = min(tries, key=lambda run: run.seconds) if tries[-1].converged else tries[-1]
            runs.append(run if run.model is None else _certified(run, data))
    return Comparison(runs)


def plain_copy(model: Any) -> Any:
    """An unfitted copy that fits each problem once, silently."""
    if isinstance(model, type):
        raise TypeError(f"model must be an estimator, such as {model.__name__}(), and not its class")
    if not (hasattr(model, "get_params") and "working_set_size" in model.get_params()):
        raise TypeError(
            f"model must be one of fastsvm's estimators, not {type(model).__module__}.{type(model).__name__}"
        )
    plain = {name: False for name in ("probability", "verbose", "warm_start") if name in model.get_params()}
    return clone(model).set_params(**plain)


def _several(values: Any, name: str) -> list[Any]:
    found = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not found:
        raise ValueError(f"{name} is empty")
    return found


def _labelled(solvers: Any) -> dict[str, str | Solver]:
    """The solvers by distinct labels. A mistyped name is an error, but a plugin that cannot load gets its row."""
    labelled: dict[str, str | Solver] = {}
    for entry in _several(solvers, "solvers"):
        solver = solvers[entry] if isinstance(solvers, Mapping) else entry
        if not callable(solver) and solver not in available_solvers():
            get_solver(solver)
        label = str(entry) if isinstance(solvers, Mapping) else solver_name(solver)
        labelled[f"{label} #{len(labelled) + 1}" if label in labelled else label] = solver
    return labelled


def _fit_quietly(model: Any, data: Data) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(*data)


def _set_up(model: Any, data: Data) -> None:
    """Everything of a fit but its steps: the checks, and the imports, which should not be timed."""
    _fit_quietly(clone(model).set_params(max_iter=0), data)


def _warm_up() -> None:
    SVC().fit(np.eye(2), [0, 1])


def _attempt(worker: Worker, max_time: float | None, blank: Run, model: Any, data: Data) -> Run:
    if max_time is None:
        return _timed_fit(blank, clone(model), data)
    patience = 2 * max_time + _GRACE
    try:
        return worker.call(patience, _timed_fit, blank, model, data)
    except TimeoutError:
        return replace(blank, status="out of time", message=f"It had not returned after {patience:g} s.")
    except ChildProcessError as error:
        return replace(blank, message=f"No result, because {error}.")
    except PicklingError:
        return replace(blank, message="It cannot be pickled for a second process. Use max_time=None.")


def _timed_fit(blank: Run, model: Any, data: Data) -> Run:
    """The run as the fit itself tells it."""
    trace: list[tuple[float, float]] = []
    callback = model.callback

    def record(progress: Progress) -> Any:
        trace.append((perf_counter() - started, progress.gap))
        return callback is not None and callback(progress)

    try:
        try:
            _set_up(model, data)
        except ValueError as error:
            return replace(blank, status="unsupported", message=str(error))
        if not hasattr(model, "class_weight") or len(np.unique(data[1])) == 2:  # a callback would put pairs in a queue
            model.set_params(callback=record)
        started = perf_counter()
        _fit_quietly(model, data)
        seconds = perf_counter() - started
    except (Exception, SystemExit) as error:  # a plugin may raise anything, and that is its result
        return replace(blank, message=f"{type(error).__name__}: {error}")
    report, late = model.report_, model.max_time is not None and seconds >= model.max_time
    return replace(
        blank,
        status="converged" if report.converged else "out of time" if late else "stopped",
        message=report.message,
        seconds=seconds,
        phases=dict(report.seconds),
        steps=report.steps,
        inner_iterations=report.inner_iterations,
        kernel_evaluations=report.kernel_evaluations,
        support_vectors=len(model.support_),
        trace=tuple(trace),
        model=model.set_params(callback=callback),
    )


def _certified(run: Run, data: Data) -> Run:
    found = certify(run.model, *data)
    run = replace(run, objective=found.objective, gap=found.gap)
    if run.converged and not found.gap <= run.model.tol * (1 + _ROUNDING):
        return replace(run, status="failed", message=f"It reported convergence, but its gap is {found.gap:.3g}.")
    return run
