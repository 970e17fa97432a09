"""Work with no person present: runs, what they ask of people, schedules, and sending.

A run ends as `expired` if nobody answered it, and as `drained` if policy turned it off or its
member lost a role. Beside those of limits.yaml, these limits are fixed:

- A plan has 12 steps, and waits 90 days before one.
- A cron runs hourly at most, and a single time is at most a year ahead.
- A run makes 3 hand-offs, and they go 2 deep.
- A person has 100 unfinished runs.
- An agent keeps 50 notes in a thread, of 500 characters each.
- A contact's card shows the newest 200 messages, or about 100,000 characters.
"""
