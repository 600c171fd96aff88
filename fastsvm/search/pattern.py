"""Pattern search: poll the neighbours of the best point in log space, and close in when none is better."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf, log, nan
from typing import Any

import numpy as np

from fastsvm.qp.arrays import Matrix, Vector
from fastsvm.search.axes import Axis, Params, coordinates, moved, short_name
from fastsvm.search.base import BaseSearch, documented, require_count
from fastsvm.search.evaluator import Evaluator
from fastsvm.search.folds import Job
from fastsvm.search.outset import Outset

_FIRST_STEP, _LAST_STEP = log(4), log(1.1)
_REACH = {"C": 1000, "gamma": 256, "epsilon": 100}  # the default bounds, as factors on the start


@dataclass(frozen=True, eq=False)
class Space:
    """A box, and a start in it. All are logarithms, with an entry per axis; `fixed` holds the other parameters."""

    axes: list[Axis]
    start: Vector
    low: Vector
    high: Vector
    fixed: Params

    @classmethod
    def of(cls, bounds: Mapping[str, Any], outset: Outset) -> "Space":
        """The box that `bounds` describe, with the start as near to the estimator's own values as it allows."""
        if not isinstance(bounds, Mapping):
            raise TypeError(f"param_bounds must be one dict of (low, high) pairs, not {bounds!r}")
        ranges, start = coordinates(bounds), []
        if not ranges:
            raise ValueError("param_bounds has no parameters")
        for axis, pair in ranges.items():
            if np.shape(pair) != (2,) or np.asarray(pair).dtype.kind not in "iuf" or not 0 < pair[0] <= pair[1] < inf:
                raise ValueError(
                    f"The bounds of {axis[0]} must be (low, high) with 0 < low <= high < inf, not {pair!r}"
                )
            if len(axis) == 1 and short_name(axis) == "class_weight":
                raise ValueError(f"The bounds of {axis[0]} must be a dict by class, such as {{1: {pair!r}}}")
            if len(axis) > 1 and outset.totals and axis[1] not in outset.totals:
                raise ValueError(
                    f"{axis[0]} has bounds for class {axis[1]!r}, but the classes are {list(outset.totals)}"
                )
            start.append(log(own) if (own := outset.values.get(axis)) else np.log(pair).mean())
        low, high = np.log(np.array(list(ranges.values()), dtype=np.float64)).T
        names = {axis[0] for axis in ranges if len(axis) > 1}  # the other classes keep their weights
        fixed = moved({}, {axis: value for axis, value in outset.values.items() if axis[0] in names})
        return cls(list(ranges), np.clip(start, low, high), low, high, fixed)

    def params(self, point: Vector) -> Params:
        """The candidate at a point, or at the nearest one in the box."""
        values = np.exp(point.clip(self.low, self.high))
        return moved(self.fixed, {axis: float(f"{value:.10g}") for axis, value in zip(self.axes, values, strict=True)})

    def point(self, params: Params) -> Vector:
        """The inverse of `params`."""
        return np.log([coordinates(params)[axis] for axis in self.axes])

    def directions(self) -> Matrix:
        """Both ways along each axis, and along the ridge on which a wider kernel needs a larger C."""
        ways, names = list(np.eye(len(self.axes))), [short_name(axis) for axis in self.axes]
        if "C" in names and "gamma" in names:
            ways.append(ways[names.index("C")] - ways[names.index("gamma")])
        return np.array([sign * way for way in ways for sign in (1, -1)])


def pattern_search(evaluator: Evaluator, space: Space, budget: int, metric: str | None = None) -> None:
    """Evaluate at most `budget` candidates, starting on a fresh evaluator."""
    (best,), step, directions = evaluator.evaluate([space.params(space.start)]), _FIRST_STEP, space.directions()
    widest, flat = (space.high - space.low).max(), True

    def poll(points: Any) -> list[Any]:
        candidates = evaluator.unseen([space.params(point) for point in points])
        return evaluator.evaluate(candidates[: budget - len(evaluator.trials)], chained=False)

    while len(evaluator.trials) < budget and step >= _LAST_STEP:
        centre, merit = space.point(best.params), best.merit(metric)
        polled = poll(centre + step * directions)
        moves = [space.point(trial.params) - centre for trial in polled if trial.merit(metric) > merit]
        if moves:  # go on the way that gained: all good moves at once, or a single one twice
            poll([centre + (np.sum(moves, axis=0).clip(-step, step) if len(moves) > 1 else 2 * moves[0])])
        # On a plateau, such as an F-measure of 0 all around, only a longer step finds a slope.
        flat = flat and step < widest and all(trial.merit(metric) == merit for trial in polled)
        step *= 1 if moves else 2 if flat else 0.5
        best = evaluator.best(metric)


def default_space(outset: Outset) -> Space:
    """Wide ranges around the estimator's values, and for two classes the weight of the rarer one."""
    bounds: Params = {}
    for axis, value in outset.values.items():
        if short_name(axis) in _REACH:
            bounds[axis[0]] = (value / _REACH[short_name(axis)], value * _REACH[short_name(axis)])
        elif short_name(axis) == "nu":
            bounds[axis[0]] = (min(value, 1e-3), 1.0)
    if len(outset.totals) == 2:
        (rare, few), (common, many) = sorted(outset.totals.items(), key=lambda item: item[1])
        name, ratio = outset.prefix + "class_weight", many / few
        level = outset.values.get((name, common)) or 1.0
        bounds[name] = {rare: (level / 4, level * 4 * ratio)}
        if outset.svm.class_weight is None:  # halfway to balanced, since without a weight it may find no active at all
            outset = replace(outset, values=outset.values | {(name, rare): ratio**0.5})
    return Space.of(bounds, outset)


@documented
class PatternSearchCV(BaseSearch):
    """A derivative-free search over C, the class weights and `gamma`, for any score.

    It starts from the estimator's own values, and evaluates the neighbours of the best point in parallel, at first a
    factor of 4 away. It ends when that factor is under 1.1 or the budget is spent. Its attributes are `GridSearchCV`'s.

    Parameters
    ----------
    estimator : estimator
        One of fastsvm's, or a Pipeline that ends in one.
    param_bounds : dict, default=None
        A positive (low, high) for each parameter to search, such as `{"C": (0.1, 100), "class_weight": {1: (1, 500)}}`.
        None takes those of `C`, `gamma`, `nu` and `epsilon` that apply and, with two classes, the rarer one's weight.
    max_evaluations : int, default=50
        The most candidates to cross-validate.
    ...
    """

    param_bounds: Mapping[str, Any] | None
    max_evaluations: int

    def __init__(
        self,
        estimator: Any,
        param_bounds: Mapping[str, Any] | None = None,
        *,
        max_evaluations: int = 50,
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

    def _explore(self, job: Job, deadline: float) -> Evaluator:
        require_count("max_evaluations", self.max_evaluations, 1)
        outset = Outset.of(job)
        space = default_space(outset) if self.param_bounds is None else Space.of(self.param_bounds, outset)
        evaluator = self._evaluator(job)
        with evaluator.running(deadline, self.max_evaluations):
            pattern_search(evaluator, space, self.max_evaluations, self._metric)
        return evaluator
