"""The run of steps on one level: how large the next working set is, what is in it, and when to give up."""

import numpy as np

from fastsvm.decomposition import _select
from fastsvm.decomposition.level import FREE, Level
from fastsvm.decomposition.pace import Pace
from fastsvm.qp import Engine
from fastsvm.qp.arrays import Indices, Vector

_BLOCK_SHARE = 0.2  # of a step's kernel values, the share that goes into the block
_CHEAP_BLOCK = 9e7  # multiplications: about what the overhead of a few steps costs
_MOVING = 0.45  # if less of a working set moves, its variables were too much alike
_MOST_STRIDE = 15
_IDLE_STEPS = 3  # in a row without gain
_PATIENCE = 100  # moves per variable in which the gap must fall by a tenth, or the objective by a thousandth


def cheap_block(engine: Engine) -> float:
    """The size up to which one block for a whole problem costs less than several steps would."""
    return float((_CHEAP_BLOCK / (engine.cost + 16)) ** 0.5)


class Course:
    """Working sets hold the free variables that moved most in the last step, and the worst violators.

    The worst violators tend to be neighbours, so that a few steps among them satisfy all. When that happens
    they are taken from every `stride`-th variable only, which spreads them out. On a hard problem a
    variable can move far only if others, all over the data, make up for it; so there the block is an even sample.
    """

    def __init__(self, level: Level, pace: Pace, two_groups: bool, threads: int) -> None:
        self.level, self.pace, self.two_groups, self.threads = level, pace, two_groups, threads
        self.size, self.stride, self.steps = pace.least, 1, 0
        self._may_stride = pace.automatic
        self._recent: Indices = np.empty(0, np.intp)  # the last step's free variables, those that moved most first
        self._spent = 0  # kernel values
        self._idle = self._exhausted = 0
        self._effort, self._gap_to_beat, self._gained_then = 0.0, np.inf, pace.gained
        self._gap_when_exhausted = np.inf
        self._last = np.inf, 0.0  # the gap and the gain so far, after the last step

    def takes_whole_level(self) -> bool:
        """One block ends the level's work. It is worth its price if that is small, or has been spent on steps."""
        level, pace = self.level, self.pace
        if level.split and not self.two_groups:
            return False
        if level.size <= self.size or not pace.grows:
            return level.size <= self.size
        cheap = level.size <= 1.5 * self.size or level.size <= cheap_block(pace.products.engine)
        return (cheap or pace.hard or self._spent >= level.size**2) and pace.fits(level.size)

    def choose(self, ends: list[tuple[float, float]], violators: int) -> Indices:
        """The next working set, from both groups or from the worse one."""
        level, groups = self.level, self.level.groups
        if self.pace.hard and self._may_stride:
            self.stride = max(1, 2 * violators // self.size) if violators > self.size else 1
        else:
            while self.stride > 1 and violators < 4 * self.stride * self.size:
                self.stride //= 2
        if level.split and not (self.two_groups and self.size >= 4):
            groups = [groups[int(ends[1][0] - ends[1][1] > ends[0][0] - ends[0][1])]]
        chosen: list[Indices] = []
        for g in groups:
            share = self.size - sum(map(len, chosen))
            if g is not groups[-1]:
                share = max(share // 2, share - (level.size - g.stop))
            share, keep = min(share, g.stop - g.start), self._recent
            if level.split:
                keep = keep[(keep >= g.start) & (keep < g.stop)] - g.start
            keep = keep[: max(0, min(share - 2, share * 7 // 8 if self.pace.hard else share // 2))]
            first = self.steps % self.stride
            chosen.append(
                g.start + _select.select(level.f[g], level.state[g], share, keep, self.threads, first, self.stride)
            )
        return chosen[0] if len(chosen) == 1 else np.concatenate(chosen)

    def after_step(self, members: Indices, distance: Vector, moved: int, exhausted: bool, gap: float) -> None:
        """Take note of a step in which `moved` of the `members` did, by `distance` (negative if not free)."""
        level, pace, size = self.level, self.pace, len(members)
        self.steps += 1
        self._spent += size**2 + moved * len(level.distinct)
        self._recent = members[(-distance).argsort()[: np.count_nonzero(distance >= 0)]]
        if self.stride > 1 and not moved:
            self.stride, self._may_stride = 1, False
            return
        self._may_stride |= pace.hard and pace.automatic and moved > 0
        if moved < _MOVING * size and self._may_stride:
            self.stride = min(_MOST_STRIDE, 2 * self.stride + 1)
        elif moved > 1.5 * _MOVING * size:
            self.stride = max(1, self.stride // 2)
        if pace.grows and level.size > pace.least:
            self.size = self._next_size(moved)

        halved = gap < self._gap_when_exhausted / 2
        changed, self._last = moved and (gap, pace.gained) != self._last, (gap, pace.gained)
        self._idle = 0 if changed and (halved or not pace.only_noise_left(level)) else self._idle + 1
        if halved:
            self._gap_when_exhausted, self._exhausted = gap, 0
        self._exhausted += exhausted
        idle = self._idle >= (1 if size == level.size else _IDLE_STEPS)  # the same block would give the same answer
        if idle or self._exhausted > min(max(2e7 / size**2, 5), 40):
            pace.wants_check = True
        self.watch(gap, moved / level.size)

    def watch(self, gap: float, effort: float) -> None:
        """Ask for a check if much `effort`, in moves per variable, has brought next to nothing."""
        pace = self.pace
        self._effort += effort
        if gap < self._gap_to_beat or self._effort > _PATIENCE:
            stuck = gap >= self._gap_to_beat and pace.gained - self._gained_then <= 1e-3 * pace.gained
            pace.wants_check |= stuck
            self._effort, self._gap_to_beat, self._gained_then = 0.0, min(self._gap_to_beat, 0.9 * gap), pace.gained

    def _next_size(self, moved: int) -> int:
        """Larger blocks mean fewer moves in all. They pay until they cost a fair share of the update that follows."""
        level, pace = self.level, self.pace
        free = int(np.count_nonzero(level.state == FREE))
        if pace.hard:  # the free variables must move together
            return min(pace.most, max(2 * free, min(2 * self.size, 4 * pace.least)))
        update = moved * len(level.distinct) * min(1.0, pace.products.engine.cost / 16)
        wanted = int(max((_BLOCK_SHARE * update) ** 0.5, free / 2)) // 64 * 64
        return max(pace.least, min(wanted, pace.most * 2 // 3)) if wanted > pace.least else pace.least
