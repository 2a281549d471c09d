"""Google's reference implementation of GoogleSQL, as the judge of what SQL means.

It is WebAssembly, and compiling it takes half a minute, so the compiled module is kept on disk.
"""

import datetime as dt
import functools
import os
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import wasmtime
from filelock import FileLock
from googlesql.reference import encode
from zetasql.core import wasm_client
from zetasql.core.exceptions import ServerError
from zetasql.wasi import get_wasm_path
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.proto import options_pb2
from zetasql.wasi._pb2.zetasql.public import options_pb2 as enums
from zetasql.wasi._pb2.zetasql.public import type_pb2

EPOCH = dt.datetime(1970, 1, 1)
# Where BigQuery's dialect differs from the engine's released features.
NOT_IN_BIGQUERY = (
    "ARRAY_EQUALITY",
    "ARRAY_ORDERING",
    "IMPLICIT_COERCION_STRING_LITERAL_TO_BYTES",
    "JSON_TYPE_COMPARISON",
    "TIMESTAMP_NANOS",
    "TIMESTAMP_PICOS",
)
ALSO_IN_BIGQUERY = ("ALTER_COLUMN_SET_DATA_TYPE", "LIKE_ANY_SOME_ALL_ARRAY")


class Rejected(Exception):
    """The reference engine found fault with the SQL."""


def parse(script):
    """Check the syntax of a statement or a script."""
    request = service.ParseRequest(sql_statement=script, allow_script=True, options=_language())
    _call("Parse", request, service.ParseResponse)


def analyze(statement, tables=None, parameters=None):
    """Check one statement's names and types, and return its tree.

    `tables` maps names such as "shop.orders" to Fields, and `parameters` maps names to a Field.
    """
    request = service.AnalyzeRequest(sql_statement=statement)
    _prepare(request, tables or {})
    for name, field in (parameters or {}).items():
        _set_type(request.options.query_parameters.add(name=name).type, field)
    request.options.prune_unused_columns = True
    return _call("Analyze", request, service.AnalyzeResponse)


def evaluate(query):
    """The rows of a query that reads no table, with values as `encode` writes them."""
    request = service.EvaluateQueryRequest(sql=query)
    _prepare(request, {})
    response = _call("EvaluateQuery", request, service.EvaluateQueryResponse)
    types = [column.type for column in response.prepared.columns]
    return [list(map(_decode, row.cell, types)) for row in response.content.table_data.row]


def _compiled(engine, path):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bqfeed-tests"
    cache.mkdir(parents=True, exist_ok=True)
    file = cache / f"zetasql-{version('zetasql')}-wasmtime-{version('wasmtime')}.bin"
    with FileLock(f"{file}.lock"):
        if not file.exists():
            partial = file.with_suffix(".partial")
            partial.write_bytes(wasmtime.Module.from_file(engine, path).serialize())
            partial.replace(file)
    return wasmtime.Module.deserialize_file(engine, str(file))


@functools.cache
def _client():
    with mock.patch.object(wasm_client, "Module", mock.Mock(from_file=_compiled)):
        return wasm_client.WasmClient(str(get_wasm_path()))


def _call(method, request, response_type):
    try:
        return _client().call_grpc_func(f"ZetaSqlLocalService_{method}", request, response_type)
    except ServerError as error:
        raise Rejected(str(error)) from None
    except (wasmtime.Trap, wasmtime.WasmtimeError):
        _client.cache_clear()  # its memory can no longer be trusted
        raise


@functools.cache
def _language():
    request = service.LanguageOptionsRequest(maximum_features=True)
    options = _call("GetLanguageOptions", request, options_pb2.LanguageOptionsProto)
    absent, present = (
        {enums.LanguageFeature.Value(f"FEATURE_{name}") for name in names}
        for names in (NOT_IN_BIGQUERY, ALSO_IN_BIGQUERY)
    )
    features = sorted(set(options.enabled_language_features) - absent | present)
    return options_pb2.LanguageOptionsProto(
        product_mode=enums.PRODUCT_EXTERNAL,
        enabled_language_features=features,
        reserved_keywords=["QUALIFY"],
    )


def _prepare(request, tables):
    request.options.language_options.CopyFrom(_language())
    request.options.default_timezone = "UTC"
    request.simple_catalog.builtin_function_options.language_options.CopyFrom(_language())
    for name, fields in tables.items():
        catalog = request.simple_catalog
        *path, last = str(name).split(".")
        for part in path:
            known = next((child for child in catalog.catalog if child.name == part), None)
            catalog = known or catalog.catalog.add(name=part)
        table = catalog.table.add(name=last)
        for field in fields:
            _set_type(table.column.add(name=field.name, is_writable_column=True).type, field)


def _set_type(type, field):
    if field.repeated:
        type.type_kind = type_pb2.TYPE_ARRAY
        type = type.array_type.element_type
    type.type_kind = type_pb2.TypeKind.Value(f"TYPE_{field.type.replace('FLOAT64', 'DOUBLE')}")
    for member in field.fields:
        _set_type(type.struct_type.field.add(field_name=member.name).field_type, member)


def _clock(packed):
    return dt.time(packed >> 12 & 31, packed >> 6 & 63, packed & 63)


def _decode(cell, type):
    kind = cell.WhichOneof("value")
    value = getattr(cell, kind) if kind else None
    match kind:
        case "array_value":
            return [_decode(item, type.array_type.element_type) for item in value.element]
        case "struct_value":
            types = [member.field_type for member in type.struct_type.field]
            return {"struct": list(map(_decode, value.field, types))}
        case "json_value":
            return {"json": value}
        case "numeric_value" | "bignumeric_value":
            scale = 9 if kind == "numeric_value" else 38
            value = Decimal(f"{int.from_bytes(value, 'little', signed=True)}e-{scale}")
        case "date_value":
            value = EPOCH.date() + dt.timedelta(value)
        case "timestamp_value":
            value = value.ToDatetime(dt.UTC)
        case "time_value":
            value = _clock(value >> 30).replace(microsecond=(value & (1 << 30) - 1) // 1000)
        case "datetime_value":
            bits = value.bit_field_datetime_seconds
            day = dt.date(bits >> 26, bits >> 22 & 15, bits >> 17 & 31)
            value = dt.datetime.combine(day, _clock(bits)).replace(microsecond=value.nanos // 1000)
        case "interval_value" | "range_value":
            return {"other": kind}
    return encode(value)
