"""Which of a zip's files is the data."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from bqfeed.errors import DataError
from bqfeed.remedies import Hint, adding

_DATA_NAME = re.compile(r"\.(csv|tsv|json|jsonl|ndjson|parquet|avro|xls[xmb]?|ods)$", re.IGNORECASE)
_MOST_OFFERED = 10


def choose_member(
    entries: Sequence[str], wanted: str, complain: Callable[[str, Hint], DataError]
) -> str:
    """Nothing, if the zip is itself a workbook. `wanted` is a name, in which * is any text."""
    names = [name for name in entries if not re.search(r"(^|/)(\.|__MACOSX)|/$", name)]
    if "[Content_Types].xml" in names or {"mimetype", "content.xml"} <= {*names}:
        return ""
    data = [name for name in names if _DATA_NAME.search(name)] or names
    chosen = _matching(names, wanted) if wanted else data
    if len(chosen) == 1:
        return chosen[0]
    if not names:
        raise complain("The zip is empty.", "Have it delivered again.")
    offered = (chosen or data)[:_MOST_OFFERED]
    problem = f"holds {len(chosen)} data files" if chosen else f'has no "{wanted}", but'
    ways = [adding(f"To read {name}", member=_lasting(name, names)) for name in offered]
    raise complain(f"The zip {problem}: {', '.join(offered)}.", ["`member` chooses one.", *ways])


def _matching(names: Sequence[str], wanted: str) -> list[str]:
    pattern = wanted.casefold().replace("[", "[[]")
    whole = [name for name in names if fnmatchcase(name.casefold(), pattern)]
    return whole or [n for n in names if fnmatchcase(n.casefold().rpartition("/")[2], pattern)]


def _lasting(name: str, names: Sequence[str]) -> str:
    """Dates and serial numbers will differ in the next delivery."""
    pattern = re.sub(r"\d[\d_-]{2,}\d", "*", name)
    return pattern if len(_matching(names, pattern)) == 1 else name
