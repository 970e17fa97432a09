"""Vets a policy in a process of its own, so that a worker loads neither oso nor the solver."""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from threading import Timer
from typing import Any

from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.files.folder import POLAR, Texts
from doorward.gateway.policy.problems import PolicyError, Problem
from doorward.gateway.server.reload.pack_digest import pack_digest

_SECONDS = 120
_IDLE_SECONDS = 300
_PROGRAM = f"import gc; gc.disable(); from {__name__} import _main; _main()"
"""The child's program. It collects garbage only between revisions."""


@dataclass(frozen=True)
class Basis:
    """What the acceptance of a revision rests on, beside its texts."""

    files: list[str]
    """The code and data that were read."""
    read_since_ns: int
    pack_digest: str


def states_of(files: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """A state changes with any write, even one that restores the time of modification.

    A missing file is left out.
    """
    states: dict[str, tuple[int, ...]] = {}
    for file in files:
        with suppress(OSError):
            found = Path(file).stat()
            states[file] = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    return states


def vet_in_subprocess(texts: Texts, pack: str) -> Basis:
    with closing(VettingProcess(pack)) as process:
        return process.vet(texts)


class VettingProcess:
    """Starts when it is needed, and stays for five minutes, since one edit often follows another.

    The next revision then waits for no imports. The process is replaced if a file that it read has
    changed, since its verdict would be about code that is no longer installed.
    """

    def __init__(self, pack: str) -> None:
        self._pack = pack
        self._child: subprocess.Popen[bytes] | None = None
        self._started_ns = 0
        self._states: dict[str, tuple[int, ...]] = {}
        self._timer: Timer | None = None

    def vet(self, texts: Texts) -> Basis:
        """Raises `PolicyError` unless the texts pass the checker, their cases and invariants."""
        if texts.unread:
            raise PolicyError(texts.unread)
        try:
            verdict = self._ask(texts)
        except (OSError, ValueError):
            self.close()
            cause = f"it could not be vetted: the check failed, or took over {_SECONDS} s"
            raise PolicyError([Problem(POLAR, 1, 1, cause)]) from None
        if verdict["problems"]:
            raise PolicyError(Problem(*found) for found in verdict["problems"])
        return Basis(
            files=verdict["files"], read_since_ns=self._started_ns, pack_digest=verdict["pack"]
        )

    def close(self) -> None:
        self._stop_timer()
        if self._child:
            _end(self._child)

    def _ask(self, texts: Texts) -> Any:
        self._stop_timer()
        is_stale = states_of(self._states) != self._states
        if self._child is None or self._child.poll() is not None or is_stale:
            self.close()
            self._started_ns = time.time_ns()
            self._child = subprocess.Popen(  # noqa: S603 - this very module
                [sys.executable, "-P", "-c", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        child = self._child
        assert child.stdin and child.stdout  # noqa: S101
        self._end_after(_SECONDS)
        child.stdin.write(json.dumps([texts, self._pack, sys.path]).encode() + b"\n")
        child.stdin.flush()
        verdict = json.loads(child.stdout.readline())
        self._states = states_of(verdict["files"])
        self._end_after(_IDLE_SECONDS)
        return verdict

    def _end_after(self, seconds: float) -> None:
        self._stop_timer()
        timer = Timer(seconds, _end, [self._child])
        timer.daemon = True
        timer.start()
        self._timer = timer

    def _stop_timer(self) -> None:
        if timer := self._timer:
            timer.cancel()
            timer.join()


def _end(child: "subprocess.Popen[bytes]") -> None:
    child.kill()
    child.wait()
    with suppress(BrokenPipeError), child:  # This closes its pipes.
        pass


def _main() -> None:
    """Answers each line of standard input with a verdict, until the gateway is gone."""
    from doorward.gateway.backends.database import case_queries, named_queries
    from doorward.gateway.policy.vetting import vet

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches this process too.
    verdicts = os.fdopen(os.dup(1), "wb")
    if sys.platform == "linux":  # A fork must not keep the gateway waiting once this is killed.
        os.register_at_fork(after_in_child=verdicts.close)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A pack may print.
    opened = _note_opened_files()
    with suppress(BrokenPipeError), verdicts:
        for line in sys.stdin.buffer:
            if not line.endswith(b"\n"):
                break
            texts, pack_name, sys.path[:] = json.loads(line)
            pack = load_settings({"DOORWARD_PACK": pack_name}).load_pack()
            problems = []
            try:
                vet(Texts(texts), pack, named_queries.problems, sql_check=case_queries.refusal)
            except PolicyError as error:
                problems = [astuple(problem) for problem in error.problems]
            verdict = {"problems": problems, "pack": pack_digest(pack), "files": _read(opened)}
            verdicts.write(json.dumps(verdict).encode() + b"\n")
            verdicts.flush()
            gc.collect()
    gc.freeze()


def _read(opened: list[str]) -> list[str]:
    modules = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    names = {file for file in [*modules, *opened] if isinstance(file, str)}
    read = [Path(file).absolute() for file in names if "__pycache__" not in file]
    return sorted({str(file) for file in read if file.is_file()})


def _note_opened_files() -> list[str]:
    """Gives a list that grows by each file opened from now on, such as a pack's data."""
    opened = []

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            opened.append(os.fsdecode(arguments[0]))

    sys.addaudithook(note)
    return opened
