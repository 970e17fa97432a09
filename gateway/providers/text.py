"""A model's text, made safe to store and to send as it arrives."""

_THINK, _END_THINK = "<think>", "</think>"


def whole_characters(text: str, errors: str = "replace") -> str:
    """Join the surrogate pairs that arrived in two pieces, and treat lone ones as `errors` says."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)


class Prose:
    """Drops NUL and an opening <think> block, and replaces lone surrogates."""

    def __init__(self) -> None:
        self.started = False
        """Whether more than white space has come out."""
        self._thinking = False
        self._held = ""

    def add(self, piece: str) -> str:
        text, self._held = self._held + piece.replace("\0", ""), ""
        if not self.started:
            text = self._after_opening(text)
        if text.isascii():
            return text
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._held = text[:-1], text[-1]
        return whole_characters(text)

    def end(self) -> str:
        if self._thinking or not self._held.strip():
            return ""
        self.started = True
        return whole_characters(self._held)

    def _after_opening(self, text: str) -> str:
        if self._thinking or text.lstrip().startswith(_THINK):
            _, closed, answer = text.partition(_END_THINK)
            self._thinking = not closed
            if self._thinking:
                self._held = text[-len(_END_THINK) :]
                return ""
            return self._after_opening(answer)
        text = text.lstrip()
        if _THINK.startswith(text):
            self._held = text
            return ""
        self.started = True
        return text
