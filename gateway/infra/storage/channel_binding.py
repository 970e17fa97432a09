"""`channel_binding=require` for asyncpg, which does not have it.

Channel binding proves that the holder of a TLS certificate is the server that knows the password.
One sign-in with SCRAM-SHA-256-PLUS makes that proof. asyncpg's connections then accept that very
certificate and no other, before they send anything.
"""

import asyncio
import ssl
import struct
from collections.abc import Mapping
from typing import Any

import asyncpg
from scramp import ScramClient, ScramException

from doorward.gateway.infra.storage.postgres_errors import ChannelBindingError

_MECHANISM = "SCRAM-SHA-256-PLUS"
_TLS_REQUEST = struct.pack("!ii", 8, 80877103)
_PROTOCOL_3 = struct.pack("!hh", 3, 0)
_SASL = 10
_SASL_CONTINUE = 11
_SASL_FINAL = 12
_NOT_AUTHORIZED = "28000"  # A wrong password has another SQLSTATE.
_MAX_MESSAGE = 16_384


class _OtherCertificate(ssl.SSLError):
    """The server shows a certificate that has not been proved."""


class BoundChannel:
    def __init__(self, parameters: Mapping[str, str]) -> None:
        self._parameters = parameters
        self._proved: set[bytes] = set()
        self._pinned: ssl.SSLContext | None = None

    async def connect(self, arguments: Mapping[str, Any]) -> Any:
        """Connects with asyncpg. A new certificate, as after a renewal, is proved first."""
        if self._pinned is None:
            self._pinned = _pinned(_tls_context(self._parameters), self._proved)
        async with asyncio.timeout(arguments["timeout"]):
            if self._proved:
                try:
                    return await asyncpg.connect(**arguments, ssl=self._pinned)
                except _OtherCertificate:
                    pass
            self._proved.add(await _prove(self._parameters))
            return await asyncpg.connect(**arguments, ssl=self._pinned)


def _tls_context(given: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = given["sslmode"] == "verify-full"
    if "sslrootcert" in given:
        context.load_verify_locations(given["sslrootcert"])
    else:
        context.verify_mode = ssl.CERT_NONE
    if "sslcrl" in given:
        context.load_verify_locations(given["sslcrl"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if "sslcert" in given:
        context.load_cert_chain(given["sslcert"], given.get("sslkey"), password="")
    if least := given.get("ssl_min_protocol_version"):
        context.minimum_version = ssl.TLSVersion[least.replace(".", "_")]
    if most := given.get("ssl_max_protocol_version"):
        context.maximum_version = ssl.TLSVersion[most.replace(".", "_")]
    return context


def _pinned(context: ssl.SSLContext, proved: set[bytes]) -> ssl.SSLContext:
    class Pinned(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            if self.getpeercert(binary_form=True) not in proved:
                raise _OtherCertificate

    context.sslobject_class = Pinned
    return context


async def _prove(given: Mapping[str, str]) -> bytes:
    """Signs in with a bound channel, and returns the server's certificate."""
    reader, writer = await asyncio.open_connection(given["host"], int(given.get("port", 5432)))
    try:
        writer.write(_TLS_REQUEST)
        if await reader.read(_MAX_MESSAGE) != b"S":
            raise ChannelBindingError
        await writer.start_tls(_tls_context(given), server_hostname=given["host"])
        tls = writer.get_extra_info("ssl_object")
        certificate: bytes = tls.getpeercert(binary_form=True)
        binding = ("tls-server-end-point", tls)
        scram = ScramClient([_MECHANISM], "*", given["password"], binding)
        writer.write(_startup(given))
        if _MECHANISM not in (await _receive(reader, _SASL)).split("\0"):
            raise ChannelBindingError
        first = scram.get_client_first().encode()
        writer.write(b"p" + _sized(f"{_MECHANISM}\0".encode() + len(first).to_bytes(4) + first))
        scram.set_server_first(await _receive(reader, _SASL_CONTINUE))
        writer.write(b"p" + _sized((await asyncio.to_thread(scram.get_client_final)).encode()))
        scram.set_server_final(await _receive(reader, _SASL_FINAL))
        writer.write(b"X" + _sized(b""))
    except ScramException:
        raise ChannelBindingError from None
    finally:
        writer.close()
    return certificate


def _startup(given: Mapping[str, str]) -> bytes:
    fields = {"user": given["user"], "database": given.get("dbname", given["user"])}
    if "options" in given:  # Neon may read its endpoint here.
        fields["options"] = given["options"]
    body = "".join(f"{name}\0{value}\0" for name, value in fields.items())
    return _sized(_PROTOCOL_3 + body.encode() + b"\0")


def _sized(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


async def _receive(reader: asyncio.StreamReader, step: int) -> str:
    """Reads the server's next message, which must be this step of the sign-in."""
    kind, size = struct.unpack("!ci", await reader.readexactly(5))
    if not 8 <= size <= _MAX_MESSAGE:
        raise ChannelBindingError
    body = await reader.readexactly(size - 4)
    if kind == b"E":
        fields = {part[0]: part[1:] for part in body.decode(errors="replace").split("\0") if part}
        binding_failed = step == _SASL_FINAL and fields.get("C") == _NOT_AUTHORIZED
        raise ChannelBindingError if binding_failed else asyncpg.PostgresError.new(fields)
    if kind != b"R" or int.from_bytes(body[:4]) != step:
        raise ChannelBindingError
    return body[4:].decode(errors="replace")
