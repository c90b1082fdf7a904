"""Loading a plugin, and serving its worker."""

import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from typing import Any

from ._declare import registry
from ._link import link
from ._running import Runner, own_traceback
from ._settings import table
from ._threads import children_of

_HOW_TO_INSTALL = (
    "if it is yours, put it and the plugin in a folder of their own; if it is a package, "
    "list it under `dependencies` in a `# /// script` header, which uv installs, "
    "or name a virtual environment's python as `interpreter` in the plugin's table"
)
_MODULE = "hotplate_plugin"


class PluginFinder:
    """Finds the plugin's file, whose name is not that of a module."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, sys.argv[0]) if name == _MODULE else None


def serve(descriptor: int) -> None:
    messages, runner = link.open(descriptor), Runner()
    _, _, _, load = next(messages)
    threading.Thread(target=_listen, args=[messages, runner], daemon=True).start()
    table.values = load["settings"]
    link.is_private_host = load["isPrivateHost"]
    try:
        version = _import(load["entry"])
        registry.declare_postponed()
    except BaseException as error:
        refusal = _refusal(error, os.path.dirname(load["entry"]))
        link.send("error", value={**refusal, "message": link.fit_to_show(refusal["message"])})
        os._exit(1)
    registry.loaded.set()
    # It takes as long to import as all the rest.
    if any(handler.is_async for handler in registry.handlers.values()):
        import asyncio

        runner.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(runner.loop)
    declaration = {"version": version, "readsSettings": registry.reads_settings, "parts": registry.parts}
    # The two threads are this one and the listener.
    declaration["isWorking"] = threading.active_count() > 2 or bool(children_of(threading.current_thread()))
    link.send("declare", value=declaration)
    if runner.loop:
        runner.loop.run_forever()
    else:
        threading.Event().wait()


def _listen(messages: Iterator[tuple[str, int, int, Any]], runner: Runner) -> None:
    try:
        for word, number, part, value in messages:
            if word == "run":
                handler = registry.handlers[part]
                runner.start(number, handler.lane or registry.parts[part]["part"], handler, value)
            elif word == "cancel":
                runner.cancel(number)
            elif word == "stop":
                runner.stop(number)
            elif word == "retiring":
                link.is_retiring = True
            elif word == "stopping":
                link.is_stopping = True
            elif word == "ping":
                runner.answer_ping()
    except ConnectionError:
        pass
    except BaseException as error:
        print(own_traceback(error), file=sys.stderr)
    os._exit(1)


def _import(entry: str) -> str:
    """Returns the plugin's version."""
    folder, sys.argv[0] = os.path.dirname(entry), entry
    # Which of the two an import gave would depend on what this SDK had imported so far.
    for name in os.listdir(folder):
        is_module = name.endswith(".py") or os.path.exists(os.path.join(folder, name, "__init__.py"))
        if is_module and name.removesuffix(".py") in sys.stdlib_module_names:
            raise ImportError(f"`{name}` has the name of one of Python's own modules; rename it")
    sys.path.insert(0, folder)
    sys.meta_path.append(PluginFinder)
    return str(getattr(importlib.import_module(_MODULE), "__version__", ""))


def _refusal(error: BaseException, folder: str) -> dict[str, Any]:
    if error is registry.settings_error:
        return {"code": error.code, "message": error.message, "path": error.path}
    if isinstance(error, SyntaxError) and error.filename:
        return {"code": "failed", "message": f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"}
    import traceback

    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(folder)]
    place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else registry.place
    if isinstance(error, ModuleNotFoundError):
        return {"code": "failed", "message": f"{place}there is no module `{error.name}`; {_HOW_TO_INSTALL}"}
    link.log("error", own_traceback(error))
    return {"code": "failed", "message": f"{place}{type(error).__name__}: {error}"}
