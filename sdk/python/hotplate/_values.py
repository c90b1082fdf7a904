"""What handlers are given, and what they raise."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    from datetime import timedelta

ErrorCode = Literal[
    "bad_frame",
    "cancelled",
    "conflict",
    "failed",
    "forbidden",
    "invalid_data",
    "not_found",
    "overloaded",
    "plugin_crashed",
    "timeout",
    "too_large",
    "unauthenticated",
    "unavailable",
    "unknown_command",
]

Effect = Literal["read", "write", "destructive"]
"""What a command does: it changes nothing, it adds or changes something, or it deletes or overwrites for good."""


def check_effect(effect: object) -> None:
    if effect not in (None, *get_args(Effect)):
        raise ValueError(f"{effect!r} is not an effect; they are {', '.join(get_args(Effect))}")


def seconds_in(span: "float | timedelta") -> float:
    if isinstance(span, (int, float)):
        return span
    if not hasattr(span, "total_seconds"):
        raise TypeError(f"a time is a number of seconds or a timedelta, and not {span!r}")
    return span.total_seconds()


def milliseconds(span: "float | timedelta") -> int:
    seconds = seconds_in(span)
    if not seconds > 0:
        raise ValueError(f"a time must be more than 0 seconds, and not {span}")
    return max(1, round(seconds * 1000))


class Error(Exception):
    """A failure as the caller will see it, as in `Error("not_found", "no such branch")`.

    Any other exception has the code `failed`, and its traceback is logged.
    """

    def __init__(self, code: ErrorCode, message: str, *, path: str | None = None) -> None:
        if code not in get_args(ErrorCode):
            raise ValueError(f"{code!r} is not an error code; they are {', '.join(get_args(ErrorCode))}")
        super().__init__(message)
        self.code = code
        self.message = message
        self.path = path

    @staticmethod
    def invalid(path: str, problem: str) -> "Error":
        """An `invalid_data` error about the field or setting at `path`."""
        return Error("invalid_data", f"{path}: {problem}" if path else problem, path=path or None)


class Secret:
    """A setting that may be written as a reference, and that cannot be printed or returned by accident."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def expose(self) -> str:
        """The secret itself."""
        return self._text

    def __repr__(self) -> str:
        return "[redacted]"


@dataclass(frozen=True)
class Caller:
    """On whose behalf, and where, a handler runs."""

    directory: Path
    """Absolute, with symlinks resolved. A plugin's own working directory is not this."""
    client: str | None
    """The id of the connection, if there is one."""
    token: str | None
    """The name of the token, if the caller came over the network with one."""
    task: str | None = None
    """The id of the task whose agent is calling, through its tools."""
    idempotency_key: str | None = None
    """Set if this call may be a repeat, as one from a workflow's step may. It is then the same each time."""


@dataclass(frozen=True)
class Event:
    """What an `on` handler, or a client that has subscribed, is given."""

    name: str
    payload: Any
    subject: str | None


@dataclass(frozen=True)
class Attempt:
    """A call, before it runs. A hook that returns another has that run instead."""

    command: str
    data: Any


@dataclass(frozen=True)
class Deny:
    """What a hook returns in order to refuse a call."""

    reason: str


@dataclass(frozen=True)
class FailedJob:
    """What an `on_job_failed` handler is given."""

    kind: str
    key: str
    error: Error
