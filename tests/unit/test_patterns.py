import datetime as dt

import pytest

from bqfeed.patterns import Pattern
from bqfeed.ranks import rank


@pytest.mark.parametrize(
    ("pattern", "name", "values"),
    [
        ("in/*.csv", "in/A.CSV", {}),
        ("in/*.csv", "in/deep/a.csv", None),
        ("in/**/*.csv", "in/a.csv", {}),
        ("in/**/*.csv", "in/x/y/a.csv", {}),
        (
            "in/{shop}_{day:%Y%m%d}.csv",
            "in/a_b_20250304.csv",
            {"shop": "a_b", "day": dt.date(2025, 3, 4)},
        ),
        ("in/{day:%Y%m%d}.csv", "in/20250230.csv", None),
        ("{day:%Y}/{day:%m/%d}/{day:%Y}.csv", "2025/03/04/2025.csv", {"day": dt.date(2025, 3, 4)}),
        ("{a}/{a}.csv", "x/y.csv", None),
        ("{at:%F_%H}", "2025-03-04_08", {"at": dt.datetime(2025, 3, 4, 8)}),
        ("events_{day:%Y%m%d}", "events_intraday_20250304", None),
        ("{{a}}(1).csv", "{a}(1).csv", {}),
    ],
)
def test_match(pattern, name, values):
    assert Pattern.parse(pattern).match(name) == values


def test_fill():
    pattern = Pattern.parse("{day}/{day-1d:%Y%m}/{name}/*")
    filled = pattern.bind({"day": dt.date(2025, 3, 1), "name": "*"})
    assert str(filled) == "2025-03-01/202502/*/*"
    assert filled.match("2025-03-01/202502/x/y") is None


def test_later_is_by_dates_and_then_in_natural_order():
    old, new = {"day": dt.date(2024, 12, 31)}, {"day": dt.date(2025, 1, 1)}
    ranks = [rank(old, "z"), rank(new, "a2"), rank(new, "a010"), rank(new, "a10"), rank(new, "b")]
    assert ranks == sorted(ranks)
