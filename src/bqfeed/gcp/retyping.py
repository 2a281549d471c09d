"""The statements that change columns' types. BigQuery runs them one by one, and may stop at any.

A column's values are copied to a spare one, and the two swap names. At every point one of them is
whole, and its name says which; the old one goes only once the new one has its place.
"""

import re
from collections.abc import Sequence

from bqfeed.dialect import Dialect
from bqfeed.schema import Field, Table, find

SPARE = re.compile(r"_bqfeed_(new|old)_(\d+)_(.+)")
_IN_PLACE = {"INT64": ("NUMERIC", "BIGNUMERIC", "FLOAT64"), "NUMERIC": ("BIGNUMERIC", "FLOAT64")}
_DIALECT = Dialect()


def retyping(
    table: Table,
    changed: Sequence[Field],
    fields: Sequence[Field],
    emptied: Sequence[str],
    turn: int,
) -> list[str]:
    """`turn` tells this change's spare columns from another's. There are few statements, since a
    table takes only five updates in ten seconds."""
    name, quoted = _DIALECT.table(table.name), _DIALECT.name
    # A table cannot lose its last column, so the new ones come first.
    added = [
        f"{quoted(f.name)} {_DIALECT.type(f)}" for f in fields if not find(table.fields, f.name)
    ]
    widened, copied, renamed, dropped = list[str](), list[str](), list[str](), list[str]()
    for old in changed:
        column, new = quoted(old.name), find(fields, old.name)
        if new is None:
            dropped.append(column)
        elif new.name not in emptied and _widens(old, new):
            widened.append(f"ALTER COLUMN {column} SET DATA TYPE {_DIALECT.type(new)}")
        else:
            spare, parked = (
                quoted(f"_bqfeed_{which}_{turn}_{old.name}") for which in ("new", "old")
            )
            added.append(f"{spare} {_DIALECT.type(new)}")
            if new.name not in emptied:
                copied.append(f"{spare} = {_DIALECT.reshape(f'__t.{column}', old, new)}")
            renamed += f"RENAME COLUMN {column} TO {parked}", f"RENAME COLUMN {spare} TO {column}"
            dropped.append(parked)
    every_row = _DIALECT.any_row(table, "__t")
    return [
        *_altering(table, widened),
        *_altering(table, [", ".join(f"ADD COLUMN IF NOT EXISTS {column}" for column in added)]),
        *[f"UPDATE {name} AS __t SET {', '.join(copied)} WHERE {every_row}"] * bool(copied),
        *_altering(table, [*renamed, _dropping(dropped)]),
    ]


def finishing(table: Table) -> list[str]:
    """After `retyping` was cut short. A column whose name was not yet taken keeps its old type."""
    spares = [found for field in table.fields if (found := SPARE.fullmatch(field.name))]
    heirs = {}
    for spare in spares:
        successor = f"_bqfeed_new_{spare[2]}_{spare[3]}"
        if spare[1] == "old" and not find(table.fields, spare[3]):
            heirs[spare[3]] = successor if find(table.fields, successor) else spare[0]
    quoted = _DIALECT.name
    renamed = [f"RENAME COLUMN {quoted(heir)} TO {quoted(name)}" for name, heir in heirs.items()]
    dropped = [quoted(spare[0]) for spare in spares if spare[0] not in heirs.values()]
    return _altering(table, [*renamed, _dropping(dropped)])


def _altering(table: Table, actions: Sequence[str]) -> list[str]:
    return [f"ALTER TABLE {_DIALECT.table(table.name)} {action}" for action in actions if action]


def _dropping(columns: Sequence[str]) -> str:
    return ", ".join(f"DROP COLUMN IF EXISTS {column}" for column in columns)


def _widens(old: Field, new: Field) -> bool:
    """Whether BigQuery can change it in place, which rewrites nothing and drops no column."""
    if old.repeated or new.repeated:
        return old.type_text == new.type_text
    if old.fields or new.fields:
        is_named_alike = [f.name for f in old.fields] == [f.name for f in new.fields]
        return is_named_alike and all(map(_widens, old.fields, new.fields))
    return new.type in (old.type, *_IN_PLACE.get(old.type, ()))
