"""The console's pages and its API, without a browser."""

import datetime as dt
import gzip
import io
import re
import signal
import threading
import time

import httpx
import pytest
from console.clients import PAGE, answered, console, sent, words
from feeds.steps import DAILY, export, land_days
from openpyxl import load_workbook
from servers import Server
from serving.daemons import Heard, until

from bqfeed.console.app import create_app
from bqfeed.console.graph import draw
from bqfeed.console.wording import relative
from bqfeed.serving.daemon import Daemon, Timing

TOKEN = "a-token-of-some-length"
ENDLESS = "SELECT SUM(a.n * b.n + c.n * d.n) FROM t a, t b, t c, t d"
BY_NAME = {"steps": [{"sql": {"query": "SELECT 1 AS n", "table": "t"}}]}


def test_every_page_shows_its_facts(site):
    recipe = {"from": "t", "table": "u", "transforms": [{"derive": {"twice": "qty * 2"}}]}
    site.loader(then=[{"recipe": recipe}], columns={"qty": "INT64"})
    site.land("in/a.csv", "id,qty\n1,21\n2,4\n")
    site.land("in/b.csv.gz", gzip.compress(b"id,qty\n3,1\n4,1\n5,1\n6,1\n7,many\n"))
    run = site.project.run().run
    with console(site) as client:
        for path, facts in {
            "/": ["1 feed needs attention", "2 rows loaded"],
            "/problems": ["in/b.csv.gz", "1 id,qty 4 5,1 5 6,1 6 7,many", "max_bad_records"],
            "/files/in/a.csv": ["2 rows into", "by a run of f", "f : recipe"],
            f"/runs/{run}": ["f : load Done", "in/a.csv", "SELECT * FROM `t`"],
            "/tables": ["main.t 2", "main.u 2"],
            "/tables/main.t?read": ["1 21 in/a.csv", "2 distinct"],
            "/steps/f/2?after=1": ["1. derive", "1 21 in/a.csv 42"],
        }.items():
            page = words(answered(client, client.get(path, headers=PAGE)))
            assert [fact for fact in facts if fact not in page] == [], page
        assert ("Show rows and profiles" in client.get("/tables/main.t").text) == site.is_cloud


def test_rows_are_put_down_only_to_the_files_that_gave_them(local):
    local.define(
        {n: {"trigger": {"file": f"{n}/*"}, "steps": [{"load": {"table": n}}]} for n in "ab"}
    )
    for path, row in (("a/1.csv", "1,2"), ("b/1.csv", "3,4"), ("b/2.csv", "5,6,7")):
        local.land(path, f"id,qty\n0,0\n{row}\n")
    local.project.run()
    local.refuse("b/3.csv", "id,qty\n0,0\n8,9,10\n")
    with console(local) as client:
        table, runs = (
            words(client.get(path, headers=PAGE)) for path in ("/tables/main.b", "/runs")
        )
    assert "from b/1.csv" in table and "and others" not in table
    assert "4 rows from a/1.csv, b/1.csv" in runs and "1 more" not in runs


def test_outdated_work_is_shown_with_its_reason_and_remedy(local):
    for sign in "+-":
        local.loader(DAILY, [export("{day}", f"SELECT {sign}n AS n FROM t WHERE day = @day")])
        land_days(local, 3, 4)
        local.run()
    with console(local) as client:
        assert "f has outdated work" in words(client.get("/", headers=PAGE))
        for path in ("/problems", "/feeds/f"):
            page = words(answered(client, client.get(path, headers=PAGE)))
            assert "out/2025-03-03.csv : An earlier definition" in page and "Do it again" in page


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
    client = create_app(daemon).test_client()
    monkeypatch.setattr("bqfeed.console.view._FRESH_SECONDS", 1e12)
    first = words(client.get("/problems"))
    monkeypatch.setattr("bqfeed.status.status", lambda *_: pytest.fail("It looked again."))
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
        assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and TOKEN not in cookie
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


def test_a_sign_in_keeps_the_page_and_ends(local, monkeypatch):
    local.define({"f": BY_NAME})
    tokens = [TOKEN]
    with console(local, lambda: tokens[-1]) as client:

        def sign_in(page="/"):
            return client.post("/sign-in", data={"token": tokens[-1], "page": page}).location

        assert 'value="/runs?q=a"' in client.get("/runs?q=a", headers=PAGE).text
        assert [sign_in(page) for page in ("/runs?q=a", "//other.example", "/\\other.example")] == [
            "/runs?q=a",
            "/",
            "/",
        ]
        link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
        assert 'href="/tables"' in client.get("/tables", headers=link).text
        cookie = client.get_cookie("bqfeed_session").value
        client.post("/sign-out")
        client.set_cookie("bqfeed_session", cookie)
        assert client.get("/").status_code == 401
        sign_in()
        tokens.append("another-token-of-some-length")
        assert client.get("/").status_code == 401
        monkeypatch.setattr("bqfeed.console.guard._SESSION_SECONDS", 0)
        sign_in()
        client.set_cookie(
            "bqfeed_session", next(reversed(client.application.extensions["guard"]._sessions))
        )
        assert client.get("/").status_code == 401


def test_behind_a_proxy(site, monkeypatch):
    monkeypatch.setenv("BQFEED_TOKEN", TOKEN)
    site.define({"f": BY_NAME})

    class Proxy(Server):
        def answer(self, request):
            headers = {**request.headers, "X-Forwarded-Proto": "https"}
            reply = httpx.request(
                request.command,
                inner + request.path,
                headers=headers,
                content=request.body,
                timeout=60,
            )
            request.send(
                reply.status_code,
                reply.content,
                dict(reply.headers.items() - {("content-length", reply.headers["content-length"])}),
            )

    with site.start("serve", "--port", "0") as server, Proxy() as proxy:
        try:
            inner = re.search(r"http://[\d.:]+", server.stderr.readline())[0]
            outside = {"Host": "feeds.example", "Origin": "https://feeds.example"}
            signed = httpx.post(
                f"{proxy.url}/sign-in", data={"token": TOKEN, "page": "/sql"}, headers=outside
            )
            cookie = signed.headers["Set-Cookie"]
            assert (signed.headers["Location"], "Secure" in cookie) == ("/sql", True)
            outside["Cookie"] = cookie.partition(";")[0]
            assert httpx.post(
                f"{proxy.url}/feeds/f/run?wait=1", headers=outside, timeout=60
            ).json()["ok"]
            assert "Drop a file" in httpx.get(f"{proxy.url}/new", headers=outside, timeout=60).text
        finally:
            server.terminate()
    assert site.rows("SELECT n FROM t") == [(1,)]


def test_the_sql_box_reads_and_never_writes(site):
    site.loader()
    site.deliver("in/a.csv", "name,qty\n=1+1,-2\nplain,3\n")
    with console(site) as client:
        for sql in (
            "DROP TABLE t",
            r"SELECT 1 AS `a\`b`; DELETE FROM t WHERE TRUE; SELECT 1 AS `c`",
            "EXECUTE IMMEDIATE 'DELETE FROM t WHERE TRUE'",
        ):
            page = sent(client, "/sql", sql=sql)
            assert page.status_code == 400 and ("only reads" in page.text or site.is_cloud), sql
        assert "no query" in words(sent(client, "/sql", sql="-- nothing"))
        assert "only reads" not in words(sent(client, "/sql", sql="SELCT 1"))
        many = "SELECT * FROM UNNEST(GENERATE_ARRAY(1, 2000))"
        assert "The first 1,000 rows" in words(sent(client, "/sql", sql=many))
        page = sent(client, "/sql", sql="SELECT name, qty FROM t ORDER BY qty")
        assert "qty by name" in words(page)
        with answered(client, client.get(f"{page.request.path}/rows.csv")) as file:
            assert file.text == "name,qty\n'=1+1,-2\nplain,3\n"
        with answered(client, client.get(f"{page.request.path}/rows.xlsx")) as file:
            cell = load_workbook(io.BytesIO(file.data)).active["A2"]
        assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert len(site.rows()) == 2


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        (
            "SELECT 2024 + n AS year, 1 AS month, n AS total FROM UNNEST([1, 2]) n",
            "total by year, month",
        ),
        ("SELECT 'a' AS shop, n AS size, n AS total FROM UNNEST([1, 2]) n", "total by shop, size"),
        (
            "SELECT n AS a, n AS total, n AS mean FROM UNNEST(GENERATE_ARRAY(1, 40)) n",
            "total by a ",
        ),
        ("SELECT 'a', 'b'", "needs a column of numbers"),
    ],
)
def test_a_chart_or_the_reason_for_none(local, sql, said):
    with console(local) as client:
        assert said in words(sent(client, "/sql", sql=sql))


@pytest.mark.parametrize("sql", [ENDLESS, "LOOP SELECT 1; END LOOP"])
@pytest.mark.parametrize("ending", ["stop", "leave"])
def test_an_endless_query_holds_up_no_feed_and_ends(local, monkeypatch, sql, ending):
    monkeypatch.setattr("bqfeed.console.questions._TURN", 0.2)
    local.loader()
    local.deliver("in/a.csv", "n\n" + "1\n" * 3000)
    with console(local) as client:
        address = client.post("/sql", data={"sql": sql}).location
        id = re.search(r"/questions/(\w+)/stop", client.get(address).text)[1]
        local.land("in/b.csv", "n\n2\n")
        until(lambda: client.daemon.heard.done("load"))
        assert client.get("/tables").status_code == 200
        assert client.get(f"/questions/{id}").text == "waiting"
        if ending == "stop":
            client.post(f"/questions/{id}/stop")
        else:
            monkeypatch.setattr("bqfeed.console.questions._UNWATCHED", 0)
        assert client.application.extensions["bqfeed"].questions.find(id).ended.wait(60)
        assert "It was stopped" in words(client.get(address))
    assert list(local.folder.glob(".bqfeed/copies/*")) == []


def test_ctrl_c_stops_a_query_in_the_terminal(local):
    local.loader()
    local.deliver("in/a.csv", "n\n" + "1\n" * 3000)
    with local.start("query", ENDLESS) as process:
        until(lambda: (local.folder / ".bqfeed/warehouse.open").exists())
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(30) == 130
        finally:
            process.kill()


def test_a_button_is_for_its_own_feed_and_piece_of_work(local):
    report = export("{day}", "SELECT ERROR('no') AS n FROM t WHERE day = @day")
    local.define({
        "f": {"trigger": {"file": DAILY}, "steps": [{"load": {"table": "t"}}, report]},
        "g": {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "u"}}]},
    })  # fmt: skip
    land_days(local, 1, 2)
    local.land("in/20250303.csv", "day,n\n2025-03-03,1,2\n")
    local.trouble()
    with console(local) as client:
        assert "f: export, day 2025-03-02" in words(client.get("/problems"))
        assert "Problems 4" in words(client.get("/runs"))
        work = local.project.status("f")[0].troubles[-1].work
        client.post("/feeds/f/skip?wait=1&path=in/20250303.csv")
        client.post(f"/feeds/f/skip?wait=1&path={work}")
        assert [len(feed.troubles) for feed in local.project.status()] == [1, 1]
        assert "dealt with already" in words(sent(client, "/feeds/f/retry", page="feed", path=work))


def test_runs_are_dated_searchable_and_complete(local):
    local.loader(max_bad_records=1)
    local.deliver("in/first.csv", "a,b\n1,2\n1,2,3\n")
    local.deliver("in/second.csv", "a,b\n3,4\n")
    with console(local) as client:
        client.post("/feeds/f/run?wait=1&force=false")
        page = words(client.get("/runs"))
        for fact in (f"{dt.date.today():%d %B %Y}", "in/first.csv Rows left out", "Nothing new"):
            assert fact in page
        found = words(client.get("/runs?q=SECOND"))
        assert "in/second.csv" in found and "in/first.csv" not in found


def test_yesterday_is_by_the_calendar():
    midnight = dt.datetime.now().astimezone().replace(hour=0, minute=0)
    assert relative(midnight - dt.timedelta(hours=23)) == "yesterday"


def test_all_is_not_well_beside_a_mistake_or_a_run_that_hangs(local, monkeypatch):
    local.define({"f": BY_NAME})
    with console(local) as client:
        assert "All is well" in client.get("/").text
        monkeypatch.setattr("bqfeed.serving.activity._LONG", dt.timedelta())
        with client.daemon.activity.working_on(["f"]):
            assert "Still working" in client.get("/").text
        local.define({"f": {"steps": [{"sql": {"query": "SELECT absent", "table": "t"}}]}})
        until(lambda: "A query has a mistake" in client.get("/").text)
        assert "absent" in client.get("/problems").text
        local.write("feeds.yaml", "feeds: [")
        until(lambda: "<h1>feeds.yaml has a mistake" in client.get("/").text)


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


def test_a_page_does_not_wait_for_a_status_that_was_slow(local, monkeypatch):
    monkeypatch.setattr("bqfeed.console.view._SHORT_RUN", 0)
    local.loader(columns={"n": "INT64"})
    local.refuse("in/a.csv", "n\nmany\n")
    with console(local) as client:
        assert 'id="trouble-count">1<' in client.get("/sql").text
        monkeypatch.setattr("bqfeed.console.view._FRESH_SECONDS", 1e-6)
        assert 'data-from="/problems/count"><' in client.get("/sql").text
        assert client.get("/problems/count").text == "1"
