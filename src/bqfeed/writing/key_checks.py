"""Finds changes that a keyed table cannot safely take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bqfeed.columns.own import IS_DELETE, LINE, RANK
from bqfeed.headers import key_of
from bqfeed.ports import FILE, Warehouse
from bqfeed.schema import Field, find
from bqfeed.writing.at_hand import nearest
from bqfeed.writing.modes.keyed import Keyed, has_value, later, of
from bqfeed.writing.modes.mode import Change

if TYPE_CHECKING:
    from bqfeed.writing.target import Target


def tied_files(target: Target, change: Change, warehouse: Warehouse) -> list[tuple[int, str]]:
    """Files with different changes that only their lines could order, each with such a key."""
    if change.has_distinct_keys:
        return []
    if change.staged.at_hand is not None and not repeats_a_key(target, change, warehouse):
        return []
    dialect = warehouse.dialect
    keyed = Keyed(target, change, dialect)
    names = [field.name for field in change.plan.staged]
    row = dialect.to_json(dialect.struct((name, dialect.name(name)) for name in names))
    key = dialect.to_json(
        dialect.struct((name, dialect.name(name)) for name in names if key_of(name) in target.keys)
    )
    found: list[Any] = warehouse.select(f"""
        SELECT {FILE}, MIN(_bqfeed_key) FROM (
            SELECT {FILE}, MIN({key}) AS _bqfeed_key FROM {keyed.changes}
            GROUP BY {", ".join(dict.fromkeys([FILE, LINE, *keyed.keys, *keyed.sequence]))}
            HAVING MIN({row}) != MAX({row})) AS tied
        GROUP BY {FILE}""")
    return found


def repeats_a_key(target: Target, change: Change, warehouse: Warehouse) -> bool:
    keys = [field for field in change.plan.staged if key_of(field.name) in target.keys]
    types = {field.type_text for field in keys}
    with nearest(change.staged, warehouse, types=types) as (dialect, rows, select, _):
        names = dialect.names(field.name for field in keys)
        return bool(select(f"SELECT 1 FROM {rows} GROUP BY {names} HAVING COUNT(*) > 1 LIMIT 1"))


def blanking_files(
    target: Target,
    change: Change,
    lacking: Mapping[tuple[Field, ...], list[int]],
    warehouse: Warehouse,
) -> list[tuple[int, str]]:
    """Files that would blank a value only because they lack its column, with that column."""
    dialect = warehouse.dialect
    keyed = Keyed(target, change, dialect)
    selects = []
    for fields, numbers in lacking.items():
        holders = [(keyed.changes, fields, [*keyed.sequence, RANK])]
        if target.table and target.has_rows:
            stored = target.table.fields
            order = (
                keyed.sequence
                if all(any(key_of(f.name) == key for f in stored) for key in target.sequence)
                else []
            )
            holders.append(
                (
                    f"(SELECT * FROM {dialect.table(target.name)} AS __t"
                    f" WHERE {dialect.any_row(target.table, '__t')})",
                    tuple(old for f in fields if (old := find(stored, f.name))),
                    order,
                )
            )
        for rows, held, order in holders:
            first = " ".join(
                f"WHEN {has_value('__t.' + dialect.name(f.name), f)} THEN {dialect.text(f.name)}"
                for f in held
            )
            loses = (
                f"AND NOT COALESCE({later(of('__t', order), of('__s', order))}, FALSE)"
                if order
                else ""
            )
            selects += [
                f"""
                SELECT __s.{FILE}, CASE {first} END AS blanked
                FROM {keyed.changes} AS __s JOIN {rows} AS __t ON {keyed.same_key("__t", "__s")}
                WHERE __s.{FILE} IN ({", ".join(map(str, numbers))})
                    AND NOT __s.{IS_DELETE} {loses}"""
            ] * bool(held)
    found: list[Any] = warehouse.select(f"""
        SELECT {FILE}, MIN(blanked) FROM ({" UNION ALL ".join(selects)}) AS blanks
        WHERE blanked IS NOT NULL GROUP BY {FILE}""")
    return found
