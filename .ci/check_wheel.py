"""Check a wheel against the checkout, from the checkout's root: python .ci/check_wheel.py WHEEL"""

import re
import subprocess
import sys
from zipfile import ZipFile

COMPILED = re.compile(r"(_baseline|_avx2|_avx512)?(\.[\w-]+)?\.(so|pyd)$")


def faults(wheel: str) -> list[str]:
    """It must hold the package's tracked files, its compiled modules with a stub for each, and nothing else."""
    tracked = subprocess.check_output(["git", "ls-files", "fastsvm", "solvers"], text=True).splitlines()
    sources = {re.sub("^solvers/", "fastsvm/solvers/", name) for name in tracked}
    modules = {name for name in sources if name.endswith(".pyx")}
    wanted = {name for name in sources if not name.endswith((".pxi", ".pxd"))}
    wanted |= {"fastsvm/py.typed", *(name.removesuffix(".pyx") + ".pyi" for name in modules)}

    with ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
    # A compiled module stands for its source.
    found = {COMPILED.sub(".pyx", name) for name in names if ".dist-info/" not in name}
    return [f"lacks {name}" for name in wanted - found] + [f"should not hold {name}" for name in found - wanted]


if __name__ == "__main__":
    sys.exit("\n".join(f"The wheel {fault}" for fault in sorted(faults(sys.argv[1]))) or None)
