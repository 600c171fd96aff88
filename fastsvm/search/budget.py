"""How many rows a time limit allows. A finished fit on some of the rows beats one on all that is cut short."""

from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm.estimators import SVC

_FEW_ROWS, _FEW_OF_A_CLASS = 2000, 20  # no sample is smaller
_PILOT = 0.01  # of the time, after which a trial fit is long enough to judge by


class Budget:
    """Stratified samples that contain each other, and an estimate of a fit's time, which grows as rows²."""

    def __init__(self, X: Any, y: Any, seconds: float, n_jobs: int | None, random: np.random.RandomState) -> None:
        self.places, self.least, self.whole_fit = np.zeros(len(y)), 1.0, 0.0
        if seconds == inf or len(y) <= _FEW_ROWS:
            return
        _, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        for label, count in enumerate(counts):
            self.places[labels == label] = random.permutation(count) / count
        self.least = max(_FEW_ROWS / len(y), _FEW_OF_A_CLASS / counts.min())
        share = _FEW_ROWS / len(y)
        while share < 1:
            rows, started = np.flatnonzero(self.places < share), perf_counter()
            SVC(class_weight="balanced", n_jobs=n_jobs).fit(X[rows], y[rows])
            taken = perf_counter() - started
            self.whole_fit, share = taken / share**2, inf if taken > _PILOT * seconds else 2 * share

    def rows(self, seconds: float) -> NDArray[np.bool_]:
        """A mask of as many rows as one fit can take in so many seconds."""
        share = (max(0.0, seconds) / self.whole_fit) ** 0.5 if self.whole_fit else 1.0
        return self.places < max(share, self.least)
