"""The training and test views of an experiment, and their construction for rendered objects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from torch import Tensor

from marrscope.config.names import SPHERE_AXIS
from marrscope.data.readers.label_csv import ANGLE_COLUMNS
from marrscope.data.view_tables import build_view_table, compute_view_rotations
from marrscope.errors import InputError
from marrscope.geometry import turn, wrap_degrees
from marrscope.geometry.viewpoints import ElevationRange, sample_even_viewpoints

SINGLE_VIEW_ANGLES = (0, 60, 120, 180, 240, 300)  # the single training views that a tuning curve averages over
MAX_TRIALS = 2_000_000_000
PLAN_TEST_VIEW_COUNT = 100
PLAN_TEST_VIEW_OFFSET = 0.0137  # keeps the test views apart from the planner's candidates
PLAN_STEP = 180.0  # a plan has no tuning curve, so it gets the minimum of two bins


@dataclass(frozen=True, eq=False, kw_only=True)
class ViewSplit:
    """V views of O objects. A view's index is its row in `views`.

    Attributes:
        views: Columns as in `build_view_table`. Views off a single axis have the axis `sphere`, with azimuth in
            `angle` and elevation in `angle2`.
        rotations: `[V, 3, 3]`.
        train_axis: The axis of the training views.
        train_angles: Their angles in degrees; empty if a plan chose them.
        train_view_indices: `[O, K]`. An object with fewer than K training views repeats some.
        single_view_indices: `[O, S]` views that each serve as the only training view, for the tuning curve.
        step: Degrees between neighboring views about `train_axis`.
        test_object_indices: `[T]` objects that are tested, each against all O.
        canonical_view_indices: `[V]` index of the first view with the same rotation.
        photo_indices: `[O, V]` row in the photo table, or -1 where there is no photo; None for rendered objects.
        shared_view_count: With a plan for rendered objects, each later view is shown only for the objects that
            train on it.
        notes: Assumptions, for the report.
    """

    views: pd.DataFrame
    rotations: Tensor
    train_axis: str
    train_angles: tuple[float, ...]
    train_view_indices: np.ndarray
    single_view_indices: np.ndarray
    step: float
    test_object_indices: np.ndarray
    canonical_view_indices: np.ndarray
    photo_indices: np.ndarray | None = None
    shared_view_count: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def object_count(self) -> int:
        """The number of objects, O."""
        return len(self.train_view_indices)

    @property
    def chance(self) -> float:
        """The accuracy of guessing."""
        return 1 / self.object_count

    @property
    def angles(self) -> np.ndarray:
        """`[V]` angle about each view's first axis, in degrees."""
        return self.views["angle"].to_numpy()

    @property
    def has_single_train_axis(self) -> bool:
        """Whether the training views lie on one ring, which tuning curves and signatures require."""
        return self.train_axis != SPHERE_AXIS

    @property
    def is_on_train_axis(self) -> np.ndarray:
        """`[V]` bool."""
        return self.get_axis_mask(self.train_axis)

    @property
    def is_tuning_view(self) -> np.ndarray:
        """`[V]` bool: views about `train_axis`, except rendered training views between two multiples of `step`."""
        if self.photo_indices is not None:
            return self.is_on_train_axis
        return self.is_on_train_axis & (self.angles % self.step == 0)

    @property
    def mean_train_view_count(self) -> float:
        """The number of distinct training views, averaged over objects."""
        if self.train_angles:
            return len(self.train_angles)
        is_new_view = np.diff(np.sort(self.train_view_indices), axis=1) > 0
        return round(float(is_new_view.sum(1).mean()) + 1, 2)

    @property
    def reference_view_indices(self) -> np.ndarray:
        """`[O, S + K]` views that are each tried as the only training view: `single_view_indices`, then the others.

        Training views that do not lie on one axis have no signatures, and are omitted.
        """
        if not self.has_single_train_axis:
            return self.single_view_indices
        return np.concatenate([self.single_view_indices, self.train_view_indices], 1)

    def get_axis_mask(self, axis: str) -> np.ndarray:
        """Return `[V]` bool, true for the views about `axis`."""
        return (self.views["axis"] == axis).to_numpy(copy=True)  # torch rejects read-only index arrays

    def get_trial_mask(self) -> np.ndarray:
        """Return `[O, V]` bool, true where the object can be shown in the view."""
        if self.photo_indices is not None:
            return self.photo_indices >= 0
        if self.shared_view_count is None:
            return np.broadcast_to(True, (self.object_count, len(self.views)))
        mask = np.tile(np.arange(len(self.views)) < self.shared_view_count, (self.object_count, 1))
        np.put_along_axis(mask, self.train_view_indices, True, 1)
        return mask

    def get_train_view_mask(self) -> np.ndarray:
        """Return `[T, V]` bool, true where the view has the rotation of one of the test object's training views."""
        mask = np.zeros((len(self.test_object_indices), len(self.views)), bool)
        train_views = self.train_view_indices[self.test_object_indices]
        np.put_along_axis(mask, self.canonical_view_indices[train_views], True, 1)
        return mask[:, self.canonical_view_indices]

    def list_shown_stimuli(self) -> np.ndarray:
        """Return the stimulus indices of every trial, every training view and the single views of tuning curves."""
        is_canonical = self.canonical_view_indices == np.arange(len(self.views))
        is_shown = np.zeros((self.object_count, len(self.views)), bool)
        is_shown[self.test_object_indices] = self.get_trial_mask()[self.test_object_indices] & is_canonical
        np.put_along_axis(is_shown, np.hstack([self.train_view_indices, self.single_view_indices]), True, 1)
        return np.flatnonzero(is_shown)

    def create_single_view_split(self) -> "ViewSplit":
        """Return the split for a trained network's view-based baseline. It does not depend on the training views."""
        is_kept = self.is_tuning_view
        new_view_indices = is_kept.cumsum() - 1
        train_view_indices = new_view_indices[self.single_view_indices[:, :1]]
        return replace(
            self,
            views=self.views[is_kept].reset_index(drop=True),
            rotations=self.rotations[is_kept],
            train_angles=(0.0,),
            train_view_indices=train_view_indices,
            single_view_indices=train_view_indices,
            canonical_view_indices=np.arange(is_kept.sum()),
            photo_indices=None if self.photo_indices is None else self.photo_indices[:, is_kept],
        )


def select_test_objects(object_count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices below `object_count`."""
    positions = np.linspace(0, object_count - 1, min(object_count, max_count))
    return np.unique(positions.round().astype(int))


def group_views_by_object(object_indices: np.ndarray, view_indices: np.ndarray) -> np.ndarray:
    """Return `[O, K]` views from sorted `object_indices` `[N]` and `view_indices` `[N]`, padded by repetition."""
    groups = np.split(view_indices, np.flatnonzero(np.diff(object_indices)) + 1)
    max_length = max(map(len, groups))
    return np.stack([np.resize(group, max_length) for group in groups])


def _find_nearest_angles(targets: tuple[float, ...], angles: np.ndarray) -> np.ndarray:
    return np.abs(wrap_degrees(np.array(targets)[:, None] - angles)).argmin(1)


def _find_canonical_views(rotations: Tensor) -> np.ndarray:
    # The offset keeps exact values, such as 0 and 0.5, away from a rounding boundary.
    quantized = (rotations.flatten(1).numpy() * 1e4 + 0.37).round() + 0.0
    _, first_indices, group_indices = np.unique(quantized, axis=0, return_index=True, return_inverse=True)
    return first_indices[group_indices]


def create_rendered_split(
    object_count: int,
    test_object_indices: np.ndarray,
    train_angles: tuple[float, ...],
    *,
    axis: str,
    step: int,
    pair_step: int,
    tilt: float,
) -> ViewSplit:
    """Return a split in which all objects share their training views.

    Args:
        object_count: Number of objects.
        test_object_indices: `[T]` objects to test.
        train_angles: Angles of the training views about `axis`, in degrees.
        axis: `x`, `y` or `z`.
        step: Degrees between test views about one axis.
        pair_step: Degrees between test views about two axes; 0 omits them.
        tilt: Degrees of a final rotation about x.
    """
    views = build_view_table(axis, step, pair_step, train_angles)
    trial_count = len(test_object_indices) * len(views)
    if trial_count > MAX_TRIALS:
        raise InputError(f"The experiment has {trial_count:,} trials; the limit is {MAX_TRIALS:,}. Lower --tested.")
    axis_angles = views.loc[views["axis"] == axis, "angle"].to_numpy()
    if len(train_angles) == len(axis_angles):
        raise InputError(
            f"Every test view about {axis} is a training view. Ask for fewer --views, or a --step below {step}."
        )
    rotations = compute_view_rotations(views, tilt)
    train_views = _find_nearest_angles(train_angles, axis_angles)
    ring_angles = np.arange(0.0, 360, step)
    single_view_angles = ring_angles[_find_nearest_angles(SINGLE_VIEW_ANGLES, ring_angles)]
    single_views = np.unique(np.searchsorted(axis_angles, single_view_angles))
    return ViewSplit(
        views=views,
        rotations=rotations,
        train_axis=axis,
        train_angles=train_angles,
        train_view_indices=np.broadcast_to(train_views, (object_count, len(train_views))),
        single_view_indices=np.broadcast_to(single_views, (object_count, len(single_views))),
        step=step,
        test_object_indices=test_object_indices,
        canonical_view_indices=_find_canonical_views(rotations),
    )


def create_planned_split(
    plan: pd.DataFrame, test_object_indices: np.ndarray, elevation_range: ElevationRange
) -> ViewSplit:
    """Return a split of rendered objects whose training views come from a plan.

    Args:
        plan: Columns `object` (a sorted index), `azimuth`, `elevation` and `roll`, in degrees.
        test_object_indices: `[T]` objects to test.
        elevation_range: The test views cover it evenly.
    """
    planned_poses, pose_indices = np.unique(plan[list(ANGLE_COLUMNS)].to_numpy(), axis=0, return_inverse=True)
    test_viewpoints = sample_even_viewpoints(PLAN_TEST_VIEW_COUNT, elevation_range, PLAN_TEST_VIEW_OFFSET)
    test_poses = np.pad(test_viewpoints, ((0, 0), (0, 1)))  # zero roll
    poses = np.concatenate([test_poses, planned_poses])
    train_view_indices = group_views_by_object(plan["object"].to_numpy(), PLAN_TEST_VIEW_COUNT + pose_indices)
    return ViewSplit(
        views=pd.DataFrame({"axis": SPHERE_AXIS, "angle": poses[:, 0], "angle2": poses[:, 1]}),
        rotations=turn(*poses.T),
        train_axis=SPHERE_AXIS,
        train_angles=(),
        train_view_indices=train_view_indices,
        single_view_indices=train_view_indices[:, :1],
        step=PLAN_STEP,
        test_object_indices=test_object_indices,
        canonical_view_indices=np.arange(len(poses)),
        shared_view_count=PLAN_TEST_VIEW_COUNT,
    )
