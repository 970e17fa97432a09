"""What a turn still says when its model fails."""

from doorward.gateway.chat.events import Delta
from doorward.gateway.chat.providers import ModelError
from doorward.gateway.chat.transcript import Transcript


async def recover(transcript: Transcript, error: ModelError, *, typed: bool) -> list[Delta]:
    """Ends a turn whose model failed. It raises the error if the gateway has nothing to show.

    The gateway can still show what is held, and must show what is written. If the model only had
    nothing to say, it shows what was read and refused too.
    """
    # An SDK may repeat a request that failed, and only a confirmed write is known again.
    would_write_again = any(
        result.wrote and result.data and not result.request.confirms
        for result in transcript.results
    )
    if typed and not (transcript.held or would_write_again):
        raise error
    only_silent = error.code == "model_empty"
    finished = [result for result in transcript.untold_results if not result.held]
    if not only_silent:
        finished = [result for result in finished if result.wrote and result.data]
    if not (transcript.held or finished or transcript.told):
        raise error
    paragraphs = [result.in_words() for result in finished]
    if not only_silent:
        paragraphs.insert(0, str(error))
    return await transcript.relay("\n\n".join(paragraphs), last=True)
