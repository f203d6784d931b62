"""Figures of the probes' scores by level, and of their stages across a sweep."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from marrscope.report.section import ReportFigure
from marrscope.report.style import (
    add_legend,
    create_panels,
    create_wide_panel,
    get_legend_height,
    get_line_styles,
    make_label,
)
from marrscope.runs.condition_results import ConditionResults, list_conditions
from marrscope.runs.run import Run
from marrscope.tasks.graphics_probe.outputs import MEAN_DEPTH_BASELINE
from marrscope.tasks.graphics_probe.scores import LEVEL_METRICS
from marrscope.tasks.graphics_probe.stage_classification import STAGES

PANEL_TITLES = {
    "relief_gain": "Error reduction by relief",
    "solid_gain": "Error reduction by solid",
    "yaw_correlation": "Fitted against true yaw (r)",
    "yaw_spread": "Spread of fitted yaw (°)",
    "normal_error": "Normal error (°)",
}
MAX_PANEL_COUNT = 4
REFERENCE_COLOR = "#999999"


def _plot_score(panel: Axes, condition: ConditionResults, score_name: str, levels: list[str]) -> None:
    styles = get_line_styles(condition.models)
    has_one_level = len(levels) == 1
    for model, rows in condition.get_table("stages").groupby("model", sort=False):
        is_input = rows["level"].iloc[0] == "input"  # raw pixels have one score, which spans the panel
        points = []
        for position, level in enumerate(levels):
            score = condition.get_score(model, f"input_{score_name}" if is_input else f"{level}_{score_name}")
            if score is not None:
                points.append((position, score.value, score.low, score.high))
        positions, values, lows, highs = np.array(points).T
        color = styles[model]["color"]
        marker = "o" if has_one_level or not is_input else ""
        panel.plot(positions, values, marker=marker, **styles[model], **make_label(model))
        if has_one_level:
            panel.vlines(positions, lows, highs, color=color, linewidth=0.8)
        else:
            panel.fill_between(positions, lows, highs, color=color, alpha=0.1, linewidth=0)
    panel.set(title=PANEL_TITLES[score_name], xticks=range(len(levels)), xticklabels=levels)
    if LEVEL_METRICS[score_name].unit == "fraction":
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.axhline(0, color=REFERENCE_COLOR, linewidth=0.6)
    if score_name == "normal_error":
        error = condition.get_table("baselines").set_index("baseline").loc[MEAN_DEPTH_BASELINE, "normal_error"]
        panel.axhline(error, color=REFERENCE_COLOR, linewidth=0.8, **make_label(MEAN_DEPTH_BASELINE))


def plot_level_scores(condition: ConditionResults) -> ReportFigure:
    """Return the figure of each model's scores against the level, for one `condition`."""
    stages = condition.get_table("stages")
    score_names = [name for name in PANEL_TITLES if name in stages and stages[name].notna().any()]
    if len(score_names) > MAX_PANEL_COUNT:
        score_names.remove("yaw_spread")
    levels = [level for level in stages["level"].unique() if level != "input"] or ["input"]
    figure, axes = create_panels(1, len(score_names), 1.7 + get_legend_height(stages["model"].nunique()))
    for panel, score_name in zip(axes.flat, score_names, strict=True):
        _plot_score(panel, condition, score_name, levels)
    add_legend(figure, axes)
    caption = (
        "The scores that determine each stage, with 95% intervals. Error reductions are relative to the flat probe, on "
        "test identities."
    )
    return ReportFigure("probes", "Probe scores by level", caption, figure)


def plot_stage_sweep(run: Run) -> Iterator[ReportFigure]:
    """Yield a grid of each level's most frequent stage in each condition of `run`, if it has stages."""
    if "stages" not in run.tables:
        return
    groups = run.stages.groupby(["model", "level", "condition"], sort=False)
    stage_grid = groups["stage"].agg(lambda stages: stages.mode()[0]).unstack(sort=False)
    stage_indices = stage_grid.map(lambda stage: STAGES.index(stage) if stage in STAGES else np.nan)
    figure, panel = create_wide_panel(0.8 + 0.22 * len(stage_grid))
    panel.imshow(stage_indices.to_numpy(float), cmap="Blues", vmin=0, vmax=5, aspect="auto")
    for (row, column), stage in np.ndenumerate(stage_grid.fillna("").to_numpy()):
        panel.text(column, row, stage, ha="center", va="center")
    conditions = list_conditions(run)
    labels = [conditions[index].label for index in stage_grid.columns]
    panel.set_xticks(range(len(labels)), labels, rotation=30 if len(labels) > 7 else 0)
    panel.set_yticks(range(len(stage_grid)), [f"{model}: {level}" for model, level in stage_grid.index])
    yield ReportFigure("stages", "Stages across the sweep", "The most frequent stage over seeds.", figure)
