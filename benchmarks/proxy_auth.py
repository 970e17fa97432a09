"""The proxy's `custom_auth`. Like the gateway, it verifies a token once and remembers it."""

import os
from functools import cache

import jwt
from litellm.proxy._types import UserAPIKeyAuth


@cache
def _subject(token):
    return jwt.decode(token, os.environ["JWT_SECRET"], ["HS256"], audience="doorward")["sub"]


async def authenticate(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, user_id=_subject(api_key))
