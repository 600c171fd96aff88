"""Eitrich and Lang's decomposition loop for a two-class SVM, from fastsvm's parts."""

import numpy as np

from fastsvm import KernelMatrix, Subproblem, get_solver, select_working_set


def train(X: np.ndarray, y: np.ndarray, C: float = 1.0, size: int = 256, tol: float = 1e-3) -> np.ndarray:
    """The signed coefficients β = yα, for labels y = ±1."""
    kernel, solver = KernelMatrix(X, "rbf", gamma="scale"), get_solver("gvpm")
    low, high = np.minimum(0.0, C * y), np.maximum(0.0, C * y)
    beta, f, keep = np.zeros(len(y)), y.astype(float), ()  # f = y − Kβ is the negative gradient
    while True:
        chosen, gap = select_working_set(f, beta, low, high, size, keep=keep)
        if gap <= tol:
            return beta
        sub = Subproblem(kernel.block(chosen, chosen), f[chosen], beta[chosen], low[chosen], high[chosen])
        new = solver(sub, max(tol / 2, gap / 10)).beta
        f -= kernel.apply(None, chosen, new - sub.beta)
        beta[chosen] = new
        keep = chosen[(sub.low < new) & (new < sub.high)][: size // 2]  # free variables stay for the next step


if __name__ == "__main__":
    labels = np.resize([1.0, -1.0], 3000)
    points = np.random.default_rng(0).normal(size=(3000, 5)) + labels[:, None] / 2
    print(f"{np.count_nonzero(train(points, labels))} support vectors")
