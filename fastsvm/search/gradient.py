"""A smooth held-out loss of a Gaussian SVM, and its gradient in log C and each log γₖ.

The held-out values are v = K_VS β + b. The coefficients at a bound, B, are proportional to C. The free ones, F, solve

    (K_FF + D) β_F + b = targets − K_FB β_B,    Σβ = 0.

With g = ∂loss/∂v, one solve with that system's matrix gives the adjoint (u, u₀) from the right side (K_FV g, Σg). Put
a = g on the held-out rows and a = −u on the free ones. Then, however many features there are,

    ∂loss/∂log γₖ = −γₖ Σᵢⱼ aᵢ βⱼ Kᵢⱼ (xᵢₖ − xⱼₖ)²
    ∂loss/∂log C  = Σ_B βⱼ ((Kᵀa)ⱼ − u₀) + uᵀD β_F.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit
from sklearn.base import is_classifier

from fastsvm.estimators.base import dense
from fastsvm.estimators.inputs import query_data
from fastsvm.estimators.probability import fit_sigmoid, sigmoid_targets
from fastsvm.estimators.weights import sample_weights
from fastsvm.kernels import Expansion, KernelMatrix
from fastsvm.kernels.data import as_rows, row_chunks
from fastsvm.qp.arrays import Vector
from fastsvm.search.folds import Rows

_RIDGE = 1e-8  # repeated rows make K_FF singular
_FAR = 1e4  # widths from the centre. Rounding drowns the derivative of a column that reaches so far, so it counts as 0


def loss_and_gradient(svm: Any, train: Rows, test: Rows) -> tuple[float, Vector]:
    """The mean loss of a fitted SVR or two-class SVC on `test`, and its gradient in (log C, log γ₁, log γ₂, ...)."""
    X = as_rows(query_data(svm, test.X)).astype(np.float64, copy=False)
    vectors, beta, gamma = as_rows(svm.support_vectors_), dense(svm.dual_coef_)[0], svm.kernel_.gamma
    if not len(beta):  # a constant, which no small change of the parameters moves
        return _loss(svm, np.full(X.shape[0], svm.intercept_[0]), test)[0], np.zeros(1 + X.shape[1])

    def product(rows: Any, columns: Any, weights: Vector) -> Vector:
        return np.asarray(Expansion(svm.kernel_, columns, weights[:, None], [0.0]).values(rows, svm.n_jobs)[:, 0])

    loss, g = _loss(svm, product(X, vectors, beta) + svm.intercept_[0], test)
    cost = svm.C * _weights(svm, train)[svm.support_]
    squared = getattr(svm, "loss", "") == "squared_hinge"
    free = squared | (np.abs(beta) < cost * (1 - 1e-9))
    diagonal = squared * 0.5 / cost[free]
    pull, u, u0 = product(vectors, X, g), np.empty(0), 0.0
    if free.any():
        matrix = KernelMatrix(vectors[free], gamma=gamma, n_jobs=svm.n_jobs).block(None, None)
        matrix.flat[:: len(matrix) + 1] += diagonal + _RIDGE
        factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        loose, unit = cho_solve(factor, np.column_stack([pull[free], np.ones(len(matrix))]), check_finite=False).T
        u0 = (loose.sum() - g.sum()) / unit.sum()
        u = loose - u0 * unit
        pull -= product(vectors, vectors[free], u)
    by_C = beta[~free] @ (pull[~free] - u0) + u @ (diagonal * beta[free])

    # (xᵢ − xⱼ)² = xᵢ² − 2xᵢxⱼ + xⱼ², so the double sum needs Kᵀa, Kβ and K(βxₖ): one pass with an output per feature.
    stack = sparse.vstack if sparse.issparse(X) else np.vstack
    rows, a = as_rows(stack([X, vectors[free]])), np.concatenate([g, -u])
    rows, vectors = _centred(rows, vectors)  # or the three terms could cancel each other's digits
    outputs = sparse.hstack([sparse.csr_array(beta[:, None]), sparse.csr_array(vectors).multiply(beta[:, None])])
    expansion = Expansion(svm.kernel_, vectors, outputs, np.zeros(outputs.shape[1]))
    squares = vectors.power(2) if sparse.issparse(vectors) else vectors**2
    spread, resolved = (beta * pull) @ squares, gamma * dense(squares.max(axis=0)).ravel() < _FAR**2
    for chunk in row_chunks(*rows.shape):
        sums, x = expansion.values(rows[chunk], svm.n_jobs), dense(rows[chunk])
        spread += a[chunk] @ (x * (x * sums[:, :1] - 2 * sums[:, 1:]))
    return loss, np.concatenate([[by_C], -gamma * np.where(resolved, spread, 0)])


def _centred(rows: Any, vectors: Any) -> list[Any]:
    """Both, less the mean of the vectors. Sparse columns that are mostly zero stay as they are."""
    centre = np.ravel(vectors.mean(axis=0))
    if not sparse.issparse(rows):
        return [rows - centre, vectors - centre]
    full = 2 * np.bincount(vectors.indices, minlength=len(centre)) > vectors.shape[0]
    shift = sparse.csr_array(centre[None] * full)
    return [as_rows(each - shift[np.zeros(each.shape[0], np.intp)]) for each in (rows, vectors)]


def _weights(svm: Any, rows: Rows) -> Vector:
    """Each row's sample weight times its class weight."""
    weight = sample_weights(rows.weight, len(rows.y))
    if is_classifier(svm):
        return weight * svm.class_weight_[(np.ravel(rows.y) == svm.classes_[1]).astype(np.intp)]
    return weight


def _loss(svm: Any, values: Vector, test: Rows) -> tuple[float, Vector]:
    """The loss, and its derivative in each value. Both kinds are negative log-likelihoods per row."""
    y, weight = np.ravel(test.y), _weights(svm, test)
    share = weight / weight.sum()
    if not is_classifier(svm):  # Gaussian errors of the most likely variance
        errors = values - y.astype(np.float64)
        variance = share @ errors**2 + 1e-300
        return float(np.log(variance) / 2), share * errors / variance
    # The logistic loss after Platt's sigmoid, so that the scale of the values does not matter. The sigmoid is at its
    # optimum, so its own change adds nothing to the gradient.
    positive, weight = y == svm.classes_[1], share * len(y)
    A, B = fit_sigmoid(values, positive, weight)
    z, target = A * values + B, sigmoid_targets(positive, weight)
    return float(share @ (np.logaddexp(0, z) - (1 - target) * z)), A * share * (target - expit(-z))
