"""A second process for calls that may hang or crash, since only a process can be stopped from outside.

Loky starts it without running the user's script again, and kills it together with its children. The calls go through a
pipe and are not loky's tasks: between those it replaces a process that has grown by 300 MB, whose state would be lost.
"""

import faulthandler
import os
import pickle
from collections.abc import Callable
from multiprocessing import Pipe
from traceback import format_exc
from typing import Any, Self, TypeVar

from joblib.externals.loky import ProcessPoolExecutor

from fastsvm.estimators.plugins import pickled

T = TypeVar("T")


def _pickled(*values: Any) -> bytes:
    try:
        return pickled(*values)
    except Exception as error:  # most often a TypeError
        raise pickle.PicklingError(f"The call cannot be sent to another process: {error}") from error


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    try:
        return _pickled(function(*arguments), None)
    except Exception as error:
        error.add_note(f"In the second process: {format_exc()}")
        return _pickled(None, error)
    finally:
        print(end="", flush=True)  # the process ends by being killed, which would lose what a solver printed


def _serve(pipe: Any) -> None:
    """Answer calls until one cannot be loaded or the caller is gone."""
    faulthandler.enable()
    try:
        while True:
            pipe.send_bytes(_answer(*pipe.recv()))
    finally:
        os._exit(1)


class Worker:
    """Runs calls one at a time in a process that starts on demand. `prepare` runs first in it, under no time limit."""

    def __init__(self, prepare: Callable[[], object]) -> None:
        self._prepare = prepare
        self._pool: Any = None

    def call(self, seconds: float | None, function: Callable[..., T], *arguments: Any) -> T:
        """`function(*arguments)`. A TimeoutError after `seconds`, or a ChildProcessError, also ends the process."""
        message = _pickled(function, arguments)
        if self._pool is None:
            self._start()
        try:
            self._pipe.send_bytes(message)
            answer = self._pipe.recv() if self._pipe.poll(seconds) else None
        except Exception as cause:  # the pipe has closed, or the answer cannot be loaded
            self.close()
            raise ChildProcessError("the process that ran it crashed, or could not load it") from cause
        if answer is None:
            self.close()
            raise TimeoutError(f"The call had not returned after {seconds} seconds")
        result, error = answer
        if error is not None:
            raise error
        return result

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:  # once only the process holds this end, its death closes the pipe
            self._pool = ProcessPoolExecutor(1, initializer=_serve, initargs=(theirs,))
            self._pool.submit(int)  # the first task starts the process
        self.call(None, self._prepare)

    def close(self) -> None:
        """End the process, whatever it is doing."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pipe.close()
            self._pool = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
