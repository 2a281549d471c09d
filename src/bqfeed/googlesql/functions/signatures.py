"""Signatures, and the choice among them.

    "LPAD(TEXT, INT64, TEXT = ' ') TEXT"

Several names before the parenthesis are synonyms. A parameter may have a default, a `name:` to
be passed by, or `...` to repeat. Besides the real types there are:

    T       any type, the same for each T
    TEXT    STRING or BYTES, the same for each TEXT. The implementation sees only strings.
    ANY     any type
    WORD    a bare word, such as MONTH
    STEP    INTERVAL n PART, which the implementation gets as an INT64 and a WORD

An implementation is a template, a Python function, or a callable that takes the arguments and
returns either of these or the finished value.
"""

from ast import literal_eval
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from bqfeed.googlesql import types
from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.casts import cast
from bqfeed.googlesql.coercion import distance, settle, supertype
from bqfeed.googlesql.problems import Problem
from bqfeed.googlesql.types import BYTES, INT64, STRING, UNTYPED, WORD, Type
from bqfeed.googlesql.values import Value, constant, each, fill, literal, safely, word

Implementation = str | Python | Callable[..., str | Python | Value]

# Further than any conversion, so that a signature with real types wins.
_LAST_RESORT = 4


class Parameter(Struct, frozen=True):
    type: str
    name: str
    default: str
    repeats: bool

    @classmethod
    def parse(cls, text: str) -> "Parameter":
        head, _, default = text.partition(" = ")
        name, _, type = head.rpartition(": ")
        return cls(type.removesuffix("..."), name, default, type.endswith("..."))

    def fallback(self) -> Value:
        return word(self.default) if self.type == "WORD" else literal(literal_eval(self.default))


class Signature(Struct, frozen=True):
    name: str
    text: str
    parameters: list[Parameter]
    result: str
    implementation: Implementation

    @classmethod
    def parse(cls, name: str, text: str, implementation: Implementation) -> "Signature":
        inside, _, result = text.partition("(")[2].rpartition(") ")
        parameters = [Parameter.parse(part) for part in inside.split(", ") if part]
        return cls(name, f"{name}({inside})", parameters, result, implementation)

    def arrange(
        self, arguments: Sequence[Value], named: Mapping[str, Value]
    ) -> list[tuple[str, Value | Parameter]] | None:
        """Each argument, or else its parameter, with the type that is asked of it."""
        waiting, unused = list(arguments), dict(named)
        pairs: list[tuple[str, Value | Parameter]] = []
        for parameter in self.parameters:
            if parameter.repeats:
                pairs += [(parameter.type, waiting.pop(0)) for _ in range(len(waiting))]
            elif waiting:
                pairs.append((parameter.type, waiting.pop(0)))
            elif parameter.name in unused or parameter.default:
                pairs.append((parameter.type, unused.pop(parameter.name, parameter)))
            else:
                return None
        return None if waiting or unused else pairs


class Match(Struct, frozen=True):
    """A signature, and the arguments as its types."""

    signature: Signature
    arguments: list[Value]
    result: Type

    def build(self, *, safe: bool = False, render: Callable[..., Value] = fill) -> Value:
        if safe and not isinstance(self.signature.implementation, Python):
            return safely(self.arguments, lambda ready: self._build(ready, safe, render))
        return self._build(self.arguments, safe, render)

    def _build(self, arguments: list[Value], safe: bool, render: Callable[..., Value]) -> Value:
        result, signature = self.result, self.signature
        binary = "TEXT" in signature.text and any(v.type.holds("BYTES") for v in arguments)
        if binary:
            arguments = [recode(value, BYTES, STRING) for value in arguments]
            result = _resolve(signature.result, {"TEXT": STRING})
        found: Implementation | Value = signature.implementation
        if callable(found) and not isinstance(found, Python):
            found = found(*arguments)
        if isinstance(found, str):
            found = render(found, result, *arguments)
        elif isinstance(found, Python):
            found = found(result, *arguments, safe=safe)
        assert isinstance(found, Value)
        return recode(found, STRING, BYTES) if binary else found


def recode(value: Value, source: Type, target: Type) -> Value:
    """Bytes as a string with one character for each, or the reverse. Other types pass."""
    if value.type == types.array_of(source):
        return each(value, lambda element: recode(element, source, target))
    function = Python("text.widen" if source == BYTES else "text.narrow")
    return function(target, value) if value.type == source else value


def choose(
    overloads: Sequence[Signature], arguments: Sequence[Value], named: Mapping[str, Value]
) -> Match:
    """The signature that needs the least conversion. On a tie, the first."""
    fits = filter(None, (_fit(signature, arguments, named) for signature in overloads))
    if best := min(fits, key=lambda fit: fit[0], default=None):
        return best[1]()
    given = [*(str(v.type) for v in arguments), *(f"{n} => {v.type}" for n, v in named.items())]
    name = overloads[0].name
    subject = name if name[0].isalpha() else f"The operator {name}"
    raise Problem(
        f"{subject} cannot take ({', '.join(given)}).",
        hint=f"Locally it takes: {'; '.join(signature.text for signature in overloads)}.",
    )


def _fit(
    signature: Signature, arguments: Sequence[Value], named: Mapping[str, Value]
) -> tuple[int, Callable[[], Match]] | None:
    if (pairs := signature.arrange(arguments, named)) is None:
        return None
    given = [(wanted, value) for wanted, value in pairs if isinstance(value, Value)]
    if (variables := _variables(given)) is None:
        return None
    cost = 0
    for wanted, value in given:
        if wanted == "STEP":
            step = 0 if value.type == types.INTERVAL and value.parts else None
        elif wanted == "ANY":
            step = None if value.type == WORD else _LAST_RESORT
        else:
            step = distance(value, _resolve(wanted, variables))
        if step is None:
            return None
        cost += step

    def match() -> Match:
        ready: list[Value] = []
        for wanted, value in pairs:
            argument = value if isinstance(value, Value) else value.fallback()
            if wanted == "STEP":
                ready += argument.parts or ()
            elif wanted == "ANY":
                ready.append(settle(argument))
            elif isinstance(value, Parameter) and variables.get(wanted) == BYTES:
                ready.append(constant(str(argument.known).encode(), BYTES))
            else:
                ready.append(cast(argument, _resolve(wanted, variables)))
        return Match(signature, ready, _resolve(signature.result, variables))

    return cost, match


def _variables(given: Sequence[tuple[str, Value]]) -> dict[str, Type] | None:
    variables = {}
    for name, fallback in ("T", INT64), ("TEXT", STRING):
        found = [value for wanted, value in given if wanted == name]
        for wanted, value in given:
            if wanted == f"ARRAY<{name}>" and value.type.kind == "ARRAY":
                found += value.parts or () if value.flexible else [Value("", value.type.element)]
        if (type := supertype(found)) is None:
            return None
        variables[name] = fallback if type == UNTYPED else type.settled
    if variables["T"].kind == "ARRAY" and any(wanted == "ARRAY<T>" for wanted, _ in given):
        return None
    return variables if variables["TEXT"] in (STRING, BYTES) else None


def _resolve(text: str, variables: Mapping[str, Type]) -> Type:
    if text.startswith("ARRAY<"):
        return types.array_of(_resolve(text[6:-1], variables))
    if text.startswith("STRUCT<"):
        names, parts = zip(*map(str.split, text[7:-1].split(", ")), strict=True)
        return types.struct_of(names, (_resolve(part, variables) for part in parts))
    return variables.get(text) or Type(text)
