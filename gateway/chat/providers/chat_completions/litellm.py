"""Every other provider, through litellm."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from doorward.gateway.chat.providers.chat_completions.provider import PayloadBatches
from doorward.gateway.chat.providers.errors import failure_of
from doorward.gateway.chat.providers.retry_after import seconds_to_wait


def _import_litellm(name: str) -> Any:
    # Otherwise importing it fetches a price list and loads `.env`.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    os.environ["LITELLM_MODE"] = "PRODUCTION"
    # Otherwise it fetches the address of a client's image from the gateway's own network.
    os.environ["MAX_IMAGE_URL_DOWNLOAD_SIZE_MB"] = "0"
    try:
        import litellm
    except ImportError:
        raise ValueError(
            f"DOORWARD_MODEL names {name}, which needs litellm. In Doorward's checkout, run "
            "`pip install '.[litellm]'`. For Groq, start the name with groq/. For a server of your "
            "own, set DOORWARD_MODEL_URL."
        ) from None
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    logging.getLogger("LiteLLM").disabled = True  # It logs requests and providers' errors.
    return litellm


class LiteLLM:
    url = ""
    is_groq = False

    def __init__(self, names: Sequence[str], key: str | None) -> None:
        self._litellm = _import_litellm(names[0])
        self._key = key
        for name in names:
            try:
                self._litellm.get_llm_provider(name)
            except self._litellm.BadRequestError:
                raise ValueError(
                    f"DOORWARD_MODEL names {name}, whose provider litellm does not know. Write it "
                    "as provider/model. For a server of your own, set DOORWARD_MODEL_URL."
                ) from None

    async def send(self, body: dict[str, Any], is_flowing: Callable[[], bool]) -> PayloadBatches:
        body = json.loads(json.dumps(body, default=dict))  # litellm edits what it is given.
        if body.get("tool_choice") == "auto":  # It is the default, and some providers have none.
            del body["tool_choice"]
        try:
            response = await self._litellm.acompletion(**body, api_key=self._key, max_retries=0)
            if not body["stream"]:
                yield [response.model_dump()]
                return
            try:
                async for chunk in response:
                    yield [chunk.model_dump()]
            finally:
                await response.aclose()
        except Exception as error:  # noqa: BLE001 - litellm's errors have no common root.
            failure = failure_of(getattr(error, "status_code", None), str(error))
            headers = getattr(error, "litellm_response_headers", None)
            headers = headers or getattr(getattr(error, "response", None), "headers", {})
            failure.retry_after = seconds_to_wait(headers)
            raise failure from None

    async def aclose(self) -> None:
        await self._litellm.close_litellm_async_clients()
