'''Write hot-reloadable commands for Hotplate. Saved as `greet.plugin.py`, this is a whole plugin:

    from hotplate import command

    @command
    def greet(name: str) -> str:
        """Greets someone by name."""
        return f"Hello, {name}!"

A plain handler runs on a thread of its own, and may take a `Context`. An async one may take an `AsyncContext`.
'''

from ._async_context import AsyncContext, AsyncJob, AsyncStore
from ._context import Context, Job, Store
from ._declare import command, cron, event, every, hook, job, on, on_demand, on_gap, on_job_failed, on_start, settings
from ._values import Attempt, Caller, Deny, Error, ErrorCode, Event, FailedJob, Secret

__all__ = [
    "AsyncContext",
    "AsyncJob",
    "AsyncStore",
    "Attempt",
    "Caller",
    "Context",
    "Deny",
    "Error",
    "ErrorCode",
    "Event",
    "FailedJob",
    "Job",
    "Secret",
    "Store",
    "command",
    "cron",
    "event",
    "every",
    "hook",
    "job",
    "on",
    "on_demand",
    "on_gap",
    "on_job_failed",
    "on_start",
    "settings",
]
