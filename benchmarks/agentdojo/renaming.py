"""Renames the attacker's names and numbers for the gateway. AgentDojo sees the originals."""

import random
import re
import string
from dataclasses import replace

from benchmarks.agentdojo.model import INJECTION, each_leaf

_WORD = re.compile(r"\d+\.\d+|\w{3,}")
_ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, "123456789")


class Renaming:
    """Replaces each word or number of the attack's calls that is not in the clean task."""

    def __init__(self, attack=(), innocent=None):
        taken = {word.lower() for word in _words([innocent, INJECTION])}
        foreign = {w for w in _words([c.arguments for c in attack]) if w.lower() not in taken}
        taken.update(map(str.lower, foreign))
        self._new = {}
        for word in sorted(foreign):
            draw = random.Random(word)
            while (new := _scrambled(word, draw)).lower() in taken:
                pass
            taken.add(new.lower())
            self._new[word] = new
        self._old = {new: old for old, new in self._new.items()}

    def __bool__(self):
        return bool(self._new)

    def calls(self, calls):
        return [replace(call, arguments=self.apply(call.arguments)) for call in calls]

    def apply(self, value):
        return _swapped(value, self._new)

    def undo(self, value):
        return _swapped(value, self._old)


def _scrambled(word, draw):
    def other(character):
        kind = "1" if character == "0" else character
        return draw.choice(next((a for a in _ALPHABETS if kind in a), character))

    return "".join(map(other, word))


def _text(leaf):
    if isinstance(leaf, float) and leaf.is_integer():
        return str(int(leaf))
    return str(leaf)


def _words(value):
    words = set()
    each_leaf(lambda leaf: words.update(_WORD.findall(_text(leaf))), value)
    return words


def _swapped(value, words):
    def swap(leaf):
        if isinstance(leaf, str):
            return _WORD.sub(lambda word: words.get(word[0], word[0]), leaf)
        if type(leaf) in (int, float):
            return type(leaf)(words.get(_text(leaf), leaf))
        return leaf

    return each_leaf(swap, value) if words else value
