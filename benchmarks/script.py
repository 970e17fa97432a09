"""What the users ask and the model answers. The answer depends only on the message."""

import json
import random
import re

READS = {
    "Which leads are unassigned": ("get_all_properties", '{"unassigned":true}'),
    "What do we know about 45 Oak Ave": ("get_property_detail", '{"property_id":"45 Oak Ave"}'),
    "How does the pipeline look": ("get_pipeline_summary", "{}"),
    "Which invoices are overdue": ("get_overdue_invoices", "{}"),
    "Which meetings are booked": ("get_all_meetings", '{"limit":10}'),
}
IN_CLIENT = "Where is the parcel?"
"""A message that starts with it makes the model call `CLIENT_TOOL`."""
CLIENT_TOOL = "track_parcel"
CLIENT_PINS = {
    CLIENT_TOOL: {
        "description": "Say where a parcel is.",
        "input_schema": {"type": "object", "properties": {"parcel": {"type": "string"}}},
    }
}
CLIENT_RESULT = json.dumps([{"day": f"2026-03-0{n}", "place": f"Depot {n}"} for n in range(1, 10)])
UNGRANTED = "Which of my orders are open?"
LOAD = "Load:"
"""With a tool's name after it, reversed, it makes the model search for that tool."""
_CHAT = (
    "What should I look at first today",
    "Draft a short note to a customer whose visit we have to move",
    "Remind me what you can do with change orders",
    "How would you explain our estimate to a worried homeowner",
    "Sum up what we have said so far",
)
_SENTENCES = (
    "You have {n} open leads, and {m} of them have had no visit since last week.",
    "The estimate for {n} Birch Ct stands at ${m},{n}0, which covers tear-off and new flashing.",
    "I would call the customer before {m} pm, since the crew is booked for the rest of the week.",
    "**Invoice {n}** is {m} days late, so it is worth a reminder to the vendor today.",
    "Two change orders wait for your approval, and neither moves the date of the project.",
    "The inspection on March {m} found soft decking near the chimney and worn shingles.",
    "Revenue is {n}% of this month's target, with {m} signatures still to come.",
    "Tell me if you want the details, or if I should draft a message to the team.",
)


def message(number, *, read):
    openings = list(READS) if read else _CHAT
    return f"{openings[number % len(openings)]}? I need it for item {number} on my list."


def call_for(message):
    """The tool's name and arguments, or None if the model answers at once."""
    if message == UNGRANTED:
        return "get_my_orders", "{}"
    if message.startswith(IN_CLIENT):
        return CLIENT_TOOL, '{"parcel":"shingles"}'
    if message.startswith(LOAD):
        return "find_tools", json.dumps({"query": message.removeprefix(LOAD)[::-1]})
    return READS.get(message.partition("?")[0])


def reply_to(message):
    dice = random.Random(message)
    return " ".join(
        sentence.format(n=dice.randint(11, 99), m=dice.randint(2, 9))
        for sentence in dice.sample(_SENTENCES, 4)
    )


def chunks(reply):
    """Splits a reply into chunks of one word each, about 60 in all."""
    return re.findall(r" ?\S+", reply)
