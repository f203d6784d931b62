"""The findings and figures of `compare --trials`."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from marrscope.report.contact_sheets import build_sample_sheet
from marrscope.report.findings import select_reported_models
from marrscope.report.formatting import format_score_with_interval, format_value
from marrscope.report.section import ReportFigure, ReportSection
from marrscope.report.style import add_legend, create_panels, get_legend_height, show_image_grid, wrap_label
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults
from marrscope.tasks.comparison.findings import describe_baseline_comparison, describe_relation
from marrscope.tasks.comparison.plots import get_subject_styles, plot_layer_curves, plot_reference_band
from marrscope.tasks.comparison.trials.metric_specs import HUMAN_NAME, create_trial_metrics

DISAGREEMENT_FILE = "disagreements"
MAX_DETAILED_CONDITIONS = 5  # with more, findings and figures describe the pooled trials only
DECISION_RULES = {
    "same-different": "answered same where the cosine similarity of its embeddings exceeded a threshold",
    "odd-one-out": "chose the image whose embedding had the lowest mean cosine similarity to the others",
    "match-to-sample": "chose the option whose embedding had the highest cosine similarity to the sample's",
}
COLUMN_TITLES = {"accuracy": "Accuracy", "auc": "AUC", "human_correlation": "Correlation with people"}


def build_trial_section(condition: ConditionResults) -> ReportSection:
    """Return the findings, methods and figures of one `condition` of the run."""
    groups = condition.get_table("trial_conditions")
    if groups.empty:
        return ReportSection()
    names = groups["trial_condition"].tolist()
    detailed_names = names if len(names) <= MAX_DETAILED_CONDITIONS else names[:1]
    findings = []
    for name in detailed_names:
        findings += _describe_people(condition, name)
        findings += [_describe_model(condition, model, name) for model in select_reported_models(condition)]
    if len(detailed_names) < len(names):
        findings.append(f"The other {len(names) - 1} conditions are in the tables.")
    kind = groups["kind"].iloc[0]
    method = (
        f"On each {kind} trial a model {DECISION_RULES[kind]}. Thresholds and best layers were chosen by "
        "cross-validation over trials. Intervals of scores that involve single responses add the jackknife variance "
        "over participants to that over trials."
    )
    return ReportSection(
        findings=findings,
        methods=[method],
        figures=chain(_plot_layers(condition, detailed_names), _plot_disagreements(condition, kind)),
        stimulus_figures=build_sample_sheet(condition),
    )


def _describe_people(condition: ConditionResults, name: str) -> list[str]:
    metrics = create_trial_metrics(name)
    accuracy = condition.get_score(HUMAN_NAME, metrics.accuracy.name)
    if accuracy is None:
        return []
    finding = f"{name}: people are right on {format_score_with_interval(accuracy)} of trials."
    split_half = condition.get_score(HUMAN_NAME, metrics.noise_ceiling.name)
    corrected = condition.get_score(HUMAN_NAME, metrics.corrected_noise_ceiling.name)
    if split_half is not None and corrected is not None:
        finding += (
            f" Halves of the group correlate at {format_score_with_interval(split_half)}, so a perfect model of them "
            f"would reach {format_value(corrected.metric, corrected.value)}."
        )
    return [finding]


def _describe_model(condition: ConditionResults, model: str, name: str) -> str:
    metrics = create_trial_metrics(name)
    accuracy = condition.get_score(model, metrics.accuracy.name)
    assert accuracy is not None
    finding = f"{name}: {model} is right on {format_score_with_interval(accuracy)}"
    if difference := condition.get_difference(model, HUMAN_NAME, metrics.accuracy.name):
        finding += f", {describe_relation(difference)} people"
    if best_layer := condition.get_score(model, metrics.best_layer_accuracy.name):
        finding += f". Its best layer is right on {format_score_with_interval(best_layer)}"
    finding += f"{describe_baseline_comparison(condition, model, (best_layer or accuracy).metric.name)}."
    if correlation := condition.get_score(model, metrics.human_correlation.name):
        finding += f" Its embedding's correlation with people is {format_score_with_interval(correlation)}"
        if partial := condition.get_score(model, metrics.partial_correlation.name):
            finding += f", and {format_score_with_interval(partial)} given the correct answer"
        finding += "."
    return finding


def _plot_layers(condition: ConditionResults, names: list[str]) -> Iterator[ReportFigure]:
    layers = condition.get_table("trial_layers")
    columns = [column for column in COLUMN_TITLES if layers[column].notna().any()]
    styles = get_subject_styles(condition)
    height = 1.5 * len(names) + get_legend_height(len(styles) + 1, 4) + 0.3
    figure, axes = create_panels(len(names), len(columns), height, sharex=True, sharey="col")
    for name, panels in zip(names, axes, strict=True):
        metrics = create_trial_metrics(name)
        references = {"accuracy": metrics.accuracy, "human_correlation": metrics.corrected_noise_ceiling}
        for column, panel in zip(columns, panels, strict=True):
            plot_layer_curves(panel, condition, layers[layers["trial_condition"] == name], column, styles)
            if column in references:
                score = condition.get_score(HUMAN_NAME, references[column].name)
                plot_reference_band(panel, score, "people, or their noise ceiling")
        panels[0].set_ylabel(wrap_label(name))
    for column, top_panel, bottom_panel in zip(columns, axes[0], axes[-1], strict=True):
        top_panel.set_title(COLUMN_TITLES[column])
        bottom_panel.set_xlabel("Depth in the network")
    add_legend(figure, axes, 4)
    caption = (
        "Each layer, pooled to a 4×4 grid, on the trials of each condition, with 95% intervals. Diamonds are the "
        "embeddings. The highest point of a curve is biased upward: cite the "
        "cross-validated best layer in the table of scores."
    )
    yield ReportFigure("trial-layers", "Trials by layer", caption, figure)


def _format_trial_title(row: pd.Series, kind: str) -> str:
    answer = row["answer"] if kind == "same-different" else f"answer {row['answer']}"
    outcome = {0: "wrong", 1: "right"}.get(row["correct"], "tied")
    return f"{wrap_label(row['trial'], 28)}, {answer}\npeople {row['human_accuracy']:.0%} right, model {outcome}"


def _plot_disagreements(condition: ConditionResults, kind: str) -> Iterator[ReportFigure]:
    trials = condition.get_table("trials")
    if "example" not in trials:
        return
    for model_number, model in enumerate(select_reported_models(condition), 1):
        examples = trials[(trials["model"] == model) & trials["example"].notna()].sort_values("example")
        if examples.empty:
            continue
        figure, axes = create_panels(2, len(examples) // 2, 2.6)
        for panel, (_, row) in zip(axes.flat, examples.iterrows(), strict=True):
            images = condition.get_array(DISAGREEMENT_FILE, model, int(row["example"]))
            assert images is not None
            show_image_grid(panel, images[np.newaxis])
            panel.set_title(_format_trial_title(row, kind), fontsize=6)
        axes[0, 0].set_ylabel("Easier for\npeople")
        axes[1, 0].set_ylabel("Easier for\nthe model")
        caption = (
            "The trials whose rank within their condition differs most between people's responses and the model's "
            "embedding. Images are in the order of the table, with any sample first. trials.csv lists every trial."
        )
        yield ReportFigure(f"disagreements-{model_number}", f"Where people and {model} disagree most", caption, figure)


class TrialComparisonReport(TaskReport):
    """The report of the task `compare-trials`."""

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_trial_section(condition)
