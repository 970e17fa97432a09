"""A loop in each worker that expires requests for approval, and sends their alerts."""

import asyncio
from collections.abc import Callable

from doorward.gateway.gate.proposals.alerts import Alerts
from doorward.gateway.gate.proposals.approvals import Approvals
from doorward.gateway.infra.errors import as_refusal
from doorward.gateway.policy import Policy

_INTERVAL_SECONDS = 1


async def watch(approvals: Approvals, alerts: Alerts | None, current: Callable[[], Policy]) -> None:
    """Expires overdue requests for approval, and sends the alerts that are due.

    It asks the database nothing until a revision of the policy has named an approver.
    """
    is_in_use = False
    while True:
        policy = current()
        is_in_use = is_in_use or bool(policy.approvers)
        try:
            if is_in_use:
                await approvals.expire(policy)
            if is_in_use and alerts:
                await alerts.send_due(policy)
        except Exception as error:  # noqa: BLE001 - as_refusal logs it, and the loop retries
            as_refusal(error)
        await asyncio.sleep(_INTERVAL_SECONDS)
