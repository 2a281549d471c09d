"""Whether a feed has gone without data for longer than its `expect` allows."""

import datetime as dt
from collections.abc import Iterable

from bqfeed.alerts.memory import AlertState, recall
from bqfeed.run import Run
from bqfeed.spec.alerting import By, Every, parse_expect
from bqfeed.spec.quantities import zone_named
from bqfeed.spec.resolved import Feed

# What is due at 02:00 may well come on the evening before.
_EARLY = dt.timedelta(hours=12)
ARRIVED = ("done", "superseded")


def overdue_text(run: Run, feed: Feed) -> str:
    """What was expected and has not come, or nothing. It asks the ledger, and writes nothing."""
    memory = recall(run.store, feed.name)
    memory.arrived = latest([memory.arrived, recorded_arrival(run, feed)])
    return silence(feed, memory, run.now)


def latest(moments: Iterable[dt.datetime | None]) -> dt.datetime | None:
    return max(filter(None, moments), default=None)


def arrival_steps(feed: Feed) -> list[str]:
    """The steps whose work is new data. A report that is written daily is no sign of a delivery."""
    loads, downloads = [s for s in feed.steps if s.files], [s for s in feed.steps if s.fetches]
    return [step.name for step in loads or downloads or feed.steps]


def recorded_arrival(run: Run, feed: Feed) -> dt.datetime | None:
    if not (ledger := run.ledger.table.found()):
        return None
    dialect = run.warehouse.dialect
    ((micros,),) = run.warehouse.select(f"""
        SELECT {dialect.micros("MAX(recorded_at)")} FROM {dialect.table(ledger.name)}
        WHERE feed = {dialect.text(feed.name)} AND outcome IN ({dialect.texts(ARRIVED)})
          AND step IN ({dialect.texts(arrival_steps(feed))})""")
    return dt.datetime.fromtimestamp(micros / 1e6, dt.UTC) if isinstance(micros, int) else None


def silence(feed: Feed, memory: AlertState, now: dt.datetime) -> str:
    rule = parse_expect(feed.options.expect)
    zone = zone_named((isinstance(rule, By) and rule.zone) or feed.timezone)
    if (start := memory.arrived or memory.since) is None:
        return ""
    if isinstance(rule, Every):
        is_overdue = now - start > rule.gap
    else:
        deadline = _last_deadline(rule, now.astimezone(zone))
        opening = min(deadline.replace(hour=0, minute=0), deadline - _EARLY)
        is_overdue = start < (opening if memory.arrived else deadline)
    if not is_overdue:
        return ""
    last = f"{start.astimezone(zone):%Y-%m-%d %H:%M} {zone}"
    since = f"the last came on {last}" if memory.arrived else f"none has come since {last}"
    return f"Data is expected {feed.options.expect}, and {since}."


def _last_deadline(rule: By, now: dt.datetime) -> dt.datetime:
    days = (now.date() - dt.timedelta(days=back) for back in range(8))
    deadlines = (dt.datetime.combine(day, rule.time, now.tzinfo) for day in days)
    return next(at for at in deadlines if at.weekday() in rule.days and at <= now)
