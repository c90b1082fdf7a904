"""The plugin's table of the configuration."""

from typing import Any

from ._link import link


class Table:
    """`multiprocessing` imports the plugin again in each process that it starts, so those are sent a copy."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.is_inherited = False
        # By the paths of their settings.
        self._secrets: dict[str, str] = {}

    def secret(self, reference: Any, path: str) -> str:
        if not self.is_inherited:
            self._secrets[path] = link.ask(0, {"op": "secret", "path": path, "value": reference}).wait()
            link.secrets.append(self._secrets[path])
        return self._secrets[path]

    def pass_on(self) -> None:
        import multiprocessing

        # Like the key that is kept there, it reaches each child through a pipe, and in no argument or variable.
        vars(multiprocessing.current_process())["_config"]["hotplate"] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (self.values, self._secrets)


table = Table()


def _inherit(values: dict[str, Any], secrets: dict[str, str]) -> Table:
    table.values, table._secrets, table.is_inherited = values, secrets, True
    return table
