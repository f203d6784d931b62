"""Whole commands against release 0.1.0, in CPU time on one thread. The two versions run at the same time."""

from concurrent.futures import ThreadPoolExecutor

from benchmark_utils import time_cli_command
from cli_latency import STARTUP_COMMAND
from result_tables import Column, ResultTable

from marrscope.config.names import DEFAULT_MODEL

RELEASED_TASKS = "--tasks views readout probe"  # all that the release's `examine` runs
REPORTED_COMMAND = "examine pixels --quick --probe-steps 10"
REPEAT_COUNT = 3
COLUMNS = [
    Column("seconds", "Now", "{:.1f} s"),
    Column("released_seconds", "0.1.0", "{:.1f} s"),
    Column("speedup", "Ratio", "{:.2f}×"),
]


def _time_versions(commands, released_commands, options):
    """Return the CPU seconds of each of `commands`, and of each of `released_commands` under the release."""
    environment = {"OMP_NUM_THREADS": "1", "MARRSCOPE_CACHE": str(options.scratch_directory / "cache")}
    released_environment = environment | {"PYTHONPATH": str(options.released_directory / "src")}

    def time_commands(commands, environment):
        return [time_cli_command(command, environment=environment).cpu_seconds for command in commands]

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(time_commands, (commands, released_commands), (environment, released_environment)))


def _add_row(table, name, seconds, released_seconds):
    table.add_row(name, seconds=seconds, released_seconds=released_seconds, speedup=released_seconds / seconds)


def benchmark_released_examine(options):
    """Time `examine` with an empty user cache, then with its controls cached. A model's own work is never cached."""
    table = ResultTable("ResNet-18", COLUMNS)
    if options.released_directory:
        command = f"examine {DEFAULT_MODEL}"
        (cold, warm), (released,) = _time_versions([command, f"{command} {RELEASED_TASKS}"], [command], options)
        _add_row(table, "The released tasks, with the controls cached", warm, released)
        _add_row(table, "All six tasks and three untrained draws, from cold", cold, released)
    return table


def benchmark_released_startup(options):
    """Time a tiny study and `report`, as the best of `REPEAT_COUNT` runs."""
    table = ResultTable("Command", COLUMNS)
    if not options.released_directory:
        return table
    run, released_run = (options.scratch_directory / name for name in ("run", "released-run"))
    _time_versions(
        [f"{REPORTED_COMMAND} {RELEASED_TASKS} --out {run}"], [f"{REPORTED_COMMAND} --out {released_run}"], options
    )
    commands = {
        "A tiny study": (STARTUP_COMMAND, STARTUP_COMMAND),
        "`report`": (f"report {run}", f"report {released_run}"),
    }
    for name, (command, released_command) in commands.items():
        seconds, released_seconds = _time_versions([command] * REPEAT_COUNT, [released_command] * REPEAT_COUNT, options)
        _add_row(table, name, min(seconds), min(released_seconds))
    return table
