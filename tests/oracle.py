"""Slow, plain float64 twins that judge a fitted estimator from its public attributes. Nothing here uses fastsvm."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

ROOM = 1e-9  # relative slack in the constraints


def dense(matrix):
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def kernel_values(A, B, kernel="rbf", gamma=1.0, degree=3, coef0=0.0):
    """K(A, B), for `gamma` as one number or one per feature."""
    A, B = dense(A), dense(B)
    gamma = np.broadcast_to(np.asarray(gamma, dtype=np.float64), A.shape[1])
    if kernel == "rbf":
        return np.exp(-cdist(A, B, "sqeuclidean", w=gamma))
    if kernel == "laplacian":
        return np.exp(-cdist(A, B, "cityblock", w=gamma))
    if kernel == "poly":
        return ((A * gamma) @ B.T + coef0) ** degree
    if kernel == "sigmoid":
        return np.tanh((A * gamma) @ B.T + coef0)
    products = A @ B.T
    if kernel == "tanimoto":
        union = (A * A).sum(axis=1)[:, None] + (B * B).sum(axis=1) - products
        return np.divide(products, union, out=np.ones_like(products), where=union > 0)
    assert kernel == "linear", kernel
    return products


def resolved_gamma(gamma, X, sample_weight=None):
    if not isinstance(gamma, str):
        return gamma
    X = dense(X)
    if gamma == "auto":
        return 1 / X.shape[1]
    mean = np.average(X.mean(axis=1), weights=sample_weight)
    variance = np.average(((X - mean) ** 2).mean(axis=1), weights=sample_weight)
    return 1 / (X.shape[1] * variance) if variance > 0 else 1.0


def training_kernel(model, X, sample_weight=None):
    """The kernel matrix that an estimator's parameters stand for."""
    if callable(model.kernel):
        return dense(model.kernel(X, X))
    if model.kernel == "precomputed":
        return dense(X)
    return kernel_values(X, X, model.kernel, resolved_gamma(model.gamma, X, sample_weight), model.degree, model.coef0)


def group_gap(f, beta, low, high, total):
    """One group's KKT gap, widened to reach 0 since `f` has the intercept taken off. Infinite if infeasible."""
    inside = np.all(beta <= high * (1 + ROOM)) and np.all(beta >= low * (1 + ROOM))
    if not inside or abs(beta.sum() - total) > ROOM * np.abs(beta).sum():
        return np.inf
    return f[beta < high * (1 - ROOM)].max(initial=0) - f[beta > low * (1 - ROOM)].min(initial=0)


def all_coefficients(model, rows):
    coef = np.zeros((model.dual_coef_.shape[0], rows))
    coef[:, model.support_] = dense(model.dual_coef_)
    return coef


def objective(model, X, y):
    """The dual objective of a two-class SVC with the hinge loss, from us or from scikit-learn."""
    beta = all_coefficients(model, len(y))[0]
    return 0.5 * beta @ training_kernel(model, X) @ beta - np.abs(beta).sum()


def kkt_gap(model, X, y=None, sample_weight=None):
    """The worst KKT violation of any of the five estimators, the intercept included. Infinite if infeasible."""
    K = training_kernel(model, X, sample_weight)
    weight = np.ones(len(K)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    coef, kind = all_coefficients(model, len(K)), type(model).__name__
    if not (np.isfinite(coef).all() and np.isfinite(model.intercept_).all()):
        return np.inf
    if kind in ("SVC", "NuSVC"):
        return max(_pair_gaps(model, K, np.asarray(y), weight, coef))
    beta, outputs = coef[0], K @ coef[0] + model.intercept_[0]
    if kind == "OneClassSVM":
        return group_gap(-outputs, beta, 0, weight, model.nu * weight.sum())
    if kind == "SVR":
        return _tube_gap(y - outputs, beta, model.C * weight, model.epsilon)
    return _nu_tube_gap(y - outputs, beta, model.C * weight, model.C * model.nu * weight.sum())


def _tube_gap(residual, beta, cost, epsilon):
    f = np.r_[residual - epsilon, residual + epsilon]
    return group_gap(
        f, np.r_[np.maximum(beta, 0), np.minimum(beta, 0)], np.r_[0 * cost, -cost], np.r_[cost, 0 * cost], 0
    )


def _nu_tube_gap(residual, beta, cost, budget):
    """The model does not state its ε, so take the best. Coefficients that leave budget unspent need ε = 0."""
    spent = np.abs(beta).sum()
    if spent > budget * (1 + ROOM):
        return np.inf
    if spent < budget * (1 - ROOM):
        return _tube_gap(residual, beta, cost, 0) / 2  # a row that uses both sides ties two groups' gaps together
    sides = [(sign * residual, np.maximum(sign * beta, 0)) for sign in (1, -1)]
    ends = [(f[alpha < cost * (1 - ROOM)].max(initial=-np.inf), f[alpha > 0].min()) for f, alpha in sides]
    if _tube_gap(residual, beta, cost, 0) == np.inf:
        return np.inf
    (top_up, bottom_up), (top_down, bottom_down) = ends
    # Within each side the usual gap; across them, both must agree on ε, or the intercept is off.
    return max(0, top_up - bottom_up, top_down - bottom_down, (top_up - bottom_down) / 2, (top_down - bottom_up) / 2)


def _pair_gaps(model, K, y, weight, coef):
    classes, label = np.unique(y, return_inverse=True)
    totals = np.bincount(label, weight)
    if model.class_weight == "balanced":
        factors = [totals.sum() / np.count_nonzero(totals) / total if total else 0 for total in totals]
    else:
        factors = [(model.class_weight or {}).get(name, 1) for name in classes]
    weight = weight * np.array(factors)[label]
    for intercept, (a, b) in zip(model.intercept_, combinations(range(len(classes)), 2), strict=True):
        rows = np.flatnonzero(((label == a) | (label == b)) & (weight > 0))
        if len(set(label[rows])) < 2:
            continue
        beta = np.where(label[rows] == a, coef[b - 1, rows], coef[a, rows])
        positive = label[rows] == (b if len(classes) == 2 else a)
        f, size = np.where(positive, 1, -1) - K[np.ix_(rows, rows)] @ beta - intercept, weight[rows]
        if type(model).__name__ == "NuSVC":  # tol applies before the margin is scaled to 1
            half = model.nu * size.sum() / 2
            scale = 2 * half / np.abs(beta).sum()
            yield group_gap(scale * f[positive], scale * beta[positive], 0, size[positive], half)
            yield group_gap(scale * f[~positive], scale * beta[~positive], -size[~positive], 0, -half)
            continue
        cost = model.C * size
        if getattr(model, "loss", "hinge") == "squared_hinge":
            f, cost = f - beta / (2 * cost), np.inf
        yield group_gap(f, beta, np.where(positive, 0, -cost), np.where(positive, cost, 0), 0)


def outputs(model, X):
    """The real-valued outputs of any estimator."""
    return getattr(model, "decision_function", model.predict)(X)


def sample(estimator, rows=120, features=5, classes=2, seed=0):
    """Noisy data that suits an estimator or its class: labels for a classifier, and real targets otherwise."""
    random = np.random.default_rng(seed)
    name = getattr(estimator, "__name__", type(estimator).__name__)
    X = random.normal(size=(rows, features))
    signal = X[:, 0] + np.sin(2 * X[:, -1]) + 0.4 * random.normal(size=rows)
    return X, signal.argsort().argsort() * classes // rows if name.endswith("SVC") else signal
