"""The stages of AutoSVC's search: a pattern search, widths that must prove themselves, and a threshold."""

from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, make_scorer

from fastsvm.estimators import SVC
from fastsvm.qp.arrays import Indices, Vector
from fastsvm.search.axes import Params
from fastsvm.search.evaluator import Evaluator, Trial
from fastsvm.search.folds import Job, Rows, take
from fastsvm.search.gradient import loss_and_gradient
from fastsvm.search.outset import Outset
from fastsvm.search.pattern import default_space, pattern_search
from fastsvm.search.results import report_troubles
from fastsvm.search.scoring import Scorer
from fastsvm.search.splits import Splits, faulty_fold, stratified_splits
from fastsvm.search.threshold import Judge
from fastsvm.search.widths import descend, mean_loss

_POINTS, _DESCENT = 24, 15  # the evaluations of the pattern search and of the widths
_WIDTH_ROWS = 15_000  # widths are learnt on at most so many
_FEW_ACTIVES = 60  # with fewer, half of them could neither teach widths nor vouch for them
_MOST_WIDTHS = 2000  # each costs an output in every pass of the gradient
_SHARES = (0.45, 0.62, 0.78)  # of the time, when the pattern search, the widths and their trial must end


@dataclass(frozen=True)
class Choice:
    """The SVC's parameters, the threshold on its decision values, and their out-of-fold score."""

    params: Params
    threshold: float
    score: float


def _held_out_values(svm: Any, train: Rows, test: Rows) -> Vector:
    return svm.decision_function(test.X)


class Tuning:
    """One search on prepared rows.

    A score at a fixed threshold is noisy, and blind to what the threshold will repair. So with two classes a score of
    the ranking steers, and the user's own decides on the widths and the threshold.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        weight: Vector | None,
        splits: Splits,
        scoring: Any,
        n_jobs: int | None,
        verbose: bool,
    ) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be the name of a scorer or a scorer, not {scoring!r}")
        self.n_jobs, self.verbose, self.stopped = n_jobs, verbose, ""
        self.trials: list[Trial] = []
        self.held_out = np.concatenate([test for _, test in splits])
        classes, counts = np.unique(y, return_counts=True)
        self.binary, self.pos_label = len(classes) == 2, None
        if self.binary:
            second = classes.tolist() in ([0, 1], [-1, 1]) or counts[1] <= counts[0]
            labels, self.sign = (classes, 1.0) if second else (classes[::-1], -1.0)
            self.pos_label, active = labels.tolist()[1], y == labels[1]
            self.judge = Judge.of(scoring, labels, active[self.held_out], take(weight, self.held_out))
            self.judge.score(np.where(self.judge.active, 1.0, -1.0))  # a scorer that cannot work fails now
            guide = make_scorer(average_precision_score, response_method="decision_function", pos_label=self.pos_label)
            guide = "roc_auc" if scoring in ("roc_auc", "accuracy", "balanced_accuracy") else guide
        elif scoring == "roc_auc":
            raise ValueError(f"scoring='roc_auc' is for two classes, but y has {len(classes)}; try 'balanced_accuracy'")
        else:
            guide = "f1_macro" if scoring == "f1" else scoring
        svm, weights = SVC(class_weight=None if self.binary else "balanced"), _weight_params(weight)
        probe = _held_out_values if self.binary else None
        self.job = Job(svm, X, y, splits, Scorer.of(svm, guide, "raise"), weights, weights, probe=probe)

    def run(self, started: float, seconds: float, groups: Any, random: np.random.RandomState) -> Choice:
        """Search for most of `seconds` from `started`. Without any finished candidate, choose the starting point."""
        deadlines = [started + share * seconds for share in _SHARES]
        space, evaluator = default_space(Outset.of(self.job)), self._evaluator(self.job, "C, gamma and weights")
        self.trials, fixed = evaluator.trials, {"class_weight": self.job.estimator.class_weight}
        with evaluator.running(deadlines[0], _POINTS):
            pattern_search(evaluator, space, _POINTS)
        self.stopped = evaluator.stopped
        if not self.trials and self.stopped == "Ctrl-C":
            raise KeyboardInterrupt
        if not self.trials:
            return Choice(fixed | space.params(space.start), 0.0, nan)
        best = evaluator.best()
        choice = self._at_threshold(best) if self.binary else Choice(fixed | best.params, 0.0, best.merit())
        if self.binary and self.stopped != "Ctrl-C":
            choice = self._try_widths(evaluator, choice, deadlines, groups, random)
        report_troubles(self.trials, "raise")
        return choice

    def _evaluator(self, job: Job, title: str) -> Evaluator:
        return Evaluator(job, self.n_jobs, f"AutoSVC, {title}" if self.verbose else "")

    def _values(self, trial: Trial) -> Vector:
        """The out-of-fold values of the rows `held_out`, growing towards the actives."""
        return self.sign * np.concatenate([outcome.probed for outcome in trial.outcomes])

    def _at_threshold(self, trial: Trial) -> Choice:
        values = self._values(trial)
        cut = self.judge.threshold(values)
        return Choice(trial.params, self.sign * cut, self.judge.score(values - cut))

    def _try_widths(
        self, evaluator: Evaluator, plain: Choice, deadlines: list[float], groups: Any, random: np.random.RandomState
    ) -> Choice:
        """Widths flatter the rows that they were learnt on, so only the other rows may speak for them."""
        job, rival = self.job, evaluator.best()
        if np.unique(job.y, return_counts=True)[1].min() < _FEW_ACTIVES or not 1 < job.X.shape[1] <= _MOST_WIDTHS:
            return plain
        if groups is not None and len(np.unique(groups)) < 12:
            return plain
        teachers = stratified_splits(2, job.y, groups, random)[0][1]
        teachers = np.intersect1d(teachers, np.concatenate(job.splits[0]))  # the folds may cover only a sample
        teachers = np.sort(random.permutation(teachers)[:_WIDTH_ROWS])
        learnt = self._learn_widths(teachers, plain.params, deadlines[1], take(groups, teachers), random)
        if learnt is None or self.stopped == "Ctrl-C":
            return plain
        known, evaluator.title = len(self.trials), evaluator.title and "AutoSVC, trial of the widths"
        with evaluator.running(deadlines[2], 3):
            for C, width in ((1, 1), (0.5, 1), (1, 2)):  # all rows may call for other values than the teachers did
                evaluator.evaluate([plain.params | {"C": C * learnt["C"], "gamma": width * learnt["gamma"]}])
        self.stopped = evaluator.stopped or self.stopped
        witnesses = ~np.isin(self.held_out, teachers) & (self.judge.weight is None or self.judge.weight > 0)
        if len(self.trials) == known or len(np.unique(self.judge.active[witnesses])) < 2:
            return plain
        best = max(self.trials[known:], key=Trial.merit)
        widths = self._at_threshold(best)
        scores = [
            self.judge.score(self._values(trial) - self.sign * choice.threshold, witnesses)
            for trial, choice in ((rival, plain), (best, widths))
        ]
        return widths if scores[1] > scores[0] and best.merit() > rival.merit() else plain

    def _learn_widths(
        self, rows: Indices, params: Params, deadline: float, groups: Any, random: np.random.RandomState
    ) -> Params | None:
        X, y, weight = self.job.X[rows], self.job.y[rows], take(self.job.fit_params.get("sample_weight"), rows)
        if np.unique(y, return_counts=True)[1].min() < 3 or (groups is not None and len(np.unique(groups)) < 3):
            return None
        splits = stratified_splits(3, y, groups, random)
        if len(np.unique(y)) < 2 or faulty_fold(splits, y, weight):
            return None
        # From the defaults: among many idle features the best single width is so wide that the model is all but linear,
        # and a descent from there stays so.
        svm = SVC(class_weight=params["class_weight"])
        job = replace(self.job, estimator=svm, X=X, y=y, splits=splits, probe=loss_and_gradient)
        job.fit_params = job.score_params = _weight_params(weight)
        evaluator = self._evaluator(job, "widths")
        with evaluator.running(deadline, _DESCENT):
            descend(evaluator, Outset.of(job), _DESCENT, shrinkage=1.0)
        self.stopped = evaluator.stopped or self.stopped
        return min(evaluator.trials, key=mean_loss).params if len(evaluator.trials) > 1 else None


def _weight_params(weight: Vector | None) -> Params:
    return {} if weight is None else {"sample_weight": weight}
