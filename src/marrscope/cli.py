"""The command line: validates a command's options, then calls its function in `marrscope.api`.

Modules that import torch are imported late, so that `--help` and errors in the options appear at once. `report`
bypasses `marrscope.api`, and imports none of them.
"""

from __future__ import annotations

import re
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from marrscope.config.argument_parser import (
    CommandLine,
    ConfigTypes,
    build_parser,
    parse_command_line,
    parse_single_option,
)
from marrscope.config.grid import ConfigGrid
from marrscope.config.parsing import get_option_spec
from marrscope.errors import InputError
from marrscope.replication.config import ReplicateConfig
from marrscope.tasks.comparison.config import CompareConfig
from marrscope.tasks.examine.config import BUILT_IN_TASK_NAMES, ExamineConfig, read_task_names
from marrscope.tasks.graphics_probe.config import CalibrateConfig, ProbeConfig
from marrscope.tasks.identification.config import IdentifyConfig
from marrscope.tasks.stimulus_export.config import RenderConfig
from marrscope.tasks.view_generalization.config import ViewsConfig
from marrscope.tasks.view_planning.config import PlanConfig
from marrscope.utils.process_tuning import pause_garbage_collection, tune_process

if TYPE_CHECKING:
    from marrscope.runs.run import Run

CONFIG_TYPES: ConfigTypes = {
    "examine": ExamineConfig,
    "views": ViewsConfig,
    "probe": ProbeConfig,
    "calibrate": CalibrateConfig,
    "compare": CompareConfig,
    "plan": PlanConfig,
    "identify": IdentifyConfig,
    "replicate": ReplicateConfig,
    "render": RenderConfig,
}


def _get_config_types(arguments: Sequence[str]) -> ConfigTypes:
    """Return `CONFIG_TYPES`, with `examine` extended by the options of the plugin tasks that `arguments` name."""
    if not arguments or arguments[0] != ExamineConfig.command:
        return CONFIG_TYPES
    command_line = parse_single_option(arguments[1:], ExamineConfig.command, get_option_spec(ExamineConfig, "tasks"))
    task_names = read_task_names(command_line.options, command_line.config_file)
    if set(task_names) <= set(BUILT_IN_TASK_NAMES):
        return CONFIG_TYPES
    from marrscope.engine.registry import extend_config_type

    return {**CONFIG_TYPES, ExamineConfig.command: extend_config_type(ExamineConfig, task_names)}


def _print_lines(lines: Sequence[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a redirected stream's encoding may lack ² or −
    text = "\n".join(lines).replace("−", "-").encode(encoding, "replace").decode(encoding)
    # Names come from the user's files, so control characters are removed before they reach the terminal.
    print(re.sub(r"[\x00-\x09\x0b-\x1f]", " ", text))


def _run_report(command_line: CommandLine) -> Run:
    with pause_garbage_collection():
        from marrscope.engine.reporting import report_runs

    return report_runs(command_line.run_directories, **command_line.options)


def _run_experiment(command: str, command_line: CommandLine, config_types: ConfigTypes) -> Run:
    grid = ConfigGrid.load(config_types[command], command_line.options, command_line.config_file)
    first_config = grid.expand_conditions()[0]
    with pause_garbage_collection():
        from marrscope import api, progress
        from marrscope.training import distributed

    with ExitStack() as stack:
        if first_config.is_training:
            stack.enter_context(distributed.init_process_group(first_config.device))
        if distributed.get_rank() == 0:
            stack.enter_context(progress.showing())
        return getattr(api, command)(**command_line.options, config=command_line.config_file)


def _run_command(command: str, command_line: CommandLine, config_types: ConfigTypes) -> None:
    tune_process()
    run = _run_report(command_line) if command == "report" else _run_experiment(command, command_line, config_types)
    notes = [f"Note: {note}" for note in run.summary["notes"]]
    summary_lines = run.summary["summary_lines"]
    findings = [finding for finding in run.findings if finding not in summary_lines]
    _print_lines(["", *findings, *notes, *summary_lines, "", f"Report: {run.report}"])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command.

    Args:
        arguments: The command and its options. Default: `sys.argv[1:]`.

    Returns:
        The exit status: 0 on success, 1 after an `OSError`, 2 for invalid input, 130 after SIGINT or SIGTERM.
    """
    if arguments is None:
        arguments = sys.argv[1:]
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        config_types = _get_config_types(arguments)
        command_line = parse_command_line(arguments, config_types)
        if command_line.command is None:
            build_parser(config_types).print_help()
        else:
            _run_command(command_line.command, command_line, config_types)
    except InputError as error:
        print(f"marrscope: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"marrscope: {error}. Fix that, then run the same command to resume.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("marrscope: Interrupted. Run the same command to resume.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0
