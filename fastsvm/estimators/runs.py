"""What a fit is given besides its data and parameters: a solution to start from, a clock, and a way to stop it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm.decomposition.carry import Carry
from fastsvm.qp.arrays import Matrix

Carries = dict[bytes, Carry | None]  # each problem's, by its rows


@dataclass(frozen=True, eq=False)
class Seed:
    """As much of a model as a later fit needs to start from it. `classes` is empty unless it is a classifier."""

    rows: int
    classes: Any
    support: NDArray[np.int32]
    coef: Matrix
    C: float

    def coefficients(self, rows: int, classes: Any = ()) -> Matrix | None:
        """`dual_coef_` with a column for every row, if the model had as many rows and the same classes."""
        if rows != self.rows or not np.array_equal(classes, self.classes):
            return None
        coef = np.zeros((len(self.coef), rows))
        coef[:, self.support] = self.coef
        return coef

    def growth(self, C: float) -> float:
        """C over the model's C, or 1 where either is NaN or infinite."""
        growth = C / self.C
        return growth if 0 < growth < inf else 1.0


@dataclass(frozen=True)
class Run:
    """One call of `fit`. It ends early if `stop`, which is polled from any thread, returns True.

    `carries` is read and updated. Only fits with the same kernel on the same X may share it.
    """

    started: float
    seed: Seed | None = None
    stop: Callable[[], bool] | None = None
    carries: Carries | None = None
