"""Running handlers: each plain one on a thread, and the async ones on one loop."""

import functools
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._handler import Handler
from ._link import link
from ._requests import Run
from ._values import Error

if TYPE_CHECKING:
    import asyncio

MOST_THREADS = 256
IDLE_SECONDS = 30
# How long a cancelled handler is watched for. It spins if it has had a processor for more than the second figure.
WATCH_SECONDS, BUSY_SECONDS = 0.2, 0.01


def own_traceback(error: BaseException) -> str:
    """Without the frames that led into the plugin's code."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((os.path.dirname(__file__), "<frozen")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def failure_of(error: BaseException) -> dict[str, Any]:
    if isinstance(error, Error):
        return {"code": error.code, "message": str(error.message), "path": error.path}
    link.log("error", own_traceback(error))
    return {"code": "failed", "message": f"{type(error).__name__}: {error}".removesuffix(": ")}


class Threads:
    """A thread for each plain handler, up to a limit. Unlike the standard pool's, they end when they are idle."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._counting = threading.Lock()
        # Negative while work is waiting for a thread.
        self._spare = 0
        self._count = 0

    def run(self, work: Callable[[], None]) -> None:
        with self._counting:
            self._spare -= 1
            if self._spare < 0 and self._count < MOST_THREADS:
                self._spare += 1
                self._count += 1
                threading.Thread(target=self._serve, daemon=True).start()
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


class Runner:
    def __init__(self) -> None:
        self._runs: dict[int, Run] = {}
        self._threads = Threads()
        self.loop: asyncio.AbstractEventLoop | None = None
        # A loop holds its tasks only weakly.
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, number: int, handler: Handler, order: dict[str, Any]) -> None:
        run = self._runs[number] = Run(number, order.get("key"))
        if self.loop and handler.is_async:
            self.loop.call_soon_threadsafe(self._start_task, self.loop, run, handler, order)
        else:
            self._threads.run(functools.partial(self._run_plain, run, handler, order))

    def _run_plain(self, run: Run, handler: Handler, order: dict[str, Any]) -> None:
        run.thread = threading.current_thread()
        try:
            _check(run)
            self._end(run, "ok", handler.result_for(handler.begin(run, order["caller"], order["input"])))
        except BaseException as error:
            self._end(run, "error", failure_of(error))

    def _start_task(self, loop: "asyncio.AbstractEventLoop", run: Run, handler: Handler, order: dict[str, Any]) -> None:
        task = loop.create_task(self._run_async(run, handler, order))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)

    async def _run_async(self, run: Run, handler: Handler, order: dict[str, Any]) -> None:
        asyncio = sys.modules["asyncio"]
        task = asyncio.current_task()
        run.on_cancel = functools.partial(task.get_loop().call_soon_threadsafe, task.cancel)
        try:
            _check(run)
            # A plain decorator may answer in the handler's place.
            begun = handler.begin(run, order["caller"], order["input"])
            self._end(run, "ok", handler.result_for(await begun if hasattr(begun, "__await__") else begun))
        except BaseException as error:
            was_stopped = run.is_cancelled and isinstance(error, asyncio.CancelledError)
            self._end(run, "error", failure_of(_cancellation(run) if was_stopped else error))

    def _end(self, run: Run, word: str, value: Any) -> None:
        link.send(word, run.number, 0, value)
        del self._runs[run.number]

    def cancel(self, number: int) -> None:
        if run := self._runs.get(number):
            run.is_cancelled = True
            if run.on_cancel:
                run.on_cancel()

    def answer_ping(self) -> None:
        """The answer is late for as long as the loop is blocked, or a plain handler spins on after its cancel."""
        # A job has a grace of its own, after which it is ended.
        abandoned = [run for run in list(self._runs.values()) if run.is_cancelled and run.thread and run.key is None]
        if abandoned and hasattr(time, "pthread_getcpuclockid"):
            threading.Thread(target=self._pong_once_calm, args=[abandoned], daemon=True).start()
        else:
            self._pong()

    def _pong(self) -> None:
        if self.loop:
            self.loop.call_soon_threadsafe(link.send, "pong")
        else:
            link.send("pong")

    def _pong_once_calm(self, runs: list[Run]) -> None:
        def processor_time() -> float:
            threads = [run.thread.ident for run in runs if run.number in self._runs and run.thread]
            return sum(time.clock_gettime(time.pthread_getcpuclockid(thread)) for thread in threads if thread)

        while True:
            runs = [run for run in runs if run.number in self._runs]
            before = processor_time()
            time.sleep(WATCH_SECONDS)
            if abs(processor_time() - before) < BUSY_SECONDS:
                return self._pong()


def _cancellation(run: Run) -> Error:
    return Error("cancelled", "the call has ended" if run.key is None else "the job was cancelled")


def _check(run: Run) -> None:
    if run.is_cancelled:
        raise _cancellation(run)
