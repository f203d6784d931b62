"""What the runner and the report assume of every registered task."""

import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pandas as pd
import pytest
from comparison_helpers import write_experiment
from helpers import create_tiny_module
from PIL import Image

from marrscope.config.grid import ConfigGrid
from marrscope.engine.conditions import prepare_condition
from marrscope.engine.local_executor import run_jobs
from marrscope.engine.registry import ENTRY_POINT_GROUP, load_report_type, load_task_type
from marrscope.runs.artifact_cache import ArtifactCache
from marrscope.tasks.examine.config import ExamineConfig

TASK_NAMES = sorted(
    entry.name for entry in entry_points(group=ENTRY_POINT_GROUP) if entry.module.startswith("marrscope.")
)
EXAMINE_OPTIONS = {
    "score-3d": {"tasks": ("surface", "correspondence"), "scenes": 4},
    "surface": {"tasks": "surface", "scenes": 4},
    "correspondence": {"tasks": "correspondence", "scenes": 4},
    "oddity": {"tasks": "oddity", "scenes": 4},
    "views": {"tasks": "views", "classes": 6, "step": 30},
    "readout": {"tasks": "readout", "count": 120},
    "probe": {"tasks": "probe", "count": 120, "probe_steps": 10},
}
COMMAND_OPTIONS = {
    "bulthoff-edelman": {"model": "tiny", "size": 32, "classes": 12, "preset": "bulthoff-edelman"},
    "compare-recordings": {"model": "tiny", "size": 32, "recordings": "recordings.npz"},
    "compare-trials": {"model": "tiny", "size": 32, "trials": "trials.csv", "responses": "responses.csv"},
    "calibrate": {"count": 100, "probe_steps": 10, "seeds": 1},
    "identify": {"model": "tiny", "size": 32, "classes": 3, "views": 2, "quick": True, "photos": "photos"},
    "plan": {"model": "tiny", "size": 32, "classes": 3, "candidates": 12, "queries": 8},
    "render": {"classes": 2, "views": 2, "size": 16},
    "replicate": {"claims": "narrow-range", "quick": True, "workers": 1},
}


@pytest.fixture(autouse=True)
def write_photo():
    Path("photos").mkdir()
    Image.new("RGB", (8, 8)).save("photos/photo.png")


def prepare_small_condition(name, **overrides):
    task_type = load_task_type(name)
    if name.startswith("compare"):
        write_experiment(Path.cwd())
    if task_type.runs_in_examine:
        grid = ConfigGrid.load(
            ExamineConfig,
            EXAMINE_OPTIONS[name] | {"model": "tiny", "size": 32, "device": "cpu", "untrained_draws": 0} | overrides,
        )
    else:
        grid = ConfigGrid.load(task_type.config_type, COMMAND_OPTIONS[name] | {"device": "cpu"} | overrides)
    return prepare_condition(grid.expand_conditions()[0], {"tiny": create_tiny_module()})


def test_score_names_are_unique_across_tasks():
    names = [metric.name for name in TASK_NAMES for metric in load_task_type(name).metric_specs]
    assert names
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("name", TASK_NAMES)
def test_task_is_named_as_its_entry_point(name):
    assert load_task_type(name).name == name


@pytest.mark.parametrize("name", TASK_NAMES)
def test_job_keys_are_reproducible_and_depend_on_the_seed(name):
    expected = list(prepare_small_condition(name).jobs)
    assert expected
    assert list(prepare_small_condition(name).jobs) == expected
    assert not set(prepare_small_condition(name, seed=50).jobs) & set(expected)


@pytest.mark.parametrize("name", TASK_NAMES)
def test_aggregation_is_pure_and_records_only_declared_scores(name, tmp_path):
    condition = prepare_small_condition(name)
    cache = ArtifactCache(tmp_path / "run")
    run_jobs(condition.jobs.values(), cache)
    task = next(prepared for prepared in condition.tasks if prepared.task.name == name)
    expected_files = set(tmp_path.rglob("*"))
    expected = task.aggregate_results(cache)
    actual = task.aggregate_results(cache)
    assert set(tmp_path.rglob("*")) == expected_files
    assert expected.tables
    for table_name, tables in expected.tables.items():
        pd.testing.assert_frame_equal(pd.concat(actual.tables[table_name]), pd.concat(tables))
    bounds = {metric.name: metric.bounds for metric in (*load_task_type(name).metric_specs, *actual.metrics)}
    for table in actual.tables.get("scores", ()):
        for row in table.itertuples():
            lower, upper = bounds[row.score]
            assert not (row.low < lower or row.high > upper)


@pytest.mark.parametrize("name", TASK_NAMES)
def test_task_inherits_its_registered_report(name):
    task_type = load_task_type(name)
    report_type = load_report_type(name)
    assert issubclass(task_type, report_type)
    assert task_type.metric_specs == report_type.metric_specs
    assert task_type.build_report_section.__func__ is report_type.build_report_section.__func__
    assert task_type.build_sweep_figures.__func__ is report_type.build_sweep_figures.__func__


def test_reports_load_without_torch_or_numba():
    script = (
        "import sys; from marrscope.engine.registry import load_report_type; "
        "list(map(load_report_type, sys.argv[1:])); print(sorted({'torch', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *TASK_NAMES], text=True) == "[]\n"
