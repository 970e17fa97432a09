"""Runs one stage of a check on another core, while this process does the next."""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn, TypeVar

T = TypeVar("T")


@contextmanager
def forked(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Starts `work` in a copy of this process, and yields a function that waits for its result.

    That function does the work itself if no copy could be made or the copy failed. So the work is
    never skipped, and its errors are raised in this process.
    """
    if not _is_safe_to_fork():
        yield work
        return
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        try:
            child = os.fork()
        except OSError:
            child = None
        if child == 0:
            pipe.close()
            _answer(work, writing)
        os.close(writing)

        def result() -> T:
            try:
                found: T = pickle.load(pipe)  # noqa: S301 - from our own child
            except (EOFError, pickle.UnpicklingError):
                return work()
            return found

        try:
            yield result
        finally:
            if child:
                with suppress(ProcessLookupError, ChildProcessError):  # If SIGCHLD is ignored.
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)


def _is_safe_to_fork() -> bool:
    """Another thread could hold a lock that the copy needs. Only Linux lists them all here."""
    return sys.platform == "linux" and len(list(Path("/proc/self/task").glob("*"))) == 1


def _answer(work: Callable[[], object], descriptor: int) -> NoReturn:
    try:
        with os.fdopen(descriptor, "wb") as pipe:
            pipe.write(pickle.dumps(work()))
    finally:
        os._exit(0)
