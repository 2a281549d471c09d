"""A query's rows, written to one file by the embedded engine."""

from collections.abc import Sequence
from pathlib import Path

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.ports import FileFormat
from bqfeed.schema import Field, carried
from bqfeed.spelling import spelled


def copy_to(
    engine: Engine, rows: str, fields: Sequence[Field], format: FileFormat, path: Path
) -> int:
    """`rows` stands after FROM. Returns how many there were."""
    values = spelled(DUCKDB, fields, format.name)
    columns = ", ".join(
        f"{value} AS {DUCKDB.name(f.name)}" for value, f in zip(values, fields, strict=True)
    )
    if format.name == "parquet":
        columns = DUCKDB.reshaped(fields, map(carried, fields))
    compression = f"COMPRESSION '{'gzip' if format.gzip else 'uncompressed'}'"
    options = {
        "csv": (
            rf"FORMAT csv, HEADER {bool(format.skip)}, DELIMITER {DUCKDB.text(format.delimiter)},"
            rf" NEW_LINE '\n', {compression}"
        ),
        "jsonl": f"FORMAT json, {compression}",
        "parquet": "FORMAT parquet",
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        ((count,),) = engine.execute(
            f"COPY (SELECT {columns} FROM {rows}) TO {DUCKDB.text(str(path))}"
            f" ({options[format.name]})"
        )
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return int(count)
