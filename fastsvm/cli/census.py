"""Generated data with the shape and about the difficulty of the Adult census."""

import numpy as np

from fastsvm.qp.arrays import Indices, Matrix

_LEVELS = (9, 16, 7, 15, 6, 5, 2, 42)  # of the eight categorical columns
_COMMONEST = (0.7, 0.3, 0.45, 0.1, 0.4, 0.85, 0.35, 0.9)  # the extra share of each one's commonest level
_NOISE = 0.48  # as on Adult, a Gaussian SVM then gets about 85% right, and over a third of the rows support it


def generate_census(rows: int, seed: int = 0) -> tuple[Matrix, Indices]:
    """14 standardised columns: four numbers, two that are mostly 0 and eight category codes. A quarter of y is 1."""
    random = np.random.default_rng(seed)
    age, schooling, hours, weight = random.normal(size=(4, rows))
    gain, loss = random.exponential(size=(2, rows)) * (random.random((2, rows)) < [[0.08], [0.05]])
    codes = [
        np.where(random.random(rows) < share, levels // 2, random.integers(levels, size=rows))
        for levels, share in zip(_LEVELS, _COMMONEST, strict=True)
    ]
    score = age - 0.4 * age**2 + schooling + 0.5 * hours + 3 * gain + loss + 2.0 * (codes[2] == 3) + 0.5 * codes[6]
    score += _NOISE * score.std() * random.normal(size=rows)
    X = np.column_stack([age, schooling, hours, weight, gain, loss, *codes])
    spread = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1), (score > np.quantile(score, 0.75)).astype(np.intp)
