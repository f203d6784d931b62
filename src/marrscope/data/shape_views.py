"""Poses in which an object fills the frame, seen from directions that differ by 45° to 90°."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from marrscope.geometry import Camera, build_axis_rotation

# At this distance the image spans [-1, 1] in scene units.
SHAPE_CAMERA = Camera(distance=Camera(field_of_view=25).focal_length, field_of_view=25)
MAX_VIEW_COUNT = 6
RING_ANGLE = 46.0  # one view is central and five surround it, so two views differ by 46°, 50° or 86°
MAX_ROLL = 15.0
FRAME_FRACTION_RANGE = (0.8, 1.0)
MAX_SCALE = 2.0  # keeps a long object, seen end-on, away from the camera


@dataclass(frozen=True)
class ShapePoses:
    """A point x of the object is at `scales * rotations @ x + shifts` in the viewer's frame.

    Attributes:
        rotations: `[V, 3, 3]`.
        scales: `[V]`.
        shifts: `[V, 3]`.
    """

    rotations: Tensor
    scales: Tensor
    shifts: Tensor

    @property
    def matrices(self) -> Tensor:
        """The scaled rotations `[V, 3, 3]`, as the renderer takes them."""
        return self.rotations * self.scales[:, None, None]


def normalize_vertices(vertices: Tensor) -> Tensor:
    """Center `vertices` `[P, 3]` on their bounding box, and scale them into the unit sphere, whose diameter is 2."""
    centered = vertices - (vertices.amin(0) + vertices.amax(0)) / 2
    return centered / centered.norm(dim=1).max()


def sample_shape_poses(vertices: Tensor, view_count: int, rng: np.random.Generator) -> ShapePoses:
    """Draw from `rng` the first `view_count` views of normalized `vertices` `[P, 3]` in a random orientation."""
    from scipy.spatial.transform import Rotation  # slow to import

    orientation = torch.from_numpy(Rotation.from_quat(rng.normal(size=4)).as_matrix()).float()
    tilt_directions = build_axis_rotation("z", rng.uniform(0, 360) + 72.0 * np.arange(view_count))
    tilts = build_axis_rotation("x", np.where(np.arange(view_count) > 0, RING_ANGLE, 0))
    rolls = build_axis_rotation("z", rng.uniform(-MAX_ROLL, MAX_ROLL, view_count))
    rotations = rolls @ tilt_directions @ tilts @ tilt_directions.mT @ orientation
    lower, upper = (rotations[:, :2] @ vertices.T).aminmax(dim=2)
    half_extents = (upper - lower) / 2
    frame_fractions = torch.from_numpy(rng.uniform(*FRAME_FRACTION_RANGE, view_count)).float()
    scales = (frame_fractions / half_extents.amax(1)).clamp(max=MAX_SCALE)
    margins = 1 - scales[:, None] * half_extents
    offsets = margins * torch.from_numpy(rng.uniform(-1, 1, (view_count, 2))).float()
    shifts = offsets - scales[:, None] * (upper + lower) / 2
    return ShapePoses(rotations, scales, torch.nn.functional.pad(shifts, (0, 1)))
