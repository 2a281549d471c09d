"""How long, varied text is stored. DuckDB's own choice is smaller, but far slower to write."""

from collections.abc import Collection

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.embedded.engine import Engine
from bqfeed.schema import TableName

_QUICKLY = " USING COMPRESSION ZSTD"


def columns_for(engine: Engine, select: str, varied: Collection[str]) -> str:
    """What stands in the brackets of CREATE TABLE, for the query's rows."""
    return ", ".join(
        f"{DUCKDB.name(name)} {type}{_QUICKLY * (name in varied)}"
        for name, type, *_ in engine.execute(f"DESCRIBE {select}")
    )


def free_columns(engine: Engine, name: TableName) -> None:
    """Before text gets another type, which DuckDB refuses for a column that is told how to pack."""
    table = DUCKDB.table(name)
    for (comment,) in engine.execute(f"""
        SELECT comment FROM duckdb_tables()
        WHERE lower(schema_name) = lower({DUCKDB.text(name.dataset)})
          AND lower(table_name) = lower({DUCKDB.text(name.table)})
          AND contains(sql, '{_QUICKLY}') AND comment IS NOT NULL"""):
        engine.execute(f"""
            CREATE OR REPLACE TABLE {table} AS FROM {table};
            COMMENT ON TABLE {table} IS {DUCKDB.text(comment)}""")
