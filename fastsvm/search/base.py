"""scikit-learn's search interface around a strategy."""

import warnings
from abc import abstractmethod
from numbers import Integral
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn import get_config, model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from fastsvm.estimators.base import BaseSVM
from fastsvm.estimators.inputs import require_labels
from fastsvm.estimators.parameters import check_parameters
from fastsvm.estimators.weights import sample_weights
from fastsvm.kernels import KernelMatrix
from fastsvm.qp.arrays import on_host
from fastsvm.search.axes import Params, last_step
from fastsvm.search.evaluator import Evaluator, SearchStoppedWarning, deadline_after
from fastsvm.search.folds import Job, count_rows
from fastsvm.search.results import metric_names, report_troubles, tabulate
from fastsvm.search.scoring import Scorer
from fastsvm.search.splits import faulty_fold, splits_of

SHARED_PARAMETERS = """\
    scoring : str, callable, list or dict, default=None
        Any of scikit-learn's scorers, or several.
    n_jobs : int, default=None
        How many fits run at once; they share the cores. None is one per core.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. With several scores it names the one to go by. A function gets
        `cv_results_` and returns the index of the best.
    cv : int, splitter or iterable of splits, default=None
        The folds. None is five, stratified for a classifier.
    verbose : bool, default=False
        Whether to show a progress bar.
    pre_dispatch : int or str, default="2*n_jobs"
        How many tasks joblib queues at a time.
    error_score : float or "raise", default=nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Whether `cv_results_` also has the scores on the training rows.
    max_time : float, default=None
        Seconds after which the search ends with the candidates that it has finished. The refit comes on top."""


def documented(cls: type) -> Any:
    """Write the shared parameters into a class's docstring, in place of the line "..."."""
    cls.__doc__ = cls.__doc__ and cls.__doc__.replace("...", SHARED_PARAMETERS.lstrip(), 1)
    return cls


def require_count(name: str, value: Any, least: int) -> None:
    """Raise a ValueError unless the parameter is an integer of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")


class BaseSearch(model_selection.GridSearchCV):
    """Fits by a strategy of its own. Prediction, scoring, tags and metadata routing are scikit-learn's."""

    estimator: Any
    scoring: Any
    n_jobs: int | None
    refit: Any
    cv: Any
    verbose: bool | int
    pre_dispatch: int | str
    error_score: float | str
    return_train_score: bool
    max_time: float | None

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of a constructor as the parameters."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    @abstractmethod
    def _explore(self, job: Job, deadline: float) -> Evaluator:
        """Evaluate candidates, on an evaluator from `_evaluator`."""

    def _evaluator(self, job: Job) -> Evaluator:
        return Evaluator(job, self.n_jobs, type(self).__name__ if self.verbose else "", self.pre_dispatch)

    def _chosen_scoring(self) -> Any:
        return self.scoring

    def _describe(self, evaluator: Evaluator) -> None:
        """Set the attributes that only this kind of search has."""

    @property
    def _scorings(self) -> dict[str, Any]:
        """By name, the scores of a `scoring` that lists several."""
        if isinstance(self.scoring, list | tuple | set):
            return {name: name for name in self.scoring}
        return self.scoring if isinstance(self.scoring, dict) else {}

    @property
    def _metric(self) -> str | None:
        """Of several scores, the one that steers."""
        return self.refit if isinstance(self.refit, str) else None

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then fit the best candidate on all rows.

        Parameters
        ----------
        X, y
            As for the estimator's `fit`.
        **params
            `groups` goes to the splitter, `sample_weight` to the SVM and the scorer, and the rest to the estimator's
            `fit`. With metadata routing enabled, each goes where it is requested.
        """
        check_parameters({"max_time": self.max_time, "verbose": self.verbose}, type(self).__name__)
        deadline = deadline_after(self.max_time)
        job = self._job(on_host(X), on_host(y), {name: on_host(value) for name, value in params.items()})
        evaluator = self._explore(job, deadline)
        if not evaluator.trials and evaluator.stopped == "Ctrl-C":
            raise KeyboardInterrupt
        if not evaluator.trials:
            raise TimeoutError(f"No candidate was finished on all folds within max_time={self.max_time:g} seconds")
        self._record(evaluator)
        if self.refit:
            started = perf_counter()
            best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            best.fit(*((job.X,) if y is None else (job.X, job.y)), **job.fit_params)
            self.best_estimator_, self.refit_time_ = best, perf_counter() - started
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score, by `scoring`."""
        return super().score(X, on_host(y), **params)

    def _job(self, X: Any, y: Any, params: Params) -> Job:
        if not (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit)):
            raise ValueError(f"refit must be True, False, the name of a score or a function, not {self.refit!r}")
        scorer = Scorer.of(self.estimator, self._chosen_scoring(), self.error_score)
        self._require_metric(list(self._scorings))
        prefix, last = last_step(self.estimator)
        if getattr(last, "engine", None) == "cuda":
            KernelMatrix([[0.0]], engine="cuda")  # without a GPU, say so once, and not for every fit
        X, y = indexable(X, y)
        require_labels(y)
        for name in ("sample_weight", prefix + "sample_weight"):  # weights of another length would reach a fold uncut
            if isinstance(last, BaseSVM) and params.get(name) is not None and (size := count_rows(X)):
                params = params | {name: sample_weights(params[name], size)}
        fit_params, split_params, score_params = self._route(params)
        splitter = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = splits_of(splitter, X, y, **split_params)
        weight = params.get("sample_weight") if isinstance(last, BaseSVM) else None
        if complaint := faulty_fold(splits, y if is_classifier(self.estimator) else None, weight):
            warnings.warn(complaint, UserWarning, stacklevel=3)
        return Job(clone(self.estimator), X, y, splits, scorer, fit_params, score_params, self.return_train_score)

    def _route(self, params: Params) -> tuple[Params, Params, Params]:
        """The parameters for the estimator, the splitter and the scorer."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return dict(routed.estimator.fit), dict(routed.splitter.split), dict(routed.scorer.score)
        params = dict(params)
        groups, weight = params.pop("groups", None), params.pop("sample_weight", None)
        if weight is None:
            return params, {"groups": groups}, {}
        params[last_step(self.estimator)[0] + "sample_weight"] = weight
        return params, {"groups": groups}, {"sample_weight": weight}

    def _require_metric(self, names: list[str]) -> None:
        if names and self.refit and not callable(self.refit) and self.refit not in names:
            raise ValueError(
                f"With several metrics, refit must be one of {names}, a function or False, not {self.refit}"
            )

    def _record(self, evaluator: Evaluator) -> None:
        trials = evaluator.trials
        report_troubles(trials, self.error_score)
        self._require_metric(names := metric_names(trials))
        for stale in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, stale)
        self.cv_results_ = table = tabulate(trials, self.return_train_score)
        self.multimetric_, self.n_splits_, self.stopped_ = bool(names), len(evaluator.job.splits), evaluator.stopped
        scorers = {name: check_scoring(self.estimator, each) for name, each in self._scorings.items()}
        self.scorer_: Any = scorers or evaluator.job.scorer.function
        if callable(self.refit):
            self.best_index_ = self.refit(table)
            if not isinstance(self.best_index_, Integral):
                raise TypeError(f"refit must return an integer, not {self.best_index_!r}")
            if not 0 <= int(self.best_index_) < len(trials):
                raise IndexError(
                    f"refit returned {self.best_index_}, which is out of range for {len(trials)} candidates"
                )
        elif self.refit or not names:
            metric = self.refit if names else "score"
            if np.isnan(table[f"mean_test_{metric}"]).all():
                raise ValueError(
                    f"No candidate has a score ({metric if names else self._chosen_scoring() or 'the default'}) on "
                    "every fold, so none is the best. The warnings say why"
                )
            self.best_index_ = table[f"rank_test_{metric}"].argmin()
            self.best_score_ = table[f"mean_test_{metric}"][self.best_index_]
        if hasattr(self, "best_index_"):
            self.best_params_ = table["params"][self.best_index_]
        self._describe(evaluator)
        if self.stopped_:
            message = f"The search was stopped by {self.stopped_}; it keeps its {len(trials)} finished candidates."
            warnings.warn(message, SearchStoppedWarning, stacklevel=3)
