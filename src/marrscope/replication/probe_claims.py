"""The claims of Zhu et al.

The `published` variant applies the paper's rule to the paper's probes. The `calibrated` variant classifies stages
with flat, relief and solid probes of the same trained network. Where only the paper's probes measure an effect, it
requires that they depend on their input, and subtracts a shuffled null from each selectivity index.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from marrscope.models.architectures.probe_backbones import ARCHITECTURES, LEVELS
from marrscope.replication.threshold_checks import (
    CORRELATION_BOUNDS,
    FRACTION_BOUNDS,
    NON_NEGATIVE_BOUNDS,
    Check,
    Claim,
    Side,
    Studies,
    check_majority,
    check_mean,
)
from marrscope.tasks.graphics_probe.stage_classification import (
    MIN_INPUT_GAIN,
    MIN_YAW_CORRELATION,
    MIN_YAW_SPREAD,
    PAPER_DEPTH_VARIANCE,
)

CLAIMED_STAGES = {"low": "2D", "middle": "2.5D", "high": "3D"}
MIN_SUDDEN_FRACTION = 0.5
MIN_IDLE_FRACTION = 0.5
VIEW_INDEX_THRESHOLD = 0.1
PART_INDEX_THRESHOLD = 0.25


def _select_level(table: pd.DataFrame, level: str) -> pd.DataFrame:
    """Return the rows of `level`, indexed by seed."""
    return table[table["level"] == level].set_index("seed")


def _get_probe_table(studies: Studies, study_name: str, variant: str) -> pd.DataFrame:
    """Return the measurements of the paper's probes, or of the calibrated ones."""
    return studies[study_name]["published" if variant == "published" else "stages"]


def _check_stage(studies: Studies, variant: str, study_name: str, level: str, stage: str) -> Check:
    column = "paper_stage" if variant == "published" else "stage"
    stages = _select_level(studies[study_name]["stages"], level)[column]
    description = f"{study_name}: fraction of seeds whose {level} level is classified as {stage}"
    return check_majority(description, stages == stage, study_name)


def _check_probes_use_input(studies: Studies, variant: str, *levels: str) -> Iterator[Check]:
    if variant == "published":
        return
    for level in levels:
        gain = _select_level(studies["wint"]["published"], level)["input_gain"]
        description = f"Error reduction of the {level} probes relative to the mean image"
        yield check_mean(description, gain, "above", MIN_INPUT_GAIN, is_premise=True)


def _check_three_stages(studies: Studies, variant: str) -> Iterator[Check]:
    for study_name in studies:
        for level, stage in CLAIMED_STAGES.items():
            yield _check_stage(studies, variant, study_name, level, stage)


def _get_training_curves(studies: Studies, level: str, column: str) -> pd.DataFrame:
    """Return `column` over training, `[seeds, steps]`."""
    return _select_level(studies["wint"]["history"], level).pivot(columns="step", values=column)


def _compute_half_peak_time(curves: pd.DataFrame) -> pd.Series:
    """Return the fraction of training at which each of `curves` first reaches half of its maximum."""
    return curves.ge(curves.max(axis=1) / 2, axis=0).idxmax(axis=1) / curves.columns[-1]


def _check_3d_appears(studies: Studies, variant: str) -> Check:
    if variant == "published":
        description = "3D appears: the high level's final depth variance"
        variance = _select_level(studies["wint"]["stages"], "high")["depth_variance"]
        return check_mean(description, variance, "above", PAPER_DEPTH_VARIANCE, NON_NEGATIVE_BOUNDS)
    description = "3D appears: the spread of the high probes' yaw, in degrees"
    yaw_spread = _select_level(studies["wint"]["published"], "high")["yaw_spread"]
    return check_mean(description, yaw_spread, "above", MIN_YAW_SPREAD, NON_NEGATIVE_BOUNDS)


def _check_emergence(studies: Studies, variant: str) -> Iterator[Check]:
    high_depth = _get_training_curves(studies, "high", "depth_variance")
    middle_normals = _get_training_curves(studies, "middle", "normal_variance")
    low_normals = _get_training_curves(studies, "low", "normal_variance")
    quarter_length = max(1, high_depth.shape[1] // 4)
    yield _check_3d_appears(studies, variant)

    description = "Fraction of the rise in high-level depth variance within one quarter of training"
    steepest_rise = high_depth.diff(quarter_length, axis=1).max(axis=1)
    total_rise = np.ptp(high_depth.to_numpy(), axis=1).clip(1e-12)
    yield check_mean(description, steepest_rise / total_rise, "above", MIN_SUDDEN_FRACTION, FRACTION_BOUNDS)

    description = "Lag of high-level depth behind middle-level normals, as a fraction of training"
    lag = _compute_half_peak_time(high_depth) - _compute_half_peak_time(middle_normals)
    yield check_mean(description, lag, "above", 0)

    description = "The low level's normal variance: last quarter minus first"
    change = low_normals.iloc[:, -quarter_length:].mean(axis=1) - low_normals.iloc[:, :quarter_length].mean(axis=1)
    yield check_mean(description, change, "below", 0)
    yield from _check_probes_use_input(studies, variant, *CLAIMED_STAGES)


def _check_object_centered(studies: Studies, variant: str) -> Iterator[Check]:
    table = _get_probe_table(studies, "wint", variant)
    use_yaw_labels = variant != "published" and "yaw_correlation" in table
    for level in reversed(CLAIMED_STAGES):
        rows = _select_level(table, level)
        side: Side = "above" if level == "high" else "below"
        if use_yaw_labels:
            description = f"The {level} level's yaw correlation"
            yield check_mean(description, rows["yaw_correlation"], side, MIN_YAW_CORRELATION, CORRELATION_BOUNDS)
        else:
            description = f"The {level} level's yaw spread"
            yield check_mean(description, rows["yaw_spread"], side, MIN_YAW_SPREAD, NON_NEGATIVE_BOUNDS)


def _check_selectivity(studies: Studies, variant: str, level: str, factor: str, side: Side, threshold: float) -> Check:
    rows = _select_level(studies["wint"]["published"], level)
    description = f"The {level} level's {factor} index"
    if variant == "published":
        return check_mean(description, rows[f"{factor}_index"], side, threshold)
    return check_mean(
        f"{description} minus its null", rows[f"{factor}_index"] - rows[f"{factor}_null"], side, threshold
    )


def _check_view_tuning(studies: Studies, variant: str) -> Iterator[Check]:
    yield _check_selectivity(studies, variant, "middle", "view", "above", VIEW_INDEX_THRESHOLD)
    yield _check_selectivity(studies, variant, "low", "view", "below", VIEW_INDEX_THRESHOLD)
    description = "Fraction of the low probes that are idle"
    idle_fraction = _select_level(studies["wint"]["published"], "low")["idle_share"]
    yield check_mean(description, idle_fraction, "above", MIN_IDLE_FRACTION, FRACTION_BOUNDS)
    yield from _check_probes_use_input(studies, variant, "low", "middle")


def _check_part_tuning(studies: Studies, variant: str) -> Iterator[Check]:
    yield _check_selectivity(studies, variant, "high", "part", "above", PART_INDEX_THRESHOLD)
    yield _check_selectivity(studies, variant, "high", "view", "below", VIEW_INDEX_THRESHOLD)
    yield from _check_probes_use_input(studies, variant, "high")


def _check_single_view(studies: Studies, variant: str) -> Iterator[Check]:
    for study_name in studies:
        yield _check_stage(studies, variant, study_name, "high", "3D" if study_name == "wint" else "2.5D")


def _check_reconstruction(studies: Studies, variant: str) -> Iterator[Check]:
    yield _check_stage(studies, variant, "bottom", "bottom", "2D")
    table = _get_probe_table(studies, "bottom", variant)
    for lower_level, higher_level in pairwise(LEVELS):
        lower_gain = _select_level(table, lower_level)["input_gain"]
        higher_gain = _select_level(table, higher_level)["input_gain"]
        description = f"Error reduction relative to the mean image: {higher_level} minus {lower_level}"
        yield check_mean(description, higher_gain - lower_gain, "above", 0)


def _require_convergence(
    compute_checks: Callable[[Studies, str], Iterable[Check]], levels: Collection[str]
) -> Callable[[Studies, str], Iterator[Check]]:
    """Return `compute_checks` with the premise that each study's training converged at those of `levels` it has."""

    def compute_all_checks(studies: Studies, variant: str) -> Iterator[Check]:
        yield from compute_checks(studies, variant)
        for study_name, tables in studies.items():
            rows = tables["published"][tables["published"]["level"].isin(levels)]
            description = f"{study_name}: fraction of seeds that converged at every level that is read"
            check = check_majority(description, rows.groupby("seed")["converged"].all(), study_name)
            yield replace(check, is_premise=True)

    return compute_all_checks


_UNCONDITIONAL_CLAIMS = (
    Claim("three-stages", "probe", "Low is 2D, middle 2.5D and high 3D (Figs. 3, 4)", ("wint",), _check_three_stages),
    Claim(
        "emergence",
        "probe",
        "3D appears suddenly, after the middle level's normals, while the low level flattens (Fig. 4e, f)",
        ("wint",),
        _check_emergence,
    ),
    Claim("object-centred", "probe", "Only the high level recovers yaw (Fig. 5)", ("wint",), _check_object_centered),
    Claim(
        "view-tuning",
        "probe",
        "Middle probes are tuned to views; low ones are untuned and mostly idle (Figs. 6, 7)",
        ("wint",),
        _check_view_tuning,
    ),
    Claim(
        "part-tuning",
        "probe",
        "High probes are tuned to parts, and not to views (Fig. 7)",
        ("wint",),
        _check_part_tuning,
    ),
    Claim(
        "single-view",
        "probe",
        "Training on one view gives 2.5D where training on many gives 3D (Fig. 8)",
        ("wint", "frontal", "profile"),
        _check_single_view,
    ),
    Claim(
        "probe-architectures",
        "probe",
        "The three stages appear in all five architectures (Table 1)",
        tuple(ARCHITECTURES),
        _check_three_stages,
    ),
    Claim(
        "reconstruction",
        "probe",
        "The bottom level is 2D, and reconstruction improves with level (supplement)",
        ("bottom",),
        _check_reconstruction,
    ),
)
_READ_LEVELS = {"view-tuning": ("low", "middle"), "part-tuning": ("high",), "single-view": ("high",)}
PROBE_CLAIMS = tuple(
    replace(claim, compute_checks=_require_convergence(claim.compute_checks, _READ_LEVELS.get(claim.name, LEVELS)))
    for claim in _UNCONDITIONAL_CLAIMS
)
