"""From trials to `cv_results_`, and to the warnings that they call for."""

import warnings
from collections import Counter
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from fastsvm.search.evaluator import Trial


def metric_names(trials: Sequence[Trial]) -> list[str]:
    """The names of the scores, if there are several."""
    scores = (outcome.test for trial in trials for outcome in trial.outcomes)
    return next((list(each) for each in scores if isinstance(each, dict)), [])


def tabulate(trials: Sequence[Trial], train_scores: bool) -> dict[str, Any]:
    """The table that scikit-learn's searches call `cv_results_`."""
    table: dict[str, Any] = {}

    @np.errstate(invalid="ignore")
    def summarise(name: str, values: Any) -> None:
        table[f"mean_{name}"], table[f"std_{name}"] = np.mean(values, axis=1), np.std(values, axis=1)

    for name in ("fit_time", "score_time"):
        summarise(name, [[getattr(outcome, name) for outcome in trial.outcomes] for trial in trials])
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        table[f"param_{name}"] = _column(name, trials)
    table["params"] = [trial.params for trial in trials]
    for metric in metric_names(trials) or ["score"]:
        for side in ("test", "train") if train_scores else ("test",):
            scores = np.array([trial.scores(metric, side) for trial in trials])
            table.update((f"split{fold}_{side}_{metric}", column) for fold, column in enumerate(scores.T))
            summarise(f"{side}_{metric}", scores)
            if side == "test":
                means = table[f"mean_test_{metric}"]
                table[f"rank_test_{metric}"] = rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype("i4")
                if bad := np.count_nonzero(~np.isfinite(means)):
                    message = f"mean_test_{metric} is non-finite for {bad} of the {len(means)} candidates."
                    warnings.warn(message, UserWarning, stacklevel=4)
    return table


def _column(name: str, trials: Sequence[Trial]) -> Any:
    """A parameter's values, masked for the candidates that lack it."""
    values = {row: trial.params[name] for row, trial in enumerate(trials) if name in trial.params}
    numeric = all(isinstance(value, Number | np.bool_) for value in values.values())
    column = np.ma.masked_all(len(trials), np.array(list(values.values())).dtype if numeric else object)
    for row, value in values.items():
        column.data[row], column.mask[row] = value, False
    return column


def report_troubles(trials: Sequence[Trial], error_score: float | str) -> None:
    """Warn once of each thing that went wrong in the workers, or raise if no fit succeeded."""
    outcomes = [outcome for trial in trials for outcome in trial.outcomes]
    if errors := Counter(outcome.error for outcome in outcomes if outcome.error):
        details = "\n".join(f"{count} failed with:\n{error}" for error, count in errors.most_common(3))
        if errors.total() == len(outcomes):
            raise ValueError(f"All the {len(outcomes)} fits failed. {details}")
        message = f"{errors.total()} fits failed out of {len(outcomes)}, and score {error_score}. {details}"
        warnings.warn(message, FitFailedWarning, stacklevel=4)
    notes = [note for outcome in outcomes for note in outcome.notes]
    if unconverged := [text for category, text in notes if category is ConvergenceWarning]:
        message = f"{len(unconverged)} of the {len(outcomes)} fits did not converge. The first: {unconverged[0]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    for category, text in dict.fromkeys(note for note in notes if note[0] is not ConvergenceWarning):
        warnings.warn(text, category, stacklevel=4)
