"""Write a file completely or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


def require_writable(path: FilePath) -> None:
    """Raise the OSError that `replacing` would, so that long work need not be done first."""
    if _stream(path) is not None:
        return
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        code = errno.EISDIR
    elif not target.parent.is_dir():
        code = errno.ENOENT
    elif not all(os.access(part, os.W_OK) for part in (target, target.parent) if part.exists()):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), os.fspath(path))


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path`, or of the file that it links to, once the block has succeeded.

    It keeps the old file's permissions. A device, a pipe or standard output cannot be replaced and is written directly.
    """
    require_writable(path)
    if (stream := _stream(path)) is not None:
        with open(stream, "wb", closefd=not isinstance(stream, int)) as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".fastsvm-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                _copy_permissions(target.stat(), draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:  # name the user's file, and not the draft
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _stream(path: FilePath) -> FilePath | int | None:
    """What to open if `path` is not an ordinary file, and otherwise None."""
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    for descriptor in (1, 2):  # /dev/stdout may lead to an ordinary file, which the shell holds open
        with suppress(OSError):
            if os.path.samestat(found, os.fstat(descriptor)) and found.st_ino:
                return descriptor
    return None if stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode) else path


def _copy_permissions(old: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # only root may give a file away
            os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    draft.chmod(stat.S_IMODE(old.st_mode))
