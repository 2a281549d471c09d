"""Questions about the past, which no plan depends on."""

import datetime as dt
import sys
from collections.abc import Iterable, Sequence
from typing import Any, cast

from msgspec.structs import replace

from bqfeed.ledger.records import Answer, LoadedFile, Part, Record, moment
from bqfeed.ledger.table import LedgerTable
from bqfeed.report import Outcome, StepResult, remarks

_Told = Record[LoadedFile | Part | Answer]


def history(ledger: LedgerTable, feeds: Sequence[str], runs: int) -> list[StepResult]:
    """What the latest runs did, oldest first."""
    if not ledger.found():
        return []
    dialect = ledger.warehouse.dialect
    wanted = "step != ''" + (f" AND feed IN ({dialect.texts(feeds)})" if feeds else "")
    # Most records are of files that loaded with nothing to tell, and most of each is detail.
    notes = ", ".join(dialect.json_text("detail", key) for key in ("context", "rejected", "remark"))
    is_plain = f"kind = 'file' AND outcome = 'done' AND COALESCE({notes}) IS NULL"
    detail = f"CASE WHEN {is_plain} THEN '{{}}' ELSE detail END"
    rows = ledger.warehouse.each_row(f"""
        {ledger.select(detail)} WHERE {wanted} AND run IN (
            SELECT run FROM {ledger.sql} WHERE {wanted}
            GROUP BY run ORDER BY MAX(recorded_at) DESC LIMIT {runs})
        ORDER BY recorded_at, kind DESC, item""")
    return _results(cast(Iterable[_Told], ledger.records(rows)))


def _results(records: Iterable[_Told]) -> list[StepResult]:
    groups: dict[object, list[_Told]] = {}
    for record in records:
        values = "" if isinstance(record.facts, LoadedFile) else str(record.facts.values)
        key = record.run, record.feed, record.step, record.outcome, record.target, values
        groups.setdefault(key, []).append(record)
    return [_result(group) for group in groups.values()]


def _result(records: list[_Told]) -> StepResult:
    first = records[0]
    result = StepResult(
        feed=first.feed,
        step=first.step,
        outcome=cast(Outcome, first.outcome),
        # The console keeps several answers, which share their paths.
        paths=[sys.intern(record.item) for record in records if _is_of_file(record)],
        # What is past is not to be mended from here.
        problems=list(
            dict.fromkeys(replace(p, remedies=()) for r in records if (p := r.facts.problem))
        ),
        run=first.run,
        at=first.time,
    )
    if isinstance(first.facts, LoadedFile):
        result.target, result.files = first.target, len(records)
        result.rows = sum(record.rows for record in records)
        files = {r.item: r.facts for r in records if isinstance(r.facts, LoadedFile)}
        result.rejected = sum(facts.rejected for facts in files.values())
        result.reason = remarks({path: facts.remark for path, facts in files.items()})
    else:
        result.target, result.values = first.facts.destination, first.facts.values
        result.rows, result.bytes = first.rows, first.facts.size or None
    if first.outcome not in ("done", "undone", "erased") or first.target.startswith(
        ("fetch ", "script ")
    ):
        result.rows = None
    return result


def _is_of_file(record: _Told) -> bool:
    facts = record.facts
    return isinstance(facts, LoadedFile) or (isinstance(facts, Answer) and bool(facts.version))


def last_runs(ledger: LedgerTable) -> dict[str, dt.datetime]:
    if not ledger.found():
        return {}
    latest = ledger.warehouse.dialect.micros("MAX(recorded_at)")
    rows: list[Any] = ledger.warehouse.select(
        f"SELECT feed, {latest} FROM {ledger.sql} WHERE step != '' GROUP BY feed"
    )
    return {feed: moment(at) for feed, at in rows}
