"""A connection's url, in pieces. It is split before secrets are filled, so they need no escapes."""

import ipaddress
import re
from collections.abc import Callable
from urllib.parse import unquote

from msgspec import Struct

from bqfeed.errors import Error
from bqfeed.masking import keep_secret

_URL = re.compile(
    r"(?P<scheme>[A-Za-z][\w+.-]*)://"
    r"(?:(?P<user>[^:/?#]*?)(?::(?P<password>[^/]*))?@)?"
    r"(?P<host>\[[^\]]+\]|[^:/?#@]+)(?::(?P<port>[^/?#@]+))?"
    r"(?P<path>/[^?#]*)?(?:\?(?P<query>[^#]*))?"
)
_SECRET = r"(\$\{\w+\})"


class Address(Struct, frozen=True):
    scheme: str
    user: str
    password: str
    host: str
    port: int | None
    # Without the slash that ends the host.
    path: str
    query: dict[str, str]

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def scheme_of(url: str) -> str:
    """Empty if a secret hides it. SQLAlchemy's name of a driver, after a +, is left out."""
    found = re.match(r"([A-Za-z][\w.-]*)(\+\w+)?://", url)
    return found[1].lower() if found else ""


def parse_address(url: str, reveal: Callable[[str], str]) -> Address:
    if not scheme_of(url):
        url, reveal = reveal(url), str

    def plain(text: str | None) -> str:
        pieces = enumerate(re.split(_SECRET, text or ""))
        return "".join(reveal(piece) if at % 2 else unquote(piece) for at, piece in pieces)

    found = _URL.fullmatch(url)
    if (
        not found
        or not re.fullmatch(r"\d{0,5}", port := plain(found["port"]))
        or int(port or 0) >> 16
    ):
        hint = "Write it like sftp://user:${PASSWORD}@host:22, with the password in .env."
        raise Error("The connection's url cannot be read.", hint=hint)
    if "${" not in (found["password"] or ""):
        keep_secret(plain(found["password"]), "***")
    pairs = (pair.partition("=") for pair in (found["query"] or "").split("&") if pair)
    return Address(
        scheme_of(url),
        plain(found["user"]),
        plain(found["password"]),
        plain(found["host"]).strip("[]"),
        int(port) if port else None,
        plain(found["path"]).removeprefix("/"),
        {plain(name): plain(value) for name, _, value in pairs},
    )


def as_segment(value: str) -> str:
    """A variable's value, for a path outside."""
    if value in ("", ".", "..") or re.search(r"[\\\0]|(^|/)\.\.?(/|$)|^/", value):
        raise Error(f'"{value}" cannot be part of a path.')
    return value


def inside(folder: str, path: str) -> str:
    return f"{folder.removesuffix('/')}/{path}" if folder else path
