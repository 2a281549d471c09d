"""A fetch of records or rows: each delivery that brings news is one more file of a series.

The file is written out of sight. One fenced commit then moves the bookmark and names the file,
and only then is that published. So a crash or a rival neither loses a row nor lands it twice.
"""

import datetime as dt
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from bqfeed.connections.kind import Connection
from bqfeed.digest import fingerprint
from bqfeed.errors import Conflict, Error
from bqfeed.ledger import fence_key
from bqfeed.ledger.items import bookmark_item
from bqfeed.ledger.records import Bookmark, Record
from bqfeed.ledger.scope import Scope
from bqfeed.names import check_path, matching_files
from bqfeed.ports import ABANDONED_AFTER, PRIVATE, Blob
from bqfeed.ranks import moment_in, stamp
from bqfeed.steps.fetch import sifting
from bqfeed.steps.fetch.cursors import Cursor
from bqfeed.steps.fetch.errand import Errand, Fetched


def fetch(errand: Errand) -> Fetched:
    return _Series(errand).fetch()


class _Series:
    def __init__(self, errand: Errand) -> None:
        self._errand, self._run, self._store = errand, errand.run, errand.run.store
        self._target, self._item = str(errand.step.path), bookmark_item(str(errand.landing))
        self._private = f"{PRIVATE}/fetched/{fingerprint(self._item)}/"
        self._field, self._rows = errand.options.cursor, 0

    def fetch(self) -> Fetched:
        errand, store, job = self._errand, self._store, self._errand.job
        assert job
        starts_over = job.plan.questions.starts_over(job.work)
        self._run.ledger.recall(Scope([self._item]))
        last = self._bookmark()
        has_cursor = last and last.facts.cursor == self._field
        if self._field and not (has_cursor or any(matching_files(store, errand.landing))):
            job.plan.questions.check_first_fetch(job.work)
        self._run.pause()
        mark, seen = self._take_up(last.facts if last else None)
        if starts_over:
            mark, seen = Bookmark(draft=mark.draft, path=mark.path), b""
        began = dt.datetime.now(dt.UTC)
        draft, cursor = errand.persist(lambda connection: self._read(connection, mark, seen, began))
        digest = "" if cursor else f"{store.digest(draft)} {draft.checksum}"
        if not self._rows if cursor else digest == mark.digest:
            store.delete(draft.path)
            return Fetched(mark.path, rows=0)
        before = moment_in(mark.path)
        moment = max(began, before + dt.timedelta(milliseconds=1)) if before else began
        name = str(errand.landing).rpartition("/")[2].replace("*", stamp(moment))
        path = check_path(errand.step.folder(errand.values) + name)
        new = Bookmark(draft=draft.path, path=path, digest=digest)
        if cursor:
            new = _moved(new, cursor, self._field)
            store.put(_seen_path(new), [cursor.hashes])
        self._commit(new, last)
        self._publish(draft, new)
        if mark.draft:
            store.delete(_seen_path(mark))
        return Fetched(path, 1, draft.size, self._rows)

    def _bookmark(self) -> Record[Bookmark] | None:
        return self._run.ledger.latest(Bookmark, self._target, self._item)

    def _take_up(self, mark: Bookmark | None) -> tuple[Bookmark, bytes]:
        """Finish what a crash has left, and return the bookmark with the hashes that go with it."""
        store, seen = self._store, None
        for blob in list(store.list(self._private)):
            if mark and blob.path == mark.draft:
                self._publish(blob, mark)
            elif mark and blob.path == _seen_path(mark):
                with store.open(blob) as file:
                    seen = file.read()
            elif blob.modified < time.time() - ABANDONED_AFTER:
                store.delete(blob.path)
        if mark and mark.cursor == self._field and (seen is not None or not self._field):
            return mark, seen or b""
        return self._from_files(mark)

    def _from_files(self, old: Bookmark | None) -> tuple[Bookmark, bytes]:
        """Where no record goes with the files: in a new warehouse, or with another `cursor`."""
        found = (blob for blob, _ in matching_files(self._store, self._errand.landing))
        blobs = sorted(found, key=lambda blob: blob.path.rpartition("/")[2])
        if old and old.cursor == self._field and not any(blob.path == old.path for blob in blobs):
            raise Error(
                f"{_seen_path(old)} and {old.path} are gone, so nothing says what has landed.",
                hint="Put one back; or give `to` another folder, to fetch all rows anew.",
            )
        mark = Bookmark(path=blobs[-1].path if blobs else "")
        if not (self._field and blobs):
            last = blobs and f"{self._store.digest(blobs[-1])} {blobs[-1].checksum}"
            return replace(mark, digest=last or ""), b""
        cursor = Cursor(self._errand.options, mark, b"", dt.datetime.now(dt.UTC))
        is_json = self._errand.link.kind.lands == "jsonl"
        for blob in blobs:
            with self._store.open(blob) as file:
                batches = (sifting.landed_records if is_json else sifting.landed_rows)(file)
                for _ in self._sifted(batches, cursor):
                    pass
        return _moved(mark, cursor, self._field), cursor.hashes

    def _sifted(self, batches: Iterable[Any], cursor: Cursor | None) -> Iterator[Any]:
        if cursor:
            is_json = self._errand.link.kind.lands == "jsonl"
            batches = (sifting.new_records if is_json else sifting.new_rows)(
                batches, cursor, self._field
            )
        self._rows = 0
        for batch in batches:
            self._rows += len(batch)
            yield batch

    def _read(
        self, connection: Connection, mark: Bookmark, seen: bytes, began: dt.datetime
    ) -> tuple[Blob, Cursor | None]:
        errand = self._errand
        cursor = Cursor(errand.options, mark, seen, began) if self._field else None
        batches = self._sifted(connection.fetch(errand.ask(cursor.since if cursor else "")), cursor)
        with self._run.observer.progress(str(errand.landing), None, lambda: self._rows, "row"):
            return self._store.put(
                self._private + os.urandom(8).hex(), errand.as_file(batches)
            ), cursor

    def _commit(self, mark: Bookmark, last: Record[Bookmark] | None) -> None:
        ledger, key, scope = self._run.ledger, fence_key(self._target), Scope([self._item])
        try:
            ledger.expect(scope, [key])
            ledger.recall(scope)
            if self._bookmark() != last:
                raise Conflict("Another worker got there first.")
        except Error:
            for path in (mark.draft, _seen_path(mark)):
                self._store.delete(path)
            raise
        # If this fails it may yet have been made, so the draft stays.
        ledger.add([Record(self._target, self._item, mark)], ledger.claim(key, scope))

    def _publish(self, draft: Blob, mark: Bookmark) -> None:
        with suppress(Conflict, FileNotFoundError):  # another worker has
            self._store.move(draft, mark.path)
        self._run.written.append(mark.path)


def _seen_path(mark: Bookmark) -> str:
    return f"{mark.draft}.seen"


def _moved(mark: Bookmark, cursor: Cursor, field: str) -> Bookmark:
    places = {name: getattr(cursor, name) for name in ("start", "floor", "top", "greatest")}
    return replace(mark, cursor=field, **places)
