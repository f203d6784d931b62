import subprocess
import sys

import numpy as np
import pytest
from helpers import create_tiny_module, open_in_browser

from marrscope import api
from marrscope.runs.condition_results import list_conditions
from marrscope.runs.run import open_run
from marrscope.tasks.graphics_probe.report.stages import describe_stages
from marrscope.tasks.graphics_probe.report.surfaces import list_level_examples, load_example_views

HTML_MODEL_NAME = "<script>window.injected=1</script>$\\x$"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    options = {"size": 32, "count": 100, "probe_steps": 10, "seeds": 1, "untrained_draws": 2, "device": "cpu"}
    output_directory = tmp_path_factory.mktemp("sweep")
    return api.probe({HTML_MODEL_NAME: create_tiny_module()}, max_yaw=[60, 30], out=output_directory, **options)


@pytest.fixture
def page(run):
    with open_in_browser(run.report) as page:
        yield page


def read_canvas(canvas):
    return canvas.evaluate("(canvas) => canvas.toDataURL()")


def test_stages_table_has_the_documented_columns(run):
    expected = "model level seed stage relief_gain yaw_spread paper_stage depth_variance normal_variance condition"
    assert set(expected.split()) <= set(run.stages)


def test_every_score_has_a_metric_spec(run):
    condition = list_conditions(run)[0]
    assert set(run.scores["score"]) <= {metric.name for metric in condition.metrics}


def test_report_command_imports_neither_torch_nor_numba(run):
    script = (
        "import sys; from marrscope.cli import main; "
        "print(main(sys.argv[1:]), sorted({'torch', 'numba'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, "report", run.path, "--out", "copy"], text=True)
    assert output.endswith("0 []\n")


def test_run_without_stored_views_renders_the_same_images(run):
    condition = list_conditions(open_run(run.path))[0]
    examples = list_level_examples(condition)[0]
    expected = condition.get_array("surfaces", examples.model, examples.level, "overview")
    del condition.run.array_files["surfaces"]
    np.testing.assert_array_equal(load_example_views(condition, examples).overview, expected)


def test_sweep_has_a_stage_figure(run):
    assert "stages" in run.figures


@pytest.mark.parametrize(
    ("draw_count", "expected"), [(2, "significantly larger at the middle and high levels."), (1, "%.")]
)
def test_finding_claims_significance_only_against_several_untrained_draws(run, draw_count, expected):
    reopened = open_run(run.path)
    reopened.models["draws"] = draw_count
    lower_bounds = {"low_solid_gain": -0.01, "middle_solid_gain": 0.001, "high_solid_gain": 0.06}
    reopened.differences["low"] = reopened.differences["score"].map(lower_bounds)
    findings = describe_stages(list_conditions(reopened)[0], HTML_MODEL_NAME)
    assert findings[-1].endswith(expected)


def test_viewer_shows_a_model_name_as_text(page):
    assert HTML_MODEL_NAME in page.locator(".viewer figcaption").first.inner_text()
    assert page.evaluate("window.injected") is None


def test_each_viewer_control_changes_the_rendering(page):
    viewer = page.locator(".viewer").first
    canvas = viewer.locator("canvas").first
    frames = [read_canvas(canvas)]
    for use_control in (
        lambda: viewer.locator("[type=range]").fill("-70"),
        lambda: viewer.locator("[type=checkbox]").check(),
        lambda: viewer.locator(".controls button").nth(2).click(),
        lambda: canvas.drag_to(viewer.locator("canvas").nth(1)),
    ):
        use_control()
        frames.append(read_canvas(canvas))
    assert len(set(frames)) == 5
    assert viewer.locator("output").inner_text() != "-70°"


def test_viewers_of_different_conditions_are_independent(page):
    page.locator("details.condition > summary").nth(1).click()
    canvases = [viewer.locator("canvas").first for viewer in page.locator(".viewer").all()]
    initial_frames = [read_canvas(canvas) for canvas in canvases]
    page.locator(".viewer [type=range]").nth(1).fill("-70")
    has_changed = [read_canvas(canvas) != frame for canvas, frame in zip(canvases, initial_frames, strict=True)]
    assert has_changed == [False, True]
