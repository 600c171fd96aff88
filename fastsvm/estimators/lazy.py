"""Predictions on a Dask array are a Dask array, whatever engine fitted the model."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsvm.kernels.data import is_dask_array, with_known_shape

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """Let a method whose result has a row for each row of X put off its work if X is a Dask array."""

    @wraps(method)
    def wrapper(self: Any, X: Any) -> Any:
        if not is_dask_array(X):
            return method(self, X)
        from fastsvm.kernels.dask.mapping import map_rows

        check_is_fitted(self)
        # A copy that a later fit does not change. Dask runs chunks side by side, so each takes one thread.
        model = object.__new__(type(self))
        vars(model).update(vars(self), n_jobs=1, callback=None, solver="auto")
        X = with_known_shape(X) if np.isnan(X.shape[1:]).any() else X
        # One row gives the result's type and width, and raises now what is wrong with the model or with X's width.
        own_rows = callable(self.kernel_.name) and len(self.support_)
        example = method(model, self.support_vectors_[:1] if own_rows else np.zeros((1, *X.shape[1:])))
        return map_rows(partial(wrapper, model), X, example)

    return cast(Method, wrapper)
