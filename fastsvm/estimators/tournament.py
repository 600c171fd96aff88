"""Fit a classifier's many problems: the small ones together in batches, and the others one by one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from threading import get_ident
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm.decomposition import Report
from fastsvm.decomposition.batch import BatchSolution, Blocks, StoredBlocks, solve_batch
from fastsvm.decomposition.course import cheap_block
from fastsvm.decomposition.meter import Meter
from fastsvm.decomposition.products import empty_block, suits_float32
from fastsvm.estimators.formulations import Separating
from fastsvm.estimators.one_vs_one import Pairs
from fastsvm.estimators.training import Task, Trainer
from fastsvm.qp.arrays import Indices, Matrix, Vector
from fastsvm.qp.batch import Batch

_SMALL = 160  # rows of a pair; beyond this a float32 block of its own beats a share of a stored float64 matrix
_BAND = 512  # a stored matrix serves the pairs between two runs of classes that have about so many rows each
_ONE_THREAD = 512  # rows of a pair that a second thread would not speed up
_TOGETHER = 8  # larger pairs in one batch


@dataclass(frozen=True)
class Folds:
    """Cross-validation within the pairs: game i is judged on the rows whose fold `of_row` is `judged[i]`.

    It is fitted without them where `left_out[i]`.
    """

    of_row: Indices
    judged: Indices
    left_out: NDArray[np.bool_]

    def divide(self, rows: Indices, games: Any) -> tuple[Indices, Indices]:
        """The places of the `rows` that are judged, and of those that are fitted. `games` is one, or one per row."""
        judged = self.of_row[rows] == self.judged[games]
        return judged.nonzero()[0], (~(judged & self.left_out[games])).nonzero()[0]


class Tournament:
    """A problem, or game, for each of the pairs numbered `games`.

    Attributes
    ----------
    table
        In the layout of the coefficient matrix: the coefficients or, with `folds`, the values of the judged rows.
    intercepts, steps
        One per game.
    reports
        One per batch, and one per game outside the batches.
    """

    def __init__(
        self, trainer: Trainer, formulation: Separating, pairs: Pairs, games: Indices, folds: Folds | None = None
    ) -> None:
        self.trainer, self.formulation, self.pairs, self.games, self.folds = trainer, formulation, pairs, games, folds
        self.table: Any = np.zeros((len(pairs.counts) - 1, len(pairs.labels)))
        self.intercepts, self.steps = np.zeros(len(games)), np.zeros(len(games), np.int32)
        self.reports: list[Report] = []
        self._begun: dict[int, Vector] = {}  # by game: how far a batch got with its coefficients, on ascending rows

    def play(self, start: Any, growth: float = 1.0) -> "Tournament":
        """Fit every game, beginning at the coefficient matrix `start` of a model whose C was `growth` times smaller."""
        pairs, left = self.pairs, np.arange(len(self.games))
        sizes = pairs.counts[pairs.first[self.games]] + pairs.counts[pairs.second[self.games]]
        if len(left) > 1 and self.trainer.may_batch():
            left = self._play_batches(sizes, start, growth)
        if len(left):
            self._play_apart(left, sizes[left].tolist(), start, growth)
        return self

    def _play_batches(self, sizes: Indices, start: Any, growth: float) -> Indices:
        """Return the games that are still to be fitted. They keep half of `max_time`, which the loop shares out."""
        trainer = self.trainer
        until = (perf_counter() + trainer.deadline) / 2
        small, medium = [*self._small(sizes)], self._medium(sizes)
        batches, left = small + medium, np.ones(len(sizes), bool)
        largest = max((sizes[chosen].max() for chosen in medium), default=0)
        solved: dict[int, Report] = {}
        rooms: dict[int, Matrix] = {}  # by thread

        def attempt(index: int, lanes: int, threads: int) -> None:
            meter = Meter(max_time=until - perf_counter(), stop=trainer.must_end)
            if meter.must_halt():
                return
            chosen, room = batches[index], None
            if index >= len(small) and (room := rooms.get(get_ident())) is None:
                room = rooms[get_ident()] = empty_block(trainer.kernel.engine, largest, np.float32)
            solution = self._play_together(chosen, room, start, growth, meter, threads)
            left[chosen], solved[index] = ~solution.done, solution.report

        trainer.side_by_side(attempt, range(len(batches)))
        self.reports += [solved[index] for index in sorted(solved)]
        return left.nonzero()[0]

    def _small(self, sizes: Indices) -> Iterator[Indices]:
        """The small games, in sets whose rows are few enough for a stored matrix."""
        pairs, small = self.pairs, (sizes <= _SMALL).nonzero()[0]
        band = np.where(pairs.counts < _SMALL, pairs.counts, 0).cumsum() // _BAND
        if band[-1]:
            key = band[pairs.first[self.games[small]]] * len(band) + band[pairs.second[self.games[small]]]
            order = key.argsort(kind="stable")
            yield from filter(len, np.split(small[order], np.diff(key[order]).nonzero()[0] + 1))
        elif len(small):
            yield small

    def _medium(self, sizes: Indices) -> list[Indices]:
        """The other games that are one float32 block each.

        Large ones are left to the loop if they are too few to give each thread some batches.
        """
        engine = self.trainer.kernel.engine
        if not suits_float32(engine.size, engine.roundoff.max()):
            return []
        medium = ((sizes > _SMALL) & (sizes <= cheap_block(engine))).nonzero()[0]
        medium = medium[(-sizes[medium]).argsort(kind="stable")]
        if len(medium) >= 4 * _TOGETHER:
            return np.array_split(medium, len(medium) // _TOGETHER)
        medium = medium[sizes[medium] <= _ONE_THREAD]
        return [medium] if len(medium) > 1 else []

    def _play_together(
        self, chosen: Indices, room: Matrix | None, start: Any, growth: float, meter: Meter, threads: int
    ) -> BatchSolution:
        trainer, formulation, folds = self.trainer, self.formulation, self.folds
        engine = trainer.kernel.engine
        rows, lines, side = self.pairs.sides(self.games[chosen])
        blocks = StoredBlocks(engine, meter, threads, rows) if room is None else Blocks(engine, meter, threads, room)
        game = side >> 1
        judged, kept = (slice(None), slice(None)) if folds is None else folds.divide(rows, chosen[game])

        batch = self._batch(rows[kept], side[kept], len(chosen))
        tol = np.full(batch.count, formulation.tolerance(batch.totals.reshape(batch.count, -1).T, trainer.settings.tol))
        beta = None if start is None else formulation.start(batch, start[lines[kept], batch.rows], growth)
        solution = solve_batch(batch, blocks, trainer.settings.solver, tol, beta)

        with np.errstate(over="ignore", invalid="ignore"):  # the games that are not done get fitted again
            margin, intercepts = formulation.scaling(solution.offsets.T)
            values = solution.beta / (margin[game[kept]] if np.ndim(margin) else margin)
            ends = batch.ends
            for t in (solution.improved & ~solution.done).nonzero()[0]:
                own = slice(ends[t], ends[t + 1])
                self._begun[chosen[t]] = values[own][batch.rows[own].argsort()]
            if folds is not None:
                runs = game[judged].searchsorted(np.arange(batch.count + 1))
                values = blocks.product(batch, values, rows[judged], runs) + intercepts[game[judged]]
        self.table[lines[judged], rows[judged]] = values
        self.intercepts[chosen], self.steps[chosen] = intercepts, solution.steps
        if trainer.bar is not None:
            trainer.bar.skip(int(solution.done.sum()))
        return solution

    def _batch(self, rows: Indices, side: Indices, count: int) -> Batch:
        """The games' problems. Only their totals depend on where one ends and the next begins."""
        weight = self.pairs.weight[rows]
        terms = self.formulation.problem(self.trainer.kernel.subset(rows), 1.0 - 2 * (side & 1), weight)
        totals = np.array(self.formulation.totals(*np.bincount(side, weight).reshape(-1, 2).T))
        edges = side.searchsorted(np.arange(0, 2 * count + 1, 2 // len(totals)))
        diagonal = np.zeros(len(rows)) if terms.diagonal is None else terms.diagonal
        return Batch(rows, terms.p, terms.low, terms.high, diagonal, edges, totals.T.ravel(), count)

    def _play_apart(self, chosen: Indices, sizes: list[int], start: Any, growth: float) -> None:
        folds, places = self.folds, {}

        def task_at(index: int) -> Task:
            game = chosen[index]
            task, lines = self.pairs.task(self.games[game], start, growth)
            if folds is None:
                places[index] = lines, task.rows
            else:
                judged, kept = folds.divide(task.rows, game)
                places[index] = lines[judged], task.rows[judged]
                coef = None if task.start is None else task.start[kept]
                task = Task(task.rows[kept], task.y[kept], task.weight[kept], coef, held_out=task.rows[judged])
            return replace(task, start=self._begun[game], growth=1.0) if game in self._begun else task

        for index, fit in enumerate(self.trainer.fit_all(self.formulation, sizes, task_at)):
            self.table[places[index]] = fit.coef_on(places[index][1]) if folds is None else fit.held_out_values
            self.intercepts[chosen[index]], self.steps[chosen[index]] = fit.intercept, fit.report.steps
            self.reports.append(fit.report)
