"""Small PDFs, made on the spot."""

import io

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def _dictionary(**entries):
    named = {k: NameObject(f"/{v}") if isinstance(v, str) else v for k, v in entries.items()}
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in named.items()})


def pdf(*pages, password=None):
    """Each page is its lines of text, or None for a page that holds only a picture."""
    writer, out = PdfWriter(), io.BytesIO()
    font = _dictionary(Type="Font", Subtype="Type1", BaseFont="Helvetica")
    for text in pages:
        page, content = writer.add_blank_page(612, 792), DecodedStreamObject()
        lines = "".join(f"({line}) ' " for line in (text or "").split("\n"))
        picture = "612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
        content.set_data((f"BT /F 11 Tf 14 TL 50 740 Td {lines}ET" if text else picture).encode())
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F=font))
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-256")
    writer.write(out)
    return out.getvalue()
