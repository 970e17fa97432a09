"""The local model that turns a text into a vector. It is loaded when it is first needed."""

import asyncio
import threading
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.settings import Settings

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
"""Stored vectors can be compared only with those of the same weights."""
_FILES = ["config.json", "special_tokens_map.json", "tokenizer*.json", "onnx/model.onnx"]
_LOADING = threading.Lock()
_BATCH = 4
"""Passages at once. The runtime takes about 5 MB for each long one."""


def require_extra() -> None:
    if not all(map(find_spec, ("fastembed", "pgvector", "pypdf"))):
        message = "Documents are not set up. The operator must install the documents extra."
        raise Refusal(Reason.WRONG_STATE, message)


class Embedder:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.embedding_dir

    async def embed(self, texts: Sequence[str]) -> list[Any]:
        """Each vector has the length 1."""
        return await asyncio.to_thread(self._embed, texts)

    def _embed(self, texts: Sequence[str]) -> list[Any]:
        try:
            with _LOADING:
                model = _load(self._folder)
        except Exception as error:  # noqa: BLE001 - three libraries' errors have no common root
            message = (
                f"The embedding model cannot be loaded. The operator must let the gateway fetch "
                f"{MODEL} from Hugging Face, or set DOORWARD_EMBEDDING_DIR to a copy."
            )
            raise Refusal(Reason.UNAVAILABLE, message, cause=type(error).__name__) from None
        return [vector.astype("<f4") for vector in model.embed(texts, batch_size=_BATCH)]


@cache
def _register() -> None:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(MODEL), DIMENSIONS)


@cache
def _load(folder: Path | None) -> Any:
    from fastembed import TextEmbedding
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    _register()
    disable_progress_bars()
    path = str(folder or snapshot_download(MODEL, revision=_REVISION, allow_patterns=_FILES))
    return TextEmbedding(MODEL, cache_dir=path, specific_model_path=path, threads=1)
