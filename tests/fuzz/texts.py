"""Inputs that are nearly right, since those reach further into a parser than noise does."""

import re

from hypothesis import strategies as st

ODD = [
    *("", " ", "\n", "\r", "\t", "\0", "\ufeff", "\u2028", "\x85", "\\", '"', "'", "é", "٣", "²"),
    *("(", ")", "[", "]", "{", "}", ",", ";", ":", "#", "=", ".", "-", "*", "&", "?", "|", "_"),
    *("nil", "null", "true", "-1", "0", "1.5", "1e999", "NaN", str(2**63), "9" * 5000),
    *("(" * 2000, "[" * 2000, "not " * 2000, ".a" * 2000, "\\ud800", "\\u0000"),
]
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(ODD) | st.text()
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6
)


@st.composite
def damaged(draw, text, extra=()):
    """The text with up to three of its tokens replaced, joined by another, or moved."""
    tokens = re.findall(r"\w+|\s+|.", text)
    words = (
        st.sampled_from([*ODD, *extra]) | st.sampled_from(sorted(set(tokens))) | st.text(max_size=4)
    )
    random = draw(st.randoms(use_true_random=True))  # Drawn integers would crowd at the start.
    for _ in range(draw(st.integers(1, 3))):
        start = random.randrange(len(tokens) + 1)
        tokens[start : start + draw(st.integers(0, 3))] = [draw(words)]
    return "".join(tokens)


@st.composite
def reshaped(draw, value, replacements=values):
    """A JSON value with one of its parts replaced by any other."""
    if not (isinstance(value, dict | list) and value) or draw(st.integers(0, 7)) == 7:
        return draw(replacements)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = draw(reshaped(value[key], replacements))
    return copy
