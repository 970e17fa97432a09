"""The text of a reply as it grows, with its links filtered once untrusted text has been read."""

from functools import partial

from doorward.gateway.gate.provenance.ledger import Ledger
from doorward.gateway.gate.provenance.links import LinkFilter
from doorward.gateway.infra.offload import offload


class ReplyText:
    """A reply so far. `relay` and `state` return the text that they have added."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._pieces: list[str] = []
        self._links: LinkFilter | None = None

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @property
    def is_empty(self) -> bool:
        return not self._pieces

    async def relay(self, piece: str, *, last: bool) -> str:
        """Adds text that comes from a model or a row."""
        if not self._ledger.seen_untrusted:
            return self._add(piece)
        closing = ""
        if self._links is None:
            self._links = LinkFilter(self._ledger.addresses)
            inputs = self._links.inputs(self.text, last=True)
            closing = await offload(partial(self._links.take_over, self.text), inputs)
        feed = partial(self._links.feed, piece, last=last)
        return self._add(closing + await offload(feed, self._links.inputs(piece, last=last)))

    def state(self, paragraph: str) -> str:
        """Adds a paragraph in the gateway's own words, in which nothing is a link."""
        held = self._links.feed("", last=True) if self._links else ""
        gap = "\n\n" if self._pieces or held else ""
        return self._add(held + gap + paragraph)

    def _add(self, text: str) -> str:
        if text:
            self._pieces.append(text)
        return text
