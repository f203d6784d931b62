"""Visual hulls (Laurentini, 1994): the largest solids that have the given silhouettes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marrscope.geometry import Camera
from marrscope.subjects.visual_hull.kernels import carve_voxels, project_points

GRID_SIZE = 72
RAY_WIDTH = 1.5  # in voxels, so that every ray through the hull meets a voxel center
DENSITY_ITERATION_COUNT = 4
DENSITY_GAIN = 2.0  # a ray that holds half the area of a training ray is surely covered
# Taubin's pair of factors smooths without shrinking, which would erase a thin wire.
SMOOTHING_FACTORS = (0.5, -0.53) * 4


def _get_voxel_centers(half_extent: float) -> np.ndarray:
    return (half_extent * ((2 * np.arange(GRID_SIZE) + 1) / GRID_SIZE - 1)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class VisualHull:
    """A solid on a voxel grid, in the frame of the object at rest.

    Attributes:
        occupancy: Bool `[G, G, G]`, indexed by x, y and z. Its outer layer is empty.
        half_extent: Half the grid's side length, in scene units.
        silhouettes: Float `[K, S, S]` coverage in [0, 1], from which it was carved.
        rotations: `[K, 3, 3]`, from the object to the viewer of each silhouette.
        camera: The camera of every silhouette.
    """

    occupancy: np.ndarray
    half_extent: float
    silhouettes: Tensor
    rotations: Tensor
    camera: Camera

    @property
    def voxel_size(self) -> float:
        """A voxel's side length, in scene units."""
        return 2 * self.half_extent / GRID_SIZE

    @cached_property
    def _voxels(self) -> np.ndarray:
        """The `[3, P]` indices of the occupied voxels."""
        return np.array(np.unravel_index(np.flatnonzero(self.occupancy), self.occupancy.shape))

    @cached_property
    def _points(self) -> np.ndarray:
        return _get_voxel_centers(self.half_extent)[self._voxels]

    @cached_property
    def _ray_areas(self) -> Tensor:
        """`[K, R, R]`: the area of each silhouette in each cell of a grid of rays, in square half-widths."""
        ray_count = round(2 * self.camera.half_width / (RAY_WIDTH * self.voxel_size))
        coverages = functional.interpolate(self.silhouettes[None], ray_count, mode="bilinear", antialias=True)[0]
        return coverages * (2 / ray_count) ** 2

    def _project_weights(self, weights: np.ndarray, rotations: Tensor, image_size: int, zoom: float = 1.0) -> Tensor:
        focal_length = zoom * self.camera.focal_length
        matrices = rotations.contiguous().numpy()
        sums = project_points(self._points, weights, matrices, self.camera.distance, focal_length, image_size)
        return torch.from_numpy(sums)

    @cached_property
    def coverage(self) -> float:
        """The fraction of the silhouettes that the hull reproduces. It is near 1 if masks, poses and camera agree."""
        weights = np.ones(self._points.shape[1], np.float32)
        is_covered = self._project_weights(weights, self.rotations, self._ray_areas.shape[-1]) > 0
        return float(self._ray_areas[is_covered].sum() / self._ray_areas.sum().clamp(min=1e-9))

    @cached_property
    def _densities(self) -> np.ndarray:
        """`[P]` weights that sum, along each ray, to about the ray's area: expectation-maximization tomography.

        With few views, most of a hull is phantom volume that no silhouette rules out. A voxel that alone explains a
        ray is surely part of the object, and gets a high weight; voxels that share all their rays get low ones.
        """
        ray_count = self._ray_areas.shape[-1]
        positions = self.camera.project_points(torch.from_numpy(self._points).T @ self.rotations.mT)
        cells = ((positions * torch.tensor([1, -1]) + 1) * ray_count / 2).long().clamp(0, ray_count - 1)
        ray_indices = cells[..., 1] * ray_count + cells[..., 0]
        areas = self._ray_areas.flatten(1)
        densities = torch.ones(ray_indices.shape[1])
        for _ in range(DENSITY_ITERATION_COUNT):
            sums = torch.zeros_like(areas).scatter_add_(1, ray_indices, densities.expand_as(ray_indices))
            densities *= (areas / sums.clamp(min=1e-20)).gather(1, ray_indices).mean(0)
        return densities.numpy()

    def predict_silhouettes(self, rotations: Tensor, image_size: int, zoom: float = 1.0) -> Tensor:
        """Return `[N, S, S]` in [0, 1]: how surely the object covers each pixel, which should be wider than a voxel.

        Args:
            rotations: `[N, 3, 3]`, from the object to each viewer.
            image_size: Side length S, in pixels.
            zoom: Magnification relative to `silhouettes`.
        """
        pixel_area = (2 / (image_size * zoom)) ** 2
        weights = self._densities * np.float32(DENSITY_GAIN / pixel_area)
        return self._project_weights(weights, rotations, image_size, zoom).clamp_(max=1)

    def extract_mesh(self) -> tuple[Tensor, Tensor]:
        """Return the closed, smoothed surface: float32 vertices `[V, 3]`, and faces `[F, 3]` that point outward."""
        from scipy import sparse  # slow to import

        quads = []
        for axis, side in np.ndindex(3, 2):
            neighbors = self._voxels.copy()
            neighbors[axis] += 2 * side - 1
            exposed_voxels = self._voxels.T[~self.occupancy[tuple(neighbors)]]
            # Counterclockwise as seen from the positive side of `axis`.
            corners = np.roll([[side, 0, 0], [side, 1, 0], [side, 1, 1], [side, 0, 1]], axis, axis=1)
            quads.append(exposed_voxels[:, None] + (corners if side else corners[::-1]))
        corner_shape = (GRID_SIZE + 1,) * 3
        corner_indices = np.ravel_multi_index(tuple(np.concatenate(quads).T), corner_shape).T
        unique_indices, quad_vertices = np.unique(corner_indices, return_inverse=True)
        vertices = np.stack(np.unravel_index(unique_indices, corner_shape), 1) * self.voxel_size - self.half_extent
        edges = (quad_vertices.ravel(), np.roll(quad_vertices, 1, axis=1).ravel())
        adjacency = sparse.csr_array((np.ones(quad_vertices.size), edges), shape=(len(vertices), len(vertices)))
        neighbor_counts = adjacency.sum(1)[:, None]
        for factor in SMOOTHING_FACTORS:
            vertices += factor * (adjacency @ vertices / neighbor_counts - vertices)
        faces = quad_vertices[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
        return torch.from_numpy(vertices).float(), torch.from_numpy(faces)


def carve_hull(silhouettes: Tensor, rotations: Tensor, camera: Camera, half_extent: float) -> VisualHull:
    """Return the visual hull within the sphere of radius `half_extent` about the origin.

    Args:
        silhouettes: Float `[K, S, S]` coverage in [0, 1].
        rotations: `[K, 3, 3]`, from the object to each viewer.
        camera: The camera of every view.
        half_extent: In scene units; less than `camera.distance`.
    """
    arrays = (silhouettes.contiguous().numpy(), rotations.contiguous().numpy())
    occupancy = carve_voxels(*arrays, camera.distance, camera.focal_length, _get_voxel_centers(half_extent))
    return VisualHull(occupancy, half_extent, silhouettes, rotations, camera)
