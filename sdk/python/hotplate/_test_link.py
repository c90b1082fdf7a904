"""A test's connection to its host."""

import itertools
import json
import queue
import socket
import threading
from collections.abc import Callable
from typing import Any

from ._encoding import encode
from ._values import Error, Event


class Connection:
    """Any thread may call through it. `on_event` runs on the one that reads."""

    def __init__(self, stream: socket.socket, timeout: float, on_event: Callable[[Event], object]) -> None:
        self._stream = stream
        self._timeout = timeout
        self._on_event = on_event
        self._writing = threading.Lock()
        self._ids = itertools.count(1)
        self._waiting: dict[int, queue.SimpleQueue[tuple[str, Any]]] = {}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def call(
        self, command: str, data: Any, directory: str | None = None, on_progress: Callable[[Any], object] | None = None
    ) -> Any:
        frames = self._waiting[number := next(self._ids)] = queue.SimpleQueue()
        request = {"commandName": command, "data": data, "requestId": number}
        if directory:
            request["directory"] = directory
        try:
            with self._writing:
                self._stream.sendall(encode({"type": "TaskCommand", "data": request}) + b"\f")
            while (frame := frames.get(timeout=self._timeout))[0] == "progress":
                if on_progress:
                    on_progress(frame[1]["value"])
        except queue.Empty:
            raise TimeoutError(f"the answer of {command} did not come in {self._timeout} s") from None
        finally:
            del self._waiting[number]
        kind, body = frame
        if kind != "reply":
            raise ConnectionError("the host has gone")
        if error := body.get("error"):
            raise Error(error["code"], error["message"], path=error.get("path"))
        return body.get("result")

    def _read(self) -> None:
        unread = b""
        try:
            while more := self._stream.recv(1 << 20):
                *frames, unread = (unread + more).split(b"\f")
                for frame in map(json.loads, frames):
                    self._receive(frame["type"], frame["data"])
        except OSError:
            pass
        self._receive("end", {})

    def _receive(self, kind: str, body: Any) -> None:
        if body.get("type") == "TaskEvent":
            self._on_event(Event(body["data"]["eventName"], body["data"].get("payload"), body.get("subject")))
        elif kind in ("progress", "reply", "end"):
            # A reply with no id is about the connection.
            for number, frames in list(self._waiting.items()):
                if body.get("requestId") in (number, None):
                    frames.put((kind, body))

    def close(self) -> None:
        try:
            self._stream.shutdown(socket.SHUT_RDWR)
        except OSError:
            # The host has closed it already.
            pass
        self._reader.join()
        self._stream.close()
