"""One BigQuery script that commits rows and records together, behind a fence.

Two transactions that only insert both commit in BigQuery. So each first updates a one-row table,
from the count that its worker saw: of any rivals, at most one gets through.
"""

import re
from collections.abc import Sequence

import msgspec
from google.cloud import bigquery
from msgspec.structs import replace

from bqfeed.arrow import arrow_table
from bqfeed.dialect import Dialect
from bqfeed.errors import Conflict, Error
from bqfeed.gcp.jobs import Jobs
from bqfeed.gcp.retyping import finishing, retyping
from bqfeed.gcp.staging import Staging
from bqfeed.gcp.store import BucketStore
from bqfeed.gcp.tables import Tables, api_fields, external_config
from bqfeed.ports import Cell, Fence, FileFormat, Staged
from bqfeed.schema import Field, Table, TableName, find

# A request may be 10 MB, and escapes swell the text.
_MOST_PARAMETER_BYTES = 4_000_000
_CLASSIC_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_DIALECT = Dialect()
_REFUSAL = "ERROR('Another worker has committed since.')"


class BigQueryTransaction:
    def __init__(
        self,
        jobs: Jobs,
        tables: Tables,
        staging: Staging,
        store: BucketStore,
        fence_table: TableName | None,
        fence: Fence | None,
    ) -> None:
        self._jobs, self._tables, self._staging, self._store = jobs, tables, staging, store
        self._fence, self.commits = fence_table, fence.seen if fence else 0
        self._is_own_turn = bool(fence and fence.is_own)
        self._statements: list[str] = []

    def create(self, table: Table) -> Table:
        return self._tables.create(table)

    def create_external(self, table: Table, paths: Sequence[str], format: FileFormat) -> Table:
        if odd := [field.name for field in table.fields if not _CLASSIC_NAME.fullmatch(field.name)]:
            raise Error(
                f'In BigQuery an external table cannot have a column called "{odd[0]}".',
                hint="Use letters a to z, digits and _, with no digit first; or another mode.",
            )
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
        # A table cannot lose or retype a column that it is clustered by.
        is_in_the_way = any(find(changed, column) for column in table.clustering)
        if is_in_the_way:
            self._cluster(table, ())
        try:
            self._define(retyping(table, changed, fields, emptied, self.commits))
        finally:
            if is_in_the_way:
                self._cluster(
                    table, [column for column in table.clustering if find(fields, column)]
                )

    def finish_altering(self, table: Table) -> None:
        self._define(finishing(table))

    def _define(self, statements: list[str]) -> None:
        """DDL cannot be in a transaction. The fence moves before and after it, so none spans it."""
        if self._fence:
            statements = [self._passing(), *statements, self._advance("commits + 1")]
        self._run(statements, expected=(self.commits, self.commits + 1))
        self.commits += 2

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
            batches = arrow_table(rows, table.fields).to_batches()
            source = self._staging.from_batches(batches, table.fields).sql
        else:
            source = self._staging.as_parameter(text, table.fields)
        if self._fence and self._is_own_turn:
            count = f"(SELECT MAX(commits) FROM {_DIALECT.table(self._fence)})"
            source += f" WHERE IF({count} = {self.commits}, TRUE, {_REFUSAL})"
        self._statements.append(
            f"INSERT INTO {_DIALECT.table(table.name)} ({columns}) SELECT {columns} FROM {source}"
        )

    def fill(self, table: Table, staged: Staged) -> None:
        # Unlike CREATE OR REPLACE, this keeps the table's description, layout and policies.
        name = _DIALECT.table(table.name)
        columns = _DIALECT.names(
            field.name for field in staged.fields if find(table.fields, field.name)
        )
        self._statements += [
            # TRUNCATE is free, but cannot have a filter.
            f"DELETE FROM {name} AS __t WHERE {_DIALECT.any_row(table, '__t')}"
            if table.filtered_by
            else f"TRUNCATE TABLE {name}",
            f"INSERT INTO {name} ({columns}) SELECT {columns} FROM {staged.sql}",
        ]

    def commit(self) -> None:
        passing = [self._passing()] if self._fence and not self._is_own_turn else []
        statements = [*passing, *self._statements]
        if len(statements) > 1:
            statements = ["BEGIN TRANSACTION", *statements, "COMMIT TRANSACTION"]
        if statements:
            self._run(statements, expected=(self.commits,))
        self.commits += len(passing)

    def _passing(self) -> str:
        return self._advance(f"IF(commits = {self.commits}, commits + 1, {_REFUSAL})")

    def _advance(self, count: str) -> str:
        assert self._fence
        return f"UPDATE {_DIALECT.table(self._fence)} SET commits = {count} WHERE TRUE"

    def _run(self, statements: list[str], expected: tuple[int, ...]) -> None:
        try:
            self._jobs.query(";\n".join(statements))
        except Conflict:
            raise
        except Error as error:
            # A lost race can surface as any error, such as a column that was just retyped.
            if self._fence and self._jobs.has_time and self._count_at_fence() not in expected:
                raise Conflict("Another worker committed first.") from error
            raise

    def _count_at_fence(self) -> int:
        assert self._fence
        job = self._jobs.query(
            f"SELECT COALESCE(MAX(commits), 0) FROM {_DIALECT.table(self._fence)}"
        )
        return int(next(self._jobs.rows(job))[0])


def _is_same(one: Field, other: Field) -> bool:
    return (one.name.lower(), one.type_text) == (other.name.lower(), other.type_text)


def _only_grows(old: Field, new: Field | None) -> bool:
    """Whether a patch can make the change: at most new members of a struct."""
    if new is None or (old.type, old.repeated) != (new.type, new.repeated):
        return False
    return all(_only_grows(member, find(new.fields, member.name)) for member in old.fields)
