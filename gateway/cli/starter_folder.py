"""The files of a policy folder that has no tool yet."""

from doorward.gateway.cli import starter_templates as templates
from doorward.gateway.infra.settings import packaged_policy
from doorward.gateway.policy.files import folder


def starter() -> dict[str, str]:
    """Gives each file's text by its path."""
    rules = [templates.WRITES.format(only=""), templates.READS.format(only=""), templates.REVEAL]
    # The shipped totals come last in their file, and name the shipped pack's tools.
    limits = (packaged_policy() / folder.LIMITS).read_text().partition("# Totals")[0]
    return {
        folder.POLAR: "\n".join(rules),
        folder.MODEL: (packaged_policy() / folder.MODEL).read_text(),
        folder.GRANTS: templates.GRANTS,
        folder.IDENTITY: templates.IDENTITY,
        folder.LIMITS: limits + templates.TOTALS,
        folder.FIELDS: templates.FIELDS,
        folder.INVARIANTS: templates.INVARIANTS,
        folder.TOOLS: templates.TOOLS,
        "policies/tests/tools.yaml": templates.CASES,
    }
