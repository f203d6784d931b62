import errno
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from helpers import SMALL_EXAMINE_OPTIONS, create_tiny_module, format_cli_options, read_csv_bytes, run_cli_in_child

from marrscope import api, cli


def test_changed_weights_or_data_start_a_new_run(tiny_model_spec, skip_figures):
    api.render(classes=3, views=8, size=32, out="set")
    options = {"objects": "set", "size": 32, "views": 2, "weights": "last.pt"}
    torch.save(create_tiny_module(1).state_dict(), "last.pt")
    first_path = api.views(tiny_model_spec, **options).path
    assert api.views(tiny_model_spec, **options).path == first_path
    torch.save(create_tiny_module(2).state_dict(), "last.pt")
    new_weights_path = api.views(tiny_model_spec, **options).path
    shutil.copy("set/paperclip-0/0001.png", "set/paperclip-1/0001.png")
    new_data_path = api.views(tiny_model_spec, **options).path
    assert len({first_path, new_weights_path, new_data_path}) == 3


def test_changed_package_source_starts_a_new_run(monkeypatch):
    first_path = api.render(classes=1, views=1, size=16).path
    monkeypatch.setattr("marrscope.engine.provenance._hash_package_source", lambda: "edited")
    assert api.render(classes=1, views=1, size=16).path != first_path


def test_run_resumes_after_a_full_disk(monkeypatch, capsys):
    command = ["views", "rbf", "--classes", "5", "--pair-step", "0", "--out"]
    assert cli.main([*command, "uninterrupted"]) == 0
    call_counter = itertools.count()

    def fail_after_four_writes(_descriptor):
        if next(call_counter) >= 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_after_four_writes)
        assert cli.main([*command, "resumed"]) == 1
        assert "No space" in capsys.readouterr().err
    assert cli.main([*command, "resumed"]) == 0
    assert read_csv_bytes("resumed") == read_csv_bytes("uninterrupted")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "kill_count"),
    [
        pytest.param("examine", 6, marks=pytest.mark.extended),
        ("views", 7),
        pytest.param("probe", 7, marks=pytest.mark.extended),
    ],
)
def test_killed_run_resumes_to_identical_tables(tiny_model_spec, command, kill_count):
    view_options = format_cli_options(steps=400, batch=16, classes=6, size=32, step=30, device="cpu")
    probe_options = format_cli_options(steps=25, batch=2, count=100, probe_steps=10, device="cpu")
    arguments = {
        "examine": [tiny_model_spec, *format_cli_options(**SMALL_EXAMINE_OPTIONS)],
        "views": [tiny_model_spec, "--train", *view_options],
        "probe": ["wint", "--train", *probe_options],
    }[command]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["marrscope.api", "marrscope.tasks.graphics_probe.task", "torch._dynamo"])

    def start_child(output_directory):
        started = context.Event()
        command_line = [command, *arguments, "--out", str(Path(output_directory).resolve())]
        child = context.Process(target=run_cli_in_child, args=(command_line, started))
        child.start()
        started.wait()
        return child

    child = start_child("uninterrupted")
    start_time = time.monotonic()
    child.join()
    duration = time.monotonic() - start_time
    assert child.exitcode == 0
    rng = random.Random(0)
    exit_codes = []
    for _ in range(kill_count):
        child = start_child("resumed")
        child.join(duration * rng.uniform(0.1, 0.3))
        if child.is_alive():
            os.kill(child.pid, rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        child.join()
        exit_codes.append(child.exitcode)
    child = start_child("resumed")
    child.join()
    assert child.exitcode == 0
    assert any(exit_codes)
    assert len(read_csv_bytes("uninterrupted")) > 5
    assert read_csv_bytes("resumed") == read_csv_bytes("uninterrupted")
