"""Each kind of SVM as the general problem, and its solution as a model Σ coefᵢ·K(xᵢ, x) + intercept.

A formulation takes a kernel matrix, targets y (±1 for a classifier) and positive weights, one per row. It knows nothing
of estimators, so it serves a class pair or a fold as well as a whole data set.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsvm.decomposition import Solution
from fastsvm.kernels import KernelMatrix
from fastsvm.qp import Problem
from fastsvm.qp.arrays import Vector
from fastsvm.qp.batch import Batch


class Formulation(ABC):
    """The way from data to a problem, and from its solution to a model."""

    @abstractmethod
    def problem(self, kernel: KernelMatrix, y: Vector, weight: Vector) -> Problem:
        """The dual problem."""

    def start(self, problem: Problem | Batch, coef: Vector, growth: float = 1.0) -> Vector:
        """A start, not always feasible, from the coefficients of a model whose C was `growth` times smaller.

        Variables at a bound tend to stay there, so all grow with it. If none is at a bound, C did not matter.
        """
        if growth == 1:
            return coef
        grown = _snapped(problem, growth * coef)
        return grown if grown[(grown == problem.low) | (grown == problem.high)].any() else coef

    def tolerance(self, totals: Any, tol: float) -> Any:
        """The gap to solve to, at most `tol`, given the groups' totals."""
        return tol

    def model(self, problem: Problem, solution: Solution, tol: float) -> tuple[Vector, float]:
        """Each row's coefficient, and the intercept."""
        return solution.beta, solution.offsets[0]


class Separating(Formulation):
    """A classifier's formulation. Its methods take numbers, or arrays with an entry for each problem of a batch.

    Apart from the totals, each variable's terms depend on its own row alone. With two groups the positive rows are
    the first.
    """

    def totals(self, positive: Any, negative: Any) -> Sequence[Any]:
        """Each group's sum, given the weights of the two classes."""
        return (0 * positive,)

    def scaling(self, offsets: Any) -> tuple[Any, Any]:
        """What divides β to give the coefficients, and the intercept."""
        return 1.0, offsets[0]

    def model(self, problem: Problem, solution: Solution, tol: float) -> tuple[Vector, float]:
        margin, intercept = self.scaling(solution.offsets)
        return solution.beta / margin, intercept


def _signed_box(y: Vector, size: Vector | float) -> tuple[Vector, Vector]:
    """The bounds on β = yα that 0 ≤ α ≤ size sets."""
    positive = y > 0
    return np.where(positive, 0.0, -size), np.where(positive, size, 0.0)


def _snapped(problem: Problem | Batch, beta: Vector) -> Vector:
    """Put back on its bound what rounding took off it, which would count as free."""
    for bound in (problem.low, problem.high):
        beta = np.where(np.abs(beta - bound) <= 1e-12 * np.abs(beta), bound, beta)
    return beta


def _scaled_to_totals(problem: Problem | Batch, beta: Vector) -> Vector:
    groups = np.zeros(len(beta), np.intp) if problem.groups is None else problem.groups
    found = np.bincount(groups, beta)
    return _snapped(problem, beta * np.divide(problem.totals, found, out=np.ones(len(found)), where=found != 0)[groups])


@dataclass(frozen=True)
class Hinge(Separating):
    """The loss Cᵢξᵢ with Cᵢ = C × weightᵢ, which gives 0 ≤ α ≤ Cᵢ and Σyα = 0."""

    C: float

    def problem(self, kernel: KernelMatrix, y: Vector, weight: Vector) -> Problem:
        return Problem(kernel, y, *_signed_box(y, self.C * weight))


@dataclass(frozen=True)
class SquaredHinge(Separating):
    """The loss Cᵢξᵢ², which is a hard margin on K + diag(1/(2Cᵢ))."""

    C: float

    def problem(self, kernel: KernelMatrix, y: Vector, weight: Vector) -> Problem:
        return Problem(kernel, y, *_signed_box(y, np.inf), diagonal=0.5 / (self.C * weight))


@dataclass(frozen=True)
class _Homogeneous(Formulation):
    """A problem with p = 0, whose variables and gap are both in proportion to the total that ν sets."""

    nu: float

    def start(self, problem: Problem | Batch, coef: Vector, growth: float = 1.0) -> Vector:
        return _scaled_to_totals(problem, coef)

    def tolerance(self, totals: Any, tol: float) -> Any:
        return tol * np.minimum(1.0, totals[0])  # or with a tiny ν any feasible point would pass


@dataclass(frozen=True)
class NuHinge(_Homogeneous, Separating):
    """0 ≤ α ≤ weight, and each class's α sums to ν × total weight / 2. A fold too small for ν gets its largest."""

    def problem(self, kernel: KernelMatrix, y: Vector, weight: Vector) -> Problem:
        negative = y < 0
        totals = self.totals(weight[~negative].sum(), weight[negative].sum())
        return Problem(kernel, 0.0, *_signed_box(y, weight), totals, groups=negative)

    def totals(self, positive: Any, negative: Any) -> Sequence[Any]:
        half = np.minimum(self.nu * (positive + negative) / 2, np.minimum(positive, negative))
        return half, -half

    def scaling(self, offsets: Any) -> tuple[Any, Any]:
        # On the two margins Kβ is −upper and −lower; shift and scale those to +1 and −1.
        upper, lower = offsets
        margin = abs(lower - upper) / 2  # an indefinite kernel can cross the margins, which must not flip the classes
        # Where the classes' reduced hulls meet, they leave no margin to scale by.
        margin = np.where(margin <= 1e-12 * abs(lower + upper), 1.0, margin)
        return margin, (upper + lower) / 2 / margin


@dataclass(frozen=True)
class OneClass(_Homogeneous):
    """0 ≤ α ≤ weight and Σα = ν × total weight."""

    def problem(self, kernel: KernelMatrix, y: Vector, weight: Vector) -> Problem:
        return Problem(kernel, 0.0, 0.0, weight, self.nu * weight.sum())

    def model(self, problem: Problem, solution: Solution, tol: float) -> tuple[Vector, float]:
        # Rows on the margin scatter within tol of it. Of the intercepts that tol allows, take one that has them all
        # inside, by more than rounding. Then only rows at their bound, at most ν of the weight, are outliers.
        offset = solution.offsets[0]
        outermost = min(solution.f[solution.beta < problem.high].max(initial=offset), offset + tol)
        return solution.beta, outermost + min(1e-6 * abs(outermost), 0.01 * tol)


class _Tube(Formulation):
    """Regression has two variables per row: first all that pull the model up, then all that pull it down."""

    @staticmethod
    def _layout(cost: Vector) -> tuple[Vector, Vector, np.ndarray]:
        zeros, rows = np.zeros(len(cost)), np.arange(len(cost))
        return np.concatenate([zeros, -cost]), np.concatenate([cost, zeros]), np.concatenate([rows, rows])

    def start(self, problem: Problem | Batch, coef: Vector, growth: float = 1.0) -> Vector:
        return super().start(problem, np.concatenate([np.maximum(coef, 0), np.minimum(coef, 0)]), growth)

    def model(self, problem: Problem, solution: Solution, tol: float) -> tuple[Vector, float]:
        up, down = solution.beta.reshape(2, -1)
        return up + down, sum(solution.offsets) / len(solution.offsets)


@dataclass(frozen=True)
class EpsilonTube(_Tube):
    """Errors beyond ε cost C × weight each."""

    C: float
    epsilon: float

    def problem(self, kernel: KernelMatrix, y: Vector, weight: Vector) -> Problem:
        low, high, rows = self._layout(self.C * weight)
        return Problem(kernel, np.concatenate([y - self.epsilon, y + self.epsilon]), low, high, rows=rows)


@dataclass(frozen=True)
class NuTube(_Tube):
    """Each side's variables sum to ±C × ν × total weight / 2. The two offsets are then the intercept ± ε."""

    C: float
    nu: float

    def problem(self, kernel: KernelMatrix, y: Vector, weight: Vector) -> Problem:
        low, high, rows = self._layout(self.C * weight)
        half = self.C * self.nu * weight.sum() / 2
        return Problem(kernel, y[rows], low, high, (half, -half), groups=np.repeat([0, 1], len(y)), rows=rows)

    def start(self, problem: Problem | Batch, coef: Vector, growth: float = 1.0) -> Vector:
        return _scaled_to_totals(problem, super().start(problem, coef))
