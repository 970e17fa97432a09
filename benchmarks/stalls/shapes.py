"""Texts and JSON values that cost the most for their size."""

from itertools import count

FULL = 1_000_000
"""Characters. A body or an answer may have 1,048,576 bytes."""
_NOTE = "Call 555-0100 about the roof, and ask for the gate code. Back at 4."


def filled(pieces, size):
    """The pieces, joined and cut to this many characters."""
    kept = []
    length = 0
    for piece in pieces:
        kept.append(piece)
        length += len(piece)
        if length >= size:
            break
    return "".join(kept)[:size]


TEXTS = {
    "digits": lambda size: filled((f"{n * 7919 % 10**4:04} " for n in count()), size),
    "secrets": lambda size: filled(
        (f"SSN 536-{10 + n // 9000}-{1000 + n % 9000}. " for n in count()), size
    ),
    "markup": lambda size: filled((f"![a](//h{n}.example/<b [*" for n in count()), size),
    "one word": lambda size: "a" * size,
}

ANSWERS = {
    "365 short lists": lambda: {f"day {n}": [f"visit {m}" for m in range(6)] for n in range(365)},
    "rows": lambda: [{"id": n, "org_id": 1, "note": _NOTE} for n in range(10_000)],
    "tiny objects": lambda: [{"a": n % 10} for n in range(49_000)],
    "tiny lists": lambda: {f"{n:x}": [1, 2] for n in range(49_000)},
    "numbers": lambda: [1000 + n % 9000 for n in range(199_000)],
    "short texts": lambda: [f"{n % 256:02x}" for n in range(199_000)],
    "a wide table": lambda: [dict.fromkeys(map(str, range(5000)), 1), *[{}] * 5000],
} | {name: lambda text=text: {"text": text(FULL)} for name, text in TEXTS.items()}
