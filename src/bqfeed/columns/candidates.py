"""Lines up, by name, the columns that a table has, that a step declares and that files offer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from bqfeed.columns.conversion import Path
from bqfeed.columns.untyped import EMPTY, QUOTED, TEXT
from bqfeed.headers import key_of
from bqfeed.schema import Field


class Input(Protocol):
    """A file, or a query's rows."""

    @property
    def fields(self) -> tuple[Field, ...]: ...

    @property
    def decimal(self) -> str: ...

    @property
    def usual_decimal(self) -> str: ...


class Clash(Exception):
    """A value is an array or a struct on one side, and something else on the other."""


class Candidate:
    """A column, or a member of one."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        self.stored: Field | None = None
        self.declared: Field | None = None
        # Whether it is stored as text only because it has never had a value.
        self.is_open = False
        # Whether it is repeated, and whether a struct, once either side has shown that.
        self.form: tuple[bool, bool] | None = None
        self.members: dict[str, Candidate] = {}
        # For a scalar, its type in each input that has it.
        self.offered: dict[Input, str] = {}
        self.is_offered = False

    @property
    def fixed(self) -> Field | None:
        return self.declared or (None if self.is_open else self.stored)

    @property
    def label(self) -> str:
        return ".".join([*self.path[:-1], self.name])

    def member(self, name: str) -> Candidate:
        key = key_of(name)
        if key not in self.members:
            self.members[key] = Candidate(name, (*self.path, key))
        return self.members[key]

    def store(self, field: Field, *, is_open: bool = False) -> None:
        self.stored, self.is_open = field, is_open
        self.form = None if is_open else _form(field)
        for member in field.fields:
            self.member(member.name).store(member)

    def declare(self, field: Field) -> None:
        if self.form not in (None, _form(field)):
            raise Clash(self.label, self.stored, field)
        self.declared, self.form = field, _form(field)
        for member in field.fields:
            self.member(member.name).declare(member)

    def offer(self, field: Field, inputs: list[Input]) -> None:
        self.is_offered = True
        takes_anything = self.fixed and self.fixed.type_text == "JSON" and any(_form(field))
        if field.type == EMPTY or takes_anything:
            return
        if self.form not in (None, _form(field)):
            raise Clash(self.label, self.fixed, field)
        self.form = _form(field)
        for member in field.fields:
            self.member(member.name).offer(member, inputs)
        if field.type != "STRUCT":
            self.offered |= dict.fromkeys(inputs, field.type)

    def walk(self) -> Iterator[Candidate]:
        for member in self.members.values():
            yield member
            yield from member.walk()

    def scalars(self) -> Iterator[Candidate]:
        return (
            candidate for candidate in self.walk() if not (candidate.form and candidate.form[1])
        )

    def settled_type(self) -> str | None:
        """Its type, if no value can bear on that."""
        types = set(self.offered.values())
        if fixed := self.fixed:
            return fixed.type if fixed.type == "STRING" or types <= {fixed.type} else None
        if len(types) == 1 and not types & {TEXT, QUOTED}:
            return types.pop()
        return "STRING" if types & {"STRING", "BYTES", "JSON"} else None


def _form(field: Field) -> tuple[bool, bool]:
    return field.repeated, field.type == "STRUCT"


def by_fields(inputs: Iterable[Input]) -> dict[tuple[Field, ...], list[Input]]:
    """A thousand files with one header need be lined up only once."""
    groups: dict[tuple[Field, ...], list[Input]] = {}
    for input in inputs:
        groups.setdefault(input.fields, []).append(input)
    return groups
