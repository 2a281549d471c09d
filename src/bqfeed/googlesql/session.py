"""What a script's statements share: parameters, variables, temporary tables and a transaction."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from bqfeed.embedded.catalog import STAGING_PREFIX, Catalog, Definition
from bqfeed.embedded.dialect import DUCKDB, TEMPORARY
from bqfeed.embedded.engine import Engine
from bqfeed.errors import Error, QueryError, suggest
from bqfeed.googlesql import bridge
from bqfeed.googlesql.problems import Problem, explain, refusal
from bqfeed.googlesql.routines import Routines
from bqfeed.googlesql.values import NULL, Value, literal
from bqfeed.ports import Store
from bqfeed.schema import TableName

if TYPE_CHECKING:
    from bqfeed.googlesql.javascript import JavaScript


class Stored(Struct, frozen=True):
    """A table or a view that exists."""

    name: TableName
    sql: str
    # TABLE, VIEW, EXTERNAL or TEMP.
    kind: str
    definition: Definition | None = None
    ingestion_unit: str = ""


class Session:
    def __init__(self, engine: Engine, catalog: Catalog, dataset: str, store: Store) -> None:
        self.engine, self.catalog, self.dataset, self._store = engine, catalog, dataset, store
        self.routines = Routines(self)
        self.parameters: Mapping[str, object] = {}
        self.variables: dict[str, Value] = {}
        # The values of @@names.
        self.system: dict[str, Value] = {"time_zone": literal("UTC"), "row_count": NULL}
        self.temporary_tables: dict[str, Stored] = {}
        self.in_transaction = self._doomed = False
        # Keeps this session's temporary things apart from those of others on the connection.
        self._prefix = f"_bqfeed_{os.urandom(4).hex()}_"
        self._held: list[str] = []
        self._javascript: JavaScript | None = None

    def prepared(self, sql: str) -> str:
        """The SQL, once the engine has every function that it calls."""
        bridge.register(self.engine, sql)
        return sql

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        try:
            return self.engine.execute(self.prepared(sql))
        except QueryError as error:
            raise Problem(explain(error).message) from error

    def parameter(self, name: str) -> Value:
        if name.startswith("@"):
            if name[1:].lower() not in self.system:
                raise refusal(f"The system variable @{name}")
            return self.system[name[1:].lower()]
        for known, value in self.parameters.items():
            if known.lower() == name.lower():
                return value if isinstance(value, Value) else literal(value)
        raise Problem(f"There is no parameter @{name}.", hint=suggest(name, self.parameters))

    def hold(self, value: Value) -> Value:
        """Evaluate now, and give what stands for the result from here on."""
        if value.is_constant:
            return Value(value.sql, value.type, value.known, parts=value.parts)
        name = f"{self._prefix}{len(self._held)}"
        self.execute(f"SET VARIABLE {name} = (SELECT {value.sql})")
        self._held.append(name)
        return Value(f"CAST(getvariable('{name}') AS {value.type.sql})", value.type)

    def locate(self, names: Sequence[str]) -> TableName:
        return TableName(names[-2] if len(names) > 1 else self.dataset, names[-1])

    def temporary_name(self, name: str) -> Stored:
        return Stored(
            TableName("_SESSION", name), f"{TEMPORARY}.{DUCKDB.name(self._prefix + name)}", "TEMP"
        )

    def find(self, names: Sequence[str]) -> Stored | None:
        if [name.upper() for name in names[:-1]] in ([], ["_SESSION"]):
            if temporary := self.temporary_tables.get(names[-1].lower()):
                return temporary
        name = self.locate(names)
        if name.table.startswith(STAGING_PREFIX) or not (entry := self.catalog.entry(name)):
            return None
        kind = "EXTERNAL" if entry.facts.external else entry.kind
        facts = entry.facts
        return Stored(entry.name, DUCKDB.table(name), kind, facts.definition, facts.ingestion_unit)

    def table(self, names: Sequence[str]) -> Stored:
        name = self.locate(names)
        if found := self.find(names):
            if found.kind != "TEMP" and found.name != name:
                right = found.name.table if found.name.dataset == name.dataset else found.name
                hint = f'In BigQuery the case counts. Write "{right}".'
                raise Problem(f'There is no table "{name}".', hint=hint)
            return found
        others = [other.table for other in self.catalog.names(TableName(name.dataset, ""))]
        hint = suggest(name.table, others)
        raise Problem(f'There is no table "{name}".', hint=hint if len(hint) < 200 else "")

    @contextmanager
    def sealed(self, dataset: str, *, temporary: bool) -> Iterator[None]:
        """Hide the script from a definition. A temporary one still sees what is temporary."""
        script = self.dataset, self.parameters, self.variables
        shown = self.temporary_tables, self.routines.temporary
        self.dataset, self.parameters, self.variables = dataset, {}, {}
        if not temporary:
            self.temporary_tables, self.routines.temporary = {}, {}
        try:
            yield
        finally:
            self.dataset, self.parameters, self.variables = script
            self.temporary_tables, self.routines.temporary = shown

    def transact(self, verb: str) -> None:
        """BEGIN, COMMIT or ROLLBACK."""
        if self.in_transaction == (verb == "BEGIN"):
            raise Problem(f"A transaction is {'already' if self.in_transaction else 'not'} open.")
        if verb == "COMMIT" and self._doomed:
            raise Problem("A transaction in which a statement failed can only be rolled back.")
        self.in_transaction, self._doomed = verb == "BEGIN", False
        self.execute(verb)

    def recover(self) -> None:
        """After a failure, DuckDB runs nothing more in a transaction. A handler must be able to."""
        if self.in_transaction:
            self.execute("ROLLBACK; BEGIN")
            self._doomed = True

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """One statement and its records. In a script's transaction, they share that one's fate."""
        if self.in_transaction:
            yield
            return
        self.execute("BEGIN")
        try:
            yield
        except BaseException:
            self.engine.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def javascript(self) -> JavaScript:
        if self._javascript is None:
            from bqfeed.googlesql.javascript import JavaScript

            self._javascript = JavaScript(self._store)
        return self._javascript

    def close(self) -> None:
        statements = ["ROLLBACK"] if self.in_transaction else []
        statements += [f"DROP TABLE IF EXISTS {t.sql}" for t in self.temporary_tables.values()]
        statements += [f"RESET VARIABLE {name}" for name in self._held]
        for statement in statements:
            with suppress(Error):  # a failure that brought us here matters more
                self.engine.execute(statement)
        if self._javascript:
            self._javascript.close()
        self.in_transaction, self._javascript = False, None
        self.temporary_tables, self.variables, self.routines.temporary, self._held = {}, {}, {}, []
