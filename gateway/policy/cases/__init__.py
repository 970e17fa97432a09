"""The test cases of a policy folder.

A call on the channel `mcp` has seen untrusted text and its arguments are unsourced, unless the case
says otherwise. The cross-check with oso skips a case that meets an ambiguous address.
"""
