"""Which values' rows have changed: for a query that picks rows by a variable, and for `each`."""

import datetime as dt
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate

from bqfeed.ledger.records import ChangedRows
from bqfeed.ledger.scope import Scope
from bqfeed.patterns import Value, Values
from bqfeed.pending.causes import Cause, Sight, parse_time
from bqfeed.pending.scene import Scene
from bqfeed.spec.resolved import Feed, Step
from bqfeed.sqltext.filters import Filter
from bqfeed.writing.edits import SEPARATOR
from bqfeed.writing.watches import picked_prefix

PARSERS: dict[str, Callable[[str], Value]] = {
    **dict.fromkeys(("DATE", "DATETIME", "TIMESTAMP"), parse_time),
    "STRING": str,
    "INT64": int,
    "BOOL": lambda text: text == "true",
}


def watches_of(scene: Scene, step: Step) -> Iterator[tuple[str, Filter, str]]:
    """Each filter on a table that bqfeed writes, between the table's key and the watch's prefix."""
    role = scene.roles[step]
    for source in (*role.sources, *role.lookups) if role.filters else ():
        if source.table and not scene.roles[source].is_shared:
            key = scene.lineage.keys(source)[0]
            yield from ((key, each, picked_prefix(key, each.picked)) for each in role.filters)


class Changes:
    """For one step, as far as the ledger's records have been read."""

    def __init__(self, scene: Scene, step: Step) -> None:
        role = scene.roles[step]
        heads = scene.heads((*role.sources, *role.lookups)) if role.filters else {}
        self._by_table: dict[str, dict[str, list[_Hits]]] = {}
        for key, filter, prefix in watches_of(scene, step):
            records = scene.run.ledger.about(ChangedRows, prefix)
            # A filter on a column that the table lacks says nothing of its rows.
            if records or prefix in heads[key].watches:
                hits = _Hits(filter, {r.item.removeprefix(prefix): r.at for r in records})
                self._by_table.setdefault(key, {}).setdefault(filter.variable, []).append(hits)

    def follows(self, key: str) -> bool:
        return key in self._by_table

    def commits(self, values: Values) -> dict[str, int]:
        """For each table, the latest commit that changed rows which these values pick."""
        return {
            key: min(
                max(hits.latest(values[variable]) for hits in each)
                for variable, each in by_variable.items()
            )
            for key, by_variable in self._by_table.items()
        }

    def reach_beyond(self, causes: list[Cause]) -> bool:
        """Whether they may bear on a part that none of these causes stands for."""
        every = (hits for table in self._by_table.values() for h in table.values() for hits in h)
        return any(hits.reach_beyond(causes) for hits in every)


class _Hits:
    def __init__(self, filter: Filter, commits: dict[str, int]) -> None:
        self._filter, self._commits = filter, commits
        self._sorted: dict[type, tuple[list[Value], list[int], list[int]]] = {}

    def latest(self, value: Value) -> int:
        low, high = self._filter.low, self._filter.high
        values, commits, so_far = self._as(value)
        end = bisect_right(values, _shifted(value, high))
        if low is None:
            return so_far[end - 1] if end else 0
        return max(commits[bisect_left(values, _shifted(value, low)) : end], default=0)

    def _as(self, like: Value) -> tuple[list[Value], list[int], list[int]]:
        """The changed values, typed as this one and sorted; their commits; the latest so far."""
        if type(like) not in self._sorted:
            pairs = []
            for text, commit in self._commits.items():
                with suppress(ValueError):
                    pairs.append((_read_as(text, like), commit))
            pairs.sort()
            commits = [commit for _, commit in pairs]
            self._sorted[type(like)] = [v for v, _ in pairs], commits, [*accumulate(commits, max)]
        return self._sorted[type(like)]

    def reach_beyond(self, causes: list[Cause]) -> bool:
        name = self._filter.variable
        own = {str(cause.values[name]) for cause in causes if cause.values.keys() == {name}}
        is_exact = self._filter.low == self._filter.high == 0
        return bool(self._commits.keys() - own if is_exact else self._commits)


def _read_as(text: str, like: Value) -> Value:
    if isinstance(like, dt.datetime):
        moment = dt.datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or dt.UTC if like.tzinfo else None)
    if isinstance(like, dt.date):
        return dt.date.fromisoformat(text[: len("2025-01-01")])
    return text == "true" if isinstance(like, bool) else type(like)(text)


def _shifted(value: Value, days: int) -> Value:
    if isinstance(value, dt.date):
        return value + dt.timedelta(days)
    return value + days if days and isinstance(value, int) else value


def changed_values(scene: Scene, feed: Feed, *, is_whole: bool) -> Sight:
    """One cause for each value of `each`. Unless `is_whole`, for those that this run changed."""
    run, each = scene.run, scene.roles.each(feed)
    if (counted := each.note(run).read()) is None:
        return Sight([], Scope())
    scope = Scope(prefixes=[each.prefix] if is_whole else [])
    run.ledger.recall(scope)
    parsers = dict(zip(feed.each, (PARSERS[type] for type in counted.types), strict=True))
    causes = []
    for record in run.ledger.about(ChangedRows, each.prefix):
        texts = record.item.removeprefix(each.prefix).split(SEPARATOR, len(parsers) - 1)
        values = {name: parse(t) for (name, parse), t in zip(parsers.items(), texts, strict=True)}
        causes.append(Cause(values, record.item, commit=record.at, time=record.at))
    scope.items.update(cause.item for cause in causes)
    return Sight(causes, scope, is_whole, parsers=parsers)
