"""A real host for a plugin's tests. `hotplate` must be on PATH."""

import collections
import json
import os
import queue
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from ._connection import Connection
from ._encoding import encode
from ._values import Error, Event, milliseconds

__all__ = ["Guest", "Host", "Turn"]

_FLAGS = "--config config.toml --socket socket --data-dir data serve --role test --workspace work --plugin-dir plugins"
_LISTENERS = "--tcp 127.0.0.1:0 --http 127.0.0.1:0"
_BETWEEN_LOOKS = 0.005


@dataclass(frozen=True)
class Turn:
    """What a scripted agent is asked to do."""

    prompt: str
    directory: Path
    """Where it may change files."""
    task_id: str


class Guest:
    """Another client, from `Host.with_token` or `Host.in_directory`. It lasts until the host is restarted."""

    def __init__(self, connection: Connection, directory: str | None = None) -> None:
        self._connection = connection
        self._directory = directory

    def call(self, command: str, data: Any = None, *, on_progress: Callable[[Any], object] | None = None) -> Any:
        """Returns a command's result, or raises its `Error`."""
        return self._connection.call(command, data, self._directory, on_progress)


class Host:
    """Runs the given files or folders, with the standard plugins and an empty store, until it is closed.

    Its schedules run only in `advance`.

    Args:
        config: TOML, such as the plugin's own table.
        timeout: How many seconds to wait for any one answer or event.
        agent: Replaces the real agents. It returns a turn's answer, or its typed result.
    """

    def __init__(
        self, *plugins: str | Path, config: str = "", timeout: float = 60, agent: Callable[[Turn], Any] | None = None
    ) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="hotplate-test-")
        self._home = home = Path(self._directory.name).resolve()
        self.workspace = home / "work"
        """The empty directory in which calls are made."""
        self.url = ""
        """That of its HTTP listener, such as for `/webhooks/NAME`. A restart changes it."""
        for directory in (self.workspace, home / "plugins"):
            directory.mkdir(mode=0o700)
        for plugin in plugins:
            source = Path(plugin).resolve(strict=True)
            (home / "plugins" / source.name).symlink_to(source)
        (home / "config.toml").write_text(config, encoding="utf-8")
        # The user's own configuration has no part in a test.
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("HOTPLATE_")}
        self._environment["XDG_CONFIG_HOME"] = str(home)
        self._timeout = timeout
        self._ahead_ms = 0
        self._events = collections.defaultdict[str, queue.SimpleQueue[Event]](queue.SimpleQueue)
        self._connections: list[Connection] = []
        self._stand_ins: dict[str, Callable[[Any], Any]] = {}
        if agent:
            self._environment["HOTPLATE_PLUGINS__ACP__ENABLED"] = "false"
            self._stand_ins["runners.default"] = lambda _: "scripted"
            self._stand_ins["runner.scripted"] = lambda call: _take_turn(agent, call)
        self._list_stand_ins()
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            ["hotplate", *f"{_FLAGS} {_LISTENERS} --ahead-ms {self._ahead_ms}".split()],
            cwd=self._home,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            urls = [line.split()[-1] for line in self._process.stdout or []]
            if not urls:
                raise RuntimeError("the host did not start; its log says why")
            self.url = next(url for url in urls if url.startswith("http://127.0.0.1"))
            self._port = next(int(url.rpartition(":")[2]) for url in urls if url.startswith("tcp://127.0.0.1"))
            stream = socket.socket(socket.AF_UNIX)
            stream.connect(str(self._home / "socket"))
            self._connections = [Connection(stream, self._timeout, self._hear)]
            self.call("Subscribe", {"events": ["*"]})
            self.call("test.ready")
            for plugin_info in self.call("ListPlugins"):
                if plugin_info.get("error"):
                    raise RuntimeError(plugin_info["error"])
        except BaseException:
            self.close()
            raise

    def call(self, command: str, data: Any = None, *, on_progress: Callable[[Any], object] | None = None) -> Any:
        """Returns a command's result, or raises its `Error`."""
        return self._connections[0].call(command, data, None, on_progress)

    def event(self, name: str) -> Event:
        """Takes the oldest event of this name, waiting for one if need be."""
        try:
            return self._events[name].get(timeout=self._timeout)
        except queue.Empty:
            raise TimeoutError(f"the event {name} did not come in {self._timeout} s") from None

    def in_directory(self, path: str | Path) -> Guest:
        """A client whose calls are made in `path`, which starts from the workspace and is made if need be."""
        return Guest(self._connections[0], self._make_directory(path))

    def with_token(
        self,
        *,
        grants: Iterable[str] = (),
        commands: Iterable[str] | None = None,
        directories: Iterable[str | Path] | None = None,
    ) -> Guest:
        """A client from the network. Its token has no other grant, and no other limit."""
        scope = {
            "grants": list(grants),
            "commands": None if commands is None else list(commands),
            "directories": None if directories is None else list(map(self._make_directory, directories)),
        }
        token = self.call("CreateToken", {"name": f"test-{len(self.call('ListTokens')) + 1}", **scope})["token"]
        connection = Connection(socket.create_connection(("127.0.0.1", self._port)), self._timeout, lambda _: None)
        self._connections.append(connection)
        connection.call("Authenticate", {"token": token})
        return Guest(connection)

    def _make_directory(self, path: str | Path) -> str:
        (self.workspace / path).mkdir(parents=True, exist_ok=True)
        return str(self.workspace / path)

    def stand_in(self, command: str, function: Callable[[Any], Any]) -> None:
        """Serves a command of a plugin that is not loaded. `function` gets its data, on a thread of its own."""
        is_new = command not in self._stand_ins
        self._stand_ins[command] = lambda call: function(call["data"])
        if is_new:
            self._list_stand_ins()
            self.call("ReloadPlugin", {"name": "test_stand_ins"})

    def _list_stand_ins(self) -> None:
        (self._home / "stand-ins-1.json").write_text(json.dumps(list(self._stand_ins)), encoding="utf-8")

    def _hear(self, event: Event) -> None:
        if event.name == "test.called":
            threading.Thread(target=self._serve, args=[self._connections[0], event.payload], daemon=True).start()
        else:
            self._events[event.name].put(event)

    def _serve(self, connection: Connection, call: Any) -> None:
        try:
            encode(answer := {"result": self._stand_ins[call["command"]](call)})
        except Exception as error:
            code, message = (error.code, error.message) if isinstance(error, Error) else ("failed", repr(error))
            answer = {"error": {"code": code, "message": message}}
        try:
            connection.call("test.answer", {"id": call["id"], **answer})
        except (OSError, Error):
            # The host has been stopped meanwhile.
            pass

    def advance(self, seconds: float | timedelta) -> None:
        """Moves the host's clock on, for schedules and for the sleeps that workflows have begun.

        Each scheduled run that falls due on the way is made in turn, and has ended when this returns.
        """
        left = milliseconds(seconds)
        self._ahead_ms += left
        while not (step := self.call("AdvanceTestClock", {"ms": left}))["finished"]:
            time.sleep(0.001)
            left = step["leftMs"]

    def wait(self, started: Any) -> Any:
        """Waits until the run that a workflow's command has `started` has ended or is waiting, and returns it."""
        return self.call("WaitWorkflowRun", {"runId": started["runId"], "orWaiting": True})

    def answer(self, started: Any, *, approve: bool, text: str | None = None) -> Any:
        """Waits until the run asks something, answers, and returns the ask with its `question` and `detail`."""
        address, deadline = {"runId": started["runId"]}, time.monotonic() + self._timeout
        while True:
            run = self.call("GetWorkflowRun", address)
            asks = [step["ask"] for step in run["steps"] if step["status"] == "waiting" and "ask" in step]
            if ask := next((ask for ask in asks if "answer" not in ask), None):
                self.call("AnswerWorkflowRun", {**address, "approve": approve, "text": text, "askId": ask["askId"]})
                return ask
            if run["status"] not in ("running", "waiting") or time.monotonic() > deadline:
                raise RuntimeError(f"the run asks nothing: {run}")
            time.sleep(_BETWEEN_LOOKS)

    def restart(self, *, crash: bool = False, downtime: float | timedelta | None = None) -> None:
        """Stops the host, and starts another with the same store.

        Args:
            crash: Kills it, as `kill -9` does. Otherwise its jobs get their time to end.
            downtime: How many seconds its clock moves on in between.
        """
        if crash:
            self._process.kill()
        else:
            self._process.terminate()
        self._process.wait()
        self._stop()
        self._ahead_ms += milliseconds(downtime) if downtime else 0
        self._start()

    def _stop(self) -> None:
        # It stops at once when its input closes, so it also ends with a test that is killed.
        if self._process.stdin and not self._process.stdin.closed:
            self._process.communicate()
        while self._connections:
            self._connections.pop().close()

    def close(self) -> None:
        """Stops the host, and deletes its files."""
        self._stop()
        self._directory.cleanup()

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _take_turn(agent: Callable[[Turn], Any], call: Any) -> Any:
    answer = agent(Turn(call["data"]["prompt"], Path(call["directory"]), call["data"]["taskId"]))
    is_text = isinstance(answer, str) and call["data"].get("outputSchema") is None
    return {"answer": answer if is_text else encode(answer).decode()}
