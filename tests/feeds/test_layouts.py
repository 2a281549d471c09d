"""An edit of a query's mode, keys or variables leaves none of its earlier rows behind."""

import pytest
from crashes import crashing
from feeds.steps import DAILY, land_days, sql

APPEND = {"mode": "append"}
BY_DAY = {"mode": "merge", "primary_key": "day"}
BY_N = {"mode": "merge", "primary_key": "n"}
PARTITIONS = {"mode": "replace_partitions", "partition_by": "day"}


def define(site, factor, options, *others, **load):
    query = f"SELECT day, n * {factor} AS n FROM t WHERE day = @day AND n != {factor}"
    site.loader(DAILY, [sql("u", query, **options), *others], **load or {"on_rewrite": "replace"})


def numbers(site):
    return [n for (n,) in site.rows("SELECT n FROM u ORDER BY n")]


@pytest.mark.parametrize(
    ("before", "after"), [(BY_DAY, BY_N), (BY_N, APPEND), (APPEND, PARTITIONS)], ids=str
)
def test_the_table_waits_for_redo_and_is_then_as_a_fresh_one(site, before, after):
    define(site, 1, before)
    land_days(site, 3, 4)
    site.run()
    define(site, 3, after)
    land_days(site, 4, n=40)
    land_days(site, 5)
    assert site.run().outdated == 3 and numbers(site) == [3, 4, 15]
    assert "another mode, key or variable" in site.cli("status").out
    assert site.cli("redo", "--from", "2025-03-05", "--yes").out.count("outdated") == 3
    assert (numbers(site), site.states()) == ([15, 120], {"f": "ok"})


def test_a_rebuilding_that_is_cut_short_is_finished_by_the_next_run(local):
    define(local, 1, BY_DAY)
    land_days(local, 3, 4, 5)
    local.run()
    define(local, 10, BY_N)
    with crashing("after commit", 1):
        local.project.redo()
    assert (numbers(local), local.states()) == ([30], {"f": "pending"})
    local.run()
    assert (numbers(local), local.states()) == ([30, 40, 50], {"f": "ok"})


def test_skip_accepts_the_table_and_an_edit_that_is_taken_back_needs_nothing(local):
    define(local, 1, BY_DAY)
    land_days(local, 3, 4)
    local.run()
    define(local, 1, BY_N)
    assert local.run().outdated == 2
    define(local, 1, BY_DAY)
    assert local.states() == {"f": "ok"}
    define(local, 1, BY_N)
    local.project.skip()
    land_days(local, 5)
    local.run()
    assert (numbers(local), local.states()) == ([3, 4, 5], {"f": "ok"})


@pytest.mark.parametrize("options", [APPEND, BY_N], ids=str)
def test_another_each_builds_the_table_anew(site, options):
    def by(column, factor):
        step = sql("u", f"SELECT n * {factor} AS n FROM t WHERE {column} = @{column}", **options)
        each = {"trigger": {"table": "t", "each": {column: column}}, "steps": [step]}
        site.define(
            {"f": {"trigger": {"file": DAILY}, "steps": [{"load": {"table": "t"}}]}, "g": each}
        )

    by("day", 1)
    land_days(site, 3, 4)
    site.run()
    by("n", 10)
    site.run()
    assert (numbers(site), site.states()) == ([30, 40], {"f": "ok", "g": "ok"})


def test_a_query_that_loses_its_variable_builds_its_table_anew(local):
    define(local, 1, BY_N)
    land_days(local, 3, 4)
    local.run()
    local.loader(DAILY, [sql("u", "SELECT day, -n AS n FROM t", **BY_N)])
    local.run()
    assert (numbers(local), local.states()) == ([-4, -3], {"f": "ok"})


def test_a_log_is_never_cleared_away(local):
    count = "SELECT COUNT(*) AS n FROM t"
    for day, options in enumerate(
        [
            APPEND | {"on_rewrite": "append"},
            BY_N,
            BY_N | {"primary_key": ["n"], "sequence_by": "n"},
        ],
        1,
    ):
        local.loader(DAILY, [sql("u", count, **options)])
        land_days(local, day)
        local.run()
    assert numbers(local)[0] == 1


@pytest.mark.parametrize("obstacle", ["another step writes it too", "in/20250303.csv is gone"])
def test_redo_changes_nothing_where_rows_would_be_lost(local, obstacle):
    def edit(options):
        others = [sql("u", "SELECT day, -n AS n FROM t", name="other", **options)]
        define(local, 1, options | {"name": "own"}, *others * ("step" in obstacle), mode="replace")

    edit(APPEND)
    land_days(local, 3, 4)
    local.run()
    before = numbers(local)
    local.remove("in/20250303.csv")
    edit(BY_N)
    refused = local.cli("redo", "--yes")
    assert refused.status and obstacle in refused.err and numbers(local) == before


def test_another_name_for_a_variable_sets_off_no_old_day(local):
    for day, name in [(3, "day"), (4, "sent")]:
        step = sql("u", f"SELECT n FROM t WHERE day = @{name}", **APPEND)
        local.loader(f"in/{{{name}:%Y%m%d}}.csv", [step])
        land_days(local, day)
        report = local.run()
    assert [r.values for r in report.results if r.step == "sql"] == [{"sent": "2025-03-04"}]
    assert local.project.redo().ok and numbers(local) == [3, 4]
