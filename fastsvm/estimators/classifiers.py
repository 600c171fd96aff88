"""The two classifiers."""

from decimal import ROUND_DOWN, Context
from typing import Any

import numpy as np

from fastsvm.estimators.base import Callback, Gamma, KernelChoice, documented
from fastsvm.estimators.formulations import Hinge, NuHinge, Separating, SquaredHinge
from fastsvm.estimators.voting import BaseSVC
from fastsvm.qp import Solver
from fastsvm.qp.arrays import Vector


@documented
class SVC(BaseSVC):
    """Support vector classification, with the parameters and attributes of `sklearn.svm.SVC`, and `report_`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin error. A row's own is C × its class weight × its sample weight.
    loss : "hinge" or "squared_hinge", default="hinge"
        Whether an error ξ costs Cξ or Cξ².
    class_weight : dict or "balanced", default=None
        A factor on each class's weights. "balanced" gives the classes equal total weight.
    probability : bool, default=False
        Whether to calibrate `predict_proba`, on five folds.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        Whether `decision_function` has a column per class or per pair.
    break_ties : bool, default=False
        Whether decision values settle tied votes, in place of the order of the classes.
    random_state : int or RandomState, default=None
        Shuffles the folds for `probability=True`. Nothing else is random.
    ...
    """

    C: float
    loss: str

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        loss: str = "hinge",
        solver: str | Solver = "auto",
        working_set_size: int | str = "auto",
        n_jobs: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        callback: Callback = None,
        engine: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Separating:
        return Hinge(float(self.C)) if self.loss == "hinge" else SquaredHinge(float(self.C))


@documented
class NuSVC(BaseSVC):
    """ν-support vector classification, with the parameters and attributes of `sklearn.svm.NuSVC`, and `report_`.

    Parameters
    ----------
    nu : float, default=0.5
        In each pair of classes, at most this share of the weight is margin errors and at least this share is support
        vectors.
    class_weight : dict or "balanced", default=None
        A factor on each class's weights. "balanced" gives the classes equal total weight.
    probability : bool, default=False
        Whether to calibrate `predict_proba`, on five folds.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        Whether `decision_function` has a column per class or per pair.
    break_ties : bool, default=False
        Whether decision values settle tied votes, in place of the order of the classes.
    random_state : int or RandomState, default=None
        Shuffles the folds for `probability=True`. Nothing else is random.
    ...
    """

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        solver: str | Solver = "auto",
        working_set_size: int | str = "auto",
        n_jobs: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        callback: Callback = None,
        engine: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _formulation(self) -> Separating:
        return NuHinge(float(self.nu))

    def _require_feasible(self, totals: Vector) -> None:
        # Each class of a pair must supply ν/2 of its weight, which is hardest for the lightest against the heaviest.
        lightest, heaviest = totals[totals > 0].min(), totals.max()
        largest = 2 * lightest / (lightest + heaviest) * (1 + 1e-12)
        if self.nu > largest:
            shown = Context(6, ROUND_DOWN).create_decimal(largest).normalize()  # down, so that it can be pasted in
            raise ValueError(
                f"The specified nu is infeasible: with classes of total weight {lightest:g} and {heaviest:g}, the "
                f"largest feasible nu is {shown:g}, not {self.nu:g}. class_weight='balanced' allows any nu."
            )
