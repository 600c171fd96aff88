"""Grid search, from coarse to fine."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from math import nan, sqrt
from typing import Any

from sklearn.model_selection import ParameterGrid

from fastsvm.search.axes import Axis, Params, coordinates, is_continuous, moved, short_name
from fastsvm.search.base import BaseSearch, documented, require_count
from fastsvm.search.evaluator import Evaluator
from fastsvm.search.folds import Job


@documented
class GridSearchCV(BaseSearch):
    """`sklearn.model_selection.GridSearchCV`, with warm starts, refinement and a time limit.

    It has the same attributes, and `stopped_`: "max_time", "Ctrl-C", or "" for a search that ran to its end.

    Parameters
    ----------
    estimator : estimator
        One of fastsvm's, or a Pipeline that ends in one. Any other estimator works too, without warm starts.
    param_grid : dict or list of dicts
        The values to try for each parameter. C+ and C− are the entries of dicts for `class_weight`.
    refine : int, default=0
        Further rounds around the best point, over those of `C`, `gamma`, `nu`, `epsilon` and the class weights that
        the grid varies. Each halves the spacing, in logarithms, and steps beyond an edge that a best point lies on.
    ...
    """

    param_grid: Any
    refine: int

    def __init__(
        self,
        estimator: Any,
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        refine: int = 0,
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
        require_count("refine", self.refine, 0)
        if not (candidates := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid has no candidates")
        if self.refine and self._metric is None and self._scorings:
            raise ValueError(f"With several metrics, refit must name the one to refine by: one of {list(self.scoring)}")
        evaluator = self._evaluator(job)
        with evaluator.running(deadline):
            evaluator.evaluate(candidates)
            for _ in range(self.refine):
                top = evaluator.best(self._metric).merit(self._metric)
                ties = [trial.params for trial in evaluator.trials if trial.merit(self._metric) == top]
                evaluator.evaluate(evaluator.unseen(_finer_grid(ties, [trial.params for trial in evaluator.trials])))
        return evaluator


def _finer_grid(ties: Sequence[Params], tried: Sequence[Params]) -> list[Params]:
    """The first of the best and its neighbours on each continuous axis, and a step beyond each edge that ties reach.

    On a plateau, such as an F-measure of 0 all over the grid, the slope may lie beyond any edge.
    """
    points, tied = [coordinates(params) for params in tried], [coordinates(params) for params in ties]
    choices, beyond = {}, []
    for axis in dict.fromkeys(axis for point in tied for axis in point):
        levels = sorted({point[axis] for point in points if is_continuous(axis, point.get(axis))})
        if len(levels) < 2:
            continue
        if is_continuous(axis, value := tied[0].get(axis)):
            below, above = _neighbours(axis, levels, value)
            choices[axis] = (below, value, above)
        values = [point[axis] if is_continuous(axis, point.get(axis)) else nan for point in tied]
        for side, edge in enumerate((levels[0], levels[-1])):
            if on_edge := [params for params, value in zip(ties, values, strict=True) if value == edge]:
                beyond.append(moved(on_edge[len(on_edge) // 2], {axis: _neighbours(axis, levels, edge)[side]}))
    return [moved(ties[0], dict(zip(choices, values, strict=True))) for values in product(*choices.values())] + beyond


def _neighbours(axis: Axis, levels: list[Any], value: Any) -> tuple[float, float]:
    """Halfway to the level on either side, in logarithms, or a full step where there is none."""
    at, stride = levels.index(value), max(high / low for low, high in pairwise(levels))
    below = sqrt(value * levels[at - 1]) if at else value / stride
    above = sqrt(value * levels[at + 1]) if at + 1 < len(levels) else value * stride
    above = min(above, 1.0) if short_name(axis) == "nu" else above
    return float(f"{below:.12g}"), float(f"{above:.12g}")
