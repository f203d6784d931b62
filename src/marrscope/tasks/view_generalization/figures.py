"""Figures of view generalization."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import PercentFormatter

from marrscope.config.names import AXES, AXIS_PAIRS, SPHERE_AXIS
from marrscope.geometry import wrap_degrees
from marrscope.report.angle_plots import center_angle_curve, format_angle_axis
from marrscope.report.section import ReportFigure
from marrscope.report.style import (
    add_legend,
    create_panels,
    create_wide_panel,
    get_legend_height,
    get_line_styles,
    make_label,
    show_image_grid,
)
from marrscope.runs.condition_results import ConditionResults, list_conditions
from marrscope.runs.run import Run
from marrscope.tasks.view_generalization.metrics import METRICS_BY_NAME

MAX_MAP_MODELS = 4
MAX_SWEEP_CURVES = 12
SIGNATURE_SCORES = ("between_gain", "reach_gain", "new_axis_accuracy")
TRAIN_VIEW_COLOR = "#d55e00"


def _plot_baseline(panel: Axes, curve: pd.DataFrame) -> None:
    angles = curve["angle"]
    baseline = curve["baseline"]
    panel.plot(angles, baseline, color="#777777", linewidth=0.8, **make_label("view-based baseline"))
    upper_edge = np.maximum(curve["accuracy"], baseline)
    panel.fill_between(angles, baseline, upper_edge, color="#e69f00", alpha=0.4, linewidth=0, **make_label("gain"))


def _plot_axis_curves(panel: Axes, condition: ConditionResults, rows: pd.DataFrame, show_baseline: bool) -> None:
    """Plot each model's accuracy in `rows`, which are about one axis, and mark the training views."""
    styles = get_line_styles(condition.models)
    for model, model_rows in rows.groupby("model", sort=False):
        curve = center_angle_curve(model_rows)
        panel.plot(curve["angle"], curve["accuracy"], **styles[model], **make_label(model))
        if model not in condition.model_names:
            continue
        if show_baseline and curve["baseline"].notna().all():
            _plot_baseline(panel, curve)
        else:
            color = styles[model]["color"]
            panel.fill_between(curve["angle"], curve["low"], curve["high"], color=color, alpha=0.12, linewidth=0)
    train_angles = wrap_degrees(rows[rows["seen"]]["angle"].unique())
    panel.plot(train_angles, np.zeros(len(train_angles)), "^", color="black", clip_on=False, zorder=5)


def _build_accuracy_figure(condition: ConditionResults) -> Iterator[ReportFigure]:
    accuracy = condition.get_table("accuracy")
    tuning = condition.get_table("tuning")
    axis_names = [axis for axis in accuracy["axis"].unique() if axis in AXES]
    if not axis_names:
        return
    styles = get_line_styles(condition.models)
    show_baseline = len(condition.model_names) == 1 and condition.run.summary["command"] == "views"
    panel_count = len(axis_names) + (0 if tuning.empty else 1)
    legend_columns = 1 if panel_count == 1 else 3
    legend_entries = len(styles) + (2 if show_baseline else 0)
    height = 1.9 + get_legend_height(legend_entries, legend_columns)
    figure, panels = create_panels(1, panel_count, height, sharey=True)
    for panel, axis in zip(panels.flat, axis_names, strict=False):
        _plot_axis_curves(panel, condition, accuracy[accuracy["axis"] == axis], show_baseline)
        format_angle_axis(panel, f"About {axis}")
    for model, model_rows in tuning.groupby("model", sort=False):
        curve = center_angle_curve(model_rows)
        panels[0, -1].plot(curve["angle"], curve["accuracy"], **styles[model])
        format_angle_axis(panels[0, -1], f"From one view, about {axis_names[0]}")
    panels[0, 0].set_ylabel("Accuracy")
    add_legend(figure, panels, legend_columns)
    shading = "Bands are 95% intervals over objects."
    if show_baseline and not tuning.empty:
        shading = "The grey baseline is the single-view tuning curve, shifted to each training view."
    caption = (
        f"Accuracy against rotation. Triangles mark training views. {shading} A peak at 180° comes from mirror "
        "images, not from 3D."
    )
    yield ReportFigure("accuracy", "Accuracy by view", caption, figure)


def _plot_pair_map(panel: Axes, rows: pd.DataFrame, pair: str, train_rows: pd.DataFrame) -> ScalarMappable:
    grid = rows.pivot_table("accuracy", "angle2", "angle")
    mesh = panel.pcolormesh(grid.columns, grid.index, grid, vmin=0, vmax=1, rasterized=True)
    ticks = range(-90, 181, 90)
    panel.set(xlabel=f"About {pair[0]} (°)", ylabel=f"Then about {pair[1]} (°)", xticks=ticks, yticks=ticks, aspect=1)
    # Training views about one axis can lie between the cells of the map.
    first_angles = wrap_degrees(train_rows[train_rows["axis"] == pair[0]]["angle"].to_numpy())
    second_angles = wrap_degrees(train_rows[train_rows["axis"] == pair[1]]["angle"].to_numpy())
    panel.plot(first_angles, np.zeros_like(first_angles), "o", color=TRAIN_VIEW_COLOR)
    panel.plot(np.zeros_like(second_angles), second_angles, "o", color=TRAIN_VIEW_COLOR)
    return mesh


def _build_map_figure(condition: ConditionResults) -> Iterator[ReportFigure]:
    accuracy = condition.get_table("accuracy")
    rows = accuracy[accuracy["axis"].isin([*AXIS_PAIRS, SPHERE_AXIS])]
    if rows.empty:
        return
    rows = rows.assign(angle=wrap_degrees(rows["angle"].to_numpy()), angle2=wrap_degrees(rows["angle2"].to_numpy()))
    models = condition.model_names[:MAX_MAP_MODELS]
    pairs = rows["axis"].unique()
    figure, panels = create_panels(len(models), len(pairs), 2.2 * len(models))
    for model_panels, model in zip(panels, models, strict=True):
        for panel, pair in zip(model_panels, pairs, strict=True):
            cells = rows[(rows["model"] == model) & (rows["axis"] == pair)]
            if pair == SPHERE_AXIS:
                mappable = panel.scatter(cells["angle"], cells["angle2"], c=cells["accuracy"], vmin=0, vmax=1, s=25)
                panel.set(xlabel="Azimuth (°)", ylabel="Elevation (°)")
            else:
                mappable = _plot_pair_map(panel, cells, pair, accuracy[accuracy["seen"]])
            train_cells = cells[cells["seen"]]
            panel.plot(train_cells["angle"], train_cells["angle2"], "o", color=TRAIN_VIEW_COLOR)
            panel.set_title(model)
    figure.colorbar(mappable, ax=panels, label="Accuracy", format=PercentFormatter(1), shrink=0.8 / len(models))
    caption = "Accuracy over pairs of rotations. Dots mark training views."
    yield ReportFigure("pairs", "Rotation about two axes", caption, figure)


def _build_signature_figure(condition: ConditionResults) -> Iterator[ReportFigure]:
    recorded_names = {metric.name for metric in condition.metrics}
    names = [name for name in SIGNATURE_SCORES if name in recorded_names]
    if not names:
        return
    styles = get_line_styles(condition.models)
    figure, panels = create_panels(1, len(names), 0.8 + 0.2 * len(styles), sharey=True)
    for panel, name in zip(panels.flat, names, strict=True):
        for position, (model, style) in enumerate(styles.items()):
            score = condition.get_score(model, name)
            if score is not None:
                panel.plot([score.low, score.high], [position, position], color=style["color"])
                panel.plot([score.value], [position], "o", color=style["color"])
        panel.axvline(0, color="#999999", linewidth=0.6)
        panel.set_title(METRICS_BY_NAME[name].title)
        panel.set(yticks=range(len(styles)), yticklabels=list(styles), ylim=(len(styles) - 0.5, -0.5))
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    caption = "The scores that determine the verdict, with 95% intervals. Gains are over a single training view."
    yield ReportFigure("signatures", "Signature scores", caption, figure)


def _build_loss_figure(condition: ConditionResults) -> Iterator[ReportFigure]:
    rows = condition.get_table("training")
    if rows.empty:
        return
    styles = get_line_styles(condition.models)
    figure, panels = create_panels(1, 1, 1.7 + get_legend_height(len(condition.model_names), 1))
    for (model, _seed), seed_rows in rows.groupby(["model", "seed"], sort=False):
        panels[0, 0].plot(seed_rows["step"], seed_rows["loss"], **styles[model], **make_label(model))
    panels[0, 0].set(xlabel="Training step", ylabel="Cross-entropy", ylim=0)
    add_legend(figure, panels, 1)
    yield ReportFigure("loss", "Training loss", "The loss on the training views, with one line per seed.", figure)


def build_condition_figures(condition: ConditionResults) -> Iterator[ReportFigure]:
    """Yield the accuracy curves, signature scores, two-axis maps and loss curves that `condition` has data for."""
    yield from _build_accuracy_figure(condition)
    yield from _build_signature_figure(condition)
    yield from _build_map_figure(condition)
    yield from _build_loss_figure(condition)


def build_object_sheet_figure(condition: ConditionResults) -> Iterator[ReportFigure]:
    """Yield the contact sheet of the objects of `condition`, if it has one."""
    images = condition.get_array("sheets", "objects")
    if images is None:
        return
    labels = condition.get_table("sheet")
    row_count, column_count = images.shape[:2]
    figure, panel = create_wide_panel(0.35 + 6 * row_count / column_count)
    tile_pitch = show_image_grid(panel, images)
    column_titles = []
    for view in labels[:column_count].itertuples():
        title = f"{view.axis} {wrap_degrees(float(view.angle)):.4g}°"
        column_titles.append(f"{title}\ntraining" if view.seen else title)
    row_titles = [name[-24:] for name in labels["object"][::column_count]]
    panel.set_xticks((np.arange(column_count) + 0.5) * tile_pitch, column_titles)
    panel.set_yticks((np.arange(row_count) + 0.5) * tile_pitch, row_titles, fontsize=6)
    panel.xaxis.tick_top()
    caption = "The first objects, in training views and in some test views."
    yield ReportFigure("objects", "Stimuli: objects", caption, figure)


def build_reconstruction_figure(condition: ConditionResults) -> Iterator[ReportFigure]:
    """Yield the first objects of `condition` beside their hulls, if it has reconstructions."""
    table = condition.get_table("reconstructions")
    if table.empty:
        return
    images = condition.get_array("sheets", "reconstructions", int(table["seed"].iloc[0]))
    assert images is not None
    row_count, column_count = images.shape[:2]
    figure, panel = create_wide_panel(0.35 + 6 * row_count / column_count)
    tile_pitch = show_image_grid(panel, images)
    column_titles = np.resize(["object", "hull"], column_count)
    row_titles = [name[-24:] for name in table["object"][:row_count]]
    panel.set_xticks((np.arange(column_count) + 0.5) * tile_pitch, column_titles)
    panel.set_yticks((np.arange(row_count) + 0.5) * tile_pitch, row_titles, fontsize=6)
    panel.xaxis.tick_top()
    caption = "The first objects in test views, each beside the visual hull that was carved from its training views."
    yield ReportFigure("reconstructions", "Reconstructions", caption, figure)


def build_sweep_accuracy_figure(run: Run) -> Iterator[ReportFigure]:
    """Yield one accuracy curve per condition, if `run` has one model and at most `MAX_SWEEP_CURVES` conditions."""
    conditions = [condition for condition in list_conditions(run) if not condition.get_table("accuracy").empty]
    model_names = {name for condition in conditions for name in condition.model_names}
    if len(conditions) > MAX_SWEEP_CURVES or len(model_names) != 1:
        return
    (model,) = model_names
    figure, panels = create_panels(1, 1, 1.9 + get_legend_height(len(conditions), 1))
    colors = colormaps["plasma"](np.linspace(0, 0.9, len(conditions)))
    axis_names = []
    for condition, color in zip(conditions, colors, strict=True):
        rows = condition.get_table("accuracy")
        axis = rows["axis"].iloc[0]
        axis_names.append(axis)
        curve = center_angle_curve(rows[(rows["axis"] == axis) & (rows["model"] == model)])
        panels[0, 0].plot(curve["angle"], curve["accuracy"], color=color, linewidth=0.8, **make_label(condition.label))
    format_angle_axis(panels[0, 0], f"About {' or '.join(dict.fromkeys(axis_names))}")
    panels[0, 0].set_ylabel("Accuracy")
    add_legend(figure, panels, 1)
    caption = f"Accuracy of {model} against rotation, with one curve per condition."
    yield ReportFigure("sweep-accuracy", "Accuracy by view across the sweep", caption, figure)
