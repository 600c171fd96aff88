"""Call a scorer as scikit-learn's searches do: with weights where it takes them, and with `error_score` if it fails."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from traceback import format_exc
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics import check_scoring

from fastsvm.estimators.voting import BaseSVC

Scores = dict[str, float] | float
Note = tuple[type[Warning], str]  # a warning for the caller, who may be in another process


@dataclass(frozen=True)
class Scorer:
    """`function` gives one score or a dict of them. If `by_name`, it is known to need nothing but predictions."""

    function: Callable[..., Any]
    by_name: bool
    error_score: float | str
    is_roc_auc: bool = False

    @classmethod
    def of(cls, estimator: Any, scoring: Any, error_score: float | str) -> "Scorer":
        """From a search's `scoring` and `error_score`."""
        if not (isinstance(error_score, Real) or error_score == "raise"):
            raise ValueError(f"error_score must be a number or 'raise', not {error_score!r}")
        parts = scoring.values() if isinstance(scoring, dict) else [scoring]
        function = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
        return cls(function, not any(map(callable, parts)), error_score, scoring == "roc_auc")

    def __call__(self, model: Any, X: Any, y: Any, params: dict[str, Any], notes: list[Note]) -> Scores:
        """The model's score on some rows. What the user should be warned of is added to `notes`."""
        try:
            with config_context(skip_parameter_validation=self.by_name):
                scores = self._call(model, (X,) if y is None else (X, y), params, notes)
        except Exception:
            if self.error_score == "raise":
                raise
            return self._failed(format_exc(), notes)
        if not isinstance(scores, dict):
            return _number(scores)
        # scikit-learn's scorer of several metrics puts a traceback in place of each that fails.
        return {name: self._failed(s, notes) if isinstance(s, str) else _number(s) for name, s in scores.items()}

    def _call(self, model: Any, data: tuple[Any, ...], params: dict[str, Any], notes: list[Note]) -> Any:
        if self.is_roc_auc and isinstance(model, BaseSVC) and (area := _roc_auc(model, *data, **params)) is not None:
            return area
        try:
            return self.function(model, *data, **params)
        except TypeError as error:  # there is no public way to ask a scorer beforehand
            if list(params) != ["sample_weight"] or "unexpected keyword argument 'sample_weight'" not in str(error):
                raise
        notes.append((UserWarning, "The scorer does not take sample_weight, so the scores are not weighted."))
        return self.function(model, *data)

    def _failed(self, traceback: str, notes: list[Note]) -> float:
        notes.append((UserWarning, f"Scoring failed, so the score is set to {self.error_score}:\n{traceback}"))
        return float(self.error_score)


def _roc_auc(svm: BaseSVC, X: Any, y: Any, sample_weight: Any = None) -> float | None:
    """The share of pairs in the right order, or None unless the model and y have the same two classes.

    scikit-learn's checks take as long as a quick fit, and hold the interpreter's lock while other threads wait.
    """
    positive, negative = (np.ravel(y) == label for label in svm.classes_[[-1, 0]])
    weight = np.ones(len(positive)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    pairs = weight[positive].sum() * weight[negative].sum()
    if len(svm.classes_) != 2 or not (positive | negative).all() or not 0 < pairs < np.inf:
        return None
    levels = np.unique(svm.decision_function(X), return_inverse=True)[1]
    ups, downs = np.bincount(levels, weight * positive), np.bincount(levels, weight * negative)
    return float((ups * (downs.cumsum() - downs / 2)).sum() / pairs)


def _number(score: Any) -> float:
    if np.size(score) != 1 or np.asarray(score).dtype.kind not in "buif":
        raise ValueError(f"scoring must return a number or a dict of numbers, not {score!r}")
    return float(np.asarray(score).item())
