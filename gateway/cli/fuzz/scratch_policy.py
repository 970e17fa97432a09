"""The user's policy, with only those changes that let it run against stand-ins."""

import json
from dataclasses import replace
from typing import Any, get_args

from doorward.gateway.backends.external.mcp_connection import digest
from doorward.gateway.cli.fuzz.planted import UUID
from doorward.gateway.cli.fuzz.scratch_database import organisation_columns
from doorward.gateway.cli.fuzz.stand_in import mcp_definition
from doorward.gateway.gate.identity.claims import implied_org
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.folder import PINS, Texts
from doorward.gateway.policy.files.identity import Identity, Issuer
from doorward.gateway.policy.files.limits import Rate
from doorward.gateway.policy.files.tools_lock import parse_pins
from doorward.gateway.policy.loading import compile_policy
from doorward.tools import Pack

JWT_SECRET = "DOORWARD_JWT_SECRET"  # noqa: S105 - the name of a variable
_NO_LIMIT = 1_000_000


def scratch_policy(policy: Policy, pack: Pack) -> Policy:
    """It has no rate limits, the stand-ins' pins, and one local issuer, so no keys are fetched."""
    if PINS in policy.texts:
        lock = _repinned(policy.texts[PINS])
        policy = compile_policy(Texts(policy.texts | {PINS: lock}), pack)
    issuer = Issuer.model_validate(
        {
            "issuer": "doorward-fuzz",
            "audience": "doorward",
            "algorithms": ["HS256"],
            "secret_env": JWT_SECRET,
            "local": True,
        }
    )
    if policy.pack.is_empty:
        issuer = issuer.model_copy(update={"organisations": (_organisation(policy),)})
    rates = policy.limits.default.model_copy(update=dict.fromkeys(get_args(Rate), _NO_LIMIT))
    limits = policy.limits.model_copy(update={"default": rates, "roles": {}})
    return replace(policy, identity=Identity(issuers=(issuer,)), limits=limits)


def _organisation(policy: Policy) -> str:
    """The user's organisation. If a token may name any, it is one that the tables can hold."""
    issuer = policy.identity.issuers[0]
    if issuer.bound_to or not issuer.org_claim:
        return implied_org(issuer)
    for database in policy.databases.values():
        for row in database.rows.values():
            if any(one.info["pin"].kind == "uuid" for one in organisation_columns(policy, row)):
                return UUID
    return "1"


def _repinned(text: str) -> str:
    """The lock file, for the stand-in MCP server and for databases on SQLite."""
    lock = json.loads(text)
    for service, pins in parse_pins(PINS, text).services.items():
        for name, pin in pins.items():
            if pin.digest:
                lock["services"][service][name]["digest"] = digest(mcp_definition(name, pin))
    for database in lock.get("databases", {}).values():
        if database["dialect"] != "sqlite":
            _move_to_sqlite(database)
    return json.dumps(lock)


def _move_to_sqlite(database: dict[str, Any]) -> None:
    """SQLite has one schema, so a table whose name is taken gets its schema's name before it."""
    names: dict[tuple[str, str], str] = {}
    for table in database["tables"].values():
        name = table["name"]
        if name.lower() in map(str.lower, names.values()):
            name = f"{table['schema']}_{name}"
        names[table["schema"], table["name"]] = name

    def moved(schema: str, name: str) -> tuple[str, str]:
        return "main", names.get((schema, name), f"{schema}_{name}")

    database["dialect"] = "sqlite"
    for table in database["tables"].values():
        table["schema"], table["name"] = moved(table["schema"], table["name"])
        table["sources"] = [moved(*source) for source in table.get("sources", ())]
        for key in table.get("foreign_keys", ()):
            target = moved(key["target_schema"], key["target_table"])
            key["target_schema"], key["target_table"] = target
        for column in table["columns"]:
            column["collation"] = None
            origins = column.get("origins", ())
            column["origins"] = [(*moved(schema, of), name) for schema, of, name in origins]
