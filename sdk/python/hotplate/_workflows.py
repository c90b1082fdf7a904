"""Declaring workflows and webhooks."""

import base64
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from ._context import Context
from ._declare import command_name, registry
from ._handler import Handler
from ._link import link
from ._steps import Run, finished, make_pass
from ._values import Effect, Error, Secret, check_effect

F = TypeVar("F", bound=Callable[..., Any])

_RUN_REF = {"type": "object", "properties": {"runId": {"type": "string"}}, "required": ["runId"]}


@dataclass(frozen=True)
class Delivery:
    """What was posted to a webhook, with a right signature."""

    id: str
    """Its sender's id for it, or nothing."""
    headers: dict[str, str]
    """By their names in lower case."""
    body: bytes

    def json(self) -> Any:
        """Reads the body as JSON."""
        return json.loads(self.body)


def _add_passes(name: str, rights: list[str] | None, workflow: Callable[[Run, Any], Any]) -> None:
    def take_pass(context: Context, data: Any) -> Any:
        return make_pass(context, data, rights, lambda run: workflow(run, data["input"]))

    # In a lane of their own, so that long steps hold up no command.
    handler = Handler.of_data(name, take_pass, lane="pass")
    registry.add("command", handler, name=f"workflow.{name}", input={}, output={}, internal=True, timeoutMs=0)


@overload
def workflow(name: F, /) -> F: ...
@overload
def workflow(
    name: str | None = None,
    /,
    *,
    effect: Effect | None = None,
    grant: str | None = None,
    rights: Iterable[str] | None = None,
) -> Callable[[F], F]: ...
def workflow(
    name: Any = None, /, *, effect: Effect | None = None, grant: str | None = None, rights: Iterable[str] | None = None
) -> Any:
    """Makes a function a workflow, with a command that stores a run of it and answers `{runId}`.

    Its first parameter is the `Run`, and the others are the fields of the data. It runs again from its top whenever its
    run can go on, so everything that has an effect, or whose value can change, belongs in a step.

    Args:
        name: Instead of the function's.
        effect: What a run does, as for `command`.
        grant: What a caller from the network needs in order to start, cancel or retry a run.
        rights: The grants that its runs have, in place of their starters'.
    """
    if callable(name):
        return workflow()(name)
    if isinstance(rights, str):
        raise TypeError(f'`rights` is a list of grants, as in ["{rights}"]')
    check_effect(effect)
    grants = None if rights is None else list(rights)

    def add(handler: Handler) -> None:
        run_name, hint = handler.run_name, handler.hints.get(handler.run_name or "")
        if not run_name or (hint is not Run and (hint or run_name != "run")):
            raise TypeError(f"`{handler.name}`: the first parameter of a workflow is `run: Run`")
        if handler.is_async:
            raise TypeError(f"`{handler.name}`: a workflow is not async; its steps may be, and see `run.parallel`")
        command, schema = name or command_name(handler), handler.take_data()

        def start(context: Context, data: Any) -> Any:
            handler.arguments(context._run, context._caller, data)
            run = {"workflow": command, "input": data, "rights": grants, "grant": grant}
            try:
                return context.call("workflows.start", run)
            except Error as error:
                if error.code != "unknown_command":
                    raise
            raise Error("unavailable", "a workflow needs the `workflows` plugin, which this host lacks")

        def resume(run: Run, data: Any) -> Any:
            try:
                arguments = handler.arguments(run.context._run, run.context._caller, data)
            except Error as error:
                raise Error("failed", f"the run's input no longer fits the workflow: {error}") from None
            return handler.function(**{run_name: run}, **arguments)

        about = {"description": handler.about, "input": schema, "output": _RUN_REF}
        registry.add("command", Handler.of_data(command, start), name=command, effect=effect, grant=grant, **about)
        _add_passes(command, grants, resume)

    return lambda function: registry.declare(function, add, takes_run=True)


def webhook(name: str, /, *, secret: Secret | str) -> Callable[[F], F]:
    """Serves `POST /webhooks/<name>`. A delivery that is signed with `secret` is stored, then given to the function.

    The function takes a `Delivery`, and runs with the host's rights. If it is interrupted it runs again, but a workflow
    that it starts through its context is started only once.
    """
    if not isinstance(name, str) or not isinstance(secret, (Secret, str)):
        raise TypeError('write it as in @webhook("github", secret=SETTINGS.secret)')
    text = secret.expose() if isinstance(secret, Secret) else secret
    link.secrets.append(text)

    def add(handler: Handler) -> None:
        handler.take(lambda it: Delivery(it["id"], it["headers"], base64.b64decode(it["body"])))

        def handle(run: Run, delivery: Any) -> Any:
            context = run.context
            return run._take(
                "handle", {"kind": "step"}, lambda: finished(handler.begin(context._run, context._caller, delivery))
            )[1]

        registry.add("webhook", None, name=name, secret=text)
        _add_passes(f"webhook.{name}", None, handle)

    return lambda function: registry.declare(function, add)
