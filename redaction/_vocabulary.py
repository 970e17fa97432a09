"""The words that say what a number is."""

from collections.abc import Container, Mapping
from enum import IntEnum, auto
from types import MappingProxyType
from typing import Final


class Cue(IntEnum):
    """What a word says that a nearby number is. Rules compare cues, so their order matters."""

    SSN = auto()
    ITIN = auto()
    TAX_ID = auto()  # An SSN or an ITIN, unless it is written as an employer's number.
    CARD = auto()
    ROUTING = auto()
    ACCOUNT = auto()
    BANK = auto()  # Banking is the subject, but no word names the number.
    # From here on a number is harmless, unless its own shape gives it away.
    OTHER = auto()
    PHONE = auto()
    TIME = auto()
    SHORT = auto()
    MEASURE = auto()
    REFERENCE = auto()  # Harmless whatever its shape.


TAXPAYER: Final = frozenset(cue for cue in Cue if cue <= Cue.TAX_ID)
HARMLESS: Final = frozenset(cue for cue in Cue if cue >= Cue.OTHER)

# A cue is passed over when the number cannot be of its sort: "SSN, given by phone: <9 digits>".
DIGIT_COUNTS: Final[Mapping[Cue, Container[int]]] = MappingProxyType(
    {
        Cue.SSN: (8, 9, 10),
        Cue.ITIN: (8, 9, 10),
        Cue.TAX_ID: (9,),
        Cue.CARD: range(12, 20),
        Cue.PHONE: (5, 7, 8, 10, 11, 13, 14, 15),
        Cue.TIME: (6, 8, 10, 12, 13, 14, 16, 17, 19),
        Cue.SHORT: (5, 6),
    }
)


def _each(cue: Cue, words: str) -> dict[str, Cue | None]:
    """Each word, and its plural unless it is so short that this would be another word."""
    singulars = words.split()
    plurals = [f"{word}s" for word in singulars if len(word) > 3]
    return dict.fromkeys(singulars + plurals, cue)


def _pairs(cue: Cue | None, firsts: str, seconds: str) -> dict[str, Cue | None]:
    return {f"{first} {second}": cue for first in firsts.split() for second in seconds.split()}


_ACCOUNT = "account accounts acct accts acc acnt accnt acount accout acctno accountnumber cuenta"
_NUMBER = "number numbers no nos num nbr nr #"
_PARTY = "customer client employee emp member vendor user lead property supplier"

WORDS: Final[Mapping[str, Cue | None]] = MappingProxyType(
    _each(Cue.SSN, "ssn ssns ss ssan social soc socsec ssnum ssno nss socialsecurity")
    | _each(Cue.SSN, "socialsecuritynumber ssnumber")
    | _each(Cue.ITIN, "itin")
    | _each(Cue.TAX_ID, "tin tins taxpayer taxid taxidnumber taxpayerid")
    | _each(Cue.ROUTING, "routing aba rtn rtg rt rte transit routingnumber ruta micr bsb")
    | _each(Cue.ROUTING, "bankid routingno sortcode")
    | _each(Cue.ACCOUNT, _ACCOUNT + " checking chequing savings chk chkg chking sav svgs dda")
    | _each(Cue.ACCOUNT, "bankaccount bankacct iban bban clabe konto compte")
    | _each(Cue.ACCOUNT, "acctid acctnum acctnbr accountno accountnum bankaccountnumber")
    | _each(Cue.BANK, "bank banking banco ach eft wire wired remit remittance payee beneficiary")
    | _each(Cue.BANK, "autopay chase wells fargo bofa boa citi citibank pnc usaa truist fcu cu")
    | _each(Cue.CARD, "card visa mastercard mc amex discover diners jcb unionpay cc ccn debit")
    | _each(Cue.CARD, "creditcard cardnumber cardno cardnum ccnum ccnumber maestro tarjeta")
    | _each(
        Cue.REFERENCE,
        """invoice inv order po claim tracking permit policy policies ticket sku part serial sn
        model lot batch parcel apn rma wo confirmation conf ref reference receipt estimate quote
        shipment imei upc ean isbn gtin barcode vin docket catalog item uuid guid trace transaction
        txn waybill bol factura fedex ups usps dhl""",
    )
    | _each(
        Cue.PHONE,
        """phone telephone tel ph cell mobile fax call called calling callback text txt sms dial
        ring whatsapp zelle reach reached hotline line desk office contact manager mgr rep exec
        executive representative officer banker teller owner branch support team voicemail""",
    )
    | _each(
        Cue.TIME,
        """date dated dob born timestamp time epoch ms ts created synced opened expires expiry since
        effective""",
    )
    | _each(Cue.SHORT, "ending ends last ext extension pin otp cvv cvc exp box suite apt")
    | _each(
        Cue.MEASURE,
        """measurement measured measures size dimension length width height area slope pitch ridge
        eave rake valley count qty quantity quantities reading odometer mileage""",
    )
    | _each(
        Cue.OTHER,
        """id ids ein fein vat duns npi mrn license licence lic dl passport badge zip zipcode postal
        code amount amt total subtotal balance cents price cost fee limit revenue budget salary owes
        payoff lat lng lon latitude longitude job project case contract agreement warranty check
        cheque meter version build unit followers views impressions statement loan mortgage bill
        auth authorization approval request record report document certificate registration bond
        lien asset tag plate token session hash commit error event message memo pallet package""",
    )
)

# These label only the number that follows them at once, or after "no." or "#".
ADJACENT_WORDS: Final[Mapping[str, Cue | None]] = MappingProxyType(
    _each(Cue.OTHER, _PARTY + " file inspection truck store payment credit holder")
    | _each(Cue.PHONE, "at")
)

# Two words that mean something else together. `None` marks a cue in another sense.
PHRASES: Final[Mapping[str, Cue | None]] = MappingProxyType(
    _pairs(Cue.OTHER, _PARTY + " file application pro", _NUMBER)
    | _pairs(
        Cue.OTHER,
        """customer client utility electric gas water power energy store loyalty rewards gl ledger
        expense revenue supply depot lowes pro ups fedex dhl shipping ads ad google aws amazon
        portal crm user email online login service trade verizon comcast internet phone insurance
        media cloud toll""",
        _ACCOUNT,
    )
    | _pairs(Cue.PHONE, "main best home work direct daytime his her", _NUMBER)
    | _pairs(Cue.OTHER, "account accounts", "receivable payable")
    | _pairs(Cue.REFERENCE, "gift loyalty rewards key access sim library membership", "card cards")
    | _pairs(Cue.OTHER, "punch time id insurance", "card")
    | _pairs(Cue.OTHER, "social", "media post posts ad ads campaign club worker network")
    | _pairs(Cue.OTHER, "routing", "slip sheet rule software app")
    | _pairs(Cue.OTHER, "card", "reader terminal")
    | _pairs(None, "checking", "on in the if whether that out up")
    | _pairs(None, "in", "transit")
    | _pairs(None, "into", "account")
    | _pairs(None, "to will", "chase discover")
    | _pairs(None, "copper electrical gauge tie barbed", "wire")
    | _pairs(None, "battery river creek power food", "bank")
    | _pairs(None, "on", "file record")
    | _pairs(Cue.SSN, "s", "s")
    | _pairs(Cue.SSN, "ss ssn security social", "card id")
    | _pairs(Cue.TAX_ID, "tax taxpayer", "id ids identification identifier " + _NUMBER)
    | _pairs(Cue.TAX_ID, "national government govt gov", "id identifier")
    | _pairs(Cue.ACCOUNT, "payout ach wire deposit", "destination")
    | _pairs(Cue.TAX_ID, "ssn tin or", "ein")
    | _pairs(Cue.ROUTING, "r", "t")
    | _pairs(Cue.ROUTING, "routing aba transit bank sort", "code")
    | _pairs(Cue.ROUTING, "routing aba mmb", "id")
    | _pairs(Cue.ACCOUNT, "a", "c")
    | _pairs(Cue.ACCOUNT, "ac act", _NUMBER)
    | _pairs(Cue.ACCOUNT, "money", "market")
    | _pairs(Cue.BANK, "deposit deposited transfer refund pay payment funds money", "to into")
    | _pairs(Cue.BANK, "direct", "deposit dep")
    | _pairs(Cue.BANK, "credit", "union")
    | _pairs(Cue.BANK, "voided void", "check cheque")
    | _pairs(Cue.BANK, "navy", "federal")
    | _pairs(Cue.BANK, "capital", "one")
    | _pairs(Cue.CARD, "pan", ": = is " + _NUMBER)
    | _pairs(Cue.CARD, "american", "express")
)
PHRASE_ENDS: Final = frozenset(phrase.split()[1] for phrase in PHRASES)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Words that introduce a value.
LINKS: Final = word_set(
    """is was are were be reads es : = | to into with use as then now from than under gave sent
    says said again please pls here below info information details"""
)
# Words that make what follows a remark on the cue before them: "SSN for the permit".
QUALIFIERS: Final = word_set(
    "for on from of in per with at off over by via to when which after he she they i we ("
)
DETERMINERS: Final = word_set("the a an my his her their our your its that this")
# Words that put no distance between a cue and its number.
FILLERS: Final = DETERMINERS | word_set(
    f"""{_NUMBER} is was are were be reads es : = | ( n s numero de security sec it new old full
    correct now and or value"""
)
# A full stop after these ends no sentence.
ABBREVIATIONS: Final = word_set("no num nr acct acc soc sec s n c inv ref tel ph ext lic conf")
