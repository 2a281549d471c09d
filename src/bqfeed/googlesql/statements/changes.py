"""INSERT, UPDATE, DELETE and MERGE."""

from collections.abc import Sequence

from bqfeed.embedded.catalog import PARTITION_TIME
from bqfeed.embedded.dialect import DUCKDB
from bqfeed.errors import suggest
from bqfeed.googlesql import ingestion, values
from bqfeed.googlesql.coercion import coerce
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.queries.scope import Column, Names, Scope, member_index
from bqfeed.googlesql.queries.sources import From
from bqfeed.googlesql.queries.tables import stored_columns
from bqfeed.googlesql.syntax.commands import Change, Modify
from bqfeed.googlesql.types import Type
from bqfeed.googlesql.values import Value, fill, guard


def storable(value: Value, type: Type, name: str) -> Value:
    """The value as a column holds it. A stored array is never NULL, and holds no NULL."""
    value = coerce(value, type, f'A value for the column "{name}"')
    if type.kind != "ARRAY":
        return value
    message = "An array that is stored cannot have a NULL element. The column is "
    template = guard("coalesce($0, [])", "list_count($0) < len($0)", message, "$1")
    return fill(template, type, value, values.literal(name))


class Modification:
    def __init__(self, node: Modify, scope: Scope) -> None:
        self._node, self._outer, self._session = node, scope, scope.compiler.session
        with scope.compiler.at(node.table):
            self._table = self._session.table(node.table.names)
            if self._table.kind not in ("TABLE", "TEMP"):
                raise Problem(f"{self._table.name} is not a table whose rows can be changed.")
        self._columns = stored_columns(self._session.catalog.fields(self._table.sql), "_target.")
        pseudo = ingestion.pseudo_columns(self._table.ingestion_unit, "_target.")
        alias = node.table.alias or node.table.names[-1]
        self._target = Names.of_table(self._columns, alias, pseudo)
        self._source, self._given = "", Names()
        self._from = From(scope)
        if node.source:
            source, self._given = self._from.read(node.source)
            self._source = f"(SELECT * FROM {source})"

    def run(self) -> int:
        """Apply the statement, and count the rows that it changed."""
        ambiguity, statement = self.statements()
        with self._session.atomically():
            if ambiguity and self._session.execute(ambiguity):
                raise Problem(
                    f"{self._node.verb} must match at most one source row for each target row."
                )
            ((count,),) = self._session.execute(statement)
            if self._table.kind == "TABLE" and count:
                self._session.catalog.written(self._table.name)
        return int(count)

    def statements(self) -> tuple[str, str]:
        """A query for target rows that two source rows would change, if any could, and the DML."""
        node, table = self._node, self._table.sql
        if node.condition is None:
            return "", f"INSERT INTO {table} {self._insert(node.changes[0], self._outer)}"
        both = self._outer.inner(self._target + self._given)
        condition = both.condition(node.condition, "ON" if node.verb == "MERGE" else "WHERE")
        source = self._from.finish(self._source, [])
        if node.verb == "DELETE":
            return "", f"DELETE FROM {table} AS _target WHERE {condition.sql}"
        if node.verb == "UPDATE":
            joined = f" FROM {source}" if source else ""
            update = f"UPDATE {table} AS _target {self._set(node.changes[0], both)}{joined}"
            return source and self._twice(source, condition.sql), f"{update} WHERE {condition.sql}"
        clauses, matching = [], []
        for change in node.changes:
            side = {"MATCHED": both.names, "NOT MATCHED BY SOURCE": self._target}
            scope = self._outer.inner(side.get(change.when, self._given))
            test = scope.condition(change.condition, "WHEN").sql if change.condition else "true"
            matching += [test] if change.when == "MATCHED" else []
            action = {"INSERT": self._insert, "UPDATE": self._set}.get(change.action)
            detail = action(change, scope) if action else ""
            clauses.append(f"WHEN {change.when} AND {test} THEN {change.action} {detail}")
        merge = f"MERGE INTO {table} AS _target USING {source} AS _source ON {condition.sql}"
        changing = f"{condition.sql} AND ({' OR '.join(matching)})"
        return self._twice(source, changing) if matching else "", f"{merge} {' '.join(clauses)}"

    def _twice(self, source: str, condition: str) -> str:
        numbered = f"(SELECT *, row_number() OVER () AS _bqfeed_row FROM {self._table.sql})"
        return f"""SELECT 1 FROM {numbered} AS _target, {source} WHERE {condition}
            GROUP BY _bqfeed_row HAVING count(*) > 1 LIMIT 1"""

    def _column(self, name: str, at: int) -> Column:
        if name.upper() == ingestion.PARTITION_DATE:
            raise Problem(f"{name} cannot be set.", at, f"Set {PARTITION_TIME}.")
        if column := self._target.column(name):
            return column
        hint = suggest(name, (column.name for column in self._columns))
        raise Problem(f'{self._table.name} has no column "{name}".', at, hint)

    def _sql_for(self, name: str, value: Value) -> str:
        if name == PARTITION_TIME and value.sql != "DEFAULT":
            value = ingestion.at_a_partitions_start(value, self._table.ingestion_unit)
        return value.sql

    def _insert(self, change: Change, scope: Scope) -> str:
        if self._table.ingestion_unit and not change.targets:
            message = "INSERT into a table that is partitioned by ingestion time must name columns."
            raise Problem(message, change.at)
        columns = [self._column(path.names[0], path.at) for path in change.targets] or self._columns
        if len({column.name for column in columns}) != len(columns):
            raise Problem("INSERT names a column twice.", change.at)

        def row(given: Sequence[Value | None]) -> list[str]:
            if len(given) != len(columns):
                raise Problem(
                    f"INSERT has {len(given)} values for {len(columns)} columns.", change.at
                )
            return [
                self._sql_for(c.name, storable(value, c.value.type, c.name)) if value else "DEFAULT"
                for value, c in zip(given, columns, strict=True)
            ]

        listed = f"({DUCKDB.names(column.name for column in columns)})"
        if change.query:
            relation = scope.relation(change.query)
            return f"{listed} {relation.select(row([c.offered for c in relation.flattened()]))}"
        rows = [[scope.value(node) if node else None for node in nodes] for nodes in change.rows]
        rows = rows or [[column.value for column in self._given.columns]]
        return f"{listed} VALUES " + ", ".join(f"({', '.join(row(given))})" for given in rows)

    def _set(self, change: Change, scope: Scope) -> str:
        assigned: dict[str, Value] = {}
        paths: list[list[str]] = []
        for target, node in zip(change.targets, change.rows[0], strict=True):
            names = target.names
            if len(names) > 1 and names[0].lower() in self._target.ranges:
                names = names[1:]
            path = [name.lower() for name in names]
            if any(path[: len(other)] == other[: len(path)] for other in paths):
                raise Problem(f'"{".".join(names)}" is set twice.', target.at)
            paths.append(path)
            column = self._column(names[0], target.at)
            with scope.compiler.at(target):
                if not node and len(names) > 1:
                    raise refusal("DEFAULT for a member of a STRUCT")
                new = scope.value(node) if node else Value("DEFAULT", column.value.type)
                old = assigned.get(column.name, column.value)
                assigned[column.name] = _replaced(old, names, new) if node else new
        return "SET " + ", ".join(
            f"{DUCKDB.name(name)} = {self._sql_for(name, value)}"
            for name, value in assigned.items()
        )


def _replaced(old: Value, path: Sequence[str], new: Value) -> Value:
    """The value that `path[0]` names, with `new` at the rest of the path."""
    if len(path) == 1:
        return storable(new, old.type, path[0])
    index = member_index(old.type, path[1])
    members = values.members(old)
    members[index] = _replaced(members[index], path[1:], new)
    template = guard("$1", "$0 IS NULL", "A member of a NULL STRUCT cannot be set.")
    return fill(template, old.type, old, values.struct(old.type.names, members))
