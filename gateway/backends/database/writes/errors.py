"""Says why a database refused a write. Its own text may quote a hidden row, so none is shown."""

import re

from sqlalchemy import exc

from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.catalog.database_rows import DatabaseRow

NOT_AS_PINNED = "The table is no longer as it was pinned"
RIGHTS = {"create": "INSERT", "update": "UPDATE", "delete": "DELETE"}
"""The right that each kind of write needs."""
_SQLITE_AS_SQLSTATE = {
    "SQLITE_CONSTRAINT_UNIQUE": "23505",
    "SQLITE_CONSTRAINT_PRIMARYKEY": "23505",
    "SQLITE_CONSTRAINT_ROWID": "23505",
    "SQLITE_CONSTRAINT_NOTNULL": "23502",
    "SQLITE_CONSTRAINT_FOREIGNKEY": "23503",
    "SQLITE_CONSTRAINT_CHECK": "23514",
    "SQLITE_CONSTRAINT": "P0001",
    "SQLITE_MISMATCH": "22000",
    "SQLITE_READONLY": "25006",
    "SQLITE_BUSY": "55P03",
    "SQLITE_INTERRUPT": "57014",
}
_READ_ONLY = Reason.SERVICE_REFUSED, "The database does not let the gateway make this change"
_BUSY = Reason.UNAVAILABLE, "The database took too long, so try again shortly"
_BY_SQLSTATE = {
    "23505": (Reason.WRONG_STATE, "Another row already has this value, which must be unique"),
    "23P01": (Reason.WRONG_STATE, "The values conflict with another row's"),
    "23502": (Reason.INVALID, "A column that needs a value has none"),
    "23503": (Reason.WRONG_STATE, "A reference between rows would be broken"),
    "23": (Reason.INVALID, "The values fail one of the database's checks"),
    "22": (Reason.INVALID, "A value does not fit its column"),
    "25006": _READ_ONLY,
    "40001": (Reason.STALE, "Someone else changed the row meanwhile, so nothing was saved"),
    "40P01": _BUSY,
    "55P03": _BUSY,
    "57014": _BUSY,
    "42": (Reason.SERVICE_REFUSED, NOT_AS_PINNED),
}
"""By a whole code, or else by its class."""
_OTHER = Reason.SERVICE_REFUSED, "The database refused the change, perhaps in a trigger"
_NO_ANSWER = ("08", "40003", "53", "57P", "58", "XX")
_KEY_COLUMNS = re.compile(r"Key \((.*?)\)=\(")


def sqlstate_of(error: exc.DBAPIError) -> str:
    """PostgreSQL's code for the error, or "" if the database gave no answer that is known."""
    name = getattr(error.orig, "sqlite_errorname", None)
    if name is None:
        return getattr(error.orig, "sqlstate", None) or ""
    codes = (code for start, code in _SQLITE_AS_SQLSTATE.items() if name.startswith(start))
    return next(codes, "")


def refusal_of(error: BaseException, row: DatabaseRow, operation: str) -> Refusal | None:
    """The database's refusal, after which it saved nothing. Any other error gives None."""
    if not isinstance(error, exc.DBAPIError):
        return None
    code = sqlstate_of(error)
    if not code or code.startswith(_NO_ANSWER):
        return None
    reason, message = _BY_SQLSTATE.get(code) or _BY_SQLSTATE.get(code[:2], _OTHER)
    if code == "42501":  # The database's own row security, or a trigger, can give this code too.
        reason, message = _READ_ONLY
        message += f". Check that its role has the {RIGHTS[operation]} right on {row.pin.name}"
    if code.startswith("23") and (names := _names_in(error, row)):
        message += f" ({', '.join(names)})"
    return Refusal(reason, f"{message}.", cause=f"SQLSTATE {code}")


def _names_in(error: exc.DBAPIError, row: DatabaseRow) -> list[str]:
    """The pinned columns that a constraint is about, or else the constraint's name."""
    if hasattr(error.orig, "sqlite_errorname"):
        about = str(error.orig).partition(" constraint failed: ")[2]
        constraint = about if about.isidentifier() else None
    else:
        details = getattr(error.orig, "__cause__", None)
        key = _KEY_COLUMNS.match(getattr(details, "detail", None) or "")
        about = key[1] if key else getattr(details, "column_name", None) or ""
        constraint = getattr(details, "constraint_name", None)
    columns = [name for name in row.columns if re.search(rf"\b{re.escape(name)}\b(?!\.)", about)]
    return columns or ([constraint] if constraint else [])
