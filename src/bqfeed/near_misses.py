"""Files in a watched folder that no feed takes, though their names nearly match."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from bqfeed.names import is_passed_over, match_path
from bqfeed.path_check import why_not
from bqfeed.patterns import Pattern, Variable, Wildcard
from bqfeed.report import Problem
from bqfeed.run import Run
from bqfeed.spec.resolved import Feed

_MOST_TOLD = 20
_SEPARATORS = r"[-_. ]*"
# As a browser or a file manager marks a second file of one name.
_COPY_MARK = r"( ?\(\d+\)| ?(- )?copy( \d+)?)?"
_DATA_ENDING = r"(\.(csv|tsv|txt|json|jsonl|ndjson|parquet|avro|xlsx?|gz|zip))+"


def near_misses(run: Run, feed: Feed, unmatched: Iterable[str] | None) -> list[Problem]:
    """`unmatched` is what else starts as the trigger's files do, if those have been listed."""

    def beside(pattern: Pattern) -> Iterable[str]:
        is_listed = str(pattern) in map(str, feed.files) and pattern.prefix == pattern.folder
        if is_listed and unmatched is not None:
            return unmatched
        return (blob.path for blob in run.store.list(pattern.folder, deep=pattern.is_deep))

    fetched = {str(step.path) for step in feed.steps if step.path}
    own = (p for text, p in feed.file_patterns.items() if p.is_matchable and text not in fetched)
    misses = (miss for pattern in own for miss in _misses(run, pattern, beside(pattern)))
    return list(islice(misses, _MOST_TOLD))


def _misses(run: Run, pattern: Pattern, paths: Iterable[str]) -> Iterator[Problem]:
    feeds = run.config.feeds.values()
    known = [
        each.for_matching()
        for feed in feeds
        for each in (*feed.files, *(p for step in feed.steps for p in (step.files, step.path) if p))
    ]
    alike = _alike(pattern)
    for path in paths:
        if match_path(pattern, path) is None and alike.fullmatch(path) and not is_passed_over(path):
            if all(match_path(other, path) is None for other in known):
                message = f"It nearly matches {pattern}, but {why_not(pattern, path)}"
                yield Problem(message, path, "Rename it, or move it away.", path)


def _alike(pattern: Pattern) -> re.Pattern[str]:
    """Allows for letter case, separators, another spelling of a date and another ending."""
    *parts, last = pattern.parts
    stem, dot, ending = last.partition(".") if isinstance(last, str) else (last, "", "")
    regex = ""
    for part in (*parts, stem):
        if isinstance(part, str):
            regex += _SEPARATORS.join(map(re.escape, re.split(r"[-_. ]+", part)))
        elif isinstance(part, Variable) and part.format:
            regex += r"\d[-_./: T\d]{2,20}" if "/" in part.format else r"\d[-_.: T\d]{2,20}"
        else:
            regex += ".*" if isinstance(part, Wildcard) and "**" in part.text else "[^/]*"
    endings = f"({re.escape(dot + ending)}|{_DATA_ENDING})" if dot else ""
    return re.compile(f"{regex}{_COPY_MARK}{endings} *", re.IGNORECASE)
