"""A preview, for a person at a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from bqfeed.cli.rows import width_of as width
from bqfeed.preview.profiles import Profile
from bqfeed.preview.steps import Preview
from bqfeed.result import text_of

_BLOCKS = "▁▂▃▄▅▆▇█"
_WIDEST_CELL = 40
_WIDEST_SUMMARY = 90
_COMMONEST_SHOWN = 3


def lines_of(preview: Preview) -> Iterator[str]:
    values = "".join(f"  {name}={value}" for name, value in preview.values.items())
    yield f"{preview.feed}: {preview.step}{values}"
    for stage in preview.transforms:
        mark = ">" if stage.number == preview.after else " "
        yield f"{mark} {stage.number:>2}  {stage.kind:<11}  {_cut(stage.summary, _WIDEST_SUMMARY)}"
    yield from [preview.note] if preview.note else []
    yield from ("", preview.sql.strip(), "")
    rows = [list(map(_cell, row)) for row in preview.rows]
    yield from _table([column.name for column in preview.columns], rows)
    shown = f"{len(rows):,} of " if len(rows) < preview.row_count else ""
    yield f"({shown}{preview.row_count:,} row{'s' * (preview.row_count != 1)})"
    yield ""
    header = ["column", "type", "nulls", "distinct", "min", "max", "histogram"]
    yield from _table(header, list(map(_profile_row, preview.columns)))


def _profile_row(column: Profile) -> list[str]:
    is_array = column.type.startswith("ARRAY")
    ends = [
        "" if end is None else f"length {end}" if is_array else _cut(end, 26)
        for end in (column.min, column.max)
    ]
    most = max((bar.count for bar in column.histogram), default=0)
    histogram = "".join(
        _BLOCKS[(bar.count * len(_BLOCKS) - 1) // most] if bar.count else "·"
        for bar in column.histogram
    )
    if not column.is_binned:
        histogram += "  " + ", ".join(
            f"{'length ' * is_array}{_cut(bar.label, 20)} ({bar.count:,})"
            for bar in column.histogram[:_COMMONEST_SHOWN]
        )
    counts = f"{column.nulls:,}", f"{column.distinct:,}"
    return [column.name, _cut(column.type, _WIDEST_CELL), *counts, *ends, histogram]


def _cell(value: Any) -> str:
    return "NULL" if value is None else _cut(text_of(value), _WIDEST_CELL)


def _cut(text: str, most: int) -> str:
    line = text.replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(width, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * each for each in widths], *rows):
        cells = zip(row, widths, strict=True)
        yield "  ".join(text + " " * (most - width(text)) for text, most in cells).rstrip()
