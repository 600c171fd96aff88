"""Newton systems (A + diag(1/w))·x + E·λ = r, Eᵀx = e, for a positive semi-definite block A and group indicators E.

The weight w says how freely a variable moves, and 0 holds it still. Two kinds of singularity make a system cheap:

- Variables with the same row of A (repeated data, or the two of a regression row) act as one, with their weights added.
- If A ≈ L·Lᵀ with few columns, variables are eliminated through L at a cost of n·rank². That divides by 1/w, which
  tends to 0 for free variables, so the freest stay in a dense Schur complement. At full rank all of them stay.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, lapack

from fastsvm.qp.arrays import Indices, Matrix, Vector
from fastsvm.runtime import threaded_blas

EPSILON = float(np.finfo(np.float64).eps)
_PANEL = 64  # rows of A that are read at a time
PLAIN = 300  # up to this size, looking for structure costs more than it saves
# Only factorisations this large get threads. On a busy machine each threaded call can wait for a whole time slice.
_THREADED = 1000
_STIFF = 1e6  # eliminating a variable loses a factor of about w·Aᵢᵢ in accuracy

Inverse = Callable[[Vector], Vector]
Solve = Callable[[Vector, Vector], tuple[Vector, Vector]]


class Interrupted(Exception):
    """The fit is to end, so no further factorisation starts."""


class Newton:
    """One block's products and factorisations.

    `members` has a row of 0 and 1 for each group. `allowed` is how much of each diagonal entry L·Lᵀ may leave out,
    besides `apart`, a diagonal that is known to have been added.
    """

    def __init__(
        self,
        matrix: Matrix,
        members: Vector,
        allowed: Vector,
        stop: Callable[[], bool],
        threads: int = 1,
        apart: Vector | None = None,
    ) -> None:
        self.threads = threads
        self.matrix, self.members, self.stop = np.ascontiguousarray(matrix, dtype=np.float64), members, stop
        size = len(matrix)
        diagonal = np.abs(self.matrix.diagonal())
        self.diagonal = np.where(diagonal > 0, diagonal, diagonal[diagonal > 0].min() if diagonal.any() else 0)
        # Rounding in the entries gives eigenvalues of either sign and of about this size, relative to the diagonal.
        self.ridge = 2 * float(np.finfo(matrix.dtype).eps) * size**0.5
        self.rows = self.twin = np.arange(size)
        self.factor: Matrix | None = None
        self.omitted = np.zeros(size)  # the diagonal of A − L·Lᵀ
        if size > PLAIN:
            self.rows, self.twin = self._distinct_rows()
            self.factor = self._low_rank_factor(allowed, np.zeros(size) if apart is None else apart)

    def times(self, vector: Vector) -> Vector:
        """A·vector."""
        return blas.dsymv(1.0, self.matrix.T, vector)

    def factorise(self, weight: Vector) -> Solve:
        """Return the function (r, e) → (x, λ) for these weights."""
        inverse = self._invert(weight)
        pulls = np.array([inverse(member) for member in self.members])
        schur = np.einsum("gi,hi->gh", pulls, self.members)
        schur += np.diag(np.where(schur.diagonal() > 0, 4 * EPSILON * schur.diagonal(), 1))  # 1: a group held still
        unschur = np.linalg.inv(schur)

        def solve(right: Vector, missing: Vector) -> tuple[Vector, Vector]:
            # λ comes first: where A is singular, the solutions for r and for E·λ are huge and nearly cancel.
            level = unschur @ (pulls @ right - missing)
            step = inverse(right - level @ self.members)
            rest = unschur @ (self.members @ step - missing)
            return step - rest @ pulls, level + rest

        return solve

    def _poll(self) -> None:
        if self.stop():
            raise Interrupted

    def _distinct_rows(self) -> tuple[Indices, Indices]:
        """One variable for each distinct row of A, and each variable's place among those."""
        root = np.sqrt(self.diagonal)
        probe = self.times(np.cos(np.arange(len(root))) / np.where(root > 0, root, 1))
        order = np.argsort(probe, kind="stable")
        i, j = order[:-1], order[1:]
        distance = self.matrix[i, i] + self.matrix[j, j] - 2 * self.matrix[i, j]
        same = (distance <= self.ridge * self.diagonal[i]) & (probe[j] - probe[i] <= 8 * self.ridge * root[i])
        first = np.empty_like(order)
        first[order] = order[np.r_[True, ~same]][np.r_[0, np.cumsum(~same)]]
        return np.unique(first, return_inverse=True)

    def _low_rank_factor(self, allowed: Vector, apart: Vector) -> Matrix | None:
        """Lᵀ for the distinct rows, by a pivoted Cholesky that reads only its pivots' rows. None if too long to pay."""
        rows, limit = self.rows, len(self.rows) // 3
        negligible = np.full(len(rows), np.inf)
        np.minimum.at(negligible, self.twin, 4 * self.ridge * self.diagonal + allowed)
        root = np.sqrt(negligible)  # each pivot's own unit, or one wild row would hide the rest
        apart = apart[rows] / root**2
        left = self.matrix[rows, rows] / root**2 - apart
        factor, rank = np.empty((limit + _PANEL, len(rows))), 0
        while (largest := left.max()) > 1:
            if rank > limit:
                return None
            self._poll()
            picks = np.argsort(-left, kind="stable")[:_PANEL]
            panel = (self.matrix[rows[picks]].take(rows, axis=1) / root / root[picks, None]).T
            panel[picks, np.arange(len(picks))] -= apart[picks]
            if rank:
                panel = blas.dgemm(-1.0, factor[:rank].T, factor[:rank, picks], 1.0, panel, overwrite_c=True)
            # A pivot far below the largest one left would magnify rounding.
            corner, order, found, _ = lapack.dpstrf(panel[picks], tol=max(largest / 100, 1), lower=True)
            left[picks[0]] = min(left[picks[0]], panel[picks[0], 0])
            if found:
                chosen = order[:found] - 1
                new = blas.dtrsm(1.0, corner[:found, :found], panel[:, chosen], side=1, lower=True, trans_a=True).T
                factor[rank : rank + found] = new
                left -= np.einsum("ki,ki->i", new, new)
                left[picks[chosen]] = 0
                rank += found
        self.omitted = (np.maximum(left, 0) + apart) * root**2
        return factor[:rank] * root if rank else np.zeros((1, len(rows)))

    def _invert(self, weight: Vector) -> Inverse:
        """r → (A + diag(1/w))⁻¹·r, with a ridge that grows until Cholesky succeeds."""
        twin = self.twin
        while True:
            self._poll()
            damped = weight / (1 + (self.ridge * self.diagonal) * weight)
            total = totals(twin, damped)
            try:
                inverse = self._invert_dense(total) if self.factor is None else self._invert_through(self.factor, total)
                break
            except np.linalg.LinAlgError:
                self.ridge *= 10
                if self.ridge > len(twin):
                    raise
        if len(total) == len(twin):
            return inverse
        share = damped / np.where(total > 0, total, 1)[twin]

        def spread(right: Vector) -> Vector:
            mean = totals(twin, share * right)
            apart = damped * (right - mean[twin])  # sums to 0 over each set of twins, but for rounding
            return apart + share * (inverse(mean) - totals(twin, apart))[twin]

        return spread

    def _invert_dense(self, weight: Vector) -> Inverse:
        kept = np.flatnonzero(weight)
        rows, size = self.rows[kept], len(kept)
        system = np.empty((size, size))
        if size == len(self.matrix):
            system[:] = self.matrix
        else:
            for i in range(0, size, _PANEL):  # one triangle is enough
                system[i : i + _PANEL, i:] = self.matrix[rows[i : i + _PANEL]].take(rows[i:], axis=1)
        with threaded_blas(self.threads if size >= _THREADED else 1):
            solve = _cholesky(system.T, 1 / weight[kept])

        def inverse(right: Vector) -> Vector:
            step = np.zeros(len(right))
            step[kept] = solve(right[kept])
            return step

        return inverse

    def _invert_through(self, factor: Matrix, weight: Vector) -> Inverse:
        """With N eliminated and K kept: M = I + L_Nᵀ·W·L_N, and the Schur complement is L_K·M⁻¹·L_Kᵀ + 1/w_K."""
        weight = weight / (1 + self.omitted * weight)
        stiffness = weight * self.diagonal[self.rows]
        count = np.clip(np.count_nonzero(stiffness > _STIFF), 1, 2 * len(factor))
        kept = np.argsort(-stiffness, kind="stable")[:count]
        rest = weight.copy()
        rest[kept] = 0
        core = blas.dsyrk(1.0, (factor * np.sqrt(rest)).T, trans=True, lower=True)
        solve_core = _cholesky(core, 1.0)
        own = factor[:, kept]
        half = blas.dtrsm(1.0, core, own, lower=True)
        solve_kept = _cholesky(blas.dsyrk(1.0, half, trans=True, lower=True), 1 / np.maximum(weight[kept], 1e-300))

        def eliminate(right: Vector, load: Vector) -> tuple[Vector, Vector]:
            """Solve x/w + L·y = right and y − Lᵀx = load − L_Nᵀ·W·right."""
            step_kept = solve_kept(right[kept] - blas.dgemv(1.0, own, solve_core(load), trans=True))
            image = solve_core(load + blas.dgemv(1.0, own, step_kept))
            step = rest * (right - blas.dgemv(1.0, factor.T, image))
            step[kept] = step_kept
            return step, image

        def inverse(right: Vector) -> Vector:
            step, image = eliminate(right, blas.dgemv(1.0, factor.T, rest * right, trans=True))
            # With more free variables than are kept, rounding spoils Lᵀx = y. One refinement restores it.
            return step + eliminate(0 * right, blas.dgemv(1.0, factor.T, step, trans=True) - image)[0]

        return inverse


def totals(place: Indices, values: ArrayLike, size: int = 0) -> Vector:
    """The sum of the values in each place."""
    return np.bincount(place, values, size).astype(np.float64, copy=False)


def _cholesky(system: Matrix, diagonal: Vector | float) -> Inverse:
    """Add `diagonal` to a column-major lower triangle, factorise it in place, and return its solve."""
    if len(system) == 0:
        return np.copy
    np.einsum("ii->i", system)[:] += diagonal
    lower, failed = lapack.dpotrf(system, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the block is not positive semi-definite")
    return lambda right: blas.dtrsv(lower, blas.dtrsv(lower, right, lower=True), lower=True, trans=True)
