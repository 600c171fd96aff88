"""The charts of a comparison. A solver has one colour throughout, and a run that did not converge is a cross."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastsvm.lab.results import Run
from fastsvm.search.pyplot import new_axes, plain_ticks


def both(runs: Sequence[Run]) -> Any:
    """A figure with the two charts."""
    left, right = new_axes(10, 3.8, 2)
    gap_against_time(runs, left)
    time_against_size(runs, right)
    return left.figure


def gap_against_time(runs: Sequence[Run], ax: Any = None) -> Any:
    """The loop's own gap as a line, which ends on the certified one."""
    ax = _axes(ax, "seconds", "KKT gap", "Gap against time")
    for label, colour, own in _series(runs):
        best = min(own, key=lambda run: (0, run.seconds) if run.converged else (1, run.gap))
        seconds, gaps = np.array([*best.trace, (best.seconds, best.gap)]).T
        # Shrinking solves small parts far ahead of the whole. The largest gap still to come is the honest measure.
        gaps = np.maximum.accumulate(np.maximum(gaps, 1e-3 * best.model.tol)[::-1])[::-1]
        marker, label = "o" if best.converged else "x", f"{label}, working set {best.working_set_size}"
        ax.plot(seconds, gaps, color=colour, marker=marker, markevery=[len(gaps) - 1], label=label)
    for tol in {run.model.tol for run in runs if run.model is not None}:
        ax.axhline(tol, color="grey", linestyle=":", label="tol")
    ax.set_xscale("log")
    plain_ticks(ax.xaxis)
    return _with_legend(ax)


def time_against_size(runs: Sequence[Run], ax: Any = None) -> Any:
    """One line per solver over the sizes given as numbers, and "auto" apart from it."""
    ax = _axes(ax, "working-set size", "seconds", "Time against working-set size")
    sizes = sorted({run.working_set_size for run in runs if not isinstance(run.working_set_size, str)})
    places: dict[int | str, float] = {size: size for size in sizes}
    if any(run.working_set_size == "auto" for run in runs):
        places["auto"] = 3 * max(sizes, default=1)
    for label, colour, own in _series(runs):
        line = sorted((run.working_set_size, run.seconds) for run in own if run.working_set_size != "auto")
        ax.plot([size for size, _ in line], [seconds for _, seconds in line], color=colour, label=label)
        for run in own:
            ax.plot(places[run.working_set_size], run.seconds, "o" if run.converged else "x", color=colour)
    if any(run.model is not None and not run.converged for run in runs):
        ax.plot([], [], "x", color="grey", label="not converged")
    ax.set_xscale("log")
    ax.set_xticks(list(places.values()), [str(size) for size in places])
    ax.set_xticks([], minor=True)
    plain_ticks(ax.yaxis)
    return _with_legend(ax)


def _series(runs: Sequence[Run]) -> Iterator[tuple[str, str, list[Run]]]:
    """The label, colour and runs of each solver and thread count that left a model."""
    groups: dict[tuple[str, int], list[Run]] = {}
    for run in runs:
        if run.model is not None:
            groups.setdefault((run.solver, run.threads), []).append(run)
    one_count = len({threads for _, threads in groups}) == 1
    for number, ((solver, threads), own) in enumerate(groups.items()):
        yield solver if one_count else f"{solver}, n_jobs={threads}", f"C{number}", own


def _axes(ax: Any, x: str, y: str, title: str) -> Any:
    ax = new_axes(5.5, 3.8) if ax is None else ax
    ax.set(xlabel=x, ylabel=y, title=title, yscale="log")
    ax.grid(alpha=0.3)
    return ax


def _with_legend(ax: Any) -> Any:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")
    return ax
