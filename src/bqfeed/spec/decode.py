"""YAML text to models, with every problem and the place of every value.

It walks the YAML's nodes and is led by the expected type, so `007` and `no` stay text wherever
text is wanted.
"""

import datetime as dt
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from bqfeed.errors import ConfigError, Error, InvalidProject, suggest
from bqfeed.options import Model, Place
from bqfeed.recipes.transform import Transform
from bqfeed.spec.models import STEP_KINDS, Scalar, Size, StepOptions, transform_kinds
from bqfeed.spec.quantities import parse_duration, parse_size

_INVALID: Any = object()
# Anchors can make a short file stand for a vast one.
_MOST_VALUES = 200_000
_EXPECTED = {bool: "true or false", int: "a whole number"}


class Places:
    """Where each value stands in the file, and the problems that were found with them."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.marks: dict[Place, tuple[int, int]] = {}
        self._problems: dict[tuple[tuple[int, int], str], Error] = {}

    def _mark(self, place: Place) -> tuple[int, int]:
        while place and place not in self.marks:
            place = place[:-1]
        return self.marks.get(place, (1, 1))

    def locate(self, place: Place) -> str:
        """`file:line:column` of the value, or of the nearest one around it."""
        return "{}:{}:{}".format(self.file, *self._mark(place)) if self.file else ""

    def within(self, place: Place) -> dict[Place, str]:
        """The location of every value below this place, by the rest of its own."""
        below = (own for own in self.marks if own[: len(place)] == place and own != place)
        return {own[len(place) :]: self.locate(own) for own in below}

    def report(self, place: Place, message: str, hint: str = "") -> None:
        problem = Error(message, location=self.locate(place), hint=hint)
        self._problems[self._mark(place), message] = problem

    def raise_problems(self) -> None:
        if self._problems:
            raise InvalidProject([self._problems[key] for key in sorted(self._problems)])


def decode(text: str, model: type[Model], places: Places) -> Any:
    """The model, less the parts that were reported to `places` as invalid."""
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark
        raise InvalidProject([
            Error(
                f"This is not valid YAML: {error.problem}.",
                location=f"{places.file}:{mark.line + 1}:{mark.column + 1}",
                hint="Indent with spaces, and quote a value that starts with * or { or holds ': '.",
            )
        ]) from None  # fmt: skip
    except (YAMLError, RecursionError) as error:
        problem = Error(f"This is not valid YAML: {error}", location=places.file)
        raise InvalidProject([problem]) from None
    value = _Decoder(places).value(root, model, (), places.file) if root else _INVALID
    return model() if value is _INVALID else value


def option_value(text: str) -> Any:
    """A value typed on the command line. Only a list or a mapping is read as YAML."""
    if not text.startswith(("[", "{")):
        return {"true": True, "false": False}.get(
            text, int(text) if text.isdecimal() and text[0] != "0" else text
        )
    try:
        return YAML(typ="base").load(text)
    except YAMLError:
        raise ConfigError(f"{text} is not a list like [a, b] or a mapping like {{a: b}}.") from None


def variable_value(text: str) -> Scalar:
    """A value typed on the command line, with the type that it would have in `vars`."""
    with suppress(YAMLError):
        if isinstance(node := YAML(typ="safe", pure=True).compose(text), ScalarNode):
            return _typed(node)
    return text


@cache
def options_of(model: type[Model]) -> dict[str, FieldInfo]:
    return {option.encode_name: option for option in msgspec.structs.fields(model)}


def unwrap(annotation: Any) -> Any:
    """The type without its description, and without None."""
    if get_origin(annotation) is Annotated:
        return unwrap(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType) and NoneType in get_args(annotation):
        return unwrap(get_args(annotation)[0])
    return annotation


def _tagged(node: Node, tag: str) -> bool:
    return str(node.tag).endswith(f":{tag}")


class _Decoder:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._visited = 0

    def value(self, node: Node, annotation: Any, place: Place, label: str) -> Any:
        self._visit(node, place)
        wanted = unwrap(annotation)
        try:
            if wanted is StepOptions:
                return self._step(node, place)
            if wanted is Transform:
                return self._transform(node, place)
            if wanted is Any:
                return self._document(node, place, label)
            if isinstance(wanted, type) and issubclass(wanted, Model):
                return self._model(self._entries(node, place, label), wanted, place, label)
            if get_origin(wanted) is dict:
                values = {
                    key: self.value(item, get_args(wanted)[1], (*place, key), key)
                    for key, item in self._entries(node, place, label).items()
                }
                return {key: value for key, value in values.items() if value is not _INVALID}
            if get_origin(wanted) is tuple:
                nodes = node.value if isinstance(node, SequenceNode) else [node]
                items = tuple(
                    self.value(item, get_args(wanted)[0], (*place, index), label)
                    for index, item in enumerate(nodes)
                )
                return _INVALID if any(item is _INVALID for item in items) else items
            return _scalar(node, wanted, annotation, label)
        except Error as error:
            if isinstance(error, InvalidProject):
                raise
            self._places.report(place, error.message, error.hint)
            return _INVALID

    def _document(self, node: Node, place: Place, label: str) -> Any:
        """What JSON could hold."""
        if isinstance(node, MappingNode):
            return self.value(node, dict[str, Any], place, label)
        if isinstance(node, SequenceNode):
            items = self.value(node, tuple[Any, ...], place, label)
            return items if items is _INVALID else list(items)
        if _tagged(node, "null"):
            return None
        return node.value if _tagged(node, "timestamp") else _typed(cast(ScalarNode, node))

    def _visit(self, node: Node, place: Place) -> None:
        self._places.marks.setdefault(place, (node.start_mark.line + 1, node.start_mark.column + 1))
        self._visited += 1
        if self._visited > _MOST_VALUES or len(place) > 100:
            message = f"With its anchors written out, it has more than {_MOST_VALUES:,} values."
            raise InvalidProject([Error(message, location=self._places.file)])

    def _entries(self, node: Node, place: Place, label: str, depth: int = 0) -> dict[str, Node]:
        if _tagged(node, "null"):
            return {}
        if not isinstance(node, MappingNode) or depth > 20:
            raise Error(f"{label} must be a mapping of `key: value` lines.")
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in node.value:
            if _tagged(key, "merge"):
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    self._visit(source, place)
                    merged = self._entries(source, place, label, depth + 1) | merged
                continue
            name = key.value if isinstance(key, ScalarNode) else "{...}"
            self._places.marks[*place, name] = (key.start_mark.line + 1, key.start_mark.column + 1)
            if name in own:
                self._places.report((*place, name), f'"{name}" is given twice.', "Remove one.")
            own[name] = value
        return merged | own

    def _model(self, entries: dict[str, Node], model: type[Model], place: Place, label: str) -> Any:
        options, values, sound = options_of(model), {}, True
        for key, node in entries.items():
            if key not in options:
                message = f'{label} has no option "{key}".'
                self._places.report((*place, key), message, suggest(key, options))
                sound = False
            elif not (_tagged(node, "null") and node.value == ""):
                value = self.value(
                    node, options[key].type, (*place, key), key if len(options) > 1 else label
                )
                if value is _INVALID:
                    sound = False
                else:
                    values[options[key].name] = value
        missing = [key for key, o in options.items() if o.required and o.name not in values]
        for key in missing if sound else ():
            self._places.report(place, f'{label} needs "{key}".')
        # The rest of the project can be checked without the top level's faulty options.
        return model(**values) if not missing and (sound or not place) else _INVALID

    def _step(self, node: Node, place: Place) -> Any:
        entries = self._entries(node, place, "A step")
        name = {"name": entries.pop("name")} if "name" in entries else {}
        kind = self._kind(entries, STEP_KINDS, place, "step")
        options = name | self._entries(entries[kind], place, kind)
        step = self._model(options, STEP_KINDS[kind], place, kind)
        return step if len(entries) == 1 else _INVALID

    def _kind(self, keys: Collection[str], kinds: Collection[str], place: Place, noun: str) -> str:
        kind = next((key for key in keys if key in kinds), next(iter(keys), ""))
        if kind not in kinds:
            raise Error(f'There is no {noun} "{kind}".', hint=suggest(kind, kinds))
        for stray in set(keys) - {kind}:
            hint = f'Indent it under "{kind}", or start another {noun} with "- ".'
            self._places.report((*place, stray), f'"{stray}" stands beside "{kind}".', hint)
        return kind

    def _transform(self, node: Node, place: Place) -> Any:
        is_bare = isinstance(node, ScalarNode)
        entries = {} if is_bare else self._entries(node, place, "A transform")
        kind = self._kind(
            [node.value] if is_bare else entries, transform_kinds(), place, "transform"
        )
        model, body = transform_kinds()[kind], entries.get(kind)
        options = options_of(model)
        if body is None or _tagged(body, "null"):
            given = {}
        elif len(options) == 1:
            given = dict.fromkeys(options, body)
        elif model.short and not isinstance(body, MappingNode):
            given = {model.short: body}
        else:
            given = self._entries(body, place, kind)
        for key, option in options.items():
            if option.required and not (key in given and given[key].value):
                if len(options) == 1:
                    raise Error(f"{kind} is empty.", hint=model.__doc__ or "")
                given.pop(key, None)
        transform = self._model(given, model, place, kind)
        return transform if len(entries) <= 1 else _INVALID


def _scalar(node: Node, wanted: Any, annotation: Any, label: str) -> Any:
    if not isinstance(node, ScalarNode):
        raise Error(f"{label} must be one value.", hint="Quote it if it starts with { or [.")
    text: str = node.value
    if wanted is Size:
        return parse_size(text)
    if wanted is dt.timedelta:
        return parse_duration(text)
    if get_origin(wanted) is Literal:
        if text not in get_args(wanted):
            raise Error(f'{label} cannot be "{text}".', hint=suggest(text, get_args(wanted)))
        return text
    if wanted == Scalar:
        return _typed(node)
    if label == "delimiter" and text in ("\\t", "tab"):
        return "\t"
    try:
        return msgspec.convert(text, annotation, strict=False)
    except msgspec.ValidationError:
        expected = _EXPECTED.get(wanted, "one character")
        raise Error(f'{label} must be {expected}, not "{text}".') from None


def _typed(node: ScalarNode) -> Scalar:
    """A variable's value. What would not survive as a number, such as 007, stays text."""
    for tag, type in (("bool", bool), ("int", int), ("float", float), ("timestamp", dt.date)):
        if _tagged(node, tag):
            with suppress(msgspec.ValidationError):
                return cast(Scalar, msgspec.convert(node.value, type, strict=False))
    return str(node.value)
