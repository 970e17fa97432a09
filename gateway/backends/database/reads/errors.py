"""Turns a database's error into a refusal that helps to correct the SQL, and quotes no row.

An error about a value loses the value. One that may be about a rule's SQL or a view's is withheld.
"""

import logging
import re
import sqlite3

from doorward.gateway.backends.database.connections import Unreachable
from doorward.gateway.infra.errors import Reason, Refusal, ServiceError
from doorward.gateway.policy.files.limits import QueryLimits

# These hold SQLSTATEs, or their classes.
_OUT_OF_SERVICE = ("08", "25", "28", "3D", "40", "55", "57P", "58")
_NOT_AS_PINNED = ("3F", "42501", "42703", "42P01")
_OF_THE_STATEMENT = ("0A", "21", "42", "54")
_OF_A_VALUE = "22"
_CANCELLED = "57014"

_SQLITE_NOT_AS_PINNED = ("no such table", "no such column", "access to", "not authorized")
_QUOTED = re.compile(r"""["'«»„“].*|(?<=: ).*|\d.*""", re.DOTALL)
"""A value may hold any character, so all that follows its start goes."""


def from_postgresql(error: Exception, limits: QueryLimits) -> Refusal:
    state = getattr(error, "sqlstate", None)
    if state == _CANCELLED or isinstance(error, TimeoutError):
        return too_slow(limits)
    if state is None or state.startswith(_OUT_OF_SERVICE):
        return Unreachable(type(error).__name__)
    cause = f"SQLSTATE {state}"
    text = getattr(error, "message", None)  # Only the server's errors have one.
    if state.startswith(_NOT_AS_PINNED):
        return _not_as_pinned(cause)
    if text and state.startswith(_OF_THE_STATEMENT):
        return _failed(cause, text)
    if text and state.startswith(_OF_A_VALUE):
        return _failed(cause, f"{_without_values(text)} ({type(error).__name__})")
    return _failed(cause, None)


def from_sqlite(error: sqlite3.Error, limits: QueryLimits) -> Refusal:
    cause = getattr(error, "sqlite_errorname", type(error).__name__)
    text = str(error)
    if cause == "SQLITE_INTERRUPT":
        return too_slow(limits)
    if cause == "SQLITE_TOOBIG":
        return too_large(limits)
    if text.startswith(_SQLITE_NOT_AS_PINNED):
        return _not_as_pinned(cause)
    if cause in ("SQLITE_ERROR", "SQLITE_MISMATCH"):
        return _failed(cause, _without_values(text))
    return Unreachable(cause)


def too_slow(limits: QueryLimits) -> Refusal:
    message = (
        f"The query was stopped at its time limit of {limits.seconds} s. "
        "Filter it further, and check that each join has a condition and each recursion an end."
    )
    return Refusal(Reason.TOO_SLOW, message)


def too_large(limits: QueryLimits) -> Refusal:
    message = (
        f"One row is over the limit of {limits.bytes:,} bytes. "
        "Select fewer columns, or take a part of a long value with substr()."
    )
    return Refusal(Reason.TOO_LARGE, message)


def _without_values(text: str) -> str:
    return _QUOTED.sub("\u2026", text)


def _failed(cause: str, text: str | None) -> Refusal:
    message = f"The database could not run this query ({cause}). Correct the SQL and try again."
    return ServiceError(Reason.INVALID, message, unmasked=text, cause=cause)


def _not_as_pinned(cause: str) -> Refusal:
    message = (
        "The database lacks a pinned table or column, or its role may not read one. "
        "An operator can find out which with `doorward doctor`."
    )
    logging.getLogger("doorward").error("A query failed with %s. %s", cause, message)
    return Refusal(Reason.BAD_ANSWER, message, cause=cause)
