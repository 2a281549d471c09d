"""Which slots a feed owes. One with no trigger has a slot for each time that it is named.

The ledger says what was done for a slot. A note, the cursor, says which slots to ask it about.
"""

import datetime as dt
from itertools import islice, takewhile

from msgspec import Struct
from msgspec.structs import replace

from bqfeed.digest import fingerprint
from bqfeed.ledger.records import Answer, Part
from bqfeed.ledger.scope import Scope
from bqfeed.names import fill_path, match_path
from bqfeed.notes import Note
from bqfeed.pending.causes import Cause
from bqfeed.pending.lookups import corrected_at
from bqfeed.pending.scene import Scene
from bqfeed.pending.schedule import cause_of, slot_of, slots_from
from bqfeed.pending.work import part_of
from bqfeed.spec.resolved import Feed, Step

# Clocks differ by less than this. A cursor that is further ahead was left by a wrong one.
_SKEW = dt.timedelta(minutes=10)
# A late file is looked for among so many past slots.
_MOST_LATE_SLOTS = 10_000


class Cursor(Struct, frozen=True, omit_defaults=True):
    """Times are in UTC."""

    # Every slot from the first to the latest has been started, or was not owed.
    first: dt.datetime | None = None
    latest: dt.datetime | None = None
    unfinished: tuple[dt.datetime, ...] = ()
    # The steps, as they were when a slot was last taken through them.
    steps: str = ""
    # All that the feed's work depends on, as it was when that work was last all done.
    settled: str = ""
    # The newest of the files that belong to a slot, when they were last listed.
    listed: float | None = None
    # Each time zone that slots were started in, with the latest of those slots.
    zones: tuple[tuple[str, dt.datetime], ...] = ()


class Slots:
    def __init__(self, scene: Scene, feed: Feed) -> None:
        self._scene, self._run, self._feed = scene, scene.run, feed
        key = str(bool(feed.schedule)), scene.feed_ids[feed.name]
        self._note = Note(scene.run.store, Cursor, "slots", *key)
        self._steps = fingerprint([step.fingerprint for step in feed.steps])
        self.cursor = self._read()
        self._listed = self.cursor.listed

    def _read(self) -> Cursor:
        cursor, limit = self._note.read() or Cursor(), self._run.now + _SKEW
        if cursor.latest and cursor.latest > limit:
            return Cursor(unfinished=tuple(slot for slot in cursor.unfinished if slot <= limit))
        return replace(cursor, first=cursor.first or cursor.latest)

    def _cause_of(self, slot: dt.datetime) -> Cause:
        """A slot keeps its date and time when the feed gets another time zone."""
        zones = (zone for zone, latest in self.cursor.zones if slot <= latest)
        return cause_of(slot, next(zones, self._feed.timezone))

    @property
    def is_edited(self) -> bool:
        return self.cursor.steps != self._steps

    def is_new(self, cause: Cause) -> bool:
        return not self.cursor.latest or slot_of(cause.item) > self.cursor.latest

    def owed(self) -> list[Cause]:
        """In order."""
        feed, request = self._feed, self._scene.request
        is_forced = request.is_forced and feed.name in request.feeds
        if request.days and feed.name in request.feeds:
            return [replace(cause, is_forced=is_forced) for cause in self._of_days(*request.days)]
        slots = self._scheduled(is_forced) if feed.schedule else self._named(is_forced)
        return [replace(self._cause_of(s), is_forced=is_forced and s == slots[-1]) for s in slots]

    def _of_days(self, first: dt.date, last: dt.date) -> list[Cause]:
        # A day's margin on each side covers every time zone.
        start = dt.datetime.combine(first, dt.time(), dt.UTC) - dt.timedelta(days=1)
        end = min(
            self._run.now, dt.datetime.combine(last, dt.time(), dt.UTC) + dt.timedelta(days=2)
        )
        slots = takewhile(lambda slot: slot <= end, slots_from(self._feed, start))
        causes = (self._cause_of(slot) for slot in slots)
        return [
            cause for cause in causes if str(first) <= str(cause.values["run_date"]) <= str(last)
        ]

    def _scheduled(self, is_forced: bool) -> list[dt.datetime]:
        cursor, feed = self.cursor, self._feed
        latest = next(slots_from(feed, self._run.now, backwards=True))
        slots = {*cursor.unfinished}
        if is_forced or not cursor.latest or latest > cursor.latest:
            slots.add(latest)
        if not feed.uses_time:
            return sorted(slots)[-1:]
        if cursor.latest:
            slots.update(takewhile(lambda slot: slot < latest, slots_from(feed, cursor.latest)))
        return sorted(slots | self._with_late_files(slots))

    def _named(self, is_forced: bool) -> list[dt.datetime]:
        unfinished = list(self.cursor.unfinished)
        if self._feed.name not in self._scene.request.named:
            return unfinished
        # After an edit, a run is not resumed.
        is_resumed = unfinished and not (self.is_edited or is_forced)
        return unfinished[-1:] if is_resumed else [self._run.now.astimezone(dt.UTC)]

    def _with_late_files(self, owed: set[dt.datetime]) -> set[dt.datetime]:
        """The finished slots whose own files have come, or changed, since."""
        cursor, feed, late = self.cursor, self._feed, set[dt.datetime]()
        for step in feed.steps:
            if not (step.files and step.uses) or self._scene.roles[step].sources:
                continue
            blobs = list(self._run.store.list(step.files.prefix, deep=step.files.is_deep))
            self._listed = max([self._listed or 0, *(blob.modified for blob in blobs)])
            if cursor.listed is None or not (cursor.first and cursor.latest):
                continue
            paths = {blob.path for blob in blobs if blob.modified > cursor.listed}
            first = self._cause_of(cursor.first).values
            slots = islice(slots_from(feed, cursor.latest, backwards=True), _MOST_LATE_SLOTS)
            ahead = [*owed, *islice(slots_from(feed, self._run.now), 1)]
            for slot in (slot for group in (ahead, slots) for slot in group):
                values = self._cause_of(slot).values
                # After an edit of the schedule, the first day's slot may be an earlier one.
                is_ours = slot >= cursor.first or all(values[n] == first[n] for n in step.uses)
                if not (paths and (is_ours or slot in ahead)):
                    break
                pattern = step.files.bind(values)
                near = (path for path in paths if path.startswith(pattern.prefix))
                if own := {path for path in near if match_path(pattern, path) is not None}:
                    paths -= own
                    late.update([slot] if slot <= cursor.latest else [])
        return late

    def past(self) -> Cause | None:
        """The latest slot, if it has been through its steps."""
        latest = self.cursor.latest
        if latest is None or latest in self.cursor.unfinished:
            return None
        return replace(self._cause_of(latest), is_past=True)

    def recorded(self, steps: list[Step], *, is_thorough: bool) -> list[Cause]:
        """The earlier finished slots of these steps: all, or those that may be outdated."""
        ledger, roster, found = self._run.ledger, self._scene.roster, set[dt.datetime]()
        for step in steps:
            member, role = roster[step], self._scene.roles[step]
            corrected = corrected_at(self._scene, step)
            if not (role.uses and (is_thorough or member.facts.earlier or corrected)):
                continue
            ledger.recall(Scope(prefixes=["slot:", part_of({"run_": ""}).removesuffix("=")]))
            for answer in ledger.about(Answer, member.target):
                part = answer.facts.part or part_of(answer.facts.values)
                last = ledger.latest(Part, member.target, part) or answer
                given = (self._result_at(source, answer.item) for source in role.sources)
                is_behind = last.at < corrected and any(at > last.at for at in given)
                is_edited = last.facts.definition in member.facts.earlier
                if answer.item.startswith("slot:") and (is_thorough or is_edited or is_behind):
                    found.add(slot_of(answer.item))
        slots = sorted(found - {*self.cursor.unfinished, self.cursor.latest})
        steps_in_all = len(self._feed.steps)
        causes = (self._cause_of(slot) for slot in slots if slot)
        return [replace(cause, is_past=True, first_step=steps_in_all) for cause in causes]

    def _result_at(self, step: Step, item: str) -> int:
        """The commit at which the step's result for a slot last changed."""
        ledger, writer = self._run.ledger, self._scene.roster[step].target
        if (answer := ledger.latest(Answer, writer, item)) is None:
            return 0
        part = ledger.latest(Part, writer, answer.facts.part)
        return (part or answer).facts.commit

    def state(self) -> str:
        """All that a slot's work depends on besides the downloads to come, if that is all."""
        run, roles, steps = self._run, self._scene.roles, self._feed.steps
        paths = [step.path for step in steps if step.fetches == "file" and step.path]
        rest = steps[len(paths) :]
        if not paths or not all(
            not step.uses and (step.fetches or roles[step].follows_download or step.files)
            for step in steps
        ):
            return ""
        if any(s.fetches or (s.files and str(s.files) not in map(str, paths)) for s in rest):
            return ""
        tables = (run.table(run.table_name(step.table, {})) for step in rest if step.table)
        blobs = [run.store.stat(fill_path(path, {})) for path in paths]
        return fingerprint(blobs, [table and table.identity for table in tables], self._steps)

    def start(self, causes: list[Cause]) -> None:
        """Note the slots that could not be found again from the cursor after a crash."""
        cursor = self.cursor
        is_found_again = self._feed.schedule and cursor.latest
        slots = {slot_of(c.item) for c in causes if not (is_found_again and self.is_new(c))}
        if self._scene.request.days:
            return
        if slots - {*cursor.unfinished} or self._listed != cursor.listed:
            unfinished = tuple(sorted({*cursor.unfinished, *slots}))
            steps = cursor.steps if self._feed.schedule else self._steps
            self._save(replace(cursor, unfinished=unfinished, listed=self._listed, steps=steps))

    def end(self, cause: Cause, *, is_finished: bool, settled: str = "") -> None:
        cursor, slot = self._read(), slot_of(cause.item)
        keeps_older = self._feed.schedule and self._feed.uses_time
        unfinished = {s for s in cursor.unfinished if s > slot or (keeps_older and s < slot)}
        cursor = replace(
            cursor, unfinished=tuple(sorted(unfinished | ({slot} if not is_finished else set())))
        )
        if not self._scene.request.days:
            latest = max(cursor.latest or slot, slot)
            cursor = replace(cursor, first=cursor.first or slot, latest=latest)
            cursor = replace(cursor, steps=self._steps, settled=settled)
            if all(slot > latest for _, latest in cursor.zones):
                zone, zones = self._feed.timezone, cursor.zones
                earlier = zones[:-1] if zones and zones[-1][0] == zone else zones
                cursor = replace(cursor, zones=(*earlier, (zone, slot)))
        self._save(cursor)

    def _save(self, cursor: Cursor) -> None:
        if cursor != self.cursor:
            self._scene.feed_ids.save()
            self._note.write(cursor)
        self.cursor = cursor
