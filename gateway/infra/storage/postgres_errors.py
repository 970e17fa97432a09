"""Says why a connection to PostgreSQL failed. A driver's own text may quote the URL."""

import socket
import ssl

_BAD_OPTIONS = "the server refuses a setting in `options`"
_MISTAKES = {
    "28P01": "the server refuses the user or the password",
    "28000": "the server refuses this user or host, or wants TLS or a client certificate",
    "3D000": "the server has no database of that name. Create it",
    "42501": "this user may not connect to that database, or use those `options`",
    **dict.fromkeys(("22023", "42601", "42704", "55P02"), _BAD_OPTIONS),
}
"""By SQLSTATE."""
_OUTAGES = {
    ConnectionRefusedError: "nothing listens at that host and port. Start PostgreSQL",
    FileNotFoundError: "there is no such socket. Start PostgreSQL",
    socket.gaierror: "its host's name is unknown",
    TimeoutError: "the server does not answer",
}


class ChannelBindingError(OSError):
    """The server did not prove its certificate, as `channel_binding=require` demands."""


def mistake(error: BaseException) -> str | None:
    """What is wrong in the URL, if waiting would not mend this failure to connect."""
    if isinstance(error, ChannelBindingError):
        return "channel_binding=require needs a SCRAM password, and TLS all the way to the server"
    if isinstance(error, ssl.SSLCertVerificationError):
        problem = (error.verify_message or "").split(",")[0].rstrip(".")  # The rest is the host.
        return f"the server's certificate fails sslmode and sslrootcert ({problem})"
    if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
        return "TLS failed. Look at sslrootcert, sslcert and sslkey, which must not be encrypted"
    if isinstance(error, ConnectionError) and "rejected SSL upgrade" in str(error):
        return "the server has no TLS, which sslmode demands"
    return _MISTAKES.get(getattr(error, "sqlstate", ""))


def explain(error: BaseException) -> str | None:
    """The cause of a failure to connect, if it is a known one."""
    outages = (text for kind, text in _OUTAGES.items() if isinstance(error, kind))
    return mistake(error) or next(outages, None)
