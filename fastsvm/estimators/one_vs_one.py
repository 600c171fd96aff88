"""Many classes as one problem per pair, in LIBSVM's order (0, 1), (0, 2), ..., with the first class positive.

LIBSVM's coefficient matrix has a column per row of X and a line per *other* class: a row of class c keeps its
coefficient against class o in line o if o < c, and in line o − 1 otherwise.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastsvm.estimators.training import Task
from fastsvm.qp.arrays import Indices, Matrix, Vector
from fastsvm.runtime import require_memory

MAX_CLASSES = 2000


def require_few_classes(classes: int, rows: int, calibrated: bool) -> None:
    """Refuse, before anything is allocated, a number of classes whose pairs could not be fitted."""
    pairs = classes * (classes - 1) // 2
    remedy = "If y holds regression targets, use SVR."
    if classes > MAX_CLASSES:
        raise ValueError(f"y has {classes} classes, which make {pairs} pairs; the limit is {MAX_CLASSES}. {remedy}")
    needed = (64 * (classes - 1) * rows + 200 * pairs) * (3 if calibrated else 1)
    require_memory(needed, f"A model of {classes} classes", remedy)


def class_pairs(classes: int) -> tuple[Indices, Indices]:
    """The first and the second class of each pair."""
    index = np.arange(classes)
    first, second = np.nonzero(index[:, None] < index)  # np.triu_indices, at a fifth of its overhead
    return first, second


class Pairs:
    """The class pairs of a training set. Rows of weight 0 take no part, and neither does a class with no others.

    Attributes
    ----------
    totals
        Each class's weight.
    fitted
        The numbers of the pairs that have weight on both sides.
    """

    def __init__(self, labels: Indices, classes: int, weight: Vector) -> None:
        self.labels, self.weight = labels, weight
        self.totals: Vector = np.bincount(labels, weight, classes).astype(np.float64, copy=False)
        kept = weight.nonzero()[0]
        self.counts = np.bincount(labels[kept], minlength=classes)
        self.by_class = kept[labels[kept].astype(np.int16).argsort(kind="stable")]  # 16 bits get a radix sort
        self.ends = self.counts.cumsum()
        self.first, self.second = class_pairs(classes)
        self.fitted = (self.counts[self.first] * self.counts[self.second]).nonzero()[0]

    def task(self, pair: int, start: Matrix | None = None, growth: float = 1.0) -> tuple[Task, Indices]:
        """A pair's task, starting from a coefficient matrix if there is one, and each of its rows' line there."""
        a, b = self.first[pair], self.second[pair]
        rows = np.concatenate([self.members(a), self.members(b)])
        rows.sort(kind="stable")  # merges the two runs
        positive = self.labels[rows] == a
        lines = np.where(positive, b - 1, a)
        coef = None if start is None else start[lines, rows]
        return Task(rows, np.where(positive, 1.0, -1.0), self.weight[rows], coef, growth), lines

    def members(self, label: int) -> Indices:
        """A class's rows."""
        return self.by_class[self.ends[label] - self.counts[label] : self.ends[label]]

    def sides(self, pairs: Indices) -> tuple[Indices, Indices, Indices]:
        """The rows of `pairs`, side after side; each one's line in the coefficient matrix; and the side that it is on.

        Side 2i is the first class of `pairs[i]`, and side 2i + 1 the second.
        """
        a, b = self.first[pairs], self.second[pairs]
        classes, lines = np.array([[a, b], [b - 1, a]]).transpose(0, 2, 1).reshape(2, -1)
        counts = self.counts[classes]
        side = np.arange(len(counts)).repeat(counts)
        return self.by_class[np.arange(len(side)) + (self.ends[classes] - counts.cumsum())[side]], lines[side], side

    def spread(self, values: Any, otherwise: NDArray[Any]) -> NDArray[Any]:
        """`otherwise`, which has an entry per pair, with the `values` of the fitted ones written into it."""
        otherwise[self.fitted] = values
        return otherwise

    def intercepts(self, fitted: Vector) -> Vector:
        """One per pair. A class without weight loses to every other by a constant 1, so it never wins the vote."""
        present = np.sign(self.totals)
        return self.spread(fitted, present[self.first] - present[self.second])


def pair_weights(coef: Matrix, n_support: NDArray[Any]) -> sparse.csr_array:
    """The coefficient matrix as one row per support vector and one column per pair."""
    classes = len(n_support)
    vector, line = coef.T.nonzero()
    own = np.arange(classes).repeat(n_support)[vector]
    a, b = np.minimum(own, line), np.maximum(own, line + 1)
    pair = a * (2 * classes - a - 1) // 2 + b - a - 1
    return sparse.csr_array((coef[line, vector], (vector, pair)), shape=(coef.shape[1], classes * (classes - 1) // 2))


class Ballot:
    """Turns the values of all pairs, one column each, into classes or into one score per class."""

    def __init__(self, classes: int, order: Indices | None = None) -> None:
        first, second = class_pairs(classes)
        self._order = np.arange(classes) if order is None else order
        place = self._order.argsort()
        self._wins_at_zero = place[first] > place[second]  # the class that is later in `order` does
        pairs = np.tile(np.arange(len(first)), 2)
        signs = np.repeat(np.array([1, -1], dtype=np.int16), len(first))
        self._sides: Any = sparse.csr_array((signs, (np.concatenate([first, second]), pairs)))
        self._times_second = np.arange(classes, dtype=np.int16)[:, None]

    def _votes(self, first_wins: NDArray[np.bool_]) -> NDArray[np.int16]:
        # A class has the pairs that it wins as first, and all in which it is second but for those that the first wins.
        return self._sides @ first_wins.T + self._times_second

    def winners(self, values: Matrix) -> Indices:
        """The class with the most votes, and the earliest in `order` of those that tie."""
        first_wins = (values > 0) | ((values == 0) & self._wins_at_zero)
        return self._order[self._votes(first_wins)[self._order].argmax(axis=0)]

    def scores(self, values: Matrix) -> Matrix:
        """Each class's votes plus its summed values, squashed into (−1/3, 1/3) so that they only break ties."""
        lead: Matrix = self._sides @ values.T
        return (self._votes(values >= 0) + lead / (3 * (np.abs(lead) + 1))).T
