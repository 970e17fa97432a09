"""Runs `query`, `describe_tables` and named queries on a service's database."""

import asyncio
from dataclasses import dataclass
from types import ModuleType

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.backends.database.connections import ServiceDatabases
from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.executor import Executor, Output, TakesEffect
from doorward.gateway.infra.offload import load_module
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.decision_types import AnyTool


@dataclass
class DatabaseReadExecutor(Executor):
    _databases: ServiceDatabases
    _reads: ModuleType | None = None
    """It imports the SQL parser, which a gateway with no database never needs."""

    takes_effect = TakesEffect.BEFORE_RECORD
    is_cancellable = True

    def handles(self, tool: AnyTool) -> bool:
        return isinstance(tool, DatabaseTool) and not tool.writes

    async def prepare(self, call: ValidCall) -> None:
        """The statement is noted now, so that the record of a denied call has it too."""
        self._reads = self._reads or await load_module(
            "doorward.gateway.backends.database.reads.read"
        )
        await asyncio.to_thread(self._reads.note_statement, call)

    async def execute(self, db: AsyncConnection | None, call: ValidCall) -> Output:
        from doorward.gateway.backends.database.reads import read

        return await read.run(self._databases, call)
