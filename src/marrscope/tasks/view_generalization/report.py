"""The report section of view generalization."""

from collections.abc import Iterable
from itertools import chain

from marrscope.config.names import AXES, SHORTCUT_NAME, SPHERE_AXIS, VISUAL_HULL
from marrscope.report.findings import describe_control_comparison, describe_method, select_reported_models
from marrscope.report.formatting import format_score_with_interval, format_value, join_with_and
from marrscope.report.section import ReportFigure, ReportSection
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults
from marrscope.runs.run import Run
from marrscope.tasks.view_generalization.figures import (
    build_condition_figures,
    build_object_sheet_figure,
    build_reconstruction_figure,
    build_sweep_accuracy_figure,
)
from marrscope.tasks.view_generalization.metrics import METRIC_SPECS

THEORY_TITLES = {
    "2d-matching": "2D matching",
    "interpolation": "view interpolation",
    "linear-combination": "a linear combination of views",
    "full-3d": "full 3D",
}
METHOD = (
    "View generalisation follows Siddiqui, Krueger and Breuel (2023); a frozen network predicts the object whose "
    "training view has the highest cosine similarity, and training views are excluded from every average"
)


def _describe_unseen_accuracy(condition: ConditionResults, model: str) -> list[str]:
    accuracy = condition.get_score(model, "unseen_accuracy")
    if accuracy is None:
        return []
    view_count = condition.settings["views"]
    object_count = int(condition.settings["classes"])
    # Photos both on and off the turntable's ring are trained on the ring, which need not come first in the table.
    has_off_ring_views = condition.get_score(model, "sphere_accuracy") is not None
    axis = "y" if has_off_ring_views else condition.get_table("accuracy")["axis"].iloc[0]
    train_views = "training views" if view_count > 1 else "training view"
    test_views = "unseen views" if axis == SPHERE_AXIS else f"unseen views about {axis}"
    sentence = (
        f"From {view_count:g} {train_views} of each of {object_count:,} objects, {model} recognises "
        f"{format_score_with_interval(accuracy)} of {test_views}, where chance is {100 / object_count:.2g}%."
    )
    return [sentence + describe_control_comparison(condition, model, "unseen_accuracy")]


def _describe_other_axes(condition: ConditionResults, model: str) -> list[str]:
    clauses = []
    for axis in AXES:
        accuracy = condition.get_score(model, f"{axis}_accuracy")
        if accuracy is not None:
            clauses.append(f"{format_value(accuracy.metric, accuracy.value)} about {axis}")
    if not clauses:
        return []
    return [f"About axes with no training views, it recognises {join_with_and(clauses)}."]


def _describe_tuning(condition: ConditionResults, model: str) -> list[str]:
    half_width = condition.get_score(model, "tuning_half_width")
    mirror_accuracy = condition.get_score(model, "mirror_accuracy")
    if half_width is None or mirror_accuracy is None:
        return []
    decline = "never falls halfway to chance"
    if half_width.value < 180:
        decline = f"falls halfway to chance at {format_score_with_interval(half_width)}"
    mirror_text = format_value(mirror_accuracy.metric, mirror_accuracy.value)
    return [f"From a single view its accuracy {decline}, and is {mirror_text} at 180°."]


def _describe_verdict(condition: ConditionResults, model: str) -> list[str]:
    verdicts = condition.get_table("verdicts")
    sentences = []
    for row in verdicts[verdicts["model"] == model].itertuples():
        if row.verdict in THEORY_TITLES:
            sentences.append(f"{model} behaves like {THEORY_TITLES[row.verdict]}.")
        else:
            sentences.append(f"The verdict on {model} is inconclusive.")
        sentences.append(row.reason)
    return sentences


def _describe_shortcut(condition: ConditionResults) -> list[str]:
    accuracy = condition.get_score(SHORTCUT_NAME, "unseen_accuracy")
    if accuracy is None or SHORTCUT_NAME in condition.model_names:
        return []
    return [
        "A shortcut without 3D, the sorted heights of each paperclip's vertices, recognises "
        f"{format_value(accuracy.metric, accuracy.value)} of the same views, so accuracy about y does not prove 3D."
    ]


def _describe_hull_control(condition: ConditionResults) -> list[str]:
    accuracy = condition.get_score(VISUAL_HULL, "new_axis_accuracy")
    if accuracy is None or VISUAL_HULL in condition.model_names:
        return []
    return [
        "A visual hull, carved from the same training images and their poses, recognises "
        f"{format_value(accuracy.metric, accuracy.value)} of the views 60° to 90° about a new axis."
    ]


def _list_findings(condition: ConditionResults) -> list[str]:
    findings = []
    for model in select_reported_models(condition):
        findings += _describe_unseen_accuracy(condition, model)
        details = [
            *_describe_verdict(condition, model),
            *_describe_other_axes(condition, model),
            *_describe_tuning(condition, model),
        ]
        if details:
            findings.append(" ".join(details))
    return findings + _describe_shortcut(condition) + _describe_hull_control(condition)


def build_view_section(condition: ConditionResults) -> ReportSection:
    """Return the findings, verdict row and figures of `condition`; empty if it has no `accuracy` table."""
    if condition.get_table("accuracy").empty:
        return ReportSection()
    verdicts = condition.get_table("verdicts")
    return ReportSection(
        findings=_list_findings(condition),
        methods=describe_method(condition, "unseen_accuracy", METHOD),
        text_rows={} if verdicts.empty else {"Verdict": verdicts.set_index("model")["verdict"].to_dict()},
        figures=chain(build_condition_figures(condition), build_reconstruction_figure(condition)),
        stimulus_figures=build_object_sheet_figure(condition),
    )


class ViewGeneralizationReport(TaskReport):
    """The scores and report of the task `views`."""

    metric_specs = METRIC_SPECS

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_view_section(condition)

    @classmethod
    def build_sweep_figures(cls, run: Run) -> Iterable[ReportFigure]:
        return build_sweep_accuracy_figure(run)
