"""Where the table starts and ends, in exports as products write them."""

import csv
import gzip
import re
import shlex

import pytest
from writers import xlsx, zipped

HEADER = "day,item,clicks,cost\n"


def table(count):
    """Its lines, and what its clicks and costs add up to."""
    rows = [
        (f"2025-03-{n % 28 + 1:02}", f"item {n}", 11 + n % 7, 1.25 + n % 5) for n in range(count)
    ]
    lines = "".join(",".join(map(str, row)) + "\n" for row in rows)
    return lines, sum(row[2] for row in rows), sum(row[3] for row in rows)


# By name: what stands above the header, under it and at the end, and what is said of that.
AROUND = {
    "one total": ("", "", "Total,,{clicks},{cost}\n", "1 total"),
    "totals that do not add up": (
        'Campaigns\n"March 1, 2025 - March 31, 2025"\n',
        "",
        "Total: Campaigns, --,{clicks},{cost}\nTotal: Account,,99999,1\nTotal: Search,,0,0\n",
        "2 rows above the header, 3 totals",
    ),
    "a total first": ("", ",Total,{clicks},{cost}\n", "", "1 total"),
    "a total with no label": ("", "", ",,{clicks},{cost}\n", "1 total"),
    "a first total with no label": ("", "2025-03-31,,{clicks},{cost}\n", "", "1 total"),
    "a label after the last column": ("", ",,{clicks},{cost},Grand total\n", "", "1 total"),
    "a total in German": ("", "", "\nGesamtergebnis,,{clicks},{cost}\n", "1 total"),
    "short totals": ("", "", "Total_Rows,3\nTotal_Amount,{cost}\n", "2 totals"),
    "an average": ("", "", "Sum,,{clicks},{cost}\nAverage,,12,2.5\n", "2 totals"),
    "notes": (
        "",
        "",
        ',,,\n"For information only, and it may change.",,,\n\nSaved on 03/31/2025 9:15 am,,,\n',
        "2 rows of notes",
    ),
    "notes with no gap": ("", "", "Source: the shop,,,\n* Provisional\n", "2 rows of notes"),
    "a note of two lines": (
        "",
        "",
        '\n"Figures are\nprovisional"\n(3 rows affected)\n',
        "2 rows of notes",
    ),
    "a long disclaimer": (
        "",
        "",
        "\n" + "No advice is given, nor meant.\n" * 40,
        "40 rows of notes",
    ),
    "a summary below": (
        "",
        "",
        "\nSummary,Amount\nTotal credits,5\nTotal debits,3\n",
        "3 totals",
    ),
    "balances": (
        'Description,,Summary\nBeginning balance,,"1,250.00"\n'
        "Total credits,,5\nEnding balance,,7\n\n",
        "",
        "",
        "4 rows above the header",
    ),
    "settings": ("Site:,North,,\nHeight:,12,,\nTilt:,20,,\nLoss:,14.5,,\n", "", "", "4 rows above"),
    "a table of one row above": (
        "account,from,to\n123,2025-03-01,2025-03-31\n\n",
        "",
        "",
        "2 rows above",
    ),
    "the header again": ("", "", HEADER, "1 repeated header"),
}


def export(form, count):
    lines, clicks, cost = table(count)
    above, first, last, _ = (part.format(clicks=clicks, cost=cost) for part in AROUND[form])
    return above + HEADER + first + lines + last, [(count, clicks, cost)]


SUMS = "SELECT COUNT(*), SUM(clicks), SUM(cost) FROM t"
TYPES = {"day": "DATE", "item": "STRING", "clicks": "INT64", "cost": "FLOAT64"}


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize("form", AROUND)
def test_only_the_data_load_and_the_rest_is_told(local, form, count):
    content, sums = export(form, count)
    local.loader()
    (result,) = local.deliver("in/a.csv", content).results
    assert (local.rows(SUMS), local.types()) == (sums, TYPES)
    assert f"in/a.csv: Left out: {AROUND[form][3]}" in result.reason
    assert local.project.history()[0].reason == result.reason


def test_all_of_them_in_one_batch_as_csv_and_as_workbooks(site):
    site.loader()
    for number, form in enumerate(AROUND):
        content = export(form, 4 + number)[0]
        site.land(f"in/{number}.csv", content)
        site.land(f"in/{number}.xlsx", xlsx(one=list(csv.reader(content.splitlines(True)))))
    site.run()
    tables = [table(4 + number) for number in range(len(AROUND))]
    assert site.rows("SELECT SUM(clicks) FROM t") == [(2 * sum(each[1] for each in tables),)]
    assert site.types() == TYPES


@pytest.mark.parametrize("form", ["totals that do not add up", "notes", "a total first"])
def test_the_middle_of_a_long_file_is_left_to_the_engine(local, monkeypatch, form):
    monkeypatch.delattr("bqfeed.reading.grid_source.GridSource._chunks")
    content, sums = export(form, 3000)
    local.loader()
    local.deliver("in/a.csv.gz", gzip.compress(content.encode()))
    assert local.rows(SUMS) == sums


def test_a_file_that_starts_like_another_is_looked_at_to_its_end(local):
    local.loader()
    local.land("in/0.csv", HEADER + table(2)[0])
    for number, form in enumerate(["one total", "a total first", "a total with no label", "notes"]):
        local.land(f"in/{number + 1}.csv", export(form, 3000 + number)[0])
    local.run()
    assert local.rows("SELECT COUNT(*) FROM t") == [(12_008,)]


@pytest.mark.parametrize("count", [2, 400])
@pytest.mark.parametrize("label", ["Total for {},,{}", "{} Total,,{}", "{},Total,{}", ",,{1}"])
def test_subtotals(read, count, label):
    lines = ["region,shop,sales"]
    for region in ("East", "West", "North"):
        lines += (f"{region},shop {n},{61 + n}" for n in range(count))
        lines.append(label.format(region, sum(61 + n for n in range(count))))
    options = {"totals": "skip"} if label == "{},Total,{}" else {}
    assert len(read("\n".join(lines), **options)) == 3 * count


@pytest.mark.parametrize(
    "content",
    [
        "term,clicks\nshoes,12\nrain coat,3\ntotal gym,15\n",
        "term,kind,clicks\nTotal Gym,exact,90\nshoes,exact,12\nTotal War,,3\n",
        "day,payee,paid\n2025-03-01,Shell,20\n2025-03-02,Aral,30\n2025-03-03,TOTAL,75\n",
        "brand,litres\nShell,20\nAral,30\nTotal,25\n",
        "year,sex,n\n2020,Total,30\n2020,men,10\n2020,women,20\n2021,Total,3\n2021,men,1\n",
        "country,users\nPeru,4\nChad,5\n,900\n",
        "country,users\n,900\nPeru,4\nChad,5\n",
        "id,name\n10,Ada\n20,Bo\n30,\n",
        "name,n\nAda,1\nBo,2\n,3\n",
        "id,name,n\n1,Ada,5\n2,Bo,4\n3,Cy,9\n",
        "place,a,b\nPeru,4,5\nChad,5,6\nNew Zealand,,\n",
        "name,qty\nrope,4\n\nhook,none left\n\ntent,1\n\npeg,2\n\npole,3\n",
        "name,town,note\nAda,Leeds,new\n\nBo,York,old\nCy,Hull,new\nDi,Bath,old\nEd,Ely,new\n",
        "tag,posts\n#rope,4\n#hook,5\n#tent,\n",
        "name,score,rank\n" + "Ada,pending,later\n" * 20 + "Bo,4,1\n" * 30,
        "name,qty,,note,by\nrope,4,,,\nhook,5,,bent,Bo\n",
        "query\nCREATE TABLE t (a INT)\nSELECT 1\n",
        'id,note\n1,"top shelf\n2,left side"\n3,short\n',
        "id,day,n\n100,,\n101,2025-03-01,987654321\n102,,987654321\n",
        "full name\nAda King\nBo Lind\n",
        'id,text\n1,"first line\nsecond, with a comma"\n2,short\n',
    ],
)
def test_rows_that_only_look_odd_are_data(read, content):
    assert len(read(content)) == sum(map(any, csv.reader(content.splitlines(True)))) - 1


STACKED = (
    "# Places\nCountry,Users\nPeru,4\nChad,5\n\n# Screens\nDevice,Sessions\nphone,20\ndesktop,10\n"
)
LONG = "".join(f"place {n},{n}\n" for n in range(3000))


@pytest.mark.parametrize(
    ("content", "words", "remedy", "rows"),
    [
        (STACKED, "2 tables: Country, Users at 2; Device, Sessions at 7", "at 7", 2),
        (f"Country,Users\n{LONG}\nDevice,Sessions\n{LONG}x,1\n", "2 tables", "at 3003", 3001),
        ("a,b,c\nx,1,2\ny,3,4\nk,m\n1,2\n3,4\n5,6\n", "2 tables", "at 4", 3),
        ("a,b,c\nq,w,e\nr,t,y\nu,i,o\n\nk,m\n1,2\n3,4\n", "2 tables", "at 1", 3),
        (
            "Cash\nday,paid\n2025-03-01,4\n2025-03-02,5\n\nCard\nday,paid\n2025-03-01,6\n",
            "2 tables",
            "all",
            3,
        ),
        (
            "Country,Users,,Device,Sessions\nPeru,4,,phone,20\nChad,5,,,\nMali,6,,,\n",
            "2 tables",
            "Device",
            1,
        ),
        ("country,users\nPeru,4\nChad,5\nTotal,8\n", "do not add up", "leave out", 2),
        ("country,users\nPeru,4\nChad,5\nTotal,8\n", "looks like a total", "data", 3),
        ("a,b,n\nx,p,111\nx,q,222\nx,Total,333\ny,p,5\n", "more rows follow", "leave out", 3),
        ("name,n\nAda,10\nBo,20\n,30\n", "no label", "leave out", 2),
        ("id,qty\n1,4\n2,5\nbye\nnow\n", "1 field, not 2", "footer", 2),
        (
            "id,age,mark\nYour id,Your age,Your mark\nq1,q2,q3\n1,20,3\n2,30,4\n",
            "2 rows",
            "leave",
            2,
        ),
        (
            "id,age,mark\nYour id,Your age,Your mark\n1,20,3\n2,30,4\n",
            "more of the header",
            "join",
            2,
        ),
        (
            "ID    NAME        QTY\n0001  kettle       12\n0002  tea pot       7\n",
            "lined up",
            "cut",
            2,
        ),
        ("id,a,b,c\nUnits,,V,A\n[0],x_a,x_b,x_c\nk,1,2,3\nm,2,3,4\n", "2 rows", "leave", 2),
        ("id~name\n1~rope\n2~hook\n", "Every line has", "separates", 2),
        ("x y\n1 2\n33 44\n", "Every line has", "separates", 2),
        ("[10:00:01] up\n[10:00:02] down again\n", "neither a header", "one value", 1),
        (
            'id\ttitle\tqty\n1\t"Sunny mug\t1\n2\tcup\t2\n3\tNail 6"\t3\n',
            "whole rows",
            "nothing",
            3,
        ),
        (f'name,n\n{LONG}"Sunny mug,1\nNail 6",3\n{LONG}', "whole rows", "nothing", 6002),
        ('id\ttitle\n1\t"Sunny" mug\n2\tcup\n', "closing quote", "nothing", 2),
        ('id,name\n1,"the \\"big\\" one"\n2,"cup"\n', "closing quote", "backslash", 2),
        ('id,town,n\n1,"Ely",5\n2,"N,6\n3,"Hull","N\n', "closing quote", "Cloud SQL", 3),
        ("'id','name'\n1,'rope, long'\n", "single quotes", "take them off", 1),
        ("os,n\n1.1,5\n1.9,3\n1.10,4\n", "both 1.1 and 1.10", "differ", 3),
        (
            zipped(**{"API_20250301.csv": "a\n1\n", "Metadata.csv": "b\nx\ny\n"}),
            "2 data files",
            "API",
            1,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_what_reads_two_ways_is_held_and_one_remedy_settles_it(local, content, words, remedy, rows):
    local.loader()
    assert words in local.refuse("in/a.csv", content)
    local.follow(remedy)
    assert local.rows("SELECT COUNT(*) FROM t") == [(rows,)]


@pytest.mark.parametrize("section", ["Screens", "device", "2"])
def test_a_table_is_chosen_by_its_title_a_column_or_its_number(site, section):
    site.loader(section=section)
    site.deliver("in/a.csv", STACKED)
    assert site.rows() == [("desktop", 10), ("phone", 20)]
    assert "No table" in site.refuse("in/b.csv", "Country,Users\nPeru,4\n")


@pytest.mark.parametrize("content", ['a,b\n1,"x\\"y"\n', 'a\tb\n1\t"x" y\n', "a,b\n1,03/04/2025\n"])
def test_a_remedy_for_the_command_line_works_as_it_is_printed(local, content):
    local.land("a.csv", content)
    remedy = re.search("`(--set .*?)`", local.cli("load", "a.csv", "t").err)[1]
    assert local.cli("load", "a.csv", "t", *shlex.split(remedy)).status == 0


def test_a_member_is_found_again_under_the_next_date(local):
    local.loader()
    local.refuse("in/a.zip", zipped(**{"sales_2025-03-01.csv": "a\n1\n", "notes.csv": "b\nx\n"}))
    local.follow("sales")
    local.deliver("in/b.zip", zipped(**{"sales_2025-03-02.csv": "a\n2\n", "notes.csv": "b\nx\n"}))
    assert local.rows() == [(1,), (2,)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("-- MySQL dump 10.13\nINSERT INTO t VALUES (1,'a');\n", "SQL script"),
        ("INSERT INTO t VALUES (1,'a');\nINSERT INTO t VALUES (2,'b');\n", "SQL script"),
        ("!Type:Bank\nD03/01/2025\nT-5.00\n^\n", "QIF"),
        ('<?xml version="1.0"?>\n<rates><rate/></rates>', "is XML"),
        ("<rates>\n<rate>1</rate>\n</rates>", "is XML"),
        ("[server]\nport = 80\nhost = here\n", "not a delimited table"),
        ("id,qty\n1,4\n2,5\n\nError: the connection was lost\n", "line 5"),
        ("id,name,qty\n1,rope,4\n\n2,ho", "line 4"),
        ("day,item,n\n2025-03-01,a,1\nNorth,,\n2025-03-02,b,2\n2025-03-03,c,2\n", "heading"),
    ],
)
def test_what_is_no_whole_table_is_held(held, content, words):
    assert words in held(content)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            "Shop,Online,,Retail,\n,Units,Sales,Units,Sales",
            "Shop Online_Units Online_Sales Retail_Units Retail_Sales",
        ),
        (",2024,,2025,\nShop,Q1,Q2,Q1,Q2", "Shop 2024_Q1 2024_Q2 2025_Q1 2025_Q2"),
        (
            "Report,,,,\n,,,,As of March\n\nShop,Weight,,Units,Rank\n,gross,net,,",
            "Shop Weight_gross Weight_net Units Rank",
        ),
        (
            "Shop,Sales,,Cost,\n,2024,2025,2024,2025",
            "Shop Sales_2024 Sales_2025 Cost_2024 Cost_2025",
        ),
        ("Shop,a,b,c,d\n,kg,m,,s", "Shop a_kg b_m c d_s"),
        (",a,b,c,d\nShop,,,,", "Shop a b c d"),
        (
            ",North,,,\n,Men,,Women,\nShop,old,young,old,young",
            "Shop Men_old Men_young Women_old Women_young",
        ),
        ("Account,Savings\nShop,a,fee,fee,d", "Shop a fee fee_2 d"),
    ],
)
def test_a_header_of_several_rows_is_joined(local, header, names):
    local.loader()
    local.deliver("in/a.csv", f"{header}\nLeeds,1,2,3,4\nYork,5,6,7,8\nHull,5,6,7,8\n")
    local.deliver("in/b.csv", f"{header}\nEly,1,2,3,4\n")
    assert list(local.types()) == names.split()
    assert len(local.rows()) == 4


def test_a_table_that_has_the_lower_names_keeps_them(local):
    local.loader()
    local.deliver("in/a.csv", "Shop,Units,Units\nLeeds,1,2\n")
    local.deliver("in/b.csv", ",Online,Retail\nShop,Units,Units\nYork,3,4\n")
    assert local.rows() == [("Leeds", 1, 2), ("York", 3, 4)]


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        (
            'a,b\n1,"6\\" nail"\n2,C:\\temp\n3,x\\,y\n4,\\\\\n',
            {"escape": "\\"},
            ['6" nail', "C:\\temp", "x,y", "\\"],
        ),
        ('a,b\n1,"x\n2,y"\n', {"quote": ""}, ['"x', 'y"']),
        ("a  b\n1  x y\n22 z\n", {"widths": [3, 1]}, ["x y", "z"]),
        ("a,b\nx,1\ny,2\nTotal,3\n", {"totals": "load"}, [1, 2, 3]),
        ("a,b\nx,1\ny,2\nTotal,3\n", {"skip_footer": 0}, [1, 2, 3]),
        ("a,b\nx,1\ny,2\nTotal,3\nz,4\n", {"skip_footer": 1}, [1, 2]),
    ],
)
def test_options(read, content, options, values):
    assert [row[1] for row in read(content, **options)] == values


@pytest.mark.parametrize("is_total", [False, True])
def test_a_large_file_is_added_up_only_for_a_row_that_may_be_its_sum(local, monkeypatch, is_total):
    from bqfeed.reading.layout.sums import Sums

    def counting(rows, columns, of=Sums.of):
        added.append((sums := of(rows, columns)).rows)
        return sums

    added, counts = [], range(1, 30_001)
    monkeypatch.setattr(Sums, "of", counting)
    rows = "".join(f"county {n},{n}\n" for n in counts)
    local.loader()
    local.deliver("in/a.csv", f"name,cases\n{rows},{sum(counts) if is_total else 29_000}\n")
    assert local.rows("SELECT COUNT(*) FROM t") == [(30_000 + (not is_total),)]
    assert (sum(added) >= 30_000) == is_total
