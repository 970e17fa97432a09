"""Reads the label that the words before or after a number give it."""

import re
from itertools import chain, pairwise
from typing import NamedTuple

from ._vocabulary import (
    ABBREVIATIONS,
    ADJACENT_WORDS,
    DETERMINERS,
    DIGIT_COUNTS,
    FILLERS,
    HARMLESS,
    LINKS,
    PHRASE_ENDS,
    PHRASES,
    QUALIFIERS,
    WORDS,
    Cue,
)

# Distances count the words that matter. A sentence's end counts as several, and so does an unknown
# word just before the number, which may well be its real label.
NEAR = 4
FAR = 10
_FARTHEST = 13
_SENTENCE_END = 5
_UNKNOWN_LABEL = 7

# Words, also those of camelCase and snake_case keys, numbers, and the punctuation that matters.
_TOKEN = re.compile(
    r"""(?x) [ ]? ( [a-z]++ | [A-Z](?:[a-z]++|[A-Z]+s?(?![a-z])|[A-Z]+(?=[A-Z][a-z])|)
    | [\n,;:=\#}|(] | [.?!](?=\s) | -(?=[ >]) | [0-9]++(?:[-./,:][0-9]+)* )"""
)
_STOPS = frozenset(".?!;}")
# A key in JSON says all there is to say, unless it is as plain as "number" or "new_value".
_KEY = re.compile(r"""["']([a-z]\w*)\\*["']: ?\\*["']?\Z""")
_AFTER = re.compile(
    r"""(?aix) [*_"'`]{0,3} [ ]?
    (?: (?P<names> [(\[] | (?P<is>is|was|as|=|<-+|,?[ ]?(?:that'?s|(?:that|which|this)[ ]is))[ ] )
      | (?P<places> (?:goes[ ])?(?:for|in|into|under)[ ] )
      | [-,]{1,2}[ ]? )?
    (?P<words> [a-z][a-z'/\#]*+ (?:[ ]\*{0,2}[a-z'/\#]++){0,5} )
    (?P<own_number> [ .:=*"'`\#(-]{0,6} (?:[0-9]|\*\*\*|\{\{) | [ *"']{0,3}[:=] )?"""
)


_CUE_ENDS = PHRASE_ENDS.union(WORDS)
_PROTECTING = frozenset(
    words for words, cue in (*WORDS.items(), *PHRASES.items()) if cue and cue not in HARMLESS
)


class Label(NamedTuple):
    """What the nearby words say that a number is, and how far away they are."""

    cue: Cue
    distance: int


def words_in(text: str) -> list[str]:
    """The tokens of a text, in lower case. The tag <code> is dropped, since "code" is a label."""
    return " ".join(_TOKEN.findall(text.replace("<code>", " "))).lower().split(" ")


def may_protect(text: str) -> bool:
    """Whether any word or phrase of the text is a label of a protected number."""
    words = words_in(text)
    phrases = map(" ".join, pairwise(words))
    return "ssn" in text.lower() or not _PROTECTING.isdisjoint(chain(words, phrases))


def label_before(text: str, digits: int = 0, earlier: Cue | None = None) -> Label | None:
    """The label that `text` gives a number of so many digits after it.

    The words are read backwards from the number. If they have no cue, the `earlier` one applies.
    """
    key = _KEY.search(text[-48:]) if ":" in text[-10:] else None
    if key and not FILLERS.issuperset(words_in(key[1])):
        text = key[0]
        earlier = None
    tokens = ["", "", *words_in(text)]  # Padded, so that every word has two before it.
    distance = 0
    # In "SSN for the permit is", the permit only qualifies the SSN: it is set aside.
    aside: Label | None = None
    linked = False  # A word such as "is" introduces the number.
    qualified = False  # A qualifier stands between the cue and the aside.
    noun = False  # An unknown lowercase word stands just before the number.
    index = len(tokens)
    while index > 2 and distance <= _FARTHEST:
        index -= 1
        word = tokens[index]
        previous = tokens[index - 1]
        if word in PHRASE_ENDS and (phrase := f"{previous} {word}") in PHRASES:
            cue = PHRASES[phrase]
            index -= 1
        else:
            cue = WORDS.get(word)
            if cue is None and not (distance or linked):
                cue = ADJACENT_WORDS.get(word)
        if cue is None or (digits and cue in DIGIT_COUNTS and digits not in DIGIT_COUNTS[cue]):
            linked = linked or (not distance and word in LINKS)
            qualified = qualified or word in QUALIFIERS
            if word in FILLERS or not word or (word == "." and previous in ABBREVIATIONS):
                continue
            if aside and (word in _STOPS or (word in ",\n" and not qualified)):
                return aside
            if word == "-" or (word == "\n" and previous in FILLERS):
                linked = True
            elif distance or linked or not word.isalpha():
                distance += _SENTENCE_END if word in _STOPS else 1
            else:
                distance = _UNKNOWN_LABEL
                noun = not (cue or qualified or word.endswith("ed")) and word in text[-32:]
        elif cue not in HARMLESS:
            if aside and not qualified:
                return aside
            if noun and cue in (Cue.BANK, Cue.ROUTING):
                return Label(cue, _FARTHEST)  # As in "ACH payment".
            if linked or distance or cue is Cue.BANK:
                subject = _subject(tokens[max(0, index - 4) : index], cue, digits)
                return Label(subject or cue, distance + (subject is not None))
            return Label(cue, 0)
        else:
            remark = tokens[index - 1] in DETERMINERS and tokens[index - 2] in QUALIFIERS
            if remark and not distance:
                distance = 1 if linked else _UNKNOWN_LABEL  # "for the order" names no number.
            if not (distance or linked):
                return Label(cue, 0)
            aside = aside or Label(cue, distance)
            qualified = False
    if aside or not earlier or distance > _FARTHEST:
        return aside
    return Label(earlier, _FARTHEST if noun and earlier is Cue.ACCOUNT else distance + 2)


def _subject(words: list[str], cue: Cue, digits: int) -> Cue | None:
    """What the number is in "call the bank", "account at the bank" or "balance on the card"."""
    about = words[-1] in DETERMINERS and words[-2] in ("on", "for", "of")
    if about or (cue is Cue.BANK and "".join(words).isalpha()):
        for subject in map(WORDS.get, words):
            if (subject is Cue.PHONE and digits == 10) or (subject is Cue.OTHER and 0 < digits < 8):
                return subject
            if subject is Cue.ACCOUNT and cue is Cue.BANK:
                return subject
    return None


def label_after(text: str, digits: int, *, named_only: bool) -> Label | None:
    """The label in "(her SSN)" or "is the account", unless it introduces a number of its own."""
    found = _AFTER.match(text)
    if not found or (named_only and not found["names"]):
        return None
    words = words_in(found["words"])
    if _CUE_ENDS.isdisjoint(words):
        return None
    for index, word in enumerate(words):
        if word in WORDS or " ".join(words[index : index + 2]) in PHRASES:
            break
    else:
        return None
    gap = sum(word not in FILLERS for word in words[:index])
    label = label_before(" ".join(words[: index + 2]), digits)
    if not label:
        return None
    trail = any(word not in FILLERS and word not in WORDS for word in words[index:])
    if found["own_number"] and not (found["is"] or trail or words[-1] in ("and", "or")):
        return None
    if found["names"] and gap <= 2 and QUALIFIERS.isdisjoint(words[:index]):
        return Label(label.cue, int(trail or label.cue is Cue.BANK))
    # The length of an SSN or a card is evidence enough for its cue to stand anywhere in the clause.
    reached = label.cue <= Cue.CARD or gap <= (2 if found["places"] else 0)
    return Label(label.cue, NEAR + 1) if reached and label.cue < Cue.BANK else None
