"""Bytes, and their encodings as text."""

import base64
import hashlib
import operator
import re
from collections.abc import Callable
from functools import partial

upper, lower = bytes.upper, bytes.lower


def _bytewise(combine: Callable[[int, int], int], one: bytes, other: bytes) -> bytes:
    if len(one) != len(other):
        raise ValueError("A bitwise operator needs BYTES of equal length.")
    return bytes(map(combine, one, other))


bit_and = partial(_bytewise, operator.and_)
bit_or = partial(_bytewise, operator.or_)
bit_xor = partial(_bytewise, operator.xor)


def bit_not(data: bytes) -> bytes:
    return bytes(255 - byte for byte in data)


def _shift(move: Callable[[int, int], int], data: bytes, places: int) -> bytes:
    if places < 0:
        raise ValueError("A shift cannot be negative.")
    bits = 8 * len(data)
    return (move(int.from_bytes(data), min(places, bits)) & (1 << bits) - 1).to_bytes(len(data))


shift_left, shift_right = partial(_shift, operator.lshift), partial(_shift, operator.rshift)


def bit_count(data: bytes) -> int:
    return int.from_bytes(data).bit_count()


def first_byte(data: bytes) -> int:
    return data[0] if data else 0


def from_code_points(points: list[int | None]) -> bytes | None:
    return None if None in points else bytes(point or 0 for point in points)


def sha512(data: str | bytes) -> bytes:
    return hashlib.sha512(data.encode() if isinstance(data, str) else data).digest()


def from_base64(text: str) -> bytes:
    bare = re.sub(r"\s", "", text)
    return base64.b64decode(bare if "=" in bare else bare + "=" * (-len(bare) % 4), validate=True)


def to_base32(data: bytes) -> str:
    return base64.b32encode(data).decode()


def from_base32(text: str) -> bytes:
    return base64.b32decode(text + "=" * (-len(text) % 8), casefold=True)


def _from_hex(text: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]*", text):
        raise ValueError(f"Bad hexadecimal text: {text}")
    return bytes.fromhex("0" * (len(text) % 2) + text)


def _from_base2(text: str) -> bytes:
    if not re.fullmatch("[01]*", text):
        raise ValueError(f"Bad binary text: {text}")
    return int(text or "0", 2).to_bytes(-(-len(text) // 8))


_FORMATS: dict[str, tuple[Callable[[bytes], str], Callable[[str], bytes]]] = {
    **dict.fromkeys(("HEX", "BASE16"), (bytes.hex, _from_hex)),
    **dict.fromkeys(("UTF-8", "UTF8"), (bytes.decode, str.encode)),
    "ASCII": (lambda data: data.decode("ascii"), lambda text: text.encode("ascii")),
    "BASE2": (lambda data: "".join(f"{byte:08b}" for byte in data), _from_base2),
    "BASE32": (to_base32, from_base32),
    "BASE64": (lambda data: base64.b64encode(data).decode(), from_base64),
    "BASE64M": (lambda data: base64.encodebytes(data).decode().rstrip("\n"), from_base64),
}


def _format(name: str) -> tuple[Callable[[bytes], str], Callable[[str], bytes]]:
    if name.upper() not in _FORMATS:
        raise ValueError(f"The format {name} is not one of {', '.join(_FORMATS)}.")
    return _FORMATS[name.upper()]


def to_text(data: bytes, format: str) -> str:
    return _format(format)[0](data)


def from_text(text: str, format: str) -> bytes:
    return _format(format)[1](text)
