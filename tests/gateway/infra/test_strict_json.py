import pytest

from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.strict_json import validate
from doorward.tools.lynkedup.contacts.extraction import Learned


def test_a_conflict_that_a_validator_finds_is_a_refusal():
    """A pipeline asks its model again only after a refusal, and `policy explain` reports one."""
    with pytest.raises(Refusal, match="with its topic") as raised:
        validate(Learned, {"topic": "budget", "value": "1" * 500})
    assert raised.value.reason is Reason.INVALID
    assert raised.value.status == 409
