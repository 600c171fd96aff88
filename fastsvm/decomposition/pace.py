"""How large the working sets are, and what to do when progress is slow."""

import numpy as np

from fastsvm.decomposition.level import FREE, Level
from fastsvm.qp import SolverTraits


class T:
    trace = False
    deep = 0.1
    floor = 0.5
    inner = 0.1
    inset = 0.0
    shrink = 0.6
    keep = 0.5
    base = 0
    rent = 1.0
    most = 4096
    small = 1.0


class Pace:
    def __init__(self, traits: SolverTraits, size: int | None) -> None:
        self.fixed = size
        self.base = size or T.base or traits.working_set_size
        self.most = size or (traits.max_working_set_size and T.most) or self.base
        self.hard = self.wants_check = False
        self.idle = 0

    def size(self, level: Level, spent: int) -> int:
        if level.size <= self.most and (spent * T.rent >= level.size**2 or level.size <= T.small * self.base):
            return level.size
        return self.base

    def record(self, gain: float, hard: bool, sweep: float) -> None:
        self.idle = self.idle + 1 if gain <= 0 else 0
        if self.idle > 3 or (hard and not self.hard):
            self.wants_check = True
        self.hard |= hard
