"""Finds API keys, tokens and private keys, by an issuer's prefix or by a label.

Randomness alone marks nothing, since ids, hashes and cursors are as random as keys.
"""

import re
import string

import re2
import regex

from .._vocabulary import word_set
from ..keys import LONGEST_KEY
from .detector import ShapeDetector

_ALNUM = "[A-Za-z0-9]"
_URL_SAFE = "[A-Za-z0-9_-]"
_BASE64 = "[A-Za-z0-9+/=]"
# A slug such as sk-hynix-2026-results has no long run of letters and digits, other than a word.
_RUN = rf"(?![A-Za-z][a-z]{{15}}){_ALNUM}{{16}}"
_RANDOM = rf"(?={_URL_SAFE}{{0,128}}?{_RUN}){_URL_SAFE}{{20,1024}}+"

# Each prefix, with what follows it.
_ISSUED = {
    "sk-": _RANDOM,  # OpenAI, Anthropic and others.
    "(?:gsk_|xai-|pplx-|hf_|r8_)": rf"{_ALNUM}{{30,256}}+",  # Other providers of models.
    # AWS. A signed link shows the id of its key on purpose, and would not open without it.
    "(?:AKIA|ASIA)": rf"(?<!(?:Amz-Credential|AWSAccessKeyId)=....)[A-Z0-9]{{16}}(?!{_ALNUM})",
    "(?:AIza|GOCSPX-)": rf"{_URL_SAFE}{{28,64}}+",  # Google.
    r"ya29\.": r"[A-Za-z0-9_.-]{20,2048}(?<!\.)",
    "(?:gh[pousr]_|npm_)": rf"{_ALNUM}{{30,256}}+",
    "(?:github_pat_|pypi-|dckr_pat_|lin_api_|sntry[su]_)": _RANDOM,
    "gl(?:pat|rt|dt|ptt)-": rf"{_URL_SAFE}{{20,256}}+(?:\.[0-9a-z]{{2}}\.[0-9a-z]{{9}})?",
    "(?:xox[abeprs]|xapp)-": r"[0-9][A-Za-z0-9-]{10,256}+",  # Slack.
    "(?:[sr]k_(?:live|test)_|whsec_)": rf"{_ALNUM}{{16,256}}+",  # Stripe.
    r"SG\.": rf"{_URL_SAFE}{{16,32}}+\.{_URL_SAFE}{{32,64}}+",  # SendGrid.
    "(?:shp(?:at|ca|pa|ss)_|do[opr]_v1_|dapi)": r"[0-9a-f]{32,64}+",
    r"(?:hv[sb]\.|ATATT3)": r"[A-Za-z0-9_=-]{24,1024}+",  # Vault and Atlassian.
    "AGE-SECRET-KEY-1": r"[0-9A-Z]{58}",
    r"hooks\.slack\.com/services/": r"[A-Za-z0-9/]{30,128}+",
}
_JWT = rf"""
    eyJ (?<! (?i:cursor|(?:page|next|continuation|sync)[-_]?token) [\\"':= ]{{1,6}} eyJ )
    {_URL_SAFE}{{8,2048}}+ \. {_URL_SAFE}{{2,8192}}+ (?:\.{_URL_SAFE}{{8,2048}}+){{1,3}}+
"""
_PRIVATE_KEY = rf"""
    -----BEGIN[ ][A-Z0-9 ]{{0,20}}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
    (?: (?![\s\S]{{0,15}}-----) (?:[^-]{{1,128}}+|-(?!----)){{1,128}}+
        -----END[ ][A-Z0-9 ]{{11,40}}+-----
      | (?: (?:\s|\\{{1,4}}[nr]){{0,16}}+ {_BASE64}{{16,4096}}+ ){{1,128}}+ )  # It was cut off.
"""
_NAMES = (
    "api[-_ ]?(?:key|token)",
    "(?:access|refresh|auth|bearer|session|bot|private)[-_ ]?token",
    "(?:secret|secret[-_ ]?access|private|account|subscription)[-_ ]?key",
    "secret",
    "passw(?:or)?d",
)
_NAME = "(?i:{})".format("|".join(_NAMES))
_QUOTE = r"""(?:\\{0,4}+["'`\u2018\u2019\u201c\u201d]|\*\*)?"""
_SIGN = r"(?:[ \t]{0,24}+(?:=>|:=|:\r?\n|[:=>])|[ ]is:?)"
# A variable such as SLACK_TOKEN, unless it holds a cursor.
_VARIABLE = r"(?<=[A-Z]_)(?<!(?:PAGE|NEXT|CONTINUATION|PAGINATION|SYNC)_)TOKEN(?==)"
_SYMBOLS = "!@#$%^"
_IN_VALUE = rf"(?:[A-Za-z0-9_+/~-]|(?:\.|(?<={_ALNUM})[{_SYMBOLS}]{{1,3}}+)(?={_ALNUM}))"
_LABELLED = rf"""
    (?: (?:{_NAME}|{_VARIABLE}) {_QUOTE} {_SIGN} {_QUOTE} [ \t]{{0,24}}+ {_QUOTE}
      | (?:(?<=--){_NAME}|(?i:bearer))[ ] )
    (?P<value> (?P<labelled> {_IN_VALUE}{{16,8192}}+ ={{0,2}}+ ) )
  | (?i:authorization) {_QUOTE} :[ ]? {_QUOTE} (?i:basic|token)[ ]
    (?P<value> [A-Za-z0-9_+/=-]{{16,1024}}+ )
"""
_IN_ADDRESS = r"""
    ://[^\s:/@"'<>]{0,64}+:
    (?! [$\[{*] | (?i:pass(?:word)?)@ )  # A variable, a mask or a manual's example.
    (?! [0-9]{2,5}[?,;|)\\] )  # A port, with an email address further on.
    (?P<value> [^\s/@"'<>]{1,256}+ @ [^\s/@"'<>?,;:|\\]{1,256}+ | [^\s/@"'<>]{3,256}+ ) (?=@)
"""
_WORD_START = rf"(?:(?<!{_ALNUM}[-_]?)|(?<=\\[nrt]|%[0-9A-F]{{2}}))"
_SHAPE = r"""
    {start} (?:{issued}|{jwt}) | {private_key} | {in_address}
  | (?:(?<![A-Za-z])|(?<=\\[nrt])|(?<=[a-z])(?=[A-Z])) (?:{labelled})
""".format(
    start=_WORD_START,
    issued="|".join(prefix + rest for prefix, rest in _ISSUED.items()),
    jwt=_JWT,
    private_key=_PRIVATE_KEY,
    in_address=_IN_ADDRESS,
    labelled=_LABELLED,
)

_CLUES = (
    *(rf"{prefix}[\w./=-]{{8}}" for prefix in _ISSUED),
    r"eyJ[\w-]{8}",
    "PRIVATE KEY",
    r"://[^\s:/@]*:[^\s/@]+@",
    rf"(?:{_NAME}|TOKEN|(?i:bearer))\W+(?:is\W+)?[\w+/~.{_SYMBOLS}-]{{16}}",
    r"(?i:authorization)\W+(?i:basic|token)",
)
_CLUE = re2.compile("|".join(_CLUES).encode())
# In plain words, a secret or its label can start only where a word opens with one of these stems.
# A new prefix or name needs its stem here. A test tries every word of three letters on `_SHAPE`.
_STEMS = word_set(
    """acc api aut bea bot dap dck doo dop dor gho ghp ghr ghs ghu git gld glp glr gsk hoo hvb hvs
    lin npm pas ppl pri pyp ref sec ses shp snt sub whs xai xap xox"""
)
_STEM = "|".join(rf"[{stem[0]}{stem[0].upper()}]{stem[1:]}" for stem in sorted(_STEMS))
_PROSE = re.compile(
    rf"""(?x) (?: [ \n0-9,.*$]
    | (?<![^ \n*a-z]) (?!{_STEM}|.{{1,2}}\Z) [A-Za-z][a-z]*+ (?![^ \n,.]) )++"""
)
_IN_TOKEN = (string.ascii_letters + string.digits + _SYMBOLS + "_./=+~-").encode()
_AS_ZEROS = bytes.maketrans(_IN_TOKEN, b"0" * len(_IN_TOKEN))
_SHORTEST_TOKEN = b"0" * 16
_GENERATED = re.compile(rf"{_ALNUM}{{12}}")
_DIGIT = re.compile("[0-9]")
_ENDS_IN_NAME = re.compile(rf"(?:{_NAME}|(?i:authorization))\Z")


def names_a_secret(name: str) -> bool:
    """Whether the name in a pair of name and value is a secret's label."""
    return _ENDS_IN_NAME.search(name[-LONGEST_KEY:]) is not None


def _may_be_in(text: str) -> bool:
    """Most texts have no word as long as a token, which is quicker to see than a clue."""
    written = text.encode("ascii", "replace")
    if written.translate(_AS_ZEROS).find(_SHORTEST_TOKEN) >= 0 or "://" in text or "KEY" in text:
        return _CLUE.search(written) is not None
    return False


def _checked_length(found: regex.Match[str]) -> int:
    """After a label, a name such as `settings.api_key` or `prod-db-2` is no secret."""
    labelled = found["labelled"]
    if labelled and not (_GENERATED.search(labelled) and _DIGIT.search(labelled)):
        return 0
    return len(found["value"] or found[0])


SECRET = ShapeDetector(
    "secret",
    _SHAPE,
    may_be_in=_may_be_in,
    checked_length=_checked_length,
    prose=_PROSE,
    label="secret:",
    folds=False,
)
