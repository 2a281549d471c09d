"""Keeps the secrets that this process knows out of all that it says. Every Error passes here."""

import re
from urllib.parse import quote, quote_plus, unquote

# To mask a shorter one would garble messages, and give it away.
_SHORTEST = 4
_CREDENTIAL = (
    r"(?i)://[^/?#:]*:(?!\$\{)([^/?#]*)@"
    r"|[?&][\w-]*(?:key|token|secret|password|signature|sig|credential)=(?!\$\{)([^&#]*)"
)
_shown_as: dict[str, str] = {}


def credentials_in(url: str) -> list[str]:
    """The password and the keys that an address spells out."""
    return [password or key for password, key in re.findall(_CREDENTIAL, url)]


def keep_secret(value: str, shown_as: str) -> None:
    for each in (value, *map(unquote, credentials_in(value))):
        if len(each) >= _SHORTEST:
            spellings = (each, quote(each), quote(each, safe=""), quote_plus(each))
            _shown_as.update(dict.fromkeys(spellings, shown_as))


def masked(text: str) -> str:
    for secret in sorted(_shown_as, key=len, reverse=True):
        text = text.replace(secret, _shown_as[secret])
    return text
