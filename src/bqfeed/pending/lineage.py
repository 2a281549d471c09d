"""Which steps read what other steps write, with views expanded; and so the order of the feeds."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from bqfeed.errors import Error, TransientError
from bqfeed.names import split_table, table_pattern
from bqfeed.patterns import Pattern
from bqfeed.run import Run
from bqfeed.schema import Table, TableName
from bqfeed.spec.resolved import Feed, Step
from bqfeed.sqltext.references import references


class Lineage:
    """Patterns of tables are full names in lower case, so that two can be compared."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._feeds = list(run.config.feeds.values())
        self._steps = [step for feed in self._feeds for step in feed.steps]
        self._views: dict[TableName, list[tuple[Pattern, str]]] = {}
        # The names that may be views, and that the warehouse would not tell of.
        self.unseen: set[TableName] = set()
        self.writes = {step: list(self._written_by(step)) for step in self._steps}
        self._by_name: dict[str, list[Step]] = {}
        self._series: list[tuple[Pattern, Step]] = []
        for step, patterns in self.writes.items():
            for pattern in patterns:
                if pattern.is_literal:
                    self._by_name.setdefault(pattern.prefix, []).append(step)
                else:
                    self._series.append((pattern, step))
        self._reads: dict[Step, list[Pattern]] = {}

    def full(self, table: Pattern, dataset: str = "") -> Pattern:
        start, own = split_table(table, dataset or self._run.config.dataset)
        start = self._run.warehouse.locate(start)
        parts = (f"{TableName(start.dataset, '', start.project)}.", *own.parts)
        return Pattern(part.lower() if isinstance(part, str) else part for part in parts)

    def _written_by(self, step: Step) -> Iterator[Pattern]:
        names = sorted(references(step.sql).written) if step.destination is None else []
        return map(self.full, [step.table] if step.table else map(table_pattern, names))

    def keys(self, step: Step) -> list[str]:
        """The names under which the commits of its destinations are recorded."""
        patterns = [step.path] if step.path else self.writes[step]
        return [
            "".join(part if isinstance(part, str) else "*" for part in pattern.parts)
            for pattern in patterns
        ] or [step.key]

    def emptied_by(self, step: Step) -> list[Pattern]:
        """The tables that a script leaves none of the earlier rows in."""
        return [self.full(table_pattern(name)) for name in references(step.sql).emptied]

    def starts_beneath(self, table: Pattern) -> list[TableName]:
        """For a view: all that it reads, at any remove. Of a series, how the names start."""
        locate = self._run.warehouse.locate
        return [locate(split_table(*each)[0]) for each in self._expanded(table)[1:]]

    def beneath(self, view: TableName) -> list[Table]:
        run, named, tables = self._run, Pattern([str(view)]), list[Table | None]()
        for (read, _), start in zip(
            self._expanded(named)[1:], self.starts_beneath(named), strict=True
        ):
            tables += [run.table(start)] if read.is_literal else run.warehouse.tables(start)
        return list(filter(None, tables))

    def _expanded(self, table: Pattern, dataset: str = "") -> list[tuple[Pattern, str]]:
        if not table.is_literal or any(s.table for s in self.writers([self.full(table, dataset)])):
            return [(table, dataset)]
        run = self._run
        name = run.warehouse.locate(TableName.parse(table.prefix, dataset or run.config.dataset))
        if name not in self._views:
            self._views[name] = []  # which ends a circle of views
            self._views[name] = [each for read in self._read_by_view(name) for each in read]
        return [(table, dataset), *self._views[name]]

    def _read_by_view(self, name: TableName) -> list[list[tuple[Pattern, str]]]:
        try:
            view = self._run.warehouse.view(name)
        except TransientError:
            del self._views[name]
            raise
        except Error:  # the step that reads it will say so, if it may not
            self.unseen.add(name)
            return []
        names = sorted(references(view.sql).read) if view else []
        return [self._expanded(table_pattern(each), view.dataset) for each in names if view]

    def expanded(self, tables: Iterable[Pattern]) -> list[Pattern]:
        return [self.full(*each) for table in tables for each in self._expanded(table)]

    def reads(self, step: Step) -> list[Pattern]:
        if step not in self._reads:
            self._reads[step] = self.expanded(step.reads)
        return self._reads[step]

    def tables_read(self, step: Step) -> list[Pattern]:
        """Less the views, which only stand for others."""
        reads = self.reads(step)
        views = {str(name).lower() for name, read in self._views.items() if read}
        return [table for table in reads if str(table) not in views]

    def rivals(self, step: Step) -> list[Step]:
        """The steps that have its table for their `table`, itself among them."""
        return [other for other in self.writers(self.writes[step]) if other.table]

    def writers(self, tables: Iterable[Pattern]) -> list[Step]:
        found: list[Step] = []
        for table in tables:
            if table.is_literal:
                found += self._by_name.get(table.prefix, ())
            else:
                names = (name for name in self._by_name if name.startswith(table.prefix))
                found += (
                    s for n in names if table.overlaps(Pattern([n])) for s in self._by_name[n]
                )
            found += (step for series, step in self._series if _meet(series, table))
        return list(dict.fromkeys(found))

    def _savers(self, paths: Iterable[Pattern | None]) -> list[Step]:
        wanted = list(filter(None, paths))
        return [s for s in self._with_paths if s.path and any(_meet(s.path, p) for p in wanted)]

    @cached_property
    def _with_paths(self) -> list[Step]:
        return [step for step in self._steps if step.path]

    def sources(self, step: Step) -> list[Step]:
        """The steps, of any feed, that write what it reads."""
        return self.writers(self.reads(step)) + self._savers([step.files, step.sends])

    @cached_property
    def triggers(self) -> dict[str, list[Step]]:
        """For each feed, the other feeds' steps that set it off."""
        return {
            feed.name: [
                step
                for step in self.writers(self.expanded(feed.tables)) + self._savers(feed.files)
                if step.feed != feed.name
            ]
            for feed in self._feeds
        }

    @cached_property
    def upstream(self) -> dict[str, set[str]]:
        """For each feed, those that come before it. Of two that read each other, one does."""
        before: dict[str, set[str]] = {feed.name: set() for feed in self._feeds}
        if len(self._feeds) == 1:
            return before
        links = [(step.feed, name) for name, steps in self.triggers.items() for step in steps]
        # A circle is broken at a read, and the same way in any order of feeds.yaml.
        links += sorted({(s.feed, step.feed) for step in self._steps for s in self.sources(step)})
        for first, later in links:
            if first != later and later not in before[first] and first not in before[later]:
                for name, earlier in before.items():
                    if name == later or later in earlier:
                        earlier |= {first, *before[first]}
        return before

    @cached_property
    def order(self) -> list[Feed]:
        return sorted(self._feeds, key=lambda feed: len(self.upstream[feed.name]))


def _meet(one: Pattern, other: Pattern) -> bool:
    is_near = one.prefix.startswith(other.prefix) or other.prefix.startswith(one.prefix)
    return is_near and one.overlaps(other)
