"""What was deployed, as Terraform records it, and how the project has moved on since."""

from importlib.metadata import version
from typing import Literal

import msgspec
from msgspec import Struct

from bqfeed.digest import fingerprint
from bqfeed.errors import Error
from bqfeed.notes import Note
from bqfeed.ports import PRIVATE, Store
from bqfeed.spec.project_files import python_files
from bqfeed.spec.resolve import read_text
from bqfeed.spec.resolved import Config


class DeploymentState(Struct):
    env: str
    state: Literal["current", "behind", "absent"]
    changes: list[str] = []

    def __str__(self) -> str:
        command = f"`bqfeed deploy --env {self.env} --apply`"
        if self.state == "behind":
            changes = "; ".join(self.changes)
            return f"The deployment is behind: {changes}. {command} brings it up to date."
        if self.state == "absent":
            return f"Nothing is deployed, so feeds run only when you run them. {command} deploys."
        return "The deployment is up to date."


def manifest_path(config: Config) -> str:
    return f"{PRIVATE}/deployed-{fingerprint(config.env)[:8]}.json"


def probe_note(store: Store, token: str) -> Note[dict[str, str]]:
    """Where the function answers a probe, with its `feed_prints`."""
    return Note(store, dict[str, str], "probe", token)


def feed_prints(config: Config) -> dict[str, str]:
    steps = {
        name: [(step.options.kind, step.fingerprint) for step in feed.steps]
        for name, feed in config.feeds.items()
    }
    return {f"the feed {n}": fingerprint(config.feeds[n].options, own) for n, own in steps.items()}


def manifest_of(config: Config) -> dict[str, str]:
    """A fingerprint of each part. Comments, layout and other environments do not count."""
    parts = {
        "bqfeed's version": version("bqfeed"),
        "the environment": fingerprint(config.environment, config.dataset, config.vars),
    }
    texts = dict(config.functions)
    if modules := python_files(config):
        texts |= {path: code.decode(errors="replace") for path, code in modules.items()}
        if (config.folder / "requirements.txt").exists():
            texts["requirements.txt"] = read_text(config.folder, "requirements.txt")
    parts |= {path: fingerprint(text.splitlines()) for path, text in texts.items()}
    parts |= {f"the connection {n}": fingerprint(link.options) for n, link in config.links.items()}
    parts |= feed_prints(config)
    return dict(sorted(parts.items()))


def deployment_state(config: Config, store: Store) -> DeploymentState:
    if (blob := store.stat(manifest_path(config))) is None:
        return DeploymentState(config.env, "absent")
    with store.open(blob) as file:
        try:
            deployed = msgspec.json.decode(file.read(), type=dict[str, str])
        except msgspec.DecodeError as error:
            raise Error(f"{blob.path} is damaged: {error}.", hint="Deploy again.") from None
    wanted = manifest_of(config)
    changes = [
        f"{part} {'is new' if part not in deployed else 'has changed'}"
        for part in wanted
        if wanted[part] != deployed.get(part)
    ]
    changes += [f"{part} is gone" for part in deployed if part not in wanted]
    return DeploymentState(config.env, "behind" if changes else "current", changes)
