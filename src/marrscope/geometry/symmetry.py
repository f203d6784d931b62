"""Rotational symmetries of objects, and pose errors that do not count them as errors."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from marrscope.geometry.rotations import build_axis_rotation, wrap_degrees
from marrscope.geometry.viewpoints import viewpoints_to_directions
from marrscope.utils.seeding import create_rng

REVOLUTION_ORDER = 72  # The cyclic group that approximates a surface of revolution.
SYMMETRY_ORDERS = (REVOLUTION_ORDER, 8, 6, 5, 4, 3, 2)
MAX_GROUP_SIZE = 4 * REVOLUTION_ORDER**2
ROTATION_CHUNK_SIZE = 64

SURFACE_POINT_COUNT = 40_000
QUERY_POINT_COUNT = 500
MESH_TOLERANCE = 0.02  # Distance, as a fraction of the bounding-box diagonal.
MIN_MATCHED_FRACTION = 0.995

PHOTO_TOLERANCE = 0.04  # RMS difference, as a fraction of full brightness.
MIN_RING_PHOTO_COUNT = 8


def find_mesh_symmetries(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the rotations `[G, 3, 3]` about the coordinate axes, through the centroid, that preserve a surface.

    Args:
        vertices: `[V, 3]`, scaled to a bounding-box diagonal of 1.
        faces: `[F, 3]` vertex indices.
    """
    from scipy.spatial import KDTree  # slow to import

    points = _sample_centered_surface_points(vertices, faces)
    tree = KDTree(points)

    def preserves_surface(rotation: np.ndarray) -> bool:
        distances, _ = tree.query(points[:QUERY_POINT_COUNT] @ rotation.T, distance_upper_bound=MESH_TOLERANCE)
        return bool(np.isfinite(distances).mean() > MIN_MATCHED_FRACTION)

    group = np.eye(3)[None]
    for axis in "xyz":
        axis_group = _find_axis_symmetries(axis, preserves_surface)
        products = (group[:, None] @ axis_group).reshape(-1, 3, 3)
        rounded = products.round(4).reshape(-1, 9) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        _, unique_indices = np.unique(rounded, axis=0, return_index=True)
        group = products[unique_indices][:MAX_GROUP_SIZE]
    return group


def find_turntable_symmetries(images: Tensor, azimuths: np.ndarray) -> np.ndarray:
    """Return the rotations `[G, 3, 3]` about the y axis that map a ring of photos onto itself.

    Args:
        images: uint8 `[N, 3, S, S]` photos of one object from one elevation.
        azimuths: `[N]` in degrees.
    """
    pixels = images.flatten(1) / 255

    def preserves_photos(azimuth_shift: float) -> bool:
        nearest_indices = np.abs(wrap_degrees(azimuths[:, None] + azimuth_shift - azimuths)).argmin(1)
        return bool((pixels - pixels[nearest_indices]).square().mean().sqrt() < PHOTO_TOLERANCE)

    if len(images) >= MIN_RING_PHOTO_COUNT:
        for order in SYMMETRY_ORDERS:
            if all(preserves_photos(360 * step / order) for step in range(1, order)):
                return _build_cyclic_group("y", order)
    return _build_cyclic_group("y", 1)


def compute_pose_errors(true_viewpoints: np.ndarray, predicted_viewpoints: np.ndarray, group: np.ndarray) -> Tensor:
    """Return the angles `[T, P]` in degrees between viewing directions, minimized over an object's symmetries.

    Args:
        true_viewpoints: `[T, 2]` azimuth and elevation in degrees.
        predicted_viewpoints: `[P, 2]`, likewise.
        group: `[G, 3, 3]` symmetries, including the identity.
    """
    true_directions = viewpoints_to_directions(true_viewpoints)
    predicted_directions = viewpoints_to_directions(predicted_viewpoints)
    cosines = np.full((len(true_directions), len(predicted_directions)), -1.0)
    for rotations in np.array_split(group, math.ceil(len(group) / ROTATION_CHUNK_SIZE)):
        cosines = np.maximum(cosines, (true_directions @ rotations @ predicted_directions.T).max(0))
    return torch.from_numpy(np.degrees(np.arccos(cosines.clip(-1, 1)))).float()


def _build_cyclic_group(axis: str, order: int) -> np.ndarray:
    return build_axis_rotation(axis, np.arange(order) * 360 / order).double().numpy()


def _find_axis_symmetries(axis: str, is_symmetry: Callable[[np.ndarray], bool]) -> np.ndarray:
    """Return the largest cyclic group about `axis` whose rotations all satisfy `is_symmetry`."""
    for order in SYMMETRY_ORDERS:
        group = _build_cyclic_group(axis, order)
        if all(is_symmetry(rotation) for rotation in group[1:]):
            return group
    return _build_cyclic_group(axis, 1)


def _sample_centered_surface_points(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return points that are uniform over the surface, relative to its centroid."""
    rng = create_rng(0, "surface points")
    triangles = vertices[faces].astype(float)
    face_normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    areas = np.linalg.norm(face_normals, axis=1) + 1e-30
    barycentric_weights = rng.dirichlet(np.ones(3), SURFACE_POINT_COUNT)
    face_indices = rng.choice(len(faces), SURFACE_POINT_COUNT, p=areas / areas.sum())
    points = np.einsum("nk,nkd->nd", barycentric_weights, triangles[face_indices])
    return points - np.average(triangles.mean(1), 0, areas)
