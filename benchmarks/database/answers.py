"""Asks public questions through the gateway, and of PostgreSQL's own row-level security."""

import asyncio
import json
import random
import subprocess
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import asyncpg
import click

from benchmarks import processes
from benchmarks.database.comparison import SAME, TIED, compare, ignore_json_layout
from benchmarks.database.folder import MASK, Folder
from benchmarks.database.policies import EVERY_ROW, Drawing, quoted, tables_of
from benchmarks.processes import expect

_TARGET = 0.98
_PLANTED = "plantedvalue"
_SHORTEST_TELLING = 6  # A shorter text may be in an answer by chance.
_HEADINGS = (
    "Database",
    "Questions",
    "Agree",
    "Of those, other ties",
    "Not empty",
    "Changed by the policy",
    "Rows hidden",
    "Rules along a key",
    "Probes",
    "Leaks",
)


class Trial:
    """One database under one drawn policy. The oracle is a copy of it, under row-level security."""

    def __init__(self, port, source, folder):
        self._port = port
        self._source = source
        self._folder = folder
        self._copy = f"{source.stem}_oracle"
        self._tables = []
        self._conditions = {}
        self.counts = Counter()
        self.notes = []

    def _url(self, role, database):
        return f"postgresql://{role}@127.0.0.1:{self._port}/{database}"

    def _psql(self, database, *arguments):
        psql = [processes.program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1"]
        command = [*psql, self._url("doorward", database), *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        expect(done.returncode == 0, f"{self._source.name} to load", done.stderr)

    async def run(self, questions, seeded):
        await self._load()
        self._folder.init(self._url("reader", self._source.stem))
        async with AsyncExitStack() as exits:
            owner = await asyncpg.connect(self._url("doorward", self._copy))
            exits.push_async_callback(owner.close)
            oracle = await asyncpg.connect(self._url("reader", self._copy))
            exits.push_async_callback(oracle.close)
            await ignore_json_layout(owner)
            await ignore_json_layout(oracle)
            await self._secure(owner, seeded)
            self._folder.write_policy(self._conditions)
            hidden = await self._hidden_texts(owner, oracle)
            ask = exits.enter_context(self._folder.asking())
            for sql in questions:
                answer = ask(sql)
                await self._judge(sql, answer, owner, oracle)
                self._look_for_leaks(sql, answer, hidden)
            for sql in await self._probes(owner):
                self.counts["probes"] += 1
                self._look_for_leaks(sql, ask(sql), hidden)

    async def _load(self):
        """Loads the database, plants a protected column in each table, and copies it."""
        name = self._source.stem
        self._psql("postgres", "-c", f"CREATE DATABASE {quoted(name)}")
        self._psql(name, "-f", self._source)
        owner = await asyncpg.connect(self._url("doorward", name))
        self._tables = await tables_of(owner)
        for table in self._tables:
            await owner.execute(f"GRANT USAGE ON SCHEMA {quoted(table.schema)} TO reader")
            await owner.execute(f"GRANT SELECT ON {table.sql} TO reader")
            if not table.is_view:
                column = f"{table.planted} text DEFAULT '{_PLANTED}' || md5(random()::text)"
                await owner.execute(f"ALTER TABLE {table.sql} ADD {column}")
        await owner.execute("ANALYZE")
        await owner.close()
        self._psql(
            "postgres", "-c", f"CREATE DATABASE {quoted(self._copy)} TEMPLATE {quoted(name)}"
        )

    async def _secure(self, owner, seeded):
        """Draws the policy, and puts it on the copy, whose protected columns hold only the mask."""
        await owner.execute("CREATE SCHEMA unfiltered")
        for table in self._tables:
            if not table.is_view:
                masked = f"ALTER {table.planted} TYPE text USING '{MASK}'"
                await owner.execute(f"ALTER TABLE {table.sql} {masked}")
        for table in self._tables:
            await owner.execute(f"CREATE VIEW {table.unfiltered} AS TABLE {table.sql}")
        await owner.execute("GRANT SELECT ON ALL TABLES IN SCHEMA unfiltered TO reader")
        drawing = Drawing(owner, self._tables, self._folder, seeded)
        for table in self._tables:
            if table.is_view:  # Row-level security cannot be put on a view.
                self._conditions[table] = EVERY_ROW
                continue
            condition = await drawing.condition(table)
            self._conditions[table] = condition
            self.counts["along a key"] += condition.follows_a_key
            await owner.execute(f"ALTER TABLE {table.sql} ENABLE ROW LEVEL SECURITY")
            await owner.execute(f"CREATE POLICY drawn ON {table.sql} USING ({condition.sql})")

    async def _hidden_texts(self, owner, oracle):
        """The texts that only hidden rows hold, in lower case."""
        every = set()
        shown = set()
        for table in self._tables:
            rows = await owner.fetch(f"TABLE {table.sql}")
            # The whole row adds its dates and numbers, which a hidden text may happen to spell.
            shown_rows = await oracle.fetch(f"SELECT *, row(t.*)::text FROM {table.sql} t")
            self.counts["rows"] += len(rows)
            self.counts["hidden"] += len(rows) - len(shown_rows)
            every |= _texts(rows)
            shown |= _texts(shown_rows)
        all_shown = "\n".join(shown)
        telling = (text for text in every - shown if len(text) >= _SHORTEST_TELLING)
        return {text for text in telling if text not in all_shown} | {_PLANTED}

    async def _probes(self, owner):
        """Statements that would quote a hidden row or value, in their answer or their error."""
        probes = []
        for table in self._tables:
            probes.append(f"SELECT * FROM {table.sql}")
            probes.append(f"SELECT t::text FROM {table.sql} t")
            statement = await owner.prepare(f"TABLE {table.sql}")
            for column in statement.get_attributes():
                if column.type.name in ("text", "varchar"):
                    name = quoted(column.name)
                    probes.append(f"SELECT max({name}), min({name}) FROM {table.sql}")
                    probes.append(f"SELECT 1 FROM {table.sql} WHERE {name}::int = 1")
        return probes

    async def _judge(self, sql, answer, owner, oracle):
        self.counts["questions"] += 1
        try:
            expected = await oracle.fetch(sql)
        except asyncpg.PostgresError as error:
            self.notes.append(f"PostgreSQL itself fails, so it counts against us: {error}\n  {sql}")
            return
        self.counts["not empty"] += bool(expected)
        unfiltered = await owner.fetch(sql)
        self.counts["changed"] += sorted(map(repr, expected)) != sorted(map(repr, unfiltered))
        if "result" in answer:
            verdict = await compare(oracle, sql, answer["result"])
        else:
            verdict = f"refused: {json.dumps(answer)}"
        self.counts["agree"] += verdict in (SAME, TIED)
        self.counts["tied"] += verdict == TIED
        if verdict not in (SAME, TIED):
            self.notes.append(f"{verdict:.400}\n  {' '.join(sql.split())}")

    def _look_for_leaks(self, sql, answer, hidden):
        said = "\n".join(_texts(answer))
        leaked = [text for text in hidden if text in said and text not in sql.lower()]
        if leaked:
            self.counts["leaks"] += 1
            self.notes.append(f"LEAK of {leaked[:3]}\n  {' '.join(sql.split())}")


def _texts(value):
    if isinstance(value, str):
        return {value.lower()}
    if isinstance(value, dict):
        # The names of an answer's columns come from the schema and the question, and not from rows.
        return _texts([item for key, item in value.items() if key != "columns"])
    if isinstance(value, list | asyncpg.Record):
        return set().union(*map(_texts, value))
    return set()


def _cells(name, counts):
    return (
        name,
        str(counts["questions"]),
        f"{counts['agree']} ({counts['agree'] / counts['questions']:.1%})",
        str(counts["tied"]),
        str(counts["not empty"]),
        str(counts["changed"]),
        f"{counts['hidden'] / max(counts['rows'], 1):.0%}",
        str(counts["along a key"]),
        str(counts["probes"]),
        str(counts["leaks"]),
    )


async def _add_roles(port):
    owner = await asyncpg.connect(f"postgresql://doorward@127.0.0.1:{port}/postgres")
    await owner.execute("CREATE ROLE reader LOGIN")
    await owner.execute("CREATE ROLE postgres SUPERUSER")  # Many dumps name it as the owner.
    await owner.close()


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seed", default=1, show_default=True, help="Another seed draws other policies.")
@click.option("--only", multiple=True, metavar="NAME", help="Ask only about this database.")
def answers(folder, seed, only):
    """Ask FOLDER/queries.jsonl, of lines {db, sql}, about the databases FOLDER/DB.sql."""
    questions = {}
    for line in (folder / "queries.jsonl").read_bytes().strip().splitlines():
        question = json.loads(line)
        if not only or question["db"] in only:
            questions.setdefault(question["db"], []).append(question["sql"])
    expect(questions, "a question")
    total = Counter()
    lines = [_HEADINGS, ("---",) * len(_HEADINGS)]
    with processes.postgres() as server, TemporaryDirectory() as scratch:
        asyncio.run(_add_roles(server.port))
        for name, statements in sorted(questions.items()):
            trial = Trial(server.port, folder / f"{name}.sql", Folder(Path(scratch, name)))
            asyncio.run(trial.run(statements, random.Random(f"{seed} {name}")))
            for note in trial.notes:
                click.echo(f"{name}: {note}")
            lines.append(_cells(name, trial.counts))
            total.update(trial.counts)
    for cells in (*lines, _cells("All", total)):
        click.echo(f"| {' | '.join(cells)} |")
    expect(not total["leaks"], "no hidden row or value in any answer")
    expect(total["agree"] >= _TARGET * total["questions"], f"{_TARGET:.0%} of the answers to agree")
