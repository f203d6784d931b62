"""The paper's analyses of a network that was trained by the published recipe."""

from typing import Any

import numpy as np
import pandas as pd

from marrscope.engine.jobs import Arrays
from marrscope.models.serialization import MODELS_DIRECTORY
from marrscope.runs.task_results import TaskResults
from marrscope.tasks.graphics_probe.outputs import POSITIVE_CONTROL_NAME, PUBLISHED_LEVEL_SUFFIX, VARIANCE_COLUMNS
from marrscope.tasks.graphics_probe.probe_data import ProbeGroundTruth
from marrscope.tasks.graphics_probe.published.evaluation import PublishedLevelOutputs
from marrscope.tasks.graphics_probe.published.history import HISTORY_COLUMNS, find_nonconvergence_reason
from marrscope.tasks.graphics_probe.published.probe_models import POSITIVE_CONTROL_LEVEL
from marrscope.tasks.graphics_probe.published.selectivity import (
    compute_active_areas,
    measure_selectivity,
    tabulate_activation_by_yaw,
)
from marrscope.tasks.graphics_probe.published.training_jobs import TrainingOutputs
from marrscope.tasks.graphics_probe.results import record_example_surfaces, record_geometry
from marrscope.tasks.graphics_probe.scores import compute_geometry_scores, compute_relative_error_reduction
from marrscope.tasks.graphics_probe.stage_classification import Stage, classify_paper_stage

PublishedLevels = dict[str, PublishedLevelOutputs]


def _tabulate_history(outputs: PublishedLevelOutputs) -> pd.DataFrame:
    return pd.DataFrame(outputs.history, columns=HISTORY_COLUMNS).dropna(subset="step")


def classify_published_level(outputs: PublishedLevelOutputs) -> Stage:
    """Return the stage of a level's `outputs` by the published rule, or `none` if it has not converged."""
    if find_nonconvergence_reason(_tabulate_history(outputs)) is not None:
        return "none"
    variances = dict(zip(VARIANCE_COLUMNS, outputs.geometry.variances.mean(0), strict=True))
    return classify_paper_stage(variances["depth_variance"], variances["normal_variance"])


def _build_score_columns(outputs: PublishedLevelOutputs, ground_truth: ProbeGroundTruth) -> dict[str, Any]:
    errors = outputs.images.error
    scores = {"input_gain": compute_relative_error_reduction(ground_truth, errors, ground_truth.mean_image_error)}
    scores |= compute_geometry_scores(ground_truth, outputs.geometry)
    return {
        "redrawing_error": errors.mean(),
        **{name: estimate.value for name, estimate in scores.items()},
        "coverage": outputs.images.coverage.mean(),
        "hollow": outputs.is_hollow,
    }


def _record_level(
    results: TaskResults,
    outputs: PublishedLevelOutputs,
    ground_truth: ProbeGroundTruth,
    key_columns: dict[str, Any],
    selectivity_columns: dict[str, float],
) -> None:
    history = _tabulate_history(outputs)
    reason = find_nonconvergence_reason(history)
    results.add_rows("history", history, **key_columns)
    record_geometry(results, ground_truth, outputs.geometry, **key_columns, recipe="paper")
    convergence_columns = {"converged": reason is None, "convergence_reason": reason}
    columns = _build_score_columns(outputs, ground_truth) | selectivity_columns | convergence_columns
    results.add_rows("published", columns, **key_columns)


def _record_surfaces(results: TaskResults, outputs: PublishedLevelOutputs, model: str, level: str) -> None:
    record_example_surfaces(results, model, level + PUBLISHED_LEVEL_SUFFIX, outputs.examples)
    results.add_array("snapshots", model, level, "steps", values=outputs.snapshots.steps)
    results.add_array("snapshots", model, level, "points", values=outputs.snapshots.points.astype(np.float16))
    results.add_array("snapshots", model, level, "albedo", values=outputs.snapshots.albedo.astype(np.float16))


def _select_yaw_labels(results: TaskResults, levels: PublishedLevels, ground_truth: ProbeGroundTruth) -> np.ndarray:
    if ground_truth.yaw is not None:
        return ground_truth.yaw
    results.add_notes(
        "These images have no yaw labels, so view selectivity is measured against the high level's own fitted yaw."
    )
    return levels["high"].geometry.yaw


def record_published_results(
    results: TaskResults,
    arrays: Arrays,
    ground_truth: ProbeGroundTruth,
    *,
    model: str,
    seed: int,
    condition_index: int,
    records_examples: bool,
) -> PublishedLevels:
    """Record one training's tables and saved model, and return each level's outputs.

    Args:
        results: Receives the rows, arrays and files.
        arrays: The output of `PublishedTraining.job`.
        ground_truth: Of the test images.
        model: The architecture's name.
        seed: The training's seed.
        condition_index: Part of the saved model's file name.
        records_examples: Also store the example surfaces and the top activations, for the report's figures.
    """
    training = TrainingOutputs.from_arrays(arrays)
    results.files[f"{MODELS_DIRECTORY}/{model}-condition{condition_index}-seed{seed}.safetensors"] = training.model_file
    yaw = _select_yaw_labels(results, training.levels, ground_truth)
    for level, outputs in training.levels.items():
        key_columns = {"model": model, "level": level, "seed": seed}
        nearest_probe = outputs.images.nearest_probe
        selectivity = measure_selectivity(nearest_probe, outputs.probe_count, yaw, seed)
        _record_level(results, outputs, ground_truth, key_columns, selectivity.to_columns())
        areas = compute_active_areas(nearest_probe, outputs.probe_count)
        results.add_rows("activation", tabulate_activation_by_yaw(areas, yaw), **key_columns)
        if records_examples:
            _record_surfaces(results, outputs, model, level)
            for name, values in outputs.top_activations.to_arrays().items():
                results.add_array("activators", model, level, name, values=values)
    return training.levels


def record_positive_control(
    results: TaskResults, arrays: Arrays, ground_truth: ProbeGroundTruth, *, seed: int, records_examples: bool
) -> None:
    """Record `arrays`, the output of `PositiveControlTraining.job`. See `record_published_results` for the rest."""
    outputs = PublishedLevelOutputs.from_arrays(arrays, "")
    key_columns = {"model": POSITIVE_CONTROL_NAME, "level": POSITIVE_CONTROL_LEVEL, "seed": seed}
    _record_level(results, outputs, ground_truth, key_columns, {})
    if records_examples:
        _record_surfaces(results, outputs, POSITIVE_CONTROL_NAME, POSITIVE_CONTROL_LEVEL)
