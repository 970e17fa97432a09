"""Rewrites checked SQL so that it reads only the rows and values that the policy allows."""
