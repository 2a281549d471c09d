"""BigQuery's types as DuckDB holds them, and back."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from bqfeed.errors import Error
from bqfeed.schema import Field

if TYPE_CHECKING:
    from duckdb.sqltypes import DuckDBPyType

DUCKDB_TYPES = {
    "STRING": "VARCHAR",
    "INT64": "BIGINT",
    "FLOAT64": "DOUBLE",
    "NUMERIC": "DECIMAL(38,9)",
    "BIGNUMERIC": "BIGNUM",
    "BOOL": "BOOLEAN",
    "DATE": "DATE",
    "TIME": "TIME",
    "DATETIME": "TIMESTAMP",
    "TIMESTAMP": "TIMESTAMPTZ",
    "BYTES": "BLOB",
    "JSON": "JSON",
    "GEOGRAPHY": "GEOMETRY",
}
_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_BY_TYPE_ID = {
    **{prefix + name: "INT64" for name in _INTEGERS for prefix in ("", "u")},
    **dict.fromkeys(("varchar", "enum", "uuid"), "STRING"),
    **dict.fromkeys(("float", "double"), "FLOAT64"),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), "DATETIME"),
    "timestamp with time zone": "TIMESTAMP",
    "decimal": "NUMERIC",
    "bignum": "BIGNUMERIC",
    "geometry": "GEOGRAPHY",
    "boolean": "BOOL",
    "date": "DATE",
    "time": "TIME",
    "blob": "BYTES",
    "interval": "INTERVAL",
    "null": "INT64",
}


def duckdb_type(type: str) -> str:
    if type not in DUCKDB_TYPES:
        raise Error(
            f"The type {type} cannot be held outside BigQuery.",
            hint="Give the column the type STRING, which keeps every value as it is written.",
        )
    return DUCKDB_TYPES[type]


def field_of(name: str, type: DuckDBPyType) -> Field:
    if type.id == "list":
        element = field_of(name, cast("DuckDBPyType", type.children[0][1]))
        if element.repeated:
            raise Error(f'Column "{name}" is an array of arrays, which BigQuery does not have.')
        return Field(name, element.type, repeated=True, fields=element.fields)
    if type.id == "struct":
        members = (field_of(key, cast("DuckDBPyType", member)) for key, member in type.children)
        return Field(name, "STRUCT", fields=tuple(members))
    if str(type) == "JSON":
        return Field(name, "JSON")
    if type.id not in _BY_TYPE_ID:
        raise Error(f'Column "{name}" has the type {type}, which BigQuery does not have.')
    return Field(name, _BY_TYPE_ID[type.id])
