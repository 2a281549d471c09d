"""Tables that are partitioned by when their rows came, which they tell in pseudo columns."""

from bqfeed.embedded.catalog import PARTITION_TIME
from bqfeed.googlesql.queries.scope import Column
from bqfeed.googlesql.types import DATE, TIMESTAMP
from bqfeed.googlesql.values import Value, fill, guard

PARTITION_DATE = "_PARTITIONDATE"


def pseudo_columns(unit: str, qualifier: str = "") -> list[Column]:
    """None without a unit. Only a table of daily partitions has the date."""
    time = Column(PARTITION_TIME, Value(f"{qualifier}{PARTITION_TIME}", TIMESTAMP))
    date = Column(PARTITION_DATE, Value(f"CAST({time.value.sql} AS DATE)", DATE))
    return [time, date] if unit == "DAY" else [time] if unit else []


def column_sql(unit: str) -> str:
    return f"{PARTITION_TIME} {TIMESTAMP.sql} DEFAULT (date_trunc('{unit}', now()))"


def at_a_partitions_start(time: Value, unit: str) -> Value:
    message = f"{PARTITION_TIME} must be the start of a partition, which is a whole {unit.lower()}."
    return fill(guard("$0", f"$0 != date_trunc('{unit}', $0)", message), TIMESTAMP, time)
