"""The findings of view planning."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from marrscope.report.findings import describe_method
from marrscope.report.formatting import format_score_with_interval, format_value, join_with_and
from marrscope.report.section import ReportSection
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults, ScoreRow
from marrscope.tasks.view_planning.figures import build_plan_figures
from marrscope.tasks.view_planning.metric_specs import GOAL_METRICS, METRIC_SPECS

MAX_LISTED_COUNT = 10
METHOD_TEXT = "Templates were selected greedily, with swaps, for a frozen model, and scored on held-out views"


def build_planning_section(condition: ConditionResults) -> ReportSection:
    """Return the findings, methods and figures of one `condition` of a `plan` run."""
    planned_metric = GOAL_METRICS[condition.settings["goal"]].by_method["planned"]
    return ReportSection(
        findings=[
            _describe_scores(condition),
            _describe_gain(condition),
            *_describe_recognizer(condition),
            *_describe_poorly_recognized_objects(condition),
            *_describe_indistinguishable_pairs(condition),
            *_describe_symmetries(condition),
        ],
        methods=describe_method(condition, planned_metric.name, METHOD_TEXT),
        figures=build_plan_figures(condition),
    )


def _get_method_score(condition: ConditionResults, method: str) -> ScoreRow:
    metric = GOAL_METRICS[condition.settings["goal"]].by_method[method]
    score = condition.get_score(condition.model_names[0], metric.name)
    assert score is not None
    return score


def _describe_scores(condition: ConditionResults) -> str:
    view_counts = condition.get_table("plan").groupby("object").size()
    count_range = f" (from {view_counts.min()} to {view_counts.max()})" if view_counts.nunique() > 1 else ""
    planned = format_score_with_interval(_get_method_score(condition, "planned"))
    even = _get_method_score(condition, "even")
    random = _get_method_score(condition, "random")
    if condition.settings["goal"] == "pose":
        result = f"has a mean pose error of {planned} on held-out views"
    else:
        result = f"recognizes {planned} of held-out views"
    return (
        f"With {view_counts.mean():.3g} planned views per object{count_range}, {condition.model_names[0]} {result}. "
        f"The same number of evenly spaced views gives {format_value(even.metric, even.value)}, and of random views "
        f"{format_value(random.metric, random.value)}."
    )


def _describe_gain(condition: ConditionResults) -> str:
    metric = GOAL_METRICS[condition.settings["goal"]].difference
    difference = condition.get_score(condition.model_names[0], metric.name)
    assert difference is not None
    text = format_score_with_interval(replace(difference, is_difference=True))
    if not difference.excludes_zero:
        return f"Planning does not differ significantly from even spacing: {text}. even.csv has those views."
    sign = 1 if metric.higher_is_better else -1
    if sign * difference.value < 0:
        return f"Planning is worse than even spacing: {text}. Use the views in even.csv."
    even_rows = condition.get_table("evidence").query("method == 'even'")
    matches_plan = sign * even_rows["value"] >= sign * _get_method_score(condition, "planned").value
    min_matching_count = even_rows.loc[matches_plan, "views"].min() if matches_plan.any() else np.inf
    max_insufficient_count = even_rows.loc[even_rows["views"] < min_matching_count, "views"].max()
    return (
        f"Planning changes that score by {text}. Even spacing needs more than {max_insufficient_count} views per "
        "object to match it."
    )


def _describe_recognizer(condition: ConditionResults) -> Iterator[str]:
    if "matching" not in condition.settings:  # release 0.1.0 measured another recognizer
        return
    yield "These scores are those of `marrscope identify --plan plan.csv`, before it rejects any photo as unknown."


def _describe_poorly_recognized_objects(condition: ConditionResults) -> Iterator[str]:
    if condition.settings["goal"] != "identity":
        return
    accuracies = condition.get_table("trials").groupby("object")["right"].mean().sort_values(kind="stable")
    threshold = _get_method_score(condition, "planned").value / 2
    labels = [f"{name} ({accuracy:.0%})" for name, accuracy in accuracies.items() if accuracy < threshold]
    if labels:
        yield (
            "The plan maximizes mean accuracy, and these objects score below half of that mean: "
            f"{join_with_and(labels, MAX_LISTED_COUNT)}."
        )


def _describe_indistinguishable_pairs(condition: ConditionResults) -> Iterator[str]:
    pairs = [f"{row.object} and {row.other}" for row in condition.get_table("lookalikes").itertuples()]
    if len(pairs) > MAX_LISTED_COUNT:
        pairs = [*pairs[:MAX_LISTED_COUNT], "and more in lookalikes.csv"]
    if pairs:
        yield f"This model cannot distinguish these objects from any view: {'; '.join(pairs)}."
    elif condition.get_table("plan")["object"].nunique() > 1:
        yield "No two objects are indistinguishable from every view."


def _describe_symmetries(condition: ConditionResults) -> Iterator[str]:
    names = [row.object for row in condition.get_table("symmetries").itertuples() if row.rotations > 1]
    if names:
        yield f"Pose error is measured up to symmetry for {join_with_and(names, MAX_LISTED_COUNT)}."


class ViewPlanningReport(TaskReport):
    """The scores and report of the task `plan`."""

    metric_specs = METRIC_SPECS

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_planning_section(condition)
