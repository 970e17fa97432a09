"""The routes that upload a document."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from doorward.gateway.backends.documents.extract_text import MAX_BYTES
from doorward.gateway.backends.documents.places import Place, places_of
from doorward.gateway.infra.strict_json import parse_query
from doorward.gateway.server.api.tools import Proposed, Returned, answer
from doorward.gateway.server.dependencies import ApiCaller, GatewayDep, read_body, takes_a_file

router = APIRouter(prefix="/api/v1", tags=["documents"])


@router.get("/documents/places")
async def list_places(caller: ApiCaller, gateway: GatewayDep) -> list[Place]:
    """The kinds of row that you can file an upload under."""
    async with gateway.database.read() as db:
        return await places_of(gateway.scopes, db, caller)


@router.post(
    "/documents",
    response_model=Returned,
    responses={202: {"model": Proposed, "description": "It waits for a yes"}},
    openapi_extra=takes_a_file("application/pdf", "text/plain"),
)
async def upload_document(
    request: Request,
    caller: ApiCaller,
    gateway: GatewayDep,
    title: Annotated[str, Query(max_length=200)],
) -> Response:
    """The body is the file. The query also names what it is about, by an id or in words."""
    arguments = parse_query(request.query_params.multi_items())
    result = await gateway.uploads.receive(caller, arguments, lambda: read_body(request, MAX_BYTES))
    return await answer(gateway, result)
