"""GoogleSQL's types, and which of them stand in for which."""

from collections.abc import Iterable

from msgspec import Struct

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.types import DUCKDB_TYPES
from bqfeed.googlesql.problems import Problem
from bqfeed.schema import CARRIED_AS_TEXT, Field


class Type(Struct, frozen=True):
    kind: str
    # A struct's member types, or an array's one element type.
    parts: tuple["Type", ...] = ()
    # A struct's member names, empty where a member has none.
    names: tuple[str, ...] = ()

    @property
    def element(self) -> "Type":
        return self.parts[0]

    @property
    def keys(self) -> list[str]:
        """What DuckDB calls a struct's members, which must all have distinct names."""
        keys: dict[str, str] = {}
        for number, name in enumerate(self.names, 1):
            key = name if name and name.lower() not in keys else f"_field_{number}"
            while key.lower() in keys:
                key += "_"
            keys[key.lower()] = key
        return list(keys.values())

    @property
    def sql(self) -> str:
        if self.kind == "ARRAY":
            return f"{self.element.sql}[]"
        if self.kind == "STRUCT" and self.parts:
            members = zip(self.keys, self.parts, strict=True)
            return f"STRUCT({', '.join(f'{DUCKDB.name(k)} {part.sql}' for k, part in members)})"
        return "BIGINT" if self == UNTYPED else DUCKDB_TYPES.get(self.kind, self.kind)

    @property
    def settled(self) -> "Type":
        """With INT64 wherever nothing has decided the type of a NULL."""
        if self == UNTYPED:
            return INT64
        return Type(self.kind, tuple(part.settled for part in self.parts), self.names)

    @property
    def crossing(self) -> "Type":
        """As it passes between DuckDB and Python."""
        kind = "STRING" if self.kind in CARRIED_AS_TEXT else self.kind
        return Type(kind, tuple(part.crossing for part in self.parts), self.names)

    def holds(self, *kinds: str) -> bool:
        return self.kind in kinds or any(part.holds(*kinds) for part in self.parts)

    def __str__(self) -> str:
        if self.kind == "ARRAY":
            return f"ARRAY<{self.element}>"
        if self.kind == "STRUCT":
            members = zip(self.names, self.parts, strict=True)
            return f"STRUCT<{', '.join(f'{name} {part}'.strip() for name, part in members)}>"
        return self.kind


INT64, NUMERIC, FLOAT64 = NUMBERS = Type("INT64"), Type("NUMERIC"), Type("FLOAT64")
BIGNUMERIC, GEOGRAPHY = Type("BIGNUMERIC"), Type("GEOGRAPHY")
DATE, DATETIME, TIMESTAMP = Type("DATE"), Type("DATETIME"), Type("TIMESTAMP")
BOOL, STRING, BYTES, JSON = Type("BOOL"), Type("STRING"), Type("BYTES"), Type("JSON")
TIME, INTERVAL = Type("TIME"), Type("INTERVAL")
TIMES = DATE, DATETIME, TIMESTAMP, TIME
SCALARS = {
    type.kind: type
    for type in (*NUMBERS, BIGNUMERIC, *TIMES, BOOL, STRING, BYTES, JSON, INTERVAL, GEOGRAPHY)
}
# The type of a bare NULL, until its use decides one.
UNTYPED = Type("NULL")
# A word in place of an argument, such as MONTH or NFKC.
WORD = Type("WORD")

WIDER = {
    INT64: (NUMERIC, BIGNUMERIC, FLOAT64),
    NUMERIC: (BIGNUMERIC, FLOAT64),
    BIGNUMERIC: (FLOAT64,),
    DATE: (DATETIME,),
}


def array_of(element: Type) -> Type:
    if element.kind == "ARRAY":
        hint = "Put the inner array in a STRUCT."
        raise Problem("An array cannot have arrays as its elements.", hint=hint)
    return Type("ARRAY", (element,))


def struct_of(names: Iterable[str], parts: Iterable[Type]) -> Type:
    return Type("STRUCT", tuple(parts), tuple(names))


def type_of(field: Field) -> Type:
    members = field.fields
    element = Type(field.type, tuple(map(type_of, members)), tuple(one.name for one in members))
    return array_of(element) if field.repeated else element


def same_shape(one: Type, other: Type) -> bool:
    """Whether the types differ at most in the names of struct members."""
    if UNTYPED in (one, other):
        return True
    alike = one.kind == other.kind and len(one.parts) == len(other.parts)
    return alike and all(map(same_shape, one.parts, other.parts))


def require_groupable(type: Type, use: str) -> None:
    if type.holds("JSON", "GEOGRAPHY"):
        raise Problem(f"{use} cannot take a value of type {type}.")


def require_ordered(type: Type, use: str) -> None:
    if type.holds("JSON", "GEOGRAPHY", "ARRAY", "STRUCT"):
        raise Problem(f"{use} cannot take a value of type {type}, which has no order.")
