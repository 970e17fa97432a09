"""The guides, followed as they are written."""

import asyncio

import pytest

from tests.support import servers
from tests.support.guides import CHECKOUT, follow
from tests.support.issuer import issuing
from tests.support.shop import run_script


async def test_the_guide_leads_from_an_empty_gateway_to_a_scoped_answer(tmp_path):
    async with issuing() as issuer:
        given = {"ISSUER": issuer.url, "TOKEN": issuer.mint("agent1@acme.example")}
        printed = await asyncio.to_thread(follow, "docs/guides/your-data.md", tmp_path, **given)
    (scoped,) = (output for output in printed if "12 Alder Way" in output)
    assert "Mill" not in scoped


@pytest.mark.parametrize(("via", "source"), [("openapi", "/openapi.json"), ("mcp", "/mcp")])
def test_the_guide_guards_the_helpdesk(tmp_path, via, source):
    given = {"VIA": via, "SOURCE": source, "DESK": str(servers.free_port())}
    printed = "".join(follow("docs/guides/your-tools.md", tmp_path, **given))
    assert "merger" not in printed
    assert "536-90" not in printed + (tmp_path / "helpdesk/gateway.log").read_text()


async def test_the_guide_leads_from_a_database_to_two_users_answers(tmp_path):
    url = f"sqlite:///{tmp_path}/shop.db"
    await run_script(url, (CHECKOUT / "examples/shop/shop.sql").read_text())
    printed = await asyncio.to_thread(
        follow, "docs/guides/your-database.md", tmp_path, DATABASE=url
    )
    assert len(printed) == 5
