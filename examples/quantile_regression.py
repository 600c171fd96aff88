"""Kernel quantile regression, a formulation that fastsvm does not ship, on `Problem` and `solve`.

The pinball loss costs Cτ per unit that a target lies above the curve, and C(1 − τ) per unit below. Its dual is

    minimise ½ βᵀKβ − yᵀβ    with  C(τ − 1) ≤ β ≤ Cτ  and  Σβ = 0,

and the curve is Kβ + b, where b is the multiplier of the equality. A share τ of the targets lies below it.
"""

import numpy as np

from fastsvm import KernelMatrix, Problem, Solution, solve


def fit_quantile(kernel: KernelMatrix, y: np.ndarray, tau: float, C: float = 1.0) -> Solution:
    """Solve the dual for the quantile `tau`."""
    return solve(Problem(kernel, p=y, low=C * (tau - 1), high=C * tau))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, 6000)
    y = np.sin(x) + (0.1 + x / 10) * random.normal(size=len(x))
    train, test = np.arange(4000), np.arange(4000, len(x))
    kernel = KernelMatrix(x[:, None], gamma=0.5)  # of all rows, so that it also serves for prediction

    for tau in (0.1, 0.5, 0.9):
        solution = fit_quantile(kernel.subset(train), y[train], tau)
        curve = kernel.apply(test, train, solution.beta) + solution.offsets[0]
        print(f"quantile {tau}: {np.mean(y[test] < curve):.3f} of the new targets lie below the curve")
