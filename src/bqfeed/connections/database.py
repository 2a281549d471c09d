"""What the databases share: one query for a fetch, and columns that are typed only if all fits."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from bqfeed.connections.ahead import one_ahead
from bqfeed.connections.kind import Ask, Connection, ReadAgain
from bqfeed.errors import Error, suggest
from bqfeed.patterns import Values
from bqfeed.templates import TOKEN, filled, variables_in

if TYPE_CHECKING:
    import pyarrow as pa

_SSL_MODES = ("disable", "prefer", "require", "verify-ca", "verify-full")
_WORDS = re.compile(rf"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/|{TOKEN}""", re.DOTALL)


class Column(NamedTuple):
    name: str
    # What to select, with {} for the column; and the type that this is then given.
    sql: str
    type: pa.DataType


class Database(Connection):
    lands = "parquet"
    keys = ("ca",)
    quote: ClassVar[str]
    # With {} for a column.
    as_text: ClassVar[str]

    def _describe(self, source: str) -> list[Column]:
        """The columns of what stands after FROM."""
        raise NotImplementedError

    def _read(self, select: str) -> Generator[Sequence[pa.Array]]:
        """A few megabytes at a time, from one snapshot, in types that cast to the columns'."""
        raise NotImplementedError

    def _instant(self, text: str) -> str:
        """A cursor's value, as the database reads it. The session's zone is UTC."""
        return text

    @cached_property
    def _unfit(self) -> set[str]:
        """The columns in which a value has been met that BigQuery's type has no place for."""
        return set()

    @property
    def ssl_mode(self) -> str:
        """libpq's names. Unlike libpq, it never falls back to plain text across a network."""
        usual = "prefer" if self.address.is_loopback else "require"
        mode = self.address.query.get("sslmode", "verify-full" if self.options.ca else usual)
        if mode not in _SSL_MODES:
            raise Error(f'sslmode cannot be "{mode}".', hint=suggest(mode, _SSL_MODES))
        return mode

    def check(self, ask: Ask | None) -> None:
        if ask:
            self._columns(ask)
        else:
            self._describe("(SELECT 1 AS one) AS source")

    def fetch(self, ask: Ask) -> Iterator[pa.RecordBatch]:
        import pyarrow as pa

        columns = self._columns(ask)
        schema = pa.schema((column.name, column.type) for column in columns)
        names = (c.sql.format(self._name(c.name)) for c in columns)
        select = f"SELECT {', '.join(names)} FROM {self._source(ask)}"
        if since := ask.options.cursor and ask.values.get("cursor"):
            cursor = self._name(ask.options.cursor)
            select += f" WHERE {cursor} >= {literal(self._instant(str(since)))} OR {cursor} IS NULL"

        def batches() -> Generator[Sequence[pa.Array]]:
            # It gives the columns if there are no rows, and the writer starts while the query does.
            yield [pa.array([], column.type) for column in columns]
            yield from self._read(select)

        for arrays in one_ahead(batches()):
            typed = [_fitted(array, c.type) for array, c in zip(arrays, columns, strict=True)]
            if unfit := {c.name for c, array in zip(columns, typed, strict=True) if array is None}:
                self._give_up_on(unfit, ask)
            yield pa.record_batch(typed, schema=schema)

    def _give_up_on(self, unfit: set[str], ask: Ask) -> None:
        for name in unfit & {*self._unfit, ask.options.cursor}:
            raise Error(
                f'The column "{name}" holds a value that cannot be read, such as infinity.',
                hint="Leave it out, or make it NULL, in a `query`.",
            )
        self._unfit.update(unfit)
        raise ReadAgain

    def _columns(self, ask: Ask) -> list[Column]:
        import pyarrow as pa

        columns, cursor = self._describe(self._source(ask)), ask.options.cursor
        for name, count in Counter(column.name for column in columns).items():
            if count > 1:
                raise Error(f'The query has two columns "{name}".', hint="Rename one with AS.")
        types = {column.name: column.type for column in columns}
        if cursor and cursor not in types:
            raise Error(
                f'There is no column "{cursor}" for the cursor.', hint=suggest(cursor, types)
            )
        is_ordered = (
            pa.types.is_integer,
            pa.types.is_decimal,
            pa.types.is_date,
            pa.types.is_timestamp,
        )
        if cursor and not any(test(types[cursor]) for test in is_ordered):
            hint = "Choose another, or cast it in a `query`."
            raise Error(f'The cursor "{cursor}" is no exact number, date or time.', hint=hint)
        return [
            Column(c.name, self.as_text, pa.string()) if c.name in self._unfit else c
            for c in columns
        ]

    def _source(self, ask: Ask) -> str:
        if table := filled(ask.options.table, ask.values, escape=_part_of_name):
            return ".".join(map(self._name, table.split(".")))
        values = dict(ask.values)
        if ask.options.cursor and "cursor" in values:
            values["cursor"] = self._instant(str(values["cursor"]))
        # On its own line, the bracket outlives a comment at the query's end.
        return f"({with_values(ask.options.query, values).rstrip().rstrip(';')}\n) AS source"

    def _name(self, name: str) -> str:
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote


def _part_of_name(value: str) -> str:
    if not re.fullmatch(r"[\w-]+", value):
        raise Error(f'"{value}" cannot be part of the name of a table.')
    return value


def literal(text: str) -> str:
    # What a backslash means depends on the server's settings.
    if re.search(r"[\\\0]", text):
        raise Error(f'"{text}" holds a backslash, so it cannot go into a query.')
    return "'" + text.replace("'", "''") + "'"


def with_values(query: str, values: Values) -> str:
    """Each variable becomes one quoted value, whether or not the query has quotes around it."""

    def fill(found: re.Match[str]) -> str:
        word = found[0]
        if word.startswith(("--", "/*")) or not any(v.name in values for v in variables_in(word)):
            return word
        if not re.fullmatch(rf"(')?({TOKEN})(?(1)')", word):
            hint = "Let it stand alone, and join it to other text with CONCAT."
            raise Error(f"A variable is only a part of {word}.", hint=hint)
        return filled(word.strip("'"), values, escape=literal)

    return _WORDS.sub(fill, query)


def decimal_type(precision: int = 38, scale: int = 9) -> pa.DataType:
    """As narrow as it was declared, if BigQuery's NUMERIC holds all such values; else that."""
    import pyarrow as pa

    fits = 0 <= scale <= min(precision, 9) and precision - scale <= 29
    return pa.decimal128(precision, scale) if fits else pa.decimal128(38, 9)


def _fitted(array: pa.Array, type: pa.DataType) -> pa.Array | None:
    """None if a value would change, or BigQuery could not hold it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        array = array.cast(type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    values = array.flatten() if pa.types.is_list(type) else array
    if values is not array and values.null_count:
        return None
    if pa.types.is_temporal(values.type) and values.null_count < len(values):
        is_day, is_clock = pa.types.is_date(values.type), pa.types.is_time(values.type)
        ends = (dt.datetime.min, dt.datetime.max)  # noqa: DTZ901
        spans = (end.date() if is_day else end.time() if is_clock else end for end in ends)
        least, greatest = (pa.scalar(end, values.type).value for end in spans)
        low, high = (end.value for end in pc.min_max(values).values())
        if low < least or high > greatest:
            return None
    return array
