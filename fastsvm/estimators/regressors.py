"""The two regressors."""

from math import isinf
from typing import Any

from sklearn.base import RegressorMixin

from fastsvm.estimators.base import BaseSVM, Callback, Gamma, KernelChoice, documented
from fastsvm.estimators.formulations import EpsilonTube, Formulation, NuTube
from fastsvm.estimators.lazy import lazy_on_dask
from fastsvm.qp import Solver
from fastsvm.qp.arrays import Matrix, on_host


class BaseSVR(RegressorMixin, BaseSVM):
    """A regressor."""

    C: float

    @lazy_on_dask
    def predict(self, X: Any) -> Matrix:
        """The predicted target of each row, in float64."""
        return self._values(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        return super().score(X, on_host(y), on_host(sample_weight))


@documented
class SVR(BaseSVR):
    """Support vector regression, with the parameters and attributes of `sklearn.svm.SVR`, and `report_`.

    Parameters
    ----------
    C : float, default=1.0
        The cost per unit of error beyond `epsilon`. A row's own is C × its sample weight.
    epsilon : float, default=0.1
        Errors up to this size are free.
    ...
    """

    epsilon: float

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        return EpsilonTube(float(self.C), float(self.epsilon))


@documented
class NuSVR(BaseSVR):
    """ν-support vector regression, with the parameters and attributes of `sklearn.svm.NuSVR`, and `report_`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube, and at least this share is support vectors.
    C : float, default=1.0
        The cost per unit of error beyond the tube. A row's own is C × its sample weight.
    ...
    """

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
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
        if isinf(self.C):
            raise ValueError(
                "The 'C' parameter of NuSVR must be finite, since the coefficients sum to a multiple of it"
            )
        return NuTube(float(self.C), float(self.nu))
