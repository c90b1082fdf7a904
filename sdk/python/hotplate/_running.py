"""Running handlers: each plain one on a thread, and the async ones on one loop."""

import collections
import functools
import os
import sys
import threading
from typing import TYPE_CHECKING, Any

from ._abandoned import Abandoned
from ._handler import Handler
from ._link import link
from ._requests import Execution
from ._threads import Stopped, Threads, Turns, children_of, plain_jobs, start_thread
from ._values import Error

if TYPE_CHECKING:
    import asyncio


def own_traceback(error: BaseException) -> str:
    """Without the frames that led into the plugin's code."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((os.path.dirname(__file__), "<frozen")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def failure_of(error: BaseException) -> dict[str, Any]:
    if isinstance(error, Error):
        return {"code": error.code, "message": link.fit_to_show(str(error.message)), "path": error.path}
    link.log("error", own_traceback(error))
    return {"code": "failed", "message": link.fit_to_show(f"{type(error).__name__}: {error}").removesuffix(": ")}


class Runner:
    def __init__(self) -> None:
        self._runs: dict[int, Execution] = {}
        threads = Threads()
        # By the kind of handler, so that slow commands hold up no hook or event.
        self._turns = collections.defaultdict[str, Turns](lambda: Turns(threads, self._refuse))
        self._abandoned = Abandoned()
        self.loop: asyncio.AbstractEventLoop | None = None
        # A loop holds its tasks only weakly.
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, number: int, kind: str, handler: Handler, order: dict[str, Any]) -> None:
        run = self._runs[number] = Execution(number, handler.name, order.get("key"))
        work = functools.partial(self._run_plain, run, handler, order)
        if self.loop and handler.is_async:
            self.loop.call_soon_threadsafe(self._start_task, self.loop, run, handler, order)
        elif kind in ("job", "schedule"):
            try:
                if kind == "job":
                    plain_jobs.check_room()
                    plain_jobs.running.add(number)
                start_thread(work)
            except Error as error:
                self._refuse(number, error)
        else:
            run.turns = self._turns[kind]
            run.turns.add(number, work)

    def _refuse(self, number: int, error: Error) -> None:
        self._end(self._runs[number], "error", failure_of(error))

    def _run_plain(self, run: Execution, handler: Handler, order: dict[str, Any]) -> None:
        try:
            try:
                run.thread = threading.current_thread()
                _check(run)
                result = handler.begin(run, order["caller"], order["input"])
            finally:
                with run.stopping:
                    run.thread = None
            self._end(run, "ok", handler.result_for(result))
        except Stopped as stopped:
            run.thread = None
            link.log("warn", f"`{run.name}` was stopped, because it ran on after a cancel\n{own_traceback(stopped)}")
            self._end(run, "error", failure_of(_cancellation(run)))
        except BaseException as error:
            self._end(run, "error", failure_of(error))

    def _start_task(
        self, loop: "asyncio.AbstractEventLoop", run: Execution, handler: Handler, order: dict[str, Any]
    ) -> None:
        task = loop.create_task(self._run_async(run, handler, order))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)

    async def _run_async(self, run: Execution, handler: Handler, order: dict[str, Any]) -> None:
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

    def _end(self, run: Execution, word: str, value: Any) -> None:
        plain_jobs.running.discard(run.number)
        link.send(word, run.number, 0, value)
        del self._runs[run.number]

    def cancel(self, number: int) -> None:
        if run := self._runs.get(number):
            run.is_cancelled = True
            if run.on_cancel:
                run.on_cancel()
            # A job has a grace of its own, after which it is stopped.
            if run.thread and run.turns:
                run.give_up_turn()
                self._abandoned.add(run)

    def stop(self, number: int) -> None:
        """Ends a job that has ignored its cancel."""
        if run := self._runs.get(number):
            self.cancel(number)
            children = children_of(thread) if (thread := run.thread) else []
            run.interrupt()
            link.send("kill", value=children)

    def answer_ping(self) -> None:
        """The answer is late for as long as the loop is blocked."""
        if self.loop:
            self.loop.call_soon_threadsafe(link.send, "pong")
        else:
            link.send("pong")


def _cancellation(run: Execution) -> Error:
    return Error("cancelled", "the call has ended" if run.key is None else "the job was cancelled")


def _check(run: Execution) -> None:
    if run.is_cancelled:
        raise _cancellation(run)
