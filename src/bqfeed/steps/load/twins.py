"""Files that have the bytes of another: moved, linked to, or copied."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from bqfeed.ledger.records import Content, LoadedFile, Record
from bqfeed.ledger.scope import Scope
from bqfeed.names import match_path
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.contents import content_items, content_records, variables_of
from bqfeed.pending.files import FilePlan
from bqfeed.pending.shares import Share
from bqfeed.remedies import adding, running
from bqfeed.spec.models import Load
from bqfeed.steps.load.doubts import Doubt


class Twin(NamedTuple):
    # A renamed file is read again: its variables have other values, or it is of a delivery.
    kind: Literal["moved", "renamed", "link", "copy"]
    path: str
    # None if it is to be loaded in the same batch.
    record: Record[LoadedFile] | None = None


class Twins:
    def __init__(self, plan: FilePlan, share: Share) -> None:
        assert plan.step.files and isinstance(plan.step.options, Load)
        self._share, self._run, self._mode = share, plan.run, plan.role.mode
        self._pattern, self._on_copy = plan.step.files, plan.step.options.on_copy
        self._request = plan.scene.request

    def _variables(self, arrival: Arrival) -> str:
        return variables_of(self._pattern, arrival.values, arrival.path)

    def records(self, arrival: Arrival) -> Iterator[Record[Content]]:
        """For a file whose rows are in the table."""
        if not self._mode.reads_in_place:
            yield from content_records(
                self._share.target,
                arrival.path,
                arrival.blob,
                arrival.digest,
                self._variables(arrival),
            )

    def find(self, arrivals: Sequence[Arrival]) -> dict[str, Twin]:
        """By path, for those of a batch that have one."""
        if self._mode.reads_in_place:
            return {}
        twins = self._among_loaded(arrivals) if self._share.table else {}
        alike: dict[object, list[Arrival]] = {}
        for arrival in arrivals:
            if arrival.path not in twins or twins[arrival.path].kind in ("moved", "renamed"):
                delivery = arrival.delivery if self._mode.takes_deliveries else ""
                key = arrival.digest, arrival.blob.checksum, delivery
                alike.setdefault(key, []).append(arrival)
        for group in alike.values():
            twins |= self._among_each_other(group, twins) if len(group) > 1 else {}
        return twins

    def _among_loaded(self, arrivals: Sequence[Arrival]) -> dict[str, Twin]:
        ledger, share = self._run.ledger, self._share
        new = (
            a for a in arrivals if not ((r := share.loaded(a.path)) and r.facts.digest == a.digest)
        )
        items = [(a, content_items(a.blob, a.digest, self._variables(a))) for a in new]
        ledger.recall(Scope(item for _, own in items for item in own))
        found = [
            (arrival, record.facts)
            for arrival, own in items
            for item in own
            if (record := ledger.latest(Content, share.target, item))
        ]
        ledger.recall(Scope(content.path for _, content in found))
        twins: dict[str, Twin] = {}
        for arrival, content in found:
            if arrival.path not in twins and (twin := self._twin(arrival, content)):
                twins[arrival.path] = twin
        # A file that is written over another has not only been moved.
        left = {twin.path for twin in twins.values() if twin.kind in ("moved", "renamed")}
        for path, twin in list(twins.items()):
            if twin.kind in ("moved", "renamed") and share.loaded(path) and path not in left:
                twins[path] = twin._replace(kind="copy")
        return twins

    def _twin(self, arrival: Arrival, content: Content) -> Twin | None:
        store, path = self._run.store, content.path
        record = self._share.loaded(path) or self._share.latest(path)
        if not record or record.facts.digest != arrival.digest or path == arrival.path:
            return None
        if record.outcome != "done":  # what was undone stays out under any name
            is_same = record.outcome == "undone" and content.variables == self._variables(arrival)
            own = self._share.latest(arrival.path)
            is_asked = (self._share.target, arrival.path) in self._request.redone
            is_new = not own or (own.facts.other == path and not is_asked)
            return Twin("link", path) if is_same and is_new else None
        is_taken = match_path(self._pattern.loosened(), path) is not None
        blob = store.stat(path) if is_taken else None
        is_there = blob and (
            blob.version == record.facts.version or store.digest(blob) == arrival.digest
        )
        is_alike = content.variables == self._variables(arrival)
        is_proven = (content.node and content.node == arrival.blob.node) or (
            not is_taken and PurePosixPath(path).name == PurePosixPath(arrival.path).name
        )
        if self._mode.takes_deliveries:  # it is read with its delivery, whatever it is
            is_renamed = is_proven and not (is_there or self._share.loaded(arrival.path))
            return Twin("renamed", path, record) if is_renamed else None
        if blob and is_there:
            is_link = blob.node and blob.node == arrival.blob.node
            return (
                Twin("link" if is_link else "copy", path, record) if is_link or is_alike else None
            )
        if not is_alike:
            return Twin("renamed", path, record) if is_proven and self._mode.accumulates else None
        # Elsewhere the same bytes may come again in good faith, after their file was cleared away.
        is_moved = is_proven or (self._mode.accumulates and self._on_copy != "load")
        return Twin("moved", path, record) if is_moved else None

    def _among_each_other(self, group: list[Arrival], known: dict[str, Twin]) -> dict[str, Twin]:
        def likelihood(arrival: Arrival) -> tuple[object, ...]:
            """Of being the original, which comes first."""
            place = self._run.store.on_disk(arrival.path)
            is_linked = bool(place and place.resolve() != place)
            is_new = not (self._share.loaded(arrival.path) or arrival.path in known)
            return is_new, is_linked, len(arrival.path), arrival.path

        twins, by_node, by_variables = {}, dict[str, str](), dict[str, str]()
        for arrival in sorted(group, key=likelihood):
            path, node = arrival.path, arrival.blob.node
            if node and (first := by_node.setdefault(node, path)) != path:
                twins[path] = Twin("link", first)
            elif (first := by_variables.setdefault(self._variables(arrival), path)) != path:
                twins[path] = Twin("copy", first)
        # What is in its table already, and is only read again, was let in before.
        return {path: twin for path, twin in twins.items() if not self._share.loaded(path)}


def copy_doubt(path: str, original: str) -> Doubt:
    remedies = [
        running("To pass over this one", "skip", path),
        adding("To pass over all copies", on_copy="skip"),
        adding("If the same rows can truly come twice", on_copy="load"),
    ]
    message = f"It is a copy of {original}, so its rows would be there twice."
    return Doubt("copy", message, path, remedies, rests_on=original)
