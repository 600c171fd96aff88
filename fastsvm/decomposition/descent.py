"""The loop: choose a working set, solve it, update f; and recurse on the active variables when they are few."""

from functools import partial

import numpy as np

from fastsvm.decomposition import _select
from fastsvm.decomposition.course import Course
from fastsvm.decomposition.level import Level, widest
from fastsvm.decomposition.pace import Pace
from fastsvm.qp import Solver, Subproblem, run_solver, traits_of
from fastsvm.qp.arrays import Indices, Vector

_BLOCK_GAIN = 0.2  # a block is solved to this share of the level's gap
_SHRINK_BELOW = 0.6  # the share of a level's rows under which the active ones become a level of their own
# A variable on a bound stays active while its f is within so many gaps of the middle. The far limit, the other end,
# is safe enough to finish with; the near one applies sooner, and serves to lower the gap to _SHRUNK_GAIN of itself.
_FAR, _NEAR, _SHRUNK_GAIN = 0.5, 0.2, 0.3


class Descent:
    """Lowers the gap of `top`, the level of all variables, as far as f shows it."""

    def __init__(self, top: Level, solver: Solver, name: str, pace: Pace, shrinking: bool) -> None:
        self.solver, self.name, self.traits = solver, name, traits_of(solver)
        self.top, self.pace, self.shrinking = top, pace, shrinking
        self.products, self.meter, self.threads = pace.products, pace.products.meter, pace.products.threads

    def run(self, level: Level, tol: float) -> None:
        """Lower the gap of `level` to `tol`, unless the fit is halted or the pace asks for a check."""
        course = Course(level, self.pace, self.traits.two_groups, self.threads)
        ends = level.ends(self.threads)
        while (gap := widest(ends)) > tol and not self.pace.wants_check and not self.meter.must_halt():
            active, violators, safe = None, 0, False
            if self.shrinking and level.size > course.size:
                active, violators, safe = self._active(level, ends, gap)
            if active is not None:
                self._recurse(level, active, tol if safe else max(tol, _SHRUNK_GAIN * gap))
                ends = level.ends(self.threads)
                course.watch(widest(ends), effort=5)
                continue
            if course.takes_whole_level():
                members, aim = np.arange(level.size), tol
            else:
                members, aim = course.choose(ends, violators), max(tol / 2, _BLOCK_GAIN * gap)
            outcome = self._step(level, members, aim)
            ends = level.ends(self.threads)
            course.after_step(members, *outcome, widest(ends))
            self.meter.announce(widest(ends), level.size)

    def _active(self, level: Level, ends: list[tuple[float, float]], gap: float) -> tuple[Indices | None, int, bool]:
        """The variables to recurse on, if they are few; how many violate; and whether the far limit was used."""
        marks, wide, narrow = np.empty(level.size, np.uint8), 0, 0
        for g, (top, bottom) in zip(level.groups, ends, strict=True):
            middle = (top + bottom) / 2 if abs(top - bottom) < np.inf else top if abs(top) < np.inf else bottom
            counts = _select.mark_active(
                level.f[g], level.state[g], middle, _NEAR * gap, _FAR * gap, marks[g], self.threads
            )
            wide, narrow = wide + counts[0], narrow + counts[1]
        few = _SHRINK_BELOW * len(level.distinct)
        return (marks > (wide >= few)).nonzero()[0] if narrow < few else None, narrow, wide < few

    def _recurse(self, level: Level, active: Indices, tol: float) -> None:
        """Work on the active variables alone, then update the others once, by the net change."""
        part = level.part(active)
        self.run(part, tol)
        self.meter.lap("select")
        level.move(active, part.beta, self.products.apply, part.f)
        self.meter.lap("update")

    def _step(self, level: Level, members: Indices, tol: float) -> tuple[Vector, int, bool]:
        """Solve one block. Return how far its free variables moved, how many moved, and if the solver ran out."""
        meter, pace = self.meter, self.pace
        meter.lap("select")
        diagonal = None if level.diagonal is None else level.diagonal[members]
        matrix = self.products.block(level.rows[members], diagonal, self.traits.precision)
        vectors = level.f[members], level.beta[members], level.low[members], level.high[members]
        for array in (matrix, *vectors):
            array.setflags(write=False)
        split = level.split and int(members.searchsorted(level.split)) % len(members)
        sub = Subproblem(matrix, *vectors, split, pace.hard, self.threads, meter.must_halt, diagonal)
        meter.lap("block")
        result = run_solver(self.solver, self.name, sub, tol)
        meter.lap("solve")

        apply = self.products.apply
        if level is self.top and len(members) == level.size:  # the check comes next, so let this product be it
            apply = partial(apply, precision=np.float64)
        moved = level.move(members, result.beta, apply)
        gain, distance = _select.review(members, sub.beta, sub.f, split, level.beta, level.f, level.state)
        if gain < 0:  # from a poor solver, or from rounding in the block
            level.move(members, sub.beta, apply)
            moved = 0
        pace.gained += max(0.0, gain)
        meter.steps += 1
        meter.inner_iterations += result.iterations
        pace.note_effort(result.hard, meter.inner_iterations, level)
        meter.lap("update")
        return distance, moved, result.hard
