"""The way in: GoogleSQL text to work on the embedded engine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from bqfeed.embedded.catalog import Catalog
from bqfeed.embedded.engine import Engine
from bqfeed.errors import QueryError
from bqfeed.googlesql.coercion import settle
from bqfeed.googlesql.problems import Problem, explain
from bqfeed.googlesql.queries.compiler import Compiler
from bqfeed.googlesql.queries.scope import Names, Scope
from bqfeed.googlesql.queries.tables import stored_columns
from bqfeed.googlesql.session import Session
from bqfeed.googlesql.statements.scripts import Script
from bqfeed.googlesql.syntax.statements import parse_expression, parse_script
from bqfeed.ports import Store
from bqfeed.schema import Field


class Translator:
    """One session of GoogleSQL. Every fault in the SQL or its values is a QueryError."""

    def __init__(
        self,
        engine: Engine,
        catalog: Catalog,
        *,
        dataset: str,
        store: Store,
        is_read_only: bool = False,
    ) -> None:
        self._session = Session(engine, catalog, dataset, store)
        self._is_read_only = is_read_only

    def run(self, sql: str, parameters: Mapping[str, object]) -> str | None:
        """Run a script. If it ends with a query, that is not run but returned, as DuckDB SQL.

        The SQL is good until `close`.
        """
        with self._reading(sql, parameters):
            select = Script(self._session, self._is_read_only).run(parse_script(sql))
            return select and self._session.prepared(select)

    def describe(self, sql: str, parameters: Mapping[str, object]) -> tuple[Field, ...]:
        """Check a script, writing nothing, and give the columns of the query that ends it."""
        with self._reading(sql, parameters):
            select = Script(self._session, self._is_read_only).check(parse_script(sql))
            return self._session.engine.describe(self._session.prepared(select)) if select else ()

    def expression(
        self, sql: str, fields: Sequence[Field], parameters: Mapping[str, object]
    ) -> str:
        """An expression over these unqualified columns, as DuckDB SQL."""
        with self._reading(sql, parameters):
            scope = Scope(Compiler(self._session), names=Names(stored_columns(fields)))
            return self._session.prepared(settle(scope.value(parse_expression(sql))).sql)

    def close(self) -> None:
        """Roll back an open transaction, and forget all that is temporary."""
        self._session.close()

    @contextmanager
    def _reading(self, sql: str, parameters: Mapping[str, object]) -> Iterator[None]:
        self._session.parameters = parameters
        try:
            sql.encode()
            yield
        except Problem as problem:
            raise problem.within(sql) from problem.__cause__
        except QueryError as error:
            raise explain(error) from error
        except RecursionError:
            raise QueryError("The SQL is nested too deeply.") from None
        except UnicodeEncodeError:
            raise QueryError("The SQL or a parameter holds text that is not Unicode.") from None
