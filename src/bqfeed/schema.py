"""Tables and columns, with BigQuery's names for their types."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

# The label of a table that bqfeed made.
MANAGED = "bqfeed"

SCALAR_TYPES = (
    "STRING",
    "INT64",
    "FLOAT64",
    "NUMERIC",
    "BIGNUMERIC",
    "BOOL",
    "DATE",
    "TIME",
    "DATETIME",
    "TIMESTAMP",
    "BYTES",
    "JSON",
    "GEOGRAPHY",
)
NUMBER_TYPES = ("INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC")
TYPE_ALIASES = {
    "INTEGER": "INT64",
    "INT": "INT64",
    "BIGINT": "INT64",
    "FLOAT": "FLOAT64",
    "DECIMAL": "NUMERIC",
    "BIGDECIMAL": "BIGNUMERIC",
    "BOOLEAN": "BOOL",
    "RECORD": "STRUCT",
}
# The embedded engine and Arrow have no common form for these, so they travel as checked text.
CARRIED_AS_TEXT = ("BIGNUMERIC", "GEOGRAPHY")


def type_named(name: str) -> str:
    """The one spelling that bqfeed uses for a BigQuery type."""
    return TYPE_ALIASES.get(name.upper(), name.upper())


class Field(Struct, frozen=True):
    """A column, or a member of a STRUCT. An array is a repeated field of its element's type."""

    name: str
    type: str
    repeated: bool = False
    fields: tuple["Field", ...] = ()
    required: bool = False
    description: str = ""

    @classmethod
    def from_api(cls, entry: Mapping[str, Any]) -> "Field":
        """Read one entry of BigQuery's schema JSON."""
        mode = (entry.get("mode") or "").upper()
        return cls(
            entry["name"],
            type_named(entry["type"]),
            repeated=mode == "REPEATED",
            fields=tuple(map(cls.from_api, entry.get("fields") or ())),
            required=mode == "REQUIRED",
            description=entry.get("description") or "",
        )

    def with_scalars(self, types: Mapping[str, str]) -> "Field":
        """With some types put for others, at any depth."""
        members = tuple(member.with_scalars(types) for member in self.fields)
        return Field(self.name, types.get(self.type, self.type), self.repeated, members)

    @property
    def element(self) -> "Field":
        return Field(self.name, self.type, fields=self.fields)

    @property
    def type_text(self) -> str:
        """The whole type, for people to read and for comparing two fields."""
        members = ", ".join(f"{field.name} {field.type_text}" for field in self.fields)
        element = f"STRUCT<{members}>" if self.type == "STRUCT" else self.type
        return f"ARRAY<{element}>" if self.repeated else element


def carried(field: Field) -> Field:
    """The field as it travels."""
    return field.with_scalars(dict.fromkeys(CARRIED_AS_TEXT, "STRING"))


def find(fields: Iterable[Field], name: str) -> Field | None:
    """The field of that name. As in BigQuery, case does not count."""
    return next((field for field in fields if field.name.lower() == name.lower()), None)


def leaves(fields: Iterable[Field]) -> Iterator[Field]:
    for field in fields:
        yield from leaves(field.fields) if field.type == "STRUCT" else [field]


class TableName(Struct, frozen=True):
    dataset: str
    table: str
    project: str = ""

    @classmethod
    def parse(cls, text: str, dataset: str) -> "TableName":
        """Read `table`, `dataset.table` or `project.dataset.table`."""
        *rest, table = text.rsplit(".", 2)
        return cls(rest[-1] if rest else dataset, table, rest[0] if len(rest) == 2 else "")

    def __str__(self) -> str:
        return ".".join(filter(None, (self.project, self.dataset, self.table)))


class Partitioning(Struct, frozen=True):
    """By HOUR, DAY, MONTH or YEAR of a date or time column."""

    column: str
    unit: str = "DAY"


class Table(Struct, frozen=True):
    name: TableName
    fields: tuple[Field, ...] = ()
    partitioning: Partitioning | None = None
    clustering: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    # TABLE, VIEW or EXTERNAL.
    kind: str = "TABLE"
    # Differs between a table and one of the same name that was made after it was dropped.
    identity: str = ""
    # When its rows were last written, in microseconds since 1970.
    modified: int = 0
    rows: int = 0
    # Whether it has rows that were streamed in too lately to be counted.
    is_streamed: bool = False
    size: int = 0
    # The partition column, if the table takes no statement that does not filter on it.
    filtered_by: str = ""
    # Its own name, where the warehouse took the name that was asked for in another letter case.
    spelling: str = ""
    # Whether a change of its columns' types was cut short, or is under way.
    is_half_altered: bool = False
    # For a column such as NUMERIC(5, 2): the decimals that it would round a value to.
    scales: dict[str, int] = {}

    @property
    def has_rows(self) -> bool:
        return bool(self.rows or self.is_streamed)
