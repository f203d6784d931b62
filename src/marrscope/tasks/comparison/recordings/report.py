"""The findings and figure of `compare --recordings`."""

from collections.abc import Iterator

import pandas as pd

from marrscope.report.contact_sheets import build_sample_sheet
from marrscope.report.findings import select_reported_models
from marrscope.report.formatting import format_score_with_interval
from marrscope.report.section import ReportFigure, ReportSection
from marrscope.report.style import add_legend, create_panels, get_legend_height, wrap_label
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults
from marrscope.tasks.comparison.findings import describe_baseline_comparison
from marrscope.tasks.comparison.plots import get_subject_styles, plot_layer_curves, plot_reference_band
from marrscope.tasks.comparison.recordings.metric_specs import (
    MEASURE_TITLES,
    RECORDINGS_NAME,
    create_recording_metrics,
)

MAX_DETAILED_REGIONS = 8
METHOD_TEXT = (
    "Each layer was pooled to a 4×4 grid. Representational similarity is Pearson's correlation between matrices of "
    "correlation distances. Encoding is the correlation between the standardized responses and their cross-validated "
    "predictions by ridge regression. Layers and penalties were chosen without the stimuli that they were scored on. "
    "Noise ceilings come from the covariance between odd and even repeats."
)


def build_recording_section(condition: ConditionResults) -> ReportSection:
    """Return the findings, methods and figures of one `condition` of the run."""
    layers = condition.get_table("recording_layers")
    if layers.empty:
        return ReportSection()
    regions = layers["region"].unique()
    layers = layers[layers["region"].isin(regions[:MAX_DETAILED_REGIONS])]
    best_layers = layers[layers["best"] & layers["model"].isin(select_reported_models(condition))]
    findings = [_describe_fit(condition, row) for _, row in best_layers.iterrows()]
    if len(regions) > MAX_DETAILED_REGIONS:
        findings.append(f"The other {len(regions) - MAX_DETAILED_REGIONS} regions are in the tables.")
    return ReportSection(
        findings=findings,
        methods=[METHOD_TEXT],
        figures=_plot_layers(condition, layers),
        stimulus_figures=build_sample_sheet(condition),
    )


def _describe_fit(condition: ConditionResults, row: pd.Series) -> str:
    metrics = create_recording_metrics(row["region"], row["measure"])
    score = condition.get_score(row["model"], metrics.score.name)
    assert score is not None
    location = f"best at layer {row['layer']}" if score.low > 0 else "with no significant match at any layer"
    comparison = describe_baseline_comparison(condition, row["model"], score.metric.name)
    finding = (
        f"{row['region']}: {row['model']}, {location}, has {MEASURE_TITLES[row['measure']].lower()} "
        f"{format_score_with_interval(score)}{comparison}."
    )
    if ceiling := condition.get_score(RECORDINGS_NAME, metrics.noise_ceiling.name):
        finding += f" The noise ceiling is {format_score_with_interval(ceiling)}."
    return finding


def _plot_layers(condition: ConditionResults, layers: pd.DataFrame) -> Iterator[ReportFigure]:
    regions = layers["region"].unique()
    styles = get_subject_styles(condition)
    height = 1.7 * len(regions) + get_legend_height(len(styles) + 1, 4) + 0.3
    figure, axes = create_panels(len(regions), len(MEASURE_TITLES), height, sharex=True)
    layers = layers.rename(columns={"low": "value_low", "high": "value_high"})
    for region, panels in zip(regions, axes, strict=True):
        for measure, panel in zip(MEASURE_TITLES, panels, strict=True):
            rows = layers[(layers["region"] == region) & (layers["measure"] == measure)]
            plot_layer_curves(panel, condition, rows, "value", styles)
            ceiling_name = create_recording_metrics(region, measure).noise_ceiling.name
            plot_reference_band(panel, condition.get_score(RECORDINGS_NAME, ceiling_name), "noise ceiling")
        panels[0].set_ylabel(wrap_label(region))
    for title, top_panel, bottom_panel in zip(MEASURE_TITLES.values(), axes[0], axes[-1], strict=True):
        top_panel.set_title(title)
        bottom_panel.set_xlabel("Depth in the network")
    add_legend(figure, axes, 4)
    caption = (
        "Each layer's match to each region, with 95% intervals over stimuli. The highest point of a curve is biased "
        "upward: cite the table of scores, whose layers were chosen on other stimuli."
    )
    yield ReportFigure("recording-layers", "Recordings by layer", caption, figure)


class RecordingComparisonReport(TaskReport):
    """The report of the task `compare-recordings`."""

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_recording_section(condition)
