"""Tries a project's connections, for `check` and `doctor`."""

import datetime as dt
from collections.abc import Iterator
from typing import NamedTuple

from bqfeed.connections.kind import Ask
from bqfeed.errors import Error, reporting_system_errors
from bqfeed.patterns import Value
from bqfeed.spec.links import connect
from bqfeed.spec.models import Fetch
from bqfeed.spec.resolved import SLOT_VARIABLES, Config, Feed, Link, Step
from bqfeed.spec.secrets import Secrets, link_secrets, secret_names

_SECONDS = 10


class Reach(NamedTuple):
    connection: str
    # The step that it was tried for, if any.
    location: str
    error: Error | None
    # Not without its secrets, which a computer that only deploys need not have.
    is_tried: bool = True


def made_up(feed: Feed, now: dt.datetime) -> dict[str, Value]:
    """Values of the right types for a feed's variables."""
    if not feed.is_watching:
        return dict(zip(SLOT_VARIABLES, (now.date(), now), strict=True))
    values: dict[str, Value] = {}
    for variable in feed.matched:
        moment = now.replace(tzinfo=None) if "%H" in variable.format else now.date()
        values[variable.name] = moment if variable.format else "0"
    return values


def try_connections(config: Config) -> Iterator[Reach]:
    """Each for every fetch from it, or else once."""
    steps = [step for step in config.steps if step.fetches]
    for link in config.links.values():
        own: list[Step | None] = [step for step in steps if step.link == link]
        for step in own or [None]:
            reach = _try(config, link, step)
            yield reach
            if not reach.is_tried:
                break


def _try(config: Config, link: Link, step: Step | None) -> Reach:
    location = step.location if step else ""
    try:
        for name in secret_names(step) if step else link_secrets(link):
            Secrets(config.folder).get(name)
    except Error as error:
        return Reach(link.name, location, error, is_tried=False)
    try:
        with connect(link, config, _SECONDS) as connection, reporting_system_errors():
            connection.check(_ask(config, step) if step else None)
    except Error as error:
        return Reach(link.name, location, error)
    return Reach(link.name, location, None)


def _ask(config: Config, step: Step) -> Ask:
    assert isinstance(step.options, Fetch) and step.remote
    values = {**config.vars, **made_up(config.feeds[step.feed], dt.datetime.now(dt.UTC))}
    values |= {"cursor": step.options.start} if step.options.start else {}
    return Ask(options=step.options, path=step.remote, values=values)
