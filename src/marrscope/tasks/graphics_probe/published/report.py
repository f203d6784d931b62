"""The findings, tables and figures that only the published probes have."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from marrscope.report.formatting import build_table_from_frame
from marrscope.report.section import ReportFigure, ReportTable
from marrscope.report.style import create_panels, create_wide_panel, show_image_grid
from marrscope.runs.condition_results import ConditionResults
from marrscope.tasks.graphics_probe.outputs import MEAN_DEPTH_BASELINE, POSITIVE_CONTROL_NAME
from marrscope.tasks.graphics_probe.report.stages import (
    format_level_names,
    format_stages_by_level,
    get_model_rows,
    summarize_stage_counts,
)
from marrscope.tasks.graphics_probe.scores import LEVEL_METRICS
from marrscope.tasks.graphics_probe.stage_classification import MIN_INPUT_GAIN
from marrscope.utils.filenames import slugify_text

SELECTIVITY_COLUMNS = ("idle_share", "view_index", "view_null", "view_p", "part_index", "part_null", "part_p")


def _get_baseline_normal_error(condition: ConditionResults) -> float | None:
    baselines = condition.get_table("baselines")
    if baselines.empty:
        return None
    return baselines.set_index("baseline").loc[MEAN_DEPTH_BASELINE, "normal_error"]


def describe_inaccurate_surfaces(rows: pd.DataFrame, baseline_error: float | None) -> list[str]:
    """Return a finding for each level that some seed classifies as 3D with a normal error above `baseline_error`.

    Args:
        rows: One model's `level`, `paper_stage` and `normal_error`, with a row for each seed and level.
        baseline_error: Of the average depth map; None if the true surface is unknown.
    """
    if baseline_error is None:
        return []
    findings = []
    for level, level_rows in rows.groupby("level", sort=False):
        is_inaccurate = (level_rows["paper_stage"] == "3D") & (level_rows["normal_error"] > baseline_error)
        if is_inaccurate.any():
            findings.append(
                f"In {is_inaccurate.sum()} of {len(level_rows)} seeds, the {level} level is 3D by that rule although "
                f"its normal error is above the {MEAN_DEPTH_BASELINE}'s: its depth varies, but is not the true shape."
            )
    return findings


def _describe_rotation(condition: ConditionResults, rows: pd.DataFrame) -> str:
    """Return a phrase on the yaw and the normals in `rows` of `published.csv`, averaged over seeds."""
    phrase = f"a yaw spread of {rows['yaw_spread'].mean():.0f}°"
    if "yaw_correlation" in rows and rows["yaw_correlation"].notna().all():
        phrase += f" (r = {rows['yaw_correlation'].mean():.2f} with the labels)"
    baseline_error = _get_baseline_normal_error(condition)
    if baseline_error is None:
        return phrase
    reduction = 1 - rows["normal_error"].mean() / baseline_error
    direction = "below" if reduction >= 0 else "above"
    return f"{phrase} and a normal error {abs(reduction):.0%} {direction} the {MEAN_DEPTH_BASELINE}'s"


def _describe_nonconvergence(rows: pd.DataFrame, model: str) -> list[str]:
    if "converged" not in rows:  # format version 1
        return []
    failed_rows = rows[~rows["converged"].astype(bool)]
    if failed_rows.empty:
        return []
    first = failed_rows.iloc[0]
    return [
        f"The training of {model} did not converge at {format_level_names(list(failed_rows['level'].unique()))}, in "
        f"{failed_rows['seed'].nunique()} of {rows['seed'].nunique()} seeds, and the published rule gives no stage "
        f"there. At the {first['level']} level of seed {first['seed']}, {first['convergence_reason']}. Raise --steps."
    ]


def describe_published_probes(condition: ConditionResults, model: str) -> list[str]:
    """Return the findings on the published probes of `model` in `condition`, if it has any."""
    rows = get_model_rows(condition, "published", model)
    if rows.empty:
        return []
    findings = _describe_nonconvergence(rows, model)
    stage_rows = get_model_rows(condition, "stages", model)
    if (stage_rows["paper_stage"] == "none").all():
        return findings
    stages = stage_rows.groupby("level", sort=False)["paper_stage"].agg(summarize_stage_counts)
    finding = f"By the published rule, {model}'s jointly trained probes are {format_stages_by_level(stages)}."
    input_gains = rows.groupby("level", sort=False)["input_gain"].mean()
    failed_levels = list(input_gains.index[input_gains <= MIN_INPUT_GAIN])
    if failed_levels:
        finding += (
            f" At {format_level_names(failed_levels)} they reconstruct no better than the mean training image, so the "
            "rule is uninformative there."
        )
    for level, level_rows in rows.groupby("level", sort=False):
        finding += f" The {level} level has {_describe_rotation(condition, level_rows)}."
    classified_rows = rows.merge(stage_rows[["level", "seed", "paper_stage"]])
    return [*findings, finding, *describe_inaccurate_surfaces(classified_rows, _get_baseline_normal_error(condition))]


def describe_positive_control(condition: ConditionResults) -> list[str]:
    """Return the findings on the positive control of `condition`, if it has one."""
    rows = get_model_rows(condition, "published", POSITIVE_CONTROL_NAME)
    if rows.empty:
        return []
    finding = f"The positive control, unsup3d's separate encoders, has {_describe_rotation(condition, rows)}."
    return [finding, *_describe_nonconvergence(rows, POSITIVE_CONTROL_NAME)]


def describe_published_method(condition: ConditionResults) -> list[str]:
    """Return the sentence on the joint training for the methods of `condition`, if it has published probes."""
    history = condition.get_table("history")
    if history.empty:
        return []
    step_count = int(history["step"].max()) + 1
    return [
        f"Each network was trained from random weights for {step_count:,} steps, jointly with the published probes of "
        "all its levels, to reconstruct the training images without labels."
    ]


def build_published_tables(condition: ConditionResults) -> list[ReportTable]:
    """Return the published probes' scores and selectivity in `condition`, or no tables if it has none."""
    published = condition.get_table("published")
    if published.empty:
        return []
    means = published.groupby(["model", "level"], sort=False).mean(numeric_only=True).reset_index()
    means = means.rename(columns={"redrawing_error": "reconstruction_error"})
    scores = means.filter(["model", "level", "reconstruction_error", *LEVEL_METRICS, "coverage", "hollow"])
    selectivity = means.filter(["model", "level", *SELECTIVITY_COLUMNS]).dropna(subset="idle_share")
    score_caption = (
        "Means over seeds. Coverage is the fraction of the image that the surface reaches. A hollow surface is "
        "reversed in depth before it is scored."
    )
    selectivity_caption = (
        "Means over seeds. The view and part indices are the fractions of the activation's variance that yaw and "
        "position explain; their null values are from permutations."
    )
    return [
        build_table_from_frame("Scores of the published probes", scores, score_caption),
        build_table_from_frame("Selectivity of the published probes", selectivity, selectivity_caption),
    ]


def _plot_activation_by_yaw(activation: pd.DataFrame, model: str) -> ReportFigure:
    figure, axes = create_panels(1, activation["level"].nunique(), 1.8, sharey=True)
    for panel, (level, level_rows) in zip(axes.flat, activation.groupby("level", sort=False), strict=True):
        for _, rows in level_rows.groupby("probe"):
            bin_labels = [f"{row.yaw_from:g}\n{row.yaw_to:g}" for row in rows.itertuples()]
            panel.plot(bin_labels, rows["activation"], "o-", linewidth=0.8)
        panel.set(title=level.capitalize(), xlabel="Yaw, from and to (°)")
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    axes[0, 0].set_ylabel("Active area")
    caption = "One line for each probe, for the first seed. The line of a view-selective probe is not flat."
    return ReportFigure(f"activation-{slugify_text(model)}", f"Activation by yaw: {model}", caption, figure)


def _plot_top_activations(condition: ConditionResults, model: str, levels: list[str]) -> ReportFigure:
    image_rows = []
    labels = []
    for level in levels:
        probe_indices = condition.get_array("activators", model, level, "probes")
        images = condition.get_array("activators", model, level, "pictures")
        assert probe_indices is not None and images is not None
        image_rows.append(images)
        labels += [f"{level}, probe {probe_index}" for probe_index in probe_indices]
    figure, panel = create_wide_panel(0.1 + 0.4 * len(labels))
    pitch = show_image_grid(panel, np.concatenate(image_rows))
    panel.set_yticks((np.arange(len(labels)) + 0.5) * pitch, labels)
    caption = (
        "For the most active probes of each level, the test images that activate each most. Beside each image is its "
        "frontal albedo, orange where that probe is active."
    )
    return ReportFigure(f"activators-{slugify_text(model)}", f"Top activations of each probe: {model}", caption, figure)


def plot_activation_figures(condition: ConditionResults, model: str) -> Iterator[ReportFigure]:
    """Yield the activation by yaw and the top activations of the published probes of `model` in `condition`."""
    activation = get_model_rows(condition, "activation", model)
    if activation.empty:
        return
    activation = activation[activation["seed"] == activation["seed"].iloc[0]]
    yield _plot_activation_by_yaw(activation, model)
    yield _plot_top_activations(condition, model, list(activation["level"].unique()))
