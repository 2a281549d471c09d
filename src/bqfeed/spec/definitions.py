"""What a step's results depend on. Comments, layout and options that change no row are no part."""

import ast

import msgspec

from bqfeed.digest import fingerprint
from bqfeed.patterns import Values
from bqfeed.spec.models import Fetch
from bqfeed.spec.resolved import Step
from bqfeed.sqltext.words import plainly

# These say where or how the work is done, or stand for text that counts in their place.
_NO_PART = (
    *("name", "checks", "maximum_bytes_billed", "on_rewrite", "on_schema_change", "cluster_by"),
    *("batch_size", "secrets", "timeout", "headers", "max_file_size", "table", "to", "url"),
    *("from", "query", "query_file", "schema_file", "columns", "mode", "partition_by"),
    *("allow_shrink", "max_bad_records", "files", "on_copy", "archive", "keep", "settle"),
)


def bearing_options(step: Step) -> dict[str, object]:
    """Those that can change what the step writes, by their names in feeds.yaml."""
    given = msgspec.to_builtins(step.options, enc_hook=int)
    options = {name: value for name, value in given.items() if name not in _NO_PART}
    if step.table:
        mode = options["mode"] = getattr(step.options, "write_mode", "")
        options["partition_by"] = step.partitioning if mode == "replace_partitions" else None
        options["columns"] = {field.name: field.type_text for field in step.declared}
        options["delete_when"] = plainly(given.get("delete_when", ""))
    return {name: value for name, value in options.items() if value not in (None, "", {})}


def definition_of(step: Step, constants: Values, functions: list[str], code: str) -> str:
    options = step.options
    # For these steps, keys that others leave out say what is fetched or where it is sent.
    outside = [getattr(options, key, None) for key in ("table", "query", "to")] if step.link else []
    return fingerprint(
        *([outside] if step.link and step.link.name else []),
        bearing_options(step),
        [plainly(sql) for sql in (step.sql, *functions)],
        [step.remote, step.source_table, *step.joined.values()],
        constants,
        _shape(ast.parse(code.removeprefix("\ufeff"))),
    )


def question_of(step: Step, constants: Values) -> str:
    """Of a fetch with a cursor: what decides which rows and columns the source gives."""
    if not (isinstance(own := step.options, Fetch) and own.cursor):
        return ""
    asked = own.table, own.query.split(), own.params, own.method, own.body, own.records
    return fingerprint(step.remote, asked, constants)


def _shape(node: object) -> object:
    """Unlike `ast.dump`, the same in each version of Python, and without docstrings."""
    if isinstance(node, list):
        return [_shape(item) for item in node if not _is_remark(item)]
    if isinstance(node, ast.AST):
        fields = {name: _shape(value) for name, value in ast.iter_fields(node) if value != []}
        return type(node).__name__, {name: each for name, each in fields.items() if each != "None"}
    return repr(node)


def _is_remark(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
