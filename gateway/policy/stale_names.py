"""Turns the many problems that a renamed tool leaves in other files into one."""

import re
from collections.abc import Iterator, Sequence

from doorward.gateway.policy.files.folder import PINS, TOOLS, Texts
from doorward.gateway.policy.files.tools import Declarations
from doorward.gateway.policy.files.yaml_reader import parse_yaml
from doorward.gateway.policy.problems import PolicyError, Problem

_NO_MENTION = re.compile(r"#.*|pinned_as:[^,}]*|^\s*(- )?(name|description):.*")


def gather_stale_names(texts: Texts, problems: Sequence[Problem]) -> list[Problem]:
    """The problem that stands for a tool's old name is placed at the first mention."""
    try:
        tools = parse_yaml(TOOLS, texts.get(TOOLS, "{}"), Declarations).value.tools
    except PolicyError:
        return list(problems)
    new_names: dict[str, list[str]] = {}
    for name, (_service, declared) in tools.items():
        if declared.pinned_as and declared.pinned_as not in tools:
            new_names.setdefault(declared.pinned_as, []).append(name)

    remaining = list(problems)
    for old, names in new_names.items():
        stale = [problem for problem in remaining if _is_about(old, problem)]
        if not stale:
            continue
        places = ", ".join(_mentions(old, texts))
        message = f'the tool "{old}" is renamed to {" and ".join(names)}: change it at {places}'
        remaining = [problem for problem in remaining if problem not in stale]
        remaining.append(Problem(stale[0].file, stale[0].line, stale[0].column, message))
    return sorted(remaining) if new_names else remaining


def _mentions(old: str, texts: Texts) -> Iterator[str]:
    """The lines that may name the tool. One problem can hide another, so the texts are searched."""
    word = re.compile(rf"(?<![\w-]){re.escape(old)}(?![\w-])")
    for name in sorted(texts.keys() - {PINS}):
        for number, line in enumerate(texts[name].split("\n"), start=1):
            code = _NO_MENTION.sub("", line)
            if word.search(code):
                yield f"{name}:{number}"


def _is_about(old: str, problem: Problem) -> bool:
    return re.search(rf'\bno [\w ]*tool[\w ]* "{re.escape(old)}"', problem.message) is not None
