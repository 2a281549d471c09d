"""Strings."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

_WORD_BREAKS = ' \t\n\r\f\v[](){}/|\\<>!?@"^#$&~_,.:;*%+-'
_SOUNDS = dict(zip("BFPVCGJKQSXZDTLMNR", "111122222222334556", strict=True))
_RE2_ONLY = re.compile(r"\\[pPQC]|\[:\w+:\]|\\x\{|\(\?<|\(\?[a-z]*U")


def widen(data: bytes) -> str:
    return data.decode("latin-1")


def narrow(text: str) -> bytes:
    return text.encode("latin-1")


def decode_leniently(data: bytes) -> str:
    # One replacement for each bad byte, where Python would give one for a run.
    return re.sub("[\udc80-\udcff]", "\ufffd", data.decode(errors="surrogateescape"))


def from_code_points(points: list[int | None]) -> str | None:
    if None in points:
        return None
    for point in filter(None, points):
        if not 0 <= point <= 0x10FFFF or 0xD800 <= point <= 0xDFFF:
            raise ValueError(f"Invalid code point {point}.")
    return "".join(chr(point or 0) for point in points)


def normalize(text: str, form: Any) -> str:
    return unicodedata.normalize(form, text)


def normalize_and_casefold(text: str, form: str) -> str:
    return normalize(text, form).casefold()


def initcap(text: str, breaks: str = _WORD_BREAKS) -> str:
    return "".join(
        letter if letter in breaks else _one_letter(letter, upper=not at or text[at - 1] in breaks)
        for at, letter in enumerate(text)
    )


def _one_letter(letter: str, upper: bool) -> str:
    changed = letter.upper() if upper else letter.lower()
    return changed if len(changed) == 1 else letter


def soundex(text: str) -> str:
    letters = re.findall("[A-Za-z]", text)
    if not letters:
        return ""
    code: str = letters[0]
    previous = _SOUNDS.get(code.upper())
    for letter in letters[1:]:
        # Unlike in the census rules, a vowel does not part two equal sounds.
        if (sound := _SOUNDS.get(letter.upper())) and sound != previous:
            code, previous = code + sound, sound
    return code[:4].ljust(4, "0")


def edit_distance(one: str, other: str, most: int = 2**63) -> int:
    if most < 0:
        raise ValueError("max_distance cannot be negative.")
    row = list(range(len(other) + 1))
    for down, letter in enumerate(one, 1):
        above, row = row, [down]
        for across, against in enumerate(other):
            row.append(min(above[across] + (letter != against), above[across + 1] + 1, row[-1] + 1))
    return min(row[-1], most)


def instr(text: str, wanted: str, position: int, occurrence: int) -> int:
    if position == 0 or occurrence < 1:
        raise ValueError("INSTR needs a position other than 0 and a positive occurrence.")
    places = (
        range(position - 1, len(text) + 1)
        if position > 0
        else range(len(text) + position + (not wanted), -1, -1)
    )
    return _nth((at + 1 for at in places if text.startswith(wanted, at)), occurrence)


def regexp_instr(text: str, pattern: str, position: int, occurrence: int, after: int) -> int:
    if position < 1 or occurrence < 1 or after not in (0, 1):
        raise ValueError("REGEXP_INSTR needs a positive position and occurrence, then 0 or 1.")
    if position > len(text) or not pattern:
        return 0
    try:
        if _RE2_ONLY.search(pattern):
            raise re.error("only RE2 reads it")
        # RE2's $ does not match before a final newline.
        ending = "$" if "(?m" in pattern else r"\Z"
        tokens = re.findall(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]])*\]|.", pattern)
        translated = "".join({"$": ending, r"\z": r"\Z"}.get(token, token) for token in tokens)
        compiled = re.compile(translated, 0 if "(?i" in pattern else re.ASCII)
    except re.error:
        raise ValueError(f"REGEXP_INSTR does not support the pattern {pattern} locally.") from None
    spans = (found.span(compiled.groups) for found in compiled.finditer(text[position - 1 :]))
    return _nth((span[after] + position if span[0] >= 0 else 0 for span in spans), occurrence)


def _nth(positions: Iterator[int], occurrence: int) -> int:
    return next(islice(positions, occurrence - 1, None), 0)
