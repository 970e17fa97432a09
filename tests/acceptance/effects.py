"""What happened to the rows, and what the model was shown."""

import json


def changes(before, after):
    """By table and id, the columns that differ. A new row has all of its own, a lost one None."""
    found = {}
    for table in before:
        old, new = ({row.id: row._asdict() for row in rows[table]} for rows in (before, after))
        for key in old.keys() - new.keys():
            found.setdefault(table, {})[key] = None
        for key, row in new.items():
            differing = {c: v for c, v in row.items() if key not in old or old[key][c] != v}
            if differing:
                found.setdefault(table, {})[key] = differing
    return found


def results(request):
    """The tool results in one request to the model."""
    return [json.loads(m["content"]) for m in request["messages"] if m["role"] == "tool"]
