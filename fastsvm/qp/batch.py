"""Many small problems in one set of arrays, so that their bookkeeping is done once for all."""

from dataclasses import dataclass

import numpy as np

from fastsvm.qp.arrays import Indices, Vector


@dataclass(frozen=True, slots=True)
class Batch:
    """Problems on the rows of one kernel matrix, with their variables end to end.

    Attributes
    ----------
    rows, p, low, high, diagonal
        One entry per variable, as in `Problem`.
    edges
        Where each group of variables begins, and where the last ends. No group is empty.
    totals
        Each group's sum.
    count
        The number of problems. They have one group each, or two each.
    """

    rows: Indices
    p: Vector
    low: Vector
    high: Vector
    diagonal: Vector
    edges: Indices
    totals: Vector
    count: int

    @property
    def ends(self) -> Indices:
        """Where each problem begins, and where the last ends."""
        return self.edges[:: len(self.totals) // self.count].copy()

    @property
    def splits(self) -> Indices:
        """Each problem's `Subproblem.split`."""
        each = len(self.totals) // self.count
        return self.edges[each - 1 : -1 : each] - self.edges[:-1:each]

    @property
    def groups(self) -> Indices:
        """Each variable's group."""
        return np.arange(len(self.totals)).repeat(np.diff(self.edges))
