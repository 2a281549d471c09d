"""The FROM clause."""

from msgspec import structs

from bqfeed.googlesql.coercion import unify
from bqfeed.googlesql.functions import logic
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.queries import pivots, unnest
from bqfeed.googlesql.queries.scope import Column, Names, Relation, Scope
from bqfeed.googlesql.queries.tables import Wildcard, read_table
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.values import COLUMN, Value, fill, literal


class From:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._wildcards: list[Wildcard] = []

    def read(self, node: tree.Node) -> tuple[str, Names]:
        """SQL to stand after FROM, which `finish` completes, and the names that it offers."""
        scope = self._scope
        with scope.compiler.at(node):
            if array := unnest.as_unnest(node, scope):
                elements = unnest.elements(array, scope)
                return elements.alone(), elements.names
            match node:
                case tree.TableRef():
                    alias = node.alias or node.names[-1]
                    found = read_table(node, scope)
                    if isinstance(found, Relation):
                        source, names = self._aliased(found, alias)
                        return source, names if node.alias else _under_its_path(node, names)
                    self._wildcards.append(found)
                    return found.mark, Names.of_table(found.columns, alias, [found.suffix])
                case tree.Derived():
                    return self._aliased(scope.relation(node.query), node.alias)
                case tree.Pivot():
                    turned = pivots.pivot(node, *self.read(node.source), scope)
                    return self._aliased(turned, node.alias)
                case tree.Unpivot():
                    turned = pivots.unpivot(node, *self.read(node.source), scope)
                    return self._aliased(turned, node.alias)
            assert isinstance(node, tree.Join)
            return self._join(node)

    def finish(self, source: str, filters: list[Value]) -> str:
        """Fill in the wildcard tables, leaving out those that the filters exclude."""
        for wildcard in self._wildcards:
            source = source.replace(wildcard.mark, wildcard.union(filters))
        return source

    def _aliased(self, relation: Relation, alias: str) -> tuple[str, Names]:
        given, count = [*relation.columns, *relation.pseudo], len(relation.columns)
        columns = [
            Column(c.name, Value(self._scope.compiler.new_name(), c.value.type)) for c in given
        ]
        pairs = zip(given, columns, strict=True)
        source = f"({relation.select(f'{old.value.sql} AS {new.value.sql}' for old, new in pairs)})"
        if relation.of_values:
            return source, Names.of_value(columns[0].value, alias)
        return source, Names.of_table(columns[:count], alias, columns[count:])

    def _join(self, node: tree.Join) -> tuple[str, Names]:
        left, left_names = self.read(node.left)
        beside = self._scope.inner(left_names)
        if array := unnest.as_unnest(node.right, beside):
            elements = unnest.elements(array, beside)
            names, condition = self._joined(node, left_names, elements.names)
            right = elements.alone()
            if not set(COLUMN.findall(left)).isdisjoint(COLUMN.findall(elements.rows)):
                return _correlated(node.kind, left, elements, condition), names
        else:
            if node.kind != "CROSS" and not (node.on or node.using):
                raise Problem("This JOIN needs ON or USING.")
            right, right_names = self.read(node.right)
            names, condition = self._joined(node, left_names, right_names)
            right = f"(SELECT * FROM {right})" if isinstance(node.right, tree.Join) else right
        on = "" if node.kind == "CROSS" else f" ON {condition.sql}"
        return f"{left} {node.kind} JOIN {right}{on}", names

    def _joined(self, node: tree.Join, left: Names, right: Names) -> tuple[Names, Value]:
        if node.on:
            names = left + right
            return names, self._scope.inner(names).condition(node.on, "ON")
        merged, tests = [], []
        for name in node.using:
            ours, theirs = (side.column(name) for side in (left, right))
            if not ours or not theirs:
                raise Problem(f'The column "{name}" of USING must be on both sides of the JOIN.')
            tests.append(logic.compare("=", ours.value, theirs.value))
            value = (theirs if node.kind == "RIGHT" else ours).value
            if node.kind == "FULL":
                both = unify([ours.value, theirs.value], "The columns of USING")
                value = fill("coalesce($0, $1)", both[0].type, *both)
            merged.append(Column(name, value))
        used = {name.lower() for name in node.using}
        names = _without(left, used) + _without(right, used)
        condition = logic.joined("AND", tests) if tests else literal(True)
        return Names(merged) + names, condition


def _under_its_path(table: tree.TableRef, names: Names) -> Names:
    """A table with no alias also goes by its whole path, as in `dataset.table`.column."""
    last = table.names[-1].lower()
    ranges = {**names.ranges, ".".join(table.names).lower(): names.ranges[last]}
    # One pair of backticks makes the path one name, and its last part hides no column.
    if table.is_one_name and len(table.names) > 1 and names.column(last):
        del ranges[last]
    return structs.replace(names, ranges=ranges)


def _without(names: Names, used: set[str]) -> Names:
    """What is left of a side of a join once USING has merged these columns."""
    columns = [column for column in names.columns if column.name.lower() not in used]
    ranges = {k: v for k, v in names.ranges.items() if k not in used or v.type.kind == "STRUCT"}
    return Names(columns, ranges, names.pseudo)


def _correlated(kind: str, left: str, elements: unnest.Elements, condition: Value) -> str:
    if kind in ("RIGHT", "FULL"):
        raise Problem(f"The array in a {kind} JOIN cannot come from the other side.")
    if kind != "LEFT":
        rows = elements.beside(left)
        return rows if condition.known is True else f"(SELECT * FROM {rows} WHERE {condition.sql})"
    if condition.has_subquery:
        matching = f"(SELECT * FROM {elements.alone()} WHERE {condition.sql})"
        return f"{left} LEFT JOIN LATERAL {matching} ON true"
    kept = elements if condition.known is True else elements.filtered(condition)
    return kept.padded().beside(left)
