"""The console's routes. They need the grant `@console`, and show the caller's organisation."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from doorward.gateway.chat.metering import Statement
from doorward.gateway.gate import tool_schemas
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.identity.suspensions import is_suspended
from doorward.gateway.infra.audit import search
from doorward.gateway.infra.audit.filters import Address, Filter
from doorward.gateway.infra.audit.index import Narrowing
from doorward.gateway.infra.audit.monitor import ChainState
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.workers import Worker, running, texts_of
from doorward.gateway.policy import Channel
from doorward.gateway.policy.catalog.external_tool import fixed_of
from doorward.gateway.policy.files.folder import IDENTITY, Texts
from doorward.gateway.policy.files.grants import CONSOLE, LABELS
from doorward.gateway.review.console_records import ConsoleRecords, Story
from doorward.gateway.review.explain import Explanation, explain, explain_without_pack
from doorward.gateway.review.matrix import Access, matrix
from doorward.gateway.review.partial_caller import last_seen
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import (
    ApiCaller,
    GatewayDep,
    read_model,
    require_permission,
    takes,
)

router = APIRouter(prefix="/api/v1/console", tags=["console"])


async def _console_caller(caller: ApiCaller, gateway: GatewayDep) -> Caller:
    await require_permission(gateway, caller, CONSOLE)
    return caller


ConsoleCaller = Annotated[Caller, Depends(_console_caller)]


class Status(BaseModel):
    revision: str
    workers: list[Worker]


class Source(BaseModel):
    revision: str
    files: dict[str, str]


class Wanted(Filter):
    label: Annotated[str, Field(max_length=200)] | None = None
    """Words of a row's label, or a person's address. It needs the grant `@labels`."""


class Export(Wanted):
    format: Literal["csv", "jsonl"] = "jsonl"


class Supposed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: str = Field(max_length=200)
    tool: str = Field(max_length=200)
    arguments: dict[str, Any] = {}
    """Rows are given by id."""
    channel: Channel = "chat"


async def _label_conditions(
    gateway: Gateway, records: ConsoleRecords, wanted: Wanted
) -> list[Narrowing]:
    if not (wanted.label and wanted.label.strip()):
        return []
    await require_permission(gateway, records.caller, LABELS)
    return [await records.with_label(wanted.label)]


@router.get("/records")
async def list_records(
    caller: ConsoleCaller, gateway: GatewayDep, wanted: Annotated[Wanted, Query()]
) -> search.Entries:
    """List up to 100 audit records, the newest first.

    `before` and `after` are values of `seq`. A record that does not match its hash has `damaged`.
    `label` works if at most 1,000 rows match it. A search that takes over five seconds gets 503.
    """
    records = ConsoleRecords(gateway.console_pool, caller)
    labelled = await _label_conditions(gateway, records, wanted)
    found = await search.page(gateway.console_pool, caller.principal.org_id, wanted, *labelled)
    await records.prepare(found.items)
    return found


@router.get("/story")
async def read_story(
    caller: ConsoleCaller, gateway: GatewayDep, seq: Annotated[int, Query(ge=0, le=2**63 - 1)]
) -> Story:
    """A record, with those of its call's proposal, approvals, letters and run.

    It stops at about 500 records.
    """
    return await ConsoleRecords(gateway.console_pool, caller).story(seq)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {}, "application/jsonl": {}}}},
)
async def export_records(
    caller: ConsoleCaller, gateway: GatewayDep, wanted: Annotated[Export, Query()]
) -> StreamingResponse:
    """The oldest first. The export is itself recorded."""
    records = ConsoleRecords(gateway.console_pool, caller)
    labelled = await _label_conditions(gateway, records, wanted)
    await gateway.trail.record(caller.record("console.export", None, {"format": wanted.format}))
    as_csv = wanted.format == "csv"
    entries = search.every(gateway.console_pool, caller.principal.org_id, wanted, *labelled)
    return StreamingResponse(
        search.export(records.prepared(entries), as_csv=as_csv),
        media_type="text/csv" if as_csv else "application/jsonl",
        headers={"Content-Disposition": f'attachment; filename="audit.{wanted.format}"'},
    )


@router.get("/denials")
async def count_denials(
    caller: ConsoleCaller,
    gateway: GatewayDep,
    hours: Annotated[int, Query(ge=1, le=720)] = 24,
    actor: Address | None = None,
) -> list[search.Bucket]:
    return await search.denials(gateway.console_pool, caller.principal.org_id, hours, actor)


@router.get("/actors")
async def list_actors(caller: ConsoleCaller, gateway: GatewayDep, part: Address) -> list[str]:
    """Up to ten addresses in the organisation's records that contain `part`."""
    return await search.actors(gateway.console_pool, caller.principal.org_id, part)


@router.get("/usage")
async def read_usage(
    caller: ConsoleCaller, gateway: GatewayDep, days: Annotated[int, Query(ge=1, le=366)] = 30
) -> Statement:
    """Model calls and tokens, by day and feature."""
    return await gateway.meter.statement(caller, days)


@router.get("/chain")
async def read_chain(_caller: ConsoleCaller, gateway: GatewayDep) -> ChainState:
    """Each check reads the new records and a slice of the older ones, and says how far it is."""
    return await gateway.chain.state()


@router.get("/status")
async def read_status(caller: ConsoleCaller, gateway: GatewayDep) -> Status:
    """What each worker runs, and any revision that it refused."""
    return Status(revision=caller.policy.revision, workers=await running(gateway.console_pool))


@router.get("/matrix")
def read_matrix(caller: ConsoleCaller) -> list[Access]:
    """The matrix under the tier of the viewer's organisation."""
    policy = caller.policy
    return list(matrix(policy.in_tier(policy.limits.tier_name(caller.principal.org_id))))


@router.get("/tools")
async def list_arguments(caller: ConsoleCaller) -> dict[str, dict[str, Any]]:
    """Every tool, granted or not, with each argument's schema. `refers` marks a row's id."""
    found: dict[str, dict[str, Any]] = {}
    for tool in caller.policy.pack.tools:
        schemas = tool_schemas.fields(tool)
        found[tool.name] = {}
        for name, field in tool.input.model_fields.items():
            argument = field.alias or name
            if any(fixed.name == argument for fixed in fixed_of(tool)):
                continue
            schema = schemas.get(argument)
            if not isinstance(schema, dict):  # A schema may be just `true`.
                schema = {}
            marks = {"refers": name in tool.refs, "required": field.is_required()}
            found[tool.name][argument] = schema | marks
    return found


@router.get("/policy")
async def read_policy(
    caller: ConsoleCaller,
    gateway: GatewayDep,
    revision: Annotated[str | None, Query(pattern="^[0-9a-f]{16}$")] = None,
) -> Source:
    """The files of the running revision, or of an earlier one."""
    revision = revision or caller.policy.revision
    texts: Texts | None = caller.policy.texts
    if revision != caller.policy.revision:
        texts = await texts_of(gateway.console_pool, revision)
    if texts is None:
        raise Refusal(Reason.NOT_FOUND, "No such revision has run here.")
    hidden = (IDENTITY, *texts.tests)  # Issuers may name other organisations.
    files = {name: text for name, text in texts.items() if name not in hidden}
    return Source(revision=revision, files=files)


@router.post("/explain", openapi_extra=takes(Supposed))
async def explain_call(request: Request, caller: ConsoleCaller, gateway: GatewayDep) -> Explanation:
    """How a colleague's call would be judged. Nothing runs.

    With no pack, a colleague has the roles of their last call, and their other claims are unknown.
    """
    asked = await read_model(request, Supposed)
    person = None
    if caller.policy.pack.is_empty:
        person = await last_seen(gateway.console_pool, caller, asked.user, asked.channel)
        if person and await is_suspended(gateway.console_pool, person.caller.principal):
            person = None
    other = person.caller if person else await gateway.callers.find(asked.user, asked.channel, None)
    if other is None or other.principal.org_id != caller.principal.org_id:
        raise Refusal(Reason.NOT_FOUND, "Your organisation has no such active user.")
    await gateway.trail.record(
        caller.record("console.explain", None, {"as": other.principal.email})
    )
    totals = gateway.gate.totals
    if person:
        return await explain_without_pack(person, asked.tool, asked.arguments, totals=totals)
    async with gateway.database.read() as db:
        return await explain(
            gateway.scopes, db, other, asked.tool, asked.arguments, by_name=False, totals=totals
        )
