"""`doorward doctor --token`: puts one token through the gateway's checks, and records nothing."""

import re
from contextlib import AsyncExitStack, suppress
from functools import partial

from doorward.gateway.cli.database import NoDataError, stored
from doorward.gateway.cli.doctor.checks import CheckResult
from doorward.gateway.gate.identity.authenticate import Callers, check_organisation
from doorward.gateway.gate.identity.claims import principal_from
from doorward.gateway.gate.identity.tokens import InvalidToken, Tokens, Verified
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.tools import Pack, Principal

_BEARER = re.compile(r"^bearer\s+", re.IGNORECASE)


async def diagnose(settings: Settings, pack: Pack, token: str) -> CheckResult:
    try:
        verified, user = await _authenticate(settings, pack, _BEARER.sub("", token.strip()))
    except InvalidToken as refused:
        return CheckResult("token", "FAIL", f"It is refused ({refused.why}): {refused.cause}")
    except (Refusal, SetupError, PolicyError) as error:
        text = f"It cannot be checked. Run `doorward doctor` alone.\n{error}"
        return CheckResult("token", "FAIL", text)
    place = f"in the {verified.signed.issuer.header or 'Authorization'} header"
    routes = "on /mcp only" if verified.for_mcp else "on every route but /mcp"
    roles = ", ".join(sorted(user.assigned_roles)) or "none that the policy declares"
    text = f"It names {user.email} of the organisation {user.org_id}. Roles: {roles}."
    return CheckResult("token", "ok", f"{text}\nIt works {place}, {routes}.")


async def _authenticate(settings: Settings, pack: Pack, token: str) -> tuple[Verified, Principal]:
    async with AsyncExitStack() as stack:
        database = None
        demo = False
        with suppress(NoDataError):
            database, demo = await stack.enter_async_context(stored(settings))
        policy = compile_policy(read_folder(settings.policy_folder(demo=demo)), pack)
        tokens = Tokens(policy.identity, partial(settings.secret, demo=demo))
        verified = await tokens.check(token)
        if database:
            callers = Callers(pack, policy, tokens, database, Trail(database))
            return verified, await callers.active_user(verified)
    if not pack.is_empty:
        raise SetupError("The token is valid, but there is no database yet to find its user in.")
    user = principal_from(policy, verified.signed)
    check_organisation(verified.signed, user)
    return verified, user
