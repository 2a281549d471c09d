"""A recipe while it is being edited."""

from typing import Any, NamedTuple

import msgspec

from bqfeed.editing.proposals import Proposal
from bqfeed.errors import ConfigError
from bqfeed.preview import Preview, Profile, preview_step
from bqfeed.project import Project
from bqfeed.recipes.expressions import GOOGLESQL
from bqfeed.schema import TableName
from bqfeed.spec.decode import options_of
from bqfeed.spec.editing import step_in
from bqfeed.spec.models import Recipe, transform_kinds
from bqfeed.spec.resolved import Step

# Each change is tried on so many rows, unless all are asked for.
SAMPLE = 50_000
_ROWS = 50
_UNSAVED = "bqfeed_unsaved"


class Entry(NamedTuple):
    kind: str
    # By their names in feeds.yaml.
    options: dict[str, Any]
    # Its place in the saved recipe, if it is unchanged. Its comments are kept then.
    saved_at: int | None = None

    def spelled(self) -> dict[str, Any]:
        keys = options_of(transform_kinds()[self.kind])
        return {self.kind: self.options.get(*keys) if len(keys) == 1 else self.options}


class Draft:
    def __init__(self, project: Project, source: str, step: Step | None = None) -> None:
        """Of a new recipe on a table, or of a saved `step`."""
        self.source, self.step = source, step
        self._before = Proposal.on(project, "").before
        self._index = project.config.feeds[step.feed].steps.index(step) if step else 0
        saved = step.options.transforms if step and isinstance(step.options, Recipe) else ()
        entries = []
        for at, transform in enumerate(saved):
            options = msgspec.json.decode(msgspec.json.encode(transform))
            entries.append(Entry(options.pop("transform"), options, at))
        self._versions = [entries]
        self.previews: dict[object, Preview] = {}
        self.is_sampled = "{" not in source and bool(source)

    @property
    def entries(self) -> list[Entry]:
        return self._versions[-1]

    @property
    def is_changed(self) -> bool:
        return len(self._versions) > 1

    def splice(self, start: int, end: int, *entries: Entry) -> None:
        self._versions.append([*self.entries[:start], *entries, *self.entries[end:]])

    def take_back(self) -> None:
        self._versions = self._versions[:-1] or self._versions

    def proposal(self, name: str) -> Proposal:
        """`name` is that of a new recipe's feed and table."""
        if not self.entries:
            raise ConfigError("The recipe has no steps yet.")
        return self._proposal(name, self.entries, {})

    def _proposal(self, name: str, entries: list[Entry], source: dict[str, str]) -> Proposal:
        feed = self.step.feed if self.step else name
        title = f"Change the recipe of {feed}" if self.step else f"Add the recipe {name}"
        proposal = Proposal(title, self._before, self._before, feed)
        if not self.step:
            recipe = {**(source or {"from": self.source}), "table": name}
            step = {"recipe": recipe | {"transforms": [entry.spelled() for entry in entries]}}
            proposal.add("feed", name, {"trigger": {"table": self.source}, "steps": [step]})
            return proposal
        with proposal.editing() as document:
            options = step_in(document, feed, self._index)
            if not isinstance(listed := options["transforms"], list):
                listed = options["transforms"] = [listed]
            wanted = [e.spelled() if e.saved_at is None else listed[e.saved_at] for e in entries]
            # In place, so that the comments between them stay.
            for at, each in enumerate(wanted):
                if at < len(listed):
                    listed[at] = each
                else:
                    listed.append(each)
            while len(listed) > len(wanted):
                listed.pop()
            if source:
                del options["from"]
                options.update(source)
        return proposal

    def preview(self, project: Project, entries: list[Entry]) -> Preview:
        source = {}
        if self.is_sampled:
            table = GOOGLESQL.table(TableName.parse(self.source, project.config.dataset))
            source = {"query": f"SELECT * FROM {table} LIMIT {SAMPLE}"}
        proposal = self._proposal(
            _UNSAVED, entries or [Entry("filter", {"conditions": "TRUE"})], source
        )
        edited = project.edited(proposal.after)
        step = edited.config.feeds[proposal.feed].steps[self._index]
        return preview_step(edited, step.feed, step.name, rows=_ROWS)


def marks(before: Preview, after: Preview) -> dict[str, str]:
    """For each column that a transform has made or altered: new or changed."""
    old = {column.name: column for column in before.columns}

    def differs(column: Profile) -> bool:
        if before.row_count != after.row_count:
            return old[column.name].type != column.type
        return old[column.name] != column

    kept = {
        column.name: "changed" for column in after.columns if column.name in old and differs(column)
    }
    return kept | {column.name: "new" for column in after.columns if column.name not in old}
