"""What a run does for a feed besides its work: it archives files, and lets partitions expire."""

from collections.abc import Sequence
from contextlib import suppress

from bqfeed.archives import Archive
from bqfeed.errors import Conflict
from bqfeed.ledger.items import memory_item
from bqfeed.ledger.scope import Scope
from bqfeed.notes import Note
from bqfeed.pending.scene import Plan, Scene
from bqfeed.spec.resolved import Feed
from bqfeed.writing.expiry import expired_rows, first_kept
from bqfeed.writing.opening import opened, tables_of
from bqfeed.writing.write import editing


def archive_files(scene: Scene, feed: Feed, plans: Sequence[Plan]) -> None:
    """Those that all of the feed's loads are through with."""
    archiving = [(plan, archive) for plan in plans if (archive := Archive.of(plan.step))]
    waiting = {
        e.work.part
        for s in feed.steps
        if archiving
        for e in scene.open[s].values()
        if e.verdict.kind != "outdated"
    }
    blobs = {
        entry.work.part: (archive, entry.blob)
        for plan, archive in archiving
        for entry in plan.entries
        if entry.blob and not entry.blob.place and entry.work.part not in waiting
    }
    for archive, blob in blobs.values():
        with suppress(Conflict):  # it has changed or gone, and the next look will see to that
            archive.take(scene.run.store, blob)


def expire_partitions(scene: Scene, feed: Feed) -> None:
    """A write does so too. This is for the days on which nothing comes."""
    run = scene.run
    for step in feed.steps:
        if not (first := first_kept(step, run.now)):
            continue
        if (note := Note(run.store, str, "kept", step.key)).read() == str(first):
            continue
        for name in tables_of(run, step):
            run.ledger.recall(scope := Scope([memory_item(name)]))
            target = opened(run, step, name, scope)
            rows = target.table and expired_rows(step, target.table, run.now, run.warehouse.dialect)
            if target.table and rows and run.warehouse.select(f"SELECT 1 FROM {rows} LIMIT 1"):
                audience, commit = scene.roles.audience(step), run.ledger.next_commit()
                with editing(run, target, audience, target.table.fields, commit) as (
                    transaction,
                    *_,
                ):
                    transaction.execute(f"DELETE FROM {rows}", writes=name)
        note.write(str(first))
