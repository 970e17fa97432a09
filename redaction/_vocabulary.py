"""The words that say what a number is."""

from collections.abc import Mapping
from enum import IntEnum, auto
from types import MappingProxyType
from typing import Final


class Cue(IntEnum):
    SSN = auto()
    ITIN = auto()
    TAX_ID = auto()  # An SSN or an ITIN, unless it is written as an employer's number.
    ROUTING = auto()
    ACCOUNT = auto()  # Of a bank, unless the words around say otherwise.
    BANK = auto()
    IBAN = auto()
    CARD = auto()
    OTHER = auto()  # Harmless, unless the number's own shape gives it away.
    REFERENCE = auto()  # Harmless whatever its shape.

    @property
    def harmless(self) -> bool:
        return self >= Cue.OTHER


def _each(cue: Cue | None, words: str) -> dict[str, Cue | None]:
    return dict.fromkeys(words.split(), cue)


def _pairs(cue: Cue | None, firsts: str, seconds: str) -> dict[str, Cue | None]:
    return {f"{first} {second}": cue for first in firsts.split() for second in seconds.split()}


_ACCOUNT = "account accounts acct accts acc acnt accnt acount accout acctno accountnumber cuenta"
_NUMBER = "number numbers no num nbr nr #"

WORDS: Final[Mapping[str, Cue | None]] = MappingProxyType(
    _each(Cue.SSN, "ssn ssns ss ssan social socials soc socsec ssnum ssno nss socialsecurity")
    | _each(Cue.ITIN, "itin itins")
    | _each(Cue.TAX_ID, "tin tins taxpayer taxid")
    | _each(Cue.ROUTING, "routing aba rtn rtg rt rte transit routingnumber ruta micr")
    | _each(Cue.ACCOUNT, _ACCOUNT + " ach wire wired remit payee beneficiary konto")
    | _each(Cue.ACCOUNT, "chase wells fargo bofa citi citibank pnc usaa truist")
    | _each(Cue.BANK, "bank banking checking chequing savings chk chkg sav svgs dda bankaccount")
    | _each(Cue.IBAN, "iban ibans")
    | _each(Cue.CARD, "card cards visa mastercard mc amex discover diners jcb cc ccn pan debit")
    | _each(Cue.CARD, "creditcard cardnumber tarjeta")
    | _each(
        Cue.REFERENCE,
        """invoice invoices inv order orders po claim claims tracking permit permits policy
        policies ticket tickets sku part serial sn model lot batch parcel apn rma wo confirmation
        conf ref reference receipt estimate quote shipment imei upc ean isbn gtin barcode vin
        docket catalog item uuid guid trace transaction txn waybill bol pro factura""",
    )
    | _each(
        Cue.OTHER,
        """phone phones telephone tel ph cell mobile fax call called calling text txt sms dial
        whatsapp reach reached hotline line desk office ext extension contact manager rep exec
        executive id ids ein fein duns npi license licence lic dl passport badge zip zipcode postal
        code pin otp cvv cvc exp expires expiry date dob born timestamp time epoch ms ts created
        updated synced amount amt total subtotal balance cents price cost fee limit revenue budget
        salary owes lat lng lon latitude longitude job project case contract warranty check cheque
        meter odometer mileage count qty quantity version build box suite unit fedex ups usps dhl
        ending last followers views impressions statement loan bill""",
    )
)

# Two words that mean something else together. `None` marks a cue in another sense.
PHRASES: Final[Mapping[str, Cue | None]] = MappingProxyType(
    _pairs(Cue.OTHER, "customer client employee member vendor user lead property file", _NUMBER)
    | _pairs(
        Cue.OTHER,
        """customer client utility electric gas water power store loyalty rewards gl ledger expense
        revenue supply supplier depot lowes ups fedex dhl shipping ads ad google aws amazon portal
        crm user email online login service trade verizon comcast internet phone insurance media""",
        _ACCOUNT,
    )
    | _pairs(Cue.REFERENCE, "gift loyalty rewards key access sim library membership", "card cards")
    | _pairs(Cue.OTHER, "business punch time id insurance", "card")
    | _pairs(Cue.OTHER, "social", "media post posts ad ads campaign club event worker network")
    | _pairs(Cue.OTHER, "routing", "slip sheet rule software app")
    | _pairs(Cue.OTHER, "card", "reader terminal")
    | _pairs(None, "checking", "on in the if whether that out up")
    | _pairs(None, "in", "transit")
    | _pairs(None, "into", "account")
    | _pairs(None, "to will", "chase discover")
    | _pairs(None, "voided void", "check cheque")
    | _pairs(Cue.SSN, "s", "s")
    | _pairs(Cue.SSN, "ss ssn security social", "card")
    | _pairs(Cue.TAX_ID, "tax taxpayer", "id ids identification number")
    | _pairs(Cue.ROUTING, "r", "t")
    | _pairs(Cue.ROUTING, "routing aba transit bank", "code")
    | _pairs(Cue.ROUTING, "routing aba", "id")
    | _pairs(Cue.ACCOUNT, "a", "c")
    | _pairs(Cue.ACCOUNT, "ac act", _NUMBER)
    | _pairs(Cue.ACCOUNT, "deposit deposited transfer refund pay payment funds", "to into")
    | _pairs(Cue.BANK, "direct", "deposit dep")
    | _pairs(Cue.BANK, "credit", "union")
    | _pairs(Cue.BANK, "bank checking savings deposit payroll escrow union", _ACCOUNT)
    | _pairs(Cue.CARD, "american", "express")
)
PHRASE_ENDS: Final = frozenset(phrase.split()[1] for phrase in PHRASES)

COPULAS: Final = frozenset({"is", "was", "are", "were", "be", "reads", "es", ":", "="})
PREPOSITIONS: Final = frozenset({"for", "on", "from", "of", "in", "per", "with", "at", "off"})
# Words that put no distance between a cue and its number.
FILLERS: Final = COPULAS | frozenset(
    f"""{_NUMBER} n s numero de security sec the a an my his her their our your its it that this
    new old full correct now and or value""".split()
)
