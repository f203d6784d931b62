"""The visual hulls of a dataset's objects as stimuli, for training on their renders."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marrscope.data.batch_rendering import MeshGroup
from marrscope.data.multi_view import MultiViewStimuli
from marrscope.data.object_sets import TriangleObjectSet
from marrscope.errors import InputError
from marrscope.geometry.cameras import PAPERCLIP_CAMERA
from marrscope.progress import track_progress
from marrscope.subjects.visual_hull.reconstruction import create_reconstructor
from marrscope.tasks.view_generalization.view_dataset import ViewDataset
from marrscope.utils.devices import get_render_device
from marrscope.utils.hashing import compute_hash
from marrscope.utils.seeding import create_rng

ORIENTATION_COUNT = 16384
INSETS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)  # in pixels
CALIBRATION_OBJECT_COUNT = 8


class _HullObjectSet(TriangleObjectSet):
    """One gray object for each of `meshes`, as vertices and faces, in place of the objects of `dataset`."""

    def __init__(self, meshes: Sequence[tuple[Tensor, Tensor]], dataset: ViewDataset, device: torch.device) -> None:
        super().__init__(len(meshes), orient=False, seed=dataset.seed, device=device)
        self.names = dataset.objects.names
        self.fingerprint = compute_hash("visual hulls", dataset.fingerprint)
        self.description = f"the visual hulls of {dataset.objects.description}"
        self._hull_meshes = [(vertices.to(device), faces) for vertices, faces in meshes]

    def _iterate_mesh_groups(self, object_indices: np.ndarray) -> Iterator[MeshGroup]:
        for object_index in np.unique(object_indices):
            yield MeshGroup(np.flatnonzero(object_indices == object_index), *self._hull_meshes[object_index])


def _inset_mesh(vertices: Tensor, faces: Tensor, distance: float) -> tuple[Tensor, Tensor]:
    """Return the mesh with each of `vertices` `[V, 3]` moved inward by `distance`, along its normal."""
    first, second, third = vertices[faces].unbind(1)
    face_normals = torch.linalg.cross(second - first, third - first)
    normals = torch.zeros_like(vertices).index_add_(0, faces.flatten(), face_normals.repeat_interleave(3, 0))
    return vertices - distance * functional.normalize(normals, dim=1), faces


def _calibrate_inset(meshes: Sequence[tuple[Tensor, Tensor]], dataset: ViewDataset) -> float:
    """Return the inset, in scene units, at which the hulls best reproduce the first objects' training images.

    A silhouette includes every partly covered pixel, so a hull is thicker than its object. A network could tell the
    renders from the images by that alone, and need not carry what it learns from one to the other.
    """
    meshes = meshes[:CALIBRATION_OBJECT_COUNT]
    object_indices = np.arange(len(meshes))[:, None]
    indices = dataset.stimuli.get_indices(object_indices, dataset.split.train_view_indices[: len(meshes)]).flatten()
    expected = dataset.stimuli.load_images(indices, dataset.image_size).float()

    def compute_error(distance: float) -> float:
        objects = _HullObjectSet([_inset_mesh(*mesh, distance) for mesh in meshes], dataset, expected.device)
        actual = replace(dataset.stimuli, objects=objects).load_images(indices, dataset.image_size)
        return float((actual - expected).square().mean())

    pixel_size = 2 * PAPERCLIP_CAMERA.half_width / dataset.augmentation.get_canvas_size(dataset.image_size)
    return min((inset * pixel_size for inset in INSETS), key=compute_error)


def create_hull_stimuli(dataset: ViewDataset, device: torch.device, progress_label: str) -> MultiViewStimuli:
    """Return each object's visual hull in `ORIENTATION_COUNT` uniformly random orientations.

    Args:
        dataset: Rendered objects, whose training views are the only input to the hulls.
        device: Where the network runs.
        progress_label: Prefix of the progress bar.

    Raises:
        InputError: An object's hull is empty.
    """
    from scipy.spatial.transform import Rotation  # slow to import

    reconstructor = create_reconstructor(dataset.problem)
    meshes = []
    with track_progress(f"{progress_label}, reconstruction", len(dataset.objects)) as advance:
        for object_index, name in enumerate(dataset.objects.names):
            hull = reconstructor.reconstruct_object(object_index)
            if not hull.occupancy.any():
                raise InputError(
                    f"--hull-renders: the visual hull of {name} is empty, since the object is too thin for "
                    f"{dataset.image_size} px images. Increase --size."
                )
            meshes.append(hull.extract_mesh())
            advance(1)
    quaternions = create_rng(dataset.seed, "hull orientations").normal(size=(ORIENTATION_COUNT, 4))
    rotations = torch.from_numpy(Rotation.from_quat(quaternions).as_matrix()).float()
    inset = _calibrate_inset(meshes, dataset)
    objects = _HullObjectSet([_inset_mesh(*mesh, inset) for mesh in meshes], dataset, get_render_device(device))
    return replace(dataset.stimuli, objects=objects, rotations=rotations)
