"""How far a sum of kernel values times weights can be from its exact value.

The worst case, with every rounding at its largest and of one sign, is thousands of times what occurs and would
rule out float32 altogether. The bound here lets every term be off by its typical error with one sign, as
repeated rows can be, and adds 32 standard deviations of errors that are independent.
"""

import numpy as np

from fastsvm.qp.arrays import Precision, Vector

_EPSILON = {np.float32: 2.0**-24, np.float64: 2.0**-53}


def sum_error(dtype: Precision, absolute: float | Vector, squares: float | Vector) -> float | Vector:
    """The bound for a row whose `roundoff` is 1, given the weights' sum of absolute values and of squares."""
    return _EPSILON[dtype] * (absolute + 32 * squares**0.5)
