"""Many classes as one problem per pair, in LIBSVM's order (0, 1), (0, 2), ..., with the first class positive.

LIBSVM's coefficient matrix has a column per row of X and a line per *other* class: a row of class c keeps its
coefficient against class o in line o if o < c, and in line o − 1 otherwise.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastsvm.estimators.training import Fit, Task
from fastsvm.qp.arrays import Indices, Matrix, Vector
from fastsvm.runtime import require_memory

MAX_CLASSES = 2000


def require_few_classes(classes: int, rows: int) -> None:
    """Refuse, before anything is allocated, a number of classes whose pairs could not be fitted."""
    pairs = classes * (classes - 1) // 2
    remedy = "If y holds regression targets, use SVR."
    if classes > MAX_CLASSES:
        raise ValueError(f"y has {classes} classes, which make {pairs} pairs; the limit is {MAX_CLASSES}. {remedy}")
    require_memory(40 * (classes - 1) * rows + 1000 * pairs, f"A model of {classes} classes", remedy)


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
        The numbers of the pairs that have weight on both sides. Task i is pair `fitted[i]`.
    sizes
        Each task's number of rows.
    """

    def __init__(self, labels: Indices, classes: int, weight: Vector) -> None:
        self.labels, self.weight = labels, weight
        self.totals: Vector = np.bincount(labels, weight, classes).astype(np.float64, copy=False)
        kept = weight.nonzero()[0]
        self.counts = np.bincount(labels[kept], minlength=classes)
        self.by_class = kept[labels[kept].astype(np.int16).argsort(kind="stable")]  # 16 bits get a radix sort
        ends = self.counts.cumsum().tolist()
        self.members = [self.by_class[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        self.first, self.second = class_pairs(classes)
        self.fitted = (self.counts[self.first] * self.counts[self.second]).nonzero()[0]
        self.sizes: list[int] = (self.counts[self.first] + self.counts[self.second])[self.fitted].tolist()

    def classes_of(self, index: int) -> tuple[int, int]:
        """The two classes of a task."""
        return self.first[self.fitted[index]], self.second[self.fitted[index]]

    def task(self, index: int, start: Matrix | None = None, growth: float = 1.0) -> Task:
        """A pair's task, starting from a coefficient matrix if there is one."""
        a, b = self.classes_of(index)
        rows = np.concatenate([self.members[a], self.members[b]])
        rows.sort(kind="stable")  # merges the two runs
        positive = self.labels[rows] == a
        coef = None if start is None else start[np.where(positive, b - 1, a), rows]
        return Task(rows, np.where(positive, 1.0, -1.0), self.weight[rows], coef, growth)

    def coefficients(self, fits: Sequence[Fit]) -> tuple[Indices, Matrix]:
        """The support vectors, ordered by class, and their columns of the coefficient matrix."""
        rows, coef = np.concatenate([fit.support for fit in fits]), np.concatenate([fit.coef for fit in fits])
        pair = self.fitted.repeat([len(fit.support) for fit in fits])
        column = np.zeros(len(self.labels), dtype=np.intp)
        column[rows] = 1
        support = self.by_class[column[self.by_class] > 0]
        column[support] = np.arange(len(support))
        first = self.first[pair]
        matrix = np.zeros((len(self.totals) - 1, len(support)))
        matrix[np.where(self.labels[rows] == first, self.second[pair] - 1, first), column[rows]] = coef
        return support, matrix

    def intercepts(self, fits: Sequence[Fit]) -> Vector:
        """One per pair. A class without weight loses to every other by a constant 1, so it never wins the vote."""
        present = np.sign(self.totals)
        return self.spread([fit.intercept for fit in fits], present[self.first] - present[self.second])

    def spread(self, values: Any, otherwise: NDArray[Any]) -> NDArray[Any]:
        """`otherwise`, which has an entry per pair, with the tasks' `values` written into it."""
        otherwise[self.fitted] = values
        return otherwise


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
