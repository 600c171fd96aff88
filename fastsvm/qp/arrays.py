"""Array types shared by the layers."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
Matrix = NDArray[np.floating[Any]]
Precision = type[np.float32] | type[np.float64]
_CUPY = ("cupy", "cupyx")


def on_gpu(array: Any) -> bool:
    """Whether this is one of CuPy's arrays or sparse matrices. It tells without importing CuPy."""
    return "cupy" in sys.modules and any(kind.__module__.split(".")[0] in _CUPY for kind in type(array).__mro__)


def on_host(array: Any) -> Any:
    """A NumPy or SciPy copy of what is on a GPU. Anything else is returned as it is."""
    return array.get() if on_gpu(array) else array


def group_edges(split: int, size: int) -> Indices:
    """Where each group of `size` variables begins, and where the last ends. A `split` of 0 means one group."""
    return np.array([0, split, size] if split else [0, size], np.intp)
