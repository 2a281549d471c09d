"""Files that have the bytes of another: moved, linked to, or sent again."""

import pytest
from feeds.steps import DAILY, done, script
from sites import outcomes

A, B = "id,n\n1,10\n", "id,n\n2,20\n"
MARKED = {"trigger": {"file": "in/{batch}/_SUCCESS"}}


@pytest.mark.parametrize("is_together", [False, True])
@pytest.mark.parametrize(("label", "count"), [("this one", 1), ("all copies", 1), ("twice", 2)])
def test_a_copy_is_held_and_each_remedy_works(site, is_together, label, count):
    site.loader()
    (site.land if is_together else site.deliver)("in/orders.csv", A)
    assert "copy of in/orders.csv" in site.refuse("in/orders (1).csv", A)
    assert site.rows() == [(1, 10)]
    site.follow(label)
    assert site.rows() == [(1, 10)] * count


def test_an_event_finds_the_original_too_and_the_copy_is_a_move_once_that_is_gone(site):
    site.loader()
    site.deliver("in/a.csv", A)
    site.land("in/b.csv", A)
    assert not site.project.wake(paths=["in/b.csv"]).ok
    site.remove("in/a.csv")
    assert outcomes(site.run()) == [("load", "unchanged")] and site.rows() == [(1, 10)]


def test_the_same_bytes_for_another_day_and_files_with_no_rows_are_no_copies(site):
    site.loader("in/{day:%Y%m%d}_*.csv")
    site.deliver("in/20250301_a.csv", A)
    site.remove("in/20250301_a.csv")
    for name in ("x", "y"):
        site.land(f"in/20250302_{name}.csv", "id,n\n")
    site.deliver("in/20250302_a.csv", A)
    site.deliver("in/20250302_z.csv", "id,n\n")
    assert site.rows() == [(1, 10)] * 2


def test_a_copy_among_the_parts_of_a_replace(site):
    site.loader(mode="replace", files="all")
    site.deliver("in/a.csv", A)
    assert "copy of in/a.csv" in site.refuse("in/a (1).csv", A)
    site.follow("all copies")
    site.remove("in/a.csv")
    site.deliver("in/b.csv", B)
    assert site.rows("SELECT * FROM t") == [(1, 10), (2, 20)]


@pytest.mark.parametrize("options", [{}, {"mode": "merge", "primary_key": "id"}], ids=str)
def test_a_moved_folder_repeats_nothing_and_can_still_be_corrected(site, options):
    site.project.query("CREATE TABLE log (n INT64)")
    then = [script("INSERT INTO log (n) VALUES (1)")]
    site.loader("landing/*", then, on_rewrite="replace", **options)
    site.deliver("landing/a.csv", A)
    site.move("landing/a.csv", "inbox/a.csv")
    site.loader("inbox/*", then, on_rewrite="replace", **options)
    assert done(site.run()) == [] and site.run().results == []
    assert site.rows("SELECT n FROM log") == [(1,)]
    site.deliver("inbox/a.csv", B)
    assert site.rows() == [(2, 20)]


def test_logs_that_rotate(local):
    local.loader(on_rewrite="replace")
    for n in range(4):
        for old in range(n - 1, -1, -1):
            local.move(f"in/log{old}.csv", f"in/log{old + 1}.csv")
        local.deliver("in/log0.csv", f"n\n{n}\n")
    local.deliver("in/log0.csv", "n\n9\n")
    local.deliver("in/log2.csv", "n\n8\n")
    assert local.rows() == [(0,), (2,), (8,), (9,)]


def test_a_name_that_is_corrected_takes_its_rows_along(local):
    local.loader(DAILY, path_columns="day")
    local.deliver("in/20520303.csv", A)
    local.move("in/20520303.csv", "in/20250303.csv")
    local.run()
    assert local.rows("SELECT EXTRACT(YEAR FROM day), n FROM t") == [(2025, 10)]


def test_a_link_that_follows_the_latest_file(local):
    local.loader()
    link = local.folder / "in/z.csv"
    for name, content in (("first.csv", A), ("second.csv", B)):
        local.land(f"in/{name}", content)
        link.unlink(missing_ok=True)
        link.symlink_to(name)
        local.run()
    assert local.rows("SELECT n, _source_file FROM t") == [
        (10, "in/first.csv"),
        (20, "in/second.csv"),
    ]


def test_a_change_that_comes_again_after_its_file_was_cleared_away_is_no_move(site):
    site.loader(mode="merge", primary_key="id")
    for number, n in enumerate((10, 11, 10)):
        site.deliver(f"in/{number}.csv", f"id,n\n1,{n}\n")
        site.remove(f"in/{number}.csv")
    assert site.rows() == [(1, 10)]


@pytest.mark.parametrize(("label", "ids"), [("corrects", [2]), ("brings more", [1, 2])])
def test_a_marked_folder_that_is_written_again_with_other_names(site, label, ids):
    site.define({"f": MARKED | {"steps": [{"load": {"from": "in/{batch}/*.csv", "table": "t"}}]}})
    site.land("in/b1/part-aa.csv", A)
    site.deliver("in/b1/_SUCCESS", "")
    site.remove("in/b1/part-aa.csv")
    site.land("in/b1/part-bb.csv", B)
    assert "part-aa.csv, which is gone" in site.refuse("in/b1/_SUCCESS", "")
    site.follow(label)
    site.land("in/b1/part-cc.csv", "id,n\n3,30\n")
    site.deliver("in/b1/_SUCCESS", "")
    assert site.rows("SELECT id FROM t") == [(id,) for id in (*ids, 3)]
