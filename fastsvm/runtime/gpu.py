"""An NVIDIA GPU through CuPy: finding it, compiling for it, and its memory. Importing this needs CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from fastsvm.runtime.memory import TRIVIAL

try:
    import cupy
    import cupyx
except ImportError as error:
    raise ImportError(
        "engine='cuda' needs CuPy and an NVIDIA GPU. Install CuPy with fastsvm's extra 'cuda', or use engine='cpu'"
    ) from error

_MOST_LOCKED = 2**26  # CuPy keeps such memory for good, and the system cannot swap it


class Gpu:
    """The GPU that is current in the thread that makes this."""

    def __init__(self) -> None:
        try:
            self.device = cupy.cuda.Device()
            self.device.synchronize()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(f"engine='cuda' found no GPU that it can use ({error}). Use engine='cpu'") from error

    @contextmanager
    def working(self) -> Iterator[None]:
        """Make this the current GPU, on a stream of the calling thread's own, so that fits run side by side."""
        try:
            with self.device, cupy.cuda.Stream.ptds:
                yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(
                f"The GPU's memory is too small or too full. {error} "
                "Free some, or use the CPU: engine='cpu' to fit, and NumPy or SciPy rows to predict"
            ) from None

    def affordable(self, wanted: float, share: float) -> int:
        """`wanted` bytes, or `share` of what CuPy could still allocate if that is less."""
        pool = cupy.get_default_memory_pool()
        room = pool.get_limit() - pool.used_bytes() if pool.get_limit() else np.inf
        if wanted > TRIVIAL:
            room = min(room, self.device.mem_info[0] + pool.free_bytes())
        return int(min(wanted, share * room))

    def host_memory(self, size: int) -> Any:
        """Bytes on the host for the GPU to copy into: page-locked, which is faster, unless they are very many."""
        with self.device:
            return (cupyx.empty_pinned if size <= _MOST_LOCKED else np.empty)((size,), np.uint8)


@cache
def _module(package: str, source: str, macros: tuple[tuple[str, object], ...]) -> Any:
    code = files(package).joinpath(source).read_text(encoding="utf-8")
    return cupy.RawModule(code=code, options=tuple(f"-D{name}={value}" for name, value in macros))


def launch(program: tuple[Any, ...], name: str, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
    """Start a kernel of a program, which is a package, a source file in it, and pairs of macros and their values.

    A Python int arrives as a long long, a float as a double, and an array or None as a pointer.
    """
    function = _module(*program).get_function(name)
    function(grid, (threads,), tuple(0 if argument is None else argument for argument in arguments))
