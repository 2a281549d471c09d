"""One BigQuery script that commits rows and records together, behind a fence.

Two transactions that only insert both commit in BigQuery. So each first updates a one-row table,
from the count that its worker saw: of any rivals, at most one gets through.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow as pa
from google.cloud import bigquery
from msgspec.structs import replace

from bqfeed.arrow import arrow_schema
from bqfeed.dialect import Dialect
from bqfeed.errors import Conflict, Error
from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.staging import Staging
from bqfeed.gcp.store import BucketStore
from bqfeed.gcp.tables import Tables, api_fields, external_config
from bqfeed.ports import Cell, FileFormat, Staged
from bqfeed.schema import Field, Table, TableName, find

# A request may be 10 MB, and escapes swell the text.
_MOST_PARAMETER_BYTES = 4_000_000
_IN_PLACE = {"INT64": ("NUMERIC", "BIGNUMERIC", "FLOAT64"), "NUMERIC": ("BIGNUMERIC", "FLOAT64")}
_DIALECT = Dialect()


class BigQueryTransaction:
    def __init__(
        self,
        jobs: Jobs,
        tables: Tables,
        staging: Staging,
        store: BucketStore,
        fence: TableName | None,
        seen: int,
    ) -> None:
        self._jobs, self._tables, self._staging, self._store = jobs, tables, staging, store
        self._fence, self.commits = fence, seen
        self._statements: list[str] = []
        self._parameters: list[Any] = []

    def create(self, table: Table) -> Table:
        return self._tables.create(table)

    def create_external(self, table: Table, paths: Sequence[str], format: FileFormat) -> Table:
        config = external_config([self._store.address(path) for path in paths], format)
        if (resource := self._tables.resource(table.name)) is None:
            return self._tables.create(table, config)
        resource.external_data_configuration = bigquery.ExternalConfig.from_api_repr(config)
        resource.schema = api_fields(table.fields)
        return self._tables.update(table.name, resource, "external_data_configuration", "schema")

    def alter(self, table: Table, fields: Sequence[Field], *, emptied: Sequence[str] = ()) -> Table:
        changed = [old for old in table.fields if not _only_grows(old, find(fields, old.name))]
        if changed:
            self._retype(table, changed, fields, emptied)
        resource = self._tables.resource(table.name)
        if resource is None:
            raise Conflict(f"{table.name} was dropped while it was being written.")
        stored = resource.to_api_repr().get("schema", {}).get("fields", [])
        current = [Field.from_api(entry) for entry in stored]
        if not all(_only_grows(old, find(fields, old.name)) for old in current):
            raise Conflict(f"The columns of {table.name} changed while it was being written.")
        # A patch keeps the order of the columns, and adds new ones at the end.
        in_order = [new for old in current if (new := find(fields, old.name))]
        resource.schema = api_fields(
            [*in_order, *(f for f in fields if not find(current, f.name))], stored
        )
        patched = self._tables.update(table.name, resource, "schema")
        # Rows must never be written to a struct that did not take its new members.
        if short := [
            old for old in patched.fields if not any(_is_same(old, new) for new in fields)
        ]:
            self._retype(patched, short, fields, ())
        return replace(patched, fields=tuple(fields))

    def _retype(
        self, table: Table, changed: list[Field], fields: Sequence[Field], emptied: Sequence[str]
    ) -> None:
        """DDL cannot be in a transaction. The fence moves before and after it, so none spans it."""
        name, statements = _DIALECT.table(table.name), []
        alter, every_row = f"ALTER TABLE {name}", _DIALECT.any_row(table, "__t")
        for number, old in enumerate(changed):
            column, new = _DIALECT.name(old.name), find(fields, old.name)
            if new is None or new.name in emptied:
                statements.append(f"{alter} DROP COLUMN {column}")
                statements += [f"{alter} ADD COLUMN {column} {_DIALECT.type(new)}"] if new else []
            elif not old.repeated and new.type in _IN_PLACE.get(old.type, ()):
                statements.append(f"{alter} ALTER COLUMN {column} SET DATA TYPE {new.type}")
            else:
                spare = f"_bqfeed_retyped_{self.commits}_{number}"
                value = _DIALECT.reshape(f"__t.{column}", old, new)
                statements += [
                    f"{alter} ADD COLUMN {spare} {_DIALECT.type(new)}",
                    f"UPDATE {name} AS __t SET {spare} = {value} WHERE {every_row}",
                    f"{alter} DROP COLUMN {column}",
                    f"{alter} RENAME COLUMN {spare} TO {column}",
                ]
        if len(changed) == len(table.fields):  # a table cannot lose its last column
            statements = [f"{alter} ADD COLUMN IF NOT EXISTS _bqfeed_spare BOOL", *statements]
            added = (
                f"{alter} ADD COLUMN {_DIALECT.name(f.name)} {_DIALECT.type(f)}"
                for f in fields
                if not find(table.fields, f.name)
            )
            statements += [*added, f"{alter} DROP COLUMN _bqfeed_spare"]
        # Nor can it lose or retype one that it is clustered by.
        is_in_the_way = any(find(changed, column) for column in table.clustering)
        if is_in_the_way:
            self._cluster(table, ())
        if self._fence:
            statements = [*self._fenced([]), *statements, self._advance("TRUE")]
        try:
            self._run(statements, expected=(self.commits, self.commits + 1))
            self.commits += 2
        finally:
            if is_in_the_way:
                self._cluster(
                    table, [column for column in table.clustering if find(fields, column)]
                )

    def _cluster(self, table: Table, columns: Sequence[str]) -> None:
        if resource := self._tables.resource(table.name):
            resource.clustering_fields = list(columns) or None
            self._tables.update(table.name, resource, "clustering_fields")

    def drop(self, name: TableName) -> None:
        self._tables.drop(name)

    def label(self, table: Table, labels: dict[str, str]) -> None:
        if resource := self._tables.resource(table.name):
            resource.labels = resource.labels | labels
            self._tables.update(table.name, resource, "labels")

    def execute(self, statement: str, *, writes: TableName) -> None:
        self._statements.append(statement)

    def keep(self, select: str) -> str:
        name = f"_bqfeed_kept_{len(self._statements)}"
        self._statements.append(f"CREATE TEMP TABLE {name} AS {select}")
        return name

    def insert(self, table: Table, rows: Sequence[Sequence[Cell]]) -> None:
        text = msgspec.json.encode(rows).decode()
        columns = _DIALECT.names(field.name for field in table.fields)
        if len(text) > _MOST_PARAMETER_BYTES:
            batch = pa.record_batch(
                list(map(list, zip(*rows, strict=True))), arrow_schema(table.fields)
            )
            source = f"{columns} FROM {self._staging.from_batches([batch], table.fields).sql}"
        else:
            name = f"rows_{len(self._parameters)}"
            self._parameters.append(bigquery.ScalarQueryParameter(name, "STRING", text))
            cells = (
                _DIALECT.cast(f"JSON_VALUE(cells, '$[{number}]')", f.type)
                for number, f in enumerate(table.fields)
            )
            source = f"{', '.join(cells)} FROM UNNEST(JSON_QUERY_ARRAY(@{name})) AS cells"
        self._statements.append(
            f"INSERT INTO {_DIALECT.table(table.name)} ({columns}) SELECT {source}"
        )

    def fill(self, table: Table, staged: Staged) -> None:
        # Unlike CREATE OR REPLACE, this keeps the table's description, layout and policies.
        name = _DIALECT.table(table.name)
        columns = _DIALECT.names(
            field.name for field in staged.fields if find(table.fields, field.name)
        )
        self._statements += [
            f"DELETE FROM {name} AS __t WHERE {_DIALECT.any_row(table, '__t')}",
            f"INSERT INTO {name} ({columns}) SELECT {columns} FROM {staged.sql}",
        ]

    def commit(self) -> None:
        if self._fence or len(self._statements) > 1:
            self._run(self._fenced(self._statements), expected=(self.commits,))
            self.commits += 1
        elif self._statements:
            self._run(self._statements, expected=())

    def _fenced(self, statements: list[str]) -> list[str]:
        """As one transaction, which first passes the fence if there is one."""
        check = "SELECT IF(@@row_count = 1, TRUE, ERROR('Another worker has committed since.'))"
        passing = [self._advance(f"commits = {self.commits}"), check] if self._fence else []
        return ["BEGIN TRANSACTION", *passing, *statements, "COMMIT TRANSACTION"]

    def _advance(self, condition: str) -> str:
        assert self._fence
        return f"UPDATE {_DIALECT.table(self._fence)} SET commits = commits + 1 WHERE {condition}"

    def _run(self, statements: list[str], expected: tuple[int, ...]) -> None:
        script = ";\n".join(statements)
        try:
            self._jobs.query(
                script, query_parameters=[p for p in self._parameters if f"@{p.name})" in script]
            )
        except Conflict:
            raise
        except Error as error:
            # A lost race can surface as any error, such as a column that was just retyped.
            if self._fence and self._count_at_fence() not in expected:
                raise Conflict("Another worker committed first.") from error
            raise

    def _count_at_fence(self) -> int:
        assert self._fence
        job = self._jobs.query(
            f"SELECT COALESCE(MAX(commits), 0) FROM {_DIALECT.table(self._fence)}"
        )
        return int(self._jobs.rows(job)[0][0])


def _is_same(one: Field, other: Field) -> bool:
    return (one.name.lower(), one.type_text) == (other.name.lower(), other.type_text)


def _only_grows(old: Field, new: Field | None) -> bool:
    """Whether a patch can make the change: at most new members of a struct."""
    if new is None or (old.type, old.repeated) != (new.type, new.repeated):
        return False
    return all(_only_grows(member, find(new.fields, member.name)) for member in old.fields)
