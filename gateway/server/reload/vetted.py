"""Remembers the last revision that passed vetting, so that a restart need not vet it again.

The record is a file in the data folder. It lists the files that vetting read, which include the
code of Doorward, of the pack and of their libraries. Its signature covers the state of those files
and the whole text of the policy folder, so any change, or another secret key, makes it void.
"""

import hmac
import json
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from doorward.gateway.infra.files import replacing
from doorward.gateway.infra.keys import SECRET_KEY, Keys
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy.files.folder import Texts
from doorward.gateway.policy.language import oso_reference
from doorward.gateway.server.reload.validate import vet_in_subprocess


class _Record(BaseModel):
    files: Sequence[str]
    signature: str


class Vetter:
    """Vets the revisions of one folder. `name` tells its record from another folder's."""

    def __init__(
        self, settings: Settings, secret: Callable[[str], str], name: str = "policy"
    ) -> None:
        self._settings = settings
        self._secret = secret
        self._path = settings.data_dir / f"vetted-{name}.json"

    def vet(self, texts: Texts) -> None:
        """Raises `PolicyError` unless the texts pass vetting now, or have a valid record."""
        if not texts.unread and self._is_recorded(texts):
            return
        began = time.time_ns()
        files = vet_in_subprocess(texts, self._settings.pack)
        with suppress(OSError, SetupError):  # Without a record, the next start vets again.
            record = _Record(files=files, signature=self._sign(texts, files))
            # A file that changed meanwhile may have been read in its earlier state.
            if all(Path(file).stat().st_ctime_ns < began for file in files):
                self._settings.make_data_dir()
                with replacing(self._path) as draft:
                    draft.write_text(record.model_dump_json(), encoding="utf-8")

    def _is_recorded(self, texts: Texts) -> bool:
        try:
            record = _Record.model_validate_json(self._path.read_bytes())
            expected = self._sign(texts, record.files)
        except (OSError, ValueError, SetupError):
            return False
        return hmac.compare_digest(record.signature.encode(), expected.encode())

    def _sign(self, texts: Texts, files: Sequence[str]) -> str:
        pack_module = sys.modules.get(self._settings.pack.partition(":")[0])
        facts = {
            "texts": texts,
            "files": {file: _state(file) for file in files},
            "oso": oso_reference.is_installed(),
            "pack": self._settings.pack,
            # Another release may be installed beside the recorded one, whose files are unchanged.
            "python": sys.version,
            "path": [str(Path(folder).resolve()) for folder in sys.path],
            "modules": [__file__, getattr(pack_module, "__file__", None)],
        }
        return Keys(self._secret(SECRET_KEY)).digest("vetted", json.dumps(facts, sort_keys=True))


def _state(file: str) -> tuple[int, ...]:
    """A value that changes with any write, even one that restores the time of modification."""
    found = Path(file).stat()
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
