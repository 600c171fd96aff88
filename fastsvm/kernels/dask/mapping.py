"""A function of rows, mapped lazily over a Dask array. It needs no cluster: any of Dask's schedulers will do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
from dask.delayed import delayed
from numpy.typing import NDArray


def map_rows(function: Callable[[Any], NDArray[Any]], X: Any, example: NDArray[Any]) -> da.Array:
    """`function` on each run of whole rows of X. `example` is its result for some rows."""
    call = delayed(partial(_on_rows, function, example[:0]), traverse=False)  # one copy of the model for all chunks
    return da.blockwise(
        _call,
        (0, -1)[: example.ndim],
        call,
        None,
        X,
        tuple(range(X.ndim)),
        new_axes={-1: example.shape[1]} if example.ndim == 2 else {},
        concatenate=True,
        align_arrays=False,
        meta=example[:0],
    )


def _call(function: Callable[[Any], NDArray[Any]], rows: Any) -> NDArray[Any]:
    return function(rows)


def _on_rows(function: Callable[[Any], NDArray[Any]], nothing: NDArray[Any], rows: Any) -> NDArray[Any]:
    return function(rows) if rows.shape[0] else nothing
