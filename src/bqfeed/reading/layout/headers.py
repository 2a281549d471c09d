"""Finds a table's header among its first rows, and joins one that has several."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from bqfeed.errors import DataError
from bqfeed.headers import key_of
from bqfeed.reading.layout.cells import Complain, Row, is_year, kind, typed_columns
from bqfeed.reading.layout.shapes import Shape, block_at, names_columns, total_label_of
from bqfeed.remedies import adding
from bqfeed.spec.models import Load

_MOST_HEADER_ROWS = 4
_UNIT = re.compile(r"[$€£¥%‰°]\w?|\(.{1,16}\)|\[.{1,16}\]")


class Table(Struct):
    shape: Shape
    # Of the rows that it was found in: where its header starts, and where its data do.
    top: int
    start: int
    # The line of its header, and the last one above its data.
    line: int
    last_line_above: int
    title: str = ""
    # Whether its header is the one that was expected.
    is_known: bool = False
    # Why it cannot be read without an answer.
    doubt: DataError | None = None


def find_table(rows: list[Row], options: Load, known: set[str], complain: Complain) -> Table:
    """The first one. `known` holds the keys of the columns that are expected."""
    if options.header is False:
        shape = Shape([""] * len(rows[0].cells), block_at(rows, 0))
        return Table(shape, 0, 0, rows[0].line, rows[0].line - 1)
    expected = _expected_at(rows, known)
    at = 0 if options.skip_rows is not None else _position(rows) if expected is None else expected
    top, start = _extent(rows, at, options)
    if options.header_rows is None and _matches(_joined(rows[top:start]), known) < _matches(
        rows[at].cells, known
    ):
        top, start = at, at + 1
    headers, doubt = _joined(rows[top:start]), rows[at].fault
    while start < len(rows) and rows[start].is_rule and len(headers) > 1:
        start += 1
    if options.header is None and not _matches(headers, known):
        if start == top + 1 and _is_data(rows[at], block_at(rows, start)):
            ways = (
                adding("If the file has no header", header=False),
                adding("If this is its header", header=True),
            )
            doubt = complain("The header looks like a row of data.", ways, rows[at].line)
    if options.skip_after_header is None and options.header_rows is None and not doubt:
        doubt = _more_header(rows[start:], start - top, complain)
    start = min(start + (options.skip_after_header or 0), len(rows))
    body = block_at(rows, start)
    # A delimiter at the end of each line makes no column, and nor does a total's label.
    own = (row for row in block_at(rows, start, len(rows)) if not total_label_of(row)[1])
    named = {at for at, name in enumerate(headers) if name}
    used = named.union(*(row.filled for row in own)) if not headers[-1] else named
    last = rows[start - 1]
    return Table(
        Shape(headers[: max(used) + 1], body),
        top,
        start,
        rows[top].line,
        last.line + len(re.findall(r"\r\n|\r|\n", last.raw.rstrip("\r\n"))),
        title=_title(rows[top - 1]) if top else "",
        is_known=expected is not None,
        doubt=doubt,
    )


def _title(row: Row) -> str:
    return row.cells[min(row.filled)].strip("#*: ") if len(row.filled) == 1 else ""


def _matches(cells: list[str], known: set[str]) -> int:
    return len(known.intersection(key_of(cell) for cell in cells if 0 < len(cell) < 400))


def _expected_at(rows: list[Row], known: set[str]) -> int | None:
    most, best = 0, None
    for at, row in enumerate(rows if known else ()):
        if (count := _matches(row.cells, known)) > most:
            most, best = count, at
        if most * 4 > len(known) * 3:
            break
    is_enough = (
        best is not None and most >= min(2, len(known)) and most * 2 > len(rows[best].filled)
    )
    return best if is_enough else None


def _position(rows: list[Row]) -> int:
    evident = next(
        (at for at, row in enumerate(rows) if names_columns(row, block_at(rows, at + 1))), None
    )
    if evident is None:
        body = rows[len(rows) // 2 :]
        length = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    else:
        body, length = block_at(rows, evident + 1), len(rows[evident].cells)
    used = set[int]().union(*(row.filled for row in body if not any(row.cells[length:])))
    for at in _candidates(rows, used, length, evident):
        if at == 0:
            return 0
        below = block_at(rows, at + 1)
        typed = typed_columns(below)
        if at == evident or (typed and all(kind(rows[at].cell(i)) == "text" for i in typed)):
            return at
        titles = all(_is_title(row, len(used), rows[at].is_set_apart) for row in rows[:at])
        if titles and not _is_data(rows[at], below):
            return at
    # With nothing like a header, the first row is taken, and then fails loudly.
    is_titled = evident and all(len(row.filled) * 2 <= len(used) for row in rows[:evident])
    return evident if evident and is_titled else 0


def _candidates(rows: list[Row], used: set[int], length: int, evident: int | None) -> Iterator[int]:
    """Rows that name every column in use and have nothing like data above them, best first."""

    def is_whole(row: Row) -> bool:
        filled = row.filled
        # The column of row names that R and pandas write has no header.
        return used - {0} <= filled and max(filled) < length and len(filled) >= min(2, len(used))

    whole = [at for at, row in enumerate(rows) if is_whole(row)]
    if evident in whole[1:] and evident and rows[evident].is_set_apart and len(used) <= 2:
        # "Exported,2025-01-31" is as wide as the table, so only a blank line sets it apart.
        below = block_at(rows, evident + 1)
        if evident < 20 and not all(
            _is_data(row, below) for row in rows[whole[1] : evident] or rows[:1]
        ):
            yield evident
    if whole:
        # Under a header with a gap, the first rows may have gaps too.
        below = block_at(rows, whole[0] + 1)
        has_header = len(rows[0].filled) * 2 > len(used) and len(rows[0].cells) == length
        if not (has_header and any(_is_data(row, below) for row in rows[1 : whole[0]])):
            yield whole[0]


def _is_title(row: Row, columns: int, is_set_apart: bool) -> bool:
    filled = [cell for cell in row.cells if cell]
    if filled[0].startswith(("#", "sep=", "```")) or row.is_rule:
        return True
    if is_set_apart:
        return len(filled) * 2 <= columns or len(row.cells) < columns
    return len(filled) == 1 and " " in filled[0] and (len(row.cells) == 1 or columns > 2)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has numbers and dates just where the rows below it do."""
    own = {
        at: each
        for at, cell in enumerate(row.cells)
        if (each := kind(cell)) in ("number", "moment")
    }
    labels = [row.cells[at] for at in own]
    # Programs number the columns that have no names.
    numberings = [[str(n + first) for n in range(len(row.cells))] for first in (0, 1)]
    is_numbered = labels in numberings[: 1 + (len(labels) > 3)] and len(labels) > 1
    if not own or is_numbered or all(map(is_year, labels)):
        return False
    return own == {at: each for at, each in typed_columns(below).items() if kind(row.cell(at))}


def _extent(rows: list[Row], at: int, options: Load) -> tuple[int, int]:
    """The header's first row, and the row after its last."""
    top, end = at, at + 1
    while top and end - top < _MOST_HEADER_ROWS and _groups_columns(rows[top - 1], rows[top:end]):
        top -= 1
    if options.header_rows:
        return top, min(top + options.header_rows, len(rows))
    while (
        options.skip_after_header is None and end - top < _MOST_HEADER_ROWS and end + 1 < len(rows)
    ):
        if not _goes_on_naming(rows[top:end], rows[end], block_at(rows, end + 1)):
            break
        end += 1
    return top, end


def _distinct(header: Sequence[Row]) -> int:
    return len({name.lower() for name in _joined(header) if name})


def _groups_columns(row: Row, header: Sequence[Row]) -> bool:
    """Whether a row above the header belongs to it, and is no title."""
    width = max(max(each.filled) for each in header) + 1
    is_setting = row.cells[min(row.filled)].endswith(":") or row.cells[0].startswith("#")
    if header[0].is_set_apart or is_setting or not 0 < max(row.filled) < width:
        return False
    if any(kind(cell) == "number" and not is_year(cell) for cell in row.cells):
        return False
    spans = [(first, last) for first, last in row.merged if first < last]
    has_groups = len(spans) > 1 or any(
        first > 0 and last - first < width - 1 for first, last in spans
    )
    return has_groups or _distinct([row, *header]) > _distinct(header)


def _goes_on_naming(header: Sequence[Row], row: Row, below: Sequence[Row]) -> bool:
    """Whether a row under the header belongs to it, and is no data."""
    names, typed = _joined(header), typed_columns(below)
    if row.is_set_apart or row.is_rule or max(row.filled) >= len(names):
        return False
    cells = [cell for at in typed if (cell := row.cell(at))]
    has_values = any(kind(row.cell(at)) == each for at, each in typed.items())
    lacks_label = not row.cells[0] and all(each.cells[0] for each in below[:5])
    if has_values and not (lacks_label and all(map(is_year, cells))):
        return False
    is_needed = _distinct([*header, row]) > _distinct(header)
    if not cells:
        is_under_merged = any(first < last for first, last in header[-1].merged)
        # pandas writes the name of its index on a line of its own.
        return is_needed and (is_under_merged or bool(typed and row.filled == {0} and not names[0]))
    are_units = all(map(_UNIT.fullmatch, cells)) or (lacks_label and max(map(len, cells)) <= 24)
    has_words = any(kind(cell) or _UNIT.fullmatch(cell) for cell in cells)
    has_strays = any(kind(each.cell(at)) == "text" for each in below[2:] for at in typed)
    return has_words and (is_needed or (are_units and not has_strays))


def _joined(header: Sequence[Row]) -> list[str]:
    """A name in an upper row also stands over the empty cells on its right."""
    if len(header) == 1:
        return header[0].cells
    width = max(len(row.cells) for row in header)
    parts: list[list[str]] = [[] for _ in range(width)]
    edges: set[int] = set()
    for depth, row in enumerate(header):
        lower = set[int]().union(*(each.filled for each in header[depth + 1 :]))
        spanned = {at for first, last in row.merged for at in range(first + 1, last + 1)}
        name = ""
        for at in range(width):
            goes_on = at in spanned if row.merged else at in lower and at not in edges
            name = row.cell(at) or (name if goes_on else "")
            if name and name not in parts[at]:
                parts[at].append(name)
        edges |= row.filled
    return [" ".join(each) for each in parts]


def _more_header(rows: list[Row], found: int, complain: Complain) -> DataError | None:
    """Rows of words under the header, where all the others have numbers and dates."""
    block = block_at(rows, 0)
    for count in range(1, min(_MOST_HEADER_ROWS, len(block))):
        typed = typed_columns(block[count:])
        kinds = [[kind(row.cell(at)) for at in typed] for row in block]
        if any("text" in each for each in kinds[count:]) or not any(kinds[count]):
            continue
        if not typed or any({"number", "moment"} & set(each) for each in kinds[:count]):
            return None
        # One word in one column of numbers is more likely a code, unless the row is otherwise bare.
        words = kinds[0].count("text")
        is_bare = 1 < len(block[0].filled) < len(block[count].filled) and len(block) > 2
        if words > 1 or (words and is_bare):
            them = "it" if count == 1 else "them"
            ways = (
                adding(f"To leave {them} out", skip_after_header=count),
                adding(f"To join {them} into the names", header_rows=found + count),
                adding("If all are data", skip_after_header=0),
            )
            subject = "This row looks" if count == 1 else f"These {count} rows look"
            return complain(f"{subject} like units or more of the header.", ways, rows[0].line)
        return None
    return None
