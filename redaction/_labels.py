"""Read the label that the words before or after a number give it."""

import re
from typing import NamedTuple

from ._vocabulary import COPULAS, FILLERS, PHRASE_ENDS, PHRASES, PREPOSITIONS, WORDS, Cue

# A cue further away than this, counted in words that matter, says nothing.
MAX_DISTANCE = 9
_SENTENCE_DISTANCE = 3

# Words, also those of camelCase and snake_case keys, and the punctuation that matters.
_TOKEN = re.compile(
    r"[a-z]+|[A-Z](?:[a-z]+|[A-Z]+s?(?![a-z])|[A-Z]+(?=[A-Z][a-z])|)|[.?!](?=\s)|[\n,;:=#}]"
)
_STOPS = frozenset(".?!;}")
_ABBREVIATIONS = frozenset({"no", "num", "nr", "acct", "acc", "soc", "sec", "s", "n", "inv", "ref"})
_AFTER = re.compile(
    r"""(?ix) [*_"'`]{0,3} [ ]?
    (?: (?P<bracket>[(\[]) | (?P<link>(?:is|was|as|for|=|<-+|,?[ ]?(?:that'?s|that[ ]is|which[ ]is))[ ])
      | (?:[-,]{1,2}[ ]?)? )
    (?P<words> [a-z][a-z'/\#]*+ (?:[ ][a-z'/\#]++){0,5} )
    (?P<own_number> [ .:=*"(-]{0,5} [0-9*] (?<![ .]\*) | [ *"]{0,3}[:=] | [ .]{1,2}\*{3} )?"""
)


class Label(NamedTuple):
    cue: Cue
    distance: int


def _tokens(text: str) -> list[str]:
    return " ".join(_TOKEN.findall(text)).lower().split(" ")


def label_before(text: str, earlier: Label | None = None) -> Label | None:
    """The label nearest to the end of `text`, or else `earlier`, which stood at its start."""
    tokens = _tokens(text)
    distance = 0
    # In "SSN for the permit is", the permit only qualifies the SSN: it is set aside.
    aside: Label | None = None
    linked = qualifies = False
    index = len(tokens)
    while index and distance <= MAX_DISTANCE:
        index -= 1
        word = tokens[index]
        previous = tokens[index - 1] if index else ""
        cue = WORDS.get(word)
        if word in PHRASE_ENDS and (phrase := f"{previous} {word}") in PHRASES:
            cue = PHRASES[phrase]
            index -= 1
        if cue is None:
            if word in FILLERS or not word:
                linked = linked or word in COPULAS
                continue
            stop = word in _STOPS and not (word == "." and previous in _ABBREVIATIONS)
            if aside and (stop or word in ",\n"):
                return aside
            qualifies = qualifies or (aside is not None and word in PREPOSITIONS)
            if stop:
                distance += _SENTENCE_DISTANCE
            elif word != "." and not (word == "\n" and previous in FILLERS):
                distance += 1
        elif not cue.harmless:
            return aside if aside and not qualifies else Label(cue, distance)
        elif distance or linked:
            aside = aside or Label(cue, distance)
        else:
            return aside or Label(cue, 0)
    if aside or not earlier or earlier.distance + distance > MAX_DISTANCE:
        return aside
    return Label(earlier.cue, earlier.distance + distance)


def cue_after(text: str) -> Cue | None:
    """The cue in "(her SSN)" or "is the account", unless it introduces a number of its own."""
    found = _AFTER.match(text)
    if not found:
        return None
    words = found["words"]
    if found["bracket"]:
        label = None if found["own_number"] else label_before(words)
        return label.cue if label else None
    tokens = _tokens(words)
    first = next((i for i, word in enumerate(tokens) if word in WORDS), None)
    if first is None:
        return None
    label = label_before(" ".join(tokens[: first + 2]))
    lead = sum(word not in FILLERS for word in tokens[:first])
    trail = sum(word not in FILLERS and word not in WORDS for word in tokens[first:])
    if not label or (found["own_number"] and not trail):
        return None
    if found["link"]:
        return label.cue if lead <= 2 else None
    return label.cue if not (lead or trail or label.cue.harmless) else None


def heading_cue(heading: str) -> Cue | None:
    """What a table's column holds."""
    label = label_before(heading + ":")
    return label.cue if label else None
