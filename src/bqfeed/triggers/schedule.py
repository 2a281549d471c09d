"""The slots of a schedule. A feed with no trigger has one slot for each time that it is named."""

import datetime as dt
from collections.abc import Iterator
from itertools import takewhile
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.notes import Note
from bqfeed.run import Run
from bqfeed.spec.resolved import Feed
from bqfeed.triggers.cause import Cause

_TICK = dt.timedelta(seconds=1)


class Cursor(Struct, frozen=True, omit_defaults=True):
    """Times are in UTC."""

    # Every slot up to this one has been started.
    latest: dt.datetime
    unfinished: tuple[dt.datetime, ...] = ()
    # The downloads and steps as they were when a slot last came through to its end.
    settled: str = ""
    # The steps that a run by name started under. After an edit it is not resumed.
    steps: str = ""


def slots_from(
    feed: Feed, moment: dt.datetime, *, backwards: bool = False
) -> Iterator[dt.datetime]:
    """The slots after a moment, or those up to it, in UTC."""
    from cronsim import CronSim

    start = (moment + _TICK if backwards else moment).replace(microsecond=0)
    slots = CronSim(
        feed.schedule or "0 0 * * *",
        start.astimezone(ZoneInfo(feed.timezone)),
        reverse=backwards,
    )
    in_utc = (slot.astimezone(dt.UTC) for slot in slots)
    # In the hour that the clocks repeat, the walk can start on the wrong side of the moment.
    return (slot for slot in in_utc if (slot <= moment if backwards else slot > moment))


def cause_of(feed: Feed, slot: dt.datetime, *, is_new: bool = False) -> Cause:
    local = slot.astimezone(ZoneInfo(feed.timezone))
    return Cause(
        f"slot:{slot.isoformat()}",
        "slot",
        {"run_date": local.date(), "run_time": local},
        is_new=is_new,
    )


def uses_time(feed: Feed) -> bool:
    """Whether a slot's work depends on which slot it is, so that a missed one must be made up."""
    return any(step.reads_by_trigger for step in feed.steps)


class Slots:
    def __init__(self, run: Run, feed: Feed) -> None:
        self._run = run
        self._feed = feed
        self._note = Note(run.store, Cursor, "slots", str(bool(feed.schedule)), feed.steps[0].key)
        self._steps = fingerprint([step.definition for step in feed.steps])
        self.cursor = self._note.read()

    def due(self, *, with_latest: bool) -> list[dt.datetime]:
        """In order. `with_latest` adds the latest slot even if it is finished."""
        return self._scheduled(with_latest) if self._feed.schedule else self._named(with_latest)

    def _scheduled(self, with_latest: bool) -> list[dt.datetime]:
        cursor, feed = self.cursor, self._feed
        latest = next(slots_from(feed, self._run.now, backwards=True))
        if cursor is None:
            return [latest]
        slots = {*cursor.unfinished, *([latest] if latest > cursor.latest or with_latest else [])}
        if not uses_time(feed):
            return sorted(slots)[-1:]
        return sorted(
            slots.union(takewhile(lambda slot: slot < latest, slots_from(feed, cursor.latest)))
        )

    def _named(self, with_latest: bool) -> list[dt.datetime]:
        cursor, run = self.cursor, self._run
        if run.is_dry or run.retried:
            return [cursor.latest] if cursor and (with_latest or cursor.unfinished) else []
        if (
            cursor
            and cursor.unfinished
            and cursor.steps == self._steps
            and self._feed.name not in run.forced
        ):
            return [cursor.latest]
        return [run.now.astimezone(dt.UTC)]

    def is_new(self, slot: dt.datetime) -> bool:
        return self.cursor is None or slot > self.cursor.latest

    def is_finished(self, slot: dt.datetime) -> bool:
        return bool(
            self.cursor and slot <= self.cursor.latest and slot not in self.cursor.unfinished
        )

    def start(self, slot: dt.datetime) -> None:
        """Note a slot that could not be found again from the cursor after a crash."""
        if not (self._feed.schedule and self.cursor and slot > self.cursor.latest):
            self.end(slot, is_finished=False)

    def end(self, slot: dt.datetime, *, is_finished: bool, settled: str = "") -> None:
        cursor = self._note.read() or Cursor(slot)
        keeps_older = self._feed.schedule and uses_time(self._feed)
        unfinished = {
            other for other in cursor.unfinished if other > slot or (keeps_older and other < slot)
        }
        self.cursor = replace(
            cursor,
            latest=max(cursor.latest, slot),
            unfinished=tuple(sorted(unfinished if is_finished else {*unfinished, slot})),
            settled=settled,
            steps=self._steps,
        )
        self._note.write(self.cursor)
