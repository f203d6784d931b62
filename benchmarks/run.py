"""Run the benchmarks, and print the tables of docs/performance.md."""

import argparse
import json
import platform
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import torch
from benchmark_utils import BenchmarkOptions
from cli_latency import benchmark_cli_latency
from contention import benchmark_contention
from data_loading import benchmark_data_loading
from dense_probe import benchmark_dense_probe
from gpu_steps import benchmark_gpu_steps
from probe_fit import benchmark_probe_fit
from reference_renderers import MESH_RENDERERS
from release_comparison import benchmark_released_examine, benchmark_released_startup
from rendering import benchmark_renderer, benchmark_thread_scaling
from scaling import benchmark_scaling
from textured_rendering import benchmark_textures
from training_speed import benchmark_precision, benchmark_training

from marrscope.errors import GpuFallbackWarning

BENCHMARKS = {
    "renderer": benchmark_renderer,
    "textures": benchmark_textures,
    "thread_scaling": benchmark_thread_scaling,
    "released_examine": benchmark_released_examine,
    "released_startup": benchmark_released_startup,
    "contention": benchmark_contention,
    "dense_probe": benchmark_dense_probe,
    "training": benchmark_training,
    "probe_fit": benchmark_probe_fit,
    "feeding": benchmark_data_loading,
    "gpu_steps": benchmark_gpu_steps,
    "precision": benchmark_precision,
    "cli_latency": benchmark_cli_latency,
    "scaling": benchmark_scaling,
}


def _parse_arguments(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--device", default="cpu", help="where networks and the renderer run")
    parser.add_argument("--meshes", type=Path, metavar="DIRECTORY", help="mesh files to add to the workloads")
    parser.add_argument("--textured-meshes", type=Path, metavar="DIRECTORY", help="GLB files with one texture each")
    parser.add_argument(
        "--released", type=Path, metavar="DIRECTORY", help="a checkout of release 0.1.0 to compare with"
    )
    parser.add_argument(
        "--reference-renderers",
        nargs="+",
        choices=list(MESH_RENDERERS),
        default=list(MESH_RENDERERS),
        help="the renderers to compare with; all by default",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the unrounded results to this file")
    parser.add_argument("--smoke", action="store_true", help="use tiny inputs, only to check that the benchmarks run")
    parsed = parser.parse_args(arguments)
    for name in parsed.names:
        if name not in BENCHMARKS:
            parser.error(f"unknown benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    return parsed


def _describe_environment(device):
    return {
        "device": device,
        "platform": platform.platform(),
        "thread_count": torch.get_num_threads(),
        "versions": {package: version(package) for package in ("marrscope", "torch", "numba")},
    }


def run_benchmarks(arguments=None):
    """Run the benchmarks that the command-line `arguments` select. The JSON file is updated after each one."""
    parsed = _parse_arguments(arguments)
    document = {"environment": _describe_environment(parsed.device), "smoke": parsed.smoke, "benchmarks": {}}
    for name in parsed.names or BENCHMARKS:
        with (
            tempfile.TemporaryDirectory() as scratch_directory,
            warnings.catch_warnings(action="error", category=GpuFallbackWarning),
        ):
            options = BenchmarkOptions(
                scratch_directory=Path(scratch_directory),
                device=parsed.device,
                mesh_directory=parsed.meshes.resolve() if parsed.meshes else None,
                texture_directory=parsed.textured_meshes,
                released_directory=parsed.released.resolve() if parsed.released else None,
                reference_renderers=tuple(parsed.reference_renderers),
                is_smoke_test=parsed.smoke,
            )
            document["benchmarks"][name] = BENCHMARKS[name](options).rows
        if parsed.json:
            parsed.json.write_text(json.dumps(document, indent=2) + "\n")


if __name__ == "__main__":
    run_benchmarks()
