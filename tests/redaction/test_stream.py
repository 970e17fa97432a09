import tracemalloc

import pytest

from doorward.redaction import StreamMasker

PROSE = "The crew will be back on Monday to finish the north slope, weather permitting. "


@pytest.mark.parametrize("text", [PROSE, "His SSN is on file.", "We found 12 rows", "Olá, 世界"])
def test_prose_is_released_at_once(text):
    assert StreamMasker().feed(text) == text


def test_only_the_number_and_its_look_ahead_are_held():
    masker = StreamMasker()
    assert masker.feed("Her SSN is 274-8") == "Her SSN is "
    assert masker.feed("3-1950" + "." * 47) == ""
    assert masker.feed(".") == "***-**-1950" + "." * 48


def test_a_word_that_may_open_an_iban_waits_for_one_more_character():
    masker = StreamMasker()
    assert masker.feed("So it is") == "So it "
    assert masker.feed(" ") == "is "


def test_finish_releases_the_rest_and_starts_a_new_text():
    masker = StreamMasker(lambda finding: f"<{finding.start}>")
    assert masker.feed("SSN 274831950") + masker.finish() == "SSN <4>"
    assert masker.feed("274831951") + masker.finish() == "274831951"


@pytest.mark.parametrize("unit", ["1", "1 ", "1-", "DE89 ", "1\u200b", "\u200b", "\\", "ssn,a\n"])
def test_endless_text_is_neither_held_nor_remembered(unit):
    masker = StreamMasker(lambda finding: finding.text)
    chunk = unit * (100 // len(unit))
    held = len("12345") - len(masker.feed("12345"))
    tracemalloc.start()
    try:
        for _ in range(100):
            held += len(chunk) - len(masker.feed(chunk))
            assert held < 1000
        remembered, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert remembered < 12_000
