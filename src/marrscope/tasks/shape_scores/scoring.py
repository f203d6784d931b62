"""From raw measurements to scores that are 0 at the best 2D baseline and 1 at a perfect answer, and to stages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from marrscope.metrics.confidence_intervals import Interval
from marrscope.metrics.spec import MetricSpec
from marrscope.tasks.shape_scores import metric_specs

if TYPE_CHECKING:
    from marrscope.tasks.shape_scores.dense_evaluation import LayerMeasurements


@dataclass(frozen=True)
class DenseMeasure:
    """A task's raw metric, the value that a perfect answer has in it, and the score derived from it."""

    name: str
    raw_metric: MetricSpec
    perfect_value: float
    score_metric: MetricSpec


SURFACE = DenseMeasure("surface", metric_specs.NORMAL_ERROR, 0.0, metric_specs.SURFACE_SCORE)
CORRESPONDENCE = DenseMeasure(
    "correspondence", metric_specs.CORRESPONDENCE_ACCURACY, 1.0, metric_specs.CORRESPONDENCE_SCORE
)
DENSE_MEASURES = (SURFACE, CORRESPONDENCE)


def compute_layer_scores(
    measure: DenseMeasure, measurements: LayerMeasurements, baselines: Sequence[LayerMeasurements]
) -> np.ndarray:
    """Return the fraction `[L, 1 + G]` of the best baseline's shortfall in `measure` that `measurements` remove.

    The best of `baselines` is chosen on the test objects, so that none of them scores above 0.
    """
    baseline_shortfalls = np.abs(
        np.concatenate([baseline.test_values for baseline in baselines]) - measure.perfect_value
    )
    best_shortfall = baseline_shortfalls[baseline_shortfalls[:, 0].argmin()]
    return 1 - np.abs(measurements.test_values - measure.perfect_value) / best_shortfall


def classify_layer_stage(surface_score: Interval, correspondence_score: Interval | None) -> str:
    """Return `2.5D` if `surface_score` is significantly above 0, and `3D` if `correspondence_score` is too."""
    if not surface_score.low > 0:
        return "2D"
    if correspondence_score is not None and correspondence_score.low > 0:
        return "3D"
    return "2.5D"
