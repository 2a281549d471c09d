"""FORMAT, and values of any type as text."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

from bqfeed.googlesql.runtime import geography, intervals, json_values
from bqfeed.googlesql.runtime.decimals import numeric_text
from bqfeed.googlesql.runtime.text import normalize_and_casefold
from bqfeed.googlesql.runtime.time_printing import civil_text, timestamp_text
from bqfeed.googlesql.types import Type

_SPECIFIER = re.compile(r"%([-+ #0']*)(\*|\d*)(?:\.(\*|\d*))?(.?)", re.DOTALL)
_ACCEPTS = {
    **dict.fromkeys("dioxX", ("INT64",)),
    **dict.fromkeys("fFeEgG", ("FLOAT64", "NUMERIC", "BIGNUMERIC")),
    **dict.fromkeys("pP", ("JSON",)),
    "s": ("STRING",),
    "*": ("INT64",),
}
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


def float_text(number: float) -> str:
    short = f"{number:.15g}"
    return short if float(short) == number else f"{number:.17g}"


def _escaped(text: str, binary: bool, quote: str = "") -> str:
    def one(letter: str) -> str:
        if letter in (quote or "'\"") + "\\":
            return f"\\{letter}"
        if letter in _ESCAPES and not binary:
            return _ESCAPES[letter]
        plain = " " <= letter < "\x7f" or (letter > "\x7f" and not binary)
        return letter if plain else f"\\x{ord(letter):02x}"

    return quote + "".join(map(one, text)) + quote


def _quoted(text: str, binary: bool = False) -> str:
    return "b" * binary + _escaped(text, binary, "'" if '"' in text and "'" not in text else '"')


def printable(value: Any, type: Type, *, as_literal: bool = False) -> str:
    """What %t gives or, as a literal, %T."""
    if value is None:
        return "NULL"
    kind = type.kind
    match kind:
        case "ARRAY":
            inside = ", ".join(printable(v, type.element, as_literal=as_literal) for v in value)
            return f"[{inside}]"
        case "STRUCT":
            pairs = zip(value.values(), type.parts, strict=True)
            inside = ", ".join(printable(*pair, as_literal=as_literal) for pair in pairs)
            return f"{'STRUCT' * (as_literal and len(value) < 2)}({inside})"
        case "BOOL" | "INT64":
            return str(value).lower()
        case "FLOAT64" if math.isfinite(value):
            return re.sub(r"^-?\d+$", r"\g<0>.0", float_text(value))
        case "FLOAT64":
            return f'CAST("{value}" AS FLOAT64)' if as_literal else str(value)
        case "STRING":
            return _quoted(value) if as_literal else str(value)
        case "BYTES":
            text = value.decode("latin-1")
            return _quoted(text, binary=True) if as_literal else _escaped(text, binary=True)
        case "GEOGRAPHY":
            text = geography.to_text(value)
            return f"ST_GeogFromText({_quoted(text)})" if as_literal else text
        case "NUMERIC" | "BIGNUMERIC":
            text = numeric_text(value)
        case "JSON":
            text = json_values.dump(json_values.load(value))
        case "INTERVAL":
            text = intervals.to_text(value)
        case _:
            text = timestamp_text(value) if kind == "TIMESTAMP" else civil_text(value)
    suffix = " YEAR TO SECOND" * (kind == "INTERVAL")
    return f"{kind} {_quoted(text)}{suffix}" if as_literal else text


def printf(format: str, *arguments: Any, types: Sequence[Type]) -> str | None:
    waiting = list(zip(arguments, types[1:], strict=True))
    nulls = []

    def take(letter: str) -> tuple[Any, Type]:
        if not waiting:
            raise ValueError("FORMAT has too few arguments for its pattern.")
        value, type = waiting.pop(0)
        if letter not in ("t", "T"):
            # A bare NULL has become an INT64 by now.
            if type.kind not in _ACCEPTS[letter] and (value, type.kind) != (None, "INT64"):
                raise ValueError(f"FORMAT cannot write a value of type {type} with %{letter}.")
            nulls.append(value is None)
        return value, type

    def element(found: re.Match[str]) -> str:
        flags, width, precision, letter = found.groups()
        if found[0] == "%%":
            return "%"
        if letter not in (*_ACCEPTS, "t", "T"):
            raise ValueError(f'FORMAT has no specifier "{found[0]}".')
        room = int((take("*")[0] if width == "*" else width) or 0)
        digits = (
            -1 if precision is None else int((take("*")[0] if precision == "*" else precision) or 0)
        )
        value, type = take(letter)
        if max(abs(room), digits) > 2**20:
            raise ValueError("The result of FORMAT would be larger than 1 MB.")
        if any(nulls):
            return ""
        flags += "-" * (room < 0)
        if letter in "stTpP":
            text = printable(value, type, as_literal=letter == "T")
            text = json_values.dump(json_values.load(value), 2) if letter == "P" else text
            text = text[:digits] if digits >= 0 else text
        else:
            text = _number(value, letter, flags, abs(room), digits)
        return text.ljust(abs(room)) if "-" in flags else text.rjust(room)

    text = _SPECIFIER.sub(element, format)
    if waiting:
        raise ValueError("FORMAT has too many arguments for its pattern.")
    return None if any(nulls) else text


def _number(value: Any, letter: str, flags: str, room: int, digits: int) -> str:
    negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
    prefix = "-" if negative else "+" if "+" in flags else " " * (" " in flags)
    zeros = "0" in flags and "-" not in flags and math.isfinite(value)
    if isinstance(value, int):
        body = format(abs(value), letter.replace("i", "d")) if value or digits else ""
        body, zeros = body.zfill(digits), zeros and digits < 0
        if "#" in flags:
            prefix += {"o": "0", "x": "0x", "X": "0X"}.get(letter, "")
    else:
        body = _fraction(value, letter, 6 if digits < 0 else digits, "#" * ("#" in flags))
    if "'" in flags:
        size, mark = {"o": (4, ","), "x": (4, ":"), "X": (4, ":")}.get(letter, (3, ","))
        whole, point, rest = body.partition(".") if mark == "," else (body, "", "")
        body = re.sub(rf"\B(?=(?:[\da-fA-F]{{{size}}})+$)", mark, whole) + point + rest
    return prefix + (body.zfill(room - len(prefix)) if zeros else body)


def _fraction(value: float | Decimal, letter: str, digits: int, alternate: str) -> str:
    if isinstance(value, Decimal) and letter in "fF":
        with localcontext(rounding=ROUND_HALF_UP):
            return format(value.copy_abs(), f".{digits}f")
    return format(abs(float(value)), f"{alternate}.{digits}{letter}")


def _leaves(value: Any, type: Type) -> Iterator[str | None]:
    if value is None or not type.parts:
        yield None if value is None else printable(value, type)
    elif type.kind == "ARRAY":
        yield from (leaf for element in value for leaf in _leaves(element, type.element))
    else:
        yield from (
            leaf for pair in zip(value.values(), type.parts, strict=True) for leaf in _leaves(*pair)
        )


def contains_substr(value: Any, wanted: str, *, types: Sequence[Type]) -> bool | None:
    leaves = list(_leaves(value, types[0]))
    wanted = normalize_and_casefold(wanted, "NFKC")
    found = any(
        wanted in normalize_and_casefold(leaf, "NFKC") for leaf in leaves if leaf is not None
    )
    return found or (None if None in leaves else False)
