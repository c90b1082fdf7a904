"""The threads of plain handlers: starting them, taking turns, and stopping one."""

import collections
import functools
import os
import queue
import threading
from collections.abc import Callable

from ._link import link
from ._values import Error

# Of each kind of handler, such as commands or hooks. More of them wait.
MOST_AT_ONCE = 256
# A job never waits, since it would seem to be running.
MOST_JOBS = 4096
MOST_THREADS = 10_000
IDLE_SECONDS = 30

Work = Callable[[], None]


def start_thread(work: Work) -> None:
    try:
        threading.Thread(target=work, daemon=True).start()
    except RuntimeError as error:
        raise Error("overloaded", f"the system has no thread for a plain handler: {error}") from None


class Threads:
    """Gives each piece of work a thread at once. Unlike the standard pool's, they end when they are idle."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._counting = threading.Lock()
        self._spare = 0
        self._count = 0

    def run(self, work: Work) -> None:
        with self._counting:
            if self._spare:
                self._spare -= 1
            elif self._count < MOST_THREADS:
                start_thread(self._serve)
                self._count += 1
            else:
                raise Error("overloaded", f"{MOST_THREADS} plain handlers are running; an async one needs no thread")
        self._work.put(work)

    def _serve(self) -> None:
        while True:
            try:
                self._work.get(timeout=IDLE_SECONDS)()
            except queue.Empty:
                with self._counting:
                    if self._spare > 0:
                        self._spare -= 1
                        self._count -= 1
                        return
            else:
                with self._counting:
                    self._spare += 1


class Turns:
    """Runs `MOST_AT_ONCE` pieces of work at a time, and the others in order.

    Args:
        refuse: Is told of each run, by its number, for which there is no thread.
    """

    def __init__(self, threads: Threads, refuse: Callable[[int, Error], None]) -> None:
        self._threads = threads
        self._refuse = refuse
        self._lock = threading.Lock()
        self._waiting: collections.deque[tuple[int, Work]] = collections.deque()
        self._holders: set[int] = set()

    def add(self, run: int, work: Work) -> None:
        with self._lock:
            self._waiting.append((run, work))
        self.pass_on(None)

    def pass_on(self, run: int | None) -> None:
        """Lets the next begin, whether or not `run` has ended."""
        while turn := self._next_after(run):
            run = turn[0]
            try:
                return self._threads.run(functools.partial(self._serve, turn))
            except Error as error:
                self._refuse(run, error)

    def _next_after(self, run: int | None) -> tuple[int, Work] | None:
        with self._lock:
            self._holders.discard(run)
            if not self._waiting or len(self._holders) >= MOST_AT_ONCE:
                return None
            self._holders.add(self._waiting[0][0])
            return self._waiting.popleft()

    def _serve(self, turn: tuple[int, Work] | None) -> None:
        while turn:
            run, work = turn
            work()
            turn = self._next_after(run)


class PlainJobs:
    """The jobs that have a thread. Each has a new one, so the children of that thread are the job's."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self.running: set[int] = set()

    def check_room(self) -> None:
        if len(self.running) >= MOST_JOBS:
            raise Error("overloaded", f"{MOST_JOBS} plain jobs are running; an async one needs no thread")


plain_jobs = PlainJobs()


class Stopped(BaseException):
    """Raised in a plain handler that has ignored its cancel. `except Exception` does not catch it."""


def interrupt(thread: threading.Thread) -> None:
    """Raises `Stopped` in a thread, at its next line of Python."""
    try:
        import ctypes

        raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
    except (ImportError, AttributeError):
        # The worker then finds that the handler runs on, and has the plugin reloaded.
        return
    # It must not cut a message short.
    with link.writing:
        raise_in_thread(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Stopped))


def children_of(thread: threading.Thread) -> list[int]:
    """The processes that a thread has started. Only Linux tells."""
    try:
        with open(f"/proc/{os.getpid()}/task/{thread.native_id}/children", encoding="ascii") as listing:
            return [int(process) for process in listing.read().split()]
    except OSError:
        return []
