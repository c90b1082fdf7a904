"""Watching the plain handlers whose calls have ended, since nothing else would ever stop them."""

import contextlib
import threading
import time

from ._link import link
from ._requests import Execution
from ._threads import MOST_AT_ONCE, start_thread
from ._values import Error

# Between looks. They spin if together they have had a processor for more than the second figure.
WATCH_SECONDS, BUSY_SECONDS = 0.2, 0.01
# How long one may spin, or many may linger.
GRACE_SECONDS = 5


def _processor_time(run: Execution) -> float:
    with run.stopping:
        if run.thread and run.thread.ident and hasattr(time, "pthread_getcpuclockid"):
            return time.clock_gettime(time.pthread_getcpuclockid(run.thread.ident))
    return 0


class Abandoned:
    """One that waits may finish. One that spins is interrupted. If that fails, or they pile up, the worker is told."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # With how long each has been spinning.
        self._runs: dict[Execution, float] = {}
        self._is_watching = False

    def add(self, run: Execution) -> None:
        with self._lock:
            self._runs[run] = 0
            if not self._is_watching:
                # Without a thread to spare, the next cancel tries again.
                with contextlib.suppress(Error):
                    start_thread(self._watch)
                    self._is_watching = True

    def _unfinished(self) -> list[Execution]:
        with self._lock:
            self._runs = {run: spun for run, spun in self._runs.items() if run.thread}
            self._is_watching = bool(self._runs)
            return list(self._runs)

    def _watch(self) -> None:
        crowded_for = 0.0
        while before := {run: _processor_time(run) for run in self._unfinished()}:
            time.sleep(WATCH_SECONDS)
            used = {run: _processor_time(run) - earlier for run, earlier in before.items() if run.thread}
            total = sum(used.values())
            for run, seconds in used.items():
                self._note(run, is_spinning=total > BUSY_SECONDS and seconds >= total / len(used) / 4)
            crowded_for = crowded_for + WATCH_SECONDS if len(used) >= MOST_AT_ONCE else 0
            if crowded_for >= GRACE_SECONDS:
                crowded_for = 0
                link.send("stuck", value=f"{len(used)} plain handlers run on after their calls have ended")

    def _note(self, run: Execution, *, is_spinning: bool) -> None:
        # Not from zero again: on a busy machine, even one that spins may get no turn between two looks.
        spun = max(0, self._runs[run] + (WATCH_SECONDS if is_spinning else -WATCH_SECONDS))
        self._runs[run] = 0 if spun >= GRACE_SECONDS else spun
        if spun >= GRACE_SECONDS and not run.interrupt():
            link.send("stuck", value=f"`{run.name}` spins on after its call has ended")
