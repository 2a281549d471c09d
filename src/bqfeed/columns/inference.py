"""Decides each column's type from the values seen, and which inputs do not fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from bqfeed.columns.candidates import Candidate, Clash, Input, by_fields
from bqfeed.columns.conventions import Conventions, Evidence
from bqfeed.columns.conversion import MISSING, Path, Question, Reading, Wanted
from bqfeed.columns.notations import notations_for
from bqfeed.columns.notations.notation import NUMBERS
from bqfeed.columns.scalar_types import ScalarTypes, Unfit
from bqfeed.columns.untyped import EMPTY
from bqfeed.errors import Error, suggest
from bqfeed.headers import is_label_name, key_of
from bqfeed.remedies import Hint, adding
from bqfeed.schema import Field
from bqfeed.spec.models import Load, Writes


class Destination(Protocol):
    """What the planner asks of the table that it plans for."""

    options: Writes
    declared: tuple[Field, ...]
    has_rows: bool
    # Whether the new rows take the place of all that it has.
    is_overwritten: bool
    is_managed: bool
    conventions: list[str]
    # Keys of columns: with why each must have values; needed even if new columns are ignored;
    # and taken by the mode for its own.
    required: dict[str, str]
    needed: set[str]
    reserved: set[str]
    # Keys of the columns that text would make useless, such as a sequence.
    typed: set[str]
    # What is never stored, and the keys of the columns that are stored as hashes.
    dropped: set[Path]
    hashed: set[str]

    @property
    def stored(self) -> tuple[Field, ...]:
        """Its columns, and any that are kept beside it."""

    def may_be_empty(self, field: Field) -> bool: ...

    def is_empty(self, field: Field, *, or_dashes: bool) -> bool:
        """Looks at the rows. After False, `may_be_empty` is False too."""

    def keeps(self, path: Path, type: str) -> bool:
        """Whether every stored value would be the same in this type."""


class ColumnPlan(Struct):
    # Every column as it is to be, and those of them that the inputs fill.
    fields: tuple[Field, ...]
    staged: tuple[Field, ...]
    readings: dict[Input, dict[Path, Reading]]
    offered: set[str]
    # Keys of the columns that have no stored value to keep, and of those that still get none.
    emptied: set[str]
    still_empty: set[str]
    conventions: list[str]
    # Whether more values could only make a conversion fail, and not change the plan otherwise.
    is_firm: bool


class Unfitting(Exception):
    def __init__(self, unfits: Iterable[Unfit]) -> None:
        self.unfits = list(unfits)


class ColumnPlanner:
    """Raises Unfitting for inputs whose columns are at fault. Make another without them."""

    def __init__(self, destination: Destination, inputs: Sequence[Input]) -> None:
        self._destination = destination
        self._options = options = destination.options
        self._inputs = inputs
        self._load = options if isinstance(options, Load) else None
        self.notations = notations_for(self._load)
        # Keys of the columns whose stored values do not fit, but are about to go.
        self._outgrown: set[str] = set()
        self._line_up()

    def _line_up(self) -> None:
        destination = self._destination
        self._root = root = Candidate("", ())
        for field in destination.stored:
            root.member(field.name).store(field, is_open=destination.may_be_empty(field))
        # A schema file is a whole table, in its order. `columns` only types what turns up.
        whole = bool(self._options.schema_file)
        offered = [field for fields in by_fields(self._inputs) for field in fields]
        for field in (*(destination.declared if whole else ()), *offered):
            root.member(field.name)
        for field in destination.declared:
            if key_of(field.name) in root.members or key_of(field.name) in destination.needed:
                self._declare(field)
        self._is_settled = destination.has_rows or whole
        unfits = []
        for fields, inputs in by_fields(self._inputs).items():
            if problem := self._problem_with(fields) or self._offer(fields, inputs):
                unfits += [Unfit(input, *problem) for input in inputs]
        if unfits:
            raise Unfitting(unfits)

    def _declare(self, field: Field) -> None:
        try:
            self._root.member(field.name).declare(field)
        except Clash as clash:
            label, stored, declared = clash.args
            message = (
                f'Column "{label}" is {stored.type_text}, and cannot become {declared.type_text}.'
            )
            raise Error(message, hint="Write to a new table, or drop this one.") from None

    def _offer(self, fields: tuple[Field, ...], inputs: list[Input]) -> tuple[str, Hint] | None:
        try:
            for field in fields:
                self._root.member(field.name).offer(field, inputs)
        except Clash as clash:
            label, fixed, given = clash.args
            here = (
                "an array"
                if given.repeated
                else "a record"
                if given.fields
                else "a list with a null or a list in it, or of mixed shape"
                if given.type == "JSON"
                else "a single value"
            )
            there = f"{fixed.type_text} in the table" if fixed else "something else in another file"
            hint: Hint = (
                f"To keep any shape, give a new table `columns: {{{label.partition('.')[0]}:"
                " JSON}`."
            )
            return f'Column "{label}" is {here} here, but {there}.', hint
        if self._is_settled and self._options.on_schema_change == "fail":
            for candidate in self._root.walk():
                if (
                    candidate.is_offered
                    and self._is_wanted(candidate)
                    and not (candidate.stored or candidate.declared)
                    and self._has(fields, candidate.path)
                ):
                    hint = (
                        adding("To take new columns", on_schema_change="add_columns"),
                        adding("To leave them out", on_schema_change="ignore"),
                    )
                    return f'Column "{candidate.label}" is new, and on_schema_change is fail.', hint
        return None

    def _has(self, fields: Sequence[Field], path: Path) -> bool:
        return not path or any(
            key_of(f.name) == path[0] and self._has(f.fields, path[1:]) for f in fields
        )

    def _problem_with(self, fields: tuple[Field, ...]) -> tuple[str, Hint] | None:
        destination = self._destination
        names = {key_of(field.name): field.name for field in fields}
        expected = {key_of(field.name): field.name for field in destination.stored}
        rename = "If it goes by another name, add `rename`."
        if destination.has_rows and expected and not names.keys() & expected.keys():
            found = ", ".join(list(names.values())[:5])
            return (
                f"None of its columns ({found}) is in the table.",
                f"It may not be the data. {rename}",
            )
        for key, reason in destination.required.items():
            if key not in names:
                return (
                    f'There is no column "{key}", which {reason}.',
                    f"{suggest(key, names.values())} {rename}",
                )
        for key in destination.reserved & names.keys():
            return (
                f'Mode {self._options.mode} needs the name "{key}" for itself.',
                "Give the column another name.",
            )
        if self._options.on_schema_change == "fail" and destination.has_rows:
            for key in expected.keys() - names.keys():
                return (
                    f'There is no column "{expected[key]}", and on_schema_change is fail.',
                    rename,
                )
        return None

    def _is_wanted(self, candidate: Candidate) -> bool:
        if any(candidate.path[: len(path)] == path for path in self._destination.dropped):
            return False
        # A column that has only been empty takes its members from its first values.
        is_new = not (
            candidate.stored or candidate.declared or self._root.members[candidate.path[0]].is_open
        )
        ignores = self._options.on_schema_change == "ignore" and (
            self._is_settled or bool(self._destination.stored)
        )
        return not (is_new and ignores) or candidate.path[0] in self._destination.needed

    def _kind(self, candidate: Candidate) -> Wanted | None:
        if not (fixed := candidate.fixed):
            return None
        # A TIMESTAMP column that someone chose takes times with no zone as BigQuery does.
        chosen = fixed.type == "TIMESTAMP" and not self._destination.is_managed
        return Wanted(
            fixed.type,
            fixed.type in ("FLOAT64", "TIMESTAMP") and (bool(candidate.declared) or chosen),
        )

    def questions(self) -> dict[Path, Question]:
        """What a survey of the inputs must answer."""
        asked = {}
        for candidate in filter(self._is_wanted, self._root.scalars()):
            about_type = candidate.settled_type() is None
            is_required = (
                len(candidate.path) == 1 and candidate.path[0] in self._destination.required
            )
            if about_type or is_required:
                asked[candidate.path] = Question(
                    about_type, self._kind(candidate) if about_type else None, is_required
                )
        return asked

    def plan(self, evidence: Mapping[Input, Evidence]) -> ColumnPlan:
        destination = self._destination
        conventions = Conventions(evidence, self.notations, self._load, destination.conventions)
        types = ScalarTypes(
            evidence,
            self.notations,
            conventions,
            destination.required,
            is_file=self._load is not None,
        )
        chosen: dict[Path, str] = {}
        readings: dict[Input, dict[Path, Reading]] = {input: {} for input in self._inputs}
        for candidate in filter(self._is_wanted, self._root.scalars()):
            chosen[candidate.path], by_input = self._choose(candidate, types)
            reason = (
                destination.required.get(candidate.path[0]) if len(candidate.path) == 1 else None
            )
            for input, reading in by_input.items():
                readings[input][candidate.path] = reading._replace(is_required=bool(reason))
                if reason and any(
                    seen.notation == MISSING for seen in evidence[input].get(candidate.path, ())
                ):
                    types.unfits.append(
                        Unfit(
                            input,
                            f'Column "{candidate.name}" is empty, but {reason}.',
                            "Fill it in.",
                            candidate.path,
                        )
                    )
            if reason:
                absent = (input for input in self._inputs if input not in candidate.offered)
                types.unfits += (
                    Unfit(input, f'Column "{candidate.name}" is empty, but {reason}.')
                    for input in absent
                )
        if types.unfits:
            raise Unfitting(types.unfits)
        columns = {
            candidate: self._field(candidate, chosen)
            for candidate in filter(self._is_wanted, self._root.members.values())
        }
        for candidate, field in columns.items():
            if (
                candidate.is_open
                and candidate.stored
                and field
                and field.type_text != "STRING"
                and not destination.is_empty(candidate.stored, or_dashes=field.type_text in NUMBERS)
            ):
                self._line_up()  # it was written by other means, so plan again with it as text
                return self.plan(evidence)
        # A column with no values yet waits as text.
        fields = {
            candidate: field or Field(candidate.name, "STRING")
            for candidate, field in columns.items()
        }
        return ColumnPlan(
            fields=tuple(fields.values()),
            staged=tuple(
                field
                for candidate, field in fields.items()
                if candidate.is_offered or self._options.is_keyed
            ),
            readings=readings,
            offered={candidate.path[0] for candidate in columns if candidate.is_offered},
            emptied=self._outgrown | {each.path[0] for each in columns if each.is_open},
            still_empty={
                candidate.path[0]
                for candidate, field in columns.items()
                # Dashes alone show no type: they are kept as text, until numbers come.
                if not field or (not candidate.fixed and types.has_only_dashes(candidate))
            },
            conventions=conventions.to_remember(),
            is_firm=types.is_firm
            and not conventions.is_divided
            and not any(
                len(path) > 1
                and chosen[path] == EMPTY
                and any(path in r for r in readings.values())
                for path in chosen
            ),
        )

    def _choose(self, candidate: Candidate, types: ScalarTypes) -> tuple[str, dict[Input, Reading]]:
        destination, stored, kind = self._destination, candidate.stored, self._kind(candidate)
        if (
            candidate.declared
            and stored
            and not candidate.is_open
            and candidate.declared.type != stored.type
            and not destination.keeps(candidate.path, candidate.declared.type)
        ):
            if not destination.is_overwritten:
                label, type = candidate.label, candidate.declared.type
                message = f'Column "{label}" holds values that {type} would change.'
                hint = f"Correct them in the table, or keep the column {stored.type}."
                anew = " Or `bqfeed redo`, with the table's name, reads its files again."
                raise Error(message, hint=hint + anew * bool(self._load))
            self._outgrown.add(candidate.path[0])
        if settled := candidate.settled_type():
            return settled, dict.fromkeys(candidate.offered, Reading(Wanted(settled)))
        if kind is None:
            key = candidate.path[0]
            is_strict = key in destination.typed or (
                key in destination.required and types.lacks_values(candidate)
            )
            return types.infer_strictly(candidate) if is_strict else types.infer(candidate)
        may_widen = not candidate.declared and self._options.on_schema_change == "add_columns"
        may_widen &= not is_label_name(candidate.name)
        return types.fit(
            candidate, kind, lambda type: may_widen and destination.keeps(candidate.path, type)
        )

    def _field(self, candidate: Candidate, chosen: Mapping[Path, str]) -> Field | None:
        """None while nothing shows its type. Such a member is left out of its struct till then."""
        if candidate.form is None:
            return None
        repeated, is_struct = candidate.form
        wanted = filter(self._is_wanted, candidate.members.values())
        members = tuple(field for member in wanted if (field := self._field(member, chosen)))
        type = ("STRUCT" if members else EMPTY) if is_struct else chosen[candidate.path]
        like = candidate.stored or candidate.declared or Field("", "")
        return (
            None
            if type == EMPTY
            else Field(candidate.name, type, repeated, members, like.required, like.description)
        )
