"""Reading a function's signature and docstring."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from ._async_context import AsyncContext
from ._context import Context
from ._encoding import imported
from ._hints import hints_of, parameters_of
from ._paths import anchor_the_rest, current_caller
from ._requests import Execution
from ._shapes import NO_DEFAULT, Field, Schema, Shapes, schema_of_output

_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns|Raises):?$|:(?:param|type|returns?|rtype|raises)\b)", re.M
)
# In Google's style, and in Sphinx's. Further lines are indented more.
_PARAMETER = re.compile(r"^( *)(?::param (?:\S+ )?(\w+)|(\w+)(?: \(.*?\))?): +(.*(?:\n\1 +\S.*)*)", re.M)


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """Its description, and that of each parameter."""
    text = inspect.getdoc(function) or ""
    end = section.start() if (section := _SECTION.search(text)) else len(text)
    found = _PARAMETER.findall(text[end:])
    return text[:end].strip(), {sphinx or google: " ".join(words.split()) for _, sphinx, google, words in found}


class Handler:
    """A plugin's function, and how to call it."""

    def __init__(self, function: Callable[..., Any], *, takes_run: bool = False) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"`{function.__name__}` yields; report with `context.progress`, and return a result")
        self.function = function
        self.name: str = function.__name__
        self.is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
        self.about, self._parameter_docs = _read_docstring(function)
        self.hints = hints_of(function)
        self._context_type = AsyncContext if self.is_async else Context
        self._parameters = parameters_of(function)
        self.run_name = next(iter(self._parameters), None) if takes_run else None
        if self.run_name:
            del self._parameters[self.run_name]
        # Plain handlers take turns with the others of their lane, which by default is their kind.
        self.lane: str | None = None
        self._context_name = next(filter(self._is_context, self._parameters), None)
        if self._context_name:
            del self._parameters[self._context_name]
        self.arguments_for: Callable[[Any], dict[str, Any]] = lambda _: {}
        self.result_for: Callable[[Any], Any] = lambda _: None

    def _is_context(self, name: str) -> bool:
        hint = self.hints.get(name)
        if hint in (Context, AsyncContext) and hint is not self._context_type:
            how = "async" if self.is_async else "not async"
            raise TypeError(f"`{self.name}` is {how}, so `{name}` must be of the type {self._context_type.__name__}")
        return hint is self._context_type or (hint is None and name in ("context", "ctx"))

    def take_data(self) -> Schema:
        """Makes its parameters the fields of its data, and its return value its result. Returns that data's schema."""
        fields, others = [], NO_DEFAULT
        for name, parameter in self._parameters.items():
            hint, default = self.hints.get(name, Any), parameter.default
            if parameter.kind is parameter.VAR_KEYWORD:
                others = hint
            elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise TypeError(f"`{self.name}`: `{name}` cannot be given by name, as a field of the data is")
            elif isinstance(default, imported("pydantic.fields", "FieldInfo")):
                raise TypeError(f"`{self.name}`: write `{name}: Annotated[…, Field(…)]`, with any default after it")
            else:
                is_required = default is parameter.empty
                about = self._parameter_docs.get(name)
                fields.append(Field(name, hint, is_required, NO_DEFAULT if is_required else default, about))
        shapes = Shapes(refuses_unknown=True, is_data=True)
        try:
            shape = shapes.whole(shapes.record(fields, dict, others))
        except TypeError as error:
            raise TypeError(f"`{self.name}`: {error}") from None
        defaults = {field.name: field.default for field in fields if not field.is_required}

        def arguments_for(data: Any) -> dict[str, Any]:
            given: dict[str, Any] = shape.read({} if data is None else data, "")
            return anchor_the_rest({**defaults, **given}, data) if shapes.may_have_paths else given

        self.arguments_for = arguments_for
        self.result_for = lambda result: result
        return shape.schema

    def result_schema(self) -> Schema:
        try:
            return schema_of_output(self.hints.get("return", Any))
        except TypeError as error:
            raise TypeError(f"the result of `{self.name}`: {error}") from None

    def take(self, convert: Callable[[Any], Any] | None) -> "Handler":
        """Gives it one value besides its context, if it wants that. With no `convert` there is none to give."""
        wanted = [name for name, parameter in self._parameters.items() if parameter.default is parameter.empty]
        if len(wanted) > (convert is not None):
            raise TypeError(f"`{self.name}` has the parameter `{wanted[-1]}`, for which there is nothing to give it")
        if convert and wanted:
            self.arguments_for = lambda value: {wanted[0]: convert(value)}
        return self

    def arguments(self, run: Execution, caller: dict[str, Any], value: Any) -> dict[str, Any]:
        current_caller.set(caller)
        arguments = self.arguments_for(value)
        if self._context_name:
            arguments[self._context_name] = self._context_type(run, caller)
        return arguments

    def begin(self, run: Execution, caller: dict[str, Any], value: Any) -> Any:
        return self.function(**self.arguments(run, caller, value))

    @staticmethod
    def of_data(name: str, function: Callable[[Context, Any], Any], lane: str | None = None) -> "Handler":
        """One of the SDK's own, which takes its data as it comes."""
        handler = Handler(function).take(lambda data: data)
        handler.name, handler.lane, handler.result_for = name, lane, lambda result: result
        return handler
