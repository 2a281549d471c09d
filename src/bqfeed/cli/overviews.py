"""What `status`, `history` and `check` print."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Sequence
from itertools import groupby
from textwrap import indent
from typing import TYPE_CHECKING

from bqfeed.cli.display import counted, printable, problem_lines, reason_line, result_line
from bqfeed.report import StepResult
from bqfeed.spec.quantities import spell_size

if TYPE_CHECKING:
    from bqfeed.check import Check
    from bqfeed.path_check import PathCheck
    from bqfeed.status import FeedStatus
    from bqfeed.tables import TableFacts

_DOLLARS_PER_TIB = 6.25
_MOST_SHOWN = 20


def _time(moment: dt.datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "-"


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


def _work_lines(work: Sequence[StepResult]) -> list[str]:
    """Each piece with its reason, up to a screenful."""
    lines = [
        f"{result_line(each)}\n  {printable(each.reason)}".rstrip() for each in work[:_MOST_SHOWN]
    ]
    return lines + [f"And {len(work) - _MOST_SHOWN:,} more."] * (len(work) > _MOST_SHOWN)


def _cost(billed: int) -> str:
    dollars = billed / 2**40 * _DOLLARS_PER_TIB
    return f"Reads {spell_size(billed)}: about ${dollars:.4f} at ${_DOLLARS_PER_TIB} a TiB."


def plan_text(title: str, work: Sequence[StepResult]) -> str:
    """Up to a screenful for each step, so that the last report is shown too."""
    lines = [title]
    for _, own in groupby(work, lambda result: (result.feed, result.step)):
        lines += (indent(line, "  ") for line in _work_lines(list(own)))
    if billed := [result.billed for result in work if result.billed is not None]:
        lines.append(_cost(sum(billed)))
    return "\n".join(lines)


def show_status(feeds: Sequence[FeedStatus], *, with_pending: bool) -> None:
    if not feeds:
        return print("The project has no feeds.")
    rows = [(f.feed, f.state, f.trigger, _time(f.last_run), _time(f.next_slot)) for f in feeds]
    _print_table([("FEED", "STATE", "TRIGGER", "LAST RUN", "NEXT SLOT"), *rows])
    for feed in feeds:
        if feed.overdue:
            print(f"\nOverdue in {feed.feed}:\n  {feed.overdue}")
        for title, problems in (
            ("Held", feed.held),
            ("Failed", feed.failed),
            ("Not taken", feed.near_misses),
        ):
            if problems:
                print(
                    f"\n{title} in {feed.feed}:\n{indent(problem_lines(problems, most=None), '  ')}"
                )
        for title, work in (("Outdated", feed.outdated), ("Pending", feed.pending * with_pending)):
            if work:
                print(
                    f"\n{title} in {feed.feed}:",
                    *(indent(t, "  ") for t in _work_lines(work)),
                    sep="\n",
                )
        if with_pending and feed.state == "ok":
            print(f"\n{feed.feed} is up to date. {_awaited(feed)}")
    if any(feed.outdated for feed in feeds):
        print(
            "\n`bqfeed redo` does the outdated work again, and `bqfeed skip` accepts it as it is.",
            file=sys.stderr,
        )
    if any(feed.held or feed.failed for feed in feeds):
        print(
            "\n`bqfeed retry` tries these again, and `bqfeed skip` records them as done.",
            file=sys.stderr,
        )


def _awaited(feed: FeedStatus) -> str:
    if feed.next_slot:
        return f"Its next slot is at {_time(feed.next_slot)}."
    if feed.trigger == "by name":
        return f"It has no trigger, so it runs only with `bqfeed run {feed.feed}`."
    hint = " `bqfeed check PATH` says why a file was not taken." * ("file " in feed.trigger)
    return printable(f"It waits for a change in the {feed.trigger}.{hint}")


def show_history(results: Sequence[StepResult], with_files: bool) -> None:
    if not results:
        print("Nothing has run yet.")
    run = ""
    for result in results:
        if result.run != run:
            print(f"{_time(result.at)}  run {(run := result.run)}")
        print(f"  {result_line(result, least_seconds=0.001)}{reason_line(result, ' ' * 4)}")
        details = [
            *map(printable, result.paths if with_files else ()),
            problem_lines(result.problems),
        ]
        print(indent("".join(f"{detail}\n" for detail in details if detail), "      "), end="")


def show_tables(tables: Sequence[TableFacts]) -> None:
    if not tables:
        return print("There are no tables yet.")
    rows = (
        (
            t.name,
            t.kind.lower() if t.rows is None else f"{t.rows:,}",
            _time(t.written),
            "; ".join(t.sources) or "-",
        )
        for t in tables
    )
    _print_table([("TABLE", "ROWS", "WRITTEN", "COMES FROM"), *rows])
    for table in (table for table in tables if table.columns):
        print()
        _print_table(
            [("COLUMN", "TYPE", ""), *((c.name, c.type, c.description) for c in table.columns)]
        )
        facts = {
            "Partitioned by": table.partition_by,
            "Clustered by": ", ".join(table.cluster_by),
            "Read by": "; ".join(table.readers),
        }
        print(printable("".join(f"\n{title} {text}" for title, text in facts.items() if text)))
    return None


def show_check(check: Check) -> None:
    verdict = "has problems" if check.problems else "is valid"
    print(f"feeds.yaml {verdict}: {counted(len(check.feeds), 'feed')}.")
    pending = [result for feed in check.feeds for result in (*feed.pending, *feed.outdated)]
    shown = set()
    for result in pending:
        print(*_work_lines([result]))
        if result.sql and result.sql not in shown:
            shown.add(result.sql)
            print(indent(printable(result.sql.strip()), "    "))
        if result.billed is not None:
            print(f"    {_cost(result.billed)}")
    if not pending:
        print("Nothing is pending.")
    if check.reached:
        print(f"These connections work: {', '.join(check.reached)}.")
    if check.deployment:
        print(check.deployment)


def show_path_check(answer: PathCheck) -> None:
    for taker in answer.takers:
        values = ", ".join(f"{name}={value}" for name, value in taker.values.items())
        into = f", into {' and '.join(taker.tables)}" if taker.tables else ""
        by = f"{taker.pattern} ({values})" if values else taker.pattern
        print(printable(f"The feed {taker.feed} takes {answer.path} by {by}{into}."))
    if not answer.takers:
        print(printable("\n  ".join([f"No feed takes {answer.path}.", *answer.reasons])))
