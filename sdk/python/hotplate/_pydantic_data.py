"""Preparing a caller's data for pydantic.

Its paths are made absolute first, since `FilePath` and validators look at the disk. A number that pydantic would round
is refused.
"""

import sys
from pathlib import Path, PurePath
from typing import Any

from ._encoding import within
from ._numbers import as_float, as_int
from ._paths import callers_path

Schema = dict[str, Any]

_FORMATS = ("path", "file-path", "directory-path")
_IS_PURE = "x-pure-path"


class Preparer:
    """Follows a value through the JSON Schema of a `TypeAdapter`."""

    def __init__(self, adapter: Any) -> None:
        base: Any = sys.modules["pydantic.json_schema"].GenerateJsonSchema

        def lax_or_strict_schema(generator: Any, core: Schema) -> Schema:
            kind = core["strict_schema"].get("python_schema", {}).get("cls")
            is_pure = isinstance(kind, type) and issubclass(kind, PurePath) and not issubclass(kind, Path)
            return {**base.lax_or_strict_schema(generator, core), **({_IS_PURE: True} if is_pure else {})}

        # Its usual schema does not tell a `PurePath` from a `Path`.
        generator = type("Generator", (base,), {"lax_or_strict_schema": lax_or_strict_schema})
        self._root: Schema = adapter.json_schema(schema_generator=generator)

    def prepared(self, value: Any, field: str) -> Any:
        return self._prepared(value, [self._root], field)

    def _alternatives(self, schemas: list[Any], kind: str, value: Any) -> list[Schema]:
        """Those that a value of this JSON type may be read by."""
        found, seen = [], set()
        while schemas:
            schema, *schemas = schemas
            if not isinstance(schema, dict) or id(schema) in seen:
                continue
            seen.add(id(schema))
            if "$ref" in schema:
                schemas.append(self._root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]))
            elif offered := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
                schemas.extend(offered)
            elif schema.get("type", kind) == kind and _is_tagged_as(schema, value):
                found.append(schema)
        return found

    def _prepared(self, value: Any, schemas: list[Any], field: str) -> Any:
        if isinstance(value, str):
            readers = self._alternatives(schemas, "string", value)
            # Where text would do too, only pydantic knows which it picks.
            is_path = readers and all(one.get("format") in _FORMATS and _IS_PURE not in one for one in readers)
            return str(callers_path(value, field)) if is_path else value
        if isinstance(value, (int, float)) and abs(value) >= 2**53:
            takes_int, takes_float = (self._alternatives(schemas, kind, value) for kind in ("integer", "number"))
            if isinstance(value, int) and takes_float and not takes_int:
                return as_float(value, field)
            if isinstance(value, float) and takes_int and not takes_float:
                return as_int(value, field)
        if isinstance(value, list):
            readers = self._alternatives(schemas, "array", value)
            return [
                self._prepared(item, [_of_item(one, at) for one in readers], f"{field}[{at}]")
                for at, item in enumerate(value)
            ]
        if isinstance(value, dict):
            readers = self._alternatives(schemas, "object", value)
            return {
                key: self._prepared(item, [_of_field(one, key) for one in readers], within(field, key))
                for key, item in value.items()
            }
        return value


def _is_tagged_as(schema: Schema, value: Any) -> bool:
    """False if one of the value's fields says that it is another member of a union."""
    tags = {key: one["const"] for key, one in schema.get("properties", {}).items() if "const" in one}
    return not isinstance(value, dict) or all(value.get(key, tag) == tag for key, tag in tags.items())


def _of_item(schema: Schema, at: int) -> Any:
    fixed = schema.get("prefixItems", [])
    return fixed[at] if at < len(fixed) else schema.get("items", {})


def _of_field(schema: Schema, key: str) -> Any:
    others = schema.get("additionalProperties", "properties" not in schema)
    return schema.get("properties", {}).get(key, {} if others is True else others)
