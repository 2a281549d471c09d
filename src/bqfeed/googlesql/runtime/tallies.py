"""APPROX_TOP_COUNT and APPROX_TOP_SUM, which are exact here."""

from typing import Any


def top_count(count: int, values: list[Any]) -> list[dict[str, Any]]:
    return top_sum(count, values, [1] * len(values), "count")


def top_sum(
    count: int, values: list[Any], weights: list[Any], name: str = "sum"
) -> list[dict[str, Any]]:
    tallies: dict[str, dict[str, Any]] = {}
    for value, weight in zip(values, weights, strict=True):
        tally = tallies.setdefault(repr(value), {"value": value, name: None})
        if weight is not None:
            if not weight >= 0:
                raise ValueError("A weight of APPROX_TOP_SUM cannot be negative or NaN.")
            tally[name] = (tally[name] or 0) + weight
    return sorted(tallies.values(), key=lambda t: 1 if t[name] is None else -t[name])[:count]
