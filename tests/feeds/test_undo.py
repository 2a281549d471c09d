"""`undo` and `redo`, beyond what the models try."""

import datetime as dt

import pytest
from feeds.steps import DAILY, export, land_days, script, sql

import bqfeed
from bqfeed.ledger import Ledger

MERGE = {"mode": "merge", "primary_key": "id", "sequence_by": "v"}


def test_it_shows_all_that_follows_and_asks(site):
    by_day = sql("d", "SELECT @day AS day, COUNT(*) AS n FROM t WHERE day = @day", mode="append")
    site.define({
        "f": {"trigger": {"file": DAILY}, "steps": [{"load": {"table": "t"}}, by_day]},
        "g": {"trigger": {"table": "d"}, "steps": [export("days", "SELECT COUNT(*) AS n FROM d")]},
    })  # fmt: skip
    land_days(site, 3, 4)
    site.run()
    said = site.cli("undo", "in/20250304.csv")
    assert said.status == 2 and "day=2025-03-04" in said.out and "out/days.csv" in said.out
    assert len(site.rows()) == 2
    assert site.cli("undo", "in/20250304.csv", "--yes").status == 0
    assert site.rows("SELECT n FROM d") == [(1,)] and site.reports() == {"days": ["1"]}
    assert site.run().results == [] and site.states() == {"f": "ok", "g": "ok"}
    assert ("load", "undone") in [(r.step, r.outcome) for r in site.project.history()]


def test_a_file_stays_out_until_it_changes_or_redo_names_it(site):
    site.loader(max_bad_records=1)
    site.land("in/a.csv", "n\n1\n")
    site.deliver("in/b.csv", "n\n2\n3,3\n")
    site.project.undo("in/b*")
    assert site.rows("SELECT * FROM t_rejects") == []
    site.project.redo("f", "t")
    site.project.query("DROP TABLE t")
    site.deliver("in/b.csv", "n\n2\n3,3\n")
    assert site.rows() == [(1,)]
    assert site.project.redo("in/b.csv").ok and site.rows() == [(1,), (2,)]
    site.project.undo("in/b.csv")
    site.deliver("in/b.csv", "n\n4\n")
    assert site.rows() == [(1,), (4,)]


def test_a_merge_reads_only_the_files_that_may_have_its_keys(site):
    site.loader(**MERGE)
    for name, rows in (("a", "1,1"), ("far", "5,1\n6,1"), ("b", "1,2\n9,2")):
        site.deliver(f"in/{name}.csv", f"id,v\n{rows}\n")
    site.remove("in/far.csv")
    site.move("in/a.csv", "elsewhere/a.csv")
    with pytest.raises(bqfeed.Error, match=r"Nothing was changed.*in/a\.csv is gone"):
        site.project.undo("in/b.csv")
    site.move("elsewhere/a.csv", "in/a.csv")
    site.remove("in/b.csv")
    assert site.project.undo("in/b.csv").ok and site.rows() == [(1, 1), (5, 1), (6, 1)]


def test_nothing_changes_unless_every_table_can_be_undone(local):
    local.loader(then=[{"load": {"table": "m", **MERGE}}])
    local.deliver("in/a.csv", "id,v\n1,1\n")
    local.deliver("in/b.csv", "id,v\n1,2\n")
    local.remove("in/a.csv")
    assert "in/a.csv is gone" in local.cli("undo", "in/b.csv", "--yes").err
    assert len(local.rows()) == 2


@pytest.mark.parametrize("options", [{"mode": "replace"}, MERGE], ids=str)
def test_an_earlier_version_that_was_written_over_cannot_come_back(local, options):
    local.loader("in/a.csv", **options)
    for v in (1, 2):
        local.deliver("in/a.csv", f"id,v\n1,{v}\n")
    assert "earlier version is gone" in local.cli("undo", "in/a.csv", "--yes").err


@pytest.mark.parametrize(
    "options",
    [{"on_rewrite": "append"}, {"mode": "replace_partitions", "partition_by": "day"}],
    ids=str,
)
def test_of_a_name_that_is_used_every_day_only_the_latest_goes(site, options):
    site.loader("in/today.csv", **options)
    for day in (3, 4):
        site.deliver("in/today.csv", f"day,n\n2025-03-0{day},{day}\n")
    site.project.undo("in/today.csv")
    site.deliver("in/today.csv", "day,n\n2025-03-05,5\n")
    assert site.rows("SELECT n FROM t") == [(3,), (5,)]


def test_one_shop_leaves_a_partition_and_the_other_stays(site):
    site.loader("in/{shop}_{d:%Y%m%d}.csv", mode="replace_partitions", partition_by="day")
    for name, n in (("north_20250303", 1), ("south_20250303", 2), ("north_20250304", 3)):
        site.deliver(f"in/{name}.csv", f"day,n\n2025-03-03,{n}\n")
    site.remove("in/south_20250303.csv")
    assert site.project.undo("in/north_20250304.csv").ok
    assert site.rows("SELECT n FROM t") == [(1,), (2,)]


def test_what_a_day_overwrote_through_a_query_comes_back(site):
    merged = sql("m", "SELECT 1 AS id, n FROM t", mode="merge", primary_key="id")
    site.loader(DAILY, [merged, export("latest", "SELECT n FROM t")], mode="replace")
    land_days(site, 3, 4)
    site.run()
    assert site.project.undo("in/20250304.csv").ok
    assert site.rows("SELECT n FROM m") == [(3,)] and site.reports() == {"latest": ["3"]}
    assert site.project.undo("in/20250303.csv").ok
    assert site.rows("SELECT n FROM m") == site.rows("SELECT n FROM t") == [] and not site.reports()


def test_a_script_is_not_repeated_but_is_called_outdated(local):
    local.project.query("CREATE TABLE log (n INT64)")
    local.loader(DAILY, [script("INSERT log (n) SELECT COUNT(*) FROM t WHERE day = @day")])
    land_days(local, 3)
    local.run()
    assert local.project.undo("in/20250303.csv").outdated == 1
    assert local.rows("SELECT n FROM log") == [(1,)] and local.states() == {"f": "outdated"}


def test_the_file_of_a_past_slot(site):
    load = {"load": {"from": "in/{run_date:%Y%m%d}.csv", "table": "t"}}
    report = export("{run_date}", "SELECT n FROM t WHERE day = @run_date")
    site.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": [load, report]}})
    land_days(site, 3, 4)
    for day in (3, 4):
        site.now = dt.datetime(2025, 3, day, 7, tzinfo=dt.UTC)
        site.run()
    assert site.project.undo("in/20250303.csv").ok
    assert site.reports() == {"2025-03-04": ["4"]} and site.run().results == []


def test_a_file_that_was_loaded_with_no_feed(local):
    for n in (1, 2):
        local.land(f"{n}.csv", f"n\n{n}\n")
        local.project.load(f"{n}.csv", "t")
    assert local.project.undo("1.csv").ok and local.rows() == [(2,)]
    assert "no file that has been loaded" in local.cli("undo", "3.csv").err


def test_redo_names_a_file_that_is_gone_but_remakes_reports_without_it(site):
    site.loader(DAILY, [export("{day}", "SELECT n FROM t WHERE day = @day")])
    land_days(site, 3, 4)
    site.run()
    for path in ("in/20250303.csv", "out/2025-03-03.csv"):
        site.remove(path)
    for what in ("t", "in/20250303.csv"):
        assert "in/20250303.csv is gone" in site.cli("redo", what, "--yes").err
    assert site.project.redo("t", first=dt.date(2025, 3, 4)).ok and site.project.redo("f").ok
    assert site.reports() == {"2025-03-03": ["3"], "2025-03-04": ["4"]} and len(site.rows()) == 2


def test_a_renamed_table_still_knows_its_rows(local):
    local.loader(table="old", on_rewrite="replace")
    local.deliver("in/a.csv", "n\n1\n")
    local.project.query("ALTER TABLE old RENAME TO t")
    local.loader(on_rewrite="replace")
    local.trouble()
    local.follow("already")
    local.deliver("in/a.csv", "n\n2\n")
    assert local.rows() == [(2,)]


def test_a_rival_that_loads_while_a_person_thinks_loses_nothing(site):
    site.loader(**MERGE)
    site.deliver("in/a.csv", "id,v\n1,1\n")
    site.deliver("in/b.csv", "id,v\n1,9\n")

    def meanwhile(_):
        site.land("in/c.csv", "id,v\n1,5\n")
        return site.start("run").wait() == 0

    assert site.project.undo("in/b.csv", confirm=meanwhile).ok and site.rows() == [(1, 5)]


@pytest.mark.parametrize("mode", [{}, {"mode": "merge", "primary_key": "id"}], ids=str)
def test_redo_gives_a_new_type_to_a_table_whose_file_was_corrected_for_it(site, mode):
    site.loader(on_rewrite="replace", **mode)
    site.land("in/a.csv", "id,qty\n1,five\n")
    site.deliver("in/b.csv", "id,qty\n2,3\n")
    site.loader(on_rewrite="replace", columns={"qty": "INT64"}, **mode)
    assert "`bqfeed redo`" in site.refuse("in/a.csv", "id,qty\n1,fiev\n")
    refused = site.cli("redo", "t", "--yes")
    assert "in/a.csv, line 2" in refused.err and "to the step at feeds.yaml" in refused.err
    assert site.rows() == [(1, "five"), (2, "3")]
    site.land("in/a.csv", "id,qty\n1,5\n")
    site.project.run()
    assert site.project.redo("t").ok
    assert (site.rows(), site.states()) == ([(1, 5), (2, 3)], {"f": "ok"})


@pytest.mark.parametrize(
    "options",
    [{"mode": "replace", "files": "latest"}, {"mode": "replace_partitions", "partition_by": "day"}],
    ids=str,
)
def test_a_delivery_stays_out_under_another_name(site, options):
    site.loader("in/{sent:%Y%m%d}*.csv", **options)
    site.deliver("in/20250301.csv", "day,n\n2025-03-01,1\n")
    site.deliver("in/20250302.csv", "day,n\n2025-03-01,2\n")
    site.project.undo("in/20250302.csv")
    site.move("in/20250302.csv", "in/20250302_wrong.csv")
    assert site.run().ok and site.rows("SELECT n FROM t") == [(1,)]
    assert site.project.redo("in/20250302_wrong.csv").ok and site.rows("SELECT n FROM t") == [(2,)]


@pytest.mark.parametrize("command", [("undo", "in/a.csv"), ("erase", "t", "--where", "id = 1")])
def test_a_rival_that_commits_while_the_work_is_planned_stops_nothing(cloud, monkeypatch, command):
    cloud.loader()
    cloud.deliver("in/a.csv", "id\n1\n")
    claim = Ledger.claim

    def after_a_rival(*arguments):
        monkeypatch.setattr(Ledger, "claim", claim)
        cloud.deliver("in/b.csv", "id,v\n2,2\n")
        return claim(*arguments)

    monkeypatch.setattr(Ledger, "claim", after_a_rival)
    assert cloud.cli(*command, "--yes").status == 0 and cloud.rows() == [(2, 2)]


def test_one_part_of_a_delivery_leaves_its_partition(site):
    site.loader("in/{sent:%Y%m%d}/*.csv", mode="replace_partitions", partition_by="day")
    site.land("in/20250301/a.csv", "day,n\n2025-03-01,1\n")
    site.deliver("in/20250301/b.csv", "day,n\n2025-03-01,2\n")
    assert site.project.undo("in/20250301/a.csv").ok and site.rows("SELECT n FROM t") == [(2,)]


def slots_in_parts(site, step, **load):
    """Two days have run, each with two files."""
    steps = [{"load": {"table": "t", "from": "in/{run_date:%Y%m%d}/*.csv", **load}}, step]
    site.define({"f": {"trigger": {"schedule": "0 6 * * *"}, "steps": steps}})
    for day in () if site.now else (3, 4):
        for n in (1, 2):
            site.land(f"in/2025030{day}/{n}.csv", f"day,n\n2025-03-0{day},{n * day}\n")
        site.now = dt.datetime(2025, 3, day, 9, tzinfo=dt.UTC)
        site.run()


OF_SLOT = "SELECT day, SUM(n) AS n FROM t WHERE day = @run_date GROUP BY day"


def test_one_file_of_a_past_slot_reaches_the_steps_after_it(site):
    slots_in_parts(site, sql("u", OF_SLOT, mode="merge", primary_key="day"))
    assert site.project.undo("in/20250303/1.csv").ok
    assert (site.rows("SELECT n FROM u ORDER BY day"), site.states()) == (
        [(6,), (12,)],
        {"f": "ok"},
    )


def test_a_past_slots_script_is_listed_when_one_of_its_files_is_undone(local):
    slots_in_parts(local, script(f"CREATE OR REPLACE TABLE u AS {OF_SLOT}"))
    local.project.undo("in/20250303/1.csv")
    assert [work.values for work in local.project.status()[0].outdated] == [
        {"run_date": "2025-03-03"}
    ]


def test_redo_builds_a_table_anew_from_the_files_of_all_its_slots(local):
    total = sql("u", OF_SLOT, mode="merge", primary_key="day")
    slots_in_parts(local, total)
    slots_in_parts(local, total, mode="merge", primary_key="day")
    assert local.project.redo().ok and local.states() == {"f": "ok"}
    assert local.rows("SELECT n FROM u ORDER BY day") == [(6,), (8,)]


def test_a_replace_goes_back_to_a_file_that_was_corrected_while_it_was_passed_over(local):
    local.loader(DAILY, mode="replace", files="latest")
    for day, n in [(3, 1), (4, 2), (3, 3)]:
        land_days(local, day, n=n)
        local.run()
    assert local.project.undo("in/20250304.csv").ok and local.rows("SELECT n FROM t") == [(3,)]
