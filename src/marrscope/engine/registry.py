"""Find tasks and their reports through entry points."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from marrscope.config.shared import RunConfig
from marrscope.errors import InputError, format_suggestions

if TYPE_CHECKING:
    from marrscope.engine.task import Task
    from marrscope.report.task_report import TaskReport

ENTRY_POINT_GROUP = "marrscope.tasks"
REPORT_ENTRY_POINT_GROUP = "marrscope.reports"


@cache
def load_task_type(name: str) -> type[Task]:
    """Import and return the task that is registered as `name`.

    Raises:
        InputError: If no installed package registers it.
    """
    registered = entry_points(group=ENTRY_POINT_GROUP)
    if name not in registered.names:
        raise InputError(
            f"No installed package provides the task {name!r}. Installed tasks: {', '.join(sorted(registered.names))}."
            + format_suggestions(name, registered.names)
        )
    return registered[name].load()


@cache
def load_report_type(name: str) -> type[TaskReport]:
    """Import and return the report of the task `name`: the class that is registered for it, or else the task."""
    registered = entry_points(group=REPORT_ENTRY_POINT_GROUP)
    return registered[name].load() if name in registered.names else load_task_type(name)


def extend_config_type(config_type: type[RunConfig], task_names: Iterable[str]) -> type[RunConfig]:
    """Return `config_type` with the options of those tasks in `task_names` that are not commands of their own."""
    option_types = [load_task_type(name).config_type for name in task_names]
    bases = [
        option_type
        for option_type in dict.fromkeys(option_types)
        if not issubclass(config_type, option_type) and "command" not in vars(option_type)
    ]
    if not bases:
        return config_type
    return type(config_type.__name__, (config_type, *bases), {"__doc__": config_type.__doc__, "__module__": __name__})
