"""The project as boxes and arrows: triggers, files, feeds and tables."""

from bqfeed.console.layout import Drawing, Edge, Node, lay_out
from bqfeed.console.wording import schedule_words
from bqfeed.names import split_table
from bqfeed.patterns import Pattern
from bqfeed.pending.lineage import Lineage
from bqfeed.run import Run
from bqfeed.spec.resolved import Config, Feed


def draw(run: Run) -> Drawing:
    config, lineage = run.config, Lineage(run)
    graph = _Graph(config)
    feeds = [(feed, graph.add_feed(feed)) for feed in config.feeds.values()]
    for feed, box in feeds:
        graph.add_reads(feed, box, lineage)
    return lay_out(graph.nodes, list(graph.edges.values()))


class _Graph:
    def __init__(self, config: Config) -> None:
        self._dataset = config.dataset
        self.nodes: list[Node] = []
        self.edges: dict[frozenset[Node], Edge] = {}
        self._patterns: dict[Node, Pattern] = {}

    def add_feed(self, feed: Feed) -> Node:
        sources = [node for pattern in feed.files for node in self._sources("file", pattern)]
        for pattern in feed.tables:
            sources += self._sources("table", self._qualified(pattern))
        if feed.schedule:
            sources.append(self._add(Node("schedule", schedule_words(feed), feed.timezone)))
        box = self._add(Node("feed", feed.name))
        for source in sources:
            self._connect(source, box)
        for step in feed.steps:
            if step.path:
                self._connect(box, self._place("file", step.path))
            for table in step.tables:
                self._connect(box, self._place("table", self._qualified(table)))
        return box

    def add_reads(self, feed: Feed, box: Node, lineage: Lineage) -> None:
        """What a feed reads without being set off by it."""
        for step in feed.steps:
            files = step.files or step.sends
            read = self._sources("file", files) if files else []
            if step.source_table:
                read += self._sources("table", self._qualified(step.source_table))
            # A view stands for the tables beneath it.
            writers = lineage.writers([*lineage.reads(step), *lineage.expanded(feed.tables)])
            tables = (self._qualified(writer.table) for writer in writers if writer.table)
            scripted = (self._qualified(table) for table in step.reads)
            read += [self._place("table", table) for table in tables]
            read += [node for table in scripted for node in self._written("table", table)]
            for node in read:
                self._connect(node, box, is_read=True)

    def _qualified(self, table: Pattern) -> Pattern:
        start, own = split_table(table, self._dataset)
        return Pattern([f"{start.dataset}.", *own.parts])

    def _add(self, node: Node) -> Node:
        self.nodes.append(node)
        return node

    def _place(self, kind: str, pattern: Pattern) -> Node:
        for node, known in self._patterns.items():
            if node.kind == kind and known.parts == pattern.parts:
                return node
        text = str(pattern)
        cut = pattern.prefix.rfind("/" if kind == "file" else ".") + 1
        node = self._add(Node(kind, text[cut:], text[:cut].removesuffix(".")))
        node.is_literal = pattern.is_literal
        self._patterns[node] = pattern
        return node

    def _written(self, kind: str, pattern: Pattern) -> list[Node]:
        """The places that feeds write and the pattern can match."""
        written = [edge.end for edge in self.edges.values() if edge.end.kind == kind]
        return [node for node in written if self._patterns[node].overlaps(pattern)]

    def _sources(self, kind: str, pattern: Pattern) -> list[Node]:
        return self._written(kind, pattern) or [self._place(kind, pattern)]

    def _connect(self, start: Node, end: Node, *, is_read: bool = False) -> None:
        self.edges.setdefault(frozenset((start, end)), Edge(start, end, is_read))
