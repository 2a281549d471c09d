"""Groups files that one query can read, each by the quickest route that is open to it."""

from __future__ import annotations

import pathlib
from collections.abc import Collection, Generator, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import Any

from bqfeed.columns.candidates import Input
from bqfeed.columns.conventions import Evidence
from bqfeed.columns.conversion import Path, Question, Reading
from bqfeed.columns.untyped import TEXT
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.errors import Error, QueryError
from bqfeed.ports import FILE, Staged, Warehouse
from bqfeed.reading.contents import Scratch
from bqfeed.reading.source import Source
from bqfeed.schema import Field

Readings = Mapping[Input, Mapping[Path, Reading]]
# What a conversion fails with, so that the file can be told.
COMPLAINT = f"'A value does not fit its type in file ' || CAST({FILE} AS STRING) || '.'"
# The engine's time and memory for each file grow with the number of files in its scan.
_MOST_FILES = 2000


class Route(Enum):
    """Who reads a file. See Source. A file that fails on one of the first two goes to the third."""

    DIRECT = "the warehouse"
    QUICK = "the embedded engine"
    CAREFUL = "Python"


class Opened:
    """An opened file of a batch."""

    def __init__(self, number: int, source: Source, marks: Mapping[str, str]) -> None:
        self.number = number
        self.source = source
        self.marks = marks
        # Columns that come from its path, each with its value as text.
        self.constants: dict[Field, str | None] = {}
        # What the warehouse read by itself, on the direct route.
        self.raw: Staged | None = None
        # Whether its types go by all of its values, and not by a sample.
        self.is_suspect = False
        # What a survey of all its values was asked, and found.
        self.asked: Mapping[Path, Question] = {}
        self.evidence: Evidence | None = None

    @property
    def route(self) -> Route:
        return Route.DIRECT if self.raw else Route.QUICK if self.source.layout else Route.CAREFUL

    @property
    def fields(self) -> tuple[Field, ...]:
        return (*self.source.fields, *self.constants)

    @property
    def decimal(self) -> str:
        return self.source.decimal

    @property
    def usual_decimal(self) -> str:
        return self.source.usual_decimal


class Scan:
    def __init__(
        self,
        entries: Sequence[Opened],
        warehouse: Warehouse,
        *,
        is_embedded: bool = False,
        is_careful: bool = False,
    ) -> None:
        self.entries = entries
        self._engine = warehouse.engine()
        self._raw = None if is_embedded or is_careful else entries[0].raw
        self._is_quick = not is_careful and entries[0].source.layout is not None
        self.dialect = warehouse.dialect if self._raw else self._engine.dialect
        self._warehouse = warehouse
        self._paths: list[pathlib.Path] = []

    @cached_property
    def size(self) -> int:
        return sum(entry.source.contents.blob.size for entry in self.entries)

    def named_in(self, error: Error) -> list[Opened]:
        """The files that a failure of this scan points to. It is a hint, and may be wrong."""
        if len(self.entries) == 1:
            return [self.entries[0]]
        return [
            entry
            for entry, path in zip(self.entries, self._paths, strict=False)
            if f"in file {entry.number}." in error.message or str(path) in error.message
        ]

    def run(self, select: str) -> list[Any]:
        return self._warehouse.select(select) if self._raw else self._engine.execute(select)

    def selects(
        self,
        source: Source | None = None,
        *,
        strict: Collection[int] = (),
        compact: Collection[str] = (),
    ) -> Generator[str]:
        """Queries for the fields, marks and FILE. Each holds until the next is asked for.

        The columns in `strict` are about to be read by patterns that take no untidy value, so
        they need not be tidied. The marks in `compact` may come as a type that is not text.
        `source` stands in for the first file's own.
        """
        source = source or self.entries[0].source
        if self._raw:
            yield self._with_constants(source.from_direct(self.dialect, self._raw.sql))
        elif self._is_quick:
            self._paths = [path for entry in self.entries if (path := entry.source.on_disk())]
            if len(self._paths) < len(self.entries):
                raise QueryError("There is no room for a copy of the file.")
            yield self._with_constants(source.quick(self._paths, strict), compact=compact)
        else:
            yield from map(self._with_constants, source.careful(self._engine))

    def _with_constants(self, rows: str, *, compact: Collection[str] = ()) -> str:
        dialect, entries, first = self.dialect, self.entries, self.entries[0]

        def per_file(texts: Sequence[str | None], type: str) -> str:
            if len(set(texts)) == 1:
                return f"CAST({'NULL' if texts[0] is None else dialect.text(texts[0])} AS {type})"
            return f"CAST({DUCKDB.text_list(texts)} AS {type}[])[CAST(file_index AS BIGINT) + 1]"

        # To add is quicker than to look up, where no file between them is missing.
        if len(entries) > 1 and all(e.number == n for n, e in enumerate(entries, first.number)):
            number = f"CAST(file_index AS BIGINT) + {first.number}"
        else:
            number = per_file([str(e.number) for e in entries], dialect.scalar_type("INT64"))
        columns = [f"{number} AS {FILE}"]
        for name in first.marks:
            marks = [entry.marks[name] for entry in entries]
            # A mark can be longer than the rest of its row. An ENUM is not copied for each.
            is_enum = len(entries) > 1 or name in compact
            type = f"ENUM({dialect.texts(sorted(set(marks)))})" if is_enum else "STRING"
            mark = per_file(marks, type)
            columns.append(f"{mark if name in compact else f'CAST({mark} AS STRING)'} AS {name}")
        for position, field in enumerate(first.constants, len(first.source.fields)):
            texts = [entry.constants[field] for entry in entries]
            type = dialect.scalar_type("STRING" if field.type == TEXT else field.type)
            columns.append(f"{per_file(texts, type)} AS c{position}")
        return f"SELECT *, {', '.join(columns)} FROM ({rows}) AS read_rows"


def scans_of(
    entries: Sequence[Opened],
    warehouse: Warehouse,
    scratch: Scratch,
    readings: Readings | None,
) -> list[Scan]:
    groups: list[list[Opened]] = []
    filling: dict[object, tuple[list[Opened], int]] = {}
    for entry in entries:
        source = entry.source
        if entry.route is not Route.QUICK:
            groups.append([entry])
            continue
        key = type(source), source.layout, entry.fields, readings and tuple(readings[entry].items())
        group, size = filling.get(key, ([], 0))
        # Copies must all be there at once.
        own = source.contents.room_taken
        is_full = scratch.share is not None and size + own > scratch.share
        if not group or is_full or len(group) == _MOST_FILES:
            group, size = [], 0
            groups.append(group)
        group.append(entry)
        filling[key] = group, size + own
    return [Scan(group, warehouse) for group in groups]
