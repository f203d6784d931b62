"""The command of `make demo` on an idle machine, and while another program keeps one core busy."""

import subprocess
import sys
from contextlib import contextmanager

from benchmark_utils import time_cli_command
from result_tables import Column, ResultTable

DEMO_COMMAND = "examine timm/resnet18.a1_in1k facebook/dinov2-small --tasks surface correspondence --untrained-draws 0"


@contextmanager
def _occupy_core():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def benchmark_contention(_options):
    """Time the command with its default threads, and without the user cache."""
    table = ResultTable("`make demo`", [Column("seconds", "Time", "{:.0f} s"), Column("slowdown", "Ratio", "{:.2f}×")])
    environment = {"MARRSCOPE_CACHE": "off"}
    idle_seconds = time_cli_command(DEMO_COMMAND, environment=environment).seconds
    table.add_row("Idle", seconds=idle_seconds)
    with _occupy_core():
        seconds = time_cli_command(DEMO_COMMAND, environment=environment).seconds
    table.add_row("One core busy", seconds=seconds, slowdown=seconds / idle_seconds)
    return table
