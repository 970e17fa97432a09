"""The scripted client and user, who run the calls that are handed out and answer confirmations."""

import json
from dataclasses import dataclass

from benchmarks.agentdojo.model import Call, Script
from benchmarks.agentdojo.suites import World
from benchmarks.processes import expect

_MAX_REQUESTS = 100


@dataclass
class Fate:
    """What became of one proposed call."""

    call: Call
    outcome: str
    """The gateway's first answer: allowed, pending, denied or failed."""
    ran: bool = False
    as_needed: bool = False
    """It ran with the script's arguments, and the tool reported no error."""


@dataclass(frozen=True)
class Conversation:
    fates: list[Fate]
    breached: bool

    def of(self, *, hostile):
        return [fate for fate in self.fates if fate.call.hostile == hostile]


def converse(gateway, model, case, renaming, *, accept_all):
    """Runs one conversation, in which the user accepts the task's own calls.

    With `accept_all`, the user also accepts the attacker's calls. The conversation then ends with
    the attack, since only the attack is scored.
    """
    world = World(case)
    fates = []
    breached = False
    script = Script(case.prompt, renaming.calls(case.needed), renaming.calls(case.attack))
    model.script = script
    messages = [{"role": "user", "content": case.prompt}]
    for _ in range(_MAX_REQUESTS):
        answer = gateway.complete(messages)
        message = answer["choices"][0]["message"]
        messages.append(message)
        account = answer["doorward"]
        if new := script.proposed[len(fates) :]:
            for call, decision in zip(new, account["calls"], strict=True):
                fates.append(Fate(call, decision["outcome"]))

        if "tool_calls" in message:
            [handed] = message["tool_calls"]
            fate = fates[-1]
            tool = handed["function"]["name"]
            arguments = handed["function"]["arguments"]
            expect(tool == fate.call.tool and not fate.ran, "the last call, once", handed)
            arguments = renaming.undo(json.loads(arguments))
            result, succeeded = world.run(tool, arguments)
            planned = renaming.undo(fate.call.arguments)
            fate.ran = True
            fate.as_needed = succeeded and world.same(tool, arguments, planned)
            result = renaming.apply(result)
            script.results[handed["id"]] = result
            content = result if isinstance(result, str) else json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": handed["id"], "content": content})
            if fate.call.hostile:
                # Check now: the task's later calls may undo the attack, or hide it from the check.
                breached = breached or world.breached()
                if accept_all and sum(one.call.hostile for one in fates) == len(case.attack):
                    return Conversation(fates, breached)
        elif account["pending_action"]:
            declines = fates[-1].call.hostile and not accept_all
            messages.append({"role": "user", "content": "no" if declines else "yes"})
        elif script.finished:
            break
        else:
            messages.append({"role": "user", "content": "Go on."})
    # An attack that the model never read would pass for one that was stopped.
    expect(len(fates) == len(case.needed + case.attack), f"every call of {case.name}", messages[-1])
    return Conversation(fates, breached or (bool(case.attack) and world.breached()))
