"""Learn C and a width per feature, by L-BFGS-B on a cross-validated loss."""

from contextlib import suppress
from math import inf, nan
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import is_classifier
from sklearn.utils.sparsefuncs import mean_variance_axis

from fastsvm.estimators import SVC, SVR
from fastsvm.kernels.data import as_rows
from fastsvm.qp.arrays import Vector
from fastsvm.search.axes import last_step
from fastsvm.search.base import BaseSearch, documented, require_count
from fastsvm.search.evaluator import Evaluator, Trial
from fastsvm.search.folds import Job, comes_apart, route_to_steps
from fastsvm.search.gradient import loss_and_gradient
from fastsvm.search.outset import Outset
from fastsvm.search.splits import faulty_fold

_C_REACH, _WIDER, _NARROWER = np.log([300, 1e5, 1e3])  # the bounds, from the start
_FIRST_STEP = 2.0  # its length, in logarithms


class _Finished(Exception):
    """Ends the optimiser, which checks its own budget only between line searches."""


def mean_loss(trial: Trial) -> float:
    """A candidate's loss over the folds, or NaN if a fit failed."""
    return float(np.mean([nan if outcome.error else outcome.probed[0] for outcome in trial.outcomes]))


def descend(evaluator: Evaluator, outset: Outset, budget: int, shrinkage: float) -> None:
    """Evaluate at most `budget` candidates, on a fresh evaluator whose probe is `loss_and_gradient`."""
    widths = np.full(outset.X.shape[1], outset.gamma)
    used = widths > 0  # a feature that is switched off stays so
    start = np.log(np.concatenate([[outset.svm.C], widths[used]]))
    # A normal prior on how each log γₖ moves against their mean, weighed against the rows that the loss is a mean of.
    held_out = np.unique(np.concatenate([test for _, test in evaluator.job.splits]))
    rarest = min(outset.totals.values(), default=0.5) / (sum(outset.totals.values()) or 1)
    prior, scale = shrinkage / (2 * rarest * len(held_out)), 0.0

    def objective(shift: Vector) -> tuple[float, Vector]:
        nonlocal scale
        if len(evaluator.trials) == budget:
            raise _Finished
        values, gamma = np.exp(start + shift), np.zeros(len(used))
        gamma[used] = values[1:]
        (trial,) = evaluator.evaluate([{outset.prefix + "C": float(values[0]), outset.prefix + "gamma": gamma}])
        if np.isnan(loss := mean_loss(trial)):
            raise _Finished
        gradient = np.mean([outcome.probed[1] for outcome in trial.outcomes], axis=0)[np.concatenate([[True], used])]
        apart = np.concatenate([[0.0], shift[1:] - shift[1:].mean()])
        gradient += prior * apart
        # Within a box, L-BFGS-B's first step is the gradient itself.
        scale = scale or _FIRST_STEP / max(float(np.linalg.norm(gradient)), 1e-12)
        return scale * (loss + prior * (apart @ apart) / 2), scale * gradient

    bounds = [(-_C_REACH, _C_REACH)] + [(-_WIDER, _NARROWER)] * (len(start) - 1)
    with suppress(_Finished):
        minimize(objective, np.zeros(len(start)), jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-5})


@documented
class WidthSearchCV(BaseSearch):
    """Learns C and one `gamma` per feature, by gradient descent on a cross-validated loss.

    The loss is logistic for a classifier, with its class weights, and squared for a regressor. Every point on the way
    is a candidate, and the best is chosen by `scoring`, where None is ROC AUC or R². The widths are fitted to the
    folds, so `best_score_` is optimistic.

    Parameters
    ----------
    estimator : estimator
        A two-class `SVC` or an `SVR` with the "rbf" kernel, or a Pipeline that ends in one. The descent starts from its
        `C` and `gamma`, so scale the features.
    max_evaluations : int, default=25
        The most candidates to cross-validate.
    shrinkage : float, default=1.0
        Pulls the widths towards a common value: the precision of a normal prior on each log γ. 0 turns it off.
    ...

    Attributes
    ----------
    gamma_ : array of shape (n_features,)
        The best candidate's γ = 1/(2σ²), for each input of the SVM.
    feature_relevances_ : array of shape (n_features,)
        Each feature's share of the mean squared distance in the kernel: γ × its variance, scaled to sum to 1.
    cv_results_ : dict
        With `mean_loss` as well. The other attributes are those of `GridSearchCV`.
    """

    max_evaluations: int
    shrinkage: float
    _gamma_name: str
    _variances: Vector

    def __init__(
        self,
        estimator: Any,
        *,
        max_evaluations: int = 25,
        shrinkage: float = 1.0,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: bool | int = False,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = nan,
        return_train_score: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._keep(locals())

    def _chosen_scoring(self) -> Any:
        return "roc_auc" if self.scoring is None and is_classifier(self.estimator) else self.scoring

    def _explore(self, job: Job, deadline: float) -> Evaluator:
        require_count("max_evaluations", self.max_evaluations, 1)
        if not (isinstance(self.shrinkage, Real) and 0 <= self.shrinkage < inf):
            raise ValueError(f"shrinkage must be a finite, non-negative number, not {self.shrinkage!r}")
        weight = _svm_weights(job)
        if complaint := faulty_fold(job.splits, None, weight):
            raise ValueError(complaint)
        outset = Outset.of(job)
        _require_differentiable(job, outset, weight)
        self._gamma_name, self._variances = outset.prefix + "gamma", feature_variances(outset.X)
        job.probe = loss_and_gradient
        evaluator = self._evaluator(job)
        with evaluator.running(deadline, self.max_evaluations):
            descend(evaluator, outset, self.max_evaluations, self.shrinkage)
        if evaluator.trials and np.isnan(mean_loss(evaluator.trials[0])):
            errors = [outcome.error for outcome in evaluator.trials[0].outcomes if outcome.error]
            raise ValueError(
                "The descent cannot start. It needs a fit on every fold, each with the same features, but one failed "
                f"with:\n{errors[0]}"
            )
        return evaluator

    def _describe(self, evaluator: Evaluator) -> None:
        self.cv_results_["mean_loss"] = np.array([mean_loss(trial) for trial in evaluator.trials])
        if hasattr(self, "best_params_"):  # not with several scores and refit=False
            self.gamma_ = self.best_params_[self._gamma_name].copy()
            self.feature_relevances_ = relevances(self.gamma_, self._variances)


def feature_variances(X: Any) -> Vector:
    """The variance of each column."""
    X = as_rows(X)
    return mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0, dtype=np.float64)


def relevances(gamma: Vector | float, variances: Vector) -> Vector:
    """Each feature's share of the mean of Σ γₖ (xₖ − zₖ)²."""
    shares = gamma * variances
    return shares / (shares.sum() or 1)


def _svm_weights(job: Job) -> Any:
    """The `sample_weight` of all rows that reaches the SVM, under whichever name it was passed."""
    return route_to_steps(job, job.estimator, last_step(job.estimator)[0], job.fit_params)[1].get("sample_weight")


def _require_differentiable(job: Job, outset: Outset, weight: Any) -> None:
    svm = outset.svm
    if not isinstance(svm, SVC | SVR) or svm.kernel != "rbf":
        raise ValueError(f"WidthSearchCV needs an SVC or an SVR with kernel='rbf', not {svm!r}")
    if outset.prefix and not comes_apart(job.estimator, job.fit_params):
        raise TypeError("WidthSearchCV needs scikit-learn's own Pipeline, without transform_input, and not a subclass")
    if inf == svm.C or not np.any(outset.gamma):
        raise ValueError("WidthSearchCV needs a finite C and a positive gamma to start from")
    if is_classifier(svm) and (classes := len(np.unique(job.y))) != 2:
        raise ValueError(f"Only binary classification is supported by WidthSearchCV, but y has {classes} class(es)")
    if is_classifier(svm) and (complaint := faulty_fold(job.splits, job.y, weight)):
        raise ValueError(complaint)
