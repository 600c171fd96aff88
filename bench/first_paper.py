"""The experiments of Eitrich and Lang's paper on serial and parallel training, on Adult.

Five ways to evaluate the kernel; GVPM's work against the working-set size, and the divisions saved; and threads.
A working set of all 30,000 rows takes 3.6 GB.
"""

from importlib import import_module
from tempfile import TemporaryDirectory
from timeit import repeat
from typing import Any

import numpy as np
import pyximport

from bench.data import Data
from bench.page import Page, digits, figure, logarithmic, options, seconds, source, table
from fastsvm import SVC, KernelMatrix, compare_solvers
from fastsvm.lab import Run
from fastsvm.runtime import thread_count

_SIZES = (50, 200, 1000, 3000, 10_000, 30_000)
_COLUMNS = 1000
# Table III: steps, kernel values and seconds by working-set size.
_PUBLISHED = {50: (5831, 8.7e9, 1869), 1000: (238, 7.1e9, 1508), 10_000: (16, 4.8e9, 1108), 30_000: (1, 0.9e9, 268)}
_PUBLISHED_PRESCALED = 1122  # Table II's seconds
_PUBLISHED_SPEED_UP = (7, 5.5)  # Table IV's best


def _compiled_ways() -> Any:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        hooks = pyximport.install(build_dir=folder, language_level=3)
        try:
            return import_module("bench._five_ways")
        finally:
            pyximport.uninstall(*hooks)


def five_ways(page: Page, data: Data) -> None:
    """Time the same row sums of K in each way, on one thread. Scaling the data is part of the time."""
    ways, X = _compiled_ways(), np.ascontiguousarray(data.X)
    columns, features = min(_COLUMNS, len(X)), X.shape[1]
    one, many = np.full(features, float(features)), features * np.linspace(0.5, 1.5, features)  # 2σ²

    def loop(way: int, widths: Any) -> Any:
        out, rows = np.empty(len(X)), X / np.sqrt(widths) if way == ways.Way.PRESCALED else X
        ways.row_sums(way, rows, columns, 1 / widths if way == ways.Way.ONE_MULTIPLICATION else widths, out)
        return out

    def tiles(dtype: Any, widths: Any) -> Any:
        kernel = KernelMatrix(X, gamma=1 / widths[0] if widths is one else 1 / widths, n_jobs=1)
        return kernel.apply(None, np.arange(columns), np.ones(columns), dtype)

    entries: list[tuple[str, int | None, Any, Any, Any]] = [
        ("One width: one division", 1529, loop, ways.Way.ONE_DIVISION, one),
        ("One width: one multiplication", 1453, loop, ways.Way.ONE_MULTIPLICATION, one),
        ("Many widths: a division per feature", 2412, loop, ways.Way.DIVISION_PER_FEATURE, many),
        ("One width: pre-scaled", _PUBLISHED_PRESCALED, loop, ways.Way.PRESCALED, one),
        ("Many widths: pre-scaled", _PUBLISHED_PRESCALED, loop, ways.Way.PRESCALED, many),
        ("fastsvm in float64, one width", None, tiles, np.float64, one),
        ("fastsvm in float64, many widths", None, tiles, np.float64, many),
        ("fastsvm in float32, many widths", None, tiles, np.float32, many),
    ]

    def measure(function: Any, how: Any, widths: Any) -> float:
        np.testing.assert_allclose(function(how, widths), tiles(np.float64, widths), rtol=1e-3)
        return 1e9 * min(repeat(lambda: function(how, widths), number=1, repeat=3)) / (len(X) * columns)

    names, times = [entry[0] for entry in entries], np.array([measure(*entry[2:]) for entry in entries])
    here, paper = times / times[3], np.array([entry[1] or np.nan for entry in entries]) / _PUBLISHED_PRESCALED
    rows = [
        (name, digits(time), f"{ours:.2f}", *((f"{old:,}", f"{theirs:.2f}") if old else ("", "")))
        for (name, old, *_), time, ours, theirs in zip(entries, times, here, paper, strict=True)
    ]
    chart, (ax,) = figure(("time, relative to the pre-scaled loop", ""))
    chart.set_figwidth(7)
    ax.barh(np.arange(len(names)) - 0.2, here, 0.4, label="here")
    ax.barh(np.arange(len(names)) + 0.2, paper, 0.4, label="paper", color="grey")
    ax.set_yticks(range(len(names)), names)
    ax.invert_yaxis()
    ax.legend()
    header = "Way", "ns per value", "Relative", "Paper: seconds", "Paper: relative"
    page.write("five-ways", table(header, rows), chart=chart)


def working_sets(page: Page, data: Data, model: SVC) -> None:
    """GVPM at each size, without shrinking as in the paper, and with it."""
    count, features = data.X.shape
    sizes = [size for size in _SIZES if size < count] + [count]

    def runs(shrinking: bool, sizes: list[int]) -> list[Run]:
        entrant = SVC(**model.get_params() | {"shrinking": shrinking})
        return list(compare_solvers(entrant, data.X, data.y, solvers="gvpm", working_set_sizes=sizes, max_time=None))

    plain = runs(False, sizes)
    shrunk = [*runs(True, sizes[:-1]), plain[-1]]  # with all rows in one block there is nothing to shrink

    def cells(run: Run) -> tuple[str, ...]:
        counts = ("", "") if run.model is None else (f"{run.steps:,}", digits((run.kernel_evaluations or 0) / 1e9))
        return *counts, seconds(run)

    rows, divisions = [], []
    for size, without, shrinking in zip(sizes, plain, shrunk, strict=True):
        steps, values, time = _PUBLISHED.get(size, (0, 0, 0))
        published = (f"{steps:,}", f"{values / 1e9:g}", f"{time:,}") if steps else ("", "", "")
        rows.append(
            (f"{size:,}", *map(" / ".join, (cells(without), cells(shrinking))), " / ".join(published).strip(" /"))
        )
        if without.steps and without.kernel_evaluations:
            saved = without.steps * size / features, without.kernel_evaluations / (count * features)
            divisions.append((f"{size:,}", *map(digits, saved), digits(steps * size / features) if steps else ""))

    chart, axes = figure(
        *(("working-set size", y) for y in ("steps", "billions of kernel values", "time ÷ time at 50"))
    )
    for label, series in (("without shrinking", plain), ("with shrinking", shrunk)):
        fitted = [run for run in series if run.model is not None]
        figures = np.array([(r.steps, (r.kernel_evaluations or 0) / 1e9, r.seconds / plain[0].seconds) for r in fitted])
        at, late = np.array([r.working_set_size for r in fitted]), np.array([not r.converged for r in fitted])
        for ax, values_there in zip(axes, figures.T, strict=True):
            ax.plot(at, values_there, "o-", label=label, markevery=list(~late))
            ax.plot(
                at[late], values_there[late], "kx", label="not converged" if late.any() and series is shrunk else None
            )
    paper = np.array(list(_PUBLISHED.values())) / (1, 1e9, _PUBLISHED[50][2])
    for ax, values_there in zip(axes, paper.T, strict=True):
        ax.plot(list(_PUBLISHED), values_there, "s--", color="grey", label="paper")
        logarithmic(ax, [50, 200, 1000, 5000, 30_000])
    axes[0].legend()
    header = "Working set", "Without shrinking", "With shrinking", "Paper"
    legend = "Each cell has steps / billions of kernel values / seconds."
    page.write("working-sets", legend, table(header, rows, text_columns=0), chart=chart)
    header = "Working set", "By the formula", "By the values computed", "The formula on the paper's steps"
    page.write("divisions", table(header, divisions, text_columns=0))


def threads(page: Page, data: Data, model: SVC) -> None:
    """The speed-up of the paper's method with a large working set, and of today's defaults."""
    most = thread_count(None)
    counts = sorted({*(2**power for power in range(most.bit_length())), most})
    settings: dict[str, dict[str, Any]] = {
        "GVPM, working set 5,000, no shrinking": {"solver": "gvpm", "working_set_size": 5000, "shrinking": False},
        "GVPM, defaults": {"solver": "gvpm"},
        "All defaults": {"solver": "auto"},
    }
    chart, (ax,) = figure(("threads", "speed-up"))
    rows = []
    for label, setting in settings.items():
        entrant = SVC(**model.get_params() | setting)
        repeats = 3 if entrant.working_set_size == "auto" else 1
        runs = compare_solvers(
            entrant, data.X, data.y, solvers=entrant.solver, n_jobs=counts, repeats=repeats, max_time=None
        )
        gains = [runs[0].seconds / run.seconds if run.converged and runs[0].converged else np.nan for run in runs]
        rows.append(
            (label, seconds(runs[0]), *("not converged" if np.isnan(gain) else f"{gain:.2f}×" for gain in gains[1:]))
        )
        ax.plot(counts, gains, "o-", label=label)
    ax.plot(*_PUBLISHED_SPEED_UP, "s", color="grey", label="the paper's best")
    ax.axline((1, 1), slope=1, color="grey", linestyle=":", label="ideal")
    ax.legend(fontsize="x-small")
    header = "Setting", "Seconds on 1 thread", *(f"Speed-up on {count}" for count in counts[1:])
    page.write("threads", table(header, rows), chart=chart)


def main() -> None:
    """Run the three experiments."""
    arguments = options("first_paper", __doc__, max_time=25).parse_args()
    page, data = Page("papers.md", arguments), source(arguments).load("adult")
    model = SVC(C=1, gamma=1 / data.X.shape[1], max_time=arguments.max_time)
    page.write("first-paper", page.conditions([data.origin]))
    five_ways(page, data)
    working_sets(page, data, model)
    threads(page, data, model)


if __name__ == "__main__":
    main()
