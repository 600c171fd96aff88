"""How much memory the process can still take, a container's limit included."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")
TRIVIAL = 32 * 2**20  # smaller requests are granted without asking the system, which takes longer than a small fit

# Per version of Linux control groups: the pattern of its line in /proc/self/cgroup, its mount point, and
# the names of the limit, the usage, and the page cache that the kernel would drop before it refused memory.
_CGROUPS = [
    (r"^0::/(.*)$", "sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    (
        r":memory:/(.*)$",
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
]


def _read(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def _field(path: Path, name: str) -> int | None:
    match = re.search(rf"^{name}:?\s+(\d+)", _read(path), re.MULTILINE)
    return int(match[1]) if match else None


def _room_in_control_groups() -> Iterator[int]:
    membership = _read(ROOT / "proc/self/cgroup")
    for pattern, mount, limit_file, usage_file, droppable in _CGROUPS:
        for group in map(Path, re.findall(pattern, membership, re.MULTILINE)):
            for folder in (ROOT / mount / level for level in (group, *group.parents)):
                limit = _read(folder / limit_file).strip()
                if limit.isdigit():
                    usage = int(_read(folder / usage_file) or 0) - (_field(folder / "memory.stat", droppable) or 0)
                    yield max(0, int(limit) - usage)


def available_memory() -> int:
    """Bytes that can be allocated now. Outside Linux this is the physical memory, or unlimited if that is unknown."""
    kilobytes = _field(ROOT / "proc/meminfo", "MemAvailable")
    if kilobytes is not None:
        return min([1024 * kilobytes, *_room_in_control_groups()])
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else sys.maxsize


def affordable(wanted: float, share: float) -> int:
    """`wanted` bytes, or `share` of the available memory if that is less."""
    return int(wanted if wanted <= TRIVIAL else min(wanted, share * available_memory()))


def require_memory(needed: float, purpose: str, remedy: str) -> None:
    """Refuse at once what would otherwise fail, or be killed, in mid-allocation."""
    if needed > TRIVIAL and needed > (available := available_memory()):
        raise MemoryError(f"{purpose} needs {needed / 1e9:.3g} GB, but {available / 1e9:.3g} GB is available. {remedy}")
