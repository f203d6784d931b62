"""Figures for the view claims, from rows of `curves.csv`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from marrscope.report.angle_plots import center_angle_curve, format_angle_axis
from marrscope.report.style import COLORS, add_legend, create_panels, make_label

_AXIS_STYLES: dict[str, dict[str, Any]] = {
    "x": {"color": COLORS[0], "linewidth": 0.6},
    "z": {"color": COLORS[2], "linewidth": 0.6},
    "y": {"color": COLORS[1], "linewidth": 1.2},
}


def _plot_condition(panel: Axes, rows: pd.DataFrame, title: str) -> None:
    curves = {axis: center_angle_curve(rows[rows["axis"] == axis]) for axis in _AXIS_STYLES}
    for axis, curve in curves.items():
        panel.plot(curve["angle"], curve["accuracy"], **_AXIS_STYLES[axis], **make_label(f"about {axis}"))
    y_curve = curves["y"]
    baseline = y_curve["baseline"]
    if baseline.notna().all():
        panel.plot(y_curve["angle"], baseline, color="#777777", linewidth=0.7, **make_label("view-based baseline"))
        upper_edge = np.maximum(y_curve["accuracy"], baseline)
        panel.fill_between(y_curve["angle"], baseline, upper_edge, color="#e69f00", alpha=0.4, linewidth=0)
    train_angles = y_curve["angle"][y_curve["seen"] > 0]
    panel.plot(train_angles, np.zeros(len(train_angles)), "^", color="black", markersize=2, clip_on=False)
    format_angle_axis(panel, title)
    panel.set(xlabel="", xticks=(-120, 0, 120))


def plot_accuracy_curves(rows: pd.DataFrame) -> Figure:
    """Plot accuracy against angle, with a column of panels for each condition in `rows` and a row for each variant.

    Studies with identical conditions have separate rows of panels; otherwise their conditions are side by side.
    """
    have_same_conditions = rows.groupby("study")["label"].agg(frozenset).nunique() == 1
    has_several_studies = rows["study"].nunique() > 1
    groups = rows.groupby(["study", "variant"] if have_same_conditions else ["variant"], sort=False)
    column_count = rows["label"].nunique()
    figure, axes = create_panels(len(groups), column_count, 0.5 + 1.2 * len(groups), sharex=True, sharey=True)
    for row_panels, (group_keys, group_rows) in zip(axes, groups, strict=True):
        for panel, (label, condition_rows) in zip(row_panels, group_rows.groupby("label", sort=False), strict=True):
            _plot_condition(panel, condition_rows, label)
        row_panels[0].set_ylabel("\n".join(group_keys) if has_several_studies else group_keys[-1])
    figure.supxlabel("Angle (°)", fontsize=7, x=0.55)
    add_legend(figure, axes, 2 if column_count == 1 else 4, "outside upper center")
    return figure


def plot_view_count_summary(rows: pd.DataFrame) -> Figure:
    """Plot mean test accuracy about y in `rows` against the number of training views, for each number of classes."""
    test_rows = rows.query("axis == 'y' and seen == 0")
    means = test_rows.groupby(["variant", "classes", "views"], sort=False)["accuracy"].mean()
    figure, axes = create_panels(1, rows["variant"].nunique(), 2.0, sharey=True)
    for panel, (variant, variant_means) in zip(axes.flat, means.groupby("variant", sort=False), strict=True):
        for color, (class_count, curve) in zip(COLORS, variant_means.groupby("classes"), strict=False):
            view_counts = curve.index.get_level_values("views")
            panel.plot(view_counts, curve, "o-", color=color, **make_label(f"{class_count:,} classes"))
        panel.set(title=variant, xlabel="Training views", ylim=(0, 1.03))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, axes, 4)
    return figure


def plot_axis_pair_maps(rows: pd.DataFrame) -> Figure:
    """Plot the accuracy in `rows` with 12 training views as a heatmap for each variant and pair of axes."""
    groups = rows.dropna(subset="angle2").query("views == 12").groupby(["variant", "axis"], sort=False)
    variant_count = rows["variant"].nunique()
    figure, axes = create_panels(variant_count, 3, 2.0 * variant_count)
    for panel, ((variant, axis_pair), pair_rows) in zip(axes.flat, groups, strict=True):
        grid = pair_rows.pivot_table("accuracy", "angle2", "angle")
        heatmap = panel.pcolormesh(grid.columns, grid.index, grid, vmin=0, vmax=1, rasterized=True)
        panel.set(title=variant, xlabel=f"About {axis_pair[0]} (°)", ylabel=f"Then about {axis_pair[1]} (°)", aspect=1)
    figure.colorbar(heatmap, ax=axes, label="Accuracy", format=PercentFormatter(1), shrink=0.6)
    return figure
