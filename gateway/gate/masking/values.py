"""Masks the protected values in results and in text.

JSON that is truncated or repeats a key is masked as text. A key that is one plain word is not
searched.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from doorward.gateway.gate.masking.fail_safe import LabelCounter, SuspectMasker
from doorward.gateway.gate.masking.names import ClassNames
from doorward.gateway.gate.masking.secret import Secret, Subject
from doorward.gateway.gate.masking.unbound import loose_labels
from doorward.gateway.gate.masking.walker import DataWalker, Place
from doorward.gateway.gate.memo import Memo

_IS_CLEAN = "holds no protected value"


@dataclass(frozen=True)
class Masker(DataWalker):
    """Replaces each protected value with its mask, or with what `show` returns for it."""

    memo: Memo | None = None
    """Spares `text` a second scan of a text in which it found nothing."""

    def text(self, text: str, subject: Subject | None = None) -> str:
        """Masks a person's own words. Values of classes that the model may read stay in them."""
        if self.memo and self.memo.get(_IS_CLEAN, text) is not None:
            return text
        is_clean = True

        def show(secret: Secret) -> Any:
            nonlocal is_clean
            is_clean = False  # Even if its mask reads the same: another `show` may replace it.
            return self.show(secret)

        everything = Masker(self.fields, self.fields.classes, show)
        masked = everything._text(text, Place(subject))
        if self.memo and is_clean and masked == text:
            self.memo.put(_IS_CLEAN, text)
        return masked

    def numbers(self, text: str) -> str:
        """Masks by detection alone. It suits an error, in which no value follows a field's name."""
        return self.fields.detection.mask(text, self.finding)

    def result(self, result: BaseModel) -> Any:
        """Masks a tool's result, and returns it as JSON data."""
        return self.data(result.model_dump(mode="json"), result)

    def data(self, data: Any, source: object = None, subject: Subject | None = None) -> Any:
        """Masks JSON data. `source` is the object that it was dumped from, if there is one.

        A label that no value could be tied to means that the data has an unknown layout. Every
        unexplained number that could be of the label's kind is then masked too.
        """
        place = Place(subject)
        loose = loose_labels(data, self._names)
        if not loose:
            return self.walk(data, source, place)
        scan = LabelCounter(
            fields=self.fields, revealed=self.revealed, show=self.show, withheld=self.withheld
        )
        masked = scan.walk(data, source, place)
        unbound = {kind for kind, elsewhere in loose.items() if scan.bound[kind] <= elsewhere}
        if not unbound:
            return masked
        sweep = SuspectMasker(fields=self.fields, show=self.show, kinds=unbound)
        return sweep.walk(masked, source, place)

    def readable(self, result: BaseModel) -> list[Secret]:
        """The values that stay unmasked in a result: revealed ones that the model may read."""
        if not self._readable_classes:
            return []
        others = self.fields.classes.keys() - self._readable_classes
        if not ClassNames(self.fields, others).are_in(result.model_dump_json()):
            return []
        found: list[Secret] = []
        Masker(self.fields, withheld=found.append, row_type=self.row_type).result(result)
        return [secret for secret in found if secret.field_class in self._readable_classes]
