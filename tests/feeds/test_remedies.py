"""What a held file says, and that its remedies work and do no harm."""

import pytest

KEYED = {"primary_key": "id", "sequence_by": "v", "delete_when": "n = 0"}
MODES = [{"mode": "merge"}, {"mode": "merge", "ignore_null_updates": True}, {"mode": "history"}]


def test_a_stray_word_is_not_answered_with_a_new_type(site):
    site.loader()
    site.deliver("in/a.csv", "id,qty\n1,1\n")
    assert "STRING" not in site.refuse("in/b.csv", "id,qty\n2,two\n3,3\n")
    site.follow("rejects")
    assert site.rows() == [(1, 1), (3, 3)]


def test_a_column_that_has_become_text_may_be_retyped(local):
    local.loader()
    local.deliver("in/a.csv", "code\n1\n")
    local.refuse("in/b.csv", "code\n" + "".join(f"A{n}\n" for n in range(9)))
    local.follow("text from now on")
    assert len(local.rows()) == 10


def test_the_first_few_faults_of_any_kind_are_told_in_order(site):
    site.loader(columns={"a": "INT64", "b": "DATE"})
    site.land("in/a.csv", "a,b\n1,soon\n2\nx,2025-03-03\n4,2025-03-04\n")
    (problem,) = site.project.run().results[0].problems
    assert problem.line == 2 and [text[:13] for text in problem.others] == [
        "And at line 3",
        "And at line 4",
    ]
    site.follow("rejects")
    assert site.rows("SELECT a FROM t") == [(4,)]


@pytest.mark.parametrize(
    ("content", "label"),
    [
        ("id,d\n1,03/04/2025\n", "day is first"),
        ("id;x\n1;2.644\n", "thousands"),
        (b"id,city\n1,Z\xfcrich\n", "Windows"),
        ("id,n\n1,2\n2,3\n3,4\nx\n", "footer"),
        ("1,2025-03-03\n2,2025-03-04\n3,2025-03-05\n", "has no header"),
    ],
)
def test_a_remedy_is_the_exact_edit(local, content, label):
    local.loader()
    local.refuse("in/a.csv", content)
    local.follow(label)
    assert local.rows("SELECT MIN(1) FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("options", "bad"),
    [
        ({"mode": "merge", "primary_key": "id", "sequence_by": "v"}, "2,-,2025-03-03"),
        ({"mode": "merge", "primary_key": "id", "sequence_by": "v"}, "N/A,1,2025-03-03"),
        ({"mode": "history", "primary_key": "id", "sequence_by": "v"}, "2,old,2025-03-03"),
        ({"partition_by": "day"}, "2,1,soon"),
        ({"checks": {"holds": "v > 0"}}, "2,many,2025-03-03"),
    ],
    ids=str,
)
def test_one_file_does_not_spoil_a_first_batch(site, options, bad):
    if site.is_cloud and "checks" in options:
        pytest.skip("It goes by a statement that is rejected, which the rig takes for a fault.")
    site.loader(**options)
    site.land("in/a.csv", f"id,v,day\n{bad}\n")
    site.land("in/b.csv", "id,v,day\n1,9,2025-03-03\n1,10,2025-03-03\n")
    assert site.trouble().startswith("in/a.csv, line 2")
    assert site.rows("SELECT MAX(v) FROM t") == [(10,)]


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_corrected_change_file_takes_its_earlier_version_back(site, mode):
    site.loader(**KEYED, **mode)
    site.deliver("in/a.csv", "id,v,n\n1,1,10\n2,1,20\n")
    site.deliver("in/far.csv", "id,v,n\n8,1,80\n")
    site.remove("in/far.csv")
    site.deliver("in/b.csv", "id,v,n\n1,99,11\n2,2,0\n3,2,30\n")
    assert "would lose to its earlier version" in site.refuse("in/b.csv", "id,v,n\n1,2,12\n")
    site.follow("corrects")
    live = "WHERE valid_to IS NULL" if mode["mode"] == "history" else ""
    assert site.rows(f"SELECT id, n FROM t {live}") == [(1, 12), (2, 20), (8, 80)]
    site.remove("in/a.csv")
    site.land("in/b.csv", "id,v,n\n4,2,40\n")
    # A history has the earlier version in its table.
    assert site.run().ok if live else "in/a.csv is gone" in site.trouble()


def test_a_change_file_that_only_brings_more_needs_no_option(site):
    site.loader("in/a.csv", mode="merge", **KEYED)
    for content in ("1,1,10\n2,1,20", "1,1,10\n1,2,11", "3,1,30\n1,1,10\n1,2,11"):
        site.deliver("in/a.csv", f"id,v,n\n{content}\n")
    assert site.rows("SELECT id, n FROM t") == [(1, 11), (2, 20), (3, 30)]


def test_a_name_that_nearly_matches_is_mentioned(site):
    site.loader("in/orders_{day:%Y%m%d}.csv")
    near = [
        "Orders_20250308.csv",
        "orders_2025-03-08.csv",
        "orders_20250308 (1).csv",
        "orders_20250308.xlsx",
    ]
    for name in (*near, "orders_20250307.csv", "readme.txt", "orders_20250309.csv.part"):
        site.land(f"in/{name}", "id\n1\n")
    site.run()
    (feed,) = site.project.status()
    assert sorted(miss.path for miss in feed.near_misses) == [f"in/{name}" for name in near]
    said = site.cli("status")
    assert said.status == 0 and "but the letter case differs" in said.out
