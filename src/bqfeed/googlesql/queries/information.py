"""INFORMATION_SCHEMA: a dataset's tables and columns, as rows."""

import datetime as dt
from collections.abc import Iterator, Sequence

from bqfeed.embedded.catalog import Catalog, Listed
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.queries.scope import Column, Relation, Scope
from bqfeed.googlesql.types import INT64, STRING, TIMESTAMP, type_of
from bqfeed.googlesql.values import Value, constant
from bqfeed.schema import TableName

_NAMES = dict.fromkeys(("table_catalog", "table_schema", "table_name"), STRING)
_TABLES = {
    **_NAMES,
    **dict.fromkeys(("table_type", "is_insertable_into", "is_typed"), STRING),
    "creation_time": TIMESTAMP,
}
_COLUMNS = {
    **_NAMES,
    "column_name": STRING,
    "ordinal_position": INT64,
    **dict.fromkeys(("is_nullable", "data_type", "is_partitioning_column"), STRING),
    "clustering_ordinal_position": INT64,
}
_YES_OR_NO = {True: "YES", False: "NO"}


def read_information(names: Sequence[str], scope: Scope) -> Relation:
    """`names` is a path such as shop.INFORMATION_SCHEMA.TABLES."""
    session = scope.compiler.session
    *place, schema, view = names
    dataset, project = place[-1] if place else session.dataset, "".join(place[-2:-1]) or "local"
    known = schema.upper() == "INFORMATION_SCHEMA" and view in ("TABLES", "COLUMNS")
    if not known or dataset.startswith("region-"):
        raise refusal(".".join(names))
    if dataset != session.dataset and not session.catalog.has_dataset(dataset):
        raise Problem(f'There is no dataset "{dataset}".')
    types, describe = (_TABLES, _table) if view == "TABLES" else (_COLUMNS, _columns)
    rows = [
        (project, dataset, entry.name.table, *facts)
        for entry in session.catalog.matching(TableName(dataset, ""))
        for facts in describe(entry, session.catalog)
    ]
    columns = [Column(name, Value(scope.compiler.new_name(), t)) for name, t in types.items()]
    listed = ", ".join(
        f"({', '.join(constant(v, t).sql for v, t in zip(row, types.values(), strict=True))})"
        for row in rows or [(None,) * len(types)]
    )
    aliases = ", ".join(column.value.sql for column in columns)
    source = f"(SELECT * FROM (VALUES {listed}) AS _information({aliases}) WHERE {bool(rows)})"
    return Relation(source, columns)


def _table(entry: Listed, _: Catalog) -> Iterator[tuple[object, ...]]:
    kind = "EXTERNAL" if entry.facts.external else entry.kind.replace("TABLE", "BASE TABLE")
    created = dt.datetime.fromtimestamp(entry.facts.created / 1e6, dt.UTC)
    yield kind, _YES_OR_NO[kind == "BASE TABLE"], "NO", created


def _columns(entry: Listed, catalog: Catalog) -> Iterator[tuple[object, ...]]:
    table, partitioning = catalog.table(entry.name), entry.facts.partitioning
    clustering = {name.lower(): at for at, name in enumerate(entry.facts.clustering, 1)}
    for position, field in enumerate(table.fields if table else (), 1):
        name = field.name.lower()
        yield (
            field.name,
            position,
            _YES_OR_NO[not (field.required or field.repeated)],
            str(type_of(field)),
            _YES_OR_NO[partitioning is not None and partitioning.column.lower() == name],
            clustering.get(name),
        )
