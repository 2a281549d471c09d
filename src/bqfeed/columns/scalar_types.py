"""The type of one scalar, from the sorts of value that were seen in it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from bqfeed.columns.candidates import Candidate, Input
from bqfeed.columns.conventions import MARKS, ORDERS, Conventions, Evidence
from bqfeed.columns.conversion import INFERRED, MISSING, Path, Reading, Seen, Wanted
from bqfeed.columns.notations.notation import (
    DASHES,
    DECLARED,
    FRACTIONAL,
    MOMENTS,
    NUMBERS,
    TYPED,
    Notation,
)
from bqfeed.columns.untyped import EMPTY, QUOTED
from bqfeed.headers import is_label_name
from bqfeed.remedies import Hint, Remedy, adding

_WIDER = {"INT64": ("FLOAT64", "NUMERIC"), "FLOAT64": ("NUMERIC",), "NUMERIC": ("FLOAT64",)}
# Under these marks the notation is a whole number with a thousands mark.
_GROUPED = {
    (f"{kind}{name} or thousands", mark)
    for kind in ("", "amount, ")
    for name, mark in (("point", ","), ("comma", "."))
}
_FRACTIONS = {"point", "comma", "exponent", "point or thousands", "comma or thousands"}
# What people and programs write where they have no value.
_NO_VALUE = re.compile(
    r"[-\u2013\u2014?.]+|#?n[/.]?a\.?|nan|nil|none|null|\\N|unknown|missing|tbd", re.I
)


class Unfit(NamedTuple):
    """Why an input cannot be written. With a `path`, some of its rows are at fault: those that
    the `reading` does not take or, with none, those that lack a value. `{}` is such a value."""

    input: Input
    message: str
    hint: Hint = ""
    path: Path = ()
    reading: Reading | None = None
    example: str = ""
    # Ambiguous values are not bad ones, so max_bad_records does not let them go.
    is_rejectable: bool = True
    # What to offer if many values are so. For a stray one it would do more harm than good.
    retyping: Remedy | None = None


class ScalarTypes:
    def __init__(
        self,
        evidence: Mapping[Input, Evidence],
        notations: Mapping[str, Notation],
        conventions: Conventions,
        required: Collection[str],
        *,
        is_file: bool,
    ) -> None:
        """`required` holds the keys of the columns that must have values."""
        self._required = required
        self._evidence = evidence
        self._notations = notations
        self._conventions = conventions
        self._is_file = is_file
        self.unfits: list[Unfit] = []
        self.is_firm = True

    def _seen(self, input: Input, candidate: Candidate) -> dict[Seen, str]:
        found = self._evidence[input].get(candidate.path, {})
        return {seen: example for seen, example in found.items() if seen.notation != MISSING}

    def _proof(self, seens: Iterable[Seen]) -> int:
        known = (self._notations.get(seen.notation) for seen in seens)
        return max((notation.proves for notation in known if notation), default=0)

    def _convention(self, input: Input, candidate: Candidate, type: str) -> str:
        return self._conventions.of(input, candidate.path, ORDERS if type in MOMENTS else MARKS)

    def _allows(self, seen: Seen, convention: str, proof: int) -> bool:
        """Whether the notation may be read at all. One that reads two ways is, till later."""
        notation = self._notations.get(seen.notation)
        if notation is None or notation.needs > proof:
            return False
        return (
            "" in notation.rewrites
            or convention in notation.rewrites
            or (not convention and len(notation.rewrites) > 1)
        )

    def _takes_dashes(self, candidate: Candidate, kind: Wanted) -> bool:
        is_number = kind.type.removeprefix("BIG") in NUMBERS
        return is_number and self._is_file and candidate.path[0] not in self._required

    def has_only_dashes(self, candidate: Candidate) -> bool:
        seens = (seen for input in candidate.offered for seen in self._seen(input, candidate))
        return (
            self._is_file and len(candidate.path) == 1 and {s.notation for s in seens} == {DASHES}
        )

    def _misfits(self, input: Input, candidate: Candidate, kind: Wanted, proof: int) -> list[Seen]:
        convention = self._convention(input, candidate, kind.type)
        nulls = {DASHES} if self._takes_dashes(candidate, kind) else set()
        return [
            seen
            for seen in self._seen(input, candidate)
            if seen.notation not in nulls
            if not self._allows(seen, convention, proof)
            or not (
                kind in seen.holders
                or (kind.type == "INT64" and (seen.notation, convention) in _GROUPED)
            )
        ]

    def infer(self, candidate: Candidate) -> tuple[str, dict[Input, Reading]]:
        """The narrowest type that keeps every value of every input."""
        seens = {seen for input in candidate.offered for seen in self._seen(input, candidate)}
        if not seens:
            return EMPTY, dict.fromkeys(candidate.offered, Reading(Wanted(EMPTY)))
        proof = self._proof(seens)
        is_quoted = QUOTED in candidate.offered.values()
        is_label = self._is_file and is_label_name(candidate.name)
        for kind in () if {seen.notation for seen in seens} == {DASHES} else INFERRED:
            if is_quoted and kind.type in ("BOOL", *NUMBERS):
                continue
            if is_label and kind.type != "INT64" and any(map(_is_dotted, seens)):
                continue
            if kind.type == "INT64" and any(
                self._has_fractions(input, candidate) for input in candidate.offered
            ):
                continue
            if not any(self._misfits(input, candidate, kind, proof) for input in candidate.offered):
                return kind.type, self._readings(candidate, kind, proof)
        needs = [
            n.needs if (n := self._notations.get(seen.notation)) else DECLARED for seen in seens
        ]
        self.is_firm &= is_quoted or DECLARED in needs or (is_label and any(map(_is_dotted, seens)))
        return "STRING", dict.fromkeys(candidate.offered, Reading(Wanted("STRING")))

    def infer_strictly(self, candidate: Candidate) -> tuple[str, dict[Input, Reading]]:
        """For a column that is of no use as text, where one input's stray value would make it so.

        The others' type stands, as it would if they had come first.
        """
        type, readings = self.infer(candidate)
        if type != "STRING" or QUOTED in candidate.offered.values():
            return type, readings
        self.is_firm &= len(candidate.offered) == 1
        for kind in (kind for kind in INFERRED if kind.type != "STRING"):
            for input in candidate.offered:
                seens = self._seen(input, candidate)
                misfits = self._misfits(input, candidate, kind, self._proof(seens))
                if len(misfits) < len(seens) and all(
                    _NO_VALUE.fullmatch(seens[s]) for s in misfits
                ):
                    return self.fit(candidate, kind, lambda _: True)
        return type, readings

    def lacks_values(self, candidate: Candidate) -> bool:
        """Whether some input has a word such as N/A in the column."""
        examples = (self._seen(input, candidate).values() for input in candidate.offered)
        return any(_NO_VALUE.fullmatch(example) for each in examples for example in each)

    def _has_fractions(self, input: Input, candidate: Candidate) -> bool:
        """12.0 fits an INT64 column, but does not start one."""
        mark = self._convention(input, candidate, "FLOAT64")
        return any(
            (seen.notation in _FRACTIONS or " and " in seen.notation)
            and (seen.notation, mark) not in _GROUPED
            for seen in self._seen(input, candidate)
        )

    def fit(
        self, candidate: Candidate, kind: Wanted, may_become: Callable[[str], bool]
    ) -> tuple[str, dict[Input, Reading]]:
        """The column's own type, or a wider number. Inputs that fit neither are noted."""
        floor = DECLARED if candidate.declared else TYPED if kind.type == "INT64" else FRACTIONAL
        viable = [kind, *map(Wanted, _WIDER.get(kind.type, ()))]
        highest = floor
        for input, type in candidate.offered.items():
            proof = max(floor, self._proof(self._seen(input, candidate)))
            highest = max(highest, proof)
            misfits = {
                other: [] if type == other.type else self._misfits(input, candidate, other, proof)
                for other in viable
            }
            if misfits[viable[0]]:
                viable = [other for other in viable if other == kind or may_become(other.type)]
            if fitting := [other for other in viable if not misfits[other]]:
                viable = fitting
            else:
                closest = min(viable, key=lambda other: len(misfits[other]))
                self.unfits.append(
                    self._misfit(input, candidate, closest, proof, misfits[closest][0])
                )
        return viable[0].type, self._readings(candidate, viable[0], highest)

    def _misfit(
        self, input: Input, candidate: Candidate, kind: Wanted, proof: int, seen: Seen
    ) -> Unfit:
        type = candidate.fixed.type if candidate.fixed else kind.type
        convention = self._convention(input, candidate, type)
        column = candidate.label
        example = self._seen(input, candidate)[seen]
        hint: Hint = "Correct it."
        if seen.notation in ORDERS and type in MOMENTS:
            hint = f"Dates here are read {convention or 'in one order'}.", *_date_orders(example)
        elif example.isdigit() and type in NUMBERS and len(candidate.path) == 1:
            hint = "Correct it.", adding("If the column holds codes", columns={column: "STRING"})
        elif _NO_VALUE.fullmatch(example) and self._is_file:
            hint = "Correct it.", adding("If it means no value", null_values=[example])
        elif is_label_name(candidate.name) and len(candidate.path) == 1 and _is_dotted(seen):
            hint = [
                adding("If 1.10 comes after 1.9", columns={column: "STRING"}),
                adding("If it is a quantity", columns={column: "FLOAT64"}),
            ]
        elif re.search(r"\d", example) and re.search("[$€£¥%(]", example) and type in NUMBERS:
            if not candidate.declared and len(candidate.path) == 1:
                hint = (
                    "Correct it.",
                    adding(
                        "To read money and percentages",
                        columns={column: "FLOAT64" if type == "INT64" else type},
                    ),
                )
        message = f'Column "{column}" is {type}, which cannot hold "{{}}" as it is written.'
        reading = self._reading([input], candidate, kind, convention, proof, doubtful=True)
        label = "If the column is text from now on, and no query does sums or dates with it"
        retyping = adding(label, columns={column: "STRING"}) if len(candidate.path) == 1 else None
        return Unfit(input, message, hint, candidate.path, reading, example, retyping=retyping)

    def _readings(self, candidate: Candidate, kind: Wanted, proof: int) -> dict[Input, Reading]:
        """Inputs under one convention get one reading, so that they can share a scan."""
        groups: dict[str, list[Input]] = {}
        for input in candidate.offered:
            groups.setdefault(self._convention(input, candidate, kind.type), []).append(input)
        readings: dict[Input, Reading] = {}
        for convention, inputs in groups.items():
            reading = self._reading(inputs, candidate, kind, convention, proof)
            readings |= dict.fromkeys(inputs, reading)
            for input in () if convention else inputs:
                self._note_ambiguity(input, candidate, reading)
        return readings

    def _reading(
        self,
        inputs: list[Input],
        candidate: Candidate,
        kind: Wanted,
        convention: str,
        proof: int,
        *,
        doubtful: bool = False,
    ) -> Reading:
        names = {
            s.notation
            for input in inputs
            for s in self._seen(input, candidate)
            if self._allows(s, convention, proof)
        }
        # The commonest notations are taken unseen, so that a sample seldom needs a second scan.
        if kind.type in NUMBERS:
            names.add("whole")
            if kind.type != "INT64" and convention:
                names.add(fraction := "point" if convention == "." else "comma")
                names.discard(f"{fraction} or thousands")
        elif kind.type == "DATE":
            names.add("ISO date")
        if convention in ORDERS:
            names |= {convention, "day or month first", "same day and month"}
        notations = []
        for name, notation in self._notations.items():
            under = (
                ""
                if "" in notation.rewrites
                else convention or (next(iter(notation.rewrites)) if doubtful else "")
            )
            if (
                name in names
                and under in notation.rewrites
                and kind.type.removeprefix("BIG") in notation.types
            ):
                notations.append((name, under))
        if kind.type != "INT64":
            notations.sort(key=lambda entry: entry[0] == "whole")
        return Reading(kind, tuple(notations), takes_dashes=self._takes_dashes(candidate, kind))

    def _note_ambiguity(self, input: Input, candidate: Candidate, reading: Reading) -> None:
        for seen, example in self._seen(input, candidate).items():
            notation = self._notations.get(seen.notation)
            if (
                notation
                and len(notation.rewrites) > 1
                and reading.kind.type.removeprefix("BIG") in notation.types
            ):
                if reading.kind.type in MOMENTS:
                    doubt = "day first or month first"
                    hint = _date_orders(example)
                else:
                    doubt, mark = "a fraction or thousands", "." if "." in example else ","
                    hint = [
                        adding("For a fraction", decimal=mark),
                        adding("For thousands", thousands=mark),
                    ]
                message = f'Column "{candidate.label}" reads two ways: "{{}}" may be {doubt}.'
                self.unfits.append(
                    Unfit(input, message, hint, candidate.path, reading, example, False)
                )
                return


def _is_dotted(seen: Seen) -> bool:
    return seen.notation in ("point", "point or thousands", "points", "dotted and short")


def _date_orders(example: str) -> list[Remedy]:
    mark = next((each for each in example if each in "/.-"), "/")
    year = "%Y" if re.search(r"\d{4}", example) else "%y"
    return [
        adding("If the day is first", date_format=mark.join(("%d", "%m", year))),
        adding("If the month is first", date_format=mark.join(("%m", "%d", year))),
    ]
