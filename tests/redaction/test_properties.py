"""Seeded properties, on the corpus and on texts spliced from its pieces."""

import random
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doorward.redaction import StreamMasker, find, mask

from .notes import FILES, read

TEXTS = [note.text for note in read(*FILES)]
WORDS = [word for text in TEXTS for word in text.split(" ")]
ATOMS = [atom for text in TEXTS for atom in re.findall(r"\d+|[^\W\d]+|.", text, re.DOTALL)]
ODDITIES = ["\\", "\\n", "\\u2013", "\\uff11", "\u200b", "\u200b" * 20, "\ud800", "\r\n", "\0", "é"]


def spliced(pieces, joints, count):
    chance = random.Random(count)
    for _ in range(count):
        picks = chance.choices(pieces, k=chance.randint(2, 24))
        yield "".join(pick + chance.choice(joints) for pick in picks)


def placeholder(finding):
    return "{{" + finding.kind + ":abcdefgh}}"


def streamed(text, cuts):
    masker = StreamMasker(repr)
    chunks = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
    return "".join(map(masker.feed, chunks)) + masker.finish()


def test_a_stream_equals_the_whole_at_every_split():
    for text in TEXTS:
        whole = mask(text, repr)
        for cut in range(len(text)):
            assert streamed(text, [cut]) == whole, (text, cut)


@pytest.mark.parametrize(
    ("pieces", "joints", "count"),
    [(TEXTS, [" ", "\n"], 40), (WORDS, [" "], 200), (ATOMS, ["", "", " ", "-", *ODDITIES], 300)],
    ids=["notes", "words", "atoms"],
)
def test_a_stream_equals_the_whole_in_any_chunks(pieces, joints, count):
    chance = random.Random(1)
    for text in spliced(pieces, joints, count):
        cuts = sorted(chance.choices(range(len(text)), k=len(text) // 20))
        assert streamed(text, cuts) == streamed(text, range(len(text))) == mask(text, repr), text


@pytest.mark.parametrize("replace", [(), (placeholder,)], ids=["last four", "placeholder"])
def test_masking_twice_changes_nothing(replace):
    for text in [*TEXTS, *spliced(TEXTS, [" ", "\n"], 300), *spliced(WORDS, [" "], 2000)]:
        assert find(mask(text, *replace)) == [], text


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.text(st.characters()) | st.sampled_from(WORDS) | st.sampled_from(ODDITIES)))
def test_any_unicode_gives_ordered_findings_and_the_same_stream(pieces):
    text = "".join(pieces)
    position = 0
    for finding in find(text):
        assert position <= finding.start < finding.end
        assert finding.text == text[finding.start : finding.end]
        assert re.fullmatch("[0-9A-Za-z]{0,4}", finding.last4)
        position = finding.end
    assert streamed(text, range(len(text))) == mask(text, repr)
