"""PIVOT and UNPIVOT."""

import datetime as dt
from decimal import Decimal

from bqfeed.googlesql import types, values
from bqfeed.googlesql.coercion import coerce, settle, unify
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.queries.layers import Aggregation
from bqfeed.googlesql.queries.scope import Column, Names, Relation, Scope, fields
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.values import COLUMN, Value


def pivot(node: tree.Pivot, source: str, names: Names, outer: Scope) -> Relation:
    rows = outer.inner(names)
    aggregation = Aggregation(rows)
    key = aggregation.inputs.add(settle(rows.value(node.key)))
    if len(node.aggregates) > 1 and not all(item.alias for item in node.aggregates):
        raise Problem("When PIVOT has several aggregates, each needs an alias.")
    totals = rows.but(keys={}, aggregation=aggregation)
    turned = []
    for item in node.values:
        written = outer.value(item.value)
        wanted = coerce(written, key.type, "A value of PIVOT")
        aggregation.only = [f"{key.sql} IS NOT DISTINCT FROM {wanted.sql}"]
        label = item.alias or _label(wanted if wanted.is_constant else written, item.at)
        for total in node.aggregates:
            if not isinstance(total.value, tree.Call):
                raise Problem("PIVOT needs a call of an aggregate function here.", total.at)
            joint = "" if label.startswith("_") and not item.alias else "_"
            name = f"{total.alias}{joint}{label}" if total.alias else label
            turned.append(Column(name, totals.value(total.value)))
    # The groups are made of every column that neither the key nor an aggregate reads.
    read = set(COLUMN.findall(" ".join(aggregation.inputs.names)))
    kept = [c for c in names.columns if not read.issuperset(COLUMN.findall(c.value.sql))]
    columns = [Column(column.name, aggregation.inputs.add(column.value)) for column in kept]
    keys = list(dict.fromkeys(column.value.sql for column in columns))
    for value in (key, *(column.value for column in columns)):
        types.require_groupable(value.type, "PIVOT")
    return Relation(aggregation.over(source, keys, ", ".join(keys)), [*columns, *turned])


def _label(value: Value, at: int) -> str:
    match known := value.known:
        case None | bool():
            return "NULL" if known is None else str(known).upper()
        case str():
            return known
        case int() | Decimal():
            digits = f"{abs(Decimal(known)).normalize():f}".replace(".", "_point_")
            return f"{'minus' * (known < 0)}_{digits}"
        case dt.date() if value.type == types.DATE:
            return f"_{known:%Y_%m_%d}"
    if value.parts and all(value.type.names):
        return "_".join(f"{c.name}_{_label(c.value, at).lstrip('_')}" for c in fields(value))
    raise Problem("This value of PIVOT needs an alias.", at)


def unpivot(node: tree.Unpivot, source: str, names: Names, scope: Scope) -> Relation:
    def column(name: str) -> Value:
        if found := names.column(name):
            return found.value
        raise scope.inner(names).unknown(name)

    labels = [
        scope.value(label) if label else values.literal("_".join(group))
        for group, label in node.groups
    ]
    rows = []
    for (group, _), label in zip(node.groups, unify(labels, "The labels of UNPIVOT"), strict=True):
        if len(set(map(str.lower, group))) != len(group) or len(group) != len(node.value_names):
            raise Problem(f"Each group of UNPIVOT needs {len(node.value_names)} distinct columns.")
        rows.append(
            values.struct([*node.value_names, node.label_name], [*map(column, group), label])
        )
    if not all(types.same_shape(row.type, rows[0].type) for row in rows):
        raise Problem("The columns that UNPIVOT gathers must have the same type.")
    row = Value(scope.compiler.new_name(), rows[0].type)
    items = values.array(unify(rows, "The columns of UNPIVOT"), types.array_of(row.type))
    source = f"(SELECT *, unnest({items.sql}) AS {row.sql} FROM {source})"
    gathered = fields(row)
    if not node.include_nulls:
        source += " WHERE " + " OR ".join(f"{c.value.sql} IS NOT NULL" for c in gathered[:-1])
    used = {name.lower() for group, _ in node.groups for name in group}
    return Relation(source, [*(c for c in names.columns if c.name.lower() not in used), *gathered])
