"""Names with wildcards and variables: paths, table names and URLs, to match or to fill."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from msgspec import Struct

from bqfeed.errors import Error

Value = str | int | float | bool | dt.date
Values = Mapping[str, Value]

_TOKEN = re.compile(r"\{\{|\}\}|\$\{\w*\}|\{[^{}]*\}|\*\*/|\*\*|\*|[{}]")
_VARIABLE = re.compile(r"\{([A-Za-z_]\w*)(?:([+-]\d{1,5})([hdw]))?(?::(.+))?\}")
_HOURS = {"h": 1, "d": 24, "w": 168}
_DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2}
_WILDCARDS = {"*": "[^/]*", "**": ".*", "**/": "(?:.*/)?"}


class Variable(Struct, frozen=True):
    name: str
    format: str = ""
    hours: int = 0

    def spell(self, value: Value) -> str:
        if not isinstance(value, dt.date):
            if self.format or self.hours:
                raise Error(f"{{{self.name}}} is not a date, so it takes no format or offset.")
            return str(value).lower() if isinstance(value, bool) else str(value)
        value += dt.timedelta(hours=self.hours)
        return value.strftime(self.format) if self.format else value.isoformat()


class Wildcard(Struct, frozen=True):
    text: str


class Secret(Struct, frozen=True):
    name: str


Part = str | Variable | Wildcard | Secret


class Pattern:
    def __init__(self, parts: Iterable[Part]) -> None:
        merged: list[Part] = []
        for part in parts:
            if isinstance(part, str) and merged and isinstance(merged[-1], str):
                merged[-1] += part
            elif part != "":
                merged.append(part)
        self.parts = tuple(merged)

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        literals = _TOKEN.split(text)
        parts: list[Part] = [literals[0]]
        for token, literal in zip(_TOKEN.findall(text), literals[1:], strict=True):
            parts += (_part(token), literal)
        return cls(parts)

    def __str__(self) -> str:
        return "".join(map(_source, self.parts))

    @property
    def variables(self) -> list[Variable]:
        return [part for part in self.parts if isinstance(part, Variable)]

    @property
    def names(self) -> set[str]:
        return {variable.name for variable in self.variables}

    @property
    def is_literal(self) -> bool:
        return all(isinstance(part, str) for part in self.parts)

    @property
    def prefix(self) -> str:
        """What every matching name starts with."""
        return self.parts[0] if self.parts and isinstance(self.parts[0], str) else ""

    @property
    def folder(self) -> str:
        """The deepest that all matching paths are in, with its slash; or "" for the top."""
        return self.prefix[: self.prefix.rfind("/") + 1]

    @property
    def has_wildcard(self) -> bool:
        return any(isinstance(part, Wildcard) for part in self.parts)

    @property
    def is_deep(self) -> bool:
        """Whether a matching path can have a slash after the prefix."""
        rest = str(self)[len(self.prefix) :]
        return "/" in rest or "**" in rest

    def bind(self, values: Values, escape: Callable[[str], str] = str) -> "Pattern":
        """Fill in the variables that have values. What they hold is never a wildcard."""
        return Pattern(
            (
                escape(part.spell(values[part.name]))
                if isinstance(part, Variable) and part.name in values
                else part
            )
            for part in self.parts
        )

    def match(self, name: str) -> dict[str, Value] | None:
        """The variables' values if the whole name matches."""
        regex, groups = self._matcher
        if not (found := regex.fullmatch(name)):
            return None
        pieces: dict[str, dict[str, str]] = {}
        for (variable, directive), text in zip(groups, found.groups(), strict=True):
            if pieces.setdefault(variable, {}).setdefault(directive, text) != text:
                return None
        try:
            return {variable: _value(piece) for variable, piece in pieces.items()}
        except ValueError:  # digits that are no date
            return None

    @cached_property
    def _matcher(self) -> tuple[re.Pattern[str], list[tuple[str, str]]]:
        regex, groups = "", []
        for part in self.parts:
            if isinstance(part, Wildcard):
                regex += _WILDCARDS[part.text]
            elif isinstance(part, Variable) and not part.format:
                regex += "([^/]+)"
                groups.append((part.name, ""))
            elif isinstance(part, Variable):
                for directive, literal in _format_pieces(part.format):
                    regex += f"([0-9]{{{_DIGITS[directive]}}})" if directive else re.escape(literal)
                    groups += [(part.name, directive)] if directive else []
            elif isinstance(part, str):
                # Some programs write ORDERS.CSV.
                last = part is self.parts[-1] and not self.is_literal
                stem, dot, extension = part.partition(".") if last else (part, "", "")
                regex += re.escape(stem + dot) + f"(?i:{re.escape(extension)})"
        return re.compile(regex, re.DOTALL), groups

    def loosened(self) -> "Pattern":
        """With any text allowed where a date stands."""
        return Pattern(
            Wildcard("**" if "/" in p.format else "*") if isinstance(p, Variable) else p
            for p in self.parts
        )

    def for_matching(self) -> "Pattern":
        return self if self.is_matchable else self.loosened()

    @property
    def is_matchable(self) -> bool:
        """Unlike one that is only ever filled, as {run_date-1d} is."""
        try:
            self.check_matchable()
        except Error:
            return False
        return True

    def check_matchable(self) -> None:
        """Raise unless names can be matched against this, and not only made from it."""
        for variable in self.variables:
            if variable.hours:
                raise Error(f"{_source(variable)} has an offset, which cannot be matched.")
            list(_format_pieces(variable.format))

    def overlaps(self, other: "Pattern") -> bool:
        """Whether some name could match both."""
        ours, theirs = self._atoms(), other._atoms()
        todo, seen = [(0, 0)], set()
        while todo:
            i, j = place = todo.pop()
            if place == (len(ours), len(theirs)):
                return True
            if place in seen:
                continue
            seen.add(place)
            a, b = ours[i : i + 1], theirs[j : j + 1]
            todo += [(i + 1, j) for atom in a if atom in _WILDCARDS]
            todo += [(i, j + 1) for atom in b if atom in _WILDCARDS]
            if a and b and (_admits(a[0], b[0]) or _admits(b[0], a[0])):
                todo.append((i + (a[0] not in _WILDCARDS), j + (b[0] not in _WILDCARDS)))
        return False

    def _atoms(self) -> list[str]:
        """One entry for each character: itself after `=`, "digit", or a wildcard."""
        atoms: list[str] = []
        for part in self.parts:
            if isinstance(part, str):
                atoms += (f"={character}" for character in part)
            elif isinstance(part, Wildcard):
                atoms.append(part.text)
            elif isinstance(part, Variable) and part.format:
                sample = dt.date(2000, 1, 1).strftime(part.format)
                atoms += ("digit" if c.isdigit() else f"={c}" for c in sample)
            else:
                atoms.append("*")
        return atoms


def _admits(atom: str, other: str) -> bool:
    if atom in _WILDCARDS:
        return atom != "*" or other != "=/"
    return atom == other or (atom == "digit" and other[1:].isdigit())


def _part(token: str) -> Part:
    if token in ("{{", "}}"):
        return token[0]
    if token in _WILDCARDS:
        return Wildcard(token)
    if token.startswith("$"):
        return Secret(token[2:-1])
    if not (found := _VARIABLE.fullmatch(token)):
        hint = "Write {name}, {day:%Y%m%d} or {run_date-1d}, and {{ or }} for a brace itself."
        raise Error(f'"{token}" is not a variable.', hint=hint)
    name, amount, unit, format = found.groups()
    return Variable(name, format or "", int(amount) * _HOURS[unit] if unit else 0)


def _source(part: Part) -> str:
    if isinstance(part, Variable):
        offset = f"{part.hours // 24:+}d" if part.hours % 24 == 0 else f"{part.hours:+}h"
        format = f":{part.format}" if part.format else ""
        return f"{{{part.name}{offset if part.hours else ''}{format}}}"
    if isinstance(part, Secret):
        return f"${{{part.name}}}"
    return part if isinstance(part, str) else part.text


def _format_pieces(format: str) -> Iterable[tuple[str, str]]:
    for directive, literal in re.findall(r"%(.?)|([^%]+)", format.replace("%F", "%Y-%m-%d")):
        if not literal and directive not in _DIGITS:
            known = " ".join(f"%{letter}" for letter in _DIGITS)
            raise Error(f"%{directive} cannot be matched in a name.", hint=f"Use {known}.")
        yield directive, literal


def _value(pieces: dict[str, str]) -> Value:
    if "" in pieces:
        return pieces[""]
    format = " ".join(f"%{directive}" for directive in pieces)
    moment = dt.datetime.strptime(" ".join(pieces.values()), format)  # noqa: DTZ007
    return moment if pieces.keys() & set("HMS") else moment.date()
