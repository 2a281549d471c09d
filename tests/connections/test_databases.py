"""PostgreSQL and MariaDB."""

import datetime as dt
import signal
import subprocess
import sys
import time
from decimal import Decimal

import pytest
from connections import rig
from connections.projects import KEYED, connection_to, fetching, ids

BOTH = pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
NOON = dt.datetime(2025, 3, 1, 12, 0, 0, 123456)
EXACT = {
    "postgresql": [
        (
            "numeric(38, 9)",
            "-99999999999999999999999999999.999999999",
            Decimal("-" + "9" * 29 + "." + "9" * 9),
        ),
        ("numeric", "1.50", Decimal("1.5")),
        ("real", "0.5", 0.5),
        ("timestamptz", "'2025-03-01 14:00:00.123456+02'", NOON.replace(tzinfo=dt.UTC)),
        ("timestamp", "'2025-03-01 12:00:00.123456'", NOON),
        ("time", "'12:00:00.123456'", NOON.time()),
        ("uuid", f"'{'0' * 31}a'", "00000000-0000-0000-0000-00000000000a"),
        ("jsonb", """'{"a": 9007199254740993}'""", '{"a": 9007199254740993}'),
        ("interval", "'1 day 2 hours'", "P1DT2H"),
        ("bytea", r"'\x00ff'", b"\0\xff"),
        ("numeric[]", "'{1.5,2}'", [Decimal("1.5"), Decimal(2)]),
        ("inet[]", "'{10.0.0.1/8}'", ["10.0.0.1/8"]),
        # BigQuery's types have no place for these.
        ("numeric", "1e-21", "0.000000000000000000001"),
        ("numeric(12, 2)", "'NaN'", "NaN"),
        ("date", "'infinity'", "infinity"),
        ("timestamptz", "'-infinity'", "-infinity"),
        ("time", "'24:00'", "24:00:00"),
        ("int[]", "'{1,NULL}'", "{1,NULL}"),
        ("int[]", "'{{1,2},{3,4}}'", "{{1,2},{3,4}}"),
    ],
    "mariadb": [
        ("bigint unsigned", str(2**64 - 1), Decimal(2**64 - 1)),
        ("tinyint(1)", "2", 2),
        ("float", "16777216", 16777216.0),
        ("decimal(5, 2)", "-999.99", Decimal("-999.99")),
        ("timestamp(6) NULL", "'2025-03-01 17:45:00.123456'", NOON.replace(tzinfo=dt.UTC)),
        ("datetime(6)", "'2025-03-01 12:00:00.123456'", NOON),
        ("time(6)", "'12:00:00.123456'", NOON.time()),
        ("bit(9)", "b'100000001'", Decimal(257)),
        ("varbinary(4)", "x'00ff'", b"\0\xff"),
        ("varchar(9) CHARACTER SET latin1 COLLATE latin1_bin", "'Zoë'", "Zoë"),
        ("year", "2025", 2025),
        ("decimal(65, 30)", "1e-21", "0.000000000000000000001000000000"),
        ("date", "'0000-00-00'", "0000-00-00"),
        ("datetime", "'2025-00-00'", "2025-00-00 00:00:00"),
        ("time", "'-838:59:59'", "-838:59:59"),
    ],
}


@BOTH
def test_each_value_comes_exactly_or_as_text(site, servers, monkeypatch, own, kind):
    types, literals, values = zip(*EXACT[kind], strict=True)
    columns = ", ".join(f"c{n} {type}" for n, type in enumerate(types))
    lax = "SET sql_mode = '';" * (kind == "mariadb")
    servers(kind).sql(
        f"{lax} CREATE TABLE {own} ({columns}); INSERT INTO {own} VALUES ({', '.join(literals)})"
    )
    fetching(site, connection_to(servers(kind), monkeypatch), {"table": own}, mode="replace")
    site.run("f")
    (row,) = site.records()
    assert [(row[f"c{n}"], type(row[f"c{n}"])) for n in range(len(types))] == [
        (v, type(v)) for v in values
    ]


def test_a_later_value_that_fits_no_type_is_held_and_text_stays_text(
    local, servers, monkeypatch, own
):
    database = servers("postgresql")
    database.sql(f"CREATE TABLE {own} AS SELECT 1 id, date '2025-03-01' a, date 'infinity' b")
    fetching(local, connection_to(database, monkeypatch), {"table": own, "cursor": "id"})
    local.run("f")
    for id in (2, 3):
        database.sql(f"INSERT INTO {own} VALUES ({id}, '2025-03-02', '2025-03-02')")
        local.run("f")
    assert local.rows("SELECT id, b FROM t") == [
        (1, "infinity"),
        (2, "2025-03-02"),
        (3, "2025-03-02"),
    ]
    database.sql(f"INSERT INTO {own} VALUES (4, 'infinity', NULL)")
    assert '"a"' in local.trouble("f")


@BOTH
@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("int", (9, 10, 11)),
        ("decimal(9, 2)", (9.5, 10.25, 11)),
        ("date", ("'2025-03-01'", "'2025-03-02'", "'2025-03-03'")),
        ("instant", tuple(f"'2025-03-01 10:00:00.00000{n}'" for n in (1, 2, 3))),
    ],
)
def test_rows_at_the_cursor_and_with_none_land_once(
    local, servers, monkeypatch, own, kind, type, values
):
    database = servers(kind)
    type = type.replace("instant", "timestamptz" if kind == "postgresql" else "timestamp(6) NULL")
    database.sql(f"CREATE TABLE {own} (id int, at {type})")
    fetching(local, connection_to(database, monkeypatch), {"table": own, "cursor": "at"})
    first, second, third = values
    local.run("f")
    for rows in (
        f"(1, {first}), (2, {second}), (3, NULL)",
        f"(2, {second}), (4, NULL)",
        f"(5, {third})",
    ):
        database.sql(f"INSERT INTO {own} VALUES {rows}")
        local.run("f")
    database.sql(f"ALTER TABLE {own} ADD note text")
    assert local.run("f").results[0].outcome == "unchanged"
    assert ids(local) == [1, 2, 2, 3, 4, 5]


def test_lookback_finds_a_transaction_that_was_open(site, servers, monkeypatch, own):
    database = servers("postgresql")
    database.sql(f"CREATE TABLE {own} (id int, at timestamptz DEFAULT now())")
    fetching(
        site,
        connection_to(database, monkeypatch),
        {"table": own, "cursor": "at", "lookback": "5m"},
        **KEYED,
    )
    with subprocess.Popen(database.client, stdin=-1, stdout=-1, text=True) as slow:
        print(f"BEGIN; INSERT INTO {own} VALUES (1) RETURNING id;", file=slow.stdin, flush=True)
        slow.stdout.readline()
        database.sql(f"INSERT INTO {own} VALUES (2)")
        site.run("f")
        slow.communicate("COMMIT")
    site.run("f")
    assert ids(site) == [1, 2]


@BOTH
def test_many_batches(local, servers, monkeypatch, own, kind):
    numbers = "generate_series(1, 150000) AS s (seq)" if kind == "postgresql" else "seq_1_to_150000"
    query = f"SELECT seq AS id, seq % 3 AS at, md5(concat(seq, '')) AS note FROM {numbers}; "
    fetching(local, connection_to(servers(kind), monkeypatch), {"query": query, "cursor": "at"})
    assert [local.run("f").results[0].rows for _ in range(2)] == [150_000, 0]
    assert local.rows("SELECT COUNT(DISTINCT id), COUNT(*) FROM t") == [(150_000, 150_000)]


@BOTH
def test_a_value_stays_a_value_in_a_query(local, servers, monkeypatch, kind):
    fetch = {"query": "SELECT {shop} AS a, '{shop}' AS b, '{x}' AS c -- {shop}"}
    fetching(
        local, connection_to(servers(kind), monkeypatch), fetch, trigger={"file": "go/{shop}.txt"}
    )
    local.deliver("go/x' OR '1'='1.txt", "go")
    assert local.rows() == [("x' OR '1'='1", "x' OR '1'='1", "{x}")]


@BOTH
def test_a_database_is_only_read(local, servers, monkeypatch, own, kind):
    database = servers(kind)
    database.sql(f"CREATE SEQUENCE {own}")
    call = f"nextval('{own}')" if kind == "postgresql" else f"nextval({own})"
    fetching(local, connection_to(database, monkeypatch), {"query": f"SELECT {call} AS id"})
    assert "only" in local.trouble("f").lower()
    assert database.sql(f"SELECT {call}") == "1"


def test_a_read_that_fails_half_way_lands_nothing(local, servers, monkeypatch, no_pauses):
    for ending in (
        "1 / (200000 - n)",
        "CASE WHEN n = 200000 THEN pg_terminate_backend(pg_backend_pid()) END",
    ):
        query = f"SELECT n AS id, md5(n::text), {ending} AS x FROM generate_series(1, 210000) n"
        fetching(
            local,
            connection_to(servers("postgresql"), monkeypatch),
            {"query": query, "cursor": "id"},
        )
        assert local.trouble("f")
        assert local.files("in") == {} and bool(no_pauses) == ("terminate" in ending)


def test_ctrl_c_does_not_wait_for_a_slow_query(local, servers, monkeypatch, own):
    server = servers("postgresql")
    query = f"SELECT 1 AS {own} FROM pg_sleep(600)"
    fetching(local, connection_to(server, monkeypatch), {"query": query})
    process = subprocess.Popen([sys.executable, "-m", "bqfeed", "-C", local.folder, "run", "f"])
    asleep = f"FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%{own}%'"
    while not server.sql(f"SELECT pid {asleep}") and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    try:
        assert (process.wait(30), local.files("in")) == (130, {})
    finally:
        server.sql(f"SELECT pg_terminate_backend(pid) {asleep}")


@BOTH
def test_tls_is_verified_against_ca(local, servers, monkeypatch, authority, kind):
    connection = connection_to(servers(kind), monkeypatch)
    fetching(local, connection | {"ca": authority.stranger}, {"query": "SELECT 1 AS id"})
    assert "certificate" in local.trouble("f")
    fetching(local, connection | {"ca": authority.text}, {"query": "SELECT 1 AS id"})
    local.run("f")
    assert ids(local) == [1]


@BOTH
def test_check_says_what_is_wrong(local, servers, monkeypatch, own, kind):
    servers(kind).sql(f"CREATE TABLE {own} (id int, name text)")
    connection = connection_to(servers(kind), monkeypatch)
    for fetch, words in (
        ({"table": "absent"}, "exist"),
        ({"table": own, "cursor": "ID"}, 'match: "id"'),
        ({"table": own, "cursor": "name"}, "no exact number"),
    ):
        fetching(local, connection, fetch)
        said = local.cli("check")
        assert (said.status, words in said.err, rig.PASSWORD in said.err) == (2, True, False), (
            said.err
        )
    local.define({}, connections={"c": connection})
    assert local.cli("check").status == 0
    monkeypatch.setenv("DB_PASSWORD", "wrong-one")
    assert "password" in local.cli("check").err


@BOTH
def test_load_takes_a_databases_address(local, servers, monkeypatch, own, kind):
    servers(kind).sql(f"CREATE TABLE {own} AS SELECT 1 AS id")
    url = connection_to(servers(kind), monkeypatch)["url"]
    for id in (2, 3):
        assert local.cli("load", f"{url}/{own}", "t").status == 0
        servers(kind).sql(f"INSERT INTO {own} VALUES ({id})")
    assert ids(local) == [1, 2]
