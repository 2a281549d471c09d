"""What a name after FROM can be: a WITH table, a table, a view, a table function or a wildcard."""

from collections.abc import Sequence

from msgspec import structs

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.googlesql import values
from bqfeed.googlesql.coercion import coerce
from bqfeed.googlesql.ingestion import pseudo_columns
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.queries import calls
from bqfeed.googlesql.queries.information import read_information
from bqfeed.googlesql.queries.scope import Column, Relation, Scope, member_index
from bqfeed.googlesql.routines import Routine
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.syntax.commands import Create
from bqfeed.googlesql.syntax.statements import parse_script
from bqfeed.googlesql.types import NUMERIC, STRING, Type, struct_of, type_of
from bqfeed.googlesql.values import COLUMN, Value, constant
from bqfeed.schema import Field, TableName


class Wildcard:
    """Tables whose names start alike. Which are read is known only after the WHERE clause."""

    def __init__(self, prefix: TableName, scope: Scope) -> None:
        self._session = scope.compiler.session
        entries = self._session.catalog.matching(prefix)
        if not entries:
            raise Problem(f'No table matches "{prefix}*".')
        if view := next((e for e in entries if e.kind == "VIEW" and not e.facts.external), None):
            raise Problem(f'"{prefix}*" matches the view {view.name}, and may match only tables.')
        self._tables = {entry.name.table[len(prefix.table) :]: entry.name for entry in entries}
        newest = max(entries, key=lambda entry: (entry.facts.created, entry.name.table))
        new_name = scope.compiler.new_name
        self.columns = [
            Column(field.name, Value(new_name(), type_of(field)))
            for field in self._session.catalog.fields(DUCKDB.table(newest.name))
        ]
        self.suffix = Column("_TABLE_SUFFIX", Value(new_name(), STRING))
        # No user's text can look like this, since a literal never holds a raw NUL.
        self.mark = f"\0{self.suffix.value.sql} {' '.join(c.value.sql for c in self.columns)}\0"

    def union(self, filters: Sequence[Value]) -> str:
        columns = [*self.columns, self.suffix]
        names = ", ".join(column.value.sql for column in columns)
        selects = [self._select(suffix) for suffix in self._allowed(filters)]
        nothing = ", ".join(constant(None, column.value.type).sql for column in columns)
        union = " UNION ALL ".join(selects) or f"SELECT {nothing} WHERE false"
        return f"({union}) AS _w{self.suffix.value.sql}({names})"

    def _allowed(self, filters: Sequence[Value]) -> list[str]:
        name = self.suffix.value.sql
        own = [f.sql for f in filters if set(COLUMN.findall(f.sql)) == {name} and f.is_repeatable]
        if not own:
            return list(self._tables)
        suffixes = f"SELECT unnest([NULL, {DUCKDB.texts(self._tables)}]) AS {name}"
        rows = self._session.execute(f"SELECT * FROM ({suffixes}) WHERE {' AND '.join(own)}")
        # A filter that lets NULL pass could let an outer join's unmatched rows pass.
        return list(self._tables) if (None,) in rows else [suffix for (suffix,) in rows]

    def _select(self, suffix: str) -> str:
        name = self._tables[suffix]
        stored = stored_columns(self._session.catalog.fields(DUCKDB.table(name)))
        row = values.struct([c.name for c in stored], [c.value for c in stored])
        wanted = struct_of((c.name for c in self.columns), (c.value.type for c in self.columns))
        try:
            items = [value.sql for value in values.members(_conformed(row, wanted))]
        except Problem as problem:
            raise Problem(f"{name} does not fit the newest table's columns. {problem}") from None
        return f"SELECT {', '.join(items)}, {DUCKDB.text(suffix)} FROM {DUCKDB.table(name)}"


def _conformed(value: Value, type: Type) -> Value:
    """An older table's value in the newest one's type. Members match by name, or are NULL."""
    if value.type == type or value.type.kind != type.kind:
        return coerce(value, type, "A column")
    if type.kind == "ARRAY":
        return values.each(value, lambda element: _conformed(element, type.element))
    present = {name.lower(): index for index, name in enumerate(value.type.names)}
    members = [
        _conformed(values.member(value, present[name.lower()]), part)
        if name.lower() in present
        else constant(None, part)
        for name, part in zip(type.names, type.parts, strict=True)
    ]
    whole = values.struct(type.names, members)
    return whole if value.parts else values.unless_null(value, whole)


def stored_columns(fields: Sequence[Field], qualifier: str = "") -> list[Column]:
    columns = []
    for field in fields:
        sql, type = qualifier + DUCKDB.name(field.name), type_of(field)
        # A column may be declared with fewer digits.
        sql = f"CAST({sql} AS {type.sql})" if type == NUMERIC else sql
        columns.append(Column(field.name, Value(sql, type)))
    return columns


def read_table(node: tree.TableRef, scope: Scope) -> Relation | Wildcard:
    session, written = scope.compiler.session, ".".join(node.names)
    if node.offset:
        raise Problem("WITH OFFSET needs an array.")
    if node.arguments is not None:
        return _call(written, node.arguments, scope)
    if written.lower() in scope.tables:
        return scope.tables[written.lower()]
    if "INFORMATION_SCHEMA" in map(str.upper, node.names[:-1]):
        return read_information(node.names, scope)
    if node.names[-1].startswith("__TABLES"):
        raise refusal(written)
    if written.endswith("*"):
        return Wildcard(session.locate([*node.names[:-1], node.names[-1][:-1]]), scope)
    table = session.table(node.names)
    if not table.definition:
        columns = stored_columns(session.catalog.fields(table.sql))
        return Relation(table.sql, columns, pseudo=pseudo_columns(table.ingestion_unit))
    with scope.compiler.inside(
        f"the view {table.name}", table.definition.dataset, temporary=False
    ) as own:
        (create,) = parse_script(table.definition.text)
        assert isinstance(create, Create)
        return view(create, own)


def _call(name: str, nodes: Sequence[tree.Node], scope: Scope) -> Relation:
    routine = scope.compiler.session.routines.find(name)
    if not routine and ("." not in name or name.upper().startswith(("ML.", "AI."))):
        raise refusal(f"The table function {name}")
    if not routine or routine.definition.kind != "TABLE FUNCTION":
        raise Problem(f'There is no table function "{name}".')
    arguments = calls.arguments_for(routine, list(map(scope.value, nodes)), {})
    temporary = routine.definition.temporary
    with scope.compiler.inside(routine.name, routine.dataset, temporary=temporary) as own:
        return table_function(routine, arguments, own)


def view(create: Create, scope: Scope) -> Relation:
    assert isinstance(create.body, tree.Node)
    relation = scope.relation(create.body)
    columns = relation.flattened()
    if create.columns and len(create.columns) != len(columns):
        raise Problem(f"{len(create.columns)} columns are named, and the query has {len(columns)}.")
    names = [column.name for column in create.columns or columns]
    renamed = [Column(name, c.value, c.literal) for name, c in zip(names, columns, strict=True)]
    return Relation(relation.source, renamed, relation.tail)


def table_function(routine: Routine, arguments: Sequence[Value], scope: Scope) -> Relation:
    definition = routine.definition
    assert isinstance(definition.body, tree.Node)
    relation = scope.but(names=calls.parameter_names(routine, arguments)).relation(definition.body)
    if not definition.returned_columns:
        return relation
    given = relation.flattened()
    row = struct_of((c.name for c in given), (c.value.type for c in given))
    columns = [
        Column(c.name, coerce(given[member_index(row, c.name)].offered, c.type, c.name))
        for c in definition.returned_columns
        if c.type
    ]
    return structs.replace(relation, columns=columns, of_values=False)
