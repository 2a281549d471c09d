"""A table as a writer finds it: its columns, what is remembered of it, and its side table."""

from functools import cached_property
from typing import Any

from msgspec.structs import replace

from bqfeed.columns import own as columns
from bqfeed.columns.conversion import Converter, Path, Wanted
from bqfeed.columns.inquiries import Inquirer
from bqfeed.columns.notations.notation import DASH_RUN
from bqfeed.errors import DataError, Error
from bqfeed.headers import key_of
from bqfeed.ledger import fence_key
from bqfeed.ledger.scope import Scope
from bqfeed.run import Run
from bqfeed.schema import MANAGED, Field, Partitioning, Table, TableName, find
from bqfeed.spec.models import Load, Writes
from bqfeed.spec.resolved import Step
from bqfeed.sqltext.words import names_in
from bqfeed.writing.memory import memory_of, side_name
from bqfeed.writing.modes import mode_of
from bqfeed.writing.modes.mode import Change
from bqfeed.writing.sources import Sources


class Target:
    """Read under the fence: a commit succeeds only if no other came after this was made."""

    def __init__(
        self,
        run: Run,
        step: Step,
        name: TableName,
        scope: Scope,
        *,
        is_rebuilt: bool = False,
        is_one_of_several: bool = False,
    ) -> None:
        """`scope` is what the work was judged by. A table that `is_rebuilt` loses all it had."""
        assert isinstance(step.options, Writes)
        self.name, self.step, self.options = name, step, step.options
        self.mode = mode_of(step.options)
        self.is_rebuilt = is_rebuilt
        self.sources = Sources(
            step, run.config.feeds[step.feed], is_one_of_several=is_one_of_several
        )
        self._warehouse, self._ledger = run.warehouse, run.ledger
        # The ledger comes first, so that the table is never older than the fence.
        self.fence = run.ledger.claim(fence_key(str(name)), scope)
        self.table = run.table(name)
        self.memory = memory_of(run.ledger, name, self.table, self.mode)
        # What its files' records and its side table go by.
        self.identity = self.memory.identity
        if is_rebuilt:
            self.memory = replace(self.memory, filled=[], conventions=[], has_periods=False)
        self.has_rows = bool(self.table and self.table.has_rows and not is_rebuilt)
        self.is_overwritten = self.mode.overwrites
        self.is_managed = (
            not self.table or MANAGED in self.table.labels or bool(self.memory.remade_as)
        )
        self.conventions = self.memory.conventions
        self._filled = set(self.memory.filled)
        self._kept: dict[tuple[Path, str], bool] = {}
        self._read_options()

    def _read_options(self) -> None:
        options = self.options
        self.has_envelope = isinstance(options, Load) and options.envelope is not None
        self.declared = (*self.step.declared, *(columns.FROM_ENVELOPE if self.has_envelope else ()))
        hashed, dropped = (options.hash, options.drop) if isinstance(options, Load) else ((), ())
        self.hashed = {key_of(name) for name in hashed}
        self.declared += tuple(Field(name, "STRING") for name in hashed)
        # A dot may also be part of a column's name in its file.
        self.dropped = {
            path
            for name in dropped
            for path in ((key_of(name),), tuple(map(key_of, name.split("."))))
        }
        self.keys = [key_of(name) for name in options.primary_key]
        self.sequence = (
            [columns.ORDER] if self.has_envelope else [key_of(n) for n in options.sequence_by]
        )
        self.required = dict.fromkeys(self.sequence, "is in sequence_by") | dict.fromkeys(
            self.keys, "is in primary_key"
        )
        if not options.is_keyed:
            like = self.table.fields if self.table else self.declared
            self.required |= {key_of(field.name): "is REQUIRED" for field in like if field.required}
        self.conditions = names_in(options.delete_when)
        partition = [key_of(self.step.partitioning.column)] if self.step.partitioning else []
        self.layout = {*partition, *map(key_of, options.cluster_by), *self.keys}
        self.typed = {*self.sequence, *partition}
        self.needed = {*self.sequence, *self.conditions, *self.layout}
        self.needed |= {field.name for field in columns.FROM_ENVELOPE if self.has_envelope}
        periods = {columns.VALID_FROM, columns.VALID_TO} if self.mode.has_periods else set()
        self.reserved = periods - ({columns.VALID_FROM} & set(self.sequence[:1]))

    def check_name(self, path: str = "") -> None:
        """BigQuery would make two tables of names that the laptop takes for one."""
        if self.table and self.table.spelling and self.step.table and self.step.table.names:
            raise DataError(
                f"Its table {self.name.table} differs from {self.table.spelling} only in"
                " letter case.",
                path=path,
                hint="Spell the names of their files alike, or tell them apart by more than that.",
            )

    @property
    def starts_afresh(self) -> bool:
        """Whether the table is to take the columns of its rows, whatever it had."""
        options = self.options
        follows_query = self.mode.overwrites and not isinstance(options, Load)
        return self.is_managed and (
            self.mode.reads_in_place
            or self.is_rebuilt
            or (follows_query and options.on_schema_change == "add_columns")
        )

    @cached_property
    def stored(self) -> tuple[Field, ...]:
        if self.table is None or self.starts_afresh:
            return ()
        if self.table.kind != "TABLE":
            raise Error(
                f"{self.name} is not an ordinary table, so it cannot be written.",
                hint="Drop it, or choose another name.",
            )
        if self.memory.has_periods and not self.mode.has_periods:
            raise Error(
                f"{self.name} keeps each key's versions, which this mode would destroy.",
                hint="Write to another table, or drop this one.",
            )
        beside = self.side.fields if self.side and self.options.is_keyed else ()
        extra = [
            f
            for f in beside
            if key_of(f.name) in self.needed and not find(self.table.fields, f.name)
        ]
        own = {columns.SOURCE_FILE, columns.SOURCE_RUN, *self.reserved}
        return tuple(
            field for field in (*self.table.fields, *extra) if field.name.lower() not in own
        )

    @property
    def known(self) -> tuple[Field, ...]:
        """The columns that a file is expected to have, in their order if it has no header."""
        given = self.step.declared
        from_path = getattr(self.options, "path_columns", ())
        stored = tuple(field for field in self.stored if field.name not in from_path)
        declared = tuple(field for field in given if field.name not in from_path)
        if all(find(stored, field.name) for field in declared) and len(declared) < len(stored):
            return tuple(find(declared, field.name) or field for field in stored)
        return (*declared, *(field for field in stored if not find(declared, field.name)))

    def side_name(self, identity: str | None, kind: str = "") -> TableName:
        """Where the order of changes is kept. With no identity, how all such names start."""
        return side_name(self._ledger, kind or self.mode.side, self.name, identity)

    @property
    def erased_name(self) -> TableName:
        return self.side_name(None, "erased")

    @cached_property
    def side(self) -> Table | None:
        return (
            self._warehouse.table(self.side_name(self.identity))
            if self.mode.side and self.table
            else None
        )

    def side_by_key(self) -> Table:
        """The side table, to look up stored changes in before the commit has reshaped it."""
        assert self.side
        if not {key_of(field.name) for field in self.side.fields} >= {*self.keys, *self.sequence}:
            raise Error(
                f"{self.name} was merged by other columns, so this change cannot find its place.",
                hint="`bqfeed redo` builds the table anew.",
            )
        return self.side

    def may_be_empty(self, field: Field) -> bool:
        table = self.table
        is_fixed = key_of(field.name) in self._filled or (
            table is not None and field.name in table.clustering
        )
        return (
            self.is_managed and field.type_text == "STRING" and not field.required and not is_fixed
        )

    def is_empty(self, field: Field, *, or_dashes: bool) -> bool:
        dialect = self._warehouse.dialect
        for table in self._holders(field.name):
            column = dialect.name(field.name)
            has_value = (
                f"NOT {dialect.matches(column, DASH_RUN)}" if or_dashes else f"{column} IS NOT NULL"
            )
            rows = self._all_rows(table)
            if self._warehouse.select(f"SELECT 1 FROM {rows} AND {has_value} LIMIT 1"):
                self._filled.add(key_of(field.name))
                return False
        return True

    def keeps(self, path: Path, type: str) -> bool:
        if (path, type) not in self._kept:
            self._kept[path, type] = type == "STRING" or not any(
                self._misfits(table, path, type) for table in self._holders(path[0])
            )
        return self._kept[path, type]

    def _misfits(self, table: Table, path: Path, type: str) -> list[Any]:
        dialect = self._warehouse.dialect
        column = [(dialect.name(f.name), f) for f in table.fields if key_of(f.name) == path[0]]
        rows = f"SELECT {column[0][0]}, 0 AS _bqfeed_row FROM {self._all_rows(table)}"
        values = Inquirer(dialect, {}).scalars(
            rows, column, lambda at, text: [(1, text)] * (at == path), "_bqfeed_row"
        )
        holds = Converter(dialect, {}).holds("v", Wanted(type, is_lenient=type == "TIMESTAMP"))
        return self._warehouse.select(
            f"SELECT v FROM ({values}) AS stored WHERE NOT {holds} LIMIT 1"
        )

    def _all_rows(self, table: Table) -> str:
        dialect, rows = self._warehouse.dialect, columns.ROWS
        return f"{dialect.table(table.name)} AS {rows} WHERE {dialect.any_row(table, rows)}"

    def _holders(self, column: str) -> list[Table]:
        tables = (self.table, self.side if self.options.is_keyed else None)
        return [t for t in tables if t and any(key_of(f.name) == key_of(column) for f in t.fields)]

    @property
    def source_column(self) -> str:
        """The column that says where each row came from, if the table has or will have one."""
        is_load = isinstance(self.options, Load)
        name = columns.SOURCE_FILE if is_load else columns.SOURCE_RUN
        is_wanted = self.mode.accumulates or (is_load and self.mode.is_keyed)
        has_it = self.table is not None and find(self.table.fields, name)
        is_wanted |= self.mode.has_sources and bool(self.sources.are_several or has_it)
        has_room = self.is_managed or has_it
        return name if is_wanted and has_room else ""

    @property
    def lacks_source_column(self) -> bool:
        return bool(self.table and not find(self.table.fields, self.source_column))

    def traces(self, commit: int) -> bool:
        """Whether the rows of that commit still say where they came from."""
        return not self.lacks_source_column and commit >= self.memory.traced_since

    def marks(self, *, label: str, rank: str) -> dict[str, str]:
        """What to stage with each row, beside its own columns."""
        marks = {source: label} if (source := self.source_column) else {}
        return marks | ({columns.RANK: rank} if self.mode.side else {})

    def partitioning(self, change: Change) -> Partitioning | None:
        if not (partitioning := self.step.partitioning):
            return None
        field = find(change.plan.fields, change.name_of(partitioning.column, "partition_by"))
        allowed = (
            ("DATETIME", "TIMESTAMP")
            if partitioning.unit == "HOUR"
            else ("DATE", "DATETIME", "TIMESTAMP")
        )
        if field is None or field.type_text not in allowed:
            message = (
                f'partition_by needs "{partitioning.column}" to be {" or ".join(allowed)}, but it'
                f" is {field and field.type_text}."
            )
            raise Error(
                message,
                hint="Give its type under `columns`, and any value that does not fit will be"
                " named.",
            )
        return Partitioning(field.name, partitioning.unit)
