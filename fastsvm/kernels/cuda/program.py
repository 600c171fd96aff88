"""Compile kernels.cu, once for each precision and kind of kernel, and launch its functions."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from fastsvm.kernels.geometry import Finish, Term
from fastsvm.qp.arrays import Precision
from fastsvm.runtime.gpu import cupy

THREADS, SLAB = 256, 8  # as in kernels.cu


class Program:
    """One build. A Python int arrives in it as a long long, a float as a double, and an array or None as a pointer."""

    def __init__(self, dtype: Precision, term: Term, finish: Finish) -> None:
        code = files(__package__).joinpath("kernels.cu").read_text(encoding="utf-8")
        macros = f"-DREAL={'float' if dtype is np.float32 else 'double'}", f"-DTERM={term:d}", f"-DFINISH={finish:d}"
        self._module = cupy.RawModule(code=code, options=macros)

    def launch(self, name: str, grid: tuple[int, int], *arguments: Any) -> None:
        """Start a function on the current stream."""
        self._module.get_function(name)(grid, (THREADS,), tuple(0 if value is None else value for value in arguments))

    def by_row(self, name: str, rows: int, *arguments: Any, across: int = 1) -> None:
        """Start a function that gives a warp to each of so many rows, `across` times."""
        self.launch(name, (-(-rows * 32 // THREADS), across), *arguments)


@cache
def program(dtype: Any, term: Term = Term.PRODUCT, finish: Finish = Finish.EXPONENTIAL) -> Program:
    """The build for a precision and a kernel."""
    return Program(dtype, term, finish)
