"""How feeds bear on each other: which sets off which, and which share a destination."""

from graphlib import CycleError, TopologicalSorter

from bqfeed.names import split_table
from bqfeed.patterns import Pattern
from bqfeed.spec.decode import Places
from bqfeed.spec.models import Writes
from bqfeed.spec.resolved import Config, Feed, Step


def connect(feeds: list[Feed], config: Config, places: Places) -> list[Feed]:
    """Give each step its key, and order the feeds so that one pass does all the work."""
    _assign_keys(feeds, config)
    _check_sharing(feeds, config, places)
    _check_archives(feeds, places)
    _check_series(feeds, places)
    outputs = {feed.name: _outputs(feed) for feed in feeds}
    causes = {
        later.name: [name for name, made in outputs.items() if _meet(*made, later, config)]
        for later in feeds
    }
    by_name = {feed.name: feed for feed in feeds}
    try:
        return [by_name[name] for name in TopologicalSorter(causes).static_order()]
    except CycleError as error:
        loop = error.args[1]
        message = f"These feeds would set each other off for ever: {' -> '.join(loop)}."
        hint = "Write to a path or table that the trigger does not match."
        places.report(("feeds", loop[0], "trigger"), message, hint)
        return feeds


def sets_off(first: Feed, later: Feed, config: Config) -> bool:
    return _meet(*_outputs(first), later, config)


def _outputs(feed: Feed) -> tuple[list[Pattern], list[Pattern]]:
    """Its paths and its tables."""
    paths = [step.path for step in feed.steps if step.path]
    return paths, [table for step in feed.steps for table in step.tables]


def _meet(paths: list[Pattern], tables: list[Pattern], feed: Feed, config: Config) -> bool:
    return any(path.overlaps(watched) for path in paths for watched in feed.files) or any(
        qualified(table, config).overlaps(qualified(watched, config))
        for table in tables
        for watched in feed.tables
    )


def qualified(table: Pattern, config: Config) -> Pattern:
    start, own = split_table(table, config.dataset)
    return Pattern([f"{start.dataset}.", *own.parts])


def _assign_keys(feeds: list[Feed], config: Config) -> None:
    """Steps with one destination are numbered only if the same event can reach both."""
    earlier: dict[str, list[Feed]] = {}
    for feed in feeds:
        for step in feed.steps:
            key = _destination(step, config)
            rivals = earlier.setdefault(key, [])
            count = sum(_share_events(rival, feed, config) for rival in rivals)
            step.key = f"{key} #{count + 1}" if count else key
            rivals.append(feed)


def _destination(step: Step, config: Config) -> str:
    tables = " ".join(str(qualified(table, config)) for table in step.tables)
    if step.path:
        return f"{step.options.kind} to {step.path}"
    if step.sends:
        return "send"
    if step.files:
        return f"load into {tables}"
    return f"query into {tables}" if step.table else f"script on {tables}"


def _share_events(one: Feed, other: Feed, config: Config) -> bool:
    if not one.is_watching and not other.is_watching:
        return bool(one.schedule) == bool(other.schedule)
    return _meet(list(one.files), list(one.tables), other, config)


def _check_sharing(feeds: list[Feed], config: Config, places: Places) -> None:
    writers: dict[str, list[Step]] = {}
    for feed in feeds:
        for index, step in enumerate(feed.steps):
            if not step.table:
                continue
            table = str(qualified(step.tables[0], config))
            earlier = writers.setdefault(table, [])
            if first := next((one for one in earlier if undo_each_other(one, step, config)), None):
                message = f"{first.location} writes {table} too, and one would undo the other."
                hint = (
                    "Steps may share a table if all append, replace partitions"
                    " or merge on the same keys."
                )
                places.report(("feeds", feed.name, "steps", index, "table"), message, hint)
            earlier.append(step)


def _check_series(feeds: list[Feed], places: Places) -> None:
    """Two fetches would share one cursor."""
    first: dict[str, Step] = {}
    for feed in feeds:
        for index, step in enumerate(feed.steps):
            if (
                step.fetches == "series"
                and (other := first.setdefault(str(step.path), step)) is not step
            ):
                message = f"{other.location} lands {step.path} too."
                places.report(
                    ("feeds", feed.name, "steps", index, "to"), message, "Choose another folder."
                )


def _check_archives(feeds: list[Feed], places: Places) -> None:
    for feed in feeds:
        for index, step in enumerate(feed.steps):
            folder = getattr(step.options, "archive", "").rstrip("/")
            if not (folder and step.files):
                continue
            landing = step.files.folder
            moved = Pattern(
                [
                    f"{folder}/",
                    step.files.prefix[len(landing) :],
                    *step.files.parts[bool(step.files.prefix) :],
                ]
            )
            if moved.overlaps(step.files):
                message = f"The files in {folder}/ would match {step.files} again."
                places.report(
                    ("feeds", feed.name, "steps", index, "archive"),
                    message,
                    "Choose another folder.",
                )


def undo_each_other(one: Step, other: Step, config: Config) -> bool:
    """For two steps that write tables."""
    ours, theirs = one.options, other.options
    assert isinstance(ours, Writes) and isinstance(theirs, Writes)
    is_shared = len({str(qualified(step.tables[0], config)) for step in (one, other)}) == 1
    is_exclusive = ours.write_mode in ("replace", "external")
    return is_shared and (is_exclusive or _terms(one, ours) != _terms(other, theirs))


def _terms(step: Step, options: Writes) -> object:
    keys = sorted(map(str.lower, options.primary_key)), list(map(str.lower, options.sequence_by))
    partitions = step.partitioning if options.mode == "replace_partitions" else None
    return options.write_mode, keys, options.ignore_null_updates, partitions
