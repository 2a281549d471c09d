"""A table as a writer finds it: its columns, what is remembered of it, and its side table."""

import re
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from bqfeed.columns import own as columns
from bqfeed.columns.conversion import Converter, Kind, Path
from bqfeed.columns.inquiries import Inquirer
from bqfeed.digest import fingerprint
from bqfeed.errors import Error
from bqfeed.headers import key_of
from bqfeed.ledger import Detail, Ledger, Record, Scope
from bqfeed.ports import Warehouse
from bqfeed.schema import MANAGED, Field, Table, TableName, find
from bqfeed.spec.models import Load, Writes
from bqfeed.spec.resolved import Step
from bqfeed.sqltext.words import names_in


class Memory(Struct, frozen=True, omit_defaults=True):
    """What the files so far have shown, so that later ones are read the same way."""

    # Keys of the text columns that have had a value.
    filled: list[str] = []
    conventions: list[str] = []
    # For `replace`: the pattern and the rank of the delivery that the table holds.
    source: str = ""
    rank: str = ""
    # When it was first seen with rows that bqfeed did not write. Older files may be among them.
    found_at: float = 0


def fence_key(name: str) -> str:
    """Tables of one series, such as events_20250101, take turns at one fence."""
    return fingerprint(re.sub(r"\d+", "#", name.lower()))


class Target:
    """Read under the fence: a commit succeeds only if no other came after this was made."""

    def __init__(
        self,
        name: TableName,
        step: Step,
        scope: Scope,
        warehouse: Warehouse,
        ledger: Ledger,
        *,
        fenced: bool = True,
    ) -> None:
        assert isinstance(step.options, Writes)
        self.name = name
        self.step = step
        self.options = step.options
        self._warehouse = warehouse
        self._ledger = ledger
        self._note = f"memory:{name}"
        # The ledger comes first, so that the table is never older than the fence.
        self.snapshot = ledger.read(
            scope | Scope.of(self._note), fence_key(str(name)) if fenced else ""
        )
        self.table = warehouse.table(name)
        self.identity = self.table.identity if self.table else ""
        note = self.snapshot.latest.get((str(name), self._note))
        self.is_known = note is not None and note.detail.identity == self.identity
        self.memory = (
            msgspec.convert(note.detail.note, Memory) if note and self.is_known else Memory()
        )
        self.has_rows = bool(self.table and (self.table.rows or self.table.is_streamed))
        self.is_managed = self.table is None or MANAGED in self.table.labels
        self.conventions = self.memory.conventions
        self._filled = set(self.memory.filled)
        self._kept: dict[tuple[Path, str], bool] = {}
        self._read_options()

    def _read_options(self) -> None:
        options = self.options
        self.has_envelope = isinstance(options, Load) and options.envelope is not None
        self.declared = (*self.step.declared, *(columns.FROM_ENVELOPE if self.has_envelope else ()))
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
        self.needed = {*self.sequence, *self.conditions, *self.layout}
        self.needed |= {field.name for field in columns.FROM_ENVELOPE if self.has_envelope}
        periods = {columns.VALID_FROM, columns.VALID_TO} if options.mode == "history" else set()
        self.reserved = periods - ({columns.VALID_FROM} & set(self.sequence[:1]))

    @property
    def starts_afresh(self) -> bool:
        """Whether the table is to take the columns of its rows, whatever it had."""
        options = self.options
        follows_query = options.write_mode == "replace" and not isinstance(options, Load)
        return self.is_managed and (
            options.mode == "external"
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

    def side_name(self, identity: str | None) -> TableName:
        """Where the order of changes is kept. With no identity, how all such names start."""
        use = "changes" if self.options.is_keyed else "partitions"
        own = re.sub(r"\W", "_", self.name.table, flags=re.ASCII)[:200]
        suffix = "" if identity is None else fingerprint(identity)[:8]
        return self._ledger.name_of(f"{use}_{own}_{fingerprint(str(self.name))[:8]}_{suffix}")

    @cached_property
    def side(self) -> Table | None:
        has_side = self.options.is_keyed or self.options.mode == "replace_partitions"
        return (
            self._warehouse.table(self.side_name(self.identity))
            if has_side and self.table
            else None
        )

    def may_be_empty(self, field: Field) -> bool:
        table = self.table
        is_fixed = key_of(field.name) in self._filled or (
            table is not None and field.name in table.clustering
        )
        return (
            self.is_managed and field.type_text == "STRING" and not field.required and not is_fixed
        )

    def is_empty(self, field: Field) -> bool:
        dialect = self._warehouse.dialect
        for table in self._holders(field.name):
            column = dialect.name(field.name)
            if self._warehouse.select(
                f"SELECT 1 FROM {dialect.table(table.name)} AS {columns.ROWS} WHERE {column} IS NOT"
                " NULL LIMIT 1"
            ):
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
        rows = (
            f"SELECT {column[0][0]}, 0 AS _bqfeed_row FROM {dialect.table(table.name)} AS"
            f" {columns.ROWS}"
        )
        values = Inquirer(dialect, {}).scalars(
            rows, column, lambda at, text: [(1, text)] * (at == path), "_bqfeed_row"
        )
        holds = Converter(dialect, {}).holds("v", Kind(type, is_lenient=type == "TIMESTAMP"))
        return self._warehouse.select(
            f"SELECT v FROM ({values}) AS stored WHERE NOT {holds} LIMIT 1"
        )

    def _holders(self, column: str) -> list[Table]:
        tables = (self.table, self.side if self.options.is_keyed else None)
        return [t for t in tables if t and any(key_of(f.name) == key_of(column) for f in t.fields)]

    def record_of(self, item: str, *, done: bool = False) -> Record | None:
        """The latest record about a file, or the latest that put rows in, unless it is void."""
        record = (self.snapshot.done if done else self.snapshot.latest).get((str(self.name), item))
        return record if record and is_valid(record, self.identity) else None

    def remember(self, table: Table, memory: Memory) -> list[Record]:
        if self.is_known and memory == self.memory:
            return []
        detail = Detail(identity=table.identity, note=msgspec.to_builtins(memory))
        return [Record(str(self.name), self._note, "note", "done", detail=detail)]


def is_valid(record: Record, identity: str) -> bool:
    """Dropping a table voids its records. What was skipped before there was one stays skipped."""
    return record.detail.identity == identity or (
        not record.detail.identity and record.outcome != "done"
    )
