"""Call a scorer as scikit-learn's searches do: with weights where it takes them, and with `error_score` if it fails."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from traceback import format_exc
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics import check_scoring

Scores = dict[str, float] | float
Note = tuple[type[Warning], str]  # a warning for the caller, who may be in another process


@dataclass(frozen=True)
class Scorer:
    """`function` gives one score or a dict of them. If `by_name`, it is known to need nothing but predictions."""

    function: Callable[..., Any]
    by_name: bool
    error_score: float | str

    @classmethod
    def of(cls, estimator: Any, scoring: Any, error_score: float | str) -> "Scorer":
        """From a search's `scoring` and `error_score`."""
        if not (isinstance(error_score, Real) or error_score == "raise"):
            raise ValueError(f"error_score must be a number or 'raise', not {error_score!r}")
        parts = scoring.values() if isinstance(scoring, dict) else [scoring]
        function = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
        return cls(function, not any(map(callable, parts)), error_score)

    def __call__(self, model: Any, X: Any, y: Any, params: dict[str, Any], notes: list[Note]) -> Scores:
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


def _number(score: Any) -> float:
    if np.size(score) != 1 or np.asarray(score).dtype.kind not in "buif":
        raise ValueError(f"scoring must return a number or a dict of numbers, not {score!r}")
    return float(np.asarray(score).item())
