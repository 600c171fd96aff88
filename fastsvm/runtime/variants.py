"""Choose among the builds of the hot modules, one per instruction set."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from fastsvm.runtime._machine import instruction_sets


@cache
def instruction_set() -> str:
    """The best instruction set that the processor runs, unless FASTSVM_ISA names another."""
    runnable = instruction_sets()
    wanted = os.environ.get("FASTSVM_ISA") or runnable[-1]
    if wanted not in runnable:
        raise ValueError(f"FASTSVM_ISA is {wanted!r}, but this processor runs only: {', '.join(runnable)}")
    return wanted


def load_variant(module: str) -> Any:
    """Import the build of `module` for the instruction set in use."""
    return import_module(f"{module}_{instruction_set()}")
