"""Run every benchmark at a tiny size. No test depends on a duration."""

import json
from importlib import import_module
from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT
from simulated_gpu import DEVICE, simulate_gpu

from marrscope import cli
from marrscope.config.argument_parser import parse_command_line
from marrscope.config.grid import ConfigGrid
from marrscope.config.names import CLASSICAL_OBSERVERS
from marrscope.errors import GpuFallbackWarning
from marrscope.render import dispatch

EXPECTED_ROW_COUNTS = {
    "renderer": 4,
    "textures": 2,
    "thread_scaling": 3,
    "released_examine": 2,
    "released_startup": 2,
    "contention": 2,
    "dense_probe": 1,
    "training": 2,
    "probe_fit": 2,
    "feeding": 4,
    "gpu_steps": 0,
    "precision": 1,
    "cli_latency": 5,
    "scaling": 7,
}


def validate_command(command):
    """Raise an InputError unless the command line accepts every option and value of `command`."""
    command_line = parse_command_line(command.split(), cli.CONFIG_TYPES)
    if command_line.command != "report":
        ConfigGrid.load(cli.CONFIG_TYPES[command_line.command], command_line.options).expand_conditions()


def validate_instead_of_timing(command, **_):
    """Replace `time_cli_command`, since each new process would spend seconds on imports."""
    if command != "--help":
        validate_command(command)
    return import_module("benchmark_utils").TimedCommand(
        seconds=1.0, cpu_seconds=1.0, peak_gigabytes=1.0, was_rejected=False
    )


@pytest.fixture(autouse=True)
def importable_benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY_ROOT / "benchmarks")


@pytest.fixture
def run_smoke_benchmark(monkeypatch):
    for module_name in ("cli_latency", "contention", "release_comparison", "scaling"):
        monkeypatch.setattr(f"{module_name}.time_cli_command", validate_instead_of_timing)

    def run_benchmark(name, *arguments):
        """Return the rows that the benchmark `name` writes as JSON. Embree is the renderer in the `dev` extra."""
        common_arguments = ["--smoke", "--json", "results.json", "--released", ".", "--reference-renderers", "Embree"]
        import_module("run").run_benchmarks([name, *common_arguments, *arguments])
        return json.loads(Path("results.json").read_text())["benchmarks"][name]

    return run_benchmark


def test_every_benchmark_has_a_smoke_test():
    actual = set(import_module("run").BENCHMARKS)
    assert actual == set(EXPECTED_ROW_COUNTS)


@pytest.mark.parametrize("name", EXPECTED_ROW_COUNTS)
@pytest.mark.extended
def test_benchmark_writes_the_same_rows_as_json_and_markdown(run_smoke_benchmark, capsys, name):
    rows = run_smoke_benchmark(name)
    assert len(rows) == EXPECTED_ROW_COUNTS[name]
    table_lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    actual = [line.split("|")[1].strip() for line in table_lines[2:]]
    expected = [row["name"] for row in rows]
    assert actual == expected


def test_renderer_benchmark_includes_mesh_files(run_smoke_benchmark):
    Path("meshes").mkdir()
    import_module("trimesh").creation.box().export("meshes/box.ply")
    actual = [row["name"] for row in run_smoke_benchmark("renderer", "--meshes", "meshes")]
    assert "File of 12 triangles, 64 px" in actual


@pytest.fixture
def shorten_gpu_benchmark(monkeypatch):
    monkeypatch.setattr("gpu_steps.UNTIMED_STEP_COUNT", 1)
    monkeypatch.setattr("gpu_steps.WORKLOADS", {"meshes": ("small-cnn", 48, "meshes", 1)})


def test_gpu_benchmark_runs_on_a_simulated_gpu(run_smoke_benchmark, shorten_gpu_benchmark):
    with simulate_gpu():
        rows = run_smoke_benchmark("gpu_steps", "--device", str(DEVICE))
    assert [row["name"] for row in rows] == ["meshes", "One default probe"]


@pytest.mark.filterwarnings("ignore:GPU fallback")
def test_benchmark_does_not_fall_back_to_the_cpu(run_smoke_benchmark, shorten_gpu_benchmark):
    with simulate_gpu(), pytest.raises(GpuFallbackWarning):
        dispatch._run_cuda_backend = None  # calling it raises; `simulate_gpu` restores it
        run_smoke_benchmark("gpu_steps", "--device", str(DEVICE))


def test_plain_pytorch_probe_reaches_the_same_test_error(run_smoke_benchmark):
    baseline_row, marrscope_row = run_smoke_benchmark("probe_fit")
    assert baseline_row["test_error"] == pytest.approx(marrscope_row["test_error"], rel=1e-3)


def test_full_size_latency_commands_are_valid(tmp_path):
    commands = import_module("cli_latency").list_commands(tmp_path, tmp_path, tmp_path)
    assert len(commands) == 10
    for command in commands.values():
        validate_command(command)


def test_contention_benchmark_times_the_demo():
    assert f"marrscope {import_module('contention').DEMO_COMMAND}\n" in (REPOSITORY_ROOT / "Makefile").read_text()


def test_cli_timer_distinguishes_success_from_rejection():
    time_cli_command = import_module("benchmark_utils").time_cli_command
    assert not time_cli_command("--help", allow_rejection=True).was_rejected
    assert time_cli_command("views --unknown-option", allow_rejection=True).was_rejected


def test_cli_timer_raises_for_unexpected_rejection():
    with pytest.raises(RuntimeError, match="exited with code 2"):
        import_module("benchmark_utils").time_cli_command("views --unknown-option")


def test_verdict_accuracy_counts_one_verdict_per_observer_and_seed():
    import_module("verdict_accuracy").measure_verdict_accuracy(["--smoke", "--json", "results.json"])
    rows = json.loads(Path("results.json").read_text())["verdict_counts"]
    actual = {row["model"]: row["count"] for row in rows}
    assert actual == dict.fromkeys(CLASSICAL_OBSERVERS, 1)


@pytest.mark.extended
def test_score_validity_scores_every_filter(capsys):
    import_module("score_validity").main(["filters", "--smoke"])
    output = capsys.readouterr().out
    assert all(name in output for name in import_module("known_answer_subjects").create_filter_modules(0))


@pytest.mark.parametrize("path", sorted((REPOSITORY_ROOT / "benchmarks").glob("*.py")), ids=lambda path: path.stem)
def test_benchmark_imports_and_is_documented(path):
    assert import_module(path.stem).__doc__
