"""Google's reference engine works out what bqfeed's commits leave, and what they are billed."""

import datetime as dt
import re

import oracle
import pytest
from proxy import sql_of

from bqfeed.dialect import Dialect
from bqfeed.gcp.tables import Tables
from bqfeed.schema import TableName

TABLE = re.compile(r"`([\w-]+)`\.`(\w+)`\.`([\w-]+)`")
DIALECT = Dialect()
# For each type, a lesser value and a greater.
VALUES = {
    "INT64": ("-9223372036854775807", "9223372036854775807"),
    "FLOAT64": ("-0.507299", "67.174118"),
    "NUMERIC": ("0.000000001", "99999999999999999999999999999"),
    "STRING": ("it's \\", "\u00e9\U0001f642"),
    "BOOL": ("false", "true"),
    "DATE": ("1960-01-01", "2159-12-31"),
    "TIME": ("00:00:00", "23:59:59.999999"),
    "DATETIME": ("1969-12-31 23:59:59.999999", "2025-03-30 02:30:00"),
    "TIMESTAMP": ("1969-12-31T23:59:59.999999Z", "2025-03-30T02:30:00+02:00"),
}


def statements_of(job):
    """With its parameters written out, and without those on the ledger and the fence."""
    sql = sql_of(job)
    for each in job["configuration"].get("query", {}).get("queryParameters", ()):
        sql = sql.replace(f"@{each['name']}", DIALECT.text(each["parameterValue"]["value"]))
    own = r"BEGIN|COMMIT|(UPDATE|INSERT INTO) \S*`(fence_\w+|ledger)`|CREATE TABLE"
    return [each for each in sql.split(";\n") if each and not re.match(own, each)]


class Replay:
    """Scripts as one query: each change makes a new WITH entry of its table's rows."""

    def __init__(self, site):
        self._tables, self._entries, self._latest = Tables(site.google), [], {}

    def _fields(self, name):
        project, dataset, table = TABLE.fullmatch(name).groups()
        return self._tables.get(TableName(dataset, table, project)).fields

    def _set(self, name, select):
        self._entries.append(f"v{len(self._entries)} AS ({select})")
        self._latest[name] = f"v{len(self._entries) - 1}"

    def _rows(self, name):
        if name not in self._latest:
            nulls = (f"{DIALECT.null(f)} AS `{f.name}`" for f in self._fields(name))
            self._set(name, f"SELECT {', '.join(nulls)} LIMIT 0")
        return self._latest[name]

    def _read(self, sql):
        return re.sub(rf"{TABLE.pattern}|_bqfeed_kept_\d+", lambda name: self._rows(name[0]), sql)

    def run(self, statement):
        if found := re.fullmatch(r"(?s)CREATE TEMP TABLE (\w+) AS (.*)", statement):
            self._set(found[1], self._read(found[2]))
        elif found := re.fullmatch(r"(?s)DELETE FROM (\S+) AS (\w+) WHERE (.*)", statement):
            rows, gone = self._rows(found[1]), self._read(found[3])
            self._set(found[1], f"SELECT * FROM {rows} AS {found[2]} WHERE ({gone}) IS NOT TRUE")
        elif found := re.fullmatch(r"(?s)INSERT INTO (\S+) \((.*?)\) (SELECT.*)", statement):
            rows, new = self._rows(found[1]), self._read(found[3])
            self._set(found[1], f"SELECT {found[2]} FROM {rows} UNION ALL ({new})")
        else:
            assert statement.lstrip().startswith("SELECT"), statement

    def result(self, columns):
        (name,) = (name for name in self._latest if name.endswith("`t`"))
        entries = ", ".join(self._entries)
        return sorted(oracle.evaluate(f"WITH {entries} SELECT {columns} FROM {self._rows(name)}"))


def replayed(cloud, proxies, columns="note"):
    replay = Replay(cloud)
    for job in proxies.bigquery.jobs:
        for statement in statements_of(job):
            replay.run(statement)
    return replay.result(columns)


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_every_type_as_a_key(cloud, proxies, mode):
    low, high = (",".join(each) for each in zip(*VALUES.values(), strict=True))
    columns = {f"a_{type.lower()}": type for type in VALUES}
    cloud.loader(mode=mode, primary_key=[*columns], sequence_by="v", columns=columns)
    header = f"{','.join(columns)},v,note\n"
    cloud.deliver("in/a.csv", f"{header}{low},2,stays\n{high},1,old\n")
    cloud.deliver("in/b.csv", f"{header}{low},1,late\n{high},2,new\n")
    earlier = [["late"], ["old"]] * (mode == "history")
    assert replayed(cloud, proxies) == sorted([["new"], ["stays"], *earlier])
    if mode == "history":
        assert replayed(cloud, proxies, "IF(valid_to IS NULL, note, '')")[2:] == [
            ["new"],
            ["stays"],
        ]


@pytest.mark.parametrize("type", ["INT64", "FLOAT64", "NUMERIC", "DATE", "DATETIME", "TIMESTAMP"])
def test_every_type_as_a_sequence(cloud, proxies, type):
    low, high = VALUES[type]
    cloud.loader(mode="merge", primary_key="id", sequence_by="v", columns={"v": type})
    cloud.deliver("in/a.csv", f"id,v,note\n1,{high},stays\n2,{low},old\n")
    cloud.deliver("in/b.csv", f"id,v,note\n1,{low},late\n2,{high},new\n")
    assert replayed(cloud, proxies) == [["new"], ["stays"]]


@pytest.mark.parametrize("type", ["DATE", "DATETIME", "TIMESTAMP"])
def test_every_type_as_a_partition(cloud, proxies, type):
    low, high = VALUES[type]
    cloud.loader(mode="replace_partitions", partition_by="v", files="latest", columns={"v": type})
    cloud.deliver("in/1.csv", f"v,note\n{low},old\n{high},stays\n")
    cloud.deliver("in/2.csv", f"v,note\n{low},new\n")
    assert replayed(cloud, proxies) == [["new"], ["stays"]]


# A table of 1 TB in 365 partitions, by the bytes of each column in a row.
WIDTHS = {"id": 8, "v": 8, "day": 8, "valid_from": 8, "valid_to": 8, "_source_file": 30}
ROW = 500


def scans(node):
    if node.DESCRIPTOR.name == "ResolvedTableScanProto":
        yield node.table.name, {column.name for column in node.parent.column_list}
    for field, value in node.ListFields():
        for child in () if not field.message_type else value if field.is_repeated else [value]:
            yield from scans(child)


def gigabytes(statement, tables):
    """By Google's formula: the columns that it names, and all that a DELETE may change."""
    names = set(TABLE.findall(statement))
    fields = {".".join(n): tables.get(TableName(n[1], n[2], n[0])).fields for n in names}
    read = [own for name, own in scans(oracle.analyze(statement, fields)) if name == "t"]
    if re.match(r"(INSERT INTO|TRUNCATE TABLE) \S*`t`", statement):
        read = read[1:]
    width = sum(WIDTHS.get(name, ROW - sum(WIDTHS.values())) for name in set().union(*read))
    width += ROW * bool(re.match(r"DELETE FROM \S*`t`", statement))
    ranges = set(re.findall(r"`day` >= CAST\('(\S+)' AS DATE\) AND \S+ < CAST\('(\S+)'", statement))
    days = sum((dt.date.fromisoformat(b) - dt.date.fromisoformat(a)).days for a, b in ranges)
    return 1000 * width / ROW * (days or 365) / 365


THREE_DAYS = 1000 * 3 / 365
# An expert first finds the partitions that hold the keys, since a row's day may change.
BY_HAND = {"append": 0, "replace": 0, "replace_partitions": THREE_DAYS}
BY_HAND |= dict.fromkeys(["merge", "history"], 1000 * 16 / ROW + THREE_DAYS)


@pytest.mark.parametrize("mode", BY_HAND)
def test_a_batch_is_billed_at_most_twice_an_experts_job(cloud, proxies, monkeypatch, mode):
    monkeypatch.setattr("bqfeed.writing.modes.merge._WORTH_PRUNING", 0)
    keys = {"primary_key": "id", "sequence_by": "v"} if mode in ("merge", "history") else {}
    cloud.loader("in/{on:%Y%m%d}.csv", mode=mode, partition_by="day", **keys)
    for version in (1, 2):
        proxies.bigquery.jobs.clear()
        rows = "".join(f"{n},{version},2025-0{n}-01,text {version}\n" for n in (1, 3, 5))
        cloud.deliver(f"in/2025060{version}.csv", f"id,v,day,note\n{rows}")
    billed, kept = 0, {}
    for statement in (each for job in proxies.bigquery.jobs for each in statements_of(job)):
        for name, fields in kept.items():
            statement = re.sub(rf"\b{name}\b", fields, statement)
        if found := re.fullmatch(r"(?s)CREATE TEMP TABLE (\w+) AS (.*)", statement):
            statement = found[2]
            kept[found[1]] = like(statement, Tables(cloud.google))
        billed += (
            0 if statement.startswith("TRUNCATE") else gigabytes(statement, Tables(cloud.google))
        )
    assert BY_HAND[mode] / 2 <= billed <= 2 * BY_HAND[mode]


def like(select, tables):
    """A query with the same columns, which reads no table."""

    def empty(name):
        fields = tables.get(TableName(name[2], name[3], name[1])).fields
        return f"(SELECT {', '.join(f'{DIALECT.null(f)} AS `{f.name}`' for f in fields)})"

    return lambda _: f"({TABLE.sub(empty, select)})"
