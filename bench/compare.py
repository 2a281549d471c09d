"""compare.py [--seed N] [--scale X] [--runs N] [WORKLOAD...]: bqfeed beside its peers, in one run.

Run it with the Python that has bqfeed installed. Times are whole processes, medians, taken in
turns from fresh state. bqfeed gets no schema and its results are checked. The peer is the quickest
route through dlt that keeps the data right (for the export, pandas); the floor is tuned, unchecked
DuckDB.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import duckdb

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bqfeed-bench"
PEER_PYTHON = CACHE / "peers" / "bin" / "python"
BQFEED = Path(sys.executable).with_name("bqfeed")
MOST_MIB = 256

# workload: (what it is, peer, least speed-up over that peer)
TARGETS = {
    "w1": ("replace from one 103 MB file", "dlt_typed", 2),
    "w2": ("append 1,000 files", "dlt_arrow", 2),
    "w2b": ("then one new file", "dlt_typed", 4),
    "w2c": ("then nothing new", "dlt_typed", 4),
    "w3": ("merge 500k changes into 2M rows", "dlt_arrow", 2.5),
    "w4": ("nested report to CSV", "articles_pandas", 8),
    "w5": ("100 rows, cold start", "dlt_typed", 4),
}
# From --scale 10 on, where start-up no longer counts.
LARGE_TARGETS = {"w1": 1.7, "w2": 1.7, "w3": 1.5}
ADD_TO_CART = """
    SELECT CONCAT(fullVisitorId, '.', CAST(visitId AS STRING)) AS sessionId, hit.page.pageTitle,
           CONCAT(hit.page.hostname, hit.page.pagePath) AS pageURL, hit.page.hostname,
           product.productSKU, product.v2ProductName, product.v2ProductCategory,
           product.productPrice / 1000000 AS productPrice, product.productQuantity
    FROM t, UNNEST(hits) AS hit, UNNEST(hit.product) AS product
    WHERE hit.eCommerceAction.action_type = '3'"""
MERGE = {"mode": "merge", "primary_key": "id", "sequence_by": "seq", "delete_when": "op = 'D'"}

Sample = tuple[float, float]  # seconds, peak MiB


def timed(*command: Any, cwd: Path) -> Sample:
    began = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], cwd=cwd, capture_output=True, text=True
    )
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{command} failed: {' '.join(done.stderr.split())[-600:]}")
    return seconds, int(done.stderr.split()[-1]) / 1024


def land(source: Path, folder: Path) -> None:
    """Copy the files in as if they had arrived just now, a moment apart from earlier ones."""
    shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    time.sleep(1.1)


def run_peer(peer: str, workload: str, data: Path, work: Path) -> dict[str, Sample]:
    def run(step: str, source: Path = data) -> Sample:
        return timed(
            PEER_PYTHON, HERE / "peers" / f"{peer}.py", step, source, "out.duckdb", cwd=work
        )

    if workload == "w2":
        land(data / "w2" / "orders", work / "w2" / "orders")
        first = run("w2", work)
        land(data / "w2" / "late", work / "w2" / "orders")
        return {"w2": first, "w2b": run("w2b", work), "w2c": run("w2c", work)}
    if workload == "w3":
        run("w3-base")
    if workload == "w4":
        shutil.copyfile(data / "w4" / "ga.duckdb", work / "out.duckdb")
    return {workload: run(workload)}


def run_bqfeed(workload: str, data: Path, work: Path) -> dict[str, Sample]:
    def run(source: Path | None, *args: str) -> Sample:
        if source:
            land(source, work / "landing")
        return timed(BQFEED, "run", *args, cwd=work)

    def agree(facts: str, source: str) -> None:
        query = [BQFEED, "query", f"SELECT {facts} FROM t", "--format", "csv"]
        got = subprocess.run(query, cwd=work, capture_output=True, text=True).stdout.split()[-1:]
        want = ",".join(map(str, duckdb.sql(f"SELECT {facts} FROM {source}").fetchall()[0]))
        if got != [want]:
            sys.exit(f"{workload}: wrong result: {got}, expected {want}")

    load = {"w2": {}, "w3": MERGE}.get(workload, {"mode": "replace", "files": "all"})
    feeds: dict[str, Any] = {
        "f": {"trigger": {"file": "landing/*"}, "steps": [{"load": {"table": "t", **load}}]}
    }
    if workload == "w4":
        feeds["report"] = {
            "steps": [{"export": {"query": ADD_TO_CART, "to": "out.csv", "delimiter": ";"}}]
        }
    (work / "feeds.yaml").write_text(json.dumps({"feeds": feeds}))

    if workload == "w2":
        samples = {
            "w2": run(data / "w2" / "orders"),
            "w2b": run(data / "w2" / "late"),
            "w2c": run(None),
        }
        agree("COUNT(*), SUM(order_id)", f"read_csv('{data}/w2/*/*.csv')")
    elif workload == "w3":
        run(data / "w3" / "base")
        samples = {"w3": run(data / "w3" / "deltas")}
        agree("COUNT(*), SUM(seq), SUM(balance)", f"'{data}/w3/expected.parquet'")
    elif workload == "w4":
        run(data / "w4" / "parquet")
        samples = {"w4": run(None, "report")}
        carts = "len(h.product) FOR h IN hits IF h.eCommerceAction.action_type = '3'"
        (want,) = duckdb.sql(
            f"SELECT sum(list_sum([{carts}])) FROM '{data}/w4/parquet/*.parquet'"
        ).fetchall()[0]
        if (work / "out.csv").read_bytes().count(b"\n") != want + 1:
            sys.exit(f"w4: wrong result: expected {want} rows")
    else:
        samples = {workload: run(data / workload)}
        source = f"read_csv('{data}/{workload}/*.csv', types = {{fips: VARCHAR}})"
        agree("COUNT(*), SUM(cases), MIN(fips), MAX(date)", source)
    return samples


def install(python: Path, requirements: str) -> None:
    """Makes the virtual environment of this interpreter, once."""
    folder = python.parents[1]
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [python, "-m", "pip", "install", "-qq", "-r", HERE / "peers" / requirements]
        subprocess.run(pip, check=True)
        (folder / "ready").touch()


def prepare(seed: int, scale: float) -> Path:
    install(PEER_PYTHON, "requirements.txt")
    data = CACHE / f"data-{seed}-{scale}"
    if not (data / "ready").exists():
        generate = [
            PEER_PYTHON,
            HERE / "workloads.py",
            f"--out={data}",
            f"--seed={seed}",
            f"--scale={scale}",
        ]
        subprocess.run(generate, check=True)
        (data / "w4" / "parquet").mkdir(exist_ok=True)
        with duckdb.connect(data / "w4" / "ga.duckdb", read_only=True) as con:
            con.execute(f"COPY ga_sessions TO '{data}/w4/parquet/sessions.parquet'")
        (data / "ready").touch()
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("workloads", nargs="*", default=["w1", "w2", "w3", "w4", "w5"])
    args = parser.parse_args()
    data = prepare(args.seed, args.scale)

    samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for workload in args.workloads:
        peers = {peer for step, (_, peer, _) in TARGETS.items() if step.startswith(workload)}
        for route in ["bqfeed", *sorted(peers), "duckdb_tuned"] * args.runs:
            with tempfile.TemporaryDirectory() as name:
                work = Path(name)
                taken = (
                    run_bqfeed(workload, data, work)
                    if route == "bqfeed"
                    else run_peer(route, workload, data, work)
                )
            for step, sample in taken.items():
                samples[step, route].append(sample)

    def median(step: str, route: str, field: int = 0) -> float:
        return statistics.median(sample[field] for sample in samples[step, route])

    print(f"{'':38}bqfeed s   MiB   peer s   floor s   speed-up   target")
    short, summary = False, []
    for step, (label, peer, target) in TARGETS.items():
        if (step, "bqfeed") in samples:
            target = LARGE_TARGETS.get(step, target) if args.scale >= 10 else target
            ours, mib, theirs = (
                median(step, "bqfeed"),
                median(step, "bqfeed", 1),
                median(step, peer),
            )
            floor, gain = median(step, "duckdb_tuned"), theirs / ours
            print(
                f"{step:4}{label:34}{ours:8.2f}{mib:6.0f}{theirs:9.2f}{floor:10.2f}{gain:10.1f}x{target:8}x"
            )
            short |= gain < target or mib > MOST_MIB
            summary.append(f"{step} {gain:.1f}/{target}x {mib:.0f}MiB")
    print(", ".join(summary))
    sys.exit(short)


if __name__ == "__main__":
    main()
