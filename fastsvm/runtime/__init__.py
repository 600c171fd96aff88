"""What the machine offers: instruction sets, threads and memory. Every other layer may import this one."""

from fastsvm.runtime.config import show_config
from fastsvm.runtime.memory import affordable, require_memory
from fastsvm.runtime.threads import claim_threads, thread_count, threaded_blas
from fastsvm.runtime.variants import load_variant

__all__ = [
    "affordable",
    "claim_threads",
    "load_variant",
    "require_memory",
    "show_config",
    "thread_count",
    "threaded_blas",
]
