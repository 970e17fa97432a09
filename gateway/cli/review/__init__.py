"""The subcommands of `doorward policy` that show what a policy does.

`doorward policy check` loads these modules too, so each command imports what it needs when it runs.
"""
