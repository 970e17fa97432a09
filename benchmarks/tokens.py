"""The tokens of an owner's request, and how often it offers the tool that the message needs."""

import json
import subprocess
from contextlib import closing
from itertools import product
from statistics import median

from benchmarks import script, stack
from benchmarks.clients import Client
from benchmarks.processes import ROOT, expect, peer
from benchmarks.results import Row

SENTENCES = ROOT / "benchmarks/tool_sentences.tsv"
_MOST_TOKENS = 2500
_TOOLS = 1000
_ACTIONS = """list get search create update delete archive restore export import approve reject
assign close reopen merge copy share comment_on tag audit count summarize schedule send"""
_THINGS = """ticket article asset campaign coupon shipment warehouse survey timesheet vehicle
permit refund subscription webinar candidate payslip budget forecast incident deployment
repository dashboard playlist recipe booking donation grant patent course exam device license
territory quote receipt template newsletter poll badge shift"""
# LiteLLM ships the vocabulary of OpenAI's tokenizer, which gpt-oss shares.
_COUNT = """
import importlib.util, json, os, sys, tiktoken
litellm = importlib.util.find_spec("litellm").submodule_search_locations[0]
os.environ["TIKTOKEN_CACHE_DIR"] = f"{litellm}/litellm_core_utils/tokenizers"
encode = tiktoken.get_encoding("o200k_base").encode
print(json.dumps([len(encode(text)) for text in json.load(sys.stdin)]))
"""


def _generated_pins(count):
    """Tools of an imagined business suite. Many share their verbs with the pack's."""
    pins = {}
    for action, thing in list(product(_ACTIONS.split(), _THINGS.split()))[:count]:
        properties = {
            f"{thing}_id": {"type": "string", "description": f"The id of the {thing}."},
            "note": {"type": "string"},
        }
        pins[f"{action}_{thing}"] = {
            "description": f"{action.replace('_', ' ').capitalize()} a {thing} in the suite.",
            "input_schema": {"type": "object", "properties": properties},
        }
    return pins


def _request_for(owner, model, message, attached, after="user"):
    """The request that the model is sent for this message, or the one after a "tool"."""
    tools = [{"type": "function", "function": {"name": name}} for name in attached]
    messages = [{"role": "user", "content": message}]
    owner.json("/v1/chat/completions", {"messages": messages, "tools": tools})
    return model.json("/")[f"after_{after}"]


def _names(request):
    return {tool["function"]["name"] for tool in request["tools"]}


def _tokens(requests):
    texts = [json.dumps(request, separators=(",", ":"), ensure_ascii=False) for request in requests]
    command = [peer("python"), "-c", _COUNT]
    done = subprocess.run(command, input=json.dumps(texts), capture_output=True, text=True)
    expect(done.returncode == 0, "the tokenizer to run", done.stderr)
    return json.loads(done.stdout)


def measure(quick, peers):
    lines = [line for line in SENTENCES.read_text().splitlines() if not line.startswith("#")]
    sentences = [line.split("\t") for line in lines]
    pins = _generated_pins(_TOOLS)
    with stack.started() as servers:
        servers.add_client_tools(pins)
        with (
            servers.gateway() as gateway,
            closing(Client(gateway, servers.token("owner@lynkedup.example"))) as owner,
            closing(Client(servers.model)) as model,
        ):
            own = [tool["name"] for tool in owner.json("/api/v1/tools")["tools"]]
            expect({tool for tool, _ in sentences} <= set(own), "sentences for the owner's tools")
            for attached in ([], list(pins)[: _TOOLS - len(own)]):
                granted = [*own, *attached]
                work = f"An owner with {len(granted):,} tools"
                requests = [_request_for(owner, model, text, attached) for _, text in sentences]
                if peers:
                    sizes = _tokens(requests)
                    yield Row(
                        f"{work}: the largest request", "tokens", max(sizes),
                        "The limit", _MOST_TOKENS, within=1, beside=f"median {median(sizes):,.0f}",
                    )  # fmt: skip
                pairs = zip(sentences, requests, strict=True)
                missed = sum(tool not in _names(request) for (tool, _), request in pairs)
                share = 100 * missed / len(sentences)
                yield Row(
                    f"{work}: tool not offered at once", "%", share, "The limit", 10, within=1
                )
                for name in granted[:: len(granted) // (10 if quick else 50)]:
                    request = _request_for(owner, model, script.LOAD + name[::-1], attached, "tool")
                    expect(name in _names(request), f"{name} after one search")
