import os
import runpy
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import REPOSITORY_ROOT

from marrscope import cli
from marrscope.config.options import define_option
from marrscope.tasks.examine.config import ExamineConfig

TORCH_IMPORT_SCRIPT = """
import sys
from marrscope.cli import main
try:
    sys.exit(main(sys.argv[1:]))
finally:
    print("torch imported:", "torch" in sys.modules)
"""


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_text"),
    [
        ("examine --help", 0, "--objects"),
        ("examine --tasks views probe --help", 0, "--objects"),
        ("examine --objects nowhere", 2, "--objects nowhere"),
    ],
)
def test_help_and_option_errors_do_not_import_torch(arguments, expected_status, expected_text):
    command = [sys.executable, "-c", TORCH_IMPORT_SCRIPT, *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == expected_status
    assert expected_text in process.stdout + process.stderr
    assert process.stdout.endswith("torch imported: False\n")


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("examine --clases 4", "--classes"),
        ("examine --classes many", "an integer"),
        ("examine --size 99999", "2,048"),
        ("examine --objects paperclip", "Did you mean paperclips"),
        ("examine --device tpu", "cuda"),
        ("examine rbf", "marrscope views"),
        ("examine pixels --weights gone.pt", "gone.pt"),
        ("examine --config gone.toml", "gone.toml"),
        ("examine pixels --tasks raedout", "readout"),
        ("views small-cnn", "--train"),
        ("views rbf --views 3 --angles=0,30", "not both"),
        ("views rbf --objects heads", "paperclips"),
        ("views pixels --steps 5", "--train"),
        ("probe --recipe paper", "--train"),
        ("plan --target 95", "0.95"),
        ("report .", "not a run directory"),
        ("exmine", "examine"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(arguments, expected_text, capsys):
    assert cli.main(arguments.split()) == 2
    [error_line] = capsys.readouterr().err.splitlines()
    assert expected_text in error_line
    assert not Path("runs").exists()


def test_no_arguments_print_the_commands(capsys):
    assert cli.main([]) == 0
    assert "replicate" in capsys.readouterr().out


@pytest.mark.parametrize(("error", "expected_status"), [(OSError("Disk full"), 1), (KeyboardInterrupt(), 130)])
def test_interrupted_command_explains_how_to_resume(error, expected_status, monkeypatch, capsys):
    def raise_error(**options):
        raise error

    monkeypatch.setattr("marrscope.api.views", raise_error)
    assert cli.main(["views", "rbf"]) == expected_status
    assert "same command to resume" in capsys.readouterr().err


def create_fake_run(findings=()):
    return SimpleNamespace(findings=findings, summary={"notes": ["A note."], "summary_lines": []}, report="report.html")


def test_findings_are_printed_without_control_characters(monkeypatch, capsys):
    monkeypatch.setattr("marrscope.api.views", lambda **options: create_fake_run(["chair\x1b[2J scores −1."]))
    assert cli.main(["views", "rbf"]) == 0
    assert capsys.readouterr().out == "\nchair [2J scores -1.\nNote: A note.\n\nReport: report.html\n"


class ExamineWithPluginConfig(ExamineConfig):
    blur_radius: float = define_option(1.0, "Radius of the blur in pixels.")


@pytest.fixture
def fake_plugin(monkeypatch):
    def extend_config_type(config_type, task_names):
        assert "blur" in task_names
        return ExamineWithPluginConfig

    monkeypatch.setattr("marrscope.engine.registry.extend_config_type", extend_config_type)


@pytest.mark.usefixtures("fake_plugin")
@pytest.mark.parametrize("task_arguments", ["--tasks views blur", "--config tasks.toml"])
def test_plugin_options_reach_the_api(task_arguments, monkeypatch):
    Path("tasks.toml").write_text('tasks = ["blur"]')
    actual_options = {}

    def record_options(**options):
        actual_options.update(options)
        return create_fake_run()

    monkeypatch.setattr("marrscope.api.examine", record_options)
    assert cli.main(["examine", "--blur-radius", "2", *task_arguments.split()]) == 0
    assert actual_options["blur_radius"] == ["2"]


@pytest.mark.usefixtures("fake_plugin")
def test_help_lists_the_options_of_a_named_plugin(capsys):
    with pytest.raises(SystemExit):
        cli.main(["examine", "--help", "--tasks", "blur"])
    assert "--blur-radius" in capsys.readouterr().out


@pytest.mark.usefixtures("fake_plugin")
def test_plugin_option_is_rejected_without_its_task(capsys):
    assert cli.main(["examine", "--blur-radius", "2"]) == 2
    assert "no option --blur-radius" in capsys.readouterr().err


def test_settings_page_is_up_to_date():
    script = runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "write_settings.py"))
    expected = script["format_settings_page"]()
    actual = (REPOSITORY_ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert actual == expected, "Run `python scripts/write_settings.py`."


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    """The package, built as a wheel and installed outside the checkout."""
    directory = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", directory, REPOSITORY_ROOT]
    subprocess.run(command, check=True, capture_output=True)
    return directory


@pytest.mark.slow
@pytest.mark.network
def test_wheel_registers_the_built_in_tasks(wheel_directory):
    [distribution] = distributions(path=[str(wheel_directory)])
    actual = distribution.entry_points.select(group="marrscope.tasks").names
    assert actual >= {"views", "readout", "probe", "calibrate", "plan", "render", "replicate"}


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.extended
def test_wheel_runs_examine_outside_the_checkout(wheel_directory):
    arguments = "examine pixels --size 32 --count 100 --probe-steps 10 --scenes 4 --classes 6 --out run"
    command = [sys.executable, wheel_directory / "bin" / "marrscope", *arguments.split()]
    environment = os.environ | {"PYTHONPATH": str(wheel_directory)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "unseen views" in process.stdout
    assert "3D score" in process.stdout.split("\n\n")[-2].splitlines()[0]
    assert Path("run/report.html").stat().st_size > 10_000
    # Numba writes its cache beside the source, so this shows that the installed copy ran.
    assert list((wheel_directory / "marrscope").rglob("*.nbi"))
