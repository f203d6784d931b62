"""The experiment's views, people's errors, and the yes/no decision."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from marrscope.data.view_tables import compute_view_rotations
from marrscope.tasks.view_generalization.paperclip_experiment.metric_specs import TEST_ANGLES
from marrscope.tasks.view_generalization.view_split import ViewSplit

# Two motion sequences about the vertical axis, centered on 0° and -75°, each as its middle and end frames.
TRAIN_ANGLES = (-90.0, -75.0, -60.0, -15.0, 0.0, 15.0)
# The axis and the sign of each direction's rotation from 0°.
DIRECTIONS = {"inter": ("y", -1), "extra": ("y", 1), "ortho": ("x", 1)}
BLOCK_SIZE = 4  # each object is the target in turn, and the others of its block are its distractors
MIN_BLOCK_COUNT = 3

# Percent errors at TEST_ANGLES. Bülthoff and Edelman (1992), PNAS 89, 60-64, second-hand: these are the values in
# plot/bulthoff_edelman_1992.csv of github.com/gokererdogan/Ro3DViewDependency, probably read off the paper's figure.
HUMAN_ERROR_PERCENTS = {
    "inter": (7, 11, 4, 4, 9, 18, 27),
    "extra": (7, 9, 15, 25, 20, 30, 32),
    "ortho": (10, 18, 37, 52, 65, 68, 66),
}


def build_test_view_table() -> pd.DataFrame:
    """Return the V test views: `direction`, the `angle` from 0° in degrees, and people's `error` as a fraction."""
    tables = [
        pd.DataFrame({"direction": direction, "angle": TEST_ANGLES, "error": np.divide(percents, 100)})
        for direction, percents in HUMAN_ERROR_PERCENTS.items()
    ]
    return pd.concat(tables, ignore_index=True)


def create_experiment_split(object_count: int) -> ViewSplit:
    """Return the views of `build_test_view_table` for `object_count` objects. The training views are among them."""
    rows = [(axis, sign * angle % 360.0) for axis, sign in DIRECTIONS.values() for angle in TEST_ANGLES]
    views = pd.DataFrame(rows, columns=["axis", "angle"]).assign(angle2=np.nan)
    train_views = np.array([rows.index(("y", angle % 360)) for angle in TRAIN_ANGLES])
    return ViewSplit(
        views=views,
        rotations=compute_view_rotations(views),
        train_axis="y",
        train_angles=TRAIN_ANGLES,
        train_view_indices=np.broadcast_to(train_views, (object_count, len(train_views))),
        single_view_indices=np.empty((object_count, 0), int),
        step=TEST_ANGLES[1],
        test_object_indices=np.arange(object_count),
        canonical_view_indices=np.where(views["angle"] == 0, 0, np.arange(len(views))),
    )


@dataclass(frozen=True)
class ErrorRates:
    """The errors in B blocks and V views.

    Attributes:
        misses: `[B, V]` fraction of the targets that were rejected.
        false_alarms: `[B, V]` fraction of the distractors that were accepted.
    """

    misses: np.ndarray
    false_alarms: np.ndarray


def fit_criterion(target_scores: np.ndarray, distractor_scores: np.ndarray) -> float:
    """Return the match score above which to say yes: the one with the lowest sum of miss and false-alarm rates.

    Args:
        target_scores: Match scores of views of the target, in any shape.
        distractor_scores: Those of views of other objects.
    """
    target_scores = np.sort(target_scores, axis=None)
    distractor_scores = np.sort(distractor_scores, axis=None)
    levels = np.union1d(target_scores, distractor_scores)
    miss_rates = np.searchsorted(target_scores, levels, "right") / len(target_scores)
    rejection_rates = np.searchsorted(distractor_scores, levels, "right") / len(distractor_scores)
    index = (miss_rates - rejection_rates).argmin()
    return float(levels[index : index + 2].mean())


def compute_error_rates(match_scores: np.ndarray) -> ErrorRates:
    """Answer yes or no on every trial, with a criterion that is fitted to the other blocks.

    Args:
        match_scores: `[B, BLOCK_SIZE, BLOCK_SIZE, V]` how well each view of each object shown (axis 1) matches each
            target (axis 2) of its block.
    """
    is_target = np.eye(BLOCK_SIZE, dtype=bool)
    target_scores = match_scores[:, is_target]
    distractor_scores = match_scores[:, ~is_target]
    criteria = np.array(
        [
            fit_criterion(np.delete(target_scores, block, 0), np.delete(distractor_scores, block, 0))
            for block in range(len(match_scores))
        ]
    )[:, None, None]
    return ErrorRates((target_scores <= criteria).mean(1), (distractor_scores > criteria).mean(1))
