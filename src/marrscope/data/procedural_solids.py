"""An unlimited family of abstract objects, each made of four to six joined superquadrics."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from marrscope.render import build_grid_mesh
from marrscope.utils.seeding import create_rng

PART_COUNT_RANGE = (4, 6)
SEMI_AXIS_RANGE = (0.35, 1.0)
EXPONENT_RANGE = (2.0, 6.0)  # 2 is an ellipsoid, and 6 is a rounded box
JOINT_DISTANCE = 0.8  # between two joined parts' centers, as a fraction of the distance at which they would just touch
LATITUDE_COUNT = 25
LONGITUDE_COUNT = 49


@dataclass(frozen=True)
class Superquadric:
    """The surface sum(|x / semi_axes| ** exponent) = 1, in the part's own frame."""

    semi_axes: np.ndarray
    exponent: float

    def compute_radii(self, directions: np.ndarray) -> np.ndarray:
        """Return the distance `[...]` from the center to the surface along unit `directions` `[..., 3]`."""
        return (np.abs(directions / self.semi_axes) ** self.exponent).sum(-1) ** (-1 / self.exponent)

    def compute_normals(self, points: np.ndarray) -> np.ndarray:
        """Return the outward unit normals `[..., 3]` at surface `points` `[..., 3]`."""
        gradients = np.sign(points) * np.abs(points / self.semi_axes) ** (self.exponent - 1) / self.semi_axes
        return gradients / np.linalg.norm(gradients, axis=-1, keepdims=True)


def _build_sphere_directions() -> np.ndarray:
    latitudes = np.linspace(np.pi / 2, -np.pi / 2, LATITUDE_COUNT)[:, None]
    longitudes = np.linspace(-np.pi, np.pi, LONGITUDE_COUNT)
    components = (np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes), np.cos(latitudes) * np.cos(longitudes))
    return np.stack(np.broadcast_arrays(*components), -1).reshape(-1, 3)


def _sample_parts(rng: np.random.Generator) -> list[Superquadric]:
    part_count = rng.integers(PART_COUNT_RANGE[0], PART_COUNT_RANGE[1] + 1)
    return [Superquadric(rng.uniform(*SEMI_AXIS_RANGE, 3), rng.uniform(*EXPONENT_RANGE)) for _ in range(part_count)]


def _sample_centers(parts: list[Superquadric], rotations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Attach each part to a random earlier one, on the side of it that is farthest from the other parts."""
    centers = np.zeros((len(parts), 3))
    for index in range(1, len(parts)):
        parent = rng.integers(index)
        directions = rng.normal(size=(3, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        contact_distances = parts[parent].compute_radii(directions @ rotations[parent])
        contact_distances += parts[index].compute_radii(directions @ rotations[index])
        candidates = centers[parent] + JOINT_DISTANCE * contact_distances[:, None] * directions
        clearances = np.linalg.norm(candidates[:, None] - centers[:index], axis=-1).min(1)
        centers[index] = candidates[clearances.argmax()]
    return centers


def generate_solid(seed: int, index: int, arrangement: int = 0) -> dict[str, Tensor]:
    """Return the `vertices` `[V, 3]`, `faces` `[F, 3]` and `normals` `[V, 3]` of one solid.

    Args:
        seed: Selects the family.
        index: Any non-negative integer. It selects the parts and their orientations.
        arrangement: Selects how those parts are joined.
    """
    from scipy.spatial.transform import Rotation  # slow to import

    part_rng = create_rng(seed, "solid parts", index)
    parts = _sample_parts(part_rng)
    rotations = Rotation.from_quat(part_rng.normal(size=(len(parts), 4))).as_matrix()
    centers = _sample_centers(parts, rotations, create_rng(seed, "solid joints", index, arrangement))
    sphere_directions = _build_sphere_directions()
    vertices = []
    normals = []
    for part, rotation, center in zip(parts, rotations, centers, strict=True):
        directions = sphere_directions * part.semi_axes
        points = directions * part.compute_radii(directions)[:, None]
        vertices.append(points @ rotation.T + center)
        normals.append(part.compute_normals(points) @ rotation.T)
    part_faces = build_grid_mesh(LATITUDE_COUNT, LONGITUDE_COUNT, torch.device("cpu"))[1]
    return {
        "vertices": torch.from_numpy(np.concatenate(vertices)).float(),
        "faces": torch.cat([part_faces + part_index * len(sphere_directions) for part_index in range(len(parts))]),
        "normals": torch.from_numpy(np.concatenate(normals)).float(),
    }
