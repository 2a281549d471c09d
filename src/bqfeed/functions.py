"""The project's `functions`: persistent ones are installed, and TEMP ones go with each query."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

from bqfeed.digest import fingerprint
from bqfeed.errors import QueryError
from bqfeed.ledger.items import FUNCTIONS
from bqfeed.ledger.records import Installed, Record
from bqfeed.ledger.scope import Scope
from bqfeed.run import Run
from bqfeed.sqltext import routines
from bqfeed.sqltext.words import statements_of, words_of

_TARGET = "functions"
_LINE = re.compile(r"line (\d+)(, column \d+)?")


def install_functions(run: Run, *, again: bool = False) -> None:
    """Run the files if any has changed since they were last run."""
    if not run.config.functions or (_are_installed(run) and not again):
        return
    files = {path: routines.for_installing(sql) for path, sql in run.config.functions.items()}
    for path in _callees_first(files):
        try:
            with run.warehouse.session():
                if words_of(files[path]):
                    run.warehouse.query(files[path], {})
        except QueryError as error:
            error.location = ", ".join(filter(None, (path, error.location)))
            raise
    run.ledger.add([Record(_TARGET, FUNCTIONS, Installed(digest=_digest(run)))])


def _digest(run: Run) -> str:
    environment = run.config.environment
    places = run.config.dataset, environment.datasets, environment.storage, environment.buckets
    return fingerprint(run.config.functions, places)


def _are_installed(run: Run) -> bool:
    run.ledger.recall(Scope([FUNCTIONS]))
    record = run.ledger.latest(Installed, _TARGET, FUNCTIONS)
    return record is not None and record.facts.digest == _digest(run)


def _callees_first(files: Mapping[str, str]) -> list[str]:
    """BigQuery creates no function that calls one which does not exist yet."""
    homes = {
        routine.name.lower(): path
        for path, sql in files.items()
        for routine in routines.routines_in(sql)
    }
    needs = {
        path: sorted(
            {homes.get(routines.called(call), path) for call in routines.calls_in(sql)} - {path}
        )
        for path, sql in files.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        return list(files)


@contextmanager
def with_functions(run: Run, sql: str) -> Iterator[str]:
    """A user's SQL, ready to call the project's functions. Send it inside the block.

    The TEMP functions that it calls are put in front of it. Persistent ones that are new or
    changed, and not installed yet, stand in as TEMP functions too. A QueryError from the block is
    given the line that it has in the user's own text.
    """
    files = run.config.functions
    homes = {
        routine: path for path, text in files.items() for routine in routines.routines_in(text)
    }
    needed = routines.needed_by(sql, homes)
    if all(routine.is_temporary for routine in needed) or _are_installed(run):
        needed = routines.needed_by(sql, (routine for routine in homes if routine.is_temporary))
    names = {r.name.lower(): re.sub(r"\W", "_", r.name) for r in needed if r.can_be_temporary}
    if not names:
        yield sql
        return
    sql = routines.with_calls_renamed(sql, names)
    start = _after_declarations(sql)
    # For each line of the whole: its file, or "" for the user's SQL, and its number there.
    own = [("", number) for number in range(1, sql.count("\n") + 2)]
    lines, definitions = own[: sql.count("\n", 0, start) + bool(start)], "\n" * bool(start)
    for routine in needed:
        if name := names.get(routine.name.lower()):
            text = routines.with_calls_renamed(routines.as_temporary(routine, name), names)
            first = files[homes[routine]].count("\n", 0, routine.name_start) + 1
            lines += [(homes[routine], first + more) for more in range(text.count("\n") + 1)]
            definitions += f"{text}\n"
    lines += own[sql.count("\n", 0, start) :]
    try:
        yield sql[:start] + definitions + sql[start:]
    except QueryError as error:
        if (found := _LINE.fullmatch(error.location)) and int(found[1]) <= len(lines):
            path, number = lines[int(found[1]) - 1]
            error.location = f"{path}, line {number}" if path else f"line {number}{found[2] or ''}"
        raise


def _after_declarations(sql: str) -> int:
    """A script's DECLAREs must come before all else."""
    start = 0
    for words, end in statements_of(sql):
        if words[0].keyword != "DECLARE":
            break
        start = end
    return start
