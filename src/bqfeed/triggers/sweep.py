"""Looks everywhere for a feed's work, at little cost for each file that is done with."""

from itertools import chain, islice

from bqfeed.ledger import Scope
from bqfeed.names import fill_table, match_path
from bqfeed.run import Run
from bqfeed.spec.models import Load
from bqfeed.spec.resolved import Feed, Step
from bqfeed.triggers.cause import Cause, Wave
from bqfeed.triggers.watching import watched

# With fewer files, reading all their records is cheaper than a second query.
MANY_FILES = 2000


def swept(run: Run, feed: Feed) -> Wave:
    """What the trigger matches, less files that are known to have come through every step."""
    if feed.name in run.forced or not _takes_files_singly(feed):
        return watched(run, feed, None)
    (pattern,) = feed.files
    listing = run.store.list(pattern.prefix, deep=pattern.is_deep)
    blobs, narrowed = list(islice(listing, MANY_FILES)), None
    if len(blobs) == MANY_FILES:
        targets = [_target(run, step) for step in feed.steps]
        versions = run.ledger.versions_through(targets, pattern.prefix)
        blobs = [b for b in chain(blobs, listing) if versions.get(b.path) != b.version]
        if any(versions.values()):
            unfinished = (path for path, version in versions.items() if not version)
            narrowed = Scope.of(*unfinished, *(blob.path for blob in blobs))
    matches = ((blob, match_path(pattern, blob.path)) for blob in blobs)
    causes = [Cause(b.path, "file", values, blob=b) for b, values in matches if values is not None]
    return Wave(causes, pattern.prefix, narrowed)


def _takes_files_singly(feed: Feed) -> bool:
    """Whether each file's work depends on its own records alone, and on tables of fixed names."""
    if feed.tables or len(feed.files) > 1 or feed.files[0].is_literal:
        return False
    return all(
        (not getattr(step.options, "table", "") or step.tables[0].is_literal)
        and (
            not isinstance(step.options, Load)
            or (step.takes_trigger and step.options.write_mode in ("append", "merge", "history"))
        )
        for step in feed.steps
    )


def _target(run: Run, step: Step) -> tuple[str, str]:
    """What the step's records are kept under, and the identity that they must have to count."""
    if not getattr(step.options, "table", ""):
        return step.key, ""
    name = run.warehouse.locate(fill_table(step.tables[0], {}, run.config.dataset))
    table = run.warehouse.table(name)
    identity = table.identity if table else ""
    return (str(name) if isinstance(step.options, Load) else step.key), identity
