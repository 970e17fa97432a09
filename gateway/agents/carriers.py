"""Handing a letter to an SMTP server or a provider of text messages. With none, it stays local."""

import asyncio
import base64
import re
import smtplib
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from typing import Literal, NamedTuple
from urllib.parse import urlencode

import aiohttp
from yarl import URL

from doorward.gateway.outbound import LOOPBACK, UNSENT, Outbound, trusted_roots
from doorward.gateway.settings import Settings, SetupError
from doorward.tools import Letter

_SECONDS = 30
_SENDGRID = URL("smtp://apikey@smtp.sendgrid.net:587")
_MAILBOX = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+")


class Outcome(NamedTuple):
    state: Literal["sent", "local", "failed", "unknown"]
    cause: str | None = None


class Carriers:
    def __init__(self, settings: Settings) -> None:
        self.smtp = _url("DOORWARD_SMTP_URL", settings.smtp_url, "smtp", "smtps")
        if settings.sendgrid_key:
            if self.smtp:
                raise SetupError("Set DOORWARD_SMTP_URL or DOORWARD_SENDGRID_KEY, not both.")
            self.smtp = _SENDGRID.with_password(settings.sendgrid_key.strip())
        self._mail_from, self._sms_from = settings.mail_from or "", settings.sms_from
        if self.smtp and not _MAILBOX.fullmatch(parseaddr(self._mail_from)[1]):
            raise SetupError("DOORWARD_MAIL_FROM must be the address that mail comes from.")
        self.sms = _url("DOORWARD_SMS_URL", settings.sms_url, "https", "http")
        if self.sms and self.sms.scheme == "http" and self.sms.host not in LOOPBACK:
            raise SetupError("DOORWARD_SMS_URL must start with https://, except on this machine.")
        if self.sms and not self._sms_from:
            raise SetupError("DOORWARD_SMS_FROM must be the number that texts come from.")

    async def send(self, letter: Letter, key: str) -> Outcome:
        if letter.medium == "email" and self.smtp:
            return await asyncio.to_thread(self._mail, self.smtp, letter, key)
        if letter.medium == "sms" and self.sms:
            return await self._text(self.sms, letter, key)
        return Outcome("local")

    def _mail(self, url: URL, letter: Letter, key: str) -> Outcome:
        if not _MAILBOX.fullmatch(letter.to):
            return Outcome("failed", "that is not one mail address")
        message, sender = EmailMessage(), parseaddr(self._mail_from)[1]
        message["From"], message["To"], message["Date"] = self._mail_from, letter.to, formatdate()
        message["Subject"] = " ".join(letter.subject.split())
        message["Message-ID"] = f"<{key}@{sender.rpartition('@')[2]}>"
        message.set_content(letter.body, cte="quoted-printable")
        begun = False
        try:
            with closing(_connect(url)) as server:
                if url.scheme == "smtp" and url.host not in LOOPBACK:
                    server.starttls(context=trusted_roots())
                if url.user:
                    server.login(url.user, url.password or "")
                begun = True
                server.send_message(message, sender, [letter.to])
                with suppress(OSError):
                    server.quit()
        except smtplib.SMTPResponseException as error:
            return Outcome("failed", f"the mail server answered {error.smtp_code}")
        except smtplib.SMTPRecipientsRefused:
            return Outcome("failed", "the mail server refused the address")
        except (smtplib.SMTPNotSupportedError, UnicodeError):
            return Outcome("failed", "the mail server lacks TLS, sign-in or such addresses")
        except OSError:
            if begun:
                return Outcome("unknown", "the mail server gave no answer")
            return Outcome("failed", "the mail server cannot be reached")
        return Outcome("sent")

    async def _text(self, url: URL, letter: Letter, key: str) -> Outcome:
        """The form is that of Twilio's Messages resource."""
        form = urlencode({"To": letter.to, "From": self._sms_from, "Body": letter.body})
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Idempotency-Key": key}
        if url.user:
            pair = base64.b64encode(f"{url.user}:{url.password or ''}".encode())
            headers["Authorization"] = f"Basic {pair.decode()}"
        outbound = Outbound(str(url), keep_alive=0, connect_within=_SECONDS / 3)
        try:
            async with asyncio.timeout(_SECONDS):
                answer = await outbound.send("POST", url.with_user(None), headers, form.encode())
                answer.close()
        except UNSENT:
            return Outcome("failed", "the provider cannot be reached")
        except (aiohttp.ClientError, OSError):
            return Outcome("unknown", "the provider gave no answer")
        finally:
            await outbound.aclose()
        if 200 <= answer.status < 300:
            return Outcome("sent")
        cause = f"the provider answered {answer.status}"
        return Outcome("unknown", cause) if answer.status >= 500 else Outcome("failed", cause)


def _connect(url: URL) -> smtplib.SMTP:
    host = url.host or ""
    if url.scheme == "smtps":
        return smtplib.SMTP_SSL(host, url.port or 465, timeout=_SECONDS, context=trusted_roots())
    return smtplib.SMTP(host, url.port or 587, timeout=_SECONDS)


def _url(variable: str, given: str | None, *schemes: str) -> URL | None:
    """No message repeats it, since it may hold a password."""
    with suppress(ValueError):
        url = None if given is None else URL(given.strip())
        if url is None or (url.scheme in schemes and url.host):
            return url
    raise SetupError(f"{variable} must be a URL that starts with {':// or '.join(schemes)}://")
