"""What a file's past means for loading it now."""

import datetime as dt
import io
import shlex
from typing import NamedTuple

from bqfeed.errors import DataError
from bqfeed.ledger.records import LoadedFile, Record
from bqfeed.pending.arrivals import Arrival
from bqfeed.pending.planner import day_of
from bqfeed.pending.shares import Share
from bqfeed.ports import Blob, Store
from bqfeed.writing.target import Target

_FURTHEST_AHEAD = dt.timedelta(days=366)


class Treatment(NamedTuple):
    # What its rows will hold in _source_file.
    label: str
    # The record of an earlier version whose rows are to go.
    replaces: Record[LoadedFile] | None = None
    # Set if the earlier version's rows cannot be found, so only the lines after them are loaded.
    after_line: int = 0
    # Whether the table has no rows of an earlier version that are to stay.
    is_whole: bool = True


def treatment_of(arrival: Arrival, share: Share, target: Target, store: Store) -> Treatment:
    """Raises DataError if the file was rewritten, and nothing says what that means."""
    blob, options = arrival.blob, target.options
    earlier, name = share.loaded(blob.path), blob.path + share.lane
    if not earlier or target.is_rebuilt or not (target.mode.is_keyed or target.mode.accumulates):
        return Treatment(name)
    size, label = earlier.facts.size, earlier.facts.label
    if target.mode.accumulates and not target.traces(earlier.facts.commit):
        label = ""
    if earlier.facts.digest == arrival.digest and label:  # it is being redone
        return Treatment(label, earlier)
    has_grown = blob.size > size and store.digest(blob, size) == earlier.facts.digest
    if target.mode.is_keyed:
        # Any other rewrite brings more changes, and takes none back.
        return Treatment(name, earlier if has_grown else None, is_whole=has_grown)
    if label and (has_grown or options.on_rewrite == "replace" or not earlier.rows):
        return Treatment(label, earlier)
    if has_grown and (lines := _whole_lines(blob, size, store)) is not None:
        return Treatment(name, after_line=lines, is_whole=False)
    is_same = earlier.facts.digest == arrival.digest
    if options.on_rewrite == "append" and not (has_grown or is_same):
        number = label.removeprefix(name).removeprefix("#")
        return Treatment(f"{name}#{int(number or 1) + 1}", is_whole=False)
    if has_grown or is_same or options.on_rewrite:
        message = (
            "The file has changed, and the rows of its earlier version carry no _source_file to"
            " find them by."
        )
        hint = (
            "Delete those rows yourself, and load the file under a new name; or run `bqfeed skip`."
        )
        raise DataError(message, path=blob.path, hint=hint)
    hint = (
        "Add `on_rewrite: replace` if it corrects its earlier rows, or `on_rewrite: append` if it"
        " brings new ones."
    )
    raise DataError(
        "The file was loaded before, and has been rewritten since.", path=blob.path, hint=hint
    )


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


def check_date(arrival: Arrival, today: dt.date) -> None:
    """Where the later name wins, a mistyped year would beat every file to come."""
    if (day := day_of(arrival.values)) and day > today + _FURTHEST_AHEAD:
        path = arrival.path
        raise DataError(
            f"Its name says {day}, which is over a year ahead. No later file could replace it.",
            path=path,
            hint=f"Correct its name. If the date is right, run `bqfeed retry {shlex.quote(path)}`.",
        )


def doubt(arrival: Arrival, target: Target) -> DataError:
    message = (
        f"{target.name} had rows before bqfeed first wrote it, and this file's may be among them."
    )
    hint = "Run `bqfeed skip` if the file is in the table already, or `bqfeed retry` to load it."
    return DataError(message, path=arrival.path, hint=hint)
