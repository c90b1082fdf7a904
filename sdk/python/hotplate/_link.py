"""The socket to the worker. host/scripts/src/lines.rs describes what passes over it."""

import itertools
import json
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ._encoding import encode, printable
from ._values import Error

# A shorter one would match ordinary text.
SHORTEST_SECRET = 8


class Answer:
    """What the worker will say to a request."""

    def __init__(self, on_arrival: Callable[[], object] | None) -> None:
        self._on_arrival = on_arrival
        self._arrived = threading.Lock()
        self._arrived.acquire()
        self._value: Any = None
        self._is_ok = False

    def arrive(self, is_ok: bool, value: Any) -> None:
        self._is_ok, self._value = is_ok, value
        self._arrived.release()
        if self._on_arrival:
            self._on_arrival()

    def arrives_within(self, seconds: float) -> bool:
        if has_arrived := self._arrived.acquire(timeout=seconds):
            self._arrived.release()
        return has_arrived

    def wait(self) -> Any:
        with self._arrived:
            if self._is_ok:
                return self._value
        raise Error(self._value["code"], self._value["message"], path=self._value.get("path"))


class Link:
    def __init__(self) -> None:
        self._descriptor: int | None = None
        self.is_private_host = False
        self.is_retiring = False
        self.is_stopping = False
        # Those of its settings, which are kept out of stored steps.
        self.secrets: list[str] = []
        self.writing = threading.Lock()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Answer] = {}

    @property
    def is_open(self) -> bool:
        return self._descriptor is not None

    def open(self, descriptor: int) -> Iterator[tuple[str, int, int, Any]]:
        """Gives the messages that are not answers, until the worker has gone."""
        os.set_inheritable(descriptor, False)
        self._descriptor = descriptor
        os.register_at_fork(after_in_child=self._close)
        return self._read(descriptor)

    def _close(self) -> None:
        """The worker learns of a crash from the socket's end, which a forked child would hold off."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _read(self, descriptor: int) -> Iterator[tuple[str, int, int, Any]]:
        with open(descriptor, "rb", closefd=False) as lines:
            for line in lines:
                word, number, other, value = json.loads(line)
                if word in ("ok", "error"):
                    self._waiting.pop(number).arrive(word == "ok", value)
                else:
                    yield word, number, other, value

    def send(self, word: str, number: int = 0, other: int = 0, value: Any = None) -> None:
        if self._descriptor is None:
            raise RuntimeError("only a host can run a plugin; see `hotplate dev`, or hotplate.testing")
        rest = memoryview(b'["%b",%d,%d,%b]\n' % (word.encode(), number, other, encode(value)))
        with self.writing:
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]

    def ask(self, run: int, request: dict[str, Any], on_arrival: Callable[[], object] | None = None) -> Answer:
        number = next(self._numbers)
        answer = self._waiting[number] = Answer(on_arrival)
        try:
            self.send("ask", number, run, request)
        except Exception:
            del self._waiting[number]
            raise
        return answer

    def fit_to_show(self, message: str) -> str:
        for secret in self.secrets:
            message = message.replace(secret, "[redacted]") if len(secret) >= SHORTEST_SECRET else message
        return printable(message)

    def log(self, level: str, message: str) -> None:
        self.send("log", value={"level": level, "message": self.fit_to_show(message)})


link = Link()
