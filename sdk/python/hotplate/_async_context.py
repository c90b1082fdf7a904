"""An async handler's access to its caller and to the host: `_context`, to be awaited."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from . import _requests
from ._requests import Scope, ask
from ._values import Attempt

T = TypeVar("T")


class AsyncStore:
    """Text keys in byte order, with JSON values. With `as_type`, a value is read as a command's data is."""

    def __init__(self, scope: Scope, space: str) -> None:
        self._scope = scope
        self._space = space

    async def get(self, key: str, as_type: Any = Any) -> Any:
        """The value at `key`, or None."""
        return await self._scope._await(_requests.get(self._space, key, as_type))

    async def put(self, key: str, value: Any) -> None:
        """Writes one value."""
        await self._scope._await(_requests.commit(self._space, {key: value}, []))

    async def delete(self, key: str) -> None:
        """Removes one key, if it is there."""
        await self._scope._await(_requests.commit(self._space, {}, [key]))

    async def commit(self, *, put: Mapping[str, Any] | None = None, delete: Iterable[str] = ()) -> None:
        """Makes all of these changes, or none."""
        await self._scope._await(_requests.commit(self._space, put or {}, delete))

    async def update(self, key: str, change: Callable[[Any], T], as_type: Any = Any) -> T:
        """Replaces a value, or None, with what `change` makes of it. That runs again if another write came first."""
        return await self._scope._await(_requests.update(self._space, key, change, as_type))

    async def scan(
        self,
        prefix: str = "",
        as_type: Any = Any,
        *,
        after: str | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> dict[str, Any]:
        """The entries whose keys start with `prefix`, in order."""
        errand = _requests.scan(self._space, prefix, as_type, after, limit, reverse)
        return dict(await self._scope._await(errand))


class AsyncJob:
    """The address of a job, in whichever generation runs it. Keyword arguments are its handler's."""

    def __init__(self, scope: Scope, kind: str, key: str) -> None:
        self._scope = scope
        self._address = {"kind": kind, "key": key}

    async def run(self, /, **data: Any) -> Any:
        """Starts it, passes its progress on to the caller, and returns its result. `conflict` if it is running."""
        return await self._scope._await(_requests.start_job("run", data, **self._address))

    async def start(self, /, **data: Any) -> None:
        """Only starts it. `conflict` if it is running."""
        await self._scope._await(_requests.start_job("start", data, **self._address))

    async def send(self, /, **data: Any) -> None:
        """Starts it, or else queues a further run."""
        await self._scope._await(_requests.start_job("send", data, **self._address))

    async def follow(self) -> Any:
        """Passes its progress on to the caller, and returns its result. `not_found` if it is not running."""
        return await self._scope._await(ask("job", how="follow", **self._address))

    async def cancel(self) -> None:
        """Cancels it, and waits until it has ended."""
        await self._scope._await(ask("job", how="cancel", **self._address))

    async def is_running(self) -> bool:
        """Whether this host runs it or, if it is shared, any host on the data directory."""
        return bool(await self._scope._await(ask("job", how="find", **self._address)))


class AsyncContext(Scope):
    """What an async handler gets for a parameter of this type."""

    @property
    def store(self) -> AsyncStore:
        """This plugin's keys on disk."""
        return AsyncStore(self, "store")

    @property
    def memory(self) -> AsyncStore:
        """This plugin's keys in the host's memory: they survive a reload, but not a restart."""
        return AsyncStore(self, "memory")

    def job(self, kind: str, key: str) -> AsyncJob:
        """Addresses one of this plugin's jobs. Its kind is the name of its handler."""
        return AsyncJob(self, kind, key)

    async def call(self, command: str, data: Any = None) -> Any:
        """Calls any command as this caller, and returns its result."""
        return await self._await(ask("call", command=command, data=data))

    async def progress(self, value: Any) -> None:
        """Reports to the caller, or to the job's followers. Raises `cancelled` after a cancel."""
        await self._await(ask("progress", value=value))

    async def publish(self, name: str, payload: Any = None, *, subject: str | None = None) -> None:
        """Publishes an event that has been declared with `event`."""
        await self._await(ask("publish", name=name, payload=payload, subject=subject))

    async def require(self, grant: str, what: str = "this") -> None:
        """Raises `forbidden`, saying that `what` needs the grant, unless the caller has it."""
        await self._await(ask("require", grant=grant, what=what))

    async def enter(self, path: str | Path) -> "AsyncContext":
        """This context in another directory, which the host resolves and checks against the caller's token."""
        return AsyncContext(self._run, await self._await(ask("enter", path=path)))

    async def may_enter(self, directory: str | Path) -> bool:
        """Whether the caller may see what belongs to a directory, such as a stored `caller.directory`."""
        return bool(await self._await(ask("mayEnter", directory=directory)))

    async def directory_of(self, attempt: Attempt) -> Path:
        """For a hook: the directory in which a call would act."""
        return Path(await self._await(ask("locate", attempt=attempt)))
