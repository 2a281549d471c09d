"""recipes.py [--scale X] [--runs N] [recipe | javascript | python]...: each beside its floor.

The figures are in docs/recipes.md, docs/functions.md and docs/python-step.md. Times are the best of
runs that take turns in this process. Memory is the peak of one `bqfeed run`.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from compare import timed
from py_mini_racer import MiniRacer

import bqfeed

TRANSFORMS = [
    {"filter": "quantity > 0"},
    {"rename": {"code": "sku"}},
    {"fill": {"columns": "region", "with": "none"}},
    {"replace": {"columns": "region", "find": "r", "with": "region "}},
    {"split": {"column": "sku", "delimiter": "-", "as": ["family", "model"]}},
    {"cast": {"model": "INT64"}},
    {"derive": {"total": "quantity * price"}},
    {"join": {"table": "shops", "on": "shop"}},
    {"window": {"by": "shop", "values": {"share": "total / SUM(total)"}}},
    {"drop": ["sku", "price"]},
]
BY_HAND = """
    SELECT id, shop, REPLACE(COALESCE(region, 'none'), 'r', 'region ') AS region, quantity,
      SPLIT(code, '-')[SAFE_OFFSET(0)] AS family,
      CAST(SPLIT(code, '-')[SAFE_OFFSET(1)] AS INT64) AS model,
      quantity * price AS total, town,
      quantity * price / SUM(quantity * price) OVER (PARTITION BY shop) AS share
    FROM sales LEFT JOIN shops USING (shop) WHERE quantity > 0"""
NUMBERS = """(SELECT a * 1000 + b AS n
    FROM UNNEST(GENERATE_ARRAY(0, DIV(@rows, 1000) - 1)) AS a,
      UNNEST(GENERATE_ARRAY(0, 999)) AS b)"""
SALES = f"""
    CREATE TABLE sales AS SELECT n AS id, MOD(n, 500) AS shop,
      CONCAT('f', MOD(n, 40), '-', MOD(n, 977)) AS code,
      IF(MOD(n, 9) = 0, NULL, CONCAT('r', MOD(n, 12))) AS region,
      MOD(n, 20) AS quantity, MOD(n, 97) + 1 AS price
    FROM {NUMBERS};
    CREATE TABLE shops AS SELECT n AS shop, CONCAT('town ', n) AS town
    FROM UNNEST(GENERATE_ARRAY(0, 499)) AS n"""
GRAPHS = Path(bqfeed.__file__).parent / "examples/recipes/functions/graphs.sql"
EDGES = ", ".join(
    f"STRUCT([CONCAT('n', MOD(n * {i}, 11)), CONCAT('n', MOD(n + {i}, 13))] AS items)"
    for i in range(1, 9)
)

Floor = Callable[[], object]


def project_of(folder: Path, steps: dict[str, Any], **top: str) -> bqfeed.Project:
    feeds = {name: {"steps": [step]} for name, step in steps.items()}
    (folder / "feeds.yaml").write_text(json.dumps(top | {"feeds": feeds}))
    return bqfeed.Project(folder)


def run(folder: Path, feed: str) -> None:
    if not (report := bqfeed.Project(folder).run(feed, force=True)).ok:
        sys.exit(f"{feed} failed: {report}")


def recipe(folder: Path, rows: int, stack: ExitStack) -> Floor:
    """Ten transforms. The floor is the same query, written by hand."""
    steps = {
        "f": {"recipe": {"from": "sales", "table": "a", "transforms": TRANSFORMS}},
        "hand": {"sql": {"query": BY_HAND, "table": "b"}},
    }
    project = project_of(folder, steps)
    project.query(SALES, rows=rows)

    def compare() -> None:
        if project.query("SELECT * FROM a EXCEPT DISTINCT SELECT * FROM b"):
            sys.exit("The recipe and the query give different rows.")

    stack.callback(compare)
    return partial(run, folder, "hand")


def javascript(folder: Path, rows: int, stack: ExitStack) -> Floor:
    """The example's function. The floor is V8 alone, from JSON in memory to JSON in memory."""
    (folder / "f.sql").write_text(text := GRAPHS.read_text())
    query = "SELECT id, prep.connected_parts(edges) AS parts FROM flows"
    project = project_of(folder, {"f": {"sql": {"query": query, "table": "a"}}}, functions="f.sql")
    flows = f"CREATE TABLE flows AS SELECT n AS id, [{EDGES}] AS edges FROM {NUMBERS}"
    project.query(flows, rows=rows)
    # The edges repeat after 11 * 13 rows.
    period = project.query("SELECT TO_JSON_STRING(edges) FROM flows WHERE id < 143 ORDER BY id")
    texts = islice(cycle(text for (text,) in period), rows)
    batches = [f"[{','.join(islice(texts, 2048))}]" for _ in range(0, rows, 2048)]
    v8, body = stack.enter_context(MiniRacer()), text.split('"""')[1]
    alone: Any = v8.eval(f"text => JSON.stringify(JSON.parse(text).map(edges => {{{body}}}))")
    return lambda: [len(alone(batch)) for batch in batches]


def python(folder: Path, rows: int, stack: ExitStack) -> Floor:
    """A function that returns its input. The floor is DuckDB to Arrow batches and straight back."""
    (folder / "same.py").write_text("def same(batch): return batch")
    step = {"python": {"from": "sales", "call": "same:same", "table": "a"}}
    project_of(folder, {"f": step}).query(SALES, rows=rows)
    with duckdb.connect(folder / "floor.duckdb") as connection:
        connection.execute(f"ATTACH '{folder}/.bqfeed/warehouse.duckdb' AS ours (READ_ONLY)")
        connection.execute("CREATE TABLE sales AS FROM ours.sales")

    def floor() -> None:
        with duckdb.connect(folder / "floor.duckdb") as connection:
            source = connection.cursor().sql("FROM sales").to_arrow_reader(10_000)
            batches = pa.RecordBatchReader.from_batches(source.schema, iter(source))
            connection.register("batches", batches)
            connection.execute("CREATE OR REPLACE TABLE b AS FROM batches")

    return floor


WORKLOADS = {
    "recipe": (recipe, 1_000_000),
    "javascript": (javascript, 100_000),
    "python": (python, 1_000_000),
}


def seconds(work: Floor) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name: str, scale: float, runs: int) -> str:
    prepare, rows = WORKLOADS[name]
    rows = max(1, round(rows * scale / 1000)) * 1000
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        floor = prepare(folder, rows, stack)
        _, peak = timed(sys.executable, "-m", "bqfeed", "run", "f", cwd=folder)
        turns = [(seconds(partial(run, folder, "f")), seconds(floor)) for _ in range(runs)]
    ours, theirs = map(min, zip(*turns, strict=True))
    return (
        f"{name}, {rows:,} rows: {ours:.2f} s, {peak:.0f} MiB;"
        f" floor {theirs:.2f} s, ratio {ours / theirs:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    args = parser.parse_args()
    if unknown := set(args.workloads) - WORKLOADS.keys():
        parser.error(f"There is no workload {unknown.pop()}. Choose from {', '.join(WORKLOADS)}.")
    for name in args.workloads:
        print(measure(name, args.scale, args.runs), flush=True)


if __name__ == "__main__":
    main()
