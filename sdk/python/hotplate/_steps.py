"""A workflow's steps. This asks the `workflows` plugin what each does, as sdk/workflow/src/wire.rs says."""

import collections
import contextvars
import functools
import inspect
import threading
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, overload

from ._context import Context
from ._encoding import encode
from ._link import link
from ._requests import ask, step_key
from ._running import failure_of
from ._shapes import shape_of
from ._threads import Stopped, children_of, interrupt
from ._values import Error, milliseconds, seconds_in

if TYPE_CHECKING:
    from datetime import timedelta

    from typing_extensions import Unpack

T = TypeVar("T")
Sandbox = Literal["off", "workspace-write", "read-only"]

_shape = functools.lru_cache(maxsize=1024)(shape_of)
_place = contextvars.ContextVar[Literal["top", "branch", "step"] | None]("place", default=None)
# Also where the workflow has swallowed the signal.
_is_suspended = contextvars.ContextVar("is_suspended", default=False)


class Suspended(BaseException):
    """Ends a pass at a step that must wait. `except Exception` does not catch it."""


class StepFailed(Error):
    """What a step raises if it has failed, in this pass or an earlier one. `step` is its name."""

    def __init__(self, failure: Mapping[str, Any]) -> None:
        super().__init__(failure["code"], failure["message"])
        self.step: str | None = failure.get("path")


class Rejected(StepFailed):
    """A person has said no."""


class StepOptions(TypedDict, total=False):
    """What every step that does work takes. Times are in seconds."""

    retries: int
    """How often it is tried again after a failure."""
    backoff: "float | timedelta"
    """The pause before its first retry, instead of a second. It doubles with each."""
    timeout: "float | timedelta | None"
    """An attempt that takes longer is stopped, and fails with `timeout`."""
    once: bool
    """It is unsafe to repeat. If it is interrupted, the run waits for a person to say whether it runs again."""


class TaskOptions(StepOptions, total=False):
    """What an agent's and a shell's step also take."""

    directory: str | Path | None
    """Where it works, from the run's directory."""
    sandbox: Sandbox
    fleet: bool
    """Sends it to the fleet, where it may run more than once."""
    configuration: Mapping[str, Any]
    """Further settings of its task. They are not stored with the step."""


class AgentOptions(TaskOptions, total=False):
    worktree: bool | str
    """It works in a new git worktree, or in the one of this name."""
    task: "AgentResult[Any] | str"
    """Continues the task of an earlier step."""
    runner: str
    model: str
    mode: str
    tools: Iterable[str]
    max_cost: float
    """In US dollars. Past it, the run waits for a person."""


_SETTINGS = {name: name for name in ("sandbox", "runner", "model", "mode", "tools")} | {"max_cost": "allowedMaxCost"}


@dataclass(frozen=True)
class AgentResult(Generic[T]):
    """How an agent's turn has ended."""

    text: str
    value: T
    """What `returns` asked for."""
    task_id: str
    directory: str | None
    """Where it worked. Not known for the fleet."""
    worktree: str | None
    """The name of its worktree."""


@dataclass(frozen=True)
class ShellResult:
    """How a command has ended."""

    ok: bool
    output: str
    """The last 64 KiB that it printed."""
    error: str | None
    """How it ended, if not with status 0."""
    task_id: str


@dataclass(frozen=True)
class Approved:
    by: str
    """`token NAME`, or `owner` for the host's own user."""
    text: str | None


def _request(kind: str, options: Mapping[str, Any], known: type) -> dict[str, Any]:
    if unknown := next((name for name in options if name not in known.__annotations__), None):
        hint = "; give the function its keyword arguments through a lambda" if kind == "step" else ""
        raise TypeError(f"`run.{kind}` has no option `{unknown}`{hint}")
    given = {name: value for name, value in options.items() if value is not None}
    request = {name: given[name] for name in given.keys() & {"retries", "once", "directory", "fleet", "worktree"}}
    request |= {f"{name}Ms": milliseconds(given[name]) for name in ("backoff", "timeout") if name in given}
    if "task" in given:
        request["task"] = getattr(given["task"], "task_id", given["task"])
    if known is not StepOptions:
        settings = {key: given[name] for name, key in _SETTINGS.items() if name in given}
        request["configuration"] = {**given.get("configuration", {}), **settings}
    return {"kind": kind, **request}


def _read(name: str, result: Any, as_type: Any) -> Any:
    try:
        return result if as_type is Any else _shape(as_type).read(result, "")
    except Error as error:
        raise Error("failed", f"the stored result of the step `{name}` does not fit its type: {error}") from None


def _result_type(function: Callable[..., Any]) -> Any:
    if inspect.isclass(function):
        return function
    hint = getattr(function, "__annotations__", {}).get("return", Any) if inspect.isroutine(function) else Any
    return hint if hint is Any or isinstance(hint, type) else typing.get_type_hints(function)["return"]


def _outcome_of(function: Callable[[], Any]) -> Callable[[], Any]:
    """Runs it now. What this returns gives its result, or raises what it raised."""
    try:
        result = function()
    except BaseException as error:
        return functools.partial(_throw, error)
    return lambda: result


def _throw(error: BaseException) -> None:
    raise error


class _Thread(threading.Thread):
    def __init__(self, function: Callable[[], Any], place: Literal["branch", "step"]) -> None:
        super().__init__(daemon=True)
        self._function = function
        self.variables = contextvars.copy_context()
        self.variables.run(_place.set, place)
        self.outcome: Callable[[], Any] = lambda: None
        self.start()

    def run(self) -> None:
        try:
            self.outcome = self.variables.run(_outcome_of, self._function)
        except Stopped:
            # It had timed out just as it ended.
            pass


def _within(timeout_ms: int | None, function: Callable[[], Any]) -> Any:
    if timeout_ms is None:
        return function()
    thread = _Thread(function, "step")
    thread.join(timeout_ms / 1000)
    if thread.is_alive():
        children = children_of(thread)
        interrupt(thread)
        link.send("kill", value=children)
        raise Error("timeout", "it took longer than its timeout")
    return thread.outcome()


def finished(result: Any) -> Any:
    if not inspect.iscoroutine(result):
        return result
    import asyncio

    return asyncio.run(result)


class Run:
    """One run of a workflow. Each step has a name, by which it finds its stored result.

    A name that the run uses again gets a counter. A step that has failed raises `StepFailed`.
    """

    def __init__(self, context: Context, run_id: str, results: Mapping[str, Any]) -> None:
        self.id = run_id
        """It is the same in every pass."""
        self.context = context
        """With the run's rights, in its directory. Whatever is done with it outside a step is done in every pass."""
        self._results = results
        self._naming = threading.Lock()
        self._uses = collections.Counter[str]()
        self._taken: set[str] = set()
        self._side_by_side: set[str] = set()
        self._saw_newer_code = False
        self._working: set[threading.Thread] = set()
        # The handler's thread has served other calls, which may have left children.
        self._others_children = set(children_of(threading.current_thread()))
        context._run.on_cancel = self._stop_steps

    def step(
        self,
        name: str,
        function: Callable[..., T],
        /,
        *arguments: Any,
        returns: Any = None,
        **options: "Unpack[StepOptions]",
    ) -> T:
        """Calls `function(*arguments)`, and stores its result. If that is interrupted, it runs again.

        The result passes through JSON, and is read as `returns`, or else as the function's own type of result.
        """
        if not callable(function):
            raise TypeError(f'write it as in run.step("{name}", post, text), and do not call the function yourself')
        as_type = returns or _result_type(function)
        # A type that cannot be read is refused before the function has run.
        _shape(as_type)
        request = _request("step", options, StepOptions)
        result: T = _read(*self._take(name, request, lambda: finished(function(*arguments))), as_type)
        return result

    def call(
        self, name: str, command: str, data: Any = None, *, returns: Any = Any, **options: "Unpack[StepOptions]"
    ) -> Any:
        """Calls a command, as a step. A workflow that it starts is started only once, even if the step is repeated."""
        _shape(returns)
        request = _request("call", options, StepOptions)
        return _read(*self._take(name, request, lambda: self.context.call(command, data)), returns)

    @overload
    def agent(self, name: str, prompt: str, **options: "Unpack[AgentOptions]") -> AgentResult[None]: ...
    @overload
    def agent(
        self, name: str, prompt: str, *, returns: type[T], **options: "Unpack[AgentOptions]"
    ) -> AgentResult[T]: ...
    def agent(self, name: str, prompt: str, *, returns: Any = None, **options: Any) -> AgentResult[Any]:
        """Has an agent do one turn of a task. After an interruption it continues that task.

        With `returns`, the agent must give a value of that type.
        """
        request = _request("agent", options, AgentOptions)
        if returns is not None:
            request["configuration"]["outputSchema"] = _shape(returns).schema
        name, turn = self._take(name, request | {"text": prompt})
        value = None if returns is None else _read(name, turn["value"], returns)
        return AgentResult(turn["text"], value, turn["taskId"], turn["directory"], turn["worktree"])

    def shell(self, name: str, command: str, *, check: bool = False, **options: "Unpack[TaskOptions]") -> ShellResult:
        """Runs a command line as a task, which needs the grant `shell`. With `check`, the step fails if that does."""
        _, end = self._take(name, _request("shell", options, TaskOptions) | {"text": command, "check": check})
        return ShellResult(end["ok"], end["output"], end["error"], end["taskId"])

    def approve(
        self,
        name: str,
        question: str,
        *,
        detail: str = "",
        grant: str | None = None,
        timeout: "float | timedelta | None" = None,
    ) -> Approved:
        """Waits for a person, and raises `Rejected` if they say no. If its words change, it is asked again.

        Args:
            grant: What a caller from the network must have in order to answer.
        """
        request = _request("approve", {"timeout": timeout}, StepOptions)
        _, answer = self._take(name, request | {"text": question, "detail": detail, "grant": grant})
        return Approved(answer["by"], answer["text"])

    def sleep(self, name: str, time: "float | timedelta") -> None:
        """Waits for so many seconds, also across restarts."""
        seconds = seconds_in(time)
        self._take(name, {"kind": "sleep", "durationMs": milliseconds(seconds) if seconds > 0 else 0})

    def parallel(self, *branches: Callable[[], T]) -> list[T]:
        """Runs functions that take steps side by side, and returns their results or raises the first one's error.

        It does so only once all have ended. A name that a branch uses must be used only once in the run.
        """
        if _place.get() == "step":
            raise RuntimeError("`run.parallel` is inside a step")
        if not all(map(callable, branches)):
            raise TypeError('write it as in run.parallel(lambda: run.shell("lint", "ruff check"), …)')
        threads = [_Thread(branch, "branch") for branch in branches]
        for thread in threads:
            thread.join()
        if any(thread.variables.get(_is_suspended) for thread in threads):
            self._suspend()
        return [thread.outcome() for thread in threads]

    def _suspend(self) -> typing.NoReturn:
        _is_suspended.set(True)
        raise Suspended

    def _count(self, given: str) -> str:
        if not isinstance(given, str):
            raise TypeError("a step's first argument is its name")
        if _place.get() == "step":
            raise RuntimeError(f"the step `{given}` is inside another step")
        if _place.get() is None:
            raise RuntimeError(f"the step `{given}` is on a thread of its own; use `run.parallel`")
        with self._naming:
            if _place.get() == "branch":
                self._side_by_side.add(given)
            if self._uses[given] and given in self._side_by_side:
                raise RuntimeError(f"steps that run side by side need names of their own, and `{given}` is used twice")
            while True:
                self._uses[given] += 1
                name = given if self._uses[given] == 1 else f"{given}#{self._uses[given]}"
                if name not in self._taken:
                    self._taken.add(name)
                    return name

    def _ask(self, question: Any) -> Any:
        try:
            return self.context._do(ask("ask", question=question))
        except Error as error:
            # The pass has been cut off.
            if error.code in ("cancelled", "unavailable", "plugin_crashed") or self.context.is_cancelled:
                self._suspend()
            raise

    def _take(self, given: str, request: dict[str, Any], function: Callable[[], Any] = lambda: None) -> tuple[str, Any]:
        """Returns the step's name with its counter, and its result."""
        if _is_suspended.get():
            self._suspend()
        name = self._count(given)
        if (key := f"{request['kind']}:{name}") in self._results:
            return name, self._results[key]
        if link.is_retiring:
            self._saw_newer_code = True
            self._suspend()
        verdict: Any = {"verdict": "again"}
        while verdict["verdict"] in ("again", "run"):
            if verdict["verdict"] == "again":
                verdict = self._ask({"begin": {"name": name, **request}})
            else:
                verdict = self._attempt(name, request.get("timeoutMs"), function)
        if verdict["verdict"] == "suspend":
            self._suspend()
        if verdict["verdict"] == "failed":
            failure: Any = verdict["error"]
            raise (Rejected if failure.get("reason") == "rejected" else StepFailed)(failure)
        return name, verdict["result"]

    def _attempt(self, name: str, timeout_ms: int | None, function: Callable[[], Any]) -> Any:
        outside, no_key, has_run = _place.set("step"), step_key.set(f"{self.id}/{name}"), False
        try:
            result = _within(timeout_ms, lambda: self._work(function))
            has_run = True
            encode(result)
            outcome = {"result": result}
        except (Exception, SystemExit) as error:
            outcome = {"error": failure_of(error), "isFinal": has_run}
        finally:
            _place.reset(outside)
            step_key.reset(no_key)
        return self._ask({"finish": {"name": name, **outcome}})

    def _work(self, function: Callable[[], Any]) -> Any:
        self._working.add(threading.current_thread())
        try:
            return None if self.context.is_cancelled else function()
        finally:
            self._working.discard(threading.current_thread())

    def _stop_steps(self) -> None:
        """A retry, or the next pass, must not find them still running."""
        for thread in list(self._working):
            children = set(children_of(thread)) - self._others_children
            if thread is self.context._run.thread:
                self.context._run.interrupt()
            else:
                interrupt(thread)
            link.send("kill", value=children)


def make_pass(context: Context, data: Any, rights: list[str] | None, workflow: Callable[[Run], Any]) -> dict[str, Any]:
    """Runs a workflow from its top, and says how that ended."""
    run = Run(context, data["runId"], data["results"])
    variables = contextvars.copy_context()

    def attempt() -> Any:
        _place.set("top")
        declaration = {"declare": {"rights": rights, "secrets": link.secrets}}
        if (rights != data["rights"] or link.secrets) and run._ask(declaration)["verdict"] != "run":
            run._suspend()
        return workflow(run)

    outcome = variables.run(_outcome_of, attempt)
    if variables.get(_is_suspended):
        return {"ending": "suspended", "again": run._saw_newer_code}
    try:
        encode(result := outcome())
    except (Exception, SystemExit) as error:
        return {"ending": "failed", "error": failure_of(error), "step": _failed_step(error)}
    return {"ending": "completed", "result": result}


def _failed_step(error: BaseException | None) -> str | None:
    while error and not isinstance(error, StepFailed):
        error = error.__cause__ or error.__context__
    return error.step if isinstance(error, StepFailed) else None
