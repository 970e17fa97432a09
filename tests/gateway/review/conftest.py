from tests.gateway.policy.proofs.conftest import revision, texts

__all__ = ["revision", "texts"]
