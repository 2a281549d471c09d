"""`bqfeed load`: one source and one table, made into a feed and perhaps saved as one."""

from pathlib import Path
from typing import Any, NamedTuple

from bqfeed.errors import ConfigError, InvalidProject
from bqfeed.local.store import FolderStore
from bqfeed.names import matching_files
from bqfeed.patterns import Pattern
from bqfeed.ports import Store
from bqfeed.quick_load.outside import Source, is_address
from bqfeed.spec import FILE, read_config
from bqfeed.spec.editing import Text, add_entry
from bqfeed.spec.graph import undo_each_other
from bqfeed.spec.models import Writes
from bqfeed.spec.resolve import read_text
from bqfeed.spec.resolved import Config, Step


class Prepared(NamedTuple):
    """The project with a feed for the load, that feed's name, and the text of feeds.yaml."""

    config: Config
    feed: str
    text: str


def prepare(
    config: Config,
    store: Store,
    source: str,
    table: str,
    options: dict[str, Any],
    save: str,
    trigger: dict[str, str],
) -> Prepared:
    """`trigger` is a schedule, or empty."""
    if trigger and not save:
        raise ConfigError("A schedule belongs to a saved feed.", hint="Add --save NAME.")
    name, options, outside, connection = save or "load", dict(options), None, {}
    if is_address(source):
        found = Source(source, table, options)
        if found.spelled_secrets() and save:
            raise ConfigError(
                "The address or a key seems to hold a secret, which feeds.yaml must not.",
                hint="Put it in the project's .env as NAME=..., and write ${NAME} in its place.",
            )
        if found.is_whole and (save or found.is_database):
            options.setdefault("mode", "replace")
        connection, path = found.connection, found.fetch.get("path", "")
        fetch = ({"connection": _connection_name(name)} if connection else {}) | found.fetch
        steps = [{"fetch": fetch}]
    else:
        path, outside = _path_of(config, store, source, table, is_saved=bool(save))
        options = ({"from": path} if trigger else {}) | options
        trigger, steps = trigger or {"file": path}, []
    if options.get("mode") == "replace" and "*" in path:
        options.setdefault("files", "all")
    steps.append({"load": {"table": table, **options}})
    feed = {"trigger": trigger, "steps": steps} if trigger else {"steps": steps}
    text = _with_feed(config, name, feed, connection, is_alone=not save)
    try:
        changed = read_config(config.folder, config.env, text)
    except InvalidProject as error:
        raise ConfigError(
            "\n".join(f"{p.message} {p.hint}".strip() for p in error.problems)
        ) from None
    own = changed.feeds[name]
    for step in own.steps:
        step.location = ""
    if not save:
        changed.is_ad_hoc = True
        _check_against_feeds(own.steps[-1], config)
    if outside:
        own.files, own.steps[0].files = (outside,), outside
    return Prepared(changed, name, text)


def alone_in(config: Config, feed: dict[str, Any]) -> str:
    """The text of the project with this as its only feed, named `load`."""
    return _with_feed(config, "load", feed, {}, is_alone=True)


def _connection_name(feed: str) -> str:
    return f"{feed}_source"


def _with_feed(
    config: Config, name: str, feed: dict[str, Any], connection: dict[str, Any], *, is_alone: bool
) -> str:
    text = Text(read_text(config.folder, FILE, is_optional=True))
    with text.editing() as document:
        if is_alone:
            document["feeds"] = {}
        for kind, key, value in (
            ("connection", _connection_name(name), connection),
            ("feed", name, feed),
        ):
            if value and not add_entry(document, f"{kind}s", key, value):
                hint = "Choose another name, or edit that one."
                raise ConfigError(f'{FILE} already has a {kind} "{key}".', hint=hint)
    return text.text


def _check_against_feeds(load: Step, config: Config) -> None:
    """A table that a feed keeps by key, or by partition, is not written in another way."""
    for step in config.steps:
        options = step.options
        is_kept = isinstance(options, Writes) and options.write_mode not in ("append", "replace")
        if is_kept and step.table and undo_each_other(step, load, config):
            raise ConfigError(
                f"The feed {step.feed} writes {step.table} in another way, which this would undo.",
                hint=f"Put the file where that feed finds it, or give the same mode and keys as"
                f" {step.location}.",
            )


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
    start = len(pattern.folder)
    if not config.environment.project:
        return "outside/" + path[start:], pattern
    # A cloud warehouse reads from its bucket.
    folder = f"uploads/{table}/"
    for blob in found:
        with disk.open(blob) as file:
            store.put(folder + blob.path[start:], iter(lambda: file.read(1 << 20), b""))
    return folder + path[start:], None
