"""A table that each day's report reads whole: its corrections reach them, and its news does not."""

from feeds.steps import DAILY, done, export, land_days, sql

REPORT = "SELECT SUM(n) * (SELECT SUM(rate) FROM rates) AS v FROM t WHERE day = @day"


def define(site, factor=1):
    rates = sql("rates", f"SELECT rate * {factor} AS rate FROM raw")
    site.define(
        {
            "f": {
                "trigger": {"file": DAILY},
                "steps": [{"load": {"table": "t"}}, export("{day}", REPORT)],
            },
            "rates": {"trigger": {"file": "rates/*"}, "steps": [{"load": {"table": "raw"}}, rates]},
        }
    )


def start(site):
    define(site)
    site.land("rates/a.csv", "rate\n1\n")
    site.land("rates/b.csv", "rate\n10\n")
    land_days(site, 3, 4)
    site.run()


def values(site):
    return [int(value) for (value,) in site.reports().values()]


def test_undo_redo_and_erase_make_the_reports_again(site):
    start(site)
    assert "out/{day}.csv" in site.cli("undo", "rates/b.csv", "--yes").out
    assert values(site) == [3, 4]
    assert site.project.redo("rates/b.csv").ok and values(site) == [33, 44]
    assert site.project.erase("raw", "rate = 1").ok and values(site) == [30, 40]
    assert done(site.deliver("rates/c.csv", "rate\n100\n")) == ["raw", "rates"]
    assert values(site) == [30, 40] and set(site.states().values()) == {"ok"}


def test_an_edit_outdates_them(local):
    start(local)
    define(local, factor=2)
    assert local.run().outdated == 2 and values(local) == [33, 44]
    assert local.project.redo().ok and values(local) == [66, 88]
    assert set(local.states().values()) == {"ok"}


def test_an_event_follows_changed_rows_though_it_first_looks_at_the_lookup(local):
    start(local)
    local.land("in/20250305.csv", "day,n\n2025-03-03,1\n")
    local.project.wake(paths=["in/20250305.csv"])
    assert local.reports()["2025-03-03"] == ["44"]
