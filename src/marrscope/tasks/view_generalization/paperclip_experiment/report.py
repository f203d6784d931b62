"""The findings and figure of the yes/no experiment."""

from collections.abc import Iterator

from marrscope.report.contact_sheets import build_sample_sheet
from marrscope.report.findings import describe_method, select_reported_models
from marrscope.report.formatting import format_score_with_interval, format_value, join_with_and
from marrscope.report.section import ReportFigure, ReportSection
from marrscope.report.style import add_legend, create_panels, get_legend_height, get_line_styles, make_label
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults
from marrscope.tasks.view_generalization.paperclip_experiment.metric_specs import (
    CURVE_CORRELATION,
    CURVE_DISTANCE,
    DIRECTION_TITLES,
    FALSE_ALARM_RATE,
    HUMAN_NAME,
    METRIC_SPECS,
    MISS_RATES,
    TEST_ANGLES,
)

HUMAN_STYLE = {"color": "#bbbbbb", "linewidth": 4, "solid_capstyle": "round", "zorder": 1}
METHOD_TEXT = (
    "Each target was learned from the views at 0° and −75° about the vertical axis and 15° to either side of each. A "
    "test view was accepted if its match score exceeded the criterion that minimized the sum of the miss and "
    "false-alarm rates on the other blocks of objects"
)


def build_experiment_section(condition: ConditionResults) -> ReportSection:
    """Return the findings, methods and figures of one `condition`."""
    measured_models = set(condition.get_table("error_curves")["model"])
    if not measured_models:
        return ReportSection()
    findings = [
        f"People miss {_format_miss_rates(condition, HUMAN_NAME)} of targets in interpolation, in extrapolation and "
        "about the orthogonal axis."
    ]
    findings += [_describe_model(condition, model) for model in select_reported_models(condition)]
    return ReportSection(
        findings=findings,
        methods=describe_method(condition, FALSE_ALARM_RATE.name, METHOD_TEXT),
        figures=_plot_error_curves(condition),
        stimulus_figures=build_sample_sheet(condition),
    )


def _format_miss_rates(condition: ConditionResults, model: str) -> str:
    scores = [condition.get_score(model, metric.name) for metric in MISS_RATES.values()]
    return join_with_and([format_value(score.metric, score.value) for score in scores if score is not None])


def _describe_model(condition: ConditionResults, model: str) -> str:
    false_alarms = condition.get_score(model, FALSE_ALARM_RATE.name)
    distance = condition.get_score(model, CURVE_DISTANCE.name)
    assert false_alarms is not None and distance is not None
    finding = (
        f"{model} misses {_format_miss_rates(condition, model)}, with "
        f"{format_value(false_alarms.metric, false_alarms.value)} false alarms. The RMS distance of its curves from "
        f"people's is {format_score_with_interval(distance)}"
    )
    if correlation := condition.get_score(model, CURVE_CORRELATION.name):
        finding += f", and their correlation is {format_score_with_interval(correlation)}"
    return f"{finding}."


def _plot_error_curves(condition: ConditionResults) -> Iterator[ReportFigure]:
    curves = condition.get_table("error_curves")
    styles = get_line_styles(condition.models) | {HUMAN_NAME: HUMAN_STYLE}
    figure, axes = create_panels(1, len(DIRECTION_TITLES), 2.1 + get_legend_height(len(styles), 4), sharey=True)
    for (direction, title), panel in zip(DIRECTION_TITLES.items(), axes.flat, strict=True):
        for model, rows in curves[curves["direction"] == direction].groupby("model", sort=False):
            label = "people (second-hand)" if model == HUMAN_NAME else model
            panel.plot(rows["angle"], 100 * rows["error"], **styles[model], **make_label(label))
            bounds = (100 * rows["low"], 100 * rows["high"])
            panel.fill_between(rows["angle"], *bounds, color=styles[model]["color"], alpha=0.1, linewidth=0)
        panel.set(title=title, xlabel="Rotation from 0° (degrees)", xticks=TEST_ANGLES, ylim=(-3, 103))
    axes[0, 0].set_ylabel("Targets missed (%)")
    add_legend(figure, axes, 4)
    caption = (
        "Miss rates with 95% intervals, over people's errors in Bülthoff and Edelman (1992), cited second-hand. The "
        "training views are at 0°, 15°, 60°, 75° and 90° in interpolation and at 15° in extrapolation. A model stores "
        "them exactly, and people do not."
    )
    yield ReportFigure("error-curves", "Errors on unseen views, beside people's", caption, figure)


class PaperclipExperimentReport(TaskReport):
    """The scores and report of the task `bulthoff-edelman`."""

    metric_specs = METRIC_SPECS

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_experiment_section(condition)
