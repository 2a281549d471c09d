"""The files that must be read again, to put back what a withdrawn one overwrote."""

from collections.abc import Collection

from msgspec.structs import replace

from bqfeed.errors import Error
from bqfeed.ledger.records import LoadedFile, Record
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.causes import digest_of
from bqfeed.pending.files import FilePlan
from bqfeed.pending.shares import Share
from bqfeed.writing.modes.mode import Vacancy
from bqfeed.writing.target import Target


class Irrecoverable(Error):
    """What a file overwrote cannot be put back. `path` is the file that it would take, if any."""

    def __init__(self, reason: str, path: str = "") -> None:
        super().__init__(f"What it overwrote cannot be put back: {reason}.")
        self.reason, self.path = reason, path


def helpers_for(
    vacancy: Vacancy, plan: FilePlan, share: Share, target: Target, besides: Collection[str]
) -> list[Arrival]:
    """The loaded files, `besides` these, that may have rows for the keys or partitions."""
    lineage, ledger = plan.scene.lineage, plan.run.ledger
    if not target.is_managed:
        raise Irrecoverable(f"bqfeed did not make {share.name}, which may have had rows of its own")
    if not all(s.files for s in lineage.rivals(plan.step)):
        raise Irrecoverable(f"a query writes {share.name} too")
    ledger.recall_about(share.target)
    paths = (record.item for record in ledger.about(LoadedFile, share.target))
    loaded = (share.loaded(path) for path in sorted(paths) if path not in besides)
    needed = [
        record
        for record in loaded
        if record
        and record.rows
        and vacancy.meets(record.facts.span)
        and vacancy.takes(plan.finder.rank_of(record), record.item)
    ]
    return [arrival_of(plan, record) for record in needed]


def arrival_of(plan: FilePlan, record: Record[LoadedFile]) -> Arrival:
    """The file of a record, which must be as it was then."""
    path, facts, store = record.item, record.facts, plan.run.store
    if (arrival := plan.finder.arrival_at(path)) is None:
        is_there = store.stat(path)
        raise Irrecoverable(f"{path} {'came by another step' if is_there else 'is gone'}", path)
    if (facts.is_partial and plan.role.mode.is_keyed) or digest_of(
        arrival.blob, record, store
    ) != facts.digest:
        raise Irrecoverable(f"{path} has been written over since it was loaded", path)
    return replace(arrival, digest=facts.digest, delivery=facts.rank or arrival.delivery)
