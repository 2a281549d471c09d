"""What is to become of each chosen file, before any is read."""

from collections.abc import Iterable, Sequence

from bqfeed.columns.own import ROWS, SOURCE_FILE
from bqfeed.errors import Conflict, DataError
from bqfeed.ledger.records import LoadedFile, Record
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.files import FilePlan
from bqfeed.pending.shares import Share
from bqfeed.remedies import running
from bqfeed.schema import find
from bqfeed.spec.models import Load
from bqfeed.steps.load.precedence import Precedence
from bqfeed.steps.load.rewrites import Rewrites, Treatment
from bqfeed.steps.load.twins import Twin, Twins, copy_doubt
from bqfeed.writing.sources import Origin
from bqfeed.writing.target import Target

# In seconds. Files that are copied together come in no order to go by.
_TOGETHER = 1


class Triage:
    def __init__(self, plan: FilePlan, share: Share, target: Target) -> None:
        assert isinstance(target.options, Load)
        self._plan, self._share, self._target = plan, share, target
        self._mode, self._options = target.mode, target.options
        self.precedence, self.twins = Precedence(plan, share), Twins(plan, share)
        # By path: those to read; those that are held, and of them those that may be in the table.
        self.to_read: dict[str, Treatment] = {}
        self.held: dict[str, DataError] = {}
        self.strangers: set[str] = set()
        # Those that are another file: its record if that was moved here, else its path.
        self.moved: dict[str, Record[LoadedFile]] = {}
        self.passed_over: dict[str, str] = {}
        # Whether the greatest delivery so far has ceased to count.
        self.is_top_void = False

    def reconsider(self, outranked: Iterable[Arrival], due: Sequence[Arrival]) -> list[Arrival]:
        """Of the files that a replace would pass over, those that are to be loaded after all."""
        found = []
        for arrival in outranked:
            try:
                found += [arrival] * self._overtakes(arrival, due)
            except DataError as error:
                self.held[arrival.path] = error
        return found

    def _overtakes(self, arrival: Arrival, due: Sequence[Arrival]) -> bool:
        share, role = self._share, self._plan.role
        if role.is_needed or role.sources or share.loaded(arrival.path):
            return False
        if share.top:
            self.precedence.check_source(arrival, Origin(share.top))
        if due and due[-1].delivery > max(share.top, arrival.delivery):
            last = due[-1]
            self.precedence.check_source(arrival, Origin(last.delivery))
            if arrival.blob.modified > last.blob.modified + _TOGETHER:
                self.precedence.gives_way(Origin(last.delivery, path=last.path), arrival)
            return False
        top = Origin(share.top, path=share.memory.path)
        overtakes = arrival.delivery < top.rank and self.precedence.gives_way(top, arrival)
        self.is_top_void |= overtakes
        return overtakes

    def sort(self, chosen: Sequence[Arrival]) -> None:
        twins = self.twins.find(chosen)
        left = {twin.path for twin in twins.values() if twin.kind in ("moved", "renamed")}
        rewrites = Rewrites(self._plan, self._share, self._target, left)
        for arrival in chosen:
            try:
                self._target.check_name(arrival.path)
                self._sort(arrival, twins.get(arrival.path), rewrites)
            except DataError as error:
                self.held[arrival.path] = error
            except Conflict:
                self._share.is_stale = True

    def _sort(self, arrival: Arrival, twin: Twin | None, rewrites: Rewrites) -> None:
        path, on_copy = arrival.path, self._options.on_copy
        if twin and twin.kind == "copy" and (self._mode.is_keyed or on_copy == "load"):
            twin = None
        if twin and twin.record and twin.kind == "moved":
            self.moved[path] = twin.record
        elif twin and (twin.kind == "link" or (twin.kind == "copy" and on_copy == "skip")):
            self.passed_over[path] = twin.path
        elif twin and twin.record and twin.kind == "copy":
            raise copy_doubt(path, twin.path)
        else:
            self._check_stranger(arrival)
            if not (self._mode.accumulates or self._share.loaded(path)):
                self.precedence.check_date(arrival)
            treatment = rewrites.treatment_of(arrival, twin.record if twin else None)
            # Whether it has any rows to double is not known until it is read.
            is_copy = twin and twin.kind == "copy"
            self.to_read[path] = (
                treatment._replace(copies=twin.path) if twin and is_copy else treatment
            )

    def labels_of_strangers(self) -> set[str]:
        """Those whose rows the table shows to be theirs, as after it was renamed."""
        table, warehouse = self._target.table, self._plan.run.warehouse
        if not (self.strangers and table and find(table.fields, SOURCE_FILE)):
            return set()
        rows = warehouse.select(f"""
            SELECT DISTINCT {SOURCE_FILE} FROM {warehouse.dialect.table(table.name)} AS {ROWS}
            WHERE {warehouse.dialect.any_row(table, ROWS)}""")
        return self.strangers & {label for (label,) in rows}

    def _check_stranger(self, arrival: Arrival) -> None:
        share, path, request = self._share, arrival.path, self._plan.scene.request
        last, id = share.latest(path), (share.target, path)
        is_old = arrival.blob.modified <= share.memory.found_at and self._mode.accumulates
        is_asked = id in request.retried or id in request.redone
        if (last.facts.is_doubtful if last else is_old) and not is_asked:
            self.strangers.add(path)
            raise DataError(
                f"{share.name} had rows before bqfeed first wrote it, and this file's may be among"
                " them.",
                path=path,
                hint=[
                    running("If the file is in the table already", "skip", path),
                    running("To load it", "retry", path),
                ],
            )
