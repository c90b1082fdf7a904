"""Python's values as JSON."""

import dataclasses
import enum
import json
import sys
from collections.abc import Mapping, Set
from pathlib import PurePath
from typing import Any

# Types that are text in JSON: their module and name, their format, and what reads one.
TEXTUAL = [
    ("datetime", "datetime", "date-time", "fromisoformat"),
    ("datetime", "date", "date", "fromisoformat"),
    ("uuid", "UUID", "uuid", None),
    ("decimal", "Decimal", "decimal", None),
]


def imported(module: str, name: str) -> Any:
    """A class for `isinstance`. If the plugin has not imported it, nothing can be one, and nor need we import it."""
    return getattr(sys.modules.get(module), name, ())


def _simplify(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, imported("pydantic.main", "BaseModel")):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return list(value)
    if isinstance(value, (PurePath, *(imported(module, name) for module, name, _, _ in TEXTUAL))):
        return value.isoformat() if hasattr(value, "isoformat") else str(value)
    raise TypeError(f"a value of the type {type(value).__name__} cannot be sent as JSON")


_ENCODER = json.JSONEncoder(default=_simplify, allow_nan=False, ensure_ascii=False, separators=(",", ":"))


def encode(value: Any) -> bytes:
    # A file's name that is not UTF-8 has lone surrogates, which JSON's readers refuse.
    return _ENCODER.encode(value).encode(errors="replace")
