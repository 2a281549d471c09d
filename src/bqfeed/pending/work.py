"""A piece of work, what is known of it, and the verdict on it. All are plain values."""

import datetime as dt
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from bqfeed.patterns import Values

# Of a file, a table or a slot: a digest of it, and the latest loading of files on its behalf.
Version = tuple[str, int]


class Work(Struct, frozen=True):
    """One step for one part: a file, or one value of the variables that it uses."""

    # Stays the same when the step is renamed, moved or edited. For a file, it is the table.
    writer: str
    part: str
    # The table or path. Empty for a script.
    output: str
    values: Values
    rank: str
    # What it is made from: what set it off, and for each table the latest commit that bears on it.
    causes: Mapping[str, Version]
    tables: Mapping[str, int] = {}
    # All else that a failure could depend on.
    context: str = ""
    # Whether all of its files were undone, so that to do it is to take its result away.
    is_retracted: bool = False
    # For each lookup, the time of its latest correction. That outdates the work, and no more.
    corrections: Mapping[str, int] = {}

    @property
    def id(self) -> tuple[str, str]:
        return self.writer, self.part


class Past(Struct, frozen=True):
    """The latest try at a piece of work."""

    outcome: str
    run: str
    time: dt.datetime
    causes: Mapping[str, Version]
    # The latest commit that it saw of each table, and of any other.
    tables: Mapping[str, int] = {}
    since: int = 0
    context: str = ""
    failures: int = 0
    is_transient: bool = False
    wait: int = 0
    # Whether an earlier definition of the step made it; and whether its table has been dropped.
    is_edited: bool = False
    is_void: bool = False


class Verdict(Struct, frozen=True):
    kind: Literal["due", "waiting", "outdated", "superseded", "done", "held", "failed"]
    reason: str = ""
    # It is to be done in this run, or as soon as what it waits for is.
    will_run: bool = False
    # It is superseded, and its record does not say so yet.
    is_news: bool = False
    # It is due only so that its destination holds this value again.
    is_return: bool = False
    # It would be due if the tables that it reads held its value.
    lacks_source: bool = False
    # It waits for another feed's due work.
    is_behind_others: bool = False
    # When to look again.
    until: dt.datetime | None = None


class Setting(Struct, frozen=True):
    """What the judge must know of the work around a piece of work."""

    # It overwrites its destination, and no value of its step is greater.
    is_latest: bool = False
    # It may be done again unasked when a table that it reads has changed.
    is_repeatable: bool = True
    # A greater value has its destination, and no later step needs this one.
    is_outranked: bool = False
    # Its destination holds another value, and a later step needs this one.
    is_wanted: bool = False
    # It is the greatest value, and a lesser one has come since.
    must_return: bool = False
    # A work table that it reads holds another value.
    lacks_source: bool = False
    # It is a fetch that was edited, and has not read the rows behind its cursor since.
    has_other_question: bool = False
    # Its table has rows that the step could no longer take back; and it would clear them away.
    has_other_layout: bool = False
    rebuilds: bool = False
    is_forced: bool = False
    # The verdict that takes the place of "due", if it must wait; and that for a new file only.
    blocker: Verdict | None = None
    pause: Verdict | None = None


def spelled(values: Values) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


def part_of(values: Mapping[str, object]) -> str:
    return "part:" + "/".join(f"{name}={value}" for name, value in sorted(values.items()))
