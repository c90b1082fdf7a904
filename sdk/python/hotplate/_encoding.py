"""Python's values as JSON."""

import dataclasses
import enum
import json
import math
import sys
from collections.abc import Mapping, Set
from pathlib import PurePath
from typing import Any

from ._media import Media, to_base64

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


def _with_lost_floats(dumped: Any, original: Any) -> Any:
    """Puts back each NaN or infinity that pydantic has made None, so that it is refused."""
    if isinstance(dumped, dict) and isinstance(original, dict) and len(dumped) == len(original):
        return {key: _with_lost_floats(dumped[key], item) for key, item in zip(dumped, original.values(), strict=True)}
    if isinstance(dumped, list) and isinstance(original, (list, tuple)) and len(dumped) == len(original):
        return list(map(_with_lost_floats, dumped, original))
    return original if dumped is None and isinstance(original, float) and not math.isfinite(original) else dumped


def _simplify(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (bytes, bytearray)):
        return to_base64(value)
    if isinstance(value, Media):
        return value._as_json()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, imported("pydantic.main", "BaseModel")):
        try:
            dumped = value.model_dump(mode="json", by_alias=True)
        except UnicodeDecodeError:
            raise TypeError("pydantic sends `bytes` as UTF-8; give the field the type `Media`") from None
        try:
            return _with_lost_floats(dumped, value.model_dump(by_alias=True))
        except TypeError:
            # Outside JSON, pydantic has no form for a set of models.
            return dumped
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return list(value)
    if isinstance(value, (PurePath, *(imported(module, name) for module, name, _, _ in TEXTUAL))):
        return value.isoformat() if hasattr(value, "isoformat") else str(value)
    raise TypeError(f"a value of the type {type(value).__name__} cannot be sent as JSON")


_ENCODER = json.JSONEncoder(default=_simplify, allow_nan=False, ensure_ascii=False, separators=(",", ":"))


def within(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _fault_in(value: Any, path: str) -> str | None:
    """What cannot be sent, and where it is."""
    parts: list[tuple[str, Any]] = []
    problem = None
    if isinstance(value, dict):
        parts = [(within(path, str(key)), part) for key, item in value.items() for part in (key, item)]
    elif isinstance(value, (list, tuple)):
        parts = [(f"{path}[{at}]", item) for at, item in enumerate(value)]
    elif isinstance(value, float):
        problem = None if math.isfinite(value) else f"{value} cannot be sent as JSON"
    elif isinstance(value, int):
        problem = None if -(2**63) <= value < 2**64 else "this integer does not fit in 64 bits; send it as a string"
    elif isinstance(value, str):
        is_text = value.encode(errors="ignore").decode() == value
        problem = None if is_text else f"{value[:200]!r} is not valid Unicode, and cannot be sent as JSON"
    elif value is not None:
        try:
            parts = [(path, _simplify(value))]
        except TypeError as error:
            problem = str(error)
    if problem:
        return f"{path}: {problem}" if path else problem
    return next(filter(None, (_fault_in(part, place) for place, part in parts)), None)


def _with_plain_keys(value: Any) -> Any:
    """The encoder asks `_simplify` about a value, but not about a key."""
    if isinstance(value, dict):
        plain = {_with_plain_keys(key): _with_plain_keys(item) for key, item in value.items()}
        if len(plain) < len(value):
            raise ValueError("two keys of a dict are the same in JSON")
        return plain
    if isinstance(value, (list, tuple)):
        return tuple(map(_with_plain_keys, value))
    return value if value is None or isinstance(value, (str, int, float)) else _with_plain_keys(_simplify(value))


def encode(value: Any) -> bytes:
    """Raises an error that names the field, if JSON has no form for it."""
    try:
        try:
            return _ENCODER.encode(value).encode()
        except TypeError:
            return _ENCODER.encode(_with_plain_keys(value)).encode()
    except (TypeError, ValueError) as error:
        try:
            fault = _fault_in(value, "")
        except RecursionError:
            fault = None
        raise (TypeError if isinstance(error, TypeError) else ValueError)(fault or str(error)) from None


def printable(text: str) -> str:
    """For a message that quotes a file's name, which need not be UTF-8."""
    return text.encode(errors="backslashreplace").decode()
