"""Whether an edit of a load would have changed the rows that it has written."""

from collections.abc import Mapping
from typing import Any

from bqfeed.columns.own import ROWS
from bqfeed.headers import key_of
from bqfeed.ledger.records import Member
from bqfeed.run import Run
from bqfeed.schema import Table
from bqfeed.spec.resolved import Step

# Without one of these, a file is read as it would be with it, or is held.
_HINTS = (
    *("encoding", "format", "delimiter", "date_format", "decimal", "thousands"),
    *("sheet", "section", "member", "widths"),
)
# While a file is held, a change of one of these is for that file.
_REMEDIES = (
    *(*_HINTS, "header", "header_rows", "skip_rows", "skip_after_header", "skip_footer"),
    *("totals", "quote", "escape", "columns"),
)


def changes_rows(run: Run, step: Step, old: Member, options: Mapping[str, Any]) -> bool:
    edited = [
        name for name in {*old.options, *options} if old.options.get(name) != options.get(name)
    ]
    if not edited:
        return False
    assert step.table
    found = [run.table(run.table_start(step.table))] if step.table.is_literal else []
    names = () if step.table.is_literal else run.listing(step.table)
    tables = [table for table in (*found, *map(run.table, names)) if table]
    is_mending = any(name in _REMEDIES for name in edited) and _holds_files(run, old)

    def is_harmless(name: str) -> bool:
        before, now = old.options.get(name), options.get(name)
        if is_mending and name in _REMEDIES:
            return True
        if name == "columns":
            types = {key_of(column): type for column, type in (now or {}).items()}
            fields = (field for table in tables for field in table.fields)
            return all(types.get(key_of(f.name), f.type_text) == f.type_text for f in fields)
        if name in _HINTS:
            return before is None or (isinstance(now, list) and now[: len(before)] == before)
        if name == "null_values" and {*(before or ())} <= {*(now or ())}:
            added = sorted({*(now or ())} - {*(before or ())})
            return not (added and any(_holds_any(run, table, added) for table in tables))
        if name == "rename" and (before or {}).items() <= (now or {}).items():
            stored = {key_of(field.name) for table in tables for field in table.fields}
            return not any(
                key_of(column) in stored for column in {*(now or ())} - {*(before or ())}
            )
        return False

    return not all(map(is_harmless, edited))


def _holds_files(run: Run, member: Member) -> bool:
    ledger, dialect = run.ledger.table, run.warehouse.dialect
    rows = (
        f"(SELECT * FROM {ledger.sql} WHERE kind = 'file' AND feed = {dialect.text(member.feed)})"
    )
    latest = dialect.first_of_each(rows, ("target", "item"), "recorded_at DESC")
    select = f"SELECT 1 FROM ({latest}) AS files WHERE outcome IN ('held', 'failed') LIMIT 1"
    return bool(ledger.found() and run.warehouse.select(select))


def _holds_any(run: Run, table: Table, words: list[str]) -> bool:
    dialect = run.warehouse.dialect
    tests = [
        f"{dialect.as_text(dialect.name(field.name), field.type)} IN ({dialect.texts(words)})"
        for field in table.fields
        if not (field.repeated or field.fields)
    ]
    return bool(
        run.warehouse.select(f"""
            SELECT 1 FROM {dialect.table(table.name)} AS {ROWS}
            WHERE {dialect.any_row(table, ROWS)} AND ({" OR ".join(tests) or "FALSE"}) LIMIT 1""")
    )
