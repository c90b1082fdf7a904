"""What a context can ask of the host, written once for plain and async handlers.

An errand is a generator that yields requests and is sent their answers.
"""

import contextvars
import functools
import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ._link import link
from ._shapes import shape_of
from ._threads import Turns, interrupt, plain_jobs
from ._values import Caller, Error

T = TypeVar("T")
Errand = Generator[dict[str, Any], Any, T]

LONG_WAIT_SECONDS = 0.1
_AGENT_OF = "agent of "
# Set while a step of a workflow runs, for whichever context it uses.
step_key = contextvars.ContextVar[str | None]("step_key", default=None)


class Execution:
    """One run of one handler."""

    def __init__(self, number: int, name: str, key: str | None) -> None:
        self.number = number
        self.name = name
        self.key = key
        self.is_cancelled = False
        self.on_cancel: Callable[[], object] | None = None
        self.turns: Turns | None = None
        # Set while a plain handler runs. `stopping` keeps it from moving on to other work.
        self.thread: threading.Thread | None = None
        self.stopping = threading.Lock()
        self._was_interrupted = False

    def give_up_turn(self) -> None:
        """Lets another plain handler begin, so that those that only wait starve nobody."""
        if self.turns:
            self.turns.pass_on(self.number)

    def interrupt(self) -> bool:
        """Raises `Stopped` in a plain handler. Returns False if it has outlived that once already."""
        with self.stopping:
            if self.thread and self._was_interrupted:
                return False
            if self.thread:
                self._was_interrupted = True
                interrupt(self.thread)
            return True


class Scope:
    """What the two kinds of context share."""

    def __init__(self, run: Execution, caller: dict[str, Any]) -> None:
        self._run = run
        self._own_caller = caller

    @property
    def _caller(self) -> dict[str, Any]:
        return {**self._own_caller, "idempotencyKey": key} if (key := step_key.get()) else self._own_caller

    @property
    def caller(self) -> Caller:
        """Who is calling, and in which directory."""
        caller, access = self._caller, self._caller.get("access", {})
        plugin = access.get("plugin", "")
        task = plugin.removeprefix(_AGENT_OF) if plugin.startswith(_AGENT_OF) else None
        directory, key = Path(caller["directory"]), caller.get("idempotencyKey")
        return Caller(directory, caller.get("client"), access.get("token"), task, key)

    @property
    def key(self) -> str:
        """The key of the job that this handler is running."""
        if self._run.key is None:
            raise RuntimeError("only a job has a key")
        return self._run.key

    @property
    def is_cancelled(self) -> bool:
        """Whether the call or the job has been cancelled, or has timed out. A long plain handler should look."""
        return self._run.is_cancelled

    @property
    def is_stopping(self) -> bool:
        """Whether the host is stopping. A job then has a few seconds to save its state and return."""
        return link.is_stopping

    @property
    def is_private_host(self) -> bool:
        """Whether the host belongs to one command line, such as `hotplate run`, and stops with it.

        It shares the store with the real host, so leave ports and unattended work to that one.
        """
        return link.is_private_host

    def _do(self, errand: Errand[T]) -> T:
        try:
            request = next(errand)
            while True:
                answer = link.ask(self._run.number, {**request, "caller": self._caller})
                if request["op"] in ("call", "job") and not answer.arrives_within(LONG_WAIT_SECONDS):
                    self._run.give_up_turn()
                request = errand.send(answer.wait())
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    async def _await(self, errand: Errand[T]) -> T:
        import asyncio

        loop = asyncio.get_running_loop()
        try:
            request = next(errand)
            while True:
                arrived = asyncio.Event()
                wake = functools.partial(_wake, loop, arrived.set)
                answer = link.ask(self._run.number, {**request, "caller": self._caller}, wake)
                await arrived.wait()
                request = errand.send(answer.wait())
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]


def _wake(loop: Any, action: Callable[[], None]) -> None:
    try:
        loop.call_soon_threadsafe(action)
    except RuntimeError:
        # A loop of the plugin's own may have closed.
        pass


def ask(op: str, **fields: Any) -> Errand[Any]:
    return (yield {"op": op, **fields})


def start_job(how: str, data: Any, kind: str, key: str) -> Errand[Any]:
    if kind in plain_jobs.kinds:
        plain_jobs.check_room()
    return ask("job", how=how, data=data, kind=kind, key=key)


_stored_shape = functools.cache(shape_of)


def _read(key: str, value: Any, as_type: Any) -> Any:
    try:
        return _stored_shape(as_type).read(value, "")
    except Error as error:
        raise Error("failed", f"the stored value `{key}` cannot be read: {error}") from None


def get(space: str, key: str, as_type: Any) -> Errand[Any]:
    entry = yield from ask("get", space=space, key=key)
    return entry and _read(key, entry["value"], as_type)


def commit(space: str, put: Mapping[str, Any], delete: Iterable[str]) -> Errand[Any]:
    if isinstance(delete, str):
        raise TypeError("`delete` is a list of keys")
    return ask("commit", space=space, put=put, delete=list(delete))


def update(space: str, key: str, change: Callable[[Any], T], as_type: Any) -> Errand[T]:
    while True:
        entry = yield from ask("get", space=space, key=key)
        value = change(entry and _read(key, entry["value"], as_type))
        if (yield from ask("replace", space=space, key=key, value=value, revision=entry and entry["revision"])):
            return value


def scan(space: str, prefix: str, as_type: Any, after: str | None, limit: int | None, reverse: bool) -> Errand[Any]:
    entries = yield from ask("scan", space=space, prefix=prefix, after=after, limit=limit, reverse=reverse)
    return {key: _read(key, value, as_type) for key, value in entries}
