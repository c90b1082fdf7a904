"""An example: fixes the issues that are labelled on GitHub, and each night those of a backlog."""

import subprocess
from dataclasses import dataclass

from hotplate import Context, Delivery, Run, Secret, cron, settings, webhook, workflow


@dataclass
class Settings:
    secret: Secret
    tests: str = "pytest"
    backlog: str = "gh issue list --label nightly --json number --jq '.[].number'"


@dataclass
class Finding:
    plan: str


SETTINGS = settings(Settings)


@workflow(rights=["shell", "auto-approve"])
def fix(run: Run, issue: int) -> str:
    """Fixes an issue, once someone agrees."""
    finding = run.agent("study", f"Why does issue {issue} happen?", returns=Finding, sandbox="read-only")
    work = run.agent("repair", finding.value.plan, worktree=True, max_cost=2)
    if not (tests := run.shell("test", SETTINGS.tests, directory=work.directory)).ok:
        run.agent("again", f"The tests fail:\n{tests.output}", task=work)
        run.shell("retest", SETTINGS.tests, directory=work.directory, check=True)
    diff = run.call("diff", "DiffWorktree", {"name": work.worktree})
    run.approve("merge", "Apply this fix?", detail=f"{finding.value.plan}\n\n{diff['patch']}")
    run.call("apply", "ApplyWorktree", {"name": work.worktree, "tree": diff["tree"]})
    run.step("announce", print, f"Fixed {issue}")
    return finding.value.plan


@webhook("github", secret=SETTINGS.secret)
def labelled(context: Context, delivery: Delivery) -> None:
    event = delivery.json()
    if event.get("action") == "labeled" and event["label"]["name"] == "fix" and "issue" in event:
        context.call("Fix", {"issue": event["issue"]["number"]})


@cron("0 3 * * *", tz="Europe/Berlin", catch_up=True, shared=True)
def nightly(context: Context) -> None:
    for number in subprocess.check_output(SETTINGS.backlog, shell=True, cwd=context.caller.directory).split():
        context.call("Fix", {"issue": int(number)})
