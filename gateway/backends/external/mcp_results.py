"""Reads the result of an MCP tool, where the protocol leaves two things open.

MCP has one flag for a refusal, a missing row and a crash. And a server may send a list as one
text block for each item, so that a list of one row looks like that row.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from doorward.gateway.backends.external import mcp_blocks, responses
from doorward.gateway.backends.external.attachments import Attachment
from doorward.gateway.backends.external.responses import MAX_BYTES, Answer, AnswerLeftOut
from doorward.gateway.gate.text.identifiers import split_identifier
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.catalog.external_tool import OutsideTool

if TYPE_CHECKING:
    from mcp.types import ErrorData

_NOT_RUN = (-32601, -32602)
"""JSON-RPC's codes for an unknown method and for invalid parameters."""
_BROKEN = (-32603, -32700)
"""Its codes for an internal error and for a message that cannot be parsed."""
_MAX_BLOCKS = 10_000
_MAX_ERROR_LENGTH = 2000
"""How many characters of an error are read."""
# The Python SDK starts each error with this. More text follows only if the tool raised on purpose.
_SDK_PREFIX = re.compile(r"(?:Error (?:executing tool|reading resource) \S+?(?:: |\Z))+")
_BAD_ARGUMENTS = re.compile(
    r"validation errors? for (?:\w+Arguments|call\[)|input validation error"
    r"|\AMCP error -3260[12]:",
    re.I,
)
_QUERIES = frozenset({"sql", "query"})
_BAD_SQL = re.compile(r"\b(?:column|table|relation|syntax)\b", re.I)
_CRASH = re.compile(
    r"traceback|\b(?:Type|Attribute|Reference|Syntax|Runtime|Operational|NullPointer)"
    r"(?:Error|Exception)|internal (?:server )?error|timed out|\btimeout\b|\bECONN|\bErrno 1\d\d"
    r"|connection (?:refused|reset|failed|closed|error)|(?:not|to) connect\b|fetch failed"
    r"|(?:service|server|temporarily) unavailable|\b(?:is|went) down\b|database is locked"
    r"|no such (?:table|column)|by zero|NoneType|cannot read propert|\bpanic\b"
    r"|\bcrash|unhandled|uncaught|unexpected (?:error|exception)|out of memory|deadlock"
    r"|has no attribute|is not (?:a function|defined|callable|iterable|subscriptable)"
    r"|unsupported operand|\b(?:status|HTTP|error)(?: code)?\W{1,3}5\d\d\b|bad gateway"
    r"|socket hang up|broken pipe|too many connections|(?:database|db|backend|upstream) "
    r"(?:error|fail|down|(?:is )?(?:unavailable|unreachable|offline))",
    re.I,
)
_MISSING = re.compile(r"not found|no such|not exist|\bENOENT\b|\b404\b", re.I)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{4,}={0,2}")

_LIST_WORDS = frozenset({"list", "search", "query", "filter", "browse", "all"})
_ONE_ROW_WORDS = frozenset({"get", "read", "fetch", "show", "load", "lookup", "find", "current"})
_PREPOSITIONS = frozenset({"by", "for", "of", "in", "from", "with"})
_PLURAL = re.compile(r"(?!details|contents|settings|alias)\w+[^sui]s|people|children")
_COUNTS = frozenset({"limit", "count", "n", "howmany", "maxresults", "pagesize", "perpage", "top"})
_DESCRIBES_A_LIST = re.compile(r"\s*(?:lists? |(?:\w+ )?(?:a|the) list of )", re.I)
_PAGING = frozenset({"limit", "count", "n", "size", "page", "offset", "cursor"})


def failure(tool: OutsideTool, result: Mapping[str, Any]) -> Refusal:
    """The refusal for a result that has `isError`. Only its words say what kind of error it is."""
    texts, attachments = _blocks(result)
    texts += (one.details["text"] for one in attachments if "text" in one.details)
    if not texts and result.get("structuredContent") is not None:
        texts = [json.dumps(result["structuredContent"], ensure_ascii=False)]
    text = "\n".join(_without_encoded_bytes(result, texts))
    return responses.service_error(tool, _reason(tool, text), text)


def protocol_failure(tool: OutsideTool, error: "ErrorData") -> Refusal:
    """The refusal for a JSON-RPC error."""
    text = error.message
    if error.data:
        text = json.dumps({"message": text, "data": error.data}, ensure_ascii=False)
    reason = _reason(tool, error.message)
    if tool.writes and error.code in _NOT_RUN:
        reason = Reason.INVALID
    elif reason is Reason.INVALID and error.code in _BROKEN:
        reason = Reason.BAD_ANSWER
    return responses.service_error(tool, reason, text, status=f"MCP error {error.code}")


def _reason(tool: OutsideTool, error: str) -> Reason:
    text = error[:_MAX_ERROR_LENGTH].strip()
    if _BAD_ARGUMENTS.search(text):
        return Reason.INVALID
    if tool.writes:  # The write may have been done in part.
        return Reason.BAD_ANSWER
    arguments = tool.pin.input_schema.get("properties", ())
    if not _QUERIES.isdisjoint(arguments) and _BAD_SQL.search(text):
        return Reason.INVALID  # What is missing is a name in the query, and not a row.
    prefix = _SDK_PREFIX.match(text)
    if (prefix and prefix.end() == len(text)) or _CRASH.search(text):
        return Reason.BAD_ANSWER
    # A missing row must look like a hidden one, whatever words the server uses for it.
    asks_for_one_row = tool.rows is not None and not returns_a_list(tool)
    if asks_for_one_row or _MISSING.search(text):
        return Reason.NOT_FOUND
    return Reason.INVALID


def answer(tool: OutsideTool, result: Mapping[str, Any]) -> Answer:
    """The result as JSON data, and what came beside that.

    The data is the structured content. Without any, it is the text of the blocks and resources.
    """
    texts, attachments = _blocks(result)
    resources = [one.details["text"] for one in attachments if "text" in one.details]
    structured = result.get("structuredContent")
    if structured is not None:
        texts = [json.dumps(structured, ensure_ascii=False, separators=(",", ":"))]
    texts = _without_encoded_bytes(result, texts)
    _check_size([*texts, *resources])
    if structured is not None:
        data = _unwrapped(tool, responses.read_answer(texts[0], is_json=True))
        return Answer(data=data, attachments=attachments)
    items = [responses.read_answer(text) for text in (*texts, *resources)]
    attachments = [_without_text(one) for one in attachments]
    if tool.rows:
        rows = [item for item in items if not isinstance(item, str)]
        if 0 < len(rows) < len(items):  # Such as "Found 2 tickets:", before the tickets.
            items = rows
            attachments.append(Attachment(type="text"))
    return Answer(data=_joined(tool, items), attachments=attachments)


def _joined(tool: OutsideTool, items: list[Any]) -> Any:
    if not items:
        return [] if returns_a_list(tool) else None
    if len(items) == 1 and not _is_the_only_item(tool, items[0]):
        return items[0]
    return items


def _check_size(texts: list[str]) -> None:
    if sum(len(text.encode(errors="replace")) for text in texts) > MAX_BYTES:
        raise AnswerLeftOut(f"its answer is over {MAX_BYTES} bytes")


def _blocks(result: Mapping[str, Any]) -> tuple[list[str], list[Attachment]]:
    """The result's text blocks, and its other blocks."""
    blocks = result.get("content", ())
    if len(blocks) > _MAX_BLOCKS:
        raise AnswerLeftOut(f"its answer has over {_MAX_BLOCKS} blocks")
    texts = []
    attachments = []
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case _:
                attachments.append(mcp_blocks.attachment(block))
    return texts, attachments


def _without_text(attachment: Attachment) -> Attachment:
    """What remains of a resource once its text is in the data."""
    if "text" not in attachment.details:
        return attachment
    details = {key: value for key, value in attachment.details.items() if key != "text"}
    return replace(attachment, details=details, is_in_data=True)


def _without_encoded_bytes(result: Mapping[str, Any], texts: list[str]) -> list[str]:
    """Servers repeat a block's base64 in the structured content, where it would evade masking."""
    encoded = set(filter(None, map(mcp_blocks.encoded_bytes, result.get("content", ()))))
    if not encoded:
        return texts

    def cut(found: re.Match[str]) -> str:
        return "(see attachments or left_out)" if found[0] in encoded else found[0]

    return [_BASE64.sub(cut, text) for text in texts]


def _unwrapped(tool: OutsideTool, content: Any) -> Any:
    """Finds rows in the `result` wrapper that Python's SDKs put around whatever is no object.

    That may be a list, an optional row, or the JSON text that a tool wrote itself.
    """
    if tool.rows is None or not (isinstance(content, dict) and content.keys() == {"result"}):
        return content
    inner = content["result"]
    if isinstance(inner, str):
        inner = responses.read_answer(inner)
    return {"result": inner} if "result" in tool.rows.at[:1] else inner


def _is_the_only_item(tool: OutsideTool, block: Any) -> bool:
    """Whether a result's one block is an item of a list, and not the whole answer."""
    if isinstance(block, list) or (tool.rows and tool.rows.at) or not returns_a_list(tool):
        return False
    if tool.many:
        return True
    if not isinstance(block, dict):
        return False
    if tool.rows or "id" in block:
        return True
    is_a_page = any(isinstance(value, list) for value in block.values())
    return not is_a_page and (
        _says_it_lists(tool) or not _LIST_WORDS.isdisjoint(split_identifier(tool.name))
    )


def returns_a_list(tool: OutsideTool) -> bool:
    """Whether the tool returns a list, by policy or else by its pin. No answer changes it."""
    if tool.many is not None:
        return tool.many
    if tool.writes:
        return False
    words = split_identifier(tool.name)
    row = "".join(split_identifier(tool.rows.type_name)) if tool.rows else ""
    required = {
        "".join(split_identifier(name)) for name in tool.pin.input_schema.get("required", ())
    }
    if "list" in words[:1]:
        return True
    if required & {"id", f"{row}id"}:
        return False
    if _says_it_lists(tool):
        return True
    end = next((i for i, word in enumerate(words) if word in _PREPOSITIONS), len(words))
    if row and "".join(words[:end]).endswith(row):
        return bool(_LIST_WORDS.intersection(words[:1]))
    if _LIST_WORDS.intersection(words) or _PLURAL.fullmatch("".join(words[:end][-1:])):
        return True
    return bool(row) and required <= _PAGING and _ONE_ROW_WORDS.isdisjoint(words)


def _says_it_lists(tool: OutsideTool) -> bool:
    """Whether it takes a number of rows, or its description opens with a word such as "List"."""
    schema = tool.pin.input_schema
    arguments = {*schema.get("properties", ()), *schema.get("required", ())}
    takes_a_count = any("".join(split_identifier(name)) in _COUNTS for name in arguments)
    return takes_a_count or bool(_DESCRIBES_A_LIST.match(tool.pin.description))
