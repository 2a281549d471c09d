"""`bqfeed load`: one source and one table, made into a feed and perhaps saved as one."""

import io
import re
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from ruamel.yaml import YAML
from ruamel.yaml.util import load_yaml_guess_indent

from bqfeed.errors import ConfigError, InvalidProject, reporting_system_errors
from bqfeed.local.store import FolderStore
from bqfeed.masking import credentials_in, keep_secret
from bqfeed.names import matching_files
from bqfeed.patterns import Pattern
from bqfeed.ports import Store
from bqfeed.spec import FILE, read_config
from bqfeed.spec.graph import undo_each_other
from bqfeed.spec.models import Writes
from bqfeed.spec.resolve import read_text
from bqfeed.spec.resolved import Config, Step


def prepare(
    config: Config,
    store: Store,
    source: str,
    table: str,
    options: dict[str, Any],
    save: str,
    schedule: str,
) -> tuple[Config, str]:
    """The project with a feed for this load, and that feed's name."""
    if schedule and not save:
        raise ConfigError("A schedule belongs to a saved feed.", hint="Add --save NAME.")
    load = {"table": table, **options}
    outside = None
    if re.match(r"https?://|\$\{", source, re.IGNORECASE):
        for credential in credentials_in(source):
            keep_secret(unquote(credential), "***")
        if save and credentials_in(source):
            hint = "Put it in the project's .env as NAME=..., and write ${NAME} in its place."
            raise ConfigError(
                "The address seems to hold a key or a password, which feeds.yaml must not.",
                hint=hint,
            )
        steps = [{"fetch": {"url": source, "to": _download_path(source, table)}}, {"load": load}]
        trigger = {"schedule": schedule} if schedule else {}
    else:
        path, outside = _path_of(config, store, source, table, is_saved=bool(save))
        if load.get("mode") == "replace" and "*" in path:
            load.setdefault("files", "all")
        trigger = {"schedule": schedule} if schedule else {"file": path}
        steps = [{"load": {"from": path, **load} if schedule else load}]
    feed_name = {"trigger": trigger, "steps": steps} if trigger else {"steps": steps}
    name = save or "load"
    text = read_text(config.folder, FILE, is_optional=True)
    text = _with_feed(text, name, feed_name, is_alone=not save)
    try:
        changed = read_config(config.folder, config.env, text)
    except InvalidProject as error:
        raise ConfigError(
            "\n".join(f"{p.message} {p.hint}".strip() for p in error.problems)
        ) from None
    if save:
        with reporting_system_errors(FILE):
            FolderStore(config.folder).put(FILE, [text.encode()])
        return changed, name
    changed.is_ad_hoc = True
    feed = changed.feeds[name]
    _check_against_feeds(feed.steps[-1], config)
    for step in feed.steps:
        step.location = ""
    if outside:
        feed.files, feed.steps[0].files = (outside,), outside
    return changed, name


def alone_in(config: Config, feed: dict[str, Any]) -> str:
    """The text of the project with this as its only feed, named `load`."""
    return _with_feed(read_text(config.folder, FILE, is_optional=True), "load", feed, is_alone=True)


def _check_against_feeds(load: Step, config: Config) -> None:
    """A table that a feed keeps by key, or by partition, is not written in another way."""
    for step in (step for feed in config.feeds.values() for step in feed.steps):
        options = step.options
        is_kept = isinstance(options, Writes) and options.write_mode not in ("append", "replace")
        if is_kept and step.table and undo_each_other(step, load, config):
            raise ConfigError(
                f"The feed {step.feed} writes {step.table} in another way, which this would undo.",
                hint=f"Put the file where that feed finds it, or give the same mode and keys as"
                f" {step.location}.",
            )


def _download_path(url: str, table: str) -> str:
    name = "" if "${" in url else PurePosixPath(unquote(urlsplit(url).path)).name
    return f"downloads/{table}/{re.sub(r'[^A-Za-z0-9._-]+', '_', name).strip('._') or 'download'}"


def _path_of(
    config: Config, store: Store, source: str, table: str, *, is_saved: bool
) -> tuple[str, Pattern | None]:
    """The source as feeds.yaml would spell it and, if it is outside the project, as it is."""
    full = (config.folder / Path(source).expanduser()).resolve()
    if full.is_dir():
        full /= "*"
    is_inside = full.is_relative_to(config.folder)
    path = (full.relative_to(config.folder) if is_inside else full).as_posix()
    if full.exists():
        path = path.replace("{", "{{").replace("}", "}}")
    pattern = Pattern.parse(path)
    if is_inside and (is_saved or any(matching_files(store, pattern))):
        return path, None
    if is_saved:
        raise ConfigError(
            f"A saved feed reads inside its project, and {source} is outside it.",
            hint=f"Move it into {config.folder}.",
        )
    disk = FolderStore(config.folder)
    if not (found := [blob for blob, _ in matching_files(disk, pattern)]):
        raise ConfigError(f"No file matches {source}.")
    start = pattern.prefix.rfind("/") + 1
    if not config.environment.project:
        return "outside/" + path[start:], pattern
    # A cloud warehouse reads from its bucket.
    folder = f"uploads/{table}/"
    for blob in found:
        with disk.open(blob) as file:
            store.put(folder + blob.path[start:], iter(lambda: file.read(1 << 20), b""))
    return folder + path[start:], None


def _with_feed(text: str, name: str, feed: dict[str, Any], *, is_alone: bool) -> str:
    """The file's text with the feed added, and its comments and indentation kept."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    _, indent, offset = load_yaml_guess_indent(text) if text.strip() else (None, None, None)
    # With no list in block style, the guess is only that of a mapping's.
    indent, offset = (4, 2) if offset is None else (indent, offset)
    yaml.indent(mapping=2, sequence=indent, offset=offset)
    document = yaml.load(text) or {}
    feeds = document["feeds"] = {} if is_alone else document.get("feeds") or {}
    if name in feeds and feeds[name] != feed:
        raise ConfigError(
            f'{FILE} already has a feed "{name}".', hint="Choose another name, or edit that one."
        )
    feeds[name] = feed
    written = io.StringIO()
    yaml.dump(document, written)
    comments = text if not yaml.load(text) and text.lstrip().startswith("#") else ""
    return comments.rstrip() + "\n" * bool(comments) + written.getvalue()
