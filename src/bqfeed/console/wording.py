"""Facts in plain words, for the templates."""

import datetime as dt
from collections.abc import Callable
from typing import Any

from cronsim import CronSim

from bqfeed.result import text_of
from bqfeed.spec.quantities import spell_size
from bqfeed.spec.resolved import Feed, Step
from bqfeed.steps import kind_of

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
_LONGEST_CELL = 300
_STATES = {
    "ok": "Up to date",
    "new": "Not run yet",
    "pending": "Work due",
    "superseded": "Replaced by newer",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def relative(moment: dt.datetime) -> str:
    seconds = (dt.datetime.now(dt.UTC) - moment).total_seconds()
    for unit, length in _UNITS:
        if abs(seconds) >= length:
            span = counted(int(abs(seconds) / length + 0.5), unit)
            return f"{span} ago" if seconds > 0 else f"in {span}"
    return "just now" if seconds >= 0 else "within a minute"


def clock(moment: dt.datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def schedule_words(feed: Feed) -> str:
    return CronSim(feed.schedule, dt.datetime.now(dt.UTC)).explain()


def trigger_words(feed: Feed) -> str:
    if feed.schedule:
        return f"{schedule_words(feed)} ({feed.timezone})"
    events = [f"a file lands at {pattern}" for pattern in feed.files]
    events += [f"the table {pattern} is written" for pattern in feed.tables]
    return f"When {' and '.join(events)}" if events else "Only when asked"


def step_words(step: Step) -> str:
    return kind_of(step).words(step)


def step_sql(step: Step) -> str:
    return step.sql.strip() or (f"SELECT * FROM `{step.source_table}`" if step.source_table else "")


def cell(value: object) -> str:
    text = text_of(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


FILTERS: dict[str, Callable[..., Any]] = {
    "cell": cell,
    "clock": clock,
    "counted": counted,
    "number": "{:,}".format,
    "relative": relative,
    "size": spell_size,
    "state": lambda state: _STATES.get(state, state.capitalize()),
    "step_sql": step_sql,
    "step_words": step_words,
    "trigger_words": trigger_words,
}
