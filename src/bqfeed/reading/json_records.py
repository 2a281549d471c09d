"""Splits JSON text into its records, each with the line that it starts on."""

import json
import re
from collections.abc import Generator, Iterator, Sequence
from typing import TextIO

from bqfeed.errors import DataError, suggest
from bqfeed.reading.contents import Contents
from bqfeed.reading.json_shapes import TOO_DEEP
from bqfeed.remedies import Remedy, adding

_BETWEEN_VALUES = re.compile(r"\s*[,:]?\s*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_LIST_OF_OBJECTS = re.compile(r'"([\w-]+)"\s*:\s*\[\s*\{')


def has_a_record_per_line(contents: Contents) -> bool:
    start = contents.head.decode(contents.encoding, "ignore").lstrip()
    first, ending, _ = start.replace("\r", "\n").partition("\n")
    if start.startswith("["):
        return False
    return not ending or first.rstrip().endswith("}") or contents.name.lower().endswith("l")


def split_lines(contents: Contents) -> Iterator[tuple[int, str]]:
    return ((n, text) for n, text in enumerate(contents.lines(), 1) if not text.isspace())


def split_document(contents: Contents, path: str = "") -> Generator[tuple[int, str]]:
    """An array of records, or records one after another, with line breaks anywhere.

    With a dotted `path`, each of those holds a list of the records.
    """
    with contents.text() as stream:
        cursor = _Cursor(stream, contents)
        try:
            while first := cursor.peek():
                for _ in cursor.inside() if first == "[" else range(1):
                    yield from cursor.list_at(path.split(".")) if path else [cursor.value()]
        except UnicodeError as error:
            raise contents.undecodable(error, cursor.lines_read) from error
        except RecursionError:
            raise contents.error(TOO_DEEP) from None


def lists_in(record: object, path: str = "") -> Iterator[tuple[int, str]]:
    """The length and the dotted path of each list of objects."""
    for key, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            yield len(value), path + key
        yield from lists_in(value, f"{path}{key}.")


def unwrapping(contents: Contents) -> list[Remedy]:
    """For a document that is too long to be one row."""
    start = contents.head.decode(contents.encoding, "ignore")
    found = _LIST_OF_OBJECTS.search(start)
    for depth in range(1, 6) if found else ():
        assert found
        try:
            closed = json.loads(start[: found.end()] + "}]" + "}" * depth)
        except ValueError:
            continue
        return [
            adding("If its rows are in that list", records=path) for _, path in lists_in(closed)
        ]
    return []


class _Cursor:
    """A place in JSON text, of which only the value in hand is in memory."""

    def __init__(self, stream: TextIO, contents: Contents) -> None:
        self._stream, self._contents = stream, contents
        self._text, self._at, self._line = "", 0, 1

    @property
    def lines_read(self) -> int:
        return self._line - 1 + self._text.count("\n", self._at)

    def _move_to(self, at: int) -> None:
        self._line, self._at = self._line + self._text.count("\n", self._at, at), at

    def _read_more(self) -> bool:
        more = self._stream.read(max(1 << 18, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        """The first character of what comes next, or nothing at the end."""
        while True:
            self._move_to(_BETWEEN_VALUES.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> tuple[int, str]:
        self.peek()
        while True:
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                line = self._line + self._text.count("\n", self._at, error.pos)
                if len(self._text) - self._at > self._contents.longest or not self._read_more():
                    raise self._invalid(error.msg, line) from None
                continue
            # A number may go on in the text that is not read yet.
            size = end - self._at
            if end < len(self._text) or not self._read_more():
                line, text = self._line, self._text[self._at : self._at + size]
                self._move_to(self._at + size)
                return line, text

    def _invalid(self, reason: str, line: int) -> DataError:
        contents = self._contents
        hint = f"It may be cut short. A record may have {contents.longest:,} characters."
        ways = unwrapping(contents) if len(self._text) - self._at > contents.longest else []
        return contents.error(f"This is not valid JSON: {reason}.", [hint, *ways], line)

    def inside(self) -> Iterator[None]:
        """Enters a list or an object, and pauses before each of its entries."""
        closing = "]" if self.peek() == "[" else "}"
        self._at += 1
        while self.peek() != closing:
            yield
        self._at += 1

    def list_at(self, keys: Sequence[str]) -> Iterator[tuple[int, str]]:
        first, line = self.peek(), self._line
        if not keys and first == "[":
            yield from (self.value() for _ in self.inside())
        elif not keys or first != "{":
            if self.value()[1] != "null":
                raise self._contents.error("`records` leads to no list here.", "", line)
        else:
            met = []
            for _ in self.inside():
                met.append(key := str(json.loads(self.value()[1])))
                # A key may have dots of its own.
                depth = key.count(".") + 1
                if key == ".".join(keys[:depth]):
                    yield from self.list_at(keys[depth:])
                    met[-1] = keys[0]
                else:
                    self._pass_over()
            if keys[0] not in met:
                raise self._contents.error(
                    f'There is no "{keys[0]}".', suggest(keys[0], met[:50]), line
                )

    def _pass_over(self) -> None:
        """A piece at a time, since another list may be as long as the one that is wanted."""
        for _ in self.inside() if self.peek() in ("[", "{") else range(1):
            self.value()
