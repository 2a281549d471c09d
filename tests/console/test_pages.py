"""The console's pages and its API, without a browser."""

import gzip
import html
import io
import re
import threading
from contextlib import contextmanager

import pytest
from feeds.steps import DAILY, export, land_days
from openpyxl import load_workbook
from serving.daemons import Heard, serving, until

from bqfeed.console.app import create_app
from bqfeed.console.graph import draw
from bqfeed.serving.daemon import Daemon, Timing

PAGE = {"Accept": "text/html"}
TOKEN = "a-token-of-some-length"
BY_NAME = {"steps": [{"sql": {"query": "SELECT 1 AS n", "table": "t"}}]}


@contextmanager
def console(site, token=""):
    with serving(site) as daemon:
        client = create_app(daemon, token).test_client()
        client.daemon = daemon
        yield client


def words(response):
    assert response.status_code in (200, 400), response.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def test_every_page_shows_its_facts(site):
    recipe = {"from": "t", "table": "u", "transforms": [{"derive": {"twice": "qty * 2"}}]}
    site.loader(then=[{"recipe": recipe}], columns={"qty": "INT64"})
    site.land("in/a.csv", "id,qty\n1,21\n2,4\n")
    site.land("in/b.csv.gz", gzip.compress(b"id,qty\n3,1\n4,1\n5,1\n6,1\n7,many\n"))
    run = site.project.run().run
    with console(site) as client:
        for path, facts in {
            "/": ["1 feed needs attention", "2 rows loaded"],
            "/problems": ["in/b.csv.gz", "1 id,qty 4 5,1 5 6,1 6 7,many", "What to do"],
            f"/runs/{run}": ["f : load Done", "in/a.csv", "SELECT * FROM `t`"],
            "/tables": ["main.t 2", "main.u 2"],
            "/tables/main.t?read": ["1 21 in/a.csv", "2 distinct"],
            "/steps/f/2?after=1": ["1. derive", "1 21 in/a.csv 42"],
        }.items():
            page = words(client.get(path, headers=PAGE))
            assert [fact for fact in facts if fact not in page] == [], page
        assert ("Show rows and profiles" in client.get("/tables/main.t").text) == site.is_cloud


def test_outdated_work_is_shown_with_its_reason_and_remedy(local):
    for sign in "+-":
        local.loader(DAILY, [export("{day}", f"SELECT {sign}n AS n FROM t WHERE day = @day")])
        land_days(local, 3, 4)
        local.run()
    with console(local) as client:
        assert "f has outdated work" in words(client.get("/", headers=PAGE))
        for path in ("/problems", "/feeds/f"):
            page = words(client.get(path, headers=PAGE))
            assert "out/2025-03-03.csv : An earlier definition" in page and "bqfeed redo" in page


def test_a_new_project_and_wrong_addresses(local):
    local.define({"f": BY_NAME})
    with console(local) as client:
        for path in ("/", "/feeds/f", "/runs?most=x&span=y", "/problems", "/tables", "/sql"):
            assert client.get(path).status_code == 200
        for path in ("/feeds/g", "/runs/1", "/tables/main.t", "/tables/x", "/steps/f/2"):
            assert client.get(path, headers=PAGE).status_code == 404
        assert "Not run yet" in client.get("/").text


def test_the_first_page_answers_while_a_run_holds_the_warehouse(local):
    is_held, may_end = threading.Event(), threading.Event()

    def long_run(project):
        with project.stream("SELECT 1"):
            is_held.set()
            assert may_end.wait(60)
        return project.run("f")

    local.define({"f": BY_NAME})
    with console(local) as client:
        client.get("/")
        run = client.daemon.request("f", long_run)
        assert is_held.wait(60)
        client.daemon.activity.changed()
        assert "f Running" in words(client.get("/"))
        may_end.set()
        assert run.result().ok and "f Up to date" in words(client.get("/"))


def test_many_held_files_do_not_crowd_out_what_is_known(local, monkeypatch):
    monkeypatch.setattr("bqfeed.console.view._MOST_ANSWERS", 2)
    local.loader()
    for number in range(4):
        local.land(f"in/{number}.csv", f"a,b\n1,2\n1,2,bad{number}\n")
    local.trouble()
    daemon = Daemon(local.project, Heard(), Timing())
    client = create_app(daemon, "").test_client()
    monkeypatch.setattr("bqfeed.console.view._FRESH_SECONDS", 1e12)
    first = words(client.get("/problems"))
    monkeypatch.setattr("bqfeed.project.status", lambda *_: pytest.fail("It looked again."))
    assert "3 1,2,bad3" in first and words(client.get("/problems")) == first


def test_programs_start_a_feed(local):
    fails = {"steps": [{"sql": {"query": "SELECT * FROM absent", "table": "u"}}]}
    local.define({"f": BY_NAME, "fails": fails})
    with console(local) as client:
        assert client.post("/feeds/f/run").status_code == 202
        until(lambda: client.daemon.heard.done("sql"))
        answer = client.post("/feeds/f/run?wait=true")
        assert (answer.status_code, answer.json["results"][0]["rows"]) == (200, 1)
        answer = client.post("/feeds/fails/run?wait=true")
        assert (answer.status_code, answer.json["ok"]) == (500, False)
        assert "absent" in words(client.get("/problems"))
        assert client.post("/feeds/g/run").json["problems"] == [
            {"message": 'There is no feed "g".'}
        ]
        assert client.post("/feeds/f/run?wait=maybe").status_code == 400
        client.get("/feeds/f/run")
    assert len(client.daemon.heard.done("sql")) == 2


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8765"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_site_can_neither_start_nor_read(local, headers):
    local.define({"f": BY_NAME})
    with console(local) as client:
        assert client.post("/feeds/f/run?wait=1", headers=headers).status_code == 403
        refusal = client.get("/tables", headers=headers | PAGE)
        assert refusal.status_code == 403 and "project" not in refusal.text
    assert client.daemon.heard.results == []


def test_a_token_guards_every_route(local):
    local.define({"f": BY_NAME})
    with console(local, TOKEN) as client:
        for path in ("/", "/pulse", "/sql", "/absent"):
            assert client.get(path, headers={"Authorization": "Bearer é"}).status_code == 401
        assert client.post("/feeds/f/run").status_code == 401
        bearer = {"Authorization": f"Bearer {TOKEN}", "Host": "feeds.example"}
        assert client.post("/feeds/f/run?wait=1", headers=bearer).status_code == 200
        assert client.post("/sign-in", data={"token": "wrong"}).status_code == 401
        cookie = client.post("/sign-in", data={"token": TOKEN}).headers["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=Strict" in cookie and TOKEN not in cookie
        assert client.get("/").status_code == 200
        foreign = {"Origin": "https://other.example"}
        assert client.post("/feeds/f/run", headers=foreign).status_code == 403


def test_beyond_loopback_it_does_not_start_without_a_good_token(local, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It listened."))
    monkeypatch.delenv("BQFEED_TOKEN", raising=False)
    said = local.cli("serve", "--host", "0.0.0.0")
    assert said.status == 2 and "needs a token" in said.err
    local.write(".env", "BQFEED_TOKEN=short\n")
    assert "too easy to guess" in local.cli("serve", "--host", "0.0.0.0").err


def test_the_sql_box_reads_and_never_writes(local):
    local.loader()
    local.deliver("in/a.csv", "name,qty\n=1+1,-2\nplain,3\n")
    with console(local) as client:

        def ask(sql, **form):
            return client.post("/sql", data={"sql": sql, **form})

        for sql in ("DROP TABLE t", "SELECT 1; /* x */ delete t where true", "FROM t |> INSERT t"):
            assert "only reads" in words(ask(sql))
        assert "no query" in words(ask("-- nothing"))
        assert "absent" in words(ask("SELECT absent FROM t"))
        assert "1 row" in words(ask("DECLARE x DEFAULT 1; SELECT x, '; DROP TABLE t' AS `a;b`"))
        assert "The first 1,000 rows" in words(ask("SELECT * FROM UNNEST(GENERATE_ARRAY(1, 2000))"))
        sql = "SELECT name, qty FROM t ORDER BY qty"
        assert "qty by name" in words(ask(sql))
        with ask(sql, download="csv") as file:
            assert file.text == "name,qty\n'=1+1,-2\nplain,3\n"
        with ask(sql, download="xlsx") as file:
            cell = load_workbook(io.BytesIO(file.data)).active["A2"]
        assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert len(local.rows()) == 2


def test_the_graph_runs_left_to_right_and_no_boxes_overlap(local):
    def query(sql, table):
        return [{"sql": {"query": sql, "table": table}}]

    local.define(
        {
            "a": {"trigger": {"file": "in/{day}.csv"}, "steps": [{"load": {"table": "raw_{day}"}}]},
            "b": {"trigger": {"table": "raw_*"}, "steps": query("SELECT * FROM last", "mid")},
            "c": {
                "trigger": [{"table": "mid"}, {"table": "raw_*"}],
                "steps": query("SELECT 1", "last"),
            },
            "d": {"trigger": {"schedule": "0 6 * * *"}, "steps": query("SELECT 1", "apart")},
        }
    )
    with local.project.working() as run:
        drawing = draw(run)
    arrows = {(edge.start.label, edge.end.label) for edge in drawing.edges}
    assert {("a", "raw_{day}"), ("raw_{day}", "b"), ("raw_{day}", "c"), ("mid", "c")} <= arrows
    assert all(edge.start.x + edge.start.width < edge.end.x for edge in drawing.edges)
    for one in drawing.nodes:
        assert one.x + one.width <= drawing.width and one.y + one.height / 2 <= drawing.height
        beside = [other for other in drawing.nodes if other.x == one.x and other is not one]
        assert all(abs(other.y - one.y) > one.height for other in beside)
