"""Several files or sources for one table or partition: none is dropped in silence."""

import datetime as dt

import pytest
from feeds.steps import DAILY, export, sql

PARTITIONS = {"mode": "replace_partitions", "partition_by": "day"}
BY_DAY = "SELECT EXTRACT(DAY FROM day), n FROM t"


def days(*rows):
    return "day,n\n" + "".join(f"2025-03-{day:02},{n}\n" for day, n in rows)


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("in/{shop}_{d:%Y%m%d}.csv", {}),
        ("in/{shop}_{d:%Y%m%d}*.csv", {"files": "all", "path_columns": "shop"}),
    ],
)
def test_each_shop_replaces_only_its_own_rows(site, pattern, options):
    site.loader(pattern, **PARTITIONS, **options)
    site.land("in/south_20250303.csv", days((3, 1)))
    site.deliver("in/west_20250303.csv", days((3, 2)))
    site.deliver("in/north_20250303.csv", days((3, 3)))
    site.remove("in/west_20250303.csv")
    site.deliver("in/south_20250304.csv", days((3, 4), (4, 5)))
    site.deliver("in/south_20250303.csv", days((3, 6)))
    assert site.rows(BY_DAY) == [(3, 2), (3, 3), (3, 4), (4, 5)]


@pytest.mark.parametrize(("label", "kept"), [("a part", [1, 2]), ("later name", [2])])
@pytest.mark.parametrize("pattern", ["in/*.csv", "in/{number}.csv"])
def test_files_must_say_where_nothing_tells_them_apart(site, pattern, label, kept):
    site.loader(pattern, **PARTITIONS)
    site.deliver("in/1.csv", days((3, 1)))
    assert "and so has in/1.csv" in site.refuse("in/2.csv", days((3, 2)))
    site.follow(label)
    site.deliver("in/2.csv", days((3, 2)) + "\n")
    assert site.rows("SELECT n FROM t") == [(n,) for n in kept]


@pytest.mark.parametrize("pattern", ["in/*.csv", "in/{name}.csv", "in/s_{d:%Y-%m-%d}.csv"])
def test_dates_in_names_need_no_option(local, pattern):
    local.loader(pattern, **PARTITIONS)
    for day in (4, 5, 3):
        local.deliver(f"in/s_2025-03-0{day}.csv", days((3, day)))
    assert local.rows(BY_DAY) == [(3, 5)]


def test_two_feeds_for_one_partition(site):
    def define(**options):
        load = {"load": {"table": "t", **PARTITIONS, **options}}
        triggers = {name: {"file": name + "/{d:%Y%m%d}.csv"} for name in ("shop", "web")}
        site.define({name: {"trigger": t, "steps": [load]} for name, t in triggers.items()})

    define()
    site.deliver("web/20250303.csv", days((3, 1)))
    assert "files: all" in site.refuse("shop/20250303.csv", days((3, 2)))
    define(files="all")
    site.run()
    site.deliver("web/20250303.csv", days((3, 3)))
    site.deliver("shop/20250303.csv", days((3, 4)))
    assert site.rows(BY_DAY) == [(3, 3), (3, 4)]


def test_a_query_for_each_shop_replaces_only_its_own_rows(site):
    query = "SELECT day, SUM(n) AS n FROM t WHERE shop = @shop GROUP BY day"
    then = [sql("sums", query, **PARTITIONS)]
    site.loader("in/{shop}.csv", then, path_columns="shop", on_rewrite="replace")
    for shop, n in (("s1", 1), ("s2", 2), ("s1", 3)):
        site.deliver(f"in/{shop}.csv", days((3, n)))
    assert site.rows("SELECT n FROM sums") == [(2,), (3,)]


@pytest.mark.parametrize("order", [(3, 4), (4, 3), ()], ids=str)
def test_one_straggling_row_replaces_no_partition(site, order):
    site.loader(DAILY, **PARTITIONS)
    files = {3: days((3, 1), (3, 2), (3, 3)), 4: days((3, 9), (4, 1))}
    for day in order or files:
        site.land(f"in/2025030{day}.csv", files[day])
        if order:
            site.project.run()
    site.project.run()
    (held,) = site.project.status()[0].held
    assert "3 rows for 2025-03-03" in held.message
    site.follow("all that there should be")
    assert site.rows(BY_DAY) == [(3, 9), (4, 1)]


def test_a_corrected_date_gives_its_partition_back(site):
    site.loader(DAILY, **PARTITIONS)
    site.deliver("in/20250301.csv", days((1, 1), (2, 2)))
    site.deliver("in/20250303.csv", days((1, 3), (13, 4)))
    site.deliver("in/20250303.csv", days((3, 3)))
    assert site.rows(BY_DAY) == [(1, 1), (2, 2), (3, 3)]


def test_a_name_that_is_used_every_day_keeps_the_days_before(site):
    site.loader(**PARTITIONS)
    for day in (3, 4, 15):
        site.deliver("in/today.csv", days((day, day)))
    assert "no rows for 2025-03-15 any more" in site.refuse("in/today.csv", days((5, 5)))
    site.follow("brings more")
    assert len(site.rows(BY_DAY)) == 4


def test_files_all_keeps_every_shop_in_a_replace(site):
    then = [export("{shop}_{d}", "SELECT n FROM t WHERE shop = @shop")]
    site.loader("in/{shop}_{d:%Y%m%d}.csv", then, mode="replace", files="all", path_columns="shop")
    site.land("in/south_20250303.csv", "n\n1\n")
    site.deliver("in/west_20250303.csv", "n\n2\n")
    site.land("in/north_20250303.csv", "n\n3\n")
    assert site.project.wake(paths=["in/north_20250303.csv"]).ok
    assert site.rows("SELECT n FROM t") == [(1,), (2,), (3,)]
    assert sorted(site.reports().values()) == [["1"], ["2"], ["3"]]


@pytest.mark.parametrize("shops", [("north", "south"), ("south", "north")])
def test_one_shop_does_not_replace_another_unasked(local, shops):
    local.loader("in/{shop}.csv", mode="replace")
    local.deliver(f"in/{shops[0]}.csv", "n\n1\n")
    assert "files: all" in local.refuse(f"in/{shops[1]}.csv", "n\n2\n")
    local.follow("both")
    assert local.rows("SELECT n FROM t") == [(1,), (2,)]


def test_numbered_folders_follow_one_another(local):
    local.loader("in/{batch}/*.csv", mode="replace", files="all")
    for n in (2, 3, 1):
        local.deliver(f"in/b{n}/a.csv", f"n\n{n}\n")
    assert local.rows("SELECT n FROM t") == [(3,)]


ORDERED = [
    {"mode": "replace", "files": "latest"},
    {"mode": "merge", "primary_key": "day"},
    {"mode": "merge", "primary_key": "day", "ignore_null_updates": True},
    PARTITIONS | {"files": "latest"},
]


@pytest.mark.parametrize("options", ORDERED, ids=str)
@pytest.mark.parametrize(("label", "n"), [("newer", 2), ("late", 1)])
def test_the_newest_file_does_not_lose_to_an_older_name_in_silence(site, options, label, n):
    site.loader(**options)
    site.deliver("in/prices.csv", days((3, 1)))
    assert "whose name sorts later" in site.refuse("in/prices (1).csv", days((3, 2)))
    site.follow(label)
    assert site.rows("SELECT n FROM t") == [(n,)] and site.run().results == []


@pytest.mark.parametrize("options", ORDERED, ids=str)
def test_an_order_from_a_file_or_pattern_that_is_gone_blocks_nothing(site, options):
    site.now = dt.datetime(2025, 3, 9, tzinfo=dt.UTC)
    site.loader("landing/*", **options)
    site.land("landing/20520303.csv", days((3, 1)))
    site.trouble()
    site.follow("date is right")
    site.remove("landing/20520303.csv")
    site.deliver("landing/20250305.csv", days((3, 2)))
    site.remove("landing/20250305.csv")
    site.deliver("landing/20250304.csv", days((3, 3)))
    assert site.rows("SELECT n FROM t") == [(2,)]
    site.loader("inbox/*", **options)
    site.deliver("inbox/20250306.csv", days((3, 4)))
    assert site.rows("SELECT n FROM t") == [(4,)]


def test_names_that_differ_only_in_case_share_no_table(local):
    local.loader("in/{shop}.csv", table="t_{shop}", mode="replace")
    local.deliver("in/north.csv", "n\n1\n")
    assert "only in letter case" in local.refuse("in/North.csv", "n\n2\n")
    assert local.rows("SELECT n FROM t_north") == [(1,)]
