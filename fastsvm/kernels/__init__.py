"""Kernels: their definitions, the pre-scaled data, and the engines that compute with it.

Rows are scaled once, so that a width per feature costs nothing, and stored dense or sparse according to their
density, whatever container they came in. An engine then offers two operations: `block`, a dense piece of K,
and `apply`, K times a vector without storing K. Training and prediction are made of those two.
"""

from fastsvm.kernels._passes import apply_each
from fastsvm.kernels.cache import with_column_cache
from fastsvm.kernels.definition import Kernel
from fastsvm.kernels.expansion import Expansion
from fastsvm.kernels.matrix import KernelMatrix

__all__ = ["Expansion", "Kernel", "KernelMatrix", "apply_each", "with_column_cache"]
