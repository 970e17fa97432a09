"""What a chat opens with. It needs no model."""

from pydantic import BaseModel

from doorward.gateway.backends.documents.places import arguments_open_to
from doorward.gateway.chat import commands
from doorward.gateway.chat.snapshot import Notice, Snapshot
from doorward.gateway.gate.caller import Caller
from doorward.gateway.policy.decision import decide_permission
from doorward.gateway.policy.files.grants import FEATURES
from doorward.tools import Pack


class Suggestion(BaseModel):
    label: str
    message: str
    """What to send: the label itself, or a typed command when no model is set."""


class Greeting(BaseModel):
    name: str
    email: str
    roles: list[str]
    alerts: list[str]
    """What needs this user's attention, as plain text."""
    notices: list[Notice]
    """The same alerts, with the commands that open and clear them."""
    version: str
    """What to give `/chatbot/news`."""
    suggestions: list[Suggestion]
    has_model: bool
    features: list[str]
    """The parts of the gateway that are granted to this user, such as `console`.

    It has `approvals` if they hold a role that a `needs_approval` rule names.
    """
    documents_about: list[str]
    """The arguments that can say what an upload is about. Empty, if this user cannot upload."""


def greet(
    pack: Pack, caller: Caller, snapshot: Snapshot, *, has_model: bool, demo: bool
) -> Greeting:
    principal = caller.principal
    granted = {tool.name for tool in caller.admitted_tools()}
    examples = pack.demo.examples if demo and pack.demo else ()  # They name the demo's rows.
    suggestions = []
    for example in examples:
        command = commands.split(example.command)
        if example.role in principal.assigned_roles and command and command[0] in granted:
            message = example.sentence if has_model else example.command
            suggestions.append(Suggestion(label=example.sentence, message=message))
    if granted:
        suggestions.append(Suggestion(label="What can I do here?", message="/help"))
    permissions = [
        permission.removeprefix("@")
        for permission in FEATURES
        if decide_permission(caller.policy, principal, permission).outcome == "allowed"
    ]
    if any(not principal.roles.isdisjoint(roles) for roles in caller.policy.approvers.values()):
        permissions.append("approvals")
    return Greeting(
        name=principal.name,
        email=principal.email,
        roles=sorted(principal.assigned_roles),
        alerts=[notice.text for notice in snapshot.notices],
        notices=snapshot.notices,
        version=snapshot.version,
        suggestions=suggestions,
        has_model=has_model,
        features=permissions,
        documents_about=arguments_open_to(caller),
    )
