"""Reads one reply of the model, and passes its text to the transcript."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from doorward.gateway.chat.events import Delta
from doorward.gateway.chat.json_output import JsonModel
from doorward.gateway.chat.messages import ToolCall
from doorward.gateway.chat.metering import MeteredModel
from doorward.gateway.chat.model_request import ModelRequest
from doorward.gateway.chat.providers import ModelError, Text, Usage
from doorward.gateway.chat.transcript import Transcript


class ModelReply:
    """One reply's text and calls. One that the output limit cuts off has text, and never calls."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._pieces: list[str] = []
        self.calls: list[ToolCall] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    async def read(
        self, model: MeteredModel | JsonModel, request: ModelRequest
    ) -> AsyncGenerator[Delta, None]:
        """Yields the text as it is ready. JSON is held back, since it is masked whole."""
        transcript = self._transcript
        is_prose = request.settings.output is None
        in_pieces = is_prose and request.stream  # A whole text costs less to mask.
        try:
            async with aclosing(model.complete(request)) as events:
                async for event in events:
                    if isinstance(event, Text):
                        self._pieces.append(event.text)
                        if in_pieces:
                            for delta in await transcript.relay(event.text):
                                yield delta
                    elif isinstance(event, ToolCall):
                        self.calls.append(event)
                    elif isinstance(event, Usage):
                        transcript.usage.append(event)
        except ModelError as error:
            # An agent's run has no reader who could ask for the rest.
            if error.code != "model_truncated" or transcript.caller.work:
                raise
            transcript.finish = "length"
        if is_prose or self.calls:
            for delta in await transcript.relay("" if in_pieces else self.text, last=True):
                yield delta
        else:
            await transcript.relay_json(self.text)
