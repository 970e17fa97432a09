"""Rewrites an ECMA-262 pattern, as JSON Schema has them, for Rust's and Python's engines.

What ECMA-262 lacks and real schemas use, such as `(?i)`, `\\A` and `[[:alpha:]]`, is left as it is.
"""

import re

_LAST = r"\U0010ffff"
_SETS = {
    r"\d": "0-9",
    r"\D": rf"\x00-/:-{_LAST}",
    r"\w": "0-9A-Z_a-z",
    r"\W": rf"\x00-/:-@\[-\^`\x7b-{_LAST}",
    r"\s": r"\t-\r\x20\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
    r"\S": (
        r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e"
        rf"\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-{_LAST}"
    ),
}
_OUTSIDE_A_CLASS = {
    "[]": rf"[^\x00-{_LAST}]",
    "[^]": rf"[\x00-{_LAST}]",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    **{escape: f"[{members}]" for escape, members in _SETS.items()},
}
_NO_LINE_BREAK = r"[^\n\r\u2028\u2029]"
_ESCAPE = (
    r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\[upPx]\{[^}]*\}|\\u\w{4}|\\x\w\w|\\k<\w+>"
    r"|\\c[A-Za-z]|\\0(?!\d)|\\."
)
_POSIX_CLASS = r"\[:[a-z]+:\]"
_TOKEN = re.compile(rf"{_ESCAPE}|\[(?:{_POSIX_CLASS}|\\.|[^\]\\])*+\]|\.", re.DOTALL)
_ATOM = rf"(?>{_ESCAPE}|{_POSIX_CLASS}|.)"
_MEMBER = re.compile(rf"(?!\\[dDwWsSpP])({_ATOM})-(?!\\[dDwWsSpP])({_ATOM})|{_ATOM}", re.DOTALL)
_DOT_MATCHES_ALL = re.compile(r"\(\?[a-z]*s[a-z]*[:)]")


def translate(source: str) -> str:
    """The same pattern with each class spelt out. `$` is left for the caller's engine."""
    dot = "." if _DOT_MATCHES_ALL.search(source) else _NO_LINE_BREAK
    fixed = {**_OUTSIDE_A_CLASS, ".": dot}
    return _TOKEN.sub(lambda token: fixed.get(token[0]) or _token(token[0]), source)


def _token(text: str) -> str:
    if text.startswith(r"\k<"):
        return f"(?P={text[3:-1]})"
    if text.startswith("\\"):
        return _character(text)
    opening = "[^" if text.startswith("[^") else "["
    return opening + _MEMBER.sub(_member, text[len(opening) : -1]) + "]"


def _member(found: re.Match[str]) -> str:
    if found[1]:
        return f"{_character(found[1])}-{_character(found[2])}"
    return _SETS.get(found[0]) or _character(found[0])


def _character(text: str) -> str:
    """Gives punctuation by its number: to Rust, `\\<` is an anchor and `&&` an operator."""
    if text.startswith(r"\u{"):
        code = int(text[3:-1], 16)
    elif text.startswith(r"\u"):
        code = ord(bytes.fromhex(text.replace(r"\u", "")).decode("utf-16-be", "surrogatepass"))
    elif text.startswith(r"\c"):
        code = ord(text[-1]) % 32
    elif text in (r"\0", r"\b"):
        code = 0 if text == r"\0" else ord("\b")
    elif len(text) <= 2 and not text[-1].isalnum():
        code = ord(text[-1])
    else:
        return text
    return rf"\U{code:08x}"
