"""Whole projects against a plain model: late and corrected files, outages, edits and crashes.

After every run, each table and report must be what today's files and today's feeds.yaml give.
"""

import datetime as dt
import random
from collections import Counter
from itertools import chain

import pytest
from crashes import POINTS, crashing
from feeds.steps import export, sql
from msgspec.structs import replace

from bqfeed.pending import changed_rows, judge, planner, sweep

DAYS = [dt.date(2025, 3, day) for day in range(1, 6)]
TRIGGER = {"file": "in/{day:%Y%m%d}.csv"}


class Life:
    """Files of (id, sold_on, amount, version, op). A subclass has the feeds and their model."""

    droppable = ()

    def __init__(self, site, seed):
        self.site, self.rng = site, random.Random(seed)
        self.files, self.versions, self.unheard = {}, [], set()
        self.factor, self.suffix = 1, ""
        self.define()

    def define(self):
        feeds = self.feeds()
        names = self.rng.sample(list(feeds), len(feeds))
        self.site.define({name + self.suffix: feeds[name] for name in names})

    def row(self, day, id):
        return id, day, self.rng.choice([0, self.rng.randrange(1, 100)]), len(self.versions), "U"

    def path(self, day):
        return f"in/{day:%Y%m%d}.csv"

    def land(self, day=None):
        """A day's file, in any order of days. If it is there already, this corrects it."""
        day, rows = day or self.rng.choice(DAYS), []
        for id in self.rng.sample(range(1, 7), 3):
            rows.append(self.row(day, id))
            self.versions.append(rows[-1])
        self.files[day] = rows
        lines = ["id,sold_on,amount,version,op", *(",".join(map(str, row)) for row in rows)]
        self.site.land(path := self.path(day), "\n".join(lines))
        self.unheard.add(path)

    def event(self):
        self.land()
        assert self.site.project.wake(paths=self.unheard).ok

    def outage(self):
        for day in self.rng.sample(DAYS, 3):
            self.land(day)
        self.site.run()

    def crash(self):
        self.land()
        with crashing(self.rng.choice(POINTS), self.rng.randint(1, 5)):
            self.site.run()
        self.site.run()

    def undo(self):
        if len(self.files) > 1:
            key = self.rng.choice(sorted(self.files))
            with crashing(self.rng.choice(POINTS), self.rng.randint(1, 6)):
                self.site.project.undo(self.path(key))
            assert self.site.project.undo(self.path(key)).ok
            del self.files[key]

    def edit(self):
        self.factor += 1
        self.define()
        if not self.site.run().outdated:
            self.compare()
        assert self.site.project.redo().ok

    def rearrange(self):
        self.suffix += "x"
        self.define()
        assert self.site.run().results == []

    def drop(self):
        self.site.project.query(f"DROP TABLE {self.rng.choice(self.droppable)}")
        self.site.run()

    def compare(self):
        tables, reports = self.expected()
        for query, rows in tables.items():
            assert self.site.rows(query) == sorted(rows, key=repr), query
        assert self.site.reports() == {name: list(map(str, rows)) for name, rows in reports.items()}

    def sums(self, rows):
        totals = Counter()
        for _, day, amount, *_ in rows:
            totals[day] += amount * self.factor
        return +totals


class Merged(Life):
    """Any file may change any day's sales, or move one to another day."""

    droppable = ("daily", "total")

    def row(self, day, id):
        row = super().row(self.rng.choice(DAYS), id)
        return (*row[:3], self.rng.randrange(9) * 1000 + row[3], self.rng.choice("UUUD"))

    def feeds(self):
        keys = {"primary_key": "id", "sequence_by": "version", "delete_when": "op = 'D'"}
        amount = f"SELECT IFNULL(SUM(amount), 0) * {self.factor} AS amount FROM sales"
        daily = f"""SELECT sold_on, SUM(amount) * {self.factor} AS amount FROM sales
            WHERE sold_on = @on AND amount > 0 GROUP BY sold_on"""
        return {
            "sales": {"trigger": TRIGGER, "steps": [
                {"load": {"table": "sales", "mode": "merge", "on_rewrite": "replace", **keys}},
                export("on_{day}", f"{amount} WHERE sold_on = @day"),
                export("until_{day}", f"{amount} WHERE sold_on <= @day"),
                export("to_date", f"{amount} WHERE NOT sold_on > @day"),
            ]},
            "daily": {"trigger": {"table": "sales", "each": {"on": "sold_on"}}, "steps": [
                sql("daily", daily, mode="replace_partitions", partition_by="sold_on"),
            ]},
            "total": {"trigger": {"table": "daily"}, "steps": [
                sql("total", "SELECT IFNULL(SUM(amount), 0) AS amount FROM daily"),
            ]},
        }  # fmt: skip

    def drop(self):
        if self.expected()[0]["SELECT sold_on, amount FROM daily"]:
            super().drop()

    def expected(self):
        latest = {
            row[0]: row for row in sorted(chain(*self.files.values()), key=lambda row: row[3])
        }
        sums = self.sums(row for row in latest.values() if row[4] != "D")
        until = {day: sum(sums[other] for other in sums if other <= day) for day in self.files}
        reports = {f"on_{day}": [sums[day]] for day in self.files}
        reports |= {f"until_{day}": [total] for day, total in until.items()}
        tables = {"SELECT sold_on, amount FROM daily": list(sums.items())}
        if sums:
            tables["SELECT amount FROM total"] = [(sum(sums.values()),)]
        return tables, reports | {"to_date": [until[max(until)]]}


class ThroughWorkTables(Life):
    """Each day replaces a table, which later steps read."""

    droppable = ("staging", "clean", "book", "by_key")

    def feeds(self):
        clean = (
            f"SELECT id, sold_on, amount * {self.factor} AS amount FROM staging WHERE amount > 0"
        )
        return {
            "sales": {"trigger": TRIGGER, "steps": [
                {"load": {"table": "staging", "mode": "replace"}},
                sql("clean", clean),
                sql("book", "SELECT * FROM clean", mode="append"),
                sql("by_key", "SELECT * FROM clean", mode="merge", primary_key=["id", "sold_on"]),
                export("on_{day}", "SELECT IFNULL(SUM(amount), 0) AS amount FROM clean"),
                export("latest", "SELECT COUNT(*) AS n FROM clean"),
            ]},
        }  # fmt: skip

    def expected(self):
        rows = [
            (id, day, n * self.factor)
            for file in self.files.values()
            for id, day, n, *_ in file
            if n
        ]
        last, columns = max(self.files), "SELECT id, sold_on, amount FROM"
        newest = [row for row in rows if row[1] == last]
        sums = self.sums(row for file in self.files.values() for row in file)
        tables = {f"{columns} book": rows, f"{columns} by_key": rows, f"{columns} clean": newest}
        tables["SELECT DISTINCT sold_on FROM staging"] = [(last,)]
        return tables, {f"on_{day}": [sums[day]] for day in self.files} | {"latest": [len(newest)]}


class Appended(Life):
    """A corrected file replaces its rows, and the queries after it take back theirs."""

    droppable = ("sales", "daily", "metrics")

    def feeds(self):
        of_day = "FROM sales WHERE sold_on = @day AND amount > 0 GROUP BY sold_on"
        total = f"SELECT sold_on, SUM(amount) * {self.factor} AS amount {of_day}"
        count = f"SELECT sold_on, -COUNT(*) AS amount {of_day}"
        metrics = [sql("metrics", total, mode="append"), sql("metrics", count, mode="append")]
        return {
            "sales": {"trigger": TRIGGER, "steps": [
                {"load": {"table": "sales", "on_rewrite": "replace"}},
                *self.rng.sample(metrics, 2),
                sql("daily", total, mode="replace_partitions", partition_by="sold_on"),
            ]},
            "report": {"trigger": {"table": "daily"}, "steps": [
                export("total", "SELECT IFNULL(SUM(amount), 0) AS amount FROM daily"),
            ]},
        }  # fmt: skip

    def row(self, day, id):
        row = super().row(day, id)
        return row if self.versions else (*row[:2], 1, *row[3:])

    def expected(self):
        rows = [row for file in self.files.values() for row in file]
        sums, counts = self.sums(rows), Counter(row[1] for row in rows if row[2])
        metrics = [*sums.items(), *((day, -count) for day, count in counts.items())]
        columns = "SELECT sold_on, amount FROM"
        tables = {f"{columns} daily": list(sums.items()), f"{columns} metrics": metrics}
        return tables, {"total": [sum(sums.values())]}


class Resent(Appended):
    """Suppliers send files again under other names, and people move them."""

    def __init__(self, site, seed):
        self.names, self.folder = {}, "in"
        super().__init__(site, seed)

    def feeds(self):
        feeds = super().feeds()
        feeds["sales"]["trigger"] = {"file": self.folder + "/{day:%Y%m%d}*.csv"}
        feeds["sales"]["steps"][0]["load"]["on_copy"] = "skip"
        return feeds

    def path(self, day):
        return f"{self.folder}/{day:%Y%m%d}{self.names.setdefault(day, '')}.csv"

    def event(self):
        super().event()
        day = self.rng.choice(sorted(self.files))
        path = self.path(day)
        self.site.land(copy := path.replace(".csv", " (1).csv"), self.site.files(self.folder)[path])
        assert self.site.project.wake(paths=[copy]).ok
        self.site.remove(copy)
        self.names[day] += "m"
        self.site.move(path, self.path(day))
        assert self.site.project.wake(paths=[self.path(day)]).ok

    def rearrange(self):
        for path in self.site.files(self.folder):
            self.site.move(path, f"x{path}")
        self.folder = f"x{self.folder}"
        self.define()
        assert "done" not in {result.outcome for result in self.site.run().results}


class Shops(Life):
    """Each shop sends a day in two parts. They fill partitions, and are merged as corrections."""

    droppable = ("sales", "by_key")

    def feeds(self):
        keys = {"primary_key": "id", "sequence_by": "version", "on_rewrite": "replace"}
        partitions = {"partition_by": "sold_on", "allow_shrink": True, "on_copy": "load"}
        return {
            "sales": {"trigger": {"file": "in/{shop}_{day:%Y%m%d}_*.csv"}, "steps": [
                {"load": {"table": "sales", "mode": "replace_partitions", **partitions}},
                {"load": {"table": "by_key", "mode": "merge", **keys}},
                export("total", f"SELECT SUM(amount) * {self.factor} AS amount FROM sales"),
            ]},
        }  # fmt: skip

    def row(self, day, id):
        row = super().row(self.rng.choice(DAYS[:3]), id)
        return (*row[:3], self.rng.randrange(9) * 1000 + row[3], "U")

    def land(self, day=None):
        super().land((self.rng.choice(("north", "south")), day or DAYS[0], self.rng.choice("ab")))

    def path(self, key):
        return "in/{}_{:%Y%m%d}_{}.csv".format(*key)

    def expected(self):
        rows = [(shop, day, row) for (shop, day, _), file in self.files.items() for row in file]
        owner = {(shop, row[1]): day for shop, day, row in sorted(rows)}
        sales = [row for shop, day, row in rows if owner[shop, row[1]] == day]
        latest = {row[0]: row for *_, row in sorted(rows, key=lambda each: each[2][3])}
        columns = "SELECT id, sold_on, amount, version, op FROM"
        tables = {f"{columns} sales": sales, f"{columns} by_key": list(latest.values())}
        return tables, {"total": [sum(row[2] for row in sales) * self.factor]}


def live(site, kind, seed, moves):
    life = kind(site, seed)
    turns = (
        life.event,
        life.event,
        life.outage,
        life.crash,
        life.edit,
        life.rearrange,
        life.drop,
        life.undo,
        life.undo,
    )
    for turn in (life.event, *life.rng.choices(turns, k=moves)):
        turn()
        life.unheard.clear()
        life.compare()
        assert set(site.states().values()) == {"ok"}, site.cli("status", *site.states()).out


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("kind", [Merged, ThroughWorkTables, Appended, Resent, Shops])
def test_a_project_is_its_model(site, monkeypatch, kind, seed):
    if seed == 2:
        if site.is_cloud:
            pytest.skip("One life of each kind is enough for the emulators.")
        monkeypatch.setattr(sweep, "many_files", lambda _: 1)
    live(site, kind, seed, moves=2 if site.is_cloud else 12)


def without_changed_rows(monkeypatch):
    monkeypatch.setattr(changed_rows.Changes, "commits", lambda *_: {})
    return Merged


def without_turns(monkeypatch):
    monkeypatch.setattr(planner.Planner, "_turns", lambda _, steps, causes: [causes])
    return ThroughWorkTables


def without_edits(monkeypatch):
    rule = judge.Judge.__call__
    monkeypatch.setattr(
        judge.Judge,
        "__call__",
        lambda self, work, past, setting: rule(
            self, work, past and replace(past, is_edited=False), setting
        ),
    )
    return Appended


@pytest.mark.parametrize("damage", [without_changed_rows, without_turns, without_edits])
def test_the_model_notices_a_missing_rule(local, monkeypatch, damage):
    with pytest.raises(AssertionError, match=r"SELECT|'on_|'until_|Outdated in"):
        live(local, damage(monkeypatch), seed=1, moves=12)
