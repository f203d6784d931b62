from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from synthetic_studies import create_probe_tables, create_view_tables, set_values

from marrscope import api, cli
from marrscope.engine.jobs import JobCostEstimate
from marrscope.models.architectures.probe_backbones import ARCHITECTURES
from marrscope.replication import task
from marrscope.replication.claims import CLAIMS
from marrscope.replication.report import build_report_section
from marrscope.runs.condition_results import list_conditions
from marrscope.runs.run import Run
from marrscope.runs.run_directory import FORMAT_VERSION
from marrscope.utils.table_io import write_table


def write_synthetic_study(experiment, root_directory, probe_table_factory=create_probe_tables):
    key = experiment.key
    tables = create_view_tables(key.name) if key.command == "views" else probe_table_factory(key.name)
    tables["scores"] = pd.DataFrame({"protocol": ["synthetic"], "condition": [0]})
    path = root_directory / experiment.identity
    for name, table in tables.items():
        write_table(path / f"{name}.csv", table)
    return Run(
        path, {"tables": list(tables), "row_counts": {}, "swept": ["condition"], "format_version": FORMAT_VERSION}
    )


def patch_studies(monkeypatch):
    """Replace training with synthetic tables, and skip exporting figures."""

    def prepare_study(key, resources):
        cost = JobCostEstimate(1800, lambda _step_count: None)
        return SimpleNamespace(key=key, identity="-".join(key), jobs={"training": SimpleNamespace(cost=cost)})

    monkeypatch.setattr(task, "build_study_grid", lambda *arguments: task.StudyKey(*arguments[:3]))
    monkeypatch.setattr(task, "prepare_experiment", prepare_study)
    monkeypatch.setattr(task, "is_experiment_finished", lambda study, root: (root / study.identity).exists())
    monkeypatch.setattr(task, "run_experiment", write_synthetic_study)
    monkeypatch.setattr("marrscope.report.page._export_figures", lambda *_arguments: [])


@pytest.fixture(scope="module")
def synthetic_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("replication")
    chair_directory = tmp_path_factory.mktemp("chairs")
    (chair_directory / "chair.obj").touch()
    with pytest.MonkeyPatch.context() as monkeypatch:
        patch_studies(monkeypatch)
        return api.replicate(chairs=chair_directory, studies=str(directory), out=directory / "output")


def test_every_variant_of_every_claim_is_recorded(synthetic_run):
    expected = [[claim.name, variant, "holds"] for claim in CLAIMS.values() for variant in claim.variants]
    assert synthetic_run.claims[["claim", "variant", "outcome"]].to_numpy().tolist() == expected


def test_shared_study_is_listed_once_per_training_recipe(synthetic_run):
    variants = synthetic_run.studies.groupby("study")["variant"].agg(list)
    assert (variants["even"], variants["wint"]) == (["published", "controlled"], ["both"])


def test_finding_states_deciding_check(synthetic_run):
    expected = (
        "narrow-range (controlled) holds. Trained within ±30°: accuracy at 90° to 120°: 0.1 (0.0876 to 0.112), "
        "where it must be below 0.25."
    )
    assert expected in synthetic_run.findings


def test_every_claim_has_a_figure(synthetic_run):
    figures = build_report_section(list_conditions(synthetic_run)[0]).figures
    assert {figure.name for figure in figures} == {*CLAIMS, "interpolation-summary"}


def test_quick_replication_is_inconclusive_even_if_checks_hold(monkeypatch):
    patch_studies(monkeypatch)
    run = api.replicate("part-tuning", quick=True)
    assert (set(run.checks["outcome"]), set(run.claims["outcome"])) == ({"holds"}, {"inconclusive"})


@pytest.mark.parametrize("scale", ["small", "paper"])
def test_one_time_estimate_is_printed(scale, monkeypatch, capsys):
    patch_studies(monkeypatch)
    monkeypatch.setattr(JobCostEstimate, "measure_seconds_per_step", lambda _self: 3.0)
    assert cli.main(["replicate", "wide-range", "--scale", scale]) == 0
    assert capsys.readouterr().err.count("about 3.0 hours") == 1
    assert cli.main(["replicate", "wide-range", "narrow-range", "--scale", scale]) == 0
    assert capsys.readouterr().err.count("about 3.0 hours") == 1  # the finished studies do not count


def test_invalid_input_is_reported_before_any_study_runs():
    Path("chairs").mkdir()
    Path("chairs/empty.obj").touch()
    with pytest.raises(api.InputError, match=r"empty\.obj"):
        api.replicate("new-axes", "chairs", chairs="chairs", quick=True)
    assert not Path("runs").exists()


@pytest.fixture(scope="module")
def quick_run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("quick")
    arguments = ["replicate", "three-stages", "narrow-range", "--quick", "--workers", "1"]
    assert cli.main([*arguments, "--studies", str(directory), "--out", str(directory / "output")]) == 0
    return directory / "output"


@pytest.mark.slow
def test_quick_replication_is_inconclusive(quick_run_directory):
    actual = api.open_run(quick_run_directory).claims[["claim", "variant", "scale", "outcome"]].to_numpy().tolist()
    assert actual == [
        ["narrow-range", "published", "quick", "inconclusive"],
        ["narrow-range", "controlled", "quick", "inconclusive"],
        ["three-stages", "published", "quick", "inconclusive"],
        ["three-stages", "calibrated", "quick", "inconclusive"],
    ]


@pytest.mark.slow
def test_claims_reuse_cached_runs(quick_run_directory, monkeypatch):
    def fail_training(*_arguments):
        pytest.fail("a finished study was trained again")

    monkeypatch.setattr("marrscope.training.schedules.OptimizerConfig.create_optimizer", fail_training)
    claim_names = ["emergence", "object-centred", "view-tuning", "part-tuning"]
    run = api.replicate(*claim_names, quick=True, workers=1, studies=str(quick_run_directory.parent))
    assert set(run.figures) == set(claim_names)


def test_published_only_omits_every_second_variant(monkeypatch):
    patch_studies(monkeypatch)
    run = api.replicate("interpolation", "new-axes", "part-tuning", published_only=True)
    assert run.claims["variant"].tolist() == ["published"] * 3
    assert run.studies["study"].tolist() == ["even", "even-two-views", "fewer-classes", "wint"]
    assert len(list(build_report_section(list_conditions(run)[0]).figures)) == 4


def test_each_study_and_view_count_has_its_own_panel(synthetic_run):
    figures = build_report_section(list_conditions(synthetic_run)[0]).figures
    figure = next(figure.figure for figure in figures if figure.name == "view-architectures")
    expected = [f"{study}, views {count}" for study in ("vgg", "vit") for count in (2, 4, 12)]
    assert [panel.get_title() for panel in figure.axes] == expected * 2  # a row for each variant


def test_fail_fast_ignores_the_variants_that_published_only_omits(monkeypatch):
    patch_studies(monkeypatch)
    patch_stage(monkeypatch, "frontal", "high", ["paper_stage"])
    run = api.replicate("single-view", fail_fast=True, published_only=True)
    assert run.claims[["variant", "outcome", "studies"]].to_numpy().tolist() == [["published", "fails", "wint frontal"]]


def patch_stage(monkeypatch, study_name, level, columns):
    """Make the stage `columns` of `level` contradict the paper in the synthetic study `study_name`."""

    def create_tables(name):
        tables = create_probe_tables(name)
        if name == study_name:
            for column in columns:
                set_values(tables["stages"], f"level == '{level}'", column, "3D")
        return tables

    monkeypatch.setattr(task, "run_experiment", partial(write_synthetic_study, probe_table_factory=create_tables))


@pytest.mark.parametrize(
    ("study_name", "level", "columns", "skipped_names"),
    [
        ("wint", "low", [], []),
        ("wint", "low", ["paper_stage"], []),
        ("wint", "low", ["paper_stage", "stage"], list(ARCHITECTURES)[1:]),
        ("frontal", "high", ["paper_stage", "stage"], ["profile"]),
    ],
)
def test_fail_fast_skips_only_studies_that_cannot_change_an_outcome(
    study_name, level, columns, skipped_names, monkeypatch
):
    patch_studies(monkeypatch)
    patch_stage(monkeypatch, study_name, level, columns)
    run = api.replicate("single-view", "probe-architectures", fail_fast=True, studies="fast")
    complete_run = api.replicate("single-view", "probe-architectures")
    assert run.claims["outcome"].tolist() == complete_run.claims["outcome"].tolist()
    expected_names = [name for name in complete_run.studies["study"] if name not in skipped_names]
    assert run.studies["study"].tolist() == expected_names
    assert len(list(Path("fast").glob("probe-*"))) == len(expected_names)
    notes = run.summary["notes"]
    assert any("skipped" in note and ", ".join(skipped_names) in note for note in notes) == bool(skipped_names)
