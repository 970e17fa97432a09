"""Each shortcut skips only what the pattern behind it could not match."""

import random
import re
import string
from itertools import product

import pytest

from doorward.redaction import _labels, _shapes
from doorward.redaction._folding import SLICE
from doorward.redaction._vocabulary import PHRASES, WORDS
from doorward.redaction.detectors import credentials
from doorward.redaction.detectors.detector import ShapeDetector
from doorward.redaction.detectors.search import Detection, DetectionStream

from .test_detectors import VALUES, shown, streamed

SECRET_IN_FULL = ShapeDetector("secret", credentials._SHAPE, may_be_in=bool)


def mixes(pieces, count):
    chance = random.Random(count)
    for _ in range(count):
        yield "".join(chance.choices(pieces, k=chance.randint(1, 12)))


def test_a_stream_skips_no_word_that_may_open_a_secret():
    lower = string.ascii_lowercase
    for letters in product(string.ascii_letters, [*lower, ""], [*lower, *" \n,.", ""]):
        text = " " + "".join(letters)
        assert credentials.SECRET.undecided_from(text, 0) == SECRET_IN_FULL.undecided_from(text, 0)


def test_a_stream_holds_a_secret_back_whatever_prose_stands_before_it():
    chance = random.Random(0)
    secrets = [label + value for label, value, kind in VALUES if kind == "secret"]
    pieces = ["the", "My", "a", "n", "F", "\\", "%2", "%", "\u017f", "é", *"   \n,.*$7-_"]
    for before in mixes(pieces, 3000):
        text = before + chance.choice(secrets)[: chance.randint(1, 20)]
        position = chance.randint(0, len(before))
        expected = SECRET_IN_FULL.undecided_from(text, position)
        assert credentials.SECRET.undecided_from(text, position) == expected, text


def test_a_stream_that_releases_prose_unread_equals_the_whole():
    detection = Detection([credentials.SECRET])
    words = " the| Crew| sent| her| SSN| account| invoice| iban| ibangb| Bearer| api| key:| to|.|,"
    values = " 274831950|82WEST12345698765432| GB|\n|&|\\| a1b2c3d4e5f6a7b8c9| 274-83|-1950"
    chance = random.Random(0)
    for _ in range(400):
        pieces = chance.choices([*words.split("|"), *values.split("|")], k=chance.randint(1, 30))
        assert streamed(detection, pieces) == detection.mask("".join(pieces), shown), pieces


@pytest.mark.parametrize(
    ("pieces", "masked"),
    [
        ([" ibangb", "82WEST12345698765432"], " iban<iban>"),
        (["\\", "napi", "_key=a1b2c3d4e5f6a7b8c9"], "\\napi_key=<secret>"),
        (["%2", "Fghp", "_" + "a1" * 18], "%2F<secret>"),
    ],
)
def test_a_value_that_starts_within_a_word_is_not_taken_for_prose(pieces, masked):
    assert streamed(Detection([credentials.SECRET]), pieces) == masked


def test_a_stream_keeps_little_prose_unread():
    stream = DetectionStream(Detection([credentials.SECRET]), shown)
    chunk = " word" * 100
    for _ in range(100):
        assert stream.feed(chunk) == chunk
        assert len(stream._unread) < SLICE + len(chunk)


def test_every_cue_ends_in_a_word_that_is_looked_for():
    assert {cue.split()[-1] for cue in (*WORDS, *PHRASES)} <= _labels._CUE_ENDS


@pytest.mark.parametrize("shape", ["_SSN", "_CARD", "_DATE", "_PHONE"])
def test_no_grouped_shape_opens_with_five_digits(shape):
    pattern = re.compile(rf"[0-9]{getattr(_shapes, shape)}", re.VERBOSE)
    pieces = ["1", "20", "318", "2026", "318-47-0925", "4242 4242 4242 4242", "3/4/26", *"-. /,"]
    found = [number[0] for text in mixes(pieces, 3000) for number in pattern.finditer(text)]
    assert found
    assert not any(number[:5].isdigit() for number in found)
