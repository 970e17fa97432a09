"""The files of `doorward audit export` and `archive`, and their check, which needs no database."""

import codecs
import json
import mmap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from doorward.gateway.infra.audit.trail import HASHED
from doorward.gateway.infra.audit.verify import START, BrokenChain, Position, Walk, follows
from doorward.gateway.infra.files import replacing
from doorward.gateway.infra.settings import SetupError

_FIELDS = (*HASHED, "previous", "hash")
_OPENING = b'{"seq":'


class Manifest(BaseModel):
    """What a file held when it was last written. It shows that lines were lost at either end."""

    format: Literal[1] = 1
    start: Position
    end: Position


@dataclass(frozen=True)
class Extent:
    """What a file's first and last whole lines say. The lines between them are not yet checked."""

    start: Position
    end: Position
    size: int
    """The bytes up to the end of the last whole record."""


def line_of(record: Mapping[str, Any]) -> bytes:
    fields = {name: record[name] for name in _FIELDS}
    fields["at"] = record["at"].isoformat()
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


class ExportFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path.with_name(f"{path.name}.manifest")

    def manifest(self) -> Manifest | None:
        if not self.manifest_path.exists():
            return None
        try:
            return Manifest.model_validate_json(self.manifest_path.read_text("utf-8-sig"))
        except (ValidationError, UnicodeDecodeError):
            raise SetupError(f"{self.manifest_path} is damaged, or is not a manifest.") from None

    def save_manifest(self, manifest: Manifest) -> None:
        """Writes the manifest, which also makes the folder's entry for a new file durable."""
        with replacing(self.manifest_path) as draft:
            draft.write_text(manifest.model_dump_json() + "\n")

    def extent(self) -> Extent | None:
        """The records that the file holds, or None. A last line that was cut is passed over."""
        with self.path.open("rb") as stream:
            opening = stream.read(64)
            self._require_export(opening)
            if not opening:
                return None
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                size = len(content)
                last = None
                while size and last is None:
                    begins = content.rfind(b"\n", 0, size - 1) + 1
                    line = content[begins:size]
                    last = _parse(line)
                    if last is None:
                        if line.strip() and line.endswith(b"\n"):
                            raise BrokenChain(f"{self.path}: Its last line is cut, or no record.")
                        size = begins
        if last is None:
            return None
        if not follows(last["previous"], last):
            raise BrokenChain(f"{self.path}: Record {last['seq']} was changed.")
        _, first = next(self.records())
        start = Position(first["seq"] - 1, first["previous"])
        return Extent(start=start, end=Position(last["seq"], last["hash"]), size=size)

    def records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yields each record with the number of its line."""
        with self.path.open("rb") as stream:
            for number, line in enumerate(stream, 1):
                if not line.strip():
                    continue
                record = _parse(line)
                if record is None and not line.endswith(b"\n"):
                    raise BrokenChain(
                        f"{self.path}, line {number}: The last line is cut. "
                        "`doorward audit export` on this file completes it."
                    )
                if record is None:
                    raise BrokenChain(f"{self.path}, line {number}: It is cut, or no record.")
                yield number, record

    def verify(self, extent: Extent, known: Sequence[Position]) -> None:
        """Checks every line, and the `known` positions that lie in the file."""
        manifest = self.manifest()
        start = extent.start if extent.start.seq else START
        if manifest:
            start = manifest.start
            known = [*known, manifest.end]
        elif start != START:
            raise BrokenChain(
                f"{self.path}: Its records before {start.seq + 1} are missing. If it was written "
                f"from there on, put {self.manifest_path.name} beside it."
            )
        walk = Walk(start, known)
        for number, record in self.records():
            previous = walk.position.hash
            try:
                walk.step(record)
                if record["previous"] != previous:
                    raise BrokenChain(f"Record {record['seq']} was changed.")
            except BrokenChain as broken:
                raise BrokenChain(f"{self.path}, line {number}: {broken}") from None
        if manifest and walk.position.seq < manifest.end.seq:
            raise BrokenChain(
                f"{self.path} was cut: it went up to record {manifest.end.seq}, "
                f"and ends at {walk.position.seq}."
            )

    def _require_export(self, opening: bytes) -> None:
        if opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise SetupError(f"{self.path} was saved as UTF-16. Save it as UTF-8.")
        text = opening.removeprefix(codecs.BOM_UTF8).lstrip()
        if not _OPENING.startswith(text[: len(_OPENING)]) and not self._opens_with_record():
            raise SetupError(f"{self.path} is not a file of `doorward audit export`.")

    def _opens_with_record(self) -> bool:
        with self.path.open("rb") as stream:
            return _parse(stream.readline()) is not None


def extents(files: Sequence[ExportFile]) -> dict[ExportFile, Extent]:
    """The files in the chain's order. Each must hold a record."""
    found = {}
    for file in files:
        extent = file.extent()
        if extent is None:
            raise BrokenChain(f"{file.path} holds no whole record.")
        found[file] = extent
    return dict(sorted(found.items(), key=lambda item: item[1].start.seq))


def verify_files(files: Mapping[ExportFile, Extent], known: Sequence[Position]) -> Position:
    """Checks `extents` as one chain, and returns its end. They may overlap."""
    # Of two files that meet or overlap, one ends inside the other, so the ends tie them together.
    ends = [extent.end for extent in files.values()]
    reached = min(extent.start.seq for extent in files.values())
    for file, extent in files.items():
        file.verify(extent, [*known, *ends])
        require_no_gap(reached, extent.start)
        reached = max(reached, extent.end.seq)
    return max(ends, key=lambda end: end.seq)


def require_no_gap(reached: int, next_start: Position) -> None:
    if next_start.seq > reached:
        raise BrokenChain(f"Records {reached + 1} to {next_start.seq} are in none of these files.")


def _parse(line: bytes) -> dict[str, Any] | None:
    """The record on a line. A field that is extra, or there twice, would be outside the hash."""
    try:
        pairs = json.loads(line.decode("utf-8-sig"), object_pairs_hook=tuple)
        record = dict(pairs)
        at = datetime.fromisoformat(record["at"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    if len(pairs) != len(_FIELDS) or record.keys() != set(_FIELDS):
        return None
    if not isinstance(record["seq"], int) or at.isoformat() != record["at"]:
        return None
    return record | {"at": at}
