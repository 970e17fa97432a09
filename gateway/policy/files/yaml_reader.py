"""Reads YAML strictly into a model, and remembers the line of each key for messages."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from yaml.constructor import SafeConstructor

from doorward.gateway.policy.language import numbers
from doorward.gateway.policy.problems import PolicyError, Problem, did_you_mean

_MAX_DEPTH = 32
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

Path = Sequence[str | int]
Fault = tuple[Path, str]
"""A place in a YAML document, and what is wrong there."""


def unknown_names(
    where: Path, what: str, names: Iterable[str], known: Collection[str]
) -> Iterator[Fault]:
    """A fault for each item of the list at `where` that is not in `known`."""
    for index, name in enumerate(names):
        if name not in known:
            yield (*where, index), f'no {what} "{name}"{did_you_mean(name, known)}'


def blank_as_empty(given: Any) -> Any:
    """Reads a heading whose lines are all commented out as an empty mapping."""
    return {} if given is None else given


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class YamlDocument(Generic[M]):
    """A parsed file, which can tell the line of any of its keys."""

    name: str
    value: M
    _root: yaml.Node

    def problem(self, path: Path, message: str) -> Problem:
        return _problem(self.name, _locate(self._root, path).start_mark, message)

    def line(self, path: Path) -> int:
        return self.problem(path, "").line

    def refuse(self, faults: Iterable[Fault]) -> None:
        """Raises `PolicyError` if there are any faults."""
        problems = [self.problem(path, message) for path, message in faults]
        if problems:
            raise PolicyError(sorted(problems))


class ExactNumbers(SafeConstructor):
    """Keeps the digits of a decimal number that a float would round."""

    def construct_exact(self, node: yaml.ScalarNode) -> object:
        try:
            return numbers.number(numbers.from_text(node.value.replace("_", "")))
        except ValueError:  # Such as .inf
            return self.construct_yaml_float(node)


ExactNumbers.add_constructor("tag:yaml.org,2002:float", ExactNumbers.construct_exact)  # type: ignore[type-var]


def parse_yaml(
    name: str, text: str, model: type[M], constructor: type[SafeConstructor] = SafeConstructor
) -> YamlDocument[M]:
    try:
        _refuse_nesting_and_aliases(name, text)
        root = yaml.compose(text, LOADER)
        if root is None:
            raise PolicyError([Problem(name, 1, 1, "the file is empty")])
        if repeats := list(_repeated_keys(name, root)):
            raise PolicyError(repeats)
        data = constructor().construct_document(root)
    except yaml.MarkedYAMLError as error:
        message = f"not YAML: {error.problem}"
        if error.context == "while scanning an alias":
            message += '; put text that begins with * in quotes, as in "*.acme.com"'
        raise PolicyError([_problem(name, error.problem_mark, message)]) from None
    except (yaml.YAMLError, ValueError) as error:
        raise PolicyError([Problem(name, 1, 1, f"not YAML: {error}")]) from None
    try:
        return YamlDocument(name, model.model_validate(data), root)
    except ValidationError as error:
        raise PolicyError(_invalid(name, root, error)) from None


def _invalid(name: str, root: yaml.Node, error: ValidationError) -> Iterator[Problem]:
    errors = error.errors()
    # Pydantic counts only the valid items of a list, so a bad item also makes it too short.
    holders = {found["loc"][:end] for found in errors for end in range(len(found["loc"]))}
    for found in errors:
        if found["type"] == "too_short" and found["loc"] in holders:
            continue
        message = "unknown key" if found["type"] == "extra_forbidden" else found["msg"]
        where = ".".join(map(str, found["loc"])) or "the file"
        message = f"{where}: {message.removeprefix('Value error, ')}"
        yield _problem(name, _locate(root, found["loc"]).start_mark, message)


def _refuse_nesting_and_aliases(name: str, text: str) -> None:
    """Either lets a small file cost without bound, and an alias hides what a line says."""
    depth = 0
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > _MAX_DEPTH:
            cause = f"nested over {_MAX_DEPTH} deep"
        elif getattr(event, "tag", None):  # PyYAML crashes on a value that belies its tag.
            cause = "a tag (!name)"
        elif isinstance(event, yaml.AliasEvent):
            cause = "an alias (*name)"
        else:
            continue
        raise PolicyError([_problem(name, event.start_mark, f"{cause}: refused")])


def _repeated_keys(name: str, node: yaml.Node) -> Iterator[Problem]:
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                yield _problem(name, key.start_mark, f'the key "{key.value}" appears twice')
            seen.add(str(key.value))
            yield from _repeated_keys(name, value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _repeated_keys(name, item)


def _locate(node: yaml.Node, path: Path) -> yaml.Node:
    """The key or item at the end of a path, or at as much of it as exists."""
    found = node
    for step in path:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == step:
                    found = key
                    node = value
                    break
        elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
            node = node.value[step]
            found = node
    return found


def _problem(name: str, mark: Any, message: str) -> Problem:
    """`mark` is a position as PyYAML counts it, from zero, or None."""
    if mark is None:
        return Problem(name, 1, 1, message)
    return Problem(name, mark.line + 1, mark.column + 1, message)
