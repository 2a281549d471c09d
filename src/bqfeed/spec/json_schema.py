"""A JSON Schema of feeds.yaml, made from the models, for editors to complete and check against."""

import datetime as dt
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from msgspec import Meta

from bqfeed.options import Model
from bqfeed.recipes.transform import Transform
from bqfeed.spec.decode import options_of, unwrap
from bqfeed.spec.models import STEP_KINDS, Size, Spec, StepOptions, transform_kinds
from bqfeed.spec.quantities import DURATION, SIZE

# Wherever text is wanted, what YAML would take for a number or a boolean is read as text.
_TEXT = {"type": ["string", "number", "boolean"]}
_SCALARS: dict[Any, dict[str, Any]] = {
    bool: {"type": "boolean"},
    int: {"type": "integer", "minimum": 0},
    Size: {"type": ["string", "integer"], "pattern": f"^{SIZE}$"},
    dt.timedelta: {"type": "string", "pattern": f"^{DURATION}$"},
}


def _metas(annotation: Any) -> Iterator[Meta]:
    if get_origin(annotation) is Annotated:
        yield get_args(annotation)[1]
    elif get_args(annotation):
        yield from _metas(get_args(annotation)[0])


def description_of(annotation: Any) -> str:
    return next((meta.description or "" for meta in _metas(annotation)), "")


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "feeds.yaml",
        **_schema(Spec),
    }


def _transform_schema() -> dict[str, Any]:
    kinds, bare = {}, []
    for kind, model in transform_kinds().items():
        options = options_of(model)
        forms = [_schema(model)] if len(options) > 1 else []
        forms += [_schema(o.type) for key, o in options.items() if key == model.short or not forms]
        if model.short and not options[model.short].required:
            forms.append({"type": "null"})
            bare.append(kind)
        kinds[kind] = {"description": model.__doc__, "anyOf": forms}
    one = {"type": "object", "minProperties": 1, "maxProperties": 1}
    return {"anyOf": [one | {"properties": kinds, "additionalProperties": False}, {"enum": bare}]}


def _schema(annotation: Any) -> dict[str, Any]:
    type_ = unwrap(annotation)
    origin, arguments = get_origin(type_), get_args(type_)
    if type_ is StepOptions:
        kinds = {kind: _schema(model) for kind, model in STEP_KINDS.items()}
        one = [{"required": [kind]} for kind in kinds]
        return {
            "type": "object",
            "properties": {"name": _TEXT, **kinds},
            "additionalProperties": False,
            "oneOf": one,
        }
    if type_ is Transform:
        return _transform_schema()
    if isinstance(type_, type) and issubclass(type_, Model):
        options = options_of(type_)
        return {
            "type": "object",
            "description": type_.__doc__ or "",
            "properties": {
                key: _schema(o.type) | {"description": description_of(o.type)}
                for key, o in options.items()
            },
            "required": [key for key, option in options.items() if option.required],
            "additionalProperties": False,
        }
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(arguments[1])}
    if origin is tuple:
        item = _schema(arguments[0])
        many = {"type": "array", "items": item}
        return many if arguments[0] in (StepOptions, Transform) else {"anyOf": [item, many]}
    if origin is Literal:
        return {"enum": list(arguments)}
    return {} if type_ is Any else _SCALARS.get(type_, _TEXT)
