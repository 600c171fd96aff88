"""Array types shared by the layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
Matrix = NDArray[np.floating[Any]]
Precision = type[np.float32] | type[np.float64]
