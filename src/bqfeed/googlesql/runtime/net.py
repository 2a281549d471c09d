"""The NET functions."""

import re
from ipaddress import IPv6Address, ip_address

_AUTHORITY = re.compile(r"(?:(?:[A-Za-z][-+.A-Za-z\d]*:)?//)?(?:[^/?#]*@)?(\[[^/?#\]]*\]|[^/?#:]*)")


def host(url: str) -> str | None:
    found = _AUTHORITY.match(url.strip())
    return (found and found[1]) or None


def ip_from_string(text: str) -> bytes:
    if "%" in text:
        raise ValueError(f"Bad IP address: {text}")
    return ip_address(text).packed


def ip_to_string(packed: bytes) -> str:
    address = ip_address(packed)
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return f"::ffff:{mapped}" if mapped else str(address)


def ip_net_mask(size: int, prefix: int) -> bytes:
    if size not in (4, 16) or not 0 <= prefix <= 8 * size:
        raise ValueError("An address has 4 or 16 bytes, and its prefix at most all their bits.")
    return ((1 << prefix) - 1 << 8 * size - prefix).to_bytes(size)


def ip_trunc(packed: bytes, prefix: int) -> bytes:
    return bytes(a & b for a, b in zip(packed, ip_net_mask(len(packed), prefix), strict=True))


def ipv4_from_int64(number: int) -> bytes:
    if not -(2**31) <= number < 2**32:
        raise ValueError(f"{number} is not an IPv4 address.")
    return (number % 2**32).to_bytes(4)


def ipv4_to_int64(packed: bytes) -> int:
    if len(packed) != 4:
        raise ValueError("An IPv4 address has 4 bytes.")
    return int.from_bytes(packed)
