"""Random placeholders that the model reads in place of protected values.

A placeholder is valid for one turn of one principal.
"""

import hmac
import json
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from doorward.gateway.gate.masking import echoes
from doorward.gateway.gate.masking.bare_numbers import BareNumbers
from doorward.gateway.gate.masking.names import HIDDEN, PLACEHOLDER
from doorward.gateway.gate.masking.secret import Secret
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.memo import Memo
from doorward.gateway.gate.references import strip_references
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.files.fields import Fields, normalize_name

_HAS_NOTHING_TO_CONCEAL = "has nothing to conceal"
_CONTEXT = 200
_SHORTEST_TYPED = 5
_MAX_VALUES = 20_000
"""The limit for one turn. It bounds memory, and is more than a model can be sent."""
_LETTERS = bytes(ord("a") + byte % 26 for byte in range(256))


@dataclass(frozen=True, slots=True)
class PlaceholderValue:
    """The value behind a placeholder, and where it may be filled in."""

    secret: Secret
    typed: bool = False
    """The user typed it in this turn, so it may be filled into arguments."""
    released_by: str | None = None
    """The decision under which it may be filled into the reply."""


class Placeholders:
    """The placeholders of one turn."""

    def __init__(self, fields: Fields, memo: Memo | None = None) -> None:
        self.seed = secrets.token_hex(16)
        """The random key from which they are derived. A turn that spans requests keeps its seed."""
        self._fields = fields
        self._memo = memo
        self._values: dict[str, PlaceholderValue] = {}
        self._tokens: dict[object, str] = {}
        self._said: dict[str, str] = {}
        """The placeholders of the values in the conversation's messages, which a tool may echo."""
        self.numbers = BareNumbers(partial(self._new_placeholder, "number"))

    def keep(self, entry: PlaceholderValue) -> str:
        """Returns the placeholder for a value. The same value gets the same placeholder."""
        secret = entry.secret
        key = secret.field_class, str(secret.value), secret.subject, entry.typed, entry.released_by
        if key not in self._tokens:
            if len(self._tokens) >= _MAX_VALUES and not entry.typed:
                return HIDDEN
            self._tokens[key] = self._new_placeholder(secret.field_class, key)
            self._values[self._tokens[key]] = entry
        return self._tokens[key]

    def get(self, token: str) -> PlaceholderValue | None:
        return self._values.get(token)

    def conceal(self, text: str, *, typed: bool = False) -> str:
        """Returns text for the model: with no protected value, last four digits or reference."""
        if self._memo and self._memo.get(_HAS_NOTHING_TO_CONCEAL, text) is not None:
            return text
        masked = self._masker(typed).text(text)
        concealed = self.numbers.conceal(self._replace_masks(masked, typed))
        if self._memo and concealed == text:  # Then it changed no state of this turn either.
            self._memo.put(_HAS_NOTHING_TO_CONCEAL, text)
        return concealed

    def conceal_data(self, data: Any, *, under: str) -> Any:
        """Returns a client's JSON data for the model. It is the value of a field named `under`."""
        masked = self._masker(typed=False).data({under: data}).popitem()[1]
        text = json.dumps(masked, ensure_ascii=False)
        self.numbers.note(text)
        return json.loads(self.conceal_masks(text))

    def conceal_command(self, text: str) -> str:
        """Conceals a typed command. No model reads it, so only what detection finds is replaced."""
        return self._replace_masks(self._masker(typed=True).numbers(text), typed=True)

    def conceal_masks(self, json_text: str) -> str:
        """Returns JSON for the model. Its protected values must have been replaced already."""
        json_text = self._replace_masks(json_text, typed=False)
        if self._said:
            json_text = echoes.replace_in_json(json_text, self._said.get)
        return self.numbers.conceal_echoes(json_text)

    def _masker(self, typed: bool) -> Masker:
        def show(secret: Secret) -> str:
            token = self.keep(PlaceholderValue(secret, typed))
            if echoes.can_be_found(str(secret.value)):
                self._said.setdefault(str(secret.value), token)
            return token

        return Masker(self._fields, show=show, memo=self._memo)

    def _replace_masks(self, text: str, typed: bool) -> str:
        """Replaces masks that show the last four digits, and removes references to proposals."""

        def placeholder(name: str, found: re.Match[str]) -> str:
            return self.keep(PlaceholderValue(Secret(name, found[0], found[0]), typed))

        for pattern, name in self._fields.masks_with_digits:
            text = pattern.sub(partial(placeholder, name), text)
        return strip_references(text)

    def values_in(self, text: str) -> str:
        """The text as it was before it was concealed. It is for comparing, never for showing."""

        def value(token: re.Match[str]) -> str:
            entry = self.get(token[0])
            return str(entry.secret.value) if entry else ""

        return PLACEHOLDER.sub(value, self.numbers.restore(text))

    def masks_in(self, text: str, escape: Callable[[str], str]) -> str:
        """The text with a mask for each placeholder. It is for text that outlives the turn."""
        text = self.numbers.restore(text)
        masks = {token: entry.secret.mask for token, entry in self._values.items()}
        return PLACEHOLDER.sub(lambda token: escape(masks.get(token[0]) or HIDDEN), text)

    def fill(self, arguments: Any, name: str = "", *, bare: bool = False) -> Any:
        """Fills the values that the user typed into arguments, and refuses other placeholders.

        A class with `into_arguments` is filled in too. With `bare`, an argument that consists of
        one placeholder becomes the value, without a label.
        """
        if isinstance(arguments, dict):
            return {key: self.fill(value, key, bare=bare) for key, value in arguments.items()}
        if isinstance(arguments, list):
            return [self.fill(value, name, bare=bare) for value in arguments]
        if not isinstance(arguments, str):
            return arguments
        arguments = self.numbers.restore(arguments)
        is_classed = normalize_name(name) in self._fields.by_name
        if is_classed or (bare and PLACEHOLDER.fullmatch(arguments)):
            return PLACEHOLDER.sub(
                lambda token: str(self._secret_for_argument(token[0]).value), arguments
            )
        text, *rest = PLACEHOLDER.split(arguments)
        for token, after in zip(PLACEHOLDER.findall(arguments), rest, strict=True):
            # The model may have dropped the label by which the value must be detected again.
            secret = self._secret_for_argument(token)
            text += secret.written(text[-_CONTEXT:], after[:_CONTEXT]) + after
        return text

    @property
    def typed(self) -> Mapping[str, str]:
        """Maps each typed value to its mask, since detection may miss it out of its sentence."""
        typed = (entry.secret for entry in self._values.values() if self._may_fill_arguments(entry))
        masks = {str(secret.value): secret.mask or HIDDEN for secret in typed}
        # A shorter value would be found in every other word and number.
        return {value: mask for value, mask in masks.items() if len(value) >= _SHORTEST_TYPED}

    def _may_fill_arguments(self, entry: PlaceholderValue) -> bool:
        secret = entry.secret
        passed_on = self._fields.with_default[secret.field_class].into_arguments
        return entry.typed or (passed_on and secret.value != secret.mask)

    def _secret_for_argument(self, token: str) -> Secret:
        entry = self.get(token)
        if entry is None or not self._may_fill_arguments(entry):
            raise Refusal(
                Reason.INVALID,
                "A protected value can be an argument only if the user typed it in this message. "
                "One from an earlier request is not kept, so the user must type it again.",
            )
        return entry.secret

    def _new_placeholder(self, name: str, value: object) -> str:
        digest = hmac.digest(self.seed.encode(), ascii(value).encode(), "sha256")
        letters = digest[:8].translate(_LETTERS).decode()
        return f"{{{{{name}:{letters}}}}}"
