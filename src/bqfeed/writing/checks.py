"""A step's `checks`, tested on staged rows before anything is published."""

from collections.abc import Mapping, Sequence
from typing import Any

from bqfeed.columns.own import ROWS
from bqfeed.errors import Error, suggest
from bqfeed.headers import key_of
from bqfeed.ports import FILE, Parameters, Warehouse
from bqfeed.schema import Field, find
from bqfeed.spec.models import Checks
from bqfeed.writing.modes.mode import Change
from bqfeed.writing.target import Target

_EXAMPLES = 3
_UNIT = "_bqfeed_unit"


def failed_checks(
    checks: Checks,
    rows: str,
    fields: Sequence[Field],
    warehouse: Warehouse,
    parameters: Parameters,
    *,
    unit: str = "0",
    counts: Mapping[Any, int],
) -> dict[Any, str]:
    """For each value of the expression `unit` whose rows fail, why, with some of those rows.

    `counts` has the number of rows of every unit.
    """
    dialect = warehouse.dialect
    by_key = {key_of(field.name): field for field in fields}

    def column(name: str) -> Field:
        if key_of(name) not in by_key:
            raise Error(
                f'checks name "{name}", which is not a column.',
                hint=suggest(name, (f.name for f in fields)),
            )
        return by_key[key_of(name)]

    faults = {
        f"not_null {name}": f"{dialect.name(column(name).name)} IS NULL" for name in checks.not_null
    }
    if checks.unique:
        names = [dialect.name(column(name).name) for name in checks.unique]
        # As text, since BigQuery cannot partition by a float or a struct.
        key = dialect.to_json(dialect.struct((f"k{i}", name) for i, name in enumerate(names)))
        filled = " AND ".join(f"{name} IS NOT NULL" for name in names)
        faults[f"unique {', '.join(checks.unique)}"] = (
            f"COUNT(*) OVER (PARTITION BY {_UNIT}, {key}) > 1 AND {filled}"
        )
    for name, values in checks.accepted_values.items():
        text = dialect.as_text(dialect.name(column(name).name), column(name).type)
        faults[f"accepted_values {name}"] = (
            f"{text} NOT IN ({dialect.texts(values)})" if values else f"{text} IS NOT NULL"
        )
    for condition in checks.holds:
        faults[f"holds {condition.strip()}"] = (
            f"NOT {warehouse.expression(condition, fields, parameters)}"
        )

    failures = {
        value: (
            f"The check min_rows fails: there are {count:,} rows, not {checks.min_rows:,} or more."
        )
        for value, count in counts.items()
        if count < checks.min_rows
    }
    if not faults:
        return failures
    row = dialect.to_json(
        dialect.struct(
            (f.name, dialect.name(f.name)) for f in fields if not f.name.startswith("_bqfeed_")
        )
    )
    flags = ", ".join(
        f"{fault} AS _bqfeed_fault_{number}" for number, fault in enumerate(faults.values())
    )
    first = " ".join(f"WHEN _bqfeed_fault_{number} THEN {number}" for number in range(len(faults)))
    found: list[Any] = warehouse.select(f"""
        SELECT {_UNIT}, _bqfeed_fault, COUNT(*) OVER (PARTITION BY {_UNIT}, _bqfeed_fault),
            SUBSTR({row}, 1, 300) AS _bqfeed_row
        FROM (SELECT *, CASE {first} END AS _bqfeed_fault
              FROM (SELECT *, {flags} FROM (SELECT *, {unit} AS {_UNIT} FROM {rows})))
        WHERE _bqfeed_fault IS NOT NULL
        QUALIFY ROW_NUMBER() OVER (
            PARTITION BY {_UNIT}, _bqfeed_fault ORDER BY {row}) <= {_EXAMPLES}
        ORDER BY 1, 2, 4""")
    for value, number, count, example in found:
        heading = f"The check {list(faults)[number]} fails for {count:,} row{'s' * (count > 1)}:"
        text = failures.get(value, "")
        failures[value] = (
            f"{text if heading in text else f'{text} {heading}'.strip()}\n    {example}"
        )
    return failures


def repeated_keys(target: Target, change: Change, warehouse: Warehouse) -> dict[int, str]:
    """For `unique` in an append: the files that repeat a key of the table's or an earlier file's.

    One that clashes with a file that is named here is left out, since it may then be free.
    """
    checks, dialect, table = target.options.checks, warehouse.dialect, target.table
    assert checks
    names = [change.name_of(name, "unique") for name in checks.unique]
    quoted = list(map(dialect.name, names))
    key = dialect.to_json(dialect.struct(zip(names, quoted, strict=True)))
    filled = " AND ".join(f"{name} IS NOT NULL" for name in quoted)
    keys = f"SELECT {FILE}, {key} AS _bqfeed_key FROM {change.staged.sql} WHERE {filled}"
    if table and target.has_rows and all(find(table.fields, name) for name in names):
        typed = (
            (new.name, dialect.reshape(dialect.name(name), old, new))
            for name in names
            if (old := find(table.fields, name)) and (new := find(change.plan.fields, name))
        )
        stays = "TRUE"
        if labels := [earlier.label for earlier in change.earlier]:
            stays = f"COALESCE({target.source_column}, '') NOT IN ({dialect.texts(labels)})"
        keys += f""" UNION ALL
            SELECT -1, {dialect.to_json(dialect.struct(typed))}
            FROM {dialect.table(table.name)} AS {ROWS}
            WHERE {filled} AND {stays} AND {dialect.any_row(table, ROWS)}"""
    found: list[Any] = warehouse.select(f"""
        SELECT {FILE}, MIN(_bqfeed_first), COUNT(*), MIN(_bqfeed_key) FROM (
            SELECT *, MIN({FILE}) OVER (PARTITION BY _bqfeed_key) AS _bqfeed_first
            FROM ({keys}) AS all_keys) AS ranked
        WHERE _bqfeed_first < {FILE} GROUP BY {FILE} ORDER BY {FILE}""")
    named = {number for number, *_ in found}
    return {
        number: f"The check unique {', '.join(checks.unique)} fails for {count:,}"
        f" row{'s' * (count > 1)}, whose values another file or the table has:\n    {example}"
        for number, first, count, example in found
        if first not in named
    }
