"""A project as one environment sees it: variables filled, files read and patterns parsed."""

from pathlib import Path

from msgspec import Struct

from bqfeed.patterns import Pattern, Values
from bqfeed.schema import Field, Partitioning
from bqfeed.spec.models import Environment, FeedOptions, StepOptions

SLOT_VARIABLES = ("run_date", "run_time")


class Step(Struct, kw_only=True):
    """A step, ready to run."""

    options: StepOptions
    feed: str
    name: str
    # Its place in feeds.yaml, as file:line:column.
    location: str = ""
    # What the ledger knows it by. It comes from what the step writes, never from a name.
    key: str = ""
    sql: str = ""
    # The trigger's variables that it mentions.
    uses: tuple[str, ...] = ()
    # Whether what it reads, and not only where it writes, depends on them.
    reads_by_trigger: bool = False
    # Differs after any edit that bears on what it does.
    definition: str = ""
    # Its feed's file and table patterns, and the key of that feed's last step.
    trigger: str = ""
    leads_to: str = ""
    url: Pattern | None = None
    # The files that a load reads, and whether they are its trigger's own.
    files: Pattern | None = None
    takes_trigger: bool = False
    source_table: Pattern | None = None
    # A recipe's other tables, by their text in feeds.yaml, and all of its expressions.
    joined: dict[str, Pattern] = {}
    expressions: str = ""
    # Where the parts of a recipe stand, by places such as ("transforms", 2, "by").
    locations: dict[tuple[str | int, ...], str] = {}
    # Where it writes. A script may write several tables.
    path: Pattern | None = None
    tables: tuple[Pattern, ...] = ()
    declared: tuple[Field, ...] = ()
    partitioning: Partitioning | None = None


class Feed(Struct, kw_only=True):
    """A feed, ready to run."""

    options: FeedOptions
    name: str
    schedule: str = ""
    timezone: str = "UTC"
    files: tuple[Pattern, ...] = ()
    tables: tuple[Pattern, ...] = ()
    steps: list[Step] = []

    @property
    def is_watching(self) -> bool:
        return bool(self.files or self.tables)

    @property
    def variables(self) -> list[str]:
        """The trigger's. A feed that is run by name has the time of that run."""
        patterns = (*self.files, *self.tables)
        names = [variable.name for pattern in patterns for variable in pattern.variables]
        return list(dict.fromkeys(names) if patterns else SLOT_VARIABLES)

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
    # The text of each file of functions, by its path.
    functions: dict[str, str] = {}
    # Each comes after those that can set it off.
    feeds: dict[str, Feed] = {}
    warnings: list[str] = []
