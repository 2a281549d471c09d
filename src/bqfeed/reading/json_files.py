"""JSON Lines, and JSON arrays of objects."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa

from bqfeed.dialect import Dialect
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.ports import FileFormat
from bqfeed.reading import json_shapes, limits
from bqfeed.reading.contents import Contents
from bqfeed.reading.headers import column_names
from bqfeed.reading.json_shapes import Shape
from bqfeed.reading.source import EMPTY, LINE, QUOTED, TEXT, Source, path_list, views
from bqfeed.schema import Field, find
from bqfeed.spec.models import Load

# DuckDB would round a long fraction to a float, so it is put in quotes, behind this mark.
_MARK = "\ue000bqfeed"
_LONG = r"-?(?:[0-9]{8,}\.[0-9]+|[0-9]+\.[0-9]{8,})(?:[eE][+-]?[0-9]+)?|-?[0-9.]+[eE][+-]?[0-9]{3,}"
_HAS_LONG = f"regexp_matches(json, {DUCKDB.text(rf'[:,[][[:space:]]*(?:{_LONG})')})"
_BETWEEN_RECORDS = re.compile(r"\s*,?\s*")
_QUICK_RECORD_BYTES = 1 << 20


class JsonSource(Source):
    def __init__(
        self, contents: Contents, options: Load, known: tuple[Field, ...], engine: Engine
    ) -> None:
        super().__init__(contents, options)
        self._known = known
        self._is_lines = self._starts_with_whole_line()
        self._is_partly_seen = contents.is_large and self._is_lines
        self._settle(engine)

    def examine(self, engine: Engine) -> None:
        if self._is_partly_seen:
            self._is_partly_seen = False
            self._settle(engine)

    def _starts_with_whole_line(self) -> bool:
        start = self.contents.head.decode(self.contents.encoding, "ignore").lstrip()
        first, ending, _ = start.replace("\r", "\n").partition("\n")
        if start.startswith("["):
            return False
        return (
            not ending or first.rstrip().endswith("}") or self.contents.name.lower().endswith("l")
        )

    def records(self) -> Iterator[tuple[int, str]]:
        """Each record's text, with the line that it starts on."""
        if not self._is_lines:
            return self._split_document()
        return ((n, text) for n, text in enumerate(self.contents.lines(), 1) if not text.isspace())

    def _split_document(self) -> Iterator[tuple[int, str]]:
        decoder, line = json.JSONDecoder(parse_int=str, parse_float=str), 1
        text, at, is_open, has_ended = "", 0, None, False
        try:
            with self.contents.text() as stream:
                while True:
                    start = _BETWEEN_RECORDS.match(text, at).end()  # type: ignore[union-attr]
                    line, at = line + text.count("\n", at, start), start
                    if is_open is None and at < len(text):
                        is_open = text[at] == "["
                        at += is_open
                    elif is_open and text.startswith("]", at):
                        is_open, at = False, at + 1
                    elif at == len(text) and has_ended and not is_open:
                        return
                    else:
                        try:
                            end = decoder.raw_decode(text, at)[1]
                        except json.JSONDecodeError as error:
                            if has_ended or len(text) - at > limits.RECORD_CHARACTERS:
                                raise self._invalid(
                                    error, line + text.count("\n", at, error.pos)
                                ) from None
                            more = stream.read(max(1 << 18, len(text) - at))
                            text, at, has_ended = text[at:] + more, 0, not more
                        else:
                            yield line, text[at:end]
                            line, at = line + text.count("\n", at, end), end
        except UnicodeError as error:
            raise self.contents.undecodable(error, line - 1 + text.count("\n", at)) from error
        except RecursionError:
            raise json_shapes.too_deep(self) from None

    def _invalid(self, error: json.JSONDecodeError, line: int) -> Exception:
        hint = f"It may be cut short. A record may have {limits.RECORD_CHARACTERS:,} characters."
        return self.error(f"This is not valid JSON: {error.msg}.", hint, line)

    def _chunks(self) -> Iterator[pa.Table]:
        lines: list[int] = []
        texts: list[str] = []
        size = 0
        for record in chain(self.records(), [None]):
            if record and not self.skips(*record):
                lines.append(record[0])
                texts.append(record[1])
                size += len(record[1]) + 60
                self._has_long_records |= len(record[1]) > _QUICK_RECORD_BYTES // 4
            if record is None or size > limits.CHUNK_CHARACTERS:
                yield pa.table(
                    {"json": pa.array(texts, pa.string()), LINE: pa.array(lines, pa.int64())}
                )
                lines, texts, size = [], [], 0

    def _settle(self, engine: Engine) -> None:
        shape: Shape = {}
        self._has_long_records = self._has_long_numbers = False
        for view in views(engine, self._chunks()):
            self._reject_invalid(engine, view)
            rejected = ", ".join(map(str, [0, *self.rejected]))
            rows = f"(FROM {view} WHERE {LINE} NOT IN ({rejected}))"
            shape = json_shapes.merge(shape, json_shapes.of_rows(engine, rows, self))
            json_shapes.check_size(shape, self)
            self._has_long_numbers |= bool(engine.execute(f"FROM {rows} WHERE {_HAS_LONG} LIMIT 1"))
            if self._is_partly_seen:
                break
        assert isinstance(shape, dict)
        names = self.names_of(list(shape))
        self._shape = {
            key: json_shapes.fitted(member, find(self._known, name))
            for (key, member), name in zip(shape.items(), names, strict=True)
        }
        self.fields = tuple(map(json_shapes.field_of, names, self._shape.values()))
        if self._is_partly_seen:
            self.fields = tuple(field.with_scalars({EMPTY: TEXT}) for field in self.fields)
        is_plain = self._is_lines and not self.rejected and not self._has_long_records
        if is_plain and self.contents.encoding == "utf-8" and self.on_disk():
            self.layout = (json.dumps(self._shape), self._has_long_numbers)

    def names_of(self, keys: list[str]) -> list[str]:
        return column_names(keys, self.options.rename)

    def _reject_invalid(self, engine: Engine, view: str) -> None:
        faulty = engine.execute(f"""
            SELECT * FROM (
                SELECT {LINE}, json, CASE
                    WHEN keys IS NULL THEN 'This is not valid JSON'
                    WHEN NOT starts_with(ltrim(json, ' \t'), '{{') THEN 'This is not a JSON object'
                    WHEN list_unique(keys) < len(keys) THEN 'The object has a key twice'
                END AS fault
                FROM (SELECT *, TRY(json_keys(json)) AS keys FROM {view}))
            WHERE fault IS NOT NULL ORDER BY {LINE} LIMIT {self.options.max_bad_records + 1}""")
        for line, text, fault in faulty:
            hint = "Each record is one whole object. The file may have been cut short."
            self.reject(line, self.error(f"{fault}: {text[:80].strip()}", hint, line), text)

    def careful(self, engine: Engine) -> Iterator[str]:
        return (self._columns(view, LINE) for view in views(engine, self._chunks()))

    def quick(self, paths: Sequence[Path], strict: Collection[int]) -> str:
        scan = f"""read_ndjson_objects({path_list(paths)}, compression = 'uncompressed',
            hive_partitioning = false, maximum_object_size = {_QUICK_RECORD_BYTES})"""
        return self._columns(scan, "file_index")

    def _columns(self, rows: str, kept: str) -> str:
        text = "CAST(json AS VARCHAR)"
        if self._has_long_numbers:
            # Strings are matched too, so that no number inside one is; their empty marks go.
            marked = DUCKDB.substitute(
                text, rf'("(?:[^"\\]|\\.)*")|({_LONG})|([0-9.]+)', "\\1\\3\x01\\2\x02"
            )
            quoted = marked
            for mark, meaning in (("\x01\x02", ""), ("\x01", f'"{_MARK}'), ("\x02", '"')):
                quoted = f"replace({quoted}, '{mark}', '{meaning}')"
            text = f"CASE WHEN {_HAS_LONG} THEN {quoted} ELSE {text} END"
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
            return DUCKDB.cast(DUCKDB.substitute(value, f'"{_MARK}([^"]*)"', r"\1"), "JSON")
        if shape in (TEXT, "STRING") and self._has_long_numbers:
            value = f"replace({value}, '{_MARK}', '')"
        return value if shape == "JSON" else self.without_null_words(DUCKDB, value)

    def direct(self) -> tuple[FileFormat, tuple[Field, ...]] | None:
        contents = self.contents
        plain = self._is_partly_seen and contents.encoding == "utf-8" and contents.archive != "zip"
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


def _pointer(key: str) -> str:
    return DUCKDB.text("/" + key.replace("~", "~0").replace("/", "~1"))


def _wanted(shape: Shape) -> str:
    def as_text(shape: Shape) -> Shape:
        if isinstance(shape, dict):
            return {key: as_text(member) for key, member in shape.items()}
        return (
            [as_text(shape[0])]
            if isinstance(shape, list)
            else "JSON"
            if shape == "JSON"
            else "VARCHAR"
        )

    return DUCKDB.text(json.dumps(as_text(shape)))
