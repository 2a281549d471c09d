"""A glance at an xlsx file's XML, for what the quick library neither tells nor survives."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from bqfeed.reading.sheets.book import Merge, is_named

# The quick library holds a whole sheet, at about 100 bytes for each cell, empty ones included.
_MOST_CELLS, _MOST_BYTES = 800_000, 48 << 20
_CELL = re.compile(rb'<c r="([A-Z]{1,3})\d+"(?: s="(\d+)")?(?! s=)(?: t="\w+")?/?[> ]')
_ROW = re.compile(rb'<c r="[A-Z]+(\d+)"')
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_NO_RESULT = re.compile(
    rb"</(?:\w+:)?f>\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)
_OTHER_THAN_ZERO = re.compile(rb"</(?:\w+:)?f>\s*<(?:\w+:)?v>(?!0?<)")
# Excel's own formats, by number, that show a date, and the one of them with a time too.
_DATES, _DATE_AND_TIME = {str(n) for n in (*range(14, 18), 22)}, "22"


def shows_time(format: str) -> bool:
    return bool(re.search("[hs]", _bare(format), re.I))


def _bare(format: str) -> str:
    return re.sub(r'\[.*?\]|".*?"|\\.', "", format)


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])) - 1


class Sheet:
    def __init__(self) -> None:
        self.merges: list[Merge] = []
        # The columns with cells that show a time of day, even at midnight.
        self.timed: set[int] = set()
        # Whether some formula has no result, and whether all have a 0 that stands for none.
        self.lacks_results = self.has_false_zeros = False
        self.is_ordinary = True


class Markup:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        book = self._parsed("xl/workbook.xml")
        targets = {
            link.get("Id"): posixpath.join("/xl", link.get("Target", "")).lstrip("/")
            for link in self._parsed("xl/_rels/workbook.xml.rels")
        }
        self._paths = {
            sheet.get("name", ""): targets[id]
            for sheet in book.iterfind("{*}sheets/{*}sheet")
            for name, id in sheet.items()
            if name.endswith("}id")
        }
        # Programs that cannot calculate leave that to the next one that opens the file.
        self._is_uncalculated = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        self._read_styles()

    def _parsed(self, name: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(name))

    def _read_styles(self) -> None:
        has_styles = "xl/styles.xml" in self._archive.namelist()
        styles = self._parsed("xl/styles.xml") if has_styles else ElementTree.Element("none")
        codes = {
            f.get("numFmtId"): f.get("formatCode", "") for f in styles.iterfind(".//{*}numFmt")
        }
        self._padded, self._dated, self._timed = set[bytes](), set[bytes](), set[bytes]()
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            id, name = style.get("numFmtId"), str(number).encode()
            code = codes.get(id, "")
            if re.fullmatch("00+", code):
                self._padded.add(name)
            if id in _DATES or re.search("[dy]", _bare(code), re.I):
                self._dated.add(name)
                if id == _DATE_AND_TIME or shows_time(code):
                    self._timed.add(name)

    def sheets(self, wanted: str) -> dict[str, Sheet]:
        """By title: the one that is wanted, or else all."""
        paths = self._paths.items()
        return {
            title: self._sheet(path) for title, path in paths if is_named(title, wanted or title)
        }

    def _sheet(self, path: str) -> Sheet:
        sheet = Sheet()
        kinds: set[tuple[bytes, bytes]] = set()
        rows, has_formulas, has_results = 0, False, False
        texts = sum(e.file_size for e in self._archive.infolist() if "sharedStrings" in e.filename)
        sheet.is_ordinary = self._archive.getinfo(path).file_size + texts <= _MOST_BYTES
        far_dates = re.compile(
            rb's="(?:%b)"[^>]*><v>(?:-|\d{7})' % b"|".join(self._dated or [b"x"])
        )
        for chunk in self._chunks(path):
            sheet.merges += (
                Merge(int(top) - 1, _column(left), int(bottom) - 1, _column(right))
                for left, top, right, bottom in (
                    _MERGE.findall(chunk) if b"mergeCell " in chunk else ()
                )
            )
            if b"f>" in chunk and _FORMULA.search(chunk):
                has_formulas = True
                has_results |= bool(_OTHER_THAN_ZERO.search(chunk))
                sheet.lacks_results |= bool(_NO_RESULT.search(chunk))
            if sheet.is_ordinary:
                cells = _CELL.findall(chunk)
                kinds.update(cells)
                last = _ROW.match(chunk, max(0, chunk.rfind(b'<c r="')))
                rows = max(rows, int(last[1]) if last else 0)
                is_usual = len(cells) == chunk.count(b"<c ") and b"<c>" not in chunk
                sheet.is_ordinary = is_usual and b":c " not in chunk and not far_dates.search(chunk)
        sheet.has_false_zeros = self._is_uncalculated and has_formulas and not has_results
        sheet.timed = {_column(letters) for letters, style in kinds if style in self._timed}
        columns = max((_column(letters) + 1 for letters, _ in kinds), default=0)
        sheet.is_ordinary &= rows * columns <= _MOST_CELLS and not (
            sheet.lacks_results or sheet.has_false_zeros or self._padded & {s for _, s in kinds}
        )
        return sheet

    def _chunks(self, path: str) -> Iterator[bytes]:
        """None of them ends inside a cell."""
        rest = b""
        with self._archive.open(path) as stream:
            while more := stream.read(1 << 20):
                text = rest + more
                end = max(text.rfind(b"row>"), text.rfind(b'"/><mergeCell') + 3, 0)
                end = end if end > 3 else len(text)
                yield text[:end]
                rest = text[end:]
        yield rest
