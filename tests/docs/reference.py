"""Prints docs/reference.md, from the models and the command line. `make docs` saves it."""

import argparse
import datetime as dt
from typing import Any, Literal, get_args, get_origin

from bqfeed.cli.arguments import parser
from bqfeed.connections import options as connections
from bqfeed.spec import models
from bqfeed.spec.decode import options_of, unwrap
from bqfeed.spec.json_schema import description_of

HEAD = """# Reference

`make docs` writes this page from the code. Unknown keys are errors. Where a list is wanted, one
item may be written without its brackets. A size is like `500MB` or `2GiB`, and a duration like
`30s` or `5m`. [Recipes](recipes.md) lists the transforms.
"""
WORDS = {str: "text", int: "number", bool: "`true`, `false`", dt.timedelta: "duration"}
WORDS |= {models.Size: "size", models.Scalar: "value", Any: "mapping or text"}


def kind_of(annotation):
    type_ = unwrap(annotation)
    origin, arguments = get_origin(type_), get_args(type_)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin is tuple:
        return f"list of {kind_of(arguments[0])}"
    if origin is dict:
        return f"name to {kind_of(arguments[1])}"
    return WORDS.get(type_) or type_.__name__.lower().removesuffix("options")


def meaning_of(option):
    meaning, default = description_of(option.type), option.default
    if option.required:
        return f"Required. {meaning}"
    if isinstance(default, dt.timedelta):
        default = f"{default.seconds}s"
    is_told = default and isinstance(default, str | int)
    shown = str(default).lower() if isinstance(default, bool) else default
    return f"{meaning} The default is `{shown}`." if is_told else meaning


def keys(title, model, shared=None, text=None):
    rows = [
        f"| `{key}` | {kind_of(option.type)} | {meaning_of(option)} |"
        for key, option in options_of(model).items()
        if not shared or key not in options_of(shared)
    ]
    table = "\n".join(["| Key | Value | Meaning |", "| --- | --- | --- |", *rows])
    return f"### {title}\n\n{text or model.__doc__}\n\n{table}\n"


def step(kind, model):
    if not issubclass(model, models.Writes):
        return keys(f"`{kind}`", model)
    text = f"{model.__doc__} It also takes the [write keys](#write-keys)."
    return keys(f"`{kind}`", model, models.Writes, text)


def arguments_of(command, shared=()):
    rows = [
        f"| `{spelled(action)}` | {action.help} |"
        for action in command._actions
        if action.help and action.dest not in ("help", *shared)
    ]
    return "\n".join(["| Argument | Meaning |", "| --- | --- |", *rows, ""]) if rows else ""


def spelled(action):
    value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
    if action.choices and not action.metavar:
        value = "|".join(action.choices)
    more = "..." * (action.nargs == "*")
    return " ".join(filter(None, [*action.option_strings, value + more])).replace("|", r"\|")


def commands():
    root = parser()
    (group,) = (a for a in root._actions if isinstance(a, argparse._SubParsersAction))
    yield f"## Commands\n\n{root.epilog} Every command takes these.\n\n{arguments_of(root)}"
    for name, command in group.choices.items():
        example = command.epilog.removeprefix("Example: ")
        table = arguments_of(command, ("folder", "env", "json"))
        yield f"### `bqfeed {name}`\n\n{command.description} Example: `{example}`\n"
        yield from filter(None, [table])


def page():
    return "\n".join([
        HEAD,
        "## feeds.yaml\n",
        keys("Top level", models.Spec),
        keys("Environment", models.Environment),
        keys("Connection", connections.ConnectionOptions),
        keys("OAuth", connections.OAuth),
        keys("Feed", models.FeedOptions),
        keys("Trigger", models.Trigger),
        "## Steps\n",
        *(step(kind, model) for kind, model in models.STEP_KINDS.items()),
        keys("Pages", connections.Pages),
        keys("Write keys", models.Writes),
        keys("Checks", models.Checks),
        *commands(),
    ])  # fmt: skip


if __name__ == "__main__":
    print(page(), end="")
