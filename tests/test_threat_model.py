import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_fixed_rule_names_a_function_and_a_test_that_exist():
    page = (ROOT / "docs/concepts/threat-model.md").read_text()
    table = page.split("## Fixed rules")[1].split("|---|---|---|\n")[1].split("\n\n")[0]
    tests = "".join(path.read_text() for path in ROOT.glob("tests/gateway/**/test_*.py"))
    missing = []
    for row in table.splitlines():
        function, file, test = re.search(r"\| `(\w+)` in `(\S+)` \| `(\w+)` \|$", row).groups()
        if f"def {function}(" not in (ROOT / "gateway" / file).read_text():
            missing.append(f"{function} in {file}")
        if f"def {test}(" not in tests:
            missing.append(test)
    assert not missing
