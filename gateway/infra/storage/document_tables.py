"""The masked text of documents. `backends.documents.vectors` has the table of their embeddings."""

from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import uuid4

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.storage.tables import metadata
from doorward.tools import UtcDateTime

uploads = Table(
    "doorward_uploads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("org_id", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("document", Text),  # The id of the pack's row, once the upload is confirmed.
    Column("title", Text, nullable=False),
    Column("pages", Integer, nullable=False),
    Column("blank", JSON, nullable=False),
    Column("embedded", Boolean, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Index("ix_doorward_uploads_org", "org_id", "document"),
)

passages = Table(
    "doorward_passages",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("upload_id", ForeignKey(uploads.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("page", Integer, nullable=False),
    Column("text", Text, nullable=False),
)


async def store(db: AsyncConnection, pages: Sequence[Sequence[str]], **upload: str) -> str:
    """Stores a document, given as the chunks of each page, and returns the upload's id."""
    upload_id = uuid4().hex
    numbered = list(enumerate(pages, 1))
    await db.execute(
        uploads.insert().values(
            id=upload_id,
            pages=len(pages),
            blank=[page for page, chunks in numbered if not chunks],
            embedded=False,
            created_at=datetime.now(UTC),
            **upload,
        )
    )
    rows = [
        {"upload_id": upload_id, "page": page, "text": chunk}
        for page, chunks in numbered
        for chunk in chunks
    ]
    await db.execute(passages.insert(), rows)
    return upload_id
