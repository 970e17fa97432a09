"""Watches a policy folder. A change goes live once it is validated, or is refused with a cause."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import closing
from pathlib import Path

from doorward.gateway.infra.errors import as_refusal
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.workers import Refused
from doorward.gateway.policy import Policy, PolicyError
from doorward.gateway.policy.files.folder import Texts, names, read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.server.reload.vetted import Vetter
from doorward.tools import Pack

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 2
_MAX_PROBLEMS = 20
_log = logging.getLogger("doorward")


class Watcher:
    """Polls a folder, and passes each new valid revision to `adopt`.

    `adopt` may raise `SetupError` to refuse the revision. `report` gets each refused revision, and
    None when the folder holds the running one again.
    """

    def __init__(
        self,
        folder: Path,
        pack: Pack,
        vetter: Vetter,
        running: Policy | None,
        adopt: Callable[[Policy], Awaitable[None]],
        report: Callable[[Refused | None], Awaitable[None]],
    ) -> None:
        self._folder = folder
        self._pack = pack
        self._vetter = vetter
        self._running = running
        self._adopt = adopt
        self._report = report

    async def watch(self) -> None:
        with closing(self._vetter):
            await self._poll()

    async def _poll(self) -> None:
        stamp = None
        loaded_stamp = None
        while True:
            try:
                previous_stamp = stamp
                stamp = await asyncio.to_thread(_stamp, self._folder)
                # A save of several files is loaded only once it has been still for one poll.
                if stamp == previous_stamp and stamp != loaded_stamp:
                    await self._load(await asyncio.to_thread(read_folder, self._folder))
                    loaded_stamp = stamp
            except Exception as error:  # noqa: BLE001 - it is tried again
                _log.error("The policy was not reloaded: %s", as_refusal(error).message)
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)

    async def _load(self, texts: Texts) -> None:
        if self._running and texts.revision == self._running.revision:
            await self._report(None)
            return
        try:
            await asyncio.to_thread(self._vetter.vet, texts)
            policy = await asyncio.to_thread(compile_policy, texts, self._pack)
            await self._adopt(policy)
        except (PolicyError, SetupError) as error:
            problems = str(error).splitlines()[:_MAX_PROBLEMS]
            kept = f"{self._running.revision} still runs" if self._running else "none runs"
            message = "Revision %s in %s is REFUSED, and %s:\n%s"
            _log.error(message, texts.revision, self._folder, kept, "\n".join(problems))
            await self._report(Refused(revision=texts.revision, problems=problems))
        else:
            self._running = policy
            _log.info("Revision %s in %s is loaded.", policy.revision, self._folder)


def _stamp(folder: Path) -> Hashable:
    """A value that changes when any file does.

    It follows links, so it also changes when a mounted folder is swapped for another.
    """
    stamps: list[Hashable] = []
    for name in names(folder):
        try:
            found = (folder / name).stat()
            stamps.append((name, found.st_ino, found.st_size, found.st_ctime_ns))
        except OSError:
            stamps.append(name)
    return tuple(stamps)
