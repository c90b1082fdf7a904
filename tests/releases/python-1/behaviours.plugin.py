"""A plugin as it was written against the first Python SDK. Every later one must run it as it is."""

import asyncio
import os
import time
from dataclasses import dataclass
from typing import Any

from hotplate import (
    AsyncContext,
    Attempt,
    Context,
    Deny,
    Error,
    Event,
    FailedJob,
    Secret,
    command,
    cron,
    event,
    every,
    hook,
    job,
    on,
    on_gap,
    on_job_failed,
    on_start,
    settings,
)

__version__ = "0.1.0"


@dataclass
class Settings:
    greeting: str
    key: Secret | None = None
    ticks: bool = False


@dataclass
class Named:
    name: str


SETTINGS = settings(Settings)


@command
def greet(name: str) -> str:
    """Greets someone."""
    return f"{SETTINGS.greeting}, {name}!"


@command
def where(context: Context, name: str) -> str:
    return str(context.enter(name).caller.directory)


@command
def key() -> tuple[int, str] | None:
    return SETTINGS.key and (len(SETTINGS.key.expose()), f"{SETTINGS.key}")


@command
def fail(name: str) -> None:
    raise Error("not_found", "no such thing") if name == "coded" else ValueError("went wrong")


@command("Print")
def print_(name: str) -> None:
    print(name)


@command
async def relay(context: AsyncContext, name: str, value: Any) -> Any:
    return await context.call(name, value)


@command("Hurry", timeout=0.5)
@command
async def hold(context: AsyncContext, name: str) -> str:
    gate = context.caller.directory / name
    try:
        await context.progress("holding")
        while not gate.exists():
            await asyncio.sleep(0.005)
        return SETTINGS.greeting
    finally:
        if not gate.exists():
            gate.with_suffix(".cancelled").touch()


def wait_for_gate(context: Context, name: str) -> str:
    gate = context.caller.directory / name
    while not gate.exists():
        if context.is_cancelled:
            gate.with_suffix(".cancelled").touch()
            raise Error("cancelled", "it was cancelled")
        time.sleep(0.005)
    return SETTINGS.greeting


@command
def hold_plainly(context: Context, name: str) -> str:
    context.progress("holding")
    return wait_for_gate(context, name)


@command(grant="deploy", ordered=True)
def guarded() -> str:
    return "let in"


@command
def careful(context: Context) -> None:
    context.require("deploy", "being careful")


@command(internal=True)
def inner() -> str:
    return "inside"


@command
def crash() -> None:
    os._exit(7)


@command
async def spin() -> None:
    while True:
        pass


@command
def put(context: Context, name: str, value: Any) -> None:
    context.store.put(name, value)


@command
async def get(context: AsyncContext, name: str) -> Any:
    return await context.store.get(name)


@command
def move(context: Context, name: str) -> None:
    context.store.commit(put={"moved": context.store.get(name)}, delete=[name])


@command
def keys(context: Context, name: str) -> list[str]:
    return list(context.store.scan(name))


@command
def count(context: Context, name: str) -> int:
    return context.memory.update(name, lambda count: (count or 0) + 1, int)


@command
def recall(context: Context, name: str) -> Any:
    return context.memory.get(name)


def tick(context: Context) -> None:
    count(context, SETTINGS.greeting)


if SETTINGS.ticks:
    every(0.1)(tick)
    cron("0 0 29 2 *")(lambda: None)

event("announced", Named, about="Someone has spoken.")


@command
def publish(context: Context, name: str) -> None:
    context.publish("announced", Named(name), subject="news")


@on("announced")
async def hear(context: AsyncContext, event: Event) -> None:
    await context.memory.put("heard", [event.payload, event.subject])


@on_gap
def forget(context: Context) -> None:
    context.memory.delete("heard")


@job("work", progress=str)
def do_work(context: Context, name: str) -> str:
    context.progress(context.key)
    if name == "fail":
        raise Error("not_found", "no such work")
    return wait_for_gate(context, name)


@command(timeout=None)
def work(context: Context, name: str) -> Any:
    return context.job("work", name).run(name=name)


@command
async def start(context: AsyncContext, name: str) -> None:
    await context.job("work", name).start(name=name)


@command
async def follow(context: AsyncContext, name: str) -> Any:
    return await context.job("work", name).follow()


@command
def stop(context: Context, name: str) -> None:
    context.job("work", name).cancel()


@command
def is_running(context: Context, name: str) -> bool:
    return context.job("work", name).is_running()


@on_job_failed
def note_failure(context: Context, job: FailedJob) -> None:
    context.memory.put(job.key, job.error.code)


@hook
def check(context: Context, attempt: Attempt) -> Attempt | Deny | None:
    if attempt.data["text"] == "deny" or not context.may_enter(context.directory_of(attempt)):
        return Deny("not that")
    return Attempt("Greet", {"name": "hook"}) if attempt.data["text"] == "rewrite" else None


@on_start
def begin(context: Context) -> None:
    if SETTINGS.greeting == "broken":
        raise RuntimeError("no such table")
    count(context, "starts")
