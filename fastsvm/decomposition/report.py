"""What a fit tells its caller, during and after."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastsvm.decomposition.carry import Carry
from fastsvm.qp.arrays import Vector

PHASES = ("select", "block", "solve", "update", "check")


class ConvergenceWarning(UserWarning):
    """`solve` stopped before the gap reached `tol`. The estimators raise scikit-learn's class of this name."""


@dataclass(frozen=True, slots=True)
class Progress:
    """The state after a step. `gap` is that of the `active` variables; the others are set aside for now."""

    steps: int
    gap: float
    seconds: float
    active: int
    kernel_evaluations: int


@dataclass(frozen=True)
class Report:
    """How a fit went.

    Attributes
    ----------
    converged
        Whether `gap` is at most `tol`.
    gap
        The KKT gap on the whole problem, in float64.
    objective
        ½ βᵀ(K + D)β − pᵀβ. It is good to about five digits, and to float64's precision with a `tol` of 1e-5 or less.
    steps
        Working sets solved.
    inner_iterations
        The solver's own iterations, as it counts them.
    kernel_evaluations
        Kernel values used, those read from the cache included.
    seconds
        Time by phase: "select" (choosing variables), "block" (their kernel matrix), "solve" (the inner solver),
        "update" (the gradient) and "check" (the float64 check).
    solver
        The inner solver's name.
    message
        Why the fit stopped short, and what might help. Empty if it converged.
    """

    converged: bool
    gap: float
    objective: float
    steps: int
    inner_iterations: int
    kernel_evaluations: int
    seconds: dict[str, float]
    solver: str
    message: str = ""

    @staticmethod
    def combine(reports: "Sequence[Report]") -> "Report":
        """One report for several problems: the worst gap and its message, and the sums of the rest."""
        worst = max(reports, key=lambda report: (not report.converged, report.gap))
        return Report(
            converged=worst.converged,
            gap=worst.gap,
            objective=sum(report.objective for report in reports),
            steps=sum(report.steps for report in reports),
            inner_iterations=sum(report.inner_iterations for report in reports),
            kernel_evaluations=sum(report.kernel_evaluations for report in reports),
            seconds={phase: sum(report.seconds[phase] for report in reports) for phase in worst.seconds},
            solver=worst.solver,
            message=worst.message,
        )


@dataclass(frozen=True, eq=False)
class Solution:
    """The result of `solve`.

    Attributes
    ----------
    beta
        The variables; always feasible.
    f
        p − (K + D)β. It is exact to float64 wherever it could affect the gap, and to float32 elsewhere.
    offsets
        Per group, the multiplier of its equality: the value of f on the free variables. With one group it is
        the intercept b of the model K·β + b.
    carry
        For `solve(..., carry=)`. None where there is little to save.
    """

    beta: Vector
    f: Vector
    offsets: Vector
    report: Report
    carry: Carry | None = None
