"""Tests that need a GPU skip, saying why, where there is none."""

import pytest


def require_gpu():
    """CuPy, if it has a GPU."""
    cupy = pytest.importorskip("cupy", reason="engine='cuda' needs CuPy, which is not installed")
    if not cupy.is_available():
        pytest.skip("engine='cuda' needs a GPU, and CuPy finds none")
    return cupy
