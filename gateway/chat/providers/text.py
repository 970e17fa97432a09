"""A model's text, made safe to store and to send as it arrives."""

import re

_THINK = "<think>"
_END_THINK = "</think>"
_THOUGHTS = re.compile(rf"\A(?:\s*{_THINK}.*?{_END_THINK})*\s*", re.DOTALL)


def whole_characters(text: str, errors: str = "replace") -> str:
    """Joins surrogate pairs that arrived in two pieces, and treats lone ones as `errors` says."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)


class TextCleaner:
    """Drops NUL and opening <think> blocks, and replaces lone surrogates."""

    def __init__(self) -> None:
        self.started = False
        """Whether more than white space has come out."""
        self._held = ""

    def add(self, piece: str) -> str:
        text = self._held + piece.replace("\0", "")
        self._held = ""
        if not self.started:
            text = self._after_opening(text)
        if text.isascii():
            return text
        if "\ud800" <= text[-1] <= "\udbff":
            self._held = text[-1]
            text = text[:-1]
        return whole_characters(text)

    def end(self) -> str:
        if not self._held or self._held.startswith(_THINK):
            return ""
        self.started = True
        return whole_characters(self._held)

    def _after_opening(self, text: str) -> str:
        text = _THOUGHTS.sub("", text)
        if text.startswith(_THINK):  # Of a block that is still open, only its end matters.
            self._held = _THINK + text.removeprefix(_THINK)[-len(_END_THINK) :]
        elif _THINK.startswith(text):
            self._held = text
        else:
            self.started = True
            return text
        return ""
