import pytest

from doorward.gateway.chat.consent import consent

YES = ["yes", "Yes please.", "confirm", "go ahead", " YES!\r\n", "ok, go ahead", "Please confirm"]
NO = ["no", "No.", "cancel", "stop", "no thanks", "No, cancel that", "don’t"]
NEITHER = [
    *("yes but at 3", "yes?", "disallow", "definitely not", "yes, Friday please", "yes no"),
    *("no, go ahead", "ok...", "please", "", "yesterday", '"yes"', "do not confirm", "yes " * 40),
]


@pytest.mark.parametrize(
    ("message", "answer"),
    [*((m, "yes") for m in YES), *((m, "no") for m in NO), *((m, None) for m in NEITHER)],
)
def test_only_a_whole_yes_or_no_is_an_answer(message, answer):
    assert consent(message) == answer
