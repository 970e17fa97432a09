"""A pipeline: fixed reads, one model call with no tools, and then fixed writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from doorward.tools._principal import Principal
from doorward.tools._results import Result
from doorward.tools._tool import R, Tool

Step = tuple[Tool[Any, Any], Mapping[str, Any]]
"""A call: its tool, and its arguments as JSON."""
T = TypeVar("T", bound=Result)


@dataclass(frozen=True)
class Found:
    """What a pipeline has read, masked."""

    principal: Principal
    now: datetime
    given: Mapping[str, Any]
    results: Mapping[str, Any]
    """By tool."""

    def of(self, tool: Tool[Any, T]) -> T:
        return tool.output.model_validate(self.results[tool.name])


@dataclass(frozen=True, eq=False, kw_only=True)
class Pipeline(Generic[R]):
    """It runs as the service of its name in policies/agents.yaml, and each call passes the gate."""

    name: str
    instructions: str
    output: type[R]
    """Bound it as tightly as the arguments that it becomes, so that a bad one writes nothing."""
    reads: Callable[[Mapping[str, Any]], Sequence[Step]]
    """From what the pipeline is given."""
    writes: Callable[[R, Found], Sequence[Step]]
    of_member: bool = False
    """It works for a member, not in a thread, and passes over the reads that they lack."""
    without_model: R | None = None
    """Stands in for the output when no model is set, or the day's tokens are spent."""
