"""A policy folder whose files are changed in memory, and then written together or not at all."""

from contextlib import ExitStack
from pathlib import Path

from doorward.gateway.cli.editing.left_out import LEFT_OUT
from doorward.gateway.cli.editing.schema_line import with_schema_line
from doorward.gateway.infra.files import replacing
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.files.folder import GRANTS, Texts, read_folder
from doorward.tools import Pack

ENV = ".env"


class Draft:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        texts = read_folder(folder)
        if texts.unread:
            raise PolicyError(texts.unread)
        self.files = dict(texts)
        for name in (LEFT_OUT, ENV):
            try:
                self.files[name] = self._path(name).read_text(encoding="utf-8-sig")
            except FileNotFoundError:
                continue
            except (OSError, UnicodeDecodeError):
                raise SetupError(f"{self._path(name)} cannot be read as UTF-8 text.") from None
        self._saved = dict(self.files)

    @property
    def changed(self) -> list[str]:
        return [name for name, text in self.files.items() if text != self._saved.get(name)]

    def vet(self, pack: Pack) -> None:
        """Refuses a draft that `doorward policy check` would refuse."""
        from doorward.gateway.backends.database import case_queries, named_queries
        from doorward.gateway.policy.vetting import vet

        policy = {name: text for name, text in self.files.items() if name not in (LEFT_OUT, ENV)}
        try:
            vet(Texts(policy), pack, named_queries.problems, sql_check=case_queries.refusal)
        except PolicyError as error:
            heading = "Nothing was written, since the folder would then have these problems:"
            raise SetupError(f"{heading}\n{error}") from None

    def save(self, *, grants_first: bool = False) -> None:
        """Replaces no file until all are written. Each file keeps its kind of line ending.

        A running gateway may load the folder between two files. So a grant is the last thing to
        be added, and must be the first to go.
        """
        in_order = sorted(self.changed, key=lambda name: (name == GRANTS) != grants_first)
        try:
            with ExitStack() as replacements:
                for name in reversed(in_order):
                    path = self._path(name)
                    newline = "\r\n" if path.is_file() and b"\r\n" in path.read_bytes() else "\n"
                    mode = 0o600 if name == ENV else 0o666
                    draft = replacements.enter_context(replacing(path, mode))
                    text = self.files[name]
                    if not path.exists():
                        text = with_schema_line(self._folder, name, text)
                    draft.write_text(text, encoding="utf-8", newline=newline)
        except OSError as error:
            raise SetupError(f"{error.filename}: {error.strerror}.") from None

    def _path(self, name: str) -> Path:
        """Settings are read from the working folder, which need not be the policy's."""
        return Path(ENV) if name == ENV else self._folder / name
