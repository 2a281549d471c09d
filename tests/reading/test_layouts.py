"""CSV as people save it gives the same table as the clean file."""

import gzip

import pytest
from writers import zipped

CLEAN = "id,name,qty\n1,rope,4\n2,hook,9\n3,tent,1\n"
ROWS = [(1, "rope", 4), (2, "hook", 9), (3, "tent", 1)]


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n") + "\n",
    "line of spaces": CLEAN.replace("\n2", "\n   \n2"),
    "rows of delimiters": CLEAN + ",,\n,,\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "space before quotes": CLEAN.replace(",rope,", ',  "rope" ,'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "title": "Stock at the depot\n" + CLEAN,
    "title and blank": "Stock\n\n" + CLEAN,
    "padded title": "Stock at the depot,,\n,,\n" + CLEAN,
    "details": "Exported,2025-03-04\nBy,the night job\n\n" + CLEAN,
    "comments": "# made by a program, at night\n# twice\n" + CLEAN,
    "title with a quote": 'Stock of 6" nails\n' + CLEAN,
    "groups above": "item,,amounts\n" + CLEAN,
    "a rule under the header": CLEAN.replace("\n1", "\n--,----,---\n1").replace("--,-", "---,-", 1),
    "a title with a comma": "Stock, March\nFrom 1, to 31\n" + CLEAN.replace(",", ";"),
    "a title in bad quotes": '"Stock" at the depot\n' + CLEAN,
    "many comments": "# a, b\n#\n" * 60 + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "utf-8 mark": b"\xef\xbb\xbf" + CLEAN.encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"data/a.csv": CLEAN, "README": "words", "__MACOSX/._a.csv": "x"}),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_table(read, local, form):
    assert read(SAME[form]) == ROWS
    assert list(local.types()) == ["id", "name", "qty"]


def test_every_form_in_one_batch(site):
    site.loader()
    for number, content in enumerate(SAME.values()):
        site.land(f"in/{number}.csv", content)
    site.run()
    assert site.rows() == sorted(ROWS * len(SAME))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (
            'a,b\n1,"two\nlines"\n2,"say ""hi"""\n3,D:\\in\\\n',
            [(1, "two\nlines"), (2, 'say "hi"'), (3, "D:\\in\\")],
        ),
        ('a,b\n1," kept "\n2, trimmed \n3,""\n', [(1, " kept "), (2, "trimmed"), (3, None)]),
        ('a,b\n1,5" nail\n2,6" nail\n', [(1, '5" nail'), (2, '6" nail')]),
        ('"a\nz",b\r\n1,2\r\n', [(1, 2)]),
        ("a,b\n1,x\0y\n", [(1, "x\0y")]),
        ("a,b\n1,NA\n2,null\n3,None\n", [(1, "NA"), (2, "null"), (3, "None")]),
        ("name;age\nDoe, J;4\nRoe, K;5\n", [("Doe, J", 4), ("Roe, K", 5)]),
        ("tags\na|b\nc\nd|e\nf\ng\n", [("a|b",), ("c",), ("d|e",), ("f",), ("g",)]),
        ("name\nrope\n\nhook\n", [("rope",), ("hook",)]),
        ("name,\nrope,x\nhook,y\n", [("rope", "x"), ("hook", "y")]),
        ("id,,\n1,2,3\n4,5,6\n", [(1, 2, 3), (4, 5, 6)]),
        ("place,2019,2020\nnorth,1,2\nsouth,..,..\n", [("north", "1", "2"), ("south", "..", "..")]),
        ("a,b,\n1,,\n2,x,y\n3,z,w\n", [(1, None, None), (2, "x", "y"), (3, "z", "w")]),
    ],
)
def test_what_looks_like_layout_but_is_data(read, content, rows):
    assert read(content) == rows


def test_names_keep_letters_digits_and_case(read, local):
    read(
        "Größe (cm),2019,fee,Fee,fee_2,,名前,Account__c,a - b,_source_file\n"
        + "1,2,3,4,5,6,x,y,z,w\n"
    )
    assert list(local.types()) == [
        "Größe_cm_",
        "2019",
        "fee",
        "Fee_3",
        "fee_2",
        "column_6",
        "名前",
        "Account__c",
        "a_b",
        "column_source_file",
    ]


def test_columns_match_by_name_whatever_their_case_or_order(site):
    site.loader(rename={"Item name": "name"})
    site.deliver("in/a.csv", "id,name\n1,rope\n")
    site.deliver("in/b.csv", "ITEM NAME,Aisle,ID\nhook,west,2\n")
    assert site.records() == [
        {"Aisle": "west", "id": 2, "name": "hook"},
        {"Aisle": None, "id": 1, "name": "rope"},
    ]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("a,b\n1,2\n3,4,5\n", {}, ["line 3", "3 fields, not 2"]),
        ('a,b\n"x\ny",2\n3\n', {}, ["line 4", "1 field, not 2"]),
        ('a,b\n" x ",1\n' + "y,2\n" * 200 + "z\n", {}, ["line 203", "1 field, not 2"]),
        ("a,b\nx,y,z\nu,v,w\n", {}, ["line 2", "3 fields"]),
        ('a,b\n1,"open\n2,3\n', {}, ["line 2", "never closed"]),
        ('a,b\n1,"x"y\n', {}, ["line 2", "closing quote"]),
        ("1,2\n3,4\n5,6\n", {}, ["line 1", "header: false"]),
        ("1,rope,4\n2,hook,9\n", {}, ["line 1", "header: false"]),
        ("a,b\n1,x\n2,caf\xe9\n".encode("latin-1"), {}, ["line 3", "`encoding`"]),
        (CLEAN.encode("utf-16-le"), {}, ["encoding"]),
        ("<!DOCTYPE html>\n<p>Back soon</p>\n", {}, ["HTML"]),
        ('{"error": "quota"}', {}, ["JSON, not CSV"]),
        (" \n\n", {}, ["empty"]),
        (gzip.compress((CLEAN + "4,x,5\n" * 50_000).encode())[:-40], {}, ["cut short"]),
        (zipped(**{"a.csv": CLEAN})[:-30], {}, ["cut short"]),
        (zipped(**{"a.csv": CLEAN, "b.csv": CLEAN}), {}, ["2 data files"]),
        (b"\xd0\xcf\x11\xe0rest", {}, ["cannot be read"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_held_with_the_cause(held, content, options, words):
    message = held(content, **options)
    assert all(word in message for word in ["in/a.csv", *words]), message


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN + "Total,,14\n", {"skip_footer": 1}),
        (CLEAN.replace("\n1", "\n,,pieces\n1"), {"skip_after_header": 1}),
        ("x,y,z\n" + CLEAN, {"skip_rows": 1}),
        (
            CLEAN.partition("\n")[2],
            {"header": False, "columns": {"id": "INT64", "name": "STRING", "qty": "INT64"}},
        ),
        (CLEAN.replace("rope", "'rope'"), {"quote": "'"}),
        (CLEAN.replace(",", "~"), {"delimiter": "~"}),
        (CLEAN.replace(",", "¦").encode("cp1252"), {"delimiter": "¦", "encoding": "windows-1252"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
    ],
)
def test_options_settle_it(read, local, content, options):
    assert read(content, **options) == ROWS
    assert list(local.types()) == ["id", "name", "qty"]


def test_an_error_message_in_place_of_the_data_adds_no_column(local):
    local.loader()
    local.deliver("in/a.csv", CLEAN)
    assert "None of its columns" in local.refuse("in/b.csv", "Not Found\n")


def test_max_bad_records_sends_bad_rows_to_a_rejects_table(site):
    site.loader(max_bad_records=2, columns={"qty": "INT64"})
    site.land("in/worse.csv", "id,qty\n7,a\n8,b\n9,c\n")
    site.land("in/a.csv", "id,qty\n1,4\n2,many\n3,5,6\n4,7\n")
    done, held = site.project.run().results
    assert (done.rows, done.rejected) == (2, 2)
    assert "more than 2 bad rows" in str(held.problems[0])
    assert site.rows() == [(1, 4), (4, 7)]
    rejects = site.rows("SELECT file, line, raw, reason FROM t_rejects")
    assert [row[:3] for row in rejects] == [("in/a.csv", 3, "2,many"), ("in/a.csv", 4, "3,5,6")]
    assert '"many"' in rejects[0][3]
