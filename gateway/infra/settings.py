"""Settings, from the environment or `.env`."""

import os
import pkgutil
import re
from collections.abc import Mapping
from ipaddress import ip_network
from pathlib import Path

from dotenv import dotenv_values
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

import doorward
from doorward.gateway.infra.context_sizes import context_size
from doorward.tools import Pack, Principal

DEMO_PREFIX = "demo-"
_MIN_SECRET = 32
_PREFIX = "DOORWARD_"
_TOOLS = "policies/tools.yaml"
_SHIPPED_PACK = "doorward.tools.lynkedup:pack"
_DECLARES_ROLES = re.compile(r"^roles *:", re.MULTILINE)

SECRETS = {
    "DOORWARD_SECRET_KEY": "Encrypts pending proposals and totals, keys the hashes of messages "
    "and signs checkpoints. A new key invalidates them all.",
    "DOORWARD_JWT_SECRET": "The local issuer's key, under the name that identity.yaml gives it.",
    "DOORWARD_WEBHOOK_SECRET": "Verifies the signatures of inbound webhooks.",
    "DOORWARD_APPROVAL_WEBHOOK_SECRET": "Signs what is posted to `DOORWARD_APPROVAL_WEBHOOK_URL`.",
}
"""The variables that are read with `Settings.secret`, each with its line in the reference."""


class SetupError(Exception):
    """The gateway cannot start as it is set up. The message says what to change."""


class Settings(BaseModel):
    """Each field is the variable of the same name, in capitals, after DOORWARD_."""

    model_config = ConfigDict(frozen=True, alias_generator=lambda name: _PREFIX + name.upper())

    data_dir: Path = Path(".doorward")
    """The folder of the SQLite database, the record of the vetted policy and the demo's keys."""
    policy_dir: Path | None = None
    """The policy folder. By default it is the current folder."""
    shadow_dir: Path | None = None
    """A candidate policy folder, for shadow mode."""
    metrics_token: str | None = Field(None, min_length=16, repr=False)
    """The bearer token for `/metrics`, of 16 characters or more. Without it, that route is
    closed."""
    log_requests: bool | None = None
    """Whether each request and decision is logged. By default they are, except in the demo."""
    otlp_endpoint: str | None = Field(None, alias="OTEL_EXPORTER_OTLP_ENDPOINT", repr=False)
    """A collector for traces, over HTTP. It needs the `otel` extra."""
    otel_service: str = Field("doorward", alias="OTEL_SERVICE_NAME")
    """The service's name in traces."""
    trusted_proxies: tuple[str, ...] = ()
    """The addresses or networks whose `X-Forwarded-For` and `X-Forwarded-Proto` are trusted,
    separated by commas."""
    pack: str = _SHIPPED_PACK
    """The pack, as `module:attribute`, or `none`. If tools.yaml has `roles`, the default is
    `none`."""
    database_url: str | None = Field(None, repr=False)
    """The gateway's own database, as `postgresql://user:password@host/name`. By default it uses
    SQLite."""
    redis_url: str | None = Field(None, repr=False)
    """A `redis://` or `rediss://` URL, to share the per-minute rate limits between workers."""
    cors_origins: tuple[str, ...] = ()
    """The origins whose pages may call the gateway, separated by commas."""
    public_url: str | None = None
    """The gateway's address as MCP clients reach it. Set it behind a proxy."""
    model: str | None = None
    """The models to try in order, separated by commas. `groq/NAME` goes to Groq, and any other
    `provider/NAME` to litellm. With `GROQ_API_KEY`, the default is
    `groq/openai/gpt-oss-120b,groq/openai/gpt-oss-20b`."""
    model_url: str | None = None
    """The base URL of an OpenAI-compatible server, usually ending in `/v1`. Every model name then
    goes there unchanged."""
    model_key: str | None = Field(None, repr=False)
    """The key for that URL, or for one provider of litellm. For several providers, export each
    one's own variable instead."""
    model_timeout: float = Field(30, gt=0, le=3600)
    """The seconds that a model may stay silent, at most 3,600."""
    model_context: int = Field(default_factory=lambda read: context_size(read["model"]), ge=2_000)
    """The model's context in tokens, at least 2,000. By default it follows from the model's name,
    or is 128,000. With several models, the smallest counts."""
    smtp_url: str | None = Field(None, repr=False)
    """The mail server, as `smtp://user:password@host:587` or `smtps://`. TLS is required except on
    loopback."""
    sendgrid_key: str | None = Field(None, repr=False)
    """A key for SendGrid's relay, in place of that URL."""
    mail_from: str | None = None
    """The sender of mail, such as `Acme <desk@example.com>`."""
    sms_url: str | None = Field(None, repr=False)
    """Where texts are posted, as a form of `To`, `From` and `Body`. For Twilio it is
    `https://SID:TOKEN@api.twilio.com/2010-04-01/Accounts/SID/Messages.json`."""
    sms_from: str | None = None
    """The number that texts are sent from."""
    sms_callback_url: str | None = None
    """The address of your relay for status reports, which is sent as `StatusCallback`."""
    approval_webhook_url: str | None = Field(None, repr=False, pattern=r"^https?://[^\s/]\S*$")
    """Where each request for an approval is posted."""
    embedding_dir: Path | None = None
    """A local copy of the embedding model for documents. Without it, the model is fetched from
    Hugging Face."""
    voice_url: str | None = None
    """The base URL of a server with OpenAI's `/audio/transcriptions`. With `GROQ_API_KEY`, the
    default is Groq."""
    voice_key: str | None = Field(None, repr=False)
    """The key for that URL."""
    voice_model: str = "whisper-large-v3-turbo"
    """The model that transcribes speech."""
    groq_api_key: str | None = Field(None, alias="GROQ_API_KEY", repr=False)
    """Groq's key. It is sent only to Groq."""
    groq_base_url: str | None = Field(None, alias="GROQ_BASE_URL")
    """Groq's address, if it is not `https://api.groq.com`. Leave out `/openai/v1`."""
    variables: Mapping[str, str] = Field(alias="variables", repr=False)
    """Every variable, since policy files name the ones that hold secrets."""

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _origins(cls, listed: str) -> list[str]:
        origins = [origin.rstrip("/").lower() for origin in listed.replace(",", " ").split()]
        if not all(re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*?#@]+", one) for one in origins):
            raise ValueError("list origins such as https://app.example.com, with no path")
        return origins

    @field_validator("trusted_proxies", mode="before")
    @classmethod
    def _proxies(cls, listed: str) -> list[str]:
        return [str(ip_network(one)) for one in listed.replace(",", " ").split()]

    @field_validator("public_url")
    @classmethod
    def _public_url(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~/-]*)?", url, re.ASCII):
            raise ValueError("give the gateway's own address, such as https://gate.example.com")
        return url.rstrip("/")

    @property
    def demo_keys(self) -> Path:
        """The file of the demo's secrets, which later commands on its data read too."""
        return self.data_dir / "demo.env"

    @property
    def sqlite_file(self) -> Path:
        return self.data_dir / "doorward.db"

    def make_data_dir(self) -> None:
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"DOORWARD_DATA_DIR ({self.data_dir}): {error.strerror}.") from None

    def secret(self, variable: str, *, demo: bool) -> str:
        value = self.variables.get(variable)
        if value is None and demo:
            value = dotenv_values(self.demo_keys).get(variable)
        if value is None:
            raise SetupError(f"{variable} is not set. `doorward init` writes fresh secrets.")
        if value.startswith(DEMO_PREFIX) and not demo:
            raise SetupError(f"{variable} is a demo key. `doorward init` writes fresh secrets.")
        if len(value) < _MIN_SECRET:
            raise SetupError(f"{variable} is too short: it needs {_MIN_SECRET} characters or more.")
        return value

    def for_policy(self, texts: Mapping[str, str]) -> "Settings":
        """These settings, with the pack that suits the policy.

        Unless DOORWARD_PACK is set, a policy whose tools.yaml declares roles has no pack.
        """
        if f"{_PREFIX}PACK" in self.variables:
            return self
        has_roles = _DECLARES_ROLES.search(texts.get(_TOOLS, ""))
        return self.model_copy(update={"pack": "none" if has_roles else _SHIPPED_PACK})

    def load_pack(self) -> Pack:
        if self.pack.lower() == "none":
            return _no_pack()
        try:
            pack = pkgutil.resolve_name(self.pack)
        except (ImportError, AttributeError, ValueError) as error:
            raise SetupError(f"DOORWARD_PACK ({self.pack}) cannot be loaded: {error}") from None
        if not isinstance(pack, Pack):
            raise SetupError(f"DOORWARD_PACK ({self.pack}) is not a Pack.")
        return pack

    def policy_folder(self, *, demo: bool = False) -> Path:
        folder = self.policy_dir or Path.cwd()
        if (folder / "policies.polar").is_file():
            return folder
        if demo and self.policy_dir is None:
            return packaged_policy()
        raise SetupError(
            f"There is no policies.polar in {folder}. Set DOORWARD_POLICY_DIR to a policy folder, "
            "or start one with `doorward init FOLDER`."
        )


def _no_pack() -> Pack:
    async def nobody(*_: object) -> None:
        return None

    return Pack(
        name="none",
        prompt="You are an assistant who works through the tools that you are given.",
        roles=(),
        principal_type=Principal,
        find_principal=nobody,
        rows=(),
        tools=(),
        migrations=None,
    )


def packaged_policy() -> Path:
    return Path(doorward.__file__).parent


def load_settings(environ: Mapping[str, str] | None = None) -> Settings:
    """Reads `environ`, or else `.env` and the environment. An empty variable counts as unset."""
    found = environ
    if found is None:
        try:
            saved = dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
        except UnicodeDecodeError:
            raise SetupError(".env is not UTF-8 text. Save it as UTF-8.") from None
        found = {name: value or "" for name, value in saved.items()} | dict(os.environ)
    variables = {name: value for name, value in found.items() if value}
    try:
        settings = Settings.model_validate({**variables, "variables": variables})
    except ValidationError as error:
        problems = (f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise SetupError("\n".join(problems)) from None
    tools = (settings.policy_dir or Path()) / _TOOLS
    try:
        return settings.for_policy({_TOOLS: tools.read_text("utf-8-sig", errors="replace")})
    except OSError:  # The file is optional. Loading the policy reports one that cannot be read.
        return settings
