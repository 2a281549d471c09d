"""console.py [FOLDER]: `bqfeed serve` and its pages, with 100,000 files in the ledger. Linux only.

A file lands before each page, so that none comes from the cache. The floor lists the folder and
reads the ledger with bare DuckDB, as a whole process. A FOLDER keeps the project for next time.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from compare import BQFEED, timed
from wide import long_ledger

FLOOR = """import duckdb, os; [entry.stat() for entry in os.scandir('in')]
db = duckdb.connect('.bqfeed/warehouse.duckdb')
db.sql('SELECT item, detail FROM bqfeed_state.ledger').fetchall()"""
PAGES = ["/", "/feeds/f", "/runs", "/problems", "/tables", "/tables/main.t", "/steps/f/1", "/sql"]


@contextmanager
def measured(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    status = Path(f"/proc/{server.pid}/status").read_text()
    mib = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
    print(f"{name:16}{seconds:6.2f} s{seconds / floor:5.1f}x   peak so far {mib:.0f} MiB")


def ask(method: str, path: str) -> str:
    return client.request(method, url + path).raise_for_status().text


def deliver() -> None:
    (project / "upload").write_text(f"id\n{time.time_ns()}\n")
    (project / "upload").replace(project / f"in/new{time.time_ns()}.csv")
    if " done " not in (line := server.stdout.readline()):
        sys.exit(f"the file was not loaded: {line}")


with tempfile.TemporaryDirectory() as name, httpx.Client(timeout=60, trust_env=False) as client:
    project = Path(sys.argv[1] if sys.argv[1:] else name)
    if not (project / ".before").exists():
        project.mkdir(exist_ok=True)
        long_ledger()(project, 1)
        shutil.copytree(project / ".bqfeed", project / ".before")
    shutil.rmtree(project / ".bqfeed")
    shutil.copytree(project / ".before", project / ".bqfeed")
    for file in project.glob("in/new*"):
        file.unlink()
    floor = min(timed(sys.executable, "-c", FLOOR, cwd=project)[0] for _ in range(3))
    print(f"{'floor':16}{floor:6.2f} s")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([BQFEED, "serve", "--port", "0"], cwd=project, **pipes) as server:
        try:
            with measured("listening"):
                (url,) = re.findall(r"http://[\d.:]+", server.stderr.readline())
            with measured("caught up"):
                while ask("GET", "/pulse").endswith("/f"):
                    time.sleep(0.02)
            with measured("idle sweep"):
                ask("POST", "/feeds/f/run?force=false&wait=true")
            with measured("one new file"):
                deliver()
            largest = re.findall(r"/runs/[\w-]+", ask("GET", "/runs"))[-1]
            for page in (*PAGES, largest):
                deliver()
                time.sleep(1)
                with measured(page[:15]):
                    ask("GET", page)
        finally:
            server.terminate()
