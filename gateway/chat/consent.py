"""Whether a message is wholly a yes, or wholly a no. Code decides this, never the model.

A yes is made only of the phrases here, so one word of condition, change or doubt spoils it.
"""

import re
from typing import Literal

from doorward.gateway.gate.references import REFERENCE

_IT = "(?:it|that|this)"
_SUBJECT = f"(?:{_IT}|everything|all)(?: all)?"
_ASSENT = (
    "yes|y|yeah|yea|yep|yup|ok|okay|sure|sure thing|alright|absolutely|definitely|certainly"
    "|of course|affirmative|agreed|i agree|confirmed|approved|accepted"
)
_ORDER = (
    rf"(?:i )?(?:confirm|approve|accept)(?: {_IT})?|(?:let'?s )?do {_IT}|please do|go for it"
    rf"|(?:you (?:can|may) )?(?:go ahead|proceed)(?: with {_IT})?|(?:save|send|submit) {_IT}"
)
_VERDICT = (
    "correct|exactly|perfect|lgtm|good to go|fine (?:by|with) me"
    rf"|(?:{_SUBJECT} )?(?:looks|sounds) (?:good|great|fine|right|correct|perfect|ok|okay)"
    "(?: to me)?"
    rf"|{_SUBJECT}(?: is|'?s) (?:(?:all |exactly )?(?:correct|perfect)|(?:exactly )?right)"
    "|(?:that|this)(?: is|'?s) (?:good|fine)|all correct"
    "|that works(?: for me)?|works for me"
)
_CONTENT = rf"all good|that'?s it|{_SUBJECT}(?: is|'?s) (?:(?:all )?(?:fine|good)|all right)"
"""Alone, these also mean "no need" or "nothing more", so they count only beside a yes."""
_YES = f"(?:{_ASSENT}|{_ORDER}|{_VERDICT})"
_NO = (
    rf"(?:no|n|nope|nah|stop|never ?mind|(?:cancel|abort|reject|decline|discard)(?: {_IT})?"
    rf"|forget it|(?:don'?t|do not)(?: (?:do|save|send) {_IT})?)"
)
_POLITE = "please|thanks|thank you"
_BESIDE_A_YES = f"(?:{_POLITE}|{_CONTENT}|great|good|fine|\N{THUMBS UP SIGN})"
_ONLY_YES = re.compile(rf"(?:{_BESIDE_A_YES} )*{_YES}(?: (?:(?:and )?{_YES}|{_BESIDE_A_YES}))*")
_ONLY_NO = re.compile(rf"(?:(?:{_POLITE}) )?{_NO}(?: (?:{_NO}|{_POLITE}))*")
_MEANS_OTHERWISE = re.compile(
    rf"please correct|correct please(?: (?:{_POLITE}))*$|correct {_IT}\b"
    r"|(?:don'?t|not) (?:cancel|stop|abort|reject|decline|discard|forget)"
)
"""Runs of these phrases that mean something else, as "please correct" does."""
_PUNCTUATION = re.compile(r"[.,!;\u2013\u2014]| - ")
_LONGEST = 100

_QUESTION = re.compile(
    r"[?\uff1f\u061f]|^\W*(?:who|what|when|where|which|why|how|is|are|does|will|explain|tell me)\b",
    re.IGNORECASE,
)
_OBJECTION = re.compile(
    r"^(?:actually,? |please )*(?:change|make (?:it|that)|cancel|disallow|reject|wrong|no[,.!])"
    r"|^(?:yes|yeah|yep|yup|confirm|go ahead|(?:definitely|absolutely|certainly) not)\b"
    rf"|^{_YES},? (?:but|except)\b"
    r"|^that(?:'s| is) (?:wrong|incorrect|not right|not correct)"
    r"|^[^/].*\binstead\b"
)


def consent(message: str) -> Literal["yes", "no"] | None:
    # Question marks and trailing dots stay in, so "yes?" and "ok..." are no answer.
    if len(message) > _LONGEST or ".." in message:
        return None
    message = REFERENCE.sub(" ", message, count=1)  # It may name the proposal that it answers.
    words = _plain(_PUNCTUATION.sub(" ", message))
    if _MEANS_OTHERWISE.search(words):
        return None
    if _ONLY_YES.fullmatch(words):
        return "yes"
    if _ONLY_NO.fullmatch(words):
        return "no"
    return None


def opens_with_yes(message: str) -> bool:
    return re.match(rf"\W*{_YES}\b(?! not\b)", _plain(message[:_LONGEST])) is not None


def is_question(message: str) -> bool:
    return _QUESTION.search(message) is not None


def objects(message: str) -> bool:
    """Whether a message that is no yes or no plainly refuses a proposal, or wants it changed."""
    return not is_question(message) and _OBJECTION.search(_plain(message[:_LONGEST])) is not None


def _plain(message: str) -> str:
    return " ".join(message.lower().replace("\u2019", "'").split())
