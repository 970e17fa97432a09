"""A small pack that has each kind of column, relation and argument."""

import enum
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel
from sqlalchemy import JSON, Column, Enum, ForeignKey, Table, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from doorward.tools import (
    Arguments,
    Pack,
    Principal,
    Receipt,
    Ref,
    RefersTo,
    Result,
    RowType,
    UtcDateTime,
    tool,
)


class Base(DeclarativeBase):
    pass


class State(enum.Enum):
    DRAFT = "draft"
    FINAL = "final"


class Team(Base):
    __tablename__ = "teams"
    id: Mapped[int] = mapped_column(primary_key=True)
    org_id: Mapped[int]
    lead_id: Mapped[int | None] = mapped_column(index=True)
    name: Mapped[str]
    parent_id: Mapped[int | None] = mapped_column(ForeignKey("teams.id"))
    parent: Mapped["Team | None"] = relationship(remote_side=[id], back_populates="children")
    children: Mapped[list["Team"]] = relationship(back_populates="parent")


class Tag(Base):
    __tablename__ = "tags"
    id: Mapped[int] = mapped_column(primary_key=True)
    org_id: Mapped[int]
    name: Mapped[str]


tagging = Table(
    "tagging",
    Base.metadata,
    Column("doc_id", ForeignKey("docs.id"), primary_key=True),
    Column("tag_id", ForeignKey("tags.id"), primary_key=True),
)


class Doc(Base):
    __tablename__ = "docs"
    id: Mapped[int] = mapped_column(primary_key=True)
    org_id: Mapped[int]
    owner_id: Mapped[int | None] = mapped_column(index=True)
    title: Mapped[str | None] = mapped_column("heading")
    pages: Mapped[int]
    price: Mapped[Decimal | None]
    secret: Mapped[bool]
    signed: Mapped[bool | None]
    state: Mapped[State]
    stage: Mapped[str | None] = mapped_column(Enum("draft", "review", name="stage"))
    due: Mapped[date | None]
    opened: Mapped[date]
    seen_at: Mapped[datetime | None] = mapped_column(UtcDateTime)
    device: Mapped[UUID | None]
    extra: Mapped[dict | None] = mapped_column(JSON)
    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id"), index=True)
    reviewers_id: Mapped[int | None] = mapped_column(ForeignKey("teams.id"))
    team: Mapped[Team] = relationship(foreign_keys=[team_id])
    reviewers: Mapped[Team | None] = relationship(foreign_keys=[reviewers_id])
    shares: Mapped[list["Share"]] = relationship(back_populates="doc")
    tags: Mapped[list[Tag]] = relationship(secondary=tagging)
    high_shares: Mapped[list["Share"]] = relationship(
        primaryjoin="and_(Share.doc_id == Doc.id, Share.level > 1)", viewonly=True
    )


class Share(Base):
    __tablename__ = "shares"
    id: Mapped[int] = mapped_column(primary_key=True)
    org_id: Mapped[int]
    user_id: Mapped[int | None] = mapped_column(index=True)
    level: Mapped[int]
    doc_id: Mapped[int] = mapped_column(ForeignKey("docs.id"))
    doc: Mapped[Doc] = relationship(back_populates="shares")


@dataclass(frozen=True, kw_only=True)
class Worker(Principal):
    id: int
    org_id: int
    team_id: int | None = None
    watched: frozenset[int] = frozenset()
    states: frozenset[str] = frozenset()
    device: UUID | None = None
    since: datetime | None = None


class ListDocs(Arguments):
    include_secret: bool = False
    state: State | None = None
    limit: int = 20


class Line(BaseModel):
    cents: int
    note: str | None = None


class PayDoc(Arguments):
    doc: Annotated[Ref, RefersTo(Doc)]
    cents: int
    method: Literal["card", "wire"] = "card"
    tip: int | None = None
    lines: tuple[Line, ...] = ()
    labels: list[str] | None = None


@tool("read", target=Doc)
async def list_docs(ctx, args: ListDocs) -> Result:
    """List documents."""


@tool("write", target=Doc, action="pay")
async def pay_doc(ctx, args: PayDoc) -> Receipt:
    """Pay for a document."""


@tool("read")
async def whoami(ctx, args: Arguments) -> Result:
    """Say who is asking."""


async def nobody(connection, subject):
    return None


pack = Pack(
    name="office",
    prompt="",
    roles=["BOSS", "CLERK", "GUEST"],
    principal_type=Worker,
    find_principal=nobody,
    rows=[
        RowType(Doc, "document", select(Doc.id, Doc.title)),
        RowType(Team, "team"),
        RowType(Share, "share"),
        RowType(Tag, "tag"),
    ],
    tools=[list_docs, pay_doc, whoami],
    migrations=Path(),
)


def worker(*roles, **fields):
    given = {"id": 1, "org_id": 1, "name": "a", "email": "a@office.example"} | fields
    return Worker(assigned_roles=frozenset(roles), **given)
