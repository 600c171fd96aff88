"""Cross-validate candidates in parallel, and keep what has finished."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from math import inf, isnan
from time import time
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from fastsvm.estimators.runs import Seed
from fastsvm.runtime import thread_count
from fastsvm.search.axes import Params, fingerprint, last_step
from fastsvm.search.folds import Job, Leg, Outcome, run_leg
from fastsvm.search.paths import Place, plan_paths

# All folds walk the same few steps of each path before any goes on, so that a search which is stopped has finished
# candidates to show. These are the lengths of the legs; the last repeats.
_LEGS = (2, 6, 12)


class SearchStoppedWarning(UserWarning):
    """A search was ended by `max_time` or Ctrl-C, and holds the candidates that were finished by then."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate with its outcome on each fold."""

    params: Params
    outcomes: list[Outcome]

    def scores(self, metric: str | None, side: str = "test") -> list[float]:
        """The score on each fold. A failed fit has one number for all metrics."""
        found = [getattr(outcome, side) for outcome in self.outcomes]
        for scores in found:
            if isinstance(scores, dict) and metric not in scores:
                raise ValueError(f"With several metrics, refit must name the one to go by: one of {list(scores)}")
        return [scores[metric] if isinstance(scores, dict) else scores for scores in found]

    def merit(self, metric: str | None = None) -> float:
        """The mean score, with NaN as the worst."""
        mean = sum(self.scores(metric)) / len(self.outcomes)
        return -inf if isnan(mean) else mean


class _OutOfTime(Exception):
    """Unwinds a strategy."""


class Evaluator:
    """Evaluates candidates on the folds of `job`, inside `with evaluator.running(deadline):`.

    Attributes
    ----------
    trials
        The candidates that were finished on all folds, in the order in which they were asked for.
    stopped
        What ended the last `running` block early: "max_time", "Ctrl-C" or "".
    """

    def __init__(self, job: Job, n_jobs: int | None = None, title: str = "", pre_dispatch: Any = "2*n_jobs") -> None:
        self.job, self.title, self.pre_dispatch = job, title, pre_dispatch
        self.trials: list[Trial] = []
        self.stopped = ""
        backend, configured = get_active_backend()
        self._n_jobs = thread_count(configured if n_jobs is None else n_jobs)
        self._seeds: dict[tuple[Hashable, int], list[tuple[Place, Seed]]] = defaultdict(list)
        # Dask's backend would send the data again for each batch of candidates. It takes a future in its place.
        client = getattr(backend, "client", None)
        self._shipped = job if client is None else client.scatter(job, broadcast=True, hash=False)

    @contextmanager
    def running(self, deadline: float = inf, expected: int = 0) -> Iterator[None]:
        """End the block quietly at `deadline`, by `time.time`, or on Ctrl-C. `expected` candidates size the bar."""
        from tqdm.auto import tqdm  # on demand: in a notebook it loads the widget libraries

        self._deadline, self.stopped = deadline, ""
        total = expected * len(self.job.splits)
        self._bar = tqdm(desc=self.title, total=total, unit="fit") if self.title else None
        # Threads start at once and share the data, and a fit spends most of its time without the interpreter's lock.
        self._parallel = Parallel(
            self._n_jobs,
            prefer="threads",
            return_as="generator_unordered",
            batch_size=1,
            pre_dispatch=self.pre_dispatch,
        )
        try:
            # scikit-learn's checks swap the warning filters, which threads can leave swapped.
            with warnings.catch_warnings(), self._parallel:
                yield
        except _OutOfTime:
            self.stopped = "max_time"
        except KeyboardInterrupt:
            self.stopped, self.job.halted = "Ctrl-C", True
        except BaseException:
            self.job.halted = True
            raise
        finally:
            if self._bar is not None:
                self._bar.total = self._bar.total if self.stopped else self._bar.n
                self._bar.close()

    def best(self, metric: str | None = None) -> Trial:
        """The first of the trials with the highest mean score."""
        return max(self.trials, key=lambda trial: trial.merit(metric))

    def unseen(self, candidates: Sequence[Params]) -> list[Params]:
        """Those that have not been evaluated, once each."""
        seen = {fingerprint(trial.params) for trial in self.trials}
        return [params for key, params in {fingerprint(p): p for p in candidates}.items() if key not in seen]

    def evaluate(self, candidates: Sequence[Params], chained: bool = True) -> list[Trial]:
        """Cross-validate along paths or, unless `chained`, each on its own from the nearest solution so far."""
        folds, workers = len(self.job.splits), effective_n_jobs(self._n_jobs)
        prefix = last_step(self.job.estimator)[0]
        places = [Place.of(params, prefix) for params in candidates]
        paths = plan_paths(places, -(-workers // folds)) if chained else [[n] for n in range(len(candidates))]
        found: list[dict[int, Outcome]] = [{} for _ in candidates]
        if self._bar is not None:
            self._bar.total = max(self._bar.total, self._bar.n + folds * len(candidates))
        try:
            for pieces in _waves(paths):
                legs = self._legs(pieces, candidates, places, workers)
                for fold, outcomes, seed in self._parallel(delayed(run_leg)(self._shipped, leg) for leg in legs):
                    for number, outcome in outcomes.items():
                        found[number][fold] = outcome
                    if outcomes and seed is not None:
                        self._seeds[places[number].family, fold].append((places[number], seed))
                    if self._bar is not None:
                        self._bar.update(len(outcomes))
                if any(len(found[number]) < folds for piece in pieces for number in piece):
                    raise _OutOfTime
        finally:
            trials = [
                Trial(params, [outcomes[fold] for fold in range(folds)])
                for params, outcomes in zip(candidates, found, strict=True)
                if len(outcomes) == folds
            ]
            self.trials += trials
        return trials

    def _legs(
        self, pieces: list[list[int]], candidates: Sequence[Params], places: list[Place], workers: int
    ) -> list[Leg]:
        folds = len(self.job.splits)
        # The legs that start together cannot yet see each other, so they are told their share of the cores.
        together = min(workers, len(pieces) * folds)
        share = max(1, thread_count(None) // together)
        legs: list[Leg] = []
        for piece in pieces:
            for fold in range(folds):
                seed, threads = self._nearest_seed(places[piece[0]], fold), share if len(legs) < together else None
                legs.append(Leg(fold, piece, [candidates[n] for n in piece], seed, self._deadline, threads))
        return legs

    def _nearest_seed(self, place: Place, fold: int) -> Seed | None:
        known = self._seeds[place.family, fold]
        # Ties go by the coordinates, not by the order in which the legs happened to finish.
        ranks = [(place.distance(other), *(np.sum(other.logs[axis]) for axis in place.logs)) for other, _ in known]
        return known[ranks.index(min(ranks))][1] if known else None


def _waves(paths: list[list[int]]) -> Iterator[list[list[int]]]:
    """The next leg of every path that has one left."""
    start = 0
    for length in chain(_LEGS, repeat(_LEGS[-1])):
        if not (pieces := [path[start : start + length] for path in paths if len(path) > start]):
            return
        yield pieces
        start += length


def deadline_after(max_time: float | None) -> float:
    """The time at which `max_time` seconds from now are over."""
    return inf if max_time is None else time() + max_time
