"""Logs why tokens are refused, and records those that are validly signed, at bounded rates.

Each minute, a worker records one token for each subject and reason, and `skipped` counts the
others. The reason is `expired`, `not_yet_valid`, `wrong_audience`, `wrong_header`, `bad_claim`,
`unverified_email`, `unknown_user`, `suspended` or `wrong_organisation`. A record that names no
known user has no organisation, so no console shows it.
"""

import logging
from collections import defaultdict
from contextlib import suppress
from time import monotonic
from uuid import uuid4

from doorward.gateway.gate.identity import claims
from doorward.gateway.gate.identity.directory import find_user
from doorward.gateway.gate.identity.tokens import (
    UNVERIFIED_EMAIL,
    InvalidToken,
    RefusedToken,
    Signed,
)
from doorward.gateway.gate.identity.values import MAX_ID
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy import Channel, Policy
from doorward.tools import Principal

UNKNOWN_USER = "unknown_user"
WRONG_ORGANISATION = "wrong_organisation"
_MAY_BE_SOMEONE_ELSE = (UNVERIFIED_EMAIL, WRONG_ORGANISATION)
_WINDOW_SECONDS = 60
_LINES_PER_REASON = 10
_RECORDS_PER_WINDOW = 20


class RefusedTokens:
    """Records refused tokens. In a minute, a worker records one per user and reason, 20 in all.

    It logs 10 different causes for each reason, so a flood of one kind hides no other kind.
    """

    def __init__(self, database: Database, trail: Trail) -> None:
        self._database = database
        self._trail = trail
        self._window_ends = 0.0
        self._recorded: set[tuple[str, str | None, str]] = set()
        self._logged: dict[str, set[str | None]] = defaultdict(set)
        self._skipped = 0

    async def record(
        self, refused: InvalidToken, policy: Policy, channel: Channel, address: str | None
    ) -> None:
        if monotonic() >= self._window_ends:
            self._window_ends = monotonic() + _WINDOW_SECONDS
            self._recorded.clear()
            self._logged.clear()
        self._log(refused)
        if not isinstance(refused, RefusedToken):
            return
        token = refused.token
        if not self._has_room((token.issuer.issuer, token.subject, refused.why)):
            self._skipped += 1
            return
        skipped = self._skipped
        self._skipped = 0
        with suppress(Refusal):  # An outage is logged where it is met, and the 401 stands.
            named, suspended = await self._named(token, policy)
            details = {
                "reason": "suspended" if suspended and refused.why == UNKNOWN_USER else refused.why,
                "issuer": token.issuer.issuer,
                "subject": token.subject[:MAX_ID] if token.subject else None,
                "channel": channel,
                "skipped": skipped,
            }
            record = Record(
                action="token.refuse",
                actor=None if refused.why in _MAY_BE_SOMEONE_ELSE else named,
                address=address,
                resource_type=None,
                resource_id=None,
                details=details,
                outcome="denied",
                id=uuid4().hex,
                org_id=str(named.org_id) if named else None,
            )
            await self._trail.record(record)

    def _log(self, refused: InvalidToken) -> None:
        logged = self._logged[refused.why]
        if refused.cause not in logged and len(logged) < _LINES_PER_REASON:
            logged.add(refused.cause)
            log = logging.getLogger("doorward")
            log.warning("A token is refused (%s): %s", refused.why, refused.cause)

    def _has_room(self, key: tuple[str, str | None, str]) -> bool:
        if key in self._recorded or len(self._recorded) >= _RECORDS_PER_WINDOW:
            return False
        self._recorded.add(key)
        return True

    async def _named(self, token: Signed, policy: Policy) -> tuple[Principal | None, bool]:
        """Whom the token names, and whether the pack's table has them as suspended.

        Their organisation's console shows the record.
        """
        pack = policy.pack
        if token.subject is None:
            return None, False
        if pack.is_empty:
            return claims.named_by(policy, token), False
        if pack.people:
            return await find_user(self._database, pack, token.subject) or (None, False)
        return await pack.find_principal(self._database, token.subject), False
