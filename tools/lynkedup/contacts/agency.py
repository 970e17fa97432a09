"""What joins the pack under a policy folder that has policies/agents.yaml."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import String, cast, select

from doorward.tools import Agency, Medium, RowType, Tool
from doorward.tools.lynkedup.contacts import details, facts, messages, tasks
from doorward.tools.lynkedup.contacts import tables as t
from doorward.tools.lynkedup.contacts.finding import find_contact
from doorward.tools.lynkedup.principal import find_organisation
from doorward.tools.lynkedup.tables import User

_SUBJECTS = (details, messages, facts, tasks)
# A label is quoted in previews and errors, so it leaves out the title, which may be an outsider's.
_TASKS = select(
    t.ContactTask.id,
    "Task #" + cast(t.ContactTask.id, String) + " for " + User.name,
    t.ContactTask.title,
).outerjoin_from(t.ContactTask, User)


def _reply(medium: Medium, text: str) -> tuple[Tool[Any, Any], Mapping[str, Any]]:
    if medium == "sms":
        return messages.send_sms, {"body": text}
    return messages.send_email, {"subject": "Re: your message", "body": text}


AGENCY = Agency(
    contact=User,
    rows=(
        RowType(t.ContactMessage, "message"),
        RowType(t.ContactCall, "call"),
        RowType(t.ContactNote, "note"),
        RowType(t.ContactTask, "task", _TASKS),
        RowType(t.ContactFact, "fact"),
        RowType(t.ContactProfile, "profile"),
    ),
    tools=[one for subject in _SUBJECTS for one in vars(subject).values() if isinstance(one, Tool)],
    find_organisation=find_organisation,
    find_contact=find_contact,
    context=(details.get_contact_details,),
    history=messages.read_conversation_history,
    receive=messages.record_message,
    reply=_reply,
)
