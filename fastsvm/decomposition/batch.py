"""Solve and certify a `Batch`. Its problems are one block each, so there is no loop: only the block and the check."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm.decomposition.meter import Meter
from fastsvm.decomposition.products import fill_block
from fastsvm.decomposition.report import Report
from fastsvm.decomposition.solving import AIM
from fastsvm.kernels import apply_each
from fastsvm.kernels.errors import sum_error
from fastsvm.qp import Engine, Subproblem, _box, solver_name
from fastsvm.qp.arrays import Indices, Matrix, Vector
from fastsvm.qp.batch import Batch
from fastsvm.qp.contract import HARMLESS

_NEARLY = 100  # times tol: a gap that a second round, from the exact f, is likely to close


@dataclass(frozen=True, slots=True)
class BatchSolution:
    """Only the problems marked `done` are certified, and only they are in the `report`.

    `solve` can do the others, starting from `beta` where that is `improved`.
    """

    beta: Vector
    offsets: Matrix
    done: NDArray[np.bool_]
    improved: NDArray[np.bool_]
    steps: NDArray[np.int32]
    report: Report


class Blocks:
    """Where a batch's kernel values come from: here, a float32 block from the engine for each problem in turn.

    `room` holds the blocks. Batches hand it on, since fresh memory costs as much as the kernel values in it.
    """

    def __init__(self, engine: Engine, meter: Meter, threads: int, room: Matrix) -> None:
        self.engine, self.meter, self.threads, self.room = engine, meter, threads, room

    def improve(self, batch: Batch, solver: Any, f: Vector, beta: Vector, tol: Vector) -> Indices:
        """Work on `beta` in place, for the problems whose `tol` is finite. Return the iterations of each."""
        iterations, ends, splits = np.zeros(batch.count, np.intp), batch.ends.tolist(), batch.splits.tolist()
        for t in np.isfinite(tol).nonzero()[0].tolist():
            own, size = slice(ends[t], ends[t + 1]), ends[t + 1] - ends[t]
            matrix = self.room.reshape(-1)[: size * size].reshape(size, size)
            diagonal = batch.diagonal[own] if batch.diagonal[own.start] else None
            fill_block(matrix, self.engine, batch.rows[own], diagonal, self.threads, self.meter)
            self.meter.lap("block")
            vectors = f[own], beta[own], batch.low[own], batch.high[own]
            result = solver(Subproblem(matrix, *vectors, splits[t], stop=self.meter.must_halt), tol[t])
            beta[own], iterations[t] = result.beta, result.iterations
            self.meter.lap("solve")
        return iterations

    def product(self, batch: Batch, beta: Vector, rows: Indices, ends: Indices) -> Vector:
        """Each problem's K·β in float64, on its run of `rows`."""
        out, support = np.zeros(len(rows)), beta.nonzero()[0]
        columns, weights, runs = batch.rows[support], beta[support], support.searchsorted(batch.ends)
        for (a, b), (c, d) in zip(pairwise(ends.tolist()), pairwise(runs.tolist()), strict=True):
            if c < d:
                out[a:b] = self.engine.apply(rows[a:b], columns[c:d], weights[c:d], np.float64, self.threads)
                self.meter.kernel_evaluations += (b - a) * (d - c)
        return out


class StoredBlocks(Blocks):
    """One float64 matrix among all of the batch's `rows`, so that compiled code can go from problem to problem."""

    def __init__(self, engine: Engine, meter: Meter, threads: int, rows: Indices) -> None:
        used = np.bincount(rows) > 0
        distinct, self.places = used.nonzero()[0], used.cumsum() - 1
        super().__init__(engine, meter, threads, np.empty((len(distinct), len(distinct))))
        fill_block(self.room, engine, distinct, None, threads, meter)
        meter.lap("block")

    def improve(self, batch: Batch, solver: Any, f: Vector, beta: Vector, tol: Vector) -> Indices:
        return solver.on_batch(self.room, replace(batch, rows=self.places[batch.rows]), f, beta, tol, self.threads)

    def product(self, batch: Batch, beta: Vector, rows: Indices, ends: Indices) -> Vector:
        return apply_each(self.room, self.places[rows], ends, self.places[batch.rows], batch.ends, beta)


@np.errstate(over="ignore", invalid="ignore")  # a problem whose numbers run away is simply not done
def solve_batch(batch: Batch, blocks: Blocks, solver: Any, tol: Vector, start: Vector | None) -> BatchSolution:
    """Solve each problem to its `tol`, with a solver that has `on_batch` and whose answers are exactly feasible."""
    meter, ends, roundoff = blocks.meter, batch.ends, blocks.engine.roundoff[batch.rows]

    def f_at(beta: Vector) -> Vector:
        return batch.p - blocks.product(batch, beta, batch.rows, ends) - batch.diagonal * beta

    def sums(values: Vector) -> Vector:
        return np.add.reduceat(values, ends[:-1])

    beta = np.zeros(len(batch.rows)) if start is None else np.minimum(np.maximum(start, batch.low), batch.high)
    _box.restore_sums(beta, batch.low, batch.high, batch.totals, batch.edges)
    f, aim, steps = f_at(beta) if beta.any() else batch.p.copy(), AIM * tol, np.zeros(batch.count, np.int32)
    at_first, sizes = sums(beta * (batch.p + f)) / -2, roundoff + batch.diagonal  # a row's roundoff exceeds its K_ii
    meter.lap("update")
    for _ in range(2):
        before = beta.copy()
        iterations = blocks.improve(batch, solver, f, beta, aim)
        steps += iterations > 0
        meter.inner_iterations += int(iterations.sum())
        _box.snap(beta, before, batch.low, batch.high, sizes, HARMLESS * tol.min(), batch.edges)
        meter.lap("solve")
        f = f_at(beta)
        gaps, offsets = _box.survey(f, beta, batch.low, batch.high, batch.edges).reshape(2, batch.count, -1)
        gaps, objectives = gaps.max(axis=1), sums(beta * (batch.p + f)) / -2
        error = roundoff.max() * sum_error(np.float64, sums(np.abs(beta)), sums(beta * beta))
        done = (gaps + error <= tol) & np.isfinite(objectives)
        meter.lap("check")
        if done.all() or not (again := ~done & (gaps < _NEARLY * tol)).any():
            break
        aim = np.where(again, aim, np.inf)
    outcome = True, float(gaps[done].max(initial=0)), float(objectives[done].sum()), int(steps[done].sum())
    report = Report(*outcome, meter.inner_iterations, meter.kernel_evaluations, meter.seconds, solver_name(solver))
    return BatchSolution(beta, offsets, done, np.isfinite(objectives) & (objectives < at_first), steps, report)
