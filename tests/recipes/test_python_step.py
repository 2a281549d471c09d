"""The python step."""

import datetime as dt
import textwrap
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from bqfeed.steps.python.results import Results

THREE = "SELECT n FROM UNNEST([1, 2, 3]) AS n ORDER BY n"


def calling(site, code, query=THREE, **options):
    site.write("enrich.py", "import pyarrow as pa\n" + textwrap.dedent(code).lstrip("\n"))
    step = {"python": {"query": query, "call": "enrich:change", "table": "t", **options}}
    site.define({"f": {"steps": [step]}}, vars={"factor": 10})


def test_results_are_merged_and_a_failure_leaves_the_table_alone(site):
    code = """
        def change(batch, factor):
            (n,) = batch["n"].to_pylist()
            print("working")
            more = {"tags": ["x"]} if n == 3 else {}
            yield [{"n": n, "size": [None, 2 * factor, 0.5][n - 1], **more}]
        """
    calling(site, code, batch_size=1, mode="merge", primary_key="n")
    result = site.cli("run", "f", "--json")
    assert result.status == 0 and "working" not in result.out
    rows = [
        {"n": 1, "size": None, "tags": []},
        {"n": 2, "size": 20.0, "tags": []},
        {"n": 3, "size": 0.5, "tags": ["x"]},
    ]
    assert site.records() == rows
    code = """
        def change(batch):
            return {"n": batch["n"], "size": [share(batch["n"][0].as_py())]}
        def share(n):
            return 1 / (3 - n)
        """
    calling(site, code, batch_size=1, mode="merge", primary_key="n")
    said = site.trouble("f", force=True)
    assert 'Traceback (most recent call last):\n  File "enrich.py", line 3, in change' in said
    assert "return 1 / (3 - n)" in said and said.endswith("ZeroDivisionError: division by zero")
    assert site.records() == rows
    assert site.files(".bqfeed/drafts") == {}


def test_every_type_comes_back_as_it_went(site):
    query = """SELECT 1 AS i, 0.5 AS f, NUMERIC '1.25' AS d, TRUE AS b, DATE '2025-03-09' AS day,
        DATETIME '2025-03-09 01:02:03' AS wall, TIMESTAMP '2025-03-09 01:02:03+00' AS moment,
        JSON '{"a":1}' AS doc, [STRUCT('x' AS s)] AS list, CAST(NULL AS INT64) AS nothing"""
    calling(site, "def change(batch): return batch.to_pylist()", query)
    site.run("f")
    assert site.types() == {
        field.name: field.type_text for field in site.project.query(query).fields
    }
    wall = dt.datetime(2025, 3, 9, 1, 2, 3)
    assert site.rows("SELECT * FROM t") == [
        (
            1,
            0.5,
            Decimal("1.25"),
            True,
            wall.date(),
            wall,
            wall.replace(tzinfo=dt.UTC),
            '{"a":1}',
            [{"s": "x"}],
            None,
        )
    ]


def test_the_function_gets_rows_in_the_querys_order_and_bytes_stay_bytes(local):
    code = "def change(batch): return {'joined': [b''.join(batch['raw'].to_pylist())]}"
    calling(local, code, "SELECT raw FROM UNNEST([b'a', b'\\xff', b'b']) AS raw ORDER BY raw DESC")
    local.run("f")
    assert local.records() == [{"joined": b"\xffba"}]


def test_results_do_not_pile_up_in_memory(local, monkeypatch):
    staging, column = [], Results._column

    def watched(*arguments):
        staging.append(pa.total_allocated_bytes())
        return column(*arguments)

    monkeypatch.setattr(Results, "_column", watched)
    code = """
        def change(batch):
            text = pa.array([str(n).ljust(2000) for n in batch["n"].to_pylist()])
            return {"text": text, "held": [pa.total_allocated_bytes()] * len(batch)}
        """
    calling(local, code, "SELECT n FROM UNNEST(GENERATE_ARRAY(1, 30000)) AS n", batch_size=500)
    local.run("f")
    ((count, growth),) = local.rows("SELECT COUNT(DISTINCT text), MAX(held) - MIN(held) FROM t")
    assert count == 30_000 and growth < 6_000_000  # of 60 MB
    assert len(staging) > 5 and max(staging) - min(staging) < 20_000_000


def test_an_empty_source_still_gives_the_functions_columns(local):
    code = "def change(batch): return batch.append_column('word', pa.array([], pa.string()))"
    calling(local, code, "SELECT 1 AS n LIMIT 0")
    local.run("f")
    assert (local.types(), local.records()) == ({"n": "INT64", "word": "STRING"}, [])
    calling(local, "def change(batch): return []")
    local.run("f", force=True)
    assert local.types() == {"n": "INT64", "word": "STRING"}


def test_a_function_that_names_a_variable_runs_for_each_of_its_values(local):
    local.write("tools/enrich.py", "def change(batch, day): return {'day': [day]}")
    step = {
        "python": {
            "query": "SELECT 1",
            "call": "tools.enrich:change",
            "table": "t",
            "mode": "append",
        }
    }
    local.define({"f": {"trigger": {"file": "in/{day:%Y%m%d}"}, "steps": [step]}})
    local.land("in/20250301", "x")
    local.deliver("in/20250302", "x")
    assert local.records() == [{"day": dt.date(2025, 3, 1)}, {"day": dt.date(2025, 3, 2)}]


def test_a_secret_reaches_the_api_and_nothing_else(local, web):
    url = web.serve("/look", (503,), (500,))
    local.write(".env", "API_KEY=s3cr/et\n")
    code = f"""
        import httpx
        def change(batch, api_key):
            httpx.get("{url}", params={{"key": api_key}}).raise_for_status()
        """
    calling(local, code, secrets="API_KEY")
    said = local.trouble("f") + local.cli("history", "--json").out
    assert web.requests[0].path == "/look?key=s3cr%2Fet"
    assert "key=${API_KEY}" in said and "s3cr" not in said


def test_a_transient_error_is_tried_again(local, web, no_pauses):
    url = web.serve("/look", (503,), "fine")
    code = f"""
        import bqfeed, httpx
        def change(batch):
            if httpx.get("{url}").is_server_error:
                raise bqfeed.TransientError("The API is down.")
            return batch
        """
    calling(local, code)
    local.run("f")
    assert (len(no_pauses), len(local.records())) == (1, 3)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("def change(batch): pass", "enrich:change returned None."),
        ("def change(batch): return 7", "returned a int that is not rows"),
        ("change = dict", "no signature found"),
        ("def change(batch): raise SystemExit(3)", "SystemExit: 3"),
        ("import no_such_module\ndef change(batch): pass", 'File "enrich.py", line 2, in <module>'),
        ("def change(batch, factr): pass", 'Closest match: "factor".'),
        ("def change(batch): return {'a': [[[1]]]}", "which BigQuery lacks"),
        ("def change(batch): return {'a': [[1, None]]}", "put None in a list"),
        ("def change(batch): yield {'a': [1]}; yield {'a': ['x']}", "clash"),
        ("def change(batch): yield {'a': [2**60 + 1]}; yield {'a': [0.5]}", "is no FLOAT64"),
        (
            "from decimal import Decimal\ndef change(batch): return {'a': [Decimal('1e-12')]}",
            "is no NUMERIC",
        ),
    ],
)
def test_a_faulty_function_writes_nothing(local, code, said):
    calling(local, code)
    assert said in local.trouble("f")
    assert local.table() is None


@pytest.mark.parametrize(
    ("code", "call", "said"),
    [
        ("def change(batch): pass", "enrich.change", "does not name a function"),
        ("def change(batch): pass", "enrch:change", 'no enrch.py.\n  Closest match: "enrich".'),
        ("def change(batch): pass", "enrich:chnage", 'Closest match: "change".'),
        ("def change(batch) pass", "enrich:change", "enrich.py cannot be read as Python"),
    ],
)
def test_a_wrong_call_is_found_before_anything_runs(local, code, call, said):
    calling(local, code, call=call)
    result = local.cli("check")
    assert result.status == 2 and said in result.err


def test_values_of_several_python_types_lose_nothing(local):
    code = """
        import datetime as dt, uuid
        def change(batch):
            days = [dt.date(2025, 3, 3), dt.datetime(2025, 3, 3, 9, 30)]
            return [{"id": uuid.UUID(int=5), "due": due, "more": [{"at": due}]} for due in days]
        """
    calling(local, code)
    local.run("f")
    late = dt.datetime(2025, 3, 3, 9, 30)
    assert local.rows("SELECT * FROM t")[1] == (str(UUID(int=5)), late, [{"at": late}])


def test_a_cancelled_task_fails_only_its_step(local):
    calling(local, "import asyncio\ndef change(batch): raise asyncio.CancelledError")
    assert "CancelledError" in local.trouble("f")
