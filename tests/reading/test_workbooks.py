"""Workbooks, by the quick library and by the one that takes a row at a time."""

import datetime as dt
import io

import openpyxl
import pytest
import xlsxwriter
import xlwt
from writers import xlsx, zipped


@pytest.fixture(params=["whole", "streamed"], autouse=True)
def library(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("bqfeed.reading.sheets.markup._MOST_CELLS", 0)


def merged(rows, *ranges):
    book = openpyxl.load_workbook(io.BytesIO(xlsx(one=rows)))
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_values(read):
    midnight, day = dt.datetime(2025, 3, 27), dt.date(2025, 3, 27)
    row = ["007", 12, 2.644, day, midnight, dt.time(9, 30), True, "#DIV/0!"]
    assert read(xlsx(one=[[], [None, *"abcdefgh"], [None, *row]]), "a.xlsx") == [tuple(row)]


def test_merged_cells_name_their_columns_and_label_their_rows(read, local):
    rows = [
        ["Sales by shop"],
        ["Area", "Shop", "Online", None, None],
        [None, None, "Units", "Sales", "Staff"],
        ["North", "Leeds", 1, 2, 9],
        [None, "York", 5, 6, None],
    ]
    content = merged(rows, "A1:E1", "A2:A3", "B2:B3", "C2:D2", "A4:A5", "E4:E5")
    assert read(content, "a.xlsx") == [("North", "Leeds", 1, 2, 9), ("North", "York", 5, 6, None)]
    assert list(local.types()) == ["Area", "Shop", "Online_Units", "Online_Sales", "Staff"]


def written(rows):
    """As XlsxWriter saves formulas: each with the result 0."""
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return data.getvalue()


@pytest.mark.parametrize("save", [lambda rows: xlsx(one=rows), written], ids=["empty", "zero"])
def test_a_formula_with_no_result_holds_the_file_unless_it_is_a_total(local, save):
    rows = [["item", "qty"], ["rope", 2], ["hook", 3]]
    local.loader()
    local.deliver("in/a.xlsx", save([*rows, [None, "=SUM(B2:B3)"]]))
    assert "formula in B4" in local.refuse("in/b.xlsx", save([*rows, ["tent", "=B2*2"]]))
    assert local.rows() == [("hook", 3), ("rope", 2)]


def test_a_date_past_the_calendar_is_held(held):
    content = xlsx({"B2": "yyyy-mm-dd"}, one=[["id", "due"], [1, 6693000]])
    assert "row 2  Cell B2 is shown as a date" in held(content, "a.xlsx")


def ods(cells):
    names = ("office", "table", "text")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)
    sheet = f'<table:table table:name="one">{cells}</table:table>'
    body = f"<office:body><office:spreadsheet>{sheet}</office:spreadsheet></office:body>"
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f"<office:document-content {spaces}>{body}</office:document-content>",
    }
    return zipped(**members)


def ods_row(*cells, times=1):
    return (
        f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'
    )


def ods_cell(type, attribute, value, times=1):
    cell = f'office:value-type="{type}" office:{attribute}="{value}"'
    return f'<table:table-cell {cell} table:number-columns-repeated="{times}"/>'


def test_ods(site):
    header = ods_row(*(ods_cell("string", "string-value", name) for name in ("day", "kg")))
    row = ods_row(ods_cell("date", "date-value", "2025-03-27"), ods_cell("float", "value", "2.644"))
    site.loader()
    site.deliver("in/a.ods", ods(header + row))
    assert site.rows() == [(dt.date(2025, 3, 27), 2.644)]


def test_an_ods_that_repeats_itself_without_end_is_held(held):
    assert "cells" in held(ods(ods_row(ods_cell("float", "value", 1, 1000), times=90_000)), "a.ods")


def test_xls(site):
    book = xlwt.Workbook()
    sheet = book.add_sheet("one")
    sheet.write_merge(0, 0, 1, 2, "Weight")
    for at, (name, value) in enumerate({"item": "rope", "gross": 2.644, "net": 2}.items()):
        sheet.write(1, at, name)
        sheet.write(2, at, value)
    book.save(data := io.BytesIO())
    site.loader()
    site.deliver("in/a.xls", data.getvalue())
    assert site.records() == [{"item": "rope", "Weight_gross": 2.644, "Weight_net": 2}]


def test_text_under_a_workbooks_name(local):
    local.loader()
    local.deliver("in/a.xls", "id\tname\n1\trope\n")
    assert "HTML or XML" in local.refuse("in/b.xls", "<html><table></table></html>")
    assert local.rows() == [(1, "rope")]
