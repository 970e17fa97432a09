"""A published document, and what its references lead to. No reference is ever fetched."""

from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable, Unretrievable
from referencing.jsonschema import DRAFT202012

from doorward.gateway.backends.external.pinning.parsing import parse_file
from doorward.gateway.infra.settings import SetupError

_SUFFIXES = (".json", ".yaml", ".yml")


class Unsupported(Exception):
    """A tool cannot be pinned, and is skipped. The message says why."""


class Spec(dict[str, Any]):
    """An OpenAPI document or a JSON Schema.

    One that came from a `file` may refer to the JSON and YAML files in and under its folder.
    Each of those is read when a reference first leads to it.
    """

    def __init__(self, content: dict[str, Any], file: Path | None = None) -> None:
        super().__init__(content)
        self._file = file.resolve() if file else None
        self._uri = self._file.as_uri() if self._file else ""
        self._targets: dict[str, Any] = {}
        components = content.get("components")
        if isinstance(components, dict):  # `referencing` looks for `$id` and `$anchor` in `$defs`.
            content = {"$defs": components.get("schemas") or {}} | content
        registry: Registry[Any] = Registry(retrieve=self._retrieve)  # type: ignore[call-arg]
        self._registry = registry.with_resource(self._uri, DRAFT202012.create_resource(content))

    @classmethod
    def of(cls, root: Any) -> "Spec":
        if isinstance(root, cls):
            return root
        return cls(root if isinstance(root, dict) else {})

    def target(self, ref: str) -> Any:
        if ref not in self._targets:
            self._targets[ref] = self._look_up(ref)
        return self._targets[ref]

    def _look_up(self, ref: str) -> Any:
        try:
            uri = urldefrag(urljoin(self._uri, ref)).url
            self._registry = self._registry.get_or_retrieve(uri).registry
            return self._registry.resolver(self._uri).lookup(ref).contents
        except Unretrievable as error:
            raise Unsupported(f"it refers to {ref}: {str(error.__cause__).rstrip('.')}") from None
        except (Unresolvable, LookupError, TypeError, ValueError):
            raise Unsupported(f"it refers to {ref}, which is not there") from None

    def _retrieve(self, uri: str) -> Resource[Any]:
        address = urlsplit(uri)
        if self._file is None or address.scheme != "file" or address.netloc:
            raise SetupError("no reference is fetched, so save the files in one folder")
        path = Path(url2pathname(address.path)).resolve()
        if not path.is_relative_to(self._file.parent):
            raise SetupError("it is outside the document's folder")
        steps = path.relative_to(self._file.parent).parts
        if path.suffix.lower() not in _SUFFIXES or any(step.startswith(".") for step in steps):
            raise SetupError("it is hidden, or is not a .json or .yaml file")
        content = parse_file(path)
        _make_absolute(content, uri)
        return Resource.opaque(content)


def _make_absolute(content: Any, base: str) -> None:
    """Rewrites a file's references, so that they keep their meaning wherever a part is used."""
    pending = [content]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            if isinstance(node.get("$ref"), str):
                node["$ref"] = urljoin(base, node["$ref"])
            if "propertyName" in node and isinstance(node.get("mapping"), dict):  # A discriminator.
                for value, ref in node["mapping"].items():
                    if isinstance(ref, str) and ("/" in ref or ref.endswith(_SUFFIXES)):
                        node["mapping"][value] = urljoin(base, ref)
            pending += node.values()
