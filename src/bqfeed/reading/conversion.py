"""Text to types, as SQL: the query that surveys the values, and the one that converts them.

Both run in whichever engine holds the text. A row's fields are its columns c0, c1 and so on.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from bqfeed.dialect import MISFIT, Dialect
from bqfeed.ports import FILE
from bqfeed.reading.headers import key_of
from bqfeed.reading.notations import (
    MAY_BE_TYPED,
    MOMENTS,
    NUMBERS,
    Notation,
    holds_moment,
    holds_number,
    plain_number,
    shortcuts,
)
from bqfeed.reading.source import EMPTY, LINE, QUOTED, TEXT
from bqfeed.schema import Field

# A column's key, then those of the struct members down to a scalar.
Path = tuple[str, ...]
# What a survey calls a value of no notation, and a NULL where one is not allowed.
WORDS, MISSING = "words", "missing"
# The embedded engine lacks these, so they are staged as checked text.
CARRIED_AS_TEXT = ("BIGNUMERIC", "GEOGRAPHY")


class Kind(NamedTuple):
    type: str
    # Whether a float may round, and a time with no zone is UTC.
    is_lenient: bool = False


INFERRED = tuple(map(Kind, ("BOOL", *MOMENTS, "TIME", *NUMBERS)))


class Question(NamedTuple):
    """What a survey is to find out about a scalar."""

    # False if only `is_required` is asked.
    about_type: bool
    expected: Kind | None = None
    is_required: bool = False


class Seen(NamedTuple):
    notation: str
    # The kinds that keep such values whole.
    holders: frozenset[Kind]


class Reading(NamedTuple):
    """How a scalar gets its type: by these notations, each under a decimal mark or date order."""

    kind: Kind
    notations: tuple[tuple[str, str], ...] = ()
    is_required: bool = False


class Converter:
    def __init__(
        self, dialect: Dialect, notations: Mapping[str, Notation], *, complaint: str = MISFIT
    ) -> None:
        """`complaint` is the SQL of the message that a conversion fails with."""
        self._dialect = dialect
        self._complaint = complaint
        self._notations = notations

    def holds(self, plain: str, kind: Kind) -> str:
        """Whether text in its plain form loses nothing as this kind."""
        has_room = self._has_room(plain, kind)
        if kind.type in (*NUMBERS, "STRING", *CARRIED_AS_TEXT):
            return has_room
        return f"({has_room} AND {self._dialect.safe_cast(plain, kind.type)} IS NOT NULL)"

    def _has_room(self, plain: str, kind: Kind) -> str:
        """The same, provided that a cast takes it."""
        if kind.type in (*NUMBERS, "BIGNUMERIC"):
            return holds_number(self._dialect, plain, kind.type, may_round=kind.is_lenient)
        if kind.type in MOMENTS:
            return holds_moment(self._dialect, plain, kind.type, assumes_utc=kind.is_lenient)
        return "TRUE"

    def scalars(
        self,
        rows: str,
        columns: Iterable[tuple[str, Field]],
        pick: Callable[[Path, str], list[tuple[int, str]]],
        keep: str,
    ) -> str:
        """A query with a row (`keep`, leaf, v) for each pair that `pick` makes of a scalar."""
        dialect = self._dialect

        def array(members: Iterable[tuple[str, Field, Path]], depth: int) -> str:
            pairs, arrays, todo = list[str](), list[str](), list(members)
            for value, field, path in todo:
                if field.repeated:
                    inner = array([(f"_e{depth}", field.element, path)], depth + 1)
                    arrays += [dialect.gather(value, f"_e{depth}", inner)] if inner else []
                elif field.type == "STRUCT":
                    todo += (
                        (f"{value}.{dialect.name(m.name)}", m, (*path, key_of(m.name)))
                        for m in field.fields
                    )
                elif field.type != EMPTY:
                    picked = pick(path, self._text(value, field))
                    pairs += (
                        dialect.struct([("leaf", str(leaf)), ("v", text)]) for leaf, text in picked
                    )
            arrays += [f"[{', '.join(pairs)}]"] if pairs else []
            return f"ARRAY_CONCAT({', '.join(arrays)})" if len(arrays) > 1 else "".join(arrays)

        nothing = f"[{dialect.struct([('leaf', '0'), ('v', dialect.cast('NULL', 'STRING'))])}]"
        pairs = (
            array(((value, field, (key_of(field.name),)) for value, field in columns), 0) or nothing
        )
        exploded = dialect.explode(f"({rows})", keep, pairs, "_bqfeed_pair")
        return (
            f"SELECT {keep}, _bqfeed_pair.leaf, _bqfeed_pair.v FROM ({exploded}) WHERE"
            " _bqfeed_pair.v IS NOT NULL"
        )

    def _text(self, value: str, field: Field) -> str:
        return (
            value
            if field.type in (TEXT, QUOTED, "STRING")
            else self._dialect.as_text(value, field.type)
        )

    def survey(
        self,
        rows: str,
        fields: Sequence[Field],
        questions: Mapping[Path, Question],
        *,
        is_brief: bool = False,
    ) -> tuple[str, Callable[[int, str, str], tuple[Path, Seen]]]:
        """A query for (file, leaf, notation, holders, example), and a reader of its middle.

        A brief one is planned in half the time, but knows the holders only of plain notations.
        """
        dialect, paths = self._dialect, list(questions)
        numbers = {path: number for number, path in enumerate(paths, 1)}

        def pick(path: Path, text: str) -> list[tuple[int, str]]:
            question = questions.get(path, Question(False))
            picked = [(numbers[path], text)] if question.about_type else []
            return picked + ([(-numbers[path], _if_null(text))] if question.is_required else [])

        tried = {}
        for notation in self._notations.values():
            asking = [
                str(numbers[path])
                for path, question in questions.items()
                if question.expected and question.expected.type in notation.types
            ]
            if not notation.is_on_request:
                tried[notation.name] = notation.test(dialect, "v")
            elif asking:
                tried[notation.name] = (
                    f"leaf IN ({', '.join(asking)}) AND {notation.test(dialect, 'v')}"
                )
        notations = [
            notation
            for name in tried
            if (notation := self._notations[name]).is_plain or not is_brief
        ]
        plains = [
            f"WHEN {dialect.text(n.name)} THEN {next(iter(n.rewrites.values()))(dialect, 'v')}"
            for n in notations
            if not n.is_plain
        ]
        plain = f"CASE notation {' '.join(plains)} ELSE v END" if plains else "v"
        tests = [f"WHEN {test} THEN {dialect.text(name)}" for name, test in tried.items()]
        # After the commonest notations, one test spares plain text all the others.
        rest = list(tried).index("ISO date") + 1
        tests.insert(rest, f"WHEN NOT {dialect.matches('v', MAY_BE_TYPED)} THEN '{WORDS}'")
        kinds = list(
            dict.fromkeys([*INFERRED, *(q.expected for q in questions.values() if q.expected)])
        )
        values = self.scalars(rows, _columns(fields), pick, FILE)
        named = f"CASE WHEN leaf < 0 THEN '{MISSING}' {' '.join(tests)} ELSE '{WORDS}' END"
        select = f"""
            SELECT {FILE}, leaf, notation, {self._holder_flags(notations, kinds)} AS holders, MIN(v)
            FROM (SELECT *, {plain} AS plain
                  FROM (SELECT *, {named} AS notation FROM ({values}) AS scalars) AS named
            ) AS rewritten
            GROUP BY 1, 2, 3, 4"""

        def understand(leaf: int, notation: str, flags: str) -> tuple[Path, Seen]:
            holders = frozenset(
                kind for kind, flag in zip(kinds, flags, strict=True) if flag == "y"
            )
            return paths[abs(leaf) - 1], Seen(notation, holders)

        return select, understand

    def _holder_flags(self, notations: Iterable[Notation], kinds: Sequence[Kind]) -> str:
        """Text with a letter for each kind: y if it would keep the value whole."""

        def flag(notation: Notation, kind: Kind) -> str:
            type = kind.type.removeprefix("BIG")
            if type not in notation.types:
                return "'n'"
            if notation.name == "whole" and type != "FLOAT64":
                return "'y'"
            plain = _unpadded("v") if _is_date_as_number(notation, type) else "plain"
            return f"CASE WHEN {self.holds(plain, kind)} THEN 'y' ELSE 'n' END"

        alike: dict[str, list[str]] = {}
        for notation in notations:
            flags = " || ".join(flag(notation, kind) for kind in kinds).replace("' || '", "")
            alike.setdefault(flags, []).append(notation.name)
        branches = (
            f"WHEN notation IN ({self._dialect.texts(names)}) THEN {flags}"
            for flags, names in alike.items()
        )
        return f"CASE {' '.join(branches)} ELSE '{'n' * len(kinds)}' END"

    def misfits(
        self, rows: str, fields: Sequence[Field], path: Path, reading: Reading | None, most: int
    ) -> str:
        """A query for (line, value) where the reading fails or, with none, a value is missing."""
        values = self.scalars(
            rows,
            _columns(fields),
            lambda at, text: [(1, text if reading else _if_null(text))] * (at == path),
            LINE,
        )
        fails = f"{self._parsed('v', reading)} IS NULL" if reading else "TRUE"
        return (
            f"SELECT {LINE}, MIN(v) FROM ({values}) AS scalars WHERE {fails} GROUP BY 1 ORDER BY 1"
            f" LIMIT {most}"
        )

    def columns(
        self, fields: Sequence[Field], wanted: Sequence[Field], readings: Mapping[Path, Reading]
    ) -> list[str]:
        """An expression for each wanted column. It fails at a value that is not in its reading."""
        offered = {key_of(field.name): (value, field) for value, field in _columns(fields)}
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
        reading, text = readings[path], self._text(value, given)
        if given.type == reading.kind.type and given.type not in CARRIED_AS_TEXT:
            converted = value
        elif reading.kind.type == "STRING" or given.type == reading.kind.type:
            converted = text
        else:
            parsed = self._parsed(text, reading)
            converted = dialect.or_fail(parsed, value, carried(wanted).type, self._complaint)
        return (
            f"COALESCE({converted}, ERROR({self._complaint}))" if reading.is_required else converted
        )

    def _parsed(self, text: str, reading: Reading) -> str:
        """The value, or NULL if the reading does not take it."""
        dialect, type = self._dialect, reading.kind.type
        branches = list(shortcuts(dialect, text, type, reading.notations))
        for name, convention in reading.notations:
            notation = self._notations[name]
            plain = (
                _unpadded(text)
                if _is_date_as_number(notation, type)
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


def carried(field: Field) -> Field:
    """The field as it is staged."""
    return field.with_scalars(dict.fromkeys(CARRIED_AS_TEXT, "STRING"))


def _columns(fields: Sequence[Field]) -> list[tuple[str, Field]]:
    return [(f"c{number}", field) for number, field in enumerate(fields)]


def _if_null(text: str) -> str:
    return f"CASE WHEN {text} IS NULL THEN '' END"


def _is_date_as_number(notation: Notation, type: str) -> bool:
    return type not in MOMENTS and "DATE" in notation.types


def _unpadded(digits: str) -> str:
    return f"CASE WHEN NOT STARTS_WITH({digits}, '0') THEN {digits} END"
