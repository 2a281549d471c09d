"""Mode external: a table that reads the files where they are."""

from msgspec.structs import replace

from bqfeed.columns.inference import ColumnPlan
from bqfeed.errors import Error
from bqfeed.headers import key_of
from bqfeed.patterns import Values, Wildcard
from bqfeed.ports import Transaction
from bqfeed.reading.batch import Batch
from bqfeed.schema import MANAGED, Table
from bqfeed.writing.target import Target

# A warehouse reads these by itself. A column with any other notation stays text.
_PLAIN = {
    "whole",
    "point",
    "point or thousands",
    "exponent",
    "infinite",
    "ISO date",
    "ISO time",
    "bool",
    "time",
}
_MOST_PATHS = 10_000


def define(
    transaction: Transaction, target: Target, batch: Batch, plan: ColumnPlan | None, values: Values
) -> Table | None:
    """None if every file was set aside."""
    if target.table and target.table.kind != "EXTERNAL":
        raise Error(
            f"{target.name} exists, and is not an external table.",
            hint="Drop it, or choose another name.",
        )
    if not plan:
        return target.table
    entries = list(batch.entries.values())
    formats = {entry.source.in_place() for entry in entries}
    # CSV columns are matched by position.
    layouts = {tuple(key_of(f.name) for f in entry.fields) for entry in entries}
    format = formats.pop()
    if format is None or formats or (format.name == "csv" and len(layouts) > 1):
        message = (
            "These files cannot be queried in place: they must be plain UTF-8 or binary files of"
            " one format and layout."
        )
        raise Error(message, hint="Use another mode, which reads each file on its own terms.")
    awkward = {
        path[0]
        for readings in plan.readings.values()
        for path, reading in readings.items()
        if any(name not in _PLAIN or convention == "," for name, convention in reading.notations)
    }
    fields = [
        replace(f, type="STRING") if key_of(f.name) in awkward and not f.fields else f
        for f in plan.fields
    ]
    if format.name == "csv":
        by_key = {key_of(field.name): field for field in fields}
        fields = [by_key[key] for key in layouts.pop()]
    table = Table(
        target.name, tuple(fields), labels={MANAGED: "1"}, kind="EXTERNAL", identity=target.identity
    )
    paths = [entry.source.contents.blob.path for entry in entries]
    assert target.step.files
    pattern = target.step.files.bind({name: values[name] for name in target.step.tables[0].names})
    free = [part for part in pattern.parts if not isinstance(part, str)]
    # One * also takes in the files that come between runs.
    if (
        free == [Wildcard("*")]
        and not batch.held
        and all(path.endswith(str(pattern).rpartition("*")[2]) for path in paths)
    ):
        paths = [str(pattern)]
    if len(paths) > _MOST_PATHS:
        raise Error(
            f"An external table takes at most {_MOST_PATHS:,} files by name.",
            hint="Match them with one *.",
        )
    return transaction.create_external(table, paths, format)
