"""Asks oso, the reference for Polar. It can run Python, so it gets only checked files."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from doorward.gateway.policy.language import oso_values
from doorward.gateway.policy.language.checker import CALL_ENTRIES, ENTRIES
from doorward.gateway.policy.language.tree import Subject
from doorward.gateway.policy.language.types import Schema, Type, plain


class Rejected(Exception):
    """oso raised an error."""


class _Record:
    """Shows oso an object's declared fields, as plain values."""

    def __init__(self, reference: "Reference", value: Any, of: Type) -> None:
        self.__reference = reference
        self.__value = value
        self.__fields = of.fields

    def __getattr__(self, name: str) -> Any:
        if name not in self.__fields:
            raise AttributeError(name)
        held = self.__value
        value = held[name] if isinstance(held, Mapping) else getattr(held, name)
        return self.__reference.show(value, self.__fields[name])


def is_installed() -> bool:
    return find_spec("oso") is not None


def _stub(entry: str) -> str:
    parameters = ["_" for _ in ENTRIES[entry].split(",")]
    if entry in CALL_ENTRIES:
        parameters.append("_")
    return f"{entry}({', '.join(parameters)}) if false;"


class Reference:
    def __init__(self, text: str, schema: Schema) -> None:
        from oso import Oso, OsoError

        self._oso = Oso()
        self._error = OsoError
        self._schema = schema
        row = type("Row", (_Record,), {})
        self._rows = {name: type(name, (row,), {}) for name in schema.rows}
        self._others = {name: type(name, (_Record,), {}) for name in ("Principal", "Call")}
        # oso fails on a rule that has no clause, and prints a warning if `allow` has none.
        stubs = "".join(map(_stub, ENTRIES))
        try:
            for registered in (row, *self._rows.values(), *self._others.values()):
                # Each `register_class` goes through all earlier classes, so only the last uses it.
                self._oso.register_constant(registered, self._oso.host.cache_class(registered))
            self._oso.register_class(oso_values.Builtins, name=oso_values.BUILTINS)
            self._oso.load_str(f"{oso_values.with_builtins(text, CALL_ENTRIES)}\n{stubs}")
        except OsoError as error:
            raise Rejected(str(error).partition("\n")[0]) from None

    def show(self, value: Any, of: Type) -> Any:
        if value is not None and of.kind == "record":
            return (self._rows[of.name] if of.is_row else _Record)(self, value, of)
        if value is not None and of.kind == "list":
            return [self.show(item, of.item) for item in value]
        return oso_values.shown(plain(value, of), of)

    def holds(self, subject: Subject, actor: object, target: object = None) -> bool:
        """Whether any entry rule of this name holds. `target` is the row or the call.

        Raises `oso_values.Ambiguous` if a rule meets an ambiguous address.
        """
        entry, name, *rest = subject
        arguments: list[object] = [self._others["Principal"](self, actor, self._schema.principal)]
        if entry == "reveal":
            arguments.append(name)
        elif entry in ("allow", "forbid"):
            arguments += [*rest, self.show(target, self._schema.rows[name])]
        else:
            call = self._others["Call"](self, target, self._schema.calls[name])
            arguments = [name, *arguments, call, *rest]
        try:
            return bool(self._oso.query_rule_once(entry, *arguments))
        except self._error as error:
            raise Rejected(type(error).__name__) from None
