"""Saves work that each turn of a conversation would repeat on its earlier messages."""

import hashlib
from collections.abc import MutableMapping

Answer = tuple[str, ...]


class Memo:
    """One principal's answers to questions about texts, under one revision of the policy.

    It keeps a digest of each text, and never the text. Principals share no entry, so the time that
    a turn takes does not tell one of them what another has said.
    """

    def __init__(self, answers: MutableMapping[bytes, Answer], owner: str) -> None:
        """`answers` is the revision's bounded cache."""
        self._answers = answers
        self._owner = owner

    def get(self, question: str, text: str) -> Answer | None:
        return self._answers.get(self._key(question, text))

    def put(self, question: str, text: str, answer: Answer = ()) -> None:
        self._answers[self._key(question, text)] = answer

    def _key(self, question: str, text: str) -> bytes:
        whole = f"{len(self._owner)}:{self._owner}{question}\0{text}"
        return hashlib.sha256(whole.encode(errors="surrogatepass")).digest()
