"""The scores of view generalization: their declarations, tuning curves, and the views that separate the theories."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from marrscope.geometry import wrap_degrees
from marrscope.metrics.spec import MetricSpec

if TYPE_CHECKING:
    from marrscope.tasks.view_generalization.view_split import ViewSplit

# All in degrees.
MIN_REACH_DISTANCE = 60.0
MIRROR_MARGIN = 15.0
MIN_NEW_AXIS_ANGLE = 60.0
MAX_NEW_AXIS_ANGLE = 90.0
ANGLE_EPSILON = 1e-6

_ACCURACY_BOUNDS = (0, 1)
_GAIN_BOUNDS = (-math.inf, 1)
METRIC_SPECS = (
    MetricSpec("unseen_accuracy", "Unseen-view accuracy", "fraction", _ACCURACY_BOUNDS, is_headline=True),
    MetricSpec("known_accuracy", "Accuracy on training views", "fraction", _ACCURACY_BOUNDS),
    MetricSpec("x_accuracy", "Accuracy about x", "fraction", _ACCURACY_BOUNDS, in_sweep_plots=True),
    MetricSpec("y_accuracy", "Accuracy about y", "fraction", _ACCURACY_BOUNDS),
    MetricSpec("z_accuracy", "Accuracy about z", "fraction", _ACCURACY_BOUNDS),
    MetricSpec("sphere_accuracy", "Accuracy off the ring", "fraction", _ACCURACY_BOUNDS),
    MetricSpec("unseen_gain", "Gain over the view-based baseline", "fraction", _GAIN_BOUNDS, in_sweep_plots=True),
    MetricSpec("tuning_half_width", "Single-view tuning half-width", "degrees", (0, 180)),
    MetricSpec("mirror_accuracy", "Single-view accuracy at 180°", "fraction", _ACCURACY_BOUNDS, higher_is_better=None),
    MetricSpec("between_accuracy", "Accuracy between training views", "fraction", _ACCURACY_BOUNDS),
    MetricSpec("between_gain", "Gain between training views", "fraction", _GAIN_BOUNDS),
    MetricSpec("reach_accuracy", "Accuracy beyond the training range", "fraction", _ACCURACY_BOUNDS),
    MetricSpec("reach_gain", "Gain beyond the training range", "fraction", _GAIN_BOUNDS),
    MetricSpec("new_axis_accuracy", "Accuracy about a new axis", "fraction", _ACCURACY_BOUNDS),
)
METRICS_BY_NAME = {metric.name: metric for metric in METRIC_SPECS}
SIGNATURE_GAINS = ("between_gain", "reach_gain")
SIGNATURE_METRICS = ("between_accuracy", "reach_accuracy", "new_axis_accuracy", *SIGNATURE_GAINS)


def compute_tuning_curves(correct_counts: np.ndarray, trial_counts: np.ndarray) -> np.ndarray:
    """Return single-view accuracy `[R, B]`. A bin without trials takes the value of the nearest bin that has some.

    Args:
        correct_counts: `[R, B]`, for R curves with B equal bins of angle.
        trial_counts: `[R, B]`.
    """
    bin_count = trial_counts.shape[-1]
    filled_bins = np.flatnonzero((trial_counts > 0).all(0))
    offsets = wrap_degrees((np.arange(bin_count)[:, None] - filled_bins) * 360 / bin_count)
    nearest_bins = filled_bins[np.abs(offsets).argmin(1)]
    return correct_counts[:, nearest_bins] / trial_counts[:, nearest_bins]


def compute_view_based_baseline(curves: np.ndarray, angles: np.ndarray, train_angles: tuple[float, ...]) -> np.ndarray:
    """Return the baseline `[R, A]` of Siddiqui et al.: the maximum of the tuning curve shifted to each training view.

    Args:
        curves: `[R, B]` tuning curves.
        angles: `[A]` test angles, in degrees.
        train_angles: In degrees.
    """
    bin_count = curves.shape[-1]
    baseline = np.zeros((len(curves), len(angles)))
    for train_angle in train_angles:
        lower_bins, fractions = np.divmod((angles - train_angle) % 360 * bin_count / 360, 1)
        lower_bins = lower_bins.astype(int)
        lower_values = curves[:, lower_bins % bin_count]
        upper_values = curves[:, (lower_bins + 1) % bin_count]
        baseline = np.maximum(baseline, (1 - fractions) * lower_values + fractions * upper_values)
    return baseline


def compute_half_width(curves: np.ndarray, chance: float) -> np.ndarray:
    """Return the angle `[R]` at which each of `curves` `[R, B]` first falls halfway from 1 to `chance`, or else 180."""
    bin_count = curves.shape[-1]
    offsets = np.arange(bin_count // 2 + 1)
    margins = (curves[:, offsets] + curves[:, -offsets]) / 2 - (1 + chance) / 2
    first_below = (margins < 0).argmax(1)
    rows = np.arange(len(curves))
    inner_margins = margins[rows, np.maximum(first_below - 1, 0)]
    outer_margins = margins[rows, first_below]
    crossing_bins = np.where(first_below > 0, first_below - 1 + inner_margins / (inner_margins - outer_margins), 0)
    return np.where((margins < 0).any(1), crossing_bins * 360 / bin_count, 180)


def select_signature_views(split: ViewSplit) -> dict[str, np.ndarray]:
    """Return `[V]` masks of the views of `split` that separate the theories: `between`, `reach` and `new_axis`."""
    angles = split.angles
    train_angles = np.sort(np.mod(split.train_angles, 360))
    gaps = np.diff(train_angles, append=train_angles[0] + 360)
    is_inner_gap = gaps < 180

    is_between = np.zeros(len(angles), bool)
    for gap_start, gap in zip(train_angles[is_inner_gap], gaps[is_inner_gap], strict=True):
        midpoint_distances = np.abs(wrap_degrees(angles - gap_start - gap / 2))
        is_near_midpoint = midpoint_distances <= max(gap / 10, split.step / 2) + ANGLE_EPSILON
        is_between |= is_near_midpoint & (midpoint_distances < gap / 2 - ANGLE_EPSILON)

    distances = np.abs(wrap_degrees(angles[:, None] - train_angles))
    is_outside_range = ((angles[:, None] - train_angles[~is_inner_gap]) % 360 < gaps[~is_inner_gap]).any(1)
    is_distant = distances.min(1) >= MIN_REACH_DISTANCE - ANGLE_EPSILON
    # At 180° from a training view, a paperclip looks like its mirror image, which 2D matching can exploit.
    avoids_mirror_view = 180 - distances.max(1) >= MIRROR_MARGIN - ANGLE_EPSILON

    new_axis = "y" if split.train_axis == "x" else "x"
    magnitudes = np.abs(wrap_degrees(angles))
    is_in_new_axis_range = (magnitudes >= MIN_NEW_AXIS_ANGLE) & (magnitudes <= MAX_NEW_AXIS_ANGLE)
    return {
        "between": split.is_on_train_axis & is_between,
        "reach": split.is_on_train_axis & is_outside_range & is_distant & avoids_mirror_view,
        "new_axis": split.get_axis_mask(new_axis) & is_in_new_axis_range,
    }


def select_verdict_views(split: ViewSplit) -> np.ndarray:
    """Return a `[V]` mask of all the views of `split` that a verdict depends on: signatures and training views."""
    view_mask = np.any(list(select_signature_views(split).values()), axis=0)
    view_mask[split.train_view_indices] = True
    return view_mask
