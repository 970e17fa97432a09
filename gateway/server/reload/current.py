"""The revision that decides, and the candidate that shadows it."""

from collections.abc import Callable, Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Any

from doorward.gateway.gate.identity.authenticate import Callers
from doorward.gateway.gate.identity.tokens import Tokens
from doorward.gateway.infra.settings import Settings
from doorward.gateway.infra.telemetry.metrics import Metrics
from doorward.gateway.infra.workers import Refused, WorkerRegistry
from doorward.gateway.policy import Policy
from doorward.gateway.server.reload.vetted import Vetter
from doorward.gateway.server.reload.watcher import Watcher


class CurrentPolicy:
    """Holds the running revision, and replaces it when a watcher finds a valid new one."""

    def __init__(
        self,
        callers: Callers,
        registry: WorkerRegistry,
        metrics: Metrics,
        secret: Callable[[str], str],
        check_services: Callable[[Policy], None],
    ) -> None:
        self.callers = callers
        """It is replaced whole, so a request gets its issuers and its rules from one revision."""
        self.candidate: Policy | None = None
        self.registry = registry
        self._metrics = metrics
        self._secret = secret
        self._check_services = check_services

    def jobs(
        self, settings: Settings, folder: Path
    ) -> list[Callable[[], Coroutine[Any, Any, None]]]:
        pack = self.callers.pack
        running = self.callers.policy
        vetter = Vetter(settings, pack, self._secret)
        watcher = Watcher(folder, pack, vetter, running, self._adopt, self._refuse)
        jobs = [self.registry.heartbeat, watcher.watch]
        if settings.shadow_dir:
            vetter = Vetter(settings, pack, self._secret, "shadow")
            shadow = Watcher(
                settings.shadow_dir,
                pack,
                vetter,
                None,
                self._adopt_candidate,
                self._refuse_candidate,
            )
            jobs.append(shadow.watch)
        return jobs

    async def _adopt(self, policy: Policy) -> None:
        self._check_services(policy)
        tokens = self.callers.tokens
        if policy.identity != self.callers.policy.identity:
            tokens = Tokens(policy.identity, self._secret)
        await self.registry.load(policy)
        self.callers = replace(self.callers, policy=policy, tokens=tokens)
        self._metrics.reloads.labels("loaded").inc()
        self._metrics.refused.set(0)

    async def _refuse(self, refused: Refused | None) -> None:
        self._metrics.refused.set(refused is not None)
        if refused:
            self._metrics.reloads.labels("refused").inc()
        await self.registry.refuse(refused)

    async def _adopt_candidate(self, policy: Policy) -> None:
        self.candidate = policy
        await self.registry.note(shadow=policy.revision, shadow_refused=None)

    async def _refuse_candidate(self, refused: Refused | None) -> None:
        await self.registry.note(shadow_refused=refused)
