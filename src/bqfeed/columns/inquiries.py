"""SQL that asks what sorts of value a file's scalars hold, and where some do not fit."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from bqfeed.columns.conversion import (
    INFERRED,
    MISSING,
    WORDS,
    Converter,
    Path,
    Question,
    Reading,
    Seen,
    Wanted,
    is_date_as_number,
    numbered,
    unpadded,
)
from bqfeed.columns.notations.moments import MAY_BE_TYPED
from bqfeed.columns.notations.notation import Notation
from bqfeed.columns.own import LINE
from bqfeed.columns.untyped import EMPTY
from bqfeed.dialect import Dialect
from bqfeed.headers import key_of
from bqfeed.ports import FILE
from bqfeed.schema import Field


class Inquirer:
    def __init__(self, dialect: Dialect, notations: Mapping[str, Notation]) -> None:
        self._dialect = dialect
        self._notations = notations
        self._converter = Converter(dialect, notations)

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
                    picked = pick(path, self._converter.text(value, field))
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
        values = self.scalars(rows, numbered(fields), pick, FILE)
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

    def _holder_flags(self, notations: Iterable[Notation], kinds: Sequence[Wanted]) -> str:
        """Text with a letter for each kind: y if it would keep the value whole."""

        def flag(notation: Notation, kind: Wanted) -> str:
            type = kind.type.removeprefix("BIG")
            if type not in notation.types:
                return "'n'"
            if notation.name == "whole" and type != "FLOAT64":
                return "'y'"
            plain = unpadded("v") if is_date_as_number(notation, type) else "plain"
            return f"CASE WHEN {self._converter.holds(plain, kind)} THEN 'y' ELSE 'n' END"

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
            numbered(fields),
            lambda at, text: [(1, text if reading else _if_null(text))] * (at == path),
            LINE,
        )
        fails = "TRUE"
        if reading:
            given = self._converter.unless_dashes("v", "v", reading)
            fails = f"{self._converter.parsed('v', reading)} IS NULL AND {given} IS NOT NULL"
        return (
            f"SELECT {LINE}, MIN(v) FROM ({values}) AS scalars WHERE {fails} GROUP BY 1 ORDER BY 1"
            f" LIMIT {most}"
        )


def _if_null(text: str) -> str:
    return f"CASE WHEN {text} IS NULL THEN '' END"
