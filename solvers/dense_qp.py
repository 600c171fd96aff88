"""A primal-dual interior-point method on LAPACK, with a crossover onto the bounds.

S. Mehrotra, "On the implementation of a primal-dual interior point method", SIAM J. Optimization 2 (1992).

Each finite bound has a slack t > 0 and a multiplier z > 0. An iteration factorises A + diag(Σ z/t) once, and solves
with it for a predictor, which aims at t·z = 0, and for a corrector, which keeps the products near their mean.
The predictor also tells which bounds are active: those whose slack it shrinks faster than their multiplier. When the
other multipliers are near `tol`, the crossover puts these variables on their bounds and corrects the free ones by
Newton steps. If the gap is still too large, the iteration goes on.

The Newton systems are approximate in several ways, but residuals and gaps always come from the block itself.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsvm.qp import SolverResult, SolverTraits, Subproblem, restore_sum
from fastsvm.qp.arrays import Vector

from ._newton import EPSILON, PLAIN, Interrupted, Newton, totals

_ROUNDS = 4  # Newton steps in one crossover
_PATIENCE = 4  # crossovers that may end at the level of rounding, yet above tol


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
    # Two copies are a float32 block in float64 and one Cholesky factor; the rest is for the search for a low rank.
    traits: ClassVar[SolverTraits] = SolverTraits(working_set_size=256, two_groups=True, indefinite=False, copies=2.5)

    def __post_init__(self) -> None:
        if not isinstance(self.max_iter, int | np.integer) or self.max_iter < 1:
            raise ValueError(f"max_iter must be a positive integer, not {self.max_iter!r}")

    def __call__(self, sub: Subproblem, tol: float) -> SolverResult:
        """Solve the block to a gap of `tol`, or as near as float64 allows."""
        for trust in (1, 1e-2, 1e-4):
            result = self._solve(sub, tol, trust)
            if sub.matrix.dtype != np.float64 or not sub.follows_rounding(result.beta):
                break
        return result

    def _solve(self, sub: Subproblem, tol: float, trust: float) -> SolverResult:
        best = _Answer(sub.beta.copy(), 0.0, 0.0, sub.gap())
        if best.gap <= tol:
            return SolverResult(best.beta)
        iterations = failures = 0
        with np.errstate(all="ignore"), suppress(Interrupted, np.linalg.LinAlgError):
            path = _Path(_trusted(sub, trust), tol)
            with suppress(Interrupted, np.linalg.LinAlgError):
                while iterations < self.max_iter and failures < _PATIENCE and path.advance():
                    iterations += 1
                    if path.promise <= 4 * tol:  # the crossover's own steps usually gain that factor
                        found = path.cross_over()
                        if found.gap <= tol and found.objective <= found.doubt:
                            return SolverResult(found.beta, iterations)
                        failures += bool(found.gap <= np.median(path.noise))
                        best = found if found.beats(best) else best
                found = path.cross_over()
                best = found if found.beats(best) else best
            # The interior point leaves no variable on a bound, so it must be clearly better to be preferred.
            found = path.judge(np.clip(sub.beta + path.step, sub.low, sub.high))
            best = found if found.objective + found.doubt < 1.01 * best.objective else best
        return SolverResult(best.beta, iterations, hard=best.gap > 10 * tol and not sub.stop())


def _trusted(sub: Subproblem, trust: float) -> Subproblem:
    """Cut each box to `trust` times the steps whose rounding errors stay below the gap and the usual spread of f.

    A wild row's gradient may be past saving. It may go on until its errors in the objective match a usual row's gain.
    """
    width, spread = sub.high - sub.low, max(np.ptp(np.quantile(sub.f[g], [0.2, 0.8])) for g in sub.groups)
    rounding = 20 * EPSILON * len(width) ** 0.5 * np.abs(sub.matrix.diagonal(), dtype=np.float64)
    radius = min(sub.gap(), spread or np.inf) / rounding
    radius = trust * np.sqrt(radius) * np.sqrt(np.maximum(radius, np.median(np.minimum(radius, width))))
    radius[np.isinf(width)] = np.inf
    return replace(sub, low=np.maximum(sub.low, sub.beta - radius), high=np.minimum(sub.high, sub.beta + radius))


class _Answer(NamedTuple):
    """A feasible point, its change in the objective, how far rounding leaves that in doubt, and its gap."""

    beta: Vector
    objective: float
    doubt: float
    gap: float

    def beats(self, other: "_Answer") -> bool:
        """The objective decides, unless the two all but agree in it."""
        tied = abs(self.objective - other.objective) <= self.doubt + other.doubt + 1e-6 * abs(other.objective)
        return self.gap < other.gap if tied else self.objective < other.objective


class _Path:
    """The interior-point iterate: a step from `sub.beta`, each group's level of f, and each bound's t and z.

    Bound k belongs to variable `owner[k]`; `sign[k]` is 1 for a lower bound and −1 for an upper one.
    """

    def __init__(self, sub: Subproblem, tol: float) -> None:
        self.sub, self.tol = sub, tol
        size, gap, fall, rise = len(sub.beta), sub.gap(), sub.beta - sub.low, sub.high - sub.beta
        members, reach, self.level = np.zeros((len(sub.groups), size)), np.zeros(size), np.zeros(len(sub.groups))
        for k, g in enumerate(sub.groups):
            members[k, g] = 1
            # The fixed sum limits each variable to what the others can give. That may leave a group no room at all.
            room = np.minimum(rise[g], fall[g].sum()) + np.minimum(fall[g], rise[g].sum())
            if np.count_nonzero(room) > 1:
                reach[g] = room
                self.level[k] = (sub.f[g][rise[g] > 0].max() + sub.f[g][fall[g] > 0].min()) / 2
        self.movable = self.free = reach > 0
        # Curvature this small changes no gradient by much of tol, wherever in the box the variables go.
        allowed = min(tol, gap / 1000) / size**0.5 / np.maximum(reach, 1e-100)
        self.newton = Newton(sub.matrix, members, allowed, sub.stop, sub.threads, sub.diagonal)
        self.excess = sub.f - self.level @ members

        # Start in the middle of the box.
        natural = gap / np.maximum(self.newton.diagonal, 1e-100)
        inset = np.where(np.isinf(reach), 1e10 * natural, reach / 2)
        if (endless := np.isinf(reach)).any():  # no middle: take the scale from the solution without bounds
            step, _ = self.newton.factorise(endless * inset / gap)(self.excess, 0 * self.level)
            inset = np.where(endless, np.minimum(inset, np.abs(step[endless]).mean() + natural), inset)
        self.step = np.clip(0, inset - fall, rise - inset)
        self.floor = EPSILON * gap / np.where(self.movable, inset, 1)  # keeps a weight finite where no bound does

        below, above = (np.flatnonzero(self.movable & np.isfinite(side)) for side in (fall, rise))
        self.owner = owner = np.concatenate([below, above])
        self.sign = np.repeat([1.0, -1.0], [len(below), len(above)])
        self.bound = np.concatenate([sub.low[below], sub.high[above]])
        self.slack = np.maximum(np.concatenate([fall[below], rise[above]]) + self.sign * self.step[owner], inset[owner])
        # A multiplier that starts far too small makes the iteration creep, and a wild row's grows with its norm.
        wildness = np.sqrt(np.median(natural) / natural).clip(1, 1e10)
        products = gap * (wildness - 0.9) * inset
        # So does one that is dwarfed by the gradient at the start.
        products += 0.01 * np.mean(np.abs(self.newton.times(self.step)) * inset)
        self.dual = np.maximum(-self.sign * self.excess[owner], 0) + products[owner] / self.slack
        self.active = np.zeros(len(owner), dtype=bool)
        self.promise = np.inf  # about the gap that a crossover would reach
        self.noise = np.zeros(size)  # how far rounding leaves each gradient uncertain
        self.history: list[float] = []  # Σ t·z at each iteration

    def advance(self) -> bool:
        """Take one predictor-corrector step. Return False if the iteration has stalled or broken down."""
        newton, sign, owner, slack = self.newton, self.sign, self.owner, self.slack
        excess = self._excess(self.step)
        settled = self._settle(excess)
        self.excess, dual, root = excess, self.dual, np.sqrt(newton.diagonal)
        size = np.linalg.norm(root * (self.sub.beta + self.step))
        self.noise = 10 * EPSILON * (root * size + np.abs(self.level).max())
        weight = self._weight(dual + self.noise[owner])
        solve = newton.factorise(weight * ~settled)
        products = slack * dual
        total = float(products.sum())

        def direction(aim: Vector) -> tuple[Vector, Vector, Vector, Vector]:
            """The Newton step towards t·z = aim, and its changes in the levels and (relative) in t and z."""
            right = excess + self._net(sign * aim / slack)
            known = settled * weight * right
            if settled.any():
                right -= newton.times(known)
            step, level = solve(right, -(newton.members @ (self.step + known)))
            step += known
            widen = sign * step[owner] / slack
            return step, level, widen, aim / products - 1 - widen

        def longest(widen: Vector, grow: Vector) -> float:
            return 1 / max(1e-9, -widen.min(initial=0), -grow.min(initial=0))

        _, _, widen, grow = direction(0 * products)
        active, unmet = widen < grow, np.abs(self._net(sign * dual * (1 + grow))) - self.noise
        length = min(1.0, longest(widen, grow))
        centring = ((products * (1 + length * widen) * (1 + length * grow)).sum() / total) ** 3
        step, level, widen, grow = direction(centring * total / max(1, len(owner)) - products * widen * grow)
        if not np.isfinite(step.sum() + grow.sum()):
            return False

        length = min(1.0, 0.99 * longest(widen, grow))
        self.step, self.level = self.step + length * step, self.level + length * level
        self.slack, self.dual = slack * (1 + length * widen), dual * (1 + length * grow)
        near = self.slack < 2 * np.abs(self.step[owner])  # here t is known better than the step
        self.step[owner[near]] = (self.bound - self.sub.beta[owner] + sign * self.slack)[near]
        self.active, self.free = active, self.movable & (self._net(active) == 0)
        self.promise = unmet[self.free].max(initial=0)
        self.history.append(total)
        return total >= 1e-50 * self.history[0] and (len(self.history) <= 15 or total < 0.8 * self.history[-11])

    def cross_over(self) -> _Answer:
        """Put the active bounds' variables on them, and let the free ones make up for it."""
        sub, newton, free = self.sub, self.newton, self.free
        beta = np.clip(sub.beta + self.step, sub.low, sub.high)
        beta[self.owner[self.active]] = self.bound[self.active]
        # What is left of the barrier keeps the steps short along the directions in which A is singular.
        weight = self._weight(self.dual / 10 + 10 * self.noise[self.owner])
        solve = None
        for _ in range(_ROUNDS):
            refining, moved = solve is not None, beta - sub.beta
            solve = solve or newton.factorise(weight * free)
            wanted = beta + solve(self._excess(moved), -(newton.members @ moved))[0]
            beta = np.clip(wanted, sub.low, sub.high)
            found, inside = self.judge(beta.copy()), beta == wanted
            if found.gap <= self.tol or not free.any() or (refining and inside.all()):
                break
            if not inside.all():
                free, solve = free & inside, None
        return found

    def judge(self, beta: Vector) -> _Answer:
        """Restore the sums of a point in the box, in place, and measure it."""
        sub = self.sub
        for g in sub.groups:
            missing = (sub.beta[g] - beta[g]).sum()
            if abs(missing) > 4 * EPSILON * np.abs(beta[g]).sum():
                restore_sum(beta[g], sub.low[g], sub.high[g], missing)
        moved = beta - sub.beta
        f = sub.f - self.newton.times(moved)
        doubt = 2 * EPSILON * (self.newton.diagonal * moved**2 + np.abs(f * beta) * (moved != 0)).sum()
        return _Answer(beta, float(-(moved * (sub.f + f)).sum() / 2), float(doubt), sub.gap(beta, f))

    def _settle(self, excess: Vector) -> NDArray[np.bool_]:
        """The variables that this iteration's factorisation can do without, in a large block of full rank.

        They press on a bound harder than gradients have lately changed. So the barrier alone gives their steps, and
        their multipliers are read off the gradient.
        """
        settled = np.zeros(len(excess), dtype=bool)
        if self.newton.factor is None and len(excess) > PLAIN:
            drift = np.sqrt(np.mean((excess - self.excess)[self.movable] ** 2))
            push = -self.sign * excess[self.owner]
            sure = self.active & (np.minimum(push, self.dual) > 2 * drift)
            # Each group's freest variable stays, to hold the sum.
            sure &= ~np.isin(self.owner, (self.newton.members * self._weight(self.dual)).argmax(axis=1))
            settled[self.owner[sure]] = True
            self.dual = np.where(sure, push + (self._net(self.dual)[self.owner] - self.dual), self.dual)
        return settled

    def _excess(self, step: Vector) -> Vector:
        """How far f lies above its group's level, after `step`."""
        return self.sub.f - self.newton.times(step) - self.level @ self.newton.members

    def _weight(self, dual: Vector) -> Vector:
        return self.movable / (self._net(dual / self.slack) + self.floor)

    def _net(self, per_bound: ArrayLike) -> Vector:
        """Each variable's sum over its bounds."""
        return totals(self.owner, per_bound, len(self.step))
