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
    """A pipeline's input, and the masked results of its reads."""

    principal: Principal
    now: datetime
    given: Mapping[str, Any]
    """What the pipeline was started with: `contact_id` and `id`, or nothing for a daily one."""
    results: Mapping[str, Any]
    """The result of each read, by its tool's name."""

    def of(self, tool: Tool[Any, T]) -> T:
        return tool.output.model_validate(self.results[tool.name])


@dataclass(frozen=True, eq=False, kw_only=True)
class Pipeline(Generic[R]):
    """Runs as the service of the same name in policies/agents.yaml. Each call passes the gate."""

    name: str
    instructions: str
    output: type[R]
    """The schema of the model's answer. Bound it as tightly as the arguments that it becomes, so
    that a bad answer writes nothing."""
    reads: Callable[[Mapping[str, Any]], Sequence[Step]]
    """Builds the read calls, from `Found.given`."""
    writes: Callable[[R, Found], Sequence[Step]]
    """Builds the write calls, from the model's answer and what was read."""
    of_member: bool = False
    """Whether it works for a member, outside any thread. It skips reads that the member lacks."""
    without_model: R | None = None
    """The output to use when the model is not set, fails, is slow, or has no tokens left today."""
    about: Callable[[Found], str] | None = None
    """Names what a run is about, from what it read. The inbox shows that as the run's goal."""
