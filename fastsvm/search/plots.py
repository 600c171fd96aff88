"""The score over the parameters that a search tried, and the features' relevances. They need the extra `plot`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsvm.search.axes import Axis, coordinates, is_continuous, short_name

_MOST_LABELS = 120  # cells with their score written in


def _axes(ax: Any, size: tuple[float, float]) -> Any:
    from fastsvm.search.pyplot import new_axes

    return new_axes(*size) if ax is None else ax


def _logarithmic(ax: Any, sides: str) -> None:
    from fastsvm.search.pyplot import plain_ticks

    for side in sides:
        ax.set(**{f"{side}scale": "log"})
        plain_ticks(getattr(ax, f"{side}axis"))


def _name(axis: Axis) -> str:
    return short_name(axis) + "".join(f"[{label}]" for label in axis[1:])


def _level(value: Any) -> tuple[int, Any]:
    """A key that sorts numbers before everything else."""
    return (0, float(value)) if isinstance(value, int | float | np.number) else (1, str(value))


def _text(level: tuple[int, Any]) -> str:
    return level[1] if level[0] else np.format_float_positional(level[1], 3, fractional=False, trim="-")


def plot_scores(
    search: Any, x: str | None = None, y: str | None = None, *, metric: str | None = None, ax: Any = None
) -> Any:
    """Draw the mean test score over one or two parameters, at its best over the others, and return the axes.

    Parameters
    ----------
    search
        A fitted search.
    x, y
        Parameters without their step's prefix, such as "C" or "class_weight[1]". By default, the two with the most
        values. A full grid is drawn as cells, other points as dots, and a single parameter as a curve.
    metric
        Of several scores, the one to draw. By default the one that `refit` names.
    ax
        Matplotlib axes. By default those of a new figure.
    """
    check_is_fitted(search, "cv_results_")
    if not (table := search.cv_results_):
        raise ValueError("The search finished no candidate, so there are no scores to draw")
    metrics = [key.removeprefix("mean_test_") for key in table if key.startswith("mean_test_")]
    metric = metric or (search.refit if getattr(search, "refit", None) in metrics else next(iter(metrics), None))
    if metric not in metrics:
        raise ValueError(f"metric must be one of {metrics}, not {metric!r}")
    scores, points = table[f"mean_test_{metric}"], [coordinates(params) for params in table["params"]]
    axes = {_name(axis): axis for point in points for axis, value in point.items() if not isinstance(value, np.ndarray)}
    levels = {name: [_level(point.get(axis, "default")) for point in points] for name, axis in axes.items()}
    varied = sorted((name for name in axes if len(set(levels[name])) > 1), key=lambda name: -len(set(levels[name])))
    chosen = [name for name in (x, y) if name is not None] or varied[:2] or list(axes)[:1]
    if not chosen or not set(chosen) <= set(axes):
        raise ValueError(f"x and y must be among {list(axes)}")
    best: dict[Any, int] = {}
    for index in np.argsort(-scores, kind="stable"):  # NaN comes last
        best.setdefault(tuple(levels[name][index] for name in chosen), index)
    ticks = [sorted(set(levels[name])) for name in chosen]
    logarithmic = all(is_continuous(axes[name], level[1]) for name in chosen for level in levels[name])
    ax, label = _axes(ax, (6.4, 4.4)), f"mean test {metric}"
    if len(chosen) == 1:
        rows = [best[level,] for level in ticks[0]]
        where = [level[1] if logarithmic else _text(level) for level in ticks[0]]
        ax.errorbar(where, scores[rows], table[f"std_test_{metric}"][rows], marker="o", capsize=3)
        ax.set_ylabel(label + " ± sd over folds")
        if logarithmic:
            _logarithmic(ax, "x")
        ax.grid(alpha=0.3)
    else:
        cells = {key: scores[index] for key, index in best.items()}
        full = len(cells) == len(ticks[0]) * len(ticks[1])
        drawn = _dots(ax, cells) if logarithmic and not full else _cells(ax, cells, ticks)
        ax.figure.colorbar(drawn, ax=ax, label=label)
        ax.set_ylabel(chosen[1])
    others = [name for name in varied if name not in chosen]
    ax.set(xlabel=chosen[0], title="Cross-validated score" + (f", best over {', '.join(others)}" if others else ""))
    return ax


def _dots(ax: Any, cells: dict[Any, float]) -> Any:
    x, y = np.array([[level[1] for level in key] for key in cells]).T
    dots = ax.scatter(x[::-1], y[::-1], c=list(cells.values())[::-1], s=110, edgecolors="white")
    ax.plot(x[0], y[0], "o", markersize=16, fillstyle="none", color="crimson", markeredgewidth=2)
    _logarithmic(ax, "xy")
    return dots


def _cells(ax: Any, cells: dict[Any, float], ticks: list[list[Any]]) -> Any:
    values = np.array([[cells.get((x, y), np.nan) for x in ticks[0]] for y in ticks[1]])
    image = ax.imshow(values, origin="lower", aspect="auto")
    ax.set_xticks(range(len(ticks[0])), map(_text, ticks[0]), rotation=45 if len(ticks[0]) > 7 else 0)
    ax.set_yticks(range(len(ticks[1])), map(_text, ticks[1]))
    for (row, column), value in np.ndenumerate(values):
        if values.size <= _MOST_LABELS and np.isfinite(value):
            colour = "black" if image.norm(value) > 0.55 else "white"
            ax.text(column, row, f"{value:.3f}", ha="center", va="center", color=colour, fontsize="x-small")
    column, row = (levels.index(level) for levels, level in zip(ticks, next(iter(cells)), strict=True))
    frame = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
    ax.plot(column + frame[0], row + frame[1], color="crimson", linewidth=2, clip_on=False)
    return image


def plot_relevances(search: Any, names: Sequence[str] | None = None, *, top: int = 30, ax: Any = None) -> Any:
    """Draw the `top` relevances of a fitted `WidthSearchCV` or `AutoSVC` as bars, and return the axes.

    `names` label the inputs of the SVM. By default they come from the data frame, or from the Pipeline's earlier steps.
    """
    check_is_fitted(search, "cv_results_")
    if not hasattr(search, "feature_relevances_"):
        raise TypeError(f"This {type(search).__name__} has no relevances; they come from WidthSearchCV or AutoSVC")
    relevances = search.feature_relevances_
    if names is None:
        model: Any = getattr(search, "best_estimator_", None)
        names = getattr(search, "feature_names_in_", None)
        if len(getattr(model, "steps", ())) > 1:
            names = model[:-1].get_feature_names_out(names) if hasattr(model[:-1], "get_feature_names_out") else None
    labels = [f"x{index}" for index in range(len(relevances))] if names is None else list(map(str, names))
    if len(labels) != len(relevances):
        raise ValueError(f"There are {len(labels)} names for {len(relevances)} features")
    order = np.argsort(-relevances, kind="stable")[:top]
    ax = _axes(ax, (6.4, 1.2 + 0.2 * len(order)))
    ax.barh(range(len(order)), relevances[order], tick_label=[labels[index] for index in order])
    shown = f", top {len(order)} of {len(labels)}" if len(order) < len(labels) else ""
    ax.set(xlabel="share of the kernel's mean squared distance", title="Feature relevances" + shown)
    ax.set_ylim(len(order) - 0.4, -0.6)
    ax.grid(axis="x", alpha=0.3)
    return ax
