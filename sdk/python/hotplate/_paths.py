"""A `Path` in a call's data is the caller's: it starts from their directory, and must be within their token's."""

import collections
import contextvars
import copy
import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ._encoding import imported, within
from ._values import Error

current_caller: contextvars.ContextVar[dict[str, Any]] = contextvars.ContextVar("caller")
"""Of the call whose data this thread or task is reading."""


def _real(path: Path) -> Path:
    """With symlinks resolved. It need not exist, but any other failure leaves it unknown where it leads."""
    try:
        return Path(os.path.realpath(path, strict=True))
    except (FileNotFoundError, NotADirectoryError):
        return Path(os.path.realpath(path))


def callers_path(given: str | Path, field: str) -> Path:
    """`given` made absolute. A symlink at its end stays one."""
    caller = current_caller.get()
    if "\0" in str(given):
        raise Error.invalid(field, "a path cannot have a null character")
    path = Path(given)
    path = Path(caller["directory"], path.expanduser() if path.parts[:1] == ("~",) else path)
    access = caller.get("access", {})
    if (roots := access.get("directories")) is None:
        return path
    try:
        path = _real(path) if path.name == ".." else _real(path.parent) / path.name
        # A handler may act on a symlink itself, or on what it leads to.
        places = [_real(path.parent) / path.name, _real(path)]
        if all(any(place.is_relative_to(root) for root in roots) for place in places):
            return path
    except OSError:
        # Its reason would tell what exists out there.
        pass
    problem = f"the token `{access.get('token')}` may not use {str(given)[:1024]}; it is limited to {', '.join(roots)}"
    raise Error("forbidden", f"{field}: {problem}", path=field)


def _strings_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, (list, dict)):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _strings_in(item)


def anchor_the_rest(arguments: dict[str, Any], data: Any) -> dict[str, Any]:
    """Deals with the paths that no reader saw as such: defaults, and those that pydantic chose or made.

    An absolute one that is not in `data` is the plugin's own, and is left alone.
    """
    is_limited = "directories" in current_caller.get().get("access", {})
    given = {Path(text) for text in _strings_in(data) if text.startswith("/")} if is_limited else set()

    def anchor(path: Path, field: str) -> Path:
        return path if path.is_absolute() and path not in given else callers_path(path, field)

    anchored: dict[str, Any] = _replace_paths(arguments, "", anchor)
    return anchored


def _replace_paths(value: Any, field: str, replace: Callable[[Path, str], Path]) -> Any:
    """Copies only what changes, and alters nothing in place, since calls share their defaults."""
    if isinstance(value, Path):
        return replace(value, field)
    if isinstance(value, (list, tuple, set, frozenset, collections.deque)):
        items = [_replace_paths(item, f"{field}[{at}]", replace) for at, item in enumerate(value)]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, dict):
        places = [(within(field, str(key)), key, item) for key, item in value.items()]
        pairs = [(_replace_paths(key, at, replace), _replace_paths(item, at, replace)) for at, key, item in places]
        if all(new[0] is old[0] and new[1] is old[1] for new, old in zip(pairs, value.items(), strict=True)):
            return value
        changed = copy.copy(value)
        changed.clear()
        changed.update(pairs)
        return changed
    if isinstance(value, imported("pydantic.main", "BaseModel")):
        names = [*value.__dict__, "__pydantic_extra__"]
    else:
        is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
        names = [member.name for member in dataclasses.fields(value)] if is_record else []
    for name in names:
        old = getattr(value, name, None)
        if (new := _replace_paths(old, field if name.startswith("__") else within(field, name), replace)) is not old:
            value = copy.copy(value)
            object.__setattr__(value, name, new)
    return value
