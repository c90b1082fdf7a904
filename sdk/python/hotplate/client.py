"""A client of the host on this machine, for programs that are not its plugins.

    from hotplate.client import connect

    with connect() as host:
        print(host.call("Greet", {"name": "Ada"}))
        print(host.run("echo hello", runner="shell").result)

Its connections last through `hotplate restart`. If the host stops, they raise `ConnectionError`.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._connection import Connection, command_frame, event_in, frames_of, result_of
from ._values import Error, Event

__all__ = ["Ask", "Client", "Events", "Outcome", "connect"]


@dataclass(frozen=True)
class Ask:
    """What a task, or one of its sub-tasks, is waiting for a person to decide."""

    task_id: str
    kind: str
    """Such as `command`, `tool`, or `followup` for a question."""
    text: str


@dataclass(frozen=True)
class Outcome:
    """A task that has come to rest."""

    task_id: str
    status: str
    """`completed`, `failed`, `cancelled` or `interrupted`."""
    result: str | None
    """The answer of its last turn."""
    output: Any
    """That answer as a value, if the task had an `outputSchema`."""
    error: str | None


def _open(path: str) -> socket.socket:
    stream = socket.socket(socket.AF_UNIX)
    try:
        # Prompts and keys must not go to whoever got to a shared directory first.
        if os.stat(path).st_uid != os.geteuid():
            raise PermissionError("it is another user's")
        stream.connect(path)
    except OSError as error:
        stream.close()
        raise ConnectionError(f"cannot connect to a host at {path}: {error}") from None
    return stream


def _usual_socket() -> str:
    """The executable knows every setting and variable that may name it."""
    executable = shutil.which("hotplate", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if not executable:
        raise ConnectionError("`hotplate` is not on PATH, so name the host's socket")
    asked = subprocess.run([executable, "status", "--json"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if asked.returncode != 0:
        raise ConnectionError(asked.stderr.strip().removeprefix("hotplate: error: "))
    url: str = json.loads(asked.stdout)["listeners"][-1]
    return url.removeprefix("unix://")


class Events(Iterator[Event]):
    """From `Client.events`. It misses none: if it falls too far behind, it raises `ConnectionError`."""

    def __init__(self, path: str, subscription: Any) -> None:
        self._stream = _open(path)
        self._frames = frames_of(self._stream)
        try:
            self._stream.sendall(command_frame("Subscribe", subscription, 1))
            # Events before the reply came through the default filter.
            while (frame := self._next_frame())[0] != "reply":
                pass
            result_of(frame[1])
        except BaseException:
            self.close()
            raise

    def _next_frame(self) -> tuple[str, Any]:
        for frame in self._frames:
            return frame
        raise ConnectionError("the host has closed the connection")

    def __next__(self) -> Event:
        while not (event := event_in(self._next_frame()[1])):
            pass
        return event

    def _skip_some(self) -> None:
        """Waits a second at most, since a task whose host has died has no event to say so."""
        self._stream.settimeout(1)
        with contextlib.suppress(TimeoutError):
            if not self._stream.recv(1 << 20):
                raise ConnectionError("the host has closed the connection")

    def close(self) -> None:
        self._stream.close()

    def __enter__(self) -> "Events":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client:
    """From `connect`. Any number of threads may share it."""

    def __init__(self, path: str, directory: str) -> None:
        self._path = path
        self._directory = directory
        self._connection = Connection(_open(path), None, lambda _: None)
        # A hook may refuse this, and the default events are then merely ignored.
        with contextlib.suppress(Error):
            self._connection.call("Subscribe", {"events": []})

    def call(self, command: str, data: Any = None, *, on_progress: Callable[[Any], object] | None = None) -> Any:
        """Returns a command's result, or raises its `Error`. Ctrl-C cancels the call."""
        return self._connection.call(command, data, self._directory, on_progress)

    def events(self, *names: str, subject: str | None = None) -> Events:
        """Subscribes now to the events of these names, with `*` and `?` as wildcards, or else to all."""
        return Events(self._path, {"events": list(names) or ["*"], "subject": subject})

    def run(self, prompt: str, *, on_ask: Callable[[Ask], bool | str] | None = None, **configuration: Any) -> Outcome:
        """Starts a task, and waits until it rests. Ctrl-C, or an exception from `on_ask`, cancels it.

        Args:
            on_ask: Returns whether to approve, or else text, which answers a question and rejects anything else.
                Without it, all that the settings do not approve is rejected.
            configuration: The task's, such as `runner="shell"`.
        """
        with self.events("taskStatusChanged") as changes:
            started = self.call("StartNewTask", {"text": prompt, "newTab": True, "configuration": configuration})
            try:
                while (task := self.call("GetTask", started))["status"] in ("running", "waiting"):
                    self._answer_asks(task, on_ask or (lambda _: False))
                    changes._skip_some()
            except BaseException:
                with contextlib.suppress(Error, ConnectionError):
                    self.call("CancelTask", started)
                raise
        ended = self.call("WaitTask", started)
        return Outcome(ended["taskId"], ended["status"], ended["result"], ended.get("output"), ended.get("error"))

    def _answer_asks(self, task: Any, on_ask: Callable[[Ask], bool | str]) -> None:
        if ask := task.get("pendingAsk"):
            verdict = on_ask(Ask(task["taskId"], ask["ask"], ask["text"]))
            answer = {"approve": verdict is True, "text": verdict if isinstance(verdict, str) else None}
            try:
                self.call("AnswerAsk", {"taskId": task["taskId"], "askTs": ask["ts"], **answer})
            except Error as error:
                # Somebody else has answered it.
                if error.code != "conflict":
                    raise
        for subtask in task.get("runningSubtasks", []):
            self._answer_asks(self.call("GetTask", {"taskId": subtask}), on_ask)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(path: str | Path | None = None, *, directory: str | Path = ".") -> Client:
    """Connects to the socket at `path`, or else to the host that `hotplate status` finds. Calls run in `directory`."""
    return Client(os.path.abspath(path or _usual_socket()), os.path.abspath(directory))
