"""Runs statements in order, with their variables, branches, loops and transactions."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.errors import ONLY_READS
from bqfeed.googlesql import types, values
from bqfeed.googlesql.coercion import coerce, settle
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.queries.compiler import Compiler
from bqfeed.googlesql.queries.scope import Relation, Scope, require_storable
from bqfeed.googlesql.session import Session
from bqfeed.googlesql.syntax import commands, tree
from bqfeed.googlesql.syntax.statements import parse_script
from bqfeed.googlesql.types import BOOL, INT64, STRING
from bqfeed.googlesql.values import Value, constant, literal

_JUMPS = "BREAK", "CONTINUE", "RETURN"
_HARMLESS = tree.Query, commands.Declare, commands.Assign


class _Jump(Exception):
    """BREAK, CONTINUE or RETURN."""


class Script:
    def __init__(self, session: Session, is_read_only: bool) -> None:
        self._session, self._is_read_only = session, is_read_only
        self._scope = Scope(Compiler(session))
        # The latest statement's SQL and position, if it is a query. It has not been run.
        self._pending: tuple[str, int] | None = None
        self._caught: Problem | None = None

    def run(self, statements: Sequence[tree.Node]) -> str | None:
        with suppress(_Jump):
            self._each(statements)
        return self._pending[0] if self._pending else None

    def check(self, statements: Sequence[tree.Node]) -> str | None:
        """Translate what comes before the first statement that would write."""
        for statement in statements:
            self._pending = None
            temporary = isinstance(statement, commands.Create) and statement.temporary
            if isinstance(statement, commands.Modify):
                from bqfeed.googlesql.statements.changes import Modification

                with self._scope.compiler.at(statement):
                    Modification(statement, self._scope).statements()
            elif temporary or isinstance(statement, _HARMLESS):
                self._each([statement])
            else:
                break
        return self._pending[0] if self._pending else None

    def _each(self, statements: Sequence[tree.Node]) -> None:
        for statement in statements:
            with self._scope.compiler.at(statement):
                steers = isinstance(statement, commands.Branch | commands.Loop)
                if not steers and getattr(statement, "verb", "") not in _JUMPS:
                    self._run_pending()
                    self._pending = None
                self._one(statement)

    def _run_pending(self) -> None:
        """A query that nobody reads can still fail the script."""
        if self._pending:
            select, at = self._pending
            with self._scope.compiler.at(tree.Node(at)):
                self._session.execute(f"SELECT max(hash(result)) FROM ({select}) AS result")

    def _one(self, statement: tree.Node) -> None:
        scope = self._scope
        is_temporary = isinstance(statement, commands.Create) and statement.temporary
        writes = isinstance(statement, commands.Definition | commands.Modify) and not is_temporary
        if self._is_read_only and writes:
            raise Problem(ONLY_READS)
        match statement:
            case tree.Query():
                self._pending = _result(scope.relation(statement)), statement.at
            case commands.Definition():
                from bqfeed.googlesql.statements.definitions import define

                define(statement, scope)
            case commands.Modify():
                from bqfeed.googlesql.statements.changes import Modification

                self._session.system["row_count"] = literal(Modification(statement, scope).run())
            case commands.Declare():
                self._declare(statement)
            case commands.Assign(names=[name]):
                self._assign([name], [scope.value(statement.value)])
            case commands.Assign():
                self._assign(statement.names, self._members(scope.value(statement.value)))
            case commands.Block():
                self._block(statement)
            case commands.Branch(conditions=conditions):
                held = (n for n, c in enumerate(conditions) if self._evaluate(c, BOOL))
                self._each(statement.bodies[next(held, -1)])
            case commands.Loop():
                while self._pass(statement.body):
                    pass
            case commands.ForEach():
                self._for_each(statement)
            case commands.Execute():
                self._execute(statement)
            case commands.Control():
                self._control(statement)

    def _evaluate(self, node: tree.Node, type: types.Type) -> object:
        return self._session.execute(f"SELECT {self._scope.typed(node, type, 'This').sql}")[0][0]

    def _members(self, row: Value) -> list[Value]:
        if row.type.kind != "STRUCT":
            raise Problem(f"Several variables need a STRUCT of values, not {row.type}.")
        return list(row.parts or values.members(self._session.hold(row)))

    def _declare(self, node: commands.Declare) -> None:
        value = self._scope.value(node.default) if node.default else values.NULL
        value = self._session.hold(
            coerce(value, node.type, "The default") if node.type else settle(value)
        )
        for name in node.names:
            if name.lower() in self._session.variables:
                raise Problem(f'The variable "{name}" is already declared.')
            self._session.variables[name.lower()] = value

    def _assign(self, names: Sequence[str], given: Sequence[Value]) -> None:
        variables = self._session.variables
        if len(names) != len(given):
            raise Problem(f"{len(names)} variables cannot take {len(given)} values.")
        for name, value in zip(names, given, strict=True):
            if name.lower() not in variables:
                raise Problem(f'The variable "{name}" is not declared.')
            typed = coerce(value, variables[name.lower()].type, f'The value of "{name}"')
            variables[name.lower()] = self._session.hold(typed)

    @contextmanager
    def _local_variables(self) -> Iterator[None]:
        before = set(self._session.variables)
        try:
            yield
        finally:
            for name in self._session.variables.keys() - before:
                del self._session.variables[name]

    def _block(self, block: commands.Block) -> None:
        try:
            with self._local_variables():
                self._each(block.body)
                if block.handler is not None:
                    self._run_pending()
        except Problem as problem:
            if block.handler is None:
                raise
            self._pending = None
            self._session.recover()
            with self._handling(problem), self._local_variables():
                self._each(block.handler)

    @contextmanager
    def _handling(self, problem: Problem) -> Iterator[None]:
        """After a handler, RAISE and @@error are again those of the handler around it."""
        outer = self._caught
        self._catch(problem)
        try:
            yield
        finally:
            self._catch(outer)

    def _catch(self, problem: Problem | None) -> None:
        self._caught, message = problem, constant(problem and problem.message, STRING)
        self._session.system["error"] = values.struct(["message"], [message])

    def _pass(self, body: Sequence[tree.Node]) -> bool:
        """Run a loop's body once, and say whether to go on."""
        try:
            self._each(body)
        except _Jump as jump:
            if jump.args == ("RETURN",):
                raise
            return jump.args == ("CONTINUE",)
        return True

    def _rows(self, relation: Relation) -> Iterator[Value]:
        columns = relation.flattened()
        row = values.struct([c.name for c in columns], [c.value for c in columns])
        sql = f"ARRAY({relation.select([row.sql])})"
        rows = self._session.hold(Value(sql, types.array_of(row.type)))
        ((count,),) = self._session.execute(f"SELECT len({rows.sql})")
        for number in range(1, count + 1):
            yield values.fill("($0)[$1]", row.type, rows, constant(number, INT64))

    def _for_each(self, loop: commands.ForEach) -> None:
        with self._local_variables():
            for row in self._rows(self._scope.relation(loop.query)):
                self._session.variables[loop.name.lower()] = row
                if not self._pass(loop.body):
                    break

    def _execute(self, node: commands.Execute) -> None:
        session = self._session
        text = self._evaluate(node.text, STRING)
        given = {n: session.hold(settle(self._scope.value(v))) for n, v in node.parameters.items()}
        outside = session.parameters, session.variables
        session.parameters, session.variables = given, {}
        try:
            statements = parse_script(str(text or ""))
            if len(statements) != 1 or (node.into and not isinstance(statements[0], tree.Query)):
                raise Problem("The text must be one statement, and a query if there is an INTO.")
            rows = list(self._rows(self._scope.relation(statements[0]))) if node.into else []
            self._each([] if node.into else statements)
        except Problem as problem:
            raise Problem(f"In EXECUTE IMMEDIATE: {problem}", node.at, problem.hint) from None
        finally:
            session.parameters, session.variables = outside
        self._pending = self._pending and (self._pending[0], node.at)
        if len(rows) > 1:
            raise Problem("The query of EXECUTE IMMEDIATE ... INTO gave more than one row.")
        self._assign(node.into, values.members(rows[0]) if rows else [values.NULL] * len(node.into))

    def _control(self, node: commands.Control) -> None:
        session = self._session
        if node.verb == "RAISE":
            if node.message:
                raise Problem(str(self._evaluate(node.message, STRING)))
            raise self._caught or Problem("RAISE needs USING MESSAGE outside a handler.")
        if node.verb in _JUMPS:
            raise _Jump(node.verb)
        session.transact(node.verb)


def _result(relation: Relation) -> str:
    """The query with BigQuery's names for its columns, which are f0_, f1_... for the unnamed."""
    require_storable(column.name for column in relation.flattened())
    unnamed = (f"f{number}_" for number in itertools.count())
    return relation.select(
        f"{column.value.sql} AS {DUCKDB.name(column.name or next(unnamed))}"
        for column in relation.flattened()
    )
