"""The graphics probes' part of the report."""

from collections.abc import Iterable, Iterator

from marrscope.report.contact_sheets import build_sample_sheet
from marrscope.report.findings import describe_method, select_reported_models
from marrscope.report.section import ReportFigure, ReportSection
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults
from marrscope.runs.run import Run
from marrscope.tasks.graphics_probe.published.figures import plot_paper_figures
from marrscope.tasks.graphics_probe.published.report import (
    build_published_tables,
    describe_positive_control,
    describe_published_method,
    describe_published_probes,
    plot_activation_figures,
)
from marrscope.tasks.graphics_probe.report.geometry_figure import plot_geometry
from marrscope.tasks.graphics_probe.report.score_figures import plot_level_scores, plot_stage_sweep
from marrscope.tasks.graphics_probe.report.stages import build_stage_table, describe_stages
from marrscope.tasks.graphics_probe.report.surfaces import plot_surfaces
from marrscope.tasks.graphics_probe.report.viewer import render_surface_viewer, render_training_viewers
from marrscope.tasks.graphics_probe.scores import METRIC_SPECS

MAX_ANALYZED_MODEL_COUNT = 5
METHOD_TEXT = (
    "Graphics probes, after Zhu et al., Revisiting Marr in Face, decode a layer into shape, albedo, view and light "
    "and reconstruct the image; flat, relief and solid probes were compared on test identities"
)


def _generate_figures(condition: ConditionResults) -> Iterator[ReportFigure]:
    for model in condition.model_names[:MAX_ANALYZED_MODEL_COUNT]:
        yield from plot_paper_figures(condition, model)
    yield plot_level_scores(condition)
    yield plot_surfaces(condition)
    if condition.get_table("samples").empty:  # `examine` does not record the per-image analyses
        return
    for model in condition.model_names[:MAX_ANALYZED_MODEL_COUNT]:
        yield plot_geometry(condition, model)
        yield from plot_activation_figures(condition, model)


def build_probe_section(condition: ConditionResults) -> ReportSection:
    """Return the probes' findings, tables, figures and surface viewer for one `condition`."""
    stages = condition.get_table("stages")
    if stages.empty:
        return ReportSection()
    findings = []
    for model in select_reported_models(condition):
        findings += describe_published_probes(condition, model)
        findings += describe_stages(condition, model)
    findings += describe_positive_control(condition)
    probe_methods = describe_method(condition, f"{stages['level'].iloc[0]}_relief_gain", METHOD_TEXT)
    readout_shows_stimuli = not condition.get_table("layers").empty
    return ReportSection(
        findings=findings,
        methods=[*describe_published_method(condition), *probe_methods],
        tables=[*build_published_tables(condition), build_stage_table(condition)],
        figures=_generate_figures(condition),
        html_blocks=[render_surface_viewer(condition), *render_training_viewers(condition)],
        stimulus_figures=() if readout_shows_stimuli else build_sample_sheet(condition, "Stimuli of the probes"),
    )


class GraphicsProbeReport(TaskReport):
    """The scores and report of the task `probe`."""

    metric_specs = METRIC_SPECS

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_probe_section(condition)

    @classmethod
    def build_sweep_figures(cls, run: Run) -> Iterable[ReportFigure]:
        return plot_stage_sweep(run)
