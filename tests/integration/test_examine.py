import copy
import random
import runpy

import numpy as np
import pytest
import torch
from helpers import REPOSITORY_ROOT, SMALL_EXAMINE_OPTIONS, create_tiny_module, open_in_browser, read_csv_bytes

from marrscope import api
from marrscope.tasks.examine.config import BUILT_IN_TASK_NAMES

pytestmark = pytest.mark.slow
HTML_NAME = "<script>window.injected=1</script>$\\x$"
SCORE_OPTIONS = {"size": 32, "classes": 6, "step": 30, "count": 120, "device": "cpu"}
ALL_TASK_OPTIONS = SMALL_EXAMINE_OPTIONS | {"tasks": BUILT_IN_TASK_NAMES, "scenes": 4, "untrained_draws": 2}


@pytest.fixture(scope="module")
def run(tiny_model_spec, tmp_path_factory):
    models = (tiny_model_spec, {HTML_NAME: create_tiny_module(3)})
    return api.examine(*models, out=tmp_path_factory.mktemp("run"), groups=["a", "b"], **ALL_TASK_OPTIONS)


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("scores", "model score value low high protocol"),
        ("layer_scores", "model layer surface_score correspondence_score surface_low correspondence_high stage"),
        ("accuracy", "model seed views axis angle angle2 seen accuracy"),
        ("layers", "model layer target r2 low high"),
        ("stages", "model level seed stage relief_gain yaw_spread paper_stage depth_variance normal_variance"),
    ],
)
def test_tables_have_the_documented_columns(run, table, columns):
    assert {*columns.split(), "condition"} <= set(run.tables[table])


def test_headline_scores_come_first(run):
    assert list(run.scores["score"].unique()[:3]) == ["score_3d", "surface_score", "correspondence_score"]


def test_first_finding_gives_the_3d_score(run):
    assert "3D score" in run.findings[0]
    assert run.findings[0] in run.summary["summary_lines"]


def test_no_finding_gives_a_model_the_probes_stage(run):
    assert not [finding for finding in run.findings if "probe" in finding and "D at" in finding]


def test_unconverged_probes_have_no_stage(run):
    assert set(run.stages["stage"]) == {"none"}


def test_best_baseline_scores_zero(run):
    baselines = run.models.query("role == 'control'")["model"]
    best = run.scores[run.scores["model"].isin(baselines)].groupby("score")["value"].max()
    assert best[["surface_score", "correspondence_score"]].tolist() == [0, 0]


def test_untrained_draws_share_one_row(run):
    assert run.models.query("role == 'untrained'")["draws"].tolist() == [2, 2]
    result_tables = [table for name, table in run.tables.items() if name != "conditions" and "model" in table]
    assert {name for table in result_tables for name in table["model"]} == set(run.models["model"])


def test_every_headline_score_is_compared(run):
    comparison = next(finding for finding in run.findings if " minus " in finding)
    assert all(name in comparison for name in ("3D score", "surface score", "correspondence score"))


@pytest.mark.parametrize("viewport", [{"width": 1366, "height": 768}, {"width": 390, "height": 844}])
def test_first_screen_has_the_answer_and_the_ranking(run, viewport):
    with open_in_browser(run.report, viewport=viewport) as page:
        ranking = page.get_by_alt_text("Ranking").bounding_box()
        assert page.locator(".headline").bounding_box()["y"] < ranking["y"]
        assert ranking["y"] + ranking["height"] < viewport["height"]
        assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


def test_scores_lie_within_their_intervals(run):
    assert run.scores["value"].between(run.scores["low"], run.scores["high"]).all()


def test_controls_are_measured_beside_each_model(run):
    assert {"pixels", "tiny.py:build (untrained)"} < set(run.layers["model"]) == set(run.stages["model"])


def test_models_are_paired(run):
    assert HTML_NAME in set(run.differences["other"])


def test_run_directory_holds_only_data_formats(run):
    suffixes = {path.suffix for path in run.path.rglob("*.*")}
    assert suffixes <= {".csv", ".json", ".toml", ".html", ".svg", ".pdf", ".npz", ".tex", ""}


def test_report_names_no_absolute_path(run):
    assert str(run.path.parent) not in run.report.read_text()


def test_notebook_output_escapes_names(run):
    assert "<script>" not in run._repr_html_()


def test_report_loads_offline_and_shows_names_as_text(run):
    with open_in_browser(run.report) as page:
        assert HTML_NAME in page.inner_text("body")
        assert page.evaluate("window.injected") is None
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_config_file_repeats_a_run(tiny_model_spec, skip_figures):
    expected = api.examine(tiny_model_spec, out="first", **SMALL_EXAMINE_OPTIONS)
    actual = api.examine(config="first/config.toml", out="repeated")
    assert read_csv_bytes(actual.path) == read_csv_bytes(expected.path)


def test_score_equals_examine_for_the_same_seed_only(run, tiny_model_spec):
    expected = run.scores.query("model == 'tiny.py:build'").set_index("score")["value"]
    actual = api.score(tiny_model_spec, scenes=4, **SCORE_OPTIONS)
    assert {"score_3d", "oddity_accuracy", "unseen_accuracy", "depth_r2"} < set(actual)
    assert actual == pytest.approx(expected[list(actual)].to_dict(), rel=1e-5, abs=1e-5)
    other_seed = api.score(tiny_model_spec, seed=1, size=32, count=120, tasks="readout")
    assert other_seed["depth_r2"] != actual["depth_r2"]


def test_photo_sources_omit_unanswerable_scores_and_say_so():
    api.render(classes=4, views=12, size=32, out="objects")
    api.render(images="heads", count=120, size=32, out="faces")
    run = api.examine(
        "pixels", objects="objects", images="faces", size=32, probe_steps=10, tasks=SMALL_EXAMINE_OPTIONS["tasks"]
    )
    assert set(run.accuracy["axis"]) == {"y"}
    assert set(run.layers["target"]) == {"image", "yaw"}
    page = run.report.read_text()
    assert "about x and z is omitted" in page
    assert "no ground truth" in page


def test_score_ignores_the_callers_autograd_and_autocast_modes():
    model = create_tiny_module()
    expected = api.score(model, tasks=("views", "readout"), **SCORE_OPTIONS)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert api.score(model, tasks=("views", "readout"), **SCORE_OPTIONS) == expected


def test_live_model_and_random_state_are_unchanged():
    model = create_tiny_module().train()
    hooked_modules = []
    model[0].register_forward_hook(lambda module, *_: hooked_modules.append(module))
    expected_weights = copy.deepcopy(model.state_dict())

    def get_global_state():
        return (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
            torch.get_num_threads(),
        )

    expected_state = get_global_state()
    api.score(model, tasks=("views", "readout"), **SCORE_OPTIONS)
    api.views(model, finetune=True, steps=2, size=32, classes=3, baseline=False, step=90)
    torch.testing.assert_close(model.state_dict(), expected_weights, atol=0, rtol=0)
    assert model.training
    assert any(module is not model[0] for module in hooked_modules)  # the hook also runs on the copy
    assert len(model[0]._forward_hooks) == 1
    assert model[0].weight.grad is None
    assert get_global_state() == expected_state


def test_checkpoints_are_plotted_against_their_step(tiny_model_spec):
    for step in (500, 20):
        torch.save({"model": create_tiny_module(step).state_dict(), "step": step}, f"at{step}.pt")
    run = api.views(tiny_model_spec, "pixels", weights=["at500.pt", "at20.pt"], size=32, classes=4, step=30)
    assert run.models["step"].dropna().tolist() == [500, 20]
    assert "checkpoints" in run.figures


def test_theory_example_ranks_linear_combination_above_nearest_view():
    namespace = runpy.run_path(str(REPOSITORY_ROOT / "examples/compare_theories.py"), run_name="__main__")
    accuracy = namespace["run"].scores.query("score == 'unseen_accuracy'").groupby("model")["value"].mean()
    assert accuracy["linear-combination"] > accuracy["nearest-view"] > 0.3


@pytest.mark.extended
def test_training_example_scores_its_model_above_chance():
    namespace = runpy.run_path(str(REPOSITORY_ROOT / "examples/during_training.py"), run_name="__main__")
    assert 2 / 16 < namespace["scores"]["unseen_accuracy"] <= 1
