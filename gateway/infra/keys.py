"""The keys that are derived from DOORWARD_SECRET_KEY, one for each purpose."""

import base64
import hmac

from cryptography.fernet import Fernet
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

SECRET_KEY = "DOORWARD_SECRET_KEY"  # noqa: S105 - the variable's name


class Keys:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self.proposals = Fernet(base64.urlsafe_b64encode(self._derive("proposals")))
        self.unassigned = Fernet(base64.urlsafe_b64encode(self._derive("unassigned")))
        self.reasoning = Fernet(base64.urlsafe_b64encode(self._derive("reasoning")))
        self.amounts = AESSIV(self._derive("amounts"))
        self.cursors = AESSIV(self._derive("cursors"))
        self._keyed: dict[str, hmac.HMAC] = {}

    def digest(self, purpose: str, text: str) -> str:
        """A keyed hash. A plain hash of a short message could be reversed by guessing."""
        if purpose not in self._keyed:
            self._keyed[purpose] = hmac.new(self._derive(purpose), digestmod="sha256")
        keyed = self._keyed[purpose].copy()
        keyed.update(text.encode())
        return keyed.hexdigest()

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")
