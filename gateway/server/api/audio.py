"""A spoken message. Once it is text, it takes the same turn as a typed one."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from doorward.gateway.chat.events import Answer
from doorward.gateway.chat.metering import require
from doorward.gateway.chat.question import Question
from doorward.gateway.chat.voice import FORMATS, MAX_BYTES
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.files.grants import VOICE
from doorward.gateway.server.api.chatbot import encode
from doorward.gateway.server.api.sse import answer_of, stream_of
from doorward.gateway.server.dependencies import (
    ChatCaller,
    GatewayDep,
    read_body,
    require_permission,
    takes_a_file,
)
from doorward.gateway.server.errors import as_json

router = APIRouter(prefix="/api/v1", tags=["chat"])
_Id = Annotated[str | None, Query(pattern=r"^[^\x00]{0,200}$")]
_BYTES = "application/octet-stream"
_Format = Annotated[
    Literal["flac", "mp3", "mp4", "ogg", "wav", "webm"],
    Query(alias="format", description=f"The recording's format, if its type is {_BYTES}."),
]


class Heard(BaseModel):
    transcript: str
    """What was understood, masked."""


class SpokenAnswer(Answer, Heard):
    pass


@router.post(
    "/chatbot/audio",
    response_model=SpokenAnswer,
    responses={200: {"content": {"text/event-stream": {}}}},
    openapi_extra=takes_a_file(_BYTES),  # Fuzzers cannot write the audio types.
)
async def send_audio(
    request: Request,
    caller: ChatCaller,
    gateway: GatewayDep,
    conversation_id: _Id = None,
    page: _Id = None,
    pending_action: _Id = None,
    stream: bool = False,
    audio_format: _Format = "wav",
) -> Response:
    """One turn. The body is the recording. With `stream`, the first event is `transcript`.

    A Content-Type such as `audio/wav` or `audio/webm` is accepted too, in place of `format`.

    The recording may have 25 MB, and must arrive within 120 s.
    """
    await require_permission(gateway, caller, VOICE)
    require(caller.policy, caller.principal.org_id, "voice")
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == _BYTES:
        media_type = f"audio/{audio_format}"
    if media_type not in FORMATS:
        known = ", ".join([*FORMATS, _BYTES])
        raise Refusal(Reason.INVALID, f"Content-Type must be one of {known}.")
    audio = await read_body(request, MAX_BYTES)
    if not audio:
        raise Refusal(Reason.INVALID, "The body must be the recording, and it is empty.")
    text = await gateway.voice.transcribe(caller, audio, media_type)
    heard = Heard(transcript=Masker(caller.policy.fields).text(text))
    question = Question(
        text, conversation_id=conversation_id, pending_id=pending_action, stream=stream, page=page
    )

    async def events() -> AsyncGenerator[Any, None]:
        yield heard
        async with aclosing(gateway.chat.turn(caller, question)) as turn:
            async for event in turn:
                yield event

    if stream:
        return await stream_of(request, events(), lambda event: encode(event, "transcript"))
    answer = await answer_of(request, events())
    return as_json(SpokenAnswer(**dict(answer), transcript=heard.transcript))
