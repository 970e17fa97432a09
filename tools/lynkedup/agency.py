"""The contacts, tools and pipelines that agents work with."""

from sqlalchemy import String, cast, select

from doorward.tools import Agency, Medium, RowType, Step
from doorward.tools.lynkedup import briefings
from doorward.tools.lynkedup.collect import tools_in
from doorward.tools.lynkedup.contacts import calls, details, extraction, facts, messages, tasks
from doorward.tools.lynkedup.contacts import tables as t
from doorward.tools.lynkedup.contacts.finding import (
    IS_CONTACT,
    PHONE,
    find_candidates,
    find_contact,
    to_e164,
)
from doorward.tools.lynkedup.principal import find_organisation
from doorward.tools.lynkedup.tables import User

_TOOL_MODULES = (details, messages, calls, facts, tasks, extraction, briefings)
# A label is quoted in previews and errors, so it leaves out the title, which may be an outsider's.
_TASKS = select(
    t.ContactTask.id,
    "Task #" + cast(t.ContactTask.id, String) + " for " + User.name,
    t.ContactTask.title,
).outerjoin_from(t.ContactTask, User)
_CALLS = select(
    t.ContactCall.id, "Call #" + cast(t.ContactCall.id, String) + " with " + User.name
).outerjoin_from(t.ContactCall, User)


def _reply(medium: Medium, text: str) -> Step:
    if medium == "sms":
        return messages.send_sms, {"body": text}
    return messages.send_email, {"subject": "Re: your message", "body": text}


AGENCY = Agency(
    contact=User,
    looked_after=IS_CONTACT,
    rows=(
        RowType(t.ContactMessage, "message"),
        RowType(t.ContactCall, "call", _CALLS, details=(t.ContactCall.ended_at,)),
        RowType(t.ContactNote, "note"),
        RowType(
            t.ContactTask, "task", _TASKS, details=(t.ContactTask.due_on, t.ContactTask.status)
        ),
        RowType(t.ContactFact, "fact"),
        RowType(t.ContactProfile, "profile"),
    ),
    tools=tools_in(_TOOL_MODULES),
    find_organisation=find_organisation,
    find_contact=find_contact,
    find_candidates=find_candidates,
    context=(details.get_contact_details,),
    history=messages.read_conversation_history,
    receive=messages.record_message,
    reply=_reply,
    mark_letter=messages.mark_letter,
    phone_number=to_e164,
    phone=PHONE,
    receive_call=calls.record_call,
    pipelines=(*extraction.PIPELINES, *briefings.PIPELINES),
)
