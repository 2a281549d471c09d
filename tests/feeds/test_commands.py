"""The command line: results on stdout, all else on stderr, and the three exit statuses."""

import io
import json
import os
import pty
import subprocess
import sys
import time

import pytest

import bqfeed


def test_a_failure_from_run_to_status_history_and_skip(site):
    site.loader()
    site.land("in/good.csv", "id\n1\n")
    site.land("in/bad.csv", "id\n1,\x1b[2J\n")
    assert "pending" in site.cli("check").out
    run = site.cli("run")
    assert (run.status, [line.split()[0] for line in run.out.splitlines()]) == (1, ["done", "held"])
    assert run.err.startswith("in/bad.csv, line 2") and "\x1b" not in run.err
    status = site.cli("status", "--json")
    assert (status.status, json.loads(status.out)["feeds"][0]["held"][0]["line"]) == (1, 2)
    again = site.cli("run")
    assert (again.status, again.out) == (1, "Nothing to do.\n") and "bqfeed status" in again.err
    assert site.cli("retry", "in/b*").status == 1
    assert site.cli("skip", "in/other.csv").status == 2
    assert site.cli("skip", "f").status == site.cli("status").status == 0
    history = json.loads(site.cli("history", "--json").out)["results"]
    assert sorted((entry["outcome"], *entry["paths"]) for entry in history) == [
        ("done", "in/good.csv"),
        ("held", "in/bad.csv"),
        ("held", "in/bad.csv"),
        ("skipped", "in/bad.csv"),
    ]
    assert "in/good.csv" in site.cli("history", "--files").out


def test_load_saves_a_url_as_a_scheduled_feed(site, web):
    site.write("feeds.yaml", "# Mine.\n" + (site.folder / "feeds.yaml").read_text())
    url = web.serve("/us.csv", "fips,cases\n06037,1\n")
    for _ in range(2):
        assert (
            site.cli(
                "load",
                url,
                "other.counties",
                "--mode",
                "replace",
                "--save",
                "covid",
                "--schedule",
                "0 6 * * *",
            ).status
            == 0
        )
    assert site.rows("SELECT * FROM other.counties") == [("06037", 1)]
    assert (site.folder / "feeds.yaml").read_text().startswith("# Mine.\n")
    assert site.project.config.feeds["covid"].schedule == "0 6 * * *"
    assert site.run().results == []


def test_load_takes_files_from_anywhere_exactly_once(site, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_bytes(f"name;zip\n{name}é;1\n".encode("cp1252"))
    for _ in range(2):
        result = site.cli(
            "load",
            str(tmp_path / "*.csv"),
            "t",
            "--set",
            "encoding=cp1252",
            "--set",
            "columns={zip: STRING}",
        )
        assert result.status == 0, result.err
    assert site.rows() == [("aé", "1"), ("bé", "1")]


def test_load_needs_no_feeds_yaml_and_repeats_a_replace(local):
    (local.folder / "feeds.yaml").unlink()
    for name in "aba":
        local.land(f"{name}.csv", f"v\n{name}\n")
        assert local.cli("load", f"{name}.csv", "t", "--mode", "replace").status == 0
        assert local.rows("SELECT * FROM t") == [(name,)]
    assert not (local.folder / "feeds.yaml").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rnu"], 'Closest match: "run"'),
        (["run", "g"], 'no feed "g"'),
        (["run", "--env", "prod"], 'no environment "prod"'),
        (["load", "gone.csv", "t"], "No file matches"),
        (["load", "https://127.0.0.1/a?api_key=abc", "t", "--save", "x"], ".env"),
        (["load", "https://127.0.0.1/a", "t", "--save", "f"], "already has a feed"),
        (["load", "https://127.0.0.1/a", "t", "--save", "x", "--schedule", "daily"], "five-field"),
        (["load", "https://127.0.0.1/a", "t", "--set", "encodng=x"], '"encoding"'),
        (["backfill", "f", "--from", "2025-01-01", "--to", "2025-01-02"], "nothing to backfill"),
        (["init"], "exists already"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage_exits_2_and_changes_nothing(local, arguments, words):
    local.loader()
    before = (local.folder / "feeds.yaml").read_text()
    result = local.cli(*arguments)
    assert (result.status, result.out) == (2, "") and words in result.err
    assert (local.folder / "feeds.yaml").read_text() == before


def test_query_formats(site):
    sql = (
        "SELECT @n AS n, 'a,b' AS text, [STRUCT(DATE '2025-03-04' AS day)] AS items, NULL AS"
        " nothing"
    )

    def printed(*arguments):
        return site.cli("query", sql, "--param", "n=5", *arguments).out

    assert (
        printed("--format", "csv")
        == 'n,text,items,nothing\n5,"a,b","[{""day"": ""2025-03-04""}]",\n'
    )
    assert (
        json.loads(printed("--json"))
        == [json.loads(printed("--format", "jsonl"))]
        == [{"n": 5, "text": "a,b", "items": [{"day": "2025-03-04"}], "nothing": None}]
    )
    assert printed().splitlines()[2].split("  ")[:2] == ["5", "a,b"]
    failed = site.cli("query", "SELECT nope FROM UNNEST([1])")
    assert failed.status == 1 and "nope" in failed.err


def test_the_python_api(site):
    with site.project as project:
        result = project.query(
            "SELECT n, JSON '[1]' AS doc, STRUCT(n AS x) AS s FROM UNNEST(@ns) AS n WHERE n >"
            " @least",
            ns=[1, 2],
            least=1,
        )
        assert (result.columns, list(result), result.to_arrow()["n"].to_pylist()) == (
            ["n", "doc", "s"],
            [(2, "[1]", {"x": 2})],
            [2],
        )
        assert project.query("SELECT 1 AS a LIMIT 0").to_arrow().column_names == ["a"]
        with pytest.raises(bqfeed.Error):
            project.query("SELECT * FROM gone")


def test_a_stream_may_be_left_early_and_repeated_names_are_told_apart(local):
    with local.project.stream("SELECT n, n FROM UNNEST(GENERATE_ARRAY(1, 100000)) AS n") as rows:
        assert len(next(rows.batches)) < 100_000
    assert [field.name for field in rows.fields] == ["n", "n_1"]


def test_check_tests_the_sql_and_explains_a_path(local):
    local.loader(
        "in/{day:%Y%m%d}.csv",
        [{"export": {"query": "SELECT nope FROM t WHERE @day IS NOT NULL", "to": "a.csv"}}],
    )
    assert local.cli("check").status == 0, "the table is yet to be made"
    local.refuse("in/20250304.csv", "id\n1\n")
    result = local.cli("check")
    assert result.status == 2 and "nope" in result.err
    assert "The feed f takes in/20250305.csv" in local.cli("check", "in/20250305.csv").out
    assert "not a date" in local.cli("check", "in/2025-03-05.csv").out


def test_a_state_from_a_newer_version_is_left_alone(site, monkeypatch):
    site.loader()
    with monkeypatch.context() as patch:
        patch.setattr("bqfeed.ledger.table.FORMAT", 99)
        site.deliver("in/a.csv", "id\n1\n")
    assert "upgrade bqfeed" in site.refuse("in/b.csv", "id\n2\n")
    assert site.rows() == [(1,)]


def test_a_slow_download_shows_a_bar_on_a_terminal(local, web):
    import termios

    def slowly(request):
        request.send(200, "id\n", {"Content-Length": 5})
        time.sleep(2)
        request.wfile.write(b"1\n")

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [
        sys.executable,
        "-m",
        "bqfeed",
        "-C",
        local.folder,
        "load",
        web.serve("/a.csv", slowly),
        "t",
    ]
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    os.write(theirs, b"end")
    assert b"downloads/t/a.csv:" in os.read(ours, 1 << 16)


@pytest.mark.parametrize(
    ("code", "modules"),
    [
        ("parser().format_help()", {"bqfeed.spec.models", "msgspec"}),
        (
            "parser(); read_config(Path(sys.argv[1]), 'local')",
            {
                "bqfeed.serving",
                "bqfeed.exporting",
                "bqfeed.googlesql",
                "pyarrow",
                "urllib3",
                "duckdb",
            },
        ),
    ],
    ids=["help", "plain load"],
)
def test_a_start_imports_no_more_than_it_needs(local, code, modules):
    local.loader()
    script = (
        "from bqfeed.cli.arguments import parser; from bqfeed.spec import read_config;"
        f"import sys; from pathlib import Path; {code}; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, local.folder], text=True)
    assert not modules & set(loaded.split())


def test_a_new_process_takes_all_of_duckdb_only_when_it_needs_it(local):
    def run():
        script = f"import bqfeed, sys; assert bqfeed.Project({str(local.folder)!r}).run().ok"
        command = [sys.executable, "-c", f"{script}; print(*sys.modules)"]
        return subprocess.check_output(command, text=True).split()

    local.loader()
    for name in "ab":
        local.land(f"in/{name}.csv", f"id,name\n1,{name}\n")
        assert not {"duckdb", "pyarrow"} & set(run())
    local.loader(then=[{"export": {"query": "SELECT name FROM t", "to": "out.xlsx"}}])
    local.land("in/c.csv", "id,name\n1,c\n")
    assert "duckdb" in run()


def test_sql_on_standard_input_is_not_garbled(local, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("SELECT 'é'".encode("cp1252"))))
    said = local.cli("query")
    assert (said.status, said.out) == (2, "") and "not UTF-8" in said.err
