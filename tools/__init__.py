"""The contract between the gateway and a pack: what a domain declares, and what a handler gets."""

from doorward.tools._agency import Actor, Agency, AgencyContext, Letter, LetterState, Medium
from doorward.tools._columns import UtcDateTime
from doorward.tools._context import Context, Reader
from doorward.tools._errors import Conflict, InvalidArguments, NotFound, ToolError, WrongState
from doorward.tools._library import Excerpt, Index, Library, Upload
from doorward.tools._pack import Demo, Example, Glance, Pack, People, RowType
from doorward.tools._pipelines import Found, Pipeline, Step
from doorward.tools._principal import Id, Principal
from doorward.tools._results import Item, Page, Receipt, Result
from doorward.tools._schema_rules import given, schema_rules
from doorward.tools._tool import Arguments, InCents, NotShown, Ref, RefersTo, Tool, tool

__all__ = [
    "Actor",
    "Agency",
    "AgencyContext",
    "Arguments",
    "Conflict",
    "Context",
    "Demo",
    "Example",
    "Excerpt",
    "Found",
    "Glance",
    "Id",
    "InCents",
    "Index",
    "InvalidArguments",
    "Item",
    "Letter",
    "LetterState",
    "Library",
    "Medium",
    "NotFound",
    "NotShown",
    "Pack",
    "Page",
    "People",
    "Pipeline",
    "Principal",
    "Reader",
    "Receipt",
    "Ref",
    "RefersTo",
    "Result",
    "RowType",
    "Step",
    "Tool",
    "ToolError",
    "Upload",
    "UtcDateTime",
    "WrongState",
    "given",
    "schema_rules",
    "tool",
]
