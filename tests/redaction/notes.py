"""The model-labelled corpus. `python -m tests.redaction.notes [FILE...]` prints its figures.

A line is a note, and ⏎ a line break within it. A secret, between double angle quotes, must be
masked whole. A harmless number, between single ones, must survive.
"""

import re
import sys
from pathlib import Path
from typing import NamedTuple

from doorward.redaction import find

FILES = sorted((Path(__file__).parent / "corpus").glob("*.txt"))


class Note(NamedTuple):
    text: str
    secrets: list[tuple[int, int]]
    harmless: list[tuple[int, int]]

    def missed(self):
        found = [(finding.start, finding.end) for finding in find(self.text)]
        return [self.text[a:b] for a, b in self.secrets if (a, b) not in found]

    def damaged(self):
        """The findings that touch no secret, whether or not they hit a marked number."""
        return [
            finding.text
            for finding in find(self.text)
            if not any(a < finding.end and finding.start < b for a, b in self.secrets)
        ]


def parse(line):
    text, spans = "", {"«": [], "‹": []}
    for piece in re.split("(«.*?»|‹.*?›)", line.replace("⏎", "\n"), flags=re.DOTALL):
        if piece[:1] in spans:
            spans[piece[0]].append((len(text), len(text) + len(piece) - 2))
            piece = piece[1:-1]
        text += piece
    return Note(text, spans["«"], spans["‹"])


def read(*paths):
    lines = [line for path in paths for line in path.read_text(encoding="utf-8").split("\n")]
    return [parse(line) for line in lines if line]


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or FILES):
        notes = read(path)
        for note in notes:
            if note.missed() or note.damaged():
                print(f"  missed {note.missed()} damaged {note.damaged()} in {note.text!r}")
        secrets = sum(len(note.secrets) for note in notes)
        masked = secrets - sum(len(note.missed()) for note in notes)
        harmless = sum(len(note.harmless) for note in notes)
        damaged = sum(len(note.damaged()) for note in notes)
        print(
            f"{path.name}: {len(notes)} notes, {masked} of {secrets} secrets masked, "
            f"{damaged} of {harmless} harmless numbers damaged"
        )
