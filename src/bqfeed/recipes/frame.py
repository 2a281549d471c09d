"""A recipe's statement as far as it has been built, and the columns that it has there."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from bqfeed.errors import Error, QueryError, suggest
from bqfeed.options import Place
from bqfeed.recipes.expressions import array_elements, columns_in, inserted, listed, quoted, single
from bqfeed.schema import Field, find
from bqfeed.sqltext.words import names_in

# BigQuery has no array of arrays, so each inner array is a STRUCT's one member, of this name.
ITEMS = "items"
# They say where a row came from, and are no part of what it holds.
MARKS = ("_source_file", "_source_run")
_SORT_KEY = re.compile(r"`?(.+?)`?((?: +(?:ASC|DESC))?(?: +NULLS +(?:FIRST|LAST))?)", re.IGNORECASE)
# https://cloud.google.com/bigquery/docs/schemas#flexible-column-names
_NEW_NAME = re.compile(r"""[^!"$()*,./;?@\[\\\]^`{}~\0-\x1f]{1,300}""")
_UNGROUPABLE = ("STRUCT", "JSON", "GEOGRAPHY")
_LINE_WIDTH = 88


class Catalog(Protocol):
    """What a recipe asks about its data. None means that this is not known yet."""

    def table(self, name: str) -> str:
        """A table's name from feeds.yaml, as it stands after FROM."""

    def fields(self, select: str) -> tuple[Field, ...] | None: ...

    def values(self, select: str) -> list[str | None] | None:
        """The rows of a small query with one column of text."""


class Fault(Error):
    """A mistake at a place in the step, such as ("transforms", 2, "by", 0)."""

    def __init__(self, message: str, place: Place, hint: str = "") -> None:
        super().__init__(message, hint=hint)
        self.place = place


class Clause(NamedTuple):
    """One query of the WITH."""

    name: str
    select: str
    place: Place


class SortKey(NamedTuple):
    column: str
    direction: str


class Frame:
    """Transforms look up their columns here, and each adds a query that reads the one before.

    Until the source exists its columns are unknown, and the frame is *open*: it accepts any name
    that the recipe has not itself removed. Its SQL is then of no use.
    """

    def __init__(
        self, source: str, catalog: Catalog, names: Sequence[str], types: tuple[Field, ...] = ()
    ) -> None:
        self.catalog = catalog
        self.clauses = [Clause("step_0_source", source, ())]
        self.names = list(names)
        self.is_open = not names
        self.order: list[SortKey] = []
        # Each of the user's expressions, as it stands in the SQL.
        self.expressions: list[tuple[Place, str]] = []
        self._place: Place = ()
        self._label = ""
        self._types = types
        self._removed: set[str] = set()

    @property
    def last(self) -> str:
        return self.clauses[-1].name

    def begin(self, index: int, kind: str) -> None:
        self._place, self._label = ("transforms", index), f"step_{index + 1}_{kind}"

    def statement(self, select: str = "", *, length: int | None = None) -> str:
        """The first `length` queries, or all, followed by `select` or by the last one's rows."""
        clauses = self.clauses[:length]
        select = select or f"SELECT * FROM {clauses[-1].name}"
        queries = ",\n".join(f"{name} AS (\n{_indented(sql)}\n)" for name, sql, _ in clauses)
        return f"WITH {queries}\n{select}"

    def finished(self) -> str:
        is_sorted = self.order and all(self.has(key.column) for key in self.order)
        return self.statement() + (f"\n{order_clause(self.order)}" if is_sorted else "")

    def fault(self, message: str, *at: str | int, hint: str = "") -> Fault:
        return Fault(message, (*self._place, *at), hint)

    @contextmanager
    def at(self, *at: str | int) -> Iterator[None]:
        """Give this place to a complaint about the recipe."""
        try:
            yield
        except Error as error:
            if type(error) not in (Error, QueryError):
                raise
            raise self.fault(error.message, *at, hint=error.hint) from error

    def has(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.names)

    def alias(self, wanted: str) -> str:
        """A name for use inside one query, which hides no column."""
        return self.alias(f"{wanted}_") if self.has(wanted) else wanted

    def column(self, name: str, *at: str | int) -> str:
        """The column's own spelling."""
        for own in self.names:
            if own.lower() == name.lower():
                return own
        if self.is_open and name.lower() not in self._removed:
            return name
        hint = suggest(name, self.names)
        if name.lower() in self._removed:
            hint = "An earlier transform dropped or renamed it."
        raise self.fault(f'There is no column "{name}" here.', *at, hint=hint)

    def columns(self, names: Sequence[str], key: str) -> list[str]:
        found: dict[str, str] = {}
        for index, name in enumerate(names):
            if name.lower() in found:
                raise self.fault(f'"{name}" is listed twice.', key, index)
            found[name.lower()] = self.column(name, key, index)
        return list(found.values())

    def fresh(self, name: str, *at: str | int, beside: Iterable[str], hint: str = "") -> str:
        """A name for a new column."""
        if not _NEW_NAME.fullmatch(name):
            raise self.fault(
                f'"{name}" cannot name a column.', *at, hint="Use letters, digits and _."
            )
        if name.lower() in map(str.lower, beside):
            hint = hint or "Choose another name, or drop or rename that column first."
            raise self.fault(f'There is already a column "{name}".', *at, hint=hint)
        return name

    def field(self, name: str) -> Field | None:
        """The column's type. The warehouse is asked only if the recipe made or changed it."""
        if not (self.is_open or find(self._types, name)):
            self._types = self.catalog.fields(self.statement()) or ()
        return find(self._types, name)

    def comparable(self, name: str) -> str:
        """The column, in a form that PARTITION BY takes whatever its type."""
        field = self.field(name)
        if field and (field.repeated or field.type in (*_UNGROUPABLE, "FLOAT64")):
            return f"TO_JSON_STRING({quoted(name)})"
        return quoted(name)

    def is_groupable(self, name: str) -> bool:
        field = self.field(name)
        return not (field and (field.repeated or field.type in _UNGROUPABLE))

    def expression(self, text: str, *at: str | int) -> str:
        with self.at(*at):
            sql = single(text)
        for name in columns_in(sql):
            self.column(name, *at)
        sql = self.without_nested_arrays(sql)
        self.expressions.append(((*self._place, *at), sql))
        return sql

    def without_nested_arrays(self, sql: str) -> str:
        """Wrap each array that would be an element of another, the innermost first."""
        for spans in sorted(filter(None, array_elements(sql)), reverse=True):
            if any(self._is_array(sql[start:end]) for start, end in spans[:2]):
                openings = [(start, "STRUCT(") for start, _ in spans]
                closings = [(end, f" AS {ITEMS})") for _, end in spans]
                return self.without_nested_arrays(inserted(sql, openings + closings))
        return sql

    def _is_array(self, sql: str) -> bool:
        if self.is_open or re.fullmatch(r"(?is)STRUCT\(.*\)|[-\d'\"].*", sql):
            return False
        if self.has(sql.strip("`")):
            field = self.field(sql.strip("`"))
            return bool(field and field.repeated)
        try:
            fields = self.catalog.fields(self.statement(f"SELECT {sql} AS value FROM {self.last}"))
        except QueryError:  # it is reported with the whole expression
            return False
        return bool(fields and fields[0].repeated)

    def sort_keys(self, entries: Sequence[str], key: str) -> list[SortKey]:
        keys = []
        for index, entry in enumerate(entries):
            found = _SORT_KEY.fullmatch(entry.strip())
            name, direction = found.groups() if found else (entry, "")
            keys.append(SortKey(self.column(name, key, index), direction.upper()))
        return keys

    def ordering(self, entries: Sequence[str]) -> list[SortKey]:
        """A transform's `order_by` or, without one, the order of the last `sort`."""
        if entries:
            return self.sort_keys(entries, "order_by")
        for column, _ in self.order:
            if column.lower() in self._removed:
                message = f'The rows were sorted by "{column}", which is no longer there.'
                raise self.fault(message, hint="Drop that column later, or sort again.")
        return self.order

    def then(self, select: str) -> None:
        """Add a query. If it changes the columns, `now_has` must follow."""
        earlier = sum(clause.place == self._place for clause in self.clauses)
        name = f"{self._label}_{earlier + 1}" if earlier else self._label
        self.clauses.append(Clause(name, select, self._place))

    def select(self, items: Sequence[str], *clauses: str) -> None:
        self.then(query(items, f"FROM {self.last}", *clauses))

    def add(self, values: Mapping[str, str]) -> None:
        self.select(["*", *aliased(values)])
        self.now_has([*self.names, *values], changed=values)

    def change(self, values: Mapping[str, str]) -> None:
        # REPLACE takes no window function.
        if any("over" in names_in(sql) for sql in values.values()):
            self.select(aliased({name: quoted(name) for name in self.names} | dict(values)))
        else:
            self.select([f"* REPLACE {bracketed(aliased(values))}"])
        self.now_has(self.names, changed=values)

    def now_has(
        self, names: Iterable[str], *, changed: Iterable[str] = (), removed: Iterable[str] = ()
    ) -> None:
        """Note the last query's columns, and which of them may have a new type."""
        before, self.names = [*self.names, *removed], list(names)
        kept = set(map(str.lower, self.names))
        self._removed = (self._removed | set(map(str.lower, before))) - kept
        same = kept - set(map(str.lower, changed))
        self._types = tuple(field for field in self._types if field.name.lower() in same)

    def now_has_only(self, names: Sequence[str], *, changed: Iterable[str] = ()) -> None:
        self.now_has(names, changed=changed, removed=[key.column for key in self.order])
        self.is_open = False

    def lose_track(self) -> None:
        """From here on there may be columns of any name."""
        self.is_open, self._removed = True, set()


def aliased(values: Mapping[str, str]) -> list[str]:
    return [
        sql if sql == quoted(name) else f"{sql} AS {quoted(name)}" for name, sql in values.items()
    ]


def _fits_a_line(items: Sequence[str]) -> bool:
    return len(", ".join(items)) <= _LINE_WIDTH - 12 and "\n" not in "".join(items)


def bracketed(items: Sequence[str]) -> str:
    if _fits_a_line(items):
        return f"({', '.join(items)})"
    return "(\n" + _indented(",\n".join(items)) + "\n)"


def query(items: Sequence[str], *clauses: str) -> str:
    columns = " " + ", ".join(items) if _fits_a_line(items) else "\n" + _indented(",\n".join(items))
    return "\n".join([f"SELECT{columns}", *filter(None, clauses)])


def _indented(sql: str) -> str:
    # A line of a triple-quoted string must stay as it was written.
    return f"  {sql}" if "'''" in sql or '"""' in sql else "  " + sql.replace("\n", "\n  ")


def order_clause(keys: Sequence[SortKey]) -> str:
    spelled = ", ".join(quoted(column) + direction for column, direction in keys)
    return f"ORDER BY {spelled}" if keys else ""


def group_clause(names: Sequence[str]) -> str:
    return f"GROUP BY {listed(names)}" if names else ""


def over(frame: Frame, by: Sequence[str], *rest: str) -> str:
    partition = f"PARTITION BY {', '.join(map(frame.comparable, by))}" if by else ""
    return f"OVER ({' '.join(filter(None, (partition, *rest)))})"


def as_text(frame: Frame, name: str) -> str:
    field = frame.field(name)
    is_text = field and field.type_text == "STRING"
    return quoted(name) if is_text else f"CAST({quoted(name)} AS STRING)"
