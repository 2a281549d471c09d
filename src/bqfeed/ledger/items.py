"""The names of the items that keep the books. They are part of the stored format."""

from bqfeed.schema import TableName

ROSTER = "step:"
FUNCTIONS = "functions:installed"


def layout_item(table: object) -> str:
    return f"layout:{table}"


def memory_item(name: TableName | str) -> str:
    return f"memory:{name}"


def head_item(key: str) -> str:
    return f"head:{key}"


def holding_item(output: TableName | str) -> str:
    return f"latest:{output}"


def bookmark_item(output: str) -> str:
    return f"bookmark:{output}"


def question_item(output: str) -> str:
    return f"question:{output}"


def sent_item(output: str) -> str:
    return f"sent:{output}"
