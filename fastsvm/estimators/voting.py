"""What SVC and NuSVC share: a model per class pair, and classes, scores and probabilities from their values."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from fastsvm.decomposition import Report
from fastsvm.estimators.base import BaseSVM, dense
from fastsvm.estimators.formulations import Separating
from fastsvm.estimators.lazy import lazy_on_dask
from fastsvm.estimators.one_vs_one import Ballot, Pairs, pair_weights, require_few_classes
from fastsvm.estimators.probability import FOLDS, calibrate, couple, deal_folds
from fastsvm.estimators.runs import Run
from fastsvm.estimators.tournament import Tournament
from fastsvm.estimators.weights import class_weights
from fastsvm.qp.arrays import Indices, Matrix, Vector, on_host

_BATCH_VALUES = 2**21  # predictions go in batches of rows with about this many intermediate numbers


def _wants_probability(classifier: "BaseSVC") -> bool:
    return bool(classifier.probability) and classifier.probability != "deprecated"


def _in_batches(function: Callable[[Any], NDArray[Any]], X: Any, values_per_row: int) -> NDArray[Any]:
    size = max(1, _BATCH_VALUES // values_per_row)
    if X.shape[0] <= size:
        return function(X)
    return np.concatenate([function(X[start : start + size]) for start in range(0, X.shape[0], size)])


class BaseSVC(ClassifierMixin, BaseSVM):
    """A classifier, one against one.

    A pair's first class is its positive one, except that with two classes scikit-learn's attributes and decision values
    have the opposite sign.
    """

    probability: bool | str
    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: int | np.random.RandomState | None

    @abstractmethod
    def _formulation(self) -> Separating: ...

    def _require_feasible(self, totals: Vector) -> None:
        """Raise if the parameters cannot be met by classes with these total weights."""

    def _fit(self, X: Any, y: Any, weight: Vector, run: Run) -> str:
        pairs = self._pairs(y, weight)
        formulation, games = self._formulation(), pairs.fitted
        start, growth = self._start(run.seed, X)
        if start is not None:
            start *= self._sign
        sigmoids: Matrix = np.empty((0, 2))
        with self._trainer(X, weight, run, len(games) * (1 + FOLDS * _wants_probability(self))) as trainer:
            played = Tournament(trainer, formulation, pairs, games).play(start, growth)
            support = pairs.by_class[played.table.any(axis=0)[pairs.by_class]]
            coef, intercepts = played.table.take(support, axis=1), pairs.intercepts(played.intercepts)
            report = played.reports[0] if len(played.reports) == 1 else Report.combine(played.reports)
            self._set_model(X, trainer.kernel, support, self._sign * coef, self._sign * intercepts, report)
            if _wants_probability(self):
                fitted = calibrate(played, deal_folds(pairs, check_random_state(self.random_state)), weight)
                sigmoids = pairs.spread(fitted, np.zeros((len(pairs.first), 2)))
        self.probA_, self.probB_ = sigmoids.T.copy()
        self.n_support_ = np.bincount(pairs.labels[support], minlength=len(self.classes_)).astype(np.int32)
        self.n_iter_ = pairs.spread(played.steps, np.zeros(len(pairs.first), dtype=np.int32))
        self._present = pairs.totals > 0
        return report.message or (trainer.complaint and f"In a fold for probability=True: {trainer.complaint}")

    def _pairs(self, y: NDArray[Any], weight: Vector) -> Pairs:
        """Set `classes_` and `class_weight_`, and pair the classes."""
        if y.dtype.kind not in "iub":
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        require_few_classes(len(self.classes_), len(y), _wants_probability(self))
        labels = self.classes_.searchsorted(y)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels, weight)
        pairs = Pairs(labels, len(self.classes_), weight * self.class_weight_[labels])
        if not len(pairs.fitted):
            found = np.count_nonzero(pairs.totals)
            cause = "y has" if len(self.classes_) == 1 else "sample_weight and class_weight leave"
            raise ValueError(f"A classifier needs at least two classes of positive weight, but {cause} {found} class")
        self._require_feasible(pairs.totals)
        return pairs

    @property
    def _sign(self) -> int:
        return -1 if len(self.classes_) == 2 else 1

    @property
    def _ballot(self) -> Ballot:
        if "ballot" not in self._prepared:
            self._prepared["ballot"] = Ballot(len(self.classes_), getattr(self, "class_order_", None))
        return self._prepared["ballot"]

    def _output_weights(self) -> Any:
        if len(self.classes_) == 2:
            return super()._output_weights()
        return pair_weights(dense(self.dual_coef_), self.n_support_)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Matrix:
        """Decision values in float64.

        With two classes, one per row, positive for `classes_[1]`. Otherwise a column per class, or with
        `decision_function_shape="ovo"` a column per pair, positive for its first class.
        """
        X, expansion = self._queries(X)
        if len(self.classes_) == 2:
            return expansion.values(X, self.n_jobs).ravel()
        if self.decision_function_shape == "ovo":
            return expansion.values(X, self.n_jobs)
        return _in_batches(
            lambda rows: self._ballot.scores(expansion.values(rows, self.n_jobs)), X, len(self.intercept_)
        )

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row: the one that wins the most pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False with decision_function_shape='ovo', which has no class scores")
        X, expansion = self._queries(X)

        def winners(rows: Any) -> Indices:
            if len(self.classes_) == 2:
                values = expansion.signs(rows, self.n_jobs).ravel()
                return (values > 0 if getattr(self, "class_order_", [0])[0] else values >= 0).astype(np.intp)
            if self.break_ties:
                return self._ballot.scores(expansion.values(rows, self.n_jobs)).argmax(axis=1)
            return self._ballot.winners(expansion.signs(rows, self.n_jobs))

        return self.classes_.take(_in_batches(winners, X, len(self.intercept_)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted correctly."""
        return super().score(X, on_host(y), on_host(sample_weight))

    @available_if(_wants_probability)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Matrix:
        """The probability of each class in `classes_`, for each row. It needs `probability=True`."""
        X, expansion = self._queries(X)
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")

        def probabilities(rows: Any) -> Matrix:
            return couple(self._sign * expansion.values(rows, self.n_jobs), self.probA_, self.probB_, self._present)

        return _in_batches(probabilities, X, 4 * len(self.classes_) ** 2)

    @available_if(_wants_probability)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Matrix:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):  # a class without weight has probability 0
            return np.log(self.predict_proba(X))
