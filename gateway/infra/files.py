"""Replacing a user's file in one step, so that a failure leaves the old one as it was."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yields an empty draft, which takes the file's place if the block ends without an error.

    A link is followed. A file that exists keeps its permissions, and a new one gets `mode`, less
    the umask. Anything but a writable regular file raises `OSError`.
    """
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".doorward-{uuid4().hex}.draft")
    draft.touch(mode, exist_ok=False)
    try:
        yield draft
        _flush(draft, os.O_RDWR)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
        if os.name == "posix":  # Only there can a folder be opened.
            _flush(target.parent, os.O_RDONLY)
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
