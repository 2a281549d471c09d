"""A table keeps no order, so a query that is staged gives what it sorts by as columns too."""

import re

from bqfeed.errors import QueryError
from bqfeed.sqltext.words import Word, words_of

SORT_COLUMN = "_bqfeed_sort_"


def with_sort_keys(query: str) -> tuple[str, list[tuple[str | int, str]]]:
    """Also returns, for each key, an expression or a column's position, and the direction."""
    depth, outermost = 0, list[Word]()
    for word in words_of(query):
        depth += (word.keyword == "(") - (word.keyword == ")")
        outermost += [word] * (depth == 0)
    if not any(word.keyword == "ORDER" for word in outermost):
        return query, []
    import sqlglot
    from sqlglot import exp

    try:
        tree = sqlglot.parse_one(query, dialect="bigquery")
    except sqlglot.errors.SqlglotError as error:
        message = re.sub(r"\x1b\[\d+m", "", str(error))
        raise QueryError(f"The query cannot be read to find its order: {message}") from None
    aliases = {
        item.alias.lower(): item.this for item in tree.expressions if isinstance(item, exp.Alias)
    }
    keys, added = list[tuple[str | int, str]](), list[str]()
    for ordered in tree.args["order"].expressions if tree.args.get("order") else ():
        key = ordered.this
        direction = (
            f"{'DESC' if ordered.args.get('desc') else 'ASC'} NULLS"
            f" {'FIRST' if ordered.args.get('nulls_first') else 'LAST'}"
        )
        columns = list(key.find_all(exp.Column))
        is_of_output = (
            columns
            and all(not c.table and c.name.lower() in aliases for c in columns)
            and not key.find(exp.AggFunc, exp.Window)
        )
        if key.is_int:
            keys.append((int(key.name), direction))
        elif is_of_output or not isinstance(tree, exp.Select):
            keys.append((key.sql("bigquery"), direction))
        else:
            for column in columns:
                if (
                    not column.table
                    and column.name.lower() in aliases
                    and not column.find_ancestor(exp.AggFunc)
                ):
                    column.replace(exp.paren(aliases[column.name.lower()]))
            added.append(f"{key.sql('bigquery')} AS {SORT_COLUMN}{len(keys)}")
            keys.append((f"{SORT_COLUMN}{len(keys)}", direction))
    if added:
        end = next(
            at
            for at, w in enumerate(outermost)
            if w.keyword in ("FROM", "ORDER") and outermost[at - 1].keyword != "DISTINCT"
        )
        comma = "" if outermost[end - 1].keyword == "," else ", "
        query = (
            f"{query[: outermost[end].start]}{comma}{', '.join(added)}"
            f" {query[outermost[end].start :]}"
        )
    return query, keys
