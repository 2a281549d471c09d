"""Staged rows as private files, ready to be published."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from typing import IO

from msgspec.structs import replace

from bqfeed.errors import Error
from bqfeed.exporting.encodings import Encoding
from bqfeed.ports import Blob, FileFormat, Rows, Staged, Store, Warehouse, draft_path
from bqfeed.spec.models import Export


def in_order(staged: Staged, columns: str) -> str:
    """A query for these expressions over the rows, in their order."""
    if not staged.sort_keys:
        return f"SELECT {columns} FROM {staged.sql}"
    # Under names of their own, since `columns` may give a key's name to its text.
    keys = ", ".join(
        f"{key} AS _bqfeed_key_{number}" for number, (key, _) in enumerate(staged.sort_keys)
    )
    order = ", ".join(
        f"_bqfeed_key_{number} {way}" for number, (_, way) in enumerate(staged.sort_keys)
    )
    return f"SELECT {columns} FROM (SELECT *, {keys} FROM {staged.sql}) ORDER BY {order}"


def read_in_order(staged: Staged, warehouse: Warehouse) -> Rows:
    if staged.at_hand is not None:
        return Rows(staged.fields, iter(staged.at_hand.to_batches()))
    return warehouse.read(in_order(staged, warehouse.dialect.names(f.name for f in staged.fields)))


@contextmanager
def removed_on_failure(paths: list[str], store: Store) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(Error, OSError):  # old drafts are cleared away later
            for path in paths:
                store.delete(path)
        raise


def write_drafts(
    staged: Staged,
    format: FileFormat,
    options: Export,
    store: Store,
    warehouse: Warehouse,
    *,
    is_sharded: bool,
) -> tuple[list[Blob], int]:
    """At least one file, each whole in itself; and how many rows they hold."""
    nested = [field.name for field in staged.fields if field.repeated or field.fields]
    if nested and format.name in ("csv", "xlsx"):
        hint = "Select their members, wrap them in TO_JSON_STRING, or export to .jsonl or .parquet."
        raise Error(
            f"A {format.name} file cannot hold the arrays or structs in: {', '.join(nested)}.",
            hint=hint,
        )
    if format.name == "xlsx":
        from bqfeed.exporting.workbooks import write_workbook

        rows = read_in_order(staged, warehouse)
        blob, count = write_workbook(rows, options.header, store, draft_path())
        return [blob], count
    format = replace(format, skip=int(options.header and format.name == "csv"))
    encoding = Encoding(options.encoding, options.bom)
    if not (most := options.max_file_size) and encoding.is_plain:
        return warehouse.unload(staged, format, is_sharded=is_sharded)
    # No engine holds its shards to a size or writes other encodings, so they come from one file.
    (whole,), count = warehouse.unload(staged, replace(format, gzip=False), is_sharded=False)
    paths, drafts = list[str](), []
    try:
        with removed_on_failure(paths, store), store.open(whole) as file:
            if format.name == "parquet":
                from bqfeed.exporting.parquet import cut_parquet

                shards = cut_parquet(file, most or sys.maxsize)
            else:
                shards = _cut_text(file, most or sys.maxsize, format, encoding)
            for shard in shards:
                paths.append(draft_path())  # first, since Ctrl-C can come as `put` returns
                drafts.append(store.put(paths[-1], gzipped(shard) if format.gzip else shard))
    finally:
        store.delete(whole.path)
    return drafts, count


def _records(file: IO[bytes], has_quotes: bool) -> Iterator[bytes]:
    lines, is_inside = [], False
    for line in file:
        lines.append(line)
        is_inside ^= has_quotes and line.count(b'"') % 2 == 1
        if not is_inside:
            yield b"".join(lines)
            lines.clear()


def _cut_text(
    file: IO[bytes], most: int, format: FileFormat, encoding: Encoding
) -> Iterator[Iterable[bytes]]:
    records = encoding.recoded(_records(file, has_quotes=format.name == "csv"))
    header = encoding.mark + (next(records) if format.skip else b"")
    number, size = 0, len(header)

    def shard_of(record: bytes) -> int:
        nonlocal number, size
        if size + len(record) > most and size > len(header):
            number, size = number + 1, len(header)
        size += len(record)
        return number

    yield from (chain([header], rows) for _, rows in groupby(records, shard_of))
    if size == len(header):
        yield [header]


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=31)
    yield from filter(None, map(compressor.compress, chunks))
    yield compressor.flush()
