"""A small pack that is not LynkedUp, with its policy beside it. The gateway's tests run on it.

Ann and Bob are clerks and Eve is their boss. Rex is the boss of another organisation. Each has a
folder with one open note, and the note's id is its owner's: Ann 1, Bob 2, Eve 3, Rex 4.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID, uuid4

from pydantic import Field
from sqlalchemy import ForeignKey, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from doorward import tools
from doorward.tools import Arguments, Item, Page, Receipt, Ref, RefersTo, Result, RowType, tool

FOLDER = Path(__file__).parent
SSNS = {"ann": "536-90-4399", "bob": "412-68-1177", "eve": "287-45-9021", "rex": "601-33-7458"}
ACCOUNT = "000839274615"


class Base(DeclarativeBase):
    org_id: Mapped[int]


class Person(Base):
    __tablename__ = "people"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str | None]
    ssn: Mapped[str]


class Folder(Base):
    __tablename__ = "folders"
    id: Mapped[UUID] = mapped_column(primary_key=True, default=uuid4)
    owner_id: Mapped[int | None] = mapped_column(ForeignKey("people.id"))
    title: Mapped[str]
    budget_cents: Mapped[int | None]
    notes: Mapped[list["Note"]] = relationship(back_populates="folder")


class Note(Base):
    __tablename__ = "notes"
    id: Mapped[int] = mapped_column(primary_key=True)
    folder_id: Mapped[UUID] = mapped_column(ForeignKey("folders.id"))
    text: Mapped[str]
    closed: Mapped[bool] = mapped_column(default=False)
    folder: Mapped[Folder] = relationship(back_populates="notes")


@dataclass(frozen=True, kw_only=True)
class Principal(tools.Principal):
    id: int
    org_id: int


class PersonItem(Item):
    of = Person
    id: int
    name: str
    ssn: str


class NoteItem(Item):
    of = Note
    id: int
    text: str


class Anything(Receipt):
    value: Any = None


class Total(Result):
    budget_cents: int


class Sensitive(Arguments):
    sensitive: bool = False


class NewNote(Arguments):
    folder_id: Annotated[Ref, RefersTo(Folder)]
    text: str = Field(max_length=500)


class OneNote(Arguments):
    note_id: Annotated[Ref, RefersTo(Note, prefer=~Note.closed)]


async def careless(ctx):
    """A test replaces this with what the two careless tools are to do."""


async def _page(ctx, model, item):
    rows = (await ctx.db.scalars(select(model).order_by(model.id))).all()
    return Page[item](items=rows, total=len(rows), next_cursor=None)


@tool("read", target=Person, reveal_if=lambda args: args.sensitive)
async def list_people(ctx, args: Sensitive) -> Page[PersonItem]:
    """Everyone in the office."""
    return await _page(ctx, Person, PersonItem)


@tool("read", target=Note)
async def list_notes(ctx, args: Arguments) -> Page[NoteItem]:
    """The notes in your folders."""
    return await _page(ctx, Note, NoteItem)


@tool("read", target=Folder)
async def total_budget(ctx, args: Arguments) -> Total:
    """What the folders may cost."""
    return Total(budget_cents=sum(await ctx.db.scalars(select(Folder.budget_cents))))


@tool("write", target=Note, action="create")
async def add_note(ctx, args: NewNote) -> Receipt:
    """Add a note to a folder."""
    folder = await ctx.get(Folder, args.folder_id)
    ctx.db.add(Note(org_id=folder.org_id, folder_id=folder.id, text=args.text))
    others = await ctx.db.scalars(select(Note.id).where(Note.folder_id == folder.id))
    ctx.effect(f"Make it note {len(others.all())} of {folder.title}")
    return Receipt(summary=f"Added: {args.text}")


@tool("write", target=Note, action="close")
async def close_note(ctx, args: OneNote) -> Receipt:
    """Close a note."""
    note = await ctx.get(Note, args.note_id)
    if note.closed:
        raise tools.WrongState("It is closed already.")
    note.closed = True
    return Receipt(summary="Closed.")


@tool("read")
async def careless_read(ctx, args: Arguments) -> Anything:
    """Whatever a test asks."""
    return Anything(summary="Ran.", value=await careless(ctx))


@tool("write")
async def careless_write(ctx, args: Arguments) -> Anything:
    """Whatever a test asks, with no confirmation."""
    return Anything(summary="Ran.", value=await careless(ctx))


async def _find(db, email):
    active = select(Person).where(Person.name == email.partition("@")[0], Person.role.is_not(None))
    row = (await db.execute(active)).first()
    return row and Principal(
        id=row.id,
        org_id=row.org_id,
        name=row.name,
        email=email,
        assigned_roles=frozenset([row.role]),
    )


async def _seed(session, now):
    for number, (name, ssn) in enumerate(SSNS.items(), 1):
        org, role = 2 if name == "rex" else 1, "CLERK" if number < 3 else "BOSS"
        session.add(Person(org_id=org, name=name, role=role, ssn=ssn))
        await session.flush()
        folder = Folder(org_id=org, owner_id=number, title=f"{name} taxes", budget_cents=10**number)
        folder.notes = [Note(org_id=org, text=f"{name} wrote: SSN {ssn}, acct {ACCOUNT}")]
        session.add(folder)
        await session.flush()


pack = tools.Pack(
    name="office",
    prompt="You help in an office.",
    roles=["CLERK", "BOSS"],
    principal_type=Principal,
    find_principal=_find,
    rows=[
        RowType(Person, "person", select(Person.id, Person.name)),
        RowType(Folder, "folder", select(Folder.id, Folder.title)),
        RowType(Note, "note", select(Note.id, Note.text)),
    ],
    tools=[
        *(list_people, list_notes, total_budget, add_note, close_note),
        *(careless_read, careless_write),
    ],
    migrations=FOLDER / "migrations",
    snapshot=[
        tools.Glance(list_notes, {}, lambda page: f"Notes: {page.total}, {page.items[0].text}"),
        tools.Glance(
            total_budget, {}, lambda t: f"Budget: {t.budget_cents}", lambda t: "Mind the budget"
        ),
    ],
    demo=tools.Demo(_seed, [*SSNS], [tools.Example("CLERK", "My notes?", "/list_notes")]),
)
