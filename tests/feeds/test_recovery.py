"""A kill can stop the engine's write of a block part of the way through."""

import shutil

import duckdb
import pytest

import bqfeed

BLOCK, HEADERS, PAGE = 64 << 10, 12 << 10, 4096


@pytest.fixture
def state(local):
    """A warehouse with several blocks of metadata, some of which only a query would read."""
    nulls = ", ".join(f"CAST(NULL AS INT64) AS c{number}" for number in range(1, 150))
    numbers = """(SELECT a * 1000 + b AS c0
        FROM UNNEST(GENERATE_ARRAY(0, 999)) AS a, UNNEST(GENERATE_ARRAY(1, 1000)) AS b)"""
    local.project.query(f"""
        CREATE TABLE t0 AS SELECT c0 FROM UNNEST(GENERATE_ARRAY(1, 2000)) AS c0;
        CREATE TABLE wide AS SELECT c0, {nulls} FROM {numbers} WHERE c0 < 400000;
        CREATE TABLE t1 AS SELECT * FROM {numbers};
        DELETE FROM t1 WHERE MOD(c0, 10) = 0""")
    return local.folder / ".bqfeed"


def starts(file, blocks):
    with duckdb.connect(file, read_only=True) as connection:
        return [HEADERS + BLOCK * id for (id,) in connection.sql(blocks).fetchall()]


def spoil(file, start):
    whole = file.read_bytes()
    file.write_bytes(whole[:start] + bytes(8) + whole[start + 8 :])


def test_a_checkpoint_that_is_killed_inside_a_block(local, state, tmp_path):
    file, warehouse = state / "warehouse.duckdb", local.project.warehouse
    blocks = starts(file, "SELECT block_id FROM pragma_metadata_info()")
    with warehouse.session():
        warehouse.select("INSERT INTO t0 (c0) VALUES (0)")
        before = shutil.copytree(state, tmp_path / "before")
    old, new = (before / file.name).read_bytes(), file.read_bytes()
    start = next(at for at in blocks if old[at : at + BLOCK] != new[at : at + BLOCK])
    shutil.copytree(before, state, dirs_exist_ok=True)
    file.write_bytes(old[:start] + new[start : start + PAGE] + old[start + PAGE :])
    with pytest.raises(duckdb.Error, match="checksum"):
        starts(file, "SELECT count(*) FROM t0, pragma_storage_info('t0')")
    assert local.rows("SELECT COUNT(*) FROM t0") == [(2001,)]


def killed(local, state, tmp_path, *statements):
    """Leave the folder as a kill would, after these statements."""
    warehouse = local.project.warehouse
    with warehouse.session():
        for statement in ("SELECT 1", *statements):
            warehouse.select(statement)
        copy = shutil.copytree(state, tmp_path / "killed", dirs_exist_ok=True)
    shutil.copytree(copy, state, dirs_exist_ok=True)


@pytest.mark.parametrize("before", [(), ("INSERT INTO t0 (c0) VALUES (0)", "CHECKPOINT")])
def test_every_block_of_metadata_is_put_back_and_that_is_told(local, state, tmp_path, before):
    killed(local, state, tmp_path, *before)
    file = state / "warehouse.duckdb"
    sound, blocks = file.read_bytes(), starts(file, "SELECT block_id FROM pragma_metadata_info()")
    assert len(blocks) > 2
    spoil(file, blocks[0])
    spoil(file, blocks[-1])
    spoilt = file.read_bytes()
    assert "has been put back" in local.cli("query", "SELECT 1").err
    assert local.rows("SELECT COUNT(*) FROM t0") == [(2000 + bool(before),)]
    for kept in state.glob("torn-*.block"):
        start = int(kept.stem[5:])
        assert kept.read_bytes() == spoilt[start : start + BLOCK]
        assert file.read_bytes()[start : start + BLOCK] == sound[start : start + BLOCK]


def test_a_changed_value_never_passes_for_a_torn_write(local, state, tmp_path):
    local.project.query("CREATE TABLE names AS SELECT 'Zelda' AS name")
    killed(local, state, tmp_path)
    file = state / "warehouse.duckdb"
    content = bytearray(file.read_bytes())
    for start in starts(file, "SELECT block_id FROM pragma_metadata_info()"):
        content[start : start + BLOCK] = content[start : start + BLOCK].replace(b"Zelda", b"Zelma")
    assert content != file.read_bytes()
    file.write_bytes(content)
    assert local.rows("SELECT MAX(name) FROM names WHERE name = 'Zelda'") == [("Zelda",)]


@pytest.mark.parametrize(
    ("blocks", "has_crashed"),
    [
        ("SELECT block_id FROM pragma_storage_info('t0') WHERE block_id >= 0", True),
        ("SELECT block_id FROM pragma_metadata_info()", False),
        ("SELECT block_id FROM pragma_metadata_info()", True),
    ],
    ids=["rows", "no crash", "no copy"],
)
def test_other_damage_is_not_covered_up(local, state, blocks, has_crashed):
    file = state / "warehouse.duckdb"
    local.project.query("INSERT INTO t0 (c0) SELECT FARM_FINGERPRINT(CAST(c0 AS STRING)) FROM t1")
    for start in set(starts(file, blocks)):
        spoil(file, start)
    damaged = file.read_bytes()
    if has_crashed:
        (state / "warehouse.open").touch()
    for _ in range(2):
        with pytest.raises(bqfeed.Error, match="damaged"):
            local.rows("SELECT * FROM t0")
    assert file.read_bytes() == damaged
