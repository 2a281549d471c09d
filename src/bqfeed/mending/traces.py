"""Finds the rejects and messages that may quote rows which are being erased."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from msgspec.structs import replace

from bqfeed.alerts.memory import Finding, editing
from bqfeed.columns.own import ROWS
from bqfeed.headers import key_of
from bqfeed.ledger.records import Facts, Record, Tried
from bqfeed.ports import Transaction
from bqfeed.reading.source import NOT_SHOWN
from bqfeed.report import Problem
from bqfeed.run import Run
from bqfeed.schema import Table
from bqfeed.steps.load.rejects import rejects_of

# With more values than this to look for, all of the table's rejects go.
_MOST_VALUES = 10_000
# A shorter value counts only in its own column.
_TELLING = 4


def rejects_to_erase(
    run: Run, table: Table, condition: str, named: Collection[str], words: Collection[str]
) -> str:
    """What stands after FROM for them, or "" if there are none.

    A reject is only text. It goes if it has one of the `words`, or a value that only erased rows
    have, in a text column or in one of those `named`.
    """
    dialect, name = run.warehouse.dialect, rejects_of(table.name)
    if not run.table(name):
        return ""
    values = _own_values(run, table, condition, named)
    having = f"{dialect.table(name)} WHERE raw != {dialect.text(NOT_SHOWN)} AND"
    if len(values) > _MOST_VALUES:
        return f"{having} TRUE"
    quotes = _test_for(table, values, named, words)
    rows = run.warehouse.read(f"SELECT file, line, reason, raw FROM {dialect.table(name)}")
    found = {
        f"{row['line']} {row['file']}"
        for batch in rows.batches
        for row in batch.to_pylist()
        if quotes(row["raw"] or "", row["reason"] or "")
    }
    return (
        f"{having} CAST(line AS STRING) || ' ' || file IN ({dialect.texts(found)})" if found else ""
    )


def _own_values(run: Run, table: Table, condition: str, named: Collection[str]) -> list[Any]:
    dialect = run.warehouse.dialect
    selects = [
        f"""SELECT {at}, {dialect.as_text(dialect.name(field.name), field.type)} AS _bqfeed_value
            FROM {dialect.table(table.name)} AS {ROWS} WHERE {dialect.any_row(table, ROWS)}
            GROUP BY 2 HAVING COUNTIF({condition}) = COUNT(*)"""
        for at, field in enumerate(table.fields)
        if not (field.repeated or field.fields or field.name.startswith("_source_"))
        if field.type == "STRING" or key_of(field.name) in named
    ]
    union = " UNION ALL ".join(selects)
    return (
        run.warehouse.select(
            f"SELECT * FROM ({union}) AS own WHERE _bqfeed_value != '' LIMIT {_MOST_VALUES + 1}"
        )
        if union
        else []
    )


def _test_for(
    table: Table, values: list[Any], named: Collection[str], words: Collection[str]
) -> Callable[[str, str], bool]:
    telling = {text for text in (*(text for _, text in values), *words) if len(text) >= _TELLING}
    placed = {(at, text) for at, text in values if key_of(table.fields[at].name) in named}
    patterns = [
        *(rf"(?<!\w){re.escape(text)}(?!\w)" for text in telling),
        *(
            rf'"{re.escape(table.fields[at].name)}"\s*:\s*"?{re.escape(t)}(?!\w)'
            for at, t in placed
        ),
    ]
    anywhere = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def quotes(raw: str, reason: str) -> bool:
        cells = (cell.strip(' "') for cell in re.split("[,;\t|]", raw))
        return bool(anywhere.search(f"{raw}\n{reason}")) or not placed.isdisjoint(enumerate(cells))

    return quotes


def _blanked(problem: Problem) -> Problem:
    hint = "If it still stands, `bqfeed retry` tells it again."
    message = "Its message was erased, since it may have quoted erased rows."
    return Problem(message, problem.location, hint, problem.path, problem.line)


def blank_messages(
    run: Run, transaction: Transaction, targets: Collection[str]
) -> Iterator[Record[Facts]]:
    """Removes the ledger's records of problems with these targets, and gives them back blanked."""
    ledger, dialect = run.ledger.table, run.warehouse.dialect
    own = " OR ".join(
        f"target = {dialect.text(t)} OR STARTS_WITH(target, {dialect.text(t + '#')})"
        for t in targets
    )
    condition = f"({own}) AND {dialect.json_text('detail', 'problem.message')} IS NOT NULL"
    records = list(ledger.records(run.warehouse.select(f"{ledger.select()} WHERE {condition}")))
    if records:
        # Not one that another worker adds meanwhile, which would be lost.
        newest = f"{dialect.micros('recorded_at')} <= {max(record.at for record in records)}"
        statement = f"DELETE FROM {ledger.sql} WHERE {condition} AND {newest}"
        transaction.execute(statement, writes=ledger.beside("ledger"))
    for record in records:
        assert isinstance(record.facts, Tried) and record.facts.problem
        yield replace(record, facts=replace(record.facts, problem=_blanked(record.facts.problem)))


def blank_alerts(run: Run, feeds: Collection[str]) -> None:
    def blanked(finding: Finding) -> Finding:
        return (
            finding
            if finding.kind == "overdue"
            else replace(finding, problem=_blanked(finding.problem))
        )

    for feed in feeds:
        with editing(run.store, feed) as memory:
            memory.standing = {key: blanked(each) for key, each in memory.standing.items()}
            memory.unsent = [
                replace(a, troubles=list(map(blanked, a.troubles))) for a in memory.unsent
            ]
