"""From the settings to a model. Nothing here sends a request to anything but the scripted one."""

import sys
from contextlib import aclosing

import pytest

from tests.gateway.chat.providers.asking import KEY, configured, text

URL = "http://127.0.0.1:1/v1"


@pytest.mark.parametrize("model", [None, "", " , "])
def test_with_nothing_set_there_is_no_model(model):
    assert configured(model=model) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": URL}, "DOORWARD_MODEL_URL is set, so DOORWARD_MODEL must"),
        ({"url": URL, "groq_key": KEY}, "DOORWARD_MODEL_URL is set, so DOORWARD_MODEL must"),
        ({"key": KEY}, "DOORWARD_MODEL_KEY is set, so DOORWARD_MODEL must"),
        ({"model": "groq/a", "key": KEY}, "needs GROQ_API_KEY"),
        ({"model": "groq/", "groq_key": KEY}, "needs a model after groq/"),
        ({"groq_key": f"{KEY} x"}, "GROQ_API_KEY holds a space"),
        ({"model": "a", "url": URL, "key": f"{KEY}é"}, "DOORWARD_MODEL_KEY holds a space"),
        ({"model": "a", "url": f"{URL}/chat/completions"}, "without /chat/completions"),
        ({"groq_key": KEY, "groq_url": "http://127.0.0.1:1/openai/v1/"}, "without /openai/v1"),
        ({"model": "one/a,two/b", "key": KEY}, "DOORWARD_MODEL_KEY would go to more than one"),
        ({"model": "vendor/a"}, r"pip install '\.\[litellm\]'"),
    ],
)
def test_incomplete_settings_name_the_variable_and_no_key(settings, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", None)
    with pytest.raises(ValueError, match=message) as caught:
        configured(**settings)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8080/v1",
        "ftp://127.0.0.1/v1",
        "http:///v1",
        "http://127.0.0.1:99999/v1",
        "http://127.0.0.999/v1",
        "http://[::1/v1",
        "http://127.0.0.1/v 1",
        f"http://user:{KEY}@127.0.0.1/v1",
        f"http://127.0.0.1/v1?key={KEY}",
    ],
)
def test_an_unusable_url_is_refused_at_the_start_and_not_repeated(url):
    for variable, settings in (
        ("DOORWARD_MODEL_URL", {"model": "a", "url": url}),
        ("GROQ_BASE_URL", {"groq_key": KEY, "groq_url": url}),
    ):
        with pytest.raises(ValueError, match=f"{variable} must be an http") as caught:
            configured(**settings)
        assert url not in str(caught.value)


async def test_spaces_a_last_slash_and_the_case_of_groq_do_not_matter(server):
    settings = {"model": " Groq/Name , ", "groq_key": f" {KEY}\r\n", "groq_url": f" {server.url}/ "}
    async with aclosing(configured(**settings)) as model:
        assert await text(model) == "Done."
    assert server.requests[0]["model"] == "Name"
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


async def test_a_url_takes_every_name_as_written_and_never_gets_groqs_key(server):
    async with aclosing(configured(model="groq/a", url=f"{server.url}/v1", groq_key=KEY)) as model:
        assert await text(model) == "Done."
    assert server.requests[0]["model"] == "groq/a"
    assert "authorization" not in server.headers[0]
