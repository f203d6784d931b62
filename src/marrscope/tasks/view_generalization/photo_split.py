"""Training and test views for photographed objects, which exist only in the poses that were photographed."""

import numpy as np
import pandas as pd
from torch import Tensor

from marrscope.config.names import SPHERE_AXIS
from marrscope.data.readers.plan_csv import find_planned_photos
from marrscope.errors import InputError
from marrscope.geometry import turn
from marrscope.tasks.view_generalization.view_split import (
    MAX_TRIALS,
    PLAN_STEP,
    SINGLE_VIEW_ANGLES,
    ViewSplit,
    group_views_by_object,
)

MIN_RING_PHOTOS = 4  # per object, on average
# Largest angle between a requested training view and the photo that replaces it, in degrees.
RING_TOLERANCE = 15.0
SPHERE_TOLERANCE = 45.0
_POSE_SORT_COLUMNS = ["elevation", "azimuth", "roll"]


def _index_photos(photo_table: pd.DataFrame, object_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the V distinct poses, and the `[O, V]` row of `photo_table` for each object and pose, or -1."""
    table = photo_table.assign(azimuth=photo_table["azimuth"] % 360)
    poses = table[_POSE_SORT_COLUMNS].drop_duplicates().sort_values(_POSE_SORT_COLUMNS)
    if len(poses) * object_count > MAX_TRIALS // 8:
        raise InputError(
            f"The photos have {len(poses):,} different poses, too many for {object_count:,} objects. Lower --classes."
        )
    pose_indices = pd.MultiIndex.from_frame(poses).get_indexer(pd.MultiIndex.from_frame(table[_POSE_SORT_COLUMNS]))
    photo_indices = np.full((object_count, len(poses)), -1, np.int32)
    photo_indices[table["object"], pose_indices] = table.index
    return poses, photo_indices


def _compute_pose_rotations(poses: pd.DataFrame) -> Tensor:
    elevation, azimuth, roll = poses.to_numpy().T
    return turn(azimuth, elevation, roll)


def _find_turntable_ring(
    photo_table: pd.DataFrame, poses: pd.DataFrame, has_photo: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a `[V]` mask of the poses at the most common elevation, and that elevation.

    If too few photos lie on that ring, the mask is empty and the elevation is the median.
    """
    counts = photo_table["elevation"].value_counts()
    elevation = min(counts.index[counts == counts.max()], key=abs)
    is_on_ring = ((poses["elevation"] == elevation) & (poses["roll"] == 0)).to_numpy()
    if has_photo[:, is_on_ring].sum(1).mean() < MIN_RING_PHOTOS and not is_on_ring.all():
        return np.zeros_like(is_on_ring), float(photo_table["elevation"].median())
    return is_on_ring, float(elevation)


def _find_nearest_views(
    azimuths: tuple[float, ...], elevation: float, rotations: Tensor, is_candidate: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's nearest view among `is_candidate` `[O, V]` for each azimuth, and its distance in degrees."""
    target_directions = turn(np.array(azimuths), elevation, 0.0)[:, 2]
    cosines = (target_directions @ rotations[:, 2].T).clamp(-1, 1).numpy()
    distances = np.degrees(np.arccos(cosines)).round(1)
    view_indices = np.stack([np.where(is_candidate, row, np.inf).argmin(1) for row in distances], 1)
    return view_indices, distances[np.arange(len(azimuths)), view_indices]


def create_photo_split(
    photo_table: pd.DataFrame,
    object_names: list[str],
    test_object_indices: np.ndarray,
    train_angles: tuple[float, ...],
) -> ViewSplit:
    """Return a split whose training views are each object's photos nearest to `train_angles`.

    Args:
        photo_table: Columns `object` (an index), `azimuth`, `elevation` and `roll`, in degrees.
        object_names: The name of each object index.
        test_object_indices: `[T]` objects to test.
        train_angles: Azimuths in degrees.

    Raises:
        InputError: An object has too few photos, or none near one of `train_angles`.
    """
    poses, photo_indices = _index_photos(photo_table, len(object_names))
    rotations = _compute_pose_rotations(poses)
    is_on_ring, elevation = _find_turntable_ring(photo_table, poses, photo_indices >= 0)
    train_axis = "y" if is_on_ring.any() else SPHERE_AXIS
    views = pd.DataFrame(
        {
            "axis": np.where(is_on_ring, "y", SPHERE_AXIS),
            "angle": poses["azimuth"].to_numpy(),
            "angle2": np.where(is_on_ring, np.nan, poses["elevation"]),
        }
    )
    is_candidate = (views["axis"] == train_axis).to_numpy() & (photo_indices >= 0)
    photo_counts = is_candidate.sum(1)
    step = 360 / max(1.0, float(np.median(photo_counts)))
    tolerance = max(RING_TOLERANCE, step / 2 + 0.1) if train_axis == "y" else SPHERE_TOLERANCE
    train_view_indices, distances = _find_nearest_views(train_angles, elevation, rotations, is_candidate)
    for index, name in enumerate(object_names):
        if photo_counts[index] <= len(train_angles) or len(set(train_view_indices[index])) < len(train_angles):
            raise InputError(
                f"{name} has {photo_counts[index]} photos about the training axis, too few for {len(train_angles)} "
                "distinct training views and a test view. Ask for fewer --views."
            )
        if distances[index].max() > tolerance:
            angle = train_angles[distances[index].argmax()]
            raise InputError(
                f"{name} has no photo within {tolerance:.0f}° of the training view {angle:g}°. Choose other --angles."
            )
    notes: tuple[str, ...] = ()
    if distances.max() >= 0.5:
        notes = (f"The nearest photos serve as training views, up to {distances.max():.0f}° away.",)
    single_view_indices, _ = _find_nearest_views(SINGLE_VIEW_ANGLES, elevation, rotations, is_candidate)
    return ViewSplit(
        views=views,
        rotations=rotations,
        train_axis=train_axis,
        train_angles=train_angles,
        train_view_indices=train_view_indices,
        single_view_indices=single_view_indices,
        step=step,
        test_object_indices=test_object_indices,
        canonical_view_indices=np.arange(len(views)),
        photo_indices=photo_indices,
        notes=notes,
    )


def create_planned_photo_split(
    photo_table: pd.DataFrame, object_names: list[str], test_object_indices: np.ndarray, plan: pd.DataFrame
) -> ViewSplit:
    """Return a split whose training views are the photos that a plan lists.

    Args:
        photo_table: Columns `object` (an index), `azimuth`, `elevation` and `roll`, in degrees.
        object_names: The name of each object index.
        test_object_indices: `[T]` objects to test.
        plan: The same columns as `photo_table`, sorted by `object`.
    """
    poses, photo_indices = _index_photos(photo_table, len(object_names))
    has_photo = photo_indices >= 0
    view_index_by_photo = np.nonzero(has_photo)[1][photo_indices[has_photo].argsort()]
    planned_views = view_index_by_photo[find_planned_photos(plan, photo_table, object_names)]
    train_view_indices = group_views_by_object(plan["object"].to_numpy(), planned_views)
    return ViewSplit(
        views=pd.DataFrame(
            {"axis": SPHERE_AXIS, "angle": poses["azimuth"].to_numpy(), "angle2": poses["elevation"].to_numpy()}
        ),
        rotations=_compute_pose_rotations(poses),
        train_axis=SPHERE_AXIS,
        train_angles=(),
        train_view_indices=train_view_indices,
        single_view_indices=train_view_indices[:, :1],
        step=PLAN_STEP,
        test_object_indices=test_object_indices,
        canonical_view_indices=np.arange(len(poses)),
        photo_indices=photo_indices,
    )
