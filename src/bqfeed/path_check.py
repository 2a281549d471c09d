"""Which steps would take a file of some path, or why none would."""

from msgspec import Struct

from bqfeed.names import match_path
from bqfeed.patterns import Pattern
from bqfeed.spec.resolved import Config


class Taker(Struct):
    feed: str
    pattern: str
    values: dict[str, str]
    tables: list[str]


class PathCheck(Struct):
    path: str
    takers: list[Taker]
    # With no takers: why not, for each pattern, the closest first.
    reasons: list[str]


def check_path(config: Config, path: str) -> PathCheck:
    from difflib import SequenceMatcher

    if (config.folder / path).resolve().is_relative_to(config.folder):
        path = (config.folder / path).resolve().relative_to(config.folder).as_posix()
    takers, misses = [], {}
    for feed in config.feeds.values():
        for text, pattern in feed.file_patterns.items():
            pattern = pattern.for_matching()
            if (values := match_path(pattern, path)) is None:
                reason = f"{feed.name} takes {text}: {why_not(pattern, path)}"
                misses[reason] = SequenceMatcher(None, text, path).ratio()
                continue
            tables = [
                str(step.tables[0].bind(values)) for step in feed.steps if str(step.files) == text
            ]
            takers.append(
                Taker(
                    feed.name,
                    text,
                    {name: str(value) for name, value in values.items()},
                    tables,
                )
            )
    return PathCheck(path, takers, [] if takers else sorted(misses, key=lambda miss: -misses[miss]))


def why_not(pattern: Pattern, path: str) -> str:
    if pattern.match(path) is not None:
        return "its name marks it as hidden or unfinished."
    if not path.startswith(pattern.prefix):
        is_case = path.lower().startswith(pattern.prefix.lower())
        return (
            "the letter case differs."
            if is_case
            else f"the path does not start with {pattern.prefix}."
        )
    if pattern.loosened().match(path) is not None:
        return "the date in its name is not a date in that format."
    if path.count("/") > str(pattern).count("/") and "**" not in str(pattern):
        return "it is in a deeper folder, and only ** crosses folders."
    return "the rest of its name does not match."
