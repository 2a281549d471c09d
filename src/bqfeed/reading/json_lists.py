"""JSON whose rows are lists, under a list of names."""

import json
from collections.abc import Iterator
from contextlib import closing

from bqfeed.reading.contents import Contents
from bqfeed.reading.grid_source import GridSource
from bqfeed.reading.json_records import split_document
from bqfeed.reading.layout.cells import Row
from bqfeed.schema import Field
from bqfeed.spec.models import Load

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def has_lists(contents: Contents, options: Load) -> bool:
    if not options.records:
        start = "".join(contents.head[:200].decode(contents.encoding, "ignore").split())
        return start.startswith("[[") and not start.startswith("[[{")
    with closing(split_document(contents, options.records)) as records:
        return next(records, (0, ""))[1].startswith("[")


class ListsSource(GridSource):
    unit = "row"

    def __init__(self, contents: Contents, options: Load, known: tuple[Field, ...]) -> None:
        super().__init__(contents, options)
        self.settle(known)

    def rows(self) -> Iterator[Row]:
        width = 0
        for number, (_, text) in enumerate(split_document(self.contents, self.options.records), 1):
            values = _DECODER.decode(text)
            if not isinstance(values, list) or any(isinstance(v, list | dict) for v in values):
                raise self.error("This row is not a list of single values.", "", number)
            cells = [
                v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in values
            ]
            # Google Sheets leaves off the empty cells at a row's end.
            width = max(width, len(cells))
            yield Row(number, cells + [""] * (width - len(cells)), text)
