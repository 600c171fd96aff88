"""What an inner solver receives, returns and declares, and the chores done on its answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastsvm.qp import _box
from fastsvm.qp.arrays import Matrix, Precision, Vector, group_edges


def _never() -> bool:
    return False


@dataclass(frozen=True, slots=True)
class Subproblem:
    """Lower ½ sᵀ·matrix·s − fᵀs over steps s that keep low ≤ beta + s ≤ high and each group's sum.

    All arrays are read-only and contiguous. The vectors are float64.

    Attributes
    ----------
    matrix
        The symmetric block of K + D, float32 or float64. It is often singular.
    f
        The negative gradient at `beta`.
    beta, low, high
        A feasible point and its bounds, which may be infinite.
    split
        0 for one group. Otherwise the first `split` variables are one group and the rest another; only
        solvers that declare `two_groups` see that.
    hard
        Whether an earlier block of this fit came back with `SolverResult.hard`.
    threads
        How many threads the solver may use. BLAS runs on one outside `fastsvm.runtime.threaded_blas(threads)`.
    stop
        Returns True once the fit is to end. A long solve polls it and then returns what it has.
    diagonal
        The part of the matrix's diagonal that is D's, or None. Without it the block may be of low rank.
    """

    matrix: Matrix
    f: Vector
    beta: Vector
    low: Vector
    high: Vector
    split: int = 0
    hard: bool = False
    threads: int = 1
    stop: Callable[[], bool] = _never
    diagonal: Vector | None = None

    def __post_init__(self) -> None:
        """Compiled solvers trust these sizes."""
        size = len(self.beta)
        for name in ("f", "beta", "low", "high", *(() if self.diagonal is None else ("diagonal",))):
            vector = getattr(self, name)
            if not (isinstance(vector, np.ndarray) and vector.shape == (size,) and vector.dtype == np.float64):
                raise ValueError(f"{name} must be a float64 array with an entry for each of the {size} variables")
        matrix = self.matrix
        if not (isinstance(matrix, np.ndarray) and matrix.shape == (size, size) and matrix.dtype.char in "fd"):
            raise ValueError(f"matrix must be a float32 or float64 array of {size} × {size}")
        if not 0 <= self.split < size:
            raise ValueError(f"split must be at least 0 and less than the {size} variables, not {self.split}")

    @property
    def groups(self) -> tuple[slice, ...]:
        """The runs of variables whose sums are fixed."""
        size = len(self.beta)
        return (slice(0, self.split), slice(self.split, size)) if self.split else (slice(0, size),)

    def gap(self, beta: Vector | None = None, f: Vector | None = None) -> float:
        """The KKT gap at `beta` (default: the start). Pass the negative gradient `f` there if it is known."""
        if beta is None:
            beta, f = self.beta, self.f
        elif f is None:
            f = self.moved_to(beta).f
        return float(_box.survey(f, beta, self.low, self.high, group_edges(self.split, len(beta)))[0].max())

    def moved_to(self, beta: Vector) -> "Subproblem":
        """The same block, starting from `beta`."""
        return replace(self, beta=beta, f=self.f - self._times(beta - self.beta))

    def objective(self, beta: Vector) -> float:
        """How the objective changes between the start and `beta`; progress is negative."""
        step = beta - self.beta
        return float(step @ (0.5 * self._times(step) - self._slopes(step)))

    def follows_rounding(self, beta: Vector) -> bool:
        """Whether the step to `beta` is so long that rounding in the matrix could account for all that it gains.

        Rounding gives a singular matrix eigenvalues of either sign, of about ε·√size times its diagonal. A solver that
        follows the negative ones ends in a far corner of the box, with a worthless model.
        """
        step = beta - self.beta
        rounding = float(np.finfo(self.matrix.dtype).eps) * len(step) ** 0.5
        doubt = rounding * float(np.vdot(step * step, np.abs(self.matrix.diagonal())))
        return bool(doubt > 1e-3 * np.vdot(step, self._slopes(step)) and doubt > abs(self.objective(beta)))

    def _slopes(self, step: Vector) -> Vector:
        """f less a level for each group. A step sums to 0 only up to rounding, which a large level would magnify."""
        return np.concatenate([self.f[g] - self.f[g][np.abs(step[g]).argmax()] for g in self.groups])

    def _times(self, step: Vector) -> Vector:
        return np.einsum("ij,j->i", self.matrix, step)  # unlike @, it makes no float64 copy of a float32 matrix


@dataclass(frozen=True, slots=True)
class SolverResult:
    """A solver's answer, where it has more to say than the new `beta`.

    `hard` says that the solver used up its iterations far from `tol`. The loop then moves to float64 blocks
    and larger working sets, and gives up if that keeps happening without progress.
    """

    beta: Vector
    iterations: int = 0
    hard: bool = False


@dataclass(frozen=True, slots=True)
class SolverTraits:
    """What a solver supports and prefers, declared in its attribute `traits`. A plain function gets these defaults.

    Attributes
    ----------
    working_set_size
        The block size at which `working_set_size="auto"` starts.
    max_working_set_size
        How far "auto" may grow the blocks when many variables are free; twice as far on a hard problem or
        with a costly kernel. None keeps the size fixed.
    precision
        The block's type. A solver that prefers float32 must also take float64.
    two_groups
        Whether it takes blocks with two equality constraints. Otherwise it sees one group at a time.
    indefinite
        Whether it copes with a matrix that has negative eigenvalues, as the sigmoid kernel's does.
    boxes
        Whether it takes variables with two finite bounds. Only the squared hinge loss has none.
    copies
        The peak memory of its own work, in float64 copies of the block.
    """

    working_set_size: int = 128
    max_working_set_size: int | None = None
    precision: Precision = np.float64
    two_groups: bool = False
    indefinite: bool = True
    boxes: bool = True
    copies: float = 0


Solver = Callable[[Subproblem, float], Any]
_DEFAULT_TRAITS = SolverTraits()
HARMLESS = 0.01  # the share of tol by which snapping a value onto a bound may move a gradient, unchecked


class SolverError(RuntimeError):
    """A solver broke the contract."""


def traits_of(solver: Solver) -> SolverTraits:
    """The `traits` that a solver declares, or the defaults."""
    return getattr(solver, "traits", _DEFAULT_TRAITS)


def run_solver(solver: Solver, name: str, sub: Subproblem, tol: float) -> SolverResult:
    """Call a solver and return its answer exactly feasible, or raise a SolverError that names it.

    Values within rounding or interior-point distance of a bound are put on it, and each sum is restored.
    """
    answer = solver(sub, tol)
    try:
        beta = np.array(getattr(answer, "beta", answer), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise SolverError(f"solver {name!r} returned a {type(answer).__name__}, not an array of numbers") from error
    if beta.shape != sub.beta.shape:
        found = "None" if answer is None else f"shape {beta.shape}"
        raise SolverError(f"solver {name!r} returned {found} for a block of {len(sub.beta)} variables")
    for g in sub.groups:
        if fault := _box.fault(beta[g], sub.beta[g], sub.low[g], sub.high[g]):
            raise SolverError(f"solver {name!r} returned {fault}")
    beta, iterations = _tidied(sub, beta, tol), int(getattr(answer, "iterations", 0))
    if sub.matrix.dtype == np.float64 and sub.follows_rounding(beta):
        return SolverResult(sub.beta.copy(), iterations, hard=True)
    return SolverResult(beta, iterations, bool(getattr(answer, "hard", False)))


def _tidied(sub: Subproblem, answer: Vector, tol: float) -> Vector:
    beta, snapped, left = _snap(sub, answer, HARMLESS * tol)
    interior = left > 0 and snapped + left > len(beta) / 100
    if not (snapped or interior) or (gap := sub.gap(beta)) <= tol:
        return beta
    if snapped:  # where scales differ widely, a tiny move off a bound can be the whole step
        plain = _snap(sub, answer, 0.0)[0]
        if sub.objective(plain) < min(0.0, 2 * sub.objective(beta)):
            return plain
    bolder = _snap(sub, beta, np.inf)[0] if interior else beta
    return bolder if interior and sub.gap(bolder) < gap else beta


def _snap(sub: Subproblem, beta: Vector, allowed: float) -> tuple[Vector, int, int]:
    """A snapped copy of `beta`; how many values moved by more than rounding; and how many are still near a bound."""
    beta, diagonal = beta.copy(), sub.matrix.diagonal().astype(np.float64)
    return beta, *_box.snap(beta, sub.beta, sub.low, sub.high, diagonal, allowed, group_edges(sub.split, len(beta)))
