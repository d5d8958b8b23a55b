"""The extension fills the dataclasses, so mypy cannot tell whether their annotations are true."""

import dataclasses
import types
import typing


def conforms(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return any(conforms(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (tuple, frozenset):
        return type(value) is origin and all(conforms(each, arguments[0]) for each in value)
    if type(value) is kind and dataclasses.is_dataclass(kind):
        check_types(value)
    return type(value) is kind


def check_types(record):
    for field in dataclasses.fields(record):
        assert conforms(getattr(record, field.name), field.type), (field.name, record)
    return record
