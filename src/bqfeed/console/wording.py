"""Facts in plain words, for the templates."""

import datetime as dt
from collections.abc import Callable
from typing import Any

from cronsim import CronSim

from bqfeed.result import text_of
from bqfeed.spec.quantities import spell_size
from bqfeed.spec.resolved import Feed, Step
from bqfeed.steps import kind_of

_UNITS = (("hour", 3600), ("minute", 60))
_BY_THE_CALENDAR = 12 * 3600
_LONGEST_CELL = 80
_TYPES = {
    **dict.fromkeys(("FLOAT64", "NUMERIC", "BIGNUMERIC"), "number"),
    "STRING": "text",
    "INT64": "whole number",
    "BOOL": "true or false",
    "ARRAY": "list",
    "DATETIME": "date and time",
    "TIMESTAMP": "instant",
    "STRUCT": "record",
    "JSON": "JSON",
}
_STATES = {
    "ok": "Up to date",
    "new": "Not run yet",
    "pending": "Work due",
    "superseded": "Replaced by newer",
    "unchanged": "Nothing new",
    "rejected": "Rows left out",
    "undone": "Taken back",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def relative(moment: dt.datetime) -> str:
    seconds = (dt.datetime.now(dt.UTC) - moment).total_seconds()
    days = (dt.datetime.now(dt.UTC).astimezone().date() - moment.astimezone().date()).days
    if abs(seconds) >= _BY_THE_CALENDAR and days:
        span = counted(abs(days), "day")
        return {1: "yesterday", -1: "tomorrow"}.get(days) or (
            f"{span} ago" if days > 0 else f"in {span}"
        )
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
    "day": lambda moment: f"{moment.astimezone():%A, %d %B %Y}",
    "hour": lambda moment: f"{moment.astimezone():%H:%M}",
    "type_words": lambda type: _TYPES.get(type.partition("<")[0], type.lower()),
    "whole": text_of,
    "number": "{:,}".format,
    "relative": relative,
    "size": spell_size,
    "state": lambda state: _STATES.get(state, state.capitalize()),
    "step_sql": step_sql,
    "step_words": step_words,
    "trigger_words": trigger_words,
}
