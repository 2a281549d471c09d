"""Places on the Earth. A table holds any shape, and these compute with points."""

from bqfeed.embedded.dialect import DUCKDB
from bqfeed.googlesql.bridge import Python
from bqfeed.googlesql.functions.signatures import Implementation
from bqfeed.googlesql.values import guard

_SHAPE = DUCKDB.safe_cast("$0", "GEOGRAPHY")

FUNCTIONS: dict[str, Implementation] = {
    "ST_GEOGPOINT(FLOAT64, FLOAT64) GEOGRAPHY": Python("geography.point"),
    "ST_GEOGFROMTEXT(STRING) GEOGRAPHY": guard(
        _SHAPE, f"{_SHAPE} IS NULL AND $0 IS NOT NULL", "Bad GEOGRAPHY value: ", "$0"
    ),
    "ST_ASTEXT(GEOGRAPHY) STRING": Python("geography.to_text"),
    "ST_X(GEOGRAPHY) FLOAT64": Python("geography.longitude"),
    "ST_Y(GEOGRAPHY) FLOAT64": Python("geography.latitude"),
    "ST_DISTANCE(GEOGRAPHY, GEOGRAPHY) FLOAT64": Python("geography.distance"),
    "ST_DWITHIN(GEOGRAPHY, GEOGRAPHY, FLOAT64) BOOL": Python("geography.is_within"),
}
