"""A plain handler's access to its caller and to the host."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from . import _requests
from ._requests import Scope, ask
from ._values import Attempt

T = TypeVar("T")


class Store:
    """Text keys in byte order, with JSON values. With `as_type`, a value is read as a command's data is."""

    def __init__(self, scope: Scope, space: str) -> None:
        self._scope = scope
        self._space = space

    def get(self, key: str, as_type: Any = Any) -> Any:
        """The value at `key`, or None."""
        return self._scope._do(_requests.get(self._space, key, as_type))

    def put(self, key: str, value: Any) -> None:
        """Writes one value."""
        self._scope._do(_requests.commit(self._space, {key: value}, []))

    def delete(self, key: str) -> None:
        """Removes one key, if it is there."""
        self._scope._do(_requests.commit(self._space, {}, [key]))

    def commit(self, *, put: Mapping[str, Any] | None = None, delete: Iterable[str] = ()) -> None:
        """Makes all of these changes, or none."""
        self._scope._do(_requests.commit(self._space, put or {}, delete))

    def update(self, key: str, change: Callable[[Any], T], as_type: Any = Any) -> T:
        """Replaces a value, or None, with what `change` makes of it. That runs again if another write came first."""
        return self._scope._do(_requests.update(self._space, key, change, as_type))

    def scan(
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
        return dict(self._scope._do(errand))


class Job:
    """The address of a job, in whichever generation runs it. Keyword arguments are its handler's."""

    def __init__(self, scope: Scope, kind: str, key: str) -> None:
        self._scope = scope
        self._address = {"kind": kind, "key": key}

    def run(self, /, **data: Any) -> Any:
        """Starts it, passes its progress on to the caller, and returns its result. `conflict` if it is running."""
        return self._scope._do(_requests.start_job("run", data, **self._address))

    def start(self, /, **data: Any) -> None:
        """Only starts it. `conflict` if it is running."""
        self._scope._do(_requests.start_job("start", data, **self._address))

    def send(self, /, **data: Any) -> None:
        """Starts it, or else queues a further run."""
        self._scope._do(_requests.start_job("send", data, **self._address))

    def follow(self) -> Any:
        """Passes its progress on to the caller, and returns its result. `not_found` if it is not running."""
        return self._scope._do(ask("job", how="follow", **self._address))

    def cancel(self) -> None:
        """Cancels it, and waits until it has ended."""
        self._scope._do(ask("job", how="cancel", **self._address))

    def is_running(self) -> bool:
        """Whether this host runs it or, if it is shared, any host on the data directory."""
        return bool(self._scope._do(ask("job", how="find", **self._address)))


class Context(Scope):
    """What a plain handler gets for a parameter of this type."""

    @property
    def store(self) -> Store:
        """This plugin's keys on disk."""
        return Store(self, "store")

    @property
    def memory(self) -> Store:
        """This plugin's keys in the host's memory: they survive a reload, but not a restart."""
        return Store(self, "memory")

    def job(self, kind: str, key: str) -> Job:
        """Addresses one of this plugin's jobs. Its kind is the name of its handler."""
        return Job(self, kind, key)

    def call(self, command: str, data: Any = None) -> Any:
        """Calls any command as this caller, and returns its result."""
        return self._do(ask("call", command=command, data=data))

    def progress(self, value: Any) -> None:
        """Reports to the caller, or to the job's followers. Raises `cancelled` after a cancel."""
        self._do(ask("progress", value=value))

    def publish(self, name: str, payload: Any = None, *, subject: str | None = None) -> None:
        """Publishes an event that has been declared with `event`."""
        self._do(ask("publish", name=name, payload=payload, subject=subject))

    def require(self, grant: str, what: str = "this") -> None:
        """Raises `forbidden`, saying that `what` needs the grant, unless the caller has it."""
        self._do(ask("require", grant=grant, what=what))

    def enter(self, path: str | Path) -> "Context":
        """This context in another directory, which the host resolves and checks against the caller's token."""
        return Context(self._run, self._do(ask("enter", path=path)))

    def may_enter(self, directory: str | Path) -> bool:
        """Whether the caller may see what belongs to a directory, such as a stored `caller.directory`."""
        return bool(self._do(ask("mayEnter", directory=directory)))

    def directory_of(self, attempt: Attempt) -> Path:
        """For a hook: the directory in which a call would act."""
        return Path(self._do(ask("locate", attempt=attempt)))
