"""The loop: choose a working set, solve it, update f; and recurse on the active variables when they are few."""

from functools import partial

import numpy as np

from fastsvm.decomposition import _select
from fastsvm.decomposition.level import FREE, Level, widest
from fastsvm.decomposition.meter import Meter
from fastsvm.decomposition.pace import Pace, T
from fastsvm.decomposition.products import Products
from fastsvm.qp import Solver, Subproblem, run_solver, traits_of
from fastsvm.qp.arrays import Indices

_NONE = np.empty(0, np.intp)


class Descent:
    def __init__(self, solver: Solver, name: str, products: Products, pace: Pace, meter: Meter, shrinking: bool) -> None:
        self.solver, self.name, self.traits = solver, name, traits_of(solver)
        self.products, self.pace, self.meter, self.shrinking = products, pace, meter, shrinking
        self.threads = products.threads

    def run(self, level: Level, tol: float, depth: int = 0) -> None:
        """Lower the gap of `level` to `tol`, unless the fit is halted or the pace asks for a check."""
        recent, spent = _NONE, 0
        ends = level.ends(self.threads)
        while (gap := widest(ends)) > tol and not self.pace.wants_check and not self.meter.must_halt():
            size = self.pace.size(level, spent)
            active = self._active(level, ends) if self.shrinking and level.size > size else None
            if T.trace:
                print("  " * depth, f"n={level.size} free={(level.state == FREE).sum()} gap={gap:.3g} tol={tol:.2g} size={size} active={None if active is None else len(active)} ev={self.meter.kernel_evaluations / 1e6:.0f} it={self.meter.inner_iterations} t={sum(self.meter.seconds.values()):.3f}")
            if active is not None:
                part = level.part(active)
                self.run(part, max(tol, gap * T.deep), depth + 1)
                self.meter.lap("select")
                level.move(active, part.beta, self.products.apply, part.f)
                self.meter.lap("update")
                recent, ends = _NONE, level.ends(self.threads)
            else:
                whole = size >= level.size and (self.traits.two_groups or not level.split)
                members = np.arange(level.size) if whole else self._choose(level, ends, size, recent)
                before = self.meter.kernel_evaluations
                self._step(level, members, tol if whole else max(tol * T.floor, gap * T.inner), whole and depth == 0)
                spent += self.meter.kernel_evaluations - before
                recent, ends = members[level.state[members] == FREE], level.ends(self.threads)
                self.meter.announce(widest(ends), level.size)

    def _active(self, level: Level, ends: list[tuple[float, float]]) -> Indices | None:
        """The free and the violating variables, if they are few enough to be worth a level of their own."""
        active, count = np.empty(level.size, np.uint8), 0
        for g, (top, bottom) in zip(level.groups, ends, strict=True):
            inset = T.inset * (top - bottom) if top > bottom else 0
            count += _select.mark_active(level.f[g], level.state[g], bottom + inset, top - inset, active[g], self.threads)
        return active.view(bool).nonzero()[0] if count < T.shrink * len(level.distinct) else None

    def _choose(self, level: Level, ends: list[tuple[float, float]], size: int, recent: Indices) -> Indices:
        """The worst violators and some of the last step's free variables, from one group or both."""
        groups = level.groups
        if level.split and not (self.traits.two_groups and size >= 4):
            groups = [groups[int(ends[1][0] - ends[1][1] > ends[0][0] - ends[0][1])]]
        chosen = []
        for g in groups:
            others = level.size - (g.stop - g.start)
            share = size if len(groups) == 1 else size - len(chosen[0]) if chosen else max(size // 2, size - others)
            share = min(share, g.stop - g.start)
            keep = recent[(recent >= g.start) & (recent < g.stop)] - g.start if level.split else recent
            room = max(0, min(int(share * T.keep), share - 2))
            if len(keep) > room:  # an even spread that shifts from step to step
                keep = keep[(np.arange(room) * len(keep) // room + self.meter.steps) % len(keep)] if room else _NONE
            chosen.append(g.start + _select.select(level.f[g], level.state[g], share, keep, self.threads))
        return chosen[0] if len(chosen) == 1 else np.concatenate(chosen)

    def _step(self, level: Level, members: Indices, tol: float, last: bool) -> None:
        meter = self.meter
        meter.lap("select")
        matrix = self.products.block(level, members, self.traits.precision)
        vectors = level.f[members], level.beta[members], level.low[members], level.high[members]
        for array in (matrix, *vectors):
            array.setflags(write=False)
        split = level.split and int(members.searchsorted(level.split)) % len(members)
        sub = Subproblem(matrix, *vectors, split, self.pace.hard, self.threads, meter.must_halt)
        meter.lap("block")
        result = run_solver(self.solver, self.name, sub, tol)
        meter.lap("solve")
        # After a solve of the whole problem the check would come next, so this product serves as that too.
        apply = partial(self.products.apply, precision=np.float64) if last else self.products.apply
        level.move(members, result.beta, apply)
        meter.steps += 1
        meter.inner_iterations += result.iterations
        gain = float(np.vdot(result.beta - sub.beta, sub.f + level.f[members] - 2 * sub.f[0] * (not split))) / 2
        self.pace.record(gain, result.hard, level.size / len(members))
        meter.lap("update")
