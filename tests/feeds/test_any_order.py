"""Every mode against a plain model, under random order, batching, repeats, ties and crashes."""

import datetime as dt
import random
from collections import defaultdict

import pytest
from crashes import POINTS, crashing

from bqfeed.writing.edits import Edits
from bqfeed.writing.modes import merge

KEYED = {"primary_key": "id", "sequence_by": "seq", "delete_when": "op = 'D'"}
SNAPSHOT = {"primary_key": "id", "snapshot": True, "allow_shrink": True}
MODES = {
    "append": {},
    "replace": {"mode": "replace", "files": "latest", "allow_shrink": True},
    "replace_partitions": {
        "mode": "replace_partitions",
        "partition_by": "day",
        "files": "latest",
        "allow_shrink": True,
    },
    "merge": {"mode": "merge", **KEYED},
    "merge by path": {"mode": "merge", **KEYED, "sequence_by": []},
    "merge ignoring nulls": {"mode": "merge", "ignore_null_updates": True, **KEYED},
    "history": {"mode": "history", **KEYED},
    "history ignoring nulls": {"mode": "history", "ignore_null_updates": True, **KEYED},
    "merge of snapshots": {"mode": "merge", **SNAPSHOT},
    "history of snapshots": {"mode": "history", **SNAPSHOT},
}


def random_row(rng, mode):
    if "snapshots" in mode:  # so that many rows stay the same
        return rng.randrange(3), 0, "U", dt.date(2025, 3, 1), rng.choice([None, 1, 1]), 0
    day = dt.date(2025, 3, rng.randint(1, 4))
    values = [rng.choice([None, rng.randrange(1000)]) for _ in "ab"]
    return (rng.randrange(5), rng.randrange(6), rng.choice("UUUD"), day, *values)


def of_snapshots(mode, files):
    versions, current = [], {}
    for number in sorted(files):
        day, rows = dt.date(2025, 1, number), {row[0]: row for row in files[number]}
        for id in [id for id in current if current[id][0] != rows.get(id)]:
            row, since = current.pop(id)
            versions.append((*row, since, day))
        current = {id: current.get(id, (row, day)) for id, row in rows.items()}
    if mode == "merge":
        return [row for row, _ in current.values()]
    return versions + [(*row, since, None) for row, since in current.values()]


def expected(options, files):
    """`files` maps each number, whose order is the paths', to its rows."""
    rows = [row for number in sorted(files) for row in files[number]]
    mode = options.get("mode", "append")
    if mode == "append":
        return rows
    if mode == "replace":
        return files[max(files)]
    if options.get("snapshot"):
        return of_snapshots(mode, files)
    if mode == "replace_partitions":
        owner = {row[3]: number for number in sorted(files) for row in files[number]}
        return [row for number in files for row in files[number] if owner[row[3]] == number]
    versions, live = defaultdict(dict), {}
    for row in sorted(rows, key=lambda row: row[1] if options["sequence_by"] else 0):
        id, seq, op = row[:3]
        if options.get("ignore_null_updates") and live.get(id):
            row = tuple(old if new is None else new for old, new in zip(live[id], row, strict=True))
        live[id] = versions[id][seq] = None if op == "D" else row
    if mode == "merge":
        return [row for row in live.values() if row]
    return [
        (*row, seq, min((later for later in by_seq if later > seq), default=None))
        for by_seq in versions.values()
        for seq, row in by_seq.items()
        if row
    ]


def play(site, mode, seed, moves):
    rng, options, table = random.Random(seed), MODES[mode], f"t{seed}"
    site.loader(f"{table}/*", table=table, columns={"a": "INT64", "b": "INT64"}, **options)
    columns = "id, seq, op, day, a, b" + ", valid_from, valid_to" * mode.startswith("history")
    files, undone = {}, set()
    for _ in range(moves):
        for number in rng.choices(sorted({*range(1, 15)} - undone), k=rng.randint(1, 3)):
            rows = files.setdefault(
                number, [random_row(rng, mode) for _ in range(rng.randint(1, 6))]
            )
            lines = (",".join("" if value is None else str(value) for value in row) for row in rows)
            site.land(f"{table}/202501{number:02}.csv", "\n".join(["id,seq,op,day,a,b", *lines]))
        if rng.random() < 0.4:
            with crashing(rng.choice(POINTS)):
                site.run()
            if rng.random() < 0.5:
                continue
        site.run()
        if len(files) > 1 and rng.random() < 0.5:
            number = rng.choice(sorted(files))
            with crashing(rng.choice(POINTS), rng.choice((1, 9))):
                site.project.undo(f"{table}/202501{number:02}.csv")
            assert site.project.undo(f"{table}/202501{number:02}.csv").ok
            del files[number]
            undone.add(number)
        assert site.rows(f"SELECT {columns} FROM {table}") == sorted(
            expected(options, files), key=repr
        ), f"seed {seed}"


@pytest.mark.parametrize("mode", MODES)
def test_the_table_is_the_model(site, mode):
    for seed in range(1 if site.is_cloud else 2):
        play(site, mode, seed, moves=4 if site.is_cloud else 8)


def without_sequence_guard(monkeypatch):
    monkeypatch.setattr(merge, "later", lambda ours, theirs: "FALSE")


def without_tombstones(monkeypatch):
    insert = Edits.insert

    def live_rows_only(edits, table, values, rows):
        if not table.name.table.startswith("order_"):
            insert(edits, table, values, rows)

    monkeypatch.setattr(Edits, "insert", live_rows_only)


@pytest.mark.parametrize("damage", [without_sequence_guard, without_tombstones])
def test_the_model_notices_a_missing_safeguard(local, monkeypatch, damage):
    damage(monkeypatch)
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(3):
            play(local, "merge", seed, moves=8)
