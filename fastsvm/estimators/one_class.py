"""Outlier detection."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from fastsvm.estimators.base import BaseSVM, Callback, Gamma, KernelChoice, documented
from fastsvm.estimators.formulations import Formulation, OneClass
from fastsvm.estimators.lazy import lazy_on_dask
from fastsvm.qp import Solver
from fastsvm.qp.arrays import Indices, Matrix


@documented
class OneClassSVM(OutlierMixin, BaseSVM):
    """Outlier detection, with the parameters and attributes of `sklearn.svm.OneClassSVM`, and `report_`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight is outliers, and at least this share is support vectors.
    ...
    """

    nu: float

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float | str = "auto",
        verbose: bool | int = False,
        max_iter: int = -1,
        solver: str | Solver = "auto",
        working_set_size: int | str = "auto",
        n_jobs: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        callback: Callback = None,
        engine: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Formulation:
        return OneClass(float(self.nu))

    def fit(self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the region that holds most rows of X. `y` is ignored, and `sample_weight` counts repeats."""
        return self._fit_draft(X, None, sample_weight)

    @property
    def offset_(self) -> Matrix:
        """What `score_samples` exceeds `decision_function` by."""
        return -self.intercept_

    @lazy_on_dask
    def decision_function(self, X: Any) -> Matrix:
        """For each row, a value that is negative for an outlier."""
        return self._values(X)

    @lazy_on_dask
    def score_samples(self, X: Any) -> Matrix:
        """The decision values without the intercept."""
        return self._values(X) + self.offset_

    @lazy_on_dask
    def predict(self, X: Any) -> Indices:
        """+1 for each inlier and −1 for each outlier."""
        X, expansion = self._queries(X)
        return np.where(expansion.signs(X, self.n_jobs).ravel() >= 0, 1, -1)
