from pathlib import Path

from scripts.reference import generate

for name, text in generate().items():
    path = Path(__file__).parents[2] / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
