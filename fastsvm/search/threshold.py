"""Score decision values at a threshold, with any of scikit-learn's scorers, and find the best threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring, get_scorer

from fastsvm.qp.arrays import Vector
from fastsvm.search.scoring import Scorer

_CUTS = 40


class _Echo(ClassifierMixin, BaseEstimator):
    """A classifier for scorers to call, whose input is its decision value. That is positive for `labels[1]`."""

    def __init__(self, labels: NDArray[Any]) -> None:
        self.labels, self.classes_ = labels, np.sort(labels)

    def decision_function(self, values: Vector) -> Vector:
        return values if self.classes_[1] == self.labels[1] else -values

    def predict_proba(self, values: Vector) -> Any:
        raise ValueError("scoring must work from predictions or decision values, not from probabilities")

    def predict(self, values: Vector) -> NDArray[Any]:
        return self.labels[(values >= 0).astype(np.intp)]


@dataclass(frozen=True)
class Judge:
    """Scores values that grow towards the `active` rows. `labels` are what the scorer calls inactive and active."""

    scorer: Scorer
    labels: NDArray[Any]
    active: NDArray[np.bool_]
    weight: Vector | None

    @classmethod
    def of(cls, scoring: Any, labels: NDArray[Any], active: NDArray[np.bool_], weight: Vector | None) -> "Judge":
        """A scorer given by name takes 1 for the positive class, and any other gets the user's own labels."""
        by_name = isinstance(scoring, str)
        function = get_scorer(scoring) if by_name else check_scoring(scoring=scoring)  # which refuses a bare metric
        return cls(Scorer(function, by_name, "raise"), np.arange(2) if by_name else labels, active, weight)

    def score(self, values: Vector, rows: Any = slice(None)) -> float:
        """The score on some rows, with the threshold at 0."""
        y = self.labels[self.active[rows].astype(np.intp)]
        params = {} if self.weight is None else {"sample_weight": self.weight[rows]}
        score = self.scorer(_Echo(self.labels), values[rows], y, params, [])
        if isinstance(score, dict):
            raise ValueError("scoring must give one number, not several")
        return score

    def threshold(self, values: Vector) -> float:
        """The best of the cuts just below evenly spaced actives. A score of rankings leaves the choice to F."""
        levels = np.unique(values)
        levels = np.concatenate([[levels[0] - 1], levels, [levels[-1] + 1]])
        marks = np.quantile(values[self.active], np.linspace(0, 1, _CUTS), method="lower")
        above = np.unique(levels.searchsorted([*marks, levels[-1]]))
        cuts = (levels[above - 1] + levels[above]) / 2
        scores = np.array([self.score(values - cut) for cut in cuts])
        if np.allclose(scores, scores[0], rtol=1e-6, atol=0):
            fallback = Judge.of("f1", self.labels, self.active, self.weight)
            scores = np.array([fallback.score(values - cut) for cut in cuts])
        return float(cuts[np.nanargmax(scores)])
