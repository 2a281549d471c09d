"""Past a limit a file is refused, within a cap on memory and processor time."""

import gzip
import io
import resource
import subprocess
import sys
import zipfile

import pytest
from writers import xlsx

from bqfeed.reading import limits

MEASURED = """
import resource, sys, bqfeed
print(*bqfeed.Project(sys.argv[1]).run().results[0].problems)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def zip_of_zeros():
    data = io.BytesIO()
    with (
        zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.csv", "w") as member,
    ):
        for _ in range(140):
            member.write(b"0\n" * (1 << 19))
    return data.getvalue()


def far_cell():
    import openpyxl

    workbook = openpyxl.load_workbook(io.BytesIO(xlsx(one=[["a"], [1]])))
    workbook.active["XFD1048576"] = 1
    workbook.save(data := io.BytesIO())
    return data.getvalue()


TOO_MUCH = {
    "line": ("a.csv", lambda: "a,b\n1," + "x" * (limits.RECORD_CHARACTERS - 99), "longer than"),
    "open quote": ("a.csv", lambda: 'a,b\n1,"' + ("x" * 999 + "\n") * 50_000, "longer than"),
    "columns": ("a.csv", lambda: ",".join(["c"] * 1_000_000) + "\n", "10,000 columns"),
    "wide": (
        "a.csv",
        lambda: ",".join(["c"] * 10_000) + "\n" + "1," * 9999 + "1",
        "room for 1,200",
    ),
    "gzip": (
        "a.csv.gz",
        lambda: gzip.compress(b"a\n") + gzip.compress(b"0\n" * (1 << 23)) * 500,
        "expands",
    ),
    "zip": ("a.zip", zip_of_zeros, "expands"),
    "objects": ("a.jsonl", lambda: '{"a":' * 20 + "1" + "}" * 20 + "\n", "nested"),
    "deep objects": ("a.jsonl", lambda: '{"a":' * 200_000 + "1" + "}" * 200_000 + "\n", "nested"),
    "deep and uneven": (
        "a.jsonl",
        lambda: '{"a":' + "[1," * 200_000 + "1" + "]" * 200_000 + "}\n",
        "nested",
    ),
    "deep array": ("a.json", lambda: "[" * 200_000, "nested"),
    "keys": (
        "a.jsonl",
        lambda: "".join(f'{{"m": {{"k{n}": 1}}}}\n' for n in range(500_000)),
        "different keys",
    ),
    "far cell": ("a.xlsx", far_cell, "row 1048576"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("case", TOO_MUCH)
def test_refused_within_the_caps(local, case):
    name, content, words = TOO_MUCH[case]
    local.loader()
    local.land(f"in/{name}", content())
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, local.folder],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (30, 30)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert words in done.stdout
    assert int(done.stdout.split()[-1]) < 256 * 1024


def test_wide_and_long_rows_within_the_limits_load(read):
    header, long = ",".join(f"c{n}" for n in range(600)), "x" * 3_000_000
    assert read(f"{header}\n{long}{',1' * 599}\n") == [(long, *[1] * 599)]


def test_a_long_quoted_value_of_short_lines_loads(read):
    long = "line\n" * 600_000
    assert read(f'a,b\n1,x\n2,"{long}"\n') == [(1, "x"), (2, long)]


def test_more_memory_makes_room_for_more(local):
    local.loader(mode="merge", primary_key="c0")
    wide = ",".join(f"c{n}" for n in range(501)) + "\n" + "1," * 500 + "1\n"
    assert "room for 500" in local.refuse("in/a.csv", wide)
    local.environment = {"memory": "512MiB"}
    local.loader(mode="merge", primary_key="c0")
    assert local.run().ok and local.rows("SELECT c500 FROM t") == [(1,)]
