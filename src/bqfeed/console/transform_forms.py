"""A form for any transform, made from its options; and the transform from what was filled in."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args, get_origin

from werkzeug.datastructures import MultiDict

from bqfeed.editing.recipes import Entry
from bqfeed.spec.decode import options_of, unwrap
from bqfeed.spec.json_schema import description_of
from bqfeed.spec.models import transform_kinds

_LABELS = {"as": "New name", "by": "By", "with": "Put in its place", "on": "Matching on"}
# The headings of a mapping's two sides.
_PAIRS = {"names": ("Column", "New name"), "types": ("Column", "Type")}


class Control(NamedTuple):
    key: str
    label: str
    help: str
    # ticks, lines, pairs, choice, switch or text.
    look: str
    value: Any
    choices: Sequence[str] = ()


def controls(entry: Entry, columns: Sequence[str]) -> Iterator[Control]:
    for key, option in options_of(transform_kinds()[entry.kind]).items():
        type, value = unwrap(option.type), entry.options.get(key)
        look, choices = "text", list[str]()
        if get_origin(type) is dict:
            look, choices = "pairs", list(_PAIRS.get(key, ("Name", "Formula")))
            value = [*(value or {}).items(), ("", "")]
        elif get_origin(type) is tuple:
            value = list(value or ())
            is_order = key == "order_by" or (entry.kind, key) == ("sort", "by")
            is_ours = key in ("columns", "by", "order_by") and entry.kind != "join"
            others = (f"{name}{way}" for name in columns for way in ("", " DESC")[: 1 + is_order])
            look, choices = "ticks" if is_ours else "lines", list(dict.fromkeys([*value, *others]))
        elif get_origin(type) is Literal or key == "column":
            look, choices = (
                "choice",
                ["", *(get_args(type) or dict.fromkeys([*columns, value or ""]))],
            )
        elif type is bool:
            look, value = "switch", option.default if value is None else value
        label = _LABELS.get(key) or key.replace("_", " ").capitalize()
        yield Control(key, label, description_of(option.type), look, value, choices)


def entry_in(kind: str, form: "MultiDict[str, str]") -> Entry:
    options: dict[str, Any] = {}
    for control in controls(Entry(kind, {}), ()):
        key, given = control.key, form.getlist(f"option-{control.key}")
        value: Any = given[0] if given else ""
        if control.look == "pairs":
            pairs = zip(given[::2], given[1::2], strict=False)
            value = {name.strip(): text.strip() for name, text in pairs if name.strip()}
        elif control.look in ("ticks", "lines"):
            value = [line.strip() for text in given for line in text.splitlines() if line.strip()]
        elif control.look == "switch":
            options |= {key: bool(given)} if bool(given) != control.value else {}
            continue
        elif unwrap(options_of(transform_kinds()[kind])[key].type) is int and value.isdecimal():
            options[key] = int(value)
            continue
        options |= {key: value} if value else {}
    return Entry(kind, options)
