"""Rewrites a query under a few rules, and runs it."""

import json

from doorward.gateway.backends.database.connections import ServiceDatabase, driver_of
from doorward.gateway.backends.database.rewriting.rewrite import rewrite
from doorward.gateway.backends.database.schema.reflection import reflect
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.files.folder import POLAR, Texts, read_folder
from doorward.gateway.policy.loading import compile_policy
from tests.support import outside

TOOLS = """
roles: [MEMBER]
principal: {team: text, teams: text list, ceiling: number}
services:
  shop: {via: database, tools: {query: {kind: read}}}
"""


class Rewriting:
    def __init__(self, url, texts):
        self.database = ServiceDatabase(url, "the URL")
        self.is_sqlite = self.database.dialect == "sqlite"
        self._texts = texts

    @classmethod
    async def of(cls, url, folder, classes=""):
        pin = (await reflect(url)).model_dump(mode="json", exclude_defaults=True)
        files = {
            "policies/tools.lock.json": json.dumps(
                {"format": 1, "services": {}, "databases": {"shop": pin}}
            ),
            "policies/fields.yaml": outside.FIELDS + classes,
        }
        return cls(url, read_folder(outside.write_folder(folder, TOOLS, {}, files=files)))

    def policy(self, rules):
        pack = load_settings(outside.NO_PACK).load_pack()
        return compile_policy(Texts({**self._texts, POLAR: rules}), pack)

    async def rows(self, policy, sql, parameters=None, **claims):
        rewritten = rewrite(sql, policy, member(policy, **claims), "shop", parameters)
        return await self.run(rewritten.text, rewritten.values)

    async def run(self, text, values):
        async with self.database.reading(timezone="Asia/Tokyo") as connection:
            driver = driver_of(connection)
            if self.is_sqlite:
                return list(await driver.execute_fetchall(text, values))
            return [tuple(row) for row in await driver.fetch(text, *values)]


def member(policy, **claims):
    fields = {"id": "ann", "org_id": "", "name": "Ann", "email": ""}
    fields |= {"team": "sales", "teams": (), "ceiling": 0.0, **claims}
    principal = policy.pack.principal_type(assigned_roles=frozenset({"MEMBER"}), **fields)
    return policy.with_roles(principal)
