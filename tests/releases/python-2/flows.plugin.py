"""Workflows, a webhook and a schedule. tests/fixtures/flows is the same in Rust. `edition` stands for an edit."""

import time
import uuid
from dataclasses import dataclass

from hotplate import (
    Context,
    Delivery,
    Error,
    Rejected,
    Run,
    Secret,
    StepFailed,
    command,
    cron,
    settings,
    webhook,
    workflow,
)


@dataclass
class Settings:
    key: Secret
    edition: int = 1


@dataclass
class Finding:
    plan: str


SETTINGS = settings(Settings)


def mark(context: Context, name: str) -> int:
    with (context.caller.directory / "marks").open("a") as marks:
        marks.write(f"{name}\n")
    return (context.caller.directory / "marks").read_text().splitlines().count(name)


def hold(context: Context, name: str) -> int:
    count = mark(context, name)
    while not (context.caller.directory / name).exists():
        time.sleep(0.01)
    return count


@workflow
def count(run: Run, once: bool = False) -> list[int]:
    counts = [run.step("add", mark, run.context, "add") for _ in range(3)]
    counts.append(run.step("held", hold, run.context, "gate", once=once))
    return [*counts, run.step("last", mark, run.context, f"edition {SETTINGS.edition}")]


@workflow
def review(run: Run, forgiving: bool = False) -> str:
    if SETTINGS.edition > 1:
        run.step("added", mark, run.context, "added")
    run.step("draft", mark, run.context, "draft")
    try:
        answer = run.approve("merge", "Merge?", detail="more" if SETTINGS.edition > 2 else "some", grant="merge")
    except Exception as error:
        if forgiving and isinstance(error, Rejected):
            return "dropped"
        mark(run.context, "caught")
        raise
    run.step("merged", mark, run.context, "merged")
    return answer.by


@workflow
def flaky(run: Run, failures: int) -> int:
    def attempt() -> int:
        if (tries := mark(run.context, "try")) <= failures:
            raise Error("conflict", f"try {tries}")
        return tries

    run.step("before", mark, run.context, "before")
    return run.step("try", attempt, retries=2, backoff=0.02)


@workflow
def slow(run: Run) -> str:
    try:
        run.step("held", hold, run.context, "never", timeout=0.1)
    except StepFailed as error:
        return error.code
    return "ended"


@workflow
def nap(run: Run, ms: int) -> int:
    run.sleep("nap", ms / 1000)
    return run.step("woke", mark, run.context, "woke")


@workflow
def together(run: Run) -> list[object]:
    def asked() -> object:
        run.approve("ask", "Go on?")
        return run.step("asked", mark, run.context, "asked")

    return run.parallel(
        lambda: run.step("left", hold, run.context, "left"),
        lambda: run.shell("right", "touch left; echo right").output,
        asked,
    )


@workflow
def work(run: Run, study: str, again: str) -> list[str]:
    finding = run.agent("study", study, returns=Finding)
    return [finding.value.plan, run.agent("again", again, task=finding).text]


@workflow
def spawner(run: Run) -> None:
    run.step("start", lambda: [run.context.call("Nap", {"ms": 0}), hold(run.context, "gate")])


@workflow
def execute(run: Run, line: str, fleet: bool = False) -> list[object]:
    end = run.shell("line", line, fleet=fleet)
    return [end.ok, end.output]


@workflow(rights=["shell"])
def deploy(run: Run) -> str:
    run.approve("ship", "Ship?")
    return run.shell("line", "echo deployed", check=True).output


@workflow
def leak(run: Run) -> None:
    run.step("result", lambda: {"header": f"Bearer {SETTINGS.key.expose()}"})
    run.approve("ask", "Use it?", detail=SETTINGS.key.expose())
    run.shell("line", f"echo {SETTINGS.key.expose()}")


@workflow
def typed(run: Run) -> object:
    value = run.step("value", lambda: 1, returns=str if SETTINGS.edition == 2 else int)
    run.approve("ask", "Go on?")
    return value


@workflow
def parent(run: Run) -> object:
    child = run.call("start", "Nap", {"ms": 0})
    return run.call("wait", "WaitWorkflowRun", child)["result"]


@workflow
def chain(run: Run, name: str) -> list[str]:
    def link(place: int) -> str:
        mark(run.context, f"{name} {place} {(unique := str(uuid.uuid4()))}")
        time.sleep(0.01)
        return unique

    links = [run.step("link", link, 0)]
    run.agent("agent", f'{name}\nscript: [["say", "done"]]')
    links.append(run.step("link", link, 1))
    run.sleep("nap", 0.05)
    return [*links, run.step("link", link, 2), run.step("link", link, 3)]


@command
def whose(context: Context) -> str | None:
    return context.caller.task


@webhook("push", secret=SETTINGS.key)
def push(context: Context, delivery: Delivery) -> list[str]:
    context.call("Nap", {"ms": 0})
    hold(context, "gate")
    return [delivery.id, delivery.headers["x-github-event"], delivery.body.decode()]


@cron("30 2 29 2 *", tz="Asia/Tokyo", catch_up=True, shared=True)
def leap(context: Context) -> None:
    if mark(context, "leap") > 1:
        raise Error("conflict", "once is enough")
