"""Sweeps over processes and Dask, and one training under torchrun, all on loopback."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import safetensors.torch
import torch
from distributed import LocalCluster
from helpers import SMALL_EXAMINE_OPTIONS, format_cli_options, read_csv_bytes

from marrscope import api
from marrscope.engine import local_executor
from marrscope.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_figures")]
SWEEP_OPTIONS = {"train": True, "views": [2, 3, 4], "steps": 150, "batch": 16, "classes": 6, "size": 32, "step": 30}


@pytest.fixture(scope="module", autouse=True)
def single_thread():
    """The thread count changes the last digits of sums, so both sides of each comparison use one."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture(scope="module")
def single_process_tables(tiny_model_spec, tmp_path_factory):
    run = api.views(tiny_model_spec, workers=1, device="cpu", out=tmp_path_factory.mktemp("run"), **SWEEP_OPTIONS)
    return read_csv_bytes(run.path)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running_cluster:
        yield running_cluster


def forbid_remote_jobs_on_client(monkeypatch):
    """Fail if this process runs a job that a worker could run."""
    original_run_jobs = local_executor.run_jobs

    def run_client_jobs(jobs, cache):
        jobs = list(jobs)
        assert [job.key for job in jobs if not job.runs_on_client]
        assert not [job.key for job in jobs if not job.runs_on_client and not cache.has_artifact(job.key)]
        original_run_jobs(jobs, cache)

    monkeypatch.setattr("marrscope.engine.runner.run_jobs", run_client_jobs)


def kill_worker_after_first_job(find_worker_pid, output_directory):
    """Return a list that receives the number of jobs that had finished at the kill."""
    finished_counts = []

    def wait_and_kill():
        while not (artifacts := list(Path(output_directory).glob("parts/*.npz"))):
            time.sleep(0.01)
        psutil.Process(find_worker_pid()).kill()
        finished_counts.append(len(artifacts))

    threading.Thread(target=wait_and_kill, daemon=True).start()
    return finished_counts


def test_local_processes_give_identical_tables_after_a_kill(tiny_model_spec, single_process_tables):
    def find_worker_pid():
        return next(child.pid for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline()))

    finished_counts = kill_worker_after_first_job(find_worker_pid, "run")
    run = api.views(tiny_model_spec, workers=2, device="cpu", out="run", **SWEEP_OPTIONS)
    assert read_csv_bytes(run.path) == single_process_tables
    assert finished_counts[0] < 4


@pytest.mark.extended
def test_cluster_gives_identical_tables_after_a_kill(tiny_model_spec, single_process_tables, cluster, monkeypatch):
    forbid_remote_jobs_on_client(monkeypatch)
    finished_counts = kill_worker_after_first_job(lambda: cluster.workers[0].pid, "run")
    run = api.views(tiny_model_spec, scheduler=cluster.scheduler_address, device="cpu", out="run", **SWEEP_OPTIONS)
    assert read_csv_bytes(run.path) == single_process_tables
    assert finished_counts[0] < 4


@pytest.mark.parametrize(
    ("command", "options"),
    [
        pytest.param("examine", SMALL_EXAMINE_OPTIONS, marks=pytest.mark.extended),
        ("plan", {"size": 32, "classes": 3, "candidates": 12, "queries": 8, "device": "cpu"}),
    ],
)
def test_command_runs_on_a_cluster(tiny_model_spec, cluster, command, options, monkeypatch):
    expected = getattr(api, command)(tiny_model_spec, out="local", **options)
    forbid_remote_jobs_on_client(monkeypatch)
    actual = getattr(api, command)(tiny_model_spec, scheduler=cluster.scheduler_address, out="remote", **options)
    assert read_csv_bytes(actual.path) == read_csv_bytes(expected.path)


def test_invalid_scheduler_address_is_named(tiny_model_spec):
    with pytest.raises(InputError, match="--scheduler"):
        api.views(tiny_model_spec, scheduler="nonsense://", size=32)


def run_under_torchrun(command, model, options):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    arguments = [command, model, "--train", *format_cli_options(**options, out="distributed")]
    process = subprocess.run(
        [sys.executable, *launcher, "-m", "marrscope", *arguments],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Report:") == 1
    return api.open_run("distributed")


def assert_weights_close(actual_run, expected_run):
    weights = []
    for run in (actual_run, expected_run):
        tensors = safetensors.torch.load_file(next(run.path.glob("models/*")))
        weights.append(torch.cat([tensor.flatten().float() for tensor in tensors.values()]))
    assert (weights[0] - weights[1]).norm() < 1e-2 * weights[1].norm()


def test_two_training_processes_match_one():
    options = {"steps": 10, "batch": 32, "classes": 8, "views": 4, "step": 30, "pair_step": 0, "precision": "fp32"}
    options |= {"recipe": "paper", "flips": True, "rate": 0.003, "backgrounds": "procedural", "device": "cpu"}
    actual = run_under_torchrun("views", "small-cnn", options)
    expected = api.views("small-cnn", train=True, **options)
    pd.testing.assert_frame_equal(actual.training, expected.training, rtol=5e-3)
    assert_weights_close(actual, expected)


@pytest.mark.extended
def test_published_probes_train_under_torchrun():
    options = {"steps": 3, "batch": 8, "count": 100, "probe_steps": 10, "device": "cpu"}
    options["rate"] = 3e-4  # Adam amplifies rounding differences between the processes in proportion to the rate
    actual = run_under_torchrun("probe", "resnet18", options)
    expected = api.probe("resnet18", train=True, **options)
    for table, columns in (
        ("published", ["redrawing_error", "input_gain", "yaw_spread", "normal_error", "depth_error"]),
        ("history", ["depth_variance", "normal_variance"]),
    ):
        pd.testing.assert_frame_equal(
            actual.tables[table][columns], expected.tables[table][columns], rtol=1e-2, atol=1e-4
        )
    assert_weights_close(actual, expected)
