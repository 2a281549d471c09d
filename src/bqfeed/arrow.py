"""BigQuery's types as Arrow holds them."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from bqfeed.schema import Field

_TYPES = {
    "INT64": pa.int64(),
    "FLOAT64": pa.float64(),
    "NUMERIC": pa.decimal128(38, 9),
    "BIGNUMERIC": pa.decimal256(76, 38),
    "BOOL": pa.bool_(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
    "BYTES": pa.binary(),
}


def arrow_type(field: Field) -> pa.DataType:
    """Types that Arrow lacks, JSON among them, are text."""
    element = (
        pa.struct(arrow_schema(field.fields))
        if field.fields
        else _TYPES.get(field.type, pa.string())
    )
    return pa.list_(element) if field.repeated else element


def arrow_schema(fields: Iterable[Field]) -> pa.Schema:
    return pa.schema((field.name, arrow_type(field)) for field in fields)


def arrow_table(rows: Sequence[Sequence[object]], fields: Sequence[Field]) -> pa.Table:
    columns = [[row[at] for row in rows] for at in range(len(fields))]
    return pa.table(columns, schema=arrow_schema(fields))
