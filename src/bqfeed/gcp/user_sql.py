"""The little that is done to a user's SQL before BigQuery gets it. All else stays as written."""

import datetime as dt
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from google.cloud import bigquery

from bqfeed.dialect import Dialect
from bqfeed.errors import Error
from bqfeed.ports import Parameters
from bqfeed.sqltext.references import references
from bqfeed.sqltext.words import Word, parameters_in, words_of

# bool is an int, and a datetime is a date, so their order counts.
_TYPES = (
    (bool, "BOOL"),
    (int, "INT64"),
    (float, "FLOAT64"),
    (Decimal, "NUMERIC"),
    (str, "STRING"),
    (bytes, "BYTES"),
    (dt.datetime, "DATETIME"),
    (dt.date, "DATE"),
    (dt.time, "TIME"),
)
_DIALECT = Dialect()


def _rewritten(sql: str, changes: list[tuple[Word, str]]) -> str:
    for word, text in reversed(changes):
        sql = sql[: word.start] + text + sql[word.end :]
    return sql


def with_datasets(sql: str, datasets: Mapping[str, str]) -> str:
    """With the environment's names for the datasets of its tables and functions."""
    changes = []
    for word in references(sql).places if datasets else ():
        # A * outside the quotes is a word of its own, which stays where it is.
        dataset, _, rest = sql[word.start : word.end].replace("`", "").partition(".")
        is_own_name = "." not in rest or rest.upper().startswith("INFORMATION_SCHEMA.")
        if not (dataset in datasets and rest and is_own_name):
            continue
        if rest.endswith("*"):  # it may end a name only inside its quotes
            changes.append((word, f"`{datasets[dataset]}.{rest}`"))
        else:
            prefix = ".".join(map(_DIALECT.name, datasets[dataset].rsplit(".", 1)))
            is_quoted = "." not in rest and "`" in word.keyword
            changes.append((word, f"{prefix}.{_DIALECT.name(rest) if is_quoted else rest}"))
    return _rewritten(sql, changes)


def _type_of(value: object) -> str:
    if isinstance(value, dt.datetime) and value.tzinfo:
        return "TIMESTAMP"
    if value is None:
        return "INT64"
    if type := next((type for cls, type in _TYPES if isinstance(value, cls)), None):
        return type
    raise Error(f"A {value.__class__.__name__} cannot be a query's parameter.")


def bound(sql: str, parameters: Parameters) -> list[Any]:
    """Those that the SQL uses."""
    used, listed = parameters_in(sql), list[Any]()
    for name, value in parameters.items():
        if name.lower() in used and isinstance(value, list | tuple):
            item = next((item for item in value if item is not None), None)
            listed.append(bigquery.ArrayQueryParameter(name, _type_of(item), list(value)))
        elif name.lower() in used:
            listed.append(bigquery.ScalarQueryParameter(name, _type_of(value), value))  # type: ignore[arg-type]
    return listed


def with_literals(sql: str, parameters: Parameters) -> str:
    """For an expression that will stand inside a statement of bqfeed's own."""
    values = {f"@{name.lower()}": value for name, value in parameters.items()}
    used = [word for word in words_of(sql) if word.text.lower() in values]
    literals = [
        _DIALECT.cast(_DIALECT.text(str(value := values[word.text.lower()])), _type_of(value))
        for word in used
    ]
    return _rewritten(sql, list(zip(used, literals, strict=True)))
