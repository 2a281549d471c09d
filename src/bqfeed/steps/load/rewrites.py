"""What a file's past means for loading it now."""

import io
import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from bqfeed.digest import fingerprint
from bqfeed.errors import DataError
from bqfeed.ledger.records import LoadedFile, Record
from bqfeed.patterns import Values
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.contents import variables_of
from bqfeed.pending.files import FilePlan
from bqfeed.pending.shares import Share
from bqfeed.ports import Blob, Store
from bqfeed.remedies import Remedy, adding, running
from bqfeed.steps.load.doubts import Doubt
from bqfeed.writing.target import Target

Earlier = tuple[Record[LoadedFile], ...]


class Treatment(NamedTuple):
    # What its rows will hold in _source_file.
    label: str
    # The records of earlier versions: whose rows are to go; that are to be as if they had never
    # come, so that what they overwrote is back; and that stay, if nothing speaks against that.
    replaces: Earlier = ()
    withdraws: Earlier = ()
    revises: Earlier = ()
    # Set if the earlier version's rows cannot be found, so only the lines after them are loaded.
    after_line: int = 0
    # Whether the table has no rows of an earlier version that are to stay.
    is_whole: bool = True
    # Another file of the batch that has the same bytes.
    copies: str = ""
    # Whether it is read only to put back what a withdrawn file overwrote.
    is_helper: bool = False


def rewrite_remedies() -> list[Remedy]:
    return [
        adding("If a rewritten file corrects its earlier rows", on_rewrite="replace"),
        adding("If it brings more", on_rewrite="append"),
    ]


class Rewrites:
    def __init__(self, plan: FilePlan, share: Share, target: Target, left: Collection[str]) -> None:
        """`left` are the paths that loaded files have just been moved away from."""
        self._plan, self._share, self._target, self._left = plan, share, target, left
        self._store, self._on_rewrite = plan.run.store, target.options.on_rewrite

    def treatment_of(self, arrival: Arrival, renamed: Record[LoadedFile] | None) -> Treatment:
        """Raises DataError if the file was rewritten, and nothing says what that means."""
        mode, name = self._target.mode, arrival.path + self._share.lane
        earlier = None if arrival.path in self._left else self._share.loaded(arrival.path)
        if self._target.is_rebuilt or mode.overwrites or mode.reads_in_place:
            return Treatment(name, replaces=(renamed,) if renamed else ())
        if renamed and mode.has_sources:
            return Treatment(name, withdraws=(renamed,))
        if earlier is None:
            former = (renamed,) if renamed else self._former_parts(arrival)
            return self._of_new(arrival, name, former)
        if mode.accumulates:
            return self._of_appended(arrival, name, earlier)
        is_same = earlier.facts.digest == arrival.digest
        if mode.is_keyed and (is_same or self._has_grown(arrival, earlier)):
            return Treatment(name, (earlier,), is_whole=not earlier.facts.is_partial)
        return Treatment(name) if is_same else self._of_changes(arrival, name, (earlier,))

    def _of_new(self, arrival: Arrival, name: str, former: Earlier) -> Treatment:
        if not self._target.mode.accumulates:
            return self._of_changes(arrival, name, former) if former else Treatment(name)
        # The rows of a file that was moved away keep the name that they came under.
        last = self._plan.run.ledger.done(LoadedFile, self._share.target, arrival.path)
        if last and (arrival.path in self._left or (last.facts.has_left and last.facts.label)):
            name = self._another_label(name, "", last.at)
        is_renamed = any(record.facts.digest == arrival.digest for record in former)
        if not former or (self._on_rewrite == "append" and not is_renamed):
            return Treatment(name)
        if not (self._on_rewrite or is_renamed):
            raise Doubt(
                "rewrite",
                f"Its folder was loaded before, with {former[0].item}, which is gone.",
                arrival.path,
                rewrite_remedies(),
                rests_on=former[0].item,
            )
        if not all(map(self._label, former)):
            raise _untraced(arrival)
        return Treatment(name, former)

    def _of_changes(self, arrival: Arrival, name: str, earlier: Earlier) -> Treatment:
        """In a merge, or in partitions."""
        pattern, mode = self._plan.step.files, self._target.mode
        assert pattern
        is_dated = any(variable.format for variable in pattern.variables)
        # A name for a day is not used again for another, as a fixed name or a download may be.
        is_own = not (mode.is_keyed or self._plan.role.sources or pattern.is_literal)
        if self._on_rewrite == "replace" or (is_own and is_dated and not self._on_rewrite):
            return Treatment(name, withdraws=earlier)
        is_watched = not self._on_rewrite and (is_own or mode.is_keyed)
        revises = tuple(record for record in earlier if is_watched and record.item == arrival.path)
        stays = any(record.item == arrival.path for record in earlier)
        return Treatment(name, revises=revises, is_whole=not stays)

    def _of_appended(self, arrival: Arrival, name: str, earlier: Record[LoadedFile]) -> Treatment:
        label, is_same = self._label(earlier), earlier.facts.digest == arrival.digest
        has_grown = self._has_grown(arrival, earlier)
        is_empty = earlier.facts.commit and not earlier.rows
        if label and (is_same or has_grown or self._on_rewrite == "replace" or is_empty):
            return Treatment(label, (earlier,))
        if has_grown:
            lines = _whole_lines(arrival.blob, earlier.facts.size, self._store)
            if lines is not None:
                return Treatment(name, after_line=lines, is_whole=False)
        if self._on_rewrite == "append" and not (has_grown or is_same):
            return Treatment(self._another_label(name, label or name, earlier.at), is_whole=False)
        if has_grown or is_same or self._on_rewrite:
            raise _untraced(arrival)
        message = "The file was loaded before, and has been rewritten since."
        raise DataError(message, path=arrival.path, hint=rewrite_remedies())

    def _another_label(self, name: str, label: str, at: int) -> str:
        if found := re.fullmatch(re.escape(name) + "(?:#([0-9]+))?", label):
            return f"{name}#{int(found[1] or 1) + 1}"
        return f"{name}#v{fingerprint(at)[:6]}"

    def _label(self, record: Record[LoadedFile]) -> str:
        return record.facts.label if self._target.traces(record.facts.commit) else ""

    def _has_grown(self, arrival: Arrival, earlier: Record[LoadedFile]) -> bool:
        blob, size = arrival.blob, earlier.facts.size
        return blob.size > size and self._store.digest(blob, size) == earlier.facts.digest

    def _former_parts(self, arrival: Arrival) -> Earlier:
        """Where a marker names a delivery: its loaded parts that are gone."""
        return self._gone_parts.get(self._marked(arrival.values), ()) if self._gone_parts else ()

    def _marked(self, values: Values) -> str:
        plan = self._plan
        assert plan.step.files
        is_marked = plan.feed.files and not (plan.step.takes_trigger or plan.role.sources)
        own = {name: values[name] for name in plan.step.uses if name in values and is_marked}
        return variables_of(plan.step.files, own)

    @cached_property
    def _gone_parts(self) -> dict[str, Earlier]:
        share, pattern, found = self._share, self._plan.step.files, dict[str, Earlier]()
        if not (
            pattern
            and pattern.is_matchable
            and share.arrivals
            and self._marked(share.arrivals[0].values)
        ):
            return found
        present = {arrival.path for arrival in share.arrivals} | {*self._left}
        for path in {
            r.item for r in self._plan.run.ledger.about(LoadedFile, share.target)
        } - present:
            if (record := share.loaded(path)) and record.rows and (values := pattern.match(path)):
                found[self._marked(values)] = (*found.get(self._marked(values), ()), record)
        return found


def _untraced(arrival: Arrival) -> DataError:
    message = (
        "The file has changed, and the rows of its earlier version carry no _source_file to"
        " find them by."
    )
    advice = "Delete those rows yourself, and load the file under a new name."
    skip = running("To leave the table as it is", "skip", arrival.path)
    return DataError(message, path=arrival.path, hint=[advice, skip])


def _whole_lines(blob: Blob, size: int, store: Store) -> int | None:
    """How many lines the first `size` bytes hold, if they are plain text and end with a line."""
    with store.open(blob) as file:
        if b"\0" in file.read(1024):
            return None
        file.seek(0)
        lines = io.TextIOWrapper(file, "latin-1", newline="")
        for count, line in enumerate(lines if size else (), 1):
            if len(line) >= size:
                return count if len(line.rstrip("\r\n")) <= size else None
            size -= len(line)
    return None if size else 0
