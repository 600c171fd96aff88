"""How many rows a time limit allows. A finished fit on some of the rows beats one on all that is cut short."""

import warnings
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastsvm.estimators import SVC
from fastsvm.estimators.runs import Run
from fastsvm.qp.arrays import Vector

_FEW_ROWS, _FEW_OF_A_CLASS = 2000, 20  # no sample is smaller
_PILOT = 0.025  # of the time, after which a trial fit is long enough to judge by


class Budget:
    """Stratified samples that contain each other, and an estimate of a fit's time, which grows at most as rows²."""

    def __init__(self, X: Any, y: Any, seconds: float, n_jobs: int | None, random: np.random.RandomState) -> None:
        self.X, self.y, self.places, self.least, self.whole_fit = X, y, np.zeros(len(y)), 1.0, 0.0
        if seconds == inf or len(y) <= _FEW_ROWS:
            return
        _, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        for label, count in enumerate(counts):
            self.places[labels == label] = random.permutation(count) / count
        self.least = max(_FEW_ROWS / len(y), _FEW_OF_A_CLASS / counts.min())
        share = _FEW_ROWS / len(y)
        while share < 1:
            self._timed_fit(SVC(class_weight="balanced", n_jobs=n_jobs), self.places < share, None)
            share = inf if self.whole_fit * share**2 > _PILOT * seconds else 2 * share

    def rows(self, seconds: float) -> NDArray[np.bool_]:
        """A mask of as many rows as one fit can take in so many seconds."""
        share = (max(0.0, seconds) / self.whole_fit) ** 0.5 if self.whole_fit else 1.0
        return self.places < max(share, self.least)

    def largest_fit(self, svm: SVC, weight: Vector | None, seconds: float) -> tuple[SVC, int]:
        """Fit ever larger samples while the time allows, and return the last finished model and its number of rows."""
        deadline, model, size = perf_counter() + seconds, None, 0
        while True:
            left = max(0.0, deadline - perf_counter())
            used = self.rows(left / 2)
            if model is not None and used.sum() < min(1.3 * size, len(used)):
                break
            attempt = clone(svm).set_params(max_time=None if left == inf else left)
            complaint = self._timed_fit(attempt, used, weight)
            if complaint and model is None:
                warnings.warn(complaint, ConvergenceWarning, stacklevel=3)
            if not complaint or model is None:
                model, size = attempt.set_params(max_time=None), int(used.sum())
            if complaint or used.all():
                break
        assert model is not None
        return model, size

    def _timed_fit(self, svm: SVC, used: NDArray[np.bool_], weight: Vector | None) -> str:
        run, rows = Run(perf_counter()), slice(None) if used.all() else used.nonzero()[0]
        complaint = svm._fit_in_place(self.X[rows], self.y[rows], None if weight is None else weight[rows], run)
        self.whole_fit = (perf_counter() - run.started) / used.mean() ** 2
        return complaint
