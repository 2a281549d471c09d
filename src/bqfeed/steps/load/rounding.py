"""Finds values that a column with a fixed number of decimals would round."""

from typing import Any

from bqfeed.ports import FILE, Staged, Warehouse
from bqfeed.schema import Table, find


def rounded_files(table: Table, staged: Staged, warehouse: Warehouse) -> list[tuple[int, str]]:
    """Each such file's number, with what would happen."""
    dialect = warehouse.dialect
    cases = [
        f"WHEN {own} != ROUND({own}, {scale}) THEN CAST({own} AS STRING) || "
        + dialect.text(f' in "{name}" would be rounded to {scale} decimals.')
        for name, scale in table.scales.items()
        if (field := find(staged.fields, name)) and (own := dialect.name(field.name))
    ]
    if not cases:
        return []
    found: list[Any] = warehouse.select(f"""
        SELECT {FILE}, MIN(rounding)
        FROM (SELECT {FILE}, CASE {" ".join(cases)} END AS rounding FROM {staged.sql})
        WHERE rounding IS NOT NULL GROUP BY {FILE}""")
    return found
