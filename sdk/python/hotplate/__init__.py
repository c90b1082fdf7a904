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
from ._media import Media
from ._steps import AgentResult, Approved, Rejected, Run, ShellResult, StepFailed
from ._values import Attempt, Caller, Deny, Effect, Error, ErrorCode, Event, FailedJob, Secret
from ._workflows import Delivery, webhook, workflow

__all__ = [
    "AgentResult",
    "Approved",
    "AsyncContext",
    "AsyncJob",
    "AsyncStore",
    "Attempt",
    "Caller",
    "Context",
    "Delivery",
    "Deny",
    "Effect",
    "Error",
    "ErrorCode",
    "Event",
    "FailedJob",
    "Job",
    "Media",
    "Rejected",
    "Run",
    "Secret",
    "ShellResult",
    "StepFailed",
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
    "webhook",
    "workflow",
]
