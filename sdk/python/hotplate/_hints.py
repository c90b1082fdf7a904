"""A function's type hints and parameters, which may name what is defined below it, or only for a type checker."""

import inspect
import sys
import typing
from collections.abc import Callable
from typing import Any


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return dict(inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF).parameters)
    return dict(inspect.signature(function).parameters)


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Raises NameError if one of them is not defined yet."""
    return typing.get_type_hints(function, include_extras=True)


def with_our_names(function: Callable[..., Any], work: Callable[[], None]) -> None:
    """Does `work` as if the function's module had imported what it may have left under `TYPE_CHECKING`."""
    package, names = sys.modules["hotplate"], getattr(inspect.unwrap(function), "__globals__", {})
    ours = {"hotplate": package, **{name: getattr(package, name) for name in package.__all__}}
    # From Python 3.14 a hint is code, which looks nowhere but in its module.
    missing = {name: value for name, value in ours.items() if name not in names}
    names.update(missing)
    try:
        work()
    finally:
        for name in missing:
            del names[name]
