"""The ledger sheds what only kept the books, and nothing that anyone can ask for."""


def test_history_and_undo_outlive_compaction(site, monkeypatch):
    monkeypatch.setattr("bqfeed.ledger.compaction._FEWEST_ROWS", 1)
    site.loader(then=[{"export": {"query": "SELECT SUM(n) AS n FROM t", "to": "out/sum.csv"}}])
    for number in range(1, 6):
        site.deliver(f"in/{number}.csv", f"n\n{number}\n")
    state = site.environment.get("state_dataset", "bqfeed_state")
    heads = f"SELECT COUNT(*) FROM {state}.ledger WHERE kind = 'head' AND target LIKE '%.t'"
    assert 1 <= site.rows(heads)[0][0] < 5
    assert len(site.project.history()) == 10 and not site.run().results
    assert site.project.undo("in/2.csv").ok and site.reports() == {"sum": ["13"]}
