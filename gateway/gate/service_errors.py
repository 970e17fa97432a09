"""Masks a service's own error, which then leaves the gate with the refusal."""

from doorward.gateway.gate.calls import CallRequest
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.text import receipts
from doorward.gateway.infra.errors import ServiceError, ServiceText


def mask(request: CallRequest, error: ServiceError) -> None:
    """No rule reveals a value in an error. It is masked before it is cut, so none is split."""
    if error.unmasked is None:
        return
    masked = request.mask_typed(Masker(request.caller.policy.fields).data(error.unmasked))
    data, cut = receipts.abridged_error(masked)
    error.service_error = ServiceText(data=data, cut=cut)
    error.unmasked = None
