"""A classifier without parameters, for raw and unbalanced data."""

import warnings
from math import inf
from time import time
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fastsvm.estimators import SVC
from fastsvm.estimators.inputs import require_labels
from fastsvm.estimators.parameters import check_parameters
from fastsvm.estimators.state import Persistent
from fastsvm.estimators.weights import sample_weights
from fastsvm.qp.arrays import Matrix, Vector, on_host
from fastsvm.search.auto_state import AUTO_ATTRIBUTES
from fastsvm.search.budget import Budget
from fastsvm.search.evaluator import SearchStoppedWarning
from fastsvm.search.preparation import gaps_as_nan, has_categories, preparation, warn_of_lost_numbers
from fastsvm.search.results import tabulate
from fastsvm.search.splits import Splits, faulty_fold, splits_of, stratified_splits
from fastsvm.search.tuning import Tuning
from fastsvm.search.widths import feature_variances, relevances

_MANY_ROWS = 5000  # from so many on, three folds will do
_ONE_FIT = 0.08  # of max_time, for a fit on the search's rows times the number of folds: room for a dozen candidates


class AutoSVC(ClassifierMixin, Persistent, BaseEstimator):
    """A Gaussian SVC that prepares its data and tunes itself.

    It imputes, scales and encodes the columns, and searches C, `gamma` and the weight of the rare class. It then learns
    a width per feature on half of the rows, and keeps those only if they raise the cross-validated score of the other
    half. Last, it sets the threshold from out-of-fold values. With more than two classes it balances their weights and
    searches C and `gamma` only.

    Parameters
    ----------
    scoring : str or callable, default="f1"
        The score to tune for, from predictions or decision values. With many classes, "f1" stands for "f1_macro".
    cv : int, splitter or iterable of splits, default=None
        The folds. None is five shuffled, stratified ones, or three from 5,000 rows on, and no more than there are
        groups or rows of a class.
    max_time : float, default=None
        Seconds for the whole of `fit`. If they are too few for all rows, the search and then the model take a sample.
    n_jobs : int, default=None
        How many fits run at once, and the final model's threads. None is one per core.
    random_state : int or RandomState, default=0
        Shuffles the folds.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    best_estimator_ : Pipeline
        The preparation and the SVC, without the threshold.
    best_params_ : dict
        The SVC's `C`, `gamma` and `class_weight`.
    best_score_ : float
        The score of the out-of-fold predictions. They also chose the parameters, so it is optimistic.
    threshold_ : float
        What `decision_function` subtracts from the SVC's values.
    pos_label_
        Of two classes, the one that counts as active: 1 among {0, 1} or {−1, 1}, and otherwise the rarer.
    uses_widths_ : bool
        Whether `gamma` has a value per feature.
    feature_relevances_ : array
        As in `WidthSearchCV`, for the prepared columns.
    cv_results_ : dict
        The candidates, with the score that steered the search: for two classes, average precision or ROC AUC.
    n_samples_used_ : int
        The rows that the model was fitted on: all, unless `max_time` was too short.
    stopped_ : str
        "max_time" or "Ctrl-C" if that cut the search short, and otherwise "".
    """

    __module__ = "fastsvm"  # as for the other estimators, pickles use the public name
    _stored = AUTO_ATTRIBUTES

    def __init__(
        self,
        *,
        scoring: Any = "f1",
        cv: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool | int = False,
    ) -> None:
        self.scoring, self.cv, self.max_time, self.n_jobs = scoring, cv, max_time, n_jobs
        self.random_state, self.verbose = random_state, verbose

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Search and fit.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            Raw rows. Dense ones may have missing values, and a data frame may have categories.
        y : array of shape (n_samples,)
            The labels.
        sample_weight : array of shape (n_samples,), default=None
            How much each row counts, in the fits and in the scores.
        groups : array of shape (n_samples,), default=None
            Rows of one group stay in one fold.
        """
        check_parameters(vars(self), "AutoSVC")
        started, seconds = time(), inf if self.max_time is None else self.max_time
        draft = AutoSVC()  # takes the fitted attributes, so that a fit which fails leaves the estimator as it was
        X = draft._checked(X, reset=True)
        y, groups = _labels(on_host(y)), on_host(groups)
        require_labels(groups, "groups")
        check_consistent_length(X, y, groups)
        weight = None if sample_weight is None else sample_weights(sample_weight, len(y))
        warn_of_lost_numbers(X)
        prepare = preparation(X)
        rows = prepare.fit_transform(X)  # it sees no labels, so the folds can share it
        random = check_random_state(self.random_state)
        splits = self._splits(rows, y, weight, groups, random)
        budget = Budget(rows, y, seconds, self.n_jobs, random)
        sample = budget.rows(_ONE_FIT * seconds / len(splits))
        thinned = [(train[sample[train]], test[sample[test]]) for train, test in splits]
        if all(len(t) for _, t in thinned) and not faulty_fold(thinned, y, weight):
            splits = thinned
        tuning = Tuning(rows, y, weight, splits, self.scoring, self.n_jobs, bool(self.verbose))
        # If not even the search can have all rows, time is worth more to the final model.
        choice = tuning.run(started, seconds if sample.all() else 0.6 * seconds, groups, random)

        svm = SVC(**choice.params, n_jobs=self.n_jobs)
        svm, draft.n_samples_used_ = budget.largest_fit(svm, weight, started + seconds - time())
        stopped = tuning.stopped or ("" if sample.all() and draft.n_samples_used_ == len(y) else "max_time")
        draft.best_estimator_, draft.classes_ = Pipeline([("prepare", prepare), ("svc", svm)]), svm.classes_
        draft.best_params_, draft.best_score_, draft.threshold_ = choice.params, choice.score, choice.threshold
        draft.pos_label_, draft.stopped_, draft.uses_widths_ = tuning.pos_label, stopped, np.ndim(svm.gamma) > 0
        draft.feature_relevances_ = relevances(svm.kernel_.gamma, feature_variances(rows))
        draft.cv_results_ = tabulate(tuning.trials, train_scores=False) if tuning.trials else {}
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update((name, value) for name, value in vars(draft).items() if name.endswith("_"))
        if self.stopped_:
            message = (
                f"AutoSVC was cut short by {self.stopped_}. It finished {len(tuning.trials)} candidates on "
                f"{sample.sum()} rows, and fitted the best on {self.n_samples_used_} of the {len(y)}."
            )
            warnings.warn(message, SearchStoppedWarning, stacklevel=2)
        return self

    def _checked(self, X: Any, reset: bool) -> Any:
        """Numbers as an array or CSR. A data frame with categories is left as it is, for its columns' types."""
        X = gaps_as_nan(on_host(X))
        if has_categories(X) if reset else isinstance(self.best_estimator_[0], ColumnTransformer):
            if not hasattr(X, "iloc") or X.ndim != 2:
                raise TypeError(
                    f"AutoSVC was fitted on a data frame with categories, so X must be one too, not {type(X).__name__}"
                )
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X
        if not reset and sparse.issparse(X) and isinstance(self.best_estimator_[0][-1], StandardScaler):
            X = X.toarray()  # centring fills the zeros
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan")

    def _splits(self, X: Any, y: Any, weight: Vector | None, groups: Any, random: np.random.RandomState) -> Splits:
        classes, counts = np.unique(y, return_counts=True)
        if len(classes) < 2:
            raise ValueError("A classifier needs at least two classes, but y has 1 class")
        if counts.min() < 2:
            raise ValueError(
                f"Class {classes.tolist()[counts.argmin()]!r} has 1 sample; cross-validation needs at least 2"
            )
        most = counts.min() if groups is None else min(counts.min(), max(2, len(np.unique(groups))))
        folds = min(3 if len(y) >= _MANY_ROWS else 5, most) if self.cv is None else self.cv
        if isinstance(folds, int | np.integer):
            splits = stratified_splits(int(folds), y, groups, random)
        else:
            splits = splits_of(check_cv(folds), X, y, groups=groups)
        if complaint := faulty_fold(splits, y, weight):
            raise ValueError(complaint)
        return splits

    def decision_function(self, X: Any) -> Matrix:
        """As for `SVC`. With two classes the values are positive for `classes_[1]`, and 0 at the tuned threshold."""
        check_is_fitted(self)
        return self.best_estimator_.decision_function(self._checked(X, reset=False)) - self.threshold_

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row."""
        values = self.decision_function(X)
        return self.classes_[values.argmax(axis=1) if values.ndim == 2 else (values > 0).astype(np.intp)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted correctly."""
        return super().score(X, on_host(y), on_host(sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _labels(y: Any) -> NDArray[Any]:
    y = column_or_1d(y, warn=True)
    require_labels(y)
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    return y
