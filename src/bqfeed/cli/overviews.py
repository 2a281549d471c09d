"""What `status`, `history` and `check` print."""

import datetime as dt
import sys
from collections.abc import Sequence
from textwrap import indent

from bqfeed.cli.display import counted, printable, problem_lines, result_line
from bqfeed.inspection import Check, FeedStatus, PathCheck
from bqfeed.report import StepResult
from bqfeed.spec.quantities import spell_size

_DOLLARS_PER_TIB = 6.25


def _time(moment: dt.datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "-"


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


def show_status(feeds: Sequence[FeedStatus]) -> None:
    if not feeds:
        return print("The project has no feeds.")
    rows = [(f.feed, f.state, f.trigger, _time(f.last_run), _time(f.next_slot)) for f in feeds]
    _print_table([("FEED", "STATE", "TRIGGER", "LAST RUN", "NEXT SLOT"), *rows])
    for feed in feeds:
        if feed.overdue:
            print(f"\nOverdue in {feed.feed}:\n  {feed.overdue}")
        for title, problems in (("Held", feed.held), ("Failed", feed.failed)):
            if problems:
                print(
                    f"\n{title} in {feed.feed}:\n{indent(problem_lines(problems, most=None), '  ')}"
                )
    if any(feed.held or feed.failed for feed in feeds):
        print(
            "\n`bqfeed retry` tries these again, and `bqfeed skip` records them as done.",
            file=sys.stderr,
        )


def show_history(results: Sequence[StepResult], with_files: bool) -> None:
    if not results:
        print("Nothing has run yet.")
    run = ""
    for result in results:
        if result.run != run:
            print(f"{_time(result.at)}  run {(run := result.run)}")
        print(f"  {result_line(result)}")
        details = [
            *map(printable, result.paths if with_files else ()),
            problem_lines(result.problems),
        ]
        print(indent("".join(f"{detail}\n" for detail in details if detail), "      "), end="")


def show_check(check: Check) -> None:
    verdict = "has problems in its SQL" if check.problems else "is valid"
    print(f"feeds.yaml {verdict}: {counted(len(check.feeds), 'feed')}.")
    pending = [result for feed in check.feeds for result in feed.pending]
    shown = set()
    for result in pending:
        print(result_line(result))
        if result.sql and result.sql not in shown:
            shown.add(result.sql)
            print(indent(printable(result.sql.strip()), "    "))
        if result.billed is not None:
            print(
                f"    Reads {spell_size(result.billed)}: about"
                f" ${result.billed / 2**40 * _DOLLARS_PER_TIB:.4f} at ${_DOLLARS_PER_TIB} a TiB."
            )
    if not pending:
        print("Nothing is pending.")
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
