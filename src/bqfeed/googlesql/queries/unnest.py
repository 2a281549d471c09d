"""UNNEST. DuckDB is many times quicker with it in a select list than in a join."""

from msgspec import Struct, structs

from bqfeed.googlesql import types
from bqfeed.googlesql.coercion import settle
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.queries.scope import Column, Names, Scope
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.values import Value, fill


class Elements(Struct, frozen=True):
    # A list with an entry for each row.
    rows: str
    # One entry's name, both as a column and as a lambda's parameter.
    variable: str
    names: Names

    def filtered(self, condition: Value) -> "Elements":
        rows = f"list_filter({self.rows}, lambda {self.variable}: {condition.sql})"
        return structs.replace(self, rows=rows)

    def padded(self) -> "Elements":
        """With one NULL row in place of none, as a LEFT JOIN needs."""
        rows = Value(self.rows, types.INT64)
        template = "CASE WHEN len($0) > 0 THEN $0 ELSE [NULL] END"
        return structs.replace(self, rows=fill(template, rows.type, rows).sql)

    def alone(self) -> str:
        return f"(SELECT unnest({self.rows}) AS {self.variable})"

    def beside(self, source: str) -> str:
        return f"(SELECT *, unnest({self.rows}) AS {self.variable} FROM {source})"


def as_unnest(source: tree.Node | None, scope: Scope) -> tree.Unnest | None:
    """UNNEST itself, or a path such as `session.hits`, which means the same."""
    if isinstance(source, tree.TableRef) and len(source.names) > 1 and source.arguments is None:
        start = source.names[0].lower()
        if any(start in each.names.ranges or each.names.column(start) for each in scope.chain()):
            path = tree.Path(source.at, source.names)
            return tree.Unnest(source.at, path, source.alias or source.names[-1], source.offset)
    return source if isinstance(source, tree.Unnest) else None


def elements(node: tree.Unnest, scope: Scope) -> Elements:
    items = settle(scope.but(clause="UNNEST").value(node.array))
    if items.known is None and items.type.kind != "ARRAY":
        items = Value("CAST(NULL AS BIGINT[])", types.array_of(types.INT64))
    if items.type.kind != "ARRAY":
        raise Problem(f"UNNEST needs an array, not {items.type}.", node.array.at)
    name, type = scope.compiler.new_name(), items.type.element
    if not node.offset:
        return Elements(items.sql, name, Names.of_value(Value(name, type), node.alias))
    rows = f"list_transform({items.sql}, lambda e, n: {{'e': e, 'n': n - 1}})"
    offset = Column(node.offset, Value(f"struct_extract({name}, 'n')", types.INT64))
    names = Names.of_value(Value(f"struct_extract({name}, 'e')", type), node.alias)
    return Elements(rows, name, names + Names([offset]))
