import numpy as np
from numpy.typing import NDArray

from fastsvm.qp.arrays import Indices, Vector

_States = NDArray[np.uint8]

def states(beta: Vector, low: Vector, high: Vector) -> _States: ...
def extremes(f: Vector, state: _States, threads: int) -> tuple[float, float]: ...
def mark_active(
    f: Vector, state: _States, middle: float, near: float, far: float, marks: _States, threads: int
) -> tuple[int, int]: ...
def select(
    f: Vector, state: _States, size: int, keep: Indices, threads: int, first: int = 0, stride: int = 1
) -> Indices: ...
def review(
    members: Indices, old_beta: Vector, old_f: Vector, split: int, beta: Vector, f: Vector, state: _States
) -> tuple[float, Vector]: ...
