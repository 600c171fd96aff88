"""Some of a problem's variables, with the others held fixed. Shrinking makes a smaller level of a larger one."""

from collections.abc import Callable

import numpy as np

from fastsvm.decomposition import _select
from fastsvm.qp import _box
from fastsvm.qp.arrays import Indices, Vector, group_edges

RISES, FALLS, FREE = 1, 2, 3  # the values of `Level.state`
Apply = Callable[[Indices, Indices, Vector], Vector]


class Level:
    """Variables with their bounds and f = p − (K + D)β. The first `split` are one group and the rest another.

    `rows` gives each variable's row of K. Where variables share rows, products with K are computed for the
    `distinct` rows, and `places` finds each variable's among them.
    """

    def __init__(
        self,
        rows: Indices,
        shared: bool,
        split: int,
        f: Vector,
        beta: Vector,
        low: Vector,
        high: Vector,
        diagonal: Vector | None,
    ) -> None:
        self.rows, self.f, self.beta, self.low, self.high, self.diagonal = rows, f, beta, low, high, diagonal
        self.size = len(rows)
        self.split = split if split < self.size else 0
        self.groups = [slice(0, split), slice(split, self.size)] if self.split else [slice(0, self.size)]
        self.state = _select.states(beta, low, high)
        self.distinct = rows
        self.places: Indices | None = None
        if shared:
            self.distinct, self.places = np.unique(rows, return_inverse=True)

    def part(self, members: Indices) -> "Level":
        """A copy of the variables `members`, which are in increasing order."""
        return Level(
            self.rows[members],
            self.places is not None,
            self.split and int(members.searchsorted(self.split)),
            self.f[members],
            self.beta[members],
            self.low[members],
            self.high[members],
            None if self.diagonal is None else self.diagonal[members],
        )

    def ends(self, threads: int) -> list[tuple[float, float]]:
        """Per group, the largest f that can rise and the smallest that can fall."""
        return [_select.extremes(self.f[group], self.state[group], threads) for group in self.groups]

    def move(self, members: Indices, beta: Vector, apply: Apply, f: Vector | None = None) -> int:
        """Give `members` the values `beta`, update all of f, and return how many moved.

        If the members' new `f` is known, their rows are spared.
        """
        step = beta - self.beta[members]
        moved = step.nonzero()[0]
        columns = self.rows[members[moved]]
        own = 0.0 if self.diagonal is None else self.diagonal[members] * step
        if f is None:
            change = apply(self.distinct, columns, step[moved])
        else:
            known = members if self.places is None else self.places[members]
            change, unknown = np.empty(len(self.distinct)), np.ones(len(self.distinct), bool)
            change[known], unknown[known] = self.f[members] - f - own, False
            others = unknown.nonzero()[0]
            change[others] = apply(self.distinct[others], columns, step[moved])
        self.f -= change if self.places is None else change[self.places]
        if self.diagonal is not None:
            self.f[members] -= own
        self.beta[members] = beta
        self.state[members] = _select.states(beta, self.low[members], self.high[members])
        return len(moved)

    def product(self, members: Indices, apply: Apply) -> Vector:
        """((K + D)β)[members], from scratch."""
        support = self.beta.nonzero()[0]
        rows, places = self.rows[members], None
        if self.places is not None:
            rows, places = np.unique(rows, return_inverse=True)
        product = apply(rows, self.rows[support], self.beta[support])
        product = product if places is None else product[places]
        return product if self.diagonal is None else product + self.diagonal[members] * self.beta[members]

    def offsets(self) -> Vector:
        """Per group, the mean f of the free variables or, with none, the middle of the interval that is allowed."""
        return _box.survey(self.f, self.beta, self.low, self.high, group_edges(self.split, self.size))[1]


def widest(ends: list[tuple[float, float]]) -> float:
    """The gap: the largest over the groups."""
    return max(0.0, *(top - bottom for top, bottom in ends))
