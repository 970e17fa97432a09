"""The servers under test, set up as docs/reference/performance.md says."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import jwt
import yaml

from benchmarks import processes
from benchmarks.processes import ROOT, answers, expect, serving

_DOORWARD = Path(sys.executable).with_name("doorward")
_OFFLINE = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "DISABLE_ADMIN_UI": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_ADD_USERS = """
WITH added AS (
    INSERT INTO users (org_id, name, email, suspended)
    SELECT org_id, 'Tester ' || n, lower('{role}') || n || '@bench.example', false
    FROM users, generate_series(1, {count}) n WHERE email = 'owner@lynkedup.example'
    RETURNING id, org_id
) INSERT INTO user_roles (org_id, user_id, role) SELECT org_id, id, '{role}' FROM added
"""


@contextmanager
def started():
    with ExitStack() as exits:
        enter = exits.enter_context
        yield Stack(
            Path(enter(TemporaryDirectory())),
            enter(processes.postgres()),
            enter(processes.redis()),
            enter(serving([sys.executable, "-m", "benchmarks.model"], cwd=ROOT)),
        )


class Stack:
    def __init__(self, folder, postgres, redis, model):
        self.folder = folder
        self.postgres = postgres
        self.redis = redis
        self.model = model
        self._secret = secrets.token_hex(32)
        self._model_url = f"http://127.0.0.1:{model.port}/v1"
        self._bare = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        shutil.copytree(ROOT / "policies", folder / "policies")
        for name in ("policies.polar", "model.conf"):
            shutil.copy(ROOT / name, folder)
        path = folder / "policies/limits.yaml"
        limits = yaml.safe_load(path.read_text())
        limits["default"] = dict.fromkeys(limits["default"], 100_000)
        limits["tiers"][limits["default_tier"]]["tokens_per_day"] = 10**12
        path.write_text(yaml.safe_dump(limits))

    def url(self, database="postgres"):
        return f"postgresql://doorward@127.0.0.1:{self.postgres.port}/{database}"

    def sql(self, text, database="postgres"):
        psql = [processes.program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", self.url(database)]
        done = subprocess.run(psql, input=text, capture_output=True, text=True)
        expect(done.returncode == 0, "the SQL to run", done.stderr)
        return done.stdout.strip()

    def add_users(self, role, count, database="postgres"):
        """Adds `count` users with this role, and returns their tokens."""
        self.sql(_ADD_USERS.format(role=role, count=count), database)
        return [self.token(f"{role.lower()}{n + 1}@bench.example") for n in range(count)]

    def add_client_tools(self, pins):
        """Grants owners these reads, which their client runs. Call it before the gateway starts."""
        policies = self.folder / "policies"
        declared = {"via": "client", "tools": {name: {"kind": "read"} for name in pins}}
        (policies / "tools.yaml").write_text(json.dumps({"services": {"suite": declared}}))
        lock = {"format": 1, "services": {"suite": pins}}
        (policies / "tools.lock.json").write_text(json.dumps(lock))
        with (policies / "grants.csv").open("a") as grants:
            grants.writelines(f"p, OWNER, {name}\n" for name in pins)

    def token(self, email, *, mcp=False):
        audience = "doorward-mcp" if mcp else "doorward"
        claims = {"iss": "doorward-local", "aud": audience, "sub": email}
        return jwt.encode(claims | {"exp": int(time.time()) + 86_400}, self._secret)

    def gateway(self, database="postgres", *, profile=None, more=None, workers=1):
        variables = {
            "DOORWARD_DATABASE_URL": self.url(database),
            "DOORWARD_REDIS_URL": f"redis://127.0.0.1:{self.redis.port}",
            "DOORWARD_JWT_SECRET": self._secret,
            "DOORWARD_MODEL": "scripted",
            "DOORWARD_MODEL_URL": self._model_url,
        } | (more or {})
        profiled = [sys.executable, ROOT / "benchmarks/profiled.py", profile]
        command = [
            *(profiled if profile else [_DOORWARD]),
            "demo",
            f"--workers={workers}",
            "--port",
        ]
        return serving(command, answers("/readyz"), cwd=self.folder, env=self._bare | variables)

    def proxy(self, tools):
        """Starts LiteLLM's proxy, allowing these tools and no other."""
        rules = [{"id": "granted", "tool_name": f"^({'|'.join(tools)})$", "decision": "allow"}]
        guardrail = {"guardrail": "tool_permission", "mode": "post_call", "default_on": True}
        guardrail |= {"rules": rules, "default_action": "deny", "on_disallowed_action": "block"}
        model = {"model": "openai/scripted", "api_base": self._model_url, "api_key": "none"}
        config = {
            "model_list": [{"model_name": "scripted", "litellm_params": model}],
            "guardrails": [{"guardrail_name": "tools", "litellm_params": guardrail}],
            "general_settings": {"custom_auth": "proxy_auth.authenticate"},
        }
        (self.folder / "proxy.yaml").write_text(json.dumps(config))
        shutil.copy(ROOT / "benchmarks/proxy_auth.py", self.folder)
        litellm = processes.peer("litellm")
        command = [litellm, "--config", "proxy.yaml", "--host", "127.0.0.1", "--port"]
        keys = {"JWT_SECRET": self._secret, "LITELLM_MASTER_KEY": f"sk-{secrets.token_hex(32)}"}
        variables = self._bare | _OFFLINE | keys
        return serving(command, answers("/health/readiness"), cwd=self.folder, env=variables)
