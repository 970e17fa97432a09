"""The ways in which a handler refuses a call. The caller and the model read the message."""


class ToolError(Exception):
    """Raise one of the subclasses. Whatever the call wrote is rolled back."""


class InvalidArguments(ToolError):
    """The arguments are well formed but make no sense together."""


class Conflict(InvalidArguments):
    """They fit the schema, but conflict with a stored row, the clock or each other's values."""


class NotFound(ToolError):
    """A row that the call needs is missing or unreadable. The two must look the same."""


class WrongState(ToolError):
    """The row's state does not allow this write, as with a request that is already decided."""
