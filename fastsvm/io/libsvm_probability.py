"""The probability models that LIBSVM's text holds for regression and for one class, which scikit-learn lacks."""

import numpy as np

from fastsvm.io.libsvm_text import MARKS
from fastsvm.qp.arrays import Matrix, Vector


def noise_scale(residuals: Vector) -> float:
    """The σ of a Laplace distribution for held-out residuals: their mean size, without those beyond 5 deviations."""
    sizes = np.abs(residuals)
    return float(sizes[sizes <= 5 * np.sqrt(2) * sizes.mean()].mean())


def density_marks(values: Matrix) -> Vector:
    """The midpoints of ten bins of the training rows' decision values: five of equal count on each side of 0."""
    outside, inside, half = np.sort(values[values < 0]), np.sort(values[values >= 0]), MARKS // 2
    if min(len(outside), len(inside)) < half:
        raise ValueError(
            f"One-class probabilities need {half} training rows on each side of the boundary, but {len(outside)} are "
            f"outside and {len(inside)} inside. Change nu, or do without them"
        )
    steps = np.arange(half)
    edges = np.concatenate([outside[steps * len(outside) // half], [0], inside[(steps + 1) * len(inside) // half - 1]])
    return (edges[:-1] + edges[1:]) / 2


def inlier_chances(values: Vector, marks: Vector) -> Vector:
    """The share of the marks that each decision value has reached, kept off 0 and 1."""
    return (marks.searchsorted(values, "right") / MARKS).clip(0.001, 0.999)
