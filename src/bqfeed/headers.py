"""Names in a file, as names of columns."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

# BigQuery's limit.
NAME_CHARACTERS = 300

# BigQuery takes no column whose name starts so.
RESERVED = re.compile("_(TABLE_|FILE_|PARTITION|ROW_TIMESTAMP|_ROOT__|COLIDENTIFIER)", re.I)
# These mean something to BigQuery's change capture, or to bqfeed.
_TAKEN = re.compile("_(CHANGE_(SEQUENCE_NUMBER|TYPE|TIMESTAMP)|bqfeed_|source_(file|run)$)", re.I)
_NUMBERING = re.compile(
    r"(^|_)(version|versión|versione|versie|ver|release|build|firmware|revision|sdk|chapter|clause|wbs)"
    r"(_(name|number|no|code))?$"
)


def clean(header: str) -> str:
    """Letters, their marks and digits stay. Each run of other characters becomes `_`."""
    text = unicodedata.normalize("NFC", header.strip())
    if not text.isascii():
        text = "".join(c if unicodedata.category(c)[0] in "LMN" or c == "_" else " " for c in text)
    # A run that is all underscores stays whole, as in Account__c.
    return re.sub(r"[\0-/:-@\[-`{-\x7f]+", lambda run: "_" if run[0].strip("_") else run[0], text)


@lru_cache(maxsize=1 << 15)
def key_of(name: str) -> str:
    """What two names have in common when they are one column."""
    return clean(name).lower()


def is_label_name(name: str) -> bool:
    """Whether it names a numbering, such as versions, in which 1.10 is not 1.1."""
    last = re.sub("(?<=[a-z])(?=[A-Z])", "_", clean(name)).lower().strip("_")
    return bool(_NUMBERING.search(last))


def column_names(headers: Iterable[str], rename: Mapping[str, str] | None = None) -> list[str]:
    """A distinct name for each header, in order."""
    renamed = {key_of(old): new for old, new in (rename or {}).items()}
    wanted = []
    for number, header in enumerate(headers, 1):
        name = clean(header) or f"column_{number}"
        name = clean(renamed.get(name.lower(), name))
        is_barred = RESERVED.match(name) or _TAKEN.match(name)
        wanted.append((f"column{name}" if is_barred else name)[: NAME_CHARACTERS - 6])
    spoken_for = {name.lower() for name in wanted}
    uses: dict[str, int] = {}
    names = []
    for name in wanted:
        key = name.lower()
        uses[key] = uses.get(key, 0) + 1
        while uses[key] > 1 and f"{key}_{uses[key]}" in spoken_for:
            uses[key] += 1
        names.append(name if uses[key] == 1 else f"{name}_{uses[key]}")
    return names
