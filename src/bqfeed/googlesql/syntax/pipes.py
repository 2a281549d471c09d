"""Pipe syntax, read as the nested SELECTs that it stands for."""

from bqfeed.googlesql.problems import refusal
from bqfeed.googlesql.syntax import tree
from bqfeed.googlesql.syntax.queries import QueryParser
from bqfeed.googlesql.syntax.tree import Derived, Item, Literal, Query, Select, Source, Star


def _rows(source: Source) -> Query:
    return Query(source.at, Select(source.at, [Star(source.at, None, [], [])], source))


def _open(query: Query, *, alias: str = "") -> tuple[Query, Select]:
    """The query as a SELECT * that can take more clauses. Table aliases last while it is one."""
    match query:
        case Query(
            body=Select(
                items=[Star(base=None, excepted=[], replaced=[], renamed=renamed)],
                distinct=False,
                shape="",
                qualify=None,
            ) as select,
            order=[],
            limit=None,
        ) if not (alias or renamed):
            return query, select
    query = _rows(Derived(query.at, query, alias))
    return _open(query)


class PipeParser(QueryParser):
    def pipeline(self, source: Source) -> Query:
        query = _rows(source)
        while self.take("|>"):
            query = self._step(query)
        return query

    def _step(self, query: Query) -> Query:
        at = self.token.at
        if self.sees("LIMIT"):
            query = Query(at, query) if query.limit else query
            self.limit(query)
            return query
        if self.take("AS"):
            return _open(query, alias=self.name())[0]
        if operation := self.set_operator():
            operation.operands = [query, *self.listed(lambda: self.enclosed(self.query))]
            return Query(at, operation)
        query, select = _open(query)
        assert select.source
        if self.sees("ORDER BY"):
            query.order = self.order_by()
        elif condition := self.after("WHERE"):
            if any(isinstance(part, tree.Call) and part.window for part in tree.walk(condition)):
                select.qualify = condition
            else:
                both = [select.where, condition] if select.where else [condition]
                select.where = tree.Operation(at, "AND", both)
        elif self.take("AGGREGATE"):
            self._aggregate(query, select)
        elif self.sees("PIVOT", "UNPIVOT"):
            return _rows(self.turned(Derived(at, query, "")) or select.source)
        elif self.sees("JOIN", "CROSS", "INNER", "LEFT", "RIGHT", "FULL"):
            # A filter waits until after the join only to keep several tables' aliases alive.
            several = isinstance(select.source, tree.Join) and not self.sees("RIGHT", "FULL")
            if select.where and not several:
                alias = (
                    getattr(select.source, "alias", "") or getattr(select.source, "names", [""])[-1]
                )
                query, select = _open(_rows(Derived(at, query, alias)))
            select.source = self.join(select.source or Source(at))
        else:
            self._project(select)
        return query

    def _project(self, select: Select) -> None:
        at = self.token.at
        if self.sees("SELECT"):
            chosen = self.select_list()
            select.items, select.distinct = chosen.items, chosen.distinct
            select.shape = chosen.shape
        elif self.take("EXTEND"):
            select.items += self.items()
        elif self.take("DISTINCT"):
            select.distinct = True
        elif self.take("DROP"):
            select.items = [Star(at, None, self.listed(self.name), [])]
        elif self.take("SET"):
            select.items = [Star(at, None, [], self.listed(self._setting))]
        elif self.take("RENAME"):
            pairs = self.listed(lambda: (self.name().lower(), self.alias() or self.name()))
            select.items = [Star(at, None, [], [], dict(pairs))]
        else:
            raise refusal(f"The pipe operator {self.token.key}", at)

    def _setting(self) -> Item:
        at, name = self.token.at, self.name()
        self.expect("=")
        return Item(at, self.expression(), name)

    def _aggregate(self, query: Query, select: Select) -> None:
        totals = [] if self.sees("GROUP") else self.listed(self._ordered_item)
        grouping = self.take("GROUP BY", "GROUP AND ORDER BY")
        if self.sees("ROLLUP", "CUBE", "GROUPING"):
            raise refusal(f"{self.token.key} in a pipe", self.token.at)
        keys = self.listed(self._ordered_item) if grouping else []
        numbers = [Literal(item.at, n) for n, (item, _) in enumerate((*keys, *totals), 1)]
        select.items = [item for item, _ in (*keys, *totals)]
        select.group = tree.Grouping(select.at, "", [*numbers[: len(keys)]])
        for index, (item, direction) in enumerate((*keys, *totals)):
            if direction or ("ORDER" in grouping and index < len(keys)):
                descending = direction == "DESC"
                query.order = [
                    *query.order,
                    tree.Ordering(item.at, numbers[index], descending, not descending),
                ]

    def _ordered_item(self) -> tuple[Item, str]:
        return self.item(), self.take("ASC", "DESC")
