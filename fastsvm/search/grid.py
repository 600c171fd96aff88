"""Grid search, from coarse to fine."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from math import nan, sqrt
from typing import Any

from sklearn.model_selection import ParameterGrid

from fastsvm.search.axes import Params, coordinates, is_continuous, moved, short_name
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
        the grid varies. Each halves the spacing, in logarithms, and steps beyond an edge that the best point lies on.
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
        if self.refine and self._metric is None and isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(f"With several metrics, refit must name the one to refine by: one of {list(self.scoring)}")
        evaluator = self._evaluator(job)
        with evaluator.running(deadline):
            evaluator.evaluate(candidates)
            for _ in range(self.refine):
                tried = [trial.params for trial in evaluator.trials]
                evaluator.evaluate(evaluator.unseen(finer_grid(evaluator.best(self._metric).params, tried)))
        return evaluator


def finer_grid(best: Params, tried: Sequence[Params]) -> list[Params]:
    """Up to three values on each continuous axis: the best, and one to either side."""
    centre, points, choices = coordinates(best), [coordinates(params) for params in tried], {}
    for axis, value in centre.items():
        levels = sorted({point[axis] for point in points if is_continuous(axis, point.get(axis))})
        if len(levels) < 2 or not is_continuous(axis, value):
            continue
        at, stride = levels.index(value), max(high / low for low, high in pairwise(levels))
        below = sqrt(value * levels[at - 1]) if at else value / stride
        above = sqrt(value * levels[at + 1]) if at + 1 < len(levels) else value * stride
        above = min(above, 1.0) if short_name(axis) == "nu" else above
        choices[axis] = (_rounded(below), value, _rounded(above))
    return [moved(best, dict(zip(choices, values, strict=True))) for values in product(*choices.values())]


def _rounded(value: float) -> float:
    return float(f"{value:.12g}")
