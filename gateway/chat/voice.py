"""Speech to text, by Whisper on Groq or at any OpenAI-compatible URL."""

import asyncio
import json
from contextlib import aclosing
from functools import cached_property

import aiohttp

from doorward.gateway.chat.metering import Meter
from doorward.gateway.chat.providers import ModelError, sse_reader
from doorward.gateway.chat.providers.chat_completions.reply import token_count
from doorward.gateway.chat.providers.configure import transcription
from doorward.gateway.chat.question import MAX_MESSAGE
from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.http_client import HttpClient
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.infra.strict_json import parse_object

MAX_BYTES = 25_000_000
FORMATS = {
    "audio/flac": "flac", "audio/x-flac": "flac", "audio/mpeg": "mp3", "audio/mp3": "mp3",
    "audio/mp4": "m4a", "audio/x-m4a": "m4a", "audio/ogg": "ogg", "audio/webm": "webm",
    "audio/wav": "wav", "audio/x-wav": "wav", "audio/wave": "wav",
}  # fmt: skip
"""A provider tells the format by the ending of the file's name."""
UNSET = "Voice is not set up. The operator must set GROQ_API_KEY or DOORWARD_VOICE_URL."
_TIMEOUTS = 2
"""The answer may take this many times DOORWARD_MODEL_TIMEOUT."""


def target(settings: Settings) -> tuple[str, str | None] | None:
    """The URL and the key of the speech provider, or None if voice is not set up."""
    try:
        return transcription(
            url=settings.voice_url,
            key=settings.voice_key,
            groq_url=settings.groq_base_url,
            groq_key=settings.groq_api_key,
        )
    except ValueError as error:
        raise SetupError(str(error)) from None


class Voice:
    def __init__(self, settings: Settings, trail: Trail, meter: Meter) -> None:
        self._settings = settings
        self._trail = trail
        self._meter = meter
        self._target = target(settings)

    async def transcribe(self, caller: Caller, audio: bytes, media_type: str) -> str:
        """Returns the text. Audio cannot be masked, so it is audited before any of it is sent."""
        if self._target is None:
            raise Refusal(Reason.WRONG_STATE, UNSET)
        await self._meter.admit(caller)
        details = {
            "bytes": len(audio),
            "format": FORMATS[media_type],
            "model": self._settings.voice_model,
        }
        await self._trail.record(caller.record("voice.transcribe", None, details))
        answer: object = None
        try:
            async with asyncio.timeout(_TIMEOUTS * self._settings.model_timeout):
                answer = await self._send(*self._target, audio, media_type)
            text = parse_object(json.dumps(answer)).get("text")
        except (ModelError, Refusal, aiohttp.ClientError, OSError) as error:
            raise _failure(error) from None
        finally:
            await self._meter.count(caller, "voice", *_reported_tokens(answer))
        if not isinstance(text, str):
            raise _failure(None)
        if not any(character.isalnum() for character in text):
            raise Refusal(Reason.INVALID, "No speech was heard in the recording.")
        if len(text) > MAX_MESSAGE:
            raise Refusal(Reason.TOO_LARGE, f"The recording has over {MAX_MESSAGE} characters.")
        return text.strip()

    async def aclose(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()

    @cached_property
    def _client(self) -> HttpClient:
        return HttpClient(self._target[0] if self._target else "", keep_alive=0)

    async def _send(self, url: str, key: str | None, audio: bytes, media_type: str) -> object:
        form = aiohttp.FormData({"model": self._settings.voice_model, "response_format": "json"})
        form.add_field(
            "file", audio, filename=f"speech.{FORMATS[media_type]}", content_type=media_type
        )
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        async with (
            await self._client.send("POST", url, headers, form) as response,
            aclosing(sse_reader.read(response, stream=False)) as batches,
        ):
            return next(iter(await anext(batches, [None])))


def _reported_tokens(answer: object) -> tuple[int, int]:
    """The tokens read and written. Whisper reports none, since it is paid for by the second."""
    usage = answer.get("usage") if isinstance(answer, dict) else None
    if not isinstance(usage, dict):
        return 0, 0
    return token_count(usage.get("input_tokens")), token_count(usage.get("output_tokens"))


def _failure(error: Exception | None) -> Refusal:
    """The refusal for a failed request. The provider's own message may quote what was said."""
    code = error.code if isinstance(error, ModelError) else ""
    if code in ("model_unauthorized", "model_not_found"):
        message = (
            "The speech provider refused the gateway's key or model. Ask the operator to check "
            "GROQ_API_KEY, or DOORWARD_VOICE_URL, DOORWARD_VOICE_KEY and DOORWARD_VOICE_MODEL."
        )
        return Refusal(Reason.BAD_ANSWER, message)
    if code in ("model_rejected", "model_context"):
        return Refusal(Reason.INVALID, "The speech provider could not read this recording.")
    if isinstance(error, aiohttp.ClientError | OSError) or getattr(error, "falls_back", False):
        return Refusal(
            Reason.UNAVAILABLE, "The speech provider is down or busy. Try again shortly."
        )
    return Refusal(Reason.BAD_ANSWER, "The speech provider's answer had no transcript.")
