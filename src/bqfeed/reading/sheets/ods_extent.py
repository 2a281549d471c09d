"""How many cells an ods file stands for. A few bytes can repeat one a hundred million times."""

import re
import zipfile

_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)( [^>]*)?>")
_REPEATS = re.compile(rb'-repeated="(\d{1,12})"')


def cells_in(archive: zipfile.ZipFile) -> int:
    """From each sheet's first cell to its last value."""
    done = rows = columns = row = column = 0
    rest = b""
    with archive.open("content.xml") as stream:
        while more := stream.read(1 << 20):
            text, _, rest = (rest + more).rpartition(b">")
            for name, attributes in _TAG.findall(text + b">"):
                times = int(found[1]) if (found := _REPEATS.search(attributes)) else 1
                if name == b"table":
                    done, rows, columns, row = done + rows * columns, 0, 0, 0
                elif name == b"table-row":
                    row, column = row + times, 0
                else:
                    column += times
                    if b"value-type" in attributes:
                        rows, columns = row, max(columns, column)
    return done + rows * columns
