"""The feeds' triggers as Google Cloud's: Scheduler jobs, bucket notifications and log sinks."""

import re
from itertools import pairwise
from os.path import commonprefix

from msgspec import Struct

from bqfeed.deploy.names import feed_key
from bqfeed.deploy.needs import Dataset, Needs
from bqfeed.digest import fingerprint
from bqfeed.patterns import Pattern, Variable
from bqfeed.ports import PRIVATE

# A bucket may have ten for new objects, and other deployments and tools may need some.
MOST_NOTIFICATIONS = 4
_LONGEST_FILTER = 256


class Schedule(Struct, frozen=True):
    cron: str
    timezone: str
    message: dict[str, str | bool] = {}


class Watch(Struct, frozen=True):
    topic: str
    prefixes: list[str]


class Workflow(Struct, frozen=True):
    feed: str
    has_trigger: bool
    schedule: Schedule | None


class Triggers:
    def __init__(self, needs: Needs) -> None:
        config = needs.config
        self.schedules = {"sweep": Schedule(config.environment.sweep, "UTC", {"sweep": True})}
        self.workflows: dict[str, Workflow] = {}
        for feed_name, feed in sorted(config.feeds.items()):
            schedule = Schedule(feed.schedule, feed.timezone, {"feed": feed_name})
            if feed.options.runner == "workflow":
                self.workflows[feed_key(feed_name)] = Workflow(
                    feed_name, bool(feed.options.trigger), schedule if feed.schedule else None
                )
            elif feed.schedule:
                self.schedules[f"feed-{feed_key(feed_name)}"] = schedule
        self.jobs = {
            feed_key(name): name
            for name, feed in sorted(config.feeds.items())
            if feed.options.runner == "job"
        }
        # A topic for each bucket, since each may be announced by another project's agent.
        self.buckets = {
            bucket: Watch(f"files-{fingerprint(bucket)[:6]}", shared_prefixes(starts))
            for bucket, starts in sorted(needs.watched_files.items())
        }
        logged = {d: t for d, t in sorted(needs.watched_tables.items()) if not needs.is_polled(d)}
        # The filter of each project's sink.
        self.sinks = {
            project: log_filter({d: t for d, t in logged.items() if d.project == project})
            for project in dict.fromkeys(dataset.project for dataset in logged)
        }
        # The filter of each topic's subscription.
        self.topics = {"ticks": ""} | ({"tables": ""} if self.sinks else {})
        for bucket, watch in self.buckets.items():
            own = f"{needs.root}{PRIVATE}/"
            is_exposed = bucket == needs.bucket and own.startswith(tuple(watch.prefixes))
            self.topics[watch.topic] = _without(own) if is_exposed else ""


def _without(prefix: str) -> str:
    """Spares the function the news of its own notes, which it would only ignore."""
    filter = f'NOT hasPrefix(attributes.objectId, "{prefix}")'
    is_plain = re.fullmatch(r"[\w./=-]+", prefix, re.ASCII) and len(filter) <= _LONGEST_FILTER
    return filter if is_plain else ""


def shared_prefixes(starts: set[str]) -> list[str]:
    """A few prefixes that cover all of these and no name twice. The most alike are joined first."""
    prefixes = sorted(s for s in starts if not s.startswith(tuple(starts - {s})))
    if len(prefixes) <= MOST_NOTIFICATIONS:
        return prefixes
    joined = max((commonprefix(pair) for pair in pairwise(prefixes)), key=len)
    return shared_prefixes({*prefixes, joined})


def log_filter(watched: dict[Dataset, list[Pattern]]) -> str:
    """Audit entries that say that one of these tables was created with rows, or written."""
    names = {
        f'protoPayload.resourceName=~"^{_regex(dataset, table)}([$].*)?$"'
        for dataset, tables in watched.items()
        for table in tables
    }
    metadata = "protoPayload.metadata"
    return "\n".join(
        [
            'resource.type="bigquery_dataset"',
            f"({metadata}.tableCreation:* OR {metadata}.tableDataChange:*)",
            f'NOT {metadata}.tableCreation.reason="TABLE_INSERT_REQUEST"',
            "(" + "\n OR ".join(sorted(names)) + ")",
        ]
    )


def _regex(dataset: Dataset, table: Pattern) -> str:
    """It has no backslashes, which the filter's own quoting would read first."""
    regex = f"projects/{dataset.project.replace('.', '[.]')}/datasets/{dataset.name}/tables/"
    for part in table.parts:
        if isinstance(part, str):
            regex += part
        else:
            is_digits = isinstance(part, Variable) and re.fullmatch("(%[YymdjHMS])+", part.format)
            regex += "[0-9]+" if is_digits else "[^/]*"
    return regex
