"""How a model fails. Every message is a constant, since a provider's own may quote user data."""

import json
from typing import Literal, NamedTuple

_MAX_PROVIDER_TEXT = 8000

Code = Literal[
    "model_unavailable",
    "model_not_found",
    "model_rate_limited",
    "model_timeout",
    "model_empty",
    "model_unauthorized",
    "model_rejected",
    "model_context",
    "model_bad_call",
    "model_bad_output",
    "model_malformed",
    "model_truncated",
    "model_filtered",
    "model_too_large",
]


class _Failure(NamedTuple):
    status: int
    message: str
    falls_back: bool = False


_FAILURES: dict[Code, _Failure] = {
    "model_unavailable": _Failure(
        503, "The model's provider is down or out of reach. Try again shortly.", falls_back=True
    ),
    "model_not_found": _Failure(
        502,
        "The provider does not offer this model. "
        "Ask the operator to check DOORWARD_MODEL and the provider's URL.",
        falls_back=True,
    ),
    "model_rate_limited": _Failure(
        503, "The model's provider is limiting requests. Try again later.", falls_back=True
    ),
    "model_timeout": _Failure(
        504,
        "The model did not answer in time. "
        "Try again, or ask the operator to raise DOORWARD_MODEL_TIMEOUT.",
        falls_back=True,
    ),
    "model_empty": _Failure(
        502, "The model answered nothing. Try again, or reword the message.", falls_back=True
    ),
    "model_unauthorized": _Failure(
        502,
        "The model's provider refused the gateway's key. "
        "Ask the operator to check GROQ_API_KEY or DOORWARD_MODEL_KEY.",
    ),
    "model_rejected": _Failure(
        502,
        "The model's provider refused the request. "
        "Ask the operator to check the provider's URL, and that the model can call tools.",
    ),
    "model_context": _Failure(
        502,
        "The conversation is too long for the model. "
        "Start a new one, or ask the operator to lower DOORWARD_MODEL_CONTEXT.",
    ),
    "model_bad_call": _Failure(
        502, "The model could not form a tool call. Try again, or reword the message."
    ),
    "model_bad_output": _Failure(502, "The model's answer missed its schema."),
    "model_malformed": _Failure(502, "The model's reply was broken or incomplete. Try again."),
    "model_truncated": _Failure(
        502, "The model's reply was cut off at its length limit. Ask for less at a time."
    ),
    "model_filtered": _Failure(
        502, "The provider's content filter stopped the reply. Reword the message."
    ),
    "model_too_large": _Failure(
        502, "The model's reply was too large or had too many calls. Ask for less at a time."
    ),
}

REFUSALS: frozenset[Code] = frozenset(
    {
        "model_unavailable",
        "model_not_found",
        "model_rate_limited",
        "model_unauthorized",
        "model_rejected",
        "model_context",
    }
)
"""Where one of these comes in place of a reply, the model has read nothing."""

_BY_STATUS: dict[int, Code] = {
    401: "model_unauthorized",
    404: "model_not_found",
    408: "model_timeout",
    413: "model_context",
    429: "model_rate_limited",
    498: "model_unavailable",  # Groq is out of capacity.
}

_BY_PHRASE: dict[str, Code] = {
    "tool_use_failed": "model_bad_call",
    "json_validate_failed": "model_bad_output",
    "output_parse_failed": "model_bad_call",
    "model_not_found": "model_not_found",
    "model_permission_blocked": "model_not_found",
    "model_decommissioned": "model_not_found",
    "context_length_exceeded": "model_context",
    "exceed_context_size": "model_context",  # llama.cpp
    "maximum context length": "model_context",  # vLLM
    "reduce the length of the messages": "model_context",  # Groq
    "prompt is too long": "model_context",  # Anthropic
    "exceed context limit": "model_context",  # Anthropic
    "rate_limit_exceeded": "model_rate_limited",
}


class ModelError(Exception):
    """A model's failure, which is safe to show and to log.

    `status` is the gateway's own HTTP status. With `falls_back`, the next model is tried.
    """

    def __init__(self, code: Code) -> None:
        self.code = code
        failure = _FAILURES[code]
        self.status = failure.status
        self.falls_back = failure.falls_back
        self.retry_after: float | None = None
        """The seconds after which the provider will take the request, if it said so."""
        self.provider_text = ""
        """The provider's own words. They are never shown or logged."""
        super().__init__(failure.message)


class FailedGeneration(ModelError):
    """The provider refused its own model's reply. `Model` counts `text`, and never passes it on."""

    def __init__(self, code: Code, text: str) -> None:
        super().__init__(code)
        self.text = text


def failure_of(status: int | None, error: object) -> ModelError:
    """A provider's error, with the reply that it quotes as Groq does."""
    code = _classify(status, error)
    fields = error if isinstance(error, dict) else {"message": error}
    text = fields.get("failed_generation")
    failure = FailedGeneration(code, text) if isinstance(text, str) else ModelError(code)
    # A router such as OpenRouter has the reason in its metadata, and Mistral in its detail.
    parts = [
        fields[name] for name in ("message", "param", "detail", "metadata") if fields.get(name)
    ]
    words = " ".join(part if isinstance(part, str) else json.dumps(part) for part in parts)
    failure.provider_text = words[:_MAX_PROVIDER_TEXT]
    return failure


def _classify(status: int | None, error: object) -> Code:
    """Names a provider's error. One that arrives inside a reply has no status."""
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    fields = [error]
    if isinstance(error, dict):
        fields = [error.get(name) for name in ("code", "type", "message")]
    for text in fields:
        for phrase, code in _BY_PHRASE.items():
            if isinstance(text, str) and phrase in text:
                return code
    if status == 403:  # This comes late, since Groq also answers 403 for one blocked model.
        return "model_unauthorized"
    return "model_unavailable" if status is None or status >= 500 else "model_rejected"
