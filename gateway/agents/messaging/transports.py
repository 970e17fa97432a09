"""Sends a message by SMTP or through an SMS provider. With neither set, it stays `local`."""

import asyncio
import base64
import re
import smtplib
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from typing import NamedTuple
from urllib.parse import urlencode

import aiohttp
from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from doorward.gateway.infra.bounded_body import BodyTooLargeError, read_bounded
from doorward.gateway.infra.http_client import LOOPBACK, UNSENT, HttpClient, trusted_roots
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.tools import Letter, LetterState

NOT_DELIVERED = ("failed", "undelivered", "canceled", "rejected", "bounced", "dropped")
"""The statuses by which providers say that a message did not arrive."""
_TIMEOUT_SECONDS = 30
_MAX_RESPONSE_BYTES = 64 * 1024
_SENDGRID = URL("smtp://apikey@smtp.sendgrid.net:587")
_MAILBOX = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+")


class DeliveryOutcome(NamedTuple):
    state: LetterState
    cause: str | None = None
    carrier_id: str | None = None
    """The provider's id of the message, which its later status reports give."""
    code: int | str | None = None
    """The provider's error code."""


class _SmsResponse(BaseModel):
    """Twilio's message or error. An error's text is not read, since it may quote the number."""

    sid: str | None = Field(default=None, pattern=r"^[!-~]{1,200}$")
    status: str | int | None = None
    code: int | None = None
    error_code: int | None = None


class MessageTransports:
    def __init__(self, settings: Settings) -> None:
        self.smtp = _url("DOORWARD_SMTP_URL", settings.smtp_url, "smtp", "smtps")
        if settings.sendgrid_key:
            if self.smtp:
                raise SetupError("Set DOORWARD_SMTP_URL or DOORWARD_SENDGRID_KEY, not both.")
            self.smtp = _SENDGRID.with_password(settings.sendgrid_key.strip())
        self._mail_from = settings.mail_from or ""
        self._sms_from = settings.sms_from
        if self.smtp and not _MAILBOX.fullmatch(parseaddr(self._mail_from)[1]):
            raise SetupError("DOORWARD_MAIL_FROM must be the address that mail comes from.")
        self.sms = _url("DOORWARD_SMS_URL", settings.sms_url, "https", "http")
        if self.sms and self.sms.scheme == "http" and self.sms.host not in LOOPBACK:
            raise SetupError("DOORWARD_SMS_URL must start with https://, except on this machine.")
        callback = settings.sms_callback_url
        self._sms_callback = _url("DOORWARD_SMS_CALLBACK_URL", callback, "https", "http")
        if self.sms and not self._sms_from:
            raise SetupError("DOORWARD_SMS_FROM must be the number that texts come from.")

    async def send(self, letter: Letter, key: str) -> DeliveryOutcome:
        """Tries once. `key` becomes a mail's Message-ID, or a text's idempotency key."""
        if letter.medium == "email" and self.smtp:
            return await asyncio.to_thread(self._send_mail, self.smtp, letter, key)
        if letter.medium == "sms" and self.sms:
            return await self._send_sms(self.sms, letter, key)
        return DeliveryOutcome("local")

    def _send_mail(self, url: URL, letter: Letter, key: str) -> DeliveryOutcome:
        if not _MAILBOX.fullmatch(letter.to):
            return DeliveryOutcome("failed", "that is not one mail address")
        message = EmailMessage()
        sender = parseaddr(self._mail_from)[1]
        message["From"] = self._mail_from
        message["To"] = letter.to
        message["Date"] = formatdate()
        message["Subject"] = " ".join(letter.subject.split())
        message_id = f"{key}@{sender.rpartition('@')[2]}"
        message["Message-ID"] = f"<{message_id}>"
        message.set_content(letter.body, cte="quoted-printable")
        may_have_sent = False
        try:
            with closing(_connect(url)) as server:
                if url.scheme == "smtp" and url.host not in LOOPBACK:
                    server.starttls(context=trusted_roots())
                if url.user:
                    server.login(url.user, url.password or "")
                may_have_sent = True
                server.send_message(message, sender, [letter.to])
                with suppress(OSError):
                    server.quit()
        except smtplib.SMTPResponseException as error:
            return DeliveryOutcome("failed", f"the mail server answered {error.smtp_code}")
        except smtplib.SMTPRecipientsRefused:
            return DeliveryOutcome("failed", "the mail server refused the address")
        except (smtplib.SMTPNotSupportedError, UnicodeError):
            return DeliveryOutcome("failed", "the mail server lacks TLS, sign-in or such addresses")
        except OSError:
            if may_have_sent:
                return DeliveryOutcome("unknown", "the mail server gave no answer", message_id)
            return DeliveryOutcome("failed", "the mail server cannot be reached")
        return DeliveryOutcome("sent", carrier_id=message_id)

    async def _send_sms(self, url: URL, letter: Letter, key: str) -> DeliveryOutcome:
        """Posts the form that Twilio's Messages resource takes."""
        fields = {"To": letter.to, "From": self._sms_from, "Body": letter.body}
        if self._sms_callback:
            fields["StatusCallback"] = str(self._sms_callback)
        form = urlencode(fields)
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Idempotency-Key": key}
        if url.user:
            credentials = base64.b64encode(f"{url.user}:{url.password or ''}".encode())
            headers["Authorization"] = f"Basic {credentials.decode()}"
        client = HttpClient(str(url), keep_alive=0, connect_within=_TIMEOUT_SECONDS / 3)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                response = await client.send("POST", url.with_user(None), headers, form.encode())
            body = await _read(response)
        except UNSENT:
            return DeliveryOutcome("failed", "the provider cannot be reached")
        except (aiohttp.ClientError, OSError):
            return DeliveryOutcome("unknown", "the provider gave no answer")
        finally:
            await client.aclose()
        if not 200 <= response.status < 300:
            cause = with_code(f"the provider answered {response.status}", body.code)
            return DeliveryOutcome(
                "unknown" if response.status >= 500 else "failed", cause, code=body.code
            )
        if body.status in NOT_DELIVERED:
            cause = with_code(f"the provider said {body.status}", body.error_code)
            return DeliveryOutcome("failed", cause, code=body.error_code)
        return DeliveryOutcome("sent", carrier_id=body.sid)


def with_code(cause: str, code: int | str | None) -> str:
    return f"{cause} (error {code})" if code else cause


async def _read(response: aiohttp.ClientResponse) -> _SmsResponse:
    """Reads the body. One that is cut or has another shape is ignored: the HTTP status suffices."""
    unusable = (aiohttp.ClientError, OSError, BodyTooLargeError, ValidationError)
    with closing(response), suppress(*unusable):
        async with asyncio.timeout(_TIMEOUT_SECONDS / 3):
            body = await read_bounded(response.content.iter_any(), _MAX_RESPONSE_BYTES)
        return _SmsResponse.model_validate_json(body)
    return _SmsResponse()


def _connect(url: URL) -> smtplib.SMTP:
    host = url.host or ""
    if url.scheme == "smtps":
        return smtplib.SMTP_SSL(
            host, url.port or 465, timeout=_TIMEOUT_SECONDS, context=trusted_roots()
        )
    return smtplib.SMTP(host, url.port or 587, timeout=_TIMEOUT_SECONDS)


def _url(variable: str, given: str | None, *schemes: str) -> URL | None:
    """Parses a setting. The error does not quote it, since it may hold a password."""
    if given is None:
        return None
    with suppress(ValueError):
        url = URL(given.strip())
        if url.scheme in schemes and url.host:
            return url
    raise SetupError(f"{variable} must be a URL that starts with {':// or '.join(schemes)}://")
