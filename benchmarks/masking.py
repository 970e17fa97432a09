"""Masking 1 KB notes, and how the time grows with the text."""

import random
import sys
from itertools import cycle, islice

from benchmarks import script
from benchmarks.processes import expect, peer
from benchmarks.results import Row
from benchmarks.timing import race
from tests.redaction import notes

_NOTE = 1000
# Every note opens with these. The second is found only by its context.
_SECRETS = {"274-83-1950": "Her SSN is {}.", "7731904426": "Pay to her checking account {}."}
_KEPT = "Notes from the visit."


def _note(dice, corpus, *, dense):
    parts = [_KEPT, *(sentence.format(secret) for secret, sentence in _SECRETS.items())]
    if dense:
        rest = dice.sample(corpus, 60)
    else:
        rest = [*dice.sample(corpus, 2), *(script.reply_to(str(dice.random())) for _ in range(3))]
    return "\n".join(parts + rest)[:_NOTE]


def _masked(answers):
    for name, texts in answers.items():
        for text in texts:
            opening = "".join(text.split("\n", 3)[:3])
            hidden = not any(secret in opening for secret in _SECRETS)
            expect(hidden and _KEPT in opening, f"{name} to mask a note's secrets", opening)


def _ours(texts):
    return sys.executable, "benchmarks.maskers:ours", texts


def measure(quick, peers):
    dice = random.Random(0)
    corpus = [note.text for note in notes.read(*notes.FILES)]
    pace = (3, 0.05) if quick else (5, 0.2)
    kinds = {"Masking a 1 KB note": False, "Masking 1 KB of notes dense with numbers": True}
    made = {
        work: [_note(dice, corpus, dense=dense) for _ in range(30 if quick else 200)]
        for work, dense in kinds.items()
    }
    for work, texts in made.items():
        sides = {"ours": _ours(texts)}
        if peers:
            sides["Presidio"] = peer("python"), "benchmarks.maskers:presidio", texts
        took = {name: seconds * 1e6 for name, seconds in race(sides, _masked, *pace).items()}
        less = 15 if kinds[work] else 10
        yield Row(work, "µs", took["ours"], "Presidio", took.get("Presidio"), less=less)

    small, large = 100, 1000 if quick else 10_000  # In KB.
    ordinary = made["Masking a 1 KB note"]
    texts = {
        "notes": lambda size: "".join(islice(cycle(ordinary), size)),
        "digits": lambda size: (
            ordinary[0] + "".join(dice.choices("0123456789", k=(size - 1) * _NOTE))
        ),
    }
    for kind, text in texts.items():
        took = race({size: _ours([text(size)]) for size in (small, large)}, _masked, *pace)
        per_kb = {size: seconds * 1e6 / size for size, seconds in took.items()}
        work = f"Masking {large // 1000} MB of {kind}"
        yield Row(work, "µs/KB", per_kb[large], f"{small} KB", per_kb[small], within=1.5)
