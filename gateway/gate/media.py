"""The bytes that a result may carry beside its data."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field


class Media(BaseModel, frozen=True):
    """An image, a recording or a file that policy passes on unmasked. It is never stored."""

    type: Literal["image", "audio", "blob"]
    mime_type: str
    data: str = Field(repr=False)
    """The bytes, in base64."""


MediaList = Annotated[list[Media], Field(exclude_if=lambda media: not media)]
"""A field of an API's answer, which is absent if there is none."""
