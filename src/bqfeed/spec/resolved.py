"""A project as one environment sees it: variables filled, files read and patterns parsed."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from bqfeed.connections.kind import Connection
from bqfeed.connections.options import ConnectionOptions
from bqfeed.errors import ConfigError, suggest
from bqfeed.patterns import Pattern, Values, Variable
from bqfeed.schema import Field, Partitioning
from bqfeed.spec.models import Environment, FeedOptions, StepOptions

SLOT_VARIABLES = ("run_date", "run_time")


class Link(Struct, frozen=True):
    """A connection, with no secret filled in. That of a bare web address has no name."""

    name: str
    kind: type[Connection]
    options: ConnectionOptions


class Step(Struct, kw_only=True, eq=False):
    """A step, ready to run."""

    options: StepOptions
    feed: str
    name: str
    # Its place in feeds.yaml, as file:line:column.
    location: str = ""
    # What it writes, in words. The ledger knows a new step by this, and keeps to it after edits.
    key: str = ""
    # Differs after an edit that bears on what it writes; and after any edit at all.
    definition: str = ""
    fingerprint: str = ""
    # Of a fetch with a cursor. Differs after an edit that bears on the rows behind that.
    question: str = ""
    sql: str = ""
    # All of its SQL: the query, a recipe's expressions, and conditions.
    statements: tuple[str, ...] = ()
    # The trigger's variables that it mentions.
    uses: tuple[str, ...] = ()
    # Whether what it reads, and not only where it writes, depends on them.
    reads_by_trigger: bool = False
    # Whether to do its work twice is as good as to do it once.
    is_repeatable: bool = True
    link: Link | None = None
    # What a fetch lands: one file, a file for each remote one, or another for each delivery.
    fetches: Literal["", "file", "files", "series"] = ""
    # Its url or path outside, and the folder that it lands in.
    remote: Pattern | None = None
    to: Pattern | None = None
    # The files that a send takes, and where they go.
    sends: Pattern | None = None
    address: Pattern | None = None
    # The files that a load reads, and whether they are its trigger's own.
    files: Pattern | None = None
    takes_trigger: bool = False
    source_table: Pattern | None = None
    # A recipe's other tables, by their text in feeds.yaml.
    joined: dict[str, Pattern] = {}
    # Every table that it or its functions name, and whether it may use others too.
    reads: tuple[Pattern, ...] = ()
    has_unknown_names: bool = False
    # Where the parts of a recipe stand, by places such as ("transforms", 2, "by").
    locations: dict[tuple[str | int, ...], str] = {}
    # Where it writes: a path, a table, or as a script any tables. `tables` has both kinds.
    path: Pattern | None = None
    table: Pattern | None = None
    tables: tuple[Pattern, ...] = ()
    declared: tuple[Field, ...] = ()
    partitioning: Partitioning | None = None
    maximum_bytes_billed: int | None = None
    # The project's files that hold its query, its schema and its Python function.
    project_files: tuple[str, ...] = ()

    @property
    def destination(self) -> Pattern | None:
        """None for a script."""
        return self.path or self.table or self.address

    def folder(self, values: Values) -> str:
        """A fetch's, with its last slash."""
        assert self.to
        return str(self.to.bind(values))


class Feed(Struct, kw_only=True):
    """A feed, ready to run."""

    options: FeedOptions
    name: str
    schedule: str = ""
    timezone: str = "UTC"
    files: tuple[Pattern, ...] = ()
    tables: tuple[Pattern, ...] = ()
    each: dict[str, str] = {}
    steps: list[Step] = []

    def step(self, name: str) -> Step:
        steps = {step.name: step for step in self.steps}
        if name not in steps:
            message = f'The feed {self.name} has no step "{name}".'
            raise ConfigError(message, hint=suggest(name, steps))
        return steps[name]

    @property
    def is_watching(self) -> bool:
        return bool(self.files or self.tables)

    @property
    def downloads(self) -> bool:
        return any(step.fetches for step in self.steps)

    @property
    def uses_time(self) -> bool:
        """Whether a slot's work depends on which slot it is, so that a missed one is made up."""
        return any(step.reads_by_trigger for step in self.steps)

    @property
    def matched(self) -> list[Variable]:
        """The variables in its trigger's patterns."""
        return [each for pattern in (*self.files, *self.tables) for each in pattern.variables]

    @property
    def dates(self) -> set[str]:
        """The names of those that are dates or times."""
        return {variable.name for variable in self.matched if variable.format}

    @property
    def file_patterns(self) -> dict[str, Pattern]:
        """Those that it watches or loads, by their text."""
        return {str(p): p for p in (*self.files, *(step.files for step in self.steps)) if p}

    @property
    def variables(self) -> list[str]:
        """The trigger's. A feed that is run by name has the time of that run."""
        names = [*(variable.name for variable in self.matched), *self.each]
        return list(dict.fromkeys(names) if self.is_watching else SLOT_VARIABLES)

    @property
    def trigger_text(self) -> str:
        watched = [f"file {p}" for p in self.files] + [f"table {p}" for p in self.tables]
        zone = "" if self.timezone == "UTC" else f" {self.timezone}"
        return (
            f"schedule {self.schedule}{zone}"
            if self.schedule
            else " and ".join(watched) or "by name"
        )


class Config(Struct, kw_only=True):
    folder: Path
    env: str
    environment: Environment
    dataset: str
    vars: Values
    links: dict[str, Link] = {}
    # The text of each file of functions, by its path.
    functions: dict[str, str] = {}
    # Each comes after those that can set it off.
    feeds: dict[str, Feed] = {}
    warnings: list[str] = []
    # Whether its one feed was made up for `bqfeed load`, and says nothing of feeds.yaml.
    is_ad_hoc: bool = False

    def feed(self, name: str) -> Feed:
        if name not in self.feeds:
            raise ConfigError(f'There is no feed "{name}".', hint=suggest(name, self.feeds))
        return self.feeds[name]

    @property
    def steps(self) -> list[Step]:
        return [step for feed in self.feeds.values() for step in feed.steps]

    @property
    def mailer(self) -> Link | None:
        """The connection that alerts go by."""
        return next((link for link in self.links.values() if link.kind.sends == "addresses"), None)
