"""Turns the many problems that a renamed tool leaves in other files into one."""

from collections.abc import Sequence

from doorward.gateway.policy.files.folder import PINS, TOOLS, Texts
from doorward.gateway.policy.files.tools import Declarations
from doorward.gateway.policy.files.yaml_reader import parse_yaml
from doorward.gateway.policy.problems import PolicyError, Problem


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
        places = ", ".join(dict.fromkeys(f"{problem.file}:{problem.line}" for problem in stale))
        message = f'the tool "{old}" is renamed to {" and ".join(names)}: change it at {places}'
        remaining = [problem for problem in remaining if problem not in stale]
        remaining.append(Problem(stale[0].file, stale[0].line, stale[0].column, message))
    return sorted(remaining) if new_names else remaining


def _is_about(old: str, problem: Problem) -> bool:
    complaint = problem.message.partition("; did you mean")[0]
    return f'"{old}"' in complaint and "tool" in complaint and PINS not in complaint
