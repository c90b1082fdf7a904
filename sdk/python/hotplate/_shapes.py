"""From a type hint to its JSON Schema, and to a function that checks and converts such JSON."""

import collections.abc
import dataclasses
import enum
import json
import re
import sys
import types
import typing
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from ._encoding import TEXTUAL, encode, imported, within
from ._media import Media, from_base64
from ._numbers import as_float, as_int
from ._paths import callers_path
from ._pydantic_data import Preparer
from ._settings import table
from ._values import Error, Secret

Schema = dict[str, Any]
Reader = Callable[[Any, str], Any]
"""Takes a value and its path."""

NO_DEFAULT: Any = dataclasses.MISSING
_KINDS = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}
_LISTS = (list, set, frozenset, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Set)


class Shape(NamedTuple):
    schema: Schema
    read: Reader


class Field(NamedTuple):
    name: str
    hint: Any
    is_required: bool
    default: Any = NO_DEFAULT
    about: str | None = None


def _expect(kind: str, value: Any, path: str) -> Any:
    found = _KINDS.get(type(value), "object")
    if found == kind:
        return value
    if (kind, found) == ("number", "integer"):
        return as_float(value, path)
    if (kind, found) == ("integer", "number") and value.is_integer():
        return as_int(value, path)
    raise Error.invalid(path, f"expected {kind}, found {found}")


def _choice(choices: list[tuple[Any, Any]]) -> Shape:
    """Each is a JSON value, with what it stands for."""
    values = [value for value, _ in choices]
    kinds = sorted({_KINDS.get(type(value), "object") for value in values})

    def read(given: Any, path: str) -> Any:
        for value, meaning in choices:
            if value == given and type(value) is type(given):
                return meaning
        raise Error.invalid(path, f"expected one of {', '.join(map(json.dumps, values))}")

    return Shape({"type": kinds[0] if len(kinds) == 1 else kinds, "enum": values}, read)


def _as_python_writes_time(text: str) -> str:
    """Python 3.10 does not know that Z is UTC, and reads only some lengths of fraction."""
    return re.sub(r"\.\d+", lambda fraction: fraction[0].ljust(7, "0")[:7], text.upper().replace("Z", "+00:00"))


def _text(convert: Callable[[str], Any], form: str | None) -> Shape:
    def read(value: Any, path: str) -> Any:
        text = _expect("string", value, path)
        try:
            return convert(_as_python_writes_time(text) if form == "date-time" else text)
        except (ValueError, ArithmeticError):
            raise Error.invalid(path, f"it is not a valid {form}") from None

    return Shape({"type": "string", **({"format": form} if form else {})}, read)


def _read_bytes(value: Any, path: str) -> bytes:
    return from_base64(_expect("string", value, path), path)


def _as_key(shape: Shape) -> Reader:
    """A key is text in JSON, also where it stands for a number."""

    def read(key: str, path: str) -> Any:
        try:
            return shape.read(key, path)
        except Error as error:
            if error.code != "invalid_data" or not re.fullmatch(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?", key):
                raise
        return shape.read(json.loads(key), path)

    return read


class Shapes:
    """Makes the shapes of one schema, which share its definitions.

    Args:
        is_data: The values are a caller's, and so are their paths.
    """

    def __init__(
        self, *, refuses_unknown: bool, has_secrets: bool = False, is_output: bool = False, is_data: bool = False
    ) -> None:
        self.may_have_paths = False
        self._is_data = is_data
        self._refuses_unknown = refuses_unknown
        self._is_output = is_output
        self._has_secrets = has_secrets
        self._definitions: Schema = {}
        self._begun: dict[Any, str] = {}
        self._readers: dict[Any, Reader] = {}

    def whole(self, shape: Shape) -> Shape:
        return Shape({**shape.schema, **({"$defs": self._definitions} if self._definitions else {})}, shape.read)

    def of(self, hint: Any) -> Shape:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if hint in (Any, object):
            return Shape({}, lambda value, _: value)
        if hint in (None, type(None), bool, int, float, str):
            kind = _KINDS[hint or type(None)]
            return Shape({"type": kind}, lambda value, path: _expect(kind, value, path))
        if origin is Annotated and all(isinstance(note, str) for note in arguments[1:]):
            inner = self.of(arguments[0])
            return Shape({**inner.schema, "description": arguments[-1]}, inner.read)
        if origin in (Union, types.UnionType):
            return self._union(arguments)
        if origin is Literal:
            return _choice([(json.loads(encode(value)), value) for value in arguments])
        if origin in _LISTS or origin is tuple:
            return self._list(origin, arguments)
        if origin in (dict, collections.abc.Mapping):
            return self._mapping(arguments[1] if arguments else Any, arguments[0] if arguments else str)
        if hasattr(hint, "__supertype__"):
            return self.of(hint.__supertype__)
        if isinstance(hint, imported("typing", "TypeAliasType")):
            return self._named(hint, lambda: self.of(hint.__value__))
        return (self._of_class(hint) if isinstance(hint, type) else None) or self._by_pydantic(hint)

    def _of_class(self, hint: type) -> Shape | None:
        if hint is Secret:
            # A caller could otherwise have the host read any file, or run any command.
            if not self._has_secrets:
                raise TypeError("a Secret can only be a setting")
            return Shape({}, lambda reference, path: Secret(table.secret(reference, path)))
        if hint in (bytes, bytearray):
            return Shape({"type": "string", "contentEncoding": "base64"}, lambda *given: hint(_read_bytes(*given)))
        if hint is Media:
            fields = [Field("base64", bytes, True), Field("mimeType", str, True), Field("name", str | None, False)]
            return self.record(fields, lambda **it: Media(it["base64"], it["mimeType"], it.get("name")))
        if issubclass(hint, enum.Enum):
            return _choice([(member.value, member) for member in hint])
        if issubclass(hint, Path) and self._is_data:
            self.may_have_paths = True
            return Shape(
                {"type": "string"}, lambda value, path: hint(callers_path(_expect("string", value, path), path))
            )
        if issubclass(hint, PurePath):
            return _text(hint, None)
        for module, name, form, reader in TEXTUAL:
            if hint is imported(module, name):
                shape = _text(getattr(hint, reader) if reader else hint, form)
                # That format demands a time zone, which `datetime.now()` has not.
                is_promise = self._is_output and form == "date-time"
                return (
                    Shape({"type": "string", "description": "A time in ISO 8601."}, shape.read) if is_promise else shape
                )
        if dataclasses.is_dataclass(hint) and not hasattr(hint, "__pydantic_fields__"):
            return self._named(hint, lambda: self.record(_fields_of_dataclass(hint), hint))
        if hasattr(hint, "__required_keys__"):
            return self._named(hint, lambda: self.record(_fields_of_typed_dict(hint), dict))
        return None

    def _named(self, hint: Any, make: Callable[[], Shape]) -> Shape:
        """Written out where it is first used. Only a further use, as within itself, needs a definition."""
        if hint in self._begun:
            self._definitions.setdefault(self._begun[hint], None)
            return Shape({"$ref": f"#/$defs/{self._begun[hint]}"}, lambda *given: self._readers[hint](*given))
        name = self._begun[hint] = hint.__name__ + "_" * sum(hint.__name__ == other.__name__ for other in self._begun)
        shape = make()
        self._readers[hint] = shape.read
        if name in self._definitions:
            self._definitions[name] = shape.schema
        else:
            del self._begun[hint]
        return shape

    def _union(self, hints: tuple[Any, ...]) -> Shape:
        shapes = [self.of(hint) for hint in hints]
        others = [shape for hint, shape in zip(hints, shapes, strict=True) if hint is not type(None)]

        def read(value: Any, path: str) -> Any:
            if value is None and len(others) < len(shapes):
                return None
            errors = []
            # So that 1 stays whole where both `float` and `int` would do.
            for shape in sorted(others, key=lambda shape: shape.schema.get("type") != _KINDS.get(type(value))):
                try:
                    return shape.read(value, path)
                except Error as error:
                    if error.code == "forbidden":
                        raise
                    errors.append(error)
            deepest = max(errors, key=lambda error: len(error.path or ""))
            if len(errors) == 1 or (deepest.path or "") != path:
                raise deepest
            raise Error.invalid(path, "; or ".join(error.message.removeprefix(f"{path}: ") for error in errors))

        return Shape({"anyOf": [shape.schema for shape in shapes]}, read)

    def _list(self, origin: Any, hints: tuple[Any, ...]) -> Shape:
        is_fixed = origin is tuple and bool(hints) and hints[-1] is not ...
        shapes = [self.of(hint) for hint in (hints if is_fixed else hints[:1] or [Any])]
        make = origin if origin in (tuple, set, frozenset) else set if origin is collections.abc.Set else list

        def read(value: Any, path: str) -> Any:
            items = _expect("array", value, path)
            if is_fixed and len(items) != len(shapes):
                raise Error.invalid(path, f"expected {len(shapes)} items, found {len(items)}")
            return make(shapes[at if is_fixed else 0].read(item, f"{path}[{at}]") for at, item in enumerate(items))

        if is_fixed:
            schemas = [shape.schema for shape in shapes]
            return Shape(
                {"type": "array", "prefixItems": schemas, "minItems": len(shapes), "maxItems": len(shapes)}, read
            )
        return Shape({"type": "array", "items": shapes[0].schema}, read)

    def _mapping(self, hint: Any, key_hint: Any) -> Shape:
        shape, keys = self.of(hint), _text(int, "integer") if key_hint is int else self.of(key_hint)
        if any(one.get("type") in ("array", "object") for one in keys.schema.get("anyOf", [keys.schema])):
            raise TypeError(f"a key in JSON is text, and {getattr(key_hint, '__name__', key_hint)} has no such form")
        read_key = _as_key(keys)

        def read(value: Any, path: str) -> Any:
            places = ((key, item, within(path, key)) for key, item in _expect("object", value, path).items())
            return {read_key(key, place): shape.read(item, place) for key, item, place in places}

        schema = {"type": "object", "additionalProperties": shape.schema}
        if choices := keys.schema.get("enum"):
            names = [choice if isinstance(choice, str) else json.dumps(choice) for choice in choices]
            schema["propertyNames"] = {"enum": names}
        return Shape(schema, read)

    def record(self, fields: list[Field], make: Callable[..., Any], others: Any = NO_DEFAULT) -> Shape:
        """`others` is the hint for fields of any other name, if there may be such."""
        readers, properties = {}, {}
        for field in fields:
            try:
                shape = self.of(field.hint)
            except TypeError as error:
                raise TypeError(f"`{field.name}`: {error}") from None
            readers[field.name] = shape.read
            properties[field.name] = {**shape.schema, **({"description": field.about} if field.about else {})}
            try:
                if field.default is not NO_DEFAULT:
                    properties[field.name]["default"] = json.loads(encode(field.default))
            except (TypeError, ValueError):
                pass
        required = [field.name for field in fields if field.is_required]
        rest = None if others is NO_DEFAULT else self.of(others)

        def read(value: Any, path: str) -> Any:
            given, found = _expect("object", value, path), {}
            for key, item in given.items():
                if reader := readers.get(key, rest and rest.read):
                    found[key] = reader(item, within(path, key))
                elif self._refuses_unknown:
                    raise Error.invalid(within(path, key), _no_such_field(key, list(readers)))
            for key in required:
                if key not in found:
                    raise Error.invalid(within(path, key), "this field is required")
            try:
                return make(**found)
            except ValueError as error:
                raise Error.invalid(path, str(error)) from None

        schema: Schema = {"type": "object", "properties": properties, **({"required": required} if required else {})}
        if rest or self._refuses_unknown:
            schema["additionalProperties"] = rest.schema if rest else False
        return Shape(schema, read)

    def _by_pydantic(self, hint: Any) -> Shape:
        pydantic: Any = sys.modules.get("pydantic")
        try:
            adapter = pydantic and pydantic.TypeAdapter(hint)
            schema = adapter and adapter.json_schema(mode="serialization" if self._is_output else "validation")
        except imported("pydantic.errors", "PydanticUserError") as error:
            if error.code == "class-not-fully-defined":
                raise NameError(f"a type in {getattr(hint, '__name__', hint)} is not defined") from None
            adapter = None
        if not (pydantic and adapter):
            raise TypeError(f"{getattr(hint, '__name__', hint)} has no form in JSON; use a dataclass or a TypedDict")
        self._definitions.update(schema.pop("$defs", {}))
        self.may_have_paths = True
        preparer = Preparer(adapter) if self._is_data else None

        def read(value: Any, path: str) -> Any:
            try:
                return adapter.validate_json(json.dumps(preparer.prepared(value, path) if preparer else value))
            except pydantic.ValidationError as error:
                first = error.errors()[0]
                for at, step in enumerate(first["loc"], 1):
                    if isinstance(step, int) and isinstance(value, list) and step < len(value):
                        path, value = f"{path}[{step}]", value[step]
                    elif isinstance(value, dict) and step in value:
                        path, value = within(path, step), value[step]
                    # Any other step names a member of a union.
                    elif first["type"] == "missing" and at == len(first["loc"]):
                        path = within(path, str(step))
                raise Error.invalid(path, first["msg"]) from None

        return Shape(schema, read)


def _no_such_field(key: str, known: list[str]) -> str:
    import difflib

    nearest = difflib.get_close_matches(key[:200], known, 1)
    return "there is no such field" + (f"; did you mean `{nearest[0]}`?" if nearest else "")


def _fields_of_dataclass(hint: Any) -> list[Field]:
    hints = typing.get_type_hints(hint, include_extras=True)
    return [
        Field(field.name, hints[field.name], field.default is field.default_factory is NO_DEFAULT, field.default)
        for field in dataclasses.fields(hint)
        if field.init
    ]


def _fields_of_typed_dict(hint: Any) -> list[Field]:
    fields = []
    for name, inner in typing.get_type_hints(hint, include_extras=True).items():
        is_required = name in hint.__required_keys__
        # By name, since they may come from typing_extensions.
        while (mark := getattr(get_origin(inner), "_name", None)) in ("Required", "NotRequired", "ReadOnly"):
            inner, is_required = get_args(inner)[0], is_required if mark == "ReadOnly" else mark == "Required"
        fields.append(Field(name, inner, is_required))
    return fields


def shape_of(hint: Any, *, refuses_unknown: bool = False, has_secrets: bool = False) -> Shape:
    shapes = Shapes(refuses_unknown=refuses_unknown, has_secrets=has_secrets)
    return shapes.whole(shapes.of(hint))


def schema_of_output(hint: Any) -> Schema:
    shapes = Shapes(refuses_unknown=False, is_output=True)
    return shapes.whole(shapes.of(hint)).schema
