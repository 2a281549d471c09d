"""Expressions other than calls and subqueries."""

from msgspec import structs

from bqfeed.embedded.catalog import PARTITION_TIME
from bqfeed.googlesql import clock, types, values
from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.casts import cast, interval_from, safe_cast
from bqfeed.googlesql.coercion import coerce, settle, unify
from bqfeed.googlesql.functions import arrays, dates, logic
from bqfeed.googlesql.functions.json import json_member
from bqfeed.googlesql.ingestion import PARTITION_DATE
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.queries import calls, subqueries
from bqfeed.googlesql.queries.scope import Column, Names, Resolved, Scope, member_named
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.types import BOOL, BYTES, INT64, JSON, STRING, TIMESTAMP, Type
from bqfeed.googlesql.values import Value, constant, literal

_COMPARISONS = "=", "!=", "<", "<=", ">", ">="
_NO_LITERAL_NULL = *_COMPARISONS, *"+-*/&|^~", "||", "NOT", "LIKE"
_BARE_CALLS = "CURRENT_DATE", "CURRENT_DATETIME", "CURRENT_TIME", "CURRENT_TIMESTAMP"


def value(node: tree.Node, scope: Scope) -> Value:
    match node:
        case tree.Path():
            return _path(node, scope)
        case tree.Literal():
            return literal(node.value)
        case tree.Operation():
            return _operation(node, list(map(scope.value, node.operands)))
        case tree.Call():
            return calls.call(node, scope)
        case Resolved():
            return scope.follow(node.value, (), ungrouped=node.name)
        case tree.TypedLiteral():
            return _typed_literal(node.text, node.type)
        case tree.Parameter():
            return scope.compiler.session.parameter(node.name)
        case tree.Member():
            return member_named(scope.value(node.base), node.name)
        case tree.Subscript():
            return _subscript(scope.value(node.base), scope.value(node.index), node.mode)
        case tree.Case():
            return _case(node, scope)
        case tree.Cast():
            return _cast(node, scope)
        case tree.ArrayOf():
            return _array(list(map(scope.value, node.elements)), node.type)
        case tree.StructOf():
            return _struct(node, list(map(scope.value, node.members)))
        case tree.Interval():
            return _interval(node, scope)
        case tree.Subquery():
            return subqueries.subquery(node, scope)
        case tree.Quantified():
            return subqueries.quantified(node, scope)
        case tree.Let():
            return _let(node.bindings, node.result, scope)
    raise Problem("An expression is needed here.")


def _path(node: tree.Path, scope: Scope) -> Value:
    first, *rest = node.names
    if found := scope.find(node.names):
        return found
    variables = scope.compiler.session.variables
    if first.lower() in variables:
        return scope.follow(variables[first.lower()], rest, None)
    if first.upper() in _BARE_CALLS and not rest:
        return calls.built_in(first.upper(), [])
    if first.upper() in (PARTITION_TIME, PARTITION_DATE):
        raise refusal(f"{first.upper()}, of anything but one table that is partitioned by it,")
    if first.upper() == "_FILE_NAME":
        raise refusal(first.upper())
    raise scope.unknown(first)


def _operation(node: tree.Operation, operands: list[Value]) -> Value:
    operator = node.operator
    nulls = (isinstance(part, tree.Literal) and part.value is None for part in node.operands)
    if operator in _NO_LITERAL_NULL and any(nulls):
        raise Problem(
            f"An operand of {operator} cannot be a literal NULL.", hint="Use IS NULL or CAST."
        )
    if operator in _COMPARISONS:
        return logic.compare(operator, *operands)
    if operator in ("LIKE ANY", "LIKE ALL"):
        text, *patterns = operands
        tests = [calls.built_in("LIKE", [text, pattern]) for pattern in patterns]
        return logic.joined("OR" if operator == "LIKE ANY" else "AND", tests)
    return calls.built_in(operator.replace(" ", "_"), operands)


def _typed_literal(text: str, type: Type) -> Value:
    if type == types.FLOAT64:
        return structs.replace(literal(float(text)), digits=text)
    if type in types.TIMES:
        return cast(literal(text), type)
    if type not in (JSON, types.NUMERIC, types.BIGNUMERIC):
        raise Problem(f"There are no literals of the form {type} '...'.")
    from bqfeed.googlesql.runtime import decimals, json_values

    try:
        known = (
            json_values.parse(text, "exact")
            if type == JSON
            else decimals.fitted(decimals.from_literal(text), type.kind)
        )
    except (ValueError, ArithmeticError) as error:
        raise Problem(f"Bad {type} literal. {error}") from None
    return structs.replace(constant(known, type), flexible=True)


def _subscript(base: Value, index: Value, mode: str) -> Value:
    if base.type == JSON and not mode:
        return json_member(
            base, index if index.type == STRING else coerce(index, INT64, "An index")
        )
    index = coerce(index, INT64, "An index")
    if base.type.kind == "ARRAY":
        return arrays.element(settle(base), index, mode)
    if base.type.kind != "STRUCT" or "SAFE" in mode or not isinstance(index.known, int):
        raise Problem(f"A value of type {base.type} cannot be indexed like this.")
    if not 0 <= (position := index.known - (mode == "ORDINAL")) < len(base.type.parts):
        raise Problem(f"The STRUCT has no member at position {index.known}.")
    return values.member(base, position)


def _case(node: tree.Case, scope: Scope) -> Value:
    results = unify(list(map(scope.value, node.results)), "The results of CASE")
    *branches, otherwise = list(map(settle, results))

    def choice(tests: list[Value], subject: str = "") -> Value:
        pairs = zip(tests, branches, strict=True)
        whens = " ".join(f"WHEN {test.sql} THEN {result.sql}" for test, result in pairs)
        return Value(f"CASE {subject}{whens} ELSE {otherwise.sql} END", otherwise.type)

    if node.subject is None:
        return choice([scope.typed(test, BOOL, "A WHEN condition") for test in node.conditions])
    compared = list(map(scope.value, (node.subject, *node.conditions)))
    subject, *options = unify(compared, "The values of CASE and WHEN")
    return values.shared(
        [subject], lambda one: choice([logic.compare("=", one[0], option) for option in options])
    )


def _cast(node: tree.Cast, scope: Scope) -> Value:
    operand = scope.value(node.operand)
    if node.format:
        return _formatted_cast(node, operand, scope)
    result = safe_cast(operand, node.type) if node.safe else cast(operand, node.type)
    return structs.replace(result, flexible=False)


def _formatted_cast(node: tree.Cast, operand: Value, scope: Scope) -> Value:
    format, *zone = (scope.typed(part, STRING, "A format or time zone") for part in node.format)
    operand = cast(operand, STRING) if operand.type == types.UNTYPED else operand
    other = node.type if operand.type == STRING else operand.type
    if zone and other != TIMESTAMP:
        raise Problem("AT TIME ZONE needs a cast to or from TIMESTAMP.")
    direction = "from_text" if operand.type == STRING else "to_text"
    arguments = [operand, format]
    if STRING not in (operand.type, node.type):
        module = ""
    elif other in types.TIMES:
        module = "time_models"
        arguments += [*(zone or [clock.UTC]), constant(other.kind, STRING)]
    elif other in (*types.NUMBERS, types.BIGNUMERIC) and direction == "to_text":
        module = "number_models"
    else:
        module = "binary" if other == BYTES else ""
    if not module:
        raise refusal(f"FORMAT in a cast from {operand.type} to {node.type}")
    return Python(f"{module}.{direction}")(node.type, *arguments, safe=node.safe)


def _array(elements: list[Value], type: Type | None) -> Value:
    if type:
        return values.array([coerce(v, type.element, "An element") for v in elements], type)
    unified = unify(elements, "The elements of an array")
    element = unified[0].type if unified else types.UNTYPED
    result = values.array(unified, types.array_of(element))
    return structs.replace(result, flexible=all(value.flexible for value in elements))


def _struct(node: tree.StructOf, members: list[Value]) -> Value:
    if node.type is None:
        result = values.struct(node.names or [""] * len(members), members)
        return structs.replace(result, flexible=all(member.flexible for member in members))
    if len(members) != len(node.type.parts):
        raise Problem(f"{node.type} needs {len(node.type.parts)} values, not {len(members)}.")
    typed = (coerce(v, part, "A member") for v, part in zip(members, node.type.parts, strict=True))
    return values.struct(node.type.names, [structs.replace(v, flexible=False) for v in typed])


def _interval(node: tree.Interval, scope: Scope) -> Value:
    amount = scope.value(node.amount)
    if amount.type == STRING and amount.flexible:
        if node.last_unit or "." in str(amount.known):
            units = literal(node.unit), literal(node.last_unit or node.unit)
            return interval_from(Python("intervals.from_fields"), amount, *units)
        amount = cast(amount, INT64)
    elif node.last_unit:
        raise Problem("An INTERVAL with TO needs a string literal.")
    return dates.interval(coerce(amount, INT64, "An INTERVAL's amount"), values.word(node.unit))


def _let(bindings: list[tree.Item], result: tree.Node, scope: Scope) -> Value:
    if not bindings:
        return scope.value(result)
    first, *rest = bindings

    def body(ready: list[Value]) -> Value:
        named = scope.inner(Names([Column(first.alias, ready[0])]))
        return _let(rest, result, named)

    return values.bound([settle(scope.value(first.value))], body)
