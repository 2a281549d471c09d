"""wide.py [--scale X] [--runs N] [CASE...]: other workloads, each beside its floor.

The floor does the same job with bare DuckDB or the format's library, and checks nothing. Times are
whole processes from fresh state, and medians. Each result's row count is checked.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import fastavro
import xlsxwriter
from compare import BQFEED, timed

import bqfeed

ROWS = """
    SELECT i AS id, DATE '2024-01-01' + (hash(i) % 700)::INT AS day,
        ['north', 'east', 'south', 'west'][1 + (hash(i, 1) % 4)::INT] AS region,
        'item ' || hash(i, 2) % 50000 AS item, (hash(i, 3) % 900000) / 100 AS amount,
        (hash(i, 4) % 40)::INT AS quantity
    FROM range({}) t(i)"""
MERGE = {"primary_key": "id", "sequence_by": "quantity"}


class Case(NamedTuple):
    # What bqfeed is timed on: its arguments, or a Python program.
    command: list[str]
    # The floor's program. `db` is a connection to a copy of the warehouse as it then stood.
    floor: str
    # How many rows the table `t` must have afterwards.
    rows: int


def define(folder: Path, *then: dict[str, Any], **load: Any) -> None:
    feeds: dict[str, Any] = {
        "f": {"trigger": {"file": "in/*"}, "steps": [{"load": {"table": "t", **load}}]}
    }
    feeds |= {"then": {"steps": list(then)}} if then else {}
    (folder / "feeds.yaml").write_text(json.dumps({"feeds": feeds}))
    (folder / "in").mkdir(exist_ok=True)


def write(folder: Path, name: str, query: str, options: str = "") -> None:
    duckdb.sql(f"COPY ({query}) TO '{folder}/in/{name}' {options}")


def preload(folder: Path) -> None:
    timed(BQFEED, "run", cwd=folder)


def load(
    name: str, rows: int, query: str = ROWS, options: str = "", read: str = "'in/*'"
) -> Callable[[Path, float], Case]:
    def prepare(folder: Path, scale: float) -> Case:
        define(folder)
        write(folder, name, query.format(count := int(rows * scale)), options)
        return Case(["run"], f'db.sql("""CREATE TABLE t AS FROM {read}""")', count)

    return prepare


def avro(folder: Path, scale: float) -> Case:
    define(folder)
    result = duckdb.sql(ROWS.format(count := int(300_000 * scale)))
    types = ["long", {"type": "int", "logicalType": "date"}, "string", "string", "double", "int"]
    fields = [{"name": n, "type": t} for n, t in zip(result.columns, types, strict=True)]
    with (folder / "in/a.avro").open("wb") as file:
        records = (dict(zip(result.columns, row, strict=True)) for row in result.fetchall())
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, records)
    floor = (
        "import fastavro, pyarrow;db.register('rows',"
        " pyarrow.Table.from_pylist(list(fastavro.reader(open('in/a.avro', 'rb')))));db.sql('CREATE"
        " TABLE t AS FROM rows')"
    )
    return Case(["run"], floor, count)


def xlsx(folder: Path, scale: float) -> Case:
    define(folder)
    result = duckdb.sql(ROWS.format(count := int(50_000 * scale)))
    with xlsxwriter.Workbook(folder / "in/a.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([result.columns, *result.fetchall()]):
            sheet.write_row(number, 0, row)
    floor = (
        "import openpyxl, pyarrow;"
        "names, *rows = openpyxl.load_workbook('in/a.xlsx', read_only=True).active.values;"
        "db.register('rows', pyarrow.table(list(map(list, zip(*rows))), names));"
        "db.sql('CREATE TABLE t AS FROM rows')"
    )
    return Case(["run"], floor, count)


def small_json_files(folder: Path, scale: float) -> Case:
    define(folder)
    count = int(1000 * scale)
    lines = duckdb.sql(f"SELECT to_json(t) FROM ({ROWS.format(count * 500)}) t").fetchall()
    for number in range(count):
        own = lines[number * 500 : (number + 1) * 500]
        (folder / f"in/{number}.jsonl").write_text("".join(f"{line}\n" for (line,) in own))
    return Case(["run"], "db.sql(\"CREATE TABLE t AS FROM 'in/*.jsonl'\")", count * 500)


def one_bad_file(folder: Path, scale: float) -> Case:
    define(folder, columns={"quantity": "INT64"})
    count = int(1000 * scale)
    lines = duckdb.sql(
        f"SELECT concat_ws(',', *COLUMNS(*)) FROM ({ROWS.format(count * 1000)})"
    ).fetchall()
    for number in range(count):
        body = "".join(f"{line}\n" for (line,) in lines[number * 1000 : (number + 1) * 1000])
        bad = "0,2024-01-01,x,x,1,many\n" * (number == count // 2)
        (folder / f"in/{number}.csv").write_text(f"id,day,region,item,amount,quantity\n{body}{bad}")
    types = (
        "{id: 'BIGINT', day: 'DATE', region: 'TEXT', item: 'TEXT', amount: 'DOUBLE', quantity:"
        " 'BIGINT'}"
    )
    read = (
        "read_csv('in/*', auto_detect = false, header = true, ignore_errors = true, columns ="
        f" {types})"
    )
    program = "import bqfeed; assert not bqfeed.Project().run().ok"
    return Case(["-c", program], f'db.sql("""CREATE TABLE t AS FROM {read}""")', (count - 1) * 1000)


def history(folder: Path, scale: float) -> Case:
    define(folder, mode="history", **MERGE)
    count = int(1_000_000 * scale)
    write(folder, "a.csv", ROWS.format(count))
    preload(folder)
    write(
        folder,
        "b.csv",
        f"SELECT * REPLACE (id * 10 AS id, 50 AS quantity) FROM ({ROWS.format(count // 10)})",
    )
    floor = """db.sql('''CREATE TEMP TABLE s AS FROM 'in/b.csv';
        UPDATE t SET valid_to = s.quantity FROM s WHERE t.id = s.id AND t.valid_to IS NULL;
        INSERT INTO t BY NAME SELECT *, quantity AS valid_from FROM s''')"""
    return Case(["run"], floor, count + count // 10)


def one_row_delta(folder: Path, scale: float) -> Case:
    define(folder, mode="merge", **MERGE)
    write(folder, "a.parquet", ROWS.format(count := int(20_000_000 * scale)))
    preload(folder)
    write(folder, "b.csv", f"SELECT * REPLACE (50 AS quantity) FROM ({ROWS.format(1)})")
    floor = """db.sql('''BEGIN; DELETE FROM t WHERE id = 0;
        INSERT INTO t BY NAME FROM 'in/b.csv'; COMMIT''')"""
    return Case(["run"], floor, count)


def export(to: str, rows: int, floor: str = "") -> Callable[[Path, float], Case]:
    def prepare(folder: Path, scale: float) -> Case:
        define(folder, {"export": {"from": "t", "to": to}}, mode="replace", files="all")
        write(folder, "a.parquet", ROWS.format(count := int(rows * scale)))
        preload(folder)
        return Case(["run", "then"], floor or f"db.sql(\"COPY t TO '{to}'\")", count)

    return prepare


def long_ledger(*command: str) -> Callable[[Path, float], Case]:
    def prepare(folder: Path, scale: float) -> Case:
        define(folder)
        for number in range(count := int(100_000 * scale)):
            (folder / f"in/{number}.csv").write_text(f"id\n{number}\n")
        preload(folder)
        floor = (
            "import os; [entry.stat() for entry in os.scandir('in')];"
            "db.sql('SELECT item, detail FROM bqfeed_state.ledger').fetchall()"
        )
        return Case(list(command), floor, count)

    return prepare


def small(command: list[str], floor: str) -> Callable[[Path, float], Case]:
    def prepare(folder: Path, scale: float) -> Case:
        define(folder)
        write(folder, "a.csv", ROWS.format(100))
        preload(folder)
        return Case(command, floor, 100)

    return prepare


EUROPEAN = (
    "SELECT * REPLACE (strftime(day, '%d/%m/%Y') AS day, replace(amount::TEXT, '.', ',') AS"
    f" amount) FROM ({ROWS})"
)
LATE = f"SELECT * REPLACE (if(id = 1_500_000, '0.5', quantity::TEXT) AS quantity) FROM ({ROWS})"
NESTED = f"""
    SELECT id, day, struct_pack(region, latitude := amount / 7) AS place,
        [struct_pack(item, quantity), struct_pack(item := 'box', quantity := 1)] AS items
    FROM ({ROWS})"""
WIDE = (
    "SELECT "
    + ", ".join(f"hash(i, {n}) % 1000 AS c{n}" for n in range(500))
    + " FROM range({}) t(i)"
)
TO_XLSX = """
import xlsxwriter
options = {'constant_memory': True, 'default_date_format': 'yyyy-mm-dd'}
with xlsxwriter.Workbook('o.xlsx', options) as book:
    sheet = book.add_worksheet()
    for number, row in enumerate(db.sql('FROM t').fetchall()): sheet.write_row(number, 0, row)"""
CASES = {
    "load csv": load("a.csv", 2_000_000, read="'in/*.csv'"),
    "load gzip": load("a.csv.gz", 2_000_000, read="'in/*.csv.gz'"),
    "load jsonl": load("a.jsonl", 1_000_000, read="'in/*.jsonl'"),
    "load parquet": load("a.parquet", 2_000_000, read="'in/*.parquet'"),
    "load avro": avro,
    "load xlsx": xlsx,
    "500 columns": load("a.csv", 30_000, WIDE, read="'in/*.csv'"),
    "european csv": load(
        "a.csv", 2_000_000, EUROPEAN, "(DELIMITER ';')", "read_csv('in/*', decimal_separator = ',')"
    ),
    "late surprise": load("a.csv", 2_000_000, LATE, read="read_csv('in/*', sample_size = -1)"),
    "json array": load("a.json", 1_000_000, options="(ARRAY true)", read="'in/*.json'"),
    "nested json": load("a.jsonl", 500_000, NESTED, read="'in/*.jsonl'"),
    "1,000 json files": small_json_files,
    "one bad file": one_bad_file,
    "history merge": history,
    "one-row delta": one_row_delta,
    "export csv": export("o.csv", 2_000_000),
    "export jsonl": export("o.jsonl", 2_000_000),
    "export parquet": export("o.parquet", 2_000_000),
    "export xlsx": export("o.xlsx", 50_000, TO_XLSX),
    "status, long ledger": long_ledger("status"),
    "help": small(["--help"], "import argparse; argparse.ArgumentParser().print_help()"),
    "python api": small(
        ["-c", "import bqfeed; list(bqfeed.Project().query('SELECT * FROM t'))"],
        "db.sql('FROM t').fetchall()",
    ),
}


def measure(case: Case, folder: Path, runs: int) -> tuple[float, float, float]:
    state, before = folder / ".bqfeed", folder / ".before"
    state.mkdir(exist_ok=True)
    shutil.copytree(state, before)
    program = [sys.executable] if case.command[0] == "-c" else [BQFEED]
    # Or the floor would first repack bqfeed's smaller row groups.
    config = {"max_vacuum_tasks": 0}
    opening = f"import duckdb; db = duckdb.connect('.bqfeed/warehouse.duckdb', config={config})\n"
    ours, floors = [], []
    for _ in range(runs):
        for samples, command in (
            (floors, [sys.executable, "-c", opening * ("db." in case.floor) + case.floor]),
            (ours, [*program, *case.command]),
        ):
            shutil.rmtree(state)
            shutil.copytree(before, state)
            samples.append(timed(*command, cwd=folder))
    ((rows,),) = bqfeed.Project(folder).query("SELECT COUNT(*) FROM t")
    if rows != case.rows:
        sys.exit(f"wrong result: {rows} rows, expected {case.rows}")
    seconds, mib = map(statistics.median, zip(*ours, strict=True))
    return seconds, mib, statistics.median(seconds for seconds, _ in floors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("cases", nargs="*", help="words of the cases' names")
    args = parser.parse_args()
    print(f"{'':22}bqfeed s   MiB   floor s   ratio")
    for name, prepare in CASES.items():
        if not args.cases or any(word in name for word in args.cases):
            with tempfile.TemporaryDirectory() as folder:
                seconds, mib, floor = measure(
                    prepare(Path(folder), args.scale), Path(folder), args.runs
                )
            print(
                f"{name:22}{seconds:8.2f}{mib:6.0f}{floor:10.2f}{seconds / floor:7.1f}x", flush=True
            )


if __name__ == "__main__":
    main()
