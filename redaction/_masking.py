"""Find and mask in a whole text or in a stream."""

from collections.abc import Callable

from ._finding import Finding, keep_last4
from ._folding import Folder
from ._scanner import Scanner
from ._shapes import CANDIDATE, MIN_DIGITS


def find(text: str) -> list[Finding]:
    """The protected numbers in `text`, in order and without overlap."""
    if len(text) < MIN_DIGITS:
        return []
    if text.isascii() and "\\" not in text:
        if not CANDIDATE.search(text):
            return []
        spans = Scanner().scan(text, final=True)
    else:
        folder = Folder()
        spans = Scanner().scan(folder.fold(text, final=True), final=True)
        spans = [(kind, folder.start(start), folder.end(end)) for kind, start, end in spans]
    return [Finding(kind, start, end, text[start:end]) for kind, start, end in spans]


def mask(text: str, replace: Callable[[Finding], str] = keep_last4) -> str:
    """`text` with each finding replaced, by default with `***-**-1234` or `****1234`."""
    findings = find(text)
    return _splice(text, 0, findings, replace) if findings else text


class StreamMasker:
    """Masks a text that arrives in chunks. However it is split, the output equals `mask(whole)`.

    `replace` is called once for each finding, in order, with offsets into the whole text.
    """

    _held: str
    _released: int

    def __init__(self, replace: Callable[[Finding], str] = keep_last4) -> None:
        self._replace = replace
        self._restart()

    def feed(self, chunk: str) -> str:
        """Take a chunk, and return the masked text that no later chunk can change."""
        findings = self._find(chunk, final=False)
        settled = self._scanner.settled
        length = self._folder.start(settled) - self._released
        self._folder.forget(settled)
        text, self._held = self._held[:length], self._held[length:]
        origin, self._released = self._released, self._released + length
        return _splice(text, origin, findings, self._replace)

    def finish(self) -> str:
        """End the text and return the rest. Whatever is fed next starts a new text."""
        findings = self._find("", final=True)
        text, origin = self._held, self._released
        self._restart()
        return _splice(text, origin, findings, self._replace)

    def _restart(self) -> None:
        self._folder = Folder()
        self._scanner = Scanner()
        self._held = ""
        self._released = 0

    def _find(self, chunk: str, *, final: bool) -> list[Finding]:
        self._held += chunk
        folded = self._folder.fold(chunk, final=final)
        findings = []
        for kind, folded_start, folded_end in self._scanner.scan(folded, final=final):
            start, end = self._folder.start(folded_start), self._folder.end(folded_end)
            text = self._held[start - self._released : end - self._released]
            findings.append(Finding(kind, start, end, text))
        return findings


def _splice(
    text: str, origin: int, findings: list[Finding], replace: Callable[[Finding], str]
) -> str:
    parts: list[str] = []
    position = 0
    for finding in findings:
        parts += text[position : finding.start - origin], replace(finding)
        position = finding.end - origin
    parts.append(text[position:])
    return "".join(parts)
