"""Fits a query's rows to their table, by the same rules as a file's."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bqfeed.columns.conventions import Evidence
from bqfeed.columns.conversion import Converter
from bqfeed.columns.inference import ColumnPlan, ColumnPlanner, Unfitting
from bqfeed.columns.inquiries import Inquirer
from bqfeed.dialect import Dialect
from bqfeed.errors import Error
from bqfeed.headers import key_of
from bqfeed.ports import FILE, Staged, Warehouse
from bqfeed.reading.staging import combined
from bqfeed.schema import Field, carried
from bqfeed.writing.at_hand import nearest
from bqfeed.writing.target import Target

if TYPE_CHECKING:
    import pyarrow as pa


class _QueryRows:
    decimal = usual_decimal = "."

    def __init__(self, fields: tuple[Field, ...]) -> None:
        self.fields = fields


def conform(
    staged: Staged, target: Target, marks: Mapping[str, str], warehouse: Warehouse
) -> tuple[ColumnPlan, Staged]:
    """The rows with the table's names and types, and with the marks."""
    dialect = warehouse.dialect
    fields = tuple(field for field in staged.fields if field.name.lower() not in marks)
    given = _QueryRows(fields)
    plan = _plan(given, staged, target, warehouse)
    typed = [(field.name, field.type_text) for field in plan.staged]
    if typed == [(field.name, field.type_text) for field in staged.fields] and not marks:
        return plan, staged

    def is_alike(field: Field) -> bool:
        return any(
            (key_of(f.name), f.type_text) == (key_of(field.name), field.type_text) for f in fields
        )

    numbers = {key_of(field.name): number for number, field in enumerate(fields)}
    converted = Converter(dialect, ColumnPlanner(target, [given]).notations).columns(
        fields, plan.staged, plan.readings[given]
    )
    own = [*(Field(name, "STRING") for name in marks), Field(FILE, "INT64")]
    values = [
        f"c{numbers[key_of(f.name)]}" if is_alike(f) else value
        for f, value in zip(plan.staged, converted, strict=True)
    ]
    values += [*map(dialect.text, marks.values()), FILE]
    result = (*(f if is_alike(f) else carried(f) for f in plan.staged), *own)
    select = ", ".join(
        f"{value} AS {dialect.name(f.name)}" for value, f in zip(values, result, strict=True)
    )
    fitted = Staged(
        f"(SELECT {select} FROM ({_numbered(dialect, fields, staged.sql)}))",
        result,
        staged.rows,
        counts={0: staged.rows or 0},
    )
    if staged.at_hand is not None and all(map(is_alike, plan.staged)):
        fitted = replace(fitted, at_hand=_renamed(staged.at_hand, plan.staged))
    return plan, combined(dialect, [fitted], (*plan.staged, *own))


def _numbered(dialect: Dialect, fields: Sequence[Field], rows: str) -> str:
    columns = (f"{dialect.name(field.name)} AS c{number}" for number, field in enumerate(fields))
    return f"SELECT {', '.join(columns)}, 0 AS {FILE} FROM {rows}"


def _renamed(rows: "pa.Table", fields: Sequence[Field]) -> "pa.Table":
    names = {key_of(field.name): field.name for field in fields}
    renamed = rows.rename_columns([names.get(key_of(name), name) for name in rows.column_names])
    return renamed.append_column(FILE, [[0] * len(rows)])


def no_rows(target: Target, warehouse: Warehouse) -> tuple[ColumnPlan, Staged]:
    """For a write that only takes rows away."""
    dialect, fields = warehouse.dialect, target.stored
    nulls = ", ".join(f"{dialect.null(field)} AS {dialect.name(field.name)}" for field in fields)
    empty = Staged(f"(SELECT {nulls} LIMIT 0)", fields, 0)
    return conform(empty, target, target.marks(label="", rank=""), warehouse)


def _plan(given: _QueryRows, staged: Staged, target: Target, warehouse: Warehouse) -> ColumnPlan:
    try:
        planner = ColumnPlanner(target, [given])
        evidence: Evidence = {}
        if questions := planner.questions():
            types = {field.type_text for field in given.fields}
            with nearest(staged, warehouse, types=types) as (dialect, rows, select, _):
                survey, understand = Inquirer(dialect, planner.notations).survey(
                    _numbered(dialect, given.fields, rows), given.fields, questions
                )
                found = select(survey)
            for _, leaf, notation, flags, example in found:
                path, seen = understand(leaf, notation, flags)
                evidence.setdefault(path, {})[seen] = example
        return planner.plan({given: evidence})
    except Unfitting as unfitting:
        unfit = unfitting.unfits[0]
        message = unfit.message.replace("{}", unfit.example[:80])
        raise Error(f"The rows do not fit {target.name}. {message}", hint=unfit.hint) from None
