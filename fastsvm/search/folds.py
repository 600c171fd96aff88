"""What a worker does: fit and score a few candidates on one fold, each starting from the one before."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter, time
from traceback import format_exc
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import process_routing

from fastsvm.estimators import OneClassSVM
from fastsvm.estimators.base import BaseSVM
from fastsvm.estimators.runs import Carries, Run, Seed
from fastsvm.kernels.definition import Kernel
from fastsvm.qp.arrays import Indices
from fastsvm.runtime import affordable, claim_threads
from fastsvm.search.axes import Params, fingerprint, last_step
from fastsvm.search.scoring import Note, Scorer, Scores
from fastsvm.search.splits import Splits

_PREPARED_SHARE = 0.2  # of the available memory, for all folds after a Pipeline's earlier steps
_LOOSEST = 1e-3  # the largest error in the values that are scored


@dataclass(frozen=True)
class Rows:
    """One side of a fold, as the last step sees it."""

    X: Any
    y: Any
    weight: Any


Probe = Callable[[Any, Rows, Rows], Any]  # what a strategy wants to know of a fitted last step, its train and test rows


@dataclass(frozen=True)
class Prepared:
    """A fold after the fitted `steps` that come before the last, which had the candidate's `params`."""

    params: Params
    steps: list[tuple[str, Any]]
    train: Rows
    test: Rows


@dataclass(eq=False)
class Job:
    """All that is the same for every fit of a search. It goes to each worker once.

    Setting `halted` ends the fits that run in this process. `prepared` has each fold's latest, and does not travel.
    """

    estimator: Any
    X: Any
    y: Any
    splits: Splits
    scorer: Scorer
    fit_params: Params = field(default_factory=dict)
    score_params: Params = field(default_factory=dict)
    train_scores: bool = False
    probe: Probe | None = None
    config: Params = field(default_factory=get_config)
    halted: bool = False
    prepared: dict[int, Prepared] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"prepared": {}}


@dataclass(frozen=True)
class Leg:
    """A piece of a path on one fold. `deadline` is by `time.time`, and `threads` limits the first fit."""

    fold: int
    numbers: list[int]
    candidates: list[Params]
    seed: Seed | None
    deadline: float
    threads: int | None


@dataclass(frozen=True)
class Outcome:
    """One candidate on one fold. `error` is the traceback of a fit that failed."""

    fit_time: float
    score_time: float
    test: Scores
    train: Scores | None
    notes: Sequence[Note] = ()
    probed: Any = None
    error: str = ""


def count_rows(data: Any) -> int | None:
    """The length of something that has rows."""
    if hasattr(data, "shape"):
        return data.shape[0] if data.shape else None
    return len(data) if isinstance(data, list | tuple) else None


def take(data: Any, rows: Indices) -> Any:
    """Some rows of an array, a sparse matrix, a data frame or a list."""
    if data is None:
        return None
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    return getattr(data, "iloc", data)[rows]


def split_params(params: Params, prefix: str) -> tuple[Params, Params]:
    """The parameters for the earlier steps, and those for the last step without its `prefix`."""
    own = {name.removeprefix(prefix): value for name, value in params.items() if name.startswith(prefix)}
    return {name: value for name, value in params.items() if not name.startswith(prefix)}, own


def route_to_steps(job: Job, model: Any, prefix: str, params: Params) -> tuple[Params, Params]:
    """Of the parameters of `fit`, what the earlier steps get and what the last does."""
    if not (prefix and params and job.config["enable_metadata_routing"]):
        return split_params(params, prefix)
    own = process_routing(model, "fit", **params)[model.steps[-1][0]].fit
    wanted = model[:-1].get_metadata_routing().consumes("fit_transform", params) if len(model) > 1 else ()
    return {name: params[name] for name in wanted}, dict(own)


def comes_apart(model: Any, fit_params: Params) -> bool:
    """Whether this is a Pipeline whose steps can be fitted one by one. Other kinds have rules of their own."""
    if type(model) is not Pipeline:
        return False
    # From scikit-learn 1.10 on, the default transforms a parameter X_val, which no SVM takes.
    usual = model.transform_input == Pipeline([]).transform_input
    return not model.transform_input or (usual and (not fit_params or isinstance(model[-1], BaseSVM)))


def run_leg(job: Job, leg: Leg) -> tuple[int, dict[int, Outcome], Seed | None]:
    """The fold, the outcomes of the candidates that finished by their numbers, and the last solution."""

    def stop() -> bool:
        return job.halted or time() >= leg.deadline

    outcomes: dict[int, Outcome] = {}
    fold = Fold(job, leg.fold, leg.seed, stop)
    # While this claim is held, fits on other threads leave this one its share of the cores.
    with claim_threads(None), config_context(**job.config):
        for number, params in zip(leg.numbers, leg.candidates, strict=True):
            if stop() or (outcome := fold.evaluate(params, None if outcomes else leg.threads)) is None:
                break
            outcomes[number] = outcome
    return leg.fold, outcomes, fold.seed


class Fold:
    """Evaluates candidates of one family, which share the cut data and a Pipeline's fitted earlier steps."""

    def __init__(self, job: Job, number: int, seed: Seed | None = None, stop: Callable[[], bool] = bool) -> None:
        self.job, self.number, self.seed, self.stop = job, number, seed, stop
        self.train, self.test = job.splits[number]
        self._prepared: Prepared | None = None
        self._carries: Carries = {}
        self._gamma: Any = None  # that of the carries; nothing else in a family changes the kernel

    def evaluate(self, params: Params, most_threads: int | None) -> Outcome | None:
        """Fit and score a candidate, or return None if it was stopped."""
        job, notes = self.job, list[Note]()
        model = clone(job.estimator).set_params(**clone(params, safe=False))
        apart = comes_apart(model, job.fit_params)
        prefix, last = last_step(model) if apart else ("", model)
        ours = isinstance(last, BaseSVM)
        started = perf_counter()
        try:
            prepared = self._prepared = self._prepared or self.prepare(model, prefix, params)
            train, test = prepared.train, prepared.test
            with claim_threads(last.n_jobs if ours else None) as threads:
                if ours:
                    last.n_jobs = min(threads, most_threads or threads)  # for its predictions as well
                complaint = self._fit(last, train)
        except Exception:
            if job.scorer.error_score == "raise":
                raise
            failed = float(job.scorer.error_score)
            return Outcome(perf_counter() - started, 0.0, failed, failed, error=format_exc())
        if complaint and self.stop():
            return None
        if complaint:
            notes.append((ConvergenceWarning, complaint))
        if apart:
            model.steps[:-1] = prepared.steps

        def score(side: Rows, rows: Indices) -> Scores:
            whole = apart and not (job.scorer.by_name and side is test)  # fit_transform may differ from transform
            scored, X = (model, self._cut(model, rows)) if whole else (last, side.X)
            return job.scorer(scored, X, side.y, self._cut_params(job.score_params, rows), notes)

        fitted = perf_counter()
        test_scores = score(test, self.test)
        score_time = perf_counter() - fitted
        train_scores = score(train, self.train) if job.train_scores else None
        probed = None if job.probe is None else job.probe(last, train, test)
        return Outcome(fitted - started, score_time, test_scores, train_scores, notes, probed)

    def _cut(self, model: Any, rows: Indices) -> Any:
        X = self.job.X
        if not get_tags(model).input_tags.pairwise:
            return take(X, rows)
        if len(shape := np.shape(X)) != 2 or shape[0] != shape[1]:
            raise ValueError(f"A precomputed kernel matrix must be square, but its shape is {shape}")
        return (X if sparse.issparse(X) else np.asarray(X))[np.ix_(rows, self.train)]

    def _cut_params(self, params: Params, rows: Indices) -> Params:
        size = count_rows(self.job.X)
        return {name: take(value, rows) if count_rows(value) == size else value for name, value in params.items()}

    def _fit_params(self, model: Any, prefix: str, rows: Indices) -> tuple[Params, Params]:
        return route_to_steps(self.job, model, prefix, self._cut_params(self.job.fit_params, rows))

    def prepare(self, model: Any, prefix: str, params: Params) -> Prepared:
        """The fold for `model`, which has a candidate's `params`. With a `prefix`, the earlier steps are fitted."""
        job, params = self.job, split_params(params, prefix)[0]
        head_params, self._params = self._fit_params(model, prefix, self.train)
        known = job.prepared.get(self.number)
        if known is not None and fingerprint(known.params) == fingerprint(params):
            return known
        X, X_test = self._cut(model, self.train), self._cut(model, self.test)
        y, y_test = take(job.y, self.train), take(job.y, self.test)
        steps = []
        if prefix and len(model) > 1:
            head = model[:-1]
            X = head.fit_transform(X, y, **head_params)
            X_test, steps = head.transform(X_test), head.steps
        test_weight = self._fit_params(model, prefix, self.test)[1].get("sample_weight")
        prepared = Prepared(
            params, steps, Rows(X, y, self._params.get("sample_weight")), Rows(X_test, y_test, test_weight)
        )
        needed = 8 * len(job.splits) * (getattr(X, "size", 0) + getattr(X_test, "size", 0))
        if steps and affordable(needed, _PREPARED_SHARE) == needed:
            job.prepared[self.number] = prepared
        return prepared

    def _fit(self, last: Any, train: Rows) -> str:
        """Fit the last step, and return why it did not converge."""
        if type(last).fit not in (BaseSVM.fit, OneClassSVM.fit) or set(self._params) - {"sample_weight"}:
            last.fit(*((train.X,) if train.y is None else (train.X, train.y)), **self._params)
            return ""
        if not np.array_equal(last.gamma, self._gamma):
            self._carries, self._gamma = {}, last.gamma
        run = Run(perf_counter(), self.seed, self.stop, self._carries)
        complaint = last._fit_in_place(train.X, train.y, train.weight, run)
        last._expansion().tolerance = min(last.tol, _LOOSEST)  # the model itself is no more exact than that
        self.seed = last._seed() if _start_is_irrelevant(last, last.kernel_) else None
        return complaint


def _start_is_irrelevant(svm: BaseSVM, kernel: Kernel) -> bool:
    """A fit that is cut short, or whose problem has several minima, would end elsewhere from another start."""
    return kernel.definite and svm.max_iter == -1 and svm.max_time is None and svm.callback is None
