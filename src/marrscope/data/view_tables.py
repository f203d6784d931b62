"""Tables of views about one or two axes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from marrscope.config.names import AXES, AXIS_PAIRS
from marrscope.geometry import build_axis_rotation


def build_view_table(first_axis: str, step: int, pair_step: int, extra_angles: Sequence[float] = ()) -> pd.DataFrame:
    """List the test views of Siddiqui, Krueger and Breuel (2023), who use `step` 1 and `pair_step` 10.

    Args:
        first_axis: `x`, `y` or `z`. Its views come first.
        step: Degrees between views about one axis.
        pair_step: Degrees between views about two axes; 0 omits them.
        extra_angles: Further angles about `first_axis`, in degrees.

    Returns:
        Columns `axis`, `angle` and `angle2`, with angles in [0, 360). For a pair such as `xy`, the object rotates by
        `angle` about x and then by `angle2` about y. For a single axis, `angle2` is NaN.
    """
    ring_angles = np.arange(0.0, 360, step)
    first_angles = np.union1d(ring_angles, np.round(np.mod(extra_angles, 360), 4))
    tables = [pd.DataFrame({"axis": first_axis, "angle": first_angles, "angle2": np.nan})]
    for axis in AXES:
        if axis != first_axis:
            tables.append(pd.DataFrame({"axis": axis, "angle": ring_angles, "angle2": np.nan}))
    if pair_step:
        angle_grid = np.mgrid[0:360:pair_step, 0:360:pair_step].reshape(2, -1).astype(float)
        for pair in AXIS_PAIRS:
            tables.append(pd.DataFrame({"axis": pair, "angle": angle_grid[0], "angle2": angle_grid[1]}))
    return pd.concat(tables, ignore_index=True)


def compute_view_rotations(views: pd.DataFrame, tilt: float = 0.0) -> Tensor:
    """Return the `[V, 3, 3]` rotation of each view.

    Args:
        views: V rows of `build_view_table`.
        tilt: Degrees of a final rotation about x.
    """
    rotations = torch.empty(len(views), 3, 3)
    for axis, row_indices in views.groupby("axis").indices.items():
        axis_rotations = build_axis_rotation(axis[0], views["angle"].to_numpy()[row_indices])
        if axis in AXIS_PAIRS:
            axis_rotations = build_axis_rotation(axis[1], views["angle2"].to_numpy()[row_indices]) @ axis_rotations
        rotations[row_indices] = axis_rotations
    return build_axis_rotation("x", tilt) @ rotations
