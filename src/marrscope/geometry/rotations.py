"""Right-handed rotations, in degrees, acting on column vectors in the viewer's frame.

torch is imported on first use, so that reports can use this package without it.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import torch
    from torch import Tensor

AnglesT = TypeVar("AnglesT", np.ndarray, "Tensor", float)


@cache
def _get_rodrigues_matrices(axis: str, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the constant, cosine and sine terms of Rodrigues' formula, each `[3, 3]`."""
    import torch

    with torch.inference_mode(False):  # the cached tensors are also used in calls that need gradients
        identity = torch.eye(3, device=device)
        direction = identity["xyz".index(axis)]
        return direction.diag(), identity - direction.diag(), torch.linalg.cross(identity, direction[None])


def build_axis_rotation(axis: str, degrees: Tensor | ArrayLike) -> Tensor:
    """Return rotation matrices `[..., 3, 3]` about a coordinate axis.

    Args:
        axis: `x`, `y` or `z`.
        degrees: Angles `[...]`. The result is differentiable with respect to a tensor, and on its device.
    """
    import torch

    if not isinstance(degrees, torch.Tensor):
        degrees = torch.tensor(np.asarray(degrees, dtype=np.float32))
    radians = torch.deg2rad(degrees)[..., None, None]
    constant_term, cosine_term, sine_term = _get_rodrigues_matrices(axis, degrees.device)
    return constant_term.addcmul(radians.cos(), cosine_term).addcmul(radians.sin(), sine_term)


def turn(yaw: Tensor | ArrayLike, pitch: Tensor | ArrayLike, roll: Tensor | ArrayLike) -> Tensor:
    """Return the object-to-viewer rotations Rz(roll) Rx(pitch) Ry(yaw), `[..., 3, 3]`. The arguments broadcast.

    Args:
        yaw: Azimuth of the object on a turntable, in degrees, `[...]`.
        pitch: Elevation of the camera, in degrees, `[...]`.
        roll: Counterclockwise rotation in the image plane, in degrees, `[...]`.
    """
    return build_axis_rotation("z", roll) @ build_axis_rotation("x", pitch) @ build_axis_rotation("y", yaw)


def rotations_to_angles(rotations: np.ndarray) -> pd.DataFrame:
    """Invert `turn`.

    Args:
        rotations: Object-to-viewer rotations `[N, 3, 3]`, optionally scaled.

    Returns:
        N rows of `azimuth`, `elevation` and `roll`, in degrees. At an elevation of ±90°, where azimuth and roll
        rotate about the same axis, roll is 0.
    """
    matrices = rotations / np.linalg.norm(rotations, axis=2, keepdims=True)
    is_gimbal_locked = np.hypot(matrices[:, 2, 0], matrices[:, 2, 2]) < 1e-5
    azimuth = np.where(
        is_gimbal_locked,
        np.arctan2(matrices[:, 0, 2], matrices[:, 0, 0]),
        np.arctan2(-matrices[:, 2, 0], matrices[:, 2, 2]),
    )
    elevation = np.arcsin(matrices[:, 2, 1].clip(-1, 1))
    roll = np.where(is_gimbal_locked, 0, np.arctan2(-matrices[:, 0, 1], matrices[:, 1, 1]))
    return pd.DataFrame({"azimuth": np.degrees(azimuth), "elevation": np.degrees(elevation), "roll": np.degrees(roll)})


def wrap_degrees(degrees: AnglesT) -> AnglesT:
    """Return the angles in (-180, 180] that are equivalent to `degrees`, which may have any shape."""
    return 180 - (180 - degrees) % 360
