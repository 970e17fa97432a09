"""Nulls and masks in the arguments of a pack's tool that changes a row."""

import json
from dataclasses import replace
from typing import Annotated

import pytest

from doorward.gateway.gate import tool_schemas
from doorward.tools import Arguments, Receipt, Ref, RefersTo, tool
from tests.support import office
from tests.support.scripted import call, say


class Edit(Arguments):
    note_id: Annotated[Ref, RefersTo(office.Note)]
    text: str | None = None
    assignee: str | None = None
    colour: str | None = "red"
    pinned: bool = False
    budget_cents: int | None = None


@tool("write", target=office.Note)
async def edit_note(ctx, args: Edit) -> Receipt:
    """Change what is given."""
    note = await ctx.get(office.Note, args.note_id)
    note.text = args.text or note.text
    nulls = sorted(name for name in args.model_fields_set if getattr(args, name) is None)
    return Receipt(summary=f"Cleared: {' '.join(nulls)}.")


PACK = replace(office.pack, tools=[*office.pack.tools, edit_note])


@pytest.fixture
async def editor(new_world):
    policy = {"policies/grants.csv": lambda old: old + "p, CLERK, edit_note\n"}
    return await new_world(pack=PACK, policy=policy)


async def test_a_null_is_shown_and_reaches_the_handler_only_if_it_was_given(editor):
    nulls = {"assignee": None, "colour": None}
    proposed = call("edit_note", note_id=1, **nulls, pinned=None, unknown=None)
    for pending in (
        await editor.propose("ann", "edit_note", note_id=1, **nulls),
        (await editor.chat("ann", "Clear it", proposed, say("Ok?")))["pending_action"],
        (await editor.chat("ann", "/edit_note note_id=1 assignee=null colour=null"))[
            "pending_action"
        ],
    ):
        assert (
            "- Assignee: none (null)\n- Colour: none (null)\n- Pinned: no\n" in pending["preview"]
        )
        assert "Text" not in pending["preview"]
        assert (await editor.settle("ann", pending)).json()[
            "receipt"
        ] == "Cleared: assignee colour."
    assert (await editor.write("ann", "edit_note", note_id=1))["summary"] == "Cleared: ."


def test_a_model_is_told_of_null_where_leaving_it_out_would_differ():
    fields = tool_schemas.parameters(edit_note)["properties"]
    assert fields["assignee"] == {"type": "string"}
    assert {"type": "null"} in fields["colour"]["anyOf"]


async def test_a_proposal_that_was_stored_with_every_null_still_confirms(editor):
    """Release 0.1.0 stored a null for each argument that was left out."""
    pending, keys = await editor.propose("ann", "edit_note", note_id=1), editor.gateway.keys
    ((sealed,),) = await editor.sql("select sealed from doorward_proposals")
    (held,) = json.loads(keys.proposals.decrypt(sealed))
    held["arguments"] |= {"text": None, "assignee": None, "budget_cents": None}
    sealed = keys.proposals.encrypt(json.dumps([held]).encode()).decode()
    await editor.sql("update doorward_proposals set sealed = :sealed", sealed=sealed)
    assert (await editor.settle("ann", pending)).json()["outcome"] == "allowed"


async def test_a_text_that_was_read_masked_is_not_written_back(editor):
    (note,) = (await editor.read("ann", "list_notes"))["items"]
    refused = await editor.call("ann", "edit_note", note_id=1, text=note["text"] + " Done.")
    assert refused.status_code == 409
    assert "The argument text has a mask" in refused.json()["error"]["message"]
    await editor.write("ann", "add_note", folder_id="taxes", text=note["text"])  # It is new.
    await editor.write("ann", "edit_note", note_id=1, text="The card ****0000 was declined.")


async def test_a_value_that_is_hidden_as_null_is_not_cleared(editor):
    refused = await editor.call("ann", "edit_note", note_id=1, budget_cents=None)
    assert "The argument budget_cents is null" in refused.json()["error"]["message"]
    await editor.propose("eve", "edit_note", note_id=1, budget_cents=None)  # She can read it.
