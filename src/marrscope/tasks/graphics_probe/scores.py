"""The probes' scores, with jackknife estimates over test identities."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from marrscope.metrics.confidence_intervals import Estimate, compute_jackknife, sum_by_unit
from marrscope.metrics.spec import MetricSpec
from marrscope.tasks.graphics_probe.outputs import GeometryOutputs, ReconstructionErrors

if TYPE_CHECKING:
    from marrscope.tasks.graphics_probe.probe_data import ProbeGroundTruth

LEVEL_NAMES = ("bottom", "low", "middle", "high", "input")
_GAIN_BOUNDS = (-math.inf, 1)
# The scores of one level, in the column order of the report's table.
LEVEL_METRICS = {
    metric.name: metric
    for metric in (
        MetricSpec("relief_gain", "Relief gain", "fraction", _GAIN_BOUNDS),
        MetricSpec("solid_gain", "Solid gain", "fraction", _GAIN_BOUNDS),
        MetricSpec("input_gain", "Input gain", "fraction", _GAIN_BOUNDS),
        MetricSpec("yaw_spread", "Yaw spread", "degrees", higher_is_better=None),
        MetricSpec("yaw_correlation", "Yaw correlation"),
        MetricSpec("yaw_error", "Yaw error", "degrees", higher_is_better=False),
        MetricSpec("normal_error", "Normal error", "degrees", higher_is_better=False),
        MetricSpec("depth_error", "Depth error", higher_is_better=False, decimals=4),
    )
}


def create_metric_spec(level: str, score_name: str) -> MetricSpec:
    """Return the declaration of `<level>_<score_name>`, where `score_name` is a key of `LEVEL_METRICS`."""
    metric = LEVEL_METRICS[score_name]
    return replace(
        metric,
        name=f"{level}_{score_name}",
        title=f"{metric.title}, {level} level",
        in_sweep_plots=level in ("high", "input") and score_name in ("solid_gain", "yaw_spread"),
        in_score_table=False,
        has_fit_variance=True,
    )


METRIC_SPECS = tuple(create_metric_spec(level, score_name) for level in LEVEL_NAMES for score_name in LEVEL_METRICS)


def _compute_deviation(count: np.ndarray, total: np.ndarray, square_total: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(square_total / count - (total / count) ** 2, 0))


def _compute_correlation(
    count: np.ndarray,
    sum_x: np.ndarray,
    sum_xx: np.ndarray,
    sum_y: np.ndarray,
    sum_yy: np.ndarray,
    sum_xy: np.ndarray,
) -> np.ndarray:
    covariance = sum_xy / count - sum_x * sum_y / count**2
    return covariance / (_compute_deviation(count, sum_x, sum_xx) * _compute_deviation(count, sum_y, sum_yy) + 1e-12)


def _sum_by_identity(ground_truth: ProbeGroundTruth, *columns: np.ndarray) -> list[np.ndarray]:
    return [sum_by_unit(column, ground_truth.identities) for column in columns]


def _estimate_mean(ground_truth: ProbeGroundTruth, values: np.ndarray) -> Estimate:
    return compute_jackknife(np.divide, *_sum_by_identity(ground_truth, values, np.ones(len(values))))


def compute_relative_error_reduction(
    ground_truth: ProbeGroundTruth, errors: np.ndarray, baseline_errors: np.ndarray
) -> Estimate:
    """Return `1 - sum(errors) / sum(baseline_errors)`. Both are `[N]`, for the test images of `ground_truth`."""
    totals = _sum_by_identity(ground_truth, errors, baseline_errors)
    return compute_jackknife(lambda error, baseline_error: 1 - error / baseline_error, *totals)


def compute_geometry_scores(ground_truth: ProbeGroundTruth, geometry: GeometryOutputs) -> dict[str, Estimate]:
    """Return `yaw_spread` of `geometry`, and each error for which `ground_truth` has labels, by score name."""
    yaw = geometry.yaw.astype(float)
    yaw_sums = _sum_by_identity(ground_truth, np.ones_like(yaw), yaw, yaw**2)
    scores = {"yaw_spread": compute_jackknife(_compute_deviation, *yaw_sums)}
    if ground_truth.yaw is not None:
        true_yaw = ground_truth.yaw
        # Data sets differ in their sign convention for yaw, so labels without a true surface take the sign that fits.
        if ground_truth.surface is None and np.cov(yaw, true_yaw)[0, 1] < 0:
            true_yaw = -true_yaw
        label_sums = _sum_by_identity(ground_truth, true_yaw, true_yaw**2, yaw * true_yaw)
        scores["yaw_correlation"] = compute_jackknife(_compute_correlation, *yaw_sums, *label_sums)
        scores["yaw_error"] = _estimate_mean(ground_truth, np.abs(yaw - true_yaw))
    if geometry.surface_errors is not None:
        scores["depth_error"] = _estimate_mean(ground_truth, geometry.surface_errors[:, 0])
        scores["normal_error"] = _estimate_mean(ground_truth, geometry.surface_errors[:, 1])
    return scores


@dataclass(frozen=True)
class ProbeComparison:
    """The results of the three default probes of one layer, for each test image."""

    flat: ReconstructionErrors
    relief: ReconstructionErrors
    solid: ReconstructionErrors
    solid_geometry: GeometryOutputs

    def compute_scores(self, ground_truth: ProbeGroundTruth) -> dict[str, Estimate]:
        """Return every score of `LEVEL_METRICS` that `ground_truth` allows, by name."""
        best = min((self.flat, self.relief, self.solid), key=lambda errors: errors.error.mean())
        flat_error = self.flat.shape_error
        gains = {
            "relief_gain": compute_relative_error_reduction(ground_truth, self.relief.shape_error, flat_error),
            "solid_gain": compute_relative_error_reduction(ground_truth, self.solid.shape_error, flat_error),
            "input_gain": compute_relative_error_reduction(ground_truth, best.error, ground_truth.mean_image_error),
        }
        return gains | compute_geometry_scores(ground_truth, self.solid_geometry)
