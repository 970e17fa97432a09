"""The routes that upload a document."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from doorward.gateway.backends.documents.extract_text import MAX_BYTES
from doorward.gateway.backends.documents.places import Place, places_of
from doorward.gateway.infra.strict_json import parse_query
from doorward.gateway.server.api.tools import Proposed, Returned, answer
from doorward.gateway.server.dependencies import ApiCaller, GatewayDep, read_body

router = APIRouter(prefix="/api/v1", tags=["documents"])
_WITH_TEXT = {"type": "string", "pattern": r"^[^\x00]*[0-9A-Za-z][^\x00]*$"}
_FILES = {"text/plain": {"schema": _WITH_TEXT}, "application/pdf": {}}


@router.get("/documents/places")
async def list_places(caller: ApiCaller, gateway: GatewayDep) -> list[Place]:
    """The kinds of row that you can file an upload under."""
    async with gateway.database.read() as db:
        return await places_of(gateway.scopes, db, caller)


@router.post(
    "/documents",
    response_model=Returned,
    responses={202: {"model": Proposed, "description": "It waits for a yes"}},
    openapi_extra={"requestBody": {"required": True, "content": _FILES}},
)
async def upload_document(
    request: Request,
    caller: ApiCaller,
    gateway: GatewayDep,
    title: Annotated[str, Query(max_length=200)],
) -> Response:
    """The body is the file. The query also names what it is about, by an id or in words.

    It must be a PDF with text and no password, or UTF-8 text, or it gets 422. It gets 413 past 10
    MiB, 300 pages or 500,000 characters, or if reading it takes over 30 s or, on Linux, 1 GiB. A
    user may have 4 uploads under way and 20 unconfirmed, and then gets 429.
    """
    arguments = parse_query(request.query_params.multi_items())
    result = await gateway.uploads.receive(caller, arguments, lambda: read_body(request, MAX_BYTES))
    return await answer(gateway, result)
