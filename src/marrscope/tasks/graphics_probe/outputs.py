"""What a probe of either recipe produces for the test images, and its conversion to a job's named arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from marrscope.engine.jobs import Arrays

VARIANCE_COLUMNS = ("depth_variance", "normal_x_variance", "normal_y_variance", "normal_variance")
HISTOGRAM_QUANTITIES = ("depth", "normal_x", "normal_y", "normal_z")
HISTOGRAM_BIN_COUNT = 41
EXAMPLE_IMAGE_SIZE = 96
TURNTABLE_YAWS = (0, 40, 80)  # degrees
PUBLISHED_LEVEL_SUFFIX = ", published"  # follows the level in the labels of the published probes' example surfaces
MEAN_DEPTH_BASELINE = "average depth map"
POSITIVE_CONTROL_NAME = "unsup3d"


@dataclass(frozen=True)
class ArrayGroup:
    """Base of dataclasses whose fields are arrays. An optional field defaults to None and is then not stored."""

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """Return the fields that are not None, with `prefix` before each name."""
        return {prefix + name: values for name, values in vars(self).items() if values is not None}

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str = "") -> Self:
        """Return the group that `to_arrays(prefix)` stored in `arrays`."""
        names = [field.name for field in fields(cls) if prefix + field.name in arrays]
        return cls(**{name: arrays[prefix + name] for name in names})

    @classmethod
    def concatenate_batches(cls, batches: Sequence[Self]) -> Self:
        """Return `batches` joined along the first axis."""
        names = batches[0].to_arrays()
        return cls(**{name: np.concatenate([getattr(batch, name) for batch in batches]) for name in names})


@dataclass(frozen=True)
class ReconstructionErrors(ArrayGroup):
    """Center-weighted L1 errors."""

    error: np.ndarray  # [N]
    shape_error: np.ndarray  # [N], after fitting color gains


@dataclass(frozen=True)
class GeometryOutputs(ArrayGroup):
    """The fitted yaw, and statistics of the frontal maps of `HISTOGRAM_QUANTITIES`."""

    yaw: np.ndarray  # [N], in degrees
    variances: np.ndarray  # [N, 4], in the order of `VARIANCE_COLUMNS`
    histograms: np.ndarray  # [N, 4, HISTOGRAM_BIN_COUNT], each summing to 1
    surface_errors: np.ndarray | None = None  # [N, 2]: depth and normal error, if the true surface is known


@dataclass(frozen=True)
class ExampleSurfaces(ArrayGroup):
    """Complete outputs for a few test images. The field names are the labels in `arrays/surfaces.npz`."""

    points: np.ndarray  # [N, H, W, 3], in the object's frame
    albedo: np.ndarray  # [N, 3, H, W]
    redrawn: np.ndarray  # [N, 3, S, S]: the reconstruction

    def to_finite_float32(self) -> Self:
        """Return a float32 copy in which the values of a diverged fit are finite."""
        arrays = {name: np.nan_to_num(values.astype(np.float32)) for name, values in self.to_arrays().items()}
        return self.from_arrays(arrays)


@dataclass(frozen=True)
class ExampleViews(ArrayGroup):
    """uint8 images of `ExampleSurfaces`, stored beside them. Only published probes have the optional fields."""

    overview: np.ndarray  # [n, 4, 3, S, S]: the first examples' front, side, albedo and reconstruction
    turntable: np.ndarray | None = None  # [4, 3, S, S]: the first example at `TURNTABLE_YAWS`, then its albedo
    frontal: np.ndarray | None = None  # [N, 3, S, S]: each example's albedo before rotation


def compute_grid_normals(points: np.ndarray) -> np.ndarray:
    """Return unit normals `[H, W, 3]` of the vertex grid `points` `[H, W, 3]`; zero where it is degenerate."""
    normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True).clip(min=1e-12)
