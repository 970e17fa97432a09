"""Language models behind one interface: Groq, an OpenAI-compatible URL, or litellm."""

from doorward.gateway.providers.choice import connect
from doorward.gateway.providers.errors import ModelError
from doorward.gateway.providers.events import Cost, ProposedCall, Text, Usage
from doorward.gateway.providers.model import Model

__all__ = ["Cost", "Model", "ModelError", "ProposedCall", "Text", "Usage", "connect"]
