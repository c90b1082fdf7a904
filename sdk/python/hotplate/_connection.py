"""A connection to a host, for its client and for tests."""

import contextlib
import itertools
import json
import queue
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any, get_args

from ._encoding import encode
from ._values import Error, ErrorCode, Event


def command_frame(command: str, data: Any, number: int | None, directory: str | None = None) -> bytes:
    request = {"commandName": command, "data": data, "requestId": number, "directory": directory or None}
    return encode({"type": "TaskCommand", "data": request}) + b"\f"


def frames_of(stream: socket.socket) -> Iterator[tuple[str, Any]]:
    """Gives each frame's type and body, until the connection ends."""
    pieces: list[bytes] = []
    with contextlib.suppress(OSError):
        while more := stream.recv(1 << 20):
            *ends, rest = more.split(b"\f")
            for end in ends:
                frame, pieces = json.loads(b"".join([*pieces, end])), []
                yield frame["type"], frame["data"]
            pieces.append(rest)


def event_in(body: Any) -> Event | None:
    if body.get("type") != "TaskEvent":
        return None
    return Event(body["data"]["eventName"], body["data"].get("payload"), body.get("subject"))


def result_of(reply: Any) -> Any:
    if error := reply.get("error"):
        code: ErrorCode = error["code"] if error["code"] in get_args(ErrorCode) else "failed"
        raise Error(code, error["message"], path=error.get("path"))
    return reply.get("result")


class Connection:
    """Any thread may call through it. `on_event` runs on the one that reads."""

    def __init__(self, stream: socket.socket, timeout: float | None, on_event: Callable[[Event], object]) -> None:
        self._stream = stream
        self._timeout = timeout
        self._on_event = on_event
        self._writing = threading.Lock()
        self._ids = itertools.count(1)
        self._waiting: dict[int, queue.SimpleQueue[tuple[str, Any]]] = {}
        self._has_ended = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def call(
        self, command: str, data: Any, directory: str | None = None, on_progress: Callable[[Any], object] | None = None
    ) -> Any:
        request = command_frame(command, data, number := next(self._ids), directory)
        frames = self._waiting[number] = queue.SimpleQueue()
        if self._has_ended:
            frames.put(("end", {}))
        try:
            self._send(request)
            while (frame := frames.get(timeout=self._timeout))[0] == "progress":
                if on_progress:
                    on_progress(frame[1]["value"])
        except BaseException as error:
            # With an id, so that its failure is not taken for the host's last words.
            self._send(command_frame("CancelRequest", {"requestId": number}, next(self._ids)))
            if isinstance(error, queue.Empty):
                raise TimeoutError(f"the answer of {command} did not come in {self._timeout} s") from None
            raise
        finally:
            del self._waiting[number]
        if frame[0] != "reply":
            raise ConnectionError("the host has gone")
        return result_of(frame[1])

    def _send(self, frame: bytes) -> None:
        # The reader finds the same end, after whatever the host has said about it.
        with self._writing, contextlib.suppress(OSError):
            self._stream.sendall(frame)

    def _read(self) -> None:
        for kind, body in frames_of(self._stream):
            self._receive(kind, body)
        self._has_ended = True
        self._receive("end", {})

    def _receive(self, kind: str, body: Any) -> None:
        if event := event_in(body):
            self._on_event(event)
        elif kind in ("progress", "reply", "end"):
            # A reply with no id is about the connection.
            for number, frames in list(self._waiting.items()):
                if body.get("requestId") in (number, None):
                    frames.put((kind, body))

    def close(self) -> None:
        # The host may have closed it already.
        with contextlib.suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._stream.close()
