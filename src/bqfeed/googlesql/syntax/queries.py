"""The grammar of queries."""

from abc import abstractmethod

from bqfeed.googlesql.problems import Problem, refusal
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.syntax.expressions import ExpressionParser
from bqfeed.googlesql.syntax.tree import Grouping, Item, Node, Query, Source

_SET_OPERATORS = ("UNION", "INTERSECT", "EXCEPT")
_CLOUD_CLAUSES = ("TABLESAMPLE", "FOR SYSTEM_TIME", "FOR SYSTEM TIME", "MATCH_RECOGNIZE")


class QueryParser(ExpressionParser):
    def query(self) -> Query:
        at = self.token.at
        common = self.take("WITH RECURSIVE", "WITH")
        tables = self.listed(self._common_table) if common else []
        if self.take("FROM"):
            query = self.pipeline(self.joins())
        else:
            query = Query(at, self._set_operation(), order=self.order_by())
            self.limit(query)
            if self.sees("|>"):
                query = self.pipeline(tree.Derived(at, query, ""))
        query.tables, query.recursive = tables, "RECURSIVE" in common
        return query

    @abstractmethod
    def pipeline(self, source: Source) -> Query: ...

    def limit(self, query: Query) -> None:
        query.limit = self.after("LIMIT")
        query.offset = self.after("OFFSET") if query.limit else None

    def _common_table(self) -> Item:
        at, name = self.token.at, self.name()
        self.expect("AS")
        return Item(at, self.enclosed(self.query), name)

    def _set_operation(self) -> Node:
        operands = [self._operand()]
        found = None
        while operation := self.set_operator():
            if found and (found.operator, found.by_name) != (operation.operator, operation.by_name):
                message = "Syntax error: different set operations in a row need parentheses."
                raise Problem(message, operation.at)
            found = operation
            operands.append(self._operand())
            found.operands = operands
        return found or operands[0]

    def _sees_set_operator(self) -> bool:
        distance = 0
        while self.ahead(distance).key in ("INNER", "LEFT", "FULL", "OUTER"):
            distance += 1
        return self.ahead(distance).key in _SET_OPERATORS

    def set_operator(self) -> tree.SetOperation | None:
        if not self._sees_set_operator():
            return None
        at, mode = self.token.at, self.take("INNER", "LEFT", "FULL")
        if self.take("OUTER"):
            mode = mode or "FULL"
        operator = f"{self.advance().key} {self.expect('ALL', 'DISTINCT')}"
        matching = self.take("BY NAME", "STRICT CORRESPONDING", "CORRESPONDING")
        if mode and not matching:
            raise self.unexpected('"BY NAME"')
        if matching and not mode:
            mode = "INNER" if matching == "CORRESPONDING" else "STRICT"
        names = self.bracketed(self.name) if matching and self.take("ON", "BY") else []
        return tree.SetOperation(at, operator, [], mode, names)

    def _operand(self) -> Node:
        if self.sees("("):
            return self.enclosed(self.query)
        return self._clauses(self.select_list())

    def select_list(self) -> tree.Select:
        select = tree.Select(self.token.at, [])
        self.expect("SELECT")
        if self.sees("WITH") and self.ahead().key != "(":
            raise refusal(f"SELECT WITH {self.ahead().key}", self.token.at)
        select.distinct = self.take("ALL", "DISTINCT") == "DISTINCT"
        select.shape = self.expect("STRUCT", "VALUE") if self.take("AS") else ""
        select.items = self.items()
        return select

    def items(self) -> list[Item | tree.Star]:
        items = [self._select_item()]
        while self.take(",") and not self._ends_select_list():
            items.append(self._select_item())
        return items

    def _clauses(self, select: tree.Select) -> tree.Select:
        select.source = self.joins() if self.take("FROM") else None
        select.where = self.after("WHERE")
        select.group_all = bool(self.take("GROUP BY ALL"))
        if self.take("GROUP BY"):
            select.group = Grouping(self.token.at, "", self.listed(self._grouping))
        select.having, select.qualify = self.after("HAVING"), self.after("QUALIFY")
        if self.take("WINDOW"):
            select.windows = dict(self.listed(self._named_window))
        return select

    def _ends_select_list(self) -> bool:
        ends = self.sees("FROM", ")", ";", "ORDER", "LIMIT", "|>", *_SET_OPERATORS)
        return bool(ends) or self.token.kind == "end"

    def _select_item(self) -> Item | tree.Star:
        at = self.token.at
        base = None if self.take("*") else self.expression()
        if base and not self.take(". *"):
            return Item(at, base, self.alias())
        excepted = self.bracketed(self.name) if self.sees("EXCEPT (") and self.advance() else []
        replaced = self.bracketed(self.item) if self.take("REPLACE") else []
        return tree.Star(at, base, excepted, replaced)

    def _grouping(self) -> Node:
        at = self.token.at
        if kind := self.take("ROLLUP", "CUBE", "GROUPING SETS"):
            items = self.bracketed(self._grouping_set)
            if kind != "GROUPING SETS" and any(isinstance(i, Grouping) and i.kind for i in items):
                raise Problem(f"Syntax error: {kind} takes only keys and lists of keys.", at)
            return Grouping(at, kind, items)
        return Grouping(at, "", []) if self.take("( )") else self.expression()

    def _grouping_set(self) -> Node:
        node = self._grouping()
        if isinstance(node, tree.StructOf) and not node.names:
            return Grouping(node.at, "", node.members)
        return node

    def _named_window(self) -> tuple[str, tree.Window]:
        name = self.name()
        self.expect("AS")
        return name.lower(), self.window()

    def joins(self) -> Source:
        left = self.table()
        after_comma = False
        while True:
            after_comma |= bool(self.sees(","))
            if not (join := self.join(left)):
                return left
            if after_comma and join.kind in ("RIGHT", "FULL"):
                raise Problem(f"After a comma, a {join.kind} JOIN needs parentheses.", join.at)
            left = join

    def join(self, left: Source) -> tree.Join | None:
        at = self.token.at
        if self.take(",", "CROSS JOIN"):
            return tree.Join(at, "CROSS", left, self.table())
        if self._sees_set_operator() or not self.sees("JOIN", "INNER", "LEFT", "RIGHT", "FULL"):
            return None
        kind = self.take("INNER", "LEFT", "RIGHT", "FULL") or "INNER"
        self.expect("JOIN", "OUTER JOIN", "HASH JOIN")
        join = tree.Join(at, kind, left, self.table(), self.after("ON"))
        if not join.on and self.take("USING"):
            join.using = self.bracketed(self.name)
        return join

    def table(self) -> Source:
        at = self.token.at
        source: Source
        if self.take("UNNEST"):
            source = tree.Unnest(at, self.enclosed(self.expression), self.alias(), self._offset())
        elif query := self.query_in_parentheses():
            source = tree.Derived(at, query, self._table_alias())
        elif self.sees("("):
            source = self.enclosed(self.joins)
        else:
            start, names = self.index, self.table_name()
            is_one_name = self.index == start + 1
            arguments = self.bracketed(self.expression, empty=True) if self.sees("(") else None
            source = tree.TableRef(
                at, names, self._table_alias(), arguments, self._offset(), is_one_name
            )
        while True:
            if clause := self.sees(*_CLOUD_CLAUSES):
                raise refusal(clause, self.token.at)
            if not (turned := self.turned(source)):
                return source
            source = turned

    def turned(self, source: Source) -> Source | None:
        if self.take("PIVOT"):
            return self._pivot(source)
        return self._unpivot(source) if self.take("UNPIVOT") else None

    def _table_alias(self) -> str:
        operators = ("PIVOT (", "UNPIVOT (", "UNPIVOT INCLUDE", "UNPIVOT EXCLUDE", *_CLOUD_CLAUSES)
        return "" if self.sees(*operators) else self.alias()

    def _offset(self) -> str:
        return self.take("WITH OFFSET") and (self.alias() or "offset")

    def table_name(self) -> list[str]:
        """The parts of a name such as my-project.dataset.events_* or `dataset.table`."""
        text = self.name()
        while True:
            token = self.token
            before = self.tokens[self.index - 1]
            touching = token.at == before.end and before.kind != "quoted"
            if token.key == "." or text.endswith("."):
                text += self.name(after_dot=True) if token.kind == "quoted" else self.advance().text
            elif touching and (token.key in ("-", "*") or token.kind in ("number", "word")):
                text += self.advance().text
            else:
                return text.split(".")

    def _pivot(self, source: Source) -> Source:
        at = self.token.at
        self.expect("(")
        aggregates = self.listed(self.item)
        self.expect("FOR")
        key = self.operand_of_in()
        self.expect("IN")
        values = self.bracketed(self.item)
        self.expect(")")
        return tree.Pivot(at, source, aggregates, key, values, self._table_alias())

    def _unpivot(self, source: Source) -> Source:
        at = self.token.at
        include_nulls = self.take("INCLUDE NULLS", "EXCLUDE NULLS") == "INCLUDE NULLS"
        self.expect("(")
        value_names = self.names()
        self.expect("FOR")
        label_name = self.name()
        self.expect("IN")
        groups = self.bracketed(lambda: (self.names(), self._label()))
        self.expect(")")
        alias = self._table_alias()
        return tree.Unpivot(at, source, include_nulls, value_names, label_name, groups, alias)

    def names(self) -> list[str]:
        """One name, or several in parentheses."""
        return self.bracketed(self.name) if self.sees("(") else [self.name()]

    def _label(self) -> Node | None:
        labelled = self.take("AS") or self.token.kind in ("string", "number")
        return self.expression() if labelled else None
