"""How a built-in kernel sees the data: the scaling, the layout, and the sum from which each value is made.

With z = (x − centre) · factors, every kernel is a function of one sum over the features:

    rbf        2^(z·z′ − ½‖z‖² − ½‖z′‖²)    factors = √(2γ / ln 2)
    laplacian  2^(−‖z − z′‖₁)               factors = γ / ln 2
    poly       (z·z′ + coef0)^degree        factors = √γ, and likewise sigmoid
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from math import log
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from fastsvm.kernels import _passes
from fastsvm.kernels.data import OVERFLOW, require_finite
from fastsvm.kernels.definition import Kernel
from fastsvm.kernels.points import SPARSE_COST, Points
from fastsvm.qp.arrays import Vector

_SAMPLE = 63  # rows that decide the centre and the layout
_FAR = 4096  # a norm beyond which products lose too many digits, so that distances are summed directly
_FAR_IF_SPARSE = 2**24  # likewise for rows that must stay sparse, whose differences cost far more
_ADDING = 4  # epsilons from adding up a run of equal values, as repeated rows give: those errors have one sign
_DENSE_VALUES = 2**25  # sparse input with more cells than this is never made dense
Scaled = TypeVar("Scaled", bound=Points)


class Term(IntEnum):
    """How two values of one feature enter the sum. See `add_term` in _panel.pxi."""

    PRODUCT, OVERLAP, ABSOLUTE, SQUARE = range(4)


class Finish(IntEnum):
    """What turns the sum into a kernel value."""

    EXPONENTIAL, POWER, TANH, TANIMOTO = range(4)


_FINISH = {"poly": Finish.POWER, "linear": Finish.POWER, "sigmoid": Finish.TANH, "tanimoto": Finish.TANIMOTO}


@dataclass(frozen=True, eq=False)
class Geometry:
    """The recipe that turns rows into `Points`, and two of those into a kernel value."""

    term: Term
    finish: Finish
    degree: int
    coef0: float
    factors: float | Vector
    centre: Vector | None
    sparse: bool
    remote: bool = False  # so many rows, or such sparse ones, are far from the centre that float64 sums differences

    @property
    def keeps_zeros(self) -> bool:
        """Whether sparse input stays sparse on its way to `Points`."""
        return self.sparse and self.centre is None

    def scale(self, X: Any, threads: int) -> Points:
        """Scale rows that came from `as_rows`. Raise a ValueError if they are not finite."""
        count, width = X.shape
        unscaled = self.centre is None and isinstance(self.factors, float) and self.factors == 1
        dtype = np.float32 if unscaled and X.dtype != np.float64 else np.float64
        starts = features = None
        if sp.issparse(X) and self.keeps_zeros:
            starts, features = X.indptr.astype(np.int64), X.indices.astype(np.int32)
            factors = self.factors if isinstance(self.factors, float) else self.factors[features]
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.multiply(X.data, factors, dtype=dtype)
        else:
            X = X.toarray() if sp.issparse(X) else X
            recipe = (X, np.zeros(width) if self.centre is None else self.centre, np.full(width, self.factors))
            if self.sparse:
                starts = np.concatenate([[0], _passes.count_nonzero(*recipe, threads).cumsum()])
                values, features = np.empty(starts[-1], dtype), np.empty(starts[-1], np.int32)
                _passes.scale_sparse(*recipe, starts, values, features, threads)
            else:
                values = np.empty(count * width, dtype)
                _passes.scale_dense(*recipe, values, threads)
        norms = _passes.norms(values, starts, count, width, self.term in (Term.OVERLAP, Term.ABSOLUTE), threads)
        if not norms.max(initial=0) < 1e300:
            require_finite(X)
            raise ValueError(OVERFLOW)
        return Points(values, starts, features, norms, width)

    def roundoff(self, rows: Points, columns: Points) -> Vector:
        """For each of `rows`, the typical error of its kernel values against `columns`, in epsilons.

        A sum of t terms is off by about √t/4 epsilons of its size. For the exponential kernels, a column far
        longer than the row has a kernel value too small for its error to matter.
        """
        growth = 1 + columns.terms**0.5 / 4
        if self.term == Term.SQUARE:
            return _ADDING + growth + np.sqrt(rows.norms)  # the rounding of z itself
        if self.finish == Finish.EXPONENTIAL:
            return _ADDING + 1 + growth * rows.norms
        growth += _ADDING
        if self.finish == Finish.TANIMOTO:  # exact to rounding, if float32 can hold the squares
            return np.where((rows.norms > 1e30) | ((rows.norms > 0) & (rows.norms < 1e-30)), 1e30, growth)
        reach = 2 * np.sqrt(rows.norms) * np.sqrt(columns.largest_norm) + abs(self.coef0)
        with np.errstate(over="ignore"):
            return growth * (1 + reach if self.finish == Finish.TANH else max(1, self.degree) * reach**self.degree)


def prepare(kernel: Kernel, X: Any, threads: int) -> tuple[Geometry, Points]:
    """Choose the geometry for X by its density, and scale X."""
    return choose_geometry(kernel, X, X.nnz if sp.issparse(X) else None, lambda geometry: geometry.scale(X, threads))


def choose_geometry(
    kernel: Kernel, X: Any, stored: int | None, scale: Callable[[Geometry], Scaled]
) -> tuple[Geometry, Scaled]:
    """`prepare` for rows that may be elsewhere: X need only have a shape and slices. Sparse X has `stored` values."""
    count, width = X.shape
    finish = _FINISH.get(str(kernel.name), Finish.EXPONENTIAL)
    may_be_dense = stored is None or count * width <= max(_DENSE_VALUES, SPARSE_COST * stored)
    centre, sparse = None, True
    if count and (stored is None or SPARSE_COST * stored >= count * width):
        sample = X[:: -(-count // _SAMPLE)]
        sample = sample.toarray() if sp.issparse(sample) else sample
        if not (sample == (sample != 0)).all() or np.ndim(kernel.gamma):  # 0/1 data is counted, however dense it is
            centre = _medians(sample) if finish == Finish.EXPONENTIAL else None
            sparse = SPARSE_COST * np.count_nonzero(sample if centre is None else sample != centre) < sample.size
    factors = _factors(kernel)
    term = Term.PRODUCT if kernel.name != "laplacian" else Term.OVERLAP if sparse else Term.ABSOLUTE
    degree = kernel.degree if kernel.name == "poly" else 1
    coef0 = kernel.coef0 if kernel.name in ("poly", "sigmoid") else 0.0
    geometry = Geometry(term, finish, degree, coef0, factors, centre, sparse)
    points = scale(geometry)

    if finish == Finish.EXPONENTIAL and term != Term.ABSOLUTE and may_be_dense and points.largest_norm > _FAR:
        geometry = replace(geometry, term=Term.SQUARE if term == Term.PRODUCT else Term.ABSOLUTE, sparse=False)
        points = scale(geometry) if sparse else points
    elif finish == Finish.EXPONENTIAL and term == Term.PRODUCT and not sparse:
        geometry = replace(geometry, remote=bool(np.linalg.norm(points.norms[points.norms > _FAR**0.5]) > _FAR))
    elif finish == Finish.EXPONENTIAL and sparse:
        geometry = replace(geometry, remote=points.largest_norm > _FAR_IF_SPARSE)
    if finish == Finish.POWER and not geometry.roundoff(points, points).max(initial=0) < 1e300:
        raise ValueError(OVERFLOW)
    return geometry, points


def _medians(sample: Any) -> Vector | None:
    """A centre for distances. Unlike the mean it ignores a wild row, and it leaves a mostly constant column zero."""
    centre = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    centre[(sample == 0).sum(axis=0) > 2 * (sample == centre).sum(axis=0)] = 0  # zeros are worth more than a centre
    return centre if centre.any() else None


def _factors(kernel: Kernel) -> float | Vector:
    if kernel.name in ("linear", "tanimoto"):
        return 1.0
    if kernel.name == "laplacian":
        return kernel.gamma / log(2)
    return (kernel.gamma * (2 / log(2) if kernel.name == "rbf" else 1)) ** 0.5
