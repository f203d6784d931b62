"""The rows and arrays that both recipes and the calibration record."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from marrscope.metrics.confidence_intervals import Estimate
from marrscope.runs.task_results import TaskResults
from marrscope.tasks.graphics_probe.example_views import render_example_views
from marrscope.tasks.graphics_probe.outputs import (
    HISTOGRAM_BIN_COUNT,
    HISTOGRAM_QUANTITIES,
    VARIANCE_COLUMNS,
    ExampleSurfaces,
    GeometryOutputs,
)
from marrscope.tasks.graphics_probe.probe_data import ProbeGroundTruth
from marrscope.tasks.graphics_probe.stage_classification import StageDecision, classify_paper_stage, classify_stage


def build_stage_row(
    scores: Mapping[str, Estimate], variances: np.ndarray, step_count: int, unsupported_reason: str | None = None
) -> dict[str, Any]:
    """Return the columns of `stages.csv` that describe one level under one seed.

    Args:
        scores: From `ProbeComparison.compute_scores`.
        variances: `[N, 4]`, as in `GeometryOutputs`, for the published rule.
        step_count: Updates in each fit.
        unsupported_reason: If given, the stage is withheld for this reason.
    """
    if unsupported_reason is None:
        decision = classify_stage(scores, step_count)
    else:
        decision = StageDecision("none", f"Withheld: {unsupported_reason}")
    mean_variances = dict(zip(VARIANCE_COLUMNS, variances.mean(0), strict=True))
    return {
        "stage": decision.stage,
        **{name: estimate.value for name, estimate in scores.items()},
        "paper_stage": classify_paper_stage(mean_variances["depth_variance"], mean_variances["normal_variance"]),
        **mean_variances,
        "withheld": unsupported_reason is not None,
        "reason": decision.reason,
    }


def record_geometry(
    results: TaskResults, ground_truth: ProbeGroundTruth, geometry: GeometryOutputs, **key_columns: Any
) -> None:
    """Add each test image's variances and yaw to `samples.csv`, and the mean histograms to `distributions.csv`.

    Args:
        results: Receives the rows.
        ground_truth: Gives the true yaw.
        geometry: The outputs of one level's probe.
        key_columns: The model, level, seed and recipe.
    """
    samples = pd.DataFrame(geometry.variances, columns=VARIANCE_COLUMNS)
    samples["yaw"] = geometry.yaw
    samples["true_yaw"] = np.nan if ground_truth.yaw is None else ground_truth.yaw
    results.add_rows("samples", samples, **key_columns)
    bin_centers = (np.arange(HISTOGRAM_BIN_COUNT) + 0.5) / HISTOGRAM_BIN_COUNT
    for quantity, fractions in zip(HISTOGRAM_QUANTITIES, geometry.histograms.mean(0), strict=True):
        values = bin_centers if quantity == "depth" else 2 * bin_centers - 1
        distribution = pd.DataFrame({"value": values, "share": fractions})
        results.add_rows("distributions", distribution, **key_columns, quantity=quantity)


def record_example_surfaces(results: TaskResults, model: str, level: str, examples: ExampleSurfaces) -> None:
    """Add `examples` to `results` in half precision, and their images, for the report of `model` at `level`."""
    arrays = {name: values.astype(np.float16) for name, values in examples.to_arrays().items()}
    arrays |= render_example_views(ExampleSurfaces.from_arrays(arrays), level).to_arrays()
    for name, values in arrays.items():
        results.add_array("surfaces", model, level, name, values=values)


def record_baselines(results: TaskResults, ground_truth: ProbeGroundTruth) -> None:
    """Add the surface errors of the baselines for `ground_truth` to `results`, or a note that there are none."""
    for baseline, (depth_error, normal_error) in ground_truth.compute_baseline_errors().items():
        results.add_rows("baselines", {"baseline": baseline, "depth_error": depth_error, "normal_error": normal_error})
    if ground_truth.surface is None:
        results.add_notes("These images have no true depth, so the probes' depth and normal errors are omitted.")
