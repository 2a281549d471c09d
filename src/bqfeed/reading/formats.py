"""Tells what a file is, and opens it as that."""

import re

from bqfeed.embedded.engine import Engine
from bqfeed.reading.contents import Contents
from bqfeed.reading.csv_files import CsvSource
from bqfeed.reading.source import Source
from bqfeed.remedies import adding
from bqfeed.schema import Field
from bqfeed.spec.models import Load

_SIGNATURES = {
    b"PAR1": "parquet",
    b"Obj\x01": "avro",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}
_UNREAD = {
    b"SQLite format 3": "an SQLite database",
    b"ORC\n": "an ORC file",
    b"ARROW1": "an Arrow file",
    b"%PDF": "a PDF",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"7z\xbc\xaf": "a 7z archive",
}
_HTML = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|!--"
    r"|(html|head|body|title|h1|div|p|table|script|meta)[\s>])",
    re.I,
)
_XML = re.compile(r"\s*<(\?xml|!doctype|error>|([\w:]+)[^<>,;\t]*>\s*<)", re.I)
_READ = "bqfeed reads CSV, JSON, Parquet, Avro, xlsx, xls and ods, plain or in gzip or zip."


class Opener:
    """Opens the files of one batch. `known` holds the columns that they are expected to have."""

    def __init__(self, options: Load, known: tuple[Field, ...], engine: Engine) -> None:
        self._options = options
        self._known = known
        self._engine = engine
        self._earlier: dict[str, list[Source]] = {}

    def open(self, contents: Contents) -> Source:
        format = _format_of(contents, self._options)
        earlier = self._earlier.get(format, [])
        for source in earlier:
            if twin := source.twin(contents):
                return twin
        source = self._open_as(format, contents)
        self._earlier[format] = [source, *earlier[:20]]
        return source

    def _open_as(self, format: str, contents: Contents) -> Source:
        options, known = self._options, self._known
        if options.envelope:
            from bqfeed.reading.envelopes import EnvelopeSource

            if format not in ("json", "avro"):
                raise contents.error(
                    f"{options.envelope} changes come as JSON or Avro, and this is {format}."
                )
            return EnvelopeSource(contents, options, known, self._engine, format)
        if format == "json":
            from bqfeed.reading.json_files import JsonSource
            from bqfeed.reading.json_lists import ListsSource, has_lists

            if has_lists(contents, options):
                return ListsSource(contents, options, known)
            self._engine.allow_json_scans()
            return JsonSource(contents, options, known, self._engine)
        if format in ("parquet", "avro"):
            self._engine.prepare_for_arrow()
        if format == "parquet":
            from bqfeed.reading.parquet_files import ParquetSource

            return ParquetSource(contents, options, known)
        if format == "avro":
            from bqfeed.reading.avro_files import AvroSource

            return AvroSource(contents, options, known)
        if format == "workbook":
            from bqfeed.reading.sheets.source import WorkbookSource

            return WorkbookSource(contents, options, known)
        return CsvSource(contents, options, known)


def _format_of(contents: Contents, options: Load) -> str:
    for signature, format in _SIGNATURES.items():
        if contents.head.startswith(signature) and (
            format != "parquet" or contents.head[4:5] < b" "
        ):
            return format
    for signature, what in _UNREAD.items():
        if contents.head.startswith(signature):
            raise contents.error(f"The file is {what}.", _READ)
    start = contents.head[:1024].decode(contents.encoding, "ignore")
    named = options.format or contents.name.lower().rpartition(".")[2]
    if named == "xls" and start.lstrip().startswith("<"):
        hint = "Open it in a spreadsheet program and save it as .xlsx."
        raise contents.error("The file is HTML or XML under a workbook's name.", hint)
    if _HTML.match(start):
        hint = "It may be an error or sign-in page that was saved in place of the data."
        raise contents.error("The file is an HTML page, not data.", hint)
    if _XML.match(start):
        is_error = re.search(r"<(\w+:)?(error|fault)\b", start[:200], re.I)
        raise contents.error(f"The file is {'an error message in ' * bool(is_error)}XML.", _READ)
    if named in ("parquet", "avro", "xlsx", "ods"):
        state = (
            "is empty" if not contents.head else f"is not {named}: it starts with {start[:40]!r}"
        )
        raise contents.error(f"The file {state}.", "Have it delivered again.")
    if named in ("json", "jsonl", "ndjson") or options.records:
        return "json"
    if not options.format and re.match(r'\s*((\[\s*)?\{|\[\s*\[)\s*"', start):
        if named in ("csv", "tsv"):
            advice = "It may be an error message.", adding("If it is the data", format="json")
            shown = start[: 1 if options.withholds else 80].strip()
            raise contents.error(
                f"The file holds JSON, not {named.upper()}: {shown}",
                advice,
            )
        return "json"
    return "csv"
