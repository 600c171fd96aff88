"""A primal-dual interior-point method on LAPACK, with a crossover onto the bounds.

S. Mehrotra, "On the implementation of a primal-dual interior point method", SIAM J. Optimization 2 (1992).

Each finite bound has a slack t > 0 and a multiplier z > 0. An iteration factorises A + diag(Σ z/t) once, and solves
with it for a predictor, which aims at t·z = 0, and for a corrector, which keeps the products near their mean.
The predictor also tells which bounds are active: those whose slack it shrinks faster than their multiplier. When the
other multipliers are down to `tol`, the crossover puts these variables on their bounds and corrects the free ones by
Newton steps. If the gap is still too large, the iteration goes on.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fastsvm.qp import SolverResult, SolverTraits, Subproblem
from fastsvm.qp._box import restore_sum
from fastsvm.qp.arrays import Vector
from fastsvm.runtime import threaded_blas

from ._newton import EPSILON, Interrupted, Newton

_THREADED = 500  # the block size from which BLAS threads pay
_ROUNDS = 4  # Newton steps in one crossover
_PATIENCE = 5  # crossovers in a row that may fail to improve on the best


@dataclass(frozen=True, slots=True)
class DenseQP:
    """The second-order solver: its work hardly depends on conditioning, and grows with the cube of the block's size.

    Parameters
    ----------
    max_iter
        The most interior-point iterations on one block.
    """

    max_iter: int = 100

    name: ClassVar[str] = "dense_qp"
    traits: ClassVar[SolverTraits] = SolverTraits(working_set_size=256, two_groups=True, indefinite=False, copies=2)

    def __post_init__(self) -> None:
        if not isinstance(self.max_iter, int | np.integer) or self.max_iter < 1:
            raise ValueError(f"max_iter must be a positive integer, not {self.max_iter!r}")

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        """Solve the block to a gap of `tol`, or as near as float64 allows."""
        best = _Answer(sub.beta.copy(), 0.0, sub.gap())
        if best.gap <= tol:
            return SolverResult(best.beta)
        iterations = failures = 0
        threads = sub.threads if len(sub.beta) >= _THREADED else 1
        with threaded_blas(threads), np.errstate(all="ignore"), suppress(Interrupted):
            path = _Path(sub)
            with suppress(Interrupted, np.linalg.LinAlgError):
                while iterations < self.max_iter and failures < _PATIENCE and path.advance():
                    iterations += 1
                    if path.promise <= max(tol, path.noise()):
                        found = path.cross_over()
                        if found.gap <= tol and found.objective <= 0:
                            return SolverResult(found.beta, iterations)
                        failures = (
                            0 if found.gap < best.gap / 2 else failures + (path.promise <= max(tol / 100, path.noise()))
                        )
                        best = found if found.beats(best) else best
                found = path.cross_over()
                best = found if found.beats(best) else best
            found = path.settle(np.clip(sub.beta + path.step, sub.low, sub.high))
            best = found if found.objective < 1.01 * best.objective else best
        return SolverResult(best.beta, iterations, hard=best.gap > max(10 * tol, 0) and not sub.stop())


class _Answer(NamedTuple):
    """A feasible point, its change in the objective and its gap."""

    beta: Vector
    objective: float
    gap: float

    def beats(self, other: "_Answer") -> bool:
        """The objective decides, unless rounding could explain the difference."""
        tied = abs(self.objective - other.objective) <= -1e-6 * other.objective
        return self.gap < other.gap if tied else self.objective < other.objective


class _Path:
    """The interior-point iterate. Bound k belongs to variable `owner[k]`; `sign[k]` is 1 below it and −1 above."""

    def __init__(self, sub: Subproblem) -> None:
        self.sub, size = sub, len(sub.beta)
        fall, rise = sub.beta - sub.low, sub.high - sub.beta
        members, reach, excess = np.zeros((len(sub.groups), size)), np.zeros(size), np.zeros(size)
        for member, g in zip(members, sub.groups, strict=True):
            member[g] = 1
            # The fixed sum limits each variable to what the others can give. That may leave a group no room at all.
            up, down = np.minimum(rise[g], fall[g].sum()), np.minimum(fall[g], rise[g].sum())
            reach[g] = (up + down) * (np.count_nonzero(up + down) > 1)
        self.movable = reach > 0
        self.newton = Newton(sub.matrix, members, sub.stop)
        self.level = np.zeros(len(members))
        for k, g in enumerate(sub.groups):
            if self.movable[g].any():
                self.level[k] = (sub.f[g][rise[g] > 0].max() + sub.f[g][fall[g] > 0].min()) / 2
        excess = sub.f - self.level @ members

        gap = sub.gap()
        diagonal = self.newton.diagonal
        natural = gap / np.where(diagonal > 0, diagonal, 1e-100)  # the move that changes a gradient by the gap
        unbounded = np.maximum(10 * natural, np.abs(sub.beta).mean())
        inset = np.where(np.isfinite(reach), np.minimum(0.5 * reach, 1e10 * natural), unbounded)
        self.step = np.clip(0, inset - fall, rise - inset)
        self.floor = EPSILON * gap / np.where(self.movable, inset, 1)  # keeps weights finite where no bound does
        below, above = (np.flatnonzero(self.movable & np.isfinite(room)) for room in (fall, rise))
        self.owner = np.concatenate([below, above])
        self.sign = np.repeat([1.0, -1.0], [len(below), len(above)])
        self.bound = np.concatenate([sub.low[below], sub.high[above]])
        self.slack = np.concatenate([(fall + self.step)[below], (rise - self.step)[above]])
        self.slack = np.maximum(self.slack, inset[self.owner])
        self.dual = np.maximum(-self.sign * excess[self.owner], 0) + gap * inset[self.owner] / self.slack
        self.active, self.free = np.zeros(len(self.owner), dtype=bool), self.movable
        self.weight, self.target, self.promise = np.zeros(size), self.step, np.inf

    def _net(self, per_bound: Vector) -> Vector:
        return np.bincount(self.owner, per_bound, len(self.step))

    def noise(self) -> float:
        """About how far rounding leaves the gradient uncertain."""
        root = np.sqrt(self.newton.diagonal)
        spread = root[self.free].max(initial=0) * np.linalg.norm(root * (self.sub.beta + self.step))
        return float(EPSILON * (spread + np.abs(self.level).max()))

    def advance(self) -> bool:
        """Take one predictor-corrector step. Return False if the numbers have broken down."""
        slack, dual, sign, owner, newton = self.slack, self.dual, self.sign, self.owner, self.newton
        weight = self.movable / (self._net(dual / slack) + self.floor)
        solve = newton.factorise(weight)
        excess = self.sub.f - newton.times(self.step) - self.level @ newton.members
        missing = -(newton.members @ self.step)

        def direction(products: Vector) -> tuple[Vector, Vector, Vector, Vector]:
            """The Newton step towards t·z = products. The changes in t and z are relative."""
            step, level = solve(excess + self._net(sign * products / slack), missing)
            widen = sign * step[owner] / slack
            return step, level, widen, products / (slack * dual) - 1 - widen

        def longest(widen: Vector, grow: Vector) -> float:
            return 1 / max(1e-9, -widen.min(initial=0), -grow.min(initial=0))

        products = slack * dual
        step, level, widen, grow = direction(0 * products)
        target, active = self.step + step, widen < grow
        promise = np.abs(self._net(sign * dual * grow + sign * dual))
        length = min(1.0, longest(widen, grow))
        total = products.sum()
        centring = (products @ ((1 + length * widen) * (1 + length * grow)) / total) ** 3
        mean = centring * total / max(1, len(products))
        aim = mean - products * widen * grow
        step, level, widen, grow = direction(aim)
        length = min(1.0, 0.99 * longest(widen, grow))
        if not np.isfinite(step.sum() + grow.sum()):
            return False
        self.weight, self.target, self.active = weight, target, active
        self.free = self.movable & (self._net(active) == 0)
        self.promise = promise[self.free].max(initial=0)
        self.step, self.level = self.step + length * step, self.level + length * level
        self.slack, self.dual = slack * (1 + length * widen), dual * (1 + length * grow)
        return True

    def cross_over(self) -> _Answer:
        """Put the active bounds' variables on them, and let the free ones make up for it."""
        sub, newton, free = self.sub, self.newton, self.free
        beta = np.clip(sub.beta + self.target, sub.low, sub.high)
        beta[self.owner[self.active]] = self.bound[self.active]
        for _ in range(_ROUNDS):
            moved = beta - sub.beta
            excess = sub.f - newton.times(moved) - self.level @ newton.members
            wanted = beta + newton.factorise(self.weight * free)(excess, -(newton.members @ moved))[0]
            beta = np.clip(wanted, sub.low, sub.high)
            inside = beta == wanted
            if inside.all():
                break
            free = free & inside
        return self.settle(beta)

    def settle(self, beta: Vector) -> _Answer:
        """Restore the sums of a point in the box, and judge it."""
        sub = self.sub
        for g in sub.groups:
            missing = (sub.beta[g] - beta[g]).sum()
            if abs(missing) > 4 * EPSILON * np.abs(beta[g]).sum():
                restore_sum(beta[g], sub.low[g], sub.high[g], missing)
        moved = beta - sub.beta
        f = sub.f - self.newton.times(moved)
        return _Answer(beta, -float(moved @ (sub.f + f)) / 2, sub.gap(beta, f))
