"""What the five estimators share: the course of a fit, the fitted attributes, and prediction from them."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import nan
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsvm.decomposition import Progress, Report
from fastsvm.estimators.formulations import Formulation
from fastsvm.estimators.inputs import query_data, training_data
from fastsvm.estimators.parameters import check_parameters
from fastsvm.estimators.plugins import packed_plugins, resolve_solver
from fastsvm.estimators.progress import ProgressBar
from fastsvm.estimators.runs import Run, Seed
from fastsvm.estimators.state import SVM_ATTRIBUTES, Persistent
from fastsvm.estimators.training import Settings, Task, Trainer
from fastsvm.estimators.weights import sample_weights
from fastsvm.kernels import Expansion, KernelMatrix
from fastsvm.kernels.data import is_dask_array
from fastsvm.qp import Solver
from fastsvm.qp.arrays import Indices, Matrix, Vector, on_gpu, on_host
from fastsvm.runtime import claim_threads

Gamma = float | str | ArrayLike
KernelChoice = str | Callable[[Any, Any], Any]
Callback = Callable[[Progress], Any] | None

SHARED_PARAMETERS = """\
    kernel : str or callable, default="rbf"
        "rbf", "linear", "poly", "sigmoid", "laplacian", "tanimoto", "precomputed", or a function of two blocks of rows.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : float, "scale", "auto" or array of shape (n_features,), default="scale"
        The kernel's coefficient, for all features or for each. 0 switches a feature off.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        A converged fit has a KKT gap of at most this, in float64.
    shrinking : bool, default=True
        Whether to set aside variables that have settled at a bound.
    cache_size : float or "auto", default="auto"
        The most memory for cached kernel columns, in MB.
    verbose : bool, default=False
        Whether to show a progress bar with the gap.
    max_iter : int, default=-1
        The most decomposition steps for each problem, or -1 for no limit.
    solver : str or callable, default="auto"
        The inner solver: one of `fastsvm.available_solvers()`, or a solver itself.
    working_set_size : int or "auto", default="auto"
        How many variables the inner solver gets at a time.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.
    max_time : float, default=None
        Seconds after which `fit` returns the model that it has, with a warning.
    warm_start : bool, default=False
        Whether `fit` starts from the previous solution, if that was for as many rows.
    callback : callable, default=None
        Called with a `fastsvm.Progress` after each step. Returning True ends the fit.
    engine : "cpu", "cuda" or "dask", default="cpu"
        Where a fit's kernel values are computed: here, on the current GPU, or on the current `distributed.Client`."""


def documented(cls: type) -> Any:
    """Write the shared parameters into a class's docstring, in place of the line "..."."""
    cls.__doc__ = cls.__doc__ and cls.__doc__.replace("...", SHARED_PARAMETERS.lstrip(), 1)
    return cls


def _is_sparse(matrix: Any) -> bool:
    return not isinstance(matrix, np.ndarray)


def dense(matrix: Any) -> Matrix:
    """An array with the entries of an array or a sparse matrix."""
    return matrix.toarray() if _is_sparse(matrix) else matrix


class BaseSVM(Persistent, BaseEstimator, metaclass=ABCMeta):
    """A kernel expansion with scikit-learn's attributes. As it stands it fits one problem on all rows."""

    kernel: KernelChoice
    degree: int
    gamma: Gamma
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float | str
    verbose: bool | int
    max_iter: int
    solver: str | Solver
    working_set_size: int | str
    n_jobs: int | None
    max_time: float | None
    warm_start: bool
    callback: Callback
    engine: str

    support_vectors_: Any
    dual_coef_: Any
    n_iter_: Any
    _stored = SVM_ATTRIBUTES

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of a constructor as the parameters."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    @abstractmethod
    def _formulation(self) -> Formulation:
        """The problem that the parameters stand for."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A fit that fails or is interrupted leaves the estimator as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            The rows, or their square kernel matrix for `kernel="precomputed"`.
        y : array of shape (n_samples,)
            The labels or targets.
        sample_weight : array of shape (n_samples,), default=None
            How many times each row counts. 0 removes it.
        """
        return self._fit_draft(X, y, sample_weight)

    def _fit_draft(self, X: Any, y: ArrayLike | None, sample_weight: ArrayLike | None) -> Self:
        run = Run(perf_counter(), self._seed() if self.__sklearn_is_fitted__() and self.warm_start else None)
        draft = object.__new__(type(self))
        draft.__dict__.update(self.__dict__)
        if complaint := draft._fit_in_place(X, y, sample_weight, run):
            warnings.warn(complaint, ConvergenceWarning, stacklevel=3)
        self.__dict__ = draft.__dict__  # one assignment, which Ctrl-C cannot split
        return self

    def _fit_in_place(self, X: Any, y: Any, sample_weight: ArrayLike | None, run: Run) -> str:
        """Check the input, set the fitted attributes, and return what to warn of. Searches enter here."""
        check_parameters(vars(self), type(self).__name__)
        X, y = training_data(self, on_host(X), None if isinstance(self, OutlierMixin) else on_host(y))
        return self._fit(X, y, sample_weights(sample_weight, X.shape[0]), run)

    def _fit(self, X: Any, y: Any, weight: Vector, run: Run) -> str:
        formulation, rows = self._formulation(), weight.nonzero()[0]
        start, growth = self._start(run.seed, X)
        targets = np.zeros(len(rows)) if y is None else y[rows].astype(np.float64)
        if not np.isfinite(targets).all():
            raise ValueError("y contains NaN or infinity")
        task = Task(rows, targets, weight[rows], None if start is None else start[0, rows], growth)
        with self._trainer(X, weight, run, problems=1) as trainer:
            fit = trainer.fit(formulation, task)
            self._set_model(X, trainer.kernel, fit.support, fit.coef[None], np.array([fit.intercept]), fit.report)
        self.n_support_ = np.array([len(fit.support)], dtype=np.int32)
        self.n_iter_ = int(fit.report.steps)
        return trainer.complaint

    @contextmanager
    def _trainer(self, X: Any, repeats: Vector, run: Run, problems: int) -> Iterator[Trainer]:
        settings = Settings(
            resolve_solver(self.solver, getattr(self, "_plugins", {})),
            self.tol,
            self.working_set_size,
            self.shrinking,
            self.cache_size,
            None if self.max_iter == -1 else self.max_iter,
            self.max_time,
            self.callback,
            run.stop,
            run.carries,
        )
        with claim_threads(self.n_jobs) as threads:
            kernel = KernelMatrix(
                X,
                self.kernel,
                gamma=self.gamma,
                degree=self.degree,
                coef0=self.coef0,
                sample_weight=None if (repeats == 1).all() else repeats,
                n_jobs=threads,
                engine=self.engine,
            )
            bar, gap = ProgressBar(type(self).__name__, problems) if self.verbose else None, None
            try:
                yield Trainer(kernel, settings, threads, run.started, bar)
                gap = self.report_.gap
            finally:
                kernel.close()
                if bar is not None:
                    bar.close(gap)

    def _seed(self) -> Seed:
        """The fitted model, for another fit to start from."""
        classes = getattr(self, "classes_", ())
        return Seed(self.shape_fit_[0], classes, self.support_, dense(self.dual_coef_), getattr(self, "_fitted_C", nan))

    def _start(self, seed: Seed | None, X: Any) -> tuple[Matrix | None, float]:
        """The coefficients to start from, if any, and by how much C has grown since."""
        if seed is None:
            return None, 1.0
        return seed.coefficients(X.shape[0], getattr(self, "classes_", ())), seed.growth(float(getattr(self, "C", nan)))

    def _set_model(
        self, X: Any, kernel: KernelMatrix, support: Indices, coef: Matrix, intercept: Vector, report: Report
    ) -> None:
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError("The model's coefficients overflow; scale the features, or lower C or the weights")
        name = kernel.definition.name
        rows = kernel.remote.shards if is_dask_array(X) else X
        vectors: Any = np.empty((0, 0)) if name == "precomputed" else rows[support]
        if _is_sparse(vectors):
            vectors.sum_duplicates()
        if not callable(name) and name != "tanimoto":  # fingerprints stay as compact as they came
            vectors = vectors.astype(np.float64, copy=False)
        self.kernel_ = kernel.definition
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = vectors
        self.dual_coef_ = type(vectors)(coef) if _is_sparse(vectors) and not callable(name) else coef
        self.intercept_ = intercept
        self.shape_fit_ = X.shape
        self.report_ = report
        self.fit_status_ = int(not report.converged)
        self._fitted_C = float(getattr(self, "C", nan))
        self._prepared = {}
        for stale in ("class_order_", "noise_scale_", "density_marks_"):  # those of a model from LIBSVM
            self.__dict__.pop(stale, None)

    def _output_weights(self) -> Any:
        """The weight of each support vector (rows) in each output (columns)."""
        return dense(self.dual_coef_).T

    def _expansion(self) -> Expansion:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if "expansion" not in self._prepared:
            vectors = self.support_ if self.kernel_.name == "precomputed" else self.support_vectors_
            self._prepared["expansion"] = Expansion(self.kernel_, vectors, self._output_weights(), self.intercept_)
        return self._prepared["expansion"]

    def _queries(self, X: Any) -> tuple[Any, Expansion]:
        """X, checked, and the expansion to evaluate on it: on the GPU if that is where X came from."""
        expansion = self._expansion()
        if on_gpu(X):
            if "on the GPU" not in self._prepared:
                self._prepared["on the GPU"] = expansion.on_gpu()
            X, expansion = X.get(), self._prepared["on the GPU"]
        return query_data(self, X), expansion

    def _values(self, X: Any) -> Matrix:
        X, expansion = self._queries(X)
        return expansion.values(X, self.n_jobs).ravel()

    @property
    def coef_(self) -> Any:
        """The features' weights, one read-only row per output. Only the linear kernel has them."""
        if not self.__sklearn_is_fitted__() or self.kernel_.name != "linear":
            raise AttributeError("coef_ exists only after a fit with kernel='linear'")
        weights, vectors = self._output_weights().T, self.support_vectors_
        coef = type(vectors)(weights) @ vectors if _is_sparse(vectors) else weights @ vectors
        if _is_sparse(coef):
            coef.sum_duplicates()
        (coef.data if _is_sparse(coef) else coef).flags.writeable = False
        return coef

    def __sklearn_is_fitted__(self) -> bool:
        return "dual_coef_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if hasattr(self, "_plugins"):
            twin._plugins = self._plugins
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A model is its arrays. An unfitted estimator may be on its way to a worker, so it takes the plugins along."""
        state = super().__getstate__()
        plugins = state["others"].pop("_plugins", {})
        if not self.__sklearn_is_fitted__() and (plugins := plugins | packed_plugins()):
            state["others"]["_plugins"] = plugins
        return state
