"""Remembers the last revision that passed vetting, so that no other worker or restart vets it.

The record is a file in the data folder. It lists the files that vetting read, which include the
code of Doorward, of the pack and of their libraries. Its signature covers the state of those files,
what the loaded pack declares, and the whole text of the policy folder. Any change to these, or
another secret key, makes it void.
"""

import hmac
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from doorward.gateway.infra.files import replacing
from doorward.gateway.infra.keys import SECRET_KEY, Keys
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy.files.folder import Texts
from doorward.gateway.policy.language import oso_reference
from doorward.gateway.server.reload.pack_digest import pack_digest
from doorward.gateway.server.reload.validate import Basis, VettingProcess, states_of
from doorward.tools import Pack


class _Record(BaseModel):
    files: Sequence[str]
    signature: str


class Vetter:
    """Vets the revisions of one folder. `name` tells its record from another folder's."""

    def __init__(
        self, settings: Settings, pack: Pack, secret: Callable[[str], str], name: str = "policy"
    ) -> None:
        self._settings = settings
        self._pack = pack
        self._secret = secret
        self._path = settings.data_dir / f"vetted-{name}.json"
        self._process = VettingProcess(settings.pack)

    def vet(self, texts: Texts) -> None:
        """Raises `PolicyError` unless the texts pass vetting now, or have a valid record."""
        with self._after_other_workers():
            if texts.unread or not self._is_recorded(texts):
                self._record(texts, self._process.vet(texts))

    def close(self) -> None:
        self._process.close()

    @contextmanager
    def _after_other_workers(self) -> Iterator[None]:
        """Makes other workers wait for this one's record, or waits for that of another.

        A worker that waited takes no lock, so that all can vet a refused revision at once.
        """
        with ExitStack() as stack:
            with suppress(ImportError, OSError, SetupError):  # Without a lock, each worker vets.
                self._settings.make_data_dir()
                import fcntl  # Windows lacks it.

                lock = stack.enter_context(self._path.with_suffix(".lock").open("a+b"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    fcntl.flock(lock, fcntl.LOCK_SH)
                    lock.close()
            yield

    def _record(self, texts: Texts, basis: Basis) -> None:
        with suppress(OSError, SetupError):  # Without a record, the next start vets again.
            signature = self._sign(texts, basis.files, basis.pack_digest)
            record = _Record(files=basis.files, signature=signature)
            # A file that changed meanwhile may have been read in its earlier state.
            if all(Path(file).stat().st_ctime_ns < basis.read_since_ns for file in basis.files):
                with replacing(self._path) as draft:
                    draft.write_text(record.model_dump_json(), encoding="utf-8")

    def _is_recorded(self, texts: Texts) -> bool:
        try:
            record = _Record.model_validate_json(self._path.read_bytes())
            expected = self._sign(texts, record.files, self._pack_digest)
        except (OSError, ValueError, SetupError):
            return False
        return hmac.compare_digest(record.signature.encode(), expected.encode())

    @cached_property
    def _pack_digest(self) -> str:
        return pack_digest(self._pack)

    def _sign(self, texts: Texts, files: Sequence[str], declared: str) -> str:
        pack_module = sys.modules.get(self._settings.pack.partition(":")[0])
        facts = {
            "texts": texts,
            "files": states_of(files),
            "oso": oso_reference.is_installed(),
            "pack": [self._settings.pack, declared],
            # Another release may be installed beside the recorded one, whose files are unchanged.
            "python": sys.version,
            "path": [str(Path(folder).resolve()) for folder in sys.path],
            "modules": [__file__, getattr(pack_module, "__file__", None)],
        }
        return Keys(self._secret(SECRET_KEY)).digest("vetted", json.dumps(facts, sort_keys=True))
