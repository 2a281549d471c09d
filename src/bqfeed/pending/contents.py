"""The records by which a loaded file is found from its content, whatever it is called by now."""

from collections.abc import Iterable, Iterator
from itertools import islice

from bqfeed.digest import fingerprint
from bqfeed.ledger.records import Content, Record
from bqfeed.ledger.scope import Scope
from bqfeed.patterns import Pattern, Values
from bqfeed.ports import Blob
from bqfeed.ranks import rank
from bqfeed.reading.lake_folders import partition_values
from bqfeed.spec.resolved import Step

_MOST_AHEAD = 200


def variables_of(pattern: Pattern, values: Values, path: str = "") -> str:
    """As text that is the same for the same values, under any names. Folders like a=1 count."""
    own = {v.name: values[v.name] for v in pattern.variables if v.name in values}
    folders = sorted(
        f"{key}={value}" for key, value in partition_values(path).items() if key not in own
    )
    return "/".join([rank(own), *folders] if own else folders)


def content_items(blob: Blob, digest: str, variables: str) -> list[str]:
    """For the latest file with these bytes and variables, and for the latest with any."""
    keys = dict.fromkeys((variables, ""))
    return [f"content:{fingerprint(digest, blob.checksum, key)}" for key in keys]


def content_records(
    target: str, path: str, blob: Blob, digest: str, variables: str
) -> Iterator[Record[Content]]:
    facts = Content(path=path, variables=variables, node=blob.node)
    return (Record(target, item, facts) for item in content_items(blob, digest, variables))


def contents_scope(step: Step, files: Iterable[tuple[Blob, Values]]) -> Scope:
    """What can be asked for with the files' own records, to save a query later."""
    known = list(islice(files, _MOST_AHEAD + 1))
    return Scope(
        item
        for blob, values in (known if len(known) <= _MOST_AHEAD else ())
        if blob.digest and step.files
        for item in content_items(blob, blob.digest, variables_of(step.files, values, blob.path))
    )
