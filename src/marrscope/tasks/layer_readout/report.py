"""The findings and figure of the layer read-out."""

import math
from collections.abc import Iterator

from matplotlib.axes import Axes

from marrscope.report.contact_sheets import build_sample_sheet
from marrscope.report.findings import describe_control_comparison, describe_method, select_reported_models
from marrscope.report.formatting import format_score_with_interval
from marrscope.report.section import ReportFigure, ReportSection
from marrscope.report.style import add_legend, create_panels, get_legend_height, get_line_styles, make_label
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults
from marrscope.tasks.layer_readout.metric_specs import TARGET_METRICS

PANEL_TITLES = {
    "image": "Image",
    "normals": "Normals",
    "depth": "Depth",
    "object_shape": "Object shape",
    "yaw": "Yaw",
    "light": "Light",
}
# A model's finding reports the first of these targets that the stimuli have.
FINDING_TARGETS = {"object_shape": "Shape in the object's own frame", "yaw": "Yaw", "image": "The image"}
CAVEAT = "The read-out's only 2D baseline is raw pixels, so its scores are not evidence of 3D."
METHOD_TEXT = (
    "Each layer was pooled to a 4×4 grid, projected onto its leading principal components and read out by ridge "
    "regression, with the penalty and the layer selected by cross-validation on the training identities"
)


def build_readout_section(condition: ConditionResults) -> ReportSection:
    """Return the read-out's findings, methods and figures for one `condition`."""
    # In a comparison of runs with different `--tasks`, a condition or a model may have no read-out.
    measured_models = set(condition.get_table("layers")["model"])
    if not measured_models:
        return ReportSection()
    models = [model for model in select_reported_models(condition) if model in measured_models]
    return ReportSection(
        findings=[*(_describe_model(condition, model) for model in models), CAVEAT],
        methods=describe_method(condition, TARGET_METRICS["image"].name, METHOD_TEXT),
        figures=_plot_layer_scores(condition),
        stimulus_figures=build_sample_sheet(condition, "Stimuli of the read-out and probes"),
    )


def _describe_model(condition: ConditionResults, model: str) -> str:
    layers = condition.get_table("layers")
    best_layers = layers[(layers["model"] == model) & layers["best"]].set_index("target")["layer"]
    target = next(name for name in FINDING_TARGETS if name in best_layers.index)
    score = condition.get_score(model, TARGET_METRICS[target].name)
    assert score is not None
    if score.low > 0:
        location = model if best_layers[target] == model else f"{model}, best at {best_layers[target]},"
        result = f"can be decoded from {location} with"
    else:
        result = f"cannot be decoded significantly from {model}:"
    finding = f"{FINDING_TARGETS[target]} {result} R² {format_score_with_interval(score)}."
    finding += describe_control_comparison(condition, model, score.metric.name)
    normals_score = condition.get_score(model, TARGET_METRICS["normals"].name)
    if normals_score is not None:
        finding += f" Surface normals reach R² {format_score_with_interval(normals_score)}."
    return finding


def _plot_layer_scores(condition: ConditionResults) -> Iterator[ReportFigure]:
    layers = condition.get_table("layers")
    targets = layers["target"].unique()
    column_count = min(3, len(targets))
    row_count = math.ceil(len(targets) / column_count)
    height = 1.6 * row_count + get_legend_height(layers["model"].nunique(), column_count)
    figure, axes = create_panels(row_count, column_count, height, sharex=True)
    for panel, target in zip(axes.flat, targets, strict=False):
        _plot_target(panel, condition, target)
    for panel in axes.flat[len(targets) :]:
        panel.set_visible(False)
    for panel in axes[-1]:
        panel.set_xlabel("Depth in the network")
    for panel in axes[:, 0]:
        panel.set_ylabel("Held-out R²")
    add_legend(figure, axes, column_count)
    caption = (
        "Ridge regression from each layer, on held-out identities, with 95% intervals. Depth is the fraction of weight "
        "layers passed."
    )
    yield ReportFigure("layers", "Read-out by layer", caption, figure)


def _plot_target(panel: Axes, condition: ConditionResults, target: str) -> None:
    layers = condition.get_table("layers")
    styles = get_line_styles(condition.models)
    for model, rows in layers[layers["target"] == target].groupby("model", sort=False):
        marker = "o"
        if model == "pixels":  # The baseline has no layers, so it spans the panel.
            rows = rows.iloc[[0, 0]].assign(depth=[0, 1])
            marker = ""
        panel.plot(rows["depth"], rows["r2"], marker=marker, **styles[model], **make_label(model))
        color = styles[model]["color"]
        panel.fill_between(rows["depth"], rows["low"], rows["high"], color=color, alpha=0.1, linewidth=0)
    bottom, top = panel.get_ylim()
    panel.set(title=PANEL_TITLES[target], ylim=(min(0, bottom), min(1.02, top)))


class LayerReadoutReport(TaskReport):
    """The scores and report of the task `readout`."""

    metric_specs = tuple(TARGET_METRICS.values())

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_readout_section(condition)
