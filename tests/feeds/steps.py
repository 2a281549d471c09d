"""Short ways to write steps and files."""

DAILY = "in/{day:%Y%m%d}.csv"


def sql(table, query, **options):
    return {"sql": {"query": query, "table": table, **options}}


def script(query, **options):
    return {"sql": {"query": query, **options}}


def export(to, query):
    return {"export": {"query": query, "to": f"out/{to}.csv"}}


def land_days(site, *days, n=None):
    """For each day of March 2025, a file of one row whose n is the day, or as given."""
    for day in days:
        site.land(f"in/202503{day:02}.csv", f"day,n\n2025-03-{day:02},{n or day}\n")


def done(report):
    """What the run wrote: a table's own name, or a path."""
    results = (result for result in report.results if result.outcome == "done")
    return [r.target if "/" in r.target else r.target.rpartition(".")[2] for r in results]
