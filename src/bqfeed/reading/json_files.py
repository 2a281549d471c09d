"""JSON Lines, and JSON arrays of objects."""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice, pairwise, repeat
from pathlib import Path

from bqfeed.columns.own import LINE
from bqfeed.columns.untyped import EMPTY, QUOTED, TEXT
from bqfeed.dialect import Dialect
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.errors import DataError
from bqfeed.headers import column_names
from bqfeed.ports import FileFormat
from bqfeed.reading import json_numbers, json_shapes, limits
from bqfeed.reading.contents import Contents
from bqfeed.reading.json_conformity import conforms, repeats_a_key
from bqfeed.reading.json_records import (
    has_a_record_per_line,
    lists_in,
    split_document,
    split_lines,
    unwrapping,
)
from bqfeed.reading.json_shapes import Shape
from bqfeed.reading.source import FAULTS_TOLD, Source, lent, path_list
from bqfeed.schema import Field, find
from bqfeed.spec.models import Load

_TWIN_RECORDS = 50
_QUICK_RECORD_BYTES = 1 << 20


class JsonSource(Source):
    """Its first records propose a shape. The quick route fails at a record that has another."""

    is_sparse = is_quicker_at_top = True

    def __init__(
        self, contents: Contents, options: Load, known: tuple[Field, ...], engine: Engine
    ) -> None:
        super().__init__(contents, options)
        self._known = known
        self._is_lines = has_a_record_per_line(contents) and not options.records
        try:
            self._settle(engine, is_head=True)
        except DataError as error:
            if self._is_lines and error.line == 1 and b"\n" not in contents.head.strip():
                error.remedies += tuple(unwrapping(contents))
            raise

    @property
    def remark(self) -> str:
        """A saved answer of an API is one object, with its rows in a list."""
        is_lines = self.contents.name.lower().endswith(("jsonl", "ndjson"))
        if is_lines or self.options.records or self.options.envelope or not _may_wrap(self._shape):
            return ""
        records = list(islice(self.records(), 2))
        count, path = max(
            lists_in(
                json.loads(records[0][1]) if len(records) == 1 and not self.rejected else None
            ),
            default=(0, ""),
        )
        way = f"For a row each, add `records: {path}`."
        return f"Its one row has a list of {count:,} records. {way}" if count > 1 else ""

    def twin(self, contents: Contents) -> JsonSource | None:
        if not (self.layout and self._conforms):
            return None
        twin = copy.copy(self)
        twin.contents, twin.rejected, twin.after_line = contents, {}, 0
        twin._is_lines, twin._is_partly_seen = has_a_record_per_line(contents), True
        twin.model = self
        keys = set[str]()
        with suppress(ValueError, TypeError, RecursionError, DataError):
            for _, text in islice(twin.records(), _TWIN_RECORDS):
                keys.update(json.loads(text))
                if keys == self._shape.keys():
                    twin._choose_route()
                    return twin if twin.layout else None
        return None

    def examine(self, engine: Engine) -> None:
        if self._is_partly_seen:
            self._settle(engine, is_head=False)

    def records(self) -> Iterator[tuple[int, str]]:
        """Each record's text, with the line that it starts on."""
        if self._is_lines:
            return split_lines(self.contents)
        return split_document(self.contents, self.options.records)

    def reject(self, line: int, problem: DataError, raw: str = "") -> None:
        # Rows are left out by line, which would take the good ones on it too.
        if self.options.max_bad_records and line in self._shared_lines:
            problem.hint += " A bad record can be left out only if it has a line of its own."
            raise problem
        super().reject(line, problem, raw)

    @cached_property
    def _shared_lines(self) -> set[int]:
        if self._is_lines or self.unit != "line":
            return set()
        lines = (line for line, _ in split_document(self.contents, self.options.records))
        return {line for line, following in pairwise(lines) if line == following}

    def _chunks(self, engine: Engine) -> Generator[tuple[str, bool]]:
        """Each stands after FROM until the next is asked for, and says if more follow."""
        lines: list[int] = []
        texts: list[str] = []
        # The warehouse's own reader is given the first chunk's shape, and cannot be corrected.
        most = limits.CHUNK_CHARACTERS if self.contents.is_large else limits.FIRST_CHUNK_CHARACTERS
        size = 0
        for line, text in self.records():
            if not self.skips(line, text):
                if size > most:
                    yield from zip(lent(engine, lines, {"json": texts}, size), repeat(True))
                    lines, texts, size, most = [], [], 0, limits.CHUNK_CHARACTERS
                lines.append(line)
                texts.append(text)
                size += len(text) + 60
        yield from zip(lent(engine, lines, {"json": texts}, size), repeat(False))

    def _settle(self, engine: Engine, *, is_head: bool) -> None:
        shape: Shape = {}
        self._has_long_numbers, self._has_great_numbers, self._conforms = False, False, ""
        with closing(self._chunks(engine)) as chunks:
            for rows, has_more in islice(chunks, 1 if is_head else None):
                self._is_partly_seen = has_more
                known = f"CASE WHEN {self._conforms} THEN json_valid(json) END"
                news = f"SELECT 1 FROM {rows} WHERE {known} IS NOT TRUE LIMIT 1"
                if not self._conforms or engine.execute(news):
                    shape = json_shapes.merge(shape, self._shape_of(engine, rows))
                    json_shapes.check_size(shape, self)
                    ((has_long, has_great),) = engine.execute(f"""
                        SELECT bool_or({json_numbers.HAS_LONG}), bool_or({json_numbers.HAS_GREAT})
                        FROM {rows}""")
                    self._has_long_numbers |= bool(has_long)
                    self._has_great_numbers |= bool(has_great)
                    self._conforms = conforms(shape, has_long_numbers=self._has_long_numbers)
        assert isinstance(shape, dict)
        names = self.names_of(list(shape))
        self._shape = {
            key: json_shapes.fitted(member, find(self._known, name))
            for (key, member), name in zip(shape.items(), names, strict=True)
        }
        self.fields = tuple(map(json_shapes.field_of, names, self._shape.values()))
        if self._is_partly_seen and self.contents.is_large:
            self.fields = tuple(field.with_scalars({EMPTY: TEXT}) for field in self.fields)
        self._choose_route()

    def _shape_of(self, engine: Engine, rows: str) -> Shape:
        """Of the records that are not rejected."""
        self._reject(
            engine,
            rows,
            """CASE WHEN NOT json_valid(json) THEN 'This is not valid JSON'
                WHEN NOT starts_with(ltrim(json, ' \t'), '{') THEN 'This is not a JSON object'
                END""",
        )
        while True:
            kept = f"(FROM {rows} WHERE {LINE} NOT IN ({', '.join(map(str, [0, *self.rejected]))}))"
            shape = json_shapes.of_rows(engine, kept, self)
            twice = f"CASE WHEN {repeats_a_key(shape)} THEN 'The object has a key twice' END"
            if not self._reject(engine, kept, twice):
                return shape

    def _reject(self, engine: Engine, rows: str, fault: str) -> bool:
        most = self.options.max_bad_records + FAULTS_TOLD
        faulty = engine.execute(f"""
            SELECT {LINE}, json, {fault} AS fault FROM {rows}
            WHERE fault IS NOT NULL ORDER BY {LINE} LIMIT {most}""")
        for line, text, message in faulty:
            hint = "Each record is one whole object. The file may have been cut short."
            self.reject(
                line, self.error(f"{message}: {self.shown(text[:80].strip())}", hint, line), text
            )
        return bool(faulty)

    def _choose_route(self) -> None:
        self.layout = None
        is_sure = self._conforms or not self._is_partly_seen
        is_whole = not (self.rejected or self.after_line or self.options.records)
        if is_sure and is_whole and self.contents.encoding == "utf-8" and (path := self.on_disk()):
            if self._is_lines or _ends_an_array(path):
                self.layout = (
                    json.dumps(self._shape),
                    self._has_long_numbers,
                    self._is_lines,
                    self._check,
                )

    @property
    def _check(self) -> str:
        # A small file that was seen whole is checked too, so as to share a scan with its twins.
        is_small = self.contents.blob.size < limits.FIRST_CHUNK_CHARACTERS
        return self._conforms if self._conforms and (self._is_partly_seen or is_small) else "TRUE"

    def names_of(self, keys: list[str]) -> list[str]:
        return column_names(keys, self.options.rename)

    def careful(self, engine: Engine) -> Iterator[str]:
        return (self._columns(rows, LINE) for rows, _ in self._chunks(engine))

    def typed(self, types: Mapping[tuple[str, ...], str]) -> Source:
        if self._check == "TRUE" or self._has_great_numbers or self.options.null_values:
            return self
        exact = ("INT64",) if self._has_long_numbers else json_numbers.EXACT
        types = {path: type for path, type in types.items() if type in exact}
        other = copy.copy(self)
        other._shape = {
            key: json_shapes.typed(shape, field, types)
            for (key, shape), field in zip(self._shape.items(), self.fields, strict=True)
        }
        names = (field.name for field in self.fields)
        other.fields = tuple(map(json_shapes.field_of, names, other._shape.values()))
        other._conforms = conforms(other._shape, has_long_numbers=self._has_long_numbers)
        return other if other._conforms else self

    def quick(self, paths: Sequence[Path], strict: Collection[int]) -> str:
        rows = f"""(
            SELECT json, file_index FROM read_json_objects({path_list(paths)},
                format = '{"newline_delimited" if self._is_lines else "array"}',
                compression = 'uncompressed', hive_partitioning = false,
                maximum_object_size = {_QUICK_RECORD_BYTES})
            WHERE CASE WHEN {self._check} THEN TRUE ELSE error('Unlike: ' || filename) END)"""
        return self._columns(rows, "file_index")

    def _columns(self, rows: str, kept: str) -> str:
        text = "json"
        if self._has_long_numbers:
            text = json_numbers.with_long_ones_quoted("CAST(json AS VARCHAR)")
        # DuckDB's structs cannot tell "id" from "ID", so such keys are taken one by one.
        together = json_shapes.distinct_keys(self._shape)
        values = [
            (
                f"parsed.{DUCKDB.name(key)}"
                if key in together
                else f"from_json(json_extract(json, {_pointer(key)}), {_wanted(shape)})"
            )
            for key, shape in self._shape.items()
        ]
        columns = [
            f"{self._tidied(value, shape, field, 0)} AS c{i}"
            for i, (value, shape, field) in enumerate(
                zip(values, self._shape.values(), self.fields, strict=True)
            )
        ]
        parsed = (
            f"from_json(json, {_wanted({key: self._shape[key] for key in together})})"
            if together
            else "NULL"
        )
        return f"""
            SELECT {", ".join([*columns, kept])}
            FROM (SELECT *, {parsed} AS parsed FROM (SELECT {text} AS json, {kept} FROM {rows}))"""

    def _tidied(self, value: str, shape: Shape, field: Field, depth: int) -> str:
        """With its members under their names as columns, and its numbers as they were written."""
        if isinstance(shape, list):
            inner = self._tidied(f"_e{depth}", shape[0], field.element, depth + 1)
            items = value if inner == f"_e{depth}" else DUCKDB.each(value, f"_e{depth}", inner)
            return f"coalesce({items}, [])"
        if isinstance(shape, dict):
            plain = {key: f"{value}.{DUCKDB.name(key)}" for key in shape}
            members = {
                member.name: self._tidied(plain[key], shape[key], member, depth)
                for key, member in zip(shape, field.fields, strict=True)
            }
            return (
                value
                if members == plain
                else f"CASE WHEN {value} IS NOT NULL THEN {DUCKDB.struct(members.items())} END"
            )
        if shape == "JSON" and self._has_long_numbers:
            return json_numbers.unquoted(value)
        if shape in (TEXT, "STRING") and self._has_long_numbers:
            value = json_numbers.unmarked(value)
        return value if shape == "JSON" else self.without_null_words(DUCKDB, value)

    def direct(self) -> tuple[FileFormat, tuple[Field, ...]] | None:
        contents = self.contents
        plain = self._is_lines and contents.encoding == "utf-8" and contents.archive != "zip"
        if not plain or self.options.null_values or not json_shapes.has_plain_keys(self._shape):
            return None
        if list(self._shape) != [field.name for field in self.fields]:
            return None
        fields = tuple(
            field.with_scalars({TEXT: "STRING", QUOTED: "STRING"}) for field in self.fields
        )
        return FileFormat("jsonl", gzip=bool(contents.archive)), fields

    def in_place(self) -> FileFormat | None:
        is_plain = self._is_lines and self.contents.is_utf8 and self.contents.archive != "zip"
        is_named_alike = list(self._shape) == [field.name for field in self.fields]
        return (
            FileFormat("jsonl", gzip=bool(self.contents.archive))
            if is_plain and is_named_alike
            else None
        )

    def from_direct(self, dialect: Dialect, table: str) -> str:
        # The warehouse puts U+FFFD for bytes that do not decode.
        sound = f"STRPOS({dialect.to_json('_bqfeed_raw')}, '\ufffd') = 0"
        rows = (
            f"{table} AS _bqfeed_raw WHERE CASE WHEN {sound} THEN TRUE ELSE ERROR('doubtful"
            " text') END"
        )
        return super().from_direct(dialect, rows)


def _may_wrap(shape: Shape) -> bool:
    if isinstance(shape, dict):
        return any(map(_may_wrap, shape.values()))
    return shape == "JSON" or (isinstance(shape, list) and isinstance(shape[0], dict))


def _ends_an_array(path: Path) -> bool:
    """The engine takes an array that is cut short after a comma for a whole one."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        return file.read().rstrip().endswith(b"]")


def _pointer(key: str) -> str:
    return DUCKDB.text("/" + key.replace("~", "~0").replace("/", "~1"))


def _wanted(shape: Shape) -> str:
    def in_engine(shape: Shape) -> Shape:
        if isinstance(shape, dict):
            return {key: in_engine(member) for key, member in shape.items()}
        if isinstance(shape, list):
            return [in_engine(shape[0])]
        return DUCKDB.scalar_type(shape if shape in ("JSON", *json_numbers.EXACT) else "STRING")

    return DUCKDB.text(json.dumps(in_engine(shape)))
