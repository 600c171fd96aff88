"""Compile the Cython modules: the hot ones once per instruction set, and with OpenMP where the compiler has it.

FASTSVM_OPENMP=0 builds without OpenMP. FASTSVM_CHECKED=1 adds bounds checks and AddressSanitizer.
"""

import os
import platform
import sys
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CHECKED = os.environ.get("FASTSVM_CHECKED") == "1"
MSVC = sys.platform == "win32"
# A universal Python on macOS would compile each module for two processors, but VARIANTS suits only this one.
if sys.platform == "darwin":
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")

# Modules named in fastsvm.runtime.load_variant calls. All other .pyx files are built once.
HOT = ["fastsvm/kernels/_tiles.pyx", "solvers/_smo.pyx", "solvers/_gvpm.pyx", "solvers/_npa.pyx"]

VARIANTS: dict[str, list[str]] = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64") and not MSVC:
    VARIANTS["avx2"] = ["-mavx2", "-mfma"]
    VARIANTS["avx512"] = [
        "-mfma",
        *(f"-mavx512{part}" for part in ("f", "dq", "bw", "vl")),
        "-mprefer-vector-width=512",
    ]

# Never -ffast-math: it would make the whole process flush subnormal numbers.
FLAGS = ["/O2"] if MSVC else ["-O3", "-fno-trapping-math", "-fno-math-errno", "-fno-wrapv", "-ffp-contract=fast"]
DEBUG = [] if MSVC else ["-O1", "-g1", "-fsanitize=address"] if CHECKED else ["-g0"]


def module_name(source: Path) -> str:
    name = ".".join(source.with_suffix("").parts)
    return name if name.startswith("fastsvm.") else f"fastsvm.{name}"


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(name, [str(source)], extra_compile_args=FLAGS + DEBUG + flags, extra_link_args=list(DEBUG))


def variant(source: Path, name: str) -> Extension:
    """A module that only includes `source`, because Cython derives a module's entry point from its file name."""
    stub = Path("build/variants", f"{source.stem}_{name}.pyx")
    if not stub.exists():
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(f'include "{source.as_posix()}"\n')
    return extension(f"{module_name(source)}_{name}", stub, VARIANTS[name])


def extensions() -> list[Extension]:
    found = []
    for source in sorted([*Path("fastsvm").rglob("*.pyx"), *Path("solvers").glob("*.pyx")]):
        if source.as_posix() in HOT:
            found += [variant(source, name) for name in VARIANTS]
        else:
            found.append(extension(module_name(source), source, []))
    return found


class BuildWithOpenMP(build_ext):
    def build_extensions(self) -> None:
        flags = ["/openmp" if MSVC else "-fopenmp"]
        if os.environ.get("FASTSVM_OPENMP") != "0" and self.compiles_openmp(flags):
            for module in self.extensions:
                module.extra_compile_args += flags
                module.extra_link_args += [] if MSVC else flags
        else:
            self.warn("building without OpenMP: fastsvm will compute kernel values on one thread")
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def compiles_openmp(self, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], output_dir=folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", output_dir=folder, extra_postargs=flags)
            except (CompileError, LinkError):
                return False
        return True


setup(
    packages=[*find_packages(include=["fastsvm", "fastsvm.*"]), "fastsvm.solvers"],
    package_dir={"fastsvm": "fastsvm", "fastsvm.solvers": "solvers"},
    package_data={"": ["py.typed", "*.pyi", "*.cu"]},
    include_package_data=False,
    cmdclass={"build_ext": BuildWithOpenMP},
    ext_modules=cythonize(
        extensions(),
        build_dir="build/checked" if CHECKED else "build/cython",
        include_path=["."],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
)
