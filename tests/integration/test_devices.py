"""Every command on a second device: a simulated one everywhere, and a real GPU where there is one."""

import numpy as np
import pandas as pd
import pytest
import torch
from device_cases import CASES, write_inputs
from PIL import Image
from simulated_gpu import DEVICE, record_step_synchronizations, simulate_gpu

from marrscope import cli
from marrscope.engine import reporting
from marrscope.replication import experiment_configs

# A score may differ by the first fraction of its size (or of 1), plus the second fraction of its interval's width.
SCORE_TOLERANCE = 0.01
INTERVAL_TOLERANCE = 0.25
REPLICATION_TOLERANCE = 0.05  # its effects are accuracies on six objects


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_inputs(directory)
    return directory


@pytest.fixture(autouse=True)
def use_inputs(input_directory, monkeypatch):
    monkeypatch.chdir(input_directory)


@pytest.fixture(autouse=True)
def shrink_replication(monkeypatch):
    options = experiment_configs._QUICK_VIEW_OPTIONS | {"batch": 8, "precision": "fp32"}
    monkeypatch.setattr(experiment_configs, "_QUICK_VIEW_OPTIONS", options)


@pytest.fixture
def skip_reports(monkeypatch):
    """A report is drawn from the run directory alone, and takes longer than these runs."""

    def write_summary(directory, summary):
        directory.write_summary(summary | {"findings": [], "summary_lines": [], "methods": []})

    monkeypatch.setattr(reporting, "_write_report", write_summary)


def test_every_command_has_a_case():
    assert {case.command for case in CASES.values()} == set(cli.CONFIG_TYPES) - {"calibrate"}  # it runs on the CPU only


@pytest.mark.parametrize("name", CASES)
def test_command_runs_on_a_simulated_gpu_without_waiting_in_a_step(name, tmp_path, skip_reports):
    case = CASES[name]
    with simulate_gpu() as gpu, record_step_synchronizations(gpu) as synchronizations:
        case.run_command(str(DEVICE), tmp_path / "run")
    assert gpu.operator_count > 0
    assert not synchronizations
    assert gpu.replay_count > 0 or not case.replays_graph


def read_pixels(run):
    return np.concatenate([np.asarray(Image.open(path), int).ravel() for path in sorted(run.path.glob("*/*.png"))])


def test_gray_renders_are_exported_as_on_the_cpu(tmp_path, skip_reports):
    expected = CASES["render-wires"].run_command("cpu", tmp_path / "cpu")
    with simulate_gpu():
        actual = CASES["render-wires"].run_command(str(DEVICE), tmp_path / "gpu")
    np.testing.assert_array_equal(read_pixels(actual), read_pixels(expected))


def assert_scores_close(actual, expected):
    pd.testing.assert_frame_equal(actual[["model", "score"]], expected[["model", "score"]])
    interval_widths = (expected["high"] - expected["low"]).fillna(0)
    tolerances = SCORE_TOLERANCE * expected["value"].abs().clip(lower=1) + INTERVAL_TOLERANCE * interval_widths
    is_close = np.isclose(actual["value"], expected["value"], 0, tolerances.fillna(0), equal_nan=True)
    assert is_close.all(), expected.assign(gpu_value=actual["value"])[~is_close].to_string()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("name", CASES)
def test_command_gives_the_cpu_results_on_a_gpu(name, tmp_path, skip_reports):
    case = CASES[name]
    actual = case.run_command("cuda", tmp_path / "cuda")
    expected = case.run_command("cpu", tmp_path / "cpu")
    if case.command == "render":
        assert (np.abs(read_pixels(actual) - read_pixels(expected)) > 1).mean() < 0.002
    elif case.command == "identify":
        pd.testing.assert_frame_equal(actual.predictions, expected.predictions, atol=SCORE_TOLERANCE)
    elif case.command == "replicate":
        np.testing.assert_allclose(actual.checks["effect"], expected.checks["effect"], atol=REPLICATION_TOLERANCE)
    else:
        assert_scores_close(actual.scores, expected.scores)
