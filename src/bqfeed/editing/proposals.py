"""A change that a person is shown before it is made, and the limits of all such changes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import unified_diff
from pathlib import Path
from typing import Any

from bqfeed.errors import ConfigError
from bqfeed.names import check_path
from bqfeed.project import Project
from bqfeed.spec import FILE, read_config
from bqfeed.spec.editing import Text, add_entry
from bqfeed.spec.models import Fetch, Python
from bqfeed.spec.resolve import read_text
from bqfeed.spec.resolved import Config
from bqfeed.spec.secrets import Secrets, link_secrets, secret_names

# What a run would take for the project's own definition, or its code.
_DEFINITIONS = re.compile(
    r"(^|/)(feeds\.yaml|\.env|requirements\.txt)$|\.(py|sql|js|pth)$", re.IGNORECASE
)


@dataclass
class Proposal:
    title: str
    before: str
    after: str
    # The feed that it is about, if any.
    feed: str = ""
    # New secrets; and files that are to land, by their paths.
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    files: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def on(cls, project: Project, title: str, feed: str = "") -> "Proposal":
        text = read_text(project.folder, FILE, is_optional=True)
        return cls(title, text, text, feed)

    @contextmanager
    def editing(self) -> Iterator[Any]:
        text = Text(self.after)
        with text.editing() as document:
            yield document
        self.after = text.text

    def add(self, kind: str, name: str, value: dict[str, Any]) -> None:
        """A feed or a connection."""
        with self.editing() as document:
            if not add_entry(document, f"{kind}s", name, value):
                raise ConfigError(
                    f'There is a {kind} "{name}" already.', hint="Choose another name."
                )

    def diff(self) -> list[str]:
        lines = unified_diff(self.before.splitlines(), self.after.splitlines(), lineterm="")
        return list(lines)[2:]

    def check(self, project: Project) -> None:
        """Raises unless it is valid, and within what the console may do."""
        old, new = (
            read_config(project.folder, project.config.env, t) for t in (self.before, self.after)
        )
        if _calls(new) - _calls(old):
            raise _refusal("add or change a python step")
        fresh = {name for name in self.secrets if not Secrets(project.folder).has(name)}
        if fresh != self.secrets.keys() or any(n not in fresh for n, _ in _uses(new) - _uses(old)):
            raise _refusal("send a secret to a new address")
        for path in (*self.files, *_written(new) - _written(old)):
            check_landing(project, path)

    def carry_out(self, project: Project) -> None:
        if read_text(project.folder, FILE, is_optional=True) != self.before:
            raise ConfigError(
                f"{FILE} has been edited since this change was drawn up, so nothing was saved.",
                hint="Make the change again, on the file as it is now.",
            )
        self.check(project)
        for name, value in self.secrets.items():
            Secrets(project.folder).add(name, value)
        for path, source in self.files.items():
            with source.open("rb") as file:
                project.store.put(path, iter(lambda: file.read(1 << 20), b""))
        project.rewrite(self.after)


def check_landing(project: Project, path: str) -> None:
    place = project.store.on_disk(check_path(path))
    if _DEFINITIONS.search(path) or (place and not place.resolve().is_relative_to(project.folder)):
        raise _refusal(f"write {path}")


def _refusal(what: str) -> ConfigError:
    return ConfigError(f"The console cannot {what}.", hint=f"That takes an edit of {FILE} by hand.")


def _calls(config: Config) -> set[object]:
    options = (step.options for step in config.steps)
    return {(each.call, each.secrets) for each in options if isinstance(each, Python)}


def _written(config: Config) -> set[str]:
    return {str(step.path) for step in config.steps if step.path}


def _uses(config: Config) -> set[tuple[str, object]]:
    """Each secret that goes outside, with where it goes."""
    uses: set[tuple[str, object]] = {
        (name, repr(link.options)) for link in config.links.values() for name in link_secrets(link)
    }
    for step in config.steps:
        if step.link and isinstance(options := step.options, Fetch):
            own = {*secret_names(step)} - {*link_secrets(step.link)}
            # An address may name a secret of its connection, too.
            own |= set(re.findall(r"\$\{(\w+)\}", options.url + options.path))
            uses |= {(name, (options.connection, options.url, options.path)) for name in own}
    return uses
