"""Calls of built-in functions and of the user's own."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from bqfeed.errors import suggest
from bqfeed.googlesql import functions, values
from bqfeed.googlesql.coercion import coerce, settle
from bqfeed.googlesql.functions.signatures import choose
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.queries import layers
from bqfeed.googlesql.queries.scope import Column, Names, Scope
from bqfeed.googlesql.routines import Routine
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.values import Value

# Operators are listed as functions, under names that a user cannot call.
OPERATORS = frozenset(
    name
    for name in functions.BUILT_IN
    if not name[0].isalpha()
    or name in ("AND", "OR", "NOT", "IN", "IN_UNNEST", "LIKE", "BETWEEN")
    or name in ("IS_NULL", "IS_TRUE", "IS_FALSE", "IS_UNKNOWN", "IS_DISTINCT_FROM")
    or name.startswith("EXTRACT_")
)
# These evaluate only some of their arguments, and SAFE. has nothing of theirs to catch.
_CONDITIONALS = "IF", "IFNULL", "COALESCE"


def call(node: tree.Call, scope: Scope) -> Value:
    name = node.name.upper()
    known = name in functions.BUILT_IN and name not in OPERATORS
    routine = scope.compiler.session.routines.find(node.name, temporary_only=known)
    if not routine and not known:
        problem = refusal(f"The function {node.name}")
        if "." in name and not name.startswith(("NET.", "ML.", "AI.", "HLL_", "KLL_", "AEAD.")):
            problem = Problem(f'There is no function "{node.name}".')
        elif (close := suggest(name, functions.BUILT_IN - OPERATORS)).startswith("Closest"):
            problem.hint += f" {close}"
        raise problem
    if not routine and (
        name in functions.WINDOWS or (node.window and name in functions.AGGREGATES)
    ):
        return layers.window(node, scope)
    if not routine and name in functions.AGGREGATES:
        return layers.aggregate(node, scope)
    if any((node.window, node.distinct, node.nulls, node.having, node.order, node.limit)):
        raise Problem(f"{node.name} is not an aggregate function.")
    named = {item.alias.lower(): scope.value(item.value) for item in node.named}
    if routine:
        arguments = arguments_for(routine, list(map(scope.value, node.arguments)), named)
        if routine.definition.kind != "FUNCTION":
            raise Problem(f"The table function {routine.name} belongs after FROM.")
        run = values.safely if node.safe else values.bound
        return run(arguments, lambda ready: expand(routine, ready, scope))
    words = {
        index
        for signature in functions.overloads(name)
        for index, parameter in enumerate(signature.parameters)
        if parameter.type == "WORD"
    }
    arguments = [_word(a) if n in words else scope.value(a) for n, a in enumerate(node.arguments)]
    safe = (node.safe and name not in _CONDITIONALS) or name in functions.SAFE_SYNONYMS
    return built_in(name, arguments, named, safe=safe)


def built_in(
    name: str,
    arguments: Sequence[Value],
    named: Mapping[str, Value] | None = None,
    *,
    safe: bool = False,
) -> Value:
    result = choose(functions.overloads(name), arguments, named or {}).build(safe=safe)
    return structs.replace(result, flexible=False)


def _word(node: tree.Node) -> Value:
    match node:
        case tree.Path(names=[word]):
            return values.word(word.upper())
        case tree.Call(arguments=[tree.Path(names=[day])]):
            return values.word(f"{node.name}({day})".upper())
    raise Problem("A word such as DAY is needed here, without quotes.", node.at)


def arguments_for(routine: Routine, given: list[Value], named: Mapping[str, Value]) -> list[Value]:
    parameters = routine.definition.columns
    rest = [parameter.name.lower() for parameter in parameters[len(given) :]]
    if len(given) > len(parameters) or sorted(rest) != sorted(named):
        listed = ", ".join(f"{p.name} {p.type or 'ANY TYPE'}" for p in parameters)
        raise Problem(f"{routine.name} takes ({listed}).")
    arguments = []
    for parameter, value in zip(parameters, [*given, *map(named.__getitem__, rest)], strict=True):
        use = f'The argument "{parameter.name}" of {routine.name}'
        if parameter.type or value != values.NULL:
            value = coerce(value, parameter.type, use) if parameter.type else settle(value)
            value = structs.replace(value, flexible=False)
        arguments.append(value)
    return arguments


def parameter_names(routine: Routine, arguments: Sequence[Value]) -> Names:
    names = (parameter.name for parameter in routine.definition.columns)
    return Names(list(map(Column, names, arguments)))


def expand(routine: Routine, arguments: list[Value], scope: Scope) -> Value:
    """A function's result. One in SQL is written out in place, for these types of arguments."""
    definition = routine.definition
    if not isinstance(definition.body, tree.Node):
        return scope.compiler.session.javascript().call(routine, arguments)
    with scope.compiler.inside(
        routine.name, routine.dataset, temporary=definition.temporary
    ) as own:
        return body(routine, arguments, own)


def body(routine: Routine, arguments: Sequence[Value], scope: Scope) -> Value:
    node, returns = routine.definition.body, routine.definition.returns
    assert isinstance(node, tree.Node)
    scope = scope.but(names=parameter_names(routine, arguments), clause="a function's body")
    result = scope.typed(node, returns, "The result") if returns else settle(scope.value(node))
    return Value(result.sql, result.type)
