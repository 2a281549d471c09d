"""A recipe's statement for the tables as they are now, with the warehouse's complaints placed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bqfeed.errors import Error, QueryError
from bqfeed.functions import with_functions
from bqfeed.names import fill_table
from bqfeed.options import Place
from bqfeed.patterns import Values
from bqfeed.ports import Estimate
from bqfeed.recipes.expressions import GOOGLESQL
from bqfeed.recipes.frame import Fault, Frame
from bqfeed.result import tuples
from bqfeed.schema import Field
from bqfeed.spec.models import Recipe
from bqfeed.sqltext.words import split_last, words_of
from bqfeed.steps.kind import Kind


class Compiler:
    """For one value of the step's variables. Unless it `may_read`, it runs no query."""

    def __init__(self, kind: Kind, values: Values, *, may_read: bool = True) -> None:
        run, step = kind.run, kind.step
        assert isinstance(step.options, Recipe)
        self._run, self._step, self._values, self._may_read = run, step, values, may_read
        self._transforms = step.options.transforms
        self._parameters = run.parameters(values)
        self._source = kind.query(values)
        # Statements such as CREATE TEMP FUNCTION stay in front.
        self._before, self._query = split_last(self._source)
        self._frame: Frame | None = None

    def table(self, name: str) -> str:
        pattern = self._step.joined[name]
        return GOOGLESQL.table(fill_table(pattern, self._values, self._run.config.dataset))

    def fields(self, select: str) -> tuple[Field, ...]:
        return self._estimate(self._script(select)).fields

    def values(self, select: str) -> list[str | None] | None:
        if not self._may_read:
            return None
        warehouse = self._run.warehouse
        with warehouse.session(), with_functions(self._run, self._script(select)) as sql:
            return [value for (value,) in tuples(warehouse.query(sql, self._parameters))]

    def _script(self, select: str) -> str:
        return f"{self._before}\n{select}" if self._before else select

    def _estimate(self, script: str) -> Estimate:
        warehouse = self._run.warehouse
        with warehouse.session(), with_functions(self._run, script) as sql:
            return warehouse.estimate(sql, self._parameters)

    def compile(self, after: int | None = None) -> str:
        """The SQL for the first `after` transforms, or all.

        Where only a query could tell the columns and none may run, it ends before that transform.
        """
        fields = self._estimate(self._source).fields
        if not fields:
            hint = "Give one query. Only CREATE TEMP FUNCTION may stand before it."
            raise QueryError("The recipe's source gives no rows.", hint=hint)
        frame = self._frame = Frame(self._query.strip(), self, [f.name for f in fields], fields)
        for index, transform in enumerate(self._transforms[:after]):
            frame.begin(index, transform.kind())
            length = len(frame.clauses)
            with self.placing_errors():
                transform.apply(frame)
            if frame.is_open:
                del frame.clauses[length:]
                break
        return self._script(frame.finished())

    def check(self) -> tuple[str, Estimate]:
        sql = self.compile()
        with self.placing_errors():
            return sql, self._estimate(sql)

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Put a complaint about the compiled SQL at the line of feeds.yaml that it is about."""
        try:
            yield
        except Fault as fault:
            raise self._placed(fault, fault.place) from None
        except QueryError as error:
            raise self._first_rejected() or self._placed(error, ()) from error

    def _first_rejected(self) -> QueryError | None:
        assert self._frame
        frame = self._frame
        for length, clause in enumerate(frame.clauses[1:], 2):
            script = self._script(frame.statement(length=length))
            try:
                self._estimate(script)
            except QueryError as error:
                found = re.match(r"line (\d+), column (\d+)", error.location)
                line = script.split("\n")[int(found[1]) - 1 :][:1] if found else []
                return self._placed(error, _expression_on(frame, clause.place, "".join(line)))
        return None

    def _placed(self, error: Error, place: Place) -> QueryError:
        locations = self._step.locations
        while place and place not in locations:
            place = place[:-1]
        # A line of the compiled SQL means nothing to the user, but one of a function's file does.
        within = "" if error.location.startswith("line ") else error.location
        location = ", ".join(filter(None, (locations.get(place), within)))
        return QueryError(error.message, location=location, hint=error.hint)


def _expression_on(frame: Frame, transform: Place, line: str) -> Place:
    """The transform's expression that is on this line of the SQL, if just one is."""
    places = [
        place
        for place, sql in frame.expressions
        if place[:2] == transform
        and any(words_of(part) and part.strip() in line for part in sql.split("\n"))
    ]
    return places[0] if len(places) == 1 else transform
