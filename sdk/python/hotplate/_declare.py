"""How a plugin declares itself. Each decorator leaves its function as it was."""

import inspect
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._handler import Handler
from ._hints import with_our_names
from ._link import link
from ._settings import table
from ._shapes import schema_of_output, shape_of
from ._threads import plain_jobs
from ._values import Attempt, Deny, Effect, Error, Event, FailedJob, check_effect, milliseconds

if TYPE_CHECKING:
    from datetime import timedelta

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class Registry:
    def __init__(self) -> None:
        self.parts: list[dict[str, Any]] = []
        # By the number of their part.
        self.handlers: dict[int, Handler] = {}
        # Each function whose hints could not be read yet, with what declares it.
        self._postponed: list[tuple[Callable[..., Any], Callable[[], None]]] = []
        # Where the one is that is being declared after all.
        self.place = ""
        self.reads_settings = False
        self.settings_error: Error | None = None
        self.loaded = threading.Event()

    def add(self, part: str, handler: Handler | None, **fields: Any) -> None:
        if self.loaded.is_set():
            raise RuntimeError("the plugin has loaded; declare things at the top level of its files")
        if handler:
            self.handlers[len(self.parts)] = handler
        self.parts.append({"part": part, **fields})

    def declare(self, function: F, add: Callable[[Handler], None], *, takes_run: bool = False) -> F:
        """Gives `add` the function's handler. If a type is not defined yet, that waits for the end of the import."""

        def attempt() -> None:
            add(Handler(function, takes_run=takes_run))

        try:
            attempt()
        except NameError:
            if self.loaded.is_set():
                raise
            self._postponed.append((function, attempt))
        return function

    def declare_postponed(self) -> None:
        for function, attempt in self._postponed:
            code = getattr(inspect.unwrap(function), "__code__", None)
            self.place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
            try:
                with_our_names(function, attempt)
            except NameError as error:
                remedy = "its types are read as the plugin loads, so import them outside `TYPE_CHECKING`"
                raise TypeError(f"`{function.__name__}`: {error}; {remedy}") from None


registry = Registry()


def command_name(handler: Handler) -> str:
    return "".join(word[:1].upper() + word[1:] for word in handler.name.split("_"))


def _expect_text(value: object, example: str) -> None:
    if not isinstance(value, str):
        raise TypeError(f"write it as in {example}")


@overload
def command(name: F, /) -> F: ...
@overload
def command(
    name: str | None = None,
    /,
    *,
    effect: Effect | None = None,
    timeout: "float | timedelta | None" = ...,
    grant: str | None = None,
    ordered: bool = False,
    internal: bool = False,
    hidden_from_mcp: bool = False,
) -> Callable[[F], F]: ...
def command(
    name: Any = None,
    /,
    *,
    effect: Effect | None = None,
    timeout: Any = ...,
    grant: str | None = None,
    ordered: bool = False,
    internal: bool = False,
    hidden_from_mcp: bool = False,
) -> Any:
    """Makes a function a command: `list_builds` becomes `ListBuilds`, and its parameters the fields of the data.

    Args:
        name: Instead of the function's.
        effect: "read", "write" or "destructive". A person is asked before a destructive call, and it is audited.
        timeout: In seconds, instead of the host's. With None a call may take as long as it needs.
        grant: What a caller from the network must have.
        ordered: On one connection, it runs in turn with other ordered commands.
        internal: Only plugins may call it.
        hidden_from_mcp: MCP offers it only where it is asked for by name.
    """
    if callable(name):
        return command()(name)
    check_effect(effect)

    def add(handler: Handler) -> None:
        registry.add(
            "command",
            handler,
            name=name or command_name(handler),
            description=handler.about,
            input=handler.take_data(),
            output=handler.result_schema(),
            timeoutMs=None if timeout is ... else 0 if timeout is None else milliseconds(timeout),
            effect=effect,
            grant=grant,
            ordered=ordered,
            internal=internal,
            hiddenFromMcp=hidden_from_mcp,
        )

    return lambda function: registry.declare(function, add)


@overload
def job(kind: F, /) -> F: ...
@overload
def job(
    kind: str | None = None, /, *, progress: Any = Any, shared: bool = False, grant: str | None = None
) -> Callable[[F], F]: ...
def job(kind: Any = None, /, *, progress: Any = Any, shared: bool = False, grant: str | None = None) -> Any:
    """Makes a function a kind of job, which outlasts its caller and a reload. `context.job` starts one.

    Args:
        kind: Instead of the function's name.
        progress: The type of what it gives to `context.progress`.
        shared: A key has one owner among all hosts on the data directory.
        grant: What a caller from the network needs in order to see, follow or cancel it.
    """
    if callable(kind):
        return job()(kind)

    def add(handler: Handler) -> None:
        handler.take_data()
        if not handler.is_async:
            plain_jobs.kinds.add(kind or handler.name)
        schema = schema_of_output(progress)
        registry.add("job", handler, name=kind or handler.name, progress=schema, shared=shared, grant=grant)

    return lambda function: registry.declare(function, add)


def on_demand() -> None:
    """Lets the host end the plugin's process while it is idle. It then loads afresh for its next call, event or job."""
    registry.add("onDemand", None)


def _listener(part: str, function: F, convert: Callable[[Any], Any] | None = None, **fields: Any) -> F:
    return registry.declare(function, lambda handler: registry.add(part, handler.take(convert), **fields))


def _schedule(when: dict[str, Any], **options: Any) -> Callable[[F], F]:
    return lambda function: _listener("schedule", function, name=function.__name__, when=when, **options)


def every(period: "float | timedelta", *, shared: bool = False) -> Callable[[F], F]:
    """Runs a function once in each period, in seconds. Runs never overlap, and a reload doubles or drops none.

    Args:
        shared: Each run is made by one of the hosts on the data directory.
    """
    if callable(period):
        raise TypeError("write it as in @every(60)")
    return _schedule({"everyMs": milliseconds(period)}, shared=shared)


def cron(pattern: str, *, tz: str | None = None, catch_up: bool = False, shared: bool = False) -> Callable[[F], F]:
    """Like `every`, at the times that a pattern names, such as "0 3 * * MON-FRI".

    Args:
        tz: A time zone, such as "Europe/Berlin", instead of UTC.
        catch_up: Runs once as the plugin loads, if a time has been missed while no host was running.
        shared: Each run is made by one of the hosts on the data directory.
    """
    _expect_text(pattern, '@cron("0 3 * * *")')
    return _schedule({"cron": pattern}, tz=None if tz is None else str(tz), catchUp=catch_up, shared=shared)


def event(name: str, payload: Any = Any, *, about: str = "") -> None:
    """Declares an event, and the type of its payload, for `context.publish`."""
    _expect_text(name, 'event("built", Build)')
    registry.add("event", None, name=name, description=about, payload=schema_of_output(payload))


def on(glob: str) -> Callable[[F], F]:
    """Gives a function each `Event` whose name matches, one at a time. Each goes to exactly one generation."""
    _expect_text(glob, '@on("taskCompleted")')
    return lambda function: _listener("on", function, lambda event: Event(**event), glob=glob)


def on_gap(function: F) -> F:
    """Runs where the `on` handlers missed events, because they fell too far behind or the plugin crashed."""
    return _listener("onGap", function)


def on_start(function: F) -> F:
    """Runs before any other handler. If it fails, the code that was serving goes on."""
    return _listener("onStart", function)


def on_job_failed(function: F) -> F:
    """Gives a function a `FailedJob` for each job that raises, is cancelled or is lost in a crash."""

    def convert(job: dict[str, Any]) -> FailedJob:
        return FailedJob(job["kind"], job["key"], Error(job["error"]["code"], job["error"]["message"]))

    return _listener("onJobFailed", function, convert)


def _ruling(result: object) -> Any:
    if isinstance(result, Deny):
        return {"deny": result.reason}
    if isinstance(result, Attempt):
        return {"rewrite": result}
    if result is None:
        return "allow"
    raise TypeError("a hook returns None to allow a call, a Deny, or another Attempt")


def hook(function: F) -> F:
    """Gives a function an `Attempt` before each command for which the host's `[[hooks]]` name this plugin.

    It returns None to allow the call, a `Deny`, or another `Attempt` to run instead.
    """

    def add(handler: Handler) -> None:
        handler.result_for = _ruling
        registry.add("hook", handler.take(lambda attempt: Attempt(**attempt)))

    return registry.declare(function, add)


def settings(as_type: type[T]) -> T:
    """Reads the table `[plugins.<name>]` as a dataclass, a TypedDict or a pydantic model. An edit reloads the plugin.

    A field of a dataclass or a TypedDict may be a `Secret`. pydantic's `SecretStr` cannot take a reference.
    """
    if registry.loaded.is_set() or not (link.is_open or table.is_inherited):
        raise RuntimeError("settings can be read only while a host loads the plugin, at the top level of its files")
    registry.reads_settings = True
    try:
        read: T = shape_of(as_type, refuses_unknown=True, has_secrets=True).read(table.values, "")
    except Error as error:
        registry.settings_error = error
        raise
    table.pass_on()
    return read
