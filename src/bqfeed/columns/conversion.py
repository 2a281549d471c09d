"""Text to types, as SQL that fails at a value which it would change.

It runs in whichever engine holds the text. A row's fields are its columns c0, c1 and so on.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bqfeed.columns.notations import shortcuts
from bqfeed.columns.notations.moments import holds_moment
from bqfeed.columns.notations.notation import DASH_RUN, MOMENTS, NUMBERS, Notation
from bqfeed.columns.notations.numbers import holds_number, plain_number
from bqfeed.columns.untyped import EMPTY, QUOTED, TEXT
from bqfeed.dialect import MISFIT, Dialect
from bqfeed.headers import key_of
from bqfeed.schema import CARRIED_AS_TEXT, Field, carried

# A column's key, then those of the struct members down to a scalar.
Path = tuple[str, ...]
# What a survey calls a value of no notation, and a NULL where one is not allowed.
WORDS, MISSING = "words", "missing"


class Wanted(NamedTuple):
    type: str
    # Whether a float may round, and a time with no zone is UTC.
    is_lenient: bool = False


INFERRED = tuple(map(Wanted, ("BOOL", *MOMENTS, "TIME", *NUMBERS)))


class Question(NamedTuple):
    """What a survey is to find out about a scalar."""

    # False if only `is_required` is asked.
    about_type: bool
    expected: Wanted | None = None
    is_required: bool = False


class Seen(NamedTuple):
    notation: str
    # The kinds that keep such values whole.
    holders: frozenset[Wanted]


class Reading(NamedTuple):
    """How a scalar gets its type: by these notations, each under a decimal mark or date order."""

    kind: Wanted
    notations: tuple[tuple[str, str], ...] = ()
    is_required: bool = False
    # Whether a cell of dashes is NULL.
    takes_dashes: bool = False


class Converter:
    def __init__(
        self, dialect: Dialect, notations: Mapping[str, Notation], *, complaint: str = MISFIT
    ) -> None:
        """`complaint` is the SQL of the message that a conversion fails with."""
        self._dialect = dialect
        self._complaint = complaint
        self._notations = notations

    def holds(self, plain: str, kind: Wanted) -> str:
        """Whether text in its plain form loses nothing as this kind."""
        has_room = self._has_room(plain, kind)
        if kind.type in (*NUMBERS, "STRING", *CARRIED_AS_TEXT):
            return has_room
        return f"({has_room} AND {self._dialect.safe_cast(plain, kind.type)} IS NOT NULL)"

    def _has_room(self, plain: str, kind: Wanted) -> str:
        """The same, provided that a cast takes it."""
        if kind.type in (*NUMBERS, "BIGNUMERIC"):
            return holds_number(self._dialect, plain, kind.type, may_round=kind.is_lenient)
        if kind.type in MOMENTS:
            return holds_moment(self._dialect, plain, kind.type, assumes_utc=kind.is_lenient)
        if kind.type == "GEOGRAPHY":
            return f"{self._dialect.safe_cast(plain, kind.type)} IS NOT NULL"
        return "TRUE"

    def text(self, value: str, field: Field) -> str:
        return (
            value
            if field.type in (TEXT, QUOTED, "STRING")
            else self._dialect.as_text(value, field.type)
        )

    def columns(
        self, fields: Sequence[Field], wanted: Sequence[Field], readings: Mapping[Path, Reading]
    ) -> list[str]:
        """An expression for each wanted column. It fails at a value that is not in its reading."""
        offered = {key_of(field.name): (value, field) for value, field in numbered(fields)}
        return [
            (
                self._convert(*offered[key], field, (key,), readings)
                if (key := key_of(field.name)) in offered
                else self._dialect.null(carried(field))
            )
            for field in wanted
        ]

    def _convert(
        self, value: str, given: Field, wanted: Field, path: Path, readings: Mapping[Path, Reading]
    ) -> str:
        dialect = self._dialect
        if wanted.type == "JSON" and not wanted.repeated and (given.repeated or given.fields):
            return (
                f"CASE WHEN {value} IS NOT NULL THEN"
                f" {dialect.safe_cast(dialect.to_json(value), 'JSON')} END"
            )
        if given.type == EMPTY:
            return dialect.null(carried(wanted))
        if wanted.repeated:
            element = f"_e{len(path)}"
            inner = self._convert(element, given.element, wanted.element, path, readings)
            if inner == element:
                return value
            return dialect.each(value, element, inner)
        if wanted.type == "STRUCT":
            offered = {key_of(member.name): member for member in given.fields}
            members = [
                (
                    (
                        member.name,
                        self._convert(
                            f"{value}.{dialect.name(offered[key].name)}",
                            offered[key],
                            member,
                            (*path, key),
                            readings,
                        ),
                    )
                    if (key := key_of(member.name)) in offered
                    else (member.name, dialect.null(carried(member)))
                )
                for member in wanted.fields
            ]
            if members == [(m.name, f"{value}.{dialect.name(m.name)}") for m in given.fields]:
                return value
            return f"CASE WHEN {value} IS NOT NULL THEN {dialect.struct(members)} END"
        if given.fields:  # no member has had a value, so the column waits as text
            return dialect.null(carried(wanted))
        reading, text = readings[path], self.text(value, given)
        if given.type == reading.kind.type and given.type not in CARRIED_AS_TEXT:
            converted = value
        elif reading.kind.type == "STRING" or given.type == reading.kind.type:
            converted = text
        else:
            parsed = self.parsed(text, reading)
            converted = dialect.or_fail(
                parsed,
                self.unless_dashes(value, text, reading),
                carried(wanted).type,
                self._complaint,
            )
        return (
            f"COALESCE({converted}, ERROR({self._complaint}))" if reading.is_required else converted
        )

    def unless_dashes(self, value: str, text: str, reading: Reading) -> str:
        if not reading.takes_dashes:
            return value
        return f"CASE WHEN NOT {self._dialect.matches(text, DASH_RUN)} THEN {value} END"

    def parsed(self, text: str, reading: Reading) -> str:
        """The value, or NULL if the reading does not take it."""
        dialect, type = self._dialect, reading.kind.type
        branches = list(shortcuts(dialect, text, type, reading.notations))
        for name, convention in reading.notations:
            notation = self._notations[name]
            plain = (
                unpadded(text)
                if is_date_as_number(notation, type)
                else notation.rewrites[convention](dialect, text)
            )
            value = (
                plain
                if type in CARRIED_AS_TEXT
                else dialect.safe_cast(plain_number(dialect, plain, type), type)
            )
            if (name, type) in (("whole", "INT64"), ("ISO date", "DATE")):
                value = dialect.safe_cast(plain, type)
            elif (has_room := self._has_room(plain, reading.kind)) != "TRUE":
                value = f"CASE WHEN {has_room} THEN {value} END"
            branches.append((notation.test(dialect, text), value))
        if not branches:
            return dialect.null(carried(Field("", "STRING" if type == EMPTY else type)))
        return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in branches)} END"


def numbered(fields: Sequence[Field]) -> list[tuple[str, Field]]:
    return [(f"c{number}", field) for number, field in enumerate(fields)]


def is_date_as_number(notation: Notation, type: str) -> bool:
    return type not in MOMENTS and "DATE" in notation.types


def unpadded(digits: str) -> str:
    return f"CASE WHEN NOT STARTS_WITH({digits}, '0') THEN {digits} END"
