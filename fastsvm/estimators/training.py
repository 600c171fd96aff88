"""Solve the many problems of one fit, under one clock, one callback and one set of threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import inf
from threading import Lock
from time import perf_counter
from typing import Any

import numpy as np

from fastsvm.decomposition import Progress, Report, solve
from fastsvm.estimators.formulations import Formulation
from fastsvm.estimators.progress import ProgressBar
from fastsvm.estimators.runs import Carries
from fastsvm.kernels import KernelMatrix
from fastsvm.qp import Solver
from fastsvm.qp.arrays import Indices, Vector

Attempt = Callable[[int, int, int], None]  # a task's number, how many tasks run at once, and the threads for each

# Of several problems, those with this many rows keep all threads busy alone. Those with less than this much work in
# their kernel matrix spend their time in Python, where threads only queue. The rest run side by side.
_LARGE_ROWS, _TINY_WORK = 5000, 3e7


@dataclass(frozen=True, slots=True)
class Task:
    """One problem: ascending `rows` of the kernel matrix, each with its target, weight and earlier coefficient.

    `growth` is C over the C that `start` was fitted with. The model's values on the rows `held_out` come back with it.
    """

    rows: Indices
    y: Vector
    weight: Vector
    start: Vector | None = None
    growth: float = 1.0
    held_out: Indices | None = None


@dataclass(frozen=True, slots=True)
class Fit:
    """A task's model: the rows with a non-zero coefficient, those coefficients, and the intercept."""

    support: Indices
    coef: Vector
    intercept: float
    report: Report
    held_out_values: Vector | None = None

    def coef_on(self, rows: Indices) -> Vector:
        """The coefficients spread over ascending `rows`, which include the support."""
        coef = np.zeros(len(rows))
        coef[np.searchsorted(rows, self.support)] = self.coef
        return coef


@dataclass(frozen=True, slots=True)
class Settings:
    """How to solve: the options of `solve`, with `max_time` for all problems together and `max_steps` for each."""

    solver: Solver
    tol: float = 1e-3
    working_set_size: int | str = "auto"
    shrinking: bool = True
    cache_size: float | str = "auto"
    max_steps: int | None = None
    max_time: float | None = None
    callback: Callable[[Progress], Any] | None = None
    stop: Callable[[], bool] | None = None
    carries: Carries | None = None


class Trainer:
    """Fits tasks on one kernel matrix. The caller holds `claim_threads`, and the clock runs from `started`.

    Attributes
    ----------
    complaint
        Why the first problem that did not converge stopped, or "".
    """

    def __init__(
        self, kernel: KernelMatrix, settings: Settings, threads: int, started: float, bar: ProgressBar | None = None
    ) -> None:
        self.kernel, self.settings, self.threads, self.bar = kernel, settings, threads, bar
        self.deadline = inf if settings.max_time is None else started + settings.max_time
        self.stopped = False
        self.complaint = ""
        # The user's own functions are called from the user's thread, in a repeatable order.
        self._in_turn = threads == 1 or settings.callback is not None or callable(kernel.definition.name)

    def fit(self, formulation: Formulation, task: Task) -> Fit:
        """Fit one task, with all threads."""
        return self.fit_all(formulation, [len(task.rows)], lambda _: task)[0]

    def fit_all(self, formulation: Formulation, sizes: Sequence[int], task_at: Callable[[int], Task]) -> list[Fit]:
        """Fit the tasks `task_at(i)`, which have `sizes[i]` rows and are built only when their turn comes.

        Under `max_time` each gets a share of the time left, so that all are equally far along when it ends. Those
        that their share cut short resume with what the others left over.
        """
        fits: dict[int, Fit] = {}
        pending, rows_left, lock = list(range(len(sizes))), 0, Lock()

        def attempt(index: int, lanes: int, threads: int) -> None:
            nonlocal rows_left
            with lock:
                share, rows_left = min(1.0, lanes * sizes[index] / rows_left), rows_left - sizes[index]
            now = perf_counter()
            seconds = share * max(0.0, self.deadline - now)
            fits[index] = fit = self._fit(formulation, task_at(index), fits.get(index), seconds, threads)
            if not fit.report.converged and perf_counter() - now >= seconds:
                pending.append(index)

        while pending:
            queue, pending = pending, []
            rows_left = sum(sizes[index] for index in queue)
            self._dispatch(attempt, queue, sizes)
            if self.must_end():
                break
        ordered = [fits[index] for index in range(len(sizes))]
        self.complaint = self.complaint or next((fit.report.message for fit in ordered if fit.report.message), "")
        return ordered

    def may_batch(self) -> bool:
        """Whether small problems may be solved many at a time: not if the settings ask about single steps."""
        settings = self.settings
        stepwise = settings.callback is not None or settings.max_steps in (0, 1) or settings.working_set_size != "auto"
        return not stepwise and getattr(settings.solver, "on_batch", None) is not None

    def must_end(self) -> bool:
        """Whether the time is up, or the fit was told to stop."""
        return self._must_stop() or perf_counter() >= self.deadline

    def _must_stop(self) -> bool:
        return self.stopped or (self.settings.stop is not None and self.settings.stop())

    def _dispatch(self, attempt: Attempt, indices: list[int], sizes: Sequence[int]) -> None:
        cost, shared = max(self.kernel.engine.cost, 16), []
        for index in indices:
            if self._in_turn or len(indices) == 1 or sizes[index] >= _LARGE_ROWS:
                attempt(index, 1, self.threads)
            elif sizes[index] ** 2 * cost < _TINY_WORK:
                attempt(index, 1, 1)
            else:
                shared.append(index)
        self.side_by_side(attempt, sorted(shared, key=lambda index: -sizes[index]))

    def side_by_side(self, attempt: Attempt, indices: Sequence[int]) -> None:
        """Attempt each index, with the threads shared out among as many lanes as there is work for."""
        if self._in_turn or len(indices) <= 1:
            for index in indices:
                attempt(index, 1, self.threads)
            return
        queue, lanes = iter(indices), min(self.threads, len(indices))

        def work(others: Sequence[Future[None]] = ()) -> None:
            try:
                for index in queue:
                    if not self.stopped:
                        attempt(index, lanes, self.threads // lanes)
                for other in others:
                    other.result()
            except BaseException:  # Ctrl-C too, which reaches only the calling thread
                self.stopped = True
                raise

        # The calling thread is a lane too. With `pool.map`, fits of a few milliseconds take up to 1.8 times as long.
        with ThreadPoolExecutor(lanes) as pool:
            work([pool.submit(work) for _ in range(lanes - 1)])

    def _fit(self, formulation: Formulation, task: Task, earlier: Fit | None, seconds: float, threads: int) -> Fit:
        settings, rows = self.settings, task.rows
        kernel = self.kernel if len(rows) == self.kernel.shape[0] else self.kernel.subset(rows)
        problem = formulation.problem(kernel, task.y, task.weight)
        tol = float(formulation.tolerance(problem.totals, settings.tol))
        start, growth, steps = task.start, task.growth, 0
        if earlier is not None:
            start, growth, steps = earlier.coef_on(rows), 1.0, earlier.report.steps
        show = None if self.bar is None else self.bar.follow(tol)

        def after_step(progress: Progress) -> bool:
            if show is not None:
                show(progress)
            if settings.callback is not None and settings.callback(progress):
                self.stopped = True
            return self.stopped

        solution = solve(
            problem,
            settings.solver,
            tol=tol,
            working_set_size=settings.working_set_size,
            start=None if start is None else formulation.start(problem, start, growth),
            carry=None if settings.carries is None else settings.carries.get(rows.tobytes()),
            shrinking=settings.shrinking,
            cache_size=settings.cache_size,
            max_steps=None if settings.max_steps is None else settings.max_steps - steps,
            max_time=None if seconds == inf else seconds,
            n_jobs=threads,
            callback=None if show is None and settings.callback is None else after_step,
            stop=self._must_stop,
            warn=False,
        )
        if settings.carries is not None:
            settings.carries[rows.tobytes()] = solution.carry
        if show is not None and solution.report.converged:
            show(None)
        coef, intercept = formulation.model(problem, solution, tol)
        used = coef.nonzero()[0]
        support, coef, values = rows[used], coef[used], None
        if task.held_out is not None:
            values = self.kernel.engine.apply(task.held_out, support, coef, np.float64, threads) + intercept
        report = solution.report if earlier is None else _resumed(earlier.report, solution.report)
        return Fit(support, coef, float(intercept), report, values)


def _resumed(first: Report, second: Report) -> Report:
    """The work of both attempts, with the outcome of the second."""
    both = Report.combine([first, second])
    return replace(both, converged=second.converged, gap=second.gap, objective=second.objective, message=second.message)
