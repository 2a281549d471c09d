"""What an alert says."""

from bqfeed.alerts.memory import Alert, Finding

# Five of these stay under the 4,000 characters that Slack shows in one message.
_LONGEST_DETAIL = 600


def words_of(alert: Alert, feed: str, env: str) -> tuple[str, str]:
    """A headline, and the problems."""
    name = f"The feed {feed} ({env})"
    held = "a file is" if alert.count == 1 else f"{alert.count:,} files are"
    mended = f"has mended these, and has {alert.remaining:,} more to mend"
    headline = {
        "failed": f"{name} failed.",
        "held": f"In the feed {feed} ({env}), {held} held.",
        "overdue": f"{name} is overdue.",
        "recovered": f"{name} {mended if alert.remaining else 'has recovered'}.",
    }[alert.event]
    is_over = alert.event == "recovered"
    details = [_ended(each) if is_over else str(each.problem) for each in alert.troubles]
    lines = [
        text if len(text) <= _LONGEST_DETAIL else f"{text[:_LONGEST_DETAIL]}…" for text in details
    ]
    if alert.count > len(lines):
        lines.append(f"And {alert.count - len(lines):,} more.")
    return headline, "\n".join(lines)


def _ended(trouble: Finding) -> str:
    return {
        "failed": f"No longer fails with: {trouble.problem.message}",
        "held": f"No longer held: {trouble.problem.path or trouble.problem.message}",
        "overdue": "No longer overdue.",
    }[trouble.kind]
