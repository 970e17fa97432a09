"""Work with no person present: runs, what they ask of people, schedules, and sending."""
