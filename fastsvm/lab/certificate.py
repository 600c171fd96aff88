"""One neutral check of a fitted model: its dual objective and KKT gap, recomputed from the data in float64.

It reads the parameters, `support_`, `dual_coef_` and `intercept_`, and nothing else. In signed coefficients β, every
model is optimal when f = p − (K + D)β − intercept is at most 0 wherever β can rise and at least 0 wherever it can fall.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastsvm.lab.reference import ReferenceKernel, dense
from fastsvm.qp.arrays import Indices, Matrix, Vector, on_host
from fastsvm.runtime import claim_threads

_KINDS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
Ends = tuple[float, float]  # the largest f that can rise, and the smallest that can fall


@dataclass(frozen=True, slots=True)
class Certificate:
    """What `certify` finds.

    Attributes
    ----------
    objective
        ½ βᵀ(K + D)β − pᵀβ, summed over the class pairs. Lower is better.
    gap
        The widest KKT gap of any pair, or the error in its intercept if that is larger. It is infinite if the
        coefficients break a constraint.
    """

    objective: float
    gap: float


def certify(
    model: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None, *, slack: float = 1e-9
) -> Certificate:
    """Judge a fitted model on the data that it was fitted to, without trusting anything that the fit reported.

    Parameters
    ----------
    model
        An `SVC`, `NuSVC`, `SVR`, `NuSVR` or `OneClassSVM` from fastsvm, or from a library with scikit-learn's
        attributes. Weights are read as fastsvm reads them: as repeat counts.
    X, y, sample_weight
        As given to `fit`.
    slack
        The relative rounding error allowed in the constraints. A model trained in float32 needs about 1e-5.
    """
    kind = next((cls.__name__ for cls in type(model).__mro__ if cls.__name__ in _KINDS), None)
    if kind is None:
        raise TypeError(f"model must be one of {', '.join(_KINDS)}, not {type(model).__name__}")
    check_is_fitted(model)
    X, y, sample_weight = on_host(X), on_host(y), on_host(sample_weight)
    size = X.shape[0] if hasattr(X, "shape") else len(X)
    if size != model.shape_fit_[0]:
        raise ValueError(f"X has {size} rows, but the model was fitted to {model.shape_fit_[0]}")
    targets = np.zeros(size) if kind == "OneClassSVM" else np.ravel(np.asarray(y))
    if len(targets) != size:
        raise ValueError(f"y must have one value for each of the {size} rows of X")
    weight = np.full(size, 1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    coef, intercepts = np.zeros((model.dual_coef_.shape[0], size)), np.ravel(model.intercept_).astype(np.float64)
    coef[:, np.asarray(model.support_, dtype=np.intp)] = dense(model.dual_coef_)
    if not (np.isfinite(coef).all() and np.isfinite(intercepts).all()):
        return Certificate(np.nan, np.inf)

    if kind.endswith("SVC"):
        problems = _class_pairs(model.class_weight, targets, weight, coef, intercepts)
    else:
        problems = iter([(np.arange(size), targets.astype(np.float64), weight, coef[0], intercepts[0])])
    objective = gap = 0.0
    judge = {"SVC": _hinge, "NuSVC": _nu_hinge, "SVR": _tube, "NuSVR": _nu_tube, "OneClassSVM": _one_class}[kind]
    with claim_threads(None) as threads:  # BLAS's own threads would spin on, and slow the next fit to be timed
        kernel = ReferenceKernel(model, X, weight, threads)
        for rows, target, cost, beta, intercept in problems:
            product = kernel.apply(rows, rows, beta)
            found = judge(model, _Answer(target, cost, beta, product, intercept, slack))
            objective += found.objective
            gap = max(gap, found.gap if np.isfinite(product).all() else np.inf)
    return Certificate(float(objective), float(gap))


def _class_pairs(
    class_weight: Any, y: Any, weight: Vector, coef: Matrix, intercepts: Vector
) -> Iterator[tuple[Indices, Vector, Vector, Any, float]]:
    """Each pair's rows, signs, weights, coefficients and intercept, from LIBSVM's layout."""
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) != len(coef) + 1:
        raise ValueError(f"y has {len(classes)} classes, but the model has {len(coef) + 1}")
    totals = np.bincount(labels, weight)
    if class_weight == "balanced":
        factors = totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
    else:
        factors = np.array([(class_weight or {}).get(name, 1.0) for name in classes])
    members = [np.flatnonzero(labels == number) for number in range(len(classes))]
    first_sign = -1.0 if len(classes) == 2 else 1.0
    for (a, b), intercept in zip(combinations(range(len(classes)), 2), intercepts, strict=True):
        rows = np.concatenate([members[a], members[b]])
        beta = np.concatenate([coef[b - 1, members[a]], coef[a, members[b]]])
        if beta.any() or min(totals[a] * factors[a], totals[b] * factors[b]) > 0:  # or there is nothing to fit
            signs = np.where(labels[rows] == a, first_sign, -first_sign)
            yield rows, signs, weight[rows] * factors[labels[rows]], beta, intercept


@dataclass(frozen=True, slots=True)
class _Answer:
    """One problem's targets and weights, and the model's coefficients β with Kβ and its intercept."""

    y: Vector
    weight: Vector
    beta: Vector
    product: Vector
    intercept: float
    slack: float

    @property
    def quadratic(self) -> float:
        return float(self.beta @ self.product) / 2

    @property
    def residual(self) -> Vector:
        return self.y - self.product - self.intercept

    def cost(self, C: float) -> Vector:
        return np.where(self.weight > 0, C, 0.0) * self.weight  # C may be infinite

    def ends(self, f: Vector, sign: Vector | float, alpha: Vector, cap: Vector, total: float) -> Ends:
        """The ends of a group with β = sign × α, 0 ≤ α ≤ cap and Σβ = total. Infinitely far apart if that fails."""
        stray = abs((sign * alpha).sum() - total) > self.slack * np.abs(alpha).sum()
        if stray or (alpha < 0).any() or (alpha > cap * (1 + self.slack)).any():
            return np.inf, -np.inf
        grows, shrinks = alpha < cap * (1 - self.slack), alpha > 0
        rises, falls = np.where(sign > 0, grows, shrinks), np.where(sign > 0, shrinks, grows)
        return f[rises].max(initial=-np.inf), f[falls].min(initial=np.inf)


def _gap(ends: Ends) -> float:
    """The gap, or how far 0 lies from the interval between the ends, which is the intercept's error."""
    return max(0.0, ends[0] - ends[1], min(ends), -max(ends))


def _mirrored_gap(upper: Ends, lower: Ends) -> float:
    """In a ν form the two groups' f rest at +r and −r, for an r that the problem leaves open."""
    intercept_error = max(min(upper) + min(lower), -max(upper) - max(lower)) / 2
    return max(0.0, upper[0] - upper[1], lower[0] - lower[1], intercept_error)


def _hinge(model: Any, answer: _Answer) -> Certificate:
    y, beta, f, cap = answer.y, answer.beta, answer.residual, answer.cost(model.C)
    objective = answer.quadratic - float(y @ beta)
    if getattr(model, "loss", "hinge") == "squared_hinge":  # a hard margin on K + diag(1/(2Cᵢ))
        own = np.divide(beta, 2 * cap, out=np.zeros(len(cap)), where=cap > 0)
        objective, f, cap = objective + float(beta @ own) / 2, f - own, np.where(cap > 0, np.inf, 0.0)
    return Certificate(objective, _gap(answer.ends(f, y, y * beta, cap, 0.0)))


def _nu_hinge(model: Any, answer: _Answer) -> Certificate:
    half = model.nu * answer.weight.sum() / 2
    if not answer.beta.any():
        return Certificate(0.0, np.inf)
    scale = 2 * half / np.abs(answer.beta).sum()  # `tol` applies before the margin is scaled to 1
    f, alpha = -scale * (answer.product + answer.intercept), scale * answer.y * answer.beta
    sides = [(sign, answer.y == sign) for sign in (1.0, -1.0)]
    ends = [answer.ends(f[side], sign, alpha[side], answer.weight[side], sign * half) for sign, side in sides]
    return Certificate(scale**2 * answer.quadratic, _mirrored_gap(*ends))


def _one_class(model: Any, answer: _Answer) -> Certificate:
    ends = answer.ends(answer.residual, 1.0, answer.beta, answer.weight, model.nu * answer.weight.sum())
    return Certificate(answer.quadratic, _gap(ends))


def _tube(model: Any, answer: _Answer, epsilon: float | None = None) -> Certificate:
    """Each row has a variable that pulls the model up and one that pulls it down."""
    epsilon = model.epsilon if epsilon is None else epsilon
    sign = np.repeat([1.0, -1.0], len(answer.y))
    f, alpha = np.tile(answer.residual, 2) - epsilon * sign, np.maximum(sign * np.tile(answer.beta, 2), 0)
    objective = answer.quadratic - float(answer.y @ answer.beta) + epsilon * alpha.sum()
    return Certificate(objective, _gap(answer.ends(f, sign, alpha, np.tile(answer.cost(model.C), 2), 0.0)))


def _nu_tube(model: Any, answer: _Answer) -> Certificate:
    half, without_tube = model.C * model.nu * answer.weight.sum() / 2, _tube(model, answer, 0.0)
    if np.abs(answer.beta).sum() < 2 * half * (1 - answer.slack):
        # The rest of the budget is on rows that pull both ways. That needs ε = 0, and joins two groups' gaps into one.
        return Certificate(without_tube.objective, without_tube.gap / 2)
    f, cap = answer.residual, answer.cost(model.C)
    ends = [answer.ends(f, sign, np.maximum(sign * answer.beta, 0), cap, sign * half) for sign in (1.0, -1.0)]
    return Certificate(without_tube.objective, _mirrored_gap(*ends))
