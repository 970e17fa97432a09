"""Contracts, certificates and reports, each filed under one vendor, project or property."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, model_validator
from sqlalchemy import select

from doorward.tools import (
    Arguments,
    Item,
    Library,
    NotShown,
    Page,
    Ref,
    RefersTo,
    Result,
    given,
    schema_rules,
    tool,
)
from doorward.tools.lynkedup.arguments import Title
from doorward.tools.lynkedup.listing import Paged, Saved, page, select_for
from doorward.tools.lynkedup.phrases import counted
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import Document, Project, Property, Vendor


class FiledUnder(Arguments):
    vendor_id: Annotated[Ref | None, RefersTo(Vendor)] = None
    project_id: Annotated[Ref | None, RefersTo(Project)] = None
    property_id: Annotated[Ref | None, RefersTo(Property)] = None

    @property
    def parents(self) -> dict[str, int | str]:
        """The vendor, project and property that are given, by column."""
        return self.model_dump(include=set(FiledUnder.model_fields), exclude_none=True)


class NewDocument(FiledUnder):
    model_config = schema_rules({"oneOf": [given(name) for name in FiledUnder.model_fields]})

    title: Title
    upload_id: Annotated[str, Field(max_length=64), NotShown()]

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if len(self.parents) != 1:
            raise ValueError("give one of vendor_id, project_id and property_id")
        return self


@tool("write", target=Document, action="create")
async def add_document(ctx: Ctx, args: NewDocument) -> Saved:
    """File an upload. POST /api/v1/documents takes the file, and makes this call."""
    row = Document(
        **args.parents,
        org_id=ctx.principal.org_id,
        title=args.title,
        added_by_id=ctx.principal.id,
        added_at=ctx.now,
    )
    ctx.db.add(row)
    await ctx.db.flush()
    upload = await ctx.index.attach(row.id, args.upload_id)
    ctx.effect(f"Keep the masked text of {counted(upload.pages, 'page')}, and not the file")
    if upload.pages_without_text:
        blank = ", ".join(str(number) for number in upload.pages_without_text)
        ctx.effect(f"Leave out the pages with no text, which may be scans: {blank}")
    return Saved(summary=f"Added document #{row.id}.", id=row.id, status="searchable")


class Filed(Item):
    of = Document
    id: int
    title: str
    vendor_id: int | None
    project_id: int | None
    property_id: int | None
    added_at: datetime
    untrusted: bool = True


class WhichDocuments(Paged, FiledUnder):
    pass


@tool("read", target=Document)
async def list_documents(ctx: Ctx, args: WhichDocuments) -> Page[Filed]:
    """Uploaded documents, the newest first."""
    query = select_for(Filed).filter_by(**args.parents).order_by(Document.id.desc())
    return Page[Filed](**await page(ctx, args, Filed, query))


class Search(FiledUnder):
    query: Annotated[str, Field(min_length=1, max_length=500)]
    limit: Annotated[int, Field(ge=1, le=10)] = 3


class Passage(Result):
    document_id: int
    document: str
    page: int
    text: str
    score: Annotated[float, NotShown()]
    untrusted: bool = True


class Passages(Result):
    passages: list[Passage]


@tool("read", target=Document, aliases=["query_knowledge"])
async def search_documents(ctx: Ctx, args: Search) -> Passages:
    """Find passages in contracts, certificates and reports, by meaning. Cite document and page."""
    excerpts = await ctx.index.search(args.query, args.limit, args.parents)
    ids = [int(excerpt.document_id) for excerpt in excerpts]
    named = await ctx.db.execute(select(Document.id, Document.title).where(Document.id.in_(ids)))
    titles = {key: title for key, title in named}  # noqa: C416 - a result has `keys`
    return Passages(
        passages=[
            Passage(document_id=key, document=titles[key], page=page, text=text, score=score)
            for key, (_, page, text, score) in zip(ids, excerpts, strict=True)
            if key in titles
        ]
    )


class WhichDocument(Arguments):
    document_id: Annotated[Ref, RefersTo(Document)]


@tool("write", target=Document, action="delete")
async def delete_document(ctx: Ctx, args: WhichDocument) -> Saved:
    """Delete an uploaded document."""
    row = await ctx.get(Document, args.document_id)
    await ctx.index.remove(row.id)
    await ctx.db.delete(row)
    return Saved(summary=f"Deleted document #{row.id}.", id=row.id, status="deleted")


LIBRARY = Library(document=Document, add=add_document, search=search_documents)
