"""The grammar of expressions and types."""

from abc import ABC, abstractmethod
from decimal import Decimal

from bqfeed.errors import suggest
from bqfeed.googlesql import types
from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.syntax.tokens import Cursor
from bqfeed.googlesql.syntax.tree import Call, Item, Literal, Node, Operation, Path
from bqfeed.schema import type_named

_NOT, _COMPARISON, _UNARY = 3, 4, 11
_PRECEDENCE = {
    "OR": 1,
    "AND": 2,
    "|": 5,
    "^": 6,
    "&": 7,
    "<<": 8,
    ">>": 8,
    "+": 9,
    "-": 9,
    **dict.fromkeys(("*", "/", "||"), 10),
    **dict.fromkeys(("=", "!=", "<>", "<", "<=", ">", ">="), _COMPARISON),
    **dict.fromkeys(("IS", "IN", "LIKE", "BETWEEN", "NOT"), _COMPARISON),
}
_CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}
_RESERVED_FUNCTIONS = ("IF", "LEFT", "RIGHT", "GROUPING", "COLLATE", "RANGE")
_SUBSCRIPTS = ("OFFSET (", "ORDINAL (", "SAFE_OFFSET (", "SAFE_ORDINAL (")


class ExpressionParser(Cursor, ABC):
    @abstractmethod
    def query(self) -> tree.Query: ...

    def expression(self, floor: int = 0) -> Node:
        left = self._prefixed()
        compared = False
        while True:
            at, operator = self.token.at, self.token.key
            # ">>" is two tokens, so that it can also close two types.
            shift = operator == ">" == self.ahead().key and self.ahead().at == at + 1
            precedence = _PRECEDENCE.get(">>" if shift else operator, 0)
            if precedence <= floor:
                return left
            if precedence == _COMPARISON:
                if compared:
                    raise Problem("Syntax error: comparisons in a row need parentheses.", at)
                left, compared = self._comparison(left), True
                continue
            self.index += 1 + shift
            right = self.expression(precedence)
            if operator in ("AND", "OR") and getattr(left, "operator", "") == operator:
                assert isinstance(left, Operation)
                left.operands.append(right)
            else:
                left = Operation(at, ">>" if shift else operator, [left, right])

    def operand_of_in(self) -> Node:
        return self.expression(_COMPARISON)

    def _comparison(self, left: Node) -> Node:
        at = self.token.at
        negated = self.take("NOT")
        operator = self.expect("IN", "LIKE", "BETWEEN") if negated else self.advance().key
        node: Node
        if operator == "IS":
            negated = self.take("NOT")
            test = self.expect("NULL", "TRUE", "FALSE", "UNKNOWN", "DISTINCT FROM")
            others = [self.expression(_COMPARISON)] if test == "DISTINCT FROM" else []
            node = Operation(at, f"IS {test}", [left, *others])
        elif operator == "IN":
            node = self._quantified(at, "IN", left)
        elif operator == "LIKE" and (quantifier := self.take("ANY", "SOME", "ALL")):
            # NOT LIKE ANY asks whether any pattern fails to match.
            every = (quantifier == "ALL") != bool(negated)
            node = self._quantified(at, "LIKE ALL" if every else "LIKE ANY", left)
        else:
            operands = [left, self.expression(_COMPARISON)]
            if operator == "BETWEEN":
                self.expect("AND")
                operands.append(self.expression(_COMPARISON))
            node = Operation(at, "!=" if operator == "<>" else operator, operands)
        return Operation(at, "NOT", [node]) if negated else node

    def _quantified(self, at: int, operator: str, left: Node) -> Node:
        if self.take("UNNEST"):
            return tree.Quantified(at, operator, left, self.enclosed(self.expression))
        if query := self.query_in_parentheses():
            return tree.Quantified(at, operator, left, query)
        return Operation(at, operator, [left, *self.bracketed(self.expression)])

    def query_in_parentheses(self) -> tree.Query | None:
        depth = 0
        while self.ahead(depth).key == "(":
            depth += 1
        first, second = self.ahead(depth).key, self.ahead(depth + 1).key
        if not depth or first not in ("SELECT", "WITH", "FROM") or (first, second) == ("WITH", "("):
            return None
        start = self.index
        try:
            return self.enclosed(self.query)
        except Problem:
            if depth == 1:
                raise
            self.index = start  # as in ((SELECT 1) + 2)
            return None

    def _prefixed(self) -> Node:
        at = self.token.at
        if self.take("NOT"):
            return Operation(at, "NOT", [self.expression(_NOT)])
        if operator := self.take("-", "+", "~"):
            if operator != "~" and self.token.kind == "number":
                return self._number(at, -1 if operator == "-" else 1)
            return Operation(at, operator, [self.expression(_UNARY)])
        node = self._primary()
        while True:
            at = self.token.at
            if self.sees(".") and self.ahead().key != "*":
                self.advance()
                node = tree.Member(self.token.at, node, self.name(after_dot=True))
            elif self.take("["):
                mode = self.sees(*_SUBSCRIPTS) and self.advance().key
                node = tree.Subscript(at, node, self.expression(), mode)
                self.expect("]")
            else:
                return node

    def _number(self, at: int, sign: int = 1) -> Node:
        token = self.advance()
        if self.token.kind == "word" and self.token.at == token.end:
            raise Problem("Syntax error: a number and a name need a space between them.", at)
        text = token.text.lower()
        if text.isdigit() or "x" in text:
            # Python reads no int of thousands of digits.
            whole = sign * (int(text, 16) if "x" in text else int(Decimal(text)))
            if not -(2**63) <= whole < 2**63:
                raise Problem(f"The integer {token.text} does not fit INT64.", at)
            return Literal(at, whole)
        return tree.TypedLiteral(at, types.FLOAT64, "-" * (sign < 0) + text)

    def string(self) -> str:
        if self.token.kind != "string" or not isinstance(text := self.token.content(), str):
            raise self.unexpected("a string")
        self.advance()
        return text + self.string() if self.token.kind == "string" else text

    def _primary(self) -> Node:
        token = self.token
        at, key = token.at, token.key
        if token.kind == "number":
            return self._number(at)
        if token.kind == "string":
            content = token.content()
            return Literal(
                at, self.string() if isinstance(content, str) else self.advance().content()
            )
        if key in _CONSTANTS:
            return Literal(at, _CONSTANTS[self.advance().key])
        if sign := self.take("@", "@@"):
            return tree.Parameter(at, sign[1:] + self.name(after_dot=True))
        if key == "(":
            if query := self.query_in_parentheses():
                return tree.Subquery(at, "SCALAR", query)
            first, *rest = members = self.bracketed(self.expression)
            return tree.StructOf(at, members, [], None) if rest else first
        if self.sees("EXISTS", "ARRAY ("):
            return tree.Subquery(at, self.advance().key, self.enclosed(self.query))
        if key in ("ARRAY", "["):
            return self._array()
        if key == "STRUCT":
            type = self.type() if self.ahead().key in ("<", "<>") else None
            self.index += type is None
            items = self.bracketed(self._member, empty=True)
            if type and any(item.alias for item in items):
                raise Problem("A STRUCT with a type cannot also name its members with AS.", at)
            return tree.StructOf(at, [i.value for i in items], [i.name for i in items], type)
        if self.take("CASE"):
            return self._case(at)
        if self.sees("CAST", "SAFE_CAST ("):
            return self._cast()
        if self.take("EXTRACT"):
            return self.enclosed(lambda: self._extract(at))
        if self.take("INTERVAL"):
            amount, unit = self.expression(), self.name().upper()
            return tree.Interval(at, amount, unit, self.name().upper() if self.take("TO") else "")
        if self.take("WITH"):
            return self.enclosed(lambda: self._let(at))
        named_type = type_named(key) in types.SCALARS
        if (named_type and self.ahead().kind == "string") or self.sees("RANGE <"):
            return tree.TypedLiteral(at, self.type(), self.string())
        if token.is_name or (key in _RESERVED_FUNCTIONS and self.ahead().key == "("):
            return self._path_or_call()
        if key == "?":
            raise refusal("A positional parameter", at)
        raise self.unexpected("an expression")

    def _array(self) -> Node:
        at = self.token.at
        type = self.type() if self.sees("ARRAY <") else None
        self.take("ARRAY")
        self.expect("[")
        elements = [] if self.sees("]") else self.listed(self.expression)
        self.expect("]")
        return tree.ArrayOf(at, elements, type)

    def _member(self) -> Item:
        return Item(self.token.at, self.expression(), self.name() if self.take("AS") else "")

    def item(self) -> Item:
        return Item(self.token.at, self.expression(), self.alias())

    def _case(self, at: int) -> Node:
        subject = None if self.sees("WHEN") else self.expression()
        conditions: list[Node] = []
        results = []
        while self.take("WHEN") if conditions else self.expect("WHEN"):
            conditions.append(self.expression())
            self.expect("THEN")
            results.append(self.expression())
        results.append(self.after("ELSE") or Literal(at, None))
        self.expect("END")
        return tree.Case(at, subject, conditions, results)

    def after(self, phrase: str) -> Node | None:
        """The expression after the phrase, if that comes next."""
        return self.expression() if self.take(phrase) else None

    def _cast(self) -> Node:
        word = self.advance()
        self.expect("(")
        operand = self.expression()
        self.expect("AS")
        type = self.type()
        if self.sees("("):
            raise Problem("A type with parameters is not allowed in CAST.", self.token.at)
        model = self.after("FORMAT")
        format = list(filter(None, (model, model and self.after("AT TIME ZONE"))))
        self.expect(")")
        return tree.Cast(word.at, operand, type, word.key == "SAFE_CAST", format)

    def _extract(self, at: int) -> Node:
        part = self._primary()
        self.expect("FROM")
        arguments = [part, *filter(None, (self.expression(), self.after("AT TIME ZONE")))]
        if isinstance(part, Path) and part.names[0].upper() in ("DATE", "TIME", "DATETIME"):
            return Operation(at, f"EXTRACT {part.names[0].upper()}", arguments[1:])
        return Call(at, "EXTRACT", arguments)

    def _let(self, at: int) -> Node:
        bindings = []
        while self.ahead().key == "AS":
            name = self.name()
            self.advance()
            bindings.append(Item(at, self.expression(), name))
            self.expect(",")
        return tree.Let(at, bindings, self.expression())

    def _path_or_call(self) -> Node:
        at = self.token.at
        names = [self.name(after_dot=True)]
        while self.sees(".") and self.ahead().kind in ("word", "quoted"):
            self.advance()
            names.append(self.name(after_dot=True))
        if not self.take("("):
            return Path(at, names)
        safe = len(names) > 1 and names[0].upper() == "SAFE"
        call = Call(at, ".".join(names[safe:]), [], safe=safe, distinct=bool(self.take("DISTINCT")))
        if call.name.upper() == "COUNT" and self.take("*"):
            call.arguments.append(Literal(at, True))
        elif not self.sees(")"):
            self.listed(lambda: self._argument(call))
        call.nulls = self.take("IGNORE NULLS", "RESPECT NULLS").partition(" ")[0]
        if extreme := self.take("HAVING MAX", "HAVING MIN"):
            call.having = tree.Ordering(at, self.expression(), extreme == "HAVING MAX")
        if self.sees("WHERE", "GROUP BY"):
            raise refusal(f"{self.token.key} inside an aggregate function", self.token.at)
        call.order, call.limit = self.order_by(), self.after("LIMIT")
        self.expect(")")
        if self.take("OVER"):
            call.window = self.window()
        return call

    def _argument(self, call: Call) -> None:
        at = self.token.at
        if self.ahead().key == "=>":
            name = self.name()
            self.advance()
            call.named.append(Item(at, self.expression(), name))
        elif call.named:
            raise self.unexpected("a named argument")
        else:
            call.arguments.append(self.expression())
        if self.sees("->"):
            raise refusal("A lambda argument", at)

    def order_by(self) -> list[tree.Ordering]:
        return self.listed(self._ordering) if self.take("ORDER BY") else []

    def _ordering(self) -> tree.Ordering:
        at, key = self.token.at, self.expression()
        if self.sees("COLLATE"):
            raise refusal("COLLATE", self.token.at)
        descending = self.take("ASC", "DESC") == "DESC"
        nulls = self.take("NULLS FIRST", "NULLS LAST")
        return tree.Ordering(at, key, descending, "FIRST" in nulls if nulls else not descending)

    def window(self) -> tree.Window:
        window = tree.Window(self.token.at)
        if not self.take("("):
            return tree.Window(window.at, self.name())
        window.base = self.name() if self.token.is_name else ""
        window.partition = self.listed(self.expression) if self.take("PARTITION BY") else []
        window.order = self.order_by()
        window.unit = self.take("ROWS", "RANGE")
        if window.unit and self.take("BETWEEN"):
            first = self._bound()
            self.expect("AND")
            window.bounds = [first, self._bound()]
        elif window.unit:
            window.bounds = [self._bound(), tree.Bound(window.at, "CURRENT ROW")]
        self.expect(")")
        return window

    def _bound(self) -> tree.Bound:
        at = self.token.at
        if kind := self.take("UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING", "CURRENT ROW"):
            return tree.Bound(at, kind)
        offset = self.expression()
        return tree.Bound(at, self.expect("PRECEDING", "FOLLOWING"), offset)

    def type(self) -> types.Type:
        at = self.token.at
        if self.take("ARRAY <"):
            element = self._member_type(named=False)[1]
            self.expect(">")
            if element.kind == "ARRAY":
                raise Problem("An array cannot have arrays as its elements.", at)
            return types.array_of(element)
        if self.take("STRUCT <>", "STRUCT < >"):
            return types.struct_of((), ())
        if self.take("STRUCT <"):
            members = self.listed(self._member_type)
            self.expect(">")
            return types.struct_of(*zip(*members, strict=True))
        written = self.name(after_dot=True).upper()
        name = "INT64" if written in ("SMALLINT", "TINYINT", "BYTEINT") else type_named(written)
        if name == "RANGE":
            raise refusal(f"The type {name}", at)
        if name not in types.SCALARS or written == "FLOAT":
            raise Problem(f"There is no type {written}.", at, suggest(written, types.SCALARS))
        return types.SCALARS[name]

    def _member_type(self, named: bool = True) -> tuple[str, types.Type]:
        has_name = named and self.token.is_name and self.ahead().kind in ("word", "quoted")
        member = self.name() if has_name else "", self.type()
        if self.sees("(", "NOT NULL"):
            raise refusal("A constraint inside a STRUCT or ARRAY", self.token.at)
        self.options()
        return member

    def options(self) -> dict[str, Node]:
        return dict(self.bracketed(self._option, empty=True)) if self.take("OPTIONS") else {}

    def _option(self) -> tuple[str, Node]:
        name = self.name().lower()
        self.expect("=")
        return name, self.expression()
