"""A real host for a plugin's tests. `hotplate` must be on PATH."""

import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._encoding import encode
from ._values import Error, Event

__all__ = ["Host"]


class Host:
    """Runs the given files or folders, with the standard plugins and an empty store, until it is closed.

    Args:
        config: TOML, such as the plugin's own table.
        timeout: How many seconds to wait for any one answer or event.
    """

    def __init__(self, *plugins: str | Path, config: str = "", timeout: float = 60) -> None:
        self._home = tempfile.TemporaryDirectory(prefix="hotplate-test-")
        home = Path(self._home.name).resolve()
        self.workspace = home / "work"
        """The empty directory in which calls are made."""
        for directory in (self.workspace, home / "plugins"):
            directory.mkdir(mode=0o700)
        for plugin in plugins:
            source = Path(plugin).resolve(strict=True)
            (home / "plugins" / source.name).symlink_to(source)
        (home / "config.toml").write_text(config, encoding="utf-8")
        flags = ["--config", "config.toml", "--socket", "socket", "--data-dir", "data"]
        # The user's own configuration has no part in a test.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HOTPLATE_")}
        self._process = subprocess.Popen(
            ["hotplate", *flags, "serve", "--role", "private", "--workspace", "work", "--plugin-dir", "plugins"],
            cwd=home,
            env={**inherited, "XDG_CONFIG_HOME": str(home)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._socket = socket.socket(socket.AF_UNIX)
        self._unread = b""
        self._events: list[Event] = []
        self._calls = 0
        try:
            if not (self._process.stdout and self._process.stdout.readline()):
                raise RuntimeError("the host did not start; its log says why")
            self._socket.settimeout(timeout)
            self._socket.connect(str(home / "socket"))
            self.call("Subscribe", {"events": ["*"]})
            for plugin_info in self.call("ListPlugins"):
                if plugin_info.get("error"):
                    raise RuntimeError(plugin_info["error"])
        except BaseException:
            self.close()
            raise

    def call(self, command: str, data: Any = None, *, on_progress: Callable[[Any], object] | None = None) -> Any:
        """Returns a command's result, or raises its `Error`."""
        self._calls += 1
        request = {"commandName": command, "data": data, "requestId": self._calls}
        self._socket.sendall(encode({"type": "TaskCommand", "data": request}) + b"\f")
        while True:
            kind, body = self._next_frame()
            if kind == "progress" and on_progress:
                on_progress(body["value"])
            if kind == "reply" and body["requestId"] in (self._calls, None):
                if error := body.get("error"):
                    raise Error(error["code"], error["message"], path=error.get("path"))
                return body.get("result")

    def event(self, name: str) -> Event:
        """Takes the oldest event of this name, waiting for one if need be."""
        while not (found := next((event for event in self._events if event.name == name), None)):
            self._next_frame()
        self._events.remove(found)
        return found

    def _next_frame(self) -> tuple[str, Any]:
        while b"\f" not in self._unread:
            if not (more := self._socket.recv(1 << 20)):
                raise ConnectionError("the host has gone")
            self._unread += more
        text, self._unread = self._unread.split(b"\f", 1)
        frame = json.loads(text)
        if (body := frame["data"]).get("type") == "TaskEvent":
            self._events.append(Event(body["data"]["eventName"], body["data"].get("payload"), body.get("subject")))
        return frame["type"], body

    def close(self) -> None:
        """Stops the host, and deletes its files."""
        self._socket.close()
        # It stops when its input closes, so it also ends with a test that is killed.
        self._process.communicate()
        self._home.cleanup()

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
