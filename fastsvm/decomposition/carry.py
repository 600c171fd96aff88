"""What one fit on a kernel matrix can hand to the next, so that a warm start need not compute K·β from scratch."""

from dataclasses import dataclass

import numpy as np

from fastsvm.decomposition.level import Apply, Level
from fastsvm.qp.arrays import Vector

_MOST_SHRINKAGE = 4  # the errors of a much larger β would drown the new one's f


@dataclass(frozen=True, eq=False)
class Carry:
    """A solution's β, its K·β, and a bound on the error of each entry of that; in the order of the top level."""

    beta: Vector
    product: Vector
    error: Vector

    @classmethod
    def of(cls, level: Level, p: Vector, error: Vector) -> "Carry":
        """From a level with f = p − (K + D)β."""
        noise = 1e-13 * (np.abs(p) + np.abs(level.f))  # a tiny K·β has few digits in f, which shows once it is scaled
        return cls(level.beta.copy(), p - level.f - _diagonal_term(level), error + noise)

    def scaled_for(self, beta: Vector) -> "Carry | None":
        """The multiple that has most entries in common with `beta`, if that leaves less to compute than `beta` does."""
        both = ((self.beta != 0) & (beta != 0)).nonzero()[0]
        if not len(both):
            return None
        factor = np.sort(beta[both] / self.beta[both])[len(both) // 2]
        scaled = factor * self.beta
        scaled = np.where(np.abs(scaled - beta) <= 1e-15 * np.abs(beta), beta, scaled)
        saves = np.count_nonzero(scaled != beta) < np.count_nonzero(beta)
        if not saves or np.abs(scaled).sum() > _MOST_SHRINKAGE * np.abs(beta).sum():
            return None
        return Carry(scaled, factor * self.product, abs(factor) * self.error)

    def product_at(self, level: Level, apply: Apply) -> Vector:
        """(K + D)β for the level's own β."""
        moved = (level.beta != self.beta).nonzero()[0]
        change = apply(level.distinct, level.rows[moved], level.beta[moved] - self.beta[moved])
        return self.product + (change if level.places is None else change[level.places]) + _diagonal_term(level)


def _diagonal_term(level: Level) -> Vector | float:
    return 0.0 if level.diagonal is None else level.diagonal * level.beta
