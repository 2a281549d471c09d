"""Points, which arrive and leave as well-known text."""

import math
import re

# In metres. BigQuery measures on the sphere of Google's S2 library.
_EARTH_RADIUS = 6_371_010
_POINT = re.compile(r"POINT ?\((\S+) (\S+)\)")
_NUMBER = re.compile(r"-?\d[-+.\de]*")


def point(longitude: float, latitude: float) -> str:
    if not (math.isfinite(longitude) and -90 <= latitude <= 90):
        raise ValueError("ST_GEOGPOINT needs a finite longitude, and a latitude from -90 to 90.")
    return f"POINT({math.remainder(longitude, 360)!r} {latitude!r})"


def to_text(shape: str) -> str:
    if shape.endswith("EMPTY"):
        return "GEOMETRYCOLLECTION EMPTY"
    rounded = _NUMBER.sub(lambda number: f"{float(number[0]):.15g}", shape)
    return re.sub(r"(?<=[A-Z]) \(", "(", rounded)


def longitude(shape: str) -> float:
    return _coordinates(shape, "ST_X takes only a point")[0]


def latitude(shape: str) -> float:
    return _coordinates(shape, "ST_Y takes only a point")[1]


def distance(one: str, other: str) -> float | None:
    if one.endswith("EMPTY") or other.endswith("EMPTY"):
        return None
    limit = "Locally, a distance is measured only between points"
    (x1, y1), (x2, y2) = (map(math.radians, _coordinates(end, limit)) for end in (one, other))
    haversine = math.sin((y2 - y1) / 2) ** 2
    haversine += math.cos(y1) * math.cos(y2) * math.sin((x2 - x1) / 2) ** 2
    return 2 * _EARTH_RADIUS * math.asin(math.sqrt(min(haversine, 1)))


def is_within(one: str, other: str, metres: float) -> bool:
    apart = distance(one, other)
    return apart is not None and apart <= metres


def _coordinates(shape: str, limit: str) -> tuple[float, float]:
    if not (found := _POINT.fullmatch(shape)):
        raise ValueError(f"{limit}, and this is {to_text(shape):.60}")
    return float(found[1]), float(found[2])
