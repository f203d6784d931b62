"""Options, timers and synthetic input files for the benchmarks. Linux only."""

import io
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

MAX_DATA_BYTES = 8 << 30
MAX_CPU_SECONDS = 3600
INPUT_ERROR_EXIT_CODE = 2
DISTINCT_PHOTO_COUNT = 50
PHOTOS_PER_IDENTITY = 20


@dataclass(frozen=True)
class BenchmarkOptions:
    """The argument of every benchmark function.

    Attributes:
        scratch_directory: An empty directory, deleted after the benchmark.
        device: Where networks and the renderer run.
        mesh_directory: Mesh files to add to the workloads, or None.
        texture_directory: GLB files with one texture each, or None.
        released_directory: A checkout of release 0.1.0, or None.
        reference_renderers: Names of the renderers to compare with.
        is_smoke_test: Use tiny inputs. The code is exercised, but the timings mean nothing.
    """

    scratch_directory: Path
    device: str
    mesh_directory: Path | None
    texture_directory: Path | None
    released_directory: Path | None
    reference_renderers: tuple[str, ...]
    is_smoke_test: bool

    def select_size(self, full, *, smoke):
        """Return `smoke` in a smoke test, and otherwise `full`."""
        return smoke if self.is_smoke_test else full


@dataclass(frozen=True)
class TimedCall:
    seconds: float
    value: Any


@dataclass(frozen=True)
class TimedCommand:
    seconds: float
    cpu_seconds: float
    peak_gigabytes: float
    was_rejected: bool


@contextmanager
def use_thread_count(thread_count):
    """Limit torch and the renderer to `thread_count` threads, as a context manager or a decorator."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def time_call(function, *arguments, **keywords):
    """Return the duration and the value of one call of `function` with `arguments` and `keywords`."""
    start = time.perf_counter()
    value = function(*arguments, **keywords)
    return TimedCall(time.perf_counter() - start, value)


def _measure_mean_seconds(function, min_seconds):
    start = time.perf_counter()
    call_count = 0
    while call_count == 0 or time.perf_counter() - start < min_seconds:
        function()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        call_count += 1
    return (time.perf_counter() - start) / call_count


def measure_best_seconds(functions, options, round_count=3, min_seconds=0.15):
    """Return each function's shortest mean duration over several rounds, by key.

    The functions are interleaved, so that a change in the machine's load affects them all equally.

    Args:
        functions: A dictionary of functions that take no arguments.
        options: In a smoke test, each function is called once.
        round_count: The number of rounds.
        min_seconds: In each round, a function is repeated for at least this long.
    """
    best_seconds = dict.fromkeys(functions, math.inf)
    for _ in range(options.select_size(round_count, smoke=1)):
        for key, function in functions.items():
            seconds = _measure_mean_seconds(function, options.select_size(min_seconds, smoke=0))
            best_seconds[key] = min(best_seconds[key], seconds)
    return best_seconds


def _set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_BYTES, MAX_DATA_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


def time_cli_command(command, *, allow_rejection=False, environment=None):
    """Run marrscope in a temporary working directory, limited to MAX_DATA_BYTES and MAX_CPU_SECONDS.

    Args:
        command: The arguments after `marrscope`, separated by spaces.
        allow_rejection: Accept the exit code for invalid input as a result.
        environment: Additional environment variables.

    Raises:
        RuntimeError: If the command fails.
    """
    with tempfile.TemporaryDirectory() as working_directory:
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "marrscope", *command.split()],
            cwd=working_directory,
            env=os.environ | {"PYTHONWARNINGS": "error:GPU fallback"} | (environment or {}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=_set_resource_limits,
        ) as process:
            error_output = process.stderr.read()
            _, wait_status, usage = os.wait4(process.pid, 0)  # unlike Popen.wait, this reports the peak memory
            process.returncode = os.waitstatus_to_exitcode(wait_status)
        seconds = time.perf_counter() - start
    was_rejected = allow_rejection and process.returncode == INPUT_ERROR_EXIT_CODE
    if process.returncode != 0 and not was_rejected:
        raise RuntimeError(f"`marrscope {command}` exited with code {process.returncode}:\n{error_output}")
    return TimedCommand(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, was_rejected)


def _encode_noise_photo(seed):
    noise = np.random.default_rng(seed).integers(0, 255, (40, 32, 3), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(noise).resize((178, 218)).save(buffer, "jpeg")
    return buffer.getvalue()


def write_photos(directory, photo_count):
    """Create `directory` with `photo_count` JPEG files in CelebA's size and layout, and return it."""
    encoded_photos = [_encode_noise_photo(seed) for seed in range(DISTINCT_PHOTO_COUNT)]
    directory.mkdir()
    identity_lines = []
    for index in range(photo_count):
        file_name = f"{index:06d}.jpg"
        (directory / file_name).write_bytes(encoded_photos[index % DISTINCT_PHOTO_COUNT])
        identity_lines.append(f"{file_name} {index // PHOTOS_PER_IDENTITY}\n")
    (directory / "identity_CelebA.txt").write_text("".join(identity_lines))
    return directory
