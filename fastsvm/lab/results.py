"""What a comparison returns."""

from dataclasses import dataclass, field
from math import nan
from typing import Any, ClassVar

from fastsvm.decomposition.report import PHASES
from fastsvm.lab.table import Table


@dataclass(frozen=True)
class Run:
    """One fit of a comparison. A fit that left no model has NaN or None for its figures.

    Attributes
    ----------
    solver, working_set_size, threads
        The setting.
    status
        "converged" if `gap` is at most the model's `tol`. Otherwise "out of time", "stopped" (it stalled, or reached
        `max_iter`), "unsupported" (the solver's traits rule the problem out) or "failed" (it raised or crashed).
    message
        What went wrong, or "".
    seconds, phases
        The time of `fit`, and the report's split of it into select, block, solve, update and check.
    steps, inner_iterations, kernel_evaluations, support_vectors
        The fit's own counts.
    objective, gap
        From `certify`.
    trace
        (seconds, gap) after each step, as the loop saw the gap on its active variables. Empty for more than two
        classes, whose pairs run side by side.
    model
        The fitted estimator.
    """

    solver: str
    working_set_size: int | str
    threads: int
    status: str
    message: str = ""
    seconds: float = nan
    phases: dict[str, float] = field(default_factory=dict)
    steps: int | None = None
    inner_iterations: int | None = None
    kernel_evaluations: int | None = None
    support_vectors: int | None = None
    objective: float = nan
    gap: float = nan
    trace: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    model: Any = field(default=None, repr=False, compare=False)

    @property
    def converged(self) -> bool:
        """Whether the neutral check found a gap of at most `tol`."""
        return self.status == "converged"


class Comparison(Table[Run]):
    """The runs of `compare_solvers`, as a sequence that prints as a table. The plots need the extra `plot`."""

    _formats: ClassVar[dict[str, str]] = {
        "solver": "",
        "working_set_size": ">",
        "threads": "d",
        "status": "",
        **dict.fromkeys(["seconds", *PHASES], ".3f"),
        **dict.fromkeys(["steps", "inner_iterations"], ",d"),
        "kernel_evaluations": ".2e",
        "support_vectors": ",d",
        "objective": ".8g",
        "gap": ".1e",
    }

    def _row(self, record: Run) -> dict[str, Any]:
        values = vars(record) | dict.fromkeys(PHASES, nan) | record.phases
        return {name: values[name] for name in (*self._formats, "message")}

    @property
    def fastest(self) -> Run | None:
        """The fastest run that converged, if any did."""
        return min((run for run in self if run.converged), key=lambda run: run.seconds, default=None)

    def plot(self) -> Any:
        """A matplotlib figure with `plot_gap` and `plot_working_sets` side by side."""
        from fastsvm.lab import plots

        return plots.both(self)

    def plot_gap(self, ax: Any = None) -> Any:
        """Draw the gap against time for each solver's best run, and return the axes."""
        from fastsvm.lab import plots

        return plots.gap_against_time(self, ax)

    def plot_working_sets(self, ax: Any = None) -> Any:
        """Draw each solver's time against the working-set size, and return the axes."""
        from fastsvm.lab import plots

        return plots.time_against_size(self, ax)
