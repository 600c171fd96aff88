"""Say what is in use, for benchmarks and bug reports."""

import platform
from importlib.metadata import version

from threadpoolctl import threadpool_info

import fastsvm
from fastsvm._openmp import openmp_limit
from fastsvm.runtime._machine import instruction_sets
from fastsvm.runtime.memory import available_memory
from fastsvm.runtime.threads import thread_count
from fastsvm.runtime.variants import instruction_set


def show_config() -> None:
    """Print the instruction set, threads, memory, thread pools and library versions that fastsvm uses."""
    lines = [
        ("fastsvm", fastsvm.__version__),
        ("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        ("instruction set", f"{instruction_set()} (this processor runs {', '.join(instruction_sets())})"),
        ("OpenMP", "yes" if openmp_limit() else "no: this is a serial build"),
        ("threads", str(thread_count(None))),
        ("available memory", f"{available_memory() / 1e9:.1f} GB"),
        *((name, version(name)) for name in ("numpy", "scipy", "scikit-learn", "threadpoolctl")),
    ]
    for pool in threadpool_info():
        details = " ".join(str(pool[key]) for key in ("prefix", "version", "architecture") if pool.get(key))
        lines.append((f"{pool['user_api']} pool", f"{details}, threads: {pool['num_threads']}"))
    print("\n".join(f"{name:>16}: {value}" for name, value in lines))
