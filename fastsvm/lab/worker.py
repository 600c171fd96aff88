"""A second process for calls that may hang or crash, since only a process can be stopped from outside."""

import sys
from collections.abc import Callable
from typing import Any, Self, TypeVar

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

T = TypeVar("T")


def _never_recycle() -> None:
    """Loky replaces a process that has grown by 300 MB, and has no option against it. The state would be lost."""
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


class Worker:
    """Runs calls one at a time in a process that starts on demand. `prepare` runs first in it, under no time limit."""

    def __init__(self, prepare: Callable[[], object]) -> None:
        self._prepare = prepare
        self._pool: Any = None

    def call(self, seconds: float | None, function: Callable[..., T], *arguments: Any) -> T:
        """`function(*arguments)`. A TimeoutError after `seconds`, or a ChildProcessError, also ends the process."""
        try:
            if self._pool is None:
                self._pool = ProcessPoolExecutor(1, initializer=_never_recycle)
                self._pool.submit(self._prepare).result()
            return self._pool.submit(function, *arguments).result(seconds)
        except TimeoutError:
            self.close()
            raise
        except BrokenProcessPool as error:
            self.close()
            raise ChildProcessError("the process that ran it crashed, or could not load it") from error

    def close(self) -> None:
        """End the process, whatever it is doing."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
