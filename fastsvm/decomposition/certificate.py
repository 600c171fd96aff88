"""The float64 check that keeps the promise about `tol`.

The descent's f carries rounding errors, mostly from float32. Each variable has a bound on its error. Those
whose f could, within that bound, be one of the two that make the gap are recomputed from scratch in float64;
the others, far from the margin, are spared.
"""

import numpy as np

from fastsvm.decomposition.carry import Carry
from fastsvm.decomposition.level import FALLS, RISES, Level, widest
from fastsvm.decomposition.products import Products
from fastsvm.kernels.errors import sum_error
from fastsvm.qp.arrays import Indices, Vector

_NEGLIGIBLE = 1e-6  # an error bound below this share of tol is that of float64 itself
_TIGHT = 1e-5


class Certificate:
    def __init__(self, level: Level, p: Vector, products: Products, tol: float, carry: Carry | None = None) -> None:
        self.level, self.p, self.products, self.tol = level, p, products, tol
        self.checked: Vector | float = 0.0 if carry is None else carry.beta  # β at the last check
        self.error: Vector | None = None if carry is None else carry.error

    def gap(self) -> float:
        """Correct f where it matters, and return the gap as float64 computes it."""
        level, products = self.level, self.products
        growth = products.take_error(float(np.abs(level.beta - self.checked).sum()))
        self.checked = level.beta.copy()
        if self.error is None and growth * products.worst_roundoff < _NEGLIGIBLE * self.tol:
            return widest(level.ends(products.threads))
        self.error = growth * products.engine.roundoff[level.rows] + (0.0 if self.error is None else self.error)
        while True:
            ends = level.ends(products.threads)
            suspects = self._suspects(ends, self.error)
            if not len(suspects):
                gap = widest(ends)
                return max(gap, self._disagreement(ends)) if gap <= self.tol < self._resolution() else gap
            if not self._recompute(suspects, self.error):
                self.correct_all()

    def correct_all(self) -> None:
        """Rid all of f of its errors. A float64 descent would chase them, since no β can explain them."""
        if self.error is not None:
            self._recompute(self.error.nonzero()[0], self.error)

    def objective(self) -> float:
        """−½ βᵀ(p + f). Float32's errors in f cost its last digits, unless a tight tol asks for them."""
        level = self.level
        if self.error is not None and self.tol <= _TIGHT:
            self._recompute((self.error * level.beta).nonzero()[0], self.error)
        return -float(np.vdot(level.beta, self.p + level.f)) / 2

    def _resolution(self) -> float:
        """A bound on float64's own errors in f."""
        beta = self.level.beta
        error = sum_error(np.float64, np.abs(beta).sum(), float(np.vdot(beta, beta))) * self.products.worst_roundoff
        return float(error + 1e-14 * np.abs(self.p).max())

    def _disagreement(self, ends: list[tuple[float, float]]) -> float:
        """How much f on the margin changes when it is summed in the opposite order. No smaller gap means anything."""
        level, exact = self.level, self.products.exact
        margin = level.state == RISES | FALLS
        for group, pair in zip(level.groups, ends, strict=True):
            margin[group] |= np.isin(level.f[group], pair)
        members = margin.nonzero()[0]
        again = level.product(members, lambda rows, columns, w: exact(rows, columns[::-1].copy(), w[::-1].copy()))
        return float(np.abs(self.p[members] - again - level.f[members]).max(initial=0))

    def _suspects(self, ends: list[tuple[float, float]], error: Vector) -> Indices:
        level, doubtful = self.level, ~np.isfinite(self.level.f)
        for group, (top, bottom) in zip(level.groups, ends, strict=True):
            excess = max(0.0, top - bottom - self.tol) / 2  # the descent will go on until the ends have moved in
            f, state = level.f[group], level.state[group]
            doubtful[group] |= (state & RISES > 0) & (f >= top - excess - error[group])
            doubtful[group] |= (state & FALLS > 0) & (f <= bottom + excess + error[group])
            doubtful[group] |= (state == RISES | FALLS) & (error[group] > self.tol / 16)
        return (doubtful & (error > 0)).nonzero()[0]

    def _recompute(self, members: Indices, error: Vector) -> bool:
        """Make f exact on `members`. Return whether the errors found there were well within their bounds."""
        exact = self.p[members] - self.level.product(members, self.products.exact)
        noise = 1e-13 * (np.abs(exact) + np.abs(self.p[members]))
        as_expected = (np.abs(exact - self.level.f[members]) <= error[members] / 2 + noise).all()
        self.level.f[members], error[members] = exact, 0.0
        return bool(as_expected)
